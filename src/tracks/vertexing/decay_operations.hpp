#pragma once

// The row operations of the search for decays.

#include "tracks/vertexing/secondary_operations.hpp"

namespace femtobarn::tracks {

/// A pair with a track of a primary vertex must point back to that vertex within this chi2.
inline constexpr double max_primary_track_pointing_chi2 = 14;

/// A track of a decay search.
struct DecayTrack : SeedHelix {
  /// The canonical angular momentum about the beam in GeV mm, which a solenoid conserves. Those of
  /// two daughters add up to their parent's, which is 0 if it comes from the beam.
  double angular_momentum, angular_momentum_variance;
  double momentum;  ///< in GeV
};

/// Prepares the tracks of a decay search.
struct DecayTrackOperation {
  VertexContext context;
  const std::int64_t* rows;
  const std::int32_t* events;  ///< of each of `rows`
  const double* beam_spots;
  DecayTrack* tracks;

  FEMTOBARN_HOST_DEVICE void operator()(std::int64_t i) const {
    const Daughter daughter = make_daughter(context.tracks, rows[i], 0);
    const double* const beam = beam_spots + 6 * std::int64_t{events[i]};
    SeedHelix helix = SeedHelix::from_daughter(context, daughter);
    helix.limit_to_decay_region(context, daughter, beam);
    const BeamTrack track = context.tracks.move_to_beam(rows[i], {beam[0], beam[1], beam[2]});
    const double pt = 1 / math::max(math::abs(context.tracks.q_over_pt[rows[i]]), 1e-12);
    const double value = pt * track.d0 * (1 + 0.5 * track.curvature * track.d0);
    // The daughters share the beam's offset; 10% covers the error of pT and a field's variation.
    const double variance =
        square(pt) * (track.covariance.uu + 2 * square(math::max(beam[3], beam[4]))) +
        square(0.1 * value);
    tracks[i] = {helix, value, context.axes[2].z == 1 ? variance : HUGE_VAL,
                 1 / math::max(math::abs(daughter.state.q_over_p), 1e-12)};
  }
};

/// One track, and up to 64 consecutive partners; all as indices of DecayTrackOperation::rows.
struct PairTask {
  std::int64_t track, first_partner;
  std::int32_t partner_count;
  std::int32_t event;
  bool has_primary_partners;
};

/// Sets a bit for each partner with which a task's track may have a good vertex.
struct CrossingFilterOperation {
  const DecayTrack* tracks;
  const PairTask* tasks;
  double max_pull;
  double daughter_mass2;  ///< the square of the lighter daughter's mass
  double max_mass2;       ///< the limit of the pair's squared mass, with a margin for the fit
  std::uint64_t* masks;

  FEMTOBARN_HOST_DEVICE void operator()(std::int64_t row) const {
    const PairTask task = tasks[row];
    const DecayTrack track = tracks[task.track];
    std::uint64_t mask = 0;
    for (int i = 0; i < task.partner_count; ++i) {
      const DecayTrack& partner = tracks[task.first_partner + i];
      if (task.has_primary_partners &&
          square(track.angular_momentum + partner.angular_momentum) >
              max_primary_track_pointing_chi2 *
                  (track.angular_momentum_variance + partner.angular_momentum_variance)) {
        continue;
      }
      const CircleCrossings crossings(track.helix, partner.helix);
      FEMTOBARN_NO_UNROLL
      for (int j = 0; j < crossings.count; ++j) {
        if (is_clearly_apart(track, partner, crossings, j, max_pull)) continue;
        const CrossingPoint point = evaluate_crossing(track, partner, crossings, j);
        const double min_mass2 =
            4 * daughter_mass2 + 2 * track.momentum * partner.momentum * (1 - point.cos_opening);
        if (point.min_pull < max_pull && !point.is_outside_region && min_mass2 < max_mass2)
          mask |= std::uint64_t{1} << i;
      }
    }
    masks[row] = mask;
  }
};

/// The tracks of a decay candidate.
struct DecayPair {
  std::int64_t positive, negative;
  std::int32_t event;
  std::int64_t primary;  ///< the vertex to which one of the tracks is assigned, or -1
};

/// Fits decay candidates. It either applies the cuts, or writes the rows of the result.
struct DecayOperation {
  VertexContext context;
  const DecayPair* pairs;
  EventPrimaries primaries;  ///< of the whole batch
  const std::int64_t* primary_offsets;
  double masses[2];
  MassAssignment assignment;
  double max_chi2, min_significance, max_pointing_chi2;
  double mass_range[2];

