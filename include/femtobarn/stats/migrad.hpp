#pragma once

/// @file
/// The interface between a likelihood and Minuit's Migrad, without a dependency on Minuit.
/// minuit2.hpp and the Python package supply the call of Migrad itself.

#include <functional>
#include <optional>

#include "femtobarn/stats/fit.hpp"

namespace femtobarn::stats {

/// The options of a fit with Migrad.
struct MigradOptions {
  Values start{};  ///< initial values by name, which replace those of the parameters
  /// The limit on the evaluations of the value and of the gradient together. By default Migrad
  /// applies its own.
  std::optional<int> max_evaluations{};
};

/// The input of one run of Migrad. The vectors have an entry for each free parameter.
struct MigradProblem {
  /// Returns the value, and for `order` 1 the gradient too.
  std::function<Evaluation(std::span<const double> values, int order)> evaluate;
  bool has_gradient = true;        ///< false if the derivatives are unreliable
  std::vector<double> start{};     ///< the initial values
  std::vector<Interval> limits{};  ///< the limits, which may be infinite
  double errordef = 0.5;           ///< sets the scale of the tolerance, not the reported errors
  double tolerance = 1e-3;         ///< Migrad's tolerance on the estimated distance to the minimum
  int max_calls = 0;               ///< 0 selects Migrad's default
};

/// Runs Migrad, and returns the point at which it ends.
using MigradRunner = std::function<std::vector<double>(const MigradProblem&)>;

/// Minimises a likelihood with Migrad. The errors come from the exact Hessian, and are corrected
/// for weights.
/// @param likelihood the function to minimise
/// @param run_migrad the call of Migrad
/// @param options the initial values and the limit on evaluations
/// @return the result; check Result::valid
Result fit_with_migrad(const Likelihood& likelihood, const MigradRunner& run_migrad,
                       const MigradOptions& options = {});

/// Returns the limits for an external minimiser.
/// @param likelihood the function to minimise
/// @return an interval for each free parameter
/// @throws ArgumentError if a parameter is blinded
std::vector<Interval> get_limits(const Likelihood& likelihood);

/// Returns the limits for Minuit, whose transformation of a parameter with a distant limit would
/// lose the digits that locate the minimum.
/// @param likelihood the function to minimise
/// @return the result of get_limits, with infinity for each limit that is more than 1e6 standard
/// deviations from the initial value
/// @throws ArgumentError if a parameter is blinded
std::vector<Interval> get_minuit_limits(const Likelihood& likelihood);

}  // namespace femtobarn::stats
