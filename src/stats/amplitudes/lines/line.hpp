#pragma once

// The expressions of line shapes, for any system that decays to two particles.

#include "femtobarn/amplitudes/line_shapes.hpp"
#include "stats/amplitudes/model/model.hpp"

namespace femtobarn::amplitudes {

/// The decay for which a line shape is built.
struct LineContext {
  std::string owner;  ///< Opens each message, such as "wave 'rho0'".
  Expr s;             ///< The squared mass of the system, in GeV^2.
  Expr mass_a;        ///< The masses of the daughters, in GeV. They may vary from event to event.
  Expr mass_b;
  int spin = 0;       ///< The orbital angular momentum L of the daughters.
  Expr radius = 0.0;  ///< in 1/GeV
  /// The limits of the system's mass, in GeV. The momentum q0 is taken at the mass that
  /// make_reference_mass() selects.
  Interval mass_range;
  /// Whether a pole above `mass_range` keeps its true q0, as in GooFit. One below it never does.
  bool keeps_pole_above_range = true;
  /// Whether the barrier in the running width has the factor (q / q0)^L, as Laura++'s has with the
  /// Legendre spin factor.
  bool has_helicity_barrier = false;
  /// The daughters' masses for q0, in GeV, if `mass_a` and `mass_b` vary from event to event.
  std::optional<std::array<Expr, 2>> nominal_masses{};
};

/// One term coefficient * value of a line shape. The coefficient does not depend on s.
struct LineTerm {
  ComplexExpr coefficient;
  ComplexExpr value;
};

struct Line {
  std::vector<LineTerm> terms;
  /// The mass at which the wave's barrier factors are 1. Without it, the wave has none.
  std::optional<Expr> mass{};
  /// Whether the terms are separate waves for a convention that rescales waves, as in a K-matrix.
  bool has_separate_scales = false;
  /// The masses and widths that a fit must keep positive, for ShapeNode::positive_arguments.
  std::vector<PositiveArgument> positive_arguments{};

  /// Returns R(s), the sum of the terms.
  [[nodiscard]] ComplexExpr sum_terms() const;
};

/// Returns the line shape R(s), without spin and barrier factors. Throws if its arguments are
/// invalid or do not suit `context`.
Line build_line(const LineShape& shape, const LineContext& context);

/// Returns q0^2, the squared momentum of the daughters for a resonance of the given `mass`. It is
/// positive for all values of the parameters.
Expr make_squared_pole_momentum(const Expr& mass, const LineContext& context);

/// Returns factor * value. If both parts of `value` are multiples of one node, as those of a
/// Breit-Wigner function are, that node is multiplied instead, which saves a multiplication.
ComplexExpr multiply_by_real(const ComplexExpr& value, const Expr& factor);

}  // namespace femtobarn::amplitudes
