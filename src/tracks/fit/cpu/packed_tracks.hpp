#pragma once

// The input, the tape and the results of a pack: one track in each SIMD lane, all with equal hit
// counts.

#include <algorithm>
#include <memory>
#include <span>

#include "tracks/fit/cpu/deferred_cost.hpp"
#include "tracks/fit/cpu/transpose.hpp"
#include "tracks/fit/track_fitter.hpp"

namespace femtobarn::tracks::cpu {

/// The rows of a pack's tracks in a batch. Unused lanes repeat the last track.
struct PackIndices {
  LaneIndices tracks, first_hits;
  bool is_contiguous;  ///< whether `tracks` are consecutive
};

/// The largest number of packs that are fitted together.
inline constexpr int max_group_size = 4;

/// Uninitialised scratch memory.
template <class T>
using ScratchArray = std::unique_ptr<T[]>;

/// The GeneralTrackInput of a pack.
class PackedTracks {
 public:
  using Cost = DeferredCost<Pack>;

  int hit_count = 0;

  PackedTracks(const Settings& settings, int max_hit_count)
      : field_(settings.field), momentum_(settings.momentum), mass_(settings.mass) {
    const std::size_t count = max_hit_count;
    values_ = std::make_unique_for_overwrite<Pack[]>(17 * count);
    segments_ =
        std::make_unique_for_overwrite<Cost::Segment[]>(Cost::count_segments(max_hit_count));
    positions_ = values_.get();
    covariances_ = positions_ + 3 * count;
    thicknesses_ = covariances_ + 6 * count;
    normals_ = thicknesses_ + count;
    strips_ = normals_ + 3 * count;
    drift_radii_ = strips_ + 3 * count;
    std::fill_n(thicknesses_, count, Pack(settings.thickness));
    std::ranges::copy(settings.reference, reference_);
  }

  template <class Real>
  [[gnu::always_inline]] void load_hits(const Inputs<Real>& inputs, const PackIndices& pack) {
    gather_rows(positions_, inputs.position, pack.first_hits, 3, 3 * hit_count);
    if (inputs.covariance == nullptr) return;
    gather_rows(covariances_, inputs.covariance, pack.first_hits, 6, 6 * hit_count);
  }

  /// Whether `inputs` has an array for load_options.
  template <class Real>
  static bool has_options(const Inputs<Real>& inputs) {
    return inputs.strips || inputs.normals || inputs.thickness || inputs.drift_radius ||
           inputs.field || inputs.momentum || inputs.mass || inputs.reference;
  }

  template <class Real>
  [[gnu::noinline]] void load_options(const Inputs<Real>& inputs, const PackIndices& pack) {
    const auto load_per_hit = [&](Pack* target, const Real* source, int width) {
      if (source != nullptr) load_rows(target, source, pack.first_hits, width, width * hit_count);
    };
    const auto load_per_track = [&](Pack* target, const Real* source, int width) {
      if (source != nullptr) load_rows(target, source, pack.tracks, width, width);
    };
    load_per_hit(strips_, inputs.strips, 3);
    load_per_hit(normals_, inputs.normals, 3);
    load_per_hit(thicknesses_, inputs.thickness, 1);
    load_per_hit(drift_radii_, inputs.drift_radius, 1);
    load_per_track(&field_, inputs.field, 1);
    load_per_track(&momentum_, inputs.momentum, 1);
    load_per_track(&mass_, inputs.mass, 1);
    load_per_track(reference_, inputs.reference, 3);
  }

  [[nodiscard]] Cost make_cost() const { return Cost(segments_.get()); }

  [[nodiscard]] Vector3<Pack> position(std::ptrdiff_t i) const {
    return load_vector(positions_ + 3 * i);
  }
  [[nodiscard]] Vector3<Pack> strip(std::ptrdiff_t i) const { return load_vector(strips_ + 3 * i); }
  [[nodiscard]] Vector3<Pack> normal(std::ptrdiff_t i) const {
    return load_vector(normals_ + 3 * i);
  }
  [[nodiscard]] Symmetric3<Pack> covariance(std::ptrdiff_t i) const {
    const Pack* c = covariances_ + 6 * i;
    return {c[0], c[1], c[2], c[3], c[4], c[5]};
  }
  [[nodiscard]] Pack thickness(int i) const { return thicknesses_[i]; }
  [[nodiscard]] Pack drift_radius(int i) const { return drift_radii_[i]; }
  [[nodiscard]] Pack field() const { return field_; }
  [[nodiscard]] Pack momentum() const { return momentum_; }
  [[nodiscard]] Pack mass() const { return mass_; }
  [[nodiscard]] Vector3<Pack> reference() const { return load_vector(reference_); }

 private:
  template <class Real>
  [[gnu::noinline]] static void load_rows(Pack* target, const Real* source,
                                          const LaneIndices& indices, int width, int count) {
    gather_rows(target, source, indices, width, count);
  }

  static Vector3<Pack> load_vector(const Pack* v) { return {v[0], v[1], v[2]}; }

  ScratchArray<Pack> values_;
  ScratchArray<Cost::Segment> segments_;
  Pack *positions_, *covariances_, *thicknesses_, *normals_, *strips_, *drift_radii_;
  Pack field_, momentum_, mass_;
  Pack reference_[3];
};

/// The FilterTape of a pack.
class PackedTape {
 public:
  explicit PackedTape(int max_hit_count) {
    if (max_hit_count == 0) return;
    values_ = std::make_unique_for_overwrite<Pack[]>(record::get_index(max_hit_count, 0));
  }

  Pack& operator()(int hit_index, int field) {
    return values_[record::get_index(hit_index, field)];
  }

 private:
  ScratchArray<Pack> values_;
};

/// Stores a row for each of 1 to max_group_size `packs`.
template <InstructionSet, class Real>
void store_rows(const Outputs<Real>& outputs, const ResultRow<Pack>* rows,
                std::span<const PackIndices> packs);

/// Stores the per-hit columns of a pack whose result is `row`.
template <class Real>
[[gnu::noinline]] void store_residuals(const Outputs<Real>& outputs, const ResultRow<Pack>& row,
                                       PackedTape& tape, const PackIndices& pack, int hit_count) {
  const auto is_ok = row.status == encode_enum(Status::ok);
  for (std::ptrdiff_t i = 0; i < hit_count; ++i) {
    store_hit_columns<Pack>(outputs, tape, static_cast<int>(i), is_ok,
                            [&](auto* column, int width, int component, const Pack& value) {
                              scatter_lanes(column + width * i + component, value, pack.first_hits,
                                            width);
                            });
  }
}

}  // namespace femtobarn::tracks::cpu
