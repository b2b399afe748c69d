#pragma once

// Newton's method with bounds for a group of threads, for batches of fits with up to thousands of
// parameters. Unlike newton.hpp it keeps a single matrix, so that several fits share a GPU's
// multiprocessor, and reuses each factorisation while the steps contract quickly. It handles
// regular minima only: the caller repeats any other fit with a Minimizer.

#include <cstddef>
#include <cstdint>

#include "minimize/cooperative_cholesky.hpp"
#include "minimize/parameter_diagnostics.hpp"

namespace femtobarn::minimize {

/// The properties of one parameter that the Hessian does not show.
struct ParameterTraits {
  double prior_curvature = 0;  ///< of a constraint term; it scales the damping
  bool has_kink = false;       ///< the slope jumps at 0
};

/// The memory of one minimisation. Each vector has `size` elements, of which those beyond the
/// parameters are padding. All threads of a group hold equal copies of this object.
struct CooperativeWorkspace {
  static constexpr int vector_count = 14;

  /// `memory` holds the vectors, and `matrix` has `size` rows of `stride` elements.
  FEMTOBARN_HOST_DEVICE CooperativeWorkspace(double* memory, double* matrix, int size, int stride)
      : size(size),
        stride(stride),
        lower(memory),
        upper(lower + size),
        x(upper + size),
        gradient(x + size),
        trial_x(gradient + size),
        trial_gradient(trial_x + size),
        step(trial_gradient + size),
        scratch(step + size),
        curvature(scratch + size),
        diagonal(curvature + size),
        bound_side(diagonal + size),
        minimum(bound_side + size),
        variances(minimum + size),
        is_mirror_candidate(variances + size),
        matrix(matrix) {}

  int size;    ///< a multiple of panel_size
  int stride;  ///< of `matrix`
  double* lower;
  double* upper;  ///< equal to `lower` for a fixed parameter, and for the padding
  double* x;
  double* gradient;
  double* trial_x;
  double* trial_gradient;
  double* step;
  double* scratch;
  double* curvature;   ///< the diagonal of the latest Hessian
  double* diagonal;    ///< of the latest matrix that was factorised
  double* bound_side;  ///< 0 if the parameter is in the factorisation; see CooperativeNewton
  double* minimum;     ///< the lowest one so far
  double* variances;   ///< for cooperative_errors.hpp
  double* is_mirror_candidate;  ///< for cooperative_mirror_search.hpp
  double* matrix;
};

/// `function(x, gradient, hessian)` returns the value to each thread, overwrites the gradient and,
/// unless it is null, the upper triangle of the Hessian, and ends with a barrier.
template <AlgebraGroup Threads, TwiceDifferentiable Function>
class CooperativeNewton {
 public:
  /// A parameter at a kink is kept at this distance, so that its sign selects a one-sided slope.
  static constexpr double kink_offset = 1e-30;

  /// `traits` has an entry for each element of the workspace's vectors.
  FEMTOBARN_HOST_DEVICE CooperativeNewton(Threads threads, const Function& function,
                                          const CooperativeWorkspace& workspace,
                                          const ParameterTraits* traits, bool has_kinks)
      : threads(threads),
        state(workspace),
        cholesky(threads, workspace.matrix, workspace.size, workspace.stride),
        function_(function),
        traits_(traits),
        has_kinks_(has_kinks) {}

