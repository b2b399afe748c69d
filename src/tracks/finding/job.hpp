#pragma once

// The data of a search, as plain structures for the host and for a GPU. Lengths are in mm, and
// azimuths in turns from 0 to 1. An index that passes through SIMD lanes is stored as a float,
// which is exact below 2^24.

#include <cstdint>

#include "femtobarn/tracks/finding.hpp"
#include "tracks/finding/constants.hpp"
#include "tracks/model/loss_model.hpp"
#include "tracks/propagation/field.hpp"

namespace femtobarn::tracks::finding {

/// The bins of a surface's coordinate, which is z on a cylinder and r on a disc.
inline constexpr int bin_count = 32;

inline constexpr float two_pi = 6.2831853F;

/// A layer. Surfaces are ordered as: a sentinel, the cylinders by radius, a sentinel, the discs by
/// z, and a sentinel. A sentinel's position is NaN.
struct alignas(16) Surface {
  float position, lower, upper, half_depth;
  float thickness;  ///< in radiation lengths
  float is_disc;    ///< 0 or 1
  float bin_origin, bins_per_mm;
};

struct SurfaceBin {
  float inverse_area;
  float bending;           ///< |curvature| times pT for a track from the beam, in GeV/mm
  float field_variation;   ///< the relative uncertainty of `bending` along that track
  float transverse_field;  ///< the component that changes the slope, relative to the bending one
  float thickness;         ///< in radiation lengths
  float highland_factor;   ///< (theta_0 p beta)^2 at normal incidence, in GeV^2
};

/// A surface that neighbours a bin on the lines whose dz/dr is within a range.
struct Partner {
  int surface;
  float min_slope, max_slope;
};

/// The surfaces that are paired with one bin: `inner_count` inner ones, and then the outer ones.
struct PartnerRange {
  int begin;
  std::int16_t inner_count, count;
};

struct LayerId {
  std::int64_t id;
  int surface;
};

/// What is constant during a call.
struct Geometry {
  const Surface* surfaces;
  const SurfaceBin* bins;    ///< bin_count for each surface
  const int* layer_indices;  ///< each surface's index in Detector::layers
  const LayerId* ids;        ///< ascending
  int surface_count, layer_count;
  int first_disc;  ///< the index of the surface after the second sentinel
  float max_radius, max_z;
  float beam_x, beam_y, beam_z, beam_offset;
  int min_hits;
  int max_track_hits;  ///< the entries of one candidate
  FieldView field;
  LossModel loss_model;
};

struct PassSettings {
  int index;
  float inverse_min_pt;
  float d0_sigma;      ///< including the beam's width
  float z_range;       ///< the half length of the beam region
  float z_spread;      ///< its growth for displaced tracks, over cosh(eta)
  bool is_displaced;   ///< whether tracks may start beyond the first layer
  float max_doublets;  ///< expected for one middle hit, beyond which windows shrink; 0 if they
                       ///< never do
  int seeds_per_hit;
  float min_score, min_seed_score, min_lone_seed_score;
  float noise_scale;                   ///< the initial factor on the scattering variance
  const PartnerRange* partner_ranges;  ///< bin_count for each surface
  const Partner* partners;
  int partner_count;
};

/// A hit, in four groups of four numbers that are loaded together.
struct alignas(64) Hit {
  float x, y, z;
  float density;  ///< of free hits nearby, in 1/mm^2; negative on a disc

  float radius;  ///< from the beam; NaN for a hit that is too coarse for a seed
  float azimuthal_variance, radial_variance, z_variance;

  float xx, xy, yy, xz;

