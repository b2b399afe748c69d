#pragma once

// Integrals over a part of a Dalitz plot whose limits or integrand differ from row to row, as for
// bins and marginal densities. They use the graph's adaptive quadrature instead of a fixed rule.

#include "stats/amplitudes/integrals/dalitz_features.hpp"
#include "stats/pdf/region.hpp"

namespace femtobarn::amplitudes {

/// Returns the integral of `value` over the intersection of the plot with the sides of `box` along
/// s12 and s13, of which there must be at least one. `value` is evaluated only inside the plot.
Expr integrate_plot_part(const DalitzSpace& space, const Expr& value, const Box& box);

}  // namespace femtobarn::amplitudes
