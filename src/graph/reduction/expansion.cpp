#include "graph/reduction/expansion.hpp"

#include <algorithm>
#include <cmath>

#include "femtobarn/core/interrupt.hpp"
#include "graph/expression/dependence.hpp"
#include "graph/expression/exponents.hpp"
#include "graph/expression/variation.hpp"

namespace femtobarn::graph {
namespace {

constexpr std::size_t max_terms_of_product = 4096;  // before like terms are merged
constexpr std::size_t max_terms_of_all_products = 50'000;
constexpr std::size_t max_monomial_degree = 256;
constexpr int max_split_visits = 4096;

bool is_unit_constant(const Expr& a) { return is_constant(a) && a.value() == 1; }

Expr multiply_factors(const Expr& a, const Expr& b) {
  if (is_zero(a) || is_zero(b)) return 0.0;
  return is_unit_constant(a) ? b : is_unit_constant(b) ? a : a * b;
}

Expr add_summands(const Expr& a, const Expr& b) { return is_zero(a) ? b : is_zero(b) ? a : a + b; }

/// Sorts `terms`, adds the coefficients of equal monomials, and removes those that are 0.
std::vector<AxisExpansion::Term> merge_like_terms(std::vector<AxisExpansion::Term> terms) {
  std::ranges::stable_sort(terms, {}, &AxisExpansion::Term::monomial);
  std::vector<AxisExpansion::Term> merged;
  std::vector<Expr> coefficients;
  for (std::size_t k = 0; k < terms.size(); ++k) {
    coefficients.push_back(std::move(terms[k].coefficient));
    if (k + 1 < terms.size() && terms[k + 1].monomial == terms[k].monomial) continue;
    if (Expr sum = sum_expressions(coefficients); !is_zero(sum))
      merged.push_back({terms[k].monomial, std::move(sum)});
    coefficients.clear();
  }
  return merged;
}

std::vector<int> list_monomials(const AxisExpansion::Polynomial& polynomial) {
  std::vector<int> monomials(polynomial.terms.size());
  std::ranges::transform(polynomial.terms, monomials.begin(), &AxisExpansion::Term::monomial);
  return monomials;
}

}  // namespace

const AxisExpansion::Polynomial& AxisExpansion::expand(const Expr& expr) {
  if (const auto iterator = cache_.find(&expr.node()); iterator != cache_.end())
    return iterator->second.second;
  if (cache_.size() % 1024 == 0) InterruptScope::poll();
  Polynomial result = expand_node(expr);
  return cache_.try_emplace(&expr.node(), expr, std::move(result)).first->second.second;
}

AxisExpansion::Polynomial AxisExpansion::expand_node(const Expr& expr) {
  const ExprNode& node = expr.node();
  if (is_zero(expr)) return {};
  if (!is_dependent(expr)) return {{{0, expr}}};
  // Splitting a product of the axis alone costs no digits, and lets more terms share a monomial.
  const bool is_split_product =
      atom_mask_ == VariableMasks::axis_bit && (node.op == Op::multiply || node.op == Op::negate);
  if (is_kept_whole(expr) && !is_split_product) return {{{intern_atom(expr), 1.0}}};
  switch (node.op) {
    case Op::breakpoint:
      annotations_.push_back(expr);
      [[fallthrough]];
    case Op::opaque:
    case Op::complex_part:
      return expand(node.operands[0]);
    case Op::negate: {
      Polynomial result = expand(node.operands[0]);
      for (Term& term : result.terms) term.coefficient = -term.coefficient;
      return result;
    }
    case Op::add:
      return expand_sum(expr);
    case Op::multiply:
      return expand_product(expr);
    case Op::select:
      return expand_selection(node);
    case Op::exp:
      return expand_exponential(expr);
    case Op::sin:
    case Op::cos:
      return expand_trigonometric(expr);
    case Op::sqrt:
    case Op::reciprocal:
      return expand_power(expr);
    default:
      return require_variables(masks_.get_mask(expr));
  }
}

bool AxisExpansion::may_vanish(const Expr& expr) {
  const ExprNode& node = expr.node();
  if (!node.has_parameters) return is_zero(expr);
  if (const auto iterator = vanishing_nodes_.find(&node); iterator != vanishing_nodes_.end())
    return iterator->second;
  const auto may_operand_vanish = [&](const Expr& operand) { return may_vanish(operand); };
  bool result = false;
  if (!node.is_varying) {
    const Interval bounds = analyze_variation(expr).bounds;
    result = bounds.lower <= 0 && bounds.upper >= 0 && node.op != Op::reciprocal;
  } else if (node.op == Op::multiply) {
    result = std::ranges::any_of(node.operands, may_operand_vanish);
  } else if (node.op == Op::add || node.op == Op::negate || node.op == Op::select) {
    result = std::ranges::all_of(std::span(node.operands).subspan(node.op == Op::select ? 1 : 0),
                                 may_operand_vanish);
  } else if (node.op == Op::breakpoint) {
    result = may_vanish(node.operands[0]);
  }
  return vanishing_nodes_[&node] = result;
}

AxisExpansion::Polynomial AxisExpansion::require_variables(VariableMask mask) {
  required_mask_ |= mask;
  return {};
}

// A chain of additions is merged in one step, so that the time is not quadratic in its length.
AxisExpansion::Polynomial AxisExpansion::expand_sum(const Expr& expr) {
  Polynomial result;
  const auto add_operand = [&](const Expr& operand) {
    const Polynomial& polynomial = expand(operand);
    result.terms.insert(result.terms.end(), polynomial.terms.begin(), polynomial.terms.end());
    result.step = combine_steps({result.step, polynomial.step, false});
  };
  const Expr* rest = &expr;
  while (rest->node().op == Op::add && is_dependent(*rest) && !is_kept_whole(*rest)) {
    const std::vector<Expr>& operands = rest->node().operands;
    const std::size_t deeper = operands[0].node().depth >= operands[1].node().depth ? 0 : 1;
    add_operand(operands[1 - deeper]);
    rest = &operands[deeper];
  }
  add_operand(*rest);
  result.terms = merge_like_terms(std::move(result.terms));
  return result;
}

AxisExpansion::Polynomial AxisExpansion::expand_product(const Expr& expr) {
  Polynomial left = expand(expr.node().operands[0]);
  Polynomial right = expand(expr.node().operands[1]);
  if (required_mask_ != atom_mask_) return {};
  Step step{left.step, right.step, true};
  const std::size_t term_count = left.terms.size() * right.terms.size();
  if (left.terms.size() > 1 && right.terms.size() > 1) {
    step.mask = masks_.get_mask(expr);
    product_term_count_ += term_count;
    if (term_count > max_terms_of_product || product_term_count_ > max_terms_of_all_products)
      return require_variables(select_product_mask(step.mask));
    left = centre_linear_sum(std::move(left));
    right = centre_linear_sum(std::move(right));
    step.left_monomials = list_monomials(left);
    step.right_monomials = list_monomials(right);
  }
  std::vector<Term> terms;
  terms.reserve(term_count);
  for (const Term& a : left.terms) {
    for (const Term& b : right.terms) {
      std::vector<int> atoms;
      std::ranges::merge(monomials_[a.monomial], monomials_[b.monomial], std::back_inserter(atoms));
      int monomial = intern_monomial(std::move(atoms));
      if (monomials_[monomial].size() > max_monomial_degree)
        monomial = intern_atom(build_monomial(monomial));
      terms.push_back({monomial, multiply_factors(a.coefficient, b.coefficient)});
    }
  }
  return {merge_like_terms(std::move(terms)), combine_steps(std::move(step))};
}

// Each part is selected rather than multiplied by 0, since the unused branch may be NaN.
AxisExpansion::Polynomial AxisExpansion::expand_selection(const ExprNode& node) {
  const Expr& condition = node.operands[0];
  if (is_constant(condition)) return expand(node.operands[condition.value() != 0 ? 1 : 2]);
  const bool selects_coefficient = !is_dependent(condition);
  const bool selects_monomial = is_atomic(condition);
  if (!selects_coefficient && !selects_monomial) {
    // A conjunction of cuts on separate observables is a nested selection.
    const ExprNode& inner = condition.node();
    if (inner.op != Op::select || ++product_term_count_ > max_terms_of_all_products)
      return require_variables(masks_.get_mask(condition));
    const auto select_by = [&](const Expr& test) {
      if (is_constant(test)) return node.operands[test.value() != 0 ? 1 : 2];
      return where(test, node.operands[1], node.operands[2]);
    };
    return expand(
        where(inner.operands[0], select_by(inner.operands[1]), select_by(inner.operands[2])));
  }
  Polynomial result;
  for (const bool is_true_branch : {true, false}) {
    const auto select_branch = [&](const Expr& value) {
      return is_true_branch ? where(condition, value, 0.0) : where(condition, 0.0, value);
    };
    const Polynomial& branch = expand(node.operands[is_true_branch ? 1 : 2]);
    result.step = combine_steps({result.step, branch.step, false});
    for (Term term : branch.terms) {
      if (selects_coefficient) {
        term.coefficient = select_branch(term.coefficient);
      } else if (is_constant(term.coefficient) && !std::isfinite(term.coefficient.value())) {
        term = {intern_atom(term.coefficient * build_monomial(term.monomial)), 1.0};
      }
      if (selects_monomial && (term.monomial != 0 || !selects_coefficient))
        term.monomial = intern_atom(select_branch(build_monomial(term.monomial)));
      result.terms.push_back(std::move(term));
    }
  }
  result.terms = merge_like_terms(std::move(result.terms));
  return result;
}

// The maximum of the atom's exponent moves to the coefficient, so that neither overflows alone.
AxisExpansion::Polynomial AxisExpansion::expand_exponential(const Expr& expr) {
  constexpr double max_moved_exponent = 1e4;  // its rounding error is the relative error
  int visit_count = 0;
  const auto [exponent, offset] = split_sum(expr.node().operands[0], visit_count);
  if (!is_atomic(exponent)) return require_variables(masks_.get_mask(exponent));
  Expr log_scale = 0.0;
  if (needs_log_scale(exponent)) {
    log_scale = select_log_scale(
        {find_exponent_maximum(exponent, axis_.x, axis_.lower, axis_.upper).value});
  }
  if (is_constant(log_scale) && std::abs(log_scale.value()) > max_moved_exponent)
    return require_variables(masks_.get_mask(expr));
  return {{{intern_atom(exp(add_summands(exponent, -log_scale))),
            exp(add_summands(offset, log_scale))}}};
}

AxisExpansion::Polynomial AxisExpansion::expand_trigonometric(const Expr& expr) {
  int visit_count = 0;
  const auto [angle, phase] = split_sum(expr.node().operands[0], visit_count);
  if (!is_atomic(angle)) return require_variables(masks_.get_mask(angle));
  const bool is_sine = expr.node().op == Op::sin;
  return {merge_like_terms({{intern_atom(cos(angle)), is_sine ? sin(phase) : cos(phase)},
                            {intern_atom(sin(angle)), is_sine ? cos(phase) : -sin(phase)}})};
}

AxisExpansion::Polynomial AxisExpansion::expand_power(const Expr& expr) {
  const Op op = expr.node().op;
  int visit_count = 0;
  const auto [base, factor] = split_product(expr.node().operands[0], visit_count);
  if (!is_atomic(base)) return require_variables(masks_.get_mask(base));
  if (op == Op::sqrt && analyze_variation(base).bounds.lower < 0 &&
      analyze_variation(factor).bounds.lower < 0)
    return require_variables(masks_.get_mask(expr));
  return {{{intern_atom(apply_operation(op, {base})), apply_operation(op, {factor})}}};
}

AxisExpansion::Parts AxisExpansion::split_sum(const Expr& expr, int& visit_count) {
  if (!is_dependent(expr)) return {0.0, expr};
  if (is_atomic(expr) || ++visit_count > max_split_visits) return {expr, 0.0};
  const ExprNode& node = expr.node();
  const std::vector<Expr>& operands = node.operands;
  if (node.op == Op::add) {
    const Parts a = split_sum(operands[0], visit_count);
    const Parts b = split_sum(operands[1], visit_count);
    return {add_summands(a.dependent, b.dependent), add_summands(a.independent, b.independent)};
  }
  if (node.op == Op::negate) {
    const Parts a = split_sum(operands[0], visit_count);
    return {-a.dependent, -a.independent};
  }
  if (node.op != Op::multiply || is_dependent(operands[0]) == is_dependent(operands[1]))
    return {expr, 0.0};
  const std::size_t dependent_index = is_dependent(operands[0]) ? 0 : 1;
  const Expr& factor = operands[1 - dependent_index];
  const Parts a = split_sum(operands[dependent_index], visit_count);
  return {multiply_factors(factor, a.dependent), multiply_factors(factor, a.independent)};
}

AxisExpansion::Parts AxisExpansion::split_product(const Expr& expr, int& visit_count) {
  if (!is_dependent(expr)) return {1.0, expr};
  if (expr.node().op != Op::multiply || is_atomic(expr) || ++visit_count > max_split_visits)
    return {expr, 1.0};
  const Parts a = split_product(expr.node().operands[0], visit_count);
  const Parts b = split_product(expr.node().operands[1], visit_count);
  return {multiply_factors(a.dependent, b.dependent),
          multiply_factors(a.independent, b.independent)};
}

AxisExpansion::Polynomial AxisExpansion::centre_linear_sum(Polynomial sum) {
  const auto [lower, upper] = axis_.get_typical_range();
  const double centre = 0.5 * (lower + upper);
  if (std::abs(centre) <= upper - lower || sum.terms.size() != 2 || sum.terms[0].monomial != 0 ||
      sum.terms[1].monomial != intern_atom(axis_.x))
    return sum;
  sum.terms[0].coefficient = sum.terms[0].coefficient + centre * sum.terms[1].coefficient;
  sum.terms[1].monomial = intern_atom(axis_.x - centre);
  return sum;
}

int AxisExpansion::intern_atom(const Expr& atom) {
  const auto [entry, is_new] = atom_monomials_.try_emplace(masks_.get_hash(atom));
  if (is_new) {
    entry->second = intern_monomial({static_cast<int>(atoms_.size())});
    atoms_.push_back(atom);
  }
  return entry->second;
}

int AxisExpansion::intern_monomial(std::vector<int> atoms) {
  const auto [entry, is_new] =
      monomial_indices_.try_emplace(atoms, static_cast<int>(monomials_.size()));
  if (is_new) monomials_.push_back(std::move(atoms));
  return entry->second;
}

int AxisExpansion::combine_steps(Step step) {
  if (step.left_monomials.empty() && std::min(step.left_step, step.right_step) == no_step)
    return std::max(step.left_step, step.right_step);
  steps_.push_back(std::move(step));
  return static_cast<int>(steps_.size()) - 1;
}

Expr AxisExpansion::build_monomial(int monomial) const {
  Expr product = 1.0;
  for (const int atom : monomials_[monomial]) product = multiply_factors(product, atoms_[atom]);
  return product;
}

}  // namespace femtobarn::graph
