#pragma once

// Traversal and rewriting of expressions, and the analysis of their variables and breakpoints.

#include <functional>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "graph/expression/node.hpp"

namespace femtobarn::graph {

/// Whether two observables or bound variables are the same variable.
bool is_same_variable(const ExprNode& a, const ExprNode& b);

/// Whether `expr` contains `variable`, an observable or a bound variable.
bool depends_on(const Expr& expr, const Expr& variable);

/// Calls `visitor` once for each node, in pre-order. `visitor` returns whether to descend.
void visit_nodes(std::span<const Expr> exprs, const std::function<bool(const Expr&)>& visitor);
inline void visit_nodes(const Expr& expr, const std::function<bool(const Expr&)>& visitor) {
  visit_nodes({&expr, 1}, visitor);
}

/// Like visit_nodes, but skips the operands of annotations and searches, which are not evaluated.
void visit_evaluated_nodes(const Expr& expr, const std::function<bool(const Expr&)>& visitor);

/// Returns `expr` with each node replaced for which `rule` returns a replacement. Subexpressions
/// without an observable or a bound variable are skipped, and unchanged ones keep their nodes.
Expr rewrite_nodes(const Expr& expr, const std::function<std::optional<Expr>(const Expr&)>& rule);

/// Returns `expr` with `replacement` in place of `variable`, an observable or a bound variable.
Expr substitute(const Expr& expr, const Expr& variable, const Expr& replacement);

/// Returns `expr` with the parameters and observables named in `replacements` replaced. The result
/// can be inspected like `expr`, constants are folded, and unchanged parts keep their nodes.
Expr replace_variables(const Expr& expr, const std::map<std::string, Expr>& replacements);

/// Append the parameters or observables of `exprs` that `variables` lacks. They throw if two
/// different variables have the same name.
void collect_variables(std::span<const Expr> exprs, std::vector<Parameter>& variables);
void collect_variables(std::span<const Expr> exprs, std::vector<Observable>& variables);

/// Returns the value of each of `parameters`: that in `values`, or else its start. Throws if
/// `values` has an unknown name or a non-finite value.
std::vector<double> order_values(const std::vector<Parameter>& parameters, const Values& values);

struct Breakpoint {
  BreakpointKind breakpoint_kind;
  Expr position;
  Expr scale;
  /// If set, an expression that differs from `position` by a constant. All knots of a spline share
  /// it.
  std::optional<Expr> motion{};
};

/// Deeper functions are not searched, since a search's result is substituted into its function.
inline constexpr int max_searched_depth = 200;

/// Breakpoints whose positions only a numerical search of `function` can find.
struct BreakpointSearch {
  SearchKind kind;
  Expr function;
};

struct BreakpointSet {
  std::vector<Breakpoint> list;
  std::vector<BreakpointSearch> searches;  ///< In ascending order of depth.
  bool complete = true;                    ///< False if the position of a breakpoint is unknown.
};

/// Returns the breakpoints of `expr` along `variable`: its annotations, comparisons, steps and
/// knots. Those whose argument is linear in `variable` are listed, and the others need searches.
BreakpointSet analyze_breakpoints(const Expr& expr, const Expr& variable);

/// Like analyze_breakpoints, but lists the first results of each search from `lower` to `upper`.
BreakpointSet find_breakpoints(const Expr& expr, const Expr& variable, const Expr& lower,
                               const Expr& upper);
BreakpointSet find_breakpoints(const Expr& expr, const Observable& x);

/// Returns the peaks of `expr` and at most twenty of its edges and joins, for callers that cannot
/// afford a breakpoint at each knot of a histogram.
std::vector<Breakpoint> find_main_breakpoints(const Expr& expr, const Expr& variable,
                                              const Expr& lower, const Expr& upper);

struct Parabola {
  Expr vertex;
  std::vector<Expr> zeros;  ///< Two positions, which are NaN if there is no real zero.
};

/// If `function` is a polynomial of degree 2 in `variable`, returns its vertex and zeros,
/// computed from its values at `lower`, at `upper` and at their midpoint.
std::optional<Parabola> fit_parabola(const Expr& function, const Expr& variable, const Expr& lower,
                                     const Expr& upper);

/// Returns the parameters that move a discontinuity or a kink of `expr` past events. Derivatives of
/// the likelihood with respect to these parameters do not locate its minimum.
std::set<std::string> find_nonsmooth_parameters(const Expr& expr);

/// Whether `density` is 0 beyond each edge that makes a parameter non-smooth. No event can cross a
/// boundary of the support, so the likelihood is then smooth wherever it is finite.
bool is_smooth_on_support(const Expr& density);

}  // namespace femtobarn::graph
