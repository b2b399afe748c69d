#include "graph/backend/cuda/fused_source.hpp"

#include <algorithm>
#include <map>
#include <sstream>

#include "graph/backend/cuda/fused_layout.hpp"
#include "graph/backend/cuda/instruction_source.hpp"
#include "graph/backend/kernel_selection.hpp"

namespace femtobarn::graph::cuda {
namespace {

/// A program with more registers than this would spill them. A column or a factor that has not been
/// read for `reload_distance` instructions is then loaded again, which frees its register
/// meanwhile.
constexpr int max_resident_values = 80;
constexpr int reload_distance = 64;

constexpr int warp_level_count = 5;  // the depth of a reduction over the lanes of a warp

class FusedSourceWriter {
 public:
  FusedSourceWriter(const Plan& plan, const Program& program, const ArrayReductions& reductions)
      : plan_(plan),
        program_(program),
        reductions_(reductions),
        layout_(program, reductions),
        registers_(program.register_count) {}

  std::string write_source() && {
    const auto output_count = static_cast<std::size_t>(
        std::ranges::count(program_.instructions, OpCode::store, &Instruction::opcode));
    source_ =
        "#include \"graph/backend/cuda/fused.cuh\"\nusing namespace femtobarn::graph;\n"
        "using namespace femtobarn::graph::cuda;\nstruct Program {\n" +
        format_argument_counts(program_, reductions_.is_empty() ? output_count : 0) +
        format_constant("factor_count", layout_.factor_count) +
        format_constant("tile_count", layout_.tiles.size()) +
        format_constant("sum_group_count", layout_.count_sum_groups()) +
        "  static constexpr FusedGeometry geometry =\n"
        "      select_fused_geometry(factor_count, __CUDA_ARCH__ / 10);\n"
        "  static constexpr int pitch = geometry.get_pitch();\n" +
        format_outlined_functions() +
        "  static __device__ __forceinline__ void evaluate_row(const double* const* column,\n"
        "      const double* s, const TableView* table, double* const* store, Size row,\n"
        "      bool has_row, double* factor, double* sum) {\n";
    write_body();
    source_ += "  }\n};\n";
    write_tile_operands();
    source_ +=
        "extern \"C\" __global__ void __launch_bounds__(Program::geometry.block_size)\n"
        "kernel(const __grid_constant__ RowsArguments<Program> arguments) {\n"
        "  run_fused_kernel(arguments, tile_operands);\n}\n";
    return std::move(source_);
  }

 private:
  struct RegisterState {
    std::string reload{};  // the code that reads the value from memory, if it is there
    int last_access = no_index;
  };

  void write_statement(const std::string& statement) { source_ += "    " + statement + '\n'; }

  /// Returns a nested `struct fn`, which hides the namespace of that name from the instructions.
  [[nodiscard]] std::string format_outlined_functions() const {
    if (!has_outlined_functions(program_)) return "";
    std::map<std::string, bool> is_long_by_name;
    for (const Instruction& instruction : program_.instructions) {
      if (instruction.opcode == OpCode::faddeeva) is_long_by_name["faddeeva"] = true;
      if (instruction.opcode == OpCode::scaled_erfc) is_long_by_name["scaled_erfc"] = true;
      if (instruction.opcode == OpCode::unary)
        is_long_by_name[get_function_name(instruction.op)] = is_long_function(instruction);
    }
    std::ostringstream code;
    for (const auto& [name, is_long] : is_long_by_name) {
      code << "    template <class... T> static __device__ "
           << (is_long ? "__noinline__" : "__forceinline__") << " auto " << name
           << "(T... x) { return femtobarn::graph::fn::" << name << "(x...); }\n";
    }
    return "  struct fn {\n" + code.str() + "  };\n";
  }

  void write_body() {
    for (int r = 0; r < program_.register_count; ++r)
      write_statement(format_indexed("double r", r, ";"));
    for (int level = 0; level < warp_level_count; ++level)
      write_statement(format_indexed("double p", level, ";"));
    if (const int position = layout_.get_position(no_index); position != no_index)
      write_statement(format_indexed("factor[", position, " * pitch] = 1.0;"));
    for (int position = 0; const Instruction& instruction : program_.instructions) {
      for (const int input : instruction.inputs) {
        if (input >= 0) load_register(input, position);
      }
      write_instruction(instruction);
      for (const int output : instruction.outputs) registers_[output] = {.last_access = position};
      ++position;
    }
    // The last group of sums is filled with zeros, a subtree at a time.
    for (int level = 0; level < warp_level_count; ++level) {
      if ((sum_count_ >> level) % 2 == 1) write_sum("0.0", level);
    }
  }

