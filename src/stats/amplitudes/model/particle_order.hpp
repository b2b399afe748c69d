#pragma once

// Data whose identical particles are ordered by mass cover only one half of the Dalitz plot, and so
// do the efficiencies and backgrounds that are estimated from them.

#include "femtobarn/amplitudes/dalitz_plot.hpp"

namespace femtobarn::amplitudes {

/// Throws if only one of `efficiency` and `density` is confined to a half of the plot, or if they
/// are confined to opposite halves. Their norms would cover different regions, which biases the
/// fractions of a Sum. Both are tested at the initial values of their parameters.
void check_particle_order(const DalitzPlot& plot, const Expr& efficiency, const Expr& density);

}  // namespace femtobarn::amplitudes
