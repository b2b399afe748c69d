#pragma once

#include <algorithm>
#include <memory>

#include "femtobarn/stats/hypothesis_tests.hpp"

namespace femtobarn::stats {

/// The NLL at one value of the parameter of interest (POI), minimised over the other parameters.
struct ProfilePoint {
  double poi = 0;
  double nll = 0;    ///< infinite if the data are impossible at `poi`
  double slope = 0;  ///< d nll / d poi; it only guides searches, and need not be finite
};

/// The profile likelihood of a POI within its range. The tests need nothing else.
class PoiProfile {
 public:
  virtual ~PoiProfile() = default;

  [[nodiscard]] virtual const std::string& get_name() const = 0;
  [[nodiscard]] virtual Interval get_range() const = 0;
  /// A positive, finite estimate of the POI's standard deviation.
  [[nodiscard]] virtual double get_step() const = 0;

  /// The lowest point that has been found. `evaluate` and `confirm_point` may find a lower one.
  [[nodiscard]] virtual ProfilePoint get_minimum() const = 0;
  /// Fits at `poi`, from the nearest earlier fit. Repeated calls are answered from a cache.
  virtual ProfilePoint evaluate(double poi) = 0;
  /// Fits at `poi` from the parameters' initial values too. Returns false if that finds a lower
  /// NLL, which outdates the results of earlier calls of `evaluate`.
  virtual bool confirm_point(double poi) = 0;
  /// The factor by which the delta NLL at `poi` differs from half a chi-square variable.
  virtual double compute_rise_scale(double /*poi*/) { return 1; }

  /// The free parameters at the confirmed conditional fit at `poi`. If the data are impossible
  /// there, the other parameters have their values at the minimum.
  virtual Values compute_conditional_values(double poi) = 0;

  /// Draws and fits toys. `request.truth` must come from compute_conditional_values, and each
  /// hypothesis must bound the POI.
  virtual ToyFits run_toys(const ToyRequest& request, const TestOptions& options) = 0;

  /// The profile of the Asimov data of the conditional fit at `poi`.
  virtual std::unique_ptr<PoiProfile> make_asimov_profile(double poi) = 0;

  /// Adds the numbers of fits so far, and their problems, to `status`.
  virtual void report_fits(InferenceStatus& status) const = 0;

  /// Twice the delta NLL at `poi`: the statistic t-tilde, and q0 at 0.
  double compute_two_sided_statistic(double poi) {
    const double nll = evaluate(poi).nll;
    return 2 * std::max(nll - get_minimum().nll, 0.0);
  }

  /// The statistic q-tilde, which is 0 below the fitted value.
  double compute_limit_statistic(double poi) {
    const double statistic = poi > get_minimum().poi ? compute_two_sided_statistic(poi) : 0;
    return poi > get_minimum().poi ? statistic : 0;
  }
};

/// Calls `compute` until `profile` has found no lower minimum during the call, and returns the last
/// answer, with the POI's name and the profile's fits.
template <class Compute>
auto compute_at_lowest_minimum(PoiProfile& profile, const Compute& compute) {
  constexpr int max_attempts = 6;
  for (int attempt = 1;; ++attempt) {
    const double minimum_nll = profile.get_minimum().nll;
    auto answer = compute();
    if (profile.get_minimum().nll < minimum_nll) {
      if (attempt < max_attempts) continue;
      answer.add_problem("the conditional fits keep finding lower minima");
    }
    answer.poi = profile.get_name();
    profile.report_fits(answer);
    return answer;
  }
}

}  // namespace femtobarn::stats