  /// Makes the register valid for the instruction at `position`. Columns are loaded on first use.
  void load_register(int index, int position) {
    RegisterState& state = registers_[index];
    if (state.last_access == no_index) {
      const std::string address = format_indexed("(column[", index, "] + row);");
      write_statement(format_operand(index) + " = __ldg" + address);
      state.reload = "__ldcg" + address;
    } else if (program_.register_count > max_resident_values && !state.reload.empty() &&
               position - state.last_access > reload_distance) {
      write_statement(format_operand(index) + " = " + state.reload);
    }
    state.last_access = position;
  }

  void write_instruction(const Instruction& instruction) {
    const auto get_input = [&](std::size_t k) { return format_operand(instruction.inputs[k]); };
    if (instruction.opcode == OpCode::dot) {
      for (std::size_t k = 1; k < instruction.inputs.size(); ++k)
        write_sum("(has_row ? " + get_input(0) + " : 0.0) * " + get_input(k));
    } else if (instruction.opcode == OpCode::sum_log) {
      write_sum("log(has_row ? " + format_scaled(instruction.scalars[0], instruction.inputs[0]) +
                " : 1.0)");
    } else if (instruction.opcode == OpCode::store) {
      write_store(instruction.index, instruction.inputs[0]);
    } else if (instruction.opcode == OpCode::unary &&
               (instruction.op == Op::reciprocal || instruction.op == Op::sqrt)) {
      write_statement(
          format_operand(instruction.outputs[0]) +
          (instruction.op == Op::sqrt ? " = compute_square_root(" : " = compute_reciprocal(") +
          format_linear(instruction) + ");");
    } else {
      write_statement(format_computation(plan_, program_, instruction));
    }
  }

  void write_store(int output, int register_index) {
    const std::string value = format_operand(register_index);
    if (reductions_.is_empty()) {
      write_statement(format_indexed("if (has_row) store[", output, "][row] = ") + value + ';');
    } else if (const int position = layout_.get_position(output); position != no_index) {
      const std::string element = format_indexed("[", position, " * pitch]");
      write_statement("factor" + element + " = " + value + ';');
      registers_[register_index].reload = "static_cast<volatile double*>(factor)" + element + ';';
    }
  }

  /// Adds `value` as the next 2^`level` sums. The variable pk holds a subtree of 2^k sums until its
  /// sibling is complete, like a digit of a binary counter.
  void write_sum(std::string value, int level = 0) {
    const int first_sum = sum_count_;
    sum_count_ += 1 << level;
    for (; level < warp_level_count && (first_sum >> level) % 2 == 1; ++level) {
      value = format_indexed("merge_sums(p", level, ", ").append(value) +
              format_indexed(", ", std::size_t{1} << level, ")");
    }
    write_statement((level == warp_level_count
                         ? format_indexed("sum[", first_sum >> warp_level_count, "] += ")
                         : format_indexed("p", level, " = ")) +
                    value + ';');
  }

  void write_tile_operands() {
    source_ += "__device__ const TileOperands tile_operands[] = {\n";
    for (const FusedLayout::Tile& tile : layout_.tiles) {
      const MatrixProduct& product = reductions_.products[tile.product];
      // A tile that extends beyond the matrix repeats its last factor.
      const auto format_factor = [&](const std::vector<int>& factors, std::size_t index) {
        return format_indexed(
            "", layout_.get_position(factors[std::min(index, factors.size() - 1)]), ",");
      };
      constexpr int half = product_tile_size / 2;
      for (int k = 0; k < half; ++k) {
        source_ += '{' + format_factor(product.left, tile.first_left + k) +
                   format_factor(product.left, tile.first_left + k + half) +
                   format_factor(product.right, tile.first_right + k) +
                   format_factor(product.right, tile.first_right + k + half) +
                   format_indexed("", layout_.get_position(product.weight), "},");
      }
      source_ += '\n';
    }
    source_ += "{}};\n";
  }

  const Plan& plan_;
  const Program& program_;
  const ArrayReductions& reductions_;
  FusedLayout layout_;
  std::vector<RegisterState> registers_;
  int sum_count_ = 0;
  std::string source_;
};

}  // namespace

std::string generate_fused_source(const Plan& plan, const Program& program,
                                  const ArrayReductions& reductions) {
  return FusedSourceWriter(plan, program, reductions).write_source();
}

}  // namespace femtobarn::graph::cuda
