#pragma once

// The Kalman filter of the track following, in float. Its state is the deviation from a local
// helix, which absorbs each update. A track that is followed inwards is treated as its time
// reverse.

#include "tracks/finding/triplet.hpp"
#include "tracks/model/symmetric_matrix.hpp"
#include "tracks/propagation/ionization.hpp"

namespace femtobarn::tracks::finding {

/// The deviations: to the left, along z, and of the azimuth, the slope and q/pT.
enum Deviation { du, dv, dpsi, dtau, dq, deviation_count };

/// An arc of a circle, in the frame of its initial direction.
template <class T>
struct Arc {
  T half_tangent;  ///< tan(curvature length / 2) / curvature
  T forward;       ///< sin(curvature length) / curvature
  T sagitta;       ///< (1 - cos(curvature length)) / curvature^2

  /// The arc may turn by up to about 2.5 rad.
  FEMTOBARN_HOST_DEVICE Arc(const T& curvature, const T& length) {
    const T x2 = 0.25F * square(curvature * length);
    half_tangent =
        0.5F * length * (945 + x2 * (x2 - 105)) * reciprocal(T(945 + x2 * (15 * x2 - 420)));
    forward = 2 * half_tangent * reciprocal(T(1 + square(curvature * half_tangent)));
    sagitta = forward * half_tangent;
  }
};

/// The comparison of a hit with a track.
template <class T>
struct Residual {
  T u, v;
  T offset;              ///< the transverse arc length from the track's point to the hit
  Symmetric2<T> weight;  ///< the inverse of the residual's covariance
  T determinant;         ///< of that covariance
  T chi2;
  Vector3<T> position;  ///< of the hit
};

template <class T>
struct TrackState {
  T x, y, z, cosine, sine, slope;
  T q_over_pt;  ///< in 1/GeV
  T bending;    ///< the curvature over q_over_pt
  SymmetricMatrix<T, deviation_count> covariance;

  FEMTOBARN_HOST_DEVICE T get_curvature() const { return bending * q_over_pt; }

  /// Sets `bending` from the field at `point`, for the transverse direction (cx, cy). Returns the
  /// derivative of the slope by the arc length, over q_over_pt (1 + slope^2).
  FEMTOBARN_HOST_DEVICE T sample_field(const FieldView& field, const Vector3<T>& point, const T& cx,
                                       const T& cy) {
    constexpr auto scale = static_cast<float>(gev_per_tesla_mm);
    const Vector3<T> b = field.evaluate(point).value;
    bending = -scale * (b.z - slope * (b.x * cx + b.y * cy));
    return scale * (b.y * cx - b.x * cy);
  }

  /// Moves the track by the transverse arc length `length`, in the field at the step's midpoint.
  /// Where `keeps_z` holds, the length is corrected so that z changes by `length * slope`.
  FEMTOBARN_HOST_DEVICE void propagate(const FieldView& field, T length, const Mask<T>& keeps_z) {
    T mean_slope = slope;
    T mean_q_over_pt = q_over_pt;
    if (field.kind != FieldKind::uniform || field.uniform.value[0] != 0 ||
        field.uniform.value[1] != 0) {
      const T turn = 0.25F * get_curvature() * length;
      const T cx = cosine - turn * sine;
      const T cy = sine + turn * cosine;
      const T norm = reciprocal_sqrt(T(1 + 4 * square(turn)));
      const T rate = sample_field(
          field, {x + 0.5F * length * cx, y + 0.5F * length * cy, z + 0.5F * length * slope},
          T(norm * (cx - turn * sine)), T(norm * (cy + turn * cosine)));
      // The momentum is constant, so q/pT is proportional to the secant of the dip angle.
      const T secant2 = 1 + square(slope);
      const T q_over_p = q_over_pt * reciprocal_sqrt(secant2);
      mean_slope += 0.5F * length * rate * q_over_pt * secant2;
      assign_where(keeps_z && mean_slope * slope > 0.5F * square(slope), length,
                   T(length * slope * reciprocal(mean_slope)));
      const T mean_secant2 = 1 + square(mean_slope);
      mean_q_over_pt = q_over_p * square_root(mean_secant2);
      const T response = length * rate * mean_secant2;
      mean_slope = slope + 0.5F * response * mean_q_over_pt;
      slope += response * mean_q_over_pt;
      q_over_pt = q_over_p * square_root(T(1 + square(slope)));
      covariance.apply_shear(dq, dv, T(-0.5F * length * response));
      covariance.apply_shear(dq, dtau, response);
    }
    const T curvature = bending * mean_q_over_pt;
    const Arc<T> arc(curvature, length);
    const T left = curvature * arc.sagitta;
    x += arc.forward * cosine - left * sine;
    y += arc.forward * sine + left * cosine;
    z += length * mean_slope;
    rotate(T(1 - curvature * left), T(curvature * arc.forward));

    // The Jacobian is a product of shears; see the helix in the design document.
    covariance.apply_shear(dpsi, du, arc.half_tangent);
    covariance.apply_shear(dtau, dv, length);
    covariance.apply_shear(du, dv, T(-mean_slope * curvature * arc.forward));
    covariance.apply_shear(
        dq, dv, T((-1.F / 6) * mean_slope * curvature * bending * length * square(length)));
    covariance.apply_shear(dq, dpsi, T(arc.forward * bending));
    covariance.apply_shear(du, dpsi, T(-arc.forward * square(curvature)));
    covariance.apply_shear(dpsi, du, arc.half_tangent);
  }

