#include "stats/inference/fit_outcome.hpp"

#include "core/error_message.hpp"
#include "stats/likelihood/integral_adaptation.hpp"
#include "stats/likelihood/integral_check.hpp"
#include "stats/likelihood/positivity_penalty.hpp"

namespace femtobarn::stats {
namespace {

std::string describe_problem(const Minimum& minimum, const CovarianceEstimate& errors,
                             LikelihoodFunction& function) {
  if (minimum.status.reason == TerminationReason::infeasible) {
    std::string reason = function.describe_undefined_direct_term(minimum.x.data());
    if (!reason.empty()) return reason;
    function.get_penalty().evaluate_penalty(minimum.x.data());
    return function.get_penalty().describe_violation();
  }
  std::string problem;
  if (minimum.status.reason == TerminationReason::evaluation_limit) {
    problem = "the minimiser stopped before it reached a minimum";
  } else if (minimum.status.reason == TerminationReason::stalled) {
    problem = "the minimiser found no step that reduces the NLL, although the gradient is not 0";
  } else if (errors.lower_point) {
    problem = "the profile of a parameter at a limit falls below this minimum";
  }
  std::string names;
  for (const int i : errors.undetermined) {
    names += format_message(names.empty() ? "'" : ", '",
                            function.get_graph().free_parameters[i].name(), "'");
  }
  if (names.empty()) return problem;
  if (!minimum.is_converged())
    return problem + "; the Hessian is not positive definite in " + names;
  return "the data do not determine " + names + " apart from the other parameters";
}

}  // namespace

void validate_fit_options(const FitOptions& options) {
  if (options.retries < 0) throw_error("retries is ", options.retries, "; give at least 0");
  if (options.max_evaluations < 1)
    throw_error("max_evaluations is ", options.max_evaluations, "; give at least 1");
}

FitOutcome analyse_minimum(LikelihoodFunction& function, Minimizer& minimizer, Minimum minimum) {
  FitOutcome outcome{std::move(minimum)};
  // The integrals are checked first, while the function's tables are still those of the minimum.
  std::optional<std::string> integral_problem = find_integral_problem(function, outcome.minimum.x);
  try {
    outcome.adapted_graph = adapt_graph(function.get_graph(), outcome.minimum.x);
  } catch (const ArgumentError& error) {
    integral_problem = format_message("at the minimum, ", error.what());
  }
  if (outcome.adapted_graph) {
    integral_problem =
        "the integrals over phase space are inaccurate at the minimum, since masses or widths have "
        "moved; fit again with the fitted values as the parameters' initial values";
  }
  outcome.errors = minimize::estimate_covariance(minimizer, outcome.minimum);
  outcome.problem =
      integral_problem.value_or(describe_problem(outcome.minimum, outcome.errors, function));
  return outcome;
}

FitOutcome run_fit(LikelihoodFunction& function, const Vector& start, const FitOptions& options) {
  constexpr int max_continuations = 4;
  Minimizer minimizer(function, options.max_evaluations);
  Minimum minimum = minimizer.minimize_with_restarts(start, function.get_bounds(), options.retries);
  if (minimum.is_undefined()) return {std::move(minimum)};
  FitOutcome outcome = analyse_minimum(function, minimizer, std::move(minimum));
  for (int k = 0; k < max_continuations && outcome.minimum.is_converged(); ++k) {
    const std::optional<Vector> lower_point = outcome.errors.lower_point;
    if (!lower_point) break;
    Minimum candidate = minimizer.minimize_local(*lower_point, function.get_bounds());
    if (!(candidate.get_value() < outcome.minimum.get_value())) break;
    outcome = analyse_minimum(function, minimizer, std::move(candidate));
  }
  outcome.evaluation_count = minimizer.get_evaluation_count();
  return outcome;
}

}  // namespace femtobarn::stats
