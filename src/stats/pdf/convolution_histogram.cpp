// A smeared histogram is the histogram itself, plus a tail of the Gaussian for the change of height
// and of slope at each knot. Those tails vanish far from their knots, so they do not cancel.

#include "stats/pdf/convolution_histogram.hpp"

#include <algorithm>
#include <numbers>

#include "stats/pdf/decay_kernel.hpp"

namespace femtobarn::stats {
namespace {

/// The function height + slope * (x - knot), between one knot and the next.
struct HistogramSegment {
  Expr height = 0.0;
  Expr slope = 0.0;
};

/// Returns the ascending knots within the support, or an empty list if one of them moves.
std::vector<double> list_histogram_knots(const ConvolutionOperand& histogram) {
  std::vector<double> knots;
  for (const Breakpoint& knot : analyze_breakpoints(histogram.value, histogram.variable).list) {
    if (!is_constant(knot.position)) return {};
    knots.push_back(
        std::clamp(knot.position.value(), histogram.support.lower, histogram.support.upper));
  }
  std::ranges::sort(knots);
  knots.erase(std::ranges::unique(knots).begin(), knots.end());
  return knots;
}

/// `segments` has one for each knot. The last is 0.
Expr smear_segments(std::span<const double> knots, std::span<const HistogramSegment> segments,
                    const Expr& x, const WeightedGaussian& gaussian) {
  const Expr position = subtract_nonzero(x, gaussian.mean);
  const Expr scale = (std::numbers::sqrt2 / 2) / gaussian.sigma;
  std::vector<Expr> terms;
  terms.reserve(2 * knots.size());
  Expr previous_sign;
  Expr previous_distance;
  for (std::size_t k = 0; k < knots.size(); ++k) {
    const Expr distance = position - knots[k];
    // A comparison would start a panel of the table at each knot, however wide the Gaussian is.
    const Expr sign = erf(1e150 * stop_gradient(distance) + 1e50);
    HistogramSegment change = segments[k];
    if (k > 0) {
      const auto& [height, slope] = segments[k - 1];
      terms.push_back(0.5 * (previous_sign - sign) *
                      add_nonzero(height, multiply_nontrivial(slope, previous_distance)));
      change.height =
          change.height - add_nonzero(height, multiply_nontrivial(slope, knots[k] - knots[k - 1]));
      change.slope = subtract_nonzero(change.slope, slope);
    }
    const Expr argument = distance * scale;
    const Expr tail = sign * erfc(sign * argument);
    const Expr peak = multiply_nontrivial(change.slope, gaussian.sigma) *
                      (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
    terms.push_back(add_nonzero(
        -0.5 * add_nonzero(change.height, multiply_nontrivial(change.slope, distance)) * tail,
        multiply_nontrivial(peak, exp(-square(argument)))));
    previous_sign = sign;
    previous_distance = distance;
  }
  return sum_expressions(terms);
}

}  // namespace

std::optional<Expr> smear_histogram(const Shape& shape, const ConvolutionOperand& histogram,
                                    std::span<const WeightedGaussian> gaussians, Interval core) {
  constexpr std::size_t max_knot_terms = 130;
  const bool is_interpolated = shape.kind() == "InterpolatedHistogram";
  // The support is unknown if a content depends on the observable.
  if ((!is_interpolated && shape.kind() != "HistogramShape") || !shape.conditions().empty() ||
      !shape.node().support_lower_bound)
    return {};
  const std::vector<double> knots = list_histogram_knots(histogram);
  if (knots.size() < 2 || knots.size() * gaussians.size() > max_knot_terms ||
      knots.front() >= core.upper || knots.back() <= core.lower)
    return {};
  std::vector<HistogramSegment> segments(knots.size());
  for (std::size_t k = 0; k + 1 < knots.size(); ++k) {
    const double width = knots[k + 1] - knots[k];
    const auto evaluate_at = [&](double fraction) {
      return substitute(histogram.value, histogram.variable, knots[k] + fraction * width);
    };
    const Expr first = evaluate_at(0.25);
    const Expr rise = is_interpolated ? evaluate_at(0.75) - first : 0.0;
    segments[k] = {subtract_nonzero(first, 0.5 * rise), rise * (2 / width)};
  }
  Expr sum = 0.0;
  for (const WeightedGaussian& gaussian : gaussians) {
    sum = add_nonzero(
        sum, multiply_nontrivial(gaussian.weight,
                                 smear_segments(knots, segments, histogram.variable, gaussian)));
  }
  return sum;
}

}  // namespace femtobarn::stats
