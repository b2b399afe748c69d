#pragma once

// A sum of polynomials times complex exponentials, convolved with Gaussians and multiplied by an
// acceptance.

#include "graph/expression/exponential_sum.hpp"
#include "graph/expression/variable_bounds.hpp"
#include "stats/pdf/density.hpp"

namespace femtobarn::stats {

struct DecayModel {
  Observable t;
  std::vector<ExponentialPiece> pieces;
  /// If there are none, the pieces are not smeared, and their limits must be constants.
  std::vector<WeightedGaussian> gaussians{};
  std::optional<Interval> resolution_support{};  ///< Truncates the Gaussians.
  Expr acceptance = 1.0;
  /// Whether a rate may come so near 0 that the closed form of its integral would cancel.
  bool may_have_zero_rate = false;
};

/// One function for each power of each term of a piece.
using PieceFunctions = std::vector<std::vector<ComplexExpr>>;

/// Returns the density of `model`, which is normalised over `observables`. These include the time.
Density build_decay_density(DecayModel model, const std::vector<Observable>& observables,
                            const Region& region);

/// Returns the constant 0 for each function of `piece`.
PieceFunctions make_zero_functions(const ExponentialPiece& piece);

/// Returns `x` clamped to the limits of `piece`, for a formula that is smooth there.
Expr clamp_smoothly(Expr x, const ExponentialPiece& piece);

/// Returns the functions of `piece` at `x`, convolved with the resolution of `model`.
PieceFunctions evaluate_piece(const DecayModel& model, const ExponentialPiece& piece,
                              const Expr& x);

/// Returns the integrals of evaluate_piece() along `side`, in closed form. The resolution must not
/// be truncated, and no rate may be 0.
PieceFunctions integrate_piece(const DecayModel& model, const ExponentialPiece& piece,
                               const BoxSide& side, const ObservableRanges& get_range);

/// Returns the integrals along `side` of the acceptance times the function `power` of `term`, a
/// term of `piece`. An integral that depends on one continuous condition is tabulated over it. A
/// part that the term's coefficient does not need is 0.
ComplexExpr integrate_with_acceptance(const DecayModel& model, const ExponentialPiece& piece,
                                      const ExponentialTerm& term, std::size_t power,
                                      const BoxSide& side, const ObservableRanges& get_range);

/// Returns `piece` without those limits that cannot affect its convolution at `x`, for any values
/// of the parameters within their limits and of the observables within `get_range`.
ExponentialPiece remove_far_limits(ExponentialPiece piece,
                                   std::span<const WeightedGaussian> gaussians, const Expr& x,
                                   const ObservableRanges& get_range);

}  // namespace femtobarn::stats
