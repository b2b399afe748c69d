#pragma once

// The peaks of line shapes, along which Monte Carlo points are sampled.

#include <vector>

#include "femtobarn/graph/columns.hpp"
#include "femtobarn/graph/complex.hpp"

namespace femtobarn::amplitudes {

/// A Cauchy distribution of a squared mass s, truncated to limits that may depend on other masses.
/// All quantities are in GeV^2.
struct MassPeak {
  double centre = 0;
  double half_width = 0;

  /// Returns a distribution that is nearly uniform for masses up to `max_mass`, in GeV.
  static MassPeak make_flat(double max_mass) { return {0, 3 * max_mass * max_mass}; }

  /// Returns the value of s below which lies the given `fraction` of the distribution.
  [[nodiscard]] graph::Expr make_quantile(const graph::Expr& fraction, const graph::Expr& lower,
                                          const graph::Expr& upper) const;

  /// Returns the inverse of the normalised density at `s`.
  [[nodiscard]] graph::Expr make_inverse_density(const graph::Expr& s, const graph::Expr& lower,
                                                 const graph::Expr& upper) const;

  /// Whether one of the two distributions can serve for both.
  [[nodiscard]] bool is_similar(const MassPeak& other) const;
};

/// Returns up to three peaks of the squared magnitude of `line` within `masses`, in GeV, with the
/// strongest first, and a wide one for the tails of a narrow peak; or one flat distribution. `s` is
/// the variable of `line`, whose parameters take their initial values.
std::vector<MassPeak> find_mass_peaks(const graph::ComplexExpr& line, const graph::Expr& s,
                                      graph::Interval masses);

}  // namespace femtobarn::amplitudes
