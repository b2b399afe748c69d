#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "femtobarn/calo/geometry.hpp"
#include "femtobarn/core/array.hpp"

namespace femtobarn::sim {

/// Particles that travel in straight lines from the origin.
struct ShowerParticles {
  std::span<const std::int64_t>
      offsets{};                     ///< event e has the particles [offsets[e], offsets[e + 1])
  std::span<const double> energy{};  ///< GeV
  std::span<const double> eta{};     ///< pseudorapidity
  std::span<const double> phi{};     ///< azimuth, in radians
  std::span<const bool> hadron{};    ///< true for a hadron; if empty, all are electrons or photons
};

/// The options of simulate_showers().
struct ShowerOptions {
  double pileup = 0;  ///< the mean number of soft particles that are added to an event
  double noise = 1;   ///< a factor on each cell's Gaussian noise
  std::optional<std::uint64_t> seed{};  ///< if unset, each call uses a new seed
};

/// Simulates showers, noise and pile-up. A shower has a longitudinal gamma profile, and a
/// transverse core with a tail. Its mean response is 1, with a resolution of 10% / sqrt(E / GeV),
/// or 50% / sqrt(E / GeV) for a hadron. An event depends only on its particles, its index and the
/// seed.
///
/// @param geometry A calorimeter that has the cells' sizes.
/// @param particles The particles of each event.
/// @param options The pile-up, the noise and the seed.
/// @return The cells' energies as an array (n_events, n_cells), in the geometry's unit.
Array<float> simulate_showers(const calo::Geometry& geometry, const ShowerParticles& particles,
                              const ShowerOptions& options = {});

}  // namespace femtobarn::sim
