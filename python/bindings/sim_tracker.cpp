#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "femtobarn/sim/tracker.hpp"
#include "host_arrays.hpp"
#include "tracks.hpp"

namespace femtobarn::python {
namespace {

nb::typed<nb::dict, std::string, NumpyArray> simulate_tracker(
    std::vector<sim::Layer> layers, const tracks::FieldMap& field, double turns,
    const std::optional<tracks::Substance>& energy_loss, bool straggling,
    std::vector<tracks::PassiveLayer> passive, const Input<double>& momentum,
    const Input<double>& charge, const Input<double>& vertex, const ScalarOrInput<double>& mass,
    std::uint64_t seed) {
  const sim::Tracker tracker{.layers = std::move(layers),
                             .turns = turns,
                             .field_map = field,
                             .energy_loss = energy_loss,
                             .straggling = straggling,
                             .passive = std::move(passive)};
  sim::TrackerHits hits;
  {
    const GilRelease unlocked;
    hits = sim::simulate(
        tracker, {view(momentum), view(charge), view(vertex), view_scalar_or_array(mass)}, seed);
  }
  const std::size_t hit_count = hits.thickness.size();
  nb::dict columns;
  columns["position"] = to_python(std::move(hits.position), {hit_count, 3});
  columns["covariance"] = to_python(std::move(hits.covariance), {hit_count, 6});
  columns["strips"] = to_python(std::move(hits.strips), {hit_count, 3});
  columns["normals"] = to_python(std::move(hits.normals), {hit_count, 3});
  columns["thickness"] = to_python(std::move(hits.thickness));
  columns["offsets"] = to_python(std::move(hits.offsets));
  columns["truth"] = to_python(std::move(hits.truth), {charge.size(), tracks::parameter_count});
  return columns;
}

const Registration sim_tracker_registration("sim", [](nb::module_& module) {
  module.def("get_tracker_radii", [] {
    return std::vector<double>(std::begin(sim::full_radii), std::end(sim::full_radii));
  });
  nb::class_<sim::Layer>(module, "TrackerLayer")
      .def(nb::init<bool, double, double, double, double, double, double, double, double, double>(),
           nb::arg("disc"), nb::arg("position"), nb::arg("lower"), nb::arg("upper"),
           nb::arg("thickness"), nb::arg("sigma_u"), nb::arg("sigma_v"), nb::arg("strip_length"),
           nb::arg("tilt"), nb::arg("stereo"));
  module.def("simulate_tracker", &simulate_tracker, nb::arg("layers"), nb::arg("field"),
             nb::arg("turns"), nb::arg("energy_loss").none(), nb::arg("straggling"),
             nb::arg("passive"), nb::arg("momentum"), nb::arg("charge"), nb::arg("vertex"),
             nb::arg("mass"), nb::arg("seed"));
});

}  // namespace
}  // namespace femtobarn::python
