#pragma once

/// @file
/// Conversion of a table of hits to the input of a fit: grouping, ordering and hit errors.

#include <cstdint>
#include <optional>
#include <span>
#include <variant>

#include "femtobarn/tracks/fit.hpp"

namespace femtobarn::tracks {

/// How many tracks of a table do not start on the beam line, which is the z axis. The counts of
/// the parts of a table can be added.
struct OriginCounts {
  std::int64_t track_count = 0;     ///< The tracks that can be fitted.
  std::int64_t off_beam_count = 0;  ///< 0 if HitTable::time or a direction is given.

  /// @return Whether more than 75% of the tracks are off the beam line. If that holds for a table,
  ///     it holds for at least one of its parts.
  [[nodiscard]] bool is_mostly_off_beam() const { return 4 * off_beam_count > 3 * track_count; }
};

/// Rejects a table of ten or more tracks that is mostly off the beam line, such as one of cosmic
/// rays. Even a track of such a table that points at the z axis may fly towards it.
/// @param counts Of the whole table.
/// @throws ArgumentError if the table needs an explicit direction of flight.
void check_track_origins(const OriginCounts& counts);

/// The result of group_hits.
struct Grouping {
  Array<std::int64_t> rows;     ///< The table's rows, track by track, in the order of flight.
  Array<std::int64_t> offsets;  ///< Of the tracks in `rows`. Track ids ascend within each event.

  /// For each track, whether it is unknown which of its ends comes first. Pass it to the fit as
  /// Hits::unknown_direction. It is empty if every track's direction is known.
  Array<bool> unknown_direction;
  OriginCounts origins;  ///< For check_track_origins.
};

/// The rule that selects the first end of a track.
enum class FlightDirection : std::uint8_t {
  from_beam,  ///< The end that extrapolates to the z axis; unknown if neither does, or both.
  outward,    ///< The end that is nearer to the z axis, or nearer to z = 0 if the track curls back.
  positive_x,  ///< The end with the lower x.
  negative_x,  ///< The end with the higher x.
  positive_y,  ///< The end with the lower y.
  negative_y,  ///< The end with the higher y: downward, as for cosmic rays.
  positive_z,  ///< The end with the lower z.
  negative_z,  ///< The end with the higher z.
};

/// Columns in host memory, with a row for each hit.
struct HitTable {
  View<const std::int64_t> track_id;  ///< Unique for each track within an event.
  View<const double> position;        ///< x, y and z of each hit, in mm.
  View<const double> order{};         ///< Optional: a number that increases along each track.

  /// Optional: event e has the rows from event_offsets[e] to below event_offsets[e + 1].
  View<const std::int64_t> event_offsets{};

  /// Optional: a measured time of each hit, in any unit. Unlike `order`, it may be noisy: only its
  /// trend along the track is used, to determine the first end. It replaces `direction`.
  View<const double> time{};

  FlightDirection direction = FlightDirection::from_beam;  ///< Which end of a track comes first.

  /// Whether to mark a track of unknown direction in the result, instead of throwing ArgumentError.
  bool mark_unknown_direction = false;

  /// Whether the table is one batch of a larger one. group_hits then leaves check_track_origins to
  /// the caller, who applies it to the sum of all batches.
  bool is_partial = false;
};

/// Groups rows by their track id. Unless HitTable::order is given, a track's hits are sorted along
/// its path, from the end that HitTable::time or HitTable::direction selects.
/// @param table The hits. The result does not depend on the order of an event's rows.
/// @return The permutation of the rows, and the tracks' offsets.
/// @throws ArgumentError if check_track_origins fails, or if the direction of a track is unknown
/// and
///     HitTable::mark_unknown_direction is not set.
Grouping group_hits(const HitTable& table);

/// A column of either floating-point type in host memory.
using FloatColumn = std::variant<View<const float>, View<const double>>;

/// Interleaves columns, as x y z x y z ...
/// @param columns Columns of equal length.
/// @param rows The rows to take, such as Grouping::rows; by default all.
/// @return One number of each column for each row.
Array<double> interleave_columns(std::span<const FloatColumn> columns,
                                 std::optional<View<const std::int64_t>> rows = std::nullopt);

/// The orientation of sensors whose axes are not given. In every case u is along phi.
enum class SensorLayout : std::uint8_t {
  automatic,  ///< Each hit is on a barrel layer or on a disc, as the positions of all hits show.
  barrel,     ///< v is along z.
  disc,       ///< v is along r.
};

/// The errors of hits along the two axes of their sensors, on the host or on a GPU.
template <class Real>
struct LocalErrors {
  View<const Real> u{};               ///< The first axis: three numbers for each hit, of any norm.
  View<const Real> v{};               ///< The second axis.
  ScalarOrArray<Real> sigma_u;        ///< The error along u, in mm.
  ScalarOrArray<Real> sigma_v;        ///< The error along v, in mm.
  ScalarOrArray<Real> correlation{};  ///< Of the two errors, from -1 to 1.

  /// Instead of the axes: x, y and z of each hit in mm, from which infer_sensor_axes derives them.
  View<const Real> position{};
  SensorLayout layout = SensorLayout::automatic;  ///< For infer_sensor_axes.

  /// Optional, in mm. A hit with a positive length is a strip along v, whose sigma_v is ignored.
  View<const Real> strip_length{};
};

/// The axes of each hit's sensor.
template <class Real>
struct SensorAxes {
  Array<Real> u;  ///< A unit vector for each hit.
  Array<Real> v;  ///< A unit vector for each hit, perpendicular to u.
};

/// Infers the sensors' axes from the layers that the hits show.
/// @param errors The `position` and `layout`. `sigma_v` and `strip_length` bound the pitch to which
///     the positions may be rounded.
/// @return The axes, in the same memory space as the positions.
/// @throws ArgumentError if the hits do not distinguish barrel layers from discs.
template <class Real>
SensorAxes<Real> infer_sensor_axes(const LocalErrors<Real>& errors);

/// Infers the sensors' axes from the layers that other hits show. A hit's axes then do not depend
/// on the rest of `errors`.
/// @param errors The hits whose axes are inferred.
/// @param reference The hits that show the layers, such as a sample of a whole file.
/// @return The axes, in the same memory space as the positions.
/// @throws ArgumentError if the hits do not distinguish barrel layers from discs.
template <class Real>
SensorAxes<Real> infer_sensor_axes(const LocalErrors<Real>& errors,
                                   const LocalErrors<Real>& reference);

/// Rotates local errors to the global frame.
/// @param errors The errors, and either the axes or the positions.
/// @return xx, xy, yy, xz, yz and zz of each hit in mm^2, as Hits::covariance takes them.
template <class Real>
Array<Real> global_covariance(const LocalErrors<Real>& errors);

/// Computes the sensors' normals, u x v, in host memory.
/// @param u The first axis: three numbers for each hit.
/// @param v The second axis.
/// @return Three numbers for each hit, as ThinLayers::normals takes them.
Array<double> compute_sensor_normals(View<const double> u, View<const double> v);

/// Computes the vectors from the centres of strips to their ends, in host memory.
/// @param v The direction of each strip: three numbers, of any norm. If empty, it is along z.
/// @param strip_length The length of each strip in mm, or 0 for a pixel.
/// @return Three numbers for each hit, as Hits::strips takes them.
Array<double> compute_strip_vectors(View<const double> v, View<const double> strip_length);

}  // namespace femtobarn::tracks
