#pragma once

// Quadratures and breakpoint searches within a generated kernel. Only NVRTC compiles this file.
//
// An `Integral` is a struct that quadrature_source.cpp generates. Its `outer` values are those of
// Integral::outer_columns, followed by the results of the nested integrals that depend only on
// them. A `point` has the integration variable, the weight, and each hat function with its slope.

#include "graph/backend/cuda/rows.cuh"
#include "graph/backend/cuda/standard_library.cuh"
#include "graph/backend/cuda/thread_group.cuh"

// The bookkeeping takes little time to run, but unrolling it would take long to compile.
#define for _Pragma("unroll 1") for
#include "graph/quadrature/adaptive_quadrature.hpp"
#include "graph/quadrature/breakpoint_finder.hpp"
#undef for

namespace femtobarn::graph::cuda {

/// The state of the plan, in the order of QuadratureSource's lists.
struct QuadratureContext {
  const double* scalars;
  const TableView* tables;
};

/// The part of a quadrature's memory that all threads of its group read.
struct QuadratureState {
  explicit QuadratureState(const Workspace& free_memory)
      : workspace(free_memory), breakpoints(workspace), quadrature(workspace) {}

  Workspace workspace;
  ScratchList<BreakpointValue> breakpoints;
  AdaptiveQuadrature quadrature;
};

/// Returns the breakpoints of `kind` between the first two of `known_breakpoints`, in the function
/// `index` of `Functions`. Searches that share `Functions` share the finder's code.
template <class Functions>
__noinline__ ScratchList<BreakpointValue> find_breakpoints(
    int index, SearchKind kind, QuadratureContext context, Workspace& workspace,
    const double* outer, std::span<const BreakpointValue> known_breakpoints) {
  const auto evaluate_function = [&](std::span<const double> points, double* values) {
    Functions::evaluate_points(index, context, workspace, outer, points.data(), points.size(),
                               values);
  };
  return BreakpointFinder(kind, evaluate_function, known_breakpoints[0].position,
                          known_breakpoints[1].position, workspace)
      .find_all(known_breakpoints);
}

template <class Search>
__forceinline__ ScratchList<BreakpointValue> run_search(
    QuadratureContext context, Workspace& workspace, const double* outer,
    std::span<const BreakpointValue> known_breakpoints) {
  return find_breakpoints<typename Search::Functions>(Search::function_index, Search::search_kind,
                                                      context, workspace, outer, known_breakpoints);
}

/// Appends the results of `Search` to `breakpoints`.
template <class Search>
__forceinline__ void add_search_results(QuadratureContext context, Workspace& workspace,
                                        const double* outer,
                                        ScratchList<BreakpointValue>& breakpoints) {
#pragma unroll 1
  for (const BreakpointValue& result : run_search<Search>(context, workspace, outer, breakpoints))
    breakpoints.push_back(result);
}

/// Writes the outputs of a search, whose results the plan reads. The leader does all the work.
template <class Search>
__forceinline__ void compute_search_outputs(ThreadGroup group, QuadratureContext context,
                                            Workspace workspace, const double* outer,
                                            double* outputs) {
#pragma unroll 1
  for (int k = 0; k < Search::output_count; ++k)
    outputs[k] = group.is_leader() ? std::numeric_limits<double>::quiet_NaN() : 0;
  if (group.is_leader()) {
    auto breakpoints = workspace.make_list<BreakpointValue>();
    Search::list_breakpoints(context, workspace, outer, breakpoints);
    if (!workspace.has_overflowed())
      Search::select_outputs(run_search<Search>(context, workspace, outer, breakpoints), outputs);
  }
  if (group.size > 1) sum_over_group(group, outputs, Search::output_count);
  group.sync();
}

/// Distributes the nodes of `panels` over `group`. Calls visit(subgroup, workspace, point, index)
/// in all threads of the subgroup that has the node `index`.
template <class Integral, class Visit>
__forceinline__ void visit_points(ThreadGroup group, const QuadratureState& state,
                                  const QuadraturePanel* panels, int panel_count,
                                  const Visit& visit) {
  constexpr int hat_count = Integral::hat_count;
  const ThreadGroup subgroup = Integral::has_nested_integrals
                                   ? group.select_subgroup(panel_points * panel_count)
                                   : ThreadGroup(1);
  const int subgroup_count = subgroup.divide(group.size);
  const int subgroup_index = subgroup.divide(group.rank);
  const Workspace workspace = state.workspace.split(subgroup_index, subgroup_count);
#pragma unroll 1
  for (int k = subgroup_index / panel_points; k < panel_count;
       k += math::max(subgroup_count / panel_points, 1)) {
    const QuadraturePanel& panel = panels[k];
    const double half_width = panel.get_half_width();
    const double centre = panel.get_centre();
    const GaussRule& rule = Integral::get_gauss_rule(panel.singular_end);
    double point[2 + 2 * hat_count];
    double centre_values[hat_count + 1];
#pragma unroll
    for (int h = 0; h < hat_count; ++h) {
      const HatFunction hat(panel, state.breakpoints.data(),
                            Integral::get_hat_index(panel.lower_edge) == h,
                            Integral::get_hat_index(panel.upper_edge) == h);
      centre_values[h] = hat.centre_value;
      point[3 + 2 * h] = hat.slope;
    }
#pragma unroll 1
    for (int node = subgroup_index % panel_points; node < panel_points; node += subgroup_count) {
      const double offset = half_width * __ldg(&rule.nodes[node]);
      point[0] = centre + offset;
      point[1] = half_width * __ldg(&rule.weights[node]);
#pragma unroll
      for (int h = 0; h < hat_count; ++h)
        point[2 + 2 * h] = centre_values[h] + offset * point[3 + 2 * h];
      visit(subgroup, workspace, point, panel_points * k + node);
    }
  }
}

/// Sets the value and the error of `panel` from the integrand's `values` at its nodes.
__noinline__ inline void estimate_panel(QuadraturePanel& panel, const GaussRule& rule,
                                        const double* values) {
  PanelMoments<double> moments;
#pragma unroll 4
  for (int node = 0; node < panel_points; ++node)
    moments.add_node(rule, node, values[node], [](const double* weight) { return __ldg(weight); });
  moments.estimate_panel(panel, [](double sum) { return sum; });
}

/// Writes the sum of each monomial over the panels of `state` to `outputs`.
template <class Integral>
__forceinline__ void sum_monomials(ThreadGroup group, QuadratureContext context,
                                   const QuadratureState& state, const double* outer,
                                   double* outputs) {
  constexpr int unroll_factor =
      Integral::output_count <= max_register_sums ? Integral::output_count : 1;
  const std::span<const QuadraturePanel> panels = state.quadrature.get_panels();
  double sums[Integral::output_count] = {};
  bool is_contributing = false;
  visit_points<Integral>(
      group, state, panels.data(), panels.size(),
      [&](ThreadGroup subgroup, const Workspace& workspace, const double* point, int) {
        Integral::add_monomials(subgroup, context, workspace, outer, point, sums);
        is_contributing = subgroup.is_leader();
      });
#pragma unroll(unroll_factor)
  for (int k = 0; k < Integral::output_count; ++k) outputs[k] = is_contributing ? sums[k] : 0;
  if (group.size > 1) sum_over_group(group, outputs, Integral::output_count);
}

template <class Integral>
__forceinline__ void run_quadrature(ThreadGroup group, QuadratureContext context,
                                    Workspace workspace, const double* outer_columns,
                                    double* outputs) {
  const auto fill_outputs = [&](double value) {
#pragma unroll 1
    for (int k = 0; k < Integral::output_count; ++k) outputs[k] = value;
  };
  double outer[Integral::outer_count + 1];
  Integral::list_outer_values(group, context, workspace, outer_columns, outer);

  // A single thread uses its local memory, whose accesses coalesce across the warp.
  const bool is_serial = group.size == 1;
  const int batch_size = math::min(group.size, ThreadGroup::warp_size);  // in panels
  double local_state[sizeof(QuadratureState) / sizeof(double)];
  double local_values[panel_points];
  auto* const state = is_serial ? reinterpret_cast<QuadratureState*>(local_state)
                                : workspace.allocate<QuadratureState>(1);
  double* const values =
      is_serial ? local_values : workspace.allocate<double>(batch_size * panel_points);
  if (workspace.has_overflowed()) return fill_outputs(std::numeric_limits<double>::quiet_NaN());
  if (group.is_leader()) {
    new (state) QuadratureState(workspace);
    Integral::list_breakpoints(context, state->workspace, outer_columns, state->breakpoints);
  }
  group.sync();

  const auto estimate_panels = [&](std::span<QuadraturePanel> panels, bool is_probe) {
#pragma unroll 1
    for (int first = 0; first < panels.size(); first += batch_size) {
      const int count = math::min<int>(batch_size, panels.size() - first);
      visit_points<Integral>(
          group, *state, &panels[first], count,
          [&](ThreadGroup subgroup, const Workspace& memory, const double* point, int index) {
            const double value =
                Integral::has_probe && is_probe
                    ? Integral::evaluate_probe(subgroup, context, memory, outer, point)
                    : Integral::evaluate_integrand(subgroup, context, memory, outer, point);
            if (subgroup.is_leader()) values[index] = value;
          });
      group.sync();
      if (group.rank < count) {
        QuadraturePanel& panel = panels[first + group.rank];
        estimate_panel(panel, Integral::get_gauss_rule(panel.singular_end),
                       values + panel_points * group.rank);
      }
      group.sync();
    }
  };
  state->quadrature.select_panels(
      group, state->breakpoints,
      {Integral::tolerance, Integral::min_panels, Integral::hat_count > 0, Integral::has_probe},
      estimate_panels);
  fill_outputs(state->quadrature.get_value());
  if constexpr (Integral::has_monomial_sums) {
    if (state->quadrature.get_panels().size() > 0)
      sum_monomials<Integral>(group, context, *state, outer, outputs);
  }
  group.sync();
}

/// Like compute_integral, but inlined.
template <class Integral>
__forceinline__ void run_integral(ThreadGroup group, QuadratureContext context, Workspace workspace,
                                  const double* outer_columns, double* outputs) {
  if constexpr (Integral::is_search) {
    compute_search_outputs<Integral>(group, context, workspace, outer_columns, outputs);
  } else {
    run_quadrature<Integral>(group, context, workspace, outer_columns, outputs);
  }
}

/// Computes a quadrature or a search. All threads of `group` must call this function with equal
/// arguments, except that each has its own `outputs`, which receive the same values.
template <class Integral>
__noinline__ void compute_integral(ThreadGroup group, QuadratureContext context,
                                   Workspace workspace, const double* outer_columns,
                                   double* outputs) {
  run_integral<Integral>(group, context, workspace, outer_columns, outputs);
}

}  // namespace femtobarn::graph::cuda
