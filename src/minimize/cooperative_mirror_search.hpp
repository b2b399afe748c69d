#pragma once

// The search of mirror_minima.hpp, for a minimum that CooperativeNewton has found.

#include "minimize/cooperative_newton.hpp"

namespace femtobarn::minimize {

enum class MirrorOutcome : std::uint8_t {
  none,    ///< no mirror image leads to a lower minimum
  lower,   ///< `state.x` is a lower minimum
  failed,  ///< the fit must be repeated with a Minimizer
};

/// Each minimum is tested in all parameters but the one whose mirror image has led to it.
template <class Newton>
class CooperativeMirrorSearch {
 public:
  FEMTOBARN_HOST_DEVICE CooperativeMirrorSearch(Newton& newton, const NewtonSettings& settings)
      : newton_(newton), state_(newton.state), settings_(settings) {}

  /// Looks for a minimum below `min_value`, the value at `state.minimum`, on the other side of 0 in
  /// each parameter for which `is_multimodal(i)` holds.
  template <class Predicate>
  FEMTOBARN_HOST_DEVICE MirrorOutcome find_lower_minimum(double min_value,
                                                         const Predicate& is_multimodal) {
    const double candidate_count = newton_.sum([&](int i) {
      const bool is_candidate =
          i != last_mirrored_ && state_.lower[i] < 0 && state_.upper[i] > 0 && is_multimodal(i);
      return state_.is_mirror_candidate[i] = is_candidate ? 1 : 0;
    });
    for (int i = 0; candidate_count > 0 && i < state_.size; ++i) {
      if (state_.is_mirror_candidate[i] == 0) continue;
      last_mirrored_ = i;
      const MirrorOutcome outcome = minimize_mirror_image(i, min_value);
      if (outcome != MirrorOutcome::none) return outcome;
    }
    return MirrorOutcome::none;
  }

 private:
  FEMTOBARN_HOST_DEVICE MirrorOutcome minimize_mirror_image(int i, double min_value) {
    constexpr double min_distance = 0.3;  // from 0, in units of the parameter's constraint
    constexpr double max_coarse_error = 0.02;
    const double lower = state_.lower[i];
    const double upper = state_.upper[i];
    const double distance = math::max(math::abs(state_.minimum[i]), min_distance);
    const double start =
        state_.minimum[i] < 0 ? math::min(distance, upper) : math::max(-distance, lower);
    const double barrier = 0.25 * start;
    NewtonSettings coarse = settings_;
    newton_.for_each([&](int k) { state_.x[k] = state_.minimum[k]; });
    newton_.set_parameter(i, start, start, start);
    coarse.tolerance = 0.1;
    if (newton_.minimize(coarse).reason == TerminationReason::undefined)
      return MirrorOutcome::failed;
    // The parameter is kept on its new side, so a descent back to the minimum ends early.
    newton_.set_parameter(i, start, start > 0 ? barrier : lower, start > 0 ? upper : barrier);
    coarse.tolerance = 0.01;
    NewtonResult result = newton_.minimize(coarse);
    const bool is_promising =
        state_.x[i] != barrier && (result.reason != TerminationReason::converged ||
                                   result.value < min_value + max_coarse_error);
    newton_.set_parameter(i, state_.x[i], lower, upper);
    if (!is_promising) return MirrorOutcome::none;
    result = newton_.minimize(settings_);
    if (result.reason != TerminationReason::converged) return MirrorOutcome::failed;
    return result.value < min_value - 1e-5 ? MirrorOutcome::lower : MirrorOutcome::none;
  }

  Newton& newton_;
  const CooperativeWorkspace& state_;
  NewtonSettings settings_;
  int last_mirrored_ = -1;
};

}  // namespace femtobarn::minimize
