#pragma once

// The reference trajectory of the general fit: Runge-Kutta steps from one closest approach to the
// next, through a medium and passive surfaces, which also transport a cost or a covariance.
//
// A SIMD lane that has arrived is left exactly unchanged by the other lanes' further steps.

#include "tracks/fit/general/environment.hpp"
#include "tracks/fit/general/quantities.hpp"

namespace femtobarn::tracks {

/// The constants of one track's general fit.
template <class T>
struct Particle {
  T mass;
  T field;                 ///< in tesla along z, if the settings have no field map
  T q_over_p_variance;     ///< added to the squared q/p that determines the scattering
  Mask<T> is_straight;     ///< the field is 0, so the momentum is given and not measured
  T medium_length = T(0);  ///< the whole path through a uniform medium, in mm
};

/// A way to the closest approach to a target.
template <class T>
struct Leg {
  /// A hit lies on the track, and at most 7/8 of a turn ahead. The nearest approach to any other
  /// point may be in either direction.
  bool is_hit;
  T z_weight = T(1);  ///< 1 for the closest approach in space, and 0 for the transverse one
  Mask<T> is_active = Mask<T>(true);
  bool has_material = true;
  bool follows_map = true;                   ///< or else the field keeps its present value
  const CurvilinearPoint<T>* end = nullptr;  ///< if known, it replaces the target and its frame
};

/// apply_energy_loss, compiled once for all its callers.
template <class T>
FEMTOBARN_OUT_OF_LINE EnergyLoss<T> apply_energy_loss_out_of_line(const LossModel& model, T mass,
                                                                  T q_over_p, T radiation_lengths) {
  return apply_energy_loss(model, mass, q_over_p, radiation_lengths);
}

/// FieldView::evaluate, compiled once for the CPU.
template <class T>
FEMTOBARN_STAGE FieldSample<T> look_up_field(const FieldView& field, const Vector3<T>& position) {
  return field.evaluate(position);
}

/// Prepares the CPU's cache for the lookups of a step from `start` to about `end`.
template <class T>
FEMTOBARN_HOST_DEVICE void prefetch_field([[maybe_unused]] const FieldView& field,
                                          [[maybe_unused]] const Vector3<T>& start,
                                          [[maybe_unused]] const Vector3<T>& end) {
#ifndef __CUDACC__
  constexpr int min_node_count = 1 << 18;  // 4 MB; a smaller grid is read faster without this
  const CartesianGrid& grid = field.cartesian;
  if (field.kind != FieldKind::cartesian ||
      grid.x.node_count * grid.y.node_count * grid.z.node_count < min_node_count) {
    return;
  }
  grid.prefetch(T(0.5) * (start + end));
  grid.prefetch(end);
#endif
}

/// The loss of a particle whose q/p changes little. Its rate d(q/p)/dx is expanded as a power of
/// q/p, so that Bethe's formula is evaluated once for all layers. Where the derivative of q/p by
/// its initial value stays within 1/8 of 1, the total loss is correct to 0.3%.
template <class T>
class SmallLoss {
 public:
  SmallLoss() = default;

  FEMTOBARN_HOST_DEVICE SmallLoss(const LossModel& model, const T& mass, const T& q_over_p) {
    const T inverse_momentum2 = clamp_below(square(q_over_p), 0x1p-80);
    const T momentum2 = reciprocal(inverse_momentum2);
    StoppingPower<T> power = compute_stopping_power(model, mass, momentum2);
    const T inverse_energy = reciprocal_sqrt(momentum2 + square(mass));
    const T inverse_gamma = mass * inverse_energy;
    exponent_ = 2 + square(inverse_gamma) - power.log_slope * (1 + inverse_gamma);
    const T rate = power.value * inverse_momentum2 * (momentum2 + square(mass)) * inverse_energy;
    rate_offset_ = rate * (2 - exponent_);
    rate_slope_ = rate * (exponent_ - 1) * q_over_p * momentum2;
  }

  /// See apply_energy_loss. The result's `energy` is not computed.
  FEMTOBARN_HOST_DEVICE EnergyLoss<T> apply(const T& q_over_p, const T& radiation_lengths) const {
    const T fraction = (rate_offset_ + rate_slope_ * q_over_p) * radiation_lengths;
    const T growth = exponent_ * fraction;
    return {q_over_p + q_over_p * fraction * (1 + 0.5 * growth),
            1 + growth * (1 + growth - 0.5 * fraction), T(0), Mask<T>(false)};
  }

