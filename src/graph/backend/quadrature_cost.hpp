#pragma once

// Estimates of the time and the memory that the integrals and tables of a plan take. They depend
// only on the plan, so a choice that follows them is reproducible.

#include <array>
#include <cstddef>

#include "graph/ir/plan.hpp"

namespace femtobarn::graph {

/// Returns the programs that an integral runs on its points.
inline std::array<const Program*, 3> list_point_programs(const IntegralPlan& integral_plan) {
  return {&integral_plan.probe, &integral_plan.integrand, &integral_plan.monomial_sums};
}

/// Calls visit(index) for each integral that `program` contains directly.
void visit_integrals(const Program& program, const auto& visit) {
  if (!program.has_quadrature) return;
  for (const Instruction& instruction : program.instructions) {
    if (instruction.opcode == OpCode::integral) visit(instruction.index);
  }
}

/// Whether the integral `inner`, which is nested in `outer`, differs between the points of `outer`.
inline bool varies_by_point(const Integral& inner, const Integral& outer) {
  return inner.outer_columns.back() >= outer.point_column;
}

int count_integral_outputs(const IntegralPlan& integral_plan);

/// Returns the typical number of points at which the integral `index` evaluates its programs.
double estimate_point_count(const Plan& plan, int index);
/// Returns the typical number of nodes at which the table `index` evaluates its body.
double estimate_node_count(const Plan& plan, int index);

/// Returns the seconds that `program` takes for one row, including its integrals, on one CPU thread
/// with AVX-512.
double estimate_row_seconds(const Plan& plan, const Program& program);
/// Like estimate_row_seconds, for one row of the integral `index`.
double estimate_integral_seconds(const Plan& plan, int index);
/// Like estimate_row_seconds, for the whole table `index`.
double estimate_table_seconds(const Plan& plan, int index);

/// Returns the seconds that a GPU takes for the integral `index` however few the rows are.
double estimate_integral_latency_seconds(const Plan& plan, int index);
/// Whether a GPU computes `row_count` rows of the integral `index` faster than a typical host. The
/// thread count is ignored, because the choice changes the rounding errors of a result.
bool is_integral_faster_on_gpu(const Plan& plan, int index, double row_count);

/// Returns the Workspace that a group of `group_size` GPU threads typically needs for the integral
/// `index`, as a multiple of 16 bytes.
std::size_t estimate_workspace_bytes(const Plan& plan, int index, int group_size);

/// Returns the time that NVRTC takes for the integral `index` and all that are nested in it.
double estimate_integral_compile_seconds(const Plan& plan, int index);
/// Whether the integral `index` fits a kernel's argument, and compiles within several seconds.
bool is_integral_worth_compiling(const Plan& plan, int index);

}  // namespace femtobarn::graph
