#pragma once

// The interface of the back ends, which run a plan's programs on rows of data.

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "femtobarn/core/device.hpp"
#include "graph/backend/reduction_results.hpp"
#include "graph/ir/plan.hpp"

namespace femtobarn::graph {

class ResultCache;

/// The address of each column, by column index. A column that has not been assigned is null.
class ColumnPointers {
 public:
  ColumnPointers() = default;
  /// Sets the address of column 0.
  ColumnPointers(const double* column) : first_{column} {}

  const double* operator[](std::size_t index) const {
    if (index < first_.size()) return first_[index];
    return index - first_.size() < others_.size() ? others_[index - first_.size()] : nullptr;
  }
  const double*& operator[](std::size_t index) {
    if (index < first_.size()) return first_[index];
    others_.resize(std::max(others_.size(), index - first_.size() + 1));
    return others_[index - first_.size()];
  }
  [[nodiscard]] const double* at(std::size_t index) const { return (*this)[index]; }
  const double*& at(std::size_t index) { return (*this)[index]; }

 private:
  std::array<const double*, 16> first_{};  // quadratures create many instances, without allocating
  std::vector<const double*> others_{};
};

/// A subsample consists of the first `segment_rows` of every `stride` * `segment_rows` rows.
inline constexpr std::size_t segment_rows = 256;

/// A non-owning view of the rows of one data set. All columns are on the same device.
struct Sample {
  ColumnPointers columns{};
  std::size_t count = 0;  ///< the number of rows
  int gpu = host;
  ResultCache* cache = nullptr;  ///< if set, it belongs to exactly these rows, which never change

  /// Returns `requested_stride`, or 1 if the subsample would be too small.
  [[nodiscard]] std::size_t select_stride(std::size_t requested_stride) const {
    constexpr std::size_t min_subsample_rows = 2048;
    return count / requested_stride >= min_subsample_rows ? requested_stride : 1;
  }

  [[nodiscard]] std::size_t count_subsample_rows(std::size_t stride) const {
    const std::size_t period = stride * segment_rows;
    return count / period * segment_rows + std::min(count % period, segment_rows);
  }
};

/// The state that a program reads besides its rows.
struct ExecutionContext {
  const Plan& plan;
  const double* slots;
  const PiecewisePolynomial* tables;  ///< indexed like Plan::tables
};

/// Runs the programs of one plan on one device. A launch may be asynchronous: its results are
/// complete after wait(). Sums are reduced in a fixed order, so they are reproducible.
class Executor {
 public:
  virtual ~Executor() = default;

  /// Starts the sums of `sample_plan` over the subsample of `sample` with that `stride`. Returns
  /// the host address of the sums, which stay valid until `sample_plan` is launched again.
  virtual const double* launch_sums(const ExecutionContext& context, const SamplePlan& sample_plan,
                                    const Sample& sample, std::size_t stride) = 0;

  /// Like launch_sums, for a `sample_plan` with array reductions, which writes `results`.
  virtual void reduce_rows(const ExecutionContext& context, const SamplePlan& sample_plan,
                           const Sample& sample, std::size_t stride, ReductionResults& results) = 0;

  /// Starts the plan's row program, which writes outputs[k][row] for each row of `sample`. The
  /// outputs are on the sample's device.
  virtual void launch_rows(const ExecutionContext& context, const Sample& sample,
                           std::span<double* const> outputs) = 0;

  /// Writes outputs[k][row], the outputs of the plan's integral `index` for each of `rows`. The
  /// rows and the outputs are in host memory. The call is synchronous.
  virtual void integrate_rows(const ExecutionContext& context, int index, const Sample& rows,
                              std::span<double* const> outputs) = 0;

  /// Waits for all launches.
  virtual void wait() = 0;

  /// Discards any copy of the table `index`, whose contents have changed.
  virtual void invalidate_table(int index) = 0;
};

}  // namespace femtobarn::graph
