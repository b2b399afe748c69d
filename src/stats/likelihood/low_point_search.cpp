#include "stats/likelihood/low_point_search.hpp"

#include <algorithm>
#include <cmath>

#include "femtobarn/core/interrupt.hpp"
#include "femtobarn/stats/expression.hpp"

namespace femtobarn::stats {
namespace {

constexpr std::size_t max_grid_size = 1 << 22;
constexpr std::size_t max_peak_combinations = 256;
constexpr double peak_half_width = 5;  // of the bracket around a peak, in units of its scale

/// A position along one axis, and the bracket in which a minimum near it is searched.
struct AxisNode {
  double position;
  Interval bracket;
  Interval interval;  ///< of the axis, in which it lies
};

using AxisNodes = std::vector<AxisNode>;

/// The number of equally spaced nodes that each interval of axis `index` gets.
int get_uniform_node_count(std::size_t dimension, std::size_t index) {
  constexpr std::array counts{257, 41, 15, 7, 5, 4, 3, 3};
  constexpr std::size_t max_resolved_axes = 13;
  return dimension <= counts.size() ? counts.at(dimension - 1) : index < max_resolved_axes ? 2 : 1;
}

/// Equally spaced nodes, and a node on either side of at most about `max_edge_count` edges.
AxisNodes make_grid_nodes(const SearchAxis& axis, int uniform_count, std::size_t max_edge_count) {
  const auto edge_stride = static_cast<std::size_t>(std::ranges::count_if(
                               axis.breakpoints, is_sharp, &BreakpointValue::breakpoint_kind)) /
                               max_edge_count +
                           1;
  AxisNodes nodes;
  for (const Interval interval : axis.intervals) {
    const auto [lower, upper] = interval;
    std::vector<double> positions;
    positions.reserve(uniform_count);
    for (int k = 0; k < (lower < upper ? uniform_count : 1); ++k)
      positions.push_back(
          std::lerp(lower, upper, uniform_count == 1 ? 0.5 : k / (uniform_count - 1.0)));
    const double gap = 1e-12 * std::max(std::abs(lower), std::abs(upper));
    for (std::size_t edge_index = 0; const BreakpointValue& breakpoint : axis.breakpoints) {
      if (!is_sharp(breakpoint.breakpoint_kind) || edge_index++ % edge_stride != 0) continue;
      for (const double position : {breakpoint.position - gap, breakpoint.position + gap}) {
        if (position > lower && position < upper) positions.push_back(position);
      }
    }
    std::ranges::sort(positions);
    for (std::size_t k = 0; k < positions.size(); ++k) {
      nodes.push_back({positions[k],
                       {k == 0 ? lower : positions[k - 1],
                        k + 1 == positions.size() ? upper : positions[k + 1]},
                       interval});
    }
  }
  return nodes;
}

/// A node at each peak that is too narrow for the grid, and one for each whole interval.
AxisNodes make_peak_nodes(const SearchAxis& axis, int uniform_count) {
  AxisNodes nodes;
  for (const Interval interval : axis.intervals) {
    const auto [lower, upper] = interval;
    for (const BreakpointValue& breakpoint : axis.breakpoints) {
      const double half_width = peak_half_width * std::abs(breakpoint.scale);
      const Interval bracket{std::max(lower, breakpoint.position - half_width),
                             std::min(upper, breakpoint.position + half_width)};
      const bool is_resolved = std::abs(breakpoint.scale) * uniform_count > 2 * (upper - lower);
      if (!is_sharp(breakpoint.breakpoint_kind) && !is_resolved &&
          std::isfinite(breakpoint.position + half_width) && bracket.lower < bracket.upper)
        nodes.push_back({std::clamp(breakpoint.position, lower, upper), bracket, interval});
    }
  }
  for (const Interval interval : axis.intervals)
    nodes.push_back({0.5 * (interval.lower + interval.upper), interval, interval});
  return nodes;
}

std::size_t count_combinations(std::span<const AxisNodes> axes) {
  std::size_t count = 1;
  for (const AxisNodes& nodes : axes) count = std::min(count * nodes.size(), 4 * max_grid_size);
  return count;
}

/// The combination of one node from each axis that has the flat `index`. Axis 0 runs fastest.
AxisNodes get_combination(std::span<const AxisNodes> axes, std::size_t index) {
  AxisNodes combination;
  for (const AxisNodes& nodes : axes) {
    combination.push_back(nodes[index % nodes.size()]);
    index /= nodes.size();
  }
  return combination;
}

std::vector<double> get_positions(const AxisNodes& combination) {
  std::vector<double> positions(combination.size());
  std::ranges::transform(combination, positions.begin(), &AxisNode::position);
  return positions;
}

class LowPointSearch {
 public:
  LowPointSearch(const BatchFunction& function, std::size_t dimension, double threshold)
      : function_(function), threshold_(threshold), columns_(dimension) {}

