#pragma once

/// @file
/// Fits of tracker hits in a magnetic field. Units are mm, GeV, tesla and radians.
/// `Real` is float or double: the element type of the arrays. The arithmetic is always double.

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "femtobarn/core/array.hpp"
#include "femtobarn/core/device.hpp"
#include "femtobarn/tracks/field.hpp"
#include "femtobarn/tracks/material.hpp"

namespace femtobarn::tracks {

inline constexpr int min_hits = 3;     ///< The fewest hits of a track that is fitted.
inline constexpr int max_hits = 1024;  ///< The most hits of a track that is fitted.
/// The most hits of a track whose material need not be given.
inline constexpr int max_hits_with_default_material = 32;

/// The perigee parameters, in the order of the covariance's rows.
enum class Parameter : std::uint8_t {
  d0,         ///< The signed transverse impact parameter, in mm.
  z0,         ///< The longitudinal impact parameter, in mm.
  phi,        ///< The azimuth of the momentum, in radians.
  cot_theta,  ///< pz / pT.
  q_over_pt,  ///< The charge over the transverse momentum, in 1/GeV.
};
inline constexpr int parameter_count = 5;   ///< The number of perigee parameters.
inline constexpr int covariance_size = 15;  ///< The number of covariance entries of a track.

/// Locates an entry in a track's row of Tracks::covariance.
/// @param first One parameter.
/// @param second The other parameter; equal to `first` for a variance.
/// @return An index below covariance_size.
constexpr int get_covariance_index(Parameter first, Parameter second) {
  const int row = static_cast<int>(first < second ? first : second);
  const int column = static_cast<int>(first < second ? second : first);
  return row * (2 * parameter_count - row - 1) / 2 + column;
}

/// The fit algorithm.
enum class Method : std::uint8_t {
  broken_line,  ///< Least squares of hits and scattering angles, in both projections at once.
  riemann,      ///< A circle as a plane through a paraboloid, then a line in arc length and z.
  prefit,       ///< The helix through three hits, without covariance or chi2.
};

/// The outcome of a track's fit. Unless it is `ok`, all other columns of the track's row are 0.
enum class Status : std::uint8_t {
  ok,                 ///< The fit succeeded.
  too_few_hits,       ///< The track has fewer than min_hits hits.
  too_many_hits,      ///< The track has more than max_hits hits.
  not_finite,         ///< The track's input contains NaN or infinity.
  repeated_hits,      ///< Two hits are the same measurement.
  bad_covariance,     ///< A hit's covariance is indefinite.
  bad_material,       ///< A thickness is negative.
  no_field,           ///< The track's field is 0, and no momentum is given.
  unordered_hits,     ///< The hits are not in the order of flight.
  underdetermined,    ///< The hits do not fix all five parameters, or scattering hides the bending.
  not_converged,      ///< The hits lie too far from any trajectory.
  unknown_direction,  ///< The track is marked in Hits::unknown_direction.
  stopped,            ///< A particle of this mass and momentum would stop before the last hit.
  outside_field_map,  ///< The track leaves the field map between its perigee and its last hit.
  bad_mass,           ///< The track's mass is negative.
  bad_drift_radius,   ///< A hit has a drift radius, but no wire in Hits::strips.
  ambiguous_drift_sides,  ///< Distinct tracks fit the drift radii about equally well.

