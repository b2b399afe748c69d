#pragma once

// Validation and conversion of the columns that the caller passes.

#include <functional>
#include <optional>
#include <span>

#include "femtobarn/graph/columns.hpp"
#include "femtobarn/graph/expression.hpp"

namespace femtobarn::graph {

/// Views of equally long columns on one device, in their original element type.
struct InputColumns {
  /// Selects the columns `names` of `data`; an empty name selects `weights`. Throws if a column is
  /// missing, or if the columns differ in length or device.
  InputColumns(const Data& data, std::span<const std::string> names,
               const std::optional<Column>& weights = {});

  [[nodiscard]] InputColumns slice_rows(std::size_t first, std::size_t row_count) const;

  std::vector<Column> columns;
  std::size_t count = 0;  ///< the number of rows
  int gpu = host;
};

std::vector<std::string> get_names(std::span<const Observable> observables);

/// Copies `source` to the doubles at `target`, which are on `gpu` or on the host.
void copy_column(const Column& source, double* target, int gpu);

/// Returns `column` as doubles on `gpu`. If that needs a conversion or a transfer, the copy is kept
/// in `storage`.
const double* convert_to_doubles(const Column& column, int gpu, Array<double>& storage);

/// Calls visit(first_row, values) for consecutive chunks of `column`, copied to the host if needed.
void for_each_chunk(View<const double> column,
                    const std::function<void(std::size_t, std::span<const double>)>& visit);

namespace cuda {

/// Converts `count` floats on `gpu` to doubles. Defined only in a build with CUDA.
void convert_floats(const float* source, std::size_t count, int gpu, double* target);

}  // namespace cuda
}  // namespace femtobarn::graph
