#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "core/gpu.hpp"
#include "femtobarn/core/gpu_diagnosis.hpp"

namespace femtobarn::python {
namespace {

/// GPU memory that the library owns. Other libraries import it through DLPack.
struct GpuArray {
  nb::ndarray<nb::array_api> array;
};

OutputArray copy_to(const nb::ndarray<nb::ro, nb::c_contig>& source, int gpu) {
  Buffer buffer(source.nbytes(), gpu);
  {
    const GilRelease unlocked;
    copy_bytes(buffer.data(), gpu, source.data(), get_gpu_index(source), source.nbytes());
  }
  return to_python(std::move(buffer), source.dtype(),
                   {source.shape_ptr(), source.shape_ptr() + source.ndim()});
}

void synchronize([[maybe_unused]] int gpu) {
  if constexpr (cuda::is_built) cuda::synchronize(gpu);
}

void bind_arrays(nb::module_& module) {
  nb::class_<GpuArray>(module, "GpuArray",
                       "An array on a GPU. CuPy, PyTorch and JAX take it with from_dlpack.",
                       nb::is_weak_referenceable())
      .def_prop_ro("shape",
                   [](const GpuArray& self) {
                     nb::list shape;
                     for (std::size_t i = 0; i < self.array.ndim(); ++i)
                       shape.append(self.array.shape(i));
                     return nb::typed<nb::tuple, int, nb::ellipsis>(nb::tuple(shape));
                   })
      .def_prop_ro(
          "dtype",
          [](const GpuArray& self) -> nb::object {
            return to_python(Buffer(1, host), self.array.dtype(), {0}).attr("dtype");
          },
          nb::sig("def dtype(self) -> numpy.dtype[typing.Any]"))
      .def("__len__",
           [](const GpuArray& self) { return self.array.ndim() == 0 ? 1 : self.array.shape(0); })
      .def(
          "__reduce__",  // unpickling gives a NumPy array
          [](const GpuArray& self) {
            using Source = nb::ndarray<nb::ro, nb::c_contig>;
            return copy_to(Source(self.array), host).attr("__reduce__")();
          },
          nb::sig("def __reduce__(self) -> tuple[typing.Any, ...]"))
      .def("__dlpack_device__",
           [](const GpuArray& self) {
             return std::pair(self.array.device_type(), self.array.device_id());
           })
      .def(
          "__dlpack__",
          [](const GpuArray& self, const nb::kwargs& options) {
            // The library's work on the default stream must end before another stream reads the
            // array.
            const nb::object stream = options.get("stream", nb::none());
            if (!stream.is_none() && !stream.equal(nb::int_(1)))
              synchronize(self.array.device_id());
            return nb::cast(self.array).attr("__dlpack__")(**options);
          },
          nb::sig("def __dlpack__(self, **options: typing.Any) -> typing.Any"));
  module.def("copy_to", &copy_to, nb::arg("source"), nb::arg("gpu"));
  module.def("synchronize", &synchronize, nb::arg("gpu"), nb::call_guard<GilRelease>());
}

void bind_devices(nb::module_& module) {
  nb::class_<GpuInfo>(module, "GpuInfo")
      .def_ro("name", &GpuInfo::name)
      .def_ro("memory", &GpuInfo::memory)
      .def_ro("multiprocessors", &GpuInfo::multiprocessors)
      .def_ro("capability", &GpuInfo::capability);
  module.def("list_devices", [] {
    std::vector<std::string> names;
    for (const Device& device : devices()) names.push_back(device.name());
    return names;
  });
  module.def(
      "get_device_name", [](std::string_view name) { return Device(name).name(); },
      nb::arg("name"));
  module.def(
      "get_gpu_index", [](std::string_view name) { return Device(name).gpu(); }, nb::arg("name"));
  module.def("list_gpus", &gpus);
  module.def("explain_gpu_absence", &explain_gpu_absence);
  module.def("diagnose_gpu", &diagnose_gpu, nb::arg("gpu"), nb::call_guard<GilRelease>());
  module.def("has_cuda", &has_cuda);
  module.def("get_thread_count", &thread_count);
  module.def("set_thread_count", &set_thread_count, nb::arg("count"));
  module.def("get_version", &version);
}

const Registration core_registration("core", [](nb::module_& module) {
  bind_devices(module);
  bind_arrays(module);
});

}  // namespace

OutputArray to_python(Buffer buffer, nb::dlpack::dtype dtype,
                      const std::vector<std::size_t>& shape) {
  void* const data = buffer.data();
  const int gpu = buffer.gpu();
  const nb::capsule owner(new Buffer(std::move(buffer)),
                          [](void* owned) noexcept { delete static_cast<Buffer*>(owned); });
  return to_python(data, gpu, owner, dtype, shape);
}

OutputArray to_python(void* data, int gpu, nb::handle owner, nb::dlpack::dtype dtype,
                      const std::vector<std::size_t>& shape) {
  if (gpu == host) {
    return nb::cast(
        nb::ndarray<nb::numpy>(data, shape.size(), shape.data(), owner, nullptr, dtype));
  }
  return nb::cast(GpuArray{
      {data, shape.size(), shape.data(), owner, nullptr, dtype, nb::device::cuda::value, gpu}});
}

}  // namespace femtobarn::python
