#pragma once

// Scales densities so that their greatest value on the fit range is about 1, however far in a tail
// that range is.

#include "stats/pdf/curve.hpp"

namespace femtobarn::stats {

/// Returns whether `position` is a constant or a parameter that cannot leave one of the intervals
/// of `extent`.
bool stays_inside(const Expr& position, const Extent& extent);

Expr clamp_to(const Expr& position, Interval interval);

/// Returns `curve` with its value and its integral divided by exp(log_scale).
Curve divide_by_exp(Curve curve, const Expr& log_scale);

/// Returns `curve` scaled by its value at the point of `extent` that is nearest to one of its
/// modes.
Curve scale_at_modes(Curve curve, const Observable& x, const Extent& extent);

struct ScaledValue {
  Expr value;      ///< The original value, annotated with breakpoints at its maxima.
  Expr log_scale;  ///< The logarithm of the factor by which to divide `value`.
};

/// Searches `region` for the greatest exponent of `value`. The scale is 0 if the exponents depend
/// on more than two of `observables`. Unless `allows_conditions`, it is also 0 if they depend on a
/// condition, since a search for each event would undo the gain of a tabulated normalisation.
ScaledValue find_log_scale(Expr value, const std::vector<Observable>& observables,
                           const Region& region, bool allows_conditions = false);

/// Returns make_numerical_density() of `value` divided by the scale from find_log_scale().
Density make_scaled_density(const Expr& value, const std::vector<Observable>& observables,
                            const Region& region, bool allows_conditions = false);

/// Returns the value of `density`, multiplied by its scale if the scale depends on one of
/// `observables`.
Expr restore_scale(const Density& density, const std::vector<Observable>& observables);

}  // namespace femtobarn::stats
