#pragma once

// The following of a seed through the layers, with one candidate in each lane of T. A candidate is
// followed outwards from its middle hit, and then inwards from the same hit. No lane's result
// depends on the other lanes.

#include "tracks/finding/ambiguity.hpp"
#include "tracks/finding/window_search.hpp"

namespace femtobarn::tracks::finding {

/// A candidate while it is followed. All members are T, so that lanes can be moved as columns.
template <CandidateLanes Lanes>
struct Follower {
  using T = typename Lanes::Real;

  TrackState<T> track;
  Navigator<T> navigator;
  T candidate;
  T first_segment;  ///< of the candidate's event
  T score, hit_count;
  T best_score, best_hit_count;  ///< after the hit at which the score was highest
  T step;                        ///< see CandidateHit
  T holes;                       ///< since the last hit
  T total_steps, total_holes;
  T last_hits[2], last_gains[2];  ///< of the last two layers with a hit; 1e30 for no strip
  T ambiguous_hit;                ///< the weaker of those at the first hole, or -1
  T first_entry;  ///< a retry lists its hits behind those of the best attempt so far
  T noise_scale;  ///< of the scattering variance; it adapts to a heavy particle or unknown material
  T loss_shift;   ///< the change of q/p by ionisation so far

  /// Starts at the seed's middle hit, in the direction of the chord from its other hit.
  /// `direction` is 1 outwards, and -1 inwards. `index` must be valid in all lanes.
  FEMTOBARN_STAGE void start(const Job& job, const T& index, float direction,
                             const Mask<T>& is_active) {
    const Geometry& geometry = job.geometry;
    const LaneIndices<T> candidates(index);
    const auto load = [&](auto Candidate::* member) {
      return generate_lanes<T>(
          [&](int lane) { return job.candidates[candidates.lanes[lane]].*member; });
    };
    LaneIndices<T> seeds;
    for (int i = 0; i < lane_count<T>; ++i)
      seeds.lanes[i] = job.candidates[candidates.lanes[i]].seed;
    const auto [inner, middle, outer, seed_score] = gather_quad(job.seeds, seeds, 0);
    const Quad<T> seed_curvature = gather_quad(job.seeds, seeds, 1);
    const LaneIndices<T> hits(middle);
    const LaneIndices<T> previous_hits(direction > 0 ? inner : outer);
    const Quad<T> hit = gather_quad(job.hits, hits, 0);
    const Quad<T> previous = gather_quad(job.hits, previous_hits, 0);

    const T inverse_chord =
        reciprocal_sqrt(T(square(hit.a - previous.a) + square(hit.b - previous.b)));
    const T chord = reciprocal(inverse_chord);
    track.x = hit.a;
    track.y = hit.b;
    track.z = hit.c;
    track.cosine = (hit.a - previous.a) * inverse_chord;
    track.sine = (hit.b - previous.b) * inverse_chord;
    track.slope = (hit.c - previous.c) * inverse_chord;
    // The seed's curvature holds at the middle hit, and the chord's direction at its own midpoint.
    track.sample_field(geometry.field, {track.x, track.y, track.z}, track.cosine, track.sine);
    T variance;
    if (direction > 0) {
      const T inverse_bending = reciprocal(track.bending);
      track.q_over_pt = seed_curvature.a * inverse_bending;
      // The filter meets the outer hit again, so the seed's curvature must carry little weight.
      variance = 2 * seed_curvature.b * square(inverse_bending);
    } else {
      track.q_over_pt = -load(&Candidate::q_over_p) * square_root(T(1 + square(track.slope)));
      variance = load(&Candidate::q_over_p_variance) * (1 + square(track.slope));
    }
    const T turn =
        at_least(at_most(T(0.5F * track.get_curvature() * chord), T(max_sine)), T(-max_sine));
    track.rotate(square_root(T(1 - square(turn))), turn);
    track.slope *= compute_chord_ratio(track.get_curvature(), chord);
    initialize_covariance(job, hits, previous_hits, chord, variance);

    const T segment =
        generate_lanes<T>([&](int lane) { return job.hits[hits.lanes[lane]].bin / bin_count; });
    const auto surface_count = static_cast<float>(geometry.surface_count);
    first_segment = surface_count * load(&Candidate::event);
    navigator.surface = segment - first_segment;
    navigator.start(geometry, track, direction);
    candidate = index;
    score = direction > 0 ? seed_score : load(&Candidate::score);
    best_score = -1e30F;
    hit_count = best_hit_count = direction > 0 ? T(0) : load(&Candidate::hit_count);
    noise_scale = direction > 0 ? T(1) : load(&Candidate::noise_scale);
    first_entry = direction > 0 ? math::select(load(&Candidate::retry_count) > 0,
                                               T(static_cast<float>(geometry.max_track_hits)), T(0))
                                : T(0);
    ambiguous_hit = last_hits[0] = last_hits[1] = -1;
    last_gains[0] = last_gains[1] = 1e30F;
    step = holes = total_steps = total_holes = loss_shift = 0;
    if (direction < 0) {
      record_hit(job, middle, T(seed_hit_gain), T(0), direction, is_active);
      visit_layer(job, direction, is_active, true);
    } else {
      const Crossing<T> crossing(geometry, LaneIndices<T>(navigator.surface), track);
      track.add_kink(compute_scattering(job, crossing), T(0));
    }
  }

