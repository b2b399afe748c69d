#pragma once

// Expands the chains of a HelicityModel into terms with cyclic pairs and explicit vertices.

#include "stats/amplitudes/lines/line.hpp"
#include "stats/amplitudes/spin/vertex.hpp"
#include "stats/pdf/node.hpp"

namespace femtobarn::amplitudes {

/// The arguments of a HelicityModel that its chains share.
struct ThreeBodySystem {
  /// Reads and validates the arguments of `node`.
  explicit ThreeBodySystem(const ShapeNode& node);

  DalitzPlot plot;
  std::array<SpinState, 4> spins;  ///< Of the parent, and of the particles 1, 2 and 3.
  bool conserves_parity;           ///< Whether the parent's decay does.
  Expr radius;                     ///< in 1/GeV
  Expr parent_radius;              ///< in 1/GeV
};

/// Returns the pair (2, 3), (3, 1) or (1, 2) of the particle `bachelor`.
constexpr Pair get_cyclic_pair(int bachelor) { return {bachelor % 3 + 1, (bachelor + 1) % 3 + 1}; }

/// A chain for one assignment of the identical particles. The resonance is the first child of
/// `production`, and the children of `decay` are the cyclic pair of `bachelor`.
struct ChainTerm {
  int bachelor;
  int sign;  ///< Multiplies the chain's coefficient.
  ResolvedVertex production;
  ResolvedVertex decay;
};

struct ResolvedChain {
  std::string name;
  std::string owner;  ///< Opens each message, such as "chain 'rho'".
  SpinState resonance;
  std::vector<ChainTerm> terms;
};

/// Validates a record of the kind "Chain". Throws if the chain is forbidden.
ResolvedChain resolve_chain(const Record& chain, const ThreeBodySystem& system);

/// Return the decays of the parent and of the resonance in a term with the given `bachelor`.
TwoBodyDecay get_production(const ThreeBodySystem& system, SpinState resonance, int bachelor);
TwoBodyDecay get_decay(const ThreeBodySystem& system, SpinState resonance, int bachelor);

/// Returns the decay for which the line shape of `term` is built, as a function of `s`.
LineContext make_line_context(const ThreeBodySystem& system, const ResolvedChain& chain,
                              const ChainTerm& term, const Expr& s);

}  // namespace femtobarn::amplitudes
