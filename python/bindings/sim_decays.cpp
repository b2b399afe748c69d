#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>

#include "femtobarn/sim/decays.hpp"
#include "host_arrays.hpp"

namespace femtobarn::python {
namespace {

nb::typed<nb::dict, std::string, NumpyArray> generate_z_events(std::size_t n_events, int lepton,
                                                               double pileup, double max_eta,
                                                               std::uint64_t seed) {
  sim::Particles particles;
  {
    const GilRelease unlocked;
    particles = sim::z_events(n_events, {static_cast<sim::Species>(lepton), pileup, max_eta, seed});
  }
  nb::dict columns;
  columns["event"] = to_python(std::move(particles.event));
  columns["species"] = to_python(std::move(particles.species), std::int32_t{});
  columns["charge"] = to_python(std::move(particles.charge));
  columns["pt"] = to_python(std::move(particles.pt));
  columns["eta"] = to_python(std::move(particles.eta));
  columns["phi"] = to_python(std::move(particles.phi));
  columns["z0"] = to_python(std::move(particles.z0));
  columns["energy"] = to_python(std::move(particles.energy));
  return columns;
}

nb::typed<nb::dict, std::string, NumpyArray> generate_two_body_decays(
    const HostInput<double>& origins, double mass, const std::array<double, 2>& daughter_masses,
    double decay_length, const std::array<double, 2>& pt, const std::array<double, 2>& eta,
    std::uint64_t seed) {
  sim::DecayProducts products;
  {
    const GilRelease unlocked;
    products =
        sim::generate_decays(span(origins), {mass, daughter_masses, decay_length, pt, eta, seed});
  }
  nb::dict columns;
  columns["momentum"] = to_python(std::move(products.momentum));
  columns["charge"] = to_python(std::move(products.charge));
  columns["vertex"] = to_python(std::move(products.vertex));
  columns["mass"] = to_python(std::move(products.mass));
  return columns;
}

NumpyArray compute_leading_pair_mass(const HostInput<std::int64_t>& offsets,
                                     const HostInput<double>& pt, const HostInput<double>& eta,
                                     const HostInput<double>& phi) {
  std::vector<double> masses;
  {
    const GilRelease unlocked;
    masses = sim::leading_pair_mass(span(offsets), span(pt), span(eta), span(phi));
  }
  return to_python(std::move(masses));
}

const Registration sim_decays_registration("sim", [](nb::module_& module) {
  module.attr("z_mass") = sim::z_mass;
  module.attr("z_width") = sim::z_width;
  module.attr("min_z_mass") = sim::min_z_mass;
  module.attr("max_z_mass") = sim::max_z_mass;
  module.attr("k0s_mass") = sim::k0s_mass;
  module.attr("k0s_decay_length") = sim::k0s_decay_length;
  module.attr("k0s_daughter_mass") = sim::TwoBodyDecayOptions().daughter_masses[0];
  module.def("generate_decays", &generate_two_body_decays, nb::arg("origins"), nb::arg("mass"),
             nb::arg("daughter_masses"), nb::arg("decay_length"), nb::arg("pt"), nb::arg("eta"),
             nb::arg("seed"));
  module.def("generate_z_events", &generate_z_events, nb::arg("n_events"), nb::arg("lepton"),
             nb::arg("pileup"), nb::arg("max_eta"), nb::arg("seed"));
  module.def("compute_leading_pair_mass", &compute_leading_pair_mass, nb::arg("offsets"),
             nb::arg("pt"), nb::arg("eta"), nb::arg("phi"));
});

}  // namespace
}  // namespace femtobarn::python
