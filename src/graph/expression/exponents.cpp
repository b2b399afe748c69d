#include "graph/expression/exponents.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "graph/expression/dependence.hpp"
#include "graph/expression/variation.hpp"

namespace femtobarn::graph {
namespace {

constexpr double min_log_scale = 50;  // a smaller magnitude needs no scaling

/// The structure of an expression, ignoring factors without exponentials.
enum class ExponentialForm : std::uint8_t {
  other,
  indicator,    ///< The expression is 0 on one side of a comparison.
  exponential,  ///< One exponential, which can be factored out.
  sum,  ///< Several exponentials, or a function that can absorb a factor but not release one.
};

/// Whether `expr` is 0, infinite or NaN, as pow() is for a base that is not positive.
bool is_scale_invariant(const Expr& expr, int max_levels = 2) {
  const ExprNode& node = expr.node();
  if (node.op == Op::constant) return node.value == 0 || !std::isfinite(node.value);
  return node.op == Op::select && max_levels > 0 &&
         is_scale_invariant(node.operands[1], max_levels - 1) &&
         is_scale_invariant(node.operands[2], max_levels - 1);
}

Expr replace_operand(const Expr& expr, std::size_t index, Expr operand) {
  ExprNode copy = expr.node();
  copy.operands[index] = std::move(operand);
  return make_expr(std::move(copy));
}

/// Results are cached by node address, so the expressions must outlive the analysis.
class ExponentAnalysis {
 public:
  ExponentialForm get_form(const Expr& expr) { return classify_subexpression(expr).form; }

  std::vector<Expr> find_exponents(const Expr& expr) {
    const ExprNode& node = expr.node();
    const std::vector<Expr>& operands = node.operands;
    if (get_form(expr) == ExponentialForm::other)
      return {is_scale_invariant(expr) ? -infinity : 0.0};
    std::vector<Expr> result;
    const auto append_exponents = [&](const Expr& operand,
                                      const std::function<Expr(const Expr&)>& transform) {
      for (const Expr& exponent : find_exponents(operand)) result.push_back(transform(exponent));
    };
    switch (node.op) {
      case Op::exp:
        return {operands[0]};
      case Op::reciprocal:
        return {-operands[0].node().operands[0]};
      case Op::erfc:
        return {-square(smooth_max(operands[0], 0.0))};
      case Op::scaled_erfc:
        return {operands[1] - square(smooth_max(operands[0], 0.0))};
      case Op::less:
        return {where(expr, 0.0, -infinity)};
      case Op::negate:
        return find_exponents(operands[0]);
      case Op::breakpoint:
        append_exponents(operands[0],
                         [&](const Expr& exponent) { return replace_operand(expr, 0, exponent); });
        return result;
      case Op::add:
        for (const Expr& operand : operands) append_exponents(operand, std::identity());
        return result;
      case Op::multiply: {
        const auto [target, factor] = order_factors(node);
        if (!can_factor_out(factor)) return find_exponents(target);
        const Expr common_exponent = find_exponents(factor)[0];
        append_exponents(target, [&](const Expr& exponent) { return exponent + common_exponent; });
        return result;
      }
      case Op::select:
        if (get_form(expr) != ExponentialForm::sum)
          return {
              where(operands[0], find_exponents(operands[1])[0], find_exponents(operands[2])[0])};
        append_exponents(operands[1], [&](const Expr& exponent) {
          return where(operands[0], exponent, -infinity);
        });
        append_exponents(operands[2], [&](const Expr& exponent) {
          return where(operands[0], -infinity, exponent);
        });
        return result;
      default:
        return {0.0};
    }
  }

  Expr multiply_by_exp(const Expr& expr, const Expr& offset) {
    const ExprNode& node = expr.node();
    const std::vector<Expr>& operands = node.operands;
    if (is_scale_invariant(expr)) return expr;
    if (get_form(expr) < ExponentialForm::exponential) return expr * exp(offset);
    switch (node.op) {
      case Op::exp:
      case Op::reciprocal:
        return exp(find_exponents(expr)[0] + offset);
      case Op::erfc:
        return scaled_erfc(operands[0], offset);
      case Op::scaled_erfc:
        return scaled_erfc(operands[0], operands[1] + offset);
      case Op::add:
        return multiply_by_exp(operands[0], offset) + multiply_by_exp(operands[1], offset);
      case Op::select:
        return where(operands[0], multiply_by_exp(operands[1], offset),
                     multiply_by_exp(operands[2], offset));
      case Op::multiply: {
        const auto [target, factor] = order_factors(node);
        if (!can_factor_out(factor)) return factor * multiply_by_exp(target, offset);
        return remove_exponentials(factor) *
               multiply_by_exp(target, offset + find_exponents(factor)[0]);
      }
      default: {
        const std::size_t index = node.op == Op::integral ? 1 : 0;
        return replace_operand(expr, index, multiply_by_exp(operands[index], offset));
      }
    }
  }

 private:
  struct Classification {
    ExponentialForm form = ExponentialForm::other;
    int leaf_count = 0;  ///< Shared subexpressions are counted once for each use.
  };

  bool can_factor_out(const Expr& expr) {
    return get_form(expr) == ExponentialForm::indicator ||
           get_form(expr) == ExponentialForm::exponential;
  }

  /// Returns the factor of `product` that absorbs a scale, and then the other factor.
  std::pair<Expr, Expr> order_factors(const ExprNode& product) {
    const std::size_t target =
        get_form(product.operands[0]) > get_form(product.operands[1]) ? 0 : 1;
    return {product.operands[target], product.operands[1 - target]};
  }

