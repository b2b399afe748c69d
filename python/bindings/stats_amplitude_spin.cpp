// Amplitude models with spin, and the numerical part of their file format.

#include <nanobind/stl/array.h>
#include <nanobind/stl/complex.h>

#include "stats.hpp"
#include "stats/amplitudes/spin/serialization.hpp"

namespace femtobarn::python {
namespace {

using namespace nb::literals;

const Registration stats_amplitude_spin_registration("stats", [](nb::module_& module) {
  using stats::Record;
  module.def(
      "list_ls_vertices",
      [](const std::string& parent, const std::string& first, const std::string& second,
         bool conserve_parity) {
        const auto vertices = amplitudes::list_ls_vertices(parent, first, second, conserve_parity);
        return std::vector<Record>(vertices.begin(), vertices.end());
      },
      "parent"_a, "first"_a, "second"_a, "conserve_parity"_a);
  module.def("list_helicities", amplitudes::list_helicities, "model"_a);
  module.def("find_redundant_parameters", amplitudes::find_redundant_parameters, "model"_a,
             ReleaseGil());
  module.def(
      "convert_decay_point",
      [](const Record& plot, int first, int second, double mass, double cosine) {
        return amplitudes::convert_decay_point(amplitudes::DalitzPlot(plot), {first, second}, mass,
                                               cosine);
      },
      "plot"_a, "first"_a, "second"_a, "mass"_a, "cosine"_a);
  module.def(
      "evaluate_serialized_line",
      [](const Record& line, double s, double max_mass) {
        return amplitudes::evaluate_serialized_line(amplitudes::LineShape(line), s, max_mass);
      },
      "line"_a, "s"_a, "max_mass"_a);
  module.def("expand_chains", amplitudes::expand_chains, "model"_a);
  module.def("format_chain_line", amplitudes::format_chain_line, "model"_a, "chain_index"_a,
             "values"_a);
});

}  // namespace
}  // namespace femtobarn::python
