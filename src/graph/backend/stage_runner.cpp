#include "graph/backend/stage_runner.hpp"

#include "core/dispatch.hpp"
#include "graph/backend/quadrature_cost.hpp"
#include "graph/quadrature/interpolation.hpp"

namespace femtobarn::graph {

void StageRunner::compute_integral(const ExecutionContext& context, int index,
                                   std::span<double* const> outputs) {
  const IntegralPlan& integral_plan = context.plan.integrals[index];
  if (!integral_plan.integrand.has_quadrature && !integral_plan.integral.search &&
      &select_executor(context.plan, index, 1) != &cpu_executor_)
    return executor_.integrate_rows(context, index, {.count = 1}, outputs);
  dispatch_instruction_set(cpu_executor_.instruction_set(), [&]<InstructionSet I>() {
    cpu::integrate<I>(context, integral_plan, {}, 1, outputs.data(), prepare_scratch(context));
  });
}

Sample StageRunner::compute_quadrature_points(const ExecutionContext& context, int index,
                                              const ColumnPointers& outer_columns,
                                              std::span<const int> columns) {
  return dispatch_instruction_set(cpu_executor_.instruction_set(), [&]<InstructionSet I>() {
    return cpu::list_quadrature_points<I>(context, context.plan.integrals[index], outer_columns,
                                          columns, prepare_scratch(context));
  });
}

PiecewisePolynomial StageRunner::compute_table(const ExecutionContext& context, int index) {
  const TablePlan& table_plan = context.plan.tables[index];
  const Table& table = table_plan.table;
  if (table.spline) return table.spline->differentiate(table_plan.channels);
  if (!table.elements.empty()) {
    std::vector<double> values;
    values.reserve(table.elements.size());
    for (const int slot : table.elements) values.push_back(context.slots[slot]);
    return PiecewisePolynomial::make_array(values, table.first_index);
  }

  std::vector<BreakpointValue> breakpoints;
  breakpoints.reserve(table.breakpoints.size());
  for (const GraphBreakpoint& breakpoint : table.breakpoints) {
    breakpoints.push_back({breakpoint.breakpoint_kind, context.slots[breakpoint.position],
                           context.slots[breakpoint.scale]});
  }
  constexpr PanelGrowth coarse_growth(3.7621956910836314, 3.626860407847019);  // a step of 2
  const PanelGrowth growth =
      table.refine && table.tolerance >= 1e-3 ? coarse_growth : get_table_growth();
  const std::vector<double> edges = PanelPartitioner()(
      breakpoints[0].position, breakpoints[1].position, breakpoints, growth, table.min_panels);
  const NodeSampler sampler = [&](std::span<const double> nodes, std::span<double* const> outputs) {
    run_program(context, table_plan.body, {{nodes.data()}, nodes.size()}, nullptr, outputs.data());
  };
  const InterpolationAccuracy accuracy{
      .tolerance = table.tolerance, .relative = true, .refine = table.refine};
  return interpolate(sampler, table_plan.tabulated_count, edges, accuracy)
      .differentiate(table_plan.channels);
}

cpu::Scratch& StageRunner::prepare_scratch(const ExecutionContext& context) {
  scratch_.nested_runner = [this, &context](const Program& program, const Sample& rows,
                                            double* sums, double* const* outputs) {
    run_program(context, program, rows, sums, outputs);
  };
  return scratch_;
}

void StageRunner::run_program(const ExecutionContext& context, const Program& program, Sample rows,
                              double* sums, double* const* outputs) {
  if (!program.has_quadrature)
    return cpu_executor_.run_program(context, program, rows, sums, outputs);
  const IntegralColumns& split = integral_columns_.try_emplace(&program, program).first->second;
  integral_values_.reset(split.get_column_count() * rows.count);
  split.add_columns(rows, integral_values_.data(),
                    [&](int index, std::span<double* const> columns) {
                      select_executor(context.plan, index, rows.count)
                          .integrate_rows(context, index, rows, columns);
                    });
  cpu_executor_.run_program(context, split.get_program(), rows, sums, outputs);
}

Executor& StageRunner::select_executor(const Plan& plan, int index, std::size_t row_count) {
  const bool uses_gpu = &executor_ != &cpu_executor_ &&
                        is_integral_faster_on_gpu(plan, index, static_cast<double>(row_count));
  return uses_gpu ? executor_ : cpu_executor_;
}

}  // namespace femtobarn::graph
