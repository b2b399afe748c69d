#include "femtobarn/stats/migrad.hpp"

#include <algorithm>
#include <climits>
#include <cmath>
#include <memory>

#include "core/error_message.hpp"
#include "stats/likelihood/likelihood_state.hpp"

namespace femtobarn::stats {
namespace {

std::vector<Interval> list_free_limits(const LikelihoodState& state) {
  const Bounds& bounds = state.function.get_bounds();
  std::vector<Interval> intervals;
  intervals.reserve(state.free_indices.size());
  for (const int i : state.free_indices) intervals.push_back({bounds.lower[i], bounds.upper[i]});
  return intervals;
}

/// Replaces each limit that is very far from `start` by infinity; see get_minuit_limits.
std::vector<Interval> remove_distant_limits(const Likelihood& likelihood,
                                            const std::vector<double>& start,
                                            std::vector<Interval> limits) {
  constexpr double min_distance_in_sigmas = 1e6;
  constexpr double min_distance_in_starts = 1e3;
  std::vector<double> hessian;  // computed only if some limit needs it
  for (std::size_t i = 0; i < start.size(); ++i) {
    const auto is_distant = [&](double limit) {
      const double distance = std::abs(limit - start[i]);
      if (std::isinf(distance) || distance <= min_distance_in_starts * std::abs(start[i]))
        return false;
      if (hessian.empty()) hessian = likelihood.evaluate(start).hessian;
      const double curvature = std::abs(hessian[i * start.size() + i]);
      const double sigma =
          std::isnormal(curvature)
              ? std::sqrt(likelihood.state().function.get_error_scale() / curvature)
              : std::max(std::abs(start[i]), 1.0);
      return distance > min_distance_in_sigmas * sigma;
    };
    if (is_distant(limits[i].lower)) limits[i].lower = -infinity;
    if (is_distant(limits[i].upper)) limits[i].upper = infinity;
  }
  return limits;
}

/// Enforces max_evaluations, which Migrad tests only between iterations and not for gradients.
struct CountedLikelihood {
  /// Beyond `max_evaluations` the function is constant and is not evaluated, which ends Migrad.
  Evaluation evaluate(std::span<const double> values, int order) {
    if (is_exhausted())
      return {.value = best_value, .gradient = std::vector<double>(values.size())};
    ++evaluation_count;
    Evaluation evaluation = likelihood.evaluate(values, order);
    if (evaluation.value < best_value) {
      best_value = evaluation.value;
      best_point.assign(values.begin(), values.end());
    }
    return evaluation;
  }

  [[nodiscard]] bool is_exhausted() const { return evaluation_count >= max_evaluations; }

  Likelihood likelihood;
  int max_evaluations;
  std::vector<double> best_point;
  double best_value = infinity;
  int evaluation_count = 0;
};

/// Moves the start of `problem` into `limits`, and restores each limit that it had passed. Returns
/// whether there was such a limit.
bool restore_violated_limits(const std::vector<Interval>& limits, MigradProblem& problem) {
  bool has_restored = false;
  for (std::size_t i = 0; i < limits.size(); ++i) {
    for (double Interval::* end : {&Interval::lower, &Interval::upper}) {
      const double sign = end == &Interval::lower ? -1 : 1;
      if (!(sign * (problem.start[i] - limits[i].*end) > 0)) continue;
      has_restored = has_restored || std::isinf(problem.limits[i].*end);
      problem.start[i] = problem.limits[i].*end = limits[i].*end;
    }
  }
  return has_restored;
}

}  // namespace

Result fit_with_migrad(const Likelihood& likelihood, const MigradRunner& run_migrad,
                       const MigradOptions& options) {
  const int max_evaluations = options.max_evaluations.value_or(INT_MAX);
  if (max_evaluations < 1) throw_error("max_evaluations is ", max_evaluations, "; give at least 1");
  const LikelihoodFunction& function = likelihood.state().function;
  const std::vector<double> start =
      likelihood.state().select_free_values(function.get_initial_values(options.start));
  if (start.empty()) return make_result_at(likelihood, start);

  const std::vector<Interval> limits = list_free_limits(likelihood.state());
  // The counter is shared, since the runner may keep a copy of the problem.
  const auto counted = std::make_shared<CountedLikelihood>(likelihood, max_evaluations, start);
  MigradProblem problem{.evaluate = std::bind_front(&CountedLikelihood::evaluate, counted),
                        .has_gradient = likelihood.is_smooth(),
                        .start = start,
                        .limits = remove_distant_limits(likelihood, start, limits),
                        .errordef = 0.5 * function.get_error_scale(),
                        .max_calls = options.max_evaluations.value_or(0)};
  do {
    problem.start = run_migrad(problem);
    if (problem.start.size() != start.size())
      throw_error("run_migrad returned ", problem.start.size(), " values, not ", start.size());
    if (counted->is_exhausted()) problem.start = counted->best_point;
  } while (restore_violated_limits(limits, problem) && !counted->is_exhausted());
  return make_result_at(likelihood, problem.start, counted->evaluation_count);
}

std::vector<Interval> get_limits(const Likelihood& likelihood) {
  std::ignore = likelihood.start();  // throws if a parameter is blinded
  return list_free_limits(likelihood.state());
}

std::vector<Interval> get_minuit_limits(const Likelihood& likelihood) {
  return remove_distant_limits(likelihood, likelihood.start(), get_limits(likelihood));
}

}  // namespace femtobarn::stats
