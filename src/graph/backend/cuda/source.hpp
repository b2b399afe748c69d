#pragma once

// Generation of CUDA source code. The source consists only of operation names and indices: none of
// the user's names, strings or constants appears in it.

#include <functional>
#include <string>

#include "graph/backend/cuda/arguments.hpp"
#include "graph/ir/plan.hpp"

namespace femtobarn::graph::cuda {

/// The 8-byte words in a kernel's argument, which has at most 32,764 bytes.
inline constexpr std::size_t max_kernel_arguments = 4000;

/// Whether `program` fits a row kernel's argument size and shared memory, and NVRTC compiles it
/// within a few seconds.
inline bool is_worth_compiling(const Program& program) {
  constexpr std::size_t max_functions = 200;
  std::size_t value_count = program.columns.size() + 1;
  std::size_t argument_count =
      program.scalars.size() + 2 * program.tables.size() + program.columns.size();
  std::size_t function_count = program.tables.size();
  for (const Instruction& instruction : program.instructions) {
    value_count += instruction.outputs.size() + (instruction.opcode == OpCode::sum_log ? 1 : 0);
    argument_count += instruction.opcode == OpCode::store ? 1 : 0;
    function_count += instruction.opcode == OpCode::unary ? 1 : 0;
  }
  // Each value may be a factor in shared memory.
  return value_count < shared_memory_doubles && argument_count <= max_kernel_arguments &&
         function_count <= max_functions;
}

/// Returns the source of a kernel that takes RowsArguments and runs `program` on all rows.
std::string generate_rows_source(const Plan& plan, const Program& program);

/// Returns the definition of the struct `name`, a RowProgram of rows.cuh that runs `program`. If
/// the program has integrals, `format_integral` returns the statement of each, and `evaluate_row`
/// takes the further arguments `group`, `context` and `workspace` of quadrature.cuh.
std::string generate_program_struct(
    const Plan& plan, const Program& program, const std::string& name,
    const std::function<std::string(const Instruction&)>& format_integral);

}  // namespace femtobarn::graph::cuda
