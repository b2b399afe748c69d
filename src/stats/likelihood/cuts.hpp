#pragma once

// Range cuts on the rows of a table, for the host and for kernels.

#include <cstddef>

#include "core/number.hpp"
#include "femtobarn/stats/data.hpp"

namespace femtobarn::stats {

FEMTOBARN_HOST_DEVICE double read_element(const void* column, bool is_float, std::size_t row) {
  return is_float ? static_cast<const float*>(column)[row]
                  : static_cast<const double*>(column)[row];
}

/// Requires one column to lie in a union of intervals.
struct Cut {
  int column;
  int interval_end;  ///< one past the index of its last interval
  const void* data = nullptr;
  bool is_float = false;
};

/// A view of cuts, in the memory of the device that applies them.
struct Cuts {
  // The negative results of classify_row.
  static constexpr int inside = -1;
  static constexpr int outside = -2;

  const Cut* list = nullptr;
  const Interval* intervals = nullptr;
  int count = 0;
  /// The number of leading cuts that select the category. Rows of other categories may hold NaN.
  int selector_count = 0;
  int weight_cut = -1;  ///< the index of the cut on the weights; a row that fails it is invalid

  /// Returns `inside`, `outside`, or the index of a cut whose column holds an invalid value.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE int classify_row(std::size_t row) const {
    int status = inside;
    for (int k = 0, interval = 0; k < count; ++k) {
      const double value = read_element(list[k].data, list[k].is_float, row);
      bool passes = false;
      for (; interval < list[k].interval_end; ++interval)
        passes =
            passes || (value >= intervals[interval].lower && value <= intervals[interval].upper);
      if (passes) continue;
      if (k == weight_cut || std::isnan(value)) return k;
      if (k < selector_count) return outside;
      status = outside;
    }
    return status;
  }
};

struct CutSummary {
  static constexpr unsigned long long all_valid = ~0ULL;
  unsigned long long selected_count = 0;
  unsigned long long first_invalid = all_valid;  ///< row * count + cut, of the first invalid row
};

namespace cuda {
/// Sets flags[row] to 1 for a selected row and to 0 for any other, on the GPU of the columns.
/// `cuts` are in host memory.
CutSummary apply_cuts(const Cuts& cuts, std::size_t row_count, int gpu, unsigned char* flags);
/// Copies the rows of `source` whose flag is 1 to `destination`, on the same GPU.
void compact_column(const Column& source, const unsigned char* flags, double* destination);
}  // namespace cuda

}  // namespace femtobarn::stats
