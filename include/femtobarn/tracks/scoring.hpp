#pragma once

/// @file
/// Compares the result of a track finder with the truth of a simulation.

#include <cstdint>
#include <span>
#include <vector>

namespace femtobarn::tracks {

/// The truth and the found labels, with one entry for each hit, in host memory.
struct LabelledHits {
  std::span<const std::int64_t> label;     ///< The found track; negative for none.
  std::span<const std::int64_t> particle;  ///< The true particle; negative for noise.
  std::span<const double>
      weight{};  ///< Optional: the weight in the score; by default 1, and 0 for noise.
  /// Optional: event i has the hits from event_offsets[i] to below event_offsets[i + 1]. Labels and
  /// particles then need to be unique only within their event.
  std::span<const std::int64_t> event_offsets{};
};

/// How one true particle was found. A particle owns a track if it made over half of its hits.
struct ParticleMatch {
  std::int64_t event = 0;        ///< The index of its event.
  std::int64_t particle = 0;     ///< Its id.
  std::int64_t hit_count = 0;    ///< The number of its hits.
  std::int64_t track_count = 0;  ///< The number of tracks that it owns.
  std::int64_t label = -1;  ///< The track that it owns and that has over half of its hits, or -1.
  bool is_tight = false;    ///< Whether it also made at least 75% of that track's hits.
};

/// The quality of a track finder's result. A rate whose denominator is 0 is NaN.
struct TrackScore {
  std::int64_t track_count = 0;  ///< The number of tracks with at least `min_hits` hits.
  double fake_rate = 0;          ///< The fraction of those tracks without an owner.
  double duplicate_rate = 0;     ///< The fraction of owned tracks that are not their owner's first.
  /// The TrackML score: the fraction of the weight that is on a track of any length which the hit's
  /// particle owns and which has over half of that particle's hits.
  double score = 0;
  std::vector<ParticleMatch> particles;  ///< Each particle with a hit, ordered by event and id.
};

/// Matches found tracks to true particles by their shared hits.
/// @param hits The labels and the truth.
/// @param min_hits The fewest hits of a track that counts in the rates.
/// @return The rates, and the match of each particle.
/// @throws ArgumentError for arrays of different lengths, or a weight that is negative or not
/// finite.
TrackScore score_tracks(const LabelledHits& hits, int min_hits = 3);

}  // namespace femtobarn::tracks
