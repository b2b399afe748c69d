#pragma once

// Steps of a unit charge through a field of any direction, and their Jacobians. Lengths are path
// lengths in space, and a negative length leads backwards.
//
// The direction t obeys dt/ds = w x t, with the angular rate w = -gev_per_tesla_mm (q/p) B. For a
// constant w the solution is a helix. The Runge-Kutta step is of fourth order, in the form of
// Munthe-Kaas (BIT 38 (1998) 92): it combines the stages' rates, and takes one helix step with the
// result. Its error therefore vanishes with the field's variation, whatever the angle.

#include "tracks/model/parameters.hpp"
#include "tracks/propagation/field.hpp"

namespace femtobarn::tracks {

template <class T>
struct FreeState {
  Vector3<T> position;
  Vector3<T> direction;  ///< a unit vector
  T q_over_p;            ///< in 1/GeV
};

/// A first-order change of a FreeState.
template <class T>
using Deviation = FreeState<T>;

/// Stumpff's functions of an angle a, which are finite for a straight track.
template <class T>
struct HelixCoefficients {
  T c0;  ///< cos a
  T c1;  ///< sin a / a
  T c2;  ///< (1 - cos a) / a^2
  T c3;  ///< (a - sin a) / a^3
};

/// Accurate to 2e-11 for |a| <= 1, and to 1e-14 for |a| <= 0.5. A larger angle is halved
/// repeatedly.
template <class T>
FEMTOBARN_HOST_DEVICE HelixCoefficients<T> compute_helix_coefficients(T angle2) {
  constexpr int max_halvings = 24;
  T halvings = 0;
  FEMTOBARN_NO_UNROLL
  for (int i = 0; i < max_halvings; ++i) {
    if (!math::any(angle2 > 1)) [[likely]]
      break;
    assign_where(angle2 > 1, halvings, halvings + 1);
    assign_where(angle2 > 1, angle2, 0.25F * angle2);
  }
  constexpr double even[] = {1. / 2,      -1. / 24,     1. / 720,
                             -1. / 40320, 1. / 3628800, -1. / 479001600};
  constexpr double odd[] = {1. / 6,       -1. / 120,     1. / 5040,
                            -1. / 362880, 1. / 39916800, -1. / 6227020800};
  T c2 = broadcast<T>(even[5]);
  T c3 = broadcast<T>(odd[5]);
  FEMTOBARN_UNROLL
  for (int i = 4; i >= 0; --i) {
    c2 = c2 * angle2 + broadcast<T>(even[i]);
    c3 = c3 * angle2 + broadcast<T>(odd[i]);
  }
  while (math::any(halvings > 0)) {
    const T doubled_c2 = 0.5F * square(1 - angle2 * c3);
    assign_where(halvings > 0, c3, 0.25F * (c2 + (1 - angle2 * c2) * c3));
    assign_where(halvings > 0, c2, doubled_c2);
    assign_where(halvings > 0, angle2, 4 * angle2);
    halvings -= 1;
  }
  return {1 - angle2 * c2, 1 - angle2 * c3, c2, c3};
}

/// A step, with all that its Jacobian needs.
template <class T>
struct FieldStep {
  FreeState<T> start, end;
  T length;
  Vector3<T> rotation;       ///< of the direction, as axis times angle
  Vector3<T> unit_rotation;  ///< `rotation` over q/p
  Vector3<T> asymmetry;      ///< adds q/p asymmetry x chord to the position; 0 for a helix
  Vector3<T> chord;          ///< the mean direction along the helix
  Vector3<T> end_field;      ///< in tesla
  HelixCoefficients<T> coefficients;

