// Shapes that are made from the contents of a histogram.

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "graph/expression/piecewise_polynomial.hpp"
#include "stats/pdf/curve.hpp"
#include "stats/pdf/piecewise_linear.hpp"

namespace femtobarn::stats {
namespace {

constexpr std::size_t max_bins = 1'000'000;
constexpr std::ptrdiff_t max_varying_contents = 1000;

/// Builds a curve that is linear in its bins' heights, as a sum of factors times fixed histograms.
class HistogramBuilder {
 public:
  HistogramBuilder(const char* kind, std::span<const double> edges, std::size_t bin_count)
      : kind_(kind), edges_(edges) {
    if (bin_count == 0 || edges.size() != bin_count + 1) {
      throw_error(kind, " has ", edges.size(), " edges and ", bin_count,
                  " contents; give one edge more than contents");
    }
    if (bin_count > max_bins)
      throw_error(kind, " has ", bin_count, " bins; the limit is ", max_bins);
    check_edges(kind, edges);
  }

  [[nodiscard]] double compute_height(std::size_t bin, double content) const {
    if (!(content >= 0) || !std::isfinite(content)) {
      throw_error(kind_, "'s content ", bin, " is ", content,
                  "; it must be finite and non-negative");
    }
    return content / (edges_[bin + 1] - edges_[bin]);
  }

  /// Adds `factor` times a histogram with `heights` from `first_bin` on. The outermost heights
  /// extend over the remaining bins.
  void add_term(const Expr& factor, std::vector<double> heights, std::size_t first_bin = 0) {
    const std::span<const double> edges = edges_.subspan(first_bin, heights.size() + 1);
    terms_.push_back({factor, edges, std::move(heights)});
  }

  /// Adds one term for all constant contents, and one for each of the others. Many contents that
  /// depend only on parameters form one array instead.
  void add_contents(const std::vector<Expr>& contents) {
    const auto is_varying = [](const Expr& content) { return content.node().is_varying; };
    const auto varying_count = std::ranges::count_if(contents, is_varying);
    if (varying_count > max_varying_contents) {
      throw_error(kind_, ": ", varying_count,
                  " bin contents depend on observables; the maximum is ", max_varying_contents);
    }
    if (std::ranges::count_if(contents, std::not_fn(is_constant)) - varying_count >
        max_separate_steps)
      array_heights_.resize(contents.size());
    std::vector<double> constant_heights(contents.size());
    for (std::size_t bin = 0; bin < contents.size(); ++bin) {
      if (is_constant(contents[bin])) {
        constant_heights[bin] = compute_height(bin, contents[bin].node().value);
      } else if (!array_heights_.empty() && !is_varying(contents[bin])) {
        array_contents_.push_back(contents[bin]);
        array_heights_[bin] = compute_height(bin, 1) * contents[bin];
      } else {
        const std::size_t first_bin = bin == 0 ? 0 : bin - 1;
        std::vector<double> unit_heights(std::min(bin + 2, contents.size()) - first_bin);
        unit_heights[bin - first_bin] = compute_height(bin, 1);
        add_term(contents[bin], std::move(unit_heights), first_bin);
      }
    }
    add_term(1.0, std::move(constant_heights));
  }

  [[nodiscard]] Curve build_curve(const Observable& x, bool is_interpolated) const {
    std::vector<ArgumentCheck> checks;
    std::vector<Expr> values;
    std::vector<Expr> factors;
    std::vector<std::shared_ptr<const PiecewisePolynomial>> antiderivatives;
    for (const Term& term : terms_) {
      const auto is_zero_height = [](double height) { return height == 0; };
      if (!array_heights_.empty() && std::ranges::all_of(term.heights, is_zero_height)) continue;
      const auto pieces = std::make_shared<const PiecewisePolynomial>(
          is_interpolated ? make_linear_pieces(term) : make_constant_pieces(term));
      checks.push_back({"content", term.factor});
      factors.push_back(term.factor);
      values.push_back(term.factor * make_spline(pieces, x, false));
      antiderivatives.push_back(
          std::make_shared<const PiecewisePolynomial>(pieces->compute_antiderivative()));
    }
    std::shared_ptr<const PiecewiseLinear> array;
    std::vector<Expr> sign_guards = array_contents_;
    sign_guards.insert(sign_guards.end(), factors.begin(), factors.end());
    if (!array_heights_.empty()) {
      array = std::make_shared<const PiecewiseLinear>(make_array_function(is_interpolated));
      values.push_back(array->evaluate(x));
      for (const Expr& content : array_contents_) checks.push_back({"content", content});
    }
    const Expr value =
        where(x < edges_.front(), 0.0, where(x > edges_.back(), 0.0, sum_expressions(values)));
    const auto integral = [=](const Expr& a, const Expr& b) {
      std::vector<Expr> terms;
      if (array) terms.push_back(array->integrate(a, b));
      for (std::size_t k = 0; k < antiderivatives.size(); ++k) {
        terms.push_back(factors[k] * (make_spline(antiderivatives[k], b, false) -
                                      make_spline(antiderivatives[k], a, false)));
      }
      return sum_expressions(terms);
    };
    return {.value = value,
            .integral = integral,
            .support_lower_bound = unbounded_support,
            .sign_guards = sign_guards,
            .checks = checks};
  }

 private:
  struct Term {
    Expr factor;
    std::span<const double> edges;
    std::vector<double> heights;
  };

