#pragma once

// The pre-fit: the helix through three hits, about which the fits are linearised.

#include "tracks/model/hit.hpp"
#include "tracks/propagation/straight_line.hpp"

namespace femtobarn::tracks {

template <class T>
struct Prefit {
  Helix<T> helix;  ///< anchored at the first hit
  T length;        ///< the arc to the farthest hit

  /// Whether the hits are finite, and their transverse distance from the first strictly increases.
  /// No hit is then repeated.
  Mask<T> is_monotonic;

  /// Returns the path in space that corresponds to `length`, in mm.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE T compute_path_length() const {
    return math::abs(length) * math::sqrt(1 + square(helix.slope));
  }
};

namespace prefit_detail {

/// A hit's position relative to the first hit.
template <class T>
struct Chord {
  Vector3<T> vector;
  T length2;  ///< transverse
  T hit_index;

  FEMTOBARN_HOST_DEVICE void assign_where(const Mask<T>& mask, const Chord& other) {
    vector = {math::select(mask, other.vector.x, vector.x),
              math::select(mask, other.vector.y, vector.y),
              math::select(mask, other.vector.z, vector.z)};
    length2 = math::select(mask, other.length2, length2);
    hit_index = math::select(mask, other.hit_index, hit_index);
  }
};

template <class T, HitPositions<T> Track>
FEMTOBARN_HOST_DEVICE Chord<T> make_chord(const Track& track, const Vector3<T>& origin,
                                          int hit_index) {
  Vector3<T> vector = track.position(hit_index) - origin;
  return {vector, vector.x * vector.x + vector.y * vector.y, T(static_cast<double>(hit_index))};
}

/// Returns the product of a hit's squared transverse distances from the first hit and from `far`.
template <class T>
FEMTOBARN_HOST_DEVICE T compute_leverage(const Chord<T>& hit, const Chord<T>& far) {
  return hit.length2 * (square(hit.vector.x - far.vector.x) + square(hit.vector.y - far.vector.y));
}

/// Whether a hit is more than 10 degrees off the chord to `far`. A hit on that chord that is nearer
/// than its predecessor is the centre of a strip, and does not show that the track curls back.
template <class T>
FEMTOBARN_HOST_DEVICE Mask<T> is_off_chord(const Chord<T>& hit, const Chord<T>& far) {
  return square(hit.vector.x * far.vector.y - hit.vector.y * far.vector.x) >
         0.03 * hit.length2 * far.length2;
}

/// Where `mask` is true, the track may curl back. Sets `far` to the farthest hit of its first turn,
/// and `middle` to the hit of that turn with the largest leverage.
template <class T, HitPositions<T> Track>
FEMTOBARN_HOST_DEVICE void select_hits_in_first_turn(const Track& track, const Vector3<T>& origin,
                                                     const Mask<T>& mask, Chord<T>& middle,
                                                     Chord<T>& far) {
  T max_length2 = 0;
  FEMTOBARN_NO_UNROLL
  for (int i = 1; i < track.hit_count; ++i) {
    max_length2 = clamp_below(max_length2, make_chord(track, origin, i).length2);
  }

  Chord<T> farthest = make_chord(track, origin, 1);
  T last_index = 1;
  Mask<T> is_in_first_turn = mask;
  FEMTOBARN_NO_UNROLL
  for (int i = 2; i < track.hit_count; ++i) {
    Chord<T> hit = make_chord(track, origin, i);
    farthest.assign_where(is_in_first_turn && hit.length2 > farthest.length2, hit);
    last_index = math::select(is_in_first_turn, hit.hit_index, last_index);
    is_in_first_turn =
        is_in_first_turn && !(2 * hit.length2 < farthest.length2 &&
                              4 * farthest.length2 > max_length2 && is_off_chord(hit, farthest));
  }
  far.assign_where(mask, farthest);

  T best_score = -1;
  FEMTOBARN_NO_UNROLL
  for (int i = 1; i < track.hit_count; ++i) {
    Chord<T> hit = make_chord(track, origin, i);
    const auto is_ordered = hit.hit_index < far.hit_index || is_off_chord(hit, far);
    const T score = compute_leverage(hit, far) * math::select(is_ordered, T(1), T(1e-20));
    const auto is_better = mask && hit.hit_index <= last_index && score > best_score;
    middle.assign_where(is_better, hit);
    best_score = math::select(is_better, score, best_score);
  }
}

}  // namespace prefit_detail

