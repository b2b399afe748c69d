#pragma once

// The two-filter smoother, which gives each hit's residual from the scattered track.
//
// At each hit, the backward filter records the cost of that hit and all later ones on a tape. A
// forward pass over the tape gives the cost of all earlier hits. The sum of both determines the
// state at the hit.

#include "tracks/fit/broken_line.hpp"
#include "tracks/model/batch.hpp"

namespace femtobarn::tracks {

/// The fields of one hit's record on a tape.
namespace record {
inline constexpr int cost = 0;  ///< the 21 elements of a HelixCost
inline constexpr int u = 21, v = 22, weight_uu = 23, weight_uv = 24, weight_vv = 25;
inline constexpr int segments = 26;  ///< two segments, from this hit towards the preceding one
inline constexpr int is_used = 34;   ///< 1, or 0 for an outlier
inline constexpr int coordinate_count = 35;
inline constexpr int cos_phi = 36, sin_phi = 37;  ///< of the reference's direction
inline constexpr int size = 38;

// The fields of a segment: a kink, and then a step.
inline constexpr int kink_variance = 0, length = 1, sine_length = 2, tangent_length = 3;
inline constexpr int segment_size = 4;

// The smoother overwrites the cost with its results.
inline constexpr int residual_u = 0, residual_v = 1, chi2 = 2;
inline constexpr int direction = 3;  ///< x, y and z of the reference's unit tangent

// Results that only the general fit has.
inline constexpr int unbiased_residual = 6, unbiased_residual_factor = 8;
inline constexpr int drift_side = 33;  ///< from -1 to +1; 0 while it is unknown

/// The first record is the beam spot's, so a tape has one record more than its track has hits.
FEMTOBARN_HOST_DEVICE constexpr int get_index(int hit_index, int field) {
  return (hit_index + 1) * size + field;
}
}  // namespace record

/// Storage for the records of one track, or of one track in each lane.
template <class Tape, class T>
concept FilterTape = requires(Tape& tape, int hit_index, int field) {
  { tape(hit_index, field) } -> std::same_as<T&>;
};

/// Accumulates a BrokenLineCost without the outliers, and records each stage on a tape.
template <class T, FilterTape<T> Tape>
struct RecordingCost {
  FEMTOBARN_HOST_DEVICE explicit RecordingCost(Tape& target) : tape(target) {}

  Tape& tape;
  BrokenLineCost<T> cost;
  T excluded_coordinate_count = 0;
  int current_hit = 0;
  int current_segment = 0;

  FEMTOBARN_HOST_DEVICE void add_kink(const ReferenceTrajectory<T>& trajectory, const T& variance) {
    const int segment = record::segments + record::segment_size * current_segment;
    tape(current_hit, segment + record::kink_variance) = variance;
    cost.add_kink(trajectory, variance);
  }

  FEMTOBARN_HOST_DEVICE void propagate(const ReferenceTrajectory<T>& trajectory,
                                       const Step<T>& step) {
    const int segment = record::segments + record::segment_size * current_segment++;
    tape(current_hit, segment + record::length) = step.length;
    tape(current_hit, segment + record::sine_length) = step.sine_length;
    tape(current_hit, segment + record::tangent_length) = step.tangent_length;
    cost.propagate(trajectory, step);
  }

  FEMTOBARN_HOST_DEVICE void add_measurement(const ReferenceTrajectory<T>& trajectory, int i,
                                             const ClosestApproach<T>& approach,
                                             const Measurement<T>& measurement) {
    current_hit = i;
    current_segment = 0;
    const T is_used = tape(i, record::is_used);
    const Symmetric2<T>& weight = measurement.weight;
    cost.add_hit(make_weighted_hit(measurement, is_used));
    excluded_coordinate_count += (1 - is_used) * measurement.coordinate_count;
    const auto& matrix = cost.helix.matrix;
    FEMTOBARN_UNROLL
    for (int j = 0; j < matrix.size; ++j) tape(i, record::cost + j) = matrix.elements[j];
    tape(i, record::u) = measurement.u;
    tape(i, record::v) = measurement.v;
    tape(i, record::weight_uu) = weight.uu;
    tape(i, record::weight_uv) = weight.uv;
    tape(i, record::weight_vv) = weight.vv;
    tape(i, record::coordinate_count) = measurement.coordinate_count;
    Direction<T> direction = compute_direction(trajectory.helix, approach);
    tape(i, record::cos_phi) = direction.x;
    tape(i, record::sin_phi) = direction.y;
    FEMTOBARN_UNROLL
    for (int j = 0; j < 2 * record::segment_size; ++j) tape(i, record::segments + j) = 0;
  }
};

/// The used hit that contributes most to chi2.
template <class T>
struct OutlierCandidate {
  T hit_index = T(0), chi2 = T(0), coordinate_count = T(0);
  Mask<T> are_residuals_finite = Mask<T>(true);  ///< of all hits, even as float32

