#pragma once

// One pass of the general fit's information filter, from either end of a track to the other.
//
// After each hit, the reference trajectory is steered towards the hits, and the cost is referred to
// the new reference. The reference thus stays near the track, whatever the errors of its start, and
// the field and the material are evaluated where the particle was.

#include "tracks/fit/error_inflation.hpp"
#include "tracks/fit/general/hit_state_writer.hpp"
#include "tracks/fit/general/navigator.hpp"
#include "tracks/fit/smoother.hpp"

namespace femtobarn::tracks {

/// A TrackInput whose `drift_radius` is valid if the settings have drift radii.
template <class Track, class T>
concept GeneralTrackInput = TrackInput<Track, T> && requires(const Track& track, int hit_index) {
  { track.drift_radius(hit_index) } -> std::same_as<T>;
};

/// The fields that the general fit's records have besides `cost`, `is_used` and the results.
namespace record {
inline constexpr int reference = 21;  ///< the 7 numbers of a FreeState, before the hit's material
inline constexpr int field = 28;      ///< its 3 components at the hit
inline constexpr int gap_length = 31, gap_variance = 32;  ///< from the next hit to this one

// The smoother's inputs to the search for drift sides, which overwrite the cost.
inline constexpr int curvilinear_residual = 11;  ///< u and v
inline constexpr int drift_offset = 13;          ///< u and v of the drift radius on the side +1
inline constexpr int drift_weight = 15;          ///< uu, uv and vv, for a known side
inline constexpr int track_covariance = 18;      ///< uu, uv and vv of the smoothed track

// Two records follow the last hit's. They hold the smoothed state at the first and the last hit,
// before their material, and the radiation lengths that are crossed there.
inline constexpr int end_count = 2;
inline constexpr int end_state = 0;
inline constexpr int end_covariance = end_state + end_state_size;
inline constexpr int end_thickness = end_covariance + covariance_size;
}  // namespace record

/// The projection onto the offsets of a curvilinear frame; see HelixProjection.
template <class T>
struct CurvilinearProjection {
  const CurvilinearPoint<T>& point;

  FEMTOBARN_HOST_DEVICE T project_u(const Vector3<T>& v) const { return dot(v, point.frame.u); }
  FEMTOBARN_HOST_DEVICE T project_v(const Vector3<T>& v) const { return dot(v, point.frame.v); }
  FEMTOBARN_HOST_DEVICE T get_v_norm2() const { return 1; }
  FEMTOBARN_HOST_DEVICE Vector3<T> back_project(const T& u, const T& v) const {
    return u * point.frame.u + v * point.frame.v;
  }
  FEMTOBARN_HOST_DEVICE ProjectedErrors<T> project_covariance(const Symmetric3<T>& c) const {
    Vector3<T> row_u = c * point.frame.u;
    Symmetric2<T> projected{project_u(row_u), project_v(row_u), project_v(c * point.frame.v)};
    return {projected, c.xx + c.yy + c.zz - projected.uu - projected.vv};
  }
};

/// A Kalman filter of one offset and one angle, whose gains steer the reference in both
/// projections. It only needs to keep the reference within a few hundredths of a radian.
template <class T>
struct Steering {
  T offset_variance = T(1), covariance = T(0), angle_variance = T(0x1p-11);

  /// `curvature_error2` is the variance of the curvature, which acts coherently over 256 mm.
  FEMTOBARN_HOST_DEVICE void predict(const T& length, const T& curvature_error2) {
    angle_variance += (256 * curvature_error2) * math::abs(length);
    offset_variance += length * (2 * covariance + length * angle_variance);
    covariance += length * angle_variance;
  }

