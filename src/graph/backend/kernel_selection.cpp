#include "graph/backend/kernel_selection.hpp"

#include <algorithm>

#include "core/threads.hpp"
#include "graph/backend/cuda/fused_geometry.hpp"
#include "graph/backend/cuda/source.hpp"

namespace femtobarn::graph {
namespace {

/// A row kernel holds the columns of two rows in registers.
constexpr std::size_t max_prefetched_columns = 24;

bool fits_fused_kernel(const Program& program, const ArrayReductions& reductions) {
  constexpr double max_compile_seconds = 8;
  constexpr std::size_t max_tiles = 512;  // 1 MB of results for each block
  constexpr int max_sums = 2048;          // 64 accumulators for each thread
  std::size_t tile_count = 0;
  for (const MatrixProduct& product : reductions.products) {
    const std::size_t height = count_chunks(product.left.size(), cuda::product_tile_size);
    const std::size_t width = count_chunks(product.right.size(), cuda::product_tile_size);
    tile_count += product.is_symmetric ? height * (height + 1) / 2 : height * width;
  }
  const auto output_count = static_cast<std::size_t>(
      std::ranges::count(program.instructions, OpCode::store, &Instruction::opcode));
  const std::size_t argument_count = program.scalars.size() + 2 * program.tables.size() +
                                     program.columns.size() +
                                     (reductions.is_empty() ? output_count : 0);
  return reductions.scatters.empty() && tile_count <= max_tiles && program.sum_count <= max_sums &&
         argument_count <= cuda::max_kernel_arguments &&
         estimate_compile_seconds(KernelKind::fused, program) <= max_compile_seconds;
}

}  // namespace

KernelKind select_kernel_kind(const Program& program, const ArrayReductions& reductions) {
  const bool fits_row_kernel = reductions.is_empty() && cuda::is_worth_compiling(program);
  if (fits_row_kernel && program.columns.size() <= max_prefetched_columns) return KernelKind::rows;
  if (fits_fused_kernel(program, reductions)) return KernelKind::fused;
  return fits_row_kernel ? KernelKind::rows : KernelKind::interpreter;
}

bool is_long_function(const Instruction& instruction) {
  if (instruction.opcode != OpCode::unary)
    return instruction.opcode == OpCode::faddeeva || instruction.opcode == OpCode::scaled_erfc;
  return instruction.op != Op::reciprocal && instruction.op != Op::sqrt &&
         instruction.op != Op::floor;
}

bool has_outlined_functions(const Program& program) {
  constexpr int max_inlined_functions = 24;
  return std::ranges::count_if(program.instructions, is_long_function) > max_inlined_functions;
}

double estimate_compile_seconds(KernelKind kind, const Program& program) {
  if (kind == KernelKind::interpreter) return 0;
  double seconds = 0.07;
  if (kind == KernelKind::rows) {
    const double seconds_per_sum = program.sum_count <= cuda::max_register_sums ? 0.0045 : 0.00005;
    const auto function_count =
        std::ranges::count(program.instructions, OpCode::unary, &Instruction::opcode);
    return seconds + seconds_per_sum * program.sum_count +
           0.012 * static_cast<double>(function_count);
  }
  const double function_seconds = has_outlined_functions(program) ? 0.003 : 0.02;
  for (const Instruction& instruction : program.instructions) {
    seconds += is_long_function(instruction)          ? function_seconds
               : instruction.opcode == OpCode::lookup ? 0.04
               : instruction.opcode == OpCode::unary  ? 0.003
                                                      : 0.0005;
    seconds += 0.003 * static_cast<double>(instruction.sums.size());
  }
  return seconds;
}

}  // namespace femtobarn::graph
