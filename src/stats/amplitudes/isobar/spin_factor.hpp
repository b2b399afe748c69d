#pragma once

// The spin factor and the two barrier factors of a wave of three scalars.

#include "stats/amplitudes/lines/line.hpp"

namespace femtobarn::amplitudes {

/// The product of the factors is scale * shape.
struct SpinFactor {
  Expr scale = 1.0;  ///< Has no observables.
  Expr shape = 1.0;  ///< Is the same expression for all resonances of one pair, spin and radius.
};

/// Returns T B(q) B(p) for the spin and the radius of `context`. `form` names the spin factor T.
/// The barrier factors are 1 at `pole_mass`, and are omitted if there is none.
SpinFactor make_spin_factor(const DalitzPlot& plot, Pair pair, std::string_view form,
                            const LineContext& context, const Expr& parent_radius,
                            const std::optional<Expr>& pole_mass);

}  // namespace femtobarn::amplitudes
