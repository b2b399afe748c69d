#pragma once

// Follows one track from a hit to the first target that it crosses.

#include "tracks/extrapolation/targets.hpp"
#include "tracks/fit/error_inflation.hpp"
#include "tracks/fit/general/quantities.hpp"

/// FEMTOBARN_OUT_OF_LINE for a function that is no template.
#ifdef __CUDACC__
#define FEMTOBARN_HOST_DEVICE_OUT_OF_LINE __host__ __device__ __noinline__ inline
#else
#define FEMTOBARN_HOST_DEVICE_OUT_OF_LINE FEMTOBARN_OUT_OF_LINE inline
#endif

namespace femtobarn::tracks {

/// The field and the material along a path, as plain data for one device.
struct PathEnvironment {
  FieldView field;
  bool has_field_map;  ///< or else the field is the track's own, along z
  SurfaceList<PassiveSurface> layers;
  double inverse_radiation_length;  ///< of the medium in 1/mm; 0 for vacuum
  LossModel medium_loss, hit_loss;
  bool has_straggling;
};

/// A search along one part of a track.
struct Search {
  FreeState<double> start;
  double sign;           ///< +1 along the flight, and -1 against it
  double max_length;     ///< in mm
  double max_angle;      ///< of the rotation, in radians
  double hit_thickness;  ///< the radiation lengths that are crossed at the start
  bool has_material;
  double expected_length;        ///< in mm, for the logarithm of Highland's formula in a medium
  double q_over_p_variance = 0;  ///< at the start; see MomentumUncertainty
  bool starts_at_hit = true;  ///< so that the passive layers within 0.53 mm count as its material
};

struct SearchResult {
  Status status = Status::not_reached;
  int target = 0;  ///< its index, if the status is ok
  FreeState<double> state{};
  Vector3<double> field{};
  double length = 0;               ///< signed, in mm
  double q_over_p_derivative = 1;  ///< of q/p at the end by q/p at the start
  bool has_crossed_material = false;
};

/// The curvilinear quantity that a search transports: one of these, or none.
struct TransportedErrors {
  CurvilinearCovariance<double>* covariance = nullptr;
  CurvilinearCost<double>* cost = nullptr;
};

FEMTOBARN_HOST_DEVICE_OUT_OF_LINE FieldSample<double> evaluate_field_out_of_line(
    const FieldView& field, Vector3<double> position) {
  return field.evaluate(position);
}

FEMTOBARN_HOST_DEVICE_OUT_OF_LINE EnergyLoss<double> compute_loss_out_of_line(
    const LossModel& model, double mass, double q_over_p, double radiation_lengths) {
  return apply_energy_loss(model, mass, q_over_p, radiation_lengths);
}

class Propagator {
 public:
  FEMTOBARN_HOST_DEVICE Propagator(const PathEnvironment& environment, const TargetList& targets,
                                   double mass, double solenoid_field, const Search& search,
                                   const TransportedErrors& errors)
      : environment_(environment),
        targets_(targets),
        layers_(search.has_material ? environment.layers : SurfaceList<PassiveSurface>{}),
        inverse_radiation_length_(search.has_material ? environment.inverse_radiation_length : 0),
        mass_(mass),
        solenoid_field_(solenoid_field),
        search_(search),
        covariance_(errors.covariance),
        cost_(errors.cost),
        state_(search.start) {}

  FEMTOBARN_HOST_DEVICE SearchResult run() {
    constexpr int max_step_count = 200'000;
    cross_thin_layer(environment_.hit_loss, search_.hit_thickness);
    FEMTOBARN_NO_UNROLL
    for (const PassiveSurface& layer : layers_) {
      if (search_.starts_at_hit && search_.sign > 0 && is_attached_to_hit(layer, state_.position))
        cross_passive_layer(layer);
    }
    FEMTOBARN_NO_UNROLL
    for (int i = 0; i < max_step_count; ++i) {
      const FieldSample<double> sample = evaluate(state_.position);
      if (is_stopped_) return {Status::stopped};
      if (!(math::abs(length_) <= search_.max_length + surface_tolerance)) break;
      if (sample.is_outside) return {Status::outside_field_map};
      const int target = find_reached_target(sample.value);
      // A state holds before the material of its surface, in the order of flight.
      if (target < 0 || search_.sign < 0) cross_reached_layers(sample.value);
      if (target >= 0) {
        const double rest = estimate_path_length(targets_[target], state_, sample.value);
        state_.position = state_.position + rest * state_.direction;
        return {Status::ok,           target,         state_,
                sample.value,         length_ + rest, q_over_p_derivative_,
                has_crossed_material_};
      }
      if (math::abs(length_) >= search_.max_length || angle_ >= search_.max_angle) break;
      if (!is_stopped_) advance(sample);
    }
    return {Status::not_reached};
  }

