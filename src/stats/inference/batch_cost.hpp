#pragma once

// Which batches a kernel fits, with how many threads, and how long a batch takes on each device.

#include <cstdint>

#include "graph/backend/device_cost_model.hpp"
#include "stats/likelihood/likelihood_graph.hpp"

namespace femtobarn::stats {

/// A data set with more rows is fitted alone, by all threads or by the whole GPU.
inline constexpr std::int64_t max_small_set_rows = 100'000;

std::size_t count_samples(const LikelihoodGraph& graph);

/// Whether a whole fit can run in a kernel.
bool is_kernel_compatible(const LikelihoodGraph& graph);

/// The seconds that one evaluation of a Hessian takes on one CPU thread. They depend only on the
/// graph, so the choices that follow from them do not depend on the rest of a batch.
struct EvaluationCost {
  /// All times are 0 if `graph` uses reverse mode.
  explicit EvaluationCost(const LikelihoodGraph& graph);

  [[nodiscard]] double get_parallel_seconds(double row_count) const {
    return stage_seconds + row_count * row_seconds;
  }
  /// Returns the most rows of a data set that a kernel fits, which is at most max_small_set_rows.
  [[nodiscard]] std::int64_t get_max_batch_rows() const;
  /// Returns the number of GPU threads that share a data set.
  [[nodiscard]] int select_group_size(double row_count) const;

  double scalar_seconds = 0;
  double stage_seconds = 0;  ///< of the quadratures and tables that do not depend on the row
  double row_seconds = 0;    ///< the mean over the samples
};

/// Returns the cost of fitting `set_count` data sets with `row_count` rows in all, without
/// transfers. `graph` must outlive the result.
graph::DeviceCostModel estimate_batch_cost(const std::shared_ptr<const LikelihoodGraph>& graph,
                                           std::size_t row_count, std::size_t set_count);

}  // namespace femtobarn::stats