  void search_grid(std::span<const AxisNodes> axes) {
    const std::size_t count = count_combinations(axes);
    for (std::size_t axis = 0, stride = 1; axis < axes.size(); stride *= axes[axis++].size()) {
      columns_[axis].resize(count);
      for (auto target = columns_[axis].begin(); target != columns_[axis].end();) {
        for (const AxisNode& node : axes[axis]) target = std::fill_n(target, stride, node.position);
      }
    }
    const std::vector<double> values = evaluate_points(count);
    std::vector<std::size_t> node_indices(axes.size());
    for (std::size_t k = 0; k < count; ++k) {
      const std::optional<double> rise = get_rise_to_neighbours(axes, values, k, node_indices);
      for (std::size_t axis = 0; axis < axes.size() && ++node_indices[axis] == axes[axis].size();
           ++axis)
        node_indices[axis] = 0;
      if (rise && values[k] - *rise < threshold_) {
        add_point(refine_minimum(get_combination(axes, k), values[k]));
      } else if (values[k] < threshold_) {
        add_point({values[k], get_positions(get_combination(axes, k)), false});
      }
    }
  }

  void search_peaks(std::span<const AxisNodes> axes) {
    const std::size_t count = std::min(count_combinations(axes), max_peak_combinations);
    for (std::size_t k = 0; k < count; ++k) {
      const AxisNodes start = get_combination(axes, k);
      const auto is_peak = [](const AxisNode& node) {
        return node.bracket.lower != node.interval.lower ||
               node.bracket.upper != node.interval.upper;
      };
      if (std::ranges::none_of(start, is_peak)) continue;
      LowPoint point = refine_minimum(start, infinity);
      if (!(point.value < threshold_) || is_on_inner_boundary(point, start)) continue;
      const auto duplicate = std::ranges::find_if(points_, [&](const LowPoint& other) {
        return other.is_minimum && are_close(point, other, start);
      });
      if (duplicate == points_.end()) {
        add_point(std::move(point));
      } else if (point.value < duplicate->value) {
        *duplicate = std::move(point);
      }
    }
  }

  std::vector<LowPoint> release_points() { return std::move(points_); }

 private:
  std::vector<double> evaluate_points(std::size_t count) {
    InterruptScope::poll();
    std::vector<double> values(count);
    function_(columns_, count, values.data());
    std::ranges::replace_if(values, [](double value) { return !std::isfinite(value); }, infinity);
    return values;
  }

  void add_point(LowPoint point) {
    if (point.value < threshold_ && point.value != 0) points_.push_back(std::move(point));
  }

  /// For a local minimum of the grid, returns the rise to its higher neighbour, summed over the
  /// axes, which bounds how far the function's minimum lies below the node. Of equal nodes, only
  /// the first is a minimum. `node_indices` are those of `index` along each axis.
  static std::optional<double> get_rise_to_neighbours(std::span<const AxisNodes> axes,
                                                      std::span<const double> values,
                                                      std::size_t index,
                                                      std::span<const std::size_t> node_indices) {
    double rise = 0;
    for (std::size_t axis = 0, stride = 1; axis < axes.size(); stride *= axes[axis++].size()) {
      const AxisNodes& nodes = axes[axis];
      const std::size_t k = node_indices[axis];
      const bool has_previous = k > 0 && nodes[k - 1].interval.lower == nodes[k].interval.lower;
      const bool has_next =
          k + 1 < nodes.size() && nodes[k + 1].interval.lower == nodes[k].interval.lower;
      const double previous = values[has_previous ? index - stride : index];
      const double next = values[has_next ? index + stride : index];
      if ((has_previous && previous <= values[index]) || next < values[index]) return {};
      rise += std::max(previous, next) - values[index];
    }
    return rise;
  }

