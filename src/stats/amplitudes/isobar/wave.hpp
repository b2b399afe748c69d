#pragma once

// The expressions of one wave of a decay to three scalars.

#include "femtobarn/amplitudes/isobar.hpp"
#include "stats/amplitudes/lines/line.hpp"

namespace femtobarn::amplitudes {

/// The choices of a model that apply to each of its waves.
struct WaveDefaults {
  bool follows_laura;
  std::string spin_factor;
  Expr radius;
  Expr parent_radius;
  bool is_symmetrised;
};

/// A wave without its coefficient: the sum of scale * term.coefficient * term.value over the terms.
struct IsobarWave {
  Line line;   ///< The values of its terms include the spin and barrier factors.
  Expr scale;  ///< The real factors that do not depend on the observables.
  std::optional<WaveLine> bare_line{};  ///< Its value lacks the wave's coefficient.
};

/// Builds the Wave `wave`, summed over the permutations of identical particles. Throws if it is
/// invalid or forbidden.
IsobarWave build_wave(const Record& wave, const DalitzPlot& plot, const WaveDefaults& defaults);

/// A permutation of the particles. Element k - 1 is the number that replaces the number k.
using Permutation = std::array<int, 3>;

/// Returns `wave` with its pair permuted, and with the observables in its formulas replaced to
/// match.
Record permute_wave(const Record& wave, const DalitzPlot& plot, const Permutation& permutation);

}  // namespace femtobarn::amplitudes
