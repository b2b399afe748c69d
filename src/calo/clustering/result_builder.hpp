#pragma once

#include "calo/clustering/request.hpp"

namespace femtobarn::calo {

/// The numbers of events, of their clusters, and of the cells in those clusters.
struct ResultSize {
  std::size_t events = 0, clusters = 0, cells = 0;
};

/// Concatenates the results of consecutive events in host memory. The capacity of the arrays is
/// extrapolated generously from the events so far, since pages that are never touched cost nothing.
class ResultBuilder {
 public:
  explicit ResultBuilder(const Request& request);

  /// Reserves `added` more elements, and returns the previous size. The caller fills the new part
  /// of result(), including the start offsets of its events and clusters.
  ResultSize extend(const ResultSize& added);

  [[nodiscard]] Clusters& result() { return result_; }

  /// Copies the moments of `cluster_count` clusters from `values`, whose columns have `stride`
  /// rows, to the rows from `first_row` on. Each column is copied by `copy(target, source, count)`.
  template <class Copy>
  void copy_moments(const float* values, std::size_t stride, std::size_t cluster_count,
                    std::size_t first_row, const Copy& copy) {
    std::size_t column = 0;
    for (const Moment moment : result_.moments) {
      const std::size_t width = is_per_layer(moment) ? result_.n_layers : 1;
      copy(result_.values.data() + column * result_.stride + first_row * width,
           values + column * stride, cluster_count * width);
      column += width;
    }
  }

  /// Writes the end offsets, and truncates the arrays to their used size.
  Clusters finish() &&;

 private:
  std::size_t event_count_, column_count_;
  Clusters result_;
  ResultSize size_;
};

}  // namespace femtobarn::calo
