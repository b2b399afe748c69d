#pragma once

#include <cstddef>
#include <vector>

namespace femtobarn::graph {

/// A sequence whose elements keep their addresses while others are appended. std::deque has that
/// property too, but its blocks of 512 bytes make indexing and allocation several times slower.
template <class T>
class StableVector {
 public:
  StableVector() = default;
  StableVector(const StableVector& other) {
    for (std::size_t k = 0; k < other.size_; ++k) push_back(other[k]);
  }
  StableVector(StableVector&&) noexcept = default;
  StableVector& operator=(const StableVector& other) { return *this = StableVector(other); }
  StableVector& operator=(StableVector&&) noexcept = default;
  ~StableVector() = default;

  [[nodiscard]] std::size_t size() const { return size_; }
  const T& operator[](std::size_t k) const { return blocks_[k / block_size][k % block_size]; }
  T& operator[](std::size_t k) { return blocks_[k / block_size][k % block_size]; }

  void push_back(const T& element) {
    if (size_ == blocks_.size() * block_size) blocks_.emplace_back();
    std::vector<T>& block = blocks_[size_ / block_size];
    block.reserve(block_size);
    block.push_back(element);
    ++size_;
  }
  void pop_back() { blocks_[--size_ / block_size].pop_back(); }

 private:
  static constexpr std::size_t block_size = 128;

  std::vector<std::vector<T>> blocks_;
  std::size_t size_ = 0;
};

}  // namespace femtobarn::graph
