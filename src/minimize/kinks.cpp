// Within one orthant of the kinked parameters the objective is smooth, so the kinks are bounds for
// Newton's method. A parameter that ends at its kink changes side if the value falls there.

#include "minimize/kinks.hpp"

#include <algorithm>
#include <cmath>

namespace femtobarn::minimize {
namespace {

/// The distance from a kink at which a one-sided derivative is evaluated.
constexpr double kink_offset = 1e-150;
constexpr int max_orthants = 100;

bool is_at_kink(double value) { return std::abs(value) <= kink_offset; }

/// Moves each of the `kinked` parameters that is at its kink to the side with the steeper descent.
/// Returns whether one has changed side for a reduction of more than `tolerance`.
bool select_sides(Objective& objective, std::span<const int> kinked, double tolerance,
                  Minimum& point) {
  if (std::ranges::none_of(kinked, [&](int i) { return is_at_kink(point.x[i]); })) return false;
  const auto compute_gradient = [&](double offset) {
    Vector x = point.x;
    for (const int i : kinked) x[i] = is_at_kink(x[i]) ? offset : x[i];
    Vector gradient(x.size());
    objective.evaluate(x.data(), gradient.data(), nullptr);
    return gradient;
  };
  const Vector left_gradient = compute_gradient(-kink_offset);
  const Vector right_gradient = compute_gradient(kink_offset);
  bool has_changed = false;
  for (const int i : kinked) {
    if (!is_at_kink(point.x[i])) continue;
    const double offset = left_gradient[i] > -right_gradient[i] ? -kink_offset : kink_offset;
    const double descent = std::max({left_gradient[i], -right_gradient[i], 0.0});
    const bool is_significant = descent * descent > tolerance * std::abs(point.get_curvature(i));
    if (point.x[i] != 0 && !is_significant) continue;
    has_changed = has_changed || offset != point.x[i];
    point.x[i] = offset;
  }
  return has_changed;
}

/// Moves the `kinked` parameters that are within 1% of their conditional error onto the kink.
void snap_to_kinks(std::span<const int> kinked, Minimum& point) {
  for (const int i : kinked) {
    if (point.x[i] * point.x[i] * std::abs(point.get_curvature(i)) < 1e-4) point.x[i] = 0;
  }
}

}  // namespace

void run_newton_with_kinks(Objective& objective, const Bounds& bounds, NewtonOptions options,
                           Minimum& point) {
  std::vector<int> kinked;
  std::ranges::copy_if(objective.get_kinked_parameters(), std::back_inserter(kinked),
                       [&](int i) { return bounds.lower[i] < 0 && bounds.upper[i] > 0; });
  if (kinked.empty() || options.stride > 1) {
    run_constrained_newton(objective, bounds, options, point);
    return;
  }
  int evaluation_count = 0;
  if (options.is_cold_start) {
    // A few steps that ignore the kinks find most of the signs.
    run_constrained_newton(objective, bounds,
                           {.tolerance = 0.1,
                            .max_evaluations = std::min(options.max_evaluations, 6),
                            .is_cold_start = true},
                           point);
    if (point.is_undefined()) return;
    evaluation_count = point.status.evaluation_count;
  }
  if (options.is_cold_start || options.max_evaluations == 0) snap_to_kinks(kinked, point);
  options.is_cold_start = false;

  const double tolerance = 0.1 * options.tolerance * objective.get_error_scale();
  const int max_evaluations = options.max_evaluations;
  for (int orthant = 0; select_sides(objective, kinked, tolerance, point) || orthant == 0;
       ++orthant) {
    if (orthant == max_orthants || (orthant > 0 && evaluation_count >= max_evaluations)) {
      point.status.reason = TerminationReason::evaluation_limit;
      break;
    }
    Bounds orthant_bounds = bounds;
    for (const int i : kinked) {
      (point.x[i] > 0 ? orthant_bounds.lower : orthant_bounds.upper)[i] =
          std::copysign(kink_offset, point.x[i]);
    }
    point.status.value =
        objective.evaluate(point.x.data(), point.gradient.data(), point.hessian.data());
    options.max_evaluations = std::max(max_evaluations - ++evaluation_count, 0);
    run_constrained_newton(objective, orthant_bounds, options, point);
    evaluation_count += point.status.evaluation_count;
    if (point.is_undefined()) break;
    // Newton's method may converge just short of a bound.
    for (const int i : kinked) {
      const double distance = std::abs(point.x[i]);
      if (distance * distance * std::abs(point.get_curvature(i)) < 20 * tolerance &&
          point.x[i] * point.gradient[i] > 0)
        point.x[i] = std::copysign(kink_offset, point.x[i]);
    }
  }
  for (const int i : kinked) point.x[i] = is_at_kink(point.x[i]) ? 0 : point.x[i];
  point.status.evaluation_count = evaluation_count;
}

}  // namespace femtobarn::minimize
