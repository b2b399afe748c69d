#include "graph/backend/cuda/source.hpp"

#include <algorithm>
#include <map>
#include <sstream>

#include "core/error_message.hpp"
#include "graph/backend/cuda/arguments.hpp"
#include "graph/backend/cuda/instruction_source.hpp"

namespace femtobarn::graph::cuda {
namespace {

class ProgramWriter {
 public:
  using IntegralFormatter = std::function<std::string(const Instruction&)>;

  explicit ProgramWriter(const Plan& plan, IntegralFormatter format_integral = {})
      : plan_(plan), format_integral_(std::move(format_integral)) {
    source_.imbue(std::locale::classic());
  }

  /// Returns the struct `name`: for pairs.cuh if `use_pairs` is set, and otherwise for rows.cuh.
  std::string format_program(const Program& program, const std::string& name, bool use_pairs) && {
    const auto count_opcode = [&](OpCode opcode) -> std::size_t {
      return std::ranges::count(program.instructions, opcode, &Instruction::opcode);
    };
    source_ << "struct " << name << " {\n"
            << format_argument_counts(program, count_opcode(OpCode::store))
            << format_constant("sum_count", std::max(program.sum_count, 1))
            << format_constant("logarithm_count",
                               std::max<std::size_t>(count_opcode(OpCode::sum_log), 1));
    source_ << "  static __device__ __forceinline__ void evaluate_row(const double* values, const "
               "double* s, "
               "const TableView* table,\n"
               "      double* const* store, Size row, double* sum, double* product"
            << (program.has_quadrature && format_integral_
                    ? ",\n      ThreadGroup group, QuadratureContext context, Workspace workspace"
                    : "")
            << ") {\n";
    for (int r = 0; r < program.register_count; ++r) {
      source_ << "    double r" << r
              << (r < std::ssize(program.columns) ? format_indexed(" = values[", r, "]") : "")
              << ";\n";
    }
    use_pairs ? write_factors(program) : write_sums(program);
    return std::move(source_).str();
  }

 private:
  void write_sums(const Program& program) {
    for (const Instruction& instruction : program.instructions)
      write_instruction(program, instruction);
    source_ << "  }\n  static __device__ __forceinline__ void finish_sums(double* sum, double* "
               "product) {\n";
    for (int k = 0; k < std::ssize(logarithm_sums_); ++k)
      source_ << "    sum[" << logarithm_sums_[k] << "] += log(product[" << k << "]);\n";
    source_ << "  }\n};\n";
  }

  void write_factors(const Program& program) {
    std::vector<unsigned> pairs(program.sum_count);
    std::map<int, unsigned> factor_indices;  // by register, until it is overwritten
    unsigned factor_count = 0;
    const auto add_factor = [&](const std::string& value) {
      source_ << "    sum[" << factor_count << "] = " << value << ";\n";
      return factor_count++;
    };
    const auto get_factor_index = [&](int register_index) {
      if (!factor_indices.contains(register_index))
        factor_indices[register_index] = add_factor(format_operand(register_index));
      return factor_indices[register_index];
    };
    const unsigned one = add_factor("1.0");
    for (const Instruction& instruction : program.instructions) {
      if (instruction.opcode == OpCode::sum_log) {
        pairs[instruction.sums[0]] =
            one << 16 |
            add_factor("log(" + format_scaled(instruction.scalars[0], instruction.inputs[0]) + ")");
      } else if (instruction.opcode == OpCode::dot) {
        const unsigned shared_factor = get_factor_index(instruction.inputs[0]);
        for (std::size_t k = 0; k < instruction.sums.size(); ++k)
          pairs[instruction.sums[k]] =
              shared_factor << 16 | get_factor_index(instruction.inputs[k + 1]);
      } else {
        write_instruction(program, instruction);
        for (const int register_index : instruction.outputs) factor_indices.erase(register_index);
      }
    }
    source_ << "  }\n  static constexpr int factor_count = " << factor_count
            << ";\n};\n__device__ const unsigned pairs[] = {";
    for (const unsigned pair : pairs) source_ << pair << ',';
    source_ << "};\n";
  }

  void write_instruction(const Program& program, const Instruction& instruction) {
    const auto get_input = [&](std::size_t k) { return format_operand(instruction.inputs[k]); };
    source_ << "    ";
    switch (instruction.opcode) {
      case OpCode::dot:
        for (std::size_t k = 0; k < instruction.sums.size(); ++k)
          source_ << "sum[" << instruction.sums[k] << "] += " << get_input(0) << " * "
                  << get_input(k + 1) << "; ";
        break;
      case OpCode::sum_log:
        source_ << "add_logarithm(sum[" << instruction.sums[0] << "], product["
                << logarithm_sums_.size() << "], "
                << format_scaled(instruction.scalars[0], instruction.inputs[0]) << ");";
        logarithm_sums_.push_back(instruction.sums[0]);
        break;
      case OpCode::store:
        source_ << "store[" << instruction.index << "][row] = " << get_input(0) << ';';
        break;
      default:
        source_ << (instruction.opcode == OpCode::integral && format_integral_
                        ? format_integral_(instruction)
                        : format_computation(plan_, program, instruction));
    }
    source_ << '\n';
  }

  const Plan& plan_;
  IntegralFormatter format_integral_;
  std::ostringstream source_;
  std::vector<int> logarithm_sums_;  // the indices of the sums that are accumulated as products
};

}  // namespace

std::string generate_rows_source(const Plan& plan, const Program& program) {
  const bool use_pairs = program.sum_count > max_register_sums;
  return format_message(
      "#include \"graph/backend/cuda/", use_pairs ? "pairs.cuh" : "rows.cuh",
      "\"\nusing namespace femtobarn::graph;\nusing namespace femtobarn::graph::cuda;\n",
      ProgramWriter(plan).format_program(program, "Program", use_pairs),
      "extern \"C\" __global__ void __launch_bounds__(rows_block_size) kernel(const "
      "__grid_constant__ RowsArguments<Program> arguments) {\n  ",
      use_pairs ? "run_pairs_kernel(arguments, pairs)" : "run_rows_kernel(arguments)", ";\n}\n");
}

std::string generate_program_struct(
    const Plan& plan, const Program& program, const std::string& name,
    const std::function<std::string(const Instruction&)>& format_integral) {
  return ProgramWriter(plan, format_integral).format_program(program, name, false);
}

}  // namespace femtobarn::graph::cuda
