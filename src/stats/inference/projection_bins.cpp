#include "stats/inference/projection_bins.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>

#include "core/error_message.hpp"

namespace femtobarn::stats {
namespace {

constexpr int max_projection_bins = 10'000;
/// Edges that are closer than this fraction of a bin width are equal.
constexpr double edge_tolerance = 1e-6;

/// Returns the distinct ends of `ranges`, in ascending order.
std::vector<double> list_range_ends(std::span<const Interval> ranges) {
  std::set<double> ends;
  for (const auto [lower, upper] : ranges) ends.insert({lower, upper});
  return {ends.begin(), ends.end()};
}

bool is_multiple_of_width(double length, double width) {
  const double count = std::nearbyint(length / width);
  return count > 0 && std::abs(length / width - count) < edge_tolerance;
}

/// Returns a width near `target` that is 1, 2, 2.5 or 5 times a power of 10. One that divides the
/// distances between all `ends` is preferred, if it is within a factor of 2.
double round_bin_width(double target, std::span<const double> ends) {
  const double decade = std::pow(10, std::floor(std::log10(target)));
  double best_width = target;
  double best_cost = infinity;
  for (const double mantissa : {0.5, 1.0, 2.0, 2.5, 5.0, 10.0, 20.0}) {
    const double width = mantissa * decade;
    const double distance = std::abs(std::log2(width / target));
    const bool divides_ranges = std::ranges::all_of(
        ends.subspan(1), [&](double end) { return is_multiple_of_width(end - ends[0], width); });
    const double cost = distance + (divides_ranges && distance < 1 ? 0 : 1);
    if (cost < best_cost) std::tie(best_width, best_cost) = std::pair(width, cost);
  }
  return best_width;
}

/// Appends the lower edges of bins of about `width` from `start` to `end`. If `keeps_width` is set,
/// only the first and the last bin may deviate from it, by at most a half.
void append_lower_edges(double start, double end, double width, bool keeps_width,
                        std::vector<double>& edges) {
  if (!keeps_width || is_multiple_of_width(end - start, width)) {
    const int count = std::max(1, static_cast<int>(std::nearbyint((end - start) / width)));
    for (int k = 0; k < count; ++k) edges.push_back(start + k * ((end - start) / count));
    return;
  }
  edges.push_back(start);
  const double first = std::ceil(start / width + 0.5 - edge_tolerance);
  const auto count = static_cast<int>(std::floor(end / width - 0.5 + edge_tolerance) - first) + 1;
  for (int k = 0; k < count; ++k) edges.push_back((first + k) * width);
}

/// Returns the ends of `ranges`, and those of `edges` that lie between the outermost two.
std::vector<double> merge_edges_with_ranges(std::span<const double> edges,
                                            std::span<const Interval> ranges) {
  const std::vector<double> ends = list_range_ends(ranges);
  std::vector<double> merged = ends;
  for (std::size_t k = 0; k < edges.size(); ++k) {
    const double tolerance = edge_tolerance * std::abs(edges[k == 0 ? 1 : k - 1] - edges[k]);
    const auto is_same = [&](double end) { return std::abs(end - edges[k]) < tolerance; };
    if (edges[k] > ends.front() && edges[k] < ends.back() && std::ranges::none_of(ends, is_same))
      merged.push_back(edges[k]);
  }
  std::ranges::sort(merged);
  return merged;
}

}  // namespace

int choose_projection_bin_count(std::size_t event_count) {
  return 10 * static_cast<int>(
                  std::clamp(std::pow(static_cast<double>(event_count), 0.4) / 6, 2.0, 10.0));
}

void validate_projection_bins(const ProjectionOptions& options, bool is_histogram) {
  if (options.bins && (*options.bins < 1 || *options.bins > max_projection_bins))
    throw_error("bins is ", *options.bins, "; it must be from 1 to ", max_projection_bins);
  if (options.bins && is_histogram) {
    throw_error("bins is ", *options.bins,
                ", but a histogram is projected in its own bins; leave out bins, or give some of "
                "the histogram's edges");
  }
  const std::vector<double>& edges = options.edges;
  if (edges.empty()) return;
  if (options.bins) throw_error("both bins and edges are given; give only one");
  if (edges.size() < 2 || edges.size() > max_projection_bins + 1)
    throw_error("bins has ", edges.size(), " edges; give 2 to ", max_projection_bins + 1);
  for (std::size_t k = 0; k < edges.size(); ++k) {
    if (!std::isfinite(edges[k]) || (k > 0 && edges[k] <= edges[k - 1]))
      throw_error("edge ", k, " of bins is ", edges[k], "; the edges must be finite and ascending");
  }
}

std::vector<double> make_event_edges(const ProjectionOptions& options,
                                     std::span<const Interval> ranges, std::size_t event_count) {
  if (!options.edges.empty()) return merge_edges_with_ranges(options.edges, ranges);
  const std::vector<double> ends = list_range_ends(ranges);
  const bool is_rounded = options.has_round_width || !options.bins;
  double width = (ends.back() - ends.front()) /
                 options.bins.value_or(choose_projection_bin_count(event_count));
  if (is_rounded) width = round_bin_width(width, ends);
  std::vector<double> edges;
  for (std::size_t k = 1; k < ends.size(); ++k)
    append_lower_edges(ends[k - 1], ends[k], width, is_rounded, edges);
  edges.push_back(ends.back());
  return edges;
}

std::vector<double> select_histogram_edges(const ProjectionOptions& options,
                                           std::span<const Interval> ranges,
                                           std::span<const double> axis_edges) {
  const std::vector<bool> is_inside = mark_bins_in_ranges(axis_edges, ranges);
  const auto is_bin_inside = [&](std::size_t bin) {
    return bin < is_inside.size() && is_inside[bin];
  };
  std::vector<bool> is_requested(axis_edges.size(), options.edges.empty());
  for (const double edge : options.edges) {
    const auto above = std::lower_bound(axis_edges.begin() + 1, axis_edges.end() - 1, edge);
    const auto nearest = *above - edge < edge - above[-1] ? above : above - 1;
    if (std::abs(*nearest - edge) < edge_tolerance * (*above - above[-1])) {
      is_requested[nearest - axis_edges.begin()] = true;
    } else if (edge > axis_edges.front() && edge < axis_edges.back()) {
      throw_error("bins has the edge ", edge, ", which is inside the histogram's bin [", above[-1],
                  ", ", *above, "]; give some of the histogram's edges");
    }
  }
  const auto first =
      static_cast<std::size_t>(std::ranges::find(is_inside, true) - is_inside.begin());
  const auto last = static_cast<std::size_t>(is_inside.rend() -
                                             std::find(is_inside.rbegin(), is_inside.rend(), true));
  if (first >= last) throw_error("no bin of the histogram lies in ranges; widen them");
  std::vector<double> edges;
  for (std::size_t k = first; k <= last; ++k) {
    if (is_requested[k] || k == first || is_bin_inside(k - 1) != is_bin_inside(k))
      edges.push_back(axis_edges[k]);
  }
  return edges;
}

bool is_in_intervals(double value, std::span<const Interval> intervals) {
  return std::ranges::any_of(
      intervals, [&](Interval range) { return range.lower <= value && value <= range.upper; });
}

std::vector<bool> mark_bins_in_ranges(std::span<const double> edges,
                                      std::span<const Interval> ranges) {
  std::vector<bool> is_inside(edges.size() - 1);
  for (std::size_t bin = 0; bin < is_inside.size(); ++bin)
    is_inside[bin] = is_in_intervals(0.5 * (edges[bin] + edges[bin + 1]), ranges);
  return is_inside;
}

std::vector<double> make_curve_grid(std::span<const double> edges) {
  constexpr std::size_t min_points_per_bin = 16;
  constexpr std::size_t min_point_count = 640;
  const std::size_t points_per_bin =
      std::max(min_points_per_bin, min_point_count / (edges.size() - 1));
  std::vector<double> grid;
  for (std::size_t bin = 0; bin + 1 < edges.size(); ++bin) {
    for (std::size_t k = 0; k < points_per_bin; ++k) {
      const double fraction = (static_cast<double>(k) + 0.5) / static_cast<double>(points_per_bin);
      grid.push_back(edges[bin] + (edges[bin + 1] - edges[bin]) * fraction);
    }
  }
  return grid;
}

std::vector<double> make_step_curve(std::span<const double> edges,
                                    std::span<const double> contents) {
  const std::size_t points_per_bin = make_curve_grid(edges).size() / contents.size();
  std::vector<double> curve;
  for (std::size_t bin = 0; bin < contents.size(); ++bin)
    curve.insert(curve.end(), points_per_bin, contents[bin] / (edges[bin + 1] - edges[bin]));
  return curve;
}

}  // namespace femtobarn::stats
