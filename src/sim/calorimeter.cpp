#include "femtobarn/sim/calorimeter.hpp"

#include <algorithm>
#include <cmath>

#include "calo/geometry/detector.hpp"
#include "core/dispatch.hpp"
#include "core/error_message.hpp"
#include "core/offsets.hpp"
#include "core/threads.hpp"
#include "femtobarn/core/seed.hpp"
#include "sim/calorimeter_event.hpp"

namespace femtobarn::sim {
namespace {

constexpr double max_pileup = 1e6;

void check_arguments(const ShowerParticles& particles, const ShowerOptions& options) {
  const std::size_t particle_count = particles.energy.size();
  if (particles.eta.size() != particle_count || particles.phi.size() != particle_count ||
      (particles.hadron.size() != particle_count && !particles.hadron.empty())) {
    throw_error("eta, phi and hadron have ", particles.eta.size(), ", ", particles.phi.size(),
                " and ", particles.hadron.size(),
                " entries; each must have as many entries as energy, ", particle_count);
  }
  check_offsets("offsets", particles.offsets, particle_count, "particles");
  for (std::size_t i = 0; i < particle_count; ++i) {
    if (!(particles.energy[i] >= 0 &&
          std::isfinite(particles.energy[i] + particles.eta[i] + particles.phi[i]))) {
      throw_error("particle ", i, " has energy ", particles.energy[i], ", eta ", particles.eta[i],
                  " and phi ", particles.phi[i], "; give finite numbers, and no negative energy");
    }
  }
  if (!(options.pileup >= 0 && options.pileup <= max_pileup)) {
    throw_error("pileup is ", options.pileup, "; give 0 to ", max_pileup);
  }
  if (!(options.noise >= 0 && std::isfinite(options.noise))) {
    throw_error("noise is ", options.noise, "; give a finite factor that is not negative");
  }
}

}  // namespace

Array<float> simulate_showers(const calo::Geometry& geometry, const ShowerParticles& particles,
                              const ShowerOptions& options) {
  check_arguments(particles, options);
  const std::size_t event_count = particles.offsets.size() - 1;
  ShowerJob job{geometry, particles, options, {}, {}, 0, resolve_seed(options.seed)};
  if (options.pileup > 0) {
    const auto [min_cell_eta, max_cell_eta] = std::ranges::minmax(geometry.cells().eta);
    job.max_eta = std::min(std::max(-min_cell_eta, max_cell_eta), 5.0F);
  }
  if (options.pileup > 0 ||
      std::ranges::any_of(particles.energy, [](double value) { return value > 0; })) {
    job.locator = geometry.detector().get_locator().view();
    job.ring_layers =
        RingLayer::index_layers(geometry.cells(), job.locator, geometry.layers().size());
  }
  Array<float> energy(event_count * geometry.n_cells());
  const InstructionSet instruction_set = Device().instruction_set();
  parallel_for(event_count, [&](std::size_t event, int) {
    dispatch_instruction_set(instruction_set, [&]<InstructionSet I>() {
      simulate_shower_event<I>(job, event, energy.data() + event * geometry.n_cells());
    });
  });
  return energy;
}

}  // namespace femtobarn::sim
