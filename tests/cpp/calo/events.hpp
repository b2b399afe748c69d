#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <vector>

#include "core/random.hpp"
#include "femtobarn/calo/cluster.hpp"
#include "femtobarn/sim/calorimeter.hpp"

namespace femtobarn::calo {

inline const Geometry& get_atlas() {
  static const Geometry geometry = atlas_geometry();
  return geometry;
}

/// Returns events of noise and `pileup` soft particles.
inline Array<float> simulate_pileup_events(const Geometry& geometry, std::size_t event_count,
                                           double pileup) {
  const std::vector<std::int64_t> offsets(event_count + 1);
  return sim::simulate_showers(geometry, {.offsets = offsets}, {.pileup = pileup, .seed = 7});
}

/// Returns events of noise and showers of 2.5 GeV mean ET, a fifth of them hadronic.
inline Array<float> simulate_shower_events(const Geometry& geometry, std::size_t event_count,
                                           std::size_t particles_per_event) {
  const std::size_t size = event_count * particles_per_event;
  std::vector<std::int64_t> offsets(event_count + 1);
  for (std::size_t i = 0; i <= event_count; ++i)
    offsets[i] = static_cast<std::int64_t>(i * particles_per_event);
  std::vector<double> energy(size), eta(size), phi(size);
  Array<bool> hadron(size);
  Random random(1, 0);
  for (std::size_t i = 0; i < size; ++i) {
    eta[i] = random.uniform(-3.6, 3.6);
    phi[i] = random.uniform(-std::numbers::pi, std::numbers::pi);
    energy[i] = -1.25 * std::log(random.uniform() * random.uniform()) * std::cosh(eta[i]);
    hadron[i] = random.uniform() < 0.2;
  }
  return sim::simulate_showers(geometry, {offsets, energy, eta, phi, {hadron.data(), size}},
                               {.seed = 0});
}

template <class T>
bool is_bit_identical(View<const T> a, View<const T> b) {
  return a.size() == b.size() && (a.empty() || std::memcmp(to_vector(a).data(), to_vector(b).data(),
                                                           a.size() * sizeof(T)) == 0);
}

inline bool is_bit_identical(const Clusters& a, const Clusters& b) {
  return a.moments == b.moments &&
         is_bit_identical(a.event_offsets.view(), b.event_offsets.view()) &&
         is_bit_identical(a.cell_offsets.view(), b.cell_offsets.view()) &&
         is_bit_identical(a.cells.view(), b.cells.view()) &&
         is_bit_identical(a.weights.view(), b.weights.view()) &&
         std::ranges::all_of(a.moments,
                             [&](Moment moment) { return is_bit_identical(a[moment], b[moment]); });
}

}  // namespace femtobarn::calo
