// The projection of a fit onto one observable.

#include <nanobind/stl/function.h>

#include "femtobarn/stats/asymmetry.hpp"
#include "host_arrays.hpp"
#include "stats/likelihood/channels.hpp"
#include "stats_projections.hpp"

namespace femtobarn::python {
namespace {

using namespace stats;

/// The fields of PartialProjection.
using PartialProjectionFields = std::pair<std::string, decltype(PartialProjection::channels)>;
using ProjectionTransport =
    std::function<std::vector<PartialProjectionFields>(ProjectionOptionFields, Values)>;

ProjectionOptionFields to_option_fields(const ProjectionOptions& options) {
  std::map<std::string, std::vector<std::pair<double, double>>> ranges;
  for (const auto& [name, intervals] : options.ranges) {
    std::vector<std::pair<double, double>>& pairs = ranges[name];
    pairs.reserve(intervals.size());
    for (const auto [lower, upper] : intervals) pairs.emplace_back(lower, upper);
  }
  return {options.observable, options.category, options.bins, options.part,
          options.edges,      ranges,           options.band, options.has_round_width};
}

template <auto field, class Record>
NumpyArray copy_array_field(const Record& record) {
  return to_python(record.*field);
}

/// Converts each of `items` by `convert`.
template <class Item, class Convert>
auto convert_terms(const std::vector<Item>& items, const Convert& convert) {
  std::vector<decltype(convert(items[0]))> converted;
  converted.reserve(items.size());
  for (const Item& item : items) converted.push_back(convert(item));
  return converted;
}

/// Returns the ProjectionComponent::branch of each channel of `model`.
std::vector<std::vector<double>> list_branches(const Shape& model) {
  std::vector<std::vector<double>> branches;
  for (const Channel& channel : split_channels(model)) {
    std::vector<double>& branch = branches.emplace_back();
    for (const auto& [selector, interval] : channel.selectors) branch.push_back(interval.lower);
  }
  return branches;
}

PartitionProjector to_partition_projector(const std::optional<ProjectionTransport>& transport) {
  if (!transport) return {};
  return [&call = *transport](const ProjectionOptions& request, const Values& values) {
    std::vector<PartialProjection> partials;
    for (auto& [observable, channels] : call(to_option_fields(request), values))
      partials.push_back({std::move(observable), std::move(channels)});
    return partials;
  };
}

void bind_asymmetries(nb::module_& module) {
  using Terms = std::vector<ProjectionOptionFields>;
  nb::class_<Asymmetry>(module, "Asymmetry")
      .def_ro("observable", &Asymmetry::observable)
      .def_prop_ro("edges", copy_array_field<&Asymmetry::edges, Asymmetry>)
      .def_ro("is_fitted", &Asymmetry::is_fitted)
      .def_prop_ro("values", copy_array_field<&Asymmetry::values, Asymmetry>)
      .def_prop_ro("lower_errors", copy_array_field<&Asymmetry::lower_errors, Asymmetry>)
      .def_prop_ro("upper_errors", copy_array_field<&Asymmetry::upper_errors, Asymmetry>)
      .def_prop_ro("grid", copy_array_field<&Asymmetry::grid, Asymmetry>)
      .def_prop_ro("curve", copy_array_field<&Asymmetry::curve, Asymmetry>)
      .def_prop_ro("expected", copy_array_field<&Asymmetry::expected, Asymmetry>)
      .def_prop_ro("curve_errors", copy_array_field<&Asymmetry::curve_errors, Asymmetry>)
      .def_prop_ro("pulls", copy_array_field<&Asymmetry::pulls, Asymmetry>)
      .def_ro("is_blinded", &Asymmetry::is_blinded);
  module.def(
      "split_by_sign",
      [](const ProjectionOptionFields& options, const std::vector<std::string>& tags) {
        const AsymmetrySamples samples = split_by_sign(to_projection_options(options), tags);
        return std::pair(convert_terms(samples.positive, to_option_fields),
                         convert_terms(samples.negative, to_option_fields));
      },
      nb::arg("options"), nb::arg("tags"));
  module.def(
      "project_asymmetry",
      [](const Result& result, const Terms& positive, const Terms& negative,
         const std::optional<ProjectionTransport>& transport) {
        return project_asymmetry(result,
                                 {convert_terms(positive, to_projection_options),
                                  convert_terms(negative, to_projection_options)},
                                 to_partition_projector(transport));
      },
      nb::arg("result"), nb::arg("positive"), nb::arg("negative"), nb::arg("transport").none(),
      ReleaseGil());
}

void bind_projections(nb::module_& module) {
  nb::class_<ProjectionComponent>(module, "ProjectionComponent")
      .def_ro("branch", &ProjectionComponent::branch)
      .def_prop_ro("curve", copy_array_field<&ProjectionComponent::curve, ProjectionComponent>)
      .def_prop_ro("expected",
                   copy_array_field<&ProjectionComponent::expected, ProjectionComponent>);
  nb::class_<Projection>(module, "Projection")
      .def_ro("observable", &Projection::observable)
      .def_prop_ro("edges", copy_array_field<&Projection::edges, Projection>)
      .def_ro("is_fitted", &Projection::is_fitted)
      .def_ro("reference_width", &Projection::reference_width)
      .def_prop_ro("bin_scales", copy_array_field<&Projection::bin_scales, Projection>)
      .def_ro("is_weighted", &Projection::is_weighted)
      .def_prop_ro("counts", copy_array_field<&Projection::counts, Projection>)
      .def_prop_ro("lower_errors", copy_array_field<&Projection::lower_errors, Projection>)
      .def_prop_ro("upper_errors", copy_array_field<&Projection::upper_errors, Projection>)
      .def_prop_ro("grid", copy_array_field<&Projection::grid, Projection>)
      .def_prop_ro("curve", copy_array_field<&Projection::curve, Projection>)
      .def_prop_ro("expected", copy_array_field<&Projection::expected, Projection>)
      .def_prop_ro("curve_errors", copy_array_field<&Projection::curve_errors, Projection>)
      .def_ro("components", &Projection::components)
      .def_prop_ro("pulls", copy_array_field<&Projection::pulls, Projection>)
      .def_ro("is_blinded", &Projection::is_blinded);
  bind_asymmetries(module);
  module.def("list_branches", &list_branches, nb::arg("model"));
  module.def(
      "project",
      [](const Result& result, const ProjectionOptionFields& fields,
         const std::optional<ProjectionTransport>& transport) {
        const ProjectionOptions options = to_projection_options(fields);
        return transport ? project(result, options, to_partition_projector(transport))
                         : project(result, options);
      },
      nb::arg("result"), nb::arg("options"), nb::arg("transport").none(), ReleaseGil());
  module.def(
      "project_partition",
      [](const Likelihood& partition, const ProjectionOptionFields& options, const Values& values) {
        PartialProjection partial =
            project_partition(partition, to_projection_options(options), values);
        return PartialProjectionFields(std::move(partial.observable), std::move(partial.channels));
      },
      nb::arg("partition"), nb::arg("options"), nb::arg("values"), ReleaseGil());
}

const Registration stats_projections_registration("stats", bind_projections);

}  // namespace

ProjectionOptions to_projection_options(const ProjectionOptionFields& fields) {
  const auto& [observable, category, bins, part, edges, ranges, band, has_round_width] = fields;
  ProjectionOptions options{observable, category, bins, part, edges, {}, band, has_round_width};
  for (const auto& [name, pairs] : ranges) {
    std::vector<Interval>& intervals = options.ranges[name];
    intervals.reserve(pairs.size());
    for (const auto& [lower, upper] : pairs) intervals.push_back({lower, upper});
  }
  return options;
}

}  // namespace femtobarn::python