  FEMTOBARN_HOST_DEVICE void include_hit(int index, const T& is_used, const T& hit_chi2,
                                         const T& hit_coordinate_count, const T& residual_u,
                                         const T& residual_v) {
    const auto is_worse = is_used * hit_chi2 > chi2;
    assign_where(is_worse, hit_index, T(static_cast<double>(index)));
    assign_where(is_worse, chi2, hit_chi2);
    assign_where(is_worse, coordinate_count, hit_coordinate_count);
    are_residuals_finite =
        are_residuals_finite && hit_chi2 + square(residual_u) + square(residual_v) < 1e37;
  }
};

template <class T>
struct Matrix2 {
  T uu, uv, vu, vv;
};

/// Returns 1 + sign C W, for a hit's weight W and the track's covariance C there.
template <class T>
FEMTOBARN_HOST_DEVICE Matrix2<T> compute_residual_scale(const T& sign, const Symmetric2<T>& w,
                                                        const Symmetric2<T>& c) {
  constexpr double regularized_one = 1 + 1e-7;  // 1 - C W is singular if no other hit constrains r
  return {regularized_one + sign * (c.uu * w.uu + c.uv * w.uv), sign * (c.uu * w.uv + c.uv * w.vv),
          sign * (c.uv * w.uu + c.vv * w.uv), regularized_one + sign * (c.uv * w.uv + c.vv * w.vv)};
}

/// Returns the difference in chi2 with and without a hit, from its residual r = (u, v), its weight
/// W and the track's covariance C there: r^T W (1 -+ C W)^-1 r, with the minus for a used hit.
template <class T>
FEMTOBARN_HOST_DEVICE T compute_hit_chi2(const T& u, const T& v, const Symmetric2<T>& w,
                                         const Symmetric2<T>& c, const T& is_used) {
  const auto [uu, uv, vu, vv] = compute_residual_scale(T(1 - 2 * is_used), w, c);
  const T product =
      (w.uu * u + w.uv * v) * (vv * u - uv * v) + (w.uv * u + w.vv * v) * (uu * v - vu * u);
  return clamp_below(product * reciprocal(uu * vv - uv * vu), 0);
}

/// Runs the forward pass over the records [first, end), and writes the residuals to the tape.
template <class T, FilterTape<T> Tape>
FEMTOBARN_HOST_DEVICE OutlierCandidate<T> run_smoother(Tape& tape,
                                                       const ReferenceTrajectory<T>& trajectory,
                                                       int first, int end) {
  OutlierCandidate<T> worst;
  HelixCost<T> forward;
  const T sin_theta = reciprocal_sqrt(trajectory.secant2);
  FEMTOBARN_NO_UNROLL
  for (int i = first; i < end; ++i) {
    FEMTOBARN_NO_UNROLL
    for (int segment_index = i == first ? -1 : 1; segment_index >= 0; --segment_index) {
      const int segment = record::segments + record::segment_size * segment_index;
      Step<T> step{tape(i, segment + record::length), tape(i, segment + record::sine_length),
                   tape(i, segment + record::tangent_length)};
      if (segment_index == 1 && !math::any(step.length != 0)) continue;
      forward.propagate(trajectory, -step);
      forward.add_kink(trajectory, tape(i, segment + record::kink_variance));
    }
    HelixCost<T> smoothed = forward;
    auto& solution = smoothed.matrix;
    FEMTOBARN_UNROLL
    for (int j = 0; j < solution.size; ++j) solution.elements[j] += tape(i, record::cost + j);
    smoothed.solve(trajectory.is_straight);

    const T is_used = tape(i, record::is_used);
    Symmetric2<T> weight{tape(i, record::weight_uu), tape(i, record::weight_uv),
                         tape(i, record::weight_vv)};
    const T u = tape(i, record::u);
    const T v = tape(i, record::v);
    forward.add_hit(u, v, {is_used * weight.uu, is_used * weight.uv, is_used * weight.vv});

    const T residual_u = u + solution(state::u, state::constant);
    const T residual_v = v + solution(state::v, state::constant);
    Symmetric2<T> track_covariance{-solution(state::u, state::u), -solution(state::u, state::v),
                                   -solution(state::v, state::v)};
    const T chi2 = compute_hit_chi2(residual_u, residual_v, weight, track_covariance, is_used);
    tape(i, record::residual_u) = residual_u;
    tape(i, record::residual_v) = residual_v;
    tape(i, record::chi2) = chi2;
    tape(i, record::direction) = sin_theta * tape(i, record::cos_phi);
    tape(i, record::direction + 1) = sin_theta * tape(i, record::sin_phi);
    tape(i, record::direction + 2) = sin_theta * trajectory.helix.slope;
    if (i == beam_spot_index) continue;
    worst.include_hit(i, is_used, chi2, tape(i, record::coordinate_count), residual_u, residual_v);
  }
  return worst;
}

/// Calls `store(column, width, component, value)` for each per-hit result of one hit. The values
/// are 0 unless `is_ok`, and the tape is not read if no lane is.
template <class T, class Real, FilterTape<T> Tape, class Store>
FEMTOBARN_HOST_DEVICE void store_hit_columns(const Outputs<Real>& outputs, Tape& tape,
                                             int hit_index, const Mask<T>& is_ok,
                                             const Store& store) {
  const auto read_field = [&](int field) {
    return math::any(is_ok) ? math::select(is_ok, T(tape(hit_index, field)), T(0)) : T(0);
  };
  const auto store_fields = [&](auto* column, int width, int first_field) {
    if (column == nullptr) return;
    for (int i = 0; i < width; ++i) store(column, width, i, read_field(first_field + i));
  };
  store_fields(outputs.residual, 2, record::residual_u);
  store_fields(outputs.hit_chi2, 1, record::chi2);
  store_fields(outputs.direction, 3, record::direction);
  store(outputs.outlier, 1, 0, math::select(is_ok, T(1 - read_field(record::is_used)), T(0)));
  store_fields(outputs.unbiased_residual, 2, record::unbiased_residual);
  store_fields(outputs.unbiased_residual_factor, 3, record::unbiased_residual_factor);
  store_fields(outputs.drift_side, 1, record::drift_side);
}

}  // namespace femtobarn::tracks
