#pragma once

// The input of one track's fit, independent of its layout in memory.

#include <concepts>

#include "tracks/model/arithmetic.hpp"
#include "tracks/model/settings.hpp"

namespace femtobarn::tracks {

/// The part of a TrackInput that a pre-fit needs.
template <class Track, class T>
concept HitPositions = requires(const Track& track, int hit_index) {
  { track.hit_count } -> std::convertible_to<int>;
  { track.position(hit_index) } -> std::same_as<Vector3<T>>;
};

/// The hits of one track if T is double, or of one track in each lane if T is a SIMD pack. All
/// lanes have `hit_count` hits. `strip` and `normal` are valid only if the settings have them.
template <class Track, class T>
concept TrackInput = HitPositions<Track, T> && requires(const Track& track, int hit_index) {
  { track.field() } -> std::same_as<T>;
  { track.momentum() } -> std::same_as<T>;
  { track.mass() } -> std::same_as<T>;
  { track.reference() } -> std::same_as<Vector3<T>>;
  { track.covariance(hit_index) } -> std::same_as<Symmetric3<T>>;
  { track.strip(hit_index) } -> std::same_as<Vector3<T>>;
  { track.normal(hit_index) } -> std::same_as<Vector3<T>>;
  { track.thickness(hit_index) } -> std::same_as<T>;
};

template <class T, TrackInput<T> Track, FitSettings SettingsType>
FEMTOBARN_HOST_DEVICE T load_mass(const Track& track, const SettingsType& settings) {
  return settings.has_track_constants ? track.mass() : T(settings.mass);
}

template <class T, TrackInput<T> Track, FitSettings SettingsType>
FEMTOBARN_HOST_DEVICE Vector3<T> load_reference(const Track& track, const SettingsType& settings) {
  return settings.has_track_constants ? track.reference() : broadcast_vector<T>(settings.reference);
}

/// The beam spot is treated as a hit before the first.
inline constexpr int beam_spot_index = -1;

template <class T>
struct HitErrors {
  Symmetric3<T> covariance;
  Vector3<T> strip;  ///< from the centre of a strip to its end; 0 for a pixel
};

template <class T, TrackInput<T> Track, FitSettings SettingsType>
FEMTOBARN_HOST_DEVICE HitErrors<T> load_hit_errors(const Track& track, const SettingsType& settings,
                                                   int hit_index) {
  const T zero = 0;
  if (settings.has_beam_spot && hit_index == beam_spot_index) {
    const Vector3<T> variance = broadcast_vector<T>(settings.beam_variance);
    return {{variance.x, zero, variance.y, zero, zero, variance.z},
            {zero, zero, T(settings.beam_strip_length)}};
  }
  return {track.covariance(hit_index),
          settings.has_strips ? track.strip(hit_index) : Vector3<T>{zero, zero, zero}};
}

/// Returns a hit's covariance plus that of a uniform distribution along its strip.
template <class T>
FEMTOBARN_HOST_DEVICE Symmetric3<T> compute_total_covariance(const HitErrors<T>& errors) {
  const Symmetric3<T>& c = errors.covariance;
  const Vector3<T>& s = errors.strip;
  const Vector3<T> third = T(1. / 3) * s;
  return {c.xx + third.x * s.x, c.xy + third.x * s.y, c.yy + third.y * s.y,
          c.xz + third.x * s.z, c.yz + third.y * s.z, c.zz + third.z * s.z};
}

/// The coefficients of a symmetric matrix's characteristic polynomial.
template <class T>
struct Invariants {
  T trace;
  T minor_sum;  ///< of the principal 2 x 2 minors: the trace of the adjugate
  T determinant;
};

template <class T>
FEMTOBARN_HOST_DEVICE Invariants<T> compute_invariants(const Symmetric3<T>& c) {
  const T minor_xx = c.yy * c.zz - c.yz * c.yz;
  const T minor_sum = minor_xx + (c.xx * (c.yy + c.zz) - c.xy * c.xy - c.xz * c.xz);
  return {c.xx + c.yy + c.zz, minor_sum,
          c.xx * minor_xx + c.xy * (2 * c.xz * c.yz - c.xy * c.zz) - c.xz * c.xz * c.yy};
}

/// Whether no eigenvalue is below -1e-5 of the trace. The tolerance admits a matrix of rank 1 or 2
/// that was stored as float32 or with six digits.
template <class T>
FEMTOBARN_HOST_DEVICE Mask<T> is_valid_covariance(const Invariants<T>& c) {
  // The invariants of the matrix plus `margin` times the identity must all be positive.
  const T margin = 0x1.5p-17 * c.trace;
  const T partial_sum = c.minor_sum + margin * c.trace;
  return margin > 0 && partial_sum + margin * c.trace > 0 &&
         c.determinant + margin * partial_sum > 0;
}

}  // namespace femtobarn::tracks
