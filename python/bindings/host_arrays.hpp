#pragma once

// Array arguments and results, for functions that work in host memory only.

#include <span>

#include "bindings.hpp"

namespace femtobarn::python {

template <class T>
using HostInput = nb::ndarray<const T, nb::c_contig, nb::device::cpu>;

template <class T>
std::span<const T> span(const HostInput<T>& array) {
  return {array.data(), array.size()};
}

/// A result array that is always on the host.
struct NumpyArray : OutputArray {
  static constexpr auto Name = nb::detail::const_name("numpy.typing.NDArray[typing.Any]");
  using OutputArray::OutputArray;
  NumpyArray(OutputArray array) : OutputArray(std::move(array)) {}
};

/// Transfers a vector to Python without a copy, as a NumPy array of `Number`.
template <class T, class Number = T>
NumpyArray to_python(std::vector<T> values, Number = {}) {
  static_assert(sizeof(Number) == sizeof(T));
  auto* const owned_values = new std::vector<T>(std::move(values));
  const nb::capsule owner(owned_values,
                          [](void* owned) noexcept { delete static_cast<std::vector<T>*>(owned); });
  return to_python(owned_values->data(), host, owner, nb::dtype<Number>(), {owned_values->size()});
}

}  // namespace femtobarn::python
