#pragma once

// The parts of the C++ standard library that the headers of generated kernels use. NVRTC has no
// standard library, so headers.cpp.in maps the names of the standard headers to this file.

#include "core/number.hpp"

namespace std {

using size_t = decltype(sizeof(0));
using uint8_t = unsigned char;
using uint32_t = unsigned;
using uint64_t = unsigned long long;
using ::ceil, ::isinf, ::isnan, ::ldexp;

namespace numbers {
constexpr double pi = 3.141592653589793;
}  // namespace numbers

template <class T>
struct numeric_limits {
  static T infinity() { return __longlong_as_double(0x7ff0000000000000LL); }
  static T quiet_NaN() { return __longlong_as_double(0x7ff8000000000000LL); }
};

template <class T, size_t count>
struct array {
  T elements[count];

  static constexpr size_t size() { return count; }
  T* data() { return elements; }
  const T* data() const { return elements; }
  T& operator[](size_t index) { return elements[index]; }
  const T& operator[](size_t index) const { return elements[index]; }
};

/// Only host functions use it, which device code sees as declarations.
template <class T>
class vector;

template <class T>
class span {
 public:
  span(T* data, size_t size) : data_(data), size_(size) {}
  template <class Container>
  span(Container&& container) : span(container.data(), container.size()) {}

  size_t size() const { return size_; }
  T* data() const { return data_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& operator[](size_t index) const { return data_[index]; }

 private:
  T* data_;
  size_t size_;
};

/// Shell's sort, with the gaps 1, 4, 13, 40 and so on.
template <class T, class Less>
__noinline__ void sort(T* first, T* last, Less is_less) {
  const int count = last - first;
  int gap = 1;
  while (gap < count / 9) gap = 3 * gap + 1;
#pragma unroll 1
  for (; gap > 0; gap /= 3) {
#pragma unroll 1
    for (int i = gap; i < count; ++i) {
      const T item = first[i];
      int k = i;
#pragma unroll 1
      for (; k >= gap && is_less(item, first[k - gap]); k -= gap) first[k] = first[k - gap];
      first[k] = item;
    }
  }
}

template <class T>
void sort(T* first, T* last) {
  sort(first, last, [](const T& a, const T& b) { return a < b; });
}

}  // namespace std