 private:
  T exponent_, rate_offset_, rate_slope_;  ///< the relative rate is linear in q/p
};

template <class T, FitSettings SettingsType>
class Navigator : public CurvilinearPoint<T> {
 public:
  using CurvilinearPoint<T>::state;
  using CurvilinearPoint<T>::frame;

  Vector3<T> field;                     ///< at the present position
  T length = T(0);                      ///< the path so far, which is negative for a backward pass
  T bending_angle = T(0);               ///< the integral of the curvature's magnitude
  T scattering_variance = T(0);         ///< the sum over all material so far
  T q_over_p_derivative = T(1);         ///< of the present q/p by the initial one
  Mask<T> is_outside = Mask<T>(false);  ///< whether a step has left the field map
  Mask<T> is_stopped = Mask<T>(false);
  /// Whether a single pass has met a layer too thick for SmallLoss, or a strong gradient.
  Mask<T> needs_iteration = Mask<T>(false);
  Mask<T> is_lost = Mask<T>(false);  ///< whether a target was not reached

  /// `sign` is +1 to follow the flight, and -1 to go against it.
  FEMTOBARN_HOST_DEVICE Navigator(const SettingsType& settings, const Environment& environment,
                                  const Particle<T>& particle, const CurvilinearPoint<T>& start,
                                  double sign)
      : CurvilinearPoint<T>(start),
        field{T(0), T(0), particle.field},
        settings_(settings),
        environment_(environment),
        particle_(particle),
        sign_(sign),
        checked_position_(start.state.position) {
    if (settings.has_field_map) {
      FieldSample<T> sample = look_up_field(environment.field, state.position);
      field = sample.value;
      is_outside = sample.is_outside;
    }
    if (is_single_pass<SettingsType> && settings.loss_model.is_enabled) {
      small_loss_ = {settings.loss_model, particle.mass, state.q_over_p};
    }
  }

  /// Crosses a thin layer of the settings' substance.
  template <CurvilinearQuantity<T> Quantity>
  FEMTOBARN_HOST_DEVICE void cross_layer(Quantity& quantity, const T& radiation_lengths) {
    const T before = state.q_over_p;
    if constexpr (is_single_pass<SettingsType>) {
      EnergyLoss<T> loss = small_loss_.apply(before, sign_ * radiation_lengths);
      quantity.scale_q_over_p(loss.derivative);
      q_over_p_derivative *= loss.derivative;
      state.q_over_p = loss.q_over_p;
      needs_iteration = needs_iteration || loss.derivative > 1 ||
                        math::abs(loss.q_over_p - before) > 0x1p-4 * math::abs(before);
    } else {
      lose_energy(quantity, settings_.loss_model, radiation_lengths);
    }
    scatter(quantity, before, radiation_lengths);
  }

  /// Crosses the passive surfaces that are attached to the hit at `position`, unless they are
  /// attached to the next hit too.
  template <CurvilinearQuantity<T> Quantity>
  FEMTOBARN_STAGE void cross_attached_surfaces(Quantity& quantity, const Vector3<T>& position,
                                               const Vector3<T>& next_position) {
    FEMTOBARN_NO_UNROLL
    for (int i = 0; i < environment_.surface_count; ++i) {
      const PassiveSurface& surface = environment_.surfaces[i];
      const auto mask =
          is_attached_to_hit(surface, position) && !is_attached_to_hit(surface, next_position);
      if (math::any(mask)) cross_surface(quantity, surface, mask);
    }
  }

