#pragma once

/// @file
/// The transport of fitted tracks to surfaces, with their covariance. Units are mm, GeV and
/// radians.

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "femtobarn/tracks/fit.hpp"

namespace femtobarn::tracks {

/// The shape of a Surface, and the meaning of its coordinates u and v.
enum class SurfaceKind : std::uint8_t {
  plane,     ///< u is along Surface::u_axis, and v along axis x u.
  cylinder,  ///< u is the arc around the axis from Surface::u_axis, and v is along the axis.
  point,     ///< The closest approach in space. u is along z x direction, v along direction x u.
  line,      ///< The closest approach to a line. u is along axis x direction, v along the axis.
};

/// One vector for all tracks, or x, y and z for each track.
struct VectorOrArray {
  /// @param value The vector of all tracks.
  VectorOrArray(const std::array<double, 3>& value = {}) : vector(value) {}
  /// @param x The first component of the vector of all tracks.
  /// @param y Its second component.
  /// @param z Its third component.
  VectorOrArray(double x, double y, double z) : vector{x, y, z} {}
  /// @param values Three numbers for each track, on the host or on a GPU.
  VectorOrArray(View<const double> values) : array(values), is_array(true) {}

  std::array<double, 3> vector{};  ///< Used unless `is_array`.
  View<const double> array;        ///< Used if `is_array`.
  bool is_array = false;           ///< Which of the two was given.
};

/// A target of extrapolate.
struct Surface {
  /// A lower and an upper limit, in mm.
  using Range = std::array<double, 2>;
  /// The range of an unbounded surface.
  static constexpr Range unlimited{-std::numeric_limits<double>::infinity(),
                                   std::numeric_limits<double>::infinity()};

  SurfaceKind kind = SurfaceKind::plane;  ///< The shape.
  VectorOrArray origin{};                 ///< The origin of u and v in mm, or a cylinder's centre.
  VectorOrArray axis{0, 0, 1};  ///< A plane's normal, or the axis of a cylinder or line. Any norm.
  /// The direction from which u is measured; it is projected across `axis`. If it is 0, it is
  /// z x axis, or x for an axis along z.
  VectorOrArray u_axis{};
  double radius = 0;  ///< Of a cylinder, in mm.
  /// The limits of v on a cylinder, or of the distance from `origin` on a plane.
  Range extent = unlimited;

  /// Makes a cylinder about the z axis.
  /// @param radius In mm.
  /// @param z_range Its extent, in mm.
  static Surface cylinder(double radius, const Range& z_range = unlimited) {
    return {.kind = SurfaceKind::cylinder, .radius = radius, .extent = z_range};
  }
  /// Makes a disc or a ring across the z axis, whose u and v are x and y.
  /// @param z In mm.
  /// @param r_range The inner and outer radius, in mm.
  static Surface disc(double z, const Range& r_range = unlimited) {
    return {.origin = {0, 0, z}, .extent = r_range};
  }
  /// Makes an unbounded plane.
  /// @param point The origin of its coordinates, in mm.
  /// @param normal Its normal.
  /// @param u The direction of its first coordinate; see `u_axis`.
  static Surface plane(const VectorOrArray& point, const VectorOrArray& normal,
                       const VectorOrArray& u = {}) {
    return {.origin = point, .axis = normal, .u_axis = u};
  }
  /// Makes the closest approach in space to a point.
  /// @param position In mm.
  static Surface point(const VectorOrArray& position) {
    return {.kind = SurfaceKind::point, .origin = position};
  }
  /// Makes the closest approach to a line. For a line along z, u and v are d0 and z0.
  /// @param point A point on the line, in mm.
  /// @param axis The line's direction.
  static Surface line(const VectorOrArray& point, const VectorOrArray& axis = {0, 0, 1}) {
    return {.kind = SurfaceKind::line, .origin = point, .axis = axis};
  }
};

/// The part of a track on which a surface is searched for.
enum class SearchDirection : std::uint8_t {
  /// Between the hits, or else on the nearer side. Unless the track is straight, the search for a
  /// plane or cylinder goes back at most twice as far as the fit's reference point.
  automatic,
  forward,   ///< From the last hit on.
  backward,  ///< From the first hit back, without that limit.
};

/// A uniform medium before the first hit and after the last one.
struct Medium {
  /// In mm; infinite for vacuum.
  double radiation_length = std::numeric_limits<double>::infinity();
  std::optional<Substance> substance{};  ///< By default, that of the fit's `energy_loss`.
};

/// The options of extrapolate. The field, the masses and the material are otherwise the fit's.
struct ExtrapolationOptions {
  SearchDirection direction = SearchDirection::automatic;  ///< Where to search.
  std::vector<PassiveLayer> passive{};  ///< Layers outside the hits, in addition to the fit's.
  std::optional<Medium> medium{};       ///< By default, the fit's UniformMaterial or vacuum.
  std::optional<FieldMap> field{};      ///< The field outside the hits; by default, the fit's.
  double max_turns = 1;                 ///< The most turns that are followed; at most 100.
  double max_path_length = 1e6;         ///< The longest path that is followed, in mm.
  Device device{};                      ///< Where to extrapolate.
};

/// The states of tracks on surfaces, in the same memory space as the tracks. A state holds before
/// any material of its surface. Unless a track's status is `ok`, its numbers are 0.
template <class Real>
struct ExtrapolatedTracks {
  Array<Status> status;         ///< That of a failed fit, or else the outcome of the extrapolation.
  Array<std::int32_t> surface;  ///< The index of the surface that was reached, or -1.
  Array<Real> path_length;      ///< In mm, from the hit of the start; negative against the flight.
  Array<Real> position;         ///< x, y and z, in mm.
  Array<Real> direction;        ///< The unit tangent (x, y, z).
  Array<Real> momentum;         ///< px, py and pz, in GeV.

