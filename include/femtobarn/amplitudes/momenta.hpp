#pragma once

/// @file
/// The observables of amplitude models, computed from four-momenta.

#include <array>
#include <cstdint>
#include <vector>

#include "femtobarn/core/device.hpp"
#include "femtobarn/stats/data.hpp"

namespace femtobarn::amplitudes {

/// The meaning of the four columns of a particle.
enum class MomentumCoordinates : std::uint8_t {
  cartesian,       ///< E, px, py and pz.
  cartesian_mass,  ///< The mass, px, py and pz.
  collider,        ///< E, pT, the pseudorapidity, and the azimuth in radians.
  collider_mass,   ///< The mass, pT, the pseudorapidity, and the azimuth in radians.
};

/// The options of compute_invariants().
struct MomentumOptions {
  MomentumCoordinates coordinates = MomentumCoordinates::cartesian;  ///< What the columns hold.
  double unit = 1;  ///< The unit of energies, momenta and masses, in GeV: 0.001 for MeV.
};

/// Computes the observables of a three-body or a four-body decay. An event with a NaN gives NaN.
/// @param momenta Four columns for each of the 3 or 4 final-state particles, in any common frame.
/// @param options The coordinates and the unit of `momenta`.
/// @return For three particles "s12", "s13" and "s23", in GeV^2. For four, the observables "m12",
/// "m34", "cos12", "cos34" and "phi" of FourBodyPhaseSpace, and the squared masses "s12" to "s34"
/// and "s123" to "s234". They are on the device that holds `momenta`.
/// @throws ArgumentError if the columns differ in length, or if a particle's energy is well below
/// its momentum in most events, as it is if the columns are in another order.
stats::Events compute_invariants(const std::vector<std::array<stats::Column, 4>>& momenta,
                                 const MomentumOptions& options = {});

}  // namespace femtobarn::amplitudes
