#include "graph/backend/cuda/instruction_source.hpp"

#include <algorithm>

#include "core/error_message.hpp"
#include "graph/quadrature/rules.hpp"

namespace femtobarn::graph::cuda {
namespace {

std::string format_scalar(int index) {
  return index == Program::zero  ? "0.0"
         : index == Program::one ? "1.0"
                                 : format_indexed("s[", index, "]");
}

/// Returns the statements that copy the elements of `array_name` to the instruction's outputs.
std::string format_output_copies(const Instruction& instruction, const char* array_name) {
  std::string code;
  for (std::size_t k = 0; k < instruction.outputs.size(); ++k) {
    code += ' ' + format_operand(instruction.outputs[k]) + " = " + array_name +
            format_indexed("[", k, "];");
  }
  return code;
}

}  // namespace

const char* get_function_name(Op op) {
#define FEMTOBARN_CASE(name) \
  if (op == Op::name) return #name;
  FEMTOBARN_UNARY_OPS(FEMTOBARN_CASE)
#undef FEMTOBARN_CASE
  throw_error<Error>("operation ", static_cast<int>(op), " cannot run on a GPU");
}

std::string format_indexed(const char* prefix, std::size_t index, const char* suffix) {
  return prefix + std::to_string(index) + suffix;
}

std::string format_operand(int encoded) {
  return encoded >= 0 ? format_indexed("r", encoded) : format_scalar(~encoded);
}

std::string format_scaled(int factor, int register_index) {
  return factor == Program::one ? format_operand(register_index)
                                : format_scalar(factor) + " * " + format_operand(register_index);
}

std::string format_linear(const Instruction& instruction) {
  std::string sum = instruction.scalars[0] != Program::zero || instruction.inputs.empty()
                        ? format_scalar(instruction.scalars[0])
                        : "";
  for (std::size_t k = 0; k < instruction.inputs.size(); ++k)
    sum += (sum.empty() ? "" : " + ") +
           format_scaled(instruction.scalars[k + 1], instruction.inputs[k]);
  return sum;
}

int get_table_term_count(const Plan& plan, int index) {
  const Table& table = plan.tables[index].table;
  if (table.spline) return table.spline->terms;
  return table.elements.empty() ? static_cast<int>(panel_points) : 1;
}

std::string format_computation(const Plan& plan, const Program& program,
                               const Instruction& instruction) {
  const auto get_input = [&](std::size_t k) { return format_operand(instruction.inputs[k]); };
  const auto assign = [&](const std::string& value) {
    return format_operand(instruction.outputs[0]) + " = " + value + ';';
  };
  switch (instruction.opcode) {
    case OpCode::linear:
      return assign(format_linear(instruction));
    case OpCode::multiply:
      return assign(get_input(0) + " * " + get_input(1));
    case OpCode::bilinear: {
      std::string sum = instruction.scalars[0] == Program::zero
                            ? ""
                            : format_scalar(instruction.scalars[0]) + " + ";
      for (std::size_t k = 0; k < instruction.inputs.size(); k += 2) {
        sum += (k == 0 ? "" : " + ") +
               format_scaled(instruction.scalars[k / 2 + 1], instruction.inputs[k]) + " * " +
               get_input(k + 1);
      }
      return assign(sum);
    }
    case OpCode::unary:
      return assign(std::string("fn::") + get_function_name(instruction.op) + '(' +
                    format_linear(instruction) + ')');
    case OpCode::if_less:
    case OpCode::if_equal:
      return assign(get_input(0) + (instruction.opcode == OpCode::if_less ? " < " : " == ") +
                    get_input(1) + " ? " + get_input(2) + " : " + get_input(3));
    case OpCode::faddeeva:
      return "{ const auto w = fn::faddeeva(" + get_input(0) + ", " + get_input(1) + ");" +
             format_output_copies(instruction, "w.part") + " }";
    case OpCode::scaled_erfc:
      return assign("fn::scaled_erfc(" + get_input(0) + ", " + get_input(1) + ')');
    case OpCode::lookup:
      return format_indexed("{ double c[", instruction.outputs.size(), "]; evaluate_table<") +
             std::to_string(get_table_term_count(plan, program.tables[instruction.index])) +
             format_indexed(">(table[", instruction.index, "], ") + get_input(0) + ", c);" +
             format_output_copies(instruction, "c") + " }";
    default:
      throw_error<Error>("opcode ", static_cast<int>(instruction.opcode), " cannot run on a GPU");
  }
}

std::string format_constant(const char* name, std::size_t value) {
  return std::string("  static constexpr int ") + name + format_indexed(" = ", value, ";\n");
}

std::string format_argument_counts(const Program& program, std::size_t output_count) {
  const auto format_size = [](const char* name, std::size_t size) {
    return format_constant(name, std::max<std::size_t>(size, 1));
  };
  return format_constant("used_column_count", program.columns.size()) +
         format_constant("used_table_count", program.tables.size()) +
         format_size("table_count", program.tables.size()) +
         format_size("column_count", program.columns.size()) +
         format_size("output_count", output_count) +
         format_size("scalar_count", program.scalars.size());
}

}  // namespace femtobarn::graph::cuda
