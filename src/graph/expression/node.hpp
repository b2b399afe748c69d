#pragma once

// The representation of expressions, and the operations that only the library's own shapes use.

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "femtobarn/graph/expression.hpp"
#include "graph/expression/breakpoint_kind.hpp"
#include "graph/expression/op.hpp"

namespace femtobarn::graph {

struct PiecewisePolynomial;
class PointSet;

/// The attributes of a Parameter or an Observable.
struct Variable {
  std::string name;
  double start = 0;
  double lower = 0;
  double upper = 0;
  bool fixed = false;
  double offset = 0;           ///< The reported value of a blinded parameter minus its true value.
  std::vector<int> labels{};   ///< The ascending values of a Simultaneous model's category column.
  std::uint64_t identity = 0;  ///< A random number that identifies a parameter across processes.
  /// The key and the scale of each call of Parameter::blinded, from which `offset` follows.
  std::vector<std::pair<std::string, double>> blindings{};
};

/// The public operator or function that a subtree of primitive operations implements.
struct Call {
  std::string_view symbol;  ///< A string literal.
  std::vector<Expr> arguments;
  std::vector<std::vector<double>> edges{};  ///< For piecewise: the bin edges of each axis.
};

struct ExprNode {
  Op op = Op::constant;
  /// For Op::breakpoint, the BreakpointKind. For Op::table, a fixed number of panels, or 0. For
  /// Op::spline, 1 if the first derivative is continuous. For other operations, see Op.
  int order = 0;
  double value =
      0;  ///< The value of a constant, or the relative tolerance of an integral or table.
  /// The operands of the non-arithmetic operations are:
  /// - Op::integral: bound variable, integrand, lower limit, upper limit;
  /// - Op::table: bound variable, body, argument, lower limit, upper limit;
  /// - Op::search: bound variable, function, lower limit, upper limit;
  /// - Op::gather: index, elements;
  /// - Op::breakpoint: value, argument, centre, scale.
  std::vector<Expr> operands{};
  /// The attributes of a parameter or an observable, or of the observable that an integral is over.
  std::shared_ptr<const Variable> variable{};
  std::shared_ptr<const PiecewisePolynomial> spline{};
  std::shared_ptr<const PointSet> points{};  ///< It binds the variables of the operands.
  std::shared_ptr<const Call> call{};        ///< Optional: no value depends on it.
  int depth = 0;
  bool is_varying = false;  ///< Whether the node depends on an observable or a bound variable.
  bool has_parameters = false;
  std::int16_t point_sum_depth = 0;  ///< The number of nested sums over point sets.
};

/// Creates an expression from `node`. Derives the fields from `depth` on, and clears `call`.
Expr make_expr(ExprNode node);

/// Creates a parameter or an observable, without validating its limits.
Expr make_variable(Op op, Variable variable);

/// Returns `implementation` labelled as `call`, unless it is a constant or one of the arguments.
Expr record_call(const Expr& implementation, Call call);

/// Applies an arithmetic operation. An operation on constants is folded into a constant.
Expr apply_operation(Op op, std::vector<Expr> operands, int order = 0);

/// Returns the value of an arithmetic operation. Surplus operands are ignored.
double evaluate_operation(Op op, int order, double a, double b, double c);

/// Creates a new variable of integration, interpolation or search.
Expr make_bound_variable();

/// Creates the category column of a Simultaneous model, whose range spans the ascending `labels`.
Observable make_category(std::string name, std::vector<int> labels);

/// Adds `terms` pairwise, so that the depth grows with the logarithm of their number.
Expr sum_expressions(std::span<const Expr> terms);

/// Throws unless `edges` are finite and ascending. `owner` opens the message.
void check_edges(std::string_view owner, std::span<const double> edges);

inline bool is_constant(const Expr& a) { return a.node().op == Op::constant; }

/// Whether `a` is not the only reference to its node. A traversal reaches any other node once, and
/// so need not cache it.
inline bool is_shared(const Expr& a) { return a.shared_node().use_count() > 1; }

inline Expr square(const Expr& a) { return a * a; }
inline Expr stop_gradient(const Expr& a) { return apply_operation(Op::stop_gradient, {a}); }

/// (exp(a) - 1) / a, which is 1 at 0.
inline Expr exprel(const Expr& a) { return apply_operation(Op::exprel, {a}); }

/// The real part of the Faddeeva function at x + iy, for y >= 0.
inline Expr faddeeva(const Expr& x, const Expr& y) { return apply_operation(Op::faddeeva, {x, y}); }

/// exp(a^2) erfc(a), for a >= 0.
inline Expr erfcx(const Expr& a) { return faddeeva(0.0, a); }

/// erfc(a) exp(b), also where one factor alone would underflow or overflow.
inline Expr scaled_erfc(const Expr& a, const Expr& b) {
  return make_expr({.op = Op::scaled_erfc, .operands = {a, b}});
}

/// The minimum and the maximum by one comparison. Unlike min() and max(), they do not propagate
/// every NaN: if an operand is NaN, select_min returns `b` and select_max returns `a`.
inline Expr select_min(const Expr& a, const Expr& b) { return where(a < b, a, b); }
inline Expr select_max(const Expr& a, const Expr& b) { return where(a < b, b, a); }

/// a < b, for selecting between branches that join with a continuous first derivative. The position
/// of such a join needs no derivative, and the likelihood stays smooth enough for Newton's method.
inline Expr smooth_less(const Expr& a, const Expr& b) { return stop_gradient(a - b) < 0.0; }
inline Expr smooth_min(const Expr& a, const Expr& b) { return where(smooth_less(a, b), a, b); }
inline Expr smooth_max(const Expr& a, const Expr& b) { return where(smooth_less(a, b), b, a); }
inline Expr smooth_sign(const Expr& a) { return where(smooth_less(a, 0.0), -1.0, 1.0); }

/// Returns `value`, annotated with a breakpoint of width `scale` where `argument` equals `centre`.
inline Expr annotate_breakpoint(const Expr& value, const Expr& argument, const Expr& centre,
                                const Expr& scale, BreakpointKind kind = BreakpointKind::peak) {
  return apply_operation(Op::breakpoint, {value, argument, centre, scale}, static_cast<int>(kind));
}

inline constexpr double quadrature_tolerance = 1e-11;
inline constexpr double table_tolerance = 1e-8;

/// Integrates `integrand` by adaptive quadrature over `variable`, an observable or bound variable.
Expr integrate(const Expr& integrand, const Expr& variable, const Expr& lower, const Expr& upper,
               double tolerance = quadrature_tolerance);

/// Interpolates `body` from a table over `variable`, which is rebuilt when a parameter changes.
/// `body` must contain no other observable. A positive `panel_count` fixes that many equal panels.
Expr tabulate(const Expr& body, const Expr& variable, double lower, double upper,
              double tolerance = table_tolerance, int panel_count = 0);

/// Creates a numerical search of `function` along `variable`, repeated when a parameter changes.
Expr make_search(SearchKind kind, const Expr& function, const Expr& variable, const Expr& lower,
                 const Expr& upper);

/// Return the position and the scale of result `index` of `search`, or NaN if there are fewer
/// results. Neither has derivatives.
inline Expr get_search_position(const Expr& search, int index) {
  return apply_operation(Op::search_result, {search}, 2 * index);
}
inline Expr get_search_scale(const Expr& search, int index) {
  return apply_operation(Op::search_result, {search}, 2 * index + 1);
}

/// Evaluates the fixed `polynomial` at `argument`, which is clamped to the range of the panels.
/// `is_smooth` states that the first derivative is continuous.
Expr make_spline(std::shared_ptr<const PiecewisePolynomial> polynomial, const Expr& argument,
                 bool is_smooth);

/// A step function with at most this many values that depend on parameters is a sum with one term
/// for each of them. Above it, make_gather() is faster.
inline constexpr int max_separate_steps = 32;

/// Returns elements[index]. `index` must be an integer within the array, and no element may depend
/// on an observable or a bound variable.
Expr make_gather(const Expr& index, std::span<const Expr> elements);

/// Returns the sum of the `elements` from index `first` up to, but excluding, index `end`; negated
/// if `end` is below `first`. Both must be integers within the array. Unlike a difference of
/// cumulative sums, the result depends on no other element.
Expr make_range_sum(const Expr& first, const Expr& end, std::span<const Expr> elements);

/// Returns values[k] for `argument` between edges[k] and edges[k + 1]. Beyond the edges, the
/// outermost values apply.
Expr make_step_function(const Expr& argument, std::span<const double> edges,
                        std::span<const double> values);

}  // namespace femtobarn::graph
