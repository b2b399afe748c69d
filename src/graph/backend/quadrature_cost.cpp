#include "graph/backend/quadrature_cost.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "core/device_cost.hpp"
#include "graph/backend/cuda/source.hpp"
#include "graph/backend/device_cost_model.hpp"
#include "graph/backend/kernel_selection.hpp"
#include "graph/quadrature/adaptive_quadrature.hpp"

namespace femtobarn::graph {
namespace {

/// A search samples its function once in a batch, and then at single points.
constexpr double search_point_count = 400;

/// Returns the typical number of panels, with `peak_panels` for each peak.
double estimate_panel_count(std::span<const GraphBreakpoint> breakpoints, std::size_t search_count,
                            int min_panels, double peak_panels) {
  auto count =
      static_cast<double>(min_panels) + 1 + peak_panels * static_cast<double>(search_count);
  for (const GraphBreakpoint& breakpoint : breakpoints.subspan(2))
    count += is_sharp(breakpoint.breakpoint_kind) ? 1 : peak_panels;
  return count;
}

/// Adds `index` to `indices`, with all integrals and searches that are nested in it.
void collect_nested_integrals(const Plan& plan, int index, std::set<int>& indices) {
  if (!indices.insert(index).second) return;
  const IntegralPlan& integral_plan = plan.integrals[index];
  const auto collect = [&](int inner) { collect_nested_integrals(plan, inner, indices); };
  std::ranges::for_each(integral_plan.integral.breakpoint_searches, collect);
  visit_integrals(integral_plan.breakpoints, collect);
  for (const Program* program : list_point_programs(integral_plan))
    visit_integrals(*program, collect);
}

}  // namespace

int count_integral_outputs(const IntegralPlan& integral_plan) {
  return integral_plan.integral.search ? static_cast<int>(integral_plan.search_outputs.size())
                                       : std::max(integral_plan.monomial_sums.sum_count, 1);
}

double estimate_point_count(const Plan& plan, int index) {
  const Integral& integral = plan.integrals[index].integral;
  if (integral.search) return search_point_count;
  return panel_points * estimate_panel_count(integral.breakpoints,
                                             integral.breakpoint_searches.size(),
                                             integral.min_panels, 6);
}

double estimate_node_count(const Plan& plan, int index) {
  const Table& table = plan.tables[index].table;
  if (table.body == no_index) return 0;
  return panel_points * estimate_panel_count(table.breakpoints, 0, table.min_panels, 8);
}

double estimate_row_seconds(const Plan& plan, const Program& program) {
  double seconds = program.instructions.empty() ? 0 : estimate_row_seconds(program);
  visit_integrals(program, [&](int index) { seconds += estimate_integral_seconds(plan, index); });
  return seconds;
}

double estimate_integral_seconds(const Plan& plan, int index) {
  constexpr double call_seconds = 3e-7;
  constexpr double bookkeeping_seconds = 3e-9;  // for each point
  const IntegralPlan& integral_plan = plan.integrals[index];
  const double point_count = estimate_point_count(plan, index);
  double seconds = call_seconds + estimate_row_seconds(plan, integral_plan.breakpoints) +
                   point_count * bookkeeping_seconds;
  for (const Program* program : list_point_programs(integral_plan)) {
    if (!program->instructions.empty()) seconds += point_count * estimate_row_seconds(*program);
    visit_integrals(*program, [&](int inner) {
      const bool varies = varies_by_point(plan.integrals[inner].integral, integral_plan.integral);
      seconds += (varies ? point_count : 1) * estimate_integral_seconds(plan, inner);
    });
  }
  for (const int search : integral_plan.integral.breakpoint_searches)
    seconds += estimate_integral_seconds(plan, search);
  return seconds;
}

double estimate_table_seconds(const Plan& plan, int index) {
  return estimate_node_count(plan, index) * estimate_row_seconds(plan, plan.tables[index].body);
}

// The times were measured on an H100, with benchmarks/gpu_integrals.py.
double estimate_integral_latency_seconds(const Plan& plan, int index) {
  constexpr double launch_seconds = 20e-6;
  constexpr double quadrature_seconds = 30e-6;
  constexpr double search_seconds = 130e-6;  // one GPU thread runs the whole search
  constexpr double output_seconds = 0.3e-6;
  std::set<int> indices;
  collect_nested_integrals(plan, index, indices);
  double seconds = launch_seconds;
  for (const int inner : indices) {
    const IntegralPlan& integral_plan = plan.integrals[inner];
    seconds += (integral_plan.integral.search ? search_seconds : quadrature_seconds) +
               output_seconds * count_integral_outputs(integral_plan);
  }
  return seconds;
}

bool is_integral_faster_on_gpu(const Plan& plan, int index, double row_count) {
  constexpr double host_thread_count = 8;
  constexpr double block_equivalent_threads = 3;  // a row gets at most one block
  const double row_seconds = estimate_integral_seconds(plan, index);
  const double gpu_seconds = estimate_integral_latency_seconds(plan, index) +
                             row_seconds * std::max(row_count / device_cost::gpu_equivalent_threads,
                                                    1 / block_equivalent_threads);
  return gpu_seconds < row_seconds * std::ceil(row_count / host_thread_count);
}

std::size_t estimate_workspace_bytes(const Plan& plan, int index, int group_size) {
  constexpr std::size_t state_bytes = 512;
  constexpr std::size_t search_bytes = 3072;
  constexpr std::size_t spare_panel_count = 24;
  const IntegralPlan& integral_plan = plan.integrals[index];
  const Integral& integral = integral_plan.integral;
  std::size_t bytes = state_bytes + 3 * sizeof(BreakpointValue) * integral.breakpoints.size() +
                      search_bytes * (integral.search ? 1 : integral.breakpoint_searches.size());
  if (!integral.search) {
    const auto panel_count =
        static_cast<std::size_t>(estimate_point_count(plan, index)) / panel_points;
    bytes += sizeof(QuadraturePanel) * (3 * panel_count / 2 + spare_panel_count);
  }
  // The memory of a whole group costs little, and a reserve saves a second launch.
  if (group_size > 1)
    bytes = std::min(group_size, 4) * bytes + std::min(group_size, 32) * sizeof(PanelValues);
  std::size_t nested_bytes = 0;
  const auto add_nested = [&](int inner) {
    nested_bytes = std::max(nested_bytes, estimate_workspace_bytes(plan, inner, 1) + state_bytes);
  };
  visit_integrals(integral_plan.breakpoints, add_nested);
  for (const Program* program : list_point_programs(integral_plan))
    visit_integrals(*program, add_nested);
  return (bytes + group_size * nested_bytes + 15) / 16 * 16;
}

double estimate_integral_compile_seconds(const Plan& plan, int index) {
  std::set<int> indices;
  collect_nested_integrals(plan, index, indices);
  double seconds = 0.4;
  bool has_search = false;
  for (const int inner : indices) {
    const IntegralPlan& integral_plan = plan.integrals[inner];
    if (!integral_plan.integral.search) {
      seconds += 0.2;
    } else if (integral_plan.integrand.has_quadrature || !std::exchange(has_search, true)) {
      seconds += 1.2;  // for a copy of the finder
    }
    seconds += 0.0005 * static_cast<double>(integral_plan.breakpoints.instructions.size());
    for (const Program* program : list_point_programs(integral_plan)) {
      seconds += 0.0035 * program->sum_count;
      for (const Instruction& instruction : program->instructions) {
        const bool is_long = is_long_function(instruction) || instruction.opcode == OpCode::lookup;
        seconds += is_long ? 0.02 : 0.0005;
      }
    }
  }
  return seconds;
}

bool is_integral_worth_compiling(const Plan& plan, int index) {
  constexpr double max_compile_seconds = 15;
  // The driver reserves the local memory of the sums for every thread that the GPU can hold.
  constexpr int max_output_count = 1000;
  if (count_integral_outputs(plan.integrals[index]) > max_output_count) return false;
  std::set<int> indices;
  collect_nested_integrals(plan, index, indices);
  std::set<int> slots;
  std::size_t argument_count = plan.integrals[index].integral.outer_columns.size() + 2;
  for (const int inner : indices) {
    const IntegralPlan& integral_plan = plan.integrals[inner];
    for (const Program* program : {&integral_plan.breakpoints, &integral_plan.probe,
                                   &integral_plan.integrand, &integral_plan.monomial_sums}) {
      slots.insert(program->scalars.begin(), program->scalars.end());
      argument_count += 2 * program->tables.size();
    }
  }
  return argument_count + slots.size() <= cuda::max_kernel_arguments &&
         estimate_integral_compile_seconds(plan, index) <= max_compile_seconds;
}

}  // namespace femtobarn::graph
