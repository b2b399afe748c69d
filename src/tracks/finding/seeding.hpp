#pragma once

// The search for the seeds of one middle hit, with its partners in the lanes. Doublets and triplets
// pass through buffers of a fixed size, which are processed whenever they are full.

#include <limits>

#include "tracks/finding/triplet.hpp"

namespace femtobarn::tracks::finding {

/// The scratch memory of a SeedFinder, shared by its lanes.
template <LaneSet Lanes, int TileSize>
struct SeedBuffers {
  static constexpr int tile_size = TileSize;
  static constexpr int pair_capacity = 32;
  static constexpr int triplet_capacity = 32;
  static_assert(triplet_capacity > max_seeds_per_hit && triplet_capacity % Lanes::width == 0);

  struct Tile {
    float hit[TileSize];
    float slope[TileSize], slope_width[TileSize], sine[TileSize], sine_width[TileSize];
  };
  enum TripletColumn { inner, outer, score, curvature, variance, column_count };

  Tile tiles[2];
  int overlapping[Lanes::predicts_branches ? TileSize : 1];  ///< the inner doublets that overlap
                                                             ///< any of the current outer ones
  float pairs[2][pair_capacity + Lanes::width];
  float triplets[column_count][triplet_capacity + Lanes::width];
  float ranks[triplet_capacity + Lanes::width];
};

template <LaneSet Lanes, class Buffers>
class SeedFinder {
  using T = typename Lanes::Real;
  using Selection = typename Lanes::Selection;
  using Tile = typename Buffers::Tile;
  static constexpr int width = Lanes::width;

 public:
  int doublet_count = 0;
  int triplet_count = 0;

  /// `bin` is the middle hit's bin within its event.
  FEMTOBARN_HOST_DEVICE SeedFinder(const Job& job, Buffers& buffers, int hit, int event, int bin)
      : job_(job),
        buffers_(buffers),
        middle_(job, hit, job.hits[hit], job.geometry.bins[bin]),
        segments_(job.segments + event * job.geometry.surface_count),
        half_widths_(job.half_widths + std::int64_t{event} * job.pass.partner_count),
        partners_(job.pass.partner_ranges[bin]),
        azimuth_(job.hits[hit].azimuth) {}

  /// Stores the best seeds in `slots`, and returns their number.
  FEMTOBARN_HOST_DEVICE int find_seeds(Seed* slots) {
    const int first_outer = partners_.begin + partners_.inner_count;
    Cursor outer{first_outer - 1, partners_.begin + partners_.count - 1, {}};
    bool is_first_tile = true;
    while (!is_capped_) {
      const int outer_count = fill_tile(outer, 1, buffers_.tiles[1]);
      if (outer_count == 0) break;
      doublet_count += outer_count;
      Cursor inner{partners_.begin - 1, first_outer - 1, {}};
      do {
        const int inner_count = fill_tile(inner, -1, buffers_.tiles[0]);
        if (is_first_tile) doublet_count += inner_count;
        pair_tiles(inner_count, outer_count);
      } while (!inner.is_finished && !is_capped_);
      if (outer.is_finished) break;
      is_first_tile = false;
    }
    if (pair_count_ != 0) evaluate_pairs(pair_count_);
    if (is_capped_ || likely_count_ > max_likely_triplets)
      mark_capped(job_, job_.get_event(middle_.index));
    if (kept_count_ > job_.pass.seeds_per_hit) prune_triplets();
    if (is_capped_) job_.is_capped[middle_.index] = true;
    const auto& columns = buffers_.triplets;
    Lanes::for_each(kept_count_, [&](int i) {
      slots[i] = {columns[Buffers::inner][i],
                  static_cast<float>(middle_.index),
                  columns[Buffers::outer][i],
                  columns[Buffers::score][i],
                  columns[Buffers::curvature][i],
                  columns[Buffers::variance][i],
                  1,
                  0};
    });
    Lanes::synchronize();
    return kept_count_;
  }

 private:
  /// The position of a scan over the partner surfaces of one side.
  struct Cursor {
    int partner, last_partner;
    AzimuthRange range;
    bool is_finished = false;
  };

  FEMTOBARN_HOST_DEVICE static Mask<T> get_lanes_below(int count) {
    return Lanes::get_indices() < static_cast<float>(count);
  }

