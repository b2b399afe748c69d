// The bindings of track finding.

#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cstring>

#include "femtobarn/tracks/finding.hpp"
#include "tracks.hpp"

namespace femtobarn::python {
namespace {

using namespace tracks;
using FoundColumns = std::vector<std::pair<std::string, OutputArray>>;
using BeamFields = std::pair<std::array<double, 3>, std::array<double, 3>>;
/// The members of a FindingPass, in their order.
using PassFields = std::tuple<double, double, int, bool, int, double, std::optional<double>>;

template <class Real>
std::tuple<FoundColumns, std::vector<PassFields>, std::string> find_event_tracks(
    const Input<Real>& position, const Input<Real>& covariance,
    const OptionalInput<std::int64_t>& layer, const OptionalInput<std::int64_t>& event_offsets,
    const OptionalInput<Real>& strips, const Detector& detector, const FieldMap& field,
    const std::optional<BeamFields>& beam_spot, double min_pt, double max_d0, int min_hit_count,
    const std::vector<PassFields>& passes, std::int64_t max_group_hits, const std::string& device,
    std::uintptr_t stream, Workspace* workspace) {
  FindingOptions options{field,
                         {},
                         min_pt,
                         max_d0,
                         min_hit_count,
                         {},
                         max_group_hits,
                         device,
                         {std::bit_cast<void*>(stream)}};
  if (beam_spot) options.beam_spot = BeamSpot{beam_spot->first, beam_spot->second};
  options.passes.reserve(passes.size());
  for (const auto& [pt, d0_sigma, layer_count, skip_layers, seeds_per_hit, min_score,
                    max_doublets] : passes)
    options.passes.push_back(
        {pt, d0_sigma, layer_count, skip_layers, seeds_per_hit, min_score, max_doublets});
  const EventHits<Real> hits{view(position), view(covariance), view_optional(layer),
                             view_optional(event_offsets), view_optional(strips)};
  FoundTracks found =
      call_without_gil([&] { return find_tracks(hits, detector, options, workspace); });

  std::vector<PassFields> pass_fields;
  pass_fields.reserve(found.passes.size());
  for (const FindingPass& pass : found.passes)
    pass_fields.emplace_back(pass.min_pt, pass.d0_sigma, pass.seed_layer_count, pass.skip_layers,
                             pass.seeds_per_hit, pass.min_score, pass.max_doublets);
  constexpr std::size_t count_width = sizeof(PassCounts) / sizeof(std::int64_t);
  Array<std::int64_t> counts(found.counts.size() * count_width);
  copy_bytes(counts.data(), host, found.counts.data(), host, counts.size() * sizeof(std::int64_t));
  const std::vector<std::size_t> count_shape{found.status.size(), found.passes.size(), count_width};
  return {{{"label", to_python(std::move(found.label))},
           {"hits", to_python(std::move(found.hits))},
           {"hit_layers", to_python(std::move(found.hit_layers))},
           {"offsets", to_python(std::move(found.offsets))},
           {"score", to_python(std::move(found.score))},
           {"holes", to_python(std::move(found.holes))},
           {"pass_index", to_python(std::move(found.pass_index))},
           {"event_offsets", to_python(std::move(found.event_offsets))},
           {"status", to_python(std::move(found.status), std::uint8_t{})},
           {"ignored_hits", to_python(std::move(found.ignored_hits))},
           {"counts", to_python(std::move(counts), count_shape)}},
          pass_fields,
          found.device.name()};
}

template <class Real>
FoundColumns gather_found_hits(const Input<Real>& position, const Input<Real>& covariance,
                               const OptionalInput<Real>& strips, const Detector& detector,
                               const Input<std::int64_t>& rows,
                               const Input<std::int32_t>& hit_layers) {
  const EventHits<Real> hits{
      .position = view(position), .covariance = view(covariance), .strips = view_optional(strips)};
  auto columns = call_without_gil(
      [&] { return gather_track_hits(hits, detector, view(rows), view(hit_layers)); });
  return {{"position", to_python_rows(std::move(columns.position), 3)},
          {"covariance", to_python_rows(std::move(columns.covariance), 6)},
          {"strips", to_python_rows(std::move(columns.strips), 3)},
          {"thickness", to_python(std::move(columns.thickness))}};
}

template <class Real>
void bind_finding(nb::module_& module, const char* find_name, const char* gather_name) {
  module.def(find_name, &find_event_tracks<Real>, nb::arg("position"), nb::arg("covariance"),
             nb::arg("layer").none(), nb::arg("event_offsets").none(), nb::arg("strips").none(),
             nb::arg("detector"), nb::arg("field"), nb::arg("beam_spot").none(), nb::arg("min_pt"),
             nb::arg("max_d0"), nb::arg("min_hits"), nb::arg("passes"), nb::arg("max_group_hits"),
             nb::arg("device"), nb::arg("stream"), nb::arg("workspace").none());
  module.def(gather_name, &gather_found_hits<Real>, nb::arg("position"), nb::arg("covariance"),
             nb::arg("strips").none(), nb::arg("detector"), nb::arg("rows"), nb::arg("hit_layers"));
}

const Registration finding_registration("tracks", [](nb::module_& module) {
  bind_finding<float>(module, "find_tracks32", "gather_track_hits32");
  bind_finding<double>(module, "find_tracks64", "gather_track_hits64");
});

}  // namespace
}  // namespace femtobarn::python