  static PiecewisePolynomial make_constant_pieces(const Term& term) {
    const auto& [factor, edges, heights] = term;
    PiecewisePolynomial result(edges, 1, 1);
    for (int p = 0; p < result.panels; ++p) result.at(p, 0) = heights[p];
    return result;
  }

  /// The outer edges and the bins' centres.
  static std::vector<double> list_knots(std::span<const double> edges) {
    std::vector<double> knots{edges.front()};
    for (std::size_t bin = 0; bin + 1 < edges.size(); ++bin)
      knots.push_back(0.5 * (edges[bin] + edges[bin + 1]));
    knots.push_back(edges.back());
    return knots;
  }

  [[nodiscard]] PiecewiseLinear make_array_function(bool is_interpolated) const {
    if (!is_interpolated) return {edges_, array_heights_, {}};
    PiecewiseLinear::Heights left = array_heights_;
    PiecewiseLinear::Heights right = array_heights_;
    left.insert(left.begin(), array_heights_.front());
    right.push_back(array_heights_.back());
    return {list_knots(edges_), left, right};
  }

  static PiecewisePolynomial make_linear_pieces(const Term& term) {
    const auto& [factor, edges, heights] = term;
    PiecewisePolynomial result(list_knots(edges), 2, 1);
    for (int p = 0; p < result.panels; ++p) {
      const double left = heights[std::max(p - 1, 0)];
      const double right = heights[std::min(p, result.panels - 2)];
      result.at(p, 0) = 0.5 * (left + right);
      result.at(p, 1) = 0.5 * (right - left);
    }
    return result;
  }

  const char* kind_;
  std::span<const double> edges_;
  std::vector<Term> terms_;
  std::vector<Expr> array_contents_;
  PiecewiseLinear::Heights array_heights_;  // by bin; empty if there is no array
};

Curve make_histogram(const char* kind, const Observable& x, const std::vector<double>& edges,
                     const std::vector<Expr>& contents, bool is_interpolated) {
  HistogramBuilder builder(kind, edges, contents.size());
  builder.add_contents(contents);
  Curve curve = builder.build_curve(x, is_interpolated);
  // A content that is a plain parameter gets the lower limit 0, which saves fits the search for
  // negative bins.
  for (ArgumentCheck& check : curve.checks) {
    if (check.value.node().op == Op::parameter) check.sign = ArgumentSign::non_negative;
  }
  return curve;
}

Curve make_step_histogram(const Observable& x, const std::vector<double>& edges,
                          const std::vector<Expr>& contents) {
  return make_histogram("HistogramShape", x, edges, contents, false);
}

Curve make_interpolated_histogram(const Observable& x, const std::vector<double>& edges,
                                  const std::vector<Expr>& contents) {
  return make_histogram("InterpolatedHistogram", x, edges, contents, true);
}

Curve make_smoothed_histogram(const Observable& x, const std::vector<double>& edges,
                              const std::vector<double>& contents, const Expr& smoothing) {
  const std::size_t bin_count = contents.size();
  HistogramBuilder builder("SmoothedHistogram", edges, bin_count);
  std::vector<double> heights(bin_count);
  std::vector<double> neighbour_means(bin_count);
  for (std::size_t bin = 0; bin < bin_count; ++bin)
    heights[bin] = builder.compute_height(bin, contents[bin]);
  for (std::size_t bin = 0; bin < bin_count; ++bin) {
    const std::size_t left = bin > 0 ? bin - 1 : std::min<std::size_t>(1, bin_count - 1);
    neighbour_means[bin] = 0.5 * (heights[left] + heights[bin + 1 < bin_count ? bin + 1 : left]);
  }
  builder.add_term(1.0 - smoothing, std::move(heights));
  builder.add_term(smoothing, std::move(neighbour_means));
  return builder.build_curve(x, true);
}

}  // namespace

void add_histogram_kinds(KindTable& table) {
  using enum ArgumentRole;
  using enum ArgumentSign;
  table.push_back(
      define_curve("HistogramShape", make_step_histogram,
                   {{"x", observable}, {"edges", other}, {"contents", coefficient, non_negative}}));
  table.push_back(
      define_curve("InterpolatedHistogram", make_interpolated_histogram,
                   {{"x", observable}, {"edges", other}, {"contents", coefficient, non_negative}}));
  table.push_back(define_curve(
      "SmoothedHistogram", make_smoothed_histogram,
      {{"x", observable}, {"edges", other}, {"contents", other}, {"smoothing", fraction}}));
}

HistogramShape::HistogramShape(const Observable& x, std::span<const double> edges,
                               const std::vector<Expr>& contents)
    : Shape(make_shape_from_list("HistogramShape",
                                 {x, std::vector(edges.begin(), edges.end()), contents})) {}

InterpolatedHistogram::InterpolatedHistogram(const Observable& x, std::span<const double> edges,
                                             const std::vector<Expr>& contents)
    : Shape(make_shape_from_list("InterpolatedHistogram",
                                 {x, std::vector(edges.begin(), edges.end()), contents})) {}

SmoothedHistogram::SmoothedHistogram(const Observable& x, std::span<const double> edges,
                                     std::span<const double> contents, const Expr& smoothing)
    : Shape(make_shape_from_list("SmoothedHistogram",
                                 {x, std::vector(edges.begin(), edges.end()),
                                  std::vector(contents.begin(), contents.end()), smoothing})) {}

}  // namespace femtobarn::stats
