#include "graph/expression/exponential_sum.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "graph/expression/algebraic_hash.hpp"
#include "graph/expression/dependence.hpp"
#include "graph/expression/variable_bounds.hpp"

namespace femtobarn::graph {
namespace {

constexpr std::size_t max_exponential_terms = 32;
constexpr std::size_t max_exponential_degree = 12;
constexpr std::size_t max_exponential_pieces = 8;

using ExponentialTerms = std::vector<ExponentialTerm>;

Expr add_reals(const Expr& a, const Expr& b) { return (ComplexExpr(a) + b).real(); }

/// The part of the support on which each comparison has one result.
struct Segment {
  Interval hull;
  /// The edges that depend on parameters or conditions, each with whether the segment is above it.
  std::vector<std::pair<Expr, bool>> moving_edges{};
};

/// Expands an expression into exponential terms on one segment.
class ExponentialExpander {
 public:
  ExponentialExpander(const Observable& x, Segment segment, double origin)
      : dependence_(x), segment_(std::move(segment)), origin_(origin) {}

  /// Returns nothing if `expr` has another form, or if get_split() must divide the segment first.
  const std::optional<ExponentialTerms>& expand_terms(const Expr& expr) {
    if (const auto found = cache_.find(&expr.node()); found != cache_.end()) return found->second;
    std::optional<ExponentialTerms> terms = compute_terms(expr);
    if (terms && terms->size() > max_exponential_terms) terms.reset();
    return cache_.emplace(&expr.node(), std::move(terms)).first->second;
  }

  /// Returns `degree` + 1 coefficients, if `expr` is a polynomial of at most that degree.
  std::optional<std::vector<Expr>> expand_polynomial(const Expr& expr, std::size_t degree) {
    const std::optional<ExponentialTerms>& terms = expand_terms(expr);
    if (!terms) return {};
    std::vector<Expr> result(degree + 1);
    for (const auto& [rate, coefficients, log_factor] : terms.value()) {
      if (!is_zero(rate.real()) || !is_zero(rate.imag()) || coefficients.size() > degree + 1)
        return {};
      for (std::size_t n = 0; n < coefficients.size(); ++n)
        result[n] = add_reals(result[n], (coefficients[n] * exp(log_factor)).real());
    }
    return result;
  }

  /// Returns the position of an edge within the segment, if the expansion has met one.
  [[nodiscard]] const std::optional<Expr>& get_split() const { return split_; }

 private:
  static ExponentialTerms make_constant(const Expr& value) {
    return is_zero(value) ? ExponentialTerms() : ExponentialTerms{{{}, {value}}};
  }

  static ExponentialTerm conjugate_term(ExponentialTerm term) {
    term.rate = conj(term.rate);
    for (ComplexExpr& coefficient : term.coefficients) coefficient = conj(coefficient);
    return term;
  }

  static ExponentialTerms scale_terms(ExponentialTerms terms, double factor) {
    for (ExponentialTerm& term : terms) {
      for (ComplexExpr& coefficient : term.coefficients) coefficient = factor * coefficient;
    }
    return terms;
  }

  /// Returns `value` with the constant 0 for each part that is identically 0.
  ComplexExpr remove_zeros(const ComplexExpr& value) {
    return {hasher_.is_identically_zero(value.real()) ? 0.0 : value.real(),
            hasher_.is_identically_zero(value.imag()) ? 0.0 : value.imag()};
  }

  /// Adds `term` to the one of `terms` with the same exponential, or appends it.
  void add_term(ExponentialTerms& terms, ExponentialTerm term) {
    term.rate = remove_zeros(term.rate);
    auto like_term = std::ranges::find_if(terms, [&](const ExponentialTerm& other) {
      return hasher_.are_equal(other.rate.real(), term.rate.real()) &&
             hasher_.are_equal(other.log_factor, term.log_factor) &&
             (hasher_.are_equal(other.rate.imag(), term.rate.imag()) ||
              hasher_.are_opposite(other.rate.imag(), term.rate.imag()));
    });
    if (like_term == terms.end())
      like_term = terms.insert(terms.end(), {term.rate, {}, term.log_factor});
    if (!hasher_.are_equal(like_term->rate.imag(), term.rate.imag())) term = conjugate_term(term);
    std::vector<ComplexExpr>& sums = like_term->coefficients;
    sums.resize(std::max(sums.size(), term.coefficients.size()));
    for (std::size_t n = 0; n < term.coefficients.size(); ++n) {
      const ComplexExpr sum = sums[n] + term.coefficients[n];
      sums[n] = remove_zeros(is_zero(term.rate.imag()) ? sum.real() : sum);
    }
    while (!sums.empty() && is_zero(sums.back().real()) && is_zero(sums.back().imag()))
      sums.pop_back();
    if (sums.empty()) terms.erase(like_term);
  }

