#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "bindings.hpp"
#include "core/gpu.hpp"
#include "graph/backend/cuda/compiler.hpp"

namespace femtobarn::python {
namespace {

std::optional<std::string> diagnose_compiler([[maybe_unused]] int capability) {
  if constexpr (femtobarn::cuda::is_built) return graph::cuda::diagnose_compiler(capability);
  return "femtobarn was built without CUDA";
}

const Registration stats_compiler_registration("stats", [](nb::module_& module) {
  module.def("diagnose_compiler", &diagnose_compiler, nb::arg("capability"),
             nb::call_guard<GilRelease>());
});

}  // namespace
}  // namespace femtobarn::python
