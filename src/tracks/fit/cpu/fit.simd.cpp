// The helix fits on the CPU, with one track in each lane of a pack.

#include "tracks/fit/cpu/fit.hpp"

#include <vector>

#include "tracks/fit/cpu/pack_schedule.hpp"
#include "tracks/fit/cpu/pixel_pass.hpp"

namespace femtobarn::tracks::cpu {
namespace {

// Each stage is compiled once, out of line, for both float and double arrays.
template <Method FitMethod>
[[gnu::noinline, gnu::flatten]] void run_first_pass(TrackFitter<Pack>& __restrict fitter,
                                                    const PackedTracks& tracks,
                                                    const Settings& settings) {
  fitter.run_first_pass<FitMethod>(tracks, settings);
}

template <OptionalTape<Pack> Tape>
[[gnu::noinline, gnu::flatten]] void run_further_passes(TrackFitter<Pack>& __restrict fitter,
                                                        const PackedTracks& tracks,
                                                        const Settings& settings, Tape& tape) {
  fitter.run_further_passes(tracks, settings, tape);
}

[[gnu::noinline, gnu::flatten]] void finalize_row(ResultRow<Pack>& __restrict row,
                                                  const TrackFitter<Pack>& fitter,
                                                  const PackedTracks& tracks,
                                                  const Settings& settings) {
  fitter.finalize_row(row, tracks, settings);
}

/// Runs the first pass again with the information filter, and takes its result in the lanes in
/// which the pixel pass is not valid.
[[gnu::noinline]] void repeat_first_pass(PixelPassResult& result, const PackedTracks& tracks,
                                         const Settings& settings) {
  TrackFitter<Pack> fitter;
  run_first_pass<Method::broken_line>(fitter, tracks, settings);
  const Mask<Pack> mask = !result.is_regular;
  Estimate<Pack>& estimate = result.fitter.estimate;
  assign_where(mask, estimate, fitter.estimate);
  assign_where(mask, estimate.length, fitter.estimate.length);
  assign_where(mask, estimate.relative_loss, fitter.estimate.relative_loss);
  assign_mask_where(mask, estimate.input_valid, fitter.estimate.input_valid);
}

/// Fits the packs of a chunk, in groups if they take the pixel pass.
class GroupFitter {
 public:
  GroupFitter(const Settings& settings, int max_hit_count, std::int64_t track_count)
      : settings_{{settings}},
        has_pixel_pass_(settings.method == Method::broken_line && are_pixel_settings(settings)),
        tape_(settings.has_residuals ? max_hit_count : 0) {
    const int group_size = has_pixel_pass_ ? choose_group_size(max_hit_count, track_count) : 1;
    tracks_.reserve(group_size);
    for (int i = 0; i < group_size; ++i) tracks_.emplace_back(settings, max_hit_count);
    if (!has_pixel_pass_) return;
    records_ = std::make_unique_for_overwrite<PixelRecord<Pack>[]>(tracks_.size() * max_hit_count);
  }

  /// The packs to load before a call of fit_group.
  [[nodiscard]] std::span<PackedTracks> get_tracks() { return tracks_; }

  template <class Real>
  void fit_group(const Outputs<Real>& outputs, std::span<const PackIndices> packs) {
    if (has_pixel_pass_) {
      run_pixel_pass<simd::instruction_set>({tracks_.data(), packs.size()}, settings_,
                                            records_.get(), results_, rows_);
    }
    for (std::size_t i = 0; i < packs.size(); ++i) {
      PixelPassResult& result = results_[i];
      if (!has_pixel_pass_ || !result.is_complete || settings_.has_residuals) {
        complete_row(rows_[i], result, tracks_[i]);
      }
      if (!settings_.has_residuals) continue;
      store_residuals(outputs, rows_[i], tape_, packs[i], tracks_[i].hit_count);
    }
    store_rows<simd::instruction_set>(outputs, rows_, packs);
  }

 private:
  /// Returns a number of packs whose hits and intermediate results fit the level 1 cache.
  static int choose_group_size(int max_hit_count, std::int64_t track_count) {
    constexpr std::size_t cache_bytes = 32 << 10;
    const std::size_t pack_bytes = sizeof(PixelPassResult) + sizeof(ResultRow<Pack>) +
                                   max_hit_count * (9 * sizeof(Pack) + sizeof(PixelRecord<Pack>));
    const auto pack_count = static_cast<std::size_t>(track_count / lane_count);
    return std::clamp(static_cast<int>(std::min(cache_bytes / pack_bytes, pack_count)), 1,
                      max_group_size);
  }

  void complete_row(ResultRow<Pack>& row, PixelPassResult& result, const PackedTracks& tracks) {
    const Settings& settings = settings_;
    TrackFitter<Pack>& fitter = result.fitter;
    if (has_pixel_pass_) {
      if (!math::all(result.is_regular)) repeat_first_pass(result, tracks, settings);
    } else if (settings.method == Method::prefit) {
      run_first_pass<Method::prefit>(fitter, tracks, settings);
    } else if (settings.method == Method::riemann) {
      run_first_pass<Method::riemann>(fitter, tracks, settings);
    } else {
      run_first_pass<Method::broken_line>(fitter, tracks, settings);
    }
    if (settings.has_residuals) {
      run_further_passes(fitter, tracks, settings, tape_);
    } else if (!math::all(fitter.estimate.converged)) {
      NoTape no_tape;
      run_further_passes(fitter, tracks, settings, no_tape);
    }
    finalize_row(row, fitter, tracks, settings);
  }

  PixelPassResult results_[max_group_size];
  ResultRow<Pack> rows_[max_group_size];
  PixelPassSettings settings_;
  bool has_pixel_pass_;
  std::vector<PackedTracks> tracks_;
  ScratchArray<PixelRecord<Pack>> records_;
  PackedTape tape_;
};

}  // namespace

template <InstructionSet, class Real>
void fit_chunk(const Batch<Real>& batch, std::int64_t first, std::int64_t end) {
  const PackSchedule schedule(batch.inputs.offsets, first, end, nullptr);
  GroupFitter fitter(batch.settings, schedule.get_max_hit_count(), end - first);
  schedule.for_each_group(batch, fitter.get_tracks(), [&](std::span<const PackIndices> packs) {
    fitter.fit_group(batch.outputs, packs);
  });
  schedule.reject_unfittable_tracks(batch);
}

template void fit_chunk<simd::instruction_set>(const Batch<float>&, std::int64_t, std::int64_t);
template void fit_chunk<simd::instruction_set>(const Batch<double>&, std::int64_t, std::int64_t);

}  // namespace femtobarn::tracks::cpu
