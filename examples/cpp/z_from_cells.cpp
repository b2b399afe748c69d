// The Z's mass from calorimeter cells: simulate its decays to electrons, cluster their showers, and
// fit the mass of each event's two leading clusters.

#include <cmath>
#include <femtobarn/calo/cluster.hpp>
#include <femtobarn/sim/calorimeter.hpp>
#include <femtobarn/sim/decays.hpp>
#include <femtobarn/stats.hpp>
#include <iostream>

using namespace femtobarn;

int main() {
  constexpr std::size_t event_count = 1000;
  const sim::Particles electrons = sim::z_events(
      event_count, {.lepton = sim::Species::electron, .pileup = 0, .max_eta = 1, .seed = 0});
  std::vector<std::int64_t> offsets;
  for (std::int64_t event = 0; event <= std::int64_t{event_count}; ++event)
    offsets.push_back(2 * event);

  const calo::Geometry geometry = calo::regular_geometry({.n_layers = 4, .n_eta = 64, .n_phi = 64});
  const Array<float> energy = sim::simulate_showers(
      geometry, {offsets, electrons.energy, electrons.eta, electrons.phi}, {.seed = 0});
  const calo::Clusters clusters = calo::cluster(geometry, {.energy = energy});

  const auto copy_column = [&](calo::Moment moment) {
    const View<const float> values = clusters[moment];
    return std::vector<double>(values.data(), values.data() + values.size());
  };
  std::vector<double> masses =
      sim::leading_pair_mass(to_vector(clusters.event_offsets), copy_column(calo::Moment::et),
                             copy_column(calo::Moment::eta), copy_column(calo::Moment::phi));
  std::erase_if(masses, [](double mass) { return std::isnan(mass); });
  for (double& mass : masses) mass /= 1000;  // the geometry is in MeV

  const stats::Observable m("mass", 75, 107);
  const stats::Convolution model(
      stats::RelativisticBreitWigner(m, stats::Parameter("m_z", 90, 75, 107), sim::z_width),
      stats::Gaussian(m, 0, stats::Parameter("sigma", 1.5, 0.05, 15)));
  const stats::Result result = stats::fit(model, {{"mass", masses}});
  std::cout << result << '\n';

  // The clusters are not calibrated, and miss a little of each shower.
  return result.valid && std::abs(result.values.at("m_z") / sim::z_mass - 1) < 0.01 ? 0 : 1;
}
