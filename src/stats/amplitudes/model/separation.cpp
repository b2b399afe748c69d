#include "stats/amplitudes/model/separation.hpp"

#include <algorithm>
#include <unordered_map>

#include "graph/expression/node.hpp"
#include "stats/pdf/region.hpp"

namespace femtobarn::amplitudes {
namespace {

using namespace stats;

class VariableSeparator {
 public:
  using Terms = std::vector<SeparatedTerm>;

  explicit VariableSeparator(const std::vector<Observable>& inner_observables)
      : inner_observables_(inner_observables) {}

  std::optional<Terms> separate(const Expr& expr) {
    const Dependence dependence = find_dependence(expr);
    if (!dependence.has_inner) return Terms{{1.0, expr}};
    if (!dependence.has_outer) return Terms{{expr, 1.0}};
    if (const auto found = separations_.find(&expr.node()); found != separations_.end())
      return found->second;
    std::optional<Terms> terms = separate_operation(expr.node());
    if (terms && terms->size() > max_term_count) terms.reset();
    return separations_[&expr.node()] = terms;
  }

 private:
  static constexpr std::size_t max_term_count = 64;

  struct Dependence {
    bool has_inner = false;
    bool has_outer = false;
  };

  Dependence find_dependence(const Expr& expr) {
    const ExprNode& node = expr.node();
    if (!node.is_varying) return {};
    if (node.op == Op::observable) {
      const bool is_inner = contains(inner_observables_, Observable(expr));
      return {is_inner, !is_inner};
    }
    if (const auto found = dependences_.find(&node); found != dependences_.end())
      return found->second;
    Dependence result;
    for (const Expr& operand : node.operands) {
      const Dependence part = find_dependence(operand);
      result = {result.has_inner || part.has_inner, result.has_outer || part.has_outer};
    }
    return dependences_[&node] = result;
  }

  static Expr multiply_factors(const Expr& a, const Expr& b) {
    if (is_constant(a) && a.value() == 1) return b;
    return is_constant(b) && b.value() == 1 ? a : a * b;
  }

  static Terms multiply_terms(const Terms& left, const Terms& right) {
    Terms products;
    products.reserve(left.size() * right.size());
    for (const SeparatedTerm& a : left) {
      for (const SeparatedTerm& b : right)
        products.push_back(
            {multiply_factors(a.inner, b.inner), multiply_factors(a.outer, b.outer)});
    }
    return products;
  }

  /// Returns exp(g + h) as exp(g) exp(h), unless a term has both kinds of observables.
  static std::optional<Terms> exponentiate_terms(const Terms& terms) {
    SeparatedTerm exponent;
    for (const auto& [inner, outer] : terms) {
      if (inner.node().is_varying && outer.node().is_varying) return {};
      Expr& part = inner.node().is_varying ? exponent.inner : exponent.outer;
      part = part + inner * outer;
    }
    return Terms{{exp(exponent.inner), exp(exponent.outer)}};
  }

  std::optional<Terms> separate_selection(const Expr& condition, const Terms& yes,
                                          const Terms& no) {
    const Dependence dependence = find_dependence(condition);
    if (dependence.has_inner && dependence.has_outer) return {};
    Terms terms;
    for (const Terms* branch : {&yes, &no}) {
      for (SeparatedTerm term : *branch) {
        if (is_constant(term.outer) && term.outer.value() == 0) continue;
        Expr& factor = dependence.has_inner ? term.inner : term.outer;
        factor = branch == &yes ? where(condition, factor, 0.0) : where(condition, 0.0, factor);
        terms.push_back(term);
      }
    }
    return terms;
  }

  std::optional<Terms> separate_operation(const ExprNode& node) {
    const std::size_t first = node.op == Op::select ? 1 : 0;
    std::optional<Terms> a = separate(node.operands[first]);
    if (!a) return {};
    if (node.op == Op::negate) return multiply_terms(*a, {{1.0, -1.0}});
    if (node.op == Op::exp) return exponentiate_terms(*a);
    if (node.op == Op::reciprocal && a->size() == 1)
      return Terms{{1.0 / a->front().inner, 1.0 / a->front().outer}};
    if (node.op != Op::add && node.op != Op::multiply && node.op != Op::select) return {};
    const std::optional<Terms> b = separate(node.operands[first + 1]);
    if (!b) return {};
    if (node.op == Op::multiply) return multiply_terms(*a, *b);
    if (node.op == Op::select) return separate_selection(node.operands[0], *a, *b);
    a->insert(a->end(), b->begin(), b->end());
    return a;
  }

  const std::vector<Observable>& inner_observables_;
  std::unordered_map<const ExprNode*, Dependence> dependences_;
  std::unordered_map<const ExprNode*, std::optional<Terms>> separations_;
};

}  // namespace

std::optional<std::vector<SeparatedTerm>> separate_variables(
    const Expr& expr, const std::vector<Observable>& inner_observables) {
  return VariableSeparator(inner_observables).separate(expr);
}

}  // namespace femtobarn::amplitudes
