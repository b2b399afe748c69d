// Minuit's error definition: the one rise of the NLL that gives the errors of all parameters.

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "stats/inference/template_errors.hpp"

namespace femtobarn::stats {
namespace {

/// Runs the template fit, and returns the rise that gives every error within 10%. Throws if there
/// is none, or if the fit is biased.
double compute_template_errordef(LikelihoodFunction& function, TemplateErrors& template_errors) {
  constexpr double max_error_ratio = 1.1;
  const FitOutcome outcome = run_fit(function, function.get_initial_values({}), {});
  if (!outcome.minimum.is_converged()) {
    throw_error(
        "the errordef of a template fit depends on its minimum, which was not found from the "
        "parameters' initial values; minimise with fit");
  }
  const Vector covariance = template_errors.correct_covariance(outcome);
  if (const std::string bias = template_errors.describe_bias(outcome, covariance); !bias.empty())
    throw_error("no errordef gives the errors of this template fit: ", bias);
  // Within one standard deviation of a limit, Minuit's transformation distorts its Hesse errors.
  const Bounds& bounds = function.get_bounds();
  const Vector& x = outcome.minimum.x;
  for (std::size_t i = 0; i < x.size(); ++i) {
    if (bounds.lower[i] == bounds.upper[i]) continue;
    const double distance = std::min(x[i] - bounds.lower[i], bounds.upper[i] - x[i]);
    if (distance < std::sqrt(covariance[i * x.size() + i]) ||
        std::ranges::count(outcome.errors.at_bound, i) > 0) {
      throw_error("no errordef gives the errors of this template fit within 10%: '",
                  function.get_graph().free_parameters[i].name(),
                  "' is within one standard deviation of a limit; widen that limit, or minimise "
                  "with fit, which can also run Migrad");
    }
  }
  // The extremes, over the parameters, of the corrected error relative to that from the curvature.
  double min_ratio = infinity;
  double max_ratio = 0;
  for (std::size_t k = 0; k < covariance.size(); k += outcome.minimum.x.size() + 1) {
    const double ratio = std::sqrt(covariance[k] / outcome.errors.covariance[k]);
    min_ratio = std::fmin(min_ratio, ratio);
    max_ratio = std::fmax(max_ratio, ratio);
  }
  if (max_ratio == 0) return 0.5;
  if (max_ratio > math::square(max_error_ratio) * min_ratio) {
    throw_error(
        "no single errordef gives the errors of this template fit within 10%: the curvature "
        "includes the uncertainty of each template's total, on which the yields do not depend; "
        "minimise with fit, which can also run Migrad and corrects the covariance");
  }
  return 0.5 * min_ratio * max_ratio;
}

/// The sandwich estimate is a multiple of the inverse Hessian if all rows have the same ratio of
/// variance to weight. For positive weights, that is equality in the Cauchy-Schwarz inequality.
double compute_weighted_errordef(const LikelihoodFunction& function) {
  constexpr double tolerance = 1e-10;  // on the relative variance of the weights
  const WeightTotals& totals = function.get_weight_totals();
  if (totals.absolute_weight == 0) return 0.5;
  const double ratio = totals.variance / totals.weight;
  const auto is_close = [](double a, double b) { return std::abs(a - b) <= tolerance * b; };
  const bool has_equal_weights =
      is_close(totals.weight, totals.absolute_weight) &&
      is_close(totals.squared_variance_per_weight / totals.variance, ratio);
  const bool has_constraints = !function.get_graph().measurement_inputs.empty();
  if (!has_equal_weights || (has_constraints && !is_close(ratio, 1))) {
    throw_error("no single errordef gives the errors of a likelihood with ",
                has_equal_weights ? "weights and constraints" : "unequal weights",
                "; minimise with fit, which can also run Migrad and corrects the covariance");
  }
  return 0.5 * ratio;
}

}  // namespace

double Likelihood::errordef() const {
  const std::scoped_lock lock(state_->mutex);
  if (std::optional<TemplateErrors> template_errors = TemplateErrors::create(*state_))
    return compute_template_errordef(state_->function, *template_errors);
  return is_weighted() ? compute_weighted_errordef(state_->function) : 0.5;
}

}  // namespace femtobarn::stats
