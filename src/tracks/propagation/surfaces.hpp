#pragma once

// The crossings of a step with surfaces, and the surfaces of passive material.

#include <span>
#include <vector>

#include "tracks/propagation/ionization.hpp"
#include "tracks/propagation/material.hpp"
#include "tracks/propagation/stepper.hpp"

namespace femtobarn::tracks {

/// A function of the state that is 0 on a surface, and its gradients.
template <class T>
struct LevelSet {
  T value;
  Vector3<T> by_position, by_direction;

  /// Returns the derivative along the track, whose dt/ds is `curvature`.
  FEMTOBARN_HOST_DEVICE T compute_slope(const Vector3<T>& direction,
                                        const Vector3<T>& curvature) const {
    return dot(by_position, direction) + dot(by_direction, curvature);
  }
};

template <class Surface, class T>
concept ImplicitSurface = requires(const Surface& surface, const FreeState<T>& state) {
  { surface.evaluate(state) } -> std::same_as<LevelSet<T>>;
};

template <class T>
struct Crossing {
  T length;  ///< from the step's start, with the sign of the step's length
  Mask<T> is_found;
};

/// Finds the first crossing of a step with a surface, beyond the distance `min_length` in mm.
///
/// The level set is interpolated by a cubic between the step's ends. For an angle a, this locates a
/// crossing within about a^4 / 400 of the radius of curvature. The step should turn by at most 1
/// rad.
template <class T, ImplicitSurface<T> Surface>
FEMTOBARN_HOST_DEVICE Crossing<T> find_crossing(const Surface& surface, const FieldStep<T>& step,
                                                const T& min_length) {
  const auto compute_slope = [&](const LevelSet<T>& level, const Vector3<T>& direction) {
    return level.compute_slope(step.length * direction, cross(step.rotation, direction));
  };
  LevelSet<T> start = surface.evaluate(step.start);
  LevelSet<T> end = surface.evaluate(step.end);
  const T start_slope = compute_slope(start, step.start.direction);
  const T end_slope = compute_slope(end, step.end.direction);
  const T cubic = start_slope + end_slope - 2 * (end.value - start.value);
  const T quadratic = 0.5F * (end_slope - start_slope - 3 * cubic);
  const auto interpolate = [&](const T& x) -> T {
    return start.value + x * (start_slope + x * (quadratic + x * cubic));
  };

  // A track that enters and leaves within the step has crossed when it reaches the extremum.
  T lower = min_length * reciprocal(clamp_below(T(math::abs(step.length)), T(0x1p-60F)));
  const T sign = math::select(interpolate(lower) < 0, T(-1), T(1));
  const T extremum = start_slope * reciprocal(T(start_slope - end_slope));
  const auto crosses_twice = start_slope * end_slope < 0 && extremum > lower &&
                             sign * interpolate(extremum) < 0 && sign * end.value > 0;
  const auto is_found = lower < 1 && (crosses_twice || sign * end.value <= 0);
  if (!math::any(is_found)) return {T(0), is_found};

  T upper = math::select(crosses_twice, extremum, T(1));
  FEMTOBARN_NO_UNROLL
  for (int i = 0; i < 10; ++i) {
    const T middle = 0.5F * (lower + upper);
    const auto is_before = sign * interpolate(middle) > 0;
    assign_where(is_before, lower, middle);
    assign_where(!is_before, upper, middle);
  }
  const T lower_value = sign * interpolate(lower);
  const T difference = clamp_below(T(lower_value - sign * interpolate(upper)), T(0x1p-100F));
  const T root = lower + (upper - lower) * lower_value * reciprocal(difference);
  return {math::select(is_found, T(root * step.length), T(0)), is_found};
}

/// Returns the level set of a cylinder about z; near the cylinder, it is the radial distance.
template <class T>
FEMTOBARN_HOST_DEVICE LevelSet<T> evaluate_cylinder(const Vector3<T>& position, const T& radius) {
  const T scale = reciprocal(radius);
  return {0.5F * scale * (square(position.x) + square(position.y) - square(radius)),
          {scale * position.x, scale * position.y, T(0)},
          {T(0), T(0), T(0)}};
}

/// A PassiveLayer as plain data.
struct PassiveSurface {
  bool is_disc;
  double position, lower, upper, thickness;
  LossModel loss;

  template <class T>
  FEMTOBARN_HOST_DEVICE LevelSet<T> evaluate(const FreeState<T>& state) const {
    if (!is_disc) return evaluate_cylinder(state.position, broadcast<T>(position));
    return {state.position.z - broadcast<T>(position), {T(0), T(0), T(1)}, {T(0), T(0), T(0)}};
  }
};

/// Whether `surface` is within 0.53 mm of a hit at `position`, as a sensor's support is. The errors
/// of a track could put it on either side, so it counts as part of that hit's material.
template <class T>
FEMTOBARN_HOST_DEVICE Mask<T> is_attached_to_hit(const PassiveSurface& surface,
                                                 const Vector3<T>& position) {
  // The limit is no round number, so that no layer lies on it by design.
  return math::abs(surface.evaluate(FreeState<T>{position, position, T(0)}).value) < 0x1.1p-1F;
}

/// Validates `layers`. Without `energy_loss`, no layer has a loss.
std::vector<PassiveSurface> make_passive_surfaces(std::span<const PassiveLayer> layers,
                                                  const std::optional<Substance>& energy_loss);

/// Returns the radiation lengths that a track crosses at `state`, which is on the surface, or 0
/// beyond the surface's extent.
template <class T>
FEMTOBARN_HOST_DEVICE T compute_radiation_lengths(const PassiveSurface& surface,
                                                  const FreeState<T>& state) {
  const Vector3<T>& position = state.position;
  const T coordinate =
      surface.is_disc ? T(math::sqrt(square(position.x) + square(position.y))) : position.z;
  Vector3<T> normal = surface.evaluate(state).by_position;
  const T correction = compute_path_correction(
      Incidence<T>{square(dot(normal, state.direction)), dot(normal, normal)});
  return math::select(
      coordinate >= broadcast<T>(surface.lower) && coordinate <= broadcast<T>(surface.upper),
      T(broadcast<T>(surface.thickness) * correction), T(0));
}

}  // namespace femtobarn::tracks
