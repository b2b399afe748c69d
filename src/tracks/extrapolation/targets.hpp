#pragma once

// The surfaces that tracks are extrapolated to, as plain data.

#include "femtobarn/tracks/extrapolation.hpp"
#include "tracks/derived/row_operations.hpp"
#include "tracks/propagation/navigation.hpp"

namespace femtobarn::tracks {

/// A VectorOrArray in the memory of the device that reads it.
struct BroadcastVector {
  Vector3<double> vector;
  const double* array;  ///< null to use `vector`

  FEMTOBARN_HOST_DEVICE Vector3<double> operator[](std::int64_t row) const {
    return array == nullptr ? vector : load_vector(array, row);
  }
};

FEMTOBARN_HOST_DEVICE Vector3<double> normalize_vector(const Vector3<double>& vector) {
  return 1 / math::sqrt(dot(vector, vector)) * vector;
}

/// The coordinates of a state on a surface, and the directions in which they increase.
struct LocalPosition {
  double u, v;
  CurvilinearFrame<double> axes;
};

/// The Surface of one track.
struct Target {
  SurfaceKind kind;
  Vector3<double> origin;
  Vector3<double> axis;    ///< a unit vector
  Vector3<double> u_axis;  ///< as it was given
  double radius, lower, upper;

  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool is_approach() const {
    return kind == SurfaceKind::point || kind == SurfaceKind::line;
  }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool is_valid() const {
    const Vector3<double> u = get_unit_u_axis();
    return math::isfinite(dot(origin, origin) + dot(u, u)) && dot(axis, axis) > 0.5;
  }

  /// The level set of a closest approach rises through 0 at a minimum of the distance.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE LevelSet<double> evaluate(
      const FreeState<double>& state) const {
    const Vector3<double> offset = state.position - origin;
    if (kind == SurfaceKind::plane) return {dot(offset, axis), axis, {}};
    if (kind == SurfaceKind::point) return {dot(offset, state.direction), state.direction, offset};
    const Vector3<double> radial = remove_axial_component(offset);
    if (kind == SurfaceKind::line) {
      const Vector3<double> velocity = remove_axial_component(state.direction);
      return {dot(radial, velocity), velocity, radial};
    }
    const double scale = reciprocal(radius);
    return {0.5 * scale * (dot(radial, radial) - square(radius)), scale * radial, {}};
  }

  /// Returns the squared distance of `position` from a point or a line.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE double compute_distance2(
      const Vector3<double>& position) const {
    const Vector3<double> offset = position - origin;
    return dot(offset, kind == SurfaceKind::line ? remove_axial_component(offset) : offset);
  }

  /// Whether a position on the unbounded surface is within its extent.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool contains(const Vector3<double>& position) const {
    if (is_approach()) return true;
    const Vector3<double> offset = position - origin;
    const double coordinate =
        kind == SurfaceKind::plane ? math::sqrt(dot(offset, offset)) : dot(offset, axis);
    // With this margin, no track passes between a cylinder and the discs that close it.
    return coordinate >= lower - surface_tolerance && coordinate <= upper + surface_tolerance;
  }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE LocalPosition locate(const FreeState<double>& state) const {
    const Vector3<double> offset = state.position - origin;
    const Vector3<double> u = kind == SurfaceKind::line
                                  ? normalize_vector(cross(axis, state.direction))
                                  : get_unit_u_axis();
    CurvilinearFrame<double> axes{u, cross(axis, u)};
    if (kind == SurfaceKind::cylinder) {
      return {radius * math::atan2(dot(offset, axes.v), dot(offset, axes.u)),
              dot(offset, axis),
              {normalize_vector(cross(axis, offset)), axis}};
    }
    if (kind == SurfaceKind::line) axes.v = axis;
    if (kind == SurfaceKind::point) axes = make_curvilinear_frame(state.direction);
    return {dot(offset, axes.u), dot(offset, axes.v), axes};
  }

 private:
  [[nodiscard]] FEMTOBARN_HOST_DEVICE Vector3<double> remove_axial_component(
      const Vector3<double>& vector) const {
    return vector - dot(vector, axis) * axis;
  }

  /// Returns NaN for a `u_axis` along `axis`.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE Vector3<double> get_unit_u_axis() const {
    if (dot(u_axis, u_axis) == 0) {
      const bool is_along_z = square(axis.x) + square(axis.y) < 1e-24;
      return is_along_z ? Vector3<double>{1, 0, 0} : normalize_vector({-axis.y, axis.x, 0});
    }
    const Vector3<double> u = remove_axial_component(normalize_vector(u_axis));
    return normalize_vector(dot(u, u) > 1e-12 ? u : Vector3<double>{});
  }
};

/// A Surface in the memory of the device that reads it.
struct TargetColumn {
  SurfaceKind kind;
  BroadcastVector origin, axis, u_axis;
  double radius, lower, upper;

  FEMTOBARN_HOST_DEVICE Target operator[](std::int64_t row) const {
    // An axis that all tracks share is already normalised.
    const Vector3<double> unit_axis =
        axis.array == nullptr ? axis.vector : normalize_vector(axis[row]);
    return {kind, origin[row], unit_axis, u_axis[row], radius, lower, upper};
  }
};

/// The targets of one track.
struct TargetList {
  const TargetColumn* columns;
  int count;
  std::int64_t row;

  FEMTOBARN_HOST_DEVICE Target operator[](int index) const { return columns[index][row]; }
};

}  // namespace femtobarn::tracks
