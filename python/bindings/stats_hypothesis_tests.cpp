// Bindings of hypothesis tests, limits, intervals and impacts.

#include <nanobind/stl/array.h>
#include <nanobind/stl/function.h>

#include <sstream>

#include "stats.hpp"
#include "stats/inference/bin_pulls.hpp"
#include "stats_toys.hpp"

namespace femtobarn::python {
namespace {

using namespace stats;
using namespace nb::literals;

using Progress = std::optional<ProgressCallback>;

/// Binds a result of a test, with its table and the fields of TestStatistics if it has them.
template <class Answer>
auto bind_test_result(nb::module_& module, const char* name) {
  nb::class_<Answer, TestResult> answer_class(module, name);
  answer_class.def_prop_ro("table",
                           [](const Answer& self) { return (std::ostringstream() << self).str(); });
  if constexpr (std::derived_from<Answer, TestStatistics>) {
    answer_class.def_prop_ro("statistic", [](const Answer& self) { return self.statistic; })
        .def_prop_ro("signal_statistics",
                     [](const Answer& self) { return to_array(self.signal_statistics); })
        .def_prop_ro("background_statistics",
                     [](const Answer& self) { return to_array(self.background_statistics); });
  }
  return answer_class;
}

void bind_test_results(nb::module_& module) {
  nb::class_<InferenceStatus>(module, "InferenceStatus")
      .def_ro("valid", &InferenceStatus::valid)
      .def_ro("problem", &InferenceStatus::problem)
      .def_ro("notes", &InferenceStatus::notes)
      .def_ro("fit_count", &InferenceStatus::fit_count)
      .def_ro("failed_fit_count", &InferenceStatus::failed_fit_count)
      .def_ro("minimum_improvement", &InferenceStatus::minimum_improvement);
  nb::class_<TestResult, InferenceStatus>(module, "TestResult")
      .def_ro("poi", &TestResult::poi)
      .def_ro("n_toys", &TestResult::n_toys)
      .def_ro("seed", &TestResult::seed);
  bind_test_result<CLsResult>(module, "CLsResult")
      .def_ro("value", &CLsResult::value)
      .def_ro("observed", &CLsResult::observed)
      .def_ro("expected", &CLsResult::expected)
      .def_ro("clsb", &CLsResult::clsb)
      .def_ro("clb", &CLsResult::clb)
      .def_ro("error", &CLsResult::error)
      .def_ro("clsb_error", &CLsResult::clsb_error)
      .def_ro("clb_error", &CLsResult::clb_error)
      .def_ro("asimov_statistic", &CLsResult::asimov_statistic);
  nb::class_<CLsCurve>(module, "CLsCurve")
      .def_ro("values", &CLsCurve::values)
      .def_ro("observed", &CLsCurve::observed)
      .def_ro("errors", &CLsCurve::errors)
      .def_ro("expected", &CLsCurve::expected);
  bind_test_result<UpperLimit>(module, "UpperLimit")
      .def_ro("level", &UpperLimit::level)
      .def_ro("observed", &UpperLimit::observed)
      .def_ro("expected", &UpperLimit::expected)
      .def_ro("error", &UpperLimit::error)
      .def_ro("expected_errors", &UpperLimit::expected_errors)
      .def_ro("points", &UpperLimit::points)
      .def_ro("curve", &UpperLimit::curve);
  bind_test_result<Significance>(module, "Significance")
      .def_ro("observed", &Significance::observed)
      .def_ro("expected", &Significance::expected)
      .def_ro("p_value", &Significance::p_value)
      .def_ro("p_value_error", &Significance::p_value_error)
      .def_ro("expected_p_value", &Significance::expected_p_value)
      .def_ro("alternative", &Significance::alternative);
  bind_test_result<ConfidenceInterval>(module, "ConfidenceInterval")
      .def_ro("level", &ConfidenceInterval::level)
      .def_ro("value", &ConfidenceInterval::value)
      .def_ro("lower", &ConfidenceInterval::lower)
      .def_ro("upper", &ConfidenceInterval::upper)
      .def_ro("lower_error", &ConfidenceInterval::lower_error)
      .def_ro("upper_error", &ConfidenceInterval::upper_error)
      .def_ro("lower_at_limit", &ConfidenceInterval::lower_at_limit)
      .def_ro("upper_at_limit", &ConfidenceInterval::upper_at_limit)
      .def_ro("points", &ConfidenceInterval::points)
      .def_ro("p_values", &ConfidenceInterval::p_values);
}

/// `Fit` is Result or EnvelopeResult.
template <class Fit>
void bind_tests_of(nb::module_& module) {
  module.def(
      "compute_cls",
      nb::overload_cast<const Fit&, const std::string&, double, const TestOptions&>(&compute_cls),
      "result"_a, "poi"_a, "value"_a, "options"_a, ReleaseGil());
  module.def("compute_upper_limit",
             nb::overload_cast<const Fit&, const std::string&, double, const TestOptions&>(
                 &compute_upper_limit),
             "result"_a, "poi"_a, "level"_a, "options"_a, ReleaseGil());
  module.def(
      "compute_significance",
      nb::overload_cast<const Fit&, const std::string&, const TestOptions&, std::optional<double>>(
          &compute_significance),
      "result"_a, "poi"_a, "options"_a, "alternative"_a.none(), ReleaseGil());
  module.def("compute_interval",
             nb::overload_cast<const Fit&, const std::string&, double, const TestOptions&, bool>(
                 &compute_interval),
             "result"_a, "poi"_a, "level"_a, "options"_a, "physical_limits"_a, ReleaseGil());
}

void bind_test_functions(nb::module_& module) {
  nb::class_<TestOptions>(module, "TestOptions")
      .def(
          "__init__",
          [](TestOptions* self, std::optional<std::size_t> n_toys,
             std::optional<std::uint64_t> seed, const ToyRunnerHandle* runner,
             const Progress& progress) {
            new (self) TestOptions{.n_toys = n_toys,
                                   .seed = seed,
                                   .toy_runner = runner != nullptr ? runner->run : nullptr,
                                   .progress = progress.value_or(nullptr)};
          },
          "n_toys"_a.none(), "seed"_a.none(), "runner"_a.none(), "progress"_a.none())
      .def(
          "set_envelope_toy_runners",
          [](TestOptions& self,
             const std::function<ToyRunnerHandle(std::size_t, std::size_t)>& get_runner) {
            self.envelope_toy_runners = [get_runner](std::size_t fitted, std::size_t generator) {
              return get_runner(fitted, generator).run;
            };
          },
          "get_runner"_a);
  module.attr("default_interval_toys") = default_interval_toys;
  bind_tests_of<Result>(module);
  bind_tests_of<EnvelopeResult>(module);
}

void bind_impacts(nb::module_& module) {
  nb::enum_<ImpactMethod>(module, "ImpactMethod")
      .value("refit", ImpactMethod::refit)
      .value("linear", ImpactMethod::linear)
      .value("auxiliary", ImpactMethod::auxiliary);
  nb::class_<Pull>(module, "Pull")
      .def_ro("name", &Pull::name)
      .def_ro("value", &Pull::value)
      .def_ro("error", &Pull::error)
      .def_ro("nominal", &Pull::nominal)
      .def_ro("prefit_error", &Pull::prefit_error)
      .def_ro("pull", &Pull::pull)
      .def_ro("pull_error", &Pull::pull_error);
  nb::class_<Impact, Pull>(module, "Impact")
      .def_ro("up", &Impact::up)
      .def_ro("down", &Impact::down)
      .def_ro("prefit_up", &Impact::prefit_up)
      .def_ro("prefit_down", &Impact::prefit_down)
      .def_ro("linear", &Impact::linear)
      .def_ro("up_at_limit", &Impact::up_at_limit)
      .def_ro("down_at_limit", &Impact::down_at_limit);
  nb::class_<Impacts, InferenceStatus>(module, "Impacts")
      .def_ro("poi", &Impacts::poi)
      .def_ro("method", &Impacts::method)
      .def_ro("value", &Impacts::value)
      .def_ro("error", &Impacts::error)
      .def_ro("statistical_error", &Impacts::statistical_error)
      .def_ro("systematic_error", &Impacts::systematic_error)
      .def_ro("rows", &Impacts::rows)
      .def_ro("groups", &Impacts::groups)
      .def_prop_ro("table",
                   [](const Impacts& self) { return (std::ostringstream() << self).str(); });
  module.def("compute_pulls", &compute_pulls, "result"_a, "parameters"_a);
  module.def(
      "compute_impacts",
      [](const Result& result, const std::string& poi, ImpactMethod method,
         const std::vector<std::pair<std::string, NamePatterns>>& groups,
         const NamePatterns& parameters, bool prefit, const Progress& progress) {
        const ImpactOptions options{method, groups, parameters, prefit, progress.value_or(nullptr)};
        return call_without_gil([&] { return compute_impacts(result, poi, options); });
      },
      "result"_a, "poi"_a, "method"_a, "groups"_a, "parameters"_a, "prefit"_a, "progress"_a.none());
}

const Registration stats_hypothesis_tests_registration("stats", [](nb::module_& module) {
  bind_test_results(module);
  bind_test_functions(module);
  bind_impacts(module);
  module.def(
      "compute_garwood_interval",
      [](double count) {
        const auto [lower, upper] = compute_garwood_interval(count);
        return std::pair(lower, upper);
      },
      "count"_a);
});

}  // namespace
}  // namespace femtobarn::python