  // Only extrapolate gives the following.
  not_reached,   ///< The track crosses none of the surfaces within the limits of the search.
  between_hits,  ///< The surface lies between two hits, and the fit had no Options::hit_states.
  bad_surface,   ///< The track's own surface has a NaN, or an axis of length 0.
};
/// The number of values of Status.
inline constexpr int status_count = static_cast<int>(Status::bad_surface) + 1;

/// @param status Any status.
/// @return The name of its enumerator, such as "too_few_hits".
std::string_view get_status_name(Status status);

/// The hits of a batch of tracks. All arrays of a call are in host memory, or all on one GPU.
template <class Real>
struct Hits {
  /// x, y and z of each hit in mm, track by track, in the order of flight.
  View<const Real> position{};
  /// xx, xy, yy, xz, yz and zz of each hit, in mm^2. The pre-fit needs none.
  View<const Real> covariance{};
  /// Track i has the hits from offsets[i] to below offsets[i + 1].
  View<const std::int64_t> offsets{};
  /// Optional, three numbers for each hit: the vector in mm from the centre of a strip to its end,
  /// or 0 for a pixel. A strip measures nothing along this direction.
  View<const Real> strips{};
  /// Optional, one for each track, as from group_hits: whether it is unknown which end of the track
  /// comes first. Such a track gets Status::unknown_direction.
  View<const bool> unknown_direction{};
  /// Optional, one for each hit: the track's measured distance in mm from a wire, on an unknown
  /// side, or 0 for any other hit. The wire passes through `position` along `strips`, and
  /// `covariance` is the radius's variance times the identity.
  View<const Real> drift_radius{};
};

/// One number for all tracks or hits, or an array with one number for each.
template <class Real>
struct ScalarOrArray {
  /// @param value The number for all.
  ScalarOrArray(double value = 0) : scalar(value) {}
  /// @param values One number for each track or hit.
  ScalarOrArray(View<const Real> values) : array(values), is_array(true) {}

  double scalar = 0;       ///< Used unless `is_array`.
  View<const Real> array;  ///< Used if `is_array`.
  bool is_array = false;   ///< Which of the two was given.
};

/// The magnetic field of a fit: a value in tesla along +z, for all tracks or for each, or a map.
template <class Real>
struct Field : ScalarOrArray<Real> {
  using ScalarOrArray<Real>::ScalarOrArray;
  Field() = default;
  /// @param values The field along +z, in tesla.
  Field(const ScalarOrArray<Real>& values) : ScalarOrArray<Real>(values) {}
  /// @param field_map A grid, or a uniform field of any direction.
  Field(const FieldMap& field_map)
      : ScalarOrArray<Real>(field_map.get_solenoid_field().value_or(0)) {
    if (!field_map.get_solenoid_field()) map = field_map;
  }

  std::optional<FieldMap> map;  ///< Set unless the field is uniform and along z.
};

/// The thickness of a layer for which none is given, in radiation lengths.
inline constexpr double default_thickness = 0.015;

/// A thin scatterer at each hit, the first included.
template <class Real>
struct ThinLayers {
  ScalarOrArray<Real> thickness =
      default_thickness;  ///< In radiation lengths, at normal incidence.

  /// Optional, three numbers for each hit. By default a sensor's normal is the null vector of its
  /// hit's covariance, and perpendicular to its strip. At rank 3 it is the eigenvector of a clearly
  /// smallest eigenvalue; without one it is radial, or along z for |eta| > 2.8.
  View<const Real> normals{};

  /// Whether the thickness is assumed, and not given. A track with more than
  /// max_hits_with_default_material hits is then an error.
  bool is_default = false;
};

/// A uniform medium, which the track crosses from its perigee to its last hit.
struct UniformMaterial {
  double radiation_length = 0;  ///< In mm.
};

/// A point that constrains every track like an additional hit.
struct BeamSpot {
  std::array<double, 3> position{};  ///< x, y and z, in mm.
  std::array<double, 3> sigma{};     ///< Its size in mm. An infinite sigma in z leaves z0 free.
};

/// The options of a fit.
template <class Real>
struct Options {
  /// In a field along +z, a positive charge turns clockwise.
  Field<Real> field{};
  Method method = Method::broken_line;  ///< The fit algorithm.
  /// The source of multiple scattering and energy loss.
  std::variant<ThinLayers<Real>, UniformMaterial> material = ThinLayers<Real>{.is_default = true};
  ScalarOrArray<Real> mass = pion_mass;  ///< In GeV, for all tracks or for each.
  /// The initial momentum times charge in GeV, for tracks with a field of 0, which are fitted as
  /// straight lines.
  ScalarOrArray<Real> momentum{};
  std::array<double, 3> reference{};    ///< The point in mm that the parameters are relative to.
  std::optional<BeamSpot> beam_spot{};  ///< An optional constraint on every track.
  bool residuals = false;               ///< Whether to fill the per-hit columns of the result.
  /// While a hit adds more than this to chi2, the worst hit is removed and the track is refitted. A
  /// finite value implies `residuals`.
  double outlier_chi2 = std::numeric_limits<double>::infinity();
  int max_outliers = 2;  ///< The most hits that are removed from one track.
  Device device{};       ///< Where to fit.

