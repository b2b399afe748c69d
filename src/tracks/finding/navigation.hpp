#pragma once

// The search for the next layer on a track, and for the window in which its hits can lie.

#include "tracks/finding/hit_stages.hpp"
#include "tracks/finding/track_state.hpp"

namespace femtobarn::tracks::finding {

inline constexpr float max_step_turn = 2;  ///< in radians

/// The next cylinder and the next disc ahead of a track. Each index only advances, so no layer is
/// visited twice, and the navigation needs no table.
template <class T>
struct Navigator {
  T surface;  ///< the current one
  T cylinder, disc;
  T disc_step;  ///< the sign of the track's slope

  /// Starts on `surface`. `direction` is 1 outwards, and -1 inwards.
  FEMTOBARN_HOST_DEVICE void start(const Geometry& geometry, const TrackState<T>& track,
                                   float direction) {
    const T radius = square_root(T(square(track.x) + square(track.y)));
    const auto first_disc = static_cast<float>(geometry.first_disc);
    // These become the last surfaces whose positions are below the track's.
    T lower_cylinder = 0;
    T lower_disc = first_disc - 1;
    for (int i = 1; i < geometry.first_disc - 1; ++i)
      lower_cylinder += math::select(radius > geometry.surfaces[i].position, T(1), T(0));
    for (int i = geometry.first_disc; i < geometry.surface_count - 1; ++i)
      lower_disc += math::select(track.z > geometry.surfaces[i].position, T(1), T(0));
    const Mask<T> is_on_disc = surface >= first_disc;
    disc_step = math::select(track.slope > 0, T(1), T(-1));
    cylinder = math::select(is_on_disc, T(lower_cylinder + 0.5F * (1 + direction)),
                            T(surface + direction));
    disc = math::select(is_on_disc, T(surface + disc_step), T(lower_disc + 0.5F * (1 + disc_step)));
  }

  /// Finds the next surface that the track may cross, and the transverse arc length to it. Clears
  /// `is_active` where there is none.
  FEMTOBARN_HOST_DEVICE T advance(const Geometry& geometry, const TrackState<T>& track,
                                  float direction, Mask<T>& is_active) {
    // With h = 2 tan(curvature s / 2) / curvature, the squared radius is a rational function of h.
    const T curvature = track.get_curvature();
    const T radius2 = square(track.x) + square(track.y);
    const T forward = track.x * track.cosine + track.y * track.sine;
    const T lever = 1 + curvature * (track.y * track.cosine - track.x * track.sine);
    const T abs_slope = math::abs(track.slope);
    const T inverse_slope = reciprocal(track.slope);
    const T position_error = 3 * square_root(track.covariance(dv, dv));
    const T slope_error = 3 * square_root(track.covariance(dtau, dtau)) + 0.02F * abs_slope;

    T length = 0;
    for (Mask<T> is_searching = is_active; math::any(is_searching);) {
      const auto [radius, min_z, max_z, radial_depth] =
          gather_quad(geometry.surfaces, LaneIndices<T>(cylinder), 0);
      const T excess = radius2 - square(radius);
      const T discriminant =
          square(forward) - excess * (lever + 0.25F * excess * square(curvature));
      const T denominator = forward + direction * square_root(discriminant);
      const T h = -excess * reciprocal(denominator);
      const T x2 = 0.25F * square(curvature * h);
      const T cylinder_length =
          h * (945 + x2 * (735 + 64 * x2)) * reciprocal(T(945 + x2 * (1050 + 225 * x2)));
      const Mask<T> has_cylinder = direction * denominator > 0 && x2 < 2.5F;

      const auto [disc_z, min_r, max_r, z_depth] =
          gather_quad(geometry.surfaces, LaneIndices<T>(disc), 0);
      const T disc_length = (disc_z - track.z) * inverse_slope;
      const Arc<T> arc(curvature, disc_length);
      const T disc_radius =
          square_root(T(radius2 + 2 * (forward * arc.forward + lever * arc.sagitta)));
      Mask<T> has_disc = math::abs(curvature * disc_length) < max_step_turn;
      if (direction < 0)  // the track ends at its perigee
        has_disc =
            has_disc && forward * (1 - square(curvature) * arc.sagitta) + lever * arc.forward < 0;

      const Mask<T> is_disc = has_disc && !(has_cylinder && cylinder_length < disc_length);
      const T step = math::select(is_disc, disc_length, cylinder_length);
      const T coordinate = math::select(is_disc, disc_radius, T(track.z + track.slope * step));
      const T z_error = position_error + slope_error * math::abs(step);
      const T margin = math::select(is_disc, T((z_error + z_depth) * math::abs(inverse_slope)),
                                    T(z_error + radial_depth * abs_slope));
      const Mask<T> is_inside =
          coordinate > math::select(is_disc, min_r, min_z) - margin &&
          coordinate < math::select(is_disc, max_r, max_z) + margin &&
          math::select(is_disc, T(step * abs_slope + 2 * z_depth), T(step + 2 * radial_depth)) > 0;
      const T limit = math::select(is_disc, T(geometry.max_radius), T(geometry.max_z));
      const Mask<T> has_left =
          !(has_disc || has_cylinder) || (!is_inside && math::abs(coordinate) > limit);
      is_active = is_active && !(is_searching && has_left);
      is_searching = is_searching && !has_left;
      assign_where(is_searching, surface, math::select(is_disc, disc, cylinder));
      assign_where(is_searching, length, step);
      assign_where(is_searching && is_disc, disc, T(disc + disc_step));
      assign_where(is_searching && !is_disc, cylinder, T(cylinder + direction));
      is_searching = is_searching && !is_inside;
    }
    return math::select(is_active, length, T(0));
  }
};

/// How a track crosses a surface.
template <class T>
struct Crossing {
  Mask<T> is_disc;
  T radius, inverse_radius;
  T cosine, sine;        ///< of the angle between the track and the radius
  T inverse_projection;  ///< the transverse arc length per unit of the surface's depth
  T radiation_lengths;
  T bin_origin, bins_per_mm;

