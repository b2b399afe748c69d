#pragma once

/// @file
/// Primary vertices, vertex fits and two-body decays of fitted tracks. Units are mm, GeV and tesla.
///
/// Results are in double precision, in the same memory space as the tracks. A symmetric 3 x 3
/// matrix has the order xx, xy, yy, xz, yz, zz.

#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

#include "femtobarn/tracks/fit.hpp"

namespace femtobarn::tracks {

/// The most tracks of one vertex in fit_vertices.
inline constexpr int max_vertex_tracks = 10'000;

/// The outcome of a vertex fit. Unless it is `ok` or `beyond_first_hit`, a secondary vertex has
/// zeros in all other columns.
enum class VertexStatus : std::uint8_t {
  ok,                 ///< The fit succeeded.
  too_few_tracks,     ///< The vertex has fewer than two tracks, or an adaptive fit kept fewer.
  too_many_tracks,    ///< The vertex has more than max_vertex_tracks tracks.
  bad_track,          ///< The fit of one of the tracks had failed.
  repeated_track,     ///< A track is listed twice.
  underdetermined,    ///< The tracks are parallel, so that they do not fix all three coordinates.
  not_converged,      ///< The iteration found no minimum of chi2.
  outside_field_map,  ///< A track leaves the field map on its way to the vertex.
  beyond_first_hit,   ///< A track has a hit before the vertex, by more than 5 sigma and 1 mm.
};

/// @param status Any status.
/// @return The name of its enumerator, such as "too_few_tracks".
std::string_view get_status_name(VertexStatus status);

/// The options of find_vertices.
struct VertexFindingOptions {
  /// The luminous region, which selects the tracks and is the prior of each vertex. Without one,
  /// the beam line of each event is estimated from its tracks, and the fits have no prior.
  std::optional<BeamSpot> beam_spot{};
  /// Event i has the tracks from event_offsets[i] to below event_offsets[i + 1], on the host or on
  /// a GPU. If it is empty, all tracks are in one event.
  View<const std::int64_t> event_offsets{};
  /// A vertex must raise the log likelihood of the tracks' z positions by this much. A larger value
  /// gives fewer fakes and merges more neighbours.
  double min_log_likelihood_gain = 2.5;
  int min_tracks = 2;  ///< The fewest tracks that are assigned to a vertex; at least 2.
  Device device{};     ///< Where to run.
  Stream stream{};     ///< The call first waits for the work on this stream of the tracks' GPU.
};

/// The primary vertices of a batch of events. Within an event, `sum_pt2` descends.
struct PrimaryVertices {
  Array<double> position;        ///< x, y and z, in mm.
  Array<double> covariance;      ///< Six numbers, in mm^2.
  Array<double> chi2;            ///< The weighted sum over the tracks, and the prior's term.
  Array<double> ndf;             ///< Twice the sum of the weights, less 3 without a beam spot.
  Array<double> sum_pt2;         ///< Of the assigned tracks, in GeV^2.
  Array<std::int32_t> n_tracks;  ///< The number of assigned tracks.
  Array<VertexStatus> status;    ///< `ok`, or `not_converged` with the values of the last step.
  Array<std::int64_t> label;     ///< For each track, the row of its most probable vertex, or -1.
  Array<double> weight;          ///< For each track, its weight in that vertex; 0 without one.
  Array<std::int64_t> event_offsets;  ///< The first vertex of each event, and the total.
  Array<std::int64_t> track_offsets;  ///< The first track of each event, and the total.
  /// For each event, the given or estimated beam spot: x, y, z and the three widths, in mm.
  Array<double> beam_spot;

  /// @return The number of vertices.
  [[nodiscard]] std::size_t size() const { return status.size(); }
};

/// Finds the primary vertices as a mixture along z, and fits them in three dimensions with adaptive
/// weights. Failed tracks are left out. The call returns when the result is complete.
/// @param tracks The result of a fit without Options::beam_spot, or of from_parameters.
/// @param options The beam spot and the events.
/// @return The vertices, and the vertex of each track.
/// @throws ArgumentError for an invalid option, or for tracks without a covariance.
template <class Real>
PrimaryVertices find_vertices(const Tracks<Real>& tracks, const VertexFindingOptions& options = {});

/// The options of fit_vertices.
struct VertexFitOptions {
  /// The field between the vertices and the tracks; by default, the fit's. It must agree with the
  /// fit's field at the reference point, and a uniform field along z does not replace a map.
  std::optional<FieldMap> field{};
  /// The mass in GeV of all particles, or of each entry of `members`.
  ScalarOrArray<double> mass = pion_mass;
  /// Whether tracks that miss the vertex, and failed tracks, lose their weight.
  bool adaptive = false;
  Device device{};  ///< Where to run.
  Stream stream{};  ///< The call first waits for the work on this stream of the tracks' GPU.
};

/// Fitted vertices, with the momenta that the tracks have there.
struct SecondaryVertices {
  Array<VertexStatus> status;  ///< The outcome of each fit.
  Array<double> position;      ///< x, y and z, in mm.
  Array<double> covariance;    ///< Of `position`: six numbers, in mm^2.
  Array<double> chi2;          ///< The weighted sum over the tracks.
  Array<double> ndf;           ///< Twice the sum of the weights, less 3.
  /// The probability that two tracks come from their other crossing. Above 0.02, the covariances of
  /// `position` and `momentum` include that possibility.
  Array<double> ambiguity;