  /// The substance of `material`, for the mean ionisation loss. Without one, no energy is lost.
  std::optional<Substance> energy_loss = silicon;
  bool straggling = false;              ///< Whether the fluctuation of the loss enters the errors.
  std::vector<PassiveLayer> passive{};  ///< Material without hits, such as a beam pipe.
  /// Optional, instead of `reference`: x, y and z in mm for each track.
  View<const Real> references{};
  bool end_states = false;  ///< Whether to fill the states at the first and the last hit.
  /// Whether to fill the columns that compute_unbiased_residuals needs. It implies `residuals`.
  bool unbiased_residuals = false;
  /// Whether to fill the state at every hit, for surfaces between hits. It implies `end_states`.
  bool hit_states = false;
};

/// The field, the particles and the material of a fit, with which its tracks can be extrapolated.
struct FitModel {
  std::optional<FieldMap> field_map;     ///< Set unless the field is uniform and along z.
  std::optional<Substance> energy_loss;  ///< See Options::energy_loss.
  bool straggling = false;               ///< See Options::straggling.
  std::vector<PassiveLayer> passive;     ///< See Options::passive.
  /// Of a UniformMaterial, in mm; infinite for thin layers.
  double radiation_length = std::numeric_limits<double>::infinity();

  // Each of the following holds unless the column of the same name in Tracks has rows.
  double field = 0;                   ///< In tesla along z; 0 with a `field_map`.
  double mass = pion_mass;            ///< In GeV.
  std::array<double, 3> reference{};  ///< In mm.

  std::optional<BeamSpot> beam_spot{};  ///< See Options::beam_spot.
};

/// The numbers of a track's state at a hit: x, y and z in mm, the unit direction, and q/p in 1/GeV.
inline constexpr int end_state_size = 7;
inline constexpr int hit_costs_size = 41;  ///< The numbers of a row of Tracks::hit_costs.

/// The result of a fit: columns in the same memory space as the hits. The parameters hold at the
/// perigee, the closest transverse approach to the reference point, which lies at
/// reference + (-d0 sin phi, d0 cos phi, z0). Copies of this object share their memory.
template <class Real>
struct Tracks {
  View<Real> d0;             ///< The signed transverse impact parameter, in mm.
  View<Real> z0;             ///< The longitudinal impact parameter, in mm.
  View<Real> phi;            ///< The azimuth of the momentum, in radians.
  View<Real> cot_theta;      ///< pz / pT.
  View<Real> q_over_pt;      ///< In 1/GeV.
  View<Real> pt;             ///< In GeV; at most 1e12.
  View<Real> eta;            ///< The pseudorapidity.
  View<std::int8_t> charge;  ///< +1 or -1.
  View<Status> status;       ///< The outcome of each fit.
  View<Method> method;       ///< That produced the row: broken_line for a refitted Riemann track.

  // The following columns are empty after a pre-fit.
  View<Real> covariance;   ///< 15 for each track: the upper triangle; see get_covariance_index.
  View<Real> chi2;         ///< Of the whole fit.
  View<Real> chi2_circle;  ///< Of the transverse coordinates alone; empty with a Field::map.
  View<Real> chi2_line;    ///< chi2 - chi2_circle; empty with a Field::map.
  View<std::int32_t> ndf;  ///< The degrees of freedom of chi2.

  // The following columns have a row for each hit, and are empty without Options::residuals.
  View<Real> residual;   ///< Hit minus scattered track in mm: to the track's left, and along z.
  View<Real> hit_chi2;   ///< The difference in the track's chi2 with and without this hit.
  View<bool> outlier;    ///< Whether the hit was removed from the fit.
  View<Real> direction;  ///< The track's unit tangent (x, y, z), which is the residual's frame.
  /// With Hits::drift_radius: +1 if the track passed the wire on the side of direction x wire, -1
  /// on the other side, and 0 for a hit without a radius.
  View<std::int8_t> drift_side;

