#pragma once

/// @file
/// The built-in shapes (PDFs). Each comment gives the density up to its normalisation. An argument
/// of type Expr may be a constant, a parameter, or an expression of parameters and observables.

#include <span>

#include "femtobarn/stats/shape.hpp"

namespace femtobarn::stats {

// Peaks

/// The normal distribution: exp(-t^2 / 2), with t = (x - mean) / sigma.
struct Gaussian : Shape {
  /// @param x The observable.
  /// @param mean The position of the peak, in the unit of `x`.
  /// @param sigma The standard deviation, in the unit of `x`; positive.
  Gaussian(const Observable& x, const Expr& mean, const Expr& sigma);
};

/// A Gaussian with a different width on each side of its peak.
struct BifurcatedGaussian : Shape {
  /// @param x The observable.
  /// @param mean The position of the peak, in the unit of `x`.
  /// @param sigma_left The width below the peak, in the unit of `x`; positive.
  /// @param sigma_right The width above the peak, in the unit of `x`; positive.
  BifurcatedGaussian(const Observable& x, const Expr& mean, const Expr& sigma_left,
                     const Expr& sigma_right);
};

/// The bivariate normal distribution.
struct CorrelatedGaussian : Shape {
  /// @param x The first observable.
  /// @param y The second observable.
  /// @param mean_x The mean of `x`, in its unit.
  /// @param mean_y The mean of `y`, in its unit.
  /// @param sigma_x The standard deviation of `x`, in its unit; positive.
  /// @param sigma_y The standard deviation of `y`, in its unit; positive.
  /// @param rho The correlation coefficient, strictly between -1 and 1.
  CorrelatedGaussian(const Observable& x, const Observable& y, const Expr& mean_x,
                     const Expr& mean_y, const Expr& sigma_x, const Expr& sigma_y, const Expr& rho);
};

/// A Gaussian core with a power-law tail on one side.
///
/// The tail begins at t = -alpha, where t = (x - mean) / sigma.
struct CrystalBall : Shape {
  /// @param x The observable.
  /// @param mean The position of the peak, in the unit of `x`.
  /// @param sigma The standard deviation of the core, in the unit of `x`; positive.
  /// @param alpha The start of the tail, in units of `sigma`; not 0. The tail is on the left if it
  /// is positive, and on the right if it is negative.
  /// @param n The exponent of the power law; positive.
  CrystalBall(const Observable& x, const Expr& mean, const Expr& sigma, const Expr& alpha,
              const Expr& n);
};

/// A Gaussian core with a power-law tail on each side.
struct DoubleCrystalBall : Shape {
  /// @param x The observable.
  /// @param mean The position of the peak, in the unit of `x`.
  /// @param sigma The standard deviation of the core, in the unit of `x`; positive.
  /// @param alpha_left The start of the left tail, in units of `sigma`; positive.
  /// @param n_left The exponent of the left tail; positive.
  /// @param alpha_right The start of the right tail, in units of `sigma`; positive.
  /// @param n_right The exponent of the right tail; positive.
  DoubleCrystalBall(const Observable& x, const Expr& mean, const Expr& sigma,
                    const Expr& alpha_left, const Expr& n_left, const Expr& alpha_right,
                    const Expr& n_right);
};

/// Johnson's SU distribution, for which gamma + delta asinh(t) is normally distributed.
///
/// The density is exp(-(gamma + delta asinh t)^2 / 2) / sqrt(1 + t^2), with t = (x - mean) / sigma.
struct JohnsonSU : Shape {
  /// @param x The observable.
  /// @param mean The location, in the unit of `x`.
  /// @param sigma The scale, in the unit of `x`; positive.
  /// @param gamma The skewness parameter; dimensionless.
  /// @param delta The tail parameter; positive. Smaller values give heavier tails.
  JohnsonSU(const Observable& x, const Expr& mean, const Expr& sigma, const Expr& gamma,
            const Expr& delta);
};

/// A skewed peak: exp(-ln^2(1 - tail t) / (2 w^2)).
///
/// Here t = (x - mean) / sigma, w = asinh(tail c) / c and c = sqrt(ln 4).
struct Novosibirsk : Shape {
  /// @param x The observable.
  /// @param mean The position of the peak, in the unit of `x`.
  /// @param sigma The standard deviation of a Gaussian of equal full width at half maximum, in the
  /// unit of `x`; positive.
  /// @param tail The asymmetry; dimensionless. The tail is on the left if it is positive.
  Novosibirsk(const Observable& x, const Expr& mean, const Expr& sigma, const Expr& tail);
};

/// Student's t distribution: (1 + t^2 / nu)^(-(nu + 1) / 2), with t = (x - mean) / sigma.
struct StudentT : Shape {
  /// @param x The observable.
  /// @param mean The position of the peak, in the unit of `x`.
  /// @param sigma The scale, in the unit of `x`; positive.
  /// @param nu The number of degrees of freedom; positive.
  StudentT(const Observable& x, const Expr& mean, const Expr& sigma, const Expr& nu);
};

/// The Landau distribution of t = (x - location) / scale, which peaks at t = -0.22278.
struct Landau : Shape {
  /// @param x The observable.
  /// @param location The location, in the unit of `x`.
  /// @param scale The scale, in the unit of `x`; positive.
  Landau(const Observable& x, const Expr& location, const Expr& scale);
};

// Resonances

/// The non-relativistic Breit-Wigner (Cauchy) distribution: 1 / ((x - mean)^2 + width^2 / 4).
struct BreitWigner : Shape {
  /// @param x The observable.
  /// @param mean The position of the peak, in the unit of `x`.
  /// @param width The full width at half maximum, in the unit of `x`; positive.
  BreitWigner(const Observable& x, const Expr& mean, const Expr& width);
};

/// A relativistic resonance of constant width: 1 / ((x^2 - mass^2)^2 + mass^2 width^2).
struct RelativisticBreitWigner : Shape {
  /// @param x The observable.
  /// @param mass The pole mass, in the unit of `x`; positive.
  /// @param width The full width at half maximum, in the unit of `x`; positive.
  RelativisticBreitWigner(const Observable& x, const Expr& mass, const Expr& width);
};

/// A relativistic resonance with a mass-dependent width, which decays to two particles.
///
/// The density is x G / ((x^2 - mass^2)^2 + mass^2 G^2) above m1 + m2, and 0 below. Here G = width
/// (q / q0)^(2 spin + 1) mass / x, q is the momentum of the decay products, and q0 is its value at
/// the pole.
struct TwoBodyBreitWigner : Shape {
  /// @param x The observable.
  /// @param mass The pole mass, in the unit of `x`; greater than m1 + m2.
  /// @param width The width at the pole, in the unit of `x`; positive.
  /// @param m1 The mass of the first decay product, in the unit of `x`.
  /// @param m2 The mass of the second decay product, in the unit of `x`.
  /// @param spin The orbital angular momentum of the decay, from 0 to 8.
  TwoBodyBreitWigner(const Observable& x, const Expr& mass, const Expr& width, double m1, double m2,
                     int spin = 0);
};

/// A Breit-Wigner distribution convolved with a Gaussian.
struct Voigtian : Shape {
  /// @param x The observable.
  /// @param mean The position of the peak, in the unit of `x`.
  /// @param width The full width at half maximum of the Breit-Wigner, in the unit of `x`; positive.
  /// @param sigma The standard deviation of the Gaussian, in the unit of `x`; positive.
  Voigtian(const Observable& x, const Expr& mean, const Expr& width, const Expr& sigma);
};

// Backgrounds

/// An exponential: exp(slope x).
struct Exponential : Shape {
  /// @param x The observable.
  /// @param slope The slope, per unit of `x`. It is negative for a falling distribution.
  Exponential(const Observable& x, const Expr& slope);
};

/// The exponential of a polynomial: exp(c1 x + c2 x^2 + ...).
struct ExponentialPolynomial : Shape {
  /// @param x The observable.
  /// @param coefficients 1 to 256 coefficients, from c1. The unit of ck is that of x^-k.
  ExponentialPolynomial(const Observable& x, const std::vector<Expr>& coefficients);
};

/// A power series: c0 + c1 x + c2 x^2 + ...
struct Polynomial : Shape {
  /// @param x The observable.
  /// @param coefficients 1 to 256 coefficients, from c0. The unit of ck is that of x^-k. One must
  /// be constant, since the normalisation removes a common factor.
  Polynomial(const Observable& x, const std::vector<Expr>& coefficients);
};

/// A Chebyshev series: 1 + c1 T1(u) + c2 T2(u) + ...
///
/// The variable u runs from -1 to 1 over the range of `x`.
struct Chebyshev : Shape {
  /// @param x The observable.
  /// @param coefficients Up to 255 dimensionless coefficients, from c1.
  Chebyshev(const Observable& x, const std::vector<Expr>& coefficients);
};

/// A Legendre series: 1 + c1 P1(u) + c2 P2(u) + ...
///
/// The variable u runs from -1 to 1 over the range of `x`.
struct Legendre : Shape {
  /// @param x The observable.
  /// @param coefficients Up to 255 dimensionless coefficients, from c1.
  Legendre(const Observable& x, const std::vector<Expr>& coefficients);
};

/// A linear combination of the Bernstein basis polynomials on the range of `x`.
struct Bernstein : Shape {
  /// @param x The observable.
  /// @param coefficients 1 to 256 dimensionless coefficients, one more than the degree. One must be
  /// constant, since the normalisation removes a common factor.
  Bernstein(const Observable& x, const std::vector<Expr>& coefficients);
};

/// The gamma distribution: t^(shape - 1) exp(-t) for t > 0, with t = (x - location) / scale.
struct Gamma : Shape {
  /// @param x The observable.
  /// @param shape The dimensionless shape parameter; positive.
  /// @param scale The scale, in the unit of `x`; positive.
  /// @param location The lower end of the support, in the unit of `x`.
  Gamma(const Observable& x, const Expr& shape, const Expr& scale, const Expr& location = 0.0);
};

/// The log-normal distribution: exp(-(ln x - mu)^2 / (2 sigma^2)) / x.
struct LogNormal : Shape {
  /// @param x The observable.
  /// @param mu The mean of ln x.
  /// @param sigma The standard deviation of ln x; positive.
  LogNormal(const Observable& x, const Expr& mu, const Expr& sigma);
};

// Edges and thresholds

/// A constant density, over the whole range or between two edges.
struct Uniform : Shape {
  /// @param x The observable, over whose whole range the density is constant.
  explicit Uniform(const Observable& x);
  /// @param x The observable.
  /// @param lower The lower edge, in the unit of `x`.
  /// @param upper The upper edge, in the unit of `x`.
  Uniform(const Observable& x, const Expr& lower, const Expr& upper);
};

/// A step function: 0 below `edge`, and 1 from there on.
struct Step : Shape {
  /// @param x The observable.
  /// @param edge The position of the step, in the unit of `x`.
  Step(const Observable& x, const Expr& edge);
};

/// The ARGUS distribution: x u^power exp(c u) below m0, with u = 1 - (x / m0)^2.
struct Argus : Shape {
  /// @param x The observable.
  /// @param m0 The kinematic end point, in the unit of `x`; positive.
  /// @param c The dimensionless slope.
  /// @param power The exponent; greater than -1.
  Argus(const Observable& x, const Expr& m0, const Expr& c, const Expr& power = 0.5);
};

/// The background in the mass difference of D* and D0.
///
/// The density is (1 - exp(-(x - threshold) / c)) (x / threshold)^a + b (x / threshold - 1) where x
/// is above the threshold and this is positive, and 0 elsewhere.
struct DstD0Background : Shape {
  /// @param x The observable.
  /// @param threshold The kinematic threshold, in the unit of `x`; positive.
  /// @param c The scale of the rise, in the unit of `x`; positive.
  /// @param a The exponent of the power law.
  /// @param b The dimensionless coefficient of the linear term.
  DstD0Background(const Observable& x, const Expr& threshold, const Expr& c, const Expr& a,
                  const Expr& b);
};

/// A turn-on curve that rises from `floor` to 1 as a quarter period of a sine.
///
/// The value is floor + (1 - floor) sin(pi / 2 (x - threshold) / width) between threshold and
/// threshold + width, and constant on both sides.
struct TriggerThreshold : Shape {
  /// @param x The observable.
  /// @param threshold The start of the rise, in the unit of `x`.
  /// @param width The length of the rise, in the unit of `x`; not 0. With a negative width the
  /// curve falls.
  /// @param floor The efficiency before the threshold.
  TriggerThreshold(const Observable& x, const Expr& threshold, const Expr& width,
                   const Expr& floor = 0.0);
};

// Decay times

/// An exponential decay, exp(-rate x) for x > 0, convolved with a Gaussian.
struct ExponentialGaussian : Shape {
  /// @param x The observable.
  /// @param mean The mean of the Gaussian, in the unit of `x`.
  /// @param sigma The standard deviation of the Gaussian, in the unit of `x`; positive.
  /// @param rate The decay rate, per unit of `x`; positive.
  ExponentialGaussian(const Observable& x, const Expr& mean, const Expr& sigma, const Expr& rate);
};

/// An exponential decay, exp(-t / lifetime) for t > 0, convolved with a sum of Gaussians.
struct Decay : Shape {
  /// @param t The observable: the measured decay time.
  /// @param lifetime The mean lifetime, in the unit of `t`; positive.
  /// @param sigmas The standard deviation of each Gaussian, in the unit of `t`; positive.
  /// @param fractions The fraction of each Gaussian but the last, before the restriction to the
  /// range.
  /// @param means One mean for all Gaussians or one for each, in the unit of `t`. The default is 0.
  Decay(const Observable& t, const Expr& lifetime, const std::vector<Expr>& sigmas,
        const std::vector<Expr>& fractions = {}, const std::vector<Expr>& means = {});
};

// Shapes from data

/// A histogram as a density: the content of each bin divided by its width.
///
/// For an acceptance or an efficiency, use `piecewise` instead.
struct HistogramShape : Shape {
  /// @param x The observable.
  /// @param edges The ascending bin edges, in the unit of `x`; one more than the contents.
  /// @param contents The non-negative content of each bin, in any unit. At most 1000 may contain
  /// observables.
  HistogramShape(const Observable& x, std::span<const double> edges,
                 const std::vector<Expr>& contents);
};

/// A histogram as a density that is linear between the bin centres.
///
/// The density is constant between the outermost centres and the outermost edges.
struct InterpolatedHistogram : Shape {
  /// @param x The observable.
  /// @param edges The ascending bin edges, in the unit of `x`; one more than the contents.
  /// @param contents The non-negative content of each bin, in any unit. At most 1000 may contain
  /// observables.
  InterpolatedHistogram(const Observable& x, std::span<const double> edges,
                        const std::vector<Expr>& contents);
};

/// An interpolated histogram whose heights are mixed with those of the adjacent bins.
struct SmoothedHistogram : Shape {
  /// @param x The observable.
  /// @param edges The ascending bin edges, in the unit of `x`; one more than the contents.
  /// @param contents The non-negative content of each bin, in any unit.
  /// @param smoothing The weight of the mean of the two adjacent heights, from 0 to 1.
  SmoothedHistogram(const Observable& x, std::span<const double> edges,
                    std::span<const double> contents, const Expr& smoothing);
};

/// The options of a KernelEstimate.
struct KernelOptions {
  /// The standard deviation of each Gaussian, in the unit of the observable; at least 0.001 of the
  /// range. 0 selects Silverman's rule.
  double bandwidth = 0;
  /// Whether to reflect the sample at the ends of the range, which removes the boundary bias.
  bool mirror = true;
  /// The weight of each point, or empty. Weights may be negative if their sum is positive; the
  /// density is 0 where the sum of the Gaussians is negative.
  std::span<const double> weights{};
  /// Whether each Gaussian's width is inversely proportional to the square root of the density at
  /// its point. `bandwidth` is then the geometric mean of the widths.
  bool adaptive = false;
};

/// A kernel density estimate (KDE): a sum of Gaussians at the points of a sample.
struct KernelEstimate : Shape {
  /// @param x The observable.
  /// @param sample The points, in the unit of `x`. Those outside the range are ignored.
  /// @param options The bandwidth, the mirroring and the weights.
  KernelEstimate(const Observable& x, std::span<const double> sample,
                 const KernelOptions& options = {});
};

}  // namespace femtobarn::stats
