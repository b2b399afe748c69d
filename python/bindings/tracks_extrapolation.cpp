// The bindings of the extrapolation of tracks, and of their matching to clusters.

#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "femtobarn/tracks/extrapolation.hpp"
#include "femtobarn/tracks/matching.hpp"
#include "tracks.hpp"

namespace femtobarn::python {
namespace {

using namespace tracks;
using NamedColumns = std::vector<std::pair<std::string, OutputArray>>;

/// The kind, origin, axis, u axis, radius and extent of a Surface. A vector is (3,) or (tracks, 3).
using SurfaceFields = std::tuple<SurfaceKind, HostInput<double>, HostInput<double>,
                                 HostInput<double>, double, Surface::Range>;

VectorOrArray view_vector_or_array(const HostInput<double>& values) {
  if (values.ndim() != 1 || values.size() != 3) return View<const double>(span(values));
  return {values.data()[0], values.data()[1], values.data()[2]};
}

template <class Element, class T>
OutputArray to_python_column(Array<T>& column, std::size_t width = 1) {
  std::vector<std::size_t> shape{column.size() / width};
  if (width > 1) shape.push_back(width);
  return to_python(std::move(column).release(), nb::dtype<Element>(), shape);
}

template <class Real>
NamedColumns extrapolate_tracks(const Tracks<Real>& tracks,
                                const std::vector<SurfaceFields>& surface_fields,
                                SearchDirection direction, std::vector<PassiveLayer> passive,
                                std::optional<double> radiation_length,
                                const std::optional<Substance>& substance,
                                const std::optional<FieldMap>& field, double max_turns,
                                double max_path_length, const std::string& device) {
  std::vector<Surface> surfaces;
  surfaces.reserve(surface_fields.size());
  for (const auto& [kind, origin, axis, u_axis, radius, extent] : surface_fields) {
    surfaces.push_back({kind, view_vector_or_array(origin), view_vector_or_array(axis),
                        view_vector_or_array(u_axis), radius, extent});
  }
  ExtrapolationOptions options{direction, std::move(passive), {},    field,
                               max_turns, max_path_length,    device};
  if (radiation_length) options.medium = Medium{*radiation_length, substance};
  auto result = call_without_gil([&] { return extrapolate(tracks, surfaces, options); });
  NamedColumns columns{{"status", to_python_column<std::uint8_t>(result.status)},
                       {"surface", to_python_column<std::int32_t>(result.surface)}};
  result.for_each_real_column([&](const char* name, Array<Real>& column, std::size_t width) {
    columns.emplace_back(name, to_python_column<Real>(column, width));
  });
  return columns;
}

template <class Real>
NamedColumns match_tracks(const Input<std::uint8_t>& status, const Input<Real>& position,
                          const Input<Real>& direction, const Input<Real>& covariance,
                          const OptionalInput<std::int64_t>& track_event,
                          const Input<double>& cluster_position,
                          const OptionalInput<std::int64_t>& cluster_event,
                          const OptionalInput<bool>& mask, const OptionalInput<double>& resolution,
                          double max_distance, double max_chi2, const Surface::Range& depth_range,
                          const std::string& device) {
  const TrackTangents<Real> tangents{
      {reinterpret_cast<const Status*>(status.data()), status.size(), get_gpu_index(status)},
      view(position),
      view(direction),
      view(covariance)};
  ClusterPoints clusters{view(cluster_position), view_optional(cluster_event), view_optional(mask)};
  if (resolution) clusters.resolution = view(*resolution);
  const MatchOptions options{max_distance, max_chi2, depth_range, view_optional(track_event),
                             device};
  auto result = call_without_gil([&] { return match_clusters(tangents, clusters, options); });
  NamedColumns columns{{"cluster", to_python_column<std::int64_t>(result.cluster)},
                       {"is_best", to_python_column<bool>(result.is_best)},
                       {"distance", to_python_column<Real>(result.distance)},
                       {"depth", to_python_column<Real>(result.depth)},
                       {"residual", to_python_column<Real>(result.residual, 2)}};
  if (resolution) columns.emplace_back("chi2", to_python_column<Real>(result.chi2));
  return columns;
}

template <class Real>
void bind_extrapolation(nb::module_& module, const char* extrapolate_name, const char* match_name) {
  module.def(extrapolate_name, &extrapolate_tracks<Real>, nb::arg("tracks"), nb::arg("surfaces"),
             nb::arg("direction"), nb::arg("passive"), nb::arg("radiation_length").none(),
             nb::arg("substance").none(), nb::arg("field").none(), nb::arg("max_turns"),
             nb::arg("max_path_length"), nb::arg("device"));
  module.def(match_name, &match_tracks<Real>, nb::arg("status"), nb::arg("position"),
             nb::arg("direction"), nb::arg("covariance"), nb::arg("track_event").none(),
             nb::arg("cluster_position"), nb::arg("cluster_event").none(), nb::arg("mask").none(),
             nb::arg("resolution").none(), nb::arg("max_distance"), nb::arg("max_chi2"),
             nb::arg("depth_range"), nb::arg("device"));
}

const Registration extrapolation_registration("tracks", [](nb::module_& module) {
  nb::enum_<SurfaceKind>(module, "SurfaceKind")
      .value("plane", SurfaceKind::plane)
      .value("cylinder", SurfaceKind::cylinder)
      .value("point", SurfaceKind::point)
      .value("line", SurfaceKind::line);
  nb::enum_<SearchDirection>(module, "SearchDirection")
      .value("auto", SearchDirection::automatic)
      .value("forward", SearchDirection::forward)
      .value("backward", SearchDirection::backward);
  bind_extrapolation<float>(module, "extrapolate32", "match_clusters32");
  bind_extrapolation<double>(module, "extrapolate64", "match_clusters64");
});

}  // namespace
}  // namespace femtobarn::python