  /// Sets the `correction` of the reference for a hit, and returns whether the hit is as near as
  /// expected. A distant hit, which may be an outlier, has a lower gain.
  FEMTOBARN_HOST_DEVICE Mask<T> update(const Measurement<T>& measurement, const T& is_used,
                                       T (&correction)[geometric_size]) {
    const Symmetric2<T>& errors = measurement.total_errors.covariance;
    const T expected_variance = offset_variance + errors.uu + errors.vv;
    const T excess = 0x1p-6 * (square(measurement.u) + square(measurement.v));
    // Even a small gain would draw the reference towards the centres of long strips or wires.
    const auto is_long = errors.uu + errors.vv > 25;  // mm^2
    const T weight = math::select(is_long, T(0), is_used * reciprocal(expected_variance + excess));
    const T offset_gain = weight * offset_variance;
    const T angle_gain = weight * covariance;
    correction[state::u] = offset_gain * measurement.u;
    correction[state::v] = offset_gain * measurement.v;
    correction[state::psi] = angle_gain * measurement.u;
    correction[state::tau] = angle_gain * measurement.v;
    angle_variance -= angle_gain * covariance;
    covariance -= offset_gain * covariance;
    offset_variance -= offset_gain * offset_variance;
    return is_used * excess < expected_variance;
  }
};

template <class T>
struct PassResult {
  CurvilinearPoint<T> end;  ///< the reference at the last hit visited, before that hit's material
  HelixCost<T> cost;        ///< at `end`
  T chi2_circle;
  T coordinate_count;
  T length;  ///< the signed path in mm
  T bending_angle;
  T scattering_variance;  ///< of the kinks that resemble a curvature
  T q_over_p_derivative;  ///< of q/p at `end` by q/p at the start
  Mask<T> input_valid, is_ordered;
  Mask<T> is_tracked;  ///< whether every hit is localised, and was as near as expected
  Mask<T> is_outside, is_stopped, is_lost;
};

/// The results of a smoothing pass that are not on its tape.
template <class T>
struct SmoothedTrack {
  OutlierCandidate<T> worst;
  HitStateWriter<T> hit_states;
  StateInflation<T> inflation;  ///< an input of the pass
};

enum class PassKind : std::uint8_t {
  backward,   ///< from the last hit to the first; it records its costs if there is a tape
  forward,    ///< from the first hit to the last
  smoothing,  ///< forward along the recorded references, combining both costs at each hit
};

namespace pass_detail {

template <class T, FilterTape<T> Tape>
FEMTOBARN_HOST_DEVICE Vector3<T> read_vector(Tape& tape, int hit_index, int field) {
  return {tape(hit_index, field), tape(hit_index, field + 1), tape(hit_index, field + 2)};
}

template <class T, FilterTape<T> Tape>
FEMTOBARN_HOST_DEVICE void write_vector(Tape& tape, int hit_index, int field, const Vector3<T>& v) {
  tape(hit_index, field) = v.x;
  tape(hit_index, field + 1) = v.y;
  tape(hit_index, field + 2) = v.z;
}

template <class T, FilterTape<T> Tape>
FEMTOBARN_HOST_DEVICE CurvilinearPoint<T> read_reference(Tape& tape, int hit_index) {
  Vector3<T> direction = read_vector<T>(tape, hit_index, record::reference + 3);
  return {{read_vector<T>(tape, hit_index, record::reference), direction,
           tape(hit_index, record::reference + 6)},
          make_curvilinear_frame(direction)};
}

/// Returns the most likely crossing of a hit's sensor, for a track within `variance` of `point`.
template <class T>
FEMTOBARN_STAGE Vector3<T> locate_crossing(const CurvilinearPoint<T>& point,
                                           const Vector3<T>& position, const HitErrors<T>& errors,
                                           const T& variance) {
  CurvilinearProjection<T> projection{point};
  Vector3<T> offset = position - point.state.position;
  return position - estimate_hit_displacement(errors, projection, projection.project_u(offset),
                                              projection.project_v(offset), variance);
}

/// Returns the radiation lengths that the track crosses in a hit's layer.
template <class T, TrackInput<T> Track, FitSettings SettingsType>
FEMTOBARN_HOST_DEVICE T compute_layer_path(const Track& track, const SettingsType& settings,
                                           int hit_index, const Vector3<T>& direction,
                                           const Invariants<T>& total_invariants,
                                           const Measurement<T>& measurement) {
  Direction<T> transverse{direction.x, direction.y};
  return track.thickness(hit_index) *
         compute_path_correction(
             settings.has_normals
                 ? compute_incidence(track.normal(hit_index), transverse, direction.z, T(1))
                 : infer_incidence(track, hit_index, transverse, direction.z, T(1),
                                   total_invariants, measurement.total_determinant));
}

/// The part of a Measurement that does not depend on the side of a drift circle.
template <class T>
struct DriftCircle {
  T offset[2];  ///< u and v of the radius on the side +1
  Symmetric2<T> weight;