  /// Adds a kink whose azimuth has `variance`, at the arc length `offset` from the track's point.
  FEMTOBARN_HOST_DEVICE void add_kink(const T& variance, const T& offset) {
    auto& c = covariance;
    const T slope_variance = variance * (1 + square(slope));
    const T coupling = q_over_pt * slope * variance;
    c(dpsi, dpsi) += variance;
    c(du, dpsi) -= offset * variance;
    c(du, du) += square(offset) * variance;
    c(dtau, dtau) += slope_variance;
    c(dv, dtau) -= offset * slope_variance;
    c(dv, dv) += square(offset) * slope_variance;
    c(dtau, dq) += coupling;
    c(dv, dq) -= offset * coupling;
    c(dq, dq) += square(q_over_pt) * variance;
  }

  /// Returns the change of q/pT by the mean ionisation loss of a pion in `radiation_lengths`.
  FEMTOBARN_HOST_DEVICE T compute_loss_shift(const LossModel& model,
                                             const T& radiation_lengths) const {
    const T mass = static_cast<float>(pion_mass);
    const T inverse_momentum2 =
        at_least(T(square(q_over_pt) * reciprocal(T(1 + square(slope)))), T(1e-8F));
    const T momentum2 = reciprocal(inverse_momentum2);
    const T loss = compute_stopping_power(model, mass, momentum2).value * radiation_lengths;
    return q_over_pt *
           at_most(T(loss * square_root(T(momentum2 + square(mass))) * inverse_momentum2),
                   T(0.25F));
  }

