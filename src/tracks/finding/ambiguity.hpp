#pragma once

// The removal of duplicates and ambiguities, by rounds of bids, and the output of the tracks.

#include "tracks/finding/automaton.hpp"
#include "tracks/finding/group.hpp"
#include "tracks/finding/hit_stages.hpp"

namespace femtobarn::tracks::finding {

FEMTOBARN_HOST_DEVICE CandidateHit* get_candidate_hits(const Job& job, int candidate) {
  return job.candidate_hits + std::int64_t{candidate} * job.candidate_stride;
}

/// Returns the number of layers in which a candidate still has a hit. The hits of a layer are
/// consecutive.
FEMTOBARN_HOST_DEVICE int count_layers(const CandidateHit* hits, int hit_count) {
  int layer_count = 0;
  int step = 0;
  for (int i = 0; i < hit_count; ++i) {
    if (hits[i].hit < 0) continue;
    layer_count += layer_count == 0 || hits[i].step != step ? 1 : 0;
    step = hits[i].step;
  }
  return layer_count;
}

/// Returns the correction of a complete candidate's score for the tracks that its event has shown.
/// The score takes all other hits for chance, which is far too pessimistic where most are on
/// tracks.
FEMTOBARN_HOST_DEVICE float compute_prior_gain(const PassEvidence& evidence) {
  // A track of four layers has two middle hits.
  const auto used = static_cast<float>(2 * evidence.complete_candidates);
  const float unused = at_least(static_cast<float>(evidence.middle_hits) - used, 0.01F);
  return at_most(at_least(approximate_log(used * reciprocal(neutral_track_odds * unused)), 0.F),
                 max_prior_gain);
}

/// For each candidate: gives up the hits that accepted tracks have taken, and bids for the others.
/// Returns whether it still competes.
struct BidForHits {
  int epoch;

