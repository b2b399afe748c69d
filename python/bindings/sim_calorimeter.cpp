#include "femtobarn/sim/calorimeter.hpp"
#include "host_arrays.hpp"

namespace femtobarn::python {
namespace {

NumpyArray simulate_showers(const calo::Geometry& geometry, const HostInput<std::int64_t>& offsets,
                            const HostInput<double>& energy, const HostInput<double>& eta,
                            const HostInput<double>& phi, const HostInput<bool>& hadron,
                            double pileup, double noise, std::uint64_t seed) {
  Array<float> result;
  {
    const GilRelease unlocked;
    result = sim::simulate_showers(
        geometry, {span(offsets), span(energy), span(eta), span(phi), span(hadron)},
        {pileup, noise, seed});
  }
  return to_python(std::move(result), {offsets.size() - 1, geometry.n_cells()});
}

const Registration sim_calorimeter_registration("sim", [](nb::module_& module) {
  module.def("simulate_showers", &simulate_showers, nb::arg("geometry"), nb::arg("offsets"),
             nb::arg("energy"), nb::arg("eta"), nb::arg("phi"), nb::arg("hadron"),
             nb::arg("pileup"), nb::arg("noise"), nb::arg("seed"));
});

}  // namespace
}  // namespace femtobarn::python