  ExponentialTerms add_terms(ExponentialTerms sum, const ExponentialTerms& terms) {
    for (const ExponentialTerm& term : terms) add_term(sum, term);
    return sum;
  }

  /// Re(a) Re(b) is the mean of Re(a b) and Re(a conj(b)).
  std::optional<ExponentialTerms> multiply_terms(const ExponentialTerms& left,
                                                 const ExponentialTerms& right) {
    ExponentialTerms result;
    const auto add_product = [&](const ExponentialTerm& a, const ExponentialTerm& b, double scale) {
      std::vector<ComplexExpr> products(a.coefficients.size() + b.coefficients.size() - 1);
      for (std::size_t i = 0; i < a.coefficients.size(); ++i) {
        for (std::size_t j = 0; j < b.coefficients.size(); ++j)
          products[i + j] = products[i + j] + scale * a.coefficients[i] * b.coefficients[j];
      }
      add_term(result, {a.rate + b.rate, products, add_reals(a.log_factor, b.log_factor)});
    };
    for (const ExponentialTerm& a : left) {
      for (const ExponentialTerm& b : right) {
        if (a.coefficients.size() + b.coefficients.size() > max_exponential_degree + 2 ||
            result.size() > max_exponential_terms)
          return {};
        const bool are_both_complex = !is_zero(a.rate.imag()) && !is_zero(b.rate.imag());
        add_product(a, b, are_both_complex ? 0.5 : 1);
        if (are_both_complex) add_product(a, conjugate_term(b), 0.5);
      }
    }
    return result;
  }

  std::optional<ExponentialTerms> expand_comparison(const ExprNode& node) {
    const std::optional<LinearForm> line = dependence_.find_linear_form(
        temporaries_.emplace_back(node.operands[0] + -node.operands[1]));
    if (!line) return {};
    const Interval slope =
        bound_expression(line->slope, ParameterRange::limits, get_declared_range);
    if (slope.lower < 0 && slope.upper > 0) return {};
    const Expr edge = hasher_.is_identically_zero(line->offset) ? 0.0 : line->solve(0.0);
    const auto get_result = [&](bool is_above_edge) {
      return make_constant(is_above_edge == (slope.lower < 0) ? 1.0 : 0.0);
    };
    if (is_constant(edge)) {
      if (edge.value() <= segment_.hull.lower) return get_result(true);
      if (edge.value() >= segment_.hull.upper) return get_result(false);
      if (std::isnan(edge.value())) return {};
    }
    for (const auto& [known_edge, is_above] : segment_.moving_edges) {
      if (hasher_.are_equal(edge, known_edge)) return get_result(is_above);
    }
    split_ = edge;
    return {};
  }

  std::optional<ExponentialTerms> expand_selection(const ExprNode& node) {
    const std::optional<std::vector<Expr>> polynomial = expand_polynomial(node.operands[0], 0);
    if (!polynomial) return {};
    const Expr& condition = polynomial.value()[0];
    if (is_constant(condition)) return expand_terms(node.operands[is_zero(condition) ? 2 : 1]);
    ExponentialTerms result;
    for (const bool is_true_branch : {true, false}) {
      const std::optional<ExponentialTerms>& terms =
          expand_terms(node.operands[is_true_branch ? 1 : 2]);
      if (!terms) return {};
      for (ExponentialTerm term : terms.value()) {
        for (ComplexExpr& value : term.coefficients) {
          value = is_true_branch ? where(condition, value, ComplexExpr())
                                 : where(condition, ComplexExpr(), value);
        }
        add_term(result, std::move(term));
      }
    }
    return result;
  }

