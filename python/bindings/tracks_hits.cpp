// The bindings of the functions that convert a table of hits to the input of a fit.

#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "femtobarn/tracks/hits.hpp"
#include "tracks.hpp"

namespace femtobarn::python {
namespace {

using namespace tracks;

/// Returns the rows, the offsets, the mask of unknown directions and the origin counts.
std::tuple<NumpyArray, NumpyArray, std::optional<NumpyArray>, OriginCounts> group_table(
    const Input<std::int64_t>& track_id, const Input<double>& position,
    const OptionalInput<double>& order, const OptionalInput<std::int64_t>& event_offsets,
    const OptionalInput<double>& time, FlightDirection direction) {
  const HitTable table{.track_id = view(track_id),
                       .position = view(position),
                       .order = view_optional(order),
                       .event_offsets = view_optional(event_offsets),
                       .time = view_optional(time),
                       .direction = direction,
                       .mark_unknown_direction = true,
                       .is_partial = true};
  Grouping result = call_without_gil([&] { return group_hits(table); });
  std::optional<NumpyArray> unknown_direction;
  if (!result.unknown_direction.empty()) {
    unknown_direction = NumpyArray(to_python(std::move(result.unknown_direction)));
  }
  return {NumpyArray(to_python(std::move(result.rows))),
          NumpyArray(to_python(std::move(result.offsets))), unknown_direction, result.origins};
}

std::pair<OutputArray, OutputArray> infer_axes(
    const Input<double>& position, const ScalarOrInput<double>& sigma_u,
    const ScalarOrInput<double>& sigma_v, const OptionalInput<double>& strip_length,
    SensorLayout layout, const Input<double>& reference_position,
    const ScalarOrInput<double>& reference_sigma_v,
    const OptionalInput<double>& reference_strip_length) {
  const LocalErrors<double> errors{.sigma_u = view_scalar_or_array(sigma_u),
                                   .sigma_v = view_scalar_or_array(sigma_v),
                                   .position = view(position),
                                   .layout = layout,
                                   .strip_length = view_optional(strip_length)};
  const LocalErrors<double> reference{.sigma_u = 0.0,
                                      .sigma_v = view_scalar_or_array(reference_sigma_v),
                                      .position = view(reference_position),
                                      .strip_length = view_optional(reference_strip_length)};
  auto axes = call_without_gil([&] { return infer_sensor_axes(errors, reference); });
  return {to_python_rows(std::move(axes.u), 3), to_python_rows(std::move(axes.v), 3)};
}

using FloatInput = std::variant<Input<double>, Input<float>>;

NumpyArray interleave_inputs(const std::vector<FloatInput>& columns,
                             const OptionalInput<std::int64_t>& rows) {
  std::vector<FloatColumn> column_views;
  column_views.reserve(columns.size());
  for (const FloatInput& column : columns) {
    std::visit([&](const auto& array) { column_views.emplace_back(view(array)); }, column);
  }
  const auto row_view = rows ? std::optional(view(*rows)) : std::nullopt;
  return to_python(call_without_gil([&] { return interleave_columns(column_views, row_view); }));
}

template <class Real>
void bind_global_covariance(nb::module_& module, const char* name) {
  module.def(
      name,
      [](const Input<Real>& u, const OptionalInput<Real>& v, const ScalarOrInput<Real>& sigma_u,
         const ScalarOrInput<Real>& sigma_v, const ScalarOrInput<Real>& correlation,
         const OptionalInput<Real>& strip_length) {
        const LocalErrors<Real> errors{.u = view(u),
                                       .v = view_optional(v),
                                       .sigma_u = view_scalar_or_array(sigma_u),
                                       .sigma_v = view_scalar_or_array(sigma_v),
                                       .correlation = view_scalar_or_array(correlation),
                                       .strip_length = view_optional(strip_length)};
        return to_python_rows(call_without_gil([&] { return global_covariance(errors); }), 6);
      },
      nb::arg("u"), nb::arg("v").none(), nb::arg("sigma_u"), nb::arg("sigma_v"),
      nb::arg("correlation"), nb::arg("strip_length").none());
}

const Registration tracks_hits_registration("tracks", [](nb::module_& module) {
  nb::enum_<FlightDirection>(module, "FlightDirection")
      .value("from_beam", FlightDirection::from_beam)
      .value("outward", FlightDirection::outward)
      .value("positive_x", FlightDirection::positive_x)
      .value("negative_x", FlightDirection::negative_x)
      .value("positive_y", FlightDirection::positive_y)
      .value("negative_y", FlightDirection::negative_y)
      .value("positive_z", FlightDirection::positive_z)
      .value("negative_z", FlightDirection::negative_z);
  nb::enum_<SensorLayout>(module, "SensorLayout")
      .value("automatic", SensorLayout::automatic)
      .value("barrel", SensorLayout::barrel)
      .value("disc", SensorLayout::disc);
  nb::class_<OriginCounts>(module, "OriginCounts")
      .def(nb::init<>())
      .def_rw("track_count", &OriginCounts::track_count)
      .def_rw("off_beam_count", &OriginCounts::off_beam_count)
      .def("is_mostly_off_beam", &OriginCounts::is_mostly_off_beam);
  module.def("check_track_origins", &check_track_origins, nb::arg("counts"));
  module.def("group_hits", &group_table, nb::arg("track_id"), nb::arg("position"),
             nb::arg("order").none(), nb::arg("event_offsets").none(), nb::arg("time").none(),
             nb::arg("direction"));
  module.def("interleave_columns", &interleave_inputs, nb::arg("columns"), nb::arg("rows").none());
  module.def("infer_sensor_axes", &infer_axes, nb::arg("position"), nb::arg("sigma_u"),
             nb::arg("sigma_v"), nb::arg("strip_length").none(), nb::arg("layout"),
             nb::arg("reference_position"), nb::arg("reference_sigma_v"),
             nb::arg("reference_strip_length").none());
  bind_global_covariance<float>(module, "compute_global_covariance32");
  bind_global_covariance<double>(module, "compute_global_covariance64");
  module.def(
      "compute_sensor_normals",
      [](const Input<double>& u, const Input<double>& v) {
        return to_python_rows(
            call_without_gil([&] { return compute_sensor_normals(view(u), view(v)); }), 3);
      },
      nb::arg("u"), nb::arg("v"));
  module.def(
      "compute_strip_vectors",
      [](const OptionalInput<double>& v, const Input<double>& strip_length) {
        return to_python_rows(call_without_gil([&] {
                                return compute_strip_vectors(view_optional(v), view(strip_length));
                              }),
                              3);
      },
      nb::arg("v").none(), nb::arg("strip_length"));
});

}  // namespace
}  // namespace femtobarn::python
