#include "calo/clustering/result_builder.hpp"

#include <algorithm>
#include <utility>

#include "core/threads.hpp"

namespace femtobarn::calo {
namespace {

/// Reallocates `array` with `size` elements, and preserves the first `used_count`.
template <class T>
void reallocate_array(Array<T>& array, std::size_t size, std::size_t used_count) {
  Array<T> enlarged(size);
  parallel_copy(enlarged.data(), array.data(), used_count * sizeof(T));
  array = std::move(enlarged);
}

}  // namespace

ResultBuilder::ResultBuilder(const Request& request)
    : event_count_(request.event_count),
      column_count_(request.job.plan.column_count),
      result_(request.make_empty_result()) {
  result_.event_offsets.reset(event_count_ + 1);
  result_.status.reset(event_count_);
  result_.non_finite_cells.reset(event_count_);
  result_.late_cells.reset(event_count_);
  result_.cell_offsets.reset(1);
}

ResultSize ResultBuilder::extend(const ResultSize& added) {
  const ResultSize required{size_.events + added.events, size_.clusters + added.clusters,
                            size_.cells + added.cells};
  // The growth factor is capped, because the first events may be the only ones with many clusters.
  const double extrapolation =
      static_cast<double>(event_count_) / static_cast<double>(required.events);
  const double growth_factor =
      required.events == event_count_ ? 1 : std::min(1.5 * extrapolation, 16.0);
  const auto get_capacity = [&](std::size_t size) {
    return static_cast<std::size_t>(growth_factor * static_cast<double>(size));
  };
  if (required.cells > result_.cells.size()) {
    reallocate_array(result_.cells, get_capacity(required.cells), size_.cells);
    reallocate_array(result_.weights, get_capacity(required.cells), size_.cells);
  }
  if (required.clusters > result_.stride) {
    const std::size_t stride = get_capacity(required.clusters);
    const Array<float> old_values =
        std::exchange(result_.values, Array<float>(stride * column_count_));
    if (const std::size_t old_stride = std::exchange(result_.stride, stride); old_stride != 0) {
      copy_moments(old_values.data(), old_stride, size_.clusters, 0,
                   [](float* target, const float* source, std::size_t count) {
                     parallel_copy(target, source, count * sizeof(float));
                   });
    }
    reallocate_array(result_.cell_offsets, stride + 1, size_.clusters);
  }
  return std::exchange(size_, required);
}

Clusters ResultBuilder::finish() && {
  result_.event_offsets[event_count_] = static_cast<i64>(size_.clusters);
  result_.cell_offsets.reset(size_.clusters + 1);
  result_.cell_offsets[size_.clusters] = static_cast<i64>(size_.cells);
  result_.cells.reset(size_.cells);
  result_.weights.reset(size_.cells);
  return std::move(result_);
}

}  // namespace femtobarn::calo
