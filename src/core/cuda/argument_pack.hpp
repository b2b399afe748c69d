#pragma once

#include <cstring>
#include <ranges>
#include <vector>

#include "femtobarn/core/array.hpp"

namespace femtobarn::cuda {

/// Small arrays that go to a GPU in one allocation and one copy.
class ArgumentPack {
 public:
  /// Returns the size that `values` take in a pack.
  template <std::ranges::contiguous_range Range>
  static std::size_t count_bytes(const Range& values) {
    return (std::size(values) * sizeof(*std::data(values)) + alignment - 1) / alignment * alignment;
  }

  /// Reserves memory on `gpu` for arrays with the sizes of `ranges`.
  template <class... Ranges>
  explicit ArgumentPack(int gpu, const Ranges&... ranges)
      : memory_((count_bytes(ranges) + ...), gpu) {
    staging_.reserve(memory_.size());
  }

  /// Appends `values`, which must fit, and returns their address on the GPU, or null if they are
  /// empty. They are there after upload().
  template <std::ranges::contiguous_range Range>
  std::ranges::range_value_t<Range>* add_array(const Range& values) {
    using Value = std::ranges::range_value_t<Range>;
    if (std::empty(values)) return nullptr;
    const std::size_t offset = staging_.size();
    staging_.resize(offset + count_bytes(values));
    std::memcpy(&staging_[offset], std::data(values), std::size(values) * sizeof(Value));
    return reinterpret_cast<Value*>(memory_.data() + offset);
  }

  void upload() {
    copy_bytes(memory_.data(), memory_.gpu(), staging_.data(), host, staging_.size());
  }

 private:
  static constexpr std::size_t alignment = 16;

  Array<char> memory_;
  std::vector<char> staging_;
};

}  // namespace femtobarn::cuda