  // The following columns are sums over the tracks whose weight exceeds 0.5.
  Array<double> charge;               ///< In units of e.
  Array<double> momentum;             ///< px, py and pz, in GeV.
  Array<double> momentum_covariance;  ///< Six numbers, in GeV^2.
  /// Nine numbers in GeV mm: the covariance of momentum (rows) and position (columns).
  Array<double> momentum_position_covariance;
  Array<double> mass;        ///< The invariant mass, in GeV.
  Array<double> mass_error;  ///< Its standard deviation, in GeV.

  // The following columns have a row for each entry of `members`. Two tracks are correlated only
  // through the vertex: cov(p1, p2) = cov(p1, x) cov(x, x)^-1 cov(x, p2).
  Array<double> track_weight;               ///< 1 unless the fit is adaptive.
  Array<double> track_momentum;             ///< Refitted with the vertex constraint, in GeV.
  Array<double> track_momentum_covariance;  ///< Six numbers, in GeV^2.
  Array<double> track_momentum_position_covariance;  ///< Nine numbers, in GeV mm.

  /// @return The number of vertices.
  [[nodiscard]] std::size_t size() const { return status.size(); }

  /// Calls `visit(name, column, width, is_per_track)` for each column but `status`.
  /// @param visit The function.
  template <class Visitor>
  void for_each_real_column(const Visitor& visit) {
    visit("position", position, 3, false);
    visit("covariance", covariance, 6, false);
    visit("chi2", chi2, 1, false);
    visit("ndf", ndf, 1, false);
    visit("ambiguity", ambiguity, 1, false);
    visit("charge", charge, 1, false);
    visit("momentum", momentum, 3, false);
    visit("momentum_covariance", momentum_covariance, 6, false);
    visit("momentum_position_covariance", momentum_position_covariance, 9, false);
    visit("mass", mass, 1, false);
    visit("mass_error", mass_error, 1, false);
    visit("track_weight", track_weight, 1, true);
    visit("track_momentum", track_momentum, 3, true);
    visit("track_momentum_covariance", track_momentum_covariance, 6, true);
    visit("track_momentum_position_covariance", track_momentum_position_covariance, 9, true);
  }
};

/// Fits a common vertex to each group of tracks. Of the fit's passive layers and medium, only what
/// lies between the vertex and a track's first hit scatters and slows that track.
/// @param tracks The result of a fit without Options::beam_spot, or of from_parameters. With
///     Options::end_states, the first hits help to choose between two crossings.
/// @param members Track indices, vertex by vertex, on the host or on a GPU.
/// @param offsets Vertex i has the members from offsets[i] to below offsets[i + 1].
/// @param options The field, the masses and the kind of fit.
/// @return A row for each vertex.
/// @throws ArgumentError for an invalid index or option, or for tracks without a covariance.
template <class Real>
SecondaryVertices fit_vertices(const Tracks<Real>& tracks, View<const std::int64_t> members,
                               View<const std::int64_t> offsets,
                               const VertexFitOptions& options = {});

/// How find_decays gives two different masses to the tracks of a pair.
enum class MassAssignment : std::uint8_t {
  momentum,  ///< The larger mass goes to the larger momentum, as in Lambda and anti-Lambda decays.
  charge,    ///< The first mass goes to the positive track.
};

/// The options of find_decays.
struct DecayOptions {
  std::optional<FieldMap> field{};                       ///< See VertexFitOptions::field.
  std::array<double, 2> mass{pion_mass, pion_mass};      ///< Of the daughters, in GeV.
  MassAssignment assignment = MassAssignment::momentum;  ///< Which daughter gets which mass.
  double max_chi2 = 9;          ///< The limit of the vertex fit's chi2, which has one degree.
  double min_significance = 5;  ///< The limit of Decays::significance.
  /// The limit of Decays::pointing_chi2.
  double max_pointing_chi2 = std::numeric_limits<double>::infinity();
  /// The limits of the pair's mass, in GeV. A low upper limit makes the search faster.
  std::array<double, 2> mass_range{0, std::numeric_limits<double>::infinity()};
  Device device{};  ///< Where to run.
  Stream stream{};  ///< The call first waits for the work on this stream of the tracks' GPU.
};

/// The columns of PrimaryVertices that find_decays reads, on the host or on a GPU.
struct PrimaryVerticesView {
  PrimaryVerticesView() = default;
  /// @param vertices The result of find_vertices, which must outlive the view.
  PrimaryVerticesView(const PrimaryVertices& vertices)
      : position(vertices.position),
        covariance(vertices.covariance),
        beam_spot(vertices.beam_spot),
        label(vertices.label),
        event_offsets(vertices.event_offsets),
        track_offsets(vertices.track_offsets) {}

