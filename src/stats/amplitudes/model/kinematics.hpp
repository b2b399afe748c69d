#pragma once

// Two-body kinematics and barrier factors, as expressions. Masses and momenta are in GeV.

#include <optional>
#include <span>

#include "femtobarn/amplitudes/dalitz_plot.hpp"

namespace femtobarn::amplitudes {

/// Returns the Kallen function of (s, mass_a^2, mass_b^2), as the product of its two linear
/// factors.
Expr make_kallen(const Expr& s, const Expr& mass_a, const Expr& mass_b);

/// Returns the squared momentum of the daughters in the rest frame of a system of squared mass `s`.
/// It is negative below threshold.
Expr make_squared_momentum(const Expr& s, const Expr& mass_a, const Expr& mass_b);

/// Returns the square root of `value`, or 0 where it is not positive. The derivatives are finite.
Expr make_clamped_root(const Expr& value);

/// Returns the polynomial with the `coefficients` of the ascending powers of `x`, by Horner's rule.
Expr make_polynomial(const Expr& x, std::span<const double> coefficients);

/// Returns the Blatt-Weisskopf polynomial D_L(z), such as 1 + z and 9 + 3 z + z^2, for L = `spin`.
Expr make_barrier_polynomial(int spin, const Expr& z);

/// Returns 4 p q cos(theta) for `pair`, which needs no square root.
Expr make_helicity_product(const DalitzPlot& plot, Pair pair);

/// Returns the mass at which the momenta q0 and p0 are taken for a resonance of the given `mass`:
/// `mass` itself if its initial value is in `range`, and otherwise Laura++'s effective mass, which
/// lies in `range`. The choice is made once, so the result is smooth in the parameters. A mass that
/// starts in `range` is kept inside it by a saturation within a thousandth of the range of its
/// ends. With `keeps_pole_above_range`, only the lower end applies.
Expr make_reference_mass(const Expr& mass, Interval range, bool keeps_pole_above_range = false);

/// Throws unless `pair` has two different particles from 1 to 3. `owner` opens the message.
void check_pair(std::string_view owner, Pair pair);

}  // namespace femtobarn::amplitudes
