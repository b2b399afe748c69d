#pragma once

// Operations that compute each row of their result independently, on the host or in a CUDA thread.

#include <array>
#include <atomic>
#include <concepts>
#include <limits>
#include <numbers>

#include "femtobarn/tracks/derived.hpp"
#include "tracks/model/batch.hpp"
#include "tracks/model/parameters.hpp"
#include "tracks/propagation/field.hpp"

namespace femtobarn::tracks {

/// A function of a row index that can be passed to a kernel by value.
template <class Operation>
concept RowOperation =
    std::is_trivially_copyable_v<Operation> && std::invocable<const Operation&, std::int64_t>;

/// A ScalarOrArray as plain data.
template <class Real>
struct BroadcastColumn {
  double scalar;
  const Real* array;  ///< null to use `scalar`

  FEMTOBARN_HOST_DEVICE double operator[](std::int64_t i) const {
    return array ? array[i] : scalar;
  }
};

/// Returns the index of a symmetric matrix's element (i, j <= i) in the order xx xy yy xz yz zz.
FEMTOBARN_HOST_DEVICE constexpr int get_lower_triangle_index(int i, int j) {
  return i * (i + 1) / 2 + j;
}

/// A function of a track's parameters, and its derivatives by them.
struct DerivedValue {
  double value;
  double gradient[parameter_count];

  FEMTOBARN_HOST_DEVICE DerivedValue with_derivative(int index, double derivative) const {
    DerivedValue result = *this;
    result.gradient[index] = derivative;
    return result;
  }
};

/// One row of Tracks, for linear error propagation.
struct FittedTrack {
  double parameters[parameter_count];
  TrackCovariance<double> covariance;
  double pt;
  bool is_ok;

  FEMTOBARN_HOST_DEVICE DerivedValue scale_parameter(int index, double factor) const {
    return DerivedValue{factor * parameters[index], {}}.with_derivative(index, factor);
  }

  FEMTOBARN_HOST_DEVICE double compute_covariance(const DerivedValue& a,
                                                  const DerivedValue& b) const {
    double sum = 0;
    FEMTOBARN_UNROLL
    for (int i = 0; i < parameter_count; ++i) {
      FEMTOBARN_UNROLL
      for (int j = 0; j < parameter_count; ++j) {
        sum += a.gradient[i] * covariance(i, j) * b.gradient[j];
      }
    }
    return sum;
  }

  FEMTOBARN_HOST_DEVICE void compute_momentum(DerivedValue (&p)[3]) const {
    const double x = pt * math::cos(parameters[parameter::phi]);
    const double y = pt * math::sin(parameters[parameter::phi]);
    const double z = pt * parameters[parameter::cot_theta];
    const double log_pt_derivative = parameters[parameter::q_over_pt] < 0 ? pt : -pt;
    const auto make_component = [&](double value) {
      return DerivedValue{value, {}}.with_derivative(parameter::q_over_pt,
                                                     log_pt_derivative * value);
    };
    p[0] = make_component(x).with_derivative(parameter::phi, -y);
    p[1] = make_component(y).with_derivative(parameter::phi, x);
    p[2] = make_component(z).with_derivative(parameter::cot_theta, pt);
  }
};

template <class Real>
FEMTOBARN_HOST_DEVICE FittedTrack load_fitted_track(const Outputs<Real>& tracks, std::int64_t i) {
  FittedTrack track{
      {tracks.d0[i], tracks.z0[i], tracks.phi[i], tracks.cot_theta[i], tracks.q_over_pt[i]},
      TrackCovariance<double>::zero(),
      tracks.pt[i],
      tracks.status[i] == Status::ok};
  if (tracks.covariance != nullptr) {
    for (int j = 0; j < covariance_size; ++j) {
      track.covariance.elements[j] = tracks.covariance[covariance_size * i + j];
    }
  }
  return track;
}

template <class Real>
FEMTOBARN_HOST_DEVICE Vector3<double> load_vector(const Real* array, std::int64_t row) {
  return {array[3 * row], array[3 * row + 1], array[3 * row + 2]};
}

/// The field at the perigee of each track.
template <class Real>
struct PerigeeField {
  BroadcastColumn<Real> along_z;  ///< unless `has_map`
  bool has_map;
  FieldView map;
  Vector3<double> reference;
  const Real* references;  ///< null to use `reference`

