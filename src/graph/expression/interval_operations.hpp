#pragma once

// Interval arithmetic on single operations.

#include "femtobarn/graph/columns.hpp"
#include "graph/expression/op.hpp"

namespace femtobarn::graph {

/// Whether bound_operation() accepts `op`.
bool has_bounds_rule(Op op);

/// Returns the bounds of `op` for operands within `a`, `b` and `c`. `is_square` states that the
/// first two operands are the same value. A bound may be NaN.
Interval bound_operation(Op op, Interval a, Interval b, Interval c, bool is_square);

}  // namespace femtobarn::graph
