#pragma once

/// @file
/// The numbers behind the plots of an amplitude fit.

#include <complex>

#include "femtobarn/amplitudes/fit_fractions.hpp"
#include "femtobarn/stats/projection.hpp"

namespace femtobarn::amplitudes {

/// A projection, with the contribution of each wave.
struct WaveProjection {
  Projection total;                ///< The data, the whole model and the pulls.
  std::vector<std::string> names;  ///< The groups of waves; none if the model is blinded.
  /// For each group, the events that it would give without interference, with the efficiency.
  std::vector<ProjectionComponent> waves;
  /// The part of the model that is no amplitude model, if there is one and it is not blinded.
  std::optional<ProjectionComponent> background{};
};

/// Projects an unbinned fit onto a variable of phase space, wave by wave.
/// @param result The fit, which must have its likelihood.
/// @param options As for project(). On a Dalitz plot the observable is "s12", "m12" or
/// "cos_theta12", or the same for the pair 13 or 23.
/// @param groups Groups of waves that replace the default ones.
/// @return The projection.
/// @throws ArgumentError if the fit has no amplitude model, or is loaded, binned or distributed.
WaveProjection project_waves(const Result& result, const ProjectionOptions& options,
                             const WaveGroups& groups = {});

/// The comparison of data and model in rectangular bins of about equal expected contents.
struct BinnedPulls {
  std::vector<std::string> observables;       ///< Those of the phase space.
  std::vector<std::vector<Interval>> limits;  ///< By bin and observable, in the observable's unit.
  std::vector<double> counts;    ///< The events, or the sum of their weights; empty if blinded.
  std::vector<double> expected;  ///< The fitted model, in events; empty if blinded.
  std::vector<double> pulls;     ///< The signed root of the deviance, in standard deviations.
  /// The data in equal bins of the first two observables, for display; empty if blinded.
  Histogram histogram{};
};

/// Compares an unbinned fit with its data in adaptive bins of phase space. Result::goodness_of_fit
/// gives the chi-square test.
/// @param result The fit, which must have its likelihood.
/// @param options The category and the part. `bins` is the number along each observable.
/// @return The bins and their pulls.
/// @throws ArgumentError if the fit has no amplitude model, or is loaded, binned or distributed.
BinnedPulls compute_pulls(const Result& result, const ProjectionOptions& options = {});

/// The line shape of a wave in the complex plane.
struct ArgandCurve {
  std::vector<double> masses;                ///< In GeV.
  std::vector<std::complex<double>> values;  ///< The coefficient times the line shape.
  /// For each mass, the variance of the real part, the covariance, and the variance of the
  /// imaginary part. They are 0 without a fit.
  std::vector<std::array<double, 3>> covariances;
};

/// Evaluates the coefficient times the line shape of a wave, without its spin and barrier factors.
/// @param model An amplitude model, or a shape that contains exactly one.
/// @param waves The names of the waves to add up, such as all of one spin and pair.
/// @param masses The masses in GeV. By default 1000 that span the kinematic range.
/// @param result The fit whose values and covariance are used, or null for the initial values.
/// @return The curve.
/// @throws ArgumentError if a wave is unknown, has no line shape, or is blinded.
ArgandCurve compute_argand_curve(const Shape& model, const std::vector<std::string>& waves,
                                 std::span<const double> masses = {},
                                 const Result* result = nullptr);

}  // namespace femtobarn::amplitudes