  FEMTOBARN_HOST_DEVICE Vector3<double> evaluate(const FittedTrack& track, std::int64_t row) const {
    if (!has_map) return {0, 0, along_z[row]};
    const double d0 = track.parameters[parameter::d0];
    const double phi = track.parameters[parameter::phi];
    const Vector3<double> offset{-d0 * math::sin(phi), d0 * math::cos(phi),
                                 track.parameters[parameter::z0]};
    return map.evaluate(offset + (references == nullptr ? reference : load_vector(references, row)))
        .value;
  }
};

template <class Real>
struct ConversionOperation {
  Outputs<Real> tracks;
  Convention convention;
  PerigeeField<Real> field;
  Real *parameters, *covariance;

  FEMTOBARN_HOST_DEVICE void operator()(std::int64_t row) const {
    const FittedTrack track = load_fitted_track(tracks, row);
    const double slope = track.parameters[parameter::cot_theta];
    const double cos2_lambda = 1 / (1 + slope * slope);  // lambda is the dip angle
    const double cos_lambda = math::sqrt(cos2_lambda);
    const auto get_parameter = [&](int index) { return track.scale_parameter(index, 1); };
    const auto compute_q_over_p = [&] {
      const DerivedValue result = track.scale_parameter(parameter::q_over_pt, cos_lambda);
      return result.with_derivative(parameter::cot_theta, -result.value * slope * cos2_lambda);
    };
    std::array<DerivedValue, parameter_count> converted{};
    if (convention == Convention::acts) {
      const DerivedValue theta{math::atan2(1.0, slope), {}};
      converted = {get_parameter(parameter::d0), get_parameter(parameter::z0),
                   get_parameter(parameter::phi),
                   theta.with_derivative(parameter::cot_theta, -cos2_lambda), compute_q_over_p()};
    } else if (convention == Convention::cms) {
      constexpr double cm_per_mm = 0.1;
      const DerivedValue lambda{math::atan(slope), {}};
      // The covariance is curvilinear: that of the intersection with the fixed plane perpendicular
      // to the track. z0 and phi move the perigee off that plane, along a curved track.
      const double d0 = track.parameters[parameter::d0];
      const Vector3<double> b = field.evaluate(track, row);
      const double cos_phi = math::cos(track.parameters[parameter::phi]);
      const double sin_phi = math::sin(track.parameters[parameter::phi]);
      // An angle changes by `field_component` times this for each mm of transverse arc.
      const double rate = -gev_per_tesla_mm * track.parameters[parameter::q_over_pt];
      const auto add_bending = [&](DerivedValue angle, double field_component) {
        angle.gradient[parameter::z0] -= rate * field_component * slope * cos2_lambda;
        angle.gradient[parameter::phi] += rate * field_component * d0 * cos2_lambda;
        return angle;
      };
      const DerivedValue phi =
          add_bending(get_parameter(parameter::phi), b.z - slope * (b.x * cos_phi + b.y * sin_phi));
      const DerivedValue dsz = track.scale_parameter(parameter::z0, cm_per_mm * cos_lambda);
      converted = {compute_q_over_p(),
                   add_bending(lambda.with_derivative(parameter::cot_theta, cos2_lambda),
                               b.x * sin_phi - b.y * cos_phi),
                   phi, track.scale_parameter(parameter::d0, cm_per_mm),
                   dsz.with_derivative(parameter::phi, cm_per_mm * d0 * slope * cos_lambda)};
    } else {
      converted = {get_parameter(parameter::d0), get_parameter(parameter::phi),
                   track.scale_parameter(parameter::q_over_pt,
                                         gev_per_tesla_mm * field.evaluate(track, row).z),
                   get_parameter(parameter::z0), get_parameter(parameter::cot_theta)};
    }
    constexpr int n = parameter_count;
    Real* const matrix = covariance + n * n * row;
    for (int i = 0; i < n; ++i) {
      parameters[n * row + i] = track.is_ok ? converted[i].value : 0;
      for (int j = 0; j <= i; ++j) {
        matrix[n * i + j] = matrix[n * j + i] =
            track.is_ok ? track.compute_covariance(converted[i], converted[j]) : 0;
      }
    }
  }
};

template <class Real>
struct MomentumOperation {
  Outputs<Real> tracks;
  Real *momentum, *covariance;