  // The following columns have a row for each hit, and need Options::unbiased_residuals.
  View<Real> unbiased_residual;  ///< As `residual`, from the fit without this hit.
  /// The Cholesky factor of its covariance, in mm: the elements (0, 0), (1, 0) and (1, 1).
  View<Real> unbiased_residual_factor;

  // The following columns are empty without Options::end_states. A state holds before the material
  // of its hit. Its covariance is an upper triangle in the curvilinear frame: the offsets in mm
  // along u = z x direction and v = direction x u, the angles towards both, and q/p.
  View<Real> first_state;       ///< end_state_size numbers, at the first hit.
  View<Real> first_covariance;  ///< 15 numbers.
  View<Real> last_state;        ///< end_state_size numbers, at the last hit.
  View<Real> last_covariance;   ///< 15 numbers.
  View<Real> end_thickness;     ///< The radiation lengths crossed at the first and the last hit.

  // The following columns are empty without Options::hit_states.
  View<Real> hit_state;       ///< As `first_state`, for each hit.
  View<Real> hit_covariance;  ///< As `first_covariance`, for each hit.
  /// For each hit, two chi2: of the hits up to it, and of those from it on. Each is a quadratic
  /// form of the deviation from `hit_state` and a constant 1, as an upper triangle without its last
  /// element. The radiation lengths crossed at the hit follow.
  View<Real> hit_costs;
  View<std::int64_t> offsets;  ///< A copy of Hits::offsets.

  // Copies of the options that were given for each track; otherwise empty.
  View<Real> field;      ///< In tesla along z.
  View<Real> mass;       ///< In GeV.
  View<Real> reference;  ///< x, y and z, in mm.

  FitModel model;                  ///< The other options that describe the tracks.
  Device device;                   ///< Where the fit ran.
  std::shared_ptr<Buffer> memory;  ///< The owner of all columns.

  /// @return The number of tracks.
  [[nodiscard]] std::size_t size() const { return status.size(); }
};

/// The scratch memory of GPU fits, at most 256 MB, and of track finding. Fits that share a
/// workspace are serialised, whatever their threads and streams.
class Workspace {
 public:
  Workspace();
  Workspace(Workspace&&) noexcept;
  Workspace& operator=(Workspace&&) noexcept;
  ~Workspace();

  /// Waits for the asynchronous calls made so far.
  /// @throws ArgumentError if one of them had invalid offsets, or a long track and no material.
  void wait();

  /// @return The memory that the workspace holds, in bytes.
  [[nodiscard]] std::size_t bytes() const;

  /// @cond INTERNAL
  struct State;
  [[nodiscard]] State& state() { return *state_; }
  /// @endcond

 private:
  std::unique_ptr<State> state_;
};

/// Fits each track. A track that cannot be fitted gets a status, and affects no other.
/// @param hits The hits of all tracks.
/// @param options The field, the material and the method.
/// @return A row for each track.
/// @throws ArgumentError for an invalid option or invalid offsets.
template <class Real>
Tracks<Real> fit(const Hits<Real>& hits, const Options<Real>& options);

/// Fits each track, reusing memory.
/// @param hits The hits of all tracks.
/// @param options The field, the material and the method.
/// @param result Receives a row for each track. Its memory is reused if it is large enough.
/// @param workspace The scratch memory for a GPU.
/// @throws ArgumentError for an invalid option or invalid offsets.
template <class Real>
void fit(const Hits<Real>& hits, const Options<Real>& options, Tracks<Real>& result,
         Workspace& workspace);

/// Queues a fit on a GPU, and returns without waiting unless `result` or `workspace` must grow.
/// @param hits The hits of all tracks, in GPU memory.
/// @param options The field, the material and the method.
/// @param result Receives a row for each track. Its memory is reused if it is large enough.
/// @param workspace The scratch memory. Its wait() reports invalid offsets.
/// @param stream The CUDA stream on which the fit runs.
template <class Real>
void fit_async(const Hits<Real>& hits, const Options<Real>& options, Tracks<Real>& result,
               Workspace& workspace, Stream stream);

}  // namespace femtobarn::tracks