  /// Fills `tile` with the next doublets of one side, and returns their number.
  FEMTOBARN_STAGE int fill_tile(Cursor& cursor, float side, Tile& tile) {
    const MiddleHit& m = middle_;
    const float cosine = side * m.cosine;
    const float sine = side * m.sine;
    const float radius = side * m.radius;
    const float z = m.z;
    const float half_curvature = 0.5F * m.max_curvature;
    const float d0_sine = m.max_d0 * m.inverse_radius;
    const float sine_limit = m.sine_limit;
    const float z_margin = m.z_range + m.z_tolerance * math::abs(z);
    const float min_chord_slope = (z - z_margin) * m.inverse_radius;
    const float max_chord_slope = (z + z_margin) * m.inverse_radius;
    const float* const free_x = job_.free_x;
    const float* const free_y = job_.free_y;
    const float* const free_z = job_.free_z;
    const float* const free_radius = job_.free_radius;
    const float* const free_hits = job_.free_hits;
    constexpr int max_count = Buffers::tile_size - width;
    AzimuthRange range = cursor.range;
    int count = 0;
    while (count <= max_count) {
      if (!range.has_hits()) {
        cursor.is_finished = cursor.partner == cursor.last_partner;
        if (cursor.is_finished) break;
        if (const float half_width = half_widths_[++cursor.partner]; half_width > 0)
          range = AzimuthRange(job_, segments_[job_.pass.partners[cursor.partner].surface],
                               azimuth_, half_width);
        if (!range.has_hits()) continue;
      }
      const Partner partner = job_.pass.partners[cursor.partner];
      do {
        const int i = range.position;
        const T x = Lanes::load(free_x + i);
        const T y = Lanes::load(free_y + i);
        const T r = Lanes::load(free_radius + i);
        const T dz = side * (Lanes::load(free_z + i) - z);
        const T dr = side * r - radius;
        const T radial = x * cosine + y * sine - radius;
        const T tangential = y * cosine - x * sine;
        const T chord = estimate_sqrt(T(square(radial) + square(tangential)));
        const Selection selection(
            get_lanes_below(range.end - i) && radial > 0 &&
            math::abs(tangential) <
                chord * at_most(T(half_curvature * r + d0_sine), T(sine_limit)) &&
            dz > at_least(T(min_chord_slope * chord), T(partner.min_slope * dr)) &&
            dz < at_most(T(max_chord_slope * chord), T(partner.max_slope * dr)) && r > 0);
        selection.store(tile.hit + count, Lanes::load(free_hits + i));
        count += selection.count;
        range.position += width;
      } while (range.position < range.end && count <= max_count);
    }
    cursor.range = range;
    Lanes::synchronize();
    for (int i = 0; i < count; i += width) {
      const Mask<T> is_valid = get_lanes_below(count - i);
      const T partner =
          math::select(is_valid, Lanes::load(tile.hit + i), T(static_cast<float>(m.index)));
      const DoubletWindow<T> window(m, Doublet<T>(job_, m, partner, side));
      Lanes::store(tile.slope + i, window.slope);
      Lanes::store(tile.slope_width + i, math::select(is_valid, window.slope_width, T(-1e30F)));
      Lanes::store(tile.sine + i, window.sine);
      Lanes::store(tile.sine_width + i, window.sine_width);
    }
    Lanes::synchronize();
    return count;
  }

  /// Lists the pairs of an inner and an outer doublet whose windows overlap.
  FEMTOBARN_HOST_DEVICE void pair_tiles(int inner_count, int outer_count) {
    const Tile& inner = buffers_.tiles[0];
    const Tile& outer = buffers_.tiles[1];
    for (int o = 0; o < outer_count && !is_capped_; o += width) {
      const T slope = Lanes::load(outer.slope + o);
      const T slope_width = Lanes::load(outer.slope_width + o);
      const T sine = Lanes::load(outer.sine + o);
      const T sine_width = Lanes::load(outer.sine_width + o);
      const auto overlaps = [&](int i) {
        return math::abs(slope - inner.slope[i]) < slope_width + inner.slope_width[i] &&
               math::abs(sine - inner.sine[i]) < sine_width + inner.sine_width[i];
      };
      // Few doublets overlap, so a CPU would mispredict a branch for each. It lists them first.
      int count = inner_count;
      if constexpr (Lanes::predicts_branches) {
        count = 0;
        for (int i = 0; i < inner_count; ++i) {
          buffers_.overlapping[count] = i;
          count += Lanes::any(overlaps(i)) ? 1 : 0;
        }
      }
      for (int j = 0; j < count && !is_capped_; ++j) {
        const int i = Lanes::predicts_branches ? buffers_.overlapping[j] : j;
        const Mask<T> mask = overlaps(i);
        if (!Lanes::predicts_branches && !Lanes::any(mask)) continue;
        const Selection selection(mask);
        selection.store(buffers_.pairs[0] + pair_count_, T(inner.hit[i]));
        selection.store(buffers_.pairs[1] + pair_count_, Lanes::load(outer.hit + o));
        pair_count_ += selection.count;
        if (pair_count_ >= Buffers::pair_capacity)
          evaluate_pairs(pair_count_ - pair_count_ % width);
      }
    }
    pair_tests_ += inner_count * outer_count;
    is_capped_ |= pair_tests_ > max_doublet_pairs;
    Lanes::synchronize();
  }

