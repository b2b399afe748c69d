#pragma once

// A program whose integrals are computed first, for all rows, and which then reads them as columns.
// The integrals can so run in a kernel of their own, or be divided among threads row by row.

#include <functional>
#include <span>
#include <vector>

#include "graph/backend/executor.hpp"

namespace femtobarn::graph {

class IntegralColumns {
 public:
  explicit IntegralColumns(const Program& original);

  /// Returns the program without quadratures, which reads the columns of add_columns().
  [[nodiscard]] const Program& get_program() const { return program_; }
  /// Returns the number of outputs of all integrals.
  [[nodiscard]] std::size_t get_column_count() const { return column_count_; }

  /// Writes outputs[k][row] for the plan's integral `index`.
  using Integrate = std::function<void(int index, std::span<double* const> outputs)>;

  /// Calls `integrate` for each integral, and adds its outputs to the columns of `rows`. They are
  /// stored consecutively in `memory`, which has get_column_count() * `rows.count` doubles.
  void add_columns(Sample& rows, double* memory, const Integrate& integrate) const;

 private:
  struct IntegralCall {
    int index;
    std::size_t output_count;
  };

  Program program_;
  std::vector<IntegralCall> calls_;
  std::size_t column_count_ = 0;  // the last of the program's columns
};

/// Returns `rows` if they are on `gpu`, and otherwise copies of their `columns` there, which it
/// appends to `storage`.
Sample copy_rows(const Sample& rows, std::span<const int> columns, int gpu,
                 std::vector<Array<double>>& storage);

}  // namespace femtobarn::graph
