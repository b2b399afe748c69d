#pragma once

// Bounds an expression, and how fast it can vary, for all parameter values within their limits and
// all observables within their ranges.

#include "femtobarn/graph/columns.hpp"
#include "graph/expression/node.hpp"

namespace femtobarn::graph {

struct Variation {
  Interval bounds;
  /// If false, the expression has no peak that could lie between the nodes of a quadrature, and
  /// each of its edges is at a known position.
  bool may_have_narrow_peak = false;
  bool may_have_pole = false;  ///< Whether a divisor or the argument of a logarithm can be 0.
  /// The degree in the observables as a piecewise polynomial, up to `peaking_degree`. Any other
  /// function has the degree of its argument, but at least 2.
  int degree = 0;

  /// A polynomial of this degree can have a narrow peak.
  static constexpr int peaking_degree = 1024;
  /// The width of the argument's bounds above which a function such as exp or erf can have one.
  static constexpr double max_argument_range = 100;
  /// The ratio of the argument's bounds above which a reciprocal or a logarithm can have one.
  static constexpr double max_argument_ratio = 1e3;
};

/// Whether `op` cannot turn the zero of an operand into a narrow peak.
bool is_peak_free(Op op);

/// The variable of an integral within `expr` ranges between the bounds of the integral's limits.
Variation analyze_variation(const Expr& expr);

}  // namespace femtobarn::graph
