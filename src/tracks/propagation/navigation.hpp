#pragma once

// The choice of steps that lead one track to the next surface, for the host or a CUDA thread.

#include <limits>

#include "tracks/propagation/surfaces.hpp"

namespace femtobarn::tracks {

/// A surface is reached if it is at most this far ahead, in mm. A search for the next crossing
/// starts beyond this distance, so that coincident surfaces are crossed together, and each once.
inline constexpr double surface_tolerance = 1e-3;

/// Returns the length of a step over which the Runge-Kutta rule and find_crossing are accurate: it
/// turns by at most 0.2 rad, and samples each cell of a grid. Where the field has no structure,
/// steps grow with the distance from the origin.
FEMTOBARN_HOST_DEVICE double choose_step_length(const FieldView& field,
                                                const FreeState<double>& state,
                                                const FieldSample<double>& sample) {
  constexpr double max_angle = 0.2;
  const Vector3<double> rate = compute_angular_rate(state, sample.value);
  const double max_length =
      field.kind == FieldKind::uniform || sample.is_outside
          ? math::max(100.0, 0.25 * math::sqrt(dot(state.position, state.position)))
          : math::min(100.0, math::max(1.0, 2 * field.min_spacing));
  const double rate2 = dot(rate, rate);
  return rate2 * square(max_length) > max_angle * max_angle ? max_angle * reciprocal_sqrt(rate2)
                                                            : max_length;
}

/// Returns the signed path length to a nearby surface, to first order. `field` is in tesla.
template <ImplicitSurface<double> Surface>
FEMTOBARN_HOST_DEVICE double estimate_path_length(const Surface& surface,
                                                  const FreeState<double>& state,
                                                  const Vector3<double>& field) {
  const LevelSet<double> level = surface.evaluate(state);
  return -level.value /
         level.compute_slope(state.direction, compute_curvature_vector(state, field));
}

/// Whether a track has reached `surface`. `sign` is 1 along the flight, and -1 against it.
template <ImplicitSurface<double> Surface>
FEMTOBARN_HOST_DEVICE bool is_on_surface(const Surface& surface, const FreeState<double>& state,
                                         const Vector3<double>& field, double sign) {
  const double distance = sign * estimate_path_length(surface, state, field);
  return distance >= -0.1 * surface_tolerance && distance <= surface_tolerance;
}

/// Surfaces of one type, in the memory of the device that runs the code.
template <class Surface>
struct SurfaceList {
  const Surface* surfaces;
  int count;

  [[nodiscard]] FEMTOBARN_HOST_DEVICE const Surface* begin() const { return surfaces; }
  [[nodiscard]] FEMTOBARN_HOST_DEVICE const Surface* end() const { return surfaces + count; }
  FEMTOBARN_HOST_DEVICE const Surface& operator[](int index) const { return surfaces[index]; }
};

/// Returns the index of the surface that `step` crosses first and before `length`, which it then
/// updates; or -1. `surfaces` has a `count`, and can be indexed.
template <class List>
FEMTOBARN_HOST_DEVICE int find_first_crossed(const List& surfaces, const FieldStep<double>& step,
                                             double& length) {
  int first = -1;
  FEMTOBARN_NO_UNROLL
  for (int i = 0; i < surfaces.count; ++i) {
    const auto& surface = surfaces[i];
    const Crossing<double> crossing = find_crossing(surface, step, double{surface_tolerance});
    if (!crossing.is_found || math::abs(crossing.length) > math::abs(length)) continue;
    // A track that runs within a surface does not cross it.
    if (surface.evaluate(step.start).value == 0 && surface.evaluate(step.end).value == 0) continue;
    length = crossing.length;
    first = i;
  }
  return first;
}

/// Returns `take_step(length)`, shortened by Newton's method so that it ends on the first of the
/// `targets` and `layers` that it crosses.
template <class List, class StepFunction>
FEMTOBARN_HOST_DEVICE FieldStep<double> step_to_next_surface(
    const StepFunction& take_step, double length, const List& targets,
    const SurfaceList<PassiveSurface>& layers) {
  constexpr int max_corrections = 8;
  int target = -1;
  int layer = -1;
  for (int iteration = 0;; ++iteration) {
    const FieldStep<double> step = take_step(length);
    if (iteration == 0) {
      target = find_first_crossed(targets, step, length);
      layer = find_first_crossed(layers, step, length);
      if (target < 0 && layer < 0) return step;
      continue;
    }
    const double correction = layer >= 0
                                  ? estimate_path_length(layers[layer], step.end, step.end_field)
                                  : estimate_path_length(targets[target], step.end, step.end_field);
    // A correction as large as the step means that the track only grazes the surface.
    if (math::abs(correction) < 0.01 * surface_tolerance || iteration > max_corrections ||
        !(math::abs(correction) < math::abs(length))) {
      return step;
    }
    length += correction;
  }
}

/// The closest approach to a point, in space or in the transverse plane.
struct ApproachSurface {
  Vector3<double> point;
  bool is_transverse;

  [[nodiscard]] FEMTOBARN_HOST_DEVICE LevelSet<double> evaluate(
      const FreeState<double>& state) const {
    Vector3<double> offset = state.position - point;
    Vector3<double> direction = state.direction;
    if (is_transverse) offset.z = direction.z = 0;
    return {dot(offset, direction), direction, offset};
  }
};

/// Moves `state` through vacuum to the nearest minimum of its distance from a point. Returns the
/// signed path length, or NaN if there is no minimum within reach.
inline double move_to_closest_approach(const FieldView& field, const ApproachSurface& surface,
                                       FreeState<double>& state) {
  constexpr int max_steps = 100'000;
  const double sign = surface.evaluate(state).value > 0 ? -1 : 1;
  double path_length = 0;
  for (int i = 0; i < max_steps && std::abs(path_length) < 1e15; ++i) {
    const FieldSample<double> sample = field.evaluate(state.position);
    if (is_on_surface(surface, state, sample.value, sign)) {
      const double length = estimate_path_length(surface, state, sample.value);
      state = take_helix_step(state, sample.value, length).end;
      return path_length + length;
    }
    const auto take_step = [&](double length) {
      FieldSample<double> end_sample = sample;
      return take_runge_kutta_step(field, state, end_sample, length);
    };
    const FieldStep<double> step =
        step_to_next_surface(take_step, sign * choose_step_length(field, state, sample),
                             SurfaceList<ApproachSurface>{&surface, 1}, {});
    state = step.end;
    path_length += step.length;
  }
  return std::numeric_limits<double>::quiet_NaN();
}

}  // namespace femtobarn::tracks
