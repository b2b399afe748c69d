#include "stats/sampling/condition_points.hpp"

#include <algorithm>
#include <numeric>

#include "femtobarn/core/interrupt.hpp"
#include "graph/backend/input_columns.hpp"
#include "stats/likelihood/bins.hpp"

namespace femtobarn::stats {
namespace {

/// Rows of the conditions that are represented by their centroid.
struct ConditionCluster {
  std::span<std::size_t> rows;
  std::vector<double> centroid{};
  double spread = 0;  ///< the largest sum of squared deviations, in units of its column's variance
  std::size_t widest_column = 0;
};

/// Splits the widest cluster at its centroid, until there are `max_clusters` or each has only equal
/// rows. The clusters refer to `order`, which lists all rows.
std::vector<ConditionCluster> cluster_rows(const Rows& columns,
                                           std::vector<std::size_t>& row_indices,
                                           std::size_t max_clusters) {
  std::vector<double> total_spreads;
  const auto make_cluster = [&](std::span<std::size_t> rows) {
    InterruptScope::poll();
    ConditionCluster cluster{rows};
    for (std::size_t c = 0; c < columns.size(); ++c) {
      const double origin = columns[c][rows[0]];
      double sum = 0;
      double squares = 0;
      for (const std::size_t row : rows) {
        sum += columns[c][row] - origin;
        squares += (columns[c][row] - origin) * (columns[c][row] - origin);
      }
      const double offset = sum / static_cast<double>(rows.size());
      cluster.centroid.push_back(origin + offset);
      const double spread = squares - offset * sum;
      if (total_spreads.size() == c) total_spreads.push_back(spread);
      if (spread > cluster.spread * total_spreads[c]) {
        cluster.spread = spread / total_spreads[c];
        cluster.widest_column = c;
      }
    }
    return cluster;
  };
  std::vector<ConditionCluster> clusters{make_cluster(row_indices)};
  while (clusters.size() < max_clusters) {
    ConditionCluster& widest = *std::ranges::max_element(clusters, {}, &ConditionCluster::spread);
    if (widest.spread == 0) break;
    const std::span<std::size_t> rows = widest.rows;
    const std::size_t c = widest.widest_column;
    const auto is_below = [&](std::size_t row) { return columns[c][row] < widest.centroid[c]; };
    const std::size_t upper_count = std::ranges::partition(rows, is_below).size();
    if (upper_count == 0 || upper_count == rows.size()) {
      widest.spread = 0;  // the rows differ by rounding errors
      continue;
    }
    widest = make_cluster(rows.last(upper_count));
    clusters.push_back(make_cluster(rows.first(rows.size() - upper_count)));
  }
  return clusters;
}

}  // namespace

std::vector<ConditionPoint> select_condition_points(const Shape& shape, const Data& events,
                                                    std::span<const double> weights,
                                                    std::size_t max_count) {
  if (shape.conditions().empty()) return {{{}, 1}};
  const InputColumns condition_data(events, get_names(shape.conditions()));
  const double total = weights.empty() ? static_cast<double>(condition_data.count)
                                       : std::reduce(weights.begin(), weights.end());
  if (total == 0) return {};
  Rows columns;
  for (const Column& column : condition_data.columns)
    copy_column(column, columns.emplace_back(condition_data.count).data(), host);
  std::vector<std::size_t> row_indices(condition_data.count);
  std::iota(row_indices.begin(), row_indices.end(), 0);
  std::vector<ConditionPoint> points;
  for (ConditionCluster& cluster : cluster_rows(columns, row_indices, max_count)) {
    double sum = 0;
    for (const std::size_t row : cluster.rows) sum += weights.empty() ? 1 : weights[row];
    points.push_back({std::move(cluster.centroid), sum / total});
  }
  return points;
}

}  // namespace femtobarn::stats
