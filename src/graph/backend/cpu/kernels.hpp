#pragma once

// The CPU's vectorised kernels: an interpreter for blocks of rows that fit the L1 cache, and
// adaptive quadrature.

#include <functional>
#include <memory>
#include <vector>

#include "femtobarn/core/array.hpp"
#include "graph/backend/executor.hpp"
#include "graph/quadrature/partition.hpp"

namespace femtobarn::graph::cpu {

/// The rows from `first` up to `end`, subsampled with `stride`.
struct RowRange {
  const ColumnPointers& columns;
  std::size_t first;
  std::size_t end;
  std::size_t stride = 1;
};

/// Runs a program on `rows`: sets `sums`, and writes outputs[k][row] for each row.
using ProgramRunner = std::function<void(const Program& program, const Sample& rows, double* sums,
                                         double* const* outputs)>;

struct QuadratureScratch;

/// The scratch memory of one thread, which grows as needed.
struct Scratch {
  Array<double> registers;
  Array<double> accumulators;
  std::vector<double> scalars;
  std::vector<double*> register_pointers;

  std::shared_ptr<QuadratureScratch> quadrature;
  /// If set, a quadrature passes it the programs that contain further quadratures.
  ProgramRunner nested_runner;
  std::vector<BreakpointValue> breakpoints;
  std::vector<double> breakpoint_columns;
  std::vector<double*> breakpoint_pointers;
  std::vector<double> sums;
  Array<double> points;
  Array<double> factors;           ///< of array reductions, by segment, factor and row
  Array<double> weighted_factors;  ///< the left operand of one block of a matrix product

  /// Returns the scratch memory for the quadratures that a program calls.
  Scratch& get_nested_scratch() {
    if (!nested_) nested_ = std::make_unique<Scratch>();
    return *nested_;
  }

 private:
  std::unique_ptr<Scratch> nested_;
};

/// Runs `program` on `rows`: sets `sums`, and writes outputs[k][row] for each row.
template <InstructionSet>
void run_program(const ExecutionContext& context, const Program& program, const RowRange& rows,
                 double* sums, double* const* outputs, Scratch& scratch);

/// Writes outputs[monomial][row] for the first `row_count` rows of the outer `columns`. Afterwards
/// `scratch.breakpoints` are those of the last row.
template <InstructionSet>
void integrate(const ExecutionContext& context, const IntegralPlan& plan,
               const ColumnPointers& columns, std::size_t row_count, double* const* outputs,
               Scratch& scratch);

/// Returns the `columns` of the points of an integral with one output, in the first row of
/// `outer_columns`. They are stored in `scratch`.
template <InstructionSet>
Sample list_quadrature_points(const ExecutionContext& context, const IntegralPlan& plan,
                              const ColumnPointers& outer_columns, std::span<const int> columns,
                              Scratch& scratch);

/// The distance between the factors of one segment, in doubles. The extra cache line keeps them
/// from competing for the same cache sets.
inline constexpr std::size_t factor_pitch = segment_rows + 8;

/// A matrix product is computed in square blocks of this size, whose operands fit an L2 cache.
inline constexpr std::size_t product_block_size = 96;

/// Adds one segment to the block of the row-major `matrix` that starts at (`first_left`,
/// `first_right`). `factors` has `row_count` rows, followed by zeros up to a multiple of 8.
template <InstructionSet>
void add_product_block(const MatrixProduct& product, std::size_t first_left,
                       std::size_t first_right, const double* factors, std::size_t row_count,
                       double* matrix, Scratch& scratch);

}  // namespace femtobarn::graph::cpu
