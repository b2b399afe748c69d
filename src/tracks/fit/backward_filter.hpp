#pragma once

// The backward information filter, which all fits share. From the last hit to the first, it passes
// each measurement, kink and step to a cost. It stores nothing per hit.

#include "tracks/fit/measurement.hpp"
#include "tracks/propagation/straight_line.hpp"
#include "tracks/propagation/transport.hpp"

namespace femtobarn::tracks {

/// A cost that the filter can accumulate: it is transportable, and accepts measurements.
template <class Cost, class T>
concept FilterCost =
    Transportable<Cost, T> && requires(Cost& cost, ReferenceTrajectory<T> trajectory, int hit_index,
                                       ClosestApproach<T> approach, Measurement<T> measurement) {
      cost.add_measurement(trajectory, hit_index, approach, measurement);
    };

/// The filter's output besides the cost. The filter ends at the first hit, or at the beam spot.
template <class T>
struct FilterResult {
  Vector3<T> point;        ///< of the helix where the filter ends: the origin of u and v
  Direction<T> direction;  ///< of the helix at `point`
  T pending_variance;      ///< of the kink at `point`, which is not in the cost
  T total_kink_variance;   ///< of the thin layers' kinks that are in the cost
  T length;                ///< the arc from `point` to the last hit
  T coordinate_count;      ///< the number of measured coordinates
  Mask<T> input_valid;     ///< whether all covariances and thicknesses are valid
  Mask<T> is_ordered;      ///< whether the hits are in the order of flight
  Mask<T> is_localized;    ///< whether each hit's position alone fixes its arc length
  Mask<T> has_strip;
  LossDeviation<T> loss{};  ///< at `point`, before the material there
};

/// The largest variance of a hit along the track, in mm^2, for FilterResult::is_localized.
inline constexpr double max_localized_variance = 0.25;

/// Whether hits are in the order of flight, given their longest backward step and their arc.
template <class T>
FEMTOBARN_HOST_DEVICE Mask<T> are_hits_ordered(const T& max_backward_length, const T& length) {
  return max_backward_length <= 0.15 * length;
}

template <class T>
FEMTOBARN_HOST_DEVICE Mask<T> is_valid_thickness(const T& radiation_lengths) {
  return radiation_lengths >= 0 && radiation_lengths < 0x1p100;
}

/// Without `Relinearize`, each hit is taken at its given position, and the helix is shifted to the
/// last hit's z. With it, the helix predicts where along a strip the track passed, and the hits of
/// an axial track are located in three dimensions. `length` is then the approximate arc from the
/// helix's anchor to the last hit.
template <bool Relinearize, class T, TrackInput<T> Track, FitSettings SettingsType,
          FilterCost<T> Cost>
FEMTOBARN_INLINE_LATE FilterResult<T> run_backward_filter(const Track& track,
                                                          const SettingsType& settings,
                                                          const ReferenceTrajectory<T>& trajectory,
                                                          Cost& cost, T length = T(0)) {
  const Helix<T>& helix = trajectory.helix;
  const int last = track.hit_count - 1;
  const int first = settings.has_beam_spot ? beam_spot_index : 0;
  const Mask<T> all_lanes(true);
  FilterResult<T> result{{T(0), T(0), T(0)}, {T(0), T(0)}, T(0),      T(0),      T(0), T(0),
                         all_lanes,          all_lanes,    all_lanes, !all_lanes};
  auto outer_approach = ClosestApproach<T>::at_anchor();
  T max_backward_length = 0;

  FEMTOBARN_NO_UNROLL
  for (int i = last; i >= first; --i) {
    if constexpr (requires { track.prefetch_before(i); }) track.prefetch_before(i);
    const bool is_beam_spot = settings.has_beam_spot && i == beam_spot_index;
    Vector3<T> position =
        is_beam_spot ? broadcast_vector<T>(settings.beam_position) : track.position(i);
    const double max_backward_angle =
        is_beam_spot ? max_backward_point_angle : max_backward_hit_angle;
    ClosestApproach<T> approach = find_closest_approach(helix, position);
    Vector3<T> crossing = position;
    if constexpr (Relinearize) {
      const T hit_length =
          i == last ? unwrap_arc_length(approach, helix.curvature, length)
                    : length - result.length -
                          compute_arc(approach, outer_approach, helix.curvature, max_backward_angle)
                              .step.length;
      const T v = position.z - helix.anchor.z - helix.slope * hit_length;
      Direction<T> direction = compute_direction(helix, approach);
      const auto is_axial_hit = is_axial(trajectory.is_straight, trajectory.secant2) &&
                                Mask<T>(!is_beam_spot || settings.beam_strip_length == 0);
      if (!is_beam_spot) {
        T variance = trajectory.predict_position_variance(hit_length);
        if (math::any(is_axial_hit)) {
          // The anchor of an axial track, its perigee, may be kilometres away.
          assign_where(is_axial_hit, variance,
                       trajectory.predict_position_variance((position.z - track.position(0).z) *
                                                            reciprocal(helix.slope)));
        }
        crossing = position - estimate_hit_displacement(load_hit_errors<T>(track, settings, i),
                                                        HelixProjection<T>{direction, helix.slope},
                                                        approach.offset, v, variance);
      }
      if (math::any(is_axial_hit)) {
        Vector3<T> offset = crossing - position;
        const T height = v + offset.z - helix.slope * direction.project_longitudinal(offset);
        const T shift = height * helix.slope * exact_reciprocal(trajectory.secant2);
        assign_where(is_axial_hit, crossing.x, crossing.x + shift * direction.x);
        assign_where(is_axial_hit, crossing.y, crossing.y + shift * direction.y);
      }
      approach = find_closest_approach(helix, crossing);
    }

    if (i != last) {
      Arc<T> arc = compute_arc(approach, outer_approach, helix.curvature, max_backward_angle);
      if (settings.has_uniform_material) {
        result.pending_variance = propagate_in_material(
            cost, trajectory, arc, result.pending_variance, settings.inverse_radiation_length);
        if (settings.has_energy_loss) {
          result.loss.cross_medium(trajectory, arc, settings.inverse_radiation_length);
        }
      } else {
        if (i != last - 1) cost.add_kink(trajectory, result.pending_variance);
        result.total_kink_variance += result.pending_variance;
        propagate_in_vacuum(cost, trajectory, arc);
        if (settings.has_energy_loss) propagate_in_vacuum(result.loss, trajectory, arc);
        result.pending_variance = 0;
      }
      result.length += arc.step.length;
      result.point.z -= helix.slope * arc.step.length;
      if (!is_beam_spot) max_backward_length = clamp_below(max_backward_length, -arc.step.length);
    } else if constexpr (Relinearize) {
      length = unwrap_arc_length(approach, helix.curvature, length);
      result.point.z = helix.anchor.z + helix.slope * length;
    } else {
      result.point.z = position.z;
    }
    outer_approach = approach;

    Direction<T> direction = compute_direction(helix, approach);
    result.direction = direction;
    result.point.x = crossing.x + approach.offset * direction.y;
    result.point.y = crossing.y - approach.offset * direction.x;
    T u = approach.offset;
    T v = position.z - result.point.z;
    if constexpr (Relinearize) {
      u += direction.project_lateral(position - crossing);
      v -= helix.slope * direction.project_longitudinal(position - crossing);
    }
    if (settings.has_energy_loss) {
      const T loss_u = helix.curvature * result.loss.values[state::u];
      u -= loss_u;
      v -= helix.curvature * result.loss.values[state::v];
      approach.longitudinal += loss_u * helix.curvature * approach.sine_length;
      approach.lateral -= loss_u * approach.cos_angle;
    }
    HitErrors<T> errors = load_hit_errors<T>(track, settings, i);
    Measurement<T> measurement =
        make_measurement(errors, HelixProjection<T>{direction, helix.slope}, u, v,
                         is_beam_spot || settings.has_strips);
    cost.add_measurement(trajectory, i, approach, measurement);
    result.coordinate_count += measurement.coordinate_count;
    if (is_beam_spot) break;

    Invariants<T> invariants = compute_invariants(errors.covariance);
    Mask<T> is_valid_hit = is_valid_covariance(invariants);
    result.is_localized = result.is_localized &&
                          measurement.total_errors.longitudinal_variance < max_localized_variance;
    if (settings.has_strips) {
      result.has_strip = result.has_strip || measurement.coordinate_count == 1;
    }
    if (!settings.has_uniform_material) {
      T radiation_lengths = track.thickness(i);
      if (i != last) {
        if (settings.has_strips) invariants = compute_invariants(compute_total_covariance(errors));
        radiation_lengths *= compute_path_correction(
            settings.has_normals
                ? compute_incidence(track.normal(i), direction, helix.slope, trajectory.secant2)
                : infer_incidence(track, i, direction, helix.slope, trajectory.secant2, invariants,
                                  measurement.total_determinant));
        result.pending_variance = trajectory.compute_kink_variance(radiation_lengths);
        if (settings.has_energy_loss) result.loss.cross_layer(trajectory, radiation_lengths);
      } else if (settings.has_normals) {
        // The last normal is unused, but one that is not finite must invalidate the track.
        radiation_lengths += 0 * dot(track.normal(i), track.normal(i));
      }
      is_valid_hit = is_valid_hit && is_valid_thickness(radiation_lengths);
    }
    result.input_valid = result.input_valid && is_valid_hit;
  }
  result.is_ordered = are_hits_ordered(max_backward_length, result.length);
  return result;
}

}  // namespace femtobarn::tracks