  /// Moves to the closest approach to `locate_target(point)`, which may depend on the point from
  /// which it is seen, as the crossing of a strip does. `is_attached(surface)` says whether a
  /// passive surface belongs to a hit at either end, and is not crossed on the way.
  template <CurvilinearQuantity<T> Quantity, class Locator, class Predicate>
  FEMTOBARN_INLINE_LATE void advance(Quantity& quantity, const Leg<T>& leg,
                                     const Locator& locate_target, const Predicate& is_attached) {
    constexpr int max_step_count = 400;
    const bool has_medium = settings_.has_uniform_material && leg.has_material;
    const bool has_surfaces = settings_.has_passive_layers && leg.has_material;
    const bool has_map = settings_.has_field_map && leg.follows_map;
    const T map_limit = has_map ? environment_.max_step_length : 1e30;
    T max_length = map_limit;
    const auto locate_end = [&](const CurvilinearPoint<T>& point) {
      return leg.end != nullptr ? leg.end->state.position : locate_target(point);
    };
    Mask<T> is_active = leg.is_active && !is_lost;
    Mask<T> has_moved = is_active;
    FEMTOBARN_NO_UNROLL
    for (int step_count = 0; step_count <= max_step_count; ++step_count) {
      const CurvilinearPoint<T>& point = *this;
      if (has_surfaces) {
        cross_surfaces(quantity, has_moved, !is_active,
                       leg.is_hit ? locate_target(point) : state.position, is_attached);
      }
      if (!math::any(is_active) || step_count == max_step_count) break;

      Vector3<T> target = locate_end(point);
      StepPlan plan = estimate_remaining_length(leg, state, field, target);
      limit_step(plan, max_length, has_medium ? 0.3125 : 0.625);
      if (has_surfaces) stop_at_next_surface(plan);

      StepField sample{state.position, field, field};
      has_moved = is_active;
      if (has_map) {
        const Mask<T> is_smooth = sample_field(leg, plan, target, sample, is_active);
        has_moved = is_active && is_smooth;
        max_length = math::select(is_smooth, math::min(2 * max_length, map_limit),
                                  0.5 * math::abs(plan.length));
      }

      const T initial_q_over_p = state.q_over_p;
      T half_medium = 0;
      if (has_medium) {
        assign_where(has_moved && sign_ * plan.length > 0, half_medium,
                     (0.5 * sign_ * settings_.inverse_radiation_length) * plan.length);
        lose_energy(quantity, settings_.loss_model, half_medium);
      }
      FieldStep<T> step =
          take_runge_kutta_step(state, field, sample.middle, sample.end, plan.length);
      const Mask<T> has_arrived = complete_step(
          leg, plan, step,
          locate_end(CurvilinearPoint<T>{step.end, make_curvilinear_frame(step.end.direction)}));
      CurvilinearFrame<T> end_frame = make_curvilinear_frame(step.end.direction);
      if (leg.end != nullptr) assign_where(has_arrived, end_frame, leg.end->frame);
      commit_step(quantity, step, end_frame, has_map ? &sample : nullptr, has_moved);
      if (has_medium) {
        lose_energy(quantity, settings_.loss_model, half_medium);
        scatter_in_medium(quantity, initial_q_over_p, 2 * half_medium, plan.length);
      }
      is_active = is_active && !(has_moved && has_arrived);
    }
    is_lost = is_lost || is_active;
  }

 private:
  struct StepPlan {
    T length;
    Mask<T> is_final;  ///< whether the step is expected to end at the target
  };

  struct StepField {
    Vector3<T> middle_position;
    Vector3<T> middle, end;  ///< in tesla
  };

  FEMTOBARN_HOST_DEVICE static Vector3<T> apply_z_weight(const Leg<T>& leg, const Vector3<T>& v) {
    return leg.is_hit ? v : Vector3<T>{v.x, v.y, leg.z_weight * v.z};
  }

  /// Finds the closest approach on the osculating circle, if it is within about half a radian.
  FEMTOBARN_HOST_DEVICE StepPlan estimate_remaining_length(const Leg<T>& leg,
                                                           const FreeState<T>& from,
                                                           const Vector3<T>& local_field,
                                                           const Vector3<T>& target) const {
    Vector3<T> offset = target - from.position;
    Vector3<T> velocity = apply_z_weight(leg, from.direction);
    Vector3<T> curvature = apply_z_weight(leg, compute_curvature_vector(from, local_field));
    const T speed2 = leg.is_hit ? T(1) : clamp_below(dot(velocity, velocity), 1e-16);
    const T inverse_speed2 = leg.is_hit ? T(1) : exact_reciprocal(speed2);
    const T projection = dot(offset, velocity);
    const T convexity = speed2 - dot(offset, curvature);
    const T tangent_length = projection * exact_reciprocal(convexity);
    const T tangent2 = square(tangent_length) * dot(curvature, curvature) * inverse_speed2;
    const auto is_far = convexity <= 0 || tangent2 > 0.375;
    StepPlan plan{tangent_length * (1 - tangent2 * (0x1.55555p-2 - 0x1.6p-3 * tangent2)), !is_far};
    if (math::any(is_far)) {
      // Towards a hit, the longest step is taken in the direction of the pass.
      const T linear_length = projection * exact_reciprocal(clamp_below(convexity, speed2));
      assign_where(is_far, plan.length, leg.is_hit ? T(sign_ * 1e30) : linear_length);
    }
    return plan;
  }