  /// Moves to the next layer and collects its hits. Returns the lanes that continue.
  FEMTOBARN_HOST_DEVICE Mask<T> follow_step(const Job& job, float direction,
                                            const Mask<T>& is_active) {
    Mask<T> continues = move_to_next_layer(job, direction, is_active);
    if (math::any(continues)) continues = visit_layer(job, direction, continues, false);
    finish(job, direction, is_active && !continues);
    return continues;
  }

 private:
  FEMTOBARN_HOST_DEVICE void initialize_covariance(const Job& job, const LaneIndices<T>& hits,
                                                   const LaneIndices<T>& previous_hits,
                                                   const T& chord, const T& variance) {
    const T sine2 = square(track.x * track.sine - track.y * track.cosine) *
                    reciprocal(T(square(track.x) + square(track.y)));
    const Quad<T> hit = gather_quad(job.hits, hits, 1);
    const Quad<T> previous = gather_quad(job.hits, previous_hits, 1);
    const T inverse_chord = reciprocal(chord);
    auto& c = track.covariance = SymmetricMatrix<T, deviation_count>::zero();
    c(du, du) = hit.b + sine2 * hit.c;
    c(du, dpsi) = c(du, du) * inverse_chord;
    c(dpsi, dpsi) = (c(du, du) + previous.b + sine2 * previous.c) * square(inverse_chord);
    c(dv, dv) = hit.d + square(track.slope) * hit.c;
    c(dv, dtau) = c(dv, dv) * inverse_chord;
    c(dtau, dtau) =
        (c(dv, dv) + previous.d + square(track.slope) * previous.c) * square(inverse_chord);
    c(dq, dq) = variance;
    c.apply_shear(dq, dpsi, T(0.5F * chord * track.bending));
  }

  FEMTOBARN_HOST_DEVICE T compute_scattering(const Job& job, const Crossing<T>& crossing) const {
    // A poorly known momentum counts as low, down to the pass's limit.
    const T uncertainty = at_most(track.covariance(dq, dq), T(square(job.pass.inverse_min_pt)));
    return job.pass.noise_scale * noise_scale *
           compute_kink_variance(T(square(track.q_over_pt) + uncertainty),
                                 T(1 + square(track.slope)), crossing.radiation_lengths);
  }

  FEMTOBARN_STAGE Mask<T> move_to_next_layer(const Job& job, float direction, Mask<T> is_active) {
    const T length = navigator.advance(job.geometry, track, direction, is_active);
    if (!math::any(is_active)) return is_active;
    // Lanes that have ended need only q/p and its variance, which a step of length 0 must keep.
    const T q_over_pt = track.q_over_pt;
    track.propagate(job.geometry.field, length,
                    navigator.surface >= static_cast<float>(job.geometry.first_disc));
    assign_where(!is_active, track.q_over_pt, q_over_pt);
    total_steps += math::select(is_active, T(1), T(0));
    return is_active;
  }

