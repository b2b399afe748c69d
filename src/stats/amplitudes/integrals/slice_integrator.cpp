#include "stats/amplitudes/integrals/slice_integrator.hpp"

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "femtobarn/core/interrupt.hpp"

namespace femtobarn::amplitudes {
namespace {

void resize_points(WeightedPoints& points, std::size_t count) {
  for (std::vector<double>& column : points.columns) column.resize(count);
  points.weights.resize(count);
}

void append_all_points(const WeightedPoints& source, WeightedPoints& target) {
  for (std::size_t c = 0; c < source.columns.size(); ++c)
    target.columns[c].insert(target.columns[c].end(), source.columns[c].begin(),
                             source.columns[c].end());
  target.weights.insert(target.weights.end(), source.weights.begin(), source.weights.end());
}

/// Returns those of the points of `source` in `ranges` whose weight is not 0.
WeightedPoints gather_points(const WeightedPoints& source,
                             std::span<const std::pair<std::size_t, std::size_t>> ranges) {
  std::size_t count = 0;
  for (const auto& [first, end] : ranges) count += end - first;
  WeightedPoints points{{{}, {}}, {}};
  resize_points(points, count);
  count = 0;
  for (const auto& [first, end] : ranges) {
    for (std::size_t k = first; k < end; ++k) {
      points.columns[0][count] = source.columns[0][k];
      points.columns[1][count] = source.columns[1][k];
      points.weights[count] = source.weights[k];
      count += source.weights[k] != 0 ? 1 : 0;
    }
  }
  resize_points(points, count);
  return points;
}

/// Gives `panels` the orders of the slice in `history` that is nearest to `s`, if it had as many.
void adopt_orders(const OrderHistory& history, double s, std::span<Panel> panels) {
  if (history.empty()) return;
  auto nearest = history.lower_bound(s);
  if (nearest == history.end() ||
      (nearest != history.begin() && s - std::prev(nearest)->first < nearest->first - s))
    --nearest;
  for (std::size_t k = 0; k < panels.size() && nearest->second.size() == panels.size(); ++k) {
    if (nearest->second[k] > 0) panels[k].set_coarse_order(nearest->second[k]);
  }
}

}  // namespace

void RulePair::add_part(const RulePair& part) {
  append_all_points(part.coarse_points, coarse_points);
  append_all_points(part.fine_points, fine_points);
  add_scaled_sums(1, part.coarse_sums, coarse_sums);
  add_scaled_sums(1, part.fine_sums, fine_sums);
}

void SliceIntegrator::append_pilot_points(GaussPoint slice, WeightedPoints& points) {
  InterruptScope::poll();
  std::vector<GaussPoint> nodes;
  for (const Panel& panel : slicing_.make_inner_axis(slice.node).make_panels())
    panel.append_nodes(panel.get_pilot_order(), nodes);
  count_evaluations(nodes.size());
  append_slice_points(slice, nodes, points);
}

void SliceIntegrator::count_evaluations(std::size_t count) {
  constexpr std::size_t max_evaluations = 40'000'000;
  if (evaluation_count_.fetch_add(count) + count > max_evaluations) {
    throw_error(
        "the integral over the Dalitz plot needs more than ", max_evaluations,
        " evaluations to converge; use a map with fewer bins, or a Sample as the efficiency");
  }
}

void SliceIntegrator::append_slice_points(GaussPoint slice, std::span<const GaussPoint> nodes,
                                          WeightedPoints& points) const {
  constexpr int first = DalitzGeometry::pair_12;
  constexpr int second = DalitzGeometry::pair_13;
  // Each observable is a linear function of the position on the slice.
  const std::array origin = geometry_.get_invariants(slicing_.get_pair(), slice.node, 0.0);
  const std::array slopes = DalitzGeometry::get_slopes(slicing_.get_pair());
  const std::size_t offset = points.weights.size();
  resize_points(points, offset + nodes.size());
  for (std::size_t k = 0; k < nodes.size(); ++k) {
    points.columns[0][offset + k] = origin[first] + slopes[first] * nodes[k].node;
    points.columns[1][offset + k] = origin[second] + slopes[second] * nodes[k].node;
    points.weights[offset + k] = slice.weight * nodes[k].weight;
  }
}

void SliceIntegrator::check_undefined_point(double s12, double s13) const {
  const Interval slice = geometry_.get_slice(DalitzGeometry::pair_12, s12);
  if (std::min(s13 - slice.lower, slice.upper - s13) < 1e-11 * geometry_.get_invariant_sum())
    return;
  throw_error("the model is infinite or NaN at s12 = ", s12, ", s13 = ", s13,
              ", inside the Dalitz plot; each wave, efficiency and background must be finite");
}

void SliceIntegrator::evaluate_panels(std::span<InnerPanel> panels,
                                      std::span<const GaussPoint> slices,
                                      OverlapMonitor::Worker& worker, WeightedPoints& points) {
  const std::size_t first = points.weights.size();
  std::vector<Estimate*> estimates;
  estimates.reserve(2 * panels.size());
  std::vector<GaussPoint> nodes;
  for (auto& [slice, initial_index, panel, coarse, fine] : panels) {
    nodes.clear();
    for (const auto& [estimate, order] :
         {std::pair(&coarse, panel.get_coarse_order()), std::pair(&fine, panel.get_fine_order())}) {
      if (estimate->end != 0) continue;
      estimate->first = points.weights.size() + nodes.size();
      panel.append_nodes(order, nodes);
      estimate->end = points.weights.size() + nodes.size();
      estimates.push_back(estimate);
    }
    append_slice_points(slices[slice], nodes, points);
  }
  std::vector<MonitorSums> monitors(points.weights.size() - first);
  std::vector<std::uint8_t> is_masked(monitors.size());
  count_evaluations(monitors.size());
  worker.evaluate(points, first, monitors, is_masked);
  for (Estimate* const estimate : estimates) {
    MonitorSums sums{};
    for (std::size_t k = estimate->first; k < estimate->end; ++k) {
      const bool is_finite = std::abs(monitors[k - first][0]) < infinity;
      if (!is_finite) check_undefined_point(points.columns[0][k], points.columns[1][k]);
      if (is_finite && is_masked[k - first] == 0) {
        add_scaled_sums(points.weights[k], monitors[k - first], sums);
      } else {
        points.weights[k] = 0;
      }
    }
    estimate->sums = sums;
  }
}

RulePair SliceIntegrator::integrate(std::span<const GaussPoint> slices,
                                    OverlapMonitor::Worker& worker, OrderHistory& history) {
  std::vector<PanelAxis> axes;
  axes.reserve(slices.size());
  std::vector<InnerPanel> pending;
  std::vector<std::vector<int>> orders(slices.size());
  for (std::size_t slice = 0; slice < slices.size(); ++slice) {
    axes.push_back(slicing_.make_inner_axis(slices[slice].node));
    std::vector<Panel> panels = axes.back().make_panels();
    adopt_orders(history, slices[slice].node, panels);
    orders[slice].resize(panels.size());
    for (int index = 0; const Panel& panel : panels) pending.push_back({slice, index++, panel});
  }
  WeightedPoints points{{{}, {}}, {}};
  evaluate_panels(pending, slices, worker, points);
  std::vector<double> slice_totals(slices.size());
  for (const InnerPanel& inner : pending)
    slice_totals[inner.slice] += get_magnitude(inner.fine.sums);
  const auto [outer_lower, outer_upper] = slicing_.get_outer_axis().range;
  for (std::size_t slice = 0; slice < slices.size(); ++slice) {
    const double mean_total = total * slices[slice].weight / (outer_upper - outer_lower);
    slice_totals[slice] = std::max(slice_totals[slice], mean_total);
  }

  RulePair result;
  std::vector<std::pair<std::size_t, std::size_t>> coarse_ranges;
  std::vector<std::pair<std::size_t, std::size_t>> fine_ranges;
  while (!pending.empty()) {
    InterruptScope::poll();
    for (auto& [slice, initial_index, panel, coarse, fine] : std::exchange(pending, {})) {
      const Panel::Action action = panel.assess(
          coarse.sums, fine.sums,
          get_panel_tolerance(tolerance, fine.sums, slice_totals[slice], orders[slice].size()));
      if (action == Panel::Action::accept) {
        if (initial_index >= 0) orders[slice][initial_index] = panel.get_sufficient_order();
        coarse_ranges.emplace_back(coarse.first, coarse.end);
        if (keeps_fine_points) fine_ranges.emplace_back(fine.first, fine.end);
        add_scaled_sums(1, coarse.sums, result.coarse_sums);
        add_scaled_sums(1, fine.sums, result.fine_sums);
      } else if (action == Panel::Action::bisect) {
        has_bisected = true;
        for (const Panel& half : panel.bisect(axes[slice])) pending.push_back({slice, -1, half});
      } else {
        pending.push_back({slice, initial_index, panel,
                           action == Panel::Action::evaluate_fine ? fine : Estimate()});
      }
    }
    evaluate_panels(pending, slices, worker, points);
  }
  for (std::size_t slice = 0; slice < slices.size(); ++slice)
    history[slices[slice].node] = std::move(orders[slice]);
  result.coarse_points = gather_points(points, coarse_ranges);
  result.fine_points = gather_points(points, fine_ranges);
  return result;
}

}  // namespace femtobarn::amplitudes
