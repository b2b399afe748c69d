#include "femtobarn/sim/decays.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "core/error_message.hpp"
#include "core/loops.hpp"
#include "core/offsets.hpp"
#include "core/random.hpp"
#include "core/symmetric_eigen.hpp"
#include "femtobarn/core/seed.hpp"

namespace femtobarn::sim {
namespace {

using std::numbers::pi;

// Approximate values for the LHC.
constexpr double beam_spot_length = 45;  // mm, one standard deviation
constexpr double z_pt_scale = 6;         // GeV; the Z's pT follows pT exp(-pT / scale)
constexpr double min_lepton_pt = 10;     // GeV
constexpr double min_pileup_pt = 0.5;    // GeV; the spectrum is exponential above this threshold
constexpr double pileup_pt_scale = 0.5;  // GeV
constexpr double pions_per_eta = 2.5;    // in one collision
constexpr double photons_per_eta = 1;

struct Kinematics {
  double pt, eta, phi;
};

double draw_exponential(Random& random) { return -std::log(random.uniform()); }

/// Counts the arrivals of a unit-rate process up to the time `mean`.
int draw_poisson(Random& random, double mean) {
  int count = 0;
  double time = draw_exponential(random);
  while (time < mean) {
    time += draw_exponential(random);
    ++count;
  }
  return count;
}

/// Draws m from 1 / ((m^2 - M^2)^2 + M^2 G^2). A Cauchy draw of m^2 has an extra factor m in its
/// density, which the rejection step removes.
double draw_z_mass(Random& random) {
  constexpr double scale = z_mass * z_width;
  const auto compute_cauchy_angle = [](double m) {
    return std::atan((m * m - z_mass * z_mass) / scale);
  };
  while (true) {
    const double angle =
        random.uniform(compute_cauchy_angle(min_z_mass), compute_cauchy_angle(max_z_mass));
    const double mass = std::sqrt(z_mass * z_mass + scale * std::tan(angle));
    if (random.uniform() * mass < min_z_mass) return mass;
  }
}

/// Draws an isotropic decay to two massless particles, boosted to the laboratory.
std::array<Kinematics, 2> draw_decay(Random& random, double mass, double max_rapidity) {
  const double z_pt = z_pt_scale * (draw_exponential(random) + draw_exponential(random));
  const double z_phi = random.uniform(-pi, pi);
  const double rapidity = random.uniform(-max_rapidity, max_rapidity);
  const double cos_theta = random.uniform(-1, 1);
  const double sin_theta = std::sqrt(1 - cos_theta * cos_theta);
  const double azimuth = random.uniform(-pi, pi);

  // Boost along x, which points along the Z's pT; a boost along the beam then only shifts eta.
  const auto make_lepton = [&](double momentum) -> Kinematics {
    const double rest_x = momentum * sin_theta * std::cos(azimuth);
    const double x = rest_x * std::hypot(mass, z_pt) / mass + z_pt / 2;
    const double y = momentum * sin_theta * std::sin(azimuth);
    const double pt = std::hypot(x, y);
    return {pt, std::asinh(momentum * cos_theta / pt) + rapidity,
            std::remainder(std::atan2(y, x) + z_phi, 2 * pi)};
  };
  return {make_lepton(mass / 2), make_lepton(-mass / 2)};
}

void add_particle(Particles& particles, std::size_t event, Species species, int charge,
                  const Kinematics& kinematics, double z0) {
  particles.event.push_back(static_cast<std::int64_t>(event));
  particles.species.push_back(species);
  particles.charge.push_back(charge);
  particles.pt.push_back(kinematics.pt);
  particles.eta.push_back(kinematics.eta);
  particles.phi.push_back(kinematics.phi);
  particles.z0.push_back(z0);
  particles.energy.push_back(kinematics.pt * std::cosh(kinematics.eta));
}

void add_z_decay(Particles& particles, std::size_t event, const CollisionOptions& options,
                 Random& random) {
  const auto is_accepted = [&](const Kinematics& lepton) {
    return lepton.pt > min_lepton_pt && std::abs(lepton.eta) < options.max_eta;
  };
  // Only the directions are drawn again, so the acceptance does not shape the mass spectrum.
  const double mass = draw_z_mass(random);
  std::array<Kinematics, 2> leptons{};
  do {
    leptons = draw_decay(random, mass, options.max_eta);
  } while (!std::ranges::all_of(leptons, is_accepted));
  const double z0 = beam_spot_length * random.normal();
  add_particle(particles, event, options.lepton, -1, leptons[0], z0);
  add_particle(particles, event, options.lepton, +1, leptons[1], z0);
}

void add_soft_collision(Particles& particles, std::size_t event, double max_eta, Random& random) {
  constexpr double particles_per_eta = pions_per_eta + photons_per_eta;
  const double z0 = beam_spot_length * random.normal();
  for (int remaining = draw_poisson(random, 2 * max_eta * particles_per_eta); remaining > 0;
       --remaining) {
    const Kinematics kinematics{min_pileup_pt + pileup_pt_scale * draw_exponential(random),
                                random.uniform(-max_eta, max_eta), random.uniform(-pi, pi)};
    if (random.uniform(0, particles_per_eta) < photons_per_eta) {
      add_particle(particles, event, Species::photon, 0, kinematics, z0);
    } else {
      add_particle(particles, event, Species::pion, random.uniform() < 0.5 ? -1 : 1, kinematics,
                   z0);
    }
  }
}

void check_two_body_options(const TwoBodyDecayOptions& options) {
  const auto [first, second] = options.daughter_masses;
  if (!(first >= 0 && second >= 0 && options.mass > first + second && options.mass < 1e6)) {
    throw_error("mass is ", options.mass, " and daughter_masses (", first, ", ", second,
                "); give a finite mass above the sum of two that are 0 or more, in GeV");
  }
  if (!(options.decay_length >= 0 && std::isfinite(options.decay_length))) {
    throw_error("decay_length is ", options.decay_length, "; give a finite length of 0 mm or more");
  }
  if (!(options.pt[0] > 0 && options.pt[0] <= options.pt[1] && std::isfinite(options.pt[1]))) {
    throw_error("pt is (", options.pt[0], ", ", options.pt[1],
                "); give a finite range above 0 GeV");
  }
  if (!(-20 <= options.eta[0] && options.eta[0] <= options.eta[1] && options.eta[1] <= 20)) {
    throw_error("eta is (", options.eta[0], ", ", options.eta[1], "); give a range from -20 to 20");
  }
}

Vector3<double> draw_direction(Random& random) {
  const double z = random.uniform(-1, 1);
  const double phi = random.uniform(-pi, pi);
  return {std::sqrt(1 - z * z) * std::cos(phi), std::sqrt(1 - z * z) * std::sin(phi), z};
}

}  // namespace

DecayProducts generate_decays(std::span<const double> origins, const TwoBodyDecayOptions& options) {
  check_two_body_options(options);
  if (origins.size() % 3 != 0)
    throw_error("origins has ", origins.size(), " numbers; give 3 for each decay");
  const std::size_t count = origins.size() / 3;
  const std::uint64_t seed = resolve_seed(options.seed);
  const double mass = options.mass;
  const std::array<double, 2> masses = options.daughter_masses;
  const double rest_energy =
      (mass * mass + masses[0] * masses[0] - masses[1] * masses[1]) / (2 * mass);
  const double rest_momentum = std::sqrt(rest_energy * rest_energy - masses[0] * masses[0]);
  DecayProducts result{std::vector<double>(6 * count), std::vector<double>(2 * count),
                       std::vector<double>(6 * count), std::vector<double>(2 * count)};
  parallel_loop(count, 4096, [&](std::size_t i) {
    Random random(seed, i);
    const double pt = options.pt[0] * std::pow(options.pt[1] / options.pt[0], random.uniform());
    const double phi = random.uniform(-pi, pi);
    const Vector3<double> parent =
        pt * Vector3<double>{std::cos(phi), std::sin(phi),
                             std::sinh(random.uniform(options.eta[0], options.eta[1]))};
    const Vector3<double> vertex =
        Vector3<double>{origins[3 * i], origins[3 * i + 1], origins[3 * i + 2]} +
        options.decay_length * draw_exponential(random) / mass * parent;
    const Vector3<double> at_rest = rest_momentum * draw_direction(random);
    const double energy = std::sqrt(dot(parent, parent) + mass * mass);
    const Vector3<double> positive =
        at_rest + (dot(parent, at_rest) / (energy + mass) + rest_energy) / mass * parent;
    for (std::size_t j = 0; j < 2; ++j) {
      const std::size_t row = 2 * i + j;
      const Vector3<double> p = j == 0 ? positive : parent - positive;
      std::ranges::copy(std::array{p.x, p.y, p.z}, &result.momentum[3 * row]);
      std::ranges::copy(std::array{vertex.x, vertex.y, vertex.z}, &result.vertex[3 * row]);
      result.charge[row] = j == 0 ? 1 : -1;
      result.mass[row] = masses.at(j);
    }
  });
  return result;
}

Particles z_events(std::size_t n_events, const CollisionOptions& options) {
  if (options.lepton != Species::electron && options.lepton != Species::muon) {
    throw_error("lepton is ", static_cast<int>(options.lepton), "; it must be 11 or 13");
  }
  if (!(options.pileup >= 0 && options.pileup <= 1000)) {
    throw_error("pileup is ", options.pileup, "; it must be from 0 to 1000");
  }
  if (!(options.max_eta >= 0.1 && options.max_eta <= 5)) {
    throw_error("max_eta is ", options.max_eta, "; it must be from 0.1 to 5");
  }
  const double particles_per_event =
      2 + options.pileup * 2 * options.max_eta * (pions_per_eta + photons_per_eta);
  const double expected_count = particles_per_event * static_cast<double>(n_events);
  if (constexpr double max_particle_count = 1e9; expected_count > max_particle_count) {
    throw_error(n_events, " events would have ", expected_count,
                " particles; the limit for one call is ", max_particle_count);
  }
  const std::uint64_t seed = resolve_seed(options.seed);
  Particles particles;
  // Growing a long column would copy it, which cannot be interrupted.
  const auto reserve_columns = [capacity = static_cast<std::size_t>(1.01 * expected_count)](
                                   auto&... column) { (column.reserve(capacity), ...); };
  reserve_columns(particles.event, particles.species, particles.charge, particles.pt, particles.eta,
                  particles.phi, particles.z0, particles.energy);
  for (std::size_t event = 0; event < n_events; ++event) {
    InterruptScope::poll();
    Random random(seed, event);
    add_z_decay(particles, event, options, random);
    for (int remaining = draw_poisson(random, options.pileup); remaining > 0; --remaining) {
      add_soft_collision(particles, event, options.max_eta, random);
    }
  }
  return particles;
}

std::vector<double> leading_pair_mass(std::span<const std::int64_t> offsets,
                                      std::span<const double> pt, std::span<const double> eta,
                                      std::span<const double> phi) {
  if (eta.size() != pt.size() || phi.size() != pt.size()) {
    throw_error("pt, eta and phi have ", pt.size(), ", ", eta.size(), " and ", phi.size(),
                " entries; they must have the same number");
  }
  check_offsets("offsets", offsets, pt.size(), "objects");
  std::vector<double> masses(offsets.size() - 1, std::numeric_limits<double>::quiet_NaN());
  parallel_loop(masses.size(), 4096, [&](std::size_t event) {
    Kinematics leading{};
    Kinematics subleading{};
    for (std::int64_t i = offsets[event]; i < offsets[event + 1]; ++i) {
      if (pt[i] > subleading.pt) subleading = {pt[i], eta[i], phi[i]};
      if (subleading.pt > leading.pt) std::swap(leading, subleading);
    }
    if (subleading.pt > 0) {
      const double opening =
          std::cosh(leading.eta - subleading.eta) - std::cos(leading.phi - subleading.phi);
      masses[event] = std::sqrt(2 * leading.pt * subleading.pt * opening);
    }
  });
  return masses;
}

}  // namespace femtobarn::sim
