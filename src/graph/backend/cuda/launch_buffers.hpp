#pragma once

// The host memory through which a generated kernel receives its arguments and returns its results.

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "femtobarn/core/array.hpp"
#include "graph/backend/cuda/arguments.hpp"

namespace femtobarn::graph::cuda {

/// Returns pinned memory to which kernels write `count` results. Pinning takes longer than many
/// evaluations, so each thread keeps its buffer, and reuses it once all parts have been released.
inline std::shared_ptr<double> allocate_pinned_results(std::size_t count) {
  thread_local std::shared_ptr<Buffer> buffer = std::make_shared<Buffer>();
  thread_local std::size_t used_count = 0;
  if (buffer.use_count() == 1) used_count = 0;
  if ((used_count + count) * sizeof(double) > buffer->bytes()) {
    const std::size_t capacity = std::max<std::size_t>(2 * (used_count + count), 8192);
    buffer = std::make_shared<Buffer>(Buffer::pinned(capacity * sizeof(double)));
    used_count = 0;
  }
  return {buffer,
          static_cast<double*>(buffer->data()) + std::exchange(used_count, used_count + count)};
}

/// The bytes of a kernel's single parameter, a struct whose arrays the generated source sizes.
class ArgumentBuffer {
 public:
  void clear() { words_.clear(); }
  [[nodiscard]] void* data() { return words_.data(); }

  template <class T>
  void append_value(const T& value) {
    static_assert(sizeof(T) % sizeof(Size) == 0);
    words_.resize(words_.size() + sizeof(T) / sizeof(Size));
    std::memcpy(std::to_address(words_.end()) - sizeof(T) / sizeof(Size),
                static_cast<const void*>(&value), sizeof(T));
  }

  /// Appends get_argument(item) for each of `items`. An empty list gets one padding entry, because
  /// a struct cannot have an array of size 0.
  template <class Items, class GetArgument>
  void append_list(const Items& items, const GetArgument& get_argument) {
    for (const auto& item : items) append_value(get_argument(item));
    if (items.empty()) append_value(decltype(get_argument(items[0])){});
  }

 private:
  std::vector<Size> words_;
};

}  // namespace femtobarn::graph::cuda
