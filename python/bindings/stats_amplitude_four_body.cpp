// Four-body amplitude models, and the observables of decays from four-momenta.

#include <nanobind/stl/array.h>

#include "femtobarn/amplitudes/four_body.hpp"
#include "femtobarn/amplitudes/momenta.hpp"
#include "stats.hpp"

namespace femtobarn::python {
namespace {

using namespace nb::literals;

void bind_four_body_phase_space(nb::module_& module) {
  using amplitudes::FourBodyPhaseSpace;
  using stats::Record;
  module.def(
      "make_four_body_phase_space",
      [](double parent_mass, const std::array<double, 4>& masses,
         const std::vector<std::vector<int>>& identical) {
        return Record(FourBodyPhaseSpace(parent_mass, masses, identical));
      },
      "parent_mass"_a, "masses"_a, "identical"_a);
  module.def(
      "list_four_body_observables",
      [](const Record& phase_space) { return FourBodyPhaseSpace(phase_space).observables(); },
      "phase_space"_a);
  module.def(
      "get_four_body_squared_mass",
      [](const Record& phase_space, const std::vector<int>& particles) {
        return FourBodyPhaseSpace(phase_space).get_squared_mass(particles);
      },
      "phase_space"_a, "particles"_a);
  module.def(
      "get_four_body_measure",
      [](const Record& phase_space) { return FourBodyPhaseSpace(phase_space).get_measure(); },
      "phase_space"_a);
}

void bind_four_body_model(nb::module_& module) {
  using stats::Record;
  module.def(
      "conjugate_four_body",
      [](const stats::Shape& model, const std::vector<std::pair<int, int>>& exchange) {
        std::vector<amplitudes::Pair> pairs;
        pairs.reserve(exchange.size());
        for (const auto& [first, second] : exchange) pairs.push_back({first, second});
        return stats::Shape(amplitudes::FourBody(model).conjugate(pairs));
      },
      "model"_a, "exchange"_a, ReleaseGil());
  module.def(
      "compute_running_width",
      [](const Record& phase_space, const std::vector<Record>& records, const stats::Expr& radius,
         const stats::Values& values) {
        const std::vector<amplitudes::FourBodyWave> waves(records.begin(), records.end());
        const auto [masses, widths] = amplitudes::compute_running_width(
            amplitudes::FourBodyPhaseSpace(phase_space), waves, radius, values);
        return std::pair(masses, widths);
      },
      "phase_space"_a, "waves"_a, "radius"_a, "values"_a, ReleaseGil());
}

void bind_invariants(nb::module_& module) {
  using amplitudes::MomentumCoordinates;
  nb::enum_<MomentumCoordinates>(module, "MomentumCoordinates")
      .value("cartesian", MomentumCoordinates::cartesian)
      .value("cartesian_mass", MomentumCoordinates::cartesian_mass)
      .value("collider", MomentumCoordinates::collider)
      .value("collider_mass", MomentumCoordinates::collider_mass);
  module.def(
      "compute_invariants",
      [](const std::vector<std::vector<AnyColumn>>& particles, MomentumCoordinates coordinates,
         double unit) {
        std::vector<std::array<stats::Column, 4>> momenta(particles.size());
        for (std::size_t particle = 0; particle < particles.size(); ++particle)
          for (std::size_t axis = 0; axis < 4; ++axis)
            momenta[particle][axis] = to_column(particles[particle].at(axis));
        return to_dict(call_without_gil(
            [&] { return amplitudes::compute_invariants(momenta, {coordinates, unit}); }));
      },
      "particles"_a, "coordinates"_a, "unit"_a);
}

const Registration stats_amplitude_four_body_registration("stats", [](nb::module_& module) {
  bind_four_body_phase_space(module);
  bind_four_body_model(module);
  bind_invariants(module);
});

}  // namespace
}  // namespace femtobarn::python
