// Peak finding and initial values, and the numerical steps of `femtobarn fit`.

#include <nanobind/stl/function.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/tuple.h>

#include "femtobarn/stats/initial_values.hpp"
#include "host_arrays.hpp"
#include "stats.hpp"
#include "stats/inference/initial_values/equations.hpp"
#include "stats/inference/initial_values/fit_range.hpp"
#include "stats/inference/initial_values/fitted_peaks.hpp"
#include "stats/inference/initial_values/power_series.hpp"

namespace femtobarn::python {
namespace initial_values_bindings {
namespace {

using namespace nb::literals;
using namespace stats;
using namespace stats::initial_values;

using Bounds = std::pair<double, double>;
using Floats = std::vector<double>;
using FloatArray = HostInput<double>;
using Names = std::set<std::string>;
/// The fields of a Peak, in their order.
using PeakFields = std::tuple<double, double, double, double, double>;

Interval to_interval(Bounds bounds) { return {bounds.first, bounds.second}; }
Bounds to_bounds(Interval interval) { return {interval.lower, interval.upper}; }

/// `data` is a Data or a Histogram. Of `options`, only the weights and the ranges apply.
template <class DataType>
std::vector<PeakFields> find_peak_fields(const DataType& data, const Observable& observable,
                                         const LikelihoodOptions& options, double min_significance,
                                         int max_peaks) {
  const std::optional<Column>& weights = options.weights;
  std::vector<PeakFields> fields;
  for (const auto& [position, width, sigma, event_count, significance] :
       find_peaks(data, observable, {weights, options.ranges, min_significance, max_peaks}))
    fields.emplace_back(position, width, sigma, event_count, significance);
  return fields;
}

void bind_public_functions(nb::module_& module) {
  module.def(
      "find_peaks",
      [](const Columns& data, const Observable& observable, const LikelihoodOptions& options,
         double min_significance, int max_peaks) {
        const Data columns = to_data(data);
        const GilRelease released;
        return find_peak_fields(columns, observable, options, min_significance, max_peaks);
      },
      "data"_a, "observable"_a, "options"_a, "min_significance"_a, "max_peaks"_a);
  module.def("find_histogram_peaks", &find_peak_fields<Histogram>, "histogram"_a, "observable"_a,
             "options"_a, "min_significance"_a, "max_peaks"_a, ReleaseGil());
  module.def(
      "estimate_start",
      [](const Shape& model, const Columns& data, const LikelihoodOptions& options) {
        const Data columns = to_data(data);
        const GilRelease released;
        return estimate_start(model, columns, options);
      },
      "model"_a, "data"_a, "options"_a);
  module.def(
      "estimate_binned_start",
      [](const Shape& model, const Histogram& histogram, const LikelihoodOptions& options) {
        return estimate_start(model, histogram, options);
      },
      "model"_a, "histogram"_a, "options"_a, ReleaseGil());
  module.def(
      "estimate_template_start",
      [](const std::vector<std::pair<Histogram, Expr>>& pairs, const Histogram& histogram,
         const LikelihoodOptions& options) {
        std::vector<Template> templates;
        templates.reserve(pairs.size());
        for (const auto& [simulated, yield] : pairs) templates.push_back({simulated, yield});
        return estimate_start(templates, histogram, options);
      },
      "templates"_a, "histogram"_a, "options"_a, ReleaseGil());
}

void bind_spectrum(nb::module_& module) {
  nb::class_<Spectrum>(module, "Spectrum")
      .def(
          "__init__",
          [](Spectrum* self, const FloatArray& values, const Observable& x) {
            const GilRelease released;
            const SpectrumData data = make_spectrum_data(span(values), x);
            new (self) Spectrum(data, choose_stride(data.values, data.range()));
          },
          "values"_a, "x"_a)
      .def_prop_ro("edges", [](const Spectrum& self) { return self.edges(); })
      .def_prop_ro("is_rounded", [](const Spectrum& self) { return self.grid().is_rounded(); })
      .def("get_step", &Spectrum::get_step, "position"_a)
      .def("find_spike", &Spectrum::find_spike, "shape"_a, "values"_a, "min_count"_a, ReleaseGil())
      .def(
          "count_in_bins",
          [](const Spectrum& self, const FloatArray& values) {
            const GilRelease released;
            return count_in_bins(self, span(values));
          },
          "values"_a)
      .def(
          "compute_saturated_nll",
          [](const Spectrum& self, const Floats& counts, bool is_extended) {
            return compute_saturated_nll(self, counts, is_extended);
          },
          "counts"_a, "is_extended"_a);
  nb::class_<FittedPeaks>(module, "FittedPeaks")
      .def(
          "__init__",
          [](FittedPeaks* self, const Shape& shape, const FloatArray& values,
             const Names& start_names, const Names& limit_names) {
            const GilRelease released;
            new (self) FittedPeaks(shape, span(values), {start_names, limit_names});
          },
          "shape"_a, "values"_a, "start_names"_a, "limit_names"_a)
      .def_prop_ro("spectrum", &FittedPeaks::spectrum)
      .def("make_parameters", &FittedPeaks::make_parameters, "values"_a = nb::none())
      .def("list_width_names", &FittedPeaks::list_width_names)
      .def("keeps_positions", &FittedPeaks::keeps_positions, "values"_a)
      .def("has_rounding_bias", &FittedPeaks::has_rounding_bias, "values"_a);
}

void bind_fit_range(nb::module_& module) {
  module.def(
      "find_extent", [](const FloatArray& values) { return to_bounds(find_extent(span(values))); },
      "values"_a);
  module.def(
      "align_range",
      [](const FloatArray& values, Bounds range, bool can_extend) {
        const GilRelease released;
        return to_bounds(align_range(span(values), to_interval(range), can_extend));
      },
      "values"_a, "fit_range"_a, "can_extend"_a);
  module.def(
      "find_rejected_interval",
      [](const FloatArray& values, Bounds range, const RejectionTest& find_rejected) {
        const auto interval =
            find_rejected_interval(span(values), to_interval(range), find_rejected);
        return interval ? std::optional(to_bounds(*interval)) : std::nullopt;
      },
      "values"_a, "fit_range"_a, "find_rejected"_a);
}

void bind_parameter_conversions(nb::module_& module) {
  module.def(
      "move_inside_limits",
      [](double value, Bounds limits) { return move_inside_limits(value, to_interval(limits)); },
      "value"_a, "limits"_a);
  module.def(
      "convert_to_powers",
      [](const Floats& series, Bounds range) {
        return convert_to_powers(series, to_interval(range));
      },
      "series"_a, "fit_range"_a);
  module.def(
      "convert_covariance_to_powers",
      [](const Floats& series, Bounds range, const Floats& covariance,
         const std::vector<std::size_t>& indices) {
        return convert_covariance_to_powers(series, to_interval(range), covariance, indices);
      },
      "series"_a, "fit_range"_a, "covariance"_a, "indices"_a);
}

const Registration registration("stats", [](nb::module_& module) {
  bind_public_functions(module);
  bind_spectrum(module);
  bind_fit_range(module);
  bind_parameter_conversions(module);
});

}  // namespace
}  // namespace initial_values_bindings
}  // namespace femtobarn::python
