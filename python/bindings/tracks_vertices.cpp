// The bindings of primary vertices, vertex fits, decays and pair masses.

#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "femtobarn/tracks/external_tracks.hpp"
#include "femtobarn/tracks/vertices.hpp"
#include "tracks.hpp"

namespace femtobarn::python {
namespace {

using namespace tracks;
using VertexPoint = std::array<double, 3>;

/// The columns of a result, with their names.
struct VertexColumnList : std::vector<std::pair<std::string, OutputArray>> {
  template <class T>
  void add(const char* name, Array<T>& column, std::size_t width = 1) {
    using Element = std::conditional_t<std::is_enum_v<T>, std::uint8_t, T>;
    std::vector<std::size_t> shape{column.size() / width};
    if (width > 1) shape.push_back(width);
    emplace_back(name, to_python(std::move(column).release(), nb::dtype<Element>(), shape));
  }

  void add_secondary(SecondaryVertices& result) {
    add("status", result.status);
    result.for_each_real_column([&](const char* name, Array<double>& column, std::size_t width,
                                    bool /*is_per_track*/) { add(name, column, width); });
  }
};
using VertexColumns = std::vector<std::pair<std::string, OutputArray>>;

Stream to_vertex_stream(std::uintptr_t handle) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python passes a stream as an integer
  return {reinterpret_cast<void*>(handle)};
}

template <class Real>
VertexColumns find_primary_vertices(
    const Tracks<Real>& tracks, const std::optional<std::pair<VertexPoint, VertexPoint>>& beam_spot,
    const OptionalInput<std::int64_t>& event_offsets, double min_log_likelihood_gain,
    int min_tracks, const std::string& device, std::uintptr_t stream) {
  VertexFindingOptions options{
      {},     view_optional(event_offsets), min_log_likelihood_gain, min_tracks,
      device, to_vertex_stream(stream)};
  if (beam_spot) options.beam_spot = BeamSpot{beam_spot->first, beam_spot->second};
  PrimaryVertices result = call_without_gil([&] { return find_vertices(tracks, options); });
  VertexColumnList columns;
  columns.add("position", result.position, 3);
  columns.add("covariance", result.covariance, 6);
  columns.add("chi2", result.chi2);
  columns.add("ndf", result.ndf);
  columns.add("sum_pt2", result.sum_pt2);
  columns.add("n_tracks", result.n_tracks);
  columns.add("status", result.status);
  columns.add("label", result.label);
  columns.add("weight", result.weight);
  columns.add("event_offsets", result.event_offsets);
  columns.add("track_offsets", result.track_offsets);
  columns.add("beam_spot", result.beam_spot, 6);
  return columns;
}

template <class Real>
VertexColumns fit_secondary_vertices(const Tracks<Real>& tracks, const Input<std::int64_t>& members,
                                     const Input<std::int64_t>& offsets,
                                     const std::optional<FieldMap>& field,
                                     const ScalarOrInput<double>& mass, bool adaptive,
                                     const std::string& device, std::uintptr_t stream) {
  const VertexFitOptions options{field, view_scalar_or_array(mass), adaptive, device,
                                 to_vertex_stream(stream)};
  SecondaryVertices result =
      call_without_gil([&] { return fit_vertices(tracks, view(members), view(offsets), options); });
  VertexColumnList columns;
  columns.add_secondary(result);
  return columns;
}

template <class Real>
VertexColumns find_two_body_decays(
    const Tracks<Real>& tracks, const Input<double>& position, const Input<double>& covariance,
    const Input<double>& beam_spot, const Input<std::int64_t>& label,
    const Input<std::int64_t>& event_offsets, const Input<std::int64_t>& track_offsets,
    const std::optional<FieldMap>& field, const std::array<double, 2>& mass,
    MassAssignment assignment, double max_chi2, double min_significance, double max_pointing_chi2,
    const std::array<double, 2>& mass_range, const std::string& device, std::uintptr_t stream) {
  PrimaryVerticesView vertices;
  vertices.position = view(position);
  vertices.covariance = view(covariance);
  vertices.beam_spot = view(beam_spot);
  vertices.label = view(label);
  vertices.event_offsets = view(event_offsets);
  vertices.track_offsets = view(track_offsets);
  const DecayOptions options{field,
                             mass,
                             assignment,
                             max_chi2,
                             min_significance,
                             max_pointing_chi2,
                             mass_range,
                             device,
                             to_vertex_stream(stream)};
  Decays result = call_without_gil([&] { return find_decays(tracks, vertices, options); });
  VertexColumnList columns;
  columns.add_secondary(result);
  columns.add("members", result.members, 2);
  columns.add("primary", result.primary);
  columns.add("pointing_chi2", result.pointing_chi2);
  columns.add("decay_length", result.decay_length);
  columns.add("decay_length_error", result.decay_length_error);
  columns.add("significance", result.significance);
  columns.add("event_offsets", result.event_offsets);
  return columns;
}

template <class Real>
VertexColumns fit_track_pairs(const Tracks<Real>& tracks, const Input<std::int64_t>& first,
                              const Input<std::int64_t>& second, const std::array<double, 2>& mass,
                              PairPoint point) {
  FittedPairs<Real> result =
      call_without_gil([&] { return fit_pairs(tracks, view(first), view(second), mass, point); });
  VertexColumnList columns;
  columns.add("mass", result.mass);
  columns.add("mass_error", result.error);
  if (point == PairPoint::vertex) {
    columns.add("status", result.status);
    columns.add("position", result.position, 3);
    columns.add("chi2", result.chi2);
  }
  return columns;
}

template <class Real>
Tracks<Real> import_tracks(const Input<Real>& parameters, const Input<Real>& covariance,
                           const ScalarOrInput<Real>& field, const FieldMap* field_map,
                           const VertexPoint& reference, const OptionalInput<Real>& references) {
  ExternalFit<Real> fit{view_scalar_or_array(field), reference, view_optional(references)};
  if (field_map != nullptr) fit.field = *field_map;
  return call_without_gil([&] { return from_parameters(view(parameters), view(covariance), fit); });
}

template <class Real>
void bind_vertexing(nb::module_& module, const std::string& suffix) {
  module.def(("find_vertices" + suffix).c_str(), &find_primary_vertices<Real>, nb::arg("tracks"),
             nb::arg("beam_spot").none(), nb::arg("event_offsets").none(),
             nb::arg("min_log_likelihood_gain"), nb::arg("min_tracks"), nb::arg("device"),
             nb::arg("stream"));
  module.def(("fit_vertices" + suffix).c_str(), &fit_secondary_vertices<Real>, nb::arg("tracks"),
             nb::arg("members"), nb::arg("offsets"), nb::arg("field").none(), nb::arg("mass"),
             nb::arg("adaptive"), nb::arg("device"), nb::arg("stream"));
  module.def(("find_decays" + suffix).c_str(), &find_two_body_decays<Real>, nb::arg("tracks"),
             nb::arg("position"), nb::arg("covariance"), nb::arg("beam_spot"), nb::arg("label"),
             nb::arg("event_offsets"), nb::arg("track_offsets"), nb::arg("field").none(),
             nb::arg("mass"), nb::arg("assignment"), nb::arg("max_chi2"),
             nb::arg("min_significance"), nb::arg("max_pointing_chi2"), nb::arg("mass_range"),
             nb::arg("device"), nb::arg("stream"));
  module.def(("fit_pairs" + suffix).c_str(), &fit_track_pairs<Real>, nb::arg("tracks"),
             nb::arg("first"), nb::arg("second"), nb::arg("mass"), nb::arg("point"));
  module.def(("from_parameters" + suffix).c_str(), &import_tracks<Real>, nb::arg("parameters"),
             nb::arg("covariance"), nb::arg("field"), nb::arg("field_map").none(),
             nb::arg("reference"), nb::arg("references").none());
}

const Registration vertexing_registration("tracks", [](nb::module_& module) {
  nb::enum_<MassAssignment>(module, "MassAssignment")
      .value("momentum", MassAssignment::momentum)
      .value("charge", MassAssignment::charge);
  nb::enum_<PairPoint>(module, "PairPoint")
      .value("auto", PairPoint::automatic)
      .value("vertex", PairPoint::vertex)
      .value("perigee", PairPoint::perigee);
  bind_vertexing<float>(module, "32");
  bind_vertexing<double>(module, "64");
});

}  // namespace
}  // namespace femtobarn::python
