#include "graph/ir/plan_rewriting.hpp"

#include <algorithm>
#include <utility>

namespace femtobarn::graph {

void add_row_weights(Program& program, int weight_column) {
  // The first registers are the columns, so the weight's register displaces all later ones.
  const auto weight = static_cast<int>(program.columns.size());
  program.columns.push_back(weight_column);
  const int temporary = program.register_count + 1;
  program.register_count += 2;
  int weighted_register = no_index;  // whose product with the weight is in `temporary`
  std::vector<Instruction>& instructions = program.instructions;
  for (Instruction& instruction : std::exchange(instructions, {})) {
    for (auto* operands : {&instruction.inputs, &instruction.outputs}) {
      for (int& index : *operands) index += index >= weight ? 1 : 0;
    }
    if (instruction.opcode == OpCode::sum_log) {
      instructions.push_back({.opcode = OpCode::unary,
                              .op = Op::log,
                              .inputs = instruction.inputs,
                              .outputs = {temporary},
                              .scalars = {Program::zero, instruction.scalars[0]}});
      instruction = {
          .opcode = OpCode::dot, .inputs = {weight, temporary}, .sums = instruction.sums};
      weighted_register = no_index;
    } else if (instruction.opcode == OpCode::dot) {
      const int factor = std::exchange(instruction.inputs[0], temporary);
      if (std::exchange(weighted_register, factor) != factor) {
        instructions.push_back(
            {.opcode = OpCode::multiply, .inputs = {weight, factor}, .outputs = {temporary}});
      }
    } else if (std::ranges::count(instruction.outputs, weighted_register) > 0) {
      weighted_register = no_index;
    }
    instructions.push_back(std::move(instruction));
  }
}

void coarsen_tables(Plan& plan, double tolerance) {
  for (TablePlan& table_plan : plan.tables) {
    Table& table = table_plan.table;
    if (table.body == no_index || !table.refine || table.tolerance >= tolerance) continue;
    table.tolerance = tolerance;
    for (const Instruction& instruction : table_plan.body.instructions) {
      if (instruction.opcode != OpCode::integral) continue;
      plan.integrals[instruction.index].integral.tolerance = infinity;
    }
  }
}

}  // namespace femtobarn::graph
