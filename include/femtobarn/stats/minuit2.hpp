#pragma once

/// @file
/// Minuit2 as the minimiser of a likelihood. A program that includes this header must link
/// Minuit2 6.36 or later.

#include <Minuit2/FCNBase.h>
#include <Minuit2/FunctionMinimum.h>
#include <Minuit2/MnMigrad.h>
#include <Minuit2/MnUserParameters.h>

#include <cmath>
#include <functional>
#include <string>
#include <utility>

#include "femtobarn/stats/migrad.hpp"

namespace femtobarn::stats {

namespace detail {

inline ROOT::Minuit2::MnUserParameters make_minuit2_parameters(
    const Likelihood& likelihood, const std::vector<double>& start,
    const std::vector<Interval>& limits) {
  ROOT::Minuit2::MnUserParameters parameters;
  for (std::size_t i = 0; i < start.size(); ++i) {
    const std::string& name = likelihood.free_parameters()[i].name();
    const auto [lower, upper] = limits[i];
    parameters.Add(name, start[i], start[i] == 0 ? 0.1 : 0.01 * std::abs(start[i]));
    if (std::isfinite(upper - lower)) {
      parameters.SetLimits(name, lower, upper);
    } else if (std::isfinite(lower)) {
      parameters.SetLowerLimit(name, lower);
    } else if (std::isfinite(upper)) {
      parameters.SetUpperLimit(name, upper);
    }
  }
  return parameters;
}

/// Supplies the value and the gradient to Minuit2. The Hessian is withheld, since Minuit2's errors
/// are wrong with it once a parameter is fixed.
class MigradFunction : public ROOT::Minuit2::FCNBase {
 public:
  explicit MigradFunction(MigradProblem problem) : problem_(std::move(problem)) {}

  double operator()(const std::vector<double>& values) const override {
    return problem_.evaluate(values, 0).value;
  }
  [[nodiscard]] std::vector<double> Gradient(const std::vector<double>& values) const override {
    return problem_.evaluate(values, 1).gradient;
  }
  [[nodiscard]] bool HasGradient() const override { return problem_.has_gradient; }
  [[nodiscard]] double Up() const override { return problem_.errordef; }

 private:
  MigradProblem problem_;
};

}  // namespace detail

/// A likelihood as a function for Minuit2's own minimisers and errors.
class Minuit2Function : public detail::MigradFunction {
 public:
  /// @param likelihood the function to minimise
  /// @throws ArgumentError if Likelihood::errordef does; fit_with_minuit2 handles those cases
  explicit Minuit2Function(const Likelihood& likelihood)
      : MigradFunction({.evaluate = std::bind_front(&Likelihood::evaluate, likelihood),
                        .has_gradient = likelihood.is_smooth(),
                        .errordef = likelihood.errordef()}),
        likelihood_(likelihood) {}

  /// @return the free parameters, with their initial values and limits
  /// @throws ArgumentError if a parameter is blinded
  [[nodiscard]] ROOT::Minuit2::MnUserParameters parameters() const {
    return detail::make_minuit2_parameters(likelihood_, likelihood_.start(),
                                           get_minuit_limits(likelihood_));
  }

 private:
  Likelihood likelihood_;
};

/// Minimises a likelihood with Minuit2's Migrad. The errors come from the exact Hessian, and are
/// corrected for weights.
/// @param likelihood the function to minimise
/// @param options the initial values and the limit on evaluations
/// @return the result; check Result::valid
inline Result fit_with_minuit2(const Likelihood& likelihood, const MigradOptions& options = {}) {
  const auto run_migrad = [&](const MigradProblem& problem) {
    const detail::MigradFunction function(problem);
    ROOT::Minuit2::MnMigrad migrad(
        function, detail::make_minuit2_parameters(likelihood, problem.start, problem.limits));
    return migrad(problem.max_calls, problem.tolerance).UserParameters().Params();
  };
  return fit_with_migrad(likelihood, run_migrad, options);
}

}  // namespace femtobarn::stats
