#include "stats/inference/hypothesis_tests/likelihood_profile.hpp"

#include <cmath>

#include "core/error_message.hpp"
#include "femtobarn/stats/pseudo_data.hpp"
#include "stats/inference/template_errors.hpp"
#include "stats/likelihood/integral_check.hpp"

namespace femtobarn::stats {
namespace {

/// Whether `nll` lies below `reference` by more than the precision of a fit.
bool is_lower_nll(double nll, double reference) {
  return nll + 1e-5 + 1e-14 * std::abs(nll) < reference;
}

}  // namespace

LikelihoodProfile::LikelihoodProfile(const Result& result, const std::string& poi, Region region)
    : LikelihoodProfile(result, FittedParameters(result), poi, region) {}

LikelihoodProfile::LikelihoodProfile(const Result& result, const FittedParameters& parameters,
                                     const std::string& poi, Region region)
    : likelihood_(parameters.likelihood),
      name_(poi),
      index_(parameters.find_poi(poi)),
      bounds_(parameters.bounds),
      result_nll_(result.nll),
      result_problem_(result.problem) {
  if (parameters.get_parameter(index_).blind())
    throw_error("poi is '", poi, "', which is blinded; a test of it would reveal its value");
  if (result.weighted) {
    throw_error(
        "the fit is of weighted events, whose likelihood ratio has no known distribution; "
        "use minos, or fit unweighted data or the Asimov data from make_asimov");
  }
  const auto [lower, upper] = get_range();
  if (region == Region::from_zero && !(lower <= 0 && upper > 0)) {
    throw_error("poi is '", poi, "', with the limits ", lower, " and ", upper,
                "; they must include 0, which is background alone, and positive values");
  }
  if (region != Region::limits && upper > 0) bounds_.lower[index_] = std::max(lower, 0.0);

  const double variance = parameters.get_covariance(index_, index_);
  step_ = variance > 0 && std::isfinite(variance)
              ? std::sqrt(variance)
              : 0.1 * bounds_.get_width(index_, parameters.x[index_]);
  for (int i = 0; i < parameters.get_count(); ++i) {
    const double response = parameters.get_covariance(i, index_) / variance;
    direction_.push_back(std::isfinite(response) ? response : 0);
  }
  {
    LikelihoodState& state = likelihood_.state();
    const std::scoped_lock lock(state.mutex);
    if (TemplateErrors::create(state)) covariance_ = parameters.copy_covariance();
  }
  if (result.valid) preconditioner_ = parameters.copy_covariance();
  minimum_ = {{parameters.x[index_], result.nll}, parameters.x};
  minimum_ = minimize(predict_starts(std::max(minimum_.point.poi, get_range().lower)), bounds_);
  if (std::isinf(minimum_.point.nll))
    throw_error("the likelihood is zero or undefined wherever '", poi, "' is not negative");
  report_failure(minimum_);

  // A likelihood ratio needs no covariance, so undetermined parameters alone are no problem. Nor is
  // a fit that has failed at a negative POI, where an empty bin's expected count reaches 0.
  const bool is_outside_region = parameters.x[index_] < get_range().lower;
  if (!result.valid && (result.converged ? !result.positive_definite : is_outside_region)) {
    LikelihoodState& state = likelihood_.state();
    const std::scoped_lock lock(state.mutex);
    result_problem_ = find_integral_problem(state.function, minimum_.x).value_or("");
  }
}

LikelihoodProfile::LikelihoodProfile(LikelihoodProfile& original, Likelihood likelihood, double poi)
    : likelihood_(std::move(likelihood)),
      name_(original.name_),
      index_(original.index_),
      bounds_(original.bounds_),
      step_(original.step_),
      direction_(original.direction_),
      preconditioner_(original.preconditioner_),
      covariance_(original.covariance_) {
  minimum_ = minimize({original.compute_conditional_point(poi)}, bounds_);
  minimum_.has_failed |= std::isinf(minimum_.point.nll);
  report_failure(minimum_);
}

Bounds LikelihoodProfile::fix_poi(double poi) const {
  Bounds bounds = bounds_;
  bounds.fix_parameter(index_, poi);
  return bounds;
}

LikelihoodProfile::Fit LikelihoodProfile::minimize(const std::vector<Vector>& starts,
                                                   const Bounds& bounds, int retries) {
  LikelihoodState& state = likelihood_.state();
  const std::scoped_lock lock(state.mutex);
  LikelihoodFunction& function = state.function;
  Minimizer minimizer(function, FitOptions().max_evaluations);
  Minimum best;
  const auto is_found = [&](const Minimum& minimum) {
    const double delta_nll = minimum_.x.empty() ? 0 : minimum.get_value() - minimum_.point.nll;
    return is_minimum_found(minimum.status.reason, minimum.status.edm, delta_nll);
  };
  const auto refit = [&](const Vector& start) {
    return preconditioner_.empty() ? minimizer.minimize_local(start, bounds)
                                   : minimizer.refit(preconditioner_, start, bounds);
  };
  for (std::size_t k = 0; k <= starts.size() && !is_found(best); ++k) {
    Minimum candidate = k < starts.size() ? refit(starts[k])
                                          : minimizer.minimize_with_restarts(
                                                bounds.clamp_point(function.get_initial_values({})),
                                                bounds, retries);
    if (k == 0 || candidate.get_value() < best.get_value() ||
        (is_found(candidate) && !is_lower_nll(best.get_value(), candidate.get_value())))
      best = std::move(candidate);
  }
  ++fit_count_;
  Fit fit{{best.x[index_], best.get_value(), std::nan("")}, best.x};
  if (std::isinf(fit.point.nll)) return fit;
  fit.has_failed = !is_found(best);
  // At a conditional minimum, the profile's slope is the partial derivative.
  function.evaluate(fit.x.data(), best.gradient.data(), nullptr);
  fit.point.slope = best.gradient[index_];
  return fit;
}

void LikelihoodProfile::report_failure(const Fit& fit) {
  if (fit.has_failed) failed_values_.push_back(fit.point.poi);
}

std::vector<Vector> LikelihoodProfile::predict_starts(double poi) const {
  const auto get_distance = [&](const Fit& fit) { return std::abs(fit.point.poi - poi); };
  const auto find_nearest = [&](const auto& is_eligible) {
    const Fit* nearest = is_eligible(minimum_) ? &minimum_ : nullptr;
    for (const auto& [value, fit] : fits_) {
      if (!fit.has_failed && std::isfinite(fit.point.nll) && is_eligible(fit) &&
          (nearest == nullptr || get_distance(fit) < get_distance(*nearest)))
        nearest = &fit;
    }
    return nearest;
  };
  const Fit& nearest = *find_nearest([](const Fit&) { return true; });
  // The secant through two fits is used only if its baseline does not amplify their errors.
  const Fit* const second = find_nearest([&](const Fit& fit) {
    return std::abs(fit.point.poi - nearest.point.poi) > 0.1 * get_distance(nearest);
  });
  Vector x = nearest.x;
  for (std::size_t i = 0; i < x.size(); ++i) {
    const double response = second == nullptr
                                ? direction_[i]
                                : (second->x[i] - x[i]) / (second->point.poi - nearest.point.poi);
    const double start = std::clamp(x[i], bounds_.lower[i], bounds_.upper[i]);
    x[i] = start + std::clamp(response * (poi - nearest.point.poi),
                              0.5 * (bounds_.lower[i] - start), 0.5 * (bounds_.upper[i] - start));
  }
  x[index_] = poi;
  return {std::move(x), nearest.x};
}

LikelihoodProfile::Fit& LikelihoodProfile::find_fit(double poi) {
  if (poi == minimum_.point.poi) return minimum_;
  if (const auto cached = fits_.find(poi); cached != fits_.end()) return cached->second;
  Fit& fit = fits_.emplace(poi, minimize(predict_starts(poi), fix_poi(poi))).first->second;
  report_failure(fit);
  if (is_lower_nll(fit.point.nll, minimum_.point.nll)) release_poi(fit);
  return fit;
}

void LikelihoodProfile::release_poi(const Fit& fit) {
  Fit released = minimize({fit.x}, bounds_);
  if (!is_lower_nll(released.point.nll, minimum_.point.nll)) return;
  report_failure(released);
  minimum_ = std::move(released);
}

bool LikelihoodProfile::confirm_point(double poi) {
  Fit& fit = find_fit(poi);
  if (fit.is_confirmed) return true;
  fit.is_confirmed = true;
  // The fit at an impossible point has already tried the initial values.
  if (std::isinf(fit.point.nll) || bounds_.lower.size() == 1) return true;
  Fit alternative = minimize({}, fix_poi(poi), 1);  // a retry enables the search for mirror minima
  if (!is_lower_nll(alternative.point.nll + 1e-4, fit.point.nll)) return true;
  // The earlier fits were warm-started from each other, so they may all lie in the wrong valley.
  std::erase_if(fits_, [](const auto& entry) { return !entry.second.is_confirmed; });
  alternative.is_confirmed = true;
  report_failure(alternative);
  release_poi(fits_[poi] = std::move(alternative));
  return false;
}

double LikelihoodProfile::compute_rise_scale(double poi) {
  if (covariance_.empty()) return 1;
  const Fit& fit = find_fit(poi);
  LikelihoodState& state = likelihood_.state();
  const std::scoped_lock lock(state.mutex);
  std::optional<TemplateErrors> template_errors = TemplateErrors::create(state);
  if (!template_errors || std::isinf(fit.point.nll)) return 1;
  std::vector<bool> active(fit.x.size());
  for (std::size_t i = 0; i < active.size(); ++i)
    active[i] = fit.x[i] > bounds_.lower[i] && fit.x[i] < bounds_.upper[i];
  active[index_] = true;
  const auto [inverse_hessian, sandwich] = template_errors->compute_covariances(
      fit.x, covariance_, active, TemplateErrors::DataVariance::expected);
  const std::size_t diagonal = index_ * (active.size() + 1);
  const double ratio = sandwich[diagonal] / inverse_hessian[diagonal];
  return ratio > 0 && std::isfinite(ratio) ? ratio : 1;
}

Vector LikelihoodProfile::compute_conditional_point(double poi) {
  confirm_point(poi);
  const Fit& fit = find_fit(poi);
  Vector x = std::isinf(fit.point.nll) ? minimum_.x : fit.x;
  x[index_] = poi;
  return x;
}

Values LikelihoodProfile::compute_conditional_values(double poi) {
  const Vector x = compute_conditional_point(poi);
  const LikelihoodGraph& graph = likelihood_.state().function.get_graph();
  Values values;
  for (std::size_t i = 0; i < x.size(); ++i) values[graph.free_parameters[i].name()] = x[i];
  return values;
}

std::unique_ptr<PoiProfile> LikelihoodProfile::make_asimov_profile(double poi) {
  return std::make_unique<LikelihoodProfile>(
      *this, make_asimov(likelihood_, compute_conditional_values(poi)), poi);
}

void LikelihoodProfile::report_fits(InferenceStatus& status) const {
  status.fit_count += fit_count_;
  status.failed_fit_count += failed_values_.size();
  if (!result_problem_.empty()) status.add_problem("the fit is not valid: " + result_problem_);
  if (!failed_values_.empty()) {
    status.add_problem(format_message(failed_values_.size(), " of ", fit_count_, " fits to the ",
                                      std::isinf(result_nll_) ? "Asimov" : "observed",
                                      " data found no minimum, the first at '", name_,
                                      "' = ", failed_values_.front()));
  }
  if (const double improvement = result_nll_ - minimum_.point.nll; improvement > 1e-3) {
    status.minimum_improvement = improvement;
    status.notes.push_back(describe_lower_minimum(improvement));
  }
}

}  // namespace femtobarn::stats
