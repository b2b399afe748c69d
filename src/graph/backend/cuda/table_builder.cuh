#pragma once

// Builds an interpolation table within a generated kernel. Only NVRTC compiles this file.
//
// A `Table` is a struct that quadrature_source.cpp generates.

#include "graph/backend/cuda/quadrature.cuh"

#define for _Pragma("unroll 1") for  // see quadrature.cuh
#include "graph/quadrature/adaptive_interpolation.hpp"
#undef for

namespace femtobarn::graph::cuda {

/// The part of an interpolation's memory that all threads of its group read.
struct InterpolationState {
  InterpolationState(const Workspace& free_memory, const ChebyshevRule& rule, int channel_count,
                     InterpolationAccuracy accuracy)
      : workspace(free_memory), interpolation(rule, channel_count, accuracy, workspace) {}

  Workspace workspace;
  AdaptiveInterpolation interpolation;
};

template <class Table>
__noinline__ void add_initial_panels(QuadratureContext context, InterpolationState& state) {
  auto breakpoints = state.workspace.make_list<BreakpointValue>();
  Table::list_breakpoints(context, state.workspace, breakpoints);
  if (state.workspace.has_overflowed()) return;
  PanelPartitioner(state.workspace)
      .list_panels(breakpoints[0].position, breakpoints[1].position, breakpoints,
                   get_table_growth(), Table::min_panels, [&](double lower, double upper) {
                     state.interpolation.add_panel(lower, upper);
                   });
}

template <class Table>
__forceinline__ void sample_panels(ThreadGroup group, QuadratureContext context,
                                   InterpolationState& state, std::span<TablePanel> panels) {
  const int node_count = panel_points * panels.size();
  const ThreadGroup subgroup =
      Table::has_nested_integrals ? group.select_subgroup(node_count) : ThreadGroup(1);
  const int subgroup_count = subgroup.divide(group.size);
  const int subgroup_index = subgroup.divide(group.rank);
  const Workspace workspace = state.workspace.split(subgroup_index, subgroup_count);
#pragma unroll 1
  for (int k = subgroup_index; k < node_count; k += subgroup_count) {
    const TablePanel& panel = panels[k / panel_points];
    const double x = panel.get_node(Table::get_chebyshev_rule(), k % panel_points);
    double values[Table::tabulated_count];
    Table::evaluate(subgroup, context, workspace, &x, values);
    subgroup.for_each(Table::tabulated_count, [&](int channel) {
      state.interpolation.get_series(panel, channel)[k % panel_points] = values[channel];
    });
  }
  group.sync();
}

/// Writes the channels that the plan reads, and the grid, in the layout of `view`.
template <class Table>
__forceinline__ void write_table(ThreadGroup group, const AdaptiveInterpolation& interpolation,
                                 const TableView& view, double* storage) {
  const std::span<const TablePanel> panels = interpolation.get_panels();
  double* const grid = storage + view.panel_count * view.pitch;
  group.for_each(view.panel_count * Table::channel_count, [&](int k) {
    const int index = k / Table::channel_count;
    const int channel = k % Table::channel_count;
    const TablePanel panel = panels[index];
    const double scale = 2 / (panel.upper - panel.lower);
    const PanelValues powers = interpolation.compute_powers(panel, Table::get_source(channel));
    const int order = Table::get_order(channel);
#pragma unroll 1
    for (int power = 0; power < panel_points; ++power) {
      double value = power + order < panel_points ? powers[power + order] : 0;
#pragma unroll 1
      for (int step = order; step > 0; --step) value *= (power + step) * scale;
      storage[index * view.pitch + power * Table::channel_count + channel] = value;
    }
    if (k == 0) grid[0] = panel.lower;
    if (channel != 0) return;
    grid[index + 1] = panel.upper;
    grid[view.panel_count + 1 + index] = scale;
  });
}

/// Writes `Table` to `storage`, which has `capacity` doubles, is aligned to 16 bytes, and holds at
/// least one panel. All threads of `group` must call this function with equal arguments. A table
/// that fails or does not fit is NaN.
template <class Table>
__noinline__ TableView build_table(ThreadGroup group, QuadratureContext context,
                                   Workspace workspace, double* storage, int capacity) {
  TableView view{storage, 0, get_table_pitch(panel_points * Table::channel_count)};
  auto* const state = workspace.allocate<InterpolationState>(1);
  if (state != nullptr) {
    if (group.is_leader()) {
      new (state) InterpolationState(workspace, Table::get_chebyshev_rule(), Table::tabulated_count,
                                     {Table::tolerance, true, Table::refine});
      add_initial_panels<Table>(context, *state);
    }
    state->interpolation.select_panels(group, [&](std::span<TablePanel> panels) {
      sample_panels<Table>(group, context, *state, panels);
    });
    view.panel_count = state->interpolation.get_panels().size();
  }
  if (view.panel_count * (view.pitch + 2) + 2 > capacity) {
    workspace.report_overflow();
    view.panel_count = 0;
  }
  if (view.panel_count > 0) {
    write_table<Table>(group, state->interpolation, view, storage);
  } else {
    view.panel_count = 1;
    group.for_each(view.pitch + 4,
                   [&](int k) { storage[k] = std::numeric_limits<double>::quiet_NaN(); });
  }
  group.sync();
  return view;
}

}  // namespace femtobarn::graph::cuda