  /// Expands exp, expm1, sin or cos of a linear function.
  std::optional<ExponentialTerms> expand_function(const ExprNode& node) {
    const std::optional<std::vector<Expr>> line = expand_polynomial(node.operands[0], 1);
    if (!line) return {};
    const Expr& offset = line.value()[0];
    const Expr& slope = line.value()[1];
    ExponentialTerms result = make_constant(node.op == Op::expm1 ? -1.0 : 0.0);
    if (node.op == Op::cos) {
      add_term(result, {{0.0, -slope}, {{cos(offset), sin(offset)}}});
    } else if (node.op == Op::sin) {
      add_term(result, {{0.0, -slope}, {{sin(offset), -cos(offset)}}});
    } else if (offset.node().is_varying) {
      add_term(result, {-slope, {exp(offset)}});
    } else {
      add_term(result, {-slope, {Expr(1.0)}, offset});
    }
    return result;
  }

  std::optional<ExponentialTerms> compute_terms(const Expr& expr) {
    const ExprNode& node = expr.node();
    if (!dependence_.is_dependent(expr)) return make_constant(expr);
    if (node.operands.empty()) return ExponentialTerms{{{}, {Expr(origin_), Expr(1.0)}}};
    if (node.op == Op::less) return expand_comparison(node);
    if (node.op == Op::select) return expand_selection(node);
    if (node.op == Op::exp || node.op == Op::expm1 || node.op == Op::sin || node.op == Op::cos)
      return expand_function(node);
    const bool is_binary = node.op == Op::add || node.op == Op::multiply;
    if (!is_binary && node.op != Op::breakpoint && node.op != Op::negate &&
        node.op != Op::reciprocal)
      return {};
    const std::optional<ExponentialTerms>& first = expand_terms(node.operands[0]);
    if (!first || node.op == Op::breakpoint) return first;
    if (node.op == Op::negate) return scale_terms(first.value(), -1);
    if (node.op == Op::reciprocal) {
      if (first->size() != 1) return {};
      const auto& [rate, coefficients, log_factor] = first->front();
      if (coefficients.size() != 1 || !is_zero(rate.imag())) return {};
      return ExponentialTerms{{-rate, {1.0 / coefficients[0].real()}, -log_factor}};
    }
    const std::optional<ExponentialTerms>& second = expand_terms(node.operands[1]);
    if (!second) return {};
    if (node.op == Op::add) return add_terms(first.value(), second.value());
    return multiply_terms(first.value(), second.value());
  }

