#pragma once

// Validation of users' formulas on a Dalitz plot.

#include "femtobarn/amplitudes/dalitz_plot.hpp"

namespace femtobarn::amplitudes {

/// Throws unless `value` is finite and non-negative on a grid of points inside the boundary, at the
/// initial values of its parameters. `value` has no observables but the plot's. `description`
/// opens the message, and `remedy` closes it.
void check_values_on_plot(const DalitzPlot& plot, const Expr& value, std::string_view description,
                          std::string_view remedy);

}  // namespace femtobarn::amplitudes