  FEMTOBARN_HOST_DEVICE Crossing(const Geometry& geometry, const LaneIndices<T>& surfaces,
                                 const TrackState<T>& track) {
    const Quad<T> surface = gather_quad(geometry.surfaces, surfaces, 1);
    is_disc = surface.b > 0;
    bin_origin = surface.c;
    bins_per_mm = surface.d;
    radius = square_root(T(square(track.x) + square(track.y)));
    inverse_radius = reciprocal(radius);
    cosine = (track.x * track.cosine + track.y * track.sine) * inverse_radius;
    sine = (track.x * track.sine - track.y * track.cosine) * inverse_radius;
    const T projection = math::select(is_disc, track.slope, cosine);
    inverse_projection =
        reciprocal(math::copysign(at_least(T(math::abs(projection)), T(0.1F)), projection));
    radiation_lengths =
        surface.a * square_root(T(1 + square(track.slope))) * math::abs(inverse_projection);
  }
};

/// The region of a surface in which a track's hits can lie.
template <class T>
struct SearchWindow {
  T azimuth, azimuth_width;  ///< centre and half width, in turns
  T coordinate, coordinate_width;
  T density;          ///< of chance hits in the plane of the residuals, in 1/mm^2
  T density_per_hit;  ///< the density at which the window holds one hit
  T chance_hits;
  Mask<T> is_at_edge;

  FEMTOBARN_HOST_DEVICE SearchWindow(const Job& job, const LaneIndices<T>& surfaces,
                                     const LaneIndices<T>& segments, const TrackState<T>& track,
                                     const Crossing<T>& crossing) {
    const auto [position, lower, upper, surface_depth] =
        gather_quad(job.geometry.surfaces, surfaces, 0);
    const auto gather_segment = [&](float Segment::* member) {
      return generate_lanes<T>(
          [&](int lane) { return job.segments[segments.lanes[lane]].*member; });
    };
    const Mask<T> is_disc = crossing.is_disc;
    const T inverse = crossing.inverse_projection;
    const T offset = (position - math::select(is_disc, track.z, crossing.radius)) * inverse;
    const T depth = gather_segment(&Segment::half_depth) * math::abs(inverse);
    const T advance = math::select(is_disc, crossing.cosine, track.slope);

    // A deviation (u, v) changes the arc length to the surface by slide_u u + slide_v v.
    const T slide_u = math::select(is_disc, T(0), T(crossing.sine * inverse));
    const T slide_v = math::select(is_disc, T(-inverse), T(0));
    const auto& c = track.covariance;
    const T reach2 = square(depth + math::abs(offset));
    const T uu = c(du, du) + reach2 * c(dpsi, dpsi);
    const T vv = c(dv, dv) + reach2 * c(dtau, dtau);
    const auto project = [&](const T& a, const T& b) {
      return a * (a * uu + 2 * b * c(du, dv)) + square(b) * vv;
    };
    const T tangential_variance =
        project(crossing.cosine + crossing.sine * slide_u, crossing.sine * slide_v);
    const T coordinate_variance =
        project(math::select(is_disc, T(-crossing.sine), T(advance * slide_u)),
                math::select(is_disc, T(advance * slide_v), T(1)));
    const T tangential_error =
        square_root(T(tangential_variance + gather_segment(&Segment::azimuthal_variance)));
    const T coordinate_error =
        square_root(T(coordinate_variance + gather_segment(&Segment::coordinate_variance)));
    const T second_order = reach2 * (crossing.inverse_radius + math::abs(track.get_curvature()));

    const T turns_per_mm = (1 / two_pi) * crossing.inverse_radius;
    azimuth = compute_azimuth(track.x, track.y) + offset * crossing.sine * turns_per_mm;
    azimuth_width = (following_window_sigmas * tangential_error + depth * math::abs(crossing.sine) +
                     second_order) *
                    turns_per_mm;
    coordinate = math::select(is_disc, crossing.radius, track.z) + offset * advance;
    coordinate_width =
        following_window_sigmas * coordinate_error + depth * math::abs(advance) + second_order;
    const T edge = 2 * square_root(coordinate_variance) + depth * math::abs(advance);
    is_at_edge = coordinate < lower + edge || coordinate > upper - edge;

    const LaneIndices<T> bins(compute_bin(coordinate, crossing.bin_origin, crossing.bins_per_mm));
    const T surface_density = generate_lanes<T>([&](int lane) {
      return compute_density(job, segments.lanes[lane], surfaces.lanes[lane], bins.lanes[lane]);
    });
    density = surface_density * math::abs(inverse);
    density_per_hit =
        0.25F * math::abs(inverse) * turns_per_mm * reciprocal(T(azimuth_width * coordinate_width));
    chance_hits = surface_density * two_pi * tangential_error * square_root(coordinate_variance);
  }
};

}  // namespace femtobarn::tracks::finding
