#pragma once

/// @file
/// Asymmetric peaks for invariant masses, beyond those of shapes.hpp.

#include "femtobarn/stats/shape.hpp"

namespace femtobarn::stats {

/// The two-sided Hypatia distribution: a generalised hyperbolic core with power-law tails.
///
/// With t = (x - mean) / sigma, the core is exp(beta (x - mean)) s^nu K_nu(zeta s), where
/// nu = lambda - 1/2, s^2 = 1 + (t / A)^2 and A^2 = zeta K_lambda(zeta) / K_(lambda + 1)(zeta).
/// For zeta = 0 it is exp(beta (x - mean)) (1 + t^2)^nu.
struct Hypatia : Shape {
  /// @param x The observable.
  /// @param mean The location, in the unit of `x`.
  /// @param sigma The scale, in the unit of `x`; positive.
  /// @param lambda The order of the core; dimensionless. It must be negative if `zeta` is 0.
  /// @param zeta The similarity of the core to a Gaussian; positive, or fixed at 0.
  /// @param beta The asymmetry, in the inverse unit of `x`.
  /// @param alpha_left The start of the left tail, in units of `sigma` from `mean`; positive.
  /// @param n_left The exponent of the left tail; positive.
  /// @param alpha_right The start of the right tail, in units of `sigma` from `mean`; positive.
  /// @param n_right The exponent of the right tail; positive.
  Hypatia(const Observable& x, const Expr& mean, const Expr& sigma, const Expr& lambda,
          const Expr& zeta, const Expr& beta, const Expr& alpha_left, const Expr& n_left,
          const Expr& alpha_right, const Expr& n_right);
};

/// Bukin's peak: a log-normal core between the half-maximum points, and Gaussian tails beyond them.
struct Bukin : Shape {
  /// @param x The observable.
  /// @param mean The position of the peak, in the unit of `x`.
  /// @param sigma The full width at half maximum over 2.3548, in the unit of `x`; positive.
  /// @param xi The asymmetry; dimensionless. The peak is wider on the right if it is positive.
  /// @param rho_left The quadratic coefficient of the left tail's logarithm; dimensionless.
  /// @param rho_right The same for the right tail. A tail rises again if its value is positive.
  Bukin(const Observable& x, const Expr& mean, const Expr& sigma, const Expr& xi,
        const Expr& rho_left, const Expr& rho_right);
};

}  // namespace femtobarn::stats