  FEMTOBARN_HOST_DEVICE void operator()(std::int64_t row) const {
    const FittedTrack track = load_fitted_track(tracks, row);
    DerivedValue p[3];
    track.compute_momentum(p);
    // The variances grow as pT^4, and may overflow float32 for a nearly straight track.
    constexpr double max_value = std::numeric_limits<Real>::max();
    for (int i = 0; i < 3; ++i) {
      momentum[3 * row + i] = p[i].value;
      for (int j = 0; j <= i; ++j) {
        covariance[6 * row + get_lower_triangle_index(i, j)] =
            math::max(-max_value, math::min(track.compute_covariance(p[i], p[j]), max_value));
      }
    }
  }
};

FEMTOBARN_HOST_DEVICE void store_atomically(std::int64_t& target, std::int64_t value) {
#ifdef __CUDA_ARCH__
  atomicExch(reinterpret_cast<unsigned long long*>(&target), value);
#else
  std::atomic_ref(target).store(value, std::memory_order_relaxed);
#endif
}

template <class Real>
struct PairMassOperation {
  Outputs<Real> tracks;
  std::int64_t track_count;
  const std::int64_t* indices[2];
  double rest_mass[2];
  Real *mass, *error;
  std::int64_t* invalid_row;  ///< receives the row of some pair with an index out of range

  FEMTOBARN_HOST_DEVICE void operator()(std::int64_t row) const {
    FittedTrack pair[2];
    DerivedValue components[2][3];
    Vector3<double> p[2];
    double energy[2];
    for (int i = 0; i < 2; ++i) {
      if (indices[i][row] < 0 || indices[i][row] >= track_count) {
        store_atomically(*invalid_row, row);
        return;
      }
      pair[i] = load_fitted_track(tracks, indices[i][row]);
      pair[i].compute_momentum(components[i]);
      p[i] = {components[i][0].value, components[i][1].value, components[i][2].value};
      energy[i] = math::sqrt(dot(p[i], p[i]) + square(rest_mass[i]));
    }
    constexpr Real nan = std::numeric_limits<Real>::quiet_NaN();
    if (!pair[0].is_ok || !pair[1].is_ok) {
      mass[row] = error[row] = nan;
      return;
    }
    // E0 E1 - p0 . p1 is split into two positive terms, to avoid cancellation for parallel momenta.
    const double norm[2] = {math::sqrt(dot(p[0], p[0])), math::sqrt(dot(p[1], p[1]))};
    const Vector3<double> opening = 1 / norm[0] * p[0] - 1 / norm[1] * p[1];
    const double collinear_term =
        (square(rest_mass[0] * energy[1]) + square(rest_mass[1] * norm[0])) /
        (energy[0] * energy[1] + norm[0] * norm[1]);
    const double mass2 = square(rest_mass[0]) + square(rest_mass[1]) + 2 * collinear_term +
                         norm[0] * norm[1] * dot(opening, opening);
    double variance = 0;  // of mass2 / 2
    for (int i = 0; i < 2; ++i) {
      const Vector3<double> momentum_gradient = energy[1 - i] / energy[i] * p[i] - p[1 - i];
      DerivedValue half_mass2{};
      for (int j = 0; j < parameter_count; ++j) {
        half_mass2.gradient[j] =
            dot(momentum_gradient,
                Vector3<double>{components[i][0].gradient[j], components[i][1].gradient[j],
                                components[i][2].gradient[j]});
      }
      variance += pair[i].compute_covariance(half_mass2, half_mass2);
    }
    mass[row] = math::sqrt(mass2);
    error[row] = tracks.covariance == nullptr ? nan : math::sqrt(math::max(variance, 0.0) / mass2);
  }
};

template <class Real>
struct Chi2ProbabilityOperation {
  Outputs<Real> tracks;
  Real* probability;

