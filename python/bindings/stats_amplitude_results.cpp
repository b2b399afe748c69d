// Fit fractions, minima, sample errors and the distributions behind the plots of amplitude fits.

#include <nanobind/stl/array.h>
#include <nanobind/stl/complex.h>
#include <nanobind/stl/tuple.h>

#include <sstream>

#include "femtobarn/amplitudes/distributions.hpp"
#include "femtobarn/amplitudes/minima.hpp"
#include "femtobarn/amplitudes/sample.hpp"
#include "stats.hpp"
#include "stats_projections.hpp"

namespace femtobarn::python {
namespace {

using namespace nb::literals;

void bind_fit_fractions(nb::module_& module) {
  using amplitudes::FitFractions;
  nb::class_<FitFractions>(module, "FitFractions")
      .def_ro("names", &FitFractions::names)
      .def_ro("values", &FitFractions::values)
      .def_ro("errors", &FitFractions::errors)
      .def_ro("covariance", &FitFractions::covariance)
      .def_ro("interference", &FitFractions::interference)
      .def_ro("interference_errors", &FitFractions::interference_errors)
      .def_ro("sample_errors", &FitFractions::sample_errors)
      .def_ro("asymmetries", &FitFractions::asymmetries)
      .def_ro("asymmetry_errors", &FitFractions::asymmetry_errors)
      .def_ro("draws", &FitFractions::draws)
      .def_prop_ro(
          "total",
          [](const FitFractions& self) { return std::pair(self.total.value, self.total.error); })
      .def_prop_ro("total_asymmetry",
                   [](const FitFractions& self) -> std::optional<std::pair<double, double>> {
                     if (!self.total_asymmetry) return {};
                     return std::pair(self.total_asymmetry->value, self.total_asymmetry->error);
                   })
      .def("format_table", [](const FitFractions& self) {
        std::ostringstream table;
        table << self;
        return table.str();
      });
  module.def(
      "compute_fit_fractions",
      [](const stats::Shape& model, const stats::Result* result, const stats::Values& values,
         const amplitudes::WaveGroups& groups, int draw_count, std::optional<std::uint64_t> seed,
         bool include_sample_errors) {
        const amplitudes::FitFractionOptions options{groups, draw_count, seed,
                                                     include_sample_errors};
        return result != nullptr ? compute_fit_fractions(model, *result, options)
                                 : compute_fit_fractions(model, values, options);
      },
      "model"_a, "result"_a.none(), "values"_a, "groups"_a, "draw_count"_a, "seed"_a.none(),
      "include_sample_errors"_a, ReleaseGil());
  module.def(
      "find_minima",
      [](const stats::Shape& model, const stats::Likelihood& likelihood, int start_count,
         std::optional<std::uint64_t> seed, const stats::Values& start) {
        std::vector<std::tuple<stats::Result, int, std::optional<FitFractions>>> minima;
        for (const amplitudes::LocalMinimum& minimum :
             amplitudes::find_minima(model, likelihood, {start_count, seed, start}))
          minima.emplace_back(minimum, minimum.start_count, minimum.fractions);
        return minima;
      },
      "model"_a, "likelihood"_a, "start_count"_a, "seed"_a.none(), "start"_a, ReleaseGil());
  module.def(
      "compute_sample_errors",
      [](const stats::Result& result) {
        amplitudes::SampleErrors errors = amplitudes::compute_sample_errors(result);
        return std::pair(std::move(errors.errors), std::move(errors.covariance));
      },
      "result"_a, ReleaseGil());
}

void bind_amplitude_distributions(nb::module_& module) {
  module.def(
      "project_waves",
      [](const stats::Result& result, const ProjectionOptionFields& options,
         const amplitudes::WaveGroups& groups) {
        auto [total, names, waves, background] =
            amplitudes::project_waves(result, to_projection_options(options), groups);
        return std::tuple(std::move(total), std::move(names), std::move(waves),
                          std::move(background));
      },
      "result"_a, "options"_a, "groups"_a, ReleaseGil());
  module.def(
      "compute_pulls",
      [](const stats::Result& result, const ProjectionOptionFields& options) {
        auto [observables, limits, counts, expected, pulls, histogram] =
            amplitudes::compute_pulls(result, to_projection_options(options));
        Numbers edges;
        for (const std::vector<stats::Interval>& bin : limits) {
          for (const auto [lower, upper] : bin) edges.insert(edges.end(), {lower, upper});
        }
        return std::tuple(std::move(observables), std::move(edges), std::move(counts),
                          std::move(expected), std::move(pulls), std::move(histogram.counts));
      },
      "result"_a, "options"_a, ReleaseGil());
  module.def(
      "compute_argand_curve",
      [](const stats::Shape& model, const std::vector<std::string>& waves, const Numbers& masses,
         const stats::Result* result) {
        amplitudes::ArgandCurve curve =
            amplitudes::compute_argand_curve(model, waves, masses, result);
        return std::tuple(std::move(curve.masses), std::move(curve.values),
                          std::move(curve.covariances));
      },
      "model"_a, "waves"_a, "masses"_a, "result"_a.none(), ReleaseGil());
}

const Registration stats_amplitude_results_registration("stats", [](nb::module_& module) {
  bind_fit_fractions(module);
  bind_amplitude_distributions(module);
});

}  // namespace
}  // namespace femtobarn::python