  float yz, zz;
  float azimuth;
  int bin;  ///< segment * bin_count + the bin of `coordinate`
};

struct alignas(16) StripVector {
  float x, y, z, unused;
};

/// The hits of one surface in one event. They are sorted into as many cells of azimuth as there are
/// hits, so the cells have the same range of indices as the hits.
struct Segment {
  int begin, size;
  float azimuthal_variance, coordinate_variance, half_depth;  ///< the maxima over its hits
};

struct alignas(16) Seed {
  float inner, middle, outer;  ///< hit indices
  float score;
  float curvature, curvature_variance;
  int level;  ///< the seeds in the longest chain from this one outwards; 0 once it is followed
  std::uint32_t links;  ///< a bit for each seed of the outer hit that continues this one
};

enum class CandidateState : std::uint8_t {
  rejected,
  pending,  ///< to be followed outwards
  competing,
  accepted
};

/// How often a candidate is followed outwards again, each time without one more ambiguous strip.
inline constexpr int max_retries = 6;

struct Candidate {
  int seed, event;
  int hit_count;
  float score;
  float q_over_p, q_over_p_variance, noise_scale;  ///< from the outward filter, at the seed
  std::uint64_t bid;
  int step_count;
  CandidateState state;
  bool is_complete;  ///< whether a prompt candidate has no hole from its seed to its last layer
  std::uint8_t retry_count;
  float excluded_hits[max_retries];  ///< -1 where unused
};

struct alignas(16) CandidateHit {
  int hit;     ///< -1 once another track has taken it
  float gain;  ///< what it added to the score
  float path;  ///< the transverse arc length within its layer, in the direction of flight
  int step;    ///< the layers crossed from that hit, negative inwards
};

/// The track that a hit is on. A track is identified by its first hit.
struct Assignment {
  int first_hit;  ///< or free_hit or ignored_hit
  int rank;       ///< in the order of flight
};
inline constexpr int free_hit = -1;
inline constexpr int ignored_hit = -2;

struct TrackRecord {
  int first_element;  ///< in the group's list of hits; the hit count until the tracks are numbered
  float score;
  std::int16_t holes, pass_index;
};

/// What one pass has shown about the fraction of an event's free hits that are on its tracks.
struct PassEvidence {
  std::int64_t middle_hits, complete_candidates;
};

struct EventCounters {
  int is_capped;
  int ignored_hits, outside_hits, bad_covariances, non_finite_hits;
  int coarse_hits;        ///< that can be part of no seed
  int unknown_layer_row;  ///< 1 + the last row whose layer id the detector lacks
};

/// The hits of a call, or of a group of its events.
struct InputColumns {
  const void *position, *covariance, *strips;
  const std::int64_t* layer;
  bool is_double;

  template <class T = float>
  FEMTOBARN_HOST_DEVICE T load(const void* column, std::int64_t index) const {
    return is_double ? static_cast<T>(static_cast<const double*>(column)[index])
                     : static_cast<T>(static_cast<const float*>(column)[index]);
  }
};

/// The arrays of a group of events. A hit index refers to the sorted hits, and a free index to
/// those that were free at the start of the pass.
struct Job {
  Geometry geometry;
  PassSettings pass;
  InputColumns input;
  int row_count, event_count, pass_count;
  int hit_count, free_count, seed_count, candidate_count;

  const int* event_offsets;
  int* has_strips;  ///< whether any hit of the group is a strip
  EventCounters* event_counters;
  PassCounts* pass_counts;  ///< pass_count for each event
  PassEvidence* evidence;   ///< pass_count for each event
  Segment* segments;        ///< surface_count for each event
  int* bin_sizes;           ///< the free hits in each bin of each segment

  float* bin_openings;  ///< for each of those bins; see SeedLimits
  float* half_widths;   ///< of azimuth, for each partner of each event

  int *row_bins, *row_cells, *row_slots;  ///< for each row of the input
  int* cell_begin;                        ///< the first hit of each cell
  int* cell_rows;                         ///< the rows, cell by cell

  Hit* hits;
  StripVector* strips;  ///< null without strips; no result for another hit depends on that
  int* hit_rows;
  Assignment* assignments;
  TrackRecord* tracks;  ///< at the index of each track's first hit
  bool* is_capped;  ///< whether the search around a middle hit was stopped, which is not repeated
  std::uint64_t* bids;  ///< the highest bid for each hit

  int* free_index;                                ///< for each hit: the free hits before it
  int* free_cell_begin;                           ///< the first free hit of each cell
  float *free_x, *free_y, *free_z, *free_radius;  ///< relative to the beam
  float* free_coordinate;                         ///< NaN once the hit is taken
  float* free_hits;                               ///< the hit index
  int* free_bins;                                 ///< see Hit::bin
  int* seed_begin;                                ///< the first seed of each free middle hit

  Seed* seed_slots;  ///< seeds_per_hit for each free hit
  Seed* seeds;
  int* seed_flags;
  Candidate* candidates;
  CandidateHit* candidate_hits;  ///< `candidate_stride` for each candidate
  int threads_per_candidate;     ///< on a GPU; a power of two, up to 32
  int candidate_stride;  ///< max_track_hits, and as many again for a retry if there are strips

  FEMTOBARN_HOST_DEVICE int get_event(int hit) const {
    return hits[hit].bin / (bin_count * geometry.surface_count);
  }
  FEMTOBARN_HOST_DEVICE PassCounts& get_counts(int event) const {
    return pass_counts[event * pass_count + pass.index];
  }
  FEMTOBARN_HOST_DEVICE PassEvidence& get_evidence(int event) const {
    return evidence[event * pass_count + pass.index];
  }
  FEMTOBARN_HOST_DEVICE bool is_free(int hit) const {
    return assignments[hit].first_hit == free_hit;
  }
};

}  // namespace femtobarn::tracks::finding