  /// Collects the hits of the current layer, and applies its material. In the seed's layer, the
  /// track is on its first hit already. Returns the lanes that continue.
  FEMTOBARN_STAGE Mask<T> visit_layer(const Job& job, float direction, Mask<T> is_active,
                                      bool is_seed_layer) {
    const Geometry& geometry = job.geometry;

    const LaneIndices<T> surfaces(navigator.surface);
    const LaneIndices<T> segments(T(first_segment + navigator.surface));
    const Crossing<T> crossing(geometry, surfaces, track);
    const T scattering = compute_scattering(job, crossing);
    if (is_seed_layer) track.add_kink(math::select(is_active, scattering, T(0)), T(0));
    const SearchWindow<T> window(job, surfaces, segments, track, crossing);
    // No hit in a window that is full of chance hits can beat a hole.
    is_active = is_active && window.chance_hits < max_chance_hits &&
                math::abs(window.azimuth - 0.5F) < 1 && window.azimuth_width > 0;
    const BestHits<T> best = select_hits<Lanes>(job, track, candidate, segments, window, is_active);

    const Mask<T> is_crowded = best.count > max_listed_hits;
    is_active = is_active && !is_crowded;
    // In a jet, the window shows a higher density than the mean over all azimuths.
    const T density =
        at_least(window.density, T((best.count - 2 * max_hits_per_layer) * window.density_per_hit));

    // Further hits must lie on other sensors, which are at other depths.
    constexpr float min_sensor_distance = 0.1F;
    T depths[2] = {math::select(crossing.is_disc, track.z, crossing.radius), T(-1e30F)};
    Mask<T> has_hit = is_seed_layer ? is_active : Mask<T>(false);
    const T miss_score = math::select(window.is_at_edge, T(edge_score), T(hole_score));
    FEMTOBARN_NO_UNROLL
    for (int i = 0; i < max_hits_per_layer; ++i) {
      const bool is_first = i == 0 && !is_seed_layer;
      const T hit = best.select_rank(best.hit, i);
      const T first_chi2 = best.select_rank(best.chi2, i);
      Mask<T> is_taken = first_chi2 < max_hit_chi2 && (is_first ? is_active : has_hit);
      if (!math::any(is_taken)) break;
      const Residual<T> r = track.compute_residual(job, LaneIndices<T>(hit));
      const T depth = math::select(crossing.is_disc, r.position.z,
                                   square_root(T(square(r.position.x) + square(r.position.y))));

      const T gain =
          approximate_log(T((is_first ? hit_efficiency : overlap_probability) *
                            reciprocal(T(two_pi * square_root(r.determinant) * density)))) -
          (0.5F * tail_freedom + 1) * approximate_log(T(1 + (1 / tail_freedom) * r.chi2));
      is_taken = is_taken && r.chi2 < max_hit_chi2 &&
                 (is_first ? gain > miss_score
                           : gain > 0 && math::abs(depth - depths[0]) > min_sensor_distance &&
                                 math::abs(depth - depths[1]) > min_sensor_distance);
      if (!math::any(is_taken)) continue;
      track.update(r, is_taken);
      track.add_kink(math::select(is_taken, T((is_first ? 1 : 0.5F) * scattering), T(0)),
                     math::select(is_taken, r.offset, T(0)));
      if (is_first) {
        has_hit = is_taken;
        depths[0] = depth;
        assign_where(is_taken, last_hits[1], last_hits[0]);
        assign_where(is_taken, last_gains[1], last_gains[0]);
        assign_where(is_taken, last_hits[0], hit);
        assign_where(is_taken, last_gains[0], math::select(is_strip(job, hit), gain, T(1e30F)));
        assign_where(is_taken, step, T(step + 1));
        const T scale =
            noise_scale * (1 + noise_adaptation_rate * (0.5F * at_most(r.chi2, T(16)) - 1));
        assign_where(is_taken, noise_scale, at_most(at_least(scale, T(0.4F)), T(16)));
      } else {
        assign_where(is_taken, depths[1], depth);
      }
      record_hit(job, hit, gain, r.offset, direction, is_taken);
      // The first hit in each direction is part of the seed, whose score includes it.
      assign_where(is_taken && (best_score > -1e30F || Mask<T>(!is_first)), score, T(score + gain));
      if (is_seed_layer) continue;
      const Mask<T> is_best = is_taken && score > best_score;
      assign_where(is_best, best_score, score);
      assign_where(is_best, best_hit_count, hit_count);
    }

    const Mask<T> is_missed = is_active && !has_hit;
    const Mask<T> is_hole = is_missed && !window.is_at_edge;
    assign_where(is_missed, score, T(score + miss_score));
    assign_where(is_hole, step, T(step + 1));
    assign_where(is_hole, total_holes, T(total_holes + 1));
    // A strip that chance explains nearly as well may have led the track astray.

    const Mask<T> is_latest = last_gains[0] < last_gains[1] + 1;
    assign_where(
        is_hole && ambiguous_hit < 0 && at_most(last_gains[0], last_gains[1]) < max_ambiguous_gain,
        ambiguous_hit, math::select(is_latest, last_hits[0], last_hits[1]));
    holes = math::select(has_hit, T(0), math::select(is_hole, T(holes + 1), holes));
    track.add_kink(math::select(is_hole, scattering, T(0)), T(0));

    const T shift = math::select(
        has_hit || is_hole,
        T(direction * track.compute_loss_shift(geometry.loss_model, crossing.radiation_lengths)),
        T(0));
    track.q_over_pt += shift;
    loss_shift += shift * reciprocal_sqrt(T(1 + square(track.slope)));
    track.covariance(dq, dq) += noise_scale * square(relative_loss_error * shift);
    const Mask<T> is_full = is_active && hit_count > static_cast<float>(geometry.max_track_hits -
                                                                        2 * max_hits_per_layer - 1);
    // A window that is crowded only because it is wide belongs to a track that is lost anyway.
    const Mask<T> is_capped =
        is_full || (is_crowded && window.density < (max_listed_hits / 32) * window.density_per_hit);
    for_each_lane<T>(is_capped, [&](int lane) {
      mark_capped(job, segments.lanes[lane] / geometry.surface_count);
    });
    return is_active && !is_full && holes < math::select(score > persistent_score, T(3), T(2)) &&
           (has_hit || score > min_running_score);
  }

