// Bindings of the envelope of several models.

#include <nanobind/stl/tuple.h>

#include <sstream>

#include "stats.hpp"

namespace femtobarn::python {
namespace {

using namespace stats;
using namespace nb::literals;

void bind_envelope_result(nb::module_& module) {
  nb::class_<EnvelopeAlternative>(module, "EnvelopeAlternative")
      .def(nb::init<std::string, Result, double>(), "name"_a, "result"_a, "penalty"_a)
      .def_ro("name", &EnvelopeAlternative::name)
      .def_ro("result", &EnvelopeAlternative::result)
      .def_ro("penalty", &EnvelopeAlternative::penalty)
      .def("get_penalised_nll", &EnvelopeAlternative::get_penalised_nll);
  nb::class_<EnvelopeResult>(module, "EnvelopeResult")
      .def(nb::init<bool, std::string, std::vector<EnvelopeAlternative>>(), "valid"_a, "problem"_a,
           "alternatives"_a)
      .def_ro("valid", &EnvelopeResult::valid)
      .def_ro("problem", &EnvelopeResult::problem)
      .def_ro("alternatives", &EnvelopeResult::alternatives)
      .def("get_best", &EnvelopeResult::get_best)
      .def(
          "minos",
          [](const EnvelopeResult& self, const std::string& name, double sigmas) {
            const MinosInterval ends = self.minos(name, sigmas);
            return std::tuple(ends.lower, ends.upper, ends.lower_at_limit, ends.upper_at_limit);
          },
          "name"_a, "sigmas"_a, ReleaseGil())
      .def(
          "scan",
          [](const EnvelopeResult& self, const std::string& name, const Numbers& points) {
            return self.scan(name, points);
          },
          "name"_a, "points"_a, ReleaseGil())
      .def("significance", &EnvelopeResult::significance, "name"_a, "null"_a, ReleaseGil())
      .def("format_table",
           [](const EnvelopeResult& self) { return (std::ostringstream() << self).str(); });
  module.attr("default_envelope_penalty") = default_envelope_penalty;
  module.def("fit_envelope", &fit_envelope, "likelihoods"_a, "penalty"_a, "options"_a,
             ReleaseGil());
  module.def("make_envelope", &make_envelope, "results"_a, "penalty"_a, ReleaseGil());
}

const Registration stats_envelope_registration("stats", bind_envelope_result);

}  // namespace
}  // namespace femtobarn::python
