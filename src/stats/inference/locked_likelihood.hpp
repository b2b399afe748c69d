#pragma once

#include "core/error_message.hpp"
#include "femtobarn/stats/fit.hpp"
#include "stats/likelihood/integral_adaptation.hpp"

namespace femtobarn::stats {

/// Exclusive access to the likelihood of a converged result.
class LockedLikelihood {
 public:
  explicit LockedLikelihood(const Result& result)
      : x(get_minimum(result)),
        likelihood(follow_parameters(result.likelihood.value(), x)),
        state(likelihood.state()),
        function(state.function),
        lock_(state.mutex) {}

  Vector x;               ///< the free parameters at the minimum
  Likelihood likelihood;  ///< that of the result, with integration points that suit `x`
  LikelihoodState& state;
  LikelihoodFunction& function;

 private:
  static Vector get_minimum(const Result& result) {
    if (!result.likelihood) throw_error("this result was loaded, so it has no data; fit again");
    if (!result.converged)
      throw_error("the fit has not converged, so it has no profile or goodness of fit");
    Vector values;
    for (const Parameter& parameter : result.likelihood->state().graph->free_parameters)
      values.push_back(result.values.at(parameter.name()));
    return values;
  }

  std::scoped_lock<ForkSafeMutex> lock_;
};

}  // namespace femtobarn::stats
