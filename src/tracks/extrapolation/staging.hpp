#pragma once

// The placement of a call's arrays in the memory of the device that runs it.

#include <vector>

#include "core/device_cost.hpp"
#include "femtobarn/core/array.hpp"

namespace femtobarn::tracks {

/// Owns the copies of those inputs that are in another memory space than that of `gpu`.
class InputStager {
 public:
  explicit InputStager(int gpu) : gpu_(gpu) {}

  /// Returns the elements in the memory of the device, or null if there are none.
  template <class T>
  const T* stage(View<T> values) {
    if (values.empty()) return nullptr;
    if (values.gpu() == gpu_) return values.data();
    const std::size_t bytes = values.size() * sizeof(T);
    void* const copy = copies_.emplace_back(bytes, gpu_).data();
    copy_bytes(copy, gpu_, values.data(), values.gpu(), bytes);
    return static_cast<const T*>(copy);
  }

  /// `values` must outlive the use of the result.
  template <class T>
  const T* stage(const std::vector<T>& values) {
    return stage(View<const T>(values));
  }

 private:
  int gpu_;
  std::vector<Buffer> copies_;
};

/// Moves `array` to the memory of `gpu`, unless it is there.
template <class T>
void move_to_memory(Array<T>& array, int gpu) {
  if (array.gpu() != gpu) array = Array<T>(array, gpu);
}

/// Returns the GPU, or `host`, for work of `thread_seconds` on one CPU thread, whose arrays have
/// `bytes` and are in the memory of `input_gpu`.
inline int choose_row_device(const Device& requested, int input_gpu, double thread_seconds,
                             double task_count, double bytes) {
  using namespace device_cost;
  constexpr double allocation_count = 30;
  const double gpu_seconds = estimate_column_transfer_seconds(bytes) +
                             allocation_count * gpu_allocation_seconds +
                             thread_seconds / gpu_equivalent_threads;
  const double cpu_seconds = thread_seconds / estimate_whole_task_speedup(task_count);
  return choose_device(requested, input_gpu, {cpu_seconds, gpu_seconds}).gpu();
}

}  // namespace femtobarn::tracks
