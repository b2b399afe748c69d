#pragma once

// Allocators that assign consecutive ranges of host or GPU memory, and release them all at once.

#include <algorithm>
#include <cstddef>
#include <vector>

#include "femtobarn/core/array.hpp"

namespace femtobarn {

/// Divides one memory block into arrays. The allocator neither owns nor accesses the block.
///
/// To size a block, run the allocations once with a null block and read used_bytes().
class BumpAllocator {
 public:
  static constexpr std::size_t cache_line_bytes = 128;

  explicit BumpAllocator(void* memory = nullptr) : memory_(static_cast<std::byte*>(memory)) {}

  /// Returns an array of `count` uninitialised elements; null if `count` is 0 or the block is null.
  template <class T>
  T* allocate(std::size_t count) {
    if (count == 0) return nullptr;
    T* const array = memory_ == nullptr ? nullptr : reinterpret_cast<T*>(memory_ + used_bytes_);
    // With an odd number of cache lines, arrays of equal size map to different cache sets.
    const std::size_t line_count = (count * sizeof(T) + cache_line_bytes - 1) / cache_line_bytes;
    used_bytes_ += (line_count | 1U) * cache_line_bytes;
    return array;
  }

  /// Sets `array` to allocate<T>(count).
  template <class T>
  void allocate(T*& array, std::size_t count) {
    array = allocate<T>(count);
  }

  [[nodiscard]] std::size_t used_bytes() const { return used_bytes_; }

 private:
  std::byte* memory_;
  std::size_t used_bytes_ = 0;
};

/// A bump allocator for a total size that is not known in advance. The arena owns blocks of host
/// memory, and adds one whenever an array does not fit.
class Arena {
 public:
  /// Returns an array of `count` uninitialised elements, which is valid until reset().
  template <class T>
  T* allocate(std::size_t count) {
    const std::size_t bytes = (count * sizeof(T) + alignment - 1) / alignment * alignment;
    while (block_index_ < blocks_.size() && used_bytes_ + bytes > blocks_[block_index_].bytes()) {
      ++block_index_;
      used_bytes_ = 0;
    }
    if (block_index_ == blocks_.size()) blocks_.emplace_back(std::max(bytes, block_bytes), host);
    auto* const array = static_cast<std::byte*>(blocks_[block_index_].data()) + used_bytes_;
    used_bytes_ += bytes;
    return reinterpret_cast<T*>(array);
  }

  /// Invalidates all arrays, and retains the first blocks for reuse.
  void reset() {
    blocks_.resize(std::min(blocks_.size(), max_retained_blocks));
    block_index_ = used_bytes_ = 0;
  }

 private:
  static constexpr std::size_t alignment = 64;
  static constexpr std::size_t block_bytes = std::size_t{8} << 20;
  static constexpr std::size_t max_retained_blocks = 4;

  std::vector<Buffer> blocks_;
  std::size_t block_index_ = 0;
  std::size_t used_bytes_ = 0;  ///< of the block at `block_index_`
};

}  // namespace femtobarn
