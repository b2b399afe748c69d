#include "stats/inference/adaptive_bins.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/binary_search.hpp"
#include "core/error_message.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "graph/expression/analysis.hpp"
#include "stats/inference/point_variances.hpp"
#include "stats/likelihood/bins.hpp"
#include "stats/pdf/point_evaluation.hpp"

namespace femtobarn::stats {
namespace {

/// Returns the number of cuts along each of `dimension` observables, for about `total` bins.
std::vector<int> distribute_bin_count(double total, std::size_t dimension) {
  std::vector<int> counts;
  for (std::size_t remaining = dimension; remaining > 0; --remaining) {
    const double count = std::round(std::pow(total, 1 / static_cast<double>(remaining)));
    total /= counts.emplace_back(std::max(1, static_cast<int>(count)));
  }
  return counts;
}

/// Returns the lower edges of up to `count` bins of equal probability, which start at `lower`.
/// `rows` must ascend in `positions`.
std::vector<double> find_quantile_edges(std::span<const std::size_t> rows,
                                        std::span<const double> positions,
                                        std::span<const double> probabilities, double lower,
                                        int count) {
  double total = 0;
  for (const std::size_t row : rows) total += probabilities[row];
  std::vector<double> edges{lower};
  double cumulative = 0;
  for (std::size_t k = 1; k < rows.size() && std::ssize(edges) < count && total > 0; ++k) {
    cumulative += probabilities[rows[k - 1]];
    const double previous = positions[rows[k - 1]];
    // The slices of a quadrature have many points at one position, up to rounding.
    if (cumulative >= total * static_cast<double>(edges.size()) / count &&
        positions[rows[k]] - previous > 1e-12 * std::abs(previous))
      edges.push_back(0.5 * (previous + positions[rows[k]]));
  }
  return edges;
}

}  // namespace

AdaptiveBins::AdaptiveBins(const DomainDistribution& distribution, int bins, int parameter_count,
                           bool splits_labels)
    : observables_(distribution.domain->observables) {
  constexpr double max_bin_count = 1e4;
  const Shape& shape = distribution.channel.shape;
  const auto dimension = static_cast<double>(observables_.size());
  if (bins != 0 && (bins < 2 || std::pow(bins, dimension) > max_bin_count))
    throw_error("bins is ", bins, "; give at least 2, and at most ", max_bin_count, " in all");
  std::vector<Values> parts(1);
  for (const Observable& x : shape.observables()) {
    if (!splits_labels || label_observable_ || x.node().variable->labels.empty()) continue;
    label_observable_ = x;
    parts.clear();
    for (const double label : x.node().variable->labels) parts.push_back({{x.name(), label}});
  }
  std::vector<Expr> marginals;
  for (const Values& part : parts) {
    std::vector<Expr> terms;
    for (const auto& [component, coefficient] : list_components(shape))
      terms.push_back(distribution.make_marginal(component, coefficient, part));
    marginals.push_back(sum_expressions(terms));
  }
  const Expr total = sum_expressions(marginals);

  const auto event_count =
      static_cast<double>(distribution.channel.events.at(observables_[0].name()).size());
  const double default_count = std::max(
      {2 * std::pow(event_count, 0.4), 4.0, std::min(4.0 * parameter_count, event_count / 15)});
  const std::vector<int> counts =
      bins != 0 ? std::vector(observables_.size(), bins)
                : distribute_bin_count(default_count / static_cast<double>(parts.size()),
                                       observables_.size());
  // A fine grid gives a quadrature enough distinct positions for the quantiles.
  const auto [lower, upper] = distribution.domain->variables[0].range;
  std::vector<double> grid(4 * static_cast<std::size_t>(counts[0]) + 1);
  for (std::size_t k = 0; k < grid.size(); ++k)
    grid[k] =
        std::lerp(lower, upper, static_cast<double>(k) / static_cast<double>(grid.size() - 1));
  const auto points = distribution.make_bin_points(total, observables_[0], grid);
  divide_cells(*points,
               to_vector(evaluate_at_points({distribution.make_summand(total, *points)}, *points,
                                            distribution.values)[0]),
               counts);

  points_ = points->replicate_count > 0 ? points : make_aligned_points(distribution, total);
  const std::vector<const double*> columns = points_->load_columns(host);
  point_bins_.resize(points_->size());
  for (std::size_t row = 0; row < point_bins_.size(); ++row)
    point_bins_[row] = find_bin(columns, row);
  CompiledFunction::Definition definition{.columns = points_->get_variables()};
  for (const Expr& marginal : marginals)
    definition.rows.push_back(distribution.make_summand(marginal, *points_));
  parameters_ = list_function_parameters(definition);
  summands_ = std::make_unique<CompiledFunction>(definition, parameters_,
                                                 select_values(distribution.values, parameters_),
                                                 Device("cpu").instruction_set());
  for (const Array<double>& summands : (*summands_)(view_columns(*points_), host)) {
    std::ranges::copy(estimate_point_variances({summands.data(), summands.size()}, point_bins_,
                                               count_bins(), points->replicate_count),
                      std::back_inserter(variances_));
  }
}

void AdaptiveBins::divide_cells(const PointSet& points, std::span<const double> probabilities,
                                std::span<const int> counts) {
  cells_.resize(1);
  for (const Observable& x : observables_) cells_[0].limits.push_back({x.lower(), x.upper()});
  std::vector<std::vector<std::size_t>> cell_rows(1, std::vector<std::size_t>(points.size()));
  std::iota(cell_rows[0].begin(), cell_rows[0].end(), 0);
  for (std::size_t axis = 0; axis < counts.size(); ++axis) {
    const std::span<const double> positions = points.get_column(axis);
    for (const std::size_t end = cells_.size(); first_bin_ < end; ++first_bin_) {
      InterruptScope::poll();
      std::vector<std::size_t> rows = std::move(cell_rows[first_bin_]);
      std::ranges::stable_sort(rows, {}, [&](std::size_t row) { return positions[row]; });
      Cell child{cells_[first_bin_].limits};
      const Interval range = child.limits[axis];
      const std::vector<double> edges =
          find_quantile_edges(rows, positions, probabilities, range.lower, counts[axis]);
      const std::size_t first_child = cells_.size();
      cells_[first_bin_].lower_edges = edges;
      cells_[first_bin_].first_child = first_child;
      for (std::size_t k = 0; k < edges.size(); ++k) {
        child.limits[axis] = {edges[k], k + 1 < edges.size() ? edges[k + 1] : range.upper};
        cells_.push_back(child);
      }
      cell_rows.resize(cells_.size());
      for (const std::size_t row : rows)
        cell_rows[first_child + find_bin_index(edges, positions[row])].push_back(row);
    }
  }
}

// Only a domain of two observables has a quadrature. Each slab gets a rule of its own, since one
// rule would cut every slab at the edges of all.
Points AdaptiveBins::make_aligned_points(const DomainDistribution& distribution,
                                         const Expr& marginal) const {
  std::vector<std::vector<double>> columns(observables_.size() + 1);
  for (const Cell& slab : std::span(cells_).subspan(1, cells_[0].lower_edges.size())) {
    const auto [lower, upper] = slab.limits[0];
    std::vector<double> edges = slab.lower_edges;
    edges.push_back(slab.limits[1].upper);
    const Observable& x = observables_[0];
    const auto points = distribution.make_bin_points(
        where((x < lower) | (x > upper), 0.0, marginal), observables_[1], edges);
    for (std::size_t row = 0; row < points->size(); ++row) {
      if (const double position = points->get_column(0)[row]; position < lower || position > upper)
        continue;
      for (std::size_t c = 0; c < columns.size(); ++c)
        columns[c].push_back(points->get_column(c)[row]);
    }
  }
  std::vector<double> weights = std::move(columns.back());
  columns.pop_back();
  return std::make_shared<const PointSet>(
      std::vector<Expr>(observables_.begin(), observables_.end()), std::move(columns),
      std::move(weights));
}

std::size_t AdaptiveBins::find_bin(std::span<const double* const> columns, std::size_t row) const {
  std::size_t cell = 0;
  for (std::size_t axis = 0; axis < observables_.size(); ++axis)
    cell = cells_[cell].first_child + find_bin_index(cells_[cell].lower_edges, columns[axis][row]);
  return cell - first_bin_;
}

std::vector<std::vector<Interval>> AdaptiveBins::list_limits() const {
  std::vector<std::vector<Interval>> limits(count_bins());
  std::ranges::transform(std::span(cells_).subspan(first_bin_), limits.begin(), &Cell::limits);
  return limits;
}

WeightSums AdaptiveBins::sum_weights(const ChannelData& channel) const {
  std::vector<const double*> columns;
  columns.reserve(observables_.size());
  for (const Observable& x : observables_) columns.push_back(channel.events.at(x.name()).data());
  const std::vector<double> zeros(variances_.size());
  WeightSums contents{zeros, zeros, zeros};
  const std::size_t row_count = channel.events.at(observables_[0].name()).size();
  const double* const labels =
      label_observable_ ? channel.events.at(label_observable_->name()).data() : nullptr;
  for (std::size_t row = 0; row < row_count; ++row) {
    std::size_t bin = find_bin(columns, row);
    if (labels != nullptr) {
      const std::vector<int>& known = label_observable_.value().node().variable->labels;
      bin += count_bins() * (std::ranges::lower_bound(known, labels[row] - 0.5) - known.begin());
    }
    const double weight = channel.weights.empty() ? 1 : channel.weights[row];
    contents.sums[bin] += weight;
    contents.squares[bin] += weight * weight;
    contents.magnitudes[bin] += std::abs(weight);
  }
  return contents;
}

std::vector<double> AdaptiveBins::predict(const Values& values) {
  summands_->set_values(order_values(parameters_, select_values(values, parameters_)));
  std::vector<double> sums;
  for (const Array<double>& summands : (*summands_)(view_columns(*points_), host)) {
    const std::size_t offset = sums.size();
    sums.resize(offset + count_bins());
    for (std::size_t row = 0; row < point_bins_.size(); ++row)
      sums[offset + point_bins_[row]] += summands[row];
  }
  return sums;
}

}  // namespace femtobarn::stats
