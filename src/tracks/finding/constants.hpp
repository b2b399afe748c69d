#pragma once

// The statistical constants of track finding. None has a dimension, so none depends on the
// detector. A score is the natural logarithm of the odds of a track against chance hits.

namespace femtobarn::tracks::finding {

// Seeds

inline constexpr float max_sine = 0.95F;  ///< of the angle between a doublet and the radius
inline constexpr float max_relative_seed_error = 0.02F;  ///< a hit's error over its radius
inline constexpr float seed_window_sigmas = 3.5F;
inline constexpr float max_triplet_chi2 = 13;
/// The prior fraction of the free hits that lie on a track of the current pass.
inline constexpr float track_fraction = 0.1F;
/// The least score of a seed that is part of a chain, and of one that is not.
inline constexpr float min_seed_score = -12;
inline constexpr float min_lone_seed_score = -4;
/// The same for passes whose windows shrink with the density, and for those without a beam.
inline constexpr float min_limited_seed_score = -7;
inline constexpr float min_unconstrained_lone_seed_score = 2;
/// The default of FindingPass::max_doublets for displaced tracks.
inline constexpr float default_max_doublets = 60;

// Following

inline constexpr float hit_efficiency = 0.97F;
inline constexpr float overlap_probability = 0.3F;  ///< of a further hit in the same layer
inline constexpr float hole_score = -3.5F;          ///< ln(1 - hit_efficiency)
inline constexpr float edge_score = -0.5F;          ///< of a missing hit at a layer's edge
inline constexpr float interaction_score = -2;      ///< of a track that ends before the last layer
inline constexpr float displaced_start_score = 0;   ///< of one that starts beyond the first layer
/// A prompt track without holes gains the log odds that a middle hit of its pass and event is on
/// such a track, relative to `neutral_track_odds`, up to `max_prior_gain`.
inline constexpr float neutral_track_odds = 0.03F;
inline constexpr float max_prior_gain = 4.5F;
inline constexpr float seed_hit_gain = 5;     ///< the nominal share of a seed's middle hit
inline constexpr float lost_hit_penalty = 3;  ///< for a hit that a better track has taken
/// A candidate below this score ends at its next hole.
inline constexpr float min_running_score = -7;
/// A candidate ends at its second consecutive hole, or at its third if it is above this score.
inline constexpr float persistent_score = 15;
/// The chi2 that the lack of a partner on another sensor of its layer costs a strip.
inline constexpr float unpaired_strip_chi2 = 9;
/// A strip that adds less than this is excluded in a retry if a hole follows it.
inline constexpr float max_ambiguous_gain = 4;

inline constexpr float following_window_sigmas = 5;
inline constexpr float max_hit_chi2 = 40;
/// The degrees of freedom of Student's distribution, which models the tails of the residuals.
inline constexpr float tail_freedom = 6;
/// No hit beats a hole if the core of its window has more chance hits than this.
inline constexpr float max_chance_hits = 8;
/// The weight of one hit's chi2 in the running estimate of a track's scattering.
inline constexpr float noise_adaptation_rate = 0.1F;
/// The factor on the scattering variance of displaced particles, many of which are protons.
inline constexpr float displaced_noise_scale = 1.5F;
inline constexpr float relative_loss_error = 0.7F;

// Limits of the work, beyond which an event is marked as capped

inline constexpr int max_cell_size = 1 << 12;      ///< sorting a cell takes quadratic time
inline constexpr int max_doublet_pairs = 1 << 22;  ///< of one middle hit
inline constexpr int max_triplet_tests = 1 << 14;  ///< of one middle hit
inline constexpr int max_window_hits = 1 << 15;    ///< in the azimuths of one window
inline constexpr int max_listed_hits = 1 << 9;     ///< within one window
inline constexpr int max_bidding_rounds = 1 << 10;
/// Triplets of one middle hit with a positive score. So many cannot be told apart.
inline constexpr int max_likely_triplets = 256;

}  // namespace femtobarn::tracks::finding