  /// The field, as a MagneticField.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE FieldSample<double> evaluate(
      const Vector3<double>& position) const {
    if (environment_.has_field_map) return evaluate_field_out_of_line(environment_.field, position);
    return {{0, 0, solenoid_field_}, false};
  }

 private:
  [[nodiscard]] FEMTOBARN_HOST_DEVICE int find_reached_target(const Vector3<double>& field) const {
    const Vector3<double> curvature = compute_curvature_vector(state_, field);
    FEMTOBARN_NO_UNROLL
    for (int i = 0; i < targets_.count; ++i) {
      const Target target = targets_[i];
      if (is_on_surface(target, state_, field, search_.sign) && target.contains(state_.position) &&
          (!target.is_approach() ||
           target.evaluate(state_).compute_slope(state_.direction, curvature) > 0)) {
        return i;
      }
    }
    return -1;
  }

  FEMTOBARN_HOST_DEVICE void cross_reached_layers(const Vector3<double>& field) {
    FEMTOBARN_NO_UNROLL
    for (const PassiveSurface& layer : layers_) {
      constexpr double max_attached_length =
          10;  // mm; beyond it, the track has come back to the layer
      const bool is_part_of_hit = search_.starts_at_hit &&
                                  math::abs(length_) < max_attached_length &&
                                  is_attached_to_hit(layer, search_.start.position);
      if (!is_part_of_hit && is_on_surface(layer, state_, field, search_.sign))
        cross_passive_layer(layer);
    }
  }

  FEMTOBARN_HOST_DEVICE void cross_passive_layer(const PassiveSurface& layer) {
    cross_thin_layer(layer.loss, compute_radiation_lengths(layer, state_));
  }

  FEMTOBARN_HOST_DEVICE void cross_thin_layer(const LossModel& model, double radiation_lengths) {
    if (!(radiation_lengths > 0)) return;
    has_crossed_material_ = true;
    const double before = state_.q_over_p;
    lose_energy(model, radiation_lengths);
    const double variance = compute_kink_variance(before, radiation_lengths);
    update_errors([&](auto& errors) { add_thin_scatterer(errors, variance); });
  }

