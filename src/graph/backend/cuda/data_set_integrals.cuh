#pragma once

// The integrals and tables of one data set, and their cross-check at its events. The check only
// confirms accuracy: where it fails, the caller leaves the decision to the host. Only NVRTC
// compiles this file.

#include "graph/backend/cuda/data_set.cuh"
#include "graph/backend/cuda/table_builder.cuh"
#include "graph/quadrature/cross_check.hpp"

#define for _Pragma("unroll 1") for  // see quadrature.cuh

namespace femtobarn::graph::cuda {

__forceinline__ Workspace make_workspace(const DataSet& set) {
  return {set.scratch + ScratchLayout::header_bytes, set.arguments.scratch_layout.workspace_bytes,
          set.get_overflow_flag()};
}

/// Builds `Table` as number `index` of the group's scratch memory, or reuses it for a check.
template <class Table>
__forceinline__ TableView update_table(const DataSet& set, int index, QuadratureContext context) {
  const ScratchLayout& layout = set.arguments.scratch_layout;
  char* const memory = set.scratch + layout.get_table_offset(index);
  auto* const stored_view = reinterpret_cast<TableView*>(memory);
  if (set.is_checking) return *stored_view;
  const TableView view = build_table<Table>(
      set.group, context, make_workspace(set),
      reinterpret_cast<double*>(memory + ScratchLayout::header_bytes), layout.table_capacity);
  if (set.group.is_leader()) *stored_view = view;
  return view;
}

/// Returns `column` in row number `k` of `count` evenly spaced rows of `sample`, or else NaN.
__noinline__ inline double read_spaced_row(const DataSet& set, int sample, int column, int k,
                                           int count) {
  const RowRange rows = set.get_rows(sample);
  const double* const values = column < 0 ? nullptr : set.get_column(sample, column);
  if (values == nullptr || rows.begin == rows.end) return nan("");
  return values[rows.begin + (rows.end - rows.begin) * (2 * k + 1) / (2 * count)];
}

/// Like read_spaced_row, for rows that are taken from all samples in turn.
__forceinline__ double read_spaced_event(const DataSet& set, int column, int k, int count) {
  const int sample_count = set.arguments.sample_count;
  return read_spaced_row(set, k % sample_count, column, k / sample_count,
                         (count + sample_count - 1) / sample_count);
}

/// `Integral` without its derivatives.
template <class Integral>
struct IntegralValue : Integral {
  static constexpr int has_monomial_sums = 0;
  static constexpr int output_count = 1;
};

/// The hat functions of moving edges are 0, since they multiply a displacement of 0.
template <class Integral>
__noinline__ double evaluate_integrand(QuadratureContext context, const Workspace& workspace,
                                       const double* outer, double x) {
  const double point[2 + 2 * Integral::hat_count] = {x};
  return Integral::evaluate_integrand(ThreadGroup(1), context, workspace, outer, point);
}

/// Returns whether the tanh-sinh rule between the ascending `cuts` reproduces `value`.
template <class Integrand>
__forceinline__ bool confirm_integral(ThreadGroup group, const Integrand& integrand,
                                      const double* cuts, int cut_count, double value,
                                      double tolerance) {
  constexpr int max_panels_per_interval = 16;
  for (int panel_count = 1; panel_count <= max_panels_per_interval; panel_count *= 4) {
    double sums[2] = {};  // of the terms, and of their magnitudes
    group.for_each((cut_count - 1) * panel_count * tanh_sinh_node_count, [&](int k) {
      const int panel = k / tanh_sinh_node_count;
      const double* const cut = cuts + panel / panel_count;
      const double width = (cut[1] - cut[0]) / panel_count;
      const int index = k % tanh_sinh_node_count - tanh_sinh_side_count;
      const TanhSinhNode node = compute_tanh_sinh_node(index < 0 ? -index : index);
      const double fraction = index < 0 ? node.distance : 1 - node.distance;
      const double term =
          width * node.weight * integrand(cut[0] + width * (panel % panel_count + fraction));
      if (!math::isfinite(term)) return;  // a node that was rounded onto a singular end
      sums[0] += term;
      sums[1] += math::abs(term);
    });
    sum_over_group(group, sums, 2);
    if (math::abs(sums[0] - value) <= tolerance * sums[1] || sums[1] < 1e-250) return true;
  }
  return false;
}

/// Recomputes `Integral` with a rule that is split at the event with the largest integrand in each
/// of `cell_count` equal cells, and writes those points to `cell_points`.
template <class Integral, int cell_count>
__noinline__ void check_integral(DataSet& set, QuadratureContext context,
                                 const double* outer_columns, int data_column,
                                 double (&cell_points)[cell_count]) {
  constexpr int event_count = Integral::has_nested_integrals ? 64 : 512;
  const ThreadGroup group = set.group;
  Workspace workspace = make_workspace(set);
  for (double& point : cell_points) point = nan("");
  double value = 0;
  compute_integral<IntegralValue<Integral>>(group, context, workspace, outer_columns, &value);
  // A result that is NaN makes the likelihood undefined, unless its branch is unused.
  if (!math::isfinite(value)) return;
  double outer[Integral::outer_count + 1];
  Integral::list_outer_values(group, context, workspace, outer_columns, outer);

  // The range, the number of cuts, the cuts, the events, and the integrand at the events.
  constexpr int max_cuts = 512;
  double* const range = workspace.allocate<double>(3 + max_cuts + 2 * event_count);
  if (range == nullptr) return;
  double* const cuts = range + 3;
  double* const events = cuts + max_cuts;
  double* const heights = events + event_count;
  if (group.is_leader()) {
    Workspace memory = workspace;
    auto breakpoints = memory.make_list<BreakpointValue>();
    Integral::list_breakpoints(context, memory, outer_columns, breakpoints);
    if (cell_count + breakpoints.size() > max_cuts) memory.report_overflow();
    range[0] = range[1] = 0;
    if (!memory.has_overflowed()) {
      range[0] = breakpoints[0].position;
      range[1] = breakpoints[1].position;
      int cut_count = cell_count;
      for (const BreakpointValue& breakpoint : breakpoints) {
        if (breakpoint.position >= range[0] && breakpoint.position <= range[1])
          cuts[cut_count++] = breakpoint.position;
      }
      range[2] = cut_count;
    }
  }
  group.sync();
  const double lower = range[0];
  const double upper = range[1];
  const int cut_count = static_cast<int>(range[2]);
  if (!(lower < upper)) return group.sync();

  const Workspace thread_workspace = workspace.split(group.rank, group.size);
  const auto integrand = [&](double x) {
    return evaluate_integrand<Integral>(context, thread_workspace, outer, x);
  };
  const int used_count = data_column < 0 ? 0 : event_count;
  group.for_each(used_count, [&](int k) {
    const double x = events[k] = read_spaced_event(set, data_column, k, event_count);
    heights[k] = x > lower && x < upper ? math::abs(integrand(x)) : -1;
  });
  group.sync();
  group.for_each(cell_count, [&](int cell) {
    const double width = (upper - lower) / cell_count;
    const double start = lower + cell * width;
    double point = start + 0.618 * width;
    double max_height = -1;
    for (int k = 0; k < used_count; ++k) {
      if (!(heights[k] > max_height && events[k] >= start && events[k] < start + width)) continue;
      max_height = heights[k];
      point = events[k];
    }
    cuts[cell] = point;
  });
  group.sync();
  for (int cell = 0; cell < cell_count; ++cell) cell_points[cell] = cuts[cell];
  group.sync();
  if (group.is_leader()) std::sort(cuts, cuts + cut_count);
  group.sync();
  if (!confirm_integral(group, integrand, cuts, cut_count, value,
                        get_cross_check_tolerance(Integral::tolerance)))
    set.has_failed_check = true;
  group.sync();
}

/// Compares `view` with the function that it interpolates at a few events, and returns the one at
/// which the function is largest. A channel's index is negative if the plan does not read it.
template <class Table>
__noinline__ double check_table(DataSet& set, QuadratureContext context, TableView view,
                                int data_column, int value_channel, int scale_channel) {
  const double* const grid = view.data + view.panel_count * view.pitch;
  const double lower = grid[0];
  const double upper = grid[view.panel_count];
  double largest = 0;
  double highest_point = nan("");
  double max_difference = 0;
  for (int k = 0; k < checked_row_count; ++k) {
    double x = read_spaced_event(set, data_column, k, checked_row_count);
    if (!(x > lower && x < upper)) x = lower + (upper - lower) * (k + 0.618) / checked_row_count;
    double values[Table::tabulated_count];
    Table::evaluate(set.group, context, make_workspace(set), &x, values);
    if (k == 0 || values[0] > largest) {
      largest = values[0];
      highest_point = x;
    }
    if (value_channel < 0 || !Table::refine) continue;
    double channels[Table::channel_count];
    evaluate_table<panel_points>(view, x, channels);
    const double scale = scale_channel < 0 ? 1 : exp(channels[scale_channel]);
    max_difference =
        math::max(max_difference, math::abs(channels[value_channel] * scale - values[0]));
  }
  // Near a zero of the function, a table's error is relative to the neighbouring values.
  if (largest > 1e-150 && max_difference > get_cross_check_tolerance(Table::tolerance) * largest)
    set.has_failed_check = true;
  return highest_point;
}

}  // namespace femtobarn::graph::cuda

#undef for