  /// The upper tail of chi2, by its finite series for an integer ndf (Abramowitz and Stegun 26.4).
  FEMTOBARN_HOST_DEVICE void operator()(std::int64_t row) const {
    const int ndf = tracks.ndf[row];
    const double half_chi2 = 0.5 * tracks.chi2[row];
    const bool is_odd = ndf % 2 != 0;
    // The terms are held as multiples of exp(log_scale), since exp(-chi2 / 2) may underflow.
    double log_scale = -half_chi2;
    double term = is_odd ? 2 * math::sqrt(half_chi2 * std::numbers::inv_pi) : 1;
    double series = 0;
    for (int order = is_odd ? 3 : 2; order <= ndf; order += 2) {
      series += term;
      term *= 2 * half_chi2 / order;
      if (term > 0x1p200) {
        log_scale += math::log(term);
        series /= term;
        term = 1;
      }
    }
    const double sum = (is_odd ? math::erfc(math::sqrt(half_chi2)) : 0) +
                       (series > 0 ? math::exp(log_scale + math::log(series)) : 0);
    probability[row] = ndf > 0 ? math::min(sum, 1.0) : std::numeric_limits<Real>::quiet_NaN();
  }
};

/// The projection along a track, from a residual's frame onto the axes of a sensor.
class SensorProjection {
 public:
  /// `direction` is the track's, or 0 for a failed fit, for which every projection is 0.
  FEMTOBARN_HOST_DEVICE SensorProjection(const Vector3<double>& direction, const Vector3<double>& u,
                                         const Vector3<double>& v) {
    const double sin_theta = math::sqrt(square(direction.x) + square(direction.y));
    if (sin_theta == 0) return;
    // These dual vectors solve offset = a u + b v + c direction for a and b.
    const Vector3<double> duals[2] = {cross(v, direction), cross(direction, u)};
    const double volume = dot(u, duals[0]);
    for (int axis = 0; axis < 2; ++axis) {
      const double scale = math::sqrt(axis == 0 ? dot(u, u) : dot(v, v)) / volume;
      per_left_[axis] = scale * cross(direction, duals[axis]).z / sin_theta;
      per_z_[axis] = scale * duals[axis].z;
    }
  }

  /// Returns the component along u (`axis` 0) or v of an offset to the track's left and along z.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE double project(int axis, double left, double z) const {
    return per_left_[axis] * left + per_z_[axis] * z;
  }

 private:
  double per_left_[2] = {}, per_z_[2] = {};
};

template <class Real>
struct SensorResidualOperation {
  Outputs<Real> tracks;
  const Real *u, *v;
  Real* residual;

  FEMTOBARN_HOST_DEVICE void operator()(std::int64_t row) const {
    const SensorProjection projection(load_vector(tracks.direction, row), load_vector(u, row),
                                      load_vector(v, row));
    for (int axis = 0; axis < 2; ++axis) {
      residual[2 * row + axis] =
          projection.project(axis, tracks.residual[2 * row], tracks.residual[2 * row + 1]);
    }
  }
};

template <class Real>
struct GlobalCovarianceOperation {
  const Real *u, *v;
  BroadcastColumn<Real> sigma_u, sigma_v, correlation, strip_length;
  Real* covariance;

  FEMTOBARN_HOST_DEVICE void operator()(std::int64_t row) const {
    using Vector = Vector3<double>;
    const auto scale_axis = [](const Vector& axis, double sigma) {
      const Vector result = sigma / math::sqrt(dot(axis, axis)) * axis;
      return std::array{result.x, result.y, result.z};
    };
    const auto a = scale_axis(load_vector(u, row), sigma_u[row]);
    const auto b = scale_axis(load_vector(v, row), strip_length[row] > 0 ? 0 : sigma_v[row]);
    for (int i = 0; i < 3; ++i) {
      for (int j = 0; j <= i; ++j) {
        covariance[6 * row + get_lower_triangle_index(i, j)] =
            a[i] * a[j] + b[i] * b[j] + correlation[row] * (a[i] * b[j] + b[i] * a[j]);
      }
    }
  }
};

namespace gpu {
/// Calls `operation(row)` for each row on the default stream of `gpu`, and waits for the result.
template <RowOperation Operation>
void for_each_row(const Operation& operation, std::int64_t row_count, int gpu);
}  // namespace gpu

}  // namespace femtobarn::tracks