  View<const double> position;             ///< See PrimaryVertices::position.
  View<const double> covariance;           ///< See PrimaryVertices::covariance.
  View<const double> beam_spot;            ///< See PrimaryVertices::beam_spot.
  View<const std::int64_t> label;          ///< See PrimaryVertices::label.
  View<const std::int64_t> event_offsets;  ///< See PrimaryVertices::event_offsets.
  View<const std::int64_t> track_offsets;  ///< See PrimaryVertices::track_offsets.
};

/// Candidates for two-body decays of neutral particles, in the order of their tracks' indices.
struct Decays : SecondaryVertices {
  Array<std::int64_t> members;        ///< The positive and the negative track of each candidate.
  Array<std::int64_t> event_offsets;  ///< The first candidate of each event, and the total.
  /// The row of the primary vertex that the momentum points back to best, or -1 if the event has
  /// none. The beam line then takes its place.
  Array<std::int64_t> primary;
  Array<double> pointing_chi2;       ///< Of that vertex from the line of flight; two degrees.
  Array<double> decay_length;        ///< The distance from that vertex, in mm.
  Array<double> decay_length_error;  ///< Its standard deviation, in mm.
  /// The square root of the rise in chi2 if the tracks are forced to meet on the line along z
  /// through that vertex.
  Array<double> significance;
};

/// Finds the pairs of opposite charge that meet away from the beam, before their first hits, with a
/// momentum that leads outwards. Tracks that are both assigned to primary vertices are no pair. If
/// one is, the pair must point back to that vertex with a chi2 under 14.
/// @param tracks The tracks that find_vertices was given.
/// @param vertices Their primary vertices, which also define the events.
/// @param options The masses and the cuts.
/// @return A row for each candidate.
/// @throws ArgumentError for an invalid option, or if `vertices` belongs to other tracks.
template <class Real>
Decays find_decays(const Tracks<Real>& tracks, const PrimaryVerticesView& vertices,
                   const DecayOptions& options = {});

/// Where the momenta of a pair of tracks are taken.
enum class PairPoint : std::uint8_t {
  /// At the perigees if both d0 are within 5 sigma of 0, and otherwise as for `vertex`.
  automatic,
  /// At the fitted vertex. Tracks without a common vertex, whose fit fails or has a chi2 above 100,
  /// are taken at their perigees.
  vertex,
  perigee,  ///< At the perigees, which is right only for a decay at the reference point.
};

/// The invariant masses of pairs of tracks, and their vertices.
template <class Real>
struct FittedPairs {
  Array<Real> mass;   ///< In GeV; NaN if either track's fit failed.
  Array<Real> error;  ///< In GeV; NaN if either track's fit failed, and after a pre-fit.
  // The following columns are empty except with PairPoint::vertex.
  Array<VertexStatus> status;  ///< The outcome of the vertex fit.
  Array<Real> position;        ///< x, y and z of the vertex, in mm.
  Array<Real> chi2;            ///< Of the vertex fit, which has one degree of freedom.
};

/// Computes invariant masses on the device that holds the tracks.
/// @param tracks The result of a fit.
/// @param first The index of one track of each pair.
/// @param second The index of the other track.
/// @param masses The masses of the particles in `first` and in `second`, in GeV.
/// @param point Where the momenta are taken.
/// @return A row for each pair.
template <class Real>
FittedPairs<Real> fit_pairs(const Tracks<Real>& tracks, View<const std::int64_t> first,
                            View<const std::int64_t> second, const std::array<double, 2>& masses,
                            PairPoint point = PairPoint::vertex);

}  // namespace femtobarn::tracks
