#pragma once

// A convolution is linear in its first shape. Where that shape is a sum of coefficients in
// conditions times functions without them, all events share the convolutions of those functions.

#include <optional>

#include "stats/pdf/density.hpp"

namespace femtobarn::stats {

/// Returns the convolution of `source`, a function of `x` on `support`, as a sum of the results of
/// `convolve`. Returns nothing unless `source` is a short sum whose functions of `x` have no other
/// observable.
std::optional<Density> convolve_by_terms(const Expr& source, const Observable& x, Interval support,
                                         const std::function<Density(const Expr&)>& convolve);

}  // namespace femtobarn::stats
