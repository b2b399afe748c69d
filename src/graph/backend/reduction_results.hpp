#pragma once

// The results of the array reductions of one sample.

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "graph/ir/plan.hpp"

namespace femtobarn::graph {

/// The sums of a Scatter. Only keys that have occurred take memory.
class KeyedSums {
 public:
  /// Discards all sums, and prepares for those of `scatter`.
  void reset(const Scatter& scatter);

  /// Returns the sums of `key`, which are 0 at first. The address is valid until the next call.
  double* get_sums(std::uint64_t key) {
    int& record = key < direct_records_.size() ? direct_records_[key] : hashed_records_[key];
    if (record == 0) {
      keys_.push_back(key);
      sums_.resize(sums_.size() + width_);
      record = static_cast<int>(keys_.size());
    }
    return &sums_[(record - 1) * width_];
  }

  /// Adds `values`, one for each of Scatter::values, to the sums of `key`.
  void add_record(std::uint64_t key, std::span<const double> values);

  /// The keys, in the order of their first occurrence.
  [[nodiscard]] const std::vector<std::uint64_t>& get_keys() const { return keys_; }
  /// The sums of get_keys()[index].
  [[nodiscard]] std::span<const double> get_record(std::size_t index) const {
    return std::span(sums_).subspan(index * width_, width_);
  }

 private:
  std::size_t width_ = 0;
  std::vector<std::uint64_t> keys_;
  std::vector<double> sums_;
  // Both map a key to 1 plus its index in `keys_`, or to 0.
  std::vector<int> direct_records_;
  std::unordered_map<std::uint64_t, int> hashed_records_;
};

struct ReductionResults {
  /// Sets the sizes for `sample_plan`, and all results to 0.
  void reset(const SamplePlan& sample_plan);
  /// Adds the results of further rows.
  void add_results(const ReductionResults& other);

  std::vector<double> sums;                   ///< the program's own sums
  std::vector<std::vector<double>> products;  ///< a row-major matrix for each MatrixProduct
  std::vector<KeyedSums> scatters;
  double scale = 1;  ///< the factor that extrapolates the results of a subsample to all rows
};

}  // namespace femtobarn::graph
