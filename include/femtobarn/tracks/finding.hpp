#pragma once

/// @file
/// Track finding: from the hits of events to the hits of each track. Units are mm, GeV and tesla.
/// `Real` is float or double: the element type of the arrays. The arithmetic is always float.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "femtobarn/core/array.hpp"
#include "femtobarn/core/device.hpp"
#include "femtobarn/tracks/detector.hpp"
#include "femtobarn/tracks/fit.hpp"

namespace femtobarn::tracks {

inline constexpr std::int64_t max_event_hits = 16'000'000;  ///< The most hits of one event.
inline constexpr int max_pass_count = 32;                   ///< The most passes of one search.
inline constexpr int max_seeds_per_hit = 16;  ///< The largest FindingPass::seeds_per_hit.

/// The hits of one event or of a batch, in any order within an event. All arrays of a call are in
/// host memory, or all on one GPU.
template <class Real>
struct EventHits {
  View<const Real> position{};    ///< x, y and z of each hit, in mm.
  View<const Real> covariance{};  ///< xx, xy, yy, xz, yz and zz of each hit, in mm^2.
  /// Optional: the Layer::id of each hit. By default a hit belongs to the layer that contains it.
  View<const std::int64_t> layer{};
  /// Optional, in any memory: event i has the hits from event_offsets[i] to below
  /// event_offsets[i + 1]. By default all hits form one event.
  View<const std::int64_t> event_offsets{};
  View<const Real> strips{};  ///< Optional; see Hits::strips.
};

/// One search among the hits that earlier passes have left.
struct FindingPass {
  double min_pt = 0;  ///< The lowest transverse momentum of a seed, in GeV.
  /// The spread of d0 in mm, in addition to the beam's width. Seeds are sought within three times
  /// this. Infinity removes the beam constraint, along z too.
  double d0_sigma = 0;
  /// Seeds lie in the first so many layers along a line from the beam; 0 means all layers.
  int seed_layer_count = 0;
  bool skip_layers = false;  ///< Whether a seed may skip a layer.
  int seeds_per_hit = 2;     ///< The most seeds that share their middle hit.
  double min_score = 4;      ///< The least log odds of a track against a chance alignment.
  /// Where a middle hit would have more doublets, the windows shrink towards straighter tracks that
  /// point to the beam. By default this is 60 for displaced tracks, and infinite for prompt ones.
  std::optional<double> max_doublets{};
};

/// The options of track finding.
struct FindingOptions {
  /// In tesla along +z, or a map. It must not be 0 at the beam.
  Field<double> field{};
  /// The luminous region. By default it lies on the z axis, within the central half of the
  /// innermost cylinder.
  std::optional<BeamSpot> beam_spot{};
  double min_pt = 0.1;  ///< The lowest transverse momentum of the default passes, in GeV.
  /// The largest distance from the beam in mm for the default passes with a beam constraint. With
  /// 0, no pass seeks displaced tracks.
  double max_d0 = 60;
  int min_hits = 4;                   ///< The fewest hits of a track; at least 3.
  std::vector<FindingPass> passes{};  ///< If not empty, replaces the default passes.
  /// Events are processed in groups of at most so many hits, or singly, which bounds the scratch
  /// memory. With 0 the device chooses. The result does not depend on it.
  std::int64_t max_group_hits = 0;
  Device device{};  ///< Where to search.
  Stream stream{};  ///< The CUDA stream for the work on a GPU. The call waits for that work.
};

/// The outcome of the search in one event.
enum class EventStatus : std::uint8_t {
  ok,      ///< The search was complete.
  capped,  ///< A region was too dense for a complete search, so tracks may be missing there.
  outside_detector,  ///< Most hits lie in no layer, so the detector or the units may be wrong.
  bad_covariance,    ///< Most hits have a covariance that is 0 or indefinite.
  not_finite,        ///< Most hits contain NaN or infinity.
  /// No beam spot was given, and over a fifth of the tracks miss the z axis, so tracks may be
  /// missing.
  beam_off_axis,
};

/// What each step of one pass kept in one event.
struct PassCounts {
  std::int64_t free_hits = 0;    ///< The hits that were on no track when the pass began.
  std::int64_t doublets = 0;     ///< The pairs of a middle hit and a hit of a paired layer.
  std::int64_t triplets = 0;     ///< The pairs of doublets that are compatible with a track.
  std::int64_t seeds = 0;        ///< The best triplets of each middle hit.
  std::int64_t candidates = 0;   ///< The seeds that were followed.
  std::int64_t layer_steps = 0;  ///< The steps of the Kalman filter from one layer to the next.
  std::int64_t tracks = 0;       ///< The candidates that were accepted.
};

/// The tracks of a batch of events. The arrays are in the same memory space as the hits.
struct FoundTracks {
  Array<std::int64_t> label;  ///< For each hit, its track's index in this batch, or -1.
  /// The rows of the input, track by track, in the order of flight.
  Array<std::int64_t> hits;
  /// For each element of `hits`, the index of its layer in Detector::layers.
  Array<std::int32_t> hit_layers;
  /// Track i has the elements of `hits` from offsets[i] to below offsets[i + 1].
  Array<std::int64_t> offsets;
  Array<float> score;              ///< For each track, its log odds against a chance alignment.
  Array<std::int32_t> holes;       ///< The layers without a hit between its first and last hit.
  Array<std::int32_t> pass_index;  ///< The pass that found it.

