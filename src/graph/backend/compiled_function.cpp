#include "graph/backend/compiled_function.hpp"

#include <algorithm>

#include "core/threads.hpp"
#include "graph/backend/point_sums.hpp"
#include "graph/expression/point_adaptation.hpp"
#include "graph/ir/lowering.hpp"

namespace femtobarn::graph {
namespace {

Plan make_function_plan(const CompiledFunction::Definition& definition,
                        const std::vector<Parameter>& parameters, const Values& values,
                        std::vector<double>& inputs, std::vector<OverlapInputs>& overlap_inputs) {
  Graph graph;
  Lowering lowering(graph, {}, parameters, definition.columns);
  lowering.enable_overlap_inputs();
  std::vector<NodeId> scalars(definition.scalars.size());
  std::vector<NodeId> rows(definition.rows.size());
  PointSumRewriter adapter = make_point_adapter(values);
  const auto lower = [&](const Expr& expr) { return lowering(adapter(expr)); };
  std::ranges::transform(definition.scalars, scalars.begin(), lower);
  std::ranges::transform(definition.rows, rows.begin(), lower);
  inputs = lowering.inputs();
  overlap_inputs = lowering.get_overlap_inputs();
  return make_plan(graph, scalars, rows);
}

}  // namespace

CompiledFunction::CompiledFunction(const Definition& definition,
                                   const std::vector<Parameter>& parameters, const Values& values,
                                   InstructionSet instruction_set)
    : output_count_(definition.rows.size()),
      plan_(std::make_unique<const Plan>(
          make_function_plan(definition, parameters, values, inputs_, overlap_inputs_))),
      evaluator_(*plan_, instruction_set) {
  set_values(order_values(parameters, values));
}

void CompiledFunction::set_values(std::span<const double> values) {
  std::ranges::copy(values, inputs_.begin());
  update_overlap_inputs(overlap_inputs_, inputs_, evaluator_.get_instruction_set());
  evaluator_.run(inputs_);
}

std::unique_ptr<Evaluator> CompiledFunction::make_evaluator(std::span<const double> values) const {
  std::vector<double> inputs = inputs_;
  std::ranges::copy(values, inputs.begin());
  update_overlap_inputs(overlap_inputs_, inputs, evaluator_.get_instruction_set());
  auto evaluator = std::make_unique<Evaluator>(*plan_, evaluator_.get_instruction_set());
  evaluator->run(inputs);
  return evaluator;
}

std::vector<Array<double>> CompiledFunction::operator()(std::span<const Column> columns, int gpu) {
  std::vector<Array<double>> copies(columns.size());
  Sample rows{.count = columns[0].size, .gpu = gpu};
  for (const int k : plan_->rows.columns)
    rows.columns[k] = convert_to_doubles(columns[k], gpu, copies[k]);
  std::vector<Array<double>> results(output_count_);
  std::vector<double*> outputs;
  for (Array<double>& result : results) {
    result.reset(rows.count, gpu);
    if (gpu == host) prefault_pages(result.data(), rows.count * sizeof(double));
    outputs.push_back(result.data());
  }
  evaluate_rows(rows, outputs);
  if (columns[0].gpu != gpu) {
    for (Array<double>& result : results) result = Array<double>(result, columns[0].gpu);
  }
  return results;
}

}  // namespace femtobarn::graph
