#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>

#include "bindings.hpp"
#include "femtobarn/core/symmetric_eigen.hpp"

namespace femtobarn::python {
namespace {

std::pair<OutputArray, OutputArray> diagonalize_matrices(const Input<double>& matrices,
                                                         std::string_view device) {
  EigenSystems result;
  {
    const GilRelease unlocked;
    result = symmetric_eigen(view(matrices), device);
  }
  const std::size_t size = matrices.size() / 6;
  return {to_python(std::move(result.values), {size, 3}),
          to_python(std::move(result.vectors), {size, 3, 3})};
}

const Registration core_eigen_registration("core", [](nb::module_& module) {
  module.def("symmetric_eigen", &diagonalize_matrices, nb::arg("matrices"), nb::arg("device"));
});

}  // namespace
}  // namespace femtobarn::python
