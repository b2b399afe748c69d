#include "stats/pdf/cancellation.hpp"

#include <cmath>
#include <limits>

#include "core/error_message.hpp"
#include "graph/backend/compiled_function.hpp"
#include "graph/expression/dependence.hpp"

namespace femtobarn::stats {
namespace {

// The largest relative rounding error of a denominator at its minimum. A quadratic is recentred
// there, so its error changes only the width; in any other, it is noise in the integrand.
constexpr double max_quadratic_error = 1e-3;
constexpr double max_general_error = 1e-6;
constexpr std::size_t max_denominators = 16;
constexpr std::size_t max_denominator_terms = 256;
constexpr int minima_per_denominator = 4;

/// Appends the terms of the sum `factor * expr`. A linear part counts as one term.
void collect_terms(const Expr& expr, const Expr& factor, DependenceAnalysis& dependence,
                   std::vector<Expr>& terms) {
  const ExprNode& node = expr.node();
  const std::vector<Expr>& operands = node.operands;
  const bool is_splittable =
      !dependence.find_linear_form(expr) && terms.size() < max_denominator_terms;
  if (is_splittable && node.op == Op::add) {
    for (const Expr& operand : operands) collect_terms(operand, factor, dependence, terms);
  } else if (is_splittable && node.op == Op::negate) {
    collect_terms(operands[0], -factor, dependence, terms);
  } else if (is_splittable && node.op == Op::multiply &&
             dependence.is_dependent(operands[0]) != dependence.is_dependent(operands[1])) {
    const std::size_t dependent_index = dependence.is_dependent(operands[0]) ? 0 : 1;
    collect_terms(operands[dependent_index], factor * operands[1 - dependent_index], dependence,
                  terms);
  } else {
    terms.push_back(factor * expr);
  }
}

/// Returns the nonlinear sums by which `value` divides and that depend on the observable of
/// `dependence` alone. Skips the branches of a user's condition on that observable.
std::vector<Expr> find_denominators(const Expr& value, DependenceAnalysis& dependence) {
  std::vector<Expr> sums;
  const auto add_factors = [&](const Expr& subexpression) {
    const Op op = subexpression.node().op;
    if (op == Op::add && !dependence.find_linear_form(subexpression) &&
        subexpression.observables().size() == 1 &&
        subexpression.node().depth <= max_searched_depth && sums.size() < max_denominators)
      sums.push_back(subexpression);
    return op == Op::multiply || op == Op::negate || op == Op::sqrt;
  };
  visit_evaluated_nodes(value, [&](const Expr& subexpression) {
    const ExprNode& node = subexpression.node();
    if (!dependence.is_dependent(subexpression) || node.op == Op::integral || node.op == Op::table)
      return false;
    if (node.op == Op::reciprocal || node.op == Op::log) visit_nodes(node.operands[0], add_factors);
    if (node.op != Op::select || !dependence.is_dependent(node.operands[0])) return true;
    const ExprNode& condition = node.operands[0].node();  // pow() compares through stop_gradient
    return condition.op == Op::less && condition.operands[0].node().op == Op::stop_gradient;
  });
  return sums;
}

}  // namespace

void guard_against_cancellation(ConvolutionOperand& operand, const Expr& density) {
  constexpr double unit_roundoff = std::numeric_limits<double>::epsilon() / 2;
  const Observable& x = operand.variable;
  DependenceAnalysis dependence(x);
  std::vector<Expr> flags;
  for (const Expr& denominator : find_denominators(density, dependence)) {
    std::vector<Expr> terms;
    collect_terms(denominator, 1.0, dependence, terms);
    for (Expr& term : terms) term = abs(term);
    const Expr rounding_error = unit_roundoff * sum_expressions(terms);
    const double max_error =
        dependence.get_degree(denominator) == 2 ? max_quadratic_error : max_general_error;
    const Expr search = make_search(SearchKind::maxima, -0.5 * log(square(denominator) + 1e-300), x,
                                    operand.support.lower, operand.support.upper);
    for (int index = 0; index < minima_per_denominator; ++index) {
      const Expr position = get_search_position(search, index);
      const auto evaluate_at = [&](const Expr& point) { return substitute(denominator, x, point); };
      // A sign change is a pole rather than a peak, and the numerator may remove its pole.
      const Expr keeps_sign =
          smooth_less(0.0, evaluate_at(0.999 * position) * evaluate_at(1.001 * position));
      flags.push_back(keeps_sign & smooth_less(max_error * abs(evaluate_at(position)),
                                               substitute(rounding_error, x, position)));
    }
  }
  if (flags.empty()) return;
  const Expr is_cancelled = sum_expressions(flags);
  const CompiledFunction initial_values({.scalars = {is_cancelled}}, operand.value.parameters(), {},
                                        Device().instruction_set());
  if (initial_values.scalar(0) != 0) {
    throw_error(
        "a Formula in a Convolution has a narrow peak in '", x.name(),
        "' whose width is lost to rounding, because the terms of its denominator cancel; write "
        "the square unexpanded, as in (x - mean)^2 + width^2, or use BreitWigner");
  }
  operand.value = where(is_cancelled, std::nan(""), 1.0) * operand.value;
}

}  // namespace femtobarn::stats
