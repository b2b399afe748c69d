#pragma once

// The steps that a single fit and each fit of a batch share: minimisation, errors and validation.

#include <string>

#include "femtobarn/stats/fit.hpp"
#include "minimize/covariance.hpp"
#include "stats/likelihood/likelihood_function.hpp"

namespace femtobarn::stats {

using minimize::CovarianceEstimate;
using minimize::invert_active_block;
using minimize::Minimizer;
using minimize::Minimum;
using minimize::TerminationReason;

struct FitOutcome {
  Minimum minimum;
  CovarianceEstimate errors{};
  std::string problem{};  ///< why the fit is not valid; empty if it is
  int evaluation_count = 0;
  /// Set if the integration points are inaccurate at the minimum: the graph with accurate ones.
  std::shared_ptr<const LikelihoodGraph> adapted_graph{};
};

/// The number of times that a fit is repeated with FitOutcome::adapted_graph.
inline constexpr int max_graph_adaptations = 10;

/// Throws if `retries` or `max_evaluations` is out of range.
void validate_fit_options(const FitOptions& options);

/// Estimates the errors at `minimum`, which must not be undefined, and tests its validity.
/// `function` is the objective of `minimizer`.
FitOutcome analyse_minimum(LikelihoodFunction& function, Minimizer& minimizer, Minimum minimum);

/// Minimises from `start` and analyses the minimum. If a profile error finds a lower point, the
/// minimisation continues from there. If the minimum is undefined, no other field is set.
FitOutcome run_fit(LikelihoodFunction& function, const Vector& start, const FitOptions& options);

}  // namespace femtobarn::stats