  bool* is_accepted = nullptr;  ///< null to write the following
  SecondaryColumns columns{};
  std::int64_t* primary = nullptr;
  double *pointing_chi2 = nullptr, *significance = nullptr;
  double *decay_length = nullptr, *decay_length_error = nullptr;

  FEMTOBARN_HOST_DEVICE void operator()(std::int64_t row) const {
    const DecayPair pair = pairs[row];
    Daughter daughters[] = {make_daughter(context.tracks, pair.positive, masses[0]),
                            make_daughter(context.tracks, pair.negative, masses[1])};
    const bool is_positive_faster =
        math::abs(daughters[0].state.q_over_p) <= math::abs(daughters[1].state.q_over_p);
    if (assignment == MassAssignment::momentum && is_positive_faster != (masses[0] >= masses[1])) {
      daughters[0].mass = masses[1];
      daughters[1].mass = masses[0];
    }
    const EventPrimaries event{
        primaries.positions, primaries.covariances,
        pair.primary >= 0 ? pair.primary : primary_offsets[pair.event],
        pair.primary >= 0 ? pair.primary + 1 : primary_offsets[pair.event + 1],
        primaries.beam_spot + 6 * pair.event};
    const VertexSolution decay = fit_two_tracks(context, daughters, false, &event);
    if (is_accepted != nullptr) {
      is_accepted[row] = decay.status == VertexStatus::ok && decay.chi2 <= max_chi2 &&
                         decay.mass >= mass_range[0] && decay.mass <= mass_range[1];
      if (!is_accepted[row]) return;
    }
    const Pointing origin = find_origin(event, decay);
    const Vector3<double> flight = decay.position - origin.position;
    const double separation = compute_significance(pair, origin, decay.chi2);
    if (is_accepted != nullptr) {
      is_accepted[row] = separation >= min_significance && origin.chi2 <= max_pointing_chi2 &&
                         flight.x * decay.momentum.x + flight.y * decay.momentum.y > 0 &&
                         (pair.primary < 0 || origin.chi2 < max_primary_track_pointing_chi2);
      return;
    }
    store_vertex(columns, row, 2 * row, decay, {daughters, 2});
    const double length2 = dot(flight, flight) + 1e-30;
    primary[row] = origin.primary;
    pointing_chi2[row] = origin.chi2;
    decay_length[row] = math::sqrt(length2);
    decay_length_error[row] =
        math::sqrt(dot(flight, decay.covariance * flight + origin.covariance * flight) / length2);
    significance[row] = separation;
  }

 private:
  /// See Decays::significance. Unlike a distance over its error, this ratio of likelihoods holds
  /// for tangent tracks, and no pile-up vertex can fake it.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE double compute_significance(const DecayPair& pair,
                                                                  const Pointing& origin,
                                                                  double vertex_chi2) const {
    const Symmetric3<double>& c = origin.covariance;
    BeamTrack::ConstrainedZ tracks[2];
    FEMTOBARN_NO_UNROLL
    for (int i = 0; i < 2; ++i) {
      tracks[i] =
          context.tracks.move_to_beam(i == 0 ? pair.positive : pair.negative, origin.position)
              .constrain_to_beam({c.xx, c.xy, c.yy});
    }
    const double line_chi2 =
        tracks[0].d0_chi2 + tracks[1].d0_chi2 +
        square(tracks[0].z - tracks[1].z) / (tracks[0].variance + tracks[1].variance);
    return math::sqrt(math::max(line_chi2 - vertex_chi2, 0.0));
  }
};

}  // namespace femtobarn::tracks