  FEMTOBARN_HOST_DEVICE bool operator()(const Job& job, int index, int round) const {
    Candidate& candidate = job.candidates[index];
    if (candidate.state != CandidateState::competing) return false;

    CandidateHit* const hits = get_candidate_hits(job, index);
    const int hit_count = candidate.hit_count;
    float score = candidate.score;
    if (round == 0 && candidate.is_complete)
      score += compute_prior_gain(job.get_evidence(candidate.event));
    int kept_count = 0;
    bool has_lost_hits = false;
    FEMTOBARN_OVERLAP_LOADS
    for (int i = 0; i < hit_count; ++i) {
      const bool is_free = job.is_free(math::max(hits[i].hit, 0));
      kept_count += hits[i].hit >= 0 && is_free ? 1 : 0;
      has_lost_hits |= hits[i].hit >= 0 && !is_free;
    }
    for (int i = 0; i < hit_count && has_lost_hits; ++i) {
      if (hits[i].hit < 0 || job.is_free(hits[i].hit)) continue;
      hits[i].hit = -1;
      score -= at_least(hits[i].gain, 0.F) + lost_hit_penalty;
    }
    candidate.score = score;
    const bool is_viable = score > job.pass.min_score && kept_count >= job.geometry.min_hits &&
                           2 * kept_count > hit_count && count_layers(hits, hit_count) >= 3;
    if (!is_viable || round == max_bidding_rounds - 1) {
      if (is_viable) mark_capped(job, candidate.event);
      candidate.state = CandidateState::rejected;
      return false;
    }
    const std::uint64_t bid = candidate.bid = make_bid(epoch, round, score, index);
    for (int i = 0; i < hit_count; ++i) {
      if (hits[i].hit >= 0) place_bid(job.bids[hits[i].hit], bid);
    }
    return true;
  }
};

/// For each candidate: accepts it if it has won all its hits.
struct AcceptWinners {
  FEMTOBARN_HOST_DEVICE void operator()(const Job& job, int index) const {
    Candidate& candidate = job.candidates[index];
    if (candidate.state != CandidateState::competing) return;
    const CandidateHit* const hits = get_candidate_hits(job, index);
    const int hit_count = candidate.hit_count;
    bool has_won = true;
    FEMTOBARN_OVERLAP_LOADS
    for (int i = 0; i < hit_count; ++i)
      has_won &= job.bids[math::max(hits[i].hit, 0)] == candidate.bid || hits[i].hit < 0;
    if (!has_won) return;
    candidate.state = CandidateState::accepted;
    for (int i = 0; i < hit_count; ++i) {
      if (hits[i].hit >= 0) job.assignments[hits[i].hit].first_hit = hits[i].hit;
    }
  }
};

/// For each candidate, after the last round: records an accepted one.
struct RecordTracks {
  FEMTOBARN_HOST_DEVICE void operator()(const Job& job, int index) const {
    const Candidate& candidate = job.candidates[index];
    PassCounts& counts = job.get_counts(candidate.event);
    add_to_count(counts.candidates, 1);
    add_to_count(counts.layer_steps, candidate.step_count);
    if (candidate.state != CandidateState::accepted) return;
    const CandidateHit* const hits = get_candidate_hits(job, index);
    const int hit_count = candidate.hit_count;
    // The entries run from the seed outwards, and then from the seed inwards, layer by layer.
    int inner_count = 0;
    for (int i = 0; i < hit_count; ++i)
      inner_count += hits[i].hit >= 0 && hits[i].step <= 0 ? 1 : 0;
    int first_rank = inner_count;
    int end_rank = inner_count;
    int first_hit = 0;
    int min_step = std::numeric_limits<int>::max();
    int max_step = -min_step;
    int layer_count = 0;
    for (int begin = 0, end = 0; begin < hit_count; begin = end) {
      const int step = hits[begin].step;
      int count = 0;
      for (; end < hit_count && hits[end].step == step; ++end) count += hits[end].hit >= 0 ? 1 : 0;
      if (count == 0) continue;
      ++layer_count;
      min_step = math::min(min_step, step);
      max_step = math::max(max_step, step);
      const int layer_rank = step > 0 ? (end_rank += count) - count : first_rank -= count;
      for (int i = begin; i < end; ++i) {
        const CandidateHit entry = hits[i];
        if (entry.hit < 0) continue;
        int rank = layer_rank;
        for (int j = begin; j < end; ++j)
          rank +=
              hits[j].hit >= 0 && (j < i ? hits[j].path <= entry.path : hits[j].path < entry.path)
                  ? 1
                  : 0;
        job.assignments[entry.hit].rank = rank;
        first_hit = rank == 0 ? entry.hit : first_hit;
      }
    }
    for (int i = 0; i < hit_count; ++i) {
      if (hits[i].hit < 0) continue;
      job.assignments[hits[i].hit].first_hit = first_hit;
    }
    const int kept_count = end_rank;
    const int holes = max_step - min_step + 1 - layer_count;
    job.tracks[first_hit] = {kept_count, candidate.score, static_cast<std::int16_t>(holes),
                             static_cast<std::int16_t>(job.pass.index)};
    add_to_count(counts.tracks, 1);
  }
};

/// For each hit that was free at the start of the pass: removes it from the search if it is taken.
struct RemoveTakenHits {
  FEMTOBARN_HOST_DEVICE void operator()(const Job& job, int index) const {
    float& coordinate = job.free_coordinate[index];
    const bool is_taken = !job.is_free(static_cast<int>(job.free_hits[index]));
    if (!is_taken || !math::isfinite(coordinate)) return;
    coordinate = not_a_number;
    increment_counter(job.bin_sizes[job.free_bins[index]], -1);
  }
};

/// For each hit: if it is the first of a track, stores 1 in `free_index` and the track's hit count
/// in `free_cell_begin`, which are no longer in use.
struct FlagTracks {
  FEMTOBARN_HOST_DEVICE void operator()(const Job& job, int hit) const {
    const bool is_first = job.assignments[hit].first_hit == hit;
    job.free_index[hit] = is_first ? 1 : 0;
    job.free_cell_begin[hit] = is_first ? job.tracks[hit].first_element : 0;
  }
};

/// For each hit, after a scan of both.
struct WriteTracks {
  TrackRecord* tracks;
  TrackElement* elements;

  FEMTOBARN_HOST_DEVICE void operator()(const Job& job, int hit) const {
    const auto [first_hit, rank] = job.assignments[hit];
    if (first_hit < 0) return;
    const int track = job.free_index[first_hit];
    const int first_element = job.free_cell_begin[first_hit];
    const int surface = job.hits[hit].bin / bin_count % job.geometry.surface_count;
    elements[first_element + rank] = {job.hit_rows[hit], track,
                                      job.geometry.layer_indices[surface]};
    if (rank != 0) return;
    tracks[track] = job.tracks[hit];
    tracks[track].first_element = first_element;
  }
};

}  // namespace femtobarn::tracks::finding
