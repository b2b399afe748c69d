#pragma once

#include "femtobarn/graph/columns.hpp"
#include "graph/expression/node.hpp"

namespace femtobarn::graph {

/// An observable and the limits of an integral over it.
struct IntegrationAxis {
  Observable x;
  Expr lower;
  Expr upper;

  [[nodiscard]] bool has_constant_limits() const {
    return is_constant(lower) && is_constant(upper);
  }

  /// Returns the limits if they are constants, and otherwise the range of `x`.
  [[nodiscard]] Interval get_typical_range() const {
    return has_constant_limits() ? Interval{lower.value(), upper.value()}
                                 : Interval{x.lower(), x.upper()};
  }
};

}  // namespace femtobarn::graph