  Expr remove_exponentials(const Expr& expr) {
    const ExprNode& node = expr.node();
    if (get_form(expr) != ExponentialForm::exponential) return expr;
    if (node.op == Op::exp || node.op == Op::reciprocal) return 1.0;
    ExprNode copy = node;
    const std::size_t end = node.op == Op::breakpoint ? 1 : copy.operands.size();
    for (std::size_t index = node.op == Op::select ? 1 : 0; index < end; ++index)
      copy.operands[index] = remove_exponentials(node.operands[index]);
    return make_expr(std::move(copy));
  }

  Classification classify_subexpression(const Expr& expr) {
    constexpr int max_leaf_count = 64;
    if (const auto iterator = cache_.find(&expr.node()); iterator != cache_.end())
      return iterator->second;
    const Classification result = compute_classification(expr.node());
    return cache_[&expr.node()] = result.leaf_count > max_leaf_count ? Classification() : result;
  }

  Classification compute_classification(const ExprNode& node) {
    const std::vector<Expr>& operands = node.operands;
    switch (node.op) {
      case Op::exp:
        return {ExponentialForm::exponential, 1};
      case Op::reciprocal:
        return {operands[0].node().op == Op::exp ? ExponentialForm::exponential
                                                 : ExponentialForm::other,
                1};
      case Op::erfc:
      case Op::scaled_erfc:
        return {ExponentialForm::sum, 1};
      case Op::less:
        return {ExponentialForm::indicator, 1};
      case Op::negate:
      case Op::breakpoint:
        return classify_subexpression(operands[0]);
      case Op::integral: {
        const Classification integrand = classify_subexpression(operands[1]);
        return {integrand.form < ExponentialForm::exponential ? ExponentialForm::other
                                                              : ExponentialForm::sum,
                integrand.leaf_count};
      }
      case Op::add:
      case Op::multiply:
      case Op::select:
        return classify_pair(node.op, operands[operands.size() - 2], operands.back());
      default:
        return {};
    }
  }

  Classification classify_pair(Op op, const Expr& first, const Expr& second) {
    const Classification a = classify_subexpression(first);
    const Classification b = classify_subexpression(second);
    const ExponentialForm dominant_form = std::max(a.form, b.form);
    const int leaf_count = a.leaf_count + b.leaf_count;
    if (op == Op::multiply) return {dominant_form, leaf_count};
    if (op == Op::select && (is_scale_invariant(first) != is_scale_invariant(second)))
      return {std::max(dominant_form, ExponentialForm::indicator), leaf_count + 1};
    if (std::min(a.form, b.form) < ExponentialForm::exponential) return {};
    return {op == Op::add ? ExponentialForm::sum : dominant_form, leaf_count};
  }

  std::unordered_map<const ExprNode*, Classification> cache_;
};

}  // namespace

std::vector<Expr> find_exponents(const Expr& value) {
  ExponentAnalysis analysis;
  if (analysis.get_form(value) < ExponentialForm::exponential) return {};
  std::vector<Expr> exponents = analysis.find_exponents(value);
  const auto is_deep = [](const Expr& exponent) {
    return exponent.node().depth > max_searched_depth;
  };
  if (std::ranges::any_of(exponents, is_deep)) exponents.clear();
  return exponents;
}

bool can_vanish(const Expr& value) {
  return ExponentAnalysis().get_form(value) != ExponentialForm::other;
}

Expr multiply_by_exp(const Expr& value, const Expr& offset) {
  return is_zero(offset) ? value : ExponentAnalysis().multiply_by_exp(value, offset);
}

ExponentMaximum find_exponent_maximum(const Expr& exponent, const Expr& x, const Expr& lower,
                                      const Expr& upper) {
  if (const std::optional<LinearForm> line = DependenceAnalysis(x).find_linear_form(exponent)) {
    const Expr position = where(smooth_less(line->slope, 0.0), lower, upper);
    return {substitute(exponent, x, position), position, 4.0 / line->slope};
  }
  const Expr search = make_search(SearchKind::maxima, exponent, x, lower, upper);
  const Expr position = get_search_position(search, 0);
  return {substitute(exponent, x, position), position, get_search_scale(search, 0)};
}

// The offset keeps the steps away from simple numbers, such as a ridge at 0. The second term keeps
// the result from being classified as piecewise constant, which would exclude it from searches.
Expr round_exponent_profile(const Expr& profile) { return floor(profile + 0.618) + 0.0 * profile; }

bool needs_log_scale(const Expr& exponent) {
  const Variation variation = analyze_variation(exponent);
  return variation.may_have_narrow_peak ||
         std::max(-variation.bounds.lower, variation.bounds.upper) >= min_log_scale;
}

Expr select_log_scale(const std::vector<Expr>& exponents) {
  std::vector<Expr> maxima;
  maxima.reserve(exponents.size());
  for (const Expr& exponent : exponents)
    maxima.push_back(where(smooth_less(-infinity, exponent), stop_gradient(exponent), -infinity));
  while (maxima.size() > 1) {  // pairwise, which keeps the depth logarithmic
    const std::size_t half = maxima.size() / 2;
    for (std::size_t k = 0; k < half; ++k)
      maxima[k] = select_max(maxima[k], maxima[maxima.size() - 1 - k]);
    maxima.resize(maxima.size() - half);
  }
  const Expr magnitude = abs(maxima.at(0));
  return where(magnitude < min_log_scale, 0.0, where(magnitude < infinity, maxima[0], 0.0));
}

}  // namespace femtobarn::graph