  /// Event i has the tracks from event_offsets[i] to below event_offsets[i + 1].
  std::vector<std::int64_t> event_offsets;
  std::vector<EventStatus> status;  ///< For each event.
  /// For each event, the hits that were left out: those with a number that is not finite, with an
  /// invalid covariance or in no layer, and exact copies of another hit.
  std::vector<std::int64_t> ignored_hits;
  std::vector<FindingPass> passes;  ///< The passes that were run.
  std::vector<PassCounts> counts;   ///< For each event, an element for each pass.
  Device device;                    ///< Where the search ran.

  /// @return The number of tracks.
  [[nodiscard]] std::size_t size() const { return score.size(); }
};

/// Derives the passes that find_tracks runs unless FindingOptions::passes is given.
/// @param detector The layers.
/// @param options The field, `min_pt` and `max_d0`.
/// @return The passes, in the order in which they run.
/// @throws ArgumentError for an invalid option, or a detector in which no seed can be formed.
std::vector<FindingPass> make_default_passes(const Detector& detector,
                                             const FindingOptions& options);

/// Finds the tracks of each event. On one device, they do not depend on the order of the hits, the
/// thread count or the other events. A hit is on at most one track.
/// @param hits The hits of all events.
/// @param detector The layers and their material.
/// @param options The field, the beam and the range of the search.
/// @param workspace Retains the scratch memory between calls. By default a shared pool does.
/// @return The tracks, event by event.
/// @throws ArgumentError for an invalid option or size, a layer id that `detector` lacks, or a
///     detector in which no seed can be formed.
template <class Real>
FoundTracks find_tracks(const EventHits<Real>& hits, const Detector& detector,
                        const FindingOptions& options, Workspace* workspace = nullptr);

/// The hits of found tracks, track by track, in the same memory space as the input.
template <class Real>
struct TrackHitColumns {
  Array<Real> position;    ///< See Hits::position.
  Array<Real> covariance;  ///< See Hits::covariance.
  Array<Real> strips;      ///< See Hits::strips; empty if the input has none.
  Array<Real> thickness;   ///< Of each hit's layer, in radiation lengths.
};

/// Copies the hits of found tracks into the arrays of a fit, whose offsets are
/// FoundTracks::offsets.
/// @param hits The input of find_tracks.
/// @param detector The detector of that call.
/// @param rows FoundTracks::hits.
/// @param hit_layers FoundTracks::hit_layers.
/// @return A row for each element of `rows`.
/// @throws ArgumentError if a row or a layer index is out of range.
template <class Real>
TrackHitColumns<Real> gather_track_hits(const EventHits<Real>& hits, const Detector& detector,
                                        View<const std::int64_t> rows,
                                        View<const std::int32_t> hit_layers);

/// Fits found tracks.
/// @param found The result of find_tracks.
/// @param hits The input of that call.
/// @param detector The detector of that call. It supplies the material and the passive layers,
///     unless `options` has its own.
/// @param options The field and the method.
/// @return A row for each track.
template <class Real>
Tracks<Real> fit(const FoundTracks& found, const EventHits<Real>& hits, const Detector& detector,
                 Options<Real> options);

}  // namespace femtobarn::tracks
