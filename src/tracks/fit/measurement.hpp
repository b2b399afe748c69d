#pragma once

// The projection of a hit onto the coordinates u and v of a nearby helix (see
// model/parameters.hpp).

#include "tracks/model/hit.hpp"
#include "tracks/model/symmetric_matrix.hpp"
#include "tracks/propagation/helix.hpp"

namespace femtobarn::tracks {

template <class T>
struct ProjectedErrors {
  Symmetric2<T> covariance;  ///< of (u, v)
  T longitudinal_variance;
};

/// The projection of vectors and covariances along a track, onto its offsets u and v.
template <class Projection, class T>
concept TrackProjection =
    requires(const Projection& projection, Vector3<T> vector, Symmetric3<T> covariance, T value) {
      { projection.project_u(vector) } -> std::same_as<T>;
      { projection.project_v(vector) } -> std::same_as<T>;
      { projection.get_v_norm2() } -> std::same_as<T>;
      { projection.back_project(value, value) } -> std::same_as<Vector3<T>>;
      { projection.project_covariance(covariance) } -> std::same_as<ProjectedErrors<T>>;
    };

/// The TrackProjection of a helix, whose v is along z.
template <class T>
struct HelixProjection {
  Direction<T> direction;
  T slope;

  FEMTOBARN_HOST_DEVICE T project_u(const Vector3<T>& v) const {
    return direction.project_lateral(v);
  }
  FEMTOBARN_HOST_DEVICE T project_v(const Vector3<T>& v) const {
    return v.z - slope * direction.project_longitudinal(v);
  }
  /// Returns the squared norm of the gradient of project_v.
  FEMTOBARN_HOST_DEVICE T get_v_norm2() const { return 1 + slope * slope; }

  /// Applies the projection's transpose.
  FEMTOBARN_HOST_DEVICE Vector3<T> back_project(const T& u, const T& v) const {
    return {-direction.y * u - slope * direction.x * v, direction.x * u - slope * direction.y * v,
            v};
  }

  FEMTOBARN_HOST_DEVICE ProjectedErrors<T> project_covariance(const Symmetric3<T>& c) const {
    Vector3<T> row{direction.project_longitudinal({c.xx, c.xy, c.xz}),
                   direction.project_longitudinal({c.xy, c.yy, c.yz}),
                   direction.project_longitudinal({c.xz, c.yz, c.zz})};
    const T longitudinal = direction.project_longitudinal(row);
    return {{c.xx + c.yy - longitudinal,
             direction.project_lateral({c.xz, c.yz, c.zz}) - slope * direction.project_lateral(row),
             c.zz + slope * (slope * longitudinal - 2 * row.z)},
            longitudinal};
  }
};

template <class T>
struct Measurement {
  T u, v;
  Symmetric2<T> weight;             ///< of rank 1 for a strip
  ProjectedErrors<T> total_errors;  ///< with a strip's length, for a fit in one projection
  T total_determinant;              ///< of total_errors.covariance
  T coordinate_count;               ///< 2 for a pixel, and 1 for a strip
};

template <class T, TrackProjection<T> Projection>
FEMTOBARN_HOST_DEVICE Measurement<T> make_measurement(const HitErrors<T>& errors,
                                                      const Projection& projection, const T& u,
                                                      const T& v, bool may_be_strip) {
  ProjectedErrors<T> total_errors = projection.project_covariance(errors.covariance);
  Symmetric2<T> c = total_errors.covariance;
  Symmetric2<T> adjugate{c.vv, -c.uv, c.uu};

  // An elongated error ellipse can lose its width to float32 rounding.
  const T product = c.uu * c.vv;
  T determinant = product - c.uv * c.uv;
  determinant = math::select(determinant < 0x1p-46 * product, 0x1p-23 * product, determinant);

  T coordinate_count = 2;
  T total_determinant = determinant;
  if (may_be_strip) {
    // A strip's weight is the limit of an infinite variance along the strip.
    const T strip_u = projection.project_u(errors.strip);
    const T strip_v = projection.project_v(errors.strip);
    const auto is_strip = dot(errors.strip, errors.strip) != 0;
    adjugate = {math::select(is_strip, strip_v * strip_v, adjugate.uu),
                math::select(is_strip, -strip_u * strip_v, adjugate.uv),
                math::select(is_strip, strip_u * strip_u, adjugate.vv)};
    determinant = math::select(
        is_strip, adjugate.uu * c.uu + 2 * adjugate.uv * c.uv + adjugate.vv * c.vv, determinant);
    coordinate_count = math::select(is_strip, T(1), coordinate_count);
    total_errors = projection.project_covariance(compute_total_covariance(errors));
    const Symmetric2<T>& total = total_errors.covariance;
    assign_where(is_strip, total_determinant, total.uu * total.vv - square(total.uv));
  }
  const T scale = reciprocal(determinant);
  return {u,
          v,
          {scale * adjugate.uu, scale * adjugate.uv, scale * adjugate.vv},
          total_errors,
          total_determinant,
          coordinate_count};
}

/// Returns the vector from the track's most likely crossing of the sensor to the hit's position,
/// for a track that deviates from its reference by `position_variance`. The vector is short, except
/// along a strip.
template <class T, TrackProjection<T> Projection>
FEMTOBARN_HOST_DEVICE Vector3<T> estimate_hit_displacement(const HitErrors<T>& errors,
                                                           const Projection& projection, const T& u,
                                                           const T& v, const T& position_variance) {
  Symmetric3<T> total_covariance = compute_total_covariance(errors);
  Symmetric2<T> c = projection.project_covariance(total_covariance).covariance;
  c.uu += position_variance;
  c.vv += position_variance * projection.get_v_norm2();
  const T scale = reciprocal(c.uu * c.vv - c.uv * c.uv);
  const T weighted_u = scale * (c.vv * u - c.uv * v);
  const T weighted_v = scale * (c.uu * v - c.uv * u);
  return total_covariance * projection.back_project(weighted_u, weighted_v);
}

}  // namespace femtobarn::tracks