  /// Removes the first `count` pairs from their list, and lists those that form a triplet.
  FEMTOBARN_STAGE void evaluate_pairs(int count) {
    Lanes::synchronize();
    auto& columns = buffers_.triplets;
    const T placeholder = static_cast<float>(middle_.index);
    for (int i = 0; i < count; i += width) {
      const Mask<T> is_listed = get_lanes_below(count - i);
      const T inner = math::select(is_listed, Lanes::load(buffers_.pairs[0] + i), placeholder);
      const T outer = math::select(is_listed, Lanes::load(buffers_.pairs[1] + i), placeholder);
      const Triplet<T> triplet = evaluate_triplet(
          job_, middle_, Doublet<T>(job_, middle_, inner, -1), Doublet<T>(job_, middle_, outer, 1));
      triplet_count += Selection(is_listed && triplet.is_valid).count;
      likely_count_ += Selection(is_listed && triplet.is_valid && triplet.score > 0).count;
      const Selection selection(is_listed && triplet.is_valid &&
                                triplet.score > job_.pass.min_seed_score);
      selection.store(columns[Buffers::inner] + kept_count_, inner);
      selection.store(columns[Buffers::outer] + kept_count_, outer);
      selection.store(columns[Buffers::score] + kept_count_, triplet.score);
      selection.store(columns[Buffers::curvature] + kept_count_, triplet.curvature);
      selection.store(columns[Buffers::variance] + kept_count_, triplet.curvature_variance);
      kept_count_ += selection.count;
      if (kept_count_ >= Buffers::triplet_capacity) prune_triplets();
    }
    triplet_tests_ += count;
    is_capped_ |= triplet_tests_ > max_triplet_tests || likely_count_ > 4 * max_likely_triplets;
    pair_count_ -= count;
    if (pair_count_ != 0) {
      for (auto& column : buffers_.pairs) Lanes::store(column, Lanes::load(column + count));
    }
    Lanes::synchronize();
  }

  /// Keeps the best `seeds_per_hit` triplets, in their order.
  FEMTOBARN_STAGE void prune_triplets() {
    Lanes::synchronize();
    auto& columns = buffers_.triplets;
    const float* const scores = columns[Buffers::score];
    for (int i = 0; i < kept_count_; i += width) {
      const T score = Lanes::load(scores + i);
      T rank = 0;
      for (int j = 0; j < kept_count_; ++j) {
        const Mask<T> is_beaten =
            score < scores[j] || (score == scores[j] && !get_lanes_below(j + 1 - i));
        rank += math::select(is_beaten, T(1), T(0));
      }
      Lanes::store(buffers_.ranks + i, rank);
    }
    int count = 0;
    for (int i = 0; i < kept_count_; i += width) {
      const Selection selection(get_lanes_below(kept_count_ - i) &&
                                Lanes::load(buffers_.ranks + i) <
                                    static_cast<float>(job_.pass.seeds_per_hit));
      for (auto& column : columns) {
        const T values = Lanes::load(column + i);
        Lanes::synchronize();
        selection.store(column + count, values);
      }
      count += selection.count;
    }
    kept_count_ = count;
    Lanes::synchronize();
  }

  const Job& job_;
  Buffers& buffers_;
  MiddleHit middle_;
  const Segment* segments_;  ///< of the middle hit's event
  const float* half_widths_;
  PartnerRange partners_;
  float azimuth_;

  int pair_count_ = 0, kept_count_ = 0, likely_count_ = 0;
  int pair_tests_ = 0, triplet_tests_ = 0;
  bool is_capped_ = false;
};

/// Finds the seeds of the free hits [begin, end), and stores their numbers in Job::seed_begin.
template <LaneSet Lanes, class Buffers>
FEMTOBARN_HOST_DEVICE void find_seeds(const Job& job, Buffers& buffers, int begin, int end) {
  const int event_bins = job.geometry.surface_count * bin_count;
  int event = 0;
  std::int64_t doublet_count = 0;
  std::int64_t triplet_count = 0;
  int middle_count = 0;
  const auto flush_counts = [&] {
    Lanes::for_each(1, [&](int) {
      add_to_count(job.get_counts(event).doublets, doublet_count);
      add_to_count(job.get_counts(event).triplets, triplet_count);
      add_to_count(job.get_evidence(event).middle_hits, middle_count);
    });
    doublet_count = triplet_count = middle_count = 0;
  };
  for (int i = begin; i < end; ++i) {
    int bin = job.free_bins[i] - event * event_bins;
    if (bin >= event_bins) {
      flush_counts();
      event += bin / event_bins;
      bin %= event_bins;
    }
    const auto hit = static_cast<int>(job.free_hits[i]);
    int seed_count = 0;
    if (job.pass.partner_ranges[bin].count != 0 && job.free_radius[i] > 0 && !job.is_capped[hit]) {
      SeedFinder<Lanes, Buffers> finder(job, buffers, hit, event, bin);
      seed_count = finder.find_seeds(job.seed_slots + std::int64_t{i} * job.pass.seeds_per_hit);
      doublet_count += finder.doublet_count;
      triplet_count += finder.triplet_count;
      ++middle_count;
    }
    Lanes::for_each(1, [&](int) { job.seed_begin[i] = seed_count; });
  }
  flush_counts();
}

}  // namespace femtobarn::tracks::finding