  /// Minimises from `state.x`, which must be within the bounds and is replaced by the minimum. With
  /// `settings.confirms_curvature`, `cholesky` then holds the factorised Hessian of the last
  /// iterate, without the parameters whose `bound_side` is not 0.
  FEMTOBARN_HOST_DEVICE_NOINLINE NewtonResult minimize(const NewtonSettings& settings) {
    // Far from the minimum a kink hardly matters, and stopping at each one would take many steps.
    constexpr int smooth_iteration_count = 3;
    // Below this EDM the Hessian changes little over a step.
    constexpr double max_reuse_edm = 2;
    // A reused factorisation must reduce the EDM by this factor in each step.
    constexpr double max_contraction = 0.03;

    for_each([&](int i) {
      if (traits_[i].has_kink && state.x[i] == 0 && !is_fixed(i))
        state.x[i] = state.upper[i] > 0 ? kink_offset : -kink_offset;
    });
    threads.sync();
    evaluation_count_ = undefined_count_ = 0;
    stops_at_kinks_ = false;
    NewtonResult result{evaluate(state.x, state.gradient, true), 0, 0,
                        TerminationReason::undefined};
    if (!math::isfinite(result.value)) return result;
    result.reason = TerminationReason::evaluation_limit;
    double damping = 0;
    bool has_tested_kinks = false;
    for (int iteration = 0; evaluation_count_ < settings.max_evaluations; ++iteration) {
      if (iteration == smooth_iteration_count) stops_at_kinks_ = has_kinks_;
      const double previous_edm = result.edm;
      const bool is_reused = !has_hessian_ && damping == 0 && reuse_factorisation(result.edm);
      if (!is_reused && !compute_step(damping, result.edm)) break;
      const double tolerance = is_reused ? 0.1 * settings.tolerance : settings.tolerance;
      if (result.edm < tolerance && damping > 0) {
        result.reason = TerminationReason::singular;
        break;
      }
      if (result.edm < tolerance && !(is_reused && settings.confirms_curvature)) {
        if (!has_tested_kinks && cross_kinks()) {
          has_tested_kinks = true;
          evaluate(state.x, state.gradient, settings.confirms_curvature);
          continue;
        }
        // The quadratic model is accurate for the last step, which needs no evaluation.
        result.value += 0.5 * compute_slope();
        result.reason = TerminationReason::converged;
        for_each([&](int i) {
          const double x = move_parameter(i, 1);
          state.x[i] = math::abs(x) == kink_offset && traits_[i].has_kink ? 0 : x;
        });
        threads.sync();
        break;
      }
      const bool needs_hessian =
          damping > 0 || result.edm > max_reuse_edm ||
          (is_reused && result.edm > max_contraction * previous_edm) ||
          (settings.confirms_curvature && result.edm < 100 * settings.tolerance);
      if (!search_line(result.value, needs_hessian)) {
        result.reason = TerminationReason::stalled;
        break;
      }
      has_tested_kinks = false;
    }
    result.evaluation_count = evaluation_count_;
    return result;
  }

  /// Factorises the Hessian at `state.x`, without the parameters for which `is_excluded(i)` holds.
  /// Returns whether it is positive definite.
  template <class Predicate>
  FEMTOBARN_HOST_DEVICE bool factorise_without(const Predicate& is_excluded) {
    for_each([&](int i) { state.bound_side[i] = is_excluded(i) ? held : 0; });
    threads.sync();
    has_hessian_ = false;
    return factorise_system(0);
  }

  /// Sets the value and the bounds of parameter i, between two barriers.
  FEMTOBARN_HOST_DEVICE void set_parameter(int i, double value, double lower, double upper) const {
    threads.sync();
    if (threads.is_leader()) {
      state.x[i] = value;
      state.lower[i] = lower;
      state.upper[i] = upper;
    }
    threads.sync();
  }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool is_fixed(int i) const {
    return state.lower[i] == state.upper[i];
  }

  /// Calls `body(i)` for each element of the vectors, without a barrier.
  template <class Body>
  FEMTOBARN_HOST_DEVICE void for_each(const Body& body) const {
    threads.for_each(state.size, body);
  }

  /// The sum of `get_term(i)` over the elements of the vectors. It is a barrier.
  template <class GetTerm>
  FEMTOBARN_HOST_DEVICE double sum(const GetTerm& get_term) const {
    double partial_sum = 0;
    for_each([&](int i) { partial_sum += get_term(i); });
    return threads.sum(partial_sum);
  }

  Threads threads;
  CooperativeWorkspace state;
  CooperativeCholesky<Threads> cholesky;

 private:
  /// The `bound_side` of a parameter that does not move. That of one which moves onto its lower or
  /// upper bound is -1 or 1.
  static constexpr double held = 2;

  FEMTOBARN_HOST_DEVICE double evaluate(const double* x, double* gradient, bool with_hessian) {
    ++evaluation_count_;
    has_hessian_ = with_hessian;
    return function_(x, gradient, with_hessian ? state.matrix : nullptr);
  }

