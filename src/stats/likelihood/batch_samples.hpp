#pragma once

// The samples of many data sets in the memory of one GPU.

#include <algorithm>

#include "graph/backend/cuda/function_arguments.hpp"
#include "stats/likelihood/event_selection.hpp"

namespace femtobarn::stats {

using graph::cuda::ColumnPointer;
using graph::cuda::RowRange;

struct BatchSamples {
  /// Creates data sets without rows.
  BatchSamples(std::size_t set_count, std::size_t sample_count, std::size_t column_count)
      : set_count(set_count),
        sample_count(sample_count),
        column_count(column_count),
        columns(sample_count * column_count),
        rows(set_count * sample_count) {}

  [[nodiscard]] std::int64_t count_rows(std::size_t set) const {
    std::int64_t count = 0;
    for (const RowRange range : std::span(rows).subspan(set * sample_count, sample_count))
      count += range.end - range.begin;
    return count;
  }

  /// Takes ownership of `values`, and makes them the graph's `column` of all samples.
  void set_shared_column(std::size_t column, Array<double> values) {
    for (std::size_t sample = 0; sample < sample_count; ++sample)
      columns[sample * column_count + column] = {values.data()};
    storage.push_back(std::move(values));
  }

  std::size_t set_count;
  std::size_t sample_count;
  std::size_t column_count;
  std::vector<ColumnPointer> columns;  ///< by sample and the graph's column; they may be null
  std::vector<RowRange> rows;          ///< by data set and sample
  std::vector<Array<double>> storage;
  /// By data set, the constraints' means; empty if they are those of the graph.
  std::vector<double> measurements;
  /// By data set, EventCounts::sample_size; empty if that is the number of rows.
  std::vector<double> sample_sizes;
};

namespace cuda {

/// Copies the rows that each of `selections` selects from each data set to `gpu`. A data set with
/// an invalid value, or with more than `max_rows` rows, gets no rows.
BatchSamples select_batch_samples(std::span<const EventSelection> selections, InputColumns data,
                                  std::span<const std::int64_t> offsets, std::int64_t max_rows,
                                  int gpu);

}  // namespace cuda
}  // namespace femtobarn::stats