  FEMTOBARN_HOST_DEVICE void record_hit(const Job& job, const T& hit, const T& gain,
                                        const T& offset, float direction, const Mask<T>& mask) {
    const T hit_path = direction * offset;
    const T hit_step = direction * step;
    const T entry = first_entry + hit_count;
    if (Lanes::get_share(job) == 0)
      for_each_lane<T>(mask, [&](int lane) {
        get_candidate_hits(job, get_index_lane(candidate, lane))[get_index_lane(entry, lane)] = {
            get_index_lane(hit, lane), get_lane(gain, lane), get_lane(hit_path, lane),
            get_index_lane(hit_step, lane)};
      });
    assign_where(mask, hit_count, T(hit_count + 1));
  }

  /// Stores the result of one direction. The track ends at its best hit if the hits beyond that do
  /// not pay for their holes.
  FEMTOBARN_STAGE void finish(const Job& job, float direction, const Mask<T>& mask) const {
    if (!math::any(mask) || Lanes::get_share(job) != 0) return;
    // A particle may interact in any layer, but only a displaced one starts in one.
    const float end_score = direction > 0           ? interaction_score
                            : job.pass.is_displaced ? displaced_start_score
                                                    : 2 * hole_score;
    const Mask<T> is_cut = best_score + end_score > score;
    const T final_score = math::select(is_cut, T(best_score + end_score), score);
    const T gaps = math::select(is_cut, T(1), total_holes);
    const T final_count = math::select(is_cut, best_hit_count, hit_count);
    const T inverse_secant = reciprocal_sqrt(T(1 + square(track.slope)));
    const T q_over_p = track.q_over_pt * inverse_secant - loss_shift;
    const T variance = track.covariance(dq, dq) * square(inverse_secant) +
                       square(0.5F * loss_shift) + square(0.005F * q_over_p);
    for_each_lane<T>(mask, [&](int lane) {
      const int index = get_index_lane(candidate, lane);
      Candidate& result = job.candidates[index];
      result.step_count += get_index_lane(total_steps, lane);
      const float new_score =
          get_lane(best_score, lane) > -1e30F ? get_lane(final_score, lane) : -1e30F;
      const int first = get_index_lane(first_entry, lane);
      if (first == 0 || new_score > result.score) {
        result.score = new_score;
        if (direction > 0) result.is_complete = get_lane(gaps, lane) == 0 && !job.pass.is_displaced;
        result.hit_count = get_index_lane(final_count, lane);
        result.q_over_p = get_lane(q_over_p, lane);
        result.q_over_p_variance = get_lane(variance, lane);
        result.noise_scale = get_lane(noise_scale, lane);
        CandidateHit* const hits = get_candidate_hits(job, index);
        for (int i = 0; first != 0 && i < result.hit_count; ++i) hits[i] = hits[first + i];
      }
      if (direction < 0 && result.is_complete && new_score > min_running_score &&
          result.hit_count > 3)
        add_to_count(job.get_evidence(result.event).complete_candidates, 1);
      const float ambiguous = get_lane(ambiguous_hit, lane);
      if (direction > 0 && ambiguous >= 0 && result.retry_count < max_retries) {
        result.excluded_hits[result.retry_count++] = ambiguous;
      } else {
        result.state = result.score > min_running_score + interaction_score
                           ? CandidateState::competing
                           : CandidateState::rejected;
      }
    });
  }
};

}  // namespace femtobarn::tracks::finding
