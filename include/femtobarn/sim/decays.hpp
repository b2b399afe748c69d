#pragma once

/// @file
/// Toy generators: collisions with a Z boson that decays to two leptons, and displaced decays.

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace femtobarn::sim {

inline constexpr double z_mass = 91.1876;          ///< The Z boson's pole mass, in GeV.
inline constexpr double z_width = 2.4952;          ///< The Z boson's full width, in GeV.
inline constexpr double min_z_mass = 40;           ///< The lowest generated mass, in GeV.
inline constexpr double max_z_mass = 150;          ///< The highest generated mass, in GeV.
inline constexpr double k0s_mass = 0.497611;       ///< In GeV.
inline constexpr double k0s_decay_length = 26.84;  ///< c times the mean life, in mm.

/// Particle types, with the Particle Data Group's codes without their sign.
enum class Species : std::int32_t { electron = 11, muon = 13, photon = 22, pion = 211 };

/// The options of z_events.
struct CollisionOptions {
  Species lepton = Species::muon;       ///< Species::electron or Species::muon.
  double pileup = 20;                   ///< The mean number of soft collisions, at most 1000.
  double max_eta = 1.2;                 ///< The limit of every particle's |eta|, from 0.1 to 5.
  std::optional<std::uint64_t> seed{};  ///< By default each call uses a new seed.
};

/// Columns with a row for each particle. An event starts with its two leptons.
struct Particles {
  std::vector<std::int64_t> event;   ///< The index of the event.
  std::vector<Species> species;      ///< The particle type.
  std::vector<std::int32_t> charge;  ///< In units of e.
  std::vector<double> pt;            ///< The transverse momentum, in GeV.
  std::vector<double> eta;           ///< The pseudorapidity.
  std::vector<double> phi;           ///< The azimuth, in radians.
  std::vector<double> z0;            ///< The position of the collision along the beam, in mm.
  std::vector<double> energy;        ///< In GeV; every particle is treated as massless.
};

/// Generates Z decays with pile-up. The Z's mass follows a relativistic Breit-Wigner distribution.
/// Both leptons have pT above 10 GeV, which does not distort that distribution. Pile-up consists of
/// charged pions and photons above 0.5 GeV.
/// @param n_events The number of events.
/// @param options An event depends only on these and on its index.
/// @return The particles of all events.
Particles z_events(std::size_t n_events, const CollisionOptions& options = {});

/// The options of generate_decays. The defaults describe K0S decays to charged pions.
struct TwoBodyDecayOptions {
  double mass = k0s_mass;  ///< Of the neutral parent, in GeV.
  /// Of the positive and the negative daughter, in GeV.
  std::array<double, 2> daughter_masses{0.13957039, 0.13957039};
  double decay_length = k0s_decay_length;  ///< c times the mean life, in mm.
  std::array<double, 2> pt{0.5, 5};        ///< The range in GeV of the parent's log-uniform pT.
  std::array<double, 2> eta{-1.2, 1.2};    ///< The range of its uniform pseudorapidity.
  std::optional<std::uint64_t> seed{};     ///< By default each call uses a new seed.
};

/// Columns with a row for each daughter. The positive one of a decay comes first.
struct DecayProducts {
  std::vector<double> momentum;  ///< px, py and pz, in GeV.
  std::vector<double> charge;    ///< In units of e.
  std::vector<double> vertex;    ///< x, y and z of the decay, in mm.
  std::vector<double> mass;      ///< In GeV.
};

/// Generates isotropic two-body decays of neutral particles, after an exponential flight.
/// @param origins x, y and z in mm of the point at which each parent is made.
/// @param options A decay depends only on these, on its origin and on its index.
/// @return Two daughters for each origin.
DecayProducts generate_decays(std::span<const double> origins,
                              const TwoBodyDecayOptions& options = {});

/// Computes each event's invariant mass of the two massless objects of highest pT.
/// @param offsets Event i has the objects from offsets[i] to below offsets[i + 1].
/// @param pt The objects' transverse momenta, in GeV.
/// @param eta The objects' pseudorapidities.
/// @param phi The objects' azimuths, in radians.
/// @return The masses in GeV; NaN for an event with fewer than two objects of positive pT.
std::vector<double> leading_pair_mass(std::span<const std::int64_t> offsets,
                                      std::span<const double> pt, std::span<const double> eta,
                                      std::span<const double> phi);

}  // namespace femtobarn::sim