  DependenceAnalysis dependence_;
  AlgebraicHasher hasher_;
  Segment segment_;
  double origin_;
  std::optional<Expr> split_;
  std::vector<Expr> temporaries_;  // kept alive for `dependence_`
  std::unordered_map<const ExprNode*, std::optional<ExponentialTerms>> cache_;
};

double select_origin(Interval hull, Interval core) {
  const double centre = 0.5 * (core.lower + core.upper);
  for (const double limit : {hull.lower, hull.upper}) {
    if (std::abs(limit - centre) < core.upper - core.lower) return limit;
  }
  return std::clamp(centre, hull.lower, hull.upper);
}

ExponentialPiece make_piece(const Segment& segment, double origin, ExponentialTerms terms) {
  ExponentialPiece piece{{}, {}, origin, std::move(terms)};
  if (std::isfinite(segment.hull.lower)) piece.lower = segment.hull.lower;
  if (std::isfinite(segment.hull.upper)) piece.upper = segment.hull.upper;
  for (auto [edge, is_above] : segment.moving_edges) {
    if (piece.lower) edge = smooth_max(edge, piece.lower.value());
    if (piece.upper) edge = smooth_min(edge, piece.upper.value());
    (is_above ? piece.lower : piece.upper) = edge;
  }
  return piece;
}

/// coefficient * exp(exponent).
struct ScaledExponential {
  Expr coefficient;
  Expr exponent;
};

/// Returns the terms of `expr`, or an empty list unless the variable occurs only in their
/// exponents.
std::vector<ScaledExponential> list_exponentials(const Expr& expr, DependenceAnalysis& dependence,
                                                 int& remaining_visits) {
  const ExprNode& node = expr.node();
  if (!dependence.is_dependent(expr)) return {{expr, 0.0}};
  if (node.op == Op::exp) return {{1.0, node.operands[0]}};
  if (node.operands.empty() || --remaining_visits < 0) return {};
  std::vector<ScaledExponential> terms =
      list_exponentials(node.operands[0], dependence, remaining_visits);
  if (terms.empty() || node.op == Op::breakpoint) return terms;
  if (node.op == Op::reciprocal && terms.size() == 1)
    return {{1.0 / terms[0].coefficient, -terms[0].exponent}};
  if (node.op == Op::negate) {
    for (ScaledExponential& term : terms) term.coefficient = -term.coefficient;
    return terms;
  }
  if (node.op != Op::add && node.op != Op::multiply) return {};
  std::vector<ScaledExponential> others =
      list_exponentials(node.operands[1], dependence, remaining_visits);
  if (others.empty() || terms.size() * others.size() > max_exponential_terms) return {};
  if (node.op == Op::add) {
    terms.insert(terms.end(), others.begin(), others.end());
    return terms;
  }
  std::vector<ScaledExponential> products;
  products.reserve(terms.size() * others.size());
  for (const ScaledExponential& a : terms) {
    for (const ScaledExponential& b : others)
      products.push_back({a.coefficient * b.coefficient, add_reals(a.exponent, b.exponent)});
  }
  return products;
}

}  // namespace

std::optional<std::vector<ExponentialPiece>> find_exponential_pieces(const Expr& expr,
                                                                     const Observable& x,
                                                                     Interval support,
                                                                     Interval core) {
  std::vector<ExponentialPiece> pieces;
  std::vector<Segment> pending{{support}};
  for (std::size_t segment_count = 1; !pending.empty();) {
    Segment segment = std::move(pending.back());
    pending.pop_back();
    const double origin = select_origin(segment.hull, core);
    ExponentialExpander expander(x, segment, origin);
    if (const std::optional<ExponentialTerms>& terms = expander.expand_terms(expr)) {
      if (!terms->empty()) pieces.push_back(make_piece(segment, origin, terms.value()));
      continue;
    }
    const std::optional<Expr>& split = expander.get_split();
    if (!split || ++segment_count > max_exponential_pieces) return {};
    Segment above = segment;
    if (is_constant(split.value())) {
      segment.hull.upper = above.hull.lower = split->value();
    } else {
      segment.moving_edges.emplace_back(split.value(), false);
      above.moving_edges.emplace_back(split.value(), true);
    }
    pending.insert(pending.end(), {above, segment});
  }
  return pieces;
}

std::optional<std::vector<WeightedGaussian>> find_gaussians(const Expr& expr, const Observable& x) {
  DependenceAnalysis dependence(x);
  int remaining_visits = 1000;
  const std::vector<ScaledExponential> terms =
      list_exponentials(expr, dependence, remaining_visits);
  ExponentialExpander expander(x, {{-infinity, infinity}}, 0);
  std::vector<WeightedGaussian> gaussians;
  std::vector<Expr> areas;
  for (const auto& [coefficient, exponent] : terms) {
    if (is_zero(coefficient)) continue;
    const std::optional<std::vector<Expr>> parabola = expander.expand_polynomial(exponent, 2);
    if (!parabola) return {};
    const Expr& curvature = parabola.value()[2];
    const Interval bounds = bound_expression(curvature, ParameterRange::start, get_declared_range);
    if (!(bounds.upper < 0)) return {};
    const Expr variance = -0.5 / curvature;
    const Expr mean = (ComplexExpr(parabola.value()[1]) * variance).real();
    gaussians.push_back({1.0, mean, sqrt(variance)});
    areas.push_back(coefficient * exp(substitute(exponent, x, mean)) * gaussians.back().sigma);
  }
  if (gaussians.empty()) return {};
  const Expr inverse_total = 1.0 / sum_expressions(areas);
  for (std::size_t k = 0; k < gaussians.size() && gaussians.size() > 1; ++k)
    gaussians[k].weight = areas[k] * inverse_total;
  return gaussians;
}

}  // namespace femtobarn::graph
