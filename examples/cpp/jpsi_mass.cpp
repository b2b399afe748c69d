// The J/psi's mass from tracker hits: simulate its decays to muons, fit the tracks, and fit the
// pairs' masses with the error of each pair as its resolution.

#include <cmath>
#include <femtobarn/sim/tracker.hpp>
#include <femtobarn/stats.hpp>
#include <femtobarn/tracks/derived.hpp>
#include <iostream>
#include <numbers>
#include <random>

namespace {

using namespace femtobarn;

constexpr double jpsi_mass = 3.0969;
constexpr double muon_mass = 0.105658;
constexpr std::size_t decay_count = 20'000;

/// The muons' momenta, two by two, from J/psi mesons that fly along x with 10 GeV.
std::vector<double> generate_muon_momenta() {
  std::mt19937_64 engine(1);
  std::uniform_real_distribution<double> uniform(-1, 1);
  const double rest_frame_momentum = std::sqrt(jpsi_mass * jpsi_mass / 4 - muon_mass * muon_mass);
  const double gamma = std::hypot(10, jpsi_mass) / jpsi_mass;
  std::vector<double> momenta;
  for (std::size_t k = 0; k < decay_count; ++k) {
    const double longitudinal = 0.8 * rest_frame_momentum * uniform(engine);
    const double transverse =
        std::sqrt(rest_frame_momentum * rest_frame_momentum - longitudinal * longitudinal);
    const double angle = std::numbers::pi * uniform(engine);
    for (const double side : {1, -1}) {
      momenta.insert(momenta.end(),
                     {5 + side * gamma * longitudinal, side * transverse * std::cos(angle),
                      side * transverse * std::sin(angle)});
    }
  }
  return momenta;
}

}  // namespace

int main() {
  std::vector<double> charges;
  std::vector<std::int64_t> positive;
  std::vector<std::int64_t> negative;
  for (std::int64_t k = 0; k < std::int64_t{decay_count}; ++k) {
    charges.insert(charges.end(), {1, -1});
    positive.push_back(2 * k);
    negative.push_back(2 * k + 1);
  }
  const std::vector<double> momenta = generate_muon_momenta();
  const std::vector<double> vertices(momenta.size());
  const sim::TrackerHits hits = sim::simulate(sim::Tracker::barrel(sim::full_radii),
                                              {momenta, charges, vertices, muon_mass}, 1);

  const auto fitted = tracks::fit<double>({hits.position, hits.covariance, hits.offsets},
                                          {.field = 3.8, .mass = muon_mass});
  const auto pairs = tracks::pair_mass<double>(fitted, positive, negative, muon_mass, muon_mass);

  const stats::Observable mass("mass", 2.8, 3.4);
  const stats::Observable error("error", 0.001, 0.2);
  const stats::Gaussian model(mass, stats::Parameter("mean", 3.1),
                              stats::Parameter("scale", 1.2, 0.1, 9) * error);
  const stats::Result result = stats::fit(model, {{"mass", pairs.mass}, {"error", pairs.error}});
  std::cout << result << '\n';

  const bool is_recovered = std::abs(result.values.at("mean") - jpsi_mass) < 1e-3 &&
                            std::abs(result.values.at("scale") - 1) < 0.03;
  return result.valid && is_recovered ? 0 : 1;
}