  /// Returns theta_0^2 for material in which q/p has changed from `before` to its present value.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE double compute_kink_variance(double before,
                                                                   double radiation_lengths) const {
    const double inverse_momentum2 =
        before * state_.q_over_p + search_.q_over_p_variance * square(q_over_p_derivative_);
    return compute_scattering_variance(mass_, 1.0, inverse_momentum2, radiation_lengths);
  }

  template <class Operation>
  FEMTOBARN_HOST_DEVICE void update_errors(const Operation& operation) {
    if (covariance_ != nullptr) operation(*covariance_);
    if (cost_ != nullptr) operation(*cost_);
  }

  FEMTOBARN_HOST_DEVICE void lose_energy(const LossModel& model, double radiation_lengths) {
    if (!model.is_enabled) return;
    const EnergyLoss<double> loss = compute_loss(model, radiation_lengths);
    const double before = state_.q_over_p;
    state_.q_over_p = loss.q_over_p;
    q_over_p_derivative_ *= loss.derivative;
    is_stopped_ = is_stopped_ || loss.is_stopped;
    update_errors([&](auto& errors) { errors.scale_q_over_p(loss.derivative); });
    if (!environment_.has_straggling) return;
    // The fluctuation acts in the middle of the material, on average.
    const double variance =
        loss.derivative * compute_straggling_variance(
                              model, mass_, math::sqrt(before * loss.q_over_p), radiation_lengths);
    update_errors([&](auto& errors) {
      errors.apply_to_matrices([&](auto& matrix) { matrix.add_process_noise(state::k, variance); });
    });
  }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE EnergyLoss<double> compute_loss(
      const LossModel& model, double radiation_lengths) const {
    return compute_loss_out_of_line(model, mass_, state_.q_over_p,
                                    search_.sign * radiation_lengths);
  }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool has_medium_loss() const {
    return inverse_radiation_length_ > 0 && environment_.medium_loss.is_enabled;
  }

  /// Returns the length of the next step, which in a medium costs at most 1/32 of the kinetic
  /// energy.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE double choose_length(
      const FieldSample<double>& sample) const {
    double length = math::min(choose_step_length(environment_.field, state_, sample),
                              search_.max_length - math::abs(length_));
    if (has_medium_loss()) {
      const double momentum2 = reciprocal(clamp_below(square(state_.q_over_p), 1e-24));
      const double kinetic_energy = momentum2 / (math::sqrt(momentum2 + square(mass_)) + mass_);
      const double power = compute_stopping_power(environment_.medium_loss, mass_, momentum2).value;
      length = math::min(length, kinetic_energy / (32 * power * inverse_radiation_length_));
    }
    return search_.sign * math::max(length, 2 * surface_tolerance);
  }

  /// Takes a step, which ends on the next target or layer at the latest.
  FEMTOBARN_HOST_DEVICE void advance(const FieldSample<double>& sample) {
    const auto take_step = [&](double length) {
      FreeState<double> start = state_;
      if (has_medium_loss()) {
        start.q_over_p =
            compute_loss(environment_.medium_loss, get_medium_path(0.5 * length)).q_over_p;
      }
      FieldSample<double> end_sample = sample;
      return take_runge_kutta_step(*this, start, end_sample, length);
    };
    const FieldStep<double> step =
        step_to_next_surface(take_step, choose_length(sample), targets_, layers_);

    const double initial_q_over_p = state_.q_over_p;
    const double path = get_medium_path(step.length);
    if (has_medium_loss()) lose_energy(environment_.medium_loss, 0.5 * path);
    if (covariance_ != nullptr || cost_ != nullptr) {
      const Jacobian<double> jacobian =
          compute_jacobian(cost_ != nullptr ? reverse_step(step, sample.value) : step);
      update_errors([&](auto& errors) { errors.apply_step(jacobian); });
    }
    state_ = step.end;
    if (has_medium_loss()) lose_energy(environment_.medium_loss, 0.5 * path);
    if (path > 0) {
      has_crossed_material_ = true;
      const double whole_path = math::max(get_medium_path(search_.expected_length), path);
      const double variance = compute_kink_variance(initial_q_over_p, whole_path);
      update_errors([&](auto& errors) {
        add_thick_scatterer(errors, variance * path / whole_path, step.length);
      });
    }
    length_ += step.length;
    angle_ += math::sqrt(dot(step.rotation, step.rotation));
  }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE double get_medium_path(double length) const {
    return math::abs(length) * inverse_radiation_length_;
  }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE Jacobian<double> compute_jacobian(
      const FieldStep<double>& step) const {
    const CurvilinearFrame<double> from = make_curvilinear_frame(step.start.direction);
    const CurvilinearFrame<double> to = make_curvilinear_frame(step.end.direction);
    FieldGradient<double> gradient{};
    if (environment_.field.kind != FieldKind::uniform) {
      const Vector3<double> middle = 0.5 * (step.start.position + step.end.position);
      gradient = estimate_field_gradient(*this, middle, environment_.field.min_spacing / 8);
    }
    return compute_curvilinear_jacobian(step, from, to, gradient);
  }

  const PathEnvironment& environment_;
  TargetList targets_;
  SurfaceList<PassiveSurface> layers_;
  double inverse_radiation_length_;
  double mass_, solenoid_field_;
  const Search& search_;
  CurvilinearCovariance<double>* covariance_;
  CurvilinearCost<double>* cost_;

  FreeState<double> state_;
  double length_ = 0, angle_ = 0, q_over_p_derivative_ = 1;
  bool is_stopped_ = false, has_crossed_material_ = false;
};

/// Runs a Propagator. It is compiled once for all callers.
FEMTOBARN_HOST_DEVICE_OUT_OF_LINE SearchResult run_search(const PathEnvironment& environment,
                                                          const TargetList& targets, double mass,
                                                          double solenoid_field,
                                                          const Search& search,
                                                          const TransportedErrors& errors) {
  return Propagator(environment, targets, mass, solenoid_field, search, errors).run();
}

}  // namespace femtobarn::tracks
