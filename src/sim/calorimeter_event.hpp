#pragma once

#include "femtobarn/sim/calorimeter.hpp"
#include "sim/calorimeter_rings.hpp"

namespace femtobarn::sim {

/// The validated arguments of simulate_showers.
struct ShowerJob {
  const calo::Geometry& geometry;
  const ShowerParticles& particles;
  const ShowerOptions& options;
  calo::Locator locator;               ///< valid if the job has a particle or pile-up
  std::vector<RingLayer> ring_layers;  ///< likewise
  double max_eta;                      ///< of the pile-up
  std::uint64_t seed;
};

/// Writes the energy of each cell in `event`.
template <InstructionSet>
void simulate_shower_event(const ShowerJob& job, std::size_t event, float* energy);

}  // namespace femtobarn::sim
