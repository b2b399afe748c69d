#include "stats/likelihood/bins.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error_message.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "stats/likelihood/fit_cost.hpp"

namespace femtobarn::stats {

void validate_histogram(const Histogram& histogram, std::string_view description) {
  constexpr double max_bins = 1e8;
  double bin_count = 1;
  for (const Histogram::Axis& axis : histogram.axes) {
    check_edges(format_message(description, "'s axis '", axis.observable, "'"), axis.edges);
    if (std::ranges::count(histogram.axes, axis.observable, &Histogram::Axis::observable) > 1) {
      throw_error(description, " has two axes named '", axis.observable, "'");
    }
    bin_count *= static_cast<double>(axis.edges.size() - 1);
  }
  if (bin_count > max_bins)
    throw_error(description, " has ", bin_count, " bins; the maximum is ", max_bins);
  const std::size_t size = histogram.counts.size();
  if (histogram.axes.empty() || static_cast<double>(size) != bin_count)
    throw_error(description, " has ", size, " counts, but its axes make ", bin_count, " bins");
  const bool is_weighted = !histogram.variances.empty();
  if (is_weighted && histogram.variances.size() != size)
    throw_error(description, " has ", size, " counts but ", histogram.variances.size(),
                " variances");
  for (std::size_t bin = 0; bin < size; ++bin) {
    const double count = histogram.counts[bin];
    const double variance = is_weighted ? histogram.variances[bin] : count;
    if (!std::isfinite(count + variance) || variance < 0 || (variance == 0 && count != 0)) {
      throw_error(description, "'s bin ", bin, " holds ", count, " with variance ", variance,
                  "; both must be finite, and the variance positive unless the bin is empty");
    }
  }
}

std::size_t BinGrid::find_axis(const Observable& x) const {
  const auto match = std::ranges::find(histogram_.axes, x.name(), &Histogram::Axis::observable);
  if (match == histogram_.axes.end())
    throw_error("the histogram has no axis for the observable '", x.name(), "'");
  return match - histogram_.axes.begin();
}

void BinGrid::for_each_bin(
    const BinSelection& selection,
    const std::function<void(std::size_t, std::span<const std::size_t>)>& visit) const {
  std::size_t count = 1;
  for (const std::vector<std::size_t>& bin_indices : selection) count *= bin_indices.size();
  std::vector<std::size_t> positions(selection.size());
  for (std::size_t k = 0; k < count; ++k) {
    if (k % 4096 == 0) InterruptScope::poll();
    std::size_t bin = 0;
    for (std::size_t a = 0; a < selection.size(); ++a)
      bin = bin * (histogram_.axes[a].edges.size() - 1) + selection[a][positions[a]];
    visit(bin, positions);
    for (std::size_t a = selection.size(); a-- > 0;) {
      if (++positions[a] < selection[a].size()) break;
      positions[a] = 0;
    }
  }
}

std::vector<Interval> BinGrid::clip_to_bins(const Observable& x, const Extent& extent) const {
  const std::vector<double>& edges = histogram_.axes[find_axis(x)].edges;
  std::vector<Interval> result;
  for (const auto [lower, upper] : extent.intervals) {
    const Interval clipped{std::max(lower, edges.front()), std::min(upper, edges.back())};
    if (!(clipped.lower < clipped.upper)) continue;
    for (const double end : {clipped.lower, clipped.upper}) {
      const auto above = std::ranges::lower_bound(edges.begin() + 1, edges.end(), end);
      if (is_inside_bin(end, {above[-1], *above})) {
        throw_error("the range of '", x.name(), "' ends at ", end, ", inside the bin [", above[-1],
                    ", ", *above, "]; move it to an edge");
      }
    }
    result.push_back(clipped);
  }
  if (result.empty()) throw_error("no bin of the histogram lies in the range of '", x.name(), "'");
  return result;
}

Expr integrate_slab(const Density& density, const BoxSide& side,
                    const std::vector<Observable>& others, const Region& region) {
  Density slab = density;
  slab.integral = [&](Box box) {
    box.push_back(side);
    return density.integral(box);
  };
  return integrate_region(slab, others, region);
}

std::vector<std::pair<Shape, Expr>> list_components(const Shape& shape) {
  const ShapeNode& node = shape.node();
  if (node.components.empty()) return {{shape, shape.yield().value_or(1.0)}};
  std::vector<std::pair<Shape, Expr>> components;
  components.reserve(node.components.size());
  for (std::size_t k = 0; k < node.components.size(); ++k)
    components.emplace_back(node.components[k], node.coefficients[k]);
  return components;
}

Expr get_bin_content(const Shape& shape, const Region& region, std::span<const Expr> edges) {
  Box box;
  for (std::size_t k = 0; const Observable& x : shape.observables()) {
    box.push_back({x, edges[k], edges[k + 1]});
    k += 2;
  }
  std::vector<Expr> terms;
  for (const auto& [component, coefficient] : list_components(shape))
    terms.push_back(coefficient * normalise(component, region).integral(box));
  return sum_expressions(terms);
}

// A derivative is NaN if an unselected branch of `where` divides by a yield of 0, so the deviances
// guard each divisor too.

Expr get_poisson_deviance(const Expr& count, const Expr& expected) {
  return expected - count + count * log(where(count, count, 1.0) / where(count, expected, 1.0));
}

Expr get_template_deviance(const Expr& count, const Expr& expected, const Expr& variance) {
  const Expr is_uncertain = smooth_less(0.0, expected) * smooth_less(0.0, variance);
  const Expr effective_entries =
      where(is_uncertain, square(expected) / where(is_uncertain, variance, 1.0), 1.0);
  // At the best factor on the prediction, (count + entries) / (expected + entries), the linear
  // terms of the two Poisson deviances cancel.
  const Expr total_entries = count + effective_entries;
  const Expr excess = expected - count;
  const Expr relative_excess = where(is_uncertain, excess, 0.0) / total_entries;
  return where(is_uncertain, total_entries * log1p(relative_excess), excess) +
         count * log(where(count, count, 1.0) / where(count, expected, 1.0));
}

bool is_inside_bin(double x, Interval bin) {
  return std::min(bin.upper - x, x - bin.lower) > 1e-6 * (bin.upper - bin.lower);
}

double get_mean_weight(const Histogram& histogram) {
  double magnitude = 0;
  for (std::size_t bin = 0; bin < histogram.counts.size(); ++bin)
    magnitude += std::max(std::abs(histogram.counts[bin]), std::sqrt(histogram.variances[bin]));
  return compute_total(histogram.variances) / magnitude;
}

double compute_total(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

double get_bin_variance(const Histogram& histogram, std::size_t bin) {
  return (histogram.variances.empty() ? histogram.counts : histogram.variances)[bin];
}

void validate_weight_sum(double sum, double variance, std::string_view description) {
  if (variance > 0 && !(sum > 0))
    throw_error("the weights in ", description, " add up to ", sum, "; their sum must be positive");
}

}  // namespace femtobarn::stats
