#include "graph/backend/integral_columns.hpp"

#include <algorithm>

namespace femtobarn::graph {

IntegralColumns::IntegralColumns(const Program& original) : program_(original) {
  for (const Instruction& instruction : original.instructions) {
    if (instruction.opcode != OpCode::integral) continue;
    calls_.push_back({instruction.index, instruction.outputs.size()});
    column_count_ += instruction.outputs.size();
  }
  // The new columns take the registers after the original columns, and the others move up.
  const auto first_register = static_cast<int>(original.columns.size());
  const auto shift = static_cast<int>(column_count_);
  const int first_column = original.columns.empty() ? 0 : std::ranges::max(original.columns) + 1;
  for (int k = 0; k < shift; ++k) program_.columns.push_back(first_column + k);
  program_.register_count += shift;
  program_.has_quadrature = false;
  program_.instructions.clear();
  int column_register = first_register;
  for (Instruction instruction : original.instructions) {
    for (std::vector<int>* registers : {&instruction.inputs, &instruction.outputs}) {
      for (int& index : *registers) index += index >= first_register ? shift : 0;
    }
    if (instruction.opcode != OpCode::integral) {
      program_.instructions.push_back(std::move(instruction));
      continue;
    }
    for (const int output : instruction.outputs) {
      program_.instructions.push_back({.opcode = OpCode::linear,
                                       .inputs = {column_register++},
                                       .outputs = {output},
                                       .scalars = {Program::zero, Program::one}});
    }
  }
}

void IntegralColumns::add_columns(Sample& rows, double* memory, const Integrate& integrate) const {
  std::size_t position = program_.columns.size() - column_count_;
  std::vector<double*> outputs;
  for (const auto& [index, output_count] : calls_) {
    outputs.resize(output_count);
    for (double*& output : outputs) {
      rows.columns[program_.columns[position++]] = output = memory;
      memory += rows.count;
    }
    integrate(index, outputs);
  }
}

Sample copy_rows(const Sample& rows, std::span<const int> columns, int gpu,
                 std::vector<Array<double>>& storage) {
  if (rows.gpu == gpu) return rows;
  Sample copy{.count = rows.count, .gpu = gpu};
  double* target = storage.emplace_back(columns.size() * rows.count, gpu).data();
  for (const int column : columns) {
    copy_bytes(target, gpu, rows.columns[column], rows.gpu, rows.count * sizeof(double));
    copy.columns[column] = target;
    target += rows.count;
  }
  return copy;
}

}  // namespace femtobarn::graph
