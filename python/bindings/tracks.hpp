#pragma once

// The argument and result conversions of the track bindings.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/variant.h>

#include "bindings.hpp"
#include "femtobarn/tracks/fit.hpp"
#include "host_arrays.hpp"

namespace femtobarn::python {

template <class T>
using OptionalInput = std::optional<Input<T>>;

template <class Real>
using ScalarOrInput = std::variant<double, Input<Real>>;

/// Returns an empty view for None.
template <class T>
View<const T> view_optional(const OptionalInput<T>& array) {
  return array ? view(*array) : View<const T>();
}

template <class Real>
tracks::ScalarOrArray<Real> view_scalar_or_array(const ScalarOrInput<Real>& value) {
  if (const double* scalar = std::get_if<double>(&value)) return *scalar;
  return view(std::get<Input<Real>>(value));
}

/// Transfers `array` to Python with the shape (n, width).
template <class T>
OutputArray to_python_rows(Array<T> array, std::size_t width) {
  const std::size_t row_count = array.size() / width;
  return to_python(std::move(array), {row_count, width});
}

template <class Function>
auto call_without_gil(const Function& function) {
  const GilRelease unlocked;
  return function();
}

}  // namespace femtobarn::python
