#pragma once

#include "tracks/fit/cuda/global_memory.cuh"
#include "tracks/fit/pixel_pass.hpp"

namespace femtobarn::tracks::gpu {

/// Runs a PixelPass hit by hit, so that its records stay in registers. Returns whether `fitter` is
/// valid.
template <class Real, FitSettings SettingsType>
__device__ __forceinline__ bool run_pixel_pass(TrackFitter<double>& fitter,
                                               const GlobalTrack<Real>& track,
                                               const SettingsType& settings) {
  using Record = PixelRecord<double>;
  PixelPass<double, GlobalTrack<Real>, SettingsType> pass;
  pass.select_hits(track);
  pass.find_circle(track);
  pass.find_slope();
  pass.make_trajectory(track, settings);

  const int last_index = track.hit_count - 1;
  __builtin_assume(last_index >= min_hits - 1);
  Record last;
  track.prefetch_before(last_index);
  pass.locate_hit(track, last_index, last);
  pass.start_steps(track, last);
  pass.project_errors(track, settings, last_index, last);
  const auto make_record = [&](int i, const Record& outer) {
    Record record;
    track.prefetch_before(i);
    pass.locate_hit(track, i, record);
    pass.compute_step(track, i, record, outer);
    pass.project_errors(track, settings, i, record);
    pass.compute_path(track, i, record);
    pass.cross_layer(settings, record, outer);
    return record;
  };
  const Record second = make_record(last_index - 1, last);
  Record outer = make_record(last_index - 2, second);
  pass.start_filter(outer, second, last);
#pragma unroll 1
  for (int i = last_index - 3; i >= 0; --i) {
    const Record record = make_record(i, outer);
    pass.advance_filter(record, outer);
    pass.advance_circle(record, outer);
    outer = record;
  }
  pass.apply_result(track, outer);
  pass.locate_perigee(track, settings);
  return pass.fill_fitter(fitter, track, settings, outer);
}

}  // namespace femtobarn::tracks::gpu
