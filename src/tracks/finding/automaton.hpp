#pragma once

// The cellular automaton, which links seeds into chains and selects those that are followed.

#include "tracks/finding/lanes.hpp"

namespace femtobarn::tracks::finding {

/// Returns a bid for hits. A later `epoch` or `round` outbids all earlier ones, so bids are never
/// cleared. Among equal priorities the lower index wins, which follows from the hits' positions.
FEMTOBARN_HOST_DEVICE std::uint64_t make_bid(int epoch, int round, float priority, int index) {
  constexpr float max_priority = (1 << 18) - 1;
  const auto level =
      static_cast<std::uint64_t>(at_most(at_least(64 * (priority + 64), 0.F), max_priority));
  return std::uint64_t(epoch) << 56U | std::uint64_t(round) << 46U | level << 28U |
         std::uint64_t((1 << 28) - 1 - index);
}

/// For each free hit, after a scan of the seed counts.
struct CompactSeeds {
  FEMTOBARN_HOST_DEVICE void operator()(const Job& job, int middle) const {
    const Seed* slot = job.seed_slots + std::int64_t{middle} * job.pass.seeds_per_hit;
    for (int i = job.seed_begin[middle]; i < job.seed_begin[middle + 1]; ++i)
      job.seeds[i] = *slot++;
  }
};

/// For each event.
struct CountSeeds {
  FEMTOBARN_HOST_DEVICE void operator()(const Job& job, int event) const {
    const Segment* const segments = job.segments + event * job.geometry.surface_count;
    const int begin = job.free_index[segments[0].begin];
    const int end = job.free_index[segments[job.geometry.surface_count - 1].begin];
    job.get_counts(event).free_hits = end - begin;
    job.get_counts(event).seeds = job.seed_begin[end] - job.seed_begin[begin];
  }
};

/// For each seed: links it to the seeds that share its outer doublet and agree in curvature.
struct LinkSeeds {
  FEMTOBARN_HOST_DEVICE void operator()(const Job& job, int index) const {
    Seed& seed = job.seeds[index];
    const int outer = job.free_index[static_cast<int>(seed.outer)];
    const int begin = job.seed_begin[outer];
    std::uint32_t links = 0;
    for (int i = begin; i < job.seed_begin[outer + 1]; ++i) {
      const Seed& next = job.seeds[i];
      if (next.inner != seed.middle) continue;
      const float variance =
          seed.curvature_variance + next.curvature_variance + square(0.02F * seed.curvature);
      if (square(seed.curvature - next.curvature) < 12 * variance) links |= 1U << (i - begin);
    }
    seed.links = links;
  }
};

/// For each seed, until nothing changes: takes one more than the highest level among its links.
/// Levels only rise, so the final ones do not depend on the order of the updates.
struct RaiseLevels {
  FEMTOBARN_HOST_DEVICE bool operator()(const Job& job, int index, int /*round*/) const {
    Seed& seed = job.seeds[index];
    if (seed.links == 0) return false;
    const Seed* next = job.seeds + job.seed_begin[job.free_index[static_cast<int>(seed.outer)]];
    int level = seed.level;
    for (std::uint32_t links = seed.links; links != 0; links >>= 1U, ++next) {
      if ((links & 1U) != 0) level = math::max(level, next->level + 1);
    }
    if (level == seed.level) return false;
    seed.level = level;
    return true;
  }
};

/// Whether a seed has not been followed, has only free hits, and is worth following.
FEMTOBARN_HOST_DEVICE bool is_eligible(const Job& job, const Seed& seed) {
  return (seed.level > 1 || (seed.level == 1 && seed.score > job.pass.min_lone_seed_score)) &&
         job.is_free(static_cast<int>(seed.inner)) && job.is_free(static_cast<int>(seed.middle)) &&
         job.is_free(static_cast<int>(seed.outer));
}

FEMTOBARN_HOST_DEVICE std::uint64_t make_seed_bid(const Job& job, int epoch, int index) {
  const Seed& seed = job.seeds[index];
  return make_bid(epoch, 0, 16.F * static_cast<float>(seed.level) + seed.score, index);
}

/// For each seed: bids for its hits, with the longest chain first.
struct BidForSeedHits {
  int epoch;

  FEMTOBARN_HOST_DEVICE void operator()(const Job& job, int index) const {
    const Seed& seed = job.seeds[index];
    if (!is_eligible(job, seed)) return;
    const std::uint64_t bid = make_seed_bid(job, epoch, index);
    place_bid(job.bids[static_cast<int>(seed.inner)], bid);
    place_bid(job.bids[static_cast<int>(seed.middle)], bid);
    place_bid(job.bids[static_cast<int>(seed.outer)], bid);
  }
};

/// For each seed: flags it if it has won all its hits, as the head of a chain does. Without bids,
/// all eligible seeds are flagged.
struct FlagSeeds {
  int epoch;
  bool has_bids;

  FEMTOBARN_HOST_DEVICE void operator()(const Job& job, int index) const {
    const Seed& seed = job.seeds[index];
    bool is_selected = is_eligible(job, seed);
    if (is_selected && has_bids) {
      const std::uint64_t bid = make_seed_bid(job, epoch, index);
      is_selected = job.bids[static_cast<int>(seed.inner)] == bid &&
                    job.bids[static_cast<int>(seed.middle)] == bid &&
                    job.bids[static_cast<int>(seed.outer)] == bid;
    }
    job.seed_flags[index] = is_selected ? 1 : 0;
  }
};

/// For each seed, after a scan of those flags.
struct ListCandidates {
  FEMTOBARN_HOST_DEVICE void operator()(const Job& job, int index) const {
    const int candidate = job.seed_flags[index];
    if (job.seed_flags[index + 1] == candidate) return;
    job.seeds[index].level = 0;
    const int event =
        job.event_count == 1 ? 0 : job.get_event(static_cast<int>(job.seeds[index].middle));
    static_assert(max_retries == 6);
    job.candidates[candidate] = {index,
                                 event,
                                 0,
                                 0,
                                 0,
                                 0,
                                 1,
                                 0,
                                 0,
                                 CandidateState::pending,
                                 false,
                                 0,
                                 {-1, -1, -1, -1, -1, -1}};
  }
};

}  // namespace femtobarn::tracks::finding
