#pragma once

/// @file
/// Three-body decays of particles with spin, in the Dalitz-plot decomposition.
/// docs/amplitudes-spin.md has the formulas. Spins and helicities are in units of hbar.

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "femtobarn/amplitudes/dalitz_plot.hpp"
#include "femtobarn/amplitudes/line_shapes.hpp"
#include "femtobarn/amplitudes/model.hpp"

namespace femtobarn::amplitudes {

/// The spin and, optionally, the parity of an external particle.
struct Particle : Record {
  /// @param spin The spin, followed by the sign of the parity if it matters: "1", "0-" or "3/2+".
  /// @param name A label for messages and files.
  /// @param longitudinal Whether a massless particle has all 2j + 1 helicities, as it has in the
  /// amplitude-serialization format. Otherwise it has only +j and -j.
  Particle(const std::string& spin, const std::string& name = "", bool longitudinal = false);
  /// @param spin The spin, followed by the sign of the parity if it matters.
  Particle(const char* spin) : Particle(std::string(spin)) {}
};

/// A function of the momentum q of the children of a vertex, in the rest frame of their parent.
struct FormFactor : Record {
  using Record::Record;
};

/// The form factor sqrt(z^l / D_l(z)) with z = (radius q)^2. It is not divided by its value at the
/// pole.
struct BlattWeisskopf : FormFactor {
  /// @param l The orbital angular momentum.
  /// @param radius The radius, in 1/GeV.
  BlattWeisskopf(int l, const Expr& radius);
};

/// The form factor q^l, with q in GeV. MomentumPower(0) is 1.
struct MomentumPower : FormFactor {
  /// @param l The exponent.
  explicit MomentumPower(int l);
};

/// The dependence of a two-body decay on the helicities of its ordered children. Without a form
/// factor, it has the BlattWeisskopf factor of its lowest orbital angular momentum.
struct Vertex : Record {
  using Record::Record;
};

/// A vertex with a definite orbital angular momentum and total spin of the children.
struct LsVertex : Vertex {
  /// @param l The orbital angular momentum.
  /// @param s The total spin of the children.
  /// @param form_factor Replaces the default form factor.
  LsVertex(int l, double s, const std::optional<FormFactor>& form_factor = {});
};

/// A vertex that is 1 for one pair of helicities, and 0 for all others.
struct HelicityVertex : Vertex {
  /// @param helicities Those of the first and of the second child.
  /// @param form_factor Replaces the default form factor.
  explicit HelicityVertex(const std::array<double, 2>& helicities,
                          const std::optional<FormFactor>& form_factor = {});
};

/// A vertex that is 1 for the helicities (a, b), and +1 or -1 for (-a, -b). (0, 0) counts once.
struct ParityVertex : Vertex {
  /// @param helicities The helicities a and b of the first and of the second child.
  /// @param parity_factor The value for (-a, -b). By default it follows from the parities.
  /// @param form_factor Replaces the default form factor.
  explicit ParityVertex(const std::array<double, 2>& helicities,
                        std::optional<int> parity_factor = {},
                        const std::optional<FormFactor>& form_factor = {});
};

/// Lists the LS couplings of a two-body decay, by ascending l and then s.
/// @param parent The decaying particle.
/// @param first The first child.
/// @param second The second child.
/// @param conserve_parity Whether to omit the couplings that violate parity. All three particles
/// then need a parity.
/// @return The allowed vertices. The list is empty if the decay is forbidden.
std::vector<LsVertex> list_ls_vertices(const Particle& parent, const Particle& first,
                                       const Particle& second, bool conserve_parity);

/// The options of a Chain. A vertex may be omitted if only one LS coupling is allowed.
struct ChainOptions {
  ComplexExpr coefficient{1.0, 0.0};   ///< The complex coupling.
  std::optional<Vertex> production{};  ///< The parent's decay to the resonance and the bachelor.
  std::optional<Vertex> decay{};       ///< The decay of the resonance to its pair.
  std::string group{};                 ///< The group in fit fractions. By default, the name.
  bool bachelor_first = false;         ///< Whether the bachelor is the first child of `production`.
};

/// One coupling of a decay through a resonance: parent -> resonance k, resonance -> i j.
struct Chain : Record {
  /// @param name The name in results and messages.
  /// @param line_shape The line shape of the resonance.
  /// @param pair The ordered children (i, j) of the resonance.
  /// @param spin The spin of the resonance, such as "3/2". With a parity, as in "3/2-", its decay
  /// must conserve parity.
  /// @param options The coefficient and the vertices.
  Chain(const std::string& name, const LineShape& line_shape, Pair pair, const std::string& spin,
        const ChainOptions& options = {});
};

/// A decay channel of a MultichannelBreitWigner.
struct WidthChannel : Record {
  /// @param coupling The squared coupling g^2, in GeV^2.
  /// @param mass_a The mass of the first particle, in GeV.
  /// @param mass_b The mass of the second particle, in GeV.
  /// @param l The orbital angular momentum.
  /// @param radius The radius of the BlattWeisskopf factor, in 1/GeV.
  WidthChannel(const Expr& coupling, double mass_a, double mass_b, int l = 0,
               const Expr& radius = 1.5);
};

/// The line shape 1 / (m0^2 - s - i sum of g^2 (2 q / m) F^2), where F is a channel's
/// BlattWeisskopf factor. Below a threshold, the momentum q is imaginary.
struct MultichannelBreitWigner : LineShape {
  /// @param mass The mass m0, in GeV.
  /// @param channels The decay channels.
  MultichannelBreitWigner(const Expr& mass, const std::vector<WidthChannel>& channels);
};

/// A BreitWigner whose running width is that of a given channel, whatever the wave's own decay.
struct ChannelBreitWigner : LineShape {
  /// @param mass The pole mass, in GeV.
  /// @param width The width at the pole mass, in GeV.
  /// @param mass_a The mass of the first particle of the channel, in GeV.
  /// @param mass_b The mass of the second particle, in GeV.
  /// @param l The orbital angular momentum.
  /// @param radius The radius of the barrier factor, in 1/GeV.
  ChannelBreitWigner(const Expr& mass, const Expr& width, double mass_a, double mass_b, int l,
                     const Expr& radius);
};

/// The options of a HelicityModel.
struct HelicityModelOptions {
  bool conserve_parity = false;  ///< Whether the parent's decay conserves parity.
  Expr radius = 1.5;             ///< The default radius of the resonances, in 1/GeV.
  Expr parent_radius = 0.0;      ///< The default radius of the parent, in 1/GeV.
  Efficiency efficiency{};       ///< The efficiency.
  std::vector<Veto> vetoes{};    ///< The mass windows in which the efficiency is 0.
};

/// The Dalitz-plot density of an unpolarised particle: the squared sum of the chains, summed over
/// the helicities of all four particles.
struct HelicityModel : Shape {
  /// Throws ArgumentError, with the chain's name, if a chain is forbidden.
  /// @param plot The phase space. Each chain is symmetrised, or for fermions antisymmetrised, in
  /// the plot's identical particles.
  /// @param particles The parent, followed by the particles 1, 2 and 3.
  /// @param chains The terms of the amplitude. At least one coefficient must be fixed.
  /// @param options Parity conservation, the radii and the acceptance.
  HelicityModel(const DalitzPlot& plot, const std::array<Particle, 4>& particles,
                const std::vector<Chain>& chains, const HelicityModelOptions& options = {});
};

/// Lists the incoherent components of a HelicityModel.
/// @param model A shape of the kind "HelicityModel".
/// @return For each component of compute_amplitudes(), the helicities of the parent and of the
/// particles 1, 2 and 3.
std::vector<std::array<double, 4>> list_helicities(const Shape& model);

/// Finds the parameters of coefficients that the Dalitz plot cannot determine, such as the phase
/// between the parity-conserving and the parity-violating part of a weak decay.
/// @param model A three-body amplitude model.
/// @return The names of a smallest set of free parameters that must be fixed for a unique minimum.
std::vector<std::string> find_redundant_parameters(const Shape& model);

}  // namespace femtobarn::amplitudes
