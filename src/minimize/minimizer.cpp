#include "minimize/minimizer.hpp"

#include <algorithm>
#include <cmath>

#include "core/random.hpp"
#include "minimize/block_cholesky.hpp"
#include "minimize/covariance.hpp"
#include "minimize/derivative_free.hpp"
#include "minimize/kinks.hpp"
#include "minimize/mirror_minima.hpp"
#include "minimize/quasi_newton.hpp"

namespace femtobarn::minimize {
namespace {

constexpr std::size_t stride_ratio = 16;  // between consecutive subsamples
/// From this size on, the Hessian of an amplitude model costs more than three gradients.
constexpr std::size_t min_refined_parameter_count = 48;

/// Whether the curvatures at a subsample's minimum persist in a larger sample, to within the factor
/// `max_ratio`. They do not if that minimum is a statistical fluctuation.
bool has_similar_curvature(const Minimum& subsample_minimum, const Minimum& point,
                           const Bounds& bounds, double max_ratio) {
  for (int i = 0; i < std::ssize(point.x); ++i) {
    const double ratio = subsample_minimum.get_curvature(i) / point.get_curvature(i);
    if (subsample_minimum.get_curvature(i) != 0 && !bounds.is_fixed(i) &&
        (!(ratio > 1 / max_ratio && ratio < max_ratio) || subsample_minimum.is_at_bound(i, bounds)))
      return false;
  }
  return true;
}

/// Whether every parameter is constrained, and the unbounded Newton step is shorter than one
/// standard deviation. Such a minimum is as reliable as one inside the bounds.
bool are_bounds_weakly_active(const Minimum& minimum, const Bounds& bounds,
                              const Objective& objective) {
  const auto n = static_cast<int>(minimum.x.size());
  const double error_scale = objective.get_error_scale();
  Vector diagonal(n);
  for (int i = 0; i < n; ++i) {
    diagonal[i] = minimum.get_curvature(i);
    if (!bounds.is_fixed(i) &&
        is_unconstrained(bounds.lower[i], bounds.upper[i], diagonal[i] / error_scale))
      return false;
  }
  Vector storage(minimum.hessian.size());
  BlockCholesky cholesky(n, storage.data(), objective.get_instruction_set());
  return cholesky.factorise(minimum.hessian.data(), diagonal, bounds.mark_free_parameters()) &&
         cholesky.compute_inverse_form(minimum.gradient.data()) < error_scale;
}

/// Moves `warm_start.x`, a subsample's minimum, so close to the minimum of the whole sample that
/// one Hessian there confirms convergence. It takes only gradients, and returns their number.
int refine_warm_start(Objective& objective, const Bounds& bounds, Minimum& warm_start) {
  Vector inverse = warm_start.hessian;
  invert_active_block(inverse, bounds.mark_free_parameters(), objective.get_instruction_set());
  double independence = 1;
  for (std::size_t k = 0; k < inverse.size(); k += warm_start.x.size() + 1) {
    if (inverse[k] > 0)
      independence = std::min(independence, 1 / (inverse[k] * warm_start.hessian[k]));
  }
  // ConvergenceTest accepts this EDM at once. The quasi-Newton method stops at 1% of its tolerance,
  // and its last step reduces the EDM about 30 times more.
  const double target_edm =
      std::clamp(0.5 * std::pow(independence / 20, 2), 1e-11, default_tolerance);
  const Minimum point =
      minimize_quasi_newton(objective, inverse, warm_start.x, bounds, 3000 * target_edm);
  InequalityConstraints* const constraints = objective.get_constraints();
  if (std::isfinite(point.status.value) &&
      (constraints == nullptr ||
       constraints->evaluate_penalty(point.x.data(), {}, nullptr, nullptr).violation == 0))
    warm_start.x = point.x;
  return point.status.evaluation_count;
}

/// Newton's method does not evaluate its last step. Unless that step was negligible, this function
/// does, so that the Hessian of a poorly determined parameter is that at the minimum.
Minimum refresh_hessian(Minimizer& minimizer, Minimum minimum, const Bounds& bounds) {
  constexpr double negligible_edm = 1e-10;
  if (!minimum.is_strict() || minimum.status.edm < negligible_edm) return minimum;
  Minimum refreshed = minimizer.minimize_smooth(minimum.x, bounds);
  return refreshed.is_strict() ? std::move(refreshed) : std::move(minimum);
}

}  // namespace

Minimum Minimizer::evaluate_point(const Vector& x, std::size_t stride) {
  Minimum point{x, Vector(x.size()), Vector(x.size() * x.size())};
  point.status.value =
      objective_.evaluate_subsample(x.data(), point.gradient.data(), point.hessian.data(), stride);
  ++evaluation_count_;
  return point;
}

void Minimizer::run_newton(Minimum& point, const Bounds& bounds, const NewtonOptions& options) {
  run_newton_with_kinks(objective_, bounds, options, point);
  evaluation_count_ += point.status.evaluation_count;
}

void Minimizer::run_smooth_newton(Minimum& point, Bounds bounds, const NewtonOptions& options) {
  for (const int i : objective_.get_nonsmooth_parameters()) bounds.fix_parameter(i, point.x[i]);
  run_newton(point, bounds, options);
}

Minimum Minimizer::minimize_smooth(const Vector& start, const Bounds& bounds, double tolerance) {
  Minimum point = evaluate_point(bounds.clamp_point(start), 1);
  run_smooth_newton(point, bounds,
                    {.tolerance = tolerance,
                     .max_evaluations = max_evaluations_,
                     .confirms_curvature = tolerance <= default_tolerance});
  return point;
}

Minimum Minimizer::verify_minimum(const Vector& x, const Bounds& bounds, double tolerance) {
  Minimum point = evaluate_point(x, 1);
  // A bound that a parameter has nearly reached is moved onto it, so that it counts as active.
  Bounds adjusted = bounds;
  for (int i = 0; i < std::ssize(x); ++i) {
    if (!point.is_at_bound(i, bounds)) continue;
    (x[i] - bounds.lower[i] < bounds.upper[i] - x[i] ? adjusted.lower : adjusted.upper)[i] = x[i];
  }
  const double value = point.status.value;
  run_smooth_newton(point, adjusted, {.tolerance = tolerance, .confirms_curvature = true});
  point.x = x;
  point.status.value = value;
  return point;
}

Minimum Minimizer::minimize_local(const Vector& start, const Bounds& bounds, double tolerance) {
  return minimize_derivative_free(*this, minimize_smooth(start, bounds, tolerance), bounds,
                                  &evaluation_count_);
}

Minimum Minimizer::refit(const Vector& inverse_hessian, const Vector& start, const Bounds& bounds,
                         double tolerance) {
  if (objective_.get_parameter_count() <= max_small_size ||
      !objective_.get_nonsmooth_parameters().empty() || !objective_.get_kinked_parameters().empty())
    return minimize_local(start, bounds, tolerance);
  Minimum point = minimize_quasi_newton(objective_, inverse_hessian, start, bounds, tolerance);
  evaluation_count_ += point.status.evaluation_count;
  InequalityConstraints* const constraints = objective_.get_constraints();
  if (constraints != nullptr && point.status.evaluation_count > 0 &&
      constraints->evaluate_penalty(point.x.data(), {}, nullptr, nullptr).violation != 0)
    return minimize_local(start, bounds, tolerance);
  return point.is_strict() ? point : minimize_local(point.x, bounds, tolerance);
}

// A subsample's sums are multiplied by `stride`, so its minimum is expected at an EDM of stride / 2
// for each parameter.
Minimum Minimizer::minimize_from_subsamples(const Vector& start, const Bounds& bounds,
                                            std::size_t stride) {
  // A noisy curvature slows Newton's method, so the last subsample is larger.
  const bool is_noisy = objective_.has_noisy_curvature();
  const std::size_t next_stride = stride * (is_noisy && stride < stride_ratio ? 4 : stride_ratio);
  Minimum point;
  if (objective_.should_subsample(next_stride)) {
    Minimum warm_start = minimize_from_subsamples(start, bounds, next_stride);
    if (warm_start.is_strict() && stride == 1 && is_noisy &&
        start.size() >= min_refined_parameter_count &&
        objective_.get_nonsmooth_parameters().empty())
      evaluation_count_ += refine_warm_start(objective_, bounds, warm_start);
    if (warm_start.is_strict()) point = evaluate_point(warm_start.x, stride);
    if (point.x.empty() || !std::isfinite(point.status.value) ||
        !has_similar_curvature(warm_start, point, bounds, is_noisy ? 8 : 2))
      point = {};
  }
  const bool is_cold_start = point.x.empty();
  if (is_cold_start) point = evaluate_point(start, stride);
  if (tolerance_ != default_tolerance && initial_point_.x.empty()) initial_point_ = point;
  double tolerance = stride == 1 ? tolerance_ : 0.25 * static_cast<double>(stride);
  if (stride > 1 && is_noisy) {
    const auto expected_edm = static_cast<double>(stride * start.size()) / 2;
    if (is_cold_start) {
      // A start this close is as good as the subsample's minimum, where weakly constrained
      // parameters may have drifted.
      Minimum initial_point = point;
      run_smooth_newton(initial_point, bounds, {.stride = stride, .tolerance = 0});
      if (initial_point.status.edm < 8 * expected_edm) return {};
    }
    // From the minimum of the smaller subsample, one step is enough, and needs no evaluation.
    tolerance =
        is_cold_start ? 0.2 * expected_edm : static_cast<double>(next_stride * start.size());
  }
  run_smooth_newton(
      point, bounds,
      {.stride = stride,
       .tolerance = tolerance,
       .max_evaluations = stride == 1 ? max_evaluations_ : std::min(max_evaluations_, 60),
       .is_cold_start = is_cold_start,
       .confirms_curvature = tolerance <= default_tolerance});
  return point;
}

Minimum Minimizer::minimize_from_cold_start(const Vector& start, const Bounds& bounds) {
  ++attempt_count_;
  if (objective_.has_moving_support()) {
    // Newton's method over all parameters succeeds unless the minimum is on the support's boundary.
    Minimum point = evaluate_point(start, 1);
    run_newton(point, bounds,
               {.max_evaluations = std::min(max_evaluations_, 40),
                .is_cold_start = true,
                .confirms_curvature = true});
    if (point.is_strict()) return point;
  }
  return minimize_derivative_free(*this, minimize_from_subsamples(start, bounds, 1), bounds,
                                  &evaluation_count_);
}

std::optional<Minimum> Minimizer::minimize_from_surrogate(const Vector& start, const Bounds& bounds,
                                                          int max_restarts) {
  constexpr double surrogate_tolerance = 1e-3;  // the step from there needs no evaluation
  // The largest errors of the surrogate's value, in units of the error scale, with which it can
  // lead to a minimum, and with which it can also rank several minima.
  constexpr double max_guiding_error = 1;
  constexpr double max_ranking_error = 0.05;
  is_surrogate_accurate_ = false;
  surrogate_ = objective_.make_surrogate();
  if (!surrogate_) return {};
  // Outside the feasible region, the constraints take more time than the objective.
  InequalityConstraints* const constraints = objective_.get_constraints();
  if (constraints != nullptr &&
      constraints->evaluate_penalty(start.data(), {}, nullptr, nullptr).violation != 0)
    return {};
  evaluation_count_ = get_evaluation_count();  // keeps those of an earlier call's surrogate
  surrogate_minimizer_ =
      std::make_unique<Minimizer>(*surrogate_, max_evaluations_, surrogate_tolerance);
  const Minimum estimate =
      surrogate_minimizer_->minimize_with_restarts(start, bounds, max_restarts);
  if (!estimate.is_strict()) return {};
  const double error_scale = objective_.get_error_scale();

  // A surrogate that does not resolve a narrow peak of the initial model can lose it, and then be
  // accurate at another minimum. Such a peak changes the curvatures; only then is a pass spent.
  const Minimum& initial_point = surrogate_minimizer_->initial_point_;
  for (int i = 0; i < std::ssize(start); ++i) {
    const double ratio = std::abs(initial_point.get_curvature(i) / estimate.get_curvature(i));
    const bool shapes_only_tail = std::ranges::count(objective_.get_reciprocal_parameters(), i) > 0;
    if (bounds.is_fixed(i) || shapes_only_tail || (ratio > 0.2 && ratio < 5)) continue;
    ++evaluation_count_;
    const double error =
        objective_.evaluate(start.data(), nullptr, nullptr) - initial_point.status.value;
    if (!(std::abs(error) < max_guiding_error * error_scale)) return {};
    break;
  }

  Minimum minimum = evaluate_point(estimate.x, 1);
  if (!(std::abs(minimum.status.value - estimate.status.value) < max_guiding_error * error_scale))
    return {};
  run_newton(minimum, bounds, {.max_evaluations = max_evaluations_, .confirms_curvature = true});
  if (!minimum.is_strict()) return {};
  is_surrogate_accurate_ =
      std::abs(minimum.status.value - estimate.status.value) < max_ranking_error * error_scale;
  const bool is_unambiguous = surrogate_minimizer_->attempt_count_ == 1 &&
                              find_degenerate_parameters(minimum, bounds).empty();
  if (!is_surrogate_accurate_ && !is_unambiguous) return {};
  return minimum;
}

std::vector<int> Minimizer::find_degenerate_parameters(const Minimum& minimum,
                                                       const Bounds& bounds) const {
  std::vector<int> indices;
  for (int i = 0; i < std::ssize(minimum.x); ++i) {
    if (bounds.is_fixed(i)) continue;
    const bool is_flat = is_unconstrained(bounds.lower[i], bounds.upper[i],
                                          minimum.get_curvature(i) / objective_.get_error_scale());
    if (minimum.is_at_bound(i, bounds) || (is_flat && !objective_.is_nonsmooth(i)))
      indices.push_back(i);
  }
  return indices;
}

Vector Minimizer::sample_feasible_point(const Vector& centre, const Bounds& bounds,
                                        std::uint64_t seed, int candidate_count) {
  std::size_t stride = 1;
  while (candidate_count > 1 && objective_.should_subsample(stride * stride_ratio))
    stride *= stride_ratio;
  Random random(seed, 0);
  Vector best_point = centre;
  double best_value = infinity;
  for (int trial = 0; trial < max_random_points && candidate_count > 0; ++trial) {
    Vector x = centre;
    for (int i = 0; i < std::ssize(x); ++i) {
      const double width = bounds.get_width(i, centre[i]);
      const double lower = std::isfinite(bounds.upper[i] - bounds.lower[i])
                               ? bounds.lower[i]
                               : std::max(bounds.lower[i], centre[i] - width / 2);
      x[i] =
          lower + (std::min(bounds.upper[i], lower + width) - lower) * random.uniform(0.02, 0.98);
      // With many parameters, a point that is random in all of them is far from any minimum.
      if (std::ssize(x) > max_small_size) x[i] = centre[i] + 0.1 * (x[i] - centre[i]);
    }
    const double value = evaluate_point(x, stride).status.value;
    if (std::isfinite(value)) --candidate_count;
    if (value < best_value) {
      best_value = value;
      best_point = x;
    }
  }
  return best_point;
}

Minimum Minimizer::minimize_with_restarts(const Vector& start, const Bounds& bounds,
                                          int max_restarts) {
  if (std::optional<Minimum> minimum = minimize_from_surrogate(start, bounds, max_restarts))
    return refresh_hessian(*this, std::move(*minimum), bounds);
  Minimum best = minimize_from_cold_start(start, bounds);
  if (best.is_undefined())
    best = minimize_from_cold_start(sample_feasible_point(start, bounds, 0, 1), bounds);
  if (best.is_undefined()) return best;

  const std::size_t nonsmooth_count = objective_.get_nonsmooth_parameters().size();
  const double error_scale = objective_.get_error_scale();
  int confirmation_count = 0;  // of the restarts that have ended at `best` again
  for (int restart = 0; restart < max_restarts && confirmation_count < 2; ++restart) {
    if (restart == 0 && objective_.get_sample_size() == 0 && best.is_converged()) break;
    const std::vector<int> degenerate = find_degenerate_parameters(best, bounds);
    // Several non-smooth parameters can form local minima that no derivative reveals.
    if (best.is_strict() && degenerate.empty() && nonsmooth_count < 2) break;
    if (best.is_strict() && nonsmooth_count == 0 &&
        (objective_.is_regular_at_bounds() || are_bounds_weakly_active(best, bounds, objective_)))
      break;
    Vector restart_point = best.x;
    if (restart == 0 && !degenerate.empty()) {
      // Plateaus usually adjoin a bound, so the degenerate parameters restart well inside.
      for (const int i : degenerate) {
        const double width = bounds.get_width(i, start[i]);
        const double lower = bounds.lower[i] + 0.1 * width;
        restart_point[i] =
            std::clamp(start[i], lower, std::max(lower, bounds.upper[i] - 0.6 * width));
      }
    } else {
      restart_point = sample_feasible_point(start, bounds, restart + 1, 8);
    }
    Minimum candidate = minimize_from_cold_start(restart_point, bounds);
    const double reduction = (best.get_value() - candidate.get_value()) / error_scale;
    const bool is_same_minimum = std::abs(reduction) < 1e-3;
    if (is_same_minimum && candidate.is_strict()) {
      ++confirmation_count;
    } else if (reduction > 0) {
      confirmation_count = 0;
    }
    if (is_same_minimum ? candidate.status.reason < best.status.reason : reduction > 0)
      best = std::move(candidate);
  }
  if (max_restarts > 0) best = search_mirror_minima(*this, std::move(best), bounds);
  // A sample of a size that can have a surrogate gets the same errors with or without one.
  const bool is_refreshed = tolerance_ == default_tolerance && nonsmooth_count == 0 &&
                            objective_.get_sample_size() >= 1000 &&
                            !objective_.should_subsample(stride_ratio);
  return is_refreshed ? refresh_hessian(*this, std::move(best), bounds) : std::move(best);
}

}  // namespace femtobarn::minimize