  /// Returns `vector` turned by the whole rotation in `rotated`, and its mean along the way.
  FEMTOBARN_HOST_DEVICE Vector3<T> rotate(const Vector3<T>& vector, Vector3<T>& rotated) const {
    const HelixCoefficients<T>& c = coefficients;
    Vector3<T> once = cross(rotation, vector);
    Vector3<T> twice = cross(rotation, once);
    rotated = vector + c.c1 * once + c.c2 * twice;
    return vector + c.c2 * once + c.c3 * twice;
  }
};

/// Returns the angular rate w in 1/mm for `field` in tesla.
template <class T>
FEMTOBARN_HOST_DEVICE Vector3<T> compute_angular_rate(const FreeState<T>& state,
                                                      const Vector3<T>& field) {
  return broadcast<T>(-gev_per_tesla_mm) * state.q_over_p * field;
}

/// Returns dt/ds in 1/mm for `field` in tesla.
template <class T>
FEMTOBARN_HOST_DEVICE Vector3<T> compute_curvature_vector(const FreeState<T>& state,
                                                          const Vector3<T>& field) {
  return cross(compute_angular_rate(state, field), state.direction);
}

/// Takes the exact step in the uniform `field`.
template <class T>
FEMTOBARN_HOST_DEVICE FieldStep<T> take_helix_step(const FreeState<T>& start,
                                                   const Vector3<T>& field, const T& length) {
  FieldStep<T> step;
  step.start = step.end = start;
  step.length = length;
  step.unit_rotation = broadcast<T>(-gev_per_tesla_mm) * length * field;
  step.rotation = start.q_over_p * step.unit_rotation;
  step.asymmetry = {T(0), T(0), T(0)};
  step.end_field = field;
  step.coefficients = compute_helix_coefficients(dot(step.rotation, step.rotation));
  step.chord = step.rotate(start.direction, step.end.direction);
  step.end.position = start.position + length * step.chord;
  return step;
}

/// Takes a Runge-Kutta step, given the field at its start, its midpoint and its end.
template <class T>
FEMTOBARN_HOST_DEVICE FieldStep<T> take_runge_kutta_step(const FreeState<T>& start,
                                                         const Vector3<T>& start_field,
                                                         const Vector3<T>& middle_field,
                                                         const Vector3<T>& end_field,
                                                         const T& length) {
  const T scale = broadcast<T>(-gev_per_tesla_mm / 12) * length;
  Vector3<T> variation = (start_field - middle_field) + (end_field - middle_field);
  Vector3<T> effective_field = middle_field + broadcast<T>(1. / 6) * variation +
                               scale * start.q_over_p * cross(end_field, start_field);
  FieldStep<T> step = take_helix_step(start, effective_field, length);
  step.asymmetry = scale * length * (start_field - end_field);
  step.end_field = end_field;
  step.end.position = step.end.position + start.q_over_p * cross(step.asymmetry, step.chord);
  return step;
}

/// Returns the position on the helix in `field`, within length a^3 / 24 for an angle a.
template <class T>
FEMTOBARN_HOST_DEVICE Vector3<T> predict_position(const FreeState<T>& start,
                                                  const Vector3<T>& field, const T& length) {
  Vector3<T> half_rotation = 0.5F * length * compute_angular_rate(start, field);
  Vector3<T> once = cross(half_rotation, start.direction);
  return start.position +
         length * (start.direction + once + broadcast<T>(2. / 3) * cross(half_rotation, once));
}

/// Takes a Runge-Kutta step with two lookups, which should turn by less than 0.5 rad. `sample` is
/// the field at the start, and becomes the field at the end. Its flag is set by any lookup outside.
template <class T, MagneticField<T> Field>
FEMTOBARN_HOST_DEVICE FieldStep<T> take_runge_kutta_step(const Field& field,
                                                         const FreeState<T>& start,
                                                         FieldSample<T>& sample, const T& length) {
  Vector3<T> start_field = sample.value;
  FieldSample<T> middle = field.evaluate(predict_position(start, start_field, T(0.5F * length)));
  Vector3<T> weighted_field = start_field + broadcast<T>(2. / 3) * (middle.value - start_field);
  FieldSample<T> end = field.evaluate(predict_position(start, weighted_field, length));
  sample = {end.value, sample.is_outside || middle.is_outside || end.is_outside};
  return take_runge_kutta_step(start, start_field, middle.value, end.value, length);
}

/// Returns the step that leads from the end of `step` to its start, where the field is
/// `start_field`. Its Jacobian is the inverse, to the order of the method.
template <class T>
FEMTOBARN_HOST_DEVICE FieldStep<T> reverse_step(const FieldStep<T>& step,
                                                const Vector3<T>& start_field) {
  const T flip = -1;
  return {step.end,
          step.start,
          -step.length,
          flip * step.rotation,
          flip * step.unit_rotation,
          flip * step.asymmetry,
          step.chord,
          start_field,
          step.coefficients};
}

/// Returns the deviation at a step's end for a unit change of q/p, at a fixed path length.
template <class T>
FEMTOBARN_HOST_DEVICE Deviation<T> transport_q_over_p(const FieldStep<T>& step) {
  const HelixCoefficients<T>& c = step.coefficients;
  const Vector3<T>& direction = step.start.direction;
  Vector3<T> weighted_direction = (step.length * (c.c1 - c.c2)) * direction +
                                  (step.length * (c.c2 - c.c3)) * cross(step.rotation, direction);
  return {cross(step.unit_rotation, weighted_direction) + cross(step.asymmetry, step.chord),
          cross(step.unit_rotation, step.end.direction), T(1)};
}

/// Returns the deviation at a step's end for a change of the direction, at a fixed path length.
template <class T>
FEMTOBARN_HOST_DEVICE Deviation<T> transport_direction(const FieldStep<T>& step,
                                                       const Vector3<T>& change) {
  Vector3<T> rotated;
  Vector3<T> mean = step.rotate(change, rotated);
  return {step.length * mean + cross(step.start.q_over_p * step.asymmetry, mean), rotated, T(0)};
}

/// Applies a step's Jacobian at a fixed path length, for a field that varies only along the track.
template <class T>
FEMTOBARN_HOST_DEVICE Deviation<T> transport_deviation(const FieldStep<T>& step,
                                                       const Deviation<T>& deviation) {
  Deviation<T> turned = transport_direction(step, deviation.direction);
  Deviation<T> bent = transport_q_over_p(step);
  return {deviation.position + turned.position + deviation.q_over_p * bent.position,
          turned.direction + deviation.q_over_p * bent.direction, deviation.q_over_p};
}

/// The derivatives of the field by x, y and z, in tesla/mm.
template <class T>
struct FieldGradient {
  Vector3<T> by_x, by_y, by_z;
};

/// Estimates the gradient by forward differences over `distance`, with four lookups.
template <class T, MagneticField<T> Field>
FEMTOBARN_HOST_DEVICE FieldGradient<T> estimate_field_gradient(const Field& field,
                                                               const Vector3<T>& position,
                                                               const T& distance) {
  Vector3<T> values[4];
  FEMTOBARN_NO_UNROLL
  for (int i = 0; i < 4; ++i) {
    Vector3<T> axis{T(i == 1 ? 1 : 0), T(i == 2 ? 1 : 0), T(i == 3 ? 1 : 0)};
    values[i] = field.evaluate(position + distance * axis).value;
  }
  const T scale = reciprocal(distance);
  return {scale * (values[1] - values[0]), scale * (values[2] - values[0]),
          scale * (values[3] - values[0])};
}

/// Overload that adds the effect of the `gradient` at the step's midpoint on a displaced track.
template <class T>
FEMTOBARN_HOST_DEVICE Deviation<T> transport_deviation(const FieldStep<T>& step,
                                                       const FieldGradient<T>& gradient,
                                                       const Deviation<T>& deviation) {
  Deviation<T> result = transport_deviation(step, deviation);
  const auto compute_rotation = [&](const Vector3<T>& offset) {
    Vector3<T> change =
        offset.x * gradient.by_x + offset.y * gradient.by_y + offset.z * gradient.by_z;
    return step.length * compute_angular_rate(step.start, change);
  };
  Vector3<T> first = cross(compute_rotation(deviation.position), step.start.direction);
  Vector3<T> last = cross(compute_rotation(result.position), step.end.direction);
  Vector3<T> rotated_first;
  Vector3<T> mean_first = step.rotate(first, rotated_first);
  result.direction = result.direction + T(0.5F) * (rotated_first + last);
  result.position =
      result.position + broadcast<T>(1. / 6) * step.length * (mean_first + mean_first + last);
  return result;
}

/// Two unit vectors perpendicular to a direction t: u is transverse and to its left, v is t x u.
template <class T>
struct CurvilinearFrame {
  Vector3<T> u, v;
};

/// Along the z axis, u is the y axis.
template <class T>
FEMTOBARN_HOST_DEVICE CurvilinearFrame<T> make_curvilinear_frame(const Vector3<T>& direction) {
  const auto is_along_z = square(direction.x) + square(direction.y) < broadcast<T>(0x1p-100);
  const T x = math::select(is_along_z, T(1), direction.x);
  const T scale = reciprocal_sqrt(square(x) + square(direction.y));
  Vector3<T> u{-direction.y * scale, x * scale, T(0)};
  return {u, cross(direction, u)};
}

/// The derivatives of the state at a step's end (rows) by the state at its start (columns).
template <class T>
struct Jacobian {
  T elements[state::size][state::size];
};

/// Returns the Jacobian between the planes perpendicular to the track at a step's ends. Here
/// state::u and state::v are offsets along the axes of the CurvilinearFrame, state::psi and
/// state::tau are angles towards those axes, and state::k is q/p. `from` is the frame at the start,
/// and `to` is the frame at the end. The field's `gradient` is optional.
template <class T, std::same_as<FieldGradient<T>>... Gradient>
FEMTOBARN_HOST_DEVICE Jacobian<T> compute_curvilinear_jacobian(const FieldStep<T>& step,
                                                               const CurvilinearFrame<T>& from,
                                                               const CurvilinearFrame<T>& to,
                                                               const Gradient&... gradient) {
  Vector3<T> curvature = compute_curvature_vector(step.end, step.end_field);
  const T turn_u = dot(curvature, to.u);
  const T turn_v = dot(curvature, to.v);
  Jacobian<T> jacobian;
  // A compiler may not remove a product with 0, so `is_turned` omits the terms that vanish.
  const auto set_column = [&](int column, const Deviation<T>& end, bool is_turned) {
    const T overshoot = dot(end.position, step.end.direction);
    jacobian.elements[state::u][column] = dot(end.position, to.u);
    jacobian.elements[state::v][column] = dot(end.position, to.v);
    jacobian.elements[state::psi][column] =
        is_turned ? T(dot(end.direction, to.u) - overshoot * turn_u) : T(-overshoot * turn_u);
    jacobian.elements[state::tau][column] =
        is_turned ? T(dot(end.direction, to.v) - overshoot * turn_v) : T(-overshoot * turn_v);
    jacobian.elements[state::k][column] = end.q_over_p;
  };
  Vector3<T> zero{T(0), T(0), T(0)};
  if constexpr (sizeof...(gradient) == 0) {
    set_column(state::u, {from.u, zero, T(0)}, false);
    set_column(state::v, {from.v, zero, T(0)}, false);
    set_column(state::psi, transport_direction(step, from.u), true);
    set_column(state::tau, transport_direction(step, from.v), true);
    set_column(state::k, transport_q_over_p(step), true);
  } else {
    const auto transport_column = [&](int column, const Deviation<T>& start) {
      set_column(column, transport_deviation<T>(step, gradient..., start), true);
    };
    transport_column(state::u, {from.u, zero, T(0)});
    transport_column(state::v, {from.v, zero, T(0)});
    transport_column(state::psi, {zero, from.u, T(0)});
    transport_column(state::tau, {zero, from.v, T(0)});
    transport_column(state::k, {zero, zero, T(1)});
  }
  return jacobian;
}

/// Adds the field's gradient to a Jacobian without one, to first order. The step has the signed
/// `length`, and ends in the frame `to`. `rotation_by_u` and `rotation_by_v` are the changes of its
/// rotation for a unit displacement along the axes of that frame.
template <class T>
FEMTOBARN_HOST_DEVICE void add_focusing(Jacobian<T>& jacobian, const CurvilinearFrame<T>& to,
                                        const Vector3<T>& rotation_by_u,
                                        const Vector3<T>& rotation_by_v, const T& length) {
  auto& f = jacobian.elements;
  FEMTOBARN_UNROLL
  for (int column = 0; column < state::size; ++column) {
    // The displacement grows as this power of the path.
    const int power = column == state::k ? 2 : column == state::u || column == state::v ? 0 : 1;
    const T u = f[state::u][column] * (1.0 / (power + 1));
    const T v = f[state::v][column] * (1.0 / (power + 1));
    const T psi = u * dot(rotation_by_u, to.v) + v * dot(rotation_by_v, to.v);
    const T tau = -(u * dot(rotation_by_u, to.u) + v * dot(rotation_by_v, to.u));
    f[state::psi][column] += psi;
    f[state::tau][column] += tau;
    f[state::u][column] += psi * (length * (1.0 / (power + 2)));
    f[state::v][column] += tau * (length * (1.0 / (power + 2)));
  }
}

}  // namespace femtobarn::tracks
