#pragma once

/// @file
/// Normalisation on simulated events, and the error that their finite number adds to a fit.

#include <optional>

#include "femtobarn/amplitudes/dalitz_plot.hpp"
#include "femtobarn/stats/fit.hpp"

namespace femtobarn::amplitudes {

/// Simulated events that were generated uniformly in phase space and passed the selection. As the
/// efficiency of a model they replace its integrals, and the density then lacks the factor of the
/// efficiency. Events outside the boundary or in a veto are left out.
struct Sample : Record {
  /// @param events A column for each observable of the phase space, which is copied.
  /// @param weights A weight of either sign for each event. Their scale does not matter.
  explicit Sample(const Data& events, const std::optional<Column>& weights = {});
};

/// The uncertainty of fitted parameters that is due to Monte Carlo normalisation. It is independent
/// of the errors of the Result, and adds to them in quadrature.
struct SampleErrors {
  std::vector<std::string> names;  ///< Those of Result::names.
  Values errors;                   ///< Standard deviations, in the unit of each parameter.
  std::vector<double> covariance;  ///< Row-major, in the order of `names`.
};

/// Estimates how much the fitted parameters would vary with other simulated events, from the spread
/// between independent parts of each Sample and of the Monte Carlo points of a four-body model. The
/// estimate itself has a precision of 10% to 20%.
/// @param result A converged fit, which must have its likelihood.
/// @return The errors, which are 0 if all integrals are quadratures.
/// @throws ArgumentError if `result` was loaded, has not converged or is distributed.
SampleErrors compute_sample_errors(const Result& result);

}  // namespace femtobarn::amplitudes