  /// The bound of parameter i on the `side` -1 or 1, or the kink if that is nearer.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE double get_bound(int i, double side) const {
    const double bound = side < 0 ? state.lower[i] : state.upper[i];
    const bool is_kink_ahead =
        stops_at_kinks_ && traits_[i].has_kink && state.x[i] * side < 0 && bound * side >= 0;
    return is_kink_ahead ? -side * kink_offset : bound;
  }

  /// Whether parameter i is fixed, or at a bound beyond which the value decreases.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool is_blocked(int i) const {
    return is_fixed(i) || state.x[i] == get_bound(i, state.gradient[i] >= 0 ? -1 : 1);
  }

  /// Whether parameter i is at its kink, and its bounds let it cross.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool can_cross_kink(int i) const {
    return stops_at_kinks_ && traits_[i].has_kink && math::abs(state.x[i]) == kink_offset &&
           state.lower[i] < 0 && state.upper[i] > 0 && state.bound_side[i] == held;
  }

  /// Moves the parameters that a kink blocks to its other side. Returns whether there are any.
  FEMTOBARN_HOST_DEVICE bool cross_kinks() const {
    return stops_at_kinks_ && sum([&](int i) {
                                const bool can_cross = can_cross_kink(i);
                                if (can_cross) state.x[i] = -state.x[i];
                                return can_cross;
                              }) > 0;
  }

  /// The side -1 or 1 of the bound that the step of parameter i crosses; otherwise 0.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE double find_crossed_side(int i) const {
    const double side = state.step[i] < 0 ? -1 : 1;
    const double excess = (state.x[i] + state.step[i] - get_bound(i, side)) * side;
    return state.bound_side[i] == 0 && excess > 0 ? side : 0;
  }

  /// The value of parameter i after `fraction` of its step.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE double move_parameter(int i, double fraction) const {
    if (fraction == 1 && math::abs(state.bound_side[i]) == 1)
      return get_bound(i, state.bound_side[i]);
    const double x = state.x[i] + fraction * state.step[i];
    return math::min(math::max(x, get_bound(i, -1)), get_bound(i, 1));
  }

  /// The derivative of the value along the step, up to the bounds.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE double compute_slope() const {
    return sum([&](int i) {
      const double step = move_parameter(i, 1) - state.x[i];
      return step == 0 ? 0 : state.gradient[i] * step;
    });
  }

  /// Solves for the step, whose right-hand side is in `state.step`, and returns the EDM of the
  /// parameters in the factorisation.
  FEMTOBARN_HOST_DEVICE double solve_for_step() const {
    cholesky.solve(state.step, state.scratch);
    return -0.5 * sum([&](int i) {
      if (state.bound_side[i] == 0) return state.gradient[i] * state.step[i];
      state.step[i] = get_step_to_bound(i);
      return 0.0;
    });
  }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE double get_step_to_bound(int i) const {
    return math::abs(state.bound_side[i]) == 1 ? get_bound(i, state.bound_side[i]) - state.x[i] : 0;
  }

  /// Computes the step from the latest factorisation. Returns false if that has another active set,
  /// or if the step crosses a bound.
  FEMTOBARN_HOST_DEVICE bool reuse_factorisation(double& edm) const {
    const double change_count = sum([&](int i) {
      const bool is_changed = is_blocked(i) != (state.bound_side[i] != 0);
      state.bound_side[i] = is_blocked(i) ? held : 0;
      state.step[i] = is_blocked(i) ? 0 : -state.gradient[i];
      return is_changed;
    });
    if (change_count > 0) return false;
    edm = solve_for_step();
    return sum([&](int i) { return find_crossed_side(i) != 0; }) == 0;
  }

  /// Factorises the damped Hessian of the parameters whose `bound_side` is 0, and sets `state.step`
  /// to the right-hand side of their equations. Returns whether the matrix is positive definite.
  FEMTOBARN_HOST_DEVICE_NOINLINE bool factorise_system(double damping) {
    if (!has_hessian_) evaluate(state.x, state.gradient, true);
    has_hessian_ = false;
    for_each([&](int i) {
      const double curvature = state.curvature[i] = cholesky.get_row(i)[i];
      const double width = get_range_width(state.x[i], state.lower[i], state.upper[i]);
      const double metric = math::max(traits_[i].prior_curvature, 1 / (width * width)) +
                            (curvature > 0 ? 1e-3 * curvature : -2 * curvature);
      const bool is_free = state.bound_side[i] == 0;
      state.diagonal[i] = is_free ? curvature + damping * metric : 1;
      state.step[i] = is_free ? -state.gradient[i] : 0;
      cholesky.get_row(i)[i] = state.diagonal[i];
    });
    for (int active = 0; active < state.size; ++active) {
      if (state.bound_side[active] == 0) continue;
      const double active_step = get_step_to_bound(active);
      // The element between two active parameters belongs to the thread of the lower one.
      for_each([&](int i) {
        if (i == active || (i > active && state.bound_side[i] != 0)) return;
        double& element = cholesky.get_row(math::min(i, active))[math::max(i, active)];
        if (active_step != 0 && state.bound_side[i] == 0) state.step[i] -= element * active_step;
        element = 0;
      });
    }
    threads.sync();
    return cholesky.factorise(state.diagonal);
  }

  /// Computes a descent step from the Hessian at `state.x`. Parameters whose steps cross a bound
  /// are moved onto it, and the others are solved for again. `damping` is that of the previous
  /// step, and becomes that of this one. Returns false if no damping gives a step.
  FEMTOBARN_HOST_DEVICE bool compute_step(double& damping, double& edm) {
    constexpr int max_dampings = 16;
    constexpr int max_active_sets = 4;
    const double first_damping = math::max(0.25, damping / 4);
    damping = 0;
    for (int attempt = 0; attempt < max_dampings; ++attempt) {
      for_each([&](int i) { state.bound_side[i] = is_blocked(i) ? held : 0; });
      threads.sync();
      for (int round = 0; factorise_system(damping); ++round) {
        const double free_edm = solve_for_step();
        if (round == 0) edm = free_edm;
        const bool is_final = round + 1 == max_active_sets || edm < negligible_edm;
        if (!is_final && sum([&](int i) {
                           const double side = find_crossed_side(i);
                           if (side != 0) state.bound_side[i] = side;
                           return side != 0;
                         }) > 0)
          continue;
        if (edm < negligible_edm || compute_slope() < 0) return true;
        break;
      }
      damping = attempt == 0 ? first_damping : 4 * damping;
    }
    return false;
  }

  /// Moves along the step, or a fraction of it, until `value` falls. Returns false if it does not.
  FEMTOBARN_HOST_DEVICE bool search_line(double& value, bool with_hessian) {
    const double slope = compute_slope();
    const double rounding_error = 1e-8 + 1e-13 * math::abs(value);
    for (double fraction = 1; fraction > 1e-6;) {
      for_each([&](int i) {
        state.trial_x[i] = can_cross_kink(i) ? -state.x[i] : move_parameter(i, fraction);
      });
      threads.sync();
      const double change = evaluate(state.trial_x, state.trial_gradient, with_hessian) - value;
      if (change < 1e-2 * fraction * slope + rounding_error) {
        value += change;
        for_each([&](int i) {
          state.x[i] = state.trial_x[i];
          state.gradient[i] = state.trial_gradient[i];
        });
        threads.sync();
        if (fraction < 1) stops_at_kinks_ = has_kinks_;
        return true;
      }
      // Steps that keep leaving the function's domain indicate a minimum on its boundary.
      if (!math::isfinite(change) && ++undefined_count_ > max_undefined_count) return false;
      // The minimum of the parabola through both values, within safe limits.
      const double ratio = -0.5 * fraction * slope / (change - fraction * slope);
      fraction *= math::isfinite(change) ? math::min(math::max(ratio, 0.25), 0.5) : 0.5;
      with_hessian = true;
    }
    return false;
  }

  /// A step with a lower EDM ends the minimisation, so it may simply be cut off at the bounds.
  static constexpr double negligible_edm = 1e-8;

  static constexpr int max_undefined_count = 12;

  Function function_;
  const ParameterTraits* traits_;
  bool has_kinks_;
  bool stops_at_kinks_ = false;
  bool has_hessian_ = false;  // whether `state.matrix` holds the Hessian at the latest point
  int evaluation_count_ = 0;
  int undefined_count_ = 0;  // of the trial points whose value is not finite
};

}  // namespace femtobarn::minimize
