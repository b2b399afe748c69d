#pragma once

// The memory of the adaptive algorithms, whose lists have no size that is known in advance. On the
// host a list is a std::vector. In a generated kernel it grows within a fixed range of memory.

#include <algorithm>
#include <vector>

/// Marks a function of the bookkeeping, which a kernel calls instead of inlining it.
#ifdef __CUDACC_RTC__
#define FEMTOBARN_DEVICE_NOINLINE __noinline__
#else
#define FEMTOBARN_DEVICE_NOINLINE
#endif

namespace femtobarn::graph {

#ifndef __CUDACC_RTC__

template <class T>
using ScratchList = std::vector<T>;

struct Workspace {
  template <class T>
  static ScratchList<T> make_list() {
    return {};
  }
  static constexpr bool has_overflowed() { return false; }
};

#else

template <class T>
class ScratchList;

/// A bump allocator. What a copy allocates is released when the copy goes out of scope, and the
/// original must not allocate until then.
class Workspace {
 public:
  /// `memory` is aligned to 8 bytes. An allocation that does not fit sets `*overflow_flag` to 1.
  Workspace(char* memory, std::size_t bytes, int* overflow_flag)
      : next_(memory), end_(memory + bytes), overflow_flag_(overflow_flag) {}

  /// Returns part `index` of `count` equal parts of the free memory.
  Workspace split(int index, int count) const {
    const std::size_t bytes = static_cast<unsigned>(end_ - next_) / count / 8 * 8;
    return {next_ + index * bytes, bytes, overflow_flag_};
  }

  /// Returns uninitialised memory for `count` items, or null.
  template <class T>
  T* allocate(std::size_t count) {
    static_assert(sizeof(T) % 8 == 0);
    char* const memory = next_;
    if (count * sizeof(T) > static_cast<std::size_t>(end_ - next_)) {
      report_overflow();
      return nullptr;
    }
    next_ += count * sizeof(T);
    return reinterpret_cast<T*>(memory);
  }

  /// The list refers to this object.
  template <class T>
  ScratchList<T> make_list() {
    return ScratchList<T>(*this);
  }

  /// Enlarges the allocation `data` from `capacity` to at least `min_capacity` words of 8 bytes,
  /// and keeps its contents. Returns whether that succeeded.
  __noinline__ bool reallocate(double*& data, int& capacity, int min_capacity) {
    if (reinterpret_cast<char*>(data + capacity) == next_) {
      if (allocate<double>(min_capacity - capacity) == nullptr) return false;
      capacity = min_capacity;
      return true;
    }
    const int new_capacity = math::max(min_capacity, 2 * capacity);
    double* const new_data = allocate<double>(new_capacity);
    if (new_data == nullptr) return false;
    memcpy(new_data, data, capacity * sizeof(double));
    data = new_data;
    capacity = new_capacity;
    return true;
  }

  void report_overflow() {
    has_overflowed_ = true;
    *overflow_flag_ = 1;
  }
  /// Whether an allocation from this object has failed.
  bool has_overflowed() const { return has_overflowed_; }

 private:
  char* next_;
  char* end_;
  int* overflow_flag_;
  bool has_overflowed_ = false;
};

/// The subset of std::vector that the algorithms use. If the workspace overflows, the list keeps
/// its size. New items of resize() are uninitialised.
template <class T>
class ScratchList {
 public:
  explicit ScratchList(Workspace& workspace) : workspace_(&workspace) {}

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() const { return reinterpret_cast<T*>(data_); }
  T* begin() const { return data(); }
  T* end() const { return data() + size_; }
  T& operator[](std::size_t index) const { return data()[index]; }

  void clear() { size_ = 0; }
  void reserve(int count) { ensure_capacity(count, 0); }
  void resize(int count) {
    if (ensure_capacity(count, 0)) size_ = count;
  }
  void push_back(const T item) {
    if (ensure_capacity(size_ + 1, 3)) data()[size_++] = item;
  }

 private:
  bool ensure_capacity(int count, int spare_count) {
    static_assert(sizeof(T) % 8 == 0);
    constexpr int words = sizeof(T) / 8;
    return count * words <= capacity_ ||
           workspace_->reallocate(data_, capacity_, (count + spare_count) * words);
  }

  Workspace* workspace_;
  double* data_ = nullptr;
  int size_ = 0;
  int capacity_ = 0;  // in words of 8 bytes
};

#endif

}  // namespace femtobarn::graph
