// The interface to iminuit and to other minimisers.

#include <nanobind/stl/function.h>

#include "femtobarn/stats/migrad.hpp"
#include "stats.hpp"

namespace femtobarn::python {
namespace {

using namespace stats;
using namespace nb::literals;

std::vector<std::pair<double, double>> convert_to_pairs(const std::vector<Interval>& intervals) {
  std::vector<std::pair<double, double>> pairs;
  pairs.reserve(intervals.size());
  for (const auto [lower, upper] : intervals) pairs.emplace_back(lower, upper);
  return pairs;
}

const Registration stats_migrad_registration("stats", [](nb::module_& module) {
  nb::class_<MigradProblem>(module, "MigradProblem")
      .def(
          "compute_value",
          [](const MigradProblem& self, const Numbers& values) {
            return self.evaluate(values, 0).value;
          },
          "values"_a, ReleaseGil())
      .def(
          "compute_gradient",
          [](const MigradProblem& self, const Numbers& values) {
            return self.evaluate(values, 1).gradient;
          },
          "values"_a, ReleaseGil())
      .def_ro("has_gradient", &MigradProblem::has_gradient)
      .def_ro("start", &MigradProblem::start)
      .def_prop_ro("limits",
                   [](const MigradProblem& self) { return convert_to_pairs(self.limits); })
      .def_ro("errordef", &MigradProblem::errordef)
      .def_ro("tolerance", &MigradProblem::tolerance)
      .def_ro("max_calls", &MigradProblem::max_calls);
  module.def(
      "fit_with_migrad",
      [](const Likelihood& likelihood, const std::function<Numbers(MigradProblem)>& run_migrad,
         const Values& start, std::optional<int> max_evaluations) {
        return fit_with_migrad(likelihood, run_migrad, {start, max_evaluations});
      },
      "likelihood"_a, "run_migrad"_a, "start"_a, "max_evaluations"_a.none(), ReleaseGil());
  module.def(
      "get_limits",
      [](const Likelihood& likelihood, bool for_minuit) {
        return convert_to_pairs(for_minuit ? get_minuit_limits(likelihood)
                                           : get_limits(likelihood));
      },
      "likelihood"_a, "for_minuit"_a, ReleaseGil());
});

}  // namespace
}  // namespace femtobarn::python
