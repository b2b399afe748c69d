// The bindings of detectors and of the scoring of found tracks.

#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "femtobarn/tracks/detector.hpp"
#include "femtobarn/tracks/scoring.hpp"
#include "tracks.hpp"

namespace femtobarn::python {
namespace {

using namespace tracks;

template <class Real>
void bind_infer_detector(nb::module_& module) {
  module.def(
      "infer_detector",
      [](const Input<Real>& position, const OptionalInput<Real>& covariance,
         const OptionalInput<std::int64_t>& layer, const HostInput<double>& thickness) {
        return call_without_gil([&] {
          return infer_detector(view(position), view_optional(covariance), view_optional(layer),
                                span(thickness));
        });
      },
      nb::arg("position").noconvert(), nb::arg("covariance").none(), nb::arg("layer").none(),
      nb::arg("thickness"));
}

void bind_detector(nb::module_& module) {
  module.attr("default_layer_thickness") = default_layer_thickness;
  nb::enum_<LayerKind>(module, "LayerKind")
      .value("cylinder", LayerKind::cylinder)
      .value("disc", LayerKind::disc);
  nb::class_<Layer>(module, "Layer")
      .def(nb::init<LayerKind, double, std::array<double, 2>, double, double,
                    std::optional<std::int64_t>>(),
           nb::arg("kind"), nb::arg("position"), nb::arg("extent"), nb::arg("half_depth"),
           nb::arg("thickness"), nb::arg("id").none())
      .def_ro("kind", &Layer::kind)
      .def_ro("position", &Layer::position)
      .def_ro("extent", &Layer::extent)
      .def_ro("half_depth", &Layer::half_depth)
      .def_ro("thickness", &Layer::thickness)
      .def_ro("id", &Layer::id);
  nb::class_<Detector>(module, "Detector")
      .def(nb::init<std::vector<Layer>, std::vector<PassiveLayer>>(), nb::arg("layers"),
           nb::arg("passive_layers"))
      .def_prop_ro("layers", &Detector::layers, nb::rv_policy::copy)
      .def_prop_ro("passive_layers", &Detector::passive_layers, nb::rv_policy::copy)
      .def("to_text", &Detector::to_text)
      .def_static("from_text", &Detector::from_text, nb::arg("text"));
  bind_infer_detector<double>(module);
  bind_infer_detector<float>(module);
}

void bind_scoring(nb::module_& module) {
  nb::class_<TrackScore>(module, "TrackScore")
      .def_ro("track_count", &TrackScore::track_count)
      .def_ro("fake_rate", &TrackScore::fake_rate)
      .def_ro("duplicate_rate", &TrackScore::duplicate_rate)
      .def_ro("score", &TrackScore::score)
      .def("copy_particles", [](const TrackScore& self) {
        std::vector<std::int64_t> rows;
        for (const ParticleMatch& match : self.particles) {
          rows.insert(rows.end(), {match.event, match.particle, match.hit_count, match.track_count,
                                   match.label, match.is_tight ? 1 : 0});
        }
        return to_python(std::move(rows));
      });
  using Ids = const HostInput<std::int64_t>&;
  module.def(
      "score_tracks",
      [](Ids label, Ids particle, const HostInput<double>& weight, Ids event_offsets,
         int min_hits) {
        return call_without_gil([&] {
          return score_tracks({span(label), span(particle), span(weight), span(event_offsets)},
                              min_hits);
        });
      },
      nb::arg("label"), nb::arg("particle"), nb::arg("weight"), nb::arg("event_offsets"),
      nb::arg("min_hits"));
}

const Registration detector_registration("tracks", [](nb::module_& module) {
  bind_detector(module);
  bind_scoring(module);
});

}  // namespace
}  // namespace femtobarn::python