  template <FilterTape<T> Tape>
  FEMTOBARN_HOST_DEVICE void write(Tape& tape, int hit_index) const {
    tape(hit_index, record::drift_offset) = offset[0];
    tape(hit_index, record::drift_offset + 1) = offset[1];
    write_vector<T>(tape, hit_index, record::drift_weight, {weight.uu, weight.uv, weight.vv});
  }
};

/// Moves `measurement` from a wire to its drift circle. `side` is the expectation of a sign, whose
/// variance makes the radius an additional error.
template <class T>
FEMTOBARN_HOST_DEVICE DriftCircle<T> apply_drift_radius(Measurement<T>& measurement,
                                                        const CurvilinearProjection<T>& projection,
                                                        const Vector3<T>& wire, const T& radius,
                                                        const T& side) {
  const T wire_u = projection.project_u(wire);
  const T wire_v = projection.project_v(wire);
  const T scale = math::abs(radius) * reciprocal_sqrt(square(wire_u) + square(wire_v) + 1e-60);
  Symmetric2<T>& weight = measurement.weight;
  const DriftCircle<T> circle{{-scale * wire_v, scale * wire_u}, weight};
  measurement.u += side * circle.offset[0];
  measurement.v += side * circle.offset[1];
  const T variance = (1 - square(side)) * square(radius);
  const T damping = exact_reciprocal(1 + variance * (weight.uu + weight.vv));
  weight = {damping * weight.uu, damping * weight.uv, damping * weight.vv};
  measurement.total_errors.covariance.uu += variance;
  return circle;
}

/// Writes a hit's residual from the fit without it, and the Cholesky factor of its covariance.
/// `z_scale` converts the offset v to one along z.
template <class T, FilterTape<T> Tape>
FEMTOBARN_HOST_DEVICE void write_unbiased_residual(Tape& tape, int hit_index, const T& u,
                                                   const T& v, const Measurement<T>& measurement,
                                                   const Symmetric2<T>& c, const T& z_scale) {
  Matrix2<T> m =
      compute_residual_scale(T(tape(hit_index, record::is_used)) * -1, measurement.weight, c);
  const T inverse = reciprocal(m.uu * m.vv - m.uv * m.vu);
  tape(hit_index, record::unbiased_residual) = inverse * (m.vv * u - m.uv * v);
  tape(hit_index, record::unbiased_residual + 1) = z_scale * inverse * (m.uu * v - m.vu * u);
  const Symmetric2<T>& hit = measurement.total_errors.covariance;
  const T uu = clamp_below(hit.uu + inverse * (m.vv * c.uu - m.uv * c.uv), hit.uu);
  const T uv = hit.uv + inverse * (m.vv * c.uv - m.uv * c.vv);
  const T vv = hit.vv + inverse * (m.uu * c.vv - m.vu * c.uv);
  const T inverse_sigma = reciprocal_sqrt(uu);
  const T mixing = uv * inverse_sigma;
  write_vector<T>(tape, hit_index, record::unbiased_residual_factor,
                  {uu * inverse_sigma, z_scale * mixing,
                   z_scale * math::sqrt(clamp_below(vv - square(mixing), 0))});
}

/// Writes `point`, with its covariance in the frame that its direction defines.
template <class T, FilterTape<T> Tape>
FEMTOBARN_HOST_DEVICE void write_end_state(Tape& tape, int record_index, FittedPoint<T> point) {
  transform_covariance(
      point.covariance,
      compute_frame_change(point.frame, make_curvilinear_frame(point.state.direction)));
  write_vector(tape, record_index, record::end_state, point.state.position);
  write_vector(tape, record_index, record::end_state + 3, point.state.direction);
  tape(record_index, record::end_state + 6) = point.state.q_over_p;
  FEMTOBARN_UNROLL
  for (int i = 0; i < covariance_size; ++i) {
    tape(record_index, record::end_covariance + i) = point.covariance.elements[i];
  }
}

/// Combines the `forward` cost of the earlier hits with the recorded cost of this hit and the later
/// ones, and replaces the record by the hit's results. `q_over_p_derivative` is that of q/p here by
/// q/p at the start of the pass.
template <class T, FilterTape<T> Tape>
FEMTOBARN_OUT_OF_LINE void smooth_hit(SmoothedTrack<T>& smoothed, Tape& tape, int hit_index,
                                      int last_index, HelixCost<T> forward,
                                      const CurvilinearPoint<T>& reference,
                                      const Measurement<T>& measurement, const Mask<T>& is_straight,
                                      T q_over_p_derivative) {
  const HelixCost<T> earlier = forward;
  FEMTOBARN_UNROLL
  for (int j = 0; j < forward.matrix.size; ++j) {
    forward.matrix.elements[j] += tape(hit_index, record::cost + j);
  }
  CostSolution<T> solution = solve_cost(forward, is_straight);
  const bool is_end = hit_index == 0 || hit_index == last_index;
  CostSolution<T> inflated = solution;
  if (is_end || smoothed.hit_states.is_enabled()) {
    smoothed.inflation.apply(inflated.covariance, q_over_p_derivative);
  }
  if (smoothed.hit_states.is_enabled()) {
    HelixCost<T> costs[2] = {earlier, {}};
    WeightedHit<T> hit = make_weighted_hit(measurement, T(tape(hit_index, record::is_used)));
    costs[0].add_hit(hit.u, hit.v, hit.weight);
    for (int j = 0; j < forward.matrix.size; ++j)
      costs[1].matrix.elements[j] = tape(hit_index, record::cost + j);
    smoothed.hit_states.write(hit_index, reference, inflated, costs);
  }
  if (is_end) {
    write_end_state(tape, last_index + (hit_index == 0 ? 1 : 2), inflated.apply_to(reference));
  }
  const T is_used = tape(hit_index, record::is_used);
  const T u = measurement.u - solution.deviation[state::u];
  const T v = measurement.v - solution.deviation[state::v];
  const TrackCovariance<T>& c = solution.covariance;
  Symmetric2<T> track_covariance{c(state::u, state::u), c(state::u, state::v),
                                 c(state::v, state::v)};
  const T chi2 = compute_hit_chi2(u, v, measurement.weight, track_covariance, is_used);

  const T sin_theta = clamp_below(reference.frame.v.z, 1 / max_slope);
  const T z_scale = exact_reciprocal(sin_theta);
  tape(hit_index, record::residual_u) = u;
  tape(hit_index, record::residual_v) = z_scale * v;
  tape(hit_index, record::chi2) = chi2;
  write_vector<T>(tape, hit_index, record::direction,
                  {sin_theta * reference.frame.u.y, -sin_theta * reference.frame.u.x,
                   reference.state.direction.z});
  tape(hit_index, record::curvilinear_residual) = u;
  tape(hit_index, record::curvilinear_residual + 1) = v;
  write_vector<T>(tape, hit_index, record::track_covariance,
                  {track_covariance.uu, track_covariance.uv, track_covariance.vv});
  write_unbiased_residual(tape, hit_index, u, v, measurement, track_covariance, z_scale);
  smoothed.worst.include_hit(hit_index, is_used, chi2, measurement.coordinate_count, u,
                             z_scale * v);
}

/// Moves the navigator to the recorded `reference`, which is nearby and has the navigator's frame.
template <class T>
FEMTOBARN_HOST_DEVICE void move_to_reference(CurvilinearPoint<T>& point, CurvilinearCost<T>& cost,
                                             const CurvilinearPoint<T>& reference) {
  CurvilinearProjection<T> projection{reference};
  Vector3<T> offset = reference.state.position - point.state.position;
  const Vector3<T>& direction = point.state.direction;
  const T scale = -reciprocal(dot(direction, reference.state.direction));
  const T deviation[state::size] = {projection.project_u(offset), projection.project_v(offset),
                                    scale * projection.project_u(direction),
                                    scale * projection.project_v(direction),
                                    reference.state.q_over_p - point.state.q_over_p};
  cost.shift_reference(deviation);
  point = reference;
}

template <class T, FitSettings SettingsType, FilterTape<T> Tape>
FEMTOBARN_HOST_DEVICE void record_hit(Tape& tape, int hit_index, const HelixCost<T>& cost,
                                      const Navigator<T, SettingsType>& navigator) {
  FEMTOBARN_UNROLL
  for (int j = 0; j < cost.matrix.size; ++j) {
    tape(hit_index, record::cost + j) = cost.matrix.elements[j];
  }
  write_vector(tape, hit_index, record::reference, navigator.state.position);
  write_vector(tape, hit_index, record::reference + 3, navigator.state.direction);
  tape(hit_index, record::reference + 6) = navigator.state.q_over_p;
  write_vector(tape, hit_index, record::field, navigator.field);
}

/// Returns the minimum of a circle's cost, which cannot determine v and tau.
template <class T>
FEMTOBARN_HOST_DEVICE T solve_circle_chi2(HelixCost<T>& circle, const Mask<T>& is_straight) {
  circle.matrix.fix_variable(state::v, Mask<T>(true));
  circle.matrix.fix_variable(state::tau, Mask<T>(true));
  circle.solve(is_straight);
  return clamp_below(circle.matrix(state::constant, state::constant), 0);
}

}  // namespace pass_detail

/// Runs the filter from `start`, which is near the first hit that the pass visits. `tape` is null
/// unless the settings need one, and `smoothed` is used only by a smoothing pass.
///
/// With SinglePassSettings, every hit is taken at its given position, and `start` is at the last.
template <class T, GeneralTrackInput<T> Track, FitSettings SettingsType, FilterTape<T> Tape>
FEMTOBARN_STAGE PassResult<T> run_filter_pass(PassKind kind, const Track& track,
                                              const SettingsType& settings,
                                              const Environment& environment,
                                              const Particle<T>& particle,
                                              const FreeState<T>& start, Tape* tape,
                                              SmoothedTrack<T>* smoothed) {
  using namespace pass_detail;
  const bool is_backward = kind == PassKind::backward;
  const bool is_smoothing = kind == PassKind::smoothing;
  const int last = track.hit_count - 1;
  const int first = settings.has_beam_spot ? beam_spot_index : 0;
  const int increment = is_backward ? -1 : 1;
  const int begin = is_backward ? last : first;
  const int end = is_backward ? first : last;

  Navigator<T, SettingsType> navigator(settings, environment, particle,
                                       {start, make_curvilinear_frame(start.direction)}, increment);
  CurvilinearCost<T> cost{is_backward && !settings.has_field_map};
  Steering<T> steering;
  PassResult<T> result;
  result.coordinate_count = result.scattering_variance = 0;
  result.input_valid = result.is_tracked = Mask<T>(true);
  T max_backward_length = 0;

  FEMTOBARN_NO_UNROLL
  for (int i = begin; i != end + increment; i += increment) {
    const bool is_beam_spot = settings.has_beam_spot && i == beam_spot_index;
    Vector3<T> position =
        is_beam_spot ? broadcast_vector<T>(settings.beam_position) : track.position(i);
    const T previous_length = navigator.length;
    const T previous_variance = navigator.scattering_variance;
    const auto is_attached = [&](const PassiveSurface& surface) -> Mask<T> {
      const int previous = math::max(0, math::min(i - increment, last));
      return is_attached_to_hit(surface, track.position(math::max(i, 0))) ||
             is_attached_to_hit(surface, track.position(previous));
    };
    if constexpr (is_single_pass<SettingsType>) {
      const auto get_position = [&](const CurvilinearPoint<T>&) { return position; };
      if (i != begin) navigator.advance(cost, Leg<T>{true}, get_position, is_attached);
      if (i != end) prefetch_field(environment.field, position, track.position(i - 1));
    } else {
      // NOLINTNEXTLINE(cppcoreguidelines-slicing): only the base is needed
      CurvilinearPoint<T> recorded = navigator;
      Leg<T> leg{!is_beam_spot || is_smoothing, T(0)};
      if (is_smoothing) {
        recorded = read_reference<T>(*tape, i);
        leg.end = &recorded;
      }
      navigator.advance(
          cost, leg,
          [&](const CurvilinearPoint<T>& point) {
            if (is_beam_spot) return is_smoothing ? point.state.position : position;
            return locate_crossing(point, position, load_hit_errors<T>(track, settings, i),
                                   T(0.125 + steering.offset_variance));
          },
          is_attached);
      if (is_smoothing) move_to_reference(navigator, cost, recorded);
    }
    const T gap_length = navigator.length - previous_length;
    if (i != begin && !is_beam_spot) {
      max_backward_length = clamp_below(max_backward_length, -increment * gap_length);
    }

    HitErrors<T> errors = load_hit_errors<T>(track, settings, i);
    CurvilinearProjection<T> projection{navigator};
    Vector3<T> offset = position - navigator.state.position;
    Measurement<T> measurement =
        make_measurement(errors, projection, projection.project_u(offset),
                         projection.project_v(offset), is_beam_spot || settings.has_strips);
    T radiation_lengths = 0;
    if (!is_beam_spot) {
      Invariants<T> invariants = compute_invariants(errors.covariance);
      result.input_valid = result.input_valid && is_valid_covariance(invariants);
      result.is_tracked =
          result.is_tracked && measurement.total_errors.longitudinal_variance < 0.25;  // mm^2
      if (!settings.has_uniform_material) {
        if (settings.has_strips) invariants = compute_invariants(compute_total_covariance(errors));
        radiation_lengths = compute_layer_path(track, settings, i, navigator.state.direction,
                                               invariants, measurement);
        result.input_valid =
            result.input_valid && radiation_lengths >= 0 && radiation_lengths < 0x1p100;
      }
    }

    T is_used = 1;
    if constexpr (!is_single_pass<SettingsType>) {
      if (tape != nullptr) is_used = (*tape)(i, record::is_used);
      DriftCircle<T> circle{};
      if (settings.has_drift_radii && !is_beam_spot) {
        const T radius = track.drift_radius(i);
        result.input_valid =
            result.input_valid && (radius == 0 || dot(errors.strip, errors.strip) > 0);
        circle = apply_drift_radius(measurement, projection, errors.strip, radius,
                                    (*tape)(i, record::drift_side));
      }
      if (is_smoothing && !is_beam_spot) {
        // NOLINTNEXTLINE(cppcoreguidelines-slicing): only the base is needed
        smooth_hit(*smoothed, *tape, i, last, cost.track, CurvilinearPoint<T>(navigator),
                   Measurement<T>(measurement), particle.is_straight,
                   navigator.q_over_p_derivative);
        if (settings.has_drift_radii) circle.write(*tape, i);
        if (i == 0 || i == last) {
          (*tape)(last + (i == 0 ? 1 : 2), record::end_thickness) = radiation_lengths;
        }
        if (settings.has_hit_states) smoothed->hit_states.write_thickness(i, radiation_lengths);
      }
    }
    cost.add_hit(make_weighted_hit(measurement, is_used));
    result.coordinate_count += is_used * measurement.coordinate_count;
    if (i >= 0) result.scattering_variance = navigator.scattering_variance;
    if (!settings.has_uniform_material && !is_beam_spot && i != last) {
      navigator.cross_layer(cost, radiation_lengths);
    }
    if (settings.has_passive_layers && !is_beam_spot && i != last) {
      navigator.cross_attached_surfaces(cost, position, track.position(i + 1));
    }
    if constexpr (!is_single_pass<SettingsType>) {
      if (is_backward && tape != nullptr) {
        record_hit(*tape, i, cost.track, navigator);
        (*tape)(i, record::gap_length) = gap_length;
        (*tape)(i, record::gap_variance) = navigator.scattering_variance - previous_variance;
      }
    }
    if (i == 0) result.bending_angle = navigator.bending_angle;

    T correction[geometric_size];
    Vector3<T> rate = compute_angular_rate(navigator.state, navigator.field);
    steering.predict(gap_length, 0x1p-9 * dot(rate, rate));
    result.is_tracked = steering.update(measurement, is_used, correction) && result.is_tracked;
    steering.angle_variance += navigator.scattering_variance - previous_variance;
    if (i == end) break;
    if (!is_smoothing) {
      cost.shift_reference(correction);
      navigator.apply_deviation(correction);
    }
  }

  // NOLINTNEXTLINE(cppcoreguidelines-slicing): only the base is needed
  result.end = navigator;
  result.cost = cost.track;
  result.chi2_circle =
      cost.has_circle ? solve_circle_chi2(cost.circle, particle.is_straight) : T(0);
  // A third of a medium's variance mimics a curvature.
  if (settings.has_uniform_material) result.scattering_variance *= 1. / 3;
  result.length = navigator.length;
  result.q_over_p_derivative = navigator.q_over_p_derivative;
  result.is_ordered = max_backward_length <= 0.15 * increment * navigator.length;
  result.is_outside = navigator.is_outside;
  result.is_tracked = result.is_tracked && !navigator.needs_iteration;
  result.is_stopped = navigator.is_stopped;
  result.is_lost = navigator.is_lost;
  return result;
}

}  // namespace femtobarn::tracks