  /// Limits a step to `max_length` in mm, and its rotation to `max_angle`.
  FEMTOBARN_HOST_DEVICE void limit_step(StepPlan& plan, const T& max_length,
                                        double max_angle) const {
    Vector3<T> rate = compute_angular_rate(state, field);
    const T rate2 = dot(rate, rate);
    const auto is_too_long =
        math::abs(plan.length) > max_length || rate2 * square(plan.length) > square(max_angle);
    if (!math::any(is_too_long)) return;
    const T limit = math::min(max_length, max_angle * reciprocal_sqrt(clamp_below(rate2, 1e-60)));
    assign_where(is_too_long, plan.length, math::copysign(limit, plan.length));
    plan.is_final = plan.is_final && !is_too_long;
  }

  /// Looks up the field along a step. Returns whether Simpson's rule resolves its variation.
  FEMTOBARN_HOST_DEVICE Mask<T> sample_field(const Leg<T>& leg, const StepPlan& plan,
                                             const Vector3<T>& target, StepField& sample,
                                             const Mask<T>& is_active) {
    const T& h = plan.length;
    const auto ends_at_target = plan.is_final && Mask<T>(leg.is_hit && !settings_.has_drift_radii);
    Vector3<T> end = target;
    if (!math::all(ends_at_target)) {
      assign_where(!ends_at_target, end, predict_position(state, field, h));
    }
    // The cubic that has the start's direction and curvature, and passes through `end`.
    Vector3<T> middle = state.position + T(0.125) * (end - state.position) +
                        (0.375 * h) * state.direction +
                        (0.0625 * h * h) * compute_curvature_vector(state, field);
    FieldSample<T> middle_sample = look_up_field(environment_.field, middle);
    FieldSample<T> end_sample = look_up_field(environment_.field, end);
    sample = {middle, middle_sample.value, end_sample.value};
    Vector3<T> variation = (field - sample.middle) + (sample.end - sample.middle);
    const auto is_unresolved =
        dot(variation, variation) > 0x1p-11 * dot(sample.middle, sample.middle) + 0x1p-20 &&
        math::abs(h) > environment_.field.min_spacing;
    is_outside = is_outside || (is_active && !is_unresolved &&
                                (middle_sample.is_outside || end_sample.is_outside));
    return !is_unresolved;
  }

  /// Extends a step that ends close to the closest approach, and returns whether it did.
  FEMTOBARN_HOST_DEVICE Mask<T> complete_step(const Leg<T>& leg, const StepPlan& plan,
                                              FieldStep<T>& step, const Vector3<T>& target) const {
    FreeState<T>& end = step.end;
    StepPlan rest{dot(target - end.position, end.direction), Mask<T>(true)};
    if (!leg.is_hit) rest = estimate_remaining_length(leg, end, step.end_field, target);
    // A lane that is NaN counts as arrived.
    const auto has_arrived = plan.is_final && rest.is_final &&
                             !(math::abs(rest.length) > 0x1p-7 * math::abs(plan.length) + 0.125);
    const T extension = math::select(has_arrived, rest.length, T(0));
    Vector3<T> turn = extension * compute_curvature_vector(end, step.end_field);
    end.position = end.position + extension * (end.direction + T(0.5) * turn);
    end.direction = (1 - 0.5 * dot(turn, turn)) * end.direction + turn;
    step.length += extension;
    return has_arrived;
  }

  /// Whether the field's gradient across a step may change its Jacobian by over 1%. In a solenoid,
  /// Maxwell's equations tie that gradient to the one along the step. A quadrupole has no such tie.
  FEMTOBARN_HOST_DEVICE Mask<T> has_strong_gradient(const StepField& sample,
                                                    const T& step_length) const {
    Vector3<T> change = sample.end - field;
    const T scale = gev_per_tesla_mm * state.q_over_p * step_length;
    return square(scale) * dot(change, change) > 0x1p-12 ||
           2 * square(sample.middle.z) < dot(sample.middle, sample.middle);
  }