  FEMTOBARN_HOST_DEVICE Residual<T> compute_residual(const Job& job,
                                                     const LaneIndices<T>& hits) const {
    const auto [hit_x, hit_y, hit_z, density] = gather_quad(job.hits, hits, 0);
    const auto [xx, xy, yy, xz] = gather_quad(job.hits, hits, 2);
    const auto [yz, zz, azimuth, bin] = gather_quad(job.hits, hits, 3);
    Residual<T> r;
    r.position = {hit_x, hit_y, hit_z};
    T forward = (hit_x - x) * cosine + (hit_y - y) * sine;
    r.u = (hit_y - y) * cosine - (hit_x - x) * sine;
    r.v = hit_z - z - slope * forward;
    T strip_u = 0;
    T strip_v = 0;
    if (job.strips != nullptr) {
      // The track's curvature matters up to where it crosses the strip, and not up to its centre.
      const auto [strip_x, strip_y, strip_z, unused] = gather_quad(job.strips, hits, 0);
      const T strip_forward = strip_x * cosine + strip_y * sine;
      strip_u = strip_y * cosine - strip_x * sine;
      strip_v = strip_z - slope * strip_forward;
      const T along = (r.u * strip_u + r.v * strip_v) *
                      reciprocal(T(square(strip_u) + square(strip_v) + 1e-20F));
      forward -= at_least(at_most(along, T(1)), T(-1)) * strip_forward;
    }
    const T turn = get_curvature() * forward;
    const T excess = (1.F / 6) * square(turn) * forward;
    const T s = r.offset = forward + excess;
    r.u -= 0.5F * turn * forward;
    r.v -= slope * excess;

    // The hit's covariance is projected along the track.
    const T mixed = 2 * cosine * sine * xy;
    const T hit_ff = square(cosine) * xx + mixed + square(sine) * yy;
    const T hit_uu = square(sine) * xx - mixed + square(cosine) * yy;
    const T hit_uf = cosine * sine * (yy - xx) + (square(cosine) - square(sine)) * xy;
    const T hit_vv = zz + slope * (slope * hit_ff - 2 * (cosine * xz + sine * yz));
    const T hit_uv = cosine * yz - sine * xz - slope * hit_uf;
    // The inflation keeps the updated covariance positive despite rounding errors.
    constexpr float inflation = 1 + 2e-5F;
    const auto& c = covariance;
    T uu =
        inflation * (c(du, du) + s * (2 * c(du, dpsi) + s * c(dpsi, dpsi))) + (1 + 1e-6F) * hit_uu;
    T vv =
        inflation * (c(dv, dv) + s * (2 * c(dv, dtau) + s * c(dtau, dtau))) + (1 + 1e-6F) * hit_vv;
    T uv = c(du, dv) + s * (c(du, dtau) + c(dv, dpsi) + s * c(dpsi, dtau)) + hit_uv;
    r.determinant = uu * vv - square(uv);
    r.chi2 = (r.u * (r.u * vv - 2 * r.v * uv) + square(r.v) * uu) * reciprocal(r.determinant);
    if (job.strips != nullptr) {
      // A strip counts the distance across it, and any excess beyond its ends.
      const T length2 = strip_u * (strip_u * vv - 2 * strip_v * uv) + square(strip_v) * uu;
      const T inverse_length2 = reciprocal(length2);
      const T along =
          (strip_u * (r.u * vv - r.v * uv) + strip_v * (r.v * uu - r.u * uv)) * inverse_length2;
      const T overhang = at_least(T(math::abs(along) - 1), T(0));
      assign_where(length2 > 0, r.chi2,
                   T(square(r.u * strip_v - r.v * strip_u) * inverse_length2 +
                     square(overhang) * length2 * reciprocal(r.determinant)));
      // A Gaussian with this variance has the peak density of a uniform distribution.
      constexpr float strip_variance = 4 / two_pi;
      r.determinant += strip_variance * length2;
      uu += strip_variance * square(strip_u);
      uv += strip_variance * strip_u * strip_v;
      vv += strip_variance * square(strip_v);
    }
    const T inverse = reciprocal(r.determinant);
    r.weight = {vv * inverse, -uv * inverse, uu * inverse};
    assign_where(!(r.determinant > 0 && uu > 0), r.chi2, T(1e30F));
    return r;
  }

  /// Applies a hit in the lanes of `mask`. The other lanes keep their bits.
  FEMTOBARN_HOST_DEVICE void update(const Residual<T>& r, const Mask<T>& mask) {
    const auto masked = [&](const T& value) { return math::select(mask, value, T(0)); };
    const T s = masked(r.offset);
    const T u = masked(r.u);
    const T v = masked(r.v);
    const Symmetric2<T> w{masked(r.weight.uu), masked(r.weight.uv), masked(r.weight.vv)};
    T with_u[deviation_count];
    T with_v[deviation_count];
    T shift[deviation_count];
    FEMTOBARN_UNROLL
    for (int i = 0; i < deviation_count; ++i) {
      with_u[i] = covariance(i, du) + s * covariance(i, dpsi);
      with_v[i] = covariance(i, dv) + s * covariance(i, dtau);
    }
    FEMTOBARN_UNROLL
    for (int i = 0; i < deviation_count; ++i) {
      const T gain_u = with_u[i] * w.uu + with_v[i] * w.uv;
      const T gain_v = with_u[i] * w.uv + with_v[i] * w.vv;
      shift[i] = gain_u * u + gain_v * v;
      FEMTOBARN_UNROLL
      for (int j = i; j < deviation_count; ++j)
        covariance(i, j) -= gain_u * with_u[j] + gain_v * with_v[j];
    }
    x -= shift[du] * sine;
    y += shift[du] * cosine;
    z += shift[dv];
    const T tangent2 = 0.25F * square(shift[dpsi]);
    const T norm = 1 / (1 + tangent2);
    rotate(T((1 - tangent2) * norm), T(shift[dpsi] * norm));
    slope += shift[dtau];
    q_over_pt += shift[dq];
  }

  FEMTOBARN_HOST_DEVICE void rotate(const T& turn_cosine, const T& turn_sine) {
    const T rotated = cosine * turn_cosine - sine * turn_sine;
    sine = sine * turn_cosine + cosine * turn_sine;
    cosine = rotated;
  }
};

}  // namespace femtobarn::tracks::finding
