#pragma once

/// @file
/// Magnetic fields: uniform in any direction, or interpolated in a grid. Units are mm and tesla.

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace femtobarn::tracks {

/// A unit charge with pT in GeV has the radius pT / (gev_per_tesla_mm * B) in mm.
inline constexpr double gev_per_tesla_mm = 0.299792458e-3;

/// The representation of a FieldMap.
enum class FieldKind : std::uint8_t {
  uniform,      ///< One vector everywhere.
  cylindrical,  ///< A grid in r and z, for a field that is symmetric about the z axis.
  cartesian,    ///< A grid in x, y and z.
};

/// An immutable magnetic field. Copies share their memory, and a grid is copied to each GPU once.
///
/// A grid is interpolated linearly, in single precision. Its axes must ascend strictly and have at
/// least two nodes; equidistant nodes are faster. Beyond an edge, the field is that of the edge.
class FieldMap {
 public:
  /// The most nodes of a grid.
  static constexpr std::int64_t max_node_count = std::int64_t{1} << 30;

  /// Makes a uniform field.
  /// @param value Bx, By and Bz, in tesla.
  /// @throws ArgumentError if a component is not finite.
  static FieldMap uniform(const std::array<double, 3>& value);

  /// Makes a field that is symmetric about the z axis.
  /// @param r The nodes' radii in mm, from 0 or more. If the first is at most one spacing from the
  ///     axis, the map covers the axis by symmetry.
  /// @param z The nodes' z, in mm.
  /// @param values Br and Bz in tesla, as a row-major array of the shape (r, z, 2).
  /// @throws ArgumentError for an unordered axis, a wrong size, or a number that is not finite.
  static FieldMap cylindrical(std::span<const double> r, std::span<const double> z,
                              std::span<const double> values);

  /// Makes a field on a Cartesian grid.
  /// @param x The nodes' x, in mm.
  /// @param y The nodes' y, in mm.
  /// @param z The nodes' z, in mm.
  /// @param values Bx, By and Bz in tesla, as a row-major array of the shape (x, y, z, 3).
  /// @throws ArgumentError for an unordered axis, a wrong size, or a number that is not finite.
  static FieldMap cartesian(std::span<const double> x, std::span<const double> y,
                            std::span<const double> z, std::span<const double> values);

  /// @return The representation.
  [[nodiscard]] FieldKind kind() const;

  /// @return The axes as they were given: none, r and z, or x, y and z.
  [[nodiscard]] const std::vector<std::vector<double>>& axes() const;

  /// @return The values as they were given, in tesla.
  [[nodiscard]] const std::vector<double>& values() const;

  /// @return Bz in tesla if the field is uniform and along z, and otherwise nothing.
  [[nodiscard]] std::optional<double> get_solenoid_field() const;

  /// Interpolates the field.
  /// @param position x, y and z of each point, in mm.
  /// @return Bx, By and Bz at each point, in tesla; NaN for a position with a NaN.
  [[nodiscard]] std::vector<double> evaluate(std::span<const double> position) const;

  /// Tests whether the grid covers points. Its edges are included.
  /// @param position x, y and z of each point, in mm.
  /// @return 1 for each point inside, and 0 for each point outside.
  [[nodiscard]] std::vector<std::uint8_t> contains(std::span<const double> position) const;

  /// @cond INTERNAL
  struct State;
  [[nodiscard]] const State& state() const { return *state_; }
  /// @endcond

 private:
  explicit FieldMap(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace femtobarn::tracks
