#pragma once

#include <cstdint>

/// The primitive functions of one argument that formulas can call by the same name.
#define FEMTOBARN_PUBLIC_UNARY_OPS(X) \
  X(floor)                            \
  X(sqrt)                             \
  X(exp)                              \
  X(expm1) X(log) X(log1p) X(sin) X(cos) X(asin) X(acos) X(atan) X(asinh) X(erf) X(erfc) X(lgamma)

/// All primitive functions of one argument. functions.hpp defines each under the same name.
#define FEMTOBARN_UNARY_OPS(X) \
  X(reciprocal) FEMTOBARN_PUBLIC_UNARY_OPS(X) X(exprel) X(exprel1) X(exprel2) X(digamma) X(trigamma)

namespace femtobarn::graph {

/// The primitive operations of expressions (ExprNode) and of the graph that they are lowered to.
enum class Op : std::uint8_t {
#define FEMTOBARN_NAME(name) name,
  FEMTOBARN_UNARY_OPS(FEMTOBARN_NAME)
#undef FEMTOBARN_NAME

  // In expressions and in the graph
  constant,
  add,
  multiply,
  less,
  select,
  stop_gradient,  ///< The operand's value, with a derivative of 0.
  faddeeva,  ///< w(x + iy). `order` is twice the derivative's order, plus 1 for the imaginary part.
  scaled_erfc,  ///< erfc(a) exp(b).
  integral,     ///< In the graph, also the result of a search that `order` selects.
  opaque,       ///< The operand's value. The compiler does not merge it into its consumers.
  /// The first operand's value, which is the real (`order` 0) or imaginary (1) part of a sum of
  /// waves. The second operand is the other part.
  complex_part,
  point_sum,  ///< The sum of the operand over a PointSet.

  // In expressions only
  parameter,
  observable,
  bound_variable,  ///< The variable of an integral, a table or a search.
  negate,
  breakpoint,  ///< The first operand's value, annotated with a breakpoint for the quadrature.
  table,
  spline,
  gather,         ///< One element of an array of scalars. In the graph it is a lookup.
  overlap_sum,    ///< See OverlapSum. `order` is the part, and `value` the number of waves.
  search,         ///< A search for breakpoints. `order` is the SearchKind.
  search_result,  ///< `order` is twice the index of a breakpoint, plus 1 for its scale.

  // In the graph only
  input,     ///< A parameter, or a constant of the expression.
  column,    ///< A column of the data, or of a quadrature's points.
  lookup,    ///< One channel of a table or a spline.
  sum,       ///< A sum over events.
  variable,  ///< The operand's value, as the independent variable `order` of a derivative.
};

constexpr bool is_unary(Op op) { return op < Op::constant; }

}  // namespace femtobarn::graph