  Array<Real> u;               ///< The first coordinate on the surface in mm; see SurfaceKind.
  Array<Real> v;               ///< The second coordinate, in mm.
  Array<Real> phi;             ///< The azimuth of the direction.
  Array<Real> theta;           ///< Its polar angle.
  Array<Real> q_over_p;        ///< In 1/GeV.
  Array<Real> u_error;         ///< The standard deviation of `u`.
  Array<Real> v_error;         ///< The standard deviation of `v`.
  Array<Real> phi_error;       ///< The standard deviation of `phi`.
  Array<Real> theta_error;     ///< The standard deviation of `theta`.
  Array<Real> q_over_p_error;  ///< The standard deviation of `q_over_p`.

  Array<Real> covariance;  ///< 15 numbers: the upper triangle for u, v, phi, theta and q/p.
  Array<Real> curvilinear_covariance;  ///< 15 numbers, in the frame of Tracks::first_covariance.
  Array<Real> position_covariance;     ///< Of `position`: xx, xy, yy, xz, yz and zz.
  Array<Real> momentum_covariance;     ///< Of `momentum`, in the same order.

  /// @return The number of tracks.
  [[nodiscard]] std::size_t size() const { return status.size(); }

  /// Calls `visit(name, column, width)` for each column of the type Real.
  /// @param visit The function.
  template <class Visitor>
  void for_each_real_column(const Visitor& visit) {
    visit("path_length", path_length, 1);
    visit("position", position, 3);
    visit("direction", direction, 3);
    visit("momentum", momentum, 3);
    visit("u", u, 1);
    visit("v", v, 1);
    visit("phi", phi, 1);
    visit("theta", theta, 1);
    visit("q_over_p", q_over_p, 1);
    visit("u_error", u_error, 1);
    visit("v_error", v_error, 1);
    visit("phi_error", phi_error, 1);
    visit("theta_error", theta_error, 1);
    visit("q_over_p_error", q_over_p_error, 1);
    visit("covariance", covariance, covariance_size);
    visit("curvilinear_covariance", curvilinear_covariance, covariance_size);
    visit("position_covariance", position_covariance, 6);
    visit("momentum_covariance", momentum_covariance, 6);
  }
};

/// Carries each track to the first of several surfaces that it crosses, with the energy loss and
/// the scattering on the way. A track that reaches none gets a status.
/// @param tracks The result of a fit with Options::end_states. A surface between a track's first
///     and last hit needs Options::hit_states.
/// @param surfaces One or more surfaces.
/// @param options The direction, further material, and the limits of the search.
/// @return A row for each track.
/// @throws ArgumentError if the tracks have no end states, or for an invalid surface or option.
template <class Real>
ExtrapolatedTracks<Real> extrapolate(const Tracks<Real>& tracks,
                                     const std::vector<Surface>& surfaces,
                                     const ExtrapolationOptions& options = {});

}  // namespace femtobarn::tracks