  /// Adds the effect of the field's gradient on a displaced track to `jacobian`, which leads over
  /// `step_length` to the frame `to`.
  FEMTOBARN_HOST_DEVICE void add_gradient(Jacobian<T>& jacobian, const CurvilinearFrame<T>& to,
                                          const StepField& sample, const T& step_length,
                                          const Mask<T>& mask) const {
    const double distance = environment_.field.min_spacing / 8;
    const T scale =
        math::select(mask, (-gev_per_tesla_mm / distance) * state.q_over_p * step_length, T(0));
    const auto compute_rotation = [&](const Vector3<T>& axis) {
      Vector3<T> position = sample.middle_position + T(distance) * axis;
      return scale * (look_up_field(environment_.field, position).value - sample.middle);
    };
    add_focusing(jacobian, to, compute_rotation(to.u), compute_rotation(to.v), step_length);
  }

  /// Moves to the end of `step` in the lanes of `mask`, and transports `quantity` along it.
  /// `sample` is null in a constant field.
  template <CurvilinearQuantity<T> Quantity>
  FEMTOBARN_HOST_DEVICE void commit_step(Quantity& quantity, const FieldStep<T>& step,
                                         const CurvilinearFrame<T>& end_frame,
                                         const StepField* sample, const Mask<T>& mask) {
    Jacobian<T> jacobian =
        Quantity::needs_inverse_jacobian
            ? compute_curvilinear_jacobian(reverse_step(step, field), end_frame, frame)
            : compute_curvilinear_jacobian(step, frame, end_frame);
    if (sample != nullptr && environment_.field.kind != FieldKind::uniform) {
      const auto needs_gradient = mask && has_strong_gradient(*sample, step.length);
      if constexpr (is_single_pass<SettingsType>) {
        needs_iteration = needs_iteration || needs_gradient;
      } else if (math::any(needs_gradient)) {
        constexpr bool is_reversed = Quantity::needs_inverse_jacobian;
        add_gradient(jacobian, is_reversed ? frame : end_frame, *sample,
                     is_reversed ? T(-step.length) : step.length, needs_gradient);
      }
    }
    Vector3<T> turn = cross(step.unit_rotation, step.chord);
    const T angle2 = dot(turn, turn) * (square(state.q_over_p) + particle_.q_over_p_variance);
    assign_where(mask, bending_angle, bending_angle + math::sqrt(angle2));
    assign_where(mask, length, length + step.length);
    if (math::all(mask)) [[likely]] {
      state = step.end;
      frame = end_frame;
      field = step.end_field;
    } else {
      assign_where(mask, state, step.end);
      assign_where(mask, frame, end_frame);
      assign_where(mask, field, step.end_field);
      FEMTOBARN_UNROLL
      for (int i = 0; i < geometric_size * state::size; ++i) {
        const int row = i / state::size;
        const int column = i % state::size;
        assign_where(!mask, jacobian.elements[row][column], T(row == column ? 1 : 0));
      }
    }
    quantity.apply_step(jacobian);
  }

  template <CurvilinearQuantity<T> Quantity>
  FEMTOBARN_STAGE void lose_energy(Quantity& quantity, const LossModel& model,
                                   const T& radiation_lengths) {
    if (!model.is_enabled) return;
    const T path = sign_ * radiation_lengths;
    EnergyLoss<T> loss = apply_energy_loss_out_of_line(model, particle_.mass, state.q_over_p, path);
    const auto has_material = radiation_lengths > 0;
    const T derivative = math::select(has_material, loss.derivative, T(1));
    quantity.scale_q_over_p(derivative);
    q_over_p_derivative *= derivative;
    assign_where(has_material, state.q_over_p, loss.q_over_p);
    is_stopped = is_stopped || (has_material && loss.is_stopped);
    if (settings_.has_straggling) {
      const T variance =
          compute_straggling_variance(model, particle_.mass, state.q_over_p, radiation_lengths);
      quantity.apply_to_matrices(
          [&](auto& matrix) { matrix.add_process_noise(state::k, variance); });
    }
  }

  /// Returns theta_0^2 for material in which q/p has changed from `before` to its present value.
  FEMTOBARN_HOST_DEVICE T compute_kink_variance(const T& before, const T& radiation_lengths) const {
    const T inverse_momentum2 = before * state.q_over_p + particle_.q_over_p_variance;
    return compute_highland_variance(compute_highland_scale(T(1), inverse_momentum2),
                                     compute_inverse_beta2(particle_.mass, inverse_momentum2),
                                     radiation_lengths);
  }

