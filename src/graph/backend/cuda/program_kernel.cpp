#include "graph/backend/cuda/program_kernel.hpp"

#include <algorithm>
#include <map>

#include "core/threads.hpp"
#include "graph/backend/cuda/block_totals.hpp"
#include "graph/backend/cuda/fused_source.hpp"
#include "graph/backend/cuda/instruction_source.hpp"
#include "graph/backend/cuda/source.hpp"
#include "graph/backend/executor.hpp"

namespace femtobarn::graph::cuda {
namespace {

constexpr std::size_t max_workspace_doubles = std::size_t{12} << 20;  // 100 MB

FusedGeometry select_geometry(const std::optional<FusedLayout>& layout, int gpu) {
  if (!layout) return {rows_block_size, rows_block_size, false};
  return select_fused_geometry(layout->factor_count,
                               femtobarn::cuda::get_inventory().gpus.at(gpu).capability);
}

int count_factor_doubles(const std::optional<FusedLayout>& layout, const FusedGeometry& geometry) {
  return layout ? layout->factor_count * geometry.get_pitch() : 0;
}

/// Returns a list that is equal for two programs only if their kernels are equal. It is many times
/// faster to compute than the source.
std::vector<int> encode_structure(const Plan& plan, const Program& program,
                                  const ArrayReductions& reductions) {
  std::vector<int> code;
  code.reserve(16 * program.instructions.size());
  const auto append_numbers = [&](auto... numbers) {
    (code.push_back(static_cast<int>(numbers)), ...);
  };
  const auto append_list = [&](const std::vector<int>& list) {
    append_numbers(list.size());
    for (const int number : list) code.push_back(number);
  };
  append_numbers(program.instructions.size(), program.columns.size(), program.scalars.size(),
                 program.tables.size(), program.register_count, program.sum_count,
                 reductions.factors.size());
  for (const int table : program.tables) append_numbers(get_table_term_count(plan, table));
  for (const Instruction& instruction : program.instructions) {
    append_numbers(instruction.opcode, instruction.op, instruction.index);
    for (const std::vector<int>* list :
         {&instruction.inputs, &instruction.outputs, &instruction.scalars, &instruction.sums})
      append_list(*list);
  }
  for (const MatrixProduct& product : reductions.products) {
    append_numbers(product.weight, product.is_symmetric);
    append_list(product.left);
    append_list(product.right);
  }
  return code;
}

}  // namespace

ProgramKernel::ProgramKernel(KernelKind kind, const Plan& plan, const Program& program,
                             const ArrayReductions& reductions, int gpu)
    : layout_(kind == KernelKind::fused ? std::make_optional<FusedLayout>(program, reductions)
                                        : std::nullopt),
      geometry_(select_geometry(layout_, gpu)),
      kernel_(layout_ ? generate_fused_source(plan, program, reductions)
                      : generate_rows_source(plan, program),
              gpu,
              geometry_.uses_shared_memory
                  ? count_factor_doubles(layout_, geometry_) * static_cast<int>(sizeof(double))
                  : 0),
      result_size_(layout_ ? layout_->get_result_size(geometry_) : program.sum_count),
      block_doubles_(result_size_ +
                     (geometry_.uses_shared_memory ? 0 : count_factor_doubles(layout_, geometry_))),
      max_block_count_(kernel_.count_resident_blocks(geometry_.block_size)) {
  if (layout_ && block_doubles_ > 0) {
    max_block_count_ =
        std::clamp<std::size_t>(max_workspace_doubles / block_doubles_, 1, max_block_count_);
  }
}

unsigned ProgramKernel::count_blocks(std::size_t row_count) const {
  // A thread of a row kernel with sums takes several rows, to amortise the final reduction.
  const std::size_t rows_per_thread = !layout_ && result_size_ > 0 ? 4 : 1;
  return static_cast<unsigned>(
      std::min(max_block_count_, count_chunks(row_count, rows_per_thread * geometry_.batch_rows)));
}

void ProgramKernel::launch(const RowsHeader& header, void* arguments) const {
  const unsigned block_count =
      count_blocks(Sample{.count = header.row_count}.count_subsample_rows(header.stride));
  kernel_.launch(block_count, geometry_.block_size, arguments, cudaStreamPerThread);
  if (layout_ && result_size_ > 0)
    launch_block_totals(header.partial_sums, block_count, result_size_, header.sums);
}

void ProgramKernel::unpack_results(const double* totals, const ArrayReductions& reductions,
                                   ReductionResults& results) const {
  if (!layout_) {
    std::copy_n(totals, result_size_, results.sums.begin());
    return;
  }
  layout_->unpack_sums(totals, geometry_, results.sums.data());
  layout_->unpack_products(totals, reductions, results);
}

std::shared_ptr<const ProgramKernel> load_program_kernel(const Plan& plan, const Program& program,
                                                         const ArrayReductions& reductions,
                                                         int gpu) {
  const KernelKind kind = select_kernel_kind(program, reductions);
  if (kind == KernelKind::interpreter) return nullptr;
  // Generating the source again would take as long as several passes over a million rows.
  thread_local std::map<std::pair<int, std::vector<int>>, std::shared_ptr<const ProgramKernel>>
      kernels;
  std::shared_ptr<const ProgramKernel>& kernel =
      kernels[{gpu, encode_structure(plan, program, reductions)}];
  if (!kernel) kernel = std::make_shared<ProgramKernel>(kind, plan, program, reductions, gpu);
  return kernel;
}

}  // namespace femtobarn::graph::cuda
