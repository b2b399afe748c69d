#pragma once

#include "femtobarn/stats/shape.hpp"

namespace femtobarn::stats {

/// Returns `shape` as an estimate from events that lie only where `selection` is not 0. Otherwise a
/// two-dimensional histogram or kernel estimate is too low near the boundary of that support. Any
/// other shape is returned as it is.
Shape correct_for_boundary(const Shape& shape, const Expr& selection);

}  // namespace femtobarn::stats
