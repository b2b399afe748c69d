// Bindings of fits and their results.

#include <nanobind/stl/tuple.h>

#include <algorithm>
#include <sstream>

#include "host_arrays.hpp"
#include "stats.hpp"

namespace femtobarn::python {
namespace {

using namespace stats;
using namespace nb::literals;

/// The entries of `by_name` as a dict in the order of `names`, each passed through `convert`.
template <class Value, class Convert>
auto to_ordered_dict(const std::vector<std::string>& names,
                     const std::map<std::string, Value>& by_name, const Convert& convert) {
  using Converted = std::decay_t<std::invoke_result_t<Convert, const Value&>>;
  nb::typed<nb::dict, nb::str, Converted> entries;
  for (const std::string& name : names) entries[nb::cast(name)] = convert(by_name.at(name));
  return entries;
}

void bind_result(nb::module_& module) {
  nb::class_<Result>(module, "Result")
      .def_ro("valid", &Result::valid)
      .def_ro("converged", &Result::converged)
      .def_ro("at_limit", &Result::at_limit)
      .def_ro("positive_definite", &Result::positive_definite)
      .def_ro("problem", &Result::problem)
      .def_ro("nll", &Result::nll)
      .def_ro("edm", &Result::edm)
      .def_rw("events", &Result::events)
      .def_rw("excluded", &Result::excluded)
      .def_ro("excluded_by_category", &Result::excluded_by_category)
      .def_ro("is_event_count_blinded", &Result::is_event_count_blinded)
      .def_ro("is_excluded_count_blinded", &Result::is_excluded_count_blinded)
      .def_ro("weighted", &Result::weighted)
      .def_ro("evaluations", &Result::evaluations)
      .def_ro("device", &Result::device)
      .def_ro("fixed", &Result::fixed)
      .def_ro("blinded", &Result::blinded)
      .def_ro("parameters_at_limit", &Result::parameters_at_limit)
      .def_prop_ro("values",
                   [](const Result& self) {
                     return to_ordered_dict(self.names, self.values, std::identity());
                   })
      .def_prop_ro("errors",
                   [](const Result& self) {
                     return to_ordered_dict(self.names, self.errors, std::identity());
                   })
      .def_prop_ro("covariance",
                   [](const Result& self) {
                     return to_array(self.covariance, {self.names.size(), self.names.size()});
                   })
      .def("correlation",
           [](const Result& self) {
             return to_array(self.correlation(), {self.names.size(), self.names.size()});
           })
      .def(
          "evaluate_all",
          [](const Result& self, const std::vector<Expr>& functions) {
            const Estimates estimates = self.evaluate_all(functions);
            return std::tuple(to_array(estimates.values), to_array(estimates.errors),
                              to_array(estimates.covariance, {functions.size(), functions.size()}));
          },
          "functions"_a)
      .def(
          "copy_with_likelihood",
          [](Result self, const Likelihood& likelihood) {
            if (!std::ranges::equal(self.names, likelihood.parameters(), {}, {}, &Parameter::name))
              throw ArgumentError("the result and its likelihood have different parameters");
            self.likelihood = likelihood;
            return self;
          },
          "likelihood"_a)
      .def(
          "minos",
          [](const Result& self, const std::string& name, double sigmas) {
            const MinosInterval interval = self.minos(name, sigmas);
            return std::tuple(interval.lower, interval.upper, interval.lower_at_limit,
                              interval.upper_at_limit);
          },
          "name"_a, "sigmas"_a, ReleaseGil())
      .def(
          "scan",
          [](const Result& self, const std::string& name, const Numbers& points) {
            return self.scan(name, points);
          },
          "name"_a, "points"_a, ReleaseGil())
      .def("contour", &Result::contour, "x"_a, "y"_a, "level"_a, "points"_a, "first"_a, "step"_a,
           ReleaseGil())
      .def("significance", &Result::significance, "name"_a, "null"_a, ReleaseGil())
      .def(
          "goodness_of_fit",
          [](const Result& self, int bins) {
            const auto [chi2, ndf, p_value] = self.goodness_of_fit(bins);
            return std::tuple(chi2, ndf, p_value);
          },
          "bins"_a, ReleaseGil())
      .def("format_table", [](const Result& self) { return (std::ostringstream() << self).str(); })
      .def("serialize",
           [](const Result& self) {
             std::ostringstream out;
             self.save(out);
             return out.str();
           })
      .def_static(
          "deserialize",
          [](const std::string& text) {
            std::istringstream in(text);
            return Result::load(in);
          },
          "text"_a, ReleaseGil());
}

void bind_fit(nb::module_& module) {
  nb::class_<FitOptions>(module, "FitOptions")
      .def(nb::init<Values, int, int>(), "start"_a, "retries"_a, "max_evaluations"_a);
  module.attr("default_retries") = FitOptions().retries;
  module.attr("default_max_evaluations") = FitOptions().max_evaluations;
  module.def("fit", nb::overload_cast<const Likelihood&, const FitOptions&>(&fit), "likelihood"_a,
             "options"_a, ReleaseGil());
}

const Registration stats_fits_registration("stats", [](nb::module_& module) {
  bind_result(module);
  bind_fit(module);
});

}  // namespace
}  // namespace femtobarn::python