  /// Coordinate descent on successively finer line grids, within the brackets of `start`. The
  /// search ends early once the minimum is certain to lie above the threshold.
  LowPoint refine_minimum(const AxisNodes& start, double start_value) {
    constexpr int half_count = 8;
    constexpr int max_sweeps = 100;
    constexpr double final_width = 1e-7;  // relative to the bracket: the root of the rounding error
    const std::size_t dimension = start.size();
    LowPoint best{start_value, get_positions(start), true};
    std::vector<double> widths(dimension, 1.0);
    for (int sweep = 0;
         sweep < max_sweeps && dimension > 0 && std::ranges::max(widths) > final_width; ++sweep) {
      double rise = 0;
      for (std::size_t axis = 0; axis < dimension; ++axis) {
        const auto [lower, upper] = start[axis].bracket;
        for (std::size_t other = 0; other < dimension; ++other)
          columns_[other].assign(2 * half_count + 1, best.coordinates[other]);
        const double step = widths[axis] * (upper - lower) / half_count;
        for (int k = -half_count; k <= half_count; ++k) {
          double& position = columns_[axis][k + half_count];
          position = std::clamp(position + k * step, lower, upper);
        }
        const std::vector<double> values = evaluate_points(2 * half_count + 1);
        auto lowest = std::ranges::min_element(values) - values.begin();
        if (values[half_count] == values[lowest]) lowest = half_count;
        best.value = values[lowest];
        best.coordinates[axis] = columns_[axis][lowest];
        rise += std::max(values[std::max<std::ptrdiff_t>(lowest - 1, 0)],
                         values[std::min<std::ptrdiff_t>(lowest + 1, values.size() - 1)]) -
                best.value;
        // Where axes are correlated, a line that still moves far must not shrink.
        if (dimension == 1 || std::abs(lowest - half_count) <= 1)
          widths[axis] /= dimension == 1 ? 8 : 4;
      }
      if (best.value - (dimension == 1 ? 4 : 64) * rise > threshold_) break;
    }
    return best;
  }

  /// Whether `point` is a minimum only because a bracket ends there.
  static bool is_on_inner_boundary(const LowPoint& point, const AxisNodes& start) {
    for (std::size_t axis = 0; axis < start.size(); ++axis) {
      const auto& [position, bracket, interval] = start[axis];
      const double x = point.coordinates[axis];
      if ((x == bracket.lower && x != interval.lower) ||
          (x == bracket.upper && x != interval.upper))
        return true;
    }
    return false;
  }

  static bool are_close(const LowPoint& a, const LowPoint& b, const AxisNodes& start) {
    for (std::size_t axis = 0; axis < start.size(); ++axis) {
      const Interval bracket = start[axis].bracket;
      if (std::abs(a.coordinates[axis] - b.coordinates[axis]) >
          0.01 * (bracket.upper - bracket.lower))
        return false;
    }
    return true;
  }

  const BatchFunction& function_;
  double threshold_;
  std::vector<std::vector<double>> columns_;
  std::vector<LowPoint> points_;
};

}  // namespace

std::vector<LowPoint> find_low_points(const BatchFunction& function,
                                      std::span<const SearchAxis> axes, double threshold) {
  std::vector<AxisNodes> grid_nodes;
  std::vector<AxisNodes> peak_nodes;
  for (const SearchAxis& axis : axes) {
    const int uniform_count = get_uniform_node_count(axes.size(), grid_nodes.size());
    const double max_edge_count =
        std::pow(max_grid_size / 16.0, 1.0 / static_cast<double>(axes.size())) / 2;
    grid_nodes.push_back(
        make_grid_nodes(axis, uniform_count, 1 + static_cast<std::size_t>(max_edge_count)));
    peak_nodes.push_back(make_peak_nodes(axis, uniform_count));
  }
  // While the grid is too large, the longest axis loses every other node.
  while (count_combinations(grid_nodes) > max_grid_size) {
    std::size_t index = 0;
    std::erase_if(*std::ranges::max_element(grid_nodes, {}, &AxisNodes::size),
                  [&](const AxisNode&) { return index++ % 2 == 1; });
  }
  LowPointSearch search(function, axes.size(), threshold);
  search.search_grid(grid_nodes);
  search.search_peaks(peak_nodes);
  return search.release_points();
}

}  // namespace femtobarn::stats
