#include "graph/quadrature/interpolation.hpp"

#include <algorithm>
#include <cmath>

#include "core/threads.hpp"

namespace femtobarn::graph {
namespace {

/// The CPU's threads as a group, whose calling thread executes all but the loops.
struct PanelThreads {
  static bool is_leader() { return true; }
  static void sync() {}

  /// Calls body(panel) for `panel_count` panels.
  void for_each(std::size_t panel_count, const std::function<void(std::size_t)>& body) const {
    constexpr std::size_t min_task_series = 64;  // about 5 microseconds
    const std::size_t task_size = count_chunks(min_task_series, series_count);
    parallel_for(count_chunks(panel_count, task_size), [&](std::size_t task, int) {
      for (std::size_t k = task * task_size; k < std::min((task + 1) * task_size, panel_count); ++k)
        body(k);
    });
  }

  std::size_t series_count;  ///< of each panel
};

PiecewisePolynomial assemble_table(const AdaptiveInterpolation& interpolation,
                                   const PanelThreads& threads) {
  const std::span<const TablePanel> panels = interpolation.get_panels();
  std::vector<double> edges{panels.front().lower};
  for (const TablePanel& panel : panels) edges.push_back(panel.upper);
  PiecewisePolynomial result(edges, panel_points, interpolation.get_series_count());
  threads.for_each(panels.size(), [&](std::size_t p) {
    for (int c = 0; c < result.channels; ++c) {
      const PanelValues powers = interpolation.compute_powers(panels[p], c);
      for (int k = 0; k < panel_points; ++k) result.at(static_cast<int>(p), k, c) = powers[k];
    }
  });
  return result;
}

}  // namespace

PiecewisePolynomial interpolate(const NodeSampler& sampler, int channel_count,
                                std::span<const double> points,
                                const InterpolationAccuracy& accuracy) {
  const ChebyshevRule& rule = get_chebyshev_rule();
  Workspace workspace;
  AdaptiveInterpolation interpolation(rule, channel_count, accuracy, workspace);
  for (std::size_t i = 1; i < points.size(); ++i) interpolation.add_panel(points[i - 1], points[i]);
  const PanelThreads threads{static_cast<std::size_t>(interpolation.get_series_count())};
  Array<double> columns;  // the nodes, and then each channel
  std::vector<double*> outputs(channel_count);
  interpolation.select_panels(threads, [&](std::span<const TablePanel> panels) {
    const std::size_t node_count = panels.size() * panel_points;
    columns.reset((channel_count + 1) * node_count);
    for (std::size_t k = 0; k < node_count; ++k)
      columns[k] = panels[k / panel_points].get_node(rule, k % panel_points);
    for (int c = 0; c < channel_count; ++c) outputs[c] = columns.data() + (c + 1) * node_count;
    sampler({columns.data(), node_count}, outputs);
    for (std::size_t p = 0; p < panels.size(); ++p) {
      for (int c = 0; c < channel_count; ++c) {
        std::copy_n(outputs[c] + p * panel_points, panel_points,
                    interpolation.get_series(panels[p], c).begin());
      }
    }
  });
  if (!interpolation.get_panels().empty()) return assemble_table(interpolation, threads);
  PiecewisePolynomial nan_table(std::array{points.front(), points.back()}, panel_points,
                                channel_count + 1);
  std::fill_n(nan_table.coefficients.data(), nan_table.coefficients.size(), std::nan(""));
  return nan_table;
}

PiecewisePolynomial interpolate(const std::function<double(double)>& function,
                                std::span<const double> points, double tolerance) {
  const auto sampler = [&](std::span<const double> nodes, std::span<double* const> outputs) {
    parallel_for(nodes.size() / panel_points, [&](std::size_t panel, int) {
      std::ranges::transform(nodes.subspan(panel * panel_points, panel_points),
                             outputs[0] + panel * panel_points, function);
    });
  };
  return interpolate(sampler, 1, points, {.tolerance = tolerance, .relative = false});
}

}  // namespace femtobarn::graph
