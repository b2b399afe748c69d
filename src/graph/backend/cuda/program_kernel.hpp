#pragma once

#include <memory>
#include <optional>

#include "graph/backend/cuda/arguments.hpp"
#include "graph/backend/cuda/fused_layout.hpp"
#include "graph/backend/cuda/kernel.hpp"
#include "graph/backend/kernel_selection.hpp"

namespace femtobarn::graph::cuda {

/// The compiled kernel of a program on one GPU. It holds no reference to the program, and serves
/// all programs of the same structure.
class ProgramKernel {
 public:
  /// `kind` is not KernelKind::interpreter.
  ProgramKernel(KernelKind kind, const Plan& plan, const Program& program,
                const ArrayReductions& reductions, int gpu);

  /// Returns the number of doubles that a launch writes to RowsHeader::sums.
  [[nodiscard]] std::size_t get_result_size() const { return result_size_; }
  /// Returns the number of doubles that a launch on up to `row_count` rows needs at
  /// RowsHeader::partial_sums.
  [[nodiscard]] std::size_t get_workspace_size(std::size_t row_count) const {
    return count_blocks(row_count) * block_doubles_;
  }

  /// Starts the kernel on the calling thread's stream. `arguments` are the RowsArguments that begin
  /// with `header`.
  void launch(const RowsHeader& header, void* arguments) const;

  /// Copies the `totals` of a completed launch to `results`, which must have been reset.
  void unpack_results(const double* totals, const ArrayReductions& reductions,
                      ReductionResults& results) const;

 private:
  [[nodiscard]] unsigned count_blocks(std::size_t row_count) const;

  std::optional<FusedLayout> layout_;  // set for a fused kernel
  FusedGeometry geometry_;
  Kernel kernel_;
  std::size_t result_size_;
  std::size_t block_doubles_;  // the workspace of one block
  std::size_t max_block_count_;
};

/// Returns the kernel of `program` and `reductions` on the current GPU, or null if the program is
/// to be interpreted.
std::shared_ptr<const ProgramKernel> load_program_kernel(const Plan& plan, const Program& program,
                                                         const ArrayReductions& reductions,
                                                         int gpu);

}  // namespace femtobarn::graph::cuda
