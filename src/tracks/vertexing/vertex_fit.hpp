#pragma once

// The choice of start values for a vertex fit, and between its solutions.

#include "tracks/vertexing/crossings.hpp"
#include "tracks/vertexing/pointing.hpp"

namespace femtobarn::tracks {

/// A crossing with a larger CrossingPoint::min_pull cannot be a good vertex.
inline constexpr double max_crossing_pull = 6;

/// The start values for two tracks, the more promising one first.
struct CrossingList {
  CrossingPoint points[2];
  int count;
  bool is_tangent;  ///< whether the circles miss, or cross at so small an angle that they may
                    ///< coincide
};

/// Finds the crossings of two daughters at their anchors. With a `beam_spot`, which may be null,
/// only those in the decay region count.
FEMTOBARN_HOST_DEVICE_OUT_OF_LINE CrossingList find_crossing_points(const VertexContext& context,
                                                                    const Daughter& first,
                                                                    const Daughter& second,
                                                                    const double* beam_spot) {
  SeedHelix helices[2];
  FEMTOBARN_NO_UNROLL
  for (int i = 0; i < 2; ++i) {
    const Daughter& daughter = i == 0 ? first : second;
    helices[i] = SeedHelix::from_daughter(context, daughter);
    if (beam_spot != nullptr) helices[i].limit_to_decay_region(context, daughter, beam_spot);
  }
  const CircleCrossings crossings(helices[0].helix, helices[1].helix);
  CrossingList list{{}, 0, crossings.sine < min_crossing_sine};
  FEMTOBARN_NO_UNROLL
  for (int i = 0; i < crossings.count; ++i) {
    if (i > 0 && math::abs(crossings.w[i]) >= 1e9) break;  // straight lines cross once
    CrossingPoint point = evaluate_crossing(helices[0], helices[1], crossings, i);
    if (point.is_outside_region) continue;
    const Vector3<double> p = point.position;
    point.position = p.x * context.axes[0] + p.y * context.axes[1] + p.z * context.axes[2];
    const bool is_first = list.count == 0 || point.min_pull < list.points[0].min_pull;
    list.points[1] = is_first ? list.points[0] : point;
    if (is_first) list.points[0] = point;
    ++list.count;
  }
  return list;
}

/// Returns -2 ln of the odds of a solution: its chi2, and penalties for lying beyond a first hit,
/// for a momentum towards the reference point, and for not pointing back to one of `primaries`.
FEMTOBARN_HOST_DEVICE double score_solution(const VertexSolution& solution,
                                            const Vector3<double>& reference,
                                            const EventPrimaries* primaries) {
  constexpr double max_penalty = 9;
  const Vector3<double> outwards{solution.momentum.x, solution.momentum.y, 0};
  const double flight = dot(solution.position - reference, outwards);
  const double variance = dot(outwards, solution.covariance * outwards) + dot(outwards, outwards);
  return solution.chi2 + solution.overshoot_chi2 +
         (flight < 0 ? math::min(square(flight) / variance, max_penalty) : 0) +
         (primaries == nullptr ? 0
                               : math::min(find_origin(*primaries, solution).chi2, max_penalty));
}

/// Fits two daughters, which are at their anchors, from each promising crossing. They end at the
/// better solution. `primaries` may be null.
FEMTOBARN_HOST_DEVICE_OUT_OF_LINE VertexSolution fit_two_tracks(const VertexContext& context,
                                                                Daughter (&daughters)[2],
                                                                bool is_adaptive,
                                                                const EventPrimaries* primaries) {
  const auto [points, point_count, is_tangent] = find_crossing_points(
      context, daughters[0], daughters[1], primaries == nullptr ? nullptr : primaries->beam_spot);
  const Daughter anchors[] = {daughters[0], daughters[1]};
  const Vector3<double> reference = context.tracks.get_reference(anchors[0].row);
  const bool has_rival = is_tangent || (point_count == 2 && points[1].min_pull < max_crossing_pull);
  VertexSolution best;
  double best_score = HUGE_VAL;
  double other_score = HUGE_VAL;
  Vector3<double> other_position{};
  Vector3<double> other_momentum{};
  // The last start value is for circles that almost coincide, whose crossings mean nothing.
  FEMTOBARN_NO_UNROLL
  for (int i = 0; i <= point_count; ++i) {
    const bool is_fallback = i == point_count;
    const bool is_promising = points[is_fallback ? 0 : i].min_pull < max_crossing_pull;
    if (best.has_values() && (!is_promising || (is_fallback && best.chi2 < 25))) continue;
    if (is_fallback && !is_tangent && (primaries != nullptr || best.has_values())) continue;
    Daughter trial[] = {anchors[0], anchors[1]};
    const VertexSolution solution =
        solve_vertex(context, {trial, 2},
                     is_fallback ? 0.5 * (anchors[0].state.position + anchors[1].state.position)
                                 : points[i].position,
                     is_adaptive);
    if (!solution.has_values()) {
      if (i == 0) best.status = solution.status;
      continue;
    }
    const double score = score_solution(solution, reference, has_rival ? primaries : nullptr);
    const VertexSolution& loser = score < best_score ? best : solution;
    if (loser.has_values() && math::max(score, best_score) < other_score) {
      other_score = math::max(score, best_score);
      other_position = loser.position;
      other_momentum = loser.momentum;
    }
    if (!(score < best_score)) continue;
    best = solution;
    best_score = score;
    daughters[0] = trial[0];
    daughters[1] = trial[1];
  }
  if (other_score == HUGE_VAL) return best;

  const Vector3<double> shift = other_position - best.position;
  const Vector3<double> turn = other_momentum - best.momentum;
  if (square(dot(shift, shift)) < 0.01 * dot(shift, best.covariance * shift) + 1e-12) return best;
  const double probability = best.ambiguity = 1 / (1 + math::exp(0.5 * (other_score - best_score)));
  if (probability > 0.02) {
    best.covariance.add_outer_product(probability * shift, shift);
    best.momentum_covariance.add_outer_product(probability * turn, turn);
    best.momentum_position_covariance.add_outer_product(probability * turn, shift);
  }
  return best;
}

/// Fits three or more daughters, which are at their anchors. The start value is the crossing of a
/// pair that most tracks agree with, so that outliers cannot choose it.
FEMTOBARN_HOST_DEVICE_OUT_OF_LINE VertexSolution fit_many_tracks(const VertexContext& context,
                                                                 const DaughterList& list,
                                                                 bool is_adaptive) {
  constexpr int max_pairs = 12;
  constexpr int max_voters = 24;
  const auto pick = [&](int index, int sample_size) -> const Daughter& {
    int row = index * list.count / sample_size;
    while (list.daughters[row % list.count].weight < 0) ++row;
    return list.daughters[row % list.count];
  };
  const int pair_count = math::min(list.count, max_pairs);
  const int voter_count = math::min(list.count, max_voters);
  Vector3<double> seed = pick(0, 1).state.position;
  double best_cost = HUGE_VAL;
  // Four tracks have six pairs; a cycle through them has only four, so small lists take two.
  const int trial_count = (pair_count > 3 && pair_count <= max_pairs / 2 ? 2 : 1) * pair_count;
  FEMTOBARN_NO_UNROLL
  for (int i = 0; i < trial_count; ++i) {
    const auto [points, point_count, is_tangent] = find_crossing_points(
        context, pick(i, pair_count), pick(i + 1 + i / pair_count, pair_count), nullptr);
    for (int j = 0; j < point_count; ++j) {
      if (j > 0 && points[j].min_pull > max_crossing_pull) continue;
      double cost = 0;
      for (int voter = 0; voter < voter_count && cost < best_cost; ++voter) {
        Daughter moved = pick(voter, voter_count);
        move_along_helix(moved, points[j].position);
        // The determinant keeps a distant point, where the errors are large, from winning.
        const DaughterMeasurement m(moved, points[j].position);
        const TrackCovariance<double>& c = moved.covariance;
        cost += 2 * math::log(1 + m.chi2) +
                0.5 * math::log(1 + 1e8 * c(state::u, state::u) * c(state::v, state::v));
      }
      if (cost < best_cost) seed = points[j].position;
      best_cost = cost < best_cost ? cost : best_cost;
    }
  }
  return solve_vertex(context, list, seed, is_adaptive);
}

/// Returns the track `row` at its anchor.
FEMTOBARN_HOST_DEVICE Daughter make_daughter(const TrackColumns& tracks, std::int64_t row,
                                             double mass) {
  Daughter daughter;
  daughter.row = row;
  daughter.mass = mass;
  daughter.weight = 1;
  load_anchor(tracks, daughter);
  return daughter;
}

}  // namespace femtobarn::tracks
