#pragma once

/// @file
/// The decay time of a meson that mixes, and a spline for its acceptance.

#include <cstdint>
#include <variant>
#include <vector>

#include "femtobarn/graph/category.hpp"
#include "femtobarn/stats/shape.hpp"

namespace femtobarn::stats {

/// The signs of the true time at which a decay has a non-zero rate.
enum class DecaySides : std::uint8_t {
  positive,  ///< t > 0, as for a time since production.
  negative,  ///< t < 0.
  both,      ///< Any t, as for the difference of two decay times.
};

/// The optional arguments of an OscillatingDecay. The four coefficients are any expressions without
/// the time.
struct OscillatingDecayOptions {
  Expr delta_m = 0.0;      ///< The mass difference, in radians per unit of time.
  Expr delta_gamma = 0.0;  ///< The width difference, per unit of time.
  Expr cosh = 1.0;         ///< The coefficient of cosh(delta_gamma t / 2).
  Expr sinh = 0.0;         ///< The coefficient of sinh(delta_gamma t / 2).
  Expr cos = 0.0;          ///< The coefficient of cos(delta_m t).
  Expr sin = 0.0;          ///< The coefficient of sin(delta_m t).
  /// The standard deviation of each Gaussian of the resolution, in the unit of time; positive. If
  /// there are none, the decay is not smeared.
  std::vector<Expr> sigmas{};
  std::vector<Expr> fractions{};  ///< The fraction of each Gaussian but the last.
  /// One mean for all Gaussians or one for each, in the unit of time. The default is 0.
  std::vector<Expr> means{};
  /// The efficiency as a function of the measured time: an expression, or a shape such as BSpline.
  std::variant<Expr, Shape> acceptance = Expr(1.0);
  /// Further observables over which the shape is normalised, such as tags or angles.
  std::vector<Observable> observables{};
  DecaySides sides = DecaySides::positive;  ///< The support of the true time.
};

/// exp(-abs(t) / lifetime) times a sum of cosh, sinh, cos and sin terms, convolved with a sum of
/// Gaussians in closed form, and multiplied by an acceptance.
struct OscillatingDecay : Shape {
  /// @param t The observable: the measured decay time.
  /// @param lifetime The inverse of the mean decay width, in the unit of `t`; positive.
  /// @param options The mixing, the coefficients, the resolution and the acceptance.
  OscillatingDecay(const Observable& t, const Expr& lifetime,
                   const OscillatingDecayOptions& options = {});
};

/// A sum of B-splines. It takes the value of the first coefficient at and below the first knot, and
/// that of the last at and above the last knot.
struct BSpline : Shape {
  /// @param x The observable.
  /// @param knots At least two ascending knots, in the unit of `x`.
  /// @param coefficients As many as the knots, plus `degree` - 1. Their scale is arbitrary, so at
  /// least one must be fixed in a fit.
  /// @param degree The degree of the polynomials, from 1 to 5.
  BSpline(const Observable& x, const std::vector<double>& knots,
          const std::vector<Expr>& coefficients, int degree = 3);
};

}  // namespace femtobarn::stats
