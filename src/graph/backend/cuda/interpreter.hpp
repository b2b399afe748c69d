#pragma once

// A GPU interpreter of programs, with matrix products and scatters over rows. It needs no NVRTC,
// and has no limit on the size of a program, because its registers are in the GPU's main memory.

#include <span>
#include <vector>

#include "femtobarn/core/array.hpp"
#include "graph/backend/cuda/arguments.hpp"
#include "graph/backend/cuda/scatter.hpp"
#include "graph/backend/executor.hpp"

namespace femtobarn::graph::cuda {

/// An Instruction without pointers. Its registers, scalars and sums are in a separate list.
struct EncodedInstruction {
  OpCode opcode;
  Op op;
  int index;
  int input_count;
  int output_count;
  int term_count;  ///< of a lookup's polynomials
  /// The start of its inputs in that list. Its outputs, scalars and sums follow, in that order.
  int first_operand;
};

/// The GPU memory of an Interpreter's intermediate results, which several can share.
struct InterpreterWorkspace {
  Array<double> registers;
  Array<double> factors;
  Array<double> partial_sums;
  Array<double> partial_products;
  Array<double> totals;
  ScatterWorkspace scatter;
};

/// Runs one program on the current GPU, on the calling thread's stream. Sums are reduced in a fixed
/// order.
class Interpreter {
 public:
  /// `reductions` must outlive the interpreter. `term_counts` are those of the program's tables.
  Interpreter(const Program& program, const ArrayReductions& reductions,
              std::span<const int> term_counts, int gpu);

  struct Arguments {
    const double* slots;
    std::span<const TableView> tables;  ///< in the order of Program::tables
    const Sample& sample;
    std::size_t stride = 1;
    std::span<double* const> outputs{};  ///< of the program's stores, unless these are factors
  };

  /// Runs the program and waits for it. `results` must have been reset.
  void run(const Arguments& arguments, InterpreterWorkspace& workspace, ReductionResults& results);

 private:
  /// A matrix product is split over the rows, so that small ones too fill the GPU.
  struct DeviceProduct {
    Array<int> left;
    Array<int> right;
    unsigned split_count;
    std::size_t offset;  ///< of its splits in InterpreterWorkspace::partial_products
  };

  void upload_arguments(const Arguments& arguments, double* factors, std::size_t batch_size);
  void add_products(InterpreterWorkspace& workspace, std::size_t batch_size, std::size_t row_count);

  const Program& program_;
  const ArrayReductions& reductions_;
  int gpu_;
  Array<EncodedInstruction> instructions_;
  Array<int> operands_;
  std::vector<DeviceProduct> products_;
  std::size_t partial_product_size_ = 0;
  std::vector<Array<int>> scatter_values_;
  Array<double> scalars_;
  Array<TableView> tables_;
  Array<std::uintptr_t> addresses_;  // of the columns, and then of the outputs
};

}  // namespace femtobarn::graph::cuda
