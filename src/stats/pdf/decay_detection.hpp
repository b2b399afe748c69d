#pragma once

#include "stats/pdf/node.hpp"

namespace femtobarn::stats {

/// Returns whether `shape`, a function of `x`, may be intended as a decay that begins at 0:
/// at its parameters' initial values it is an exponential that continues below 0 instead of falling
/// off there. `width` is the size of the range in which that matters.
bool may_be_decay(const Shape& shape, const Observable& x, double width);

/// Returns `expr` with each of `conditions` at the upper end of its range.
Expr substitute_upper_limits(Expr expr, const std::vector<Observable>& conditions);

}  // namespace femtobarn::stats