/// Returns the line from the first hit to the last. `is_monotonic` is not evaluated.
template <class T, HitPositions<T> Track>
FEMTOBARN_HOST_DEVICE Prefit<T> prefit_line(const Track& track) {
  Vector3<T> origin = track.position(0);
  Vector3<T> chord = limit_slope(track.position(track.hit_count - 1) - origin);
  const T length2 = square(chord.x) + square(chord.y);
  const T scale = reciprocal_sqrt(length2);
  return {{origin, chord.x * scale, chord.y * scale, T(0), chord.z * scale},
          length2 * scale,
          Mask<T>(false)};
}

/// The three hits of a pre-fit: the first, the farthest, and the one most distant from both.
template <class T>
struct PrefitHits {
  Vector3<T> far;  ///< relative to the first hit

  /// The tangent at the first hit and the curvature, all times one factor that has `sign`.
  T tangent_x, tangent_y, curvature, sign;
  Mask<T> is_monotonic;  ///< see Prefit

  /// Returns the circle through the hits, as a helix of slope 0 that is anchored at `origin`.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE Helix<T> make_circle(const Vector3<T>& origin) const {
    const T scale = sign * reciprocal_sqrt(square(tangent_x) + square(tangent_y));
    return {origin, tangent_x * scale, tangent_y * scale, curvature * scale, T(0)};
  }

  /// Returns the arc along the result of make_circle from the first hit to the farthest.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE T compute_length(const Helix<T>& circle) const {
    // The far hit lies on the circle, so its closest approach needs no normalisation.
    Direction<T> direction{circle.cos_phi, circle.sin_phi};
    return make_arc(direction.project_longitudinal(far),
                    T(1 - circle.curvature * direction.project_lateral(far)), circle.curvature, 0.0)
        .step.length;
  }
};

template <class T, HitPositions<T> Track>
FEMTOBARN_HOST_DEVICE PrefitHits<T> select_prefit_hits(const Track& track) {
  using namespace prefit_detail;
  Vector3<T> origin = track.position(0);
  Chord<T> far = make_chord(track, origin, track.hit_count - 1);
  Chord<T> middle = make_chord(track, origin, 1);
  T best_score = compute_leverage(middle, far);
  T previous_length2 = middle.length2 + 0 * middle.vector.z;  // NaN if z is not finite
  Mask<T> is_monotonic = previous_length2 > 0;
  FEMTOBARN_NO_UNROLL
  for (int i = 2; i < track.hit_count - 1; ++i) {
    Chord<T> hit = make_chord(track, origin, i);
    const T score = compute_leverage(hit, far);
    middle.assign_where(score > best_score, hit);
    best_score = clamp_below(best_score, score);
    is_monotonic = is_monotonic && hit.length2 > previous_length2;
    previous_length2 = hit.length2 + 0 * hit.vector.z;
  }
  is_monotonic = is_monotonic && far.length2 > previous_length2;
  if (!math::all(is_monotonic)) {
    select_hits_in_first_turn(track, origin, !is_monotonic, middle, far);
  }

  // Inversion about the first hit maps the circle to a line, parallel to the tangent at that hit.
  return {far.vector,
          middle.vector.x * far.length2 - far.vector.x * middle.length2,
          middle.vector.y * far.length2 - far.vector.y * middle.length2,
          2 * (middle.vector.x * far.vector.y - middle.vector.y * far.vector.x),
          math::select(middle.hit_index > far.hit_index, T(-1), T(1)),
          is_monotonic};
}

/// Returns the helix through the PrefitHits, or the result of prefit_line where `is_straight` is
/// true.
template <class T, HitPositions<T> Track>
FEMTOBARN_INLINE_LATE Prefit<T> prefit_helix(const Track& track, const Mask<T>& is_straight) {
  PrefitHits<T> hits = select_prefit_hits<T>(track);
  Helix<T> helix = hits.make_circle(track.position(0));
  T length = hits.compute_length(helix);
  helix.slope = hits.far.z * reciprocal(length);
  if (math::any(is_straight)) [[unlikely]] {
    Prefit<T> line = prefit_line<T>(track);
    assign_where(is_straight, helix, line.helix);
    assign_where(is_straight, length, line.length);
  }
  return {helix, length, hits.is_monotonic};
}

}  // namespace femtobarn::tracks