  template <CurvilinearQuantity<T> Quantity>
  FEMTOBARN_HOST_DEVICE void scatter(Quantity& quantity, const T& before,
                                     const T& radiation_lengths) {
    const T variance = compute_kink_variance(before, radiation_lengths);
    add_thin_scatterer(quantity, variance);
    scattering_variance += variance;
  }

  /// Highland's logarithm takes the whole path, so that neither steps nor hits change the result.
  template <CurvilinearQuantity<T> Quantity>
  FEMTOBARN_STAGE void scatter_in_medium(Quantity& quantity, const T& before,
                                         const T& radiation_lengths, const T& step_length) {
    const T whole_path = clamp_below(
        radiation_lengths, particle_.medium_length * settings_.inverse_radiation_length + 1e-30);
    const T variance =
        compute_kink_variance(before, whole_path) * radiation_lengths * reciprocal(whole_path);
    add_thick_scatterer(quantity, variance, step_length);
    scattering_variance += variance;
  }

  /// Shortens a step in the direction of the pass so that it ends just beyond the next surface.
  FEMTOBARN_STAGE void stop_at_next_surface(StepPlan& plan) const {
    constexpr double overshoot = 0x1p-6;  // mm
    FieldStep<T> probe = take_helix_step(state, field, plan.length);
    FEMTOBARN_NO_UNROLL
    for (int i = 0; i < environment_.surface_count; ++i) {
      Crossing<T> crossing = find_crossing(environment_.surfaces[i], probe, T(0));
      const T distance = math::abs(crossing.length) + overshoot;
      const auto is_nearer = crossing.is_found && distance < sign_ * plan.length;
      assign_where(is_nearer, plan.length, sign_ * distance);
      plan.is_final = plan.is_final && !is_nearer;
    }
  }

  /// Crosses the surfaces between the last position that was checked and the present one. A
  /// reference that has been moved back across a surface has not crossed it again.
  ///
  /// The reference may pass a hit at a distance of several mm, and on the other side of a surface.
  /// Near the leg's `hit`, that hit therefore decides which surfaces lie before it.
  template <CurvilinearQuantity<T> Quantity, class Predicate>
  FEMTOBARN_STAGE void cross_surfaces(Quantity& quantity, Mask<T> mask, Mask<T> has_arrived,
                                      Vector3<T> hit, const Predicate& is_attached) {
    constexpr double max_hit_distance = 16;  // mm
    Vector3<T> offset = hit - state.position;
    const auto is_near_hit = dot(offset, offset) < square(max_hit_distance);
    FreeState<T> present = state;
    assign_where(has_arrived, present.position, hit);
    Mask<T> has_receded(false);
    FEMTOBARN_NO_UNROLL
    for (int i = 0; i < environment_.surface_count; ++i) {
      const PassiveSurface& surface = environment_.surfaces[i];
      const auto lies_above = [&](const Vector3<T>& position) -> Mask<T> {
        return surface.evaluate(FreeState<T>{position, state.direction, state.q_over_p}).value > 0;
      };
      LevelSet<T> level = surface.evaluate(present);
      const auto is_above = level.value > 0;
      Mask<T> has_changed_side = mask && is_above != lies_above(checked_position_);
      if (!math::any(has_changed_side)) continue;
      has_changed_side = has_changed_side && !is_attached(surface);
      const auto is_leaving = is_above == (sign_ * dot(level.by_position, state.direction) > 0);
      const auto is_beyond_hit = is_near_hit && is_above != lies_above(hit);
      has_receded = has_receded || (has_changed_side && !is_leaving);
      cross_surface(quantity, surface, has_changed_side && is_leaving && !is_beyond_hit);
    }
    assign_where(mask && (has_arrived || !has_receded), checked_position_, present.position);
  }

  template <CurvilinearQuantity<T> Quantity>
  FEMTOBARN_HOST_DEVICE void cross_surface(Quantity& quantity, const PassiveSurface& surface,
                                           const Mask<T>& mask) {
    const T radiation_lengths = math::select(mask, compute_radiation_lengths(surface, state), T(0));
    const T before = state.q_over_p;
    lose_energy(quantity, surface.loss, radiation_lengths);
    scatter(quantity, before, radiation_lengths);
  }

  const SettingsType& settings_;
  const Environment& environment_;
  Particle<T> particle_;
  SmallLoss<T> small_loss_{};
  double sign_;
  Vector3<T> checked_position_;
};

}  // namespace femtobarn::tracks
