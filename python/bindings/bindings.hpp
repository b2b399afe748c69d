#pragma once

// The registration of bindings, and the conversion of array arguments and results.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <utility>
#include <vector>

#include "femtobarn/core/array.hpp"
#include "femtobarn/core/interrupt.hpp"

namespace nb = nanobind;

namespace femtobarn::python {

/// A global of this type adds its file's bindings to the submodule `_native.<submodule>`, so that
/// the module holds whichever engines were built.
struct Registration {
  using Bind = void (*)(nb::module_&);
  Registration(const char* submodule, Bind bind) noexcept;

  const char* submodule;
  Bind bind;
  const Registration* next;
};

/// Releases the GIL for its lifetime, and lets Ctrl-C interrupt the library's calls. Acquire no
/// mutex before constructing one: the thread that holds a mutex may need the GIL to check for
/// signals.
class GilRelease {
 public:
  GilRelease();

 private:
  nb::gil_scoped_release released_;
  InterruptScope signals_;
};

/// An argument array, on the host or on a GPU. Python's `_arrays.as_array` has made it contiguous.
template <class T>
using Input = nb::ndarray<const T, nb::c_contig>;

template <class... Traits>
int get_gpu_index(const nb::ndarray<Traits...>& array) {
  const int type = array.device_type();
  const bool is_on_gpu = type == nb::device::cuda::value || type == nb::device::cuda_managed::value;
  return is_on_gpu ? array.device_id() : host;
}

template <class T>
View<const T> view(const Input<T>& array) {
  return {array.data(), array.size(), get_gpu_index(array)};
}

/// A result array: a NumPy array, or a GpuArray if it is on a GPU. The device decides at run time,
/// so its type in the stubs is `Any`.
struct OutputArray : nb::object {
  static constexpr auto Name = nb::detail::const_name("typing.Any");
  static bool check_(nb::handle) { return true; }
  using nb::object::object;
  OutputArray(nb::object array) : nb::object(std::move(array)) {}
};

/// Transfers the ownership of `buffer` to Python, without a copy.
OutputArray to_python(Buffer buffer, nb::dlpack::dtype dtype,
                      const std::vector<std::size_t>& shape);

/// Exposes memory that `owner` keeps alive, without a copy.
OutputArray to_python(void* data, int gpu, nb::handle owner, nb::dlpack::dtype dtype,
                      const std::vector<std::size_t>& shape);

/// An empty `shape` means one dimension.
template <class T>
OutputArray to_python(Array<T> array, std::vector<std::size_t> shape = {}) {
  if (shape.empty()) shape.push_back(array.size());
  return to_python(std::move(array).release(), nb::dtype<T>(), shape);
}

}  // namespace femtobarn::python
