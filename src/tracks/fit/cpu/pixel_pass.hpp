#pragma once

#include <span>

#include "tracks/fit/cpu/packed_tracks.hpp"
#include "tracks/fit/pixel_pass.hpp"

namespace femtobarn::tracks::cpu {

/// PixelSettings in which the energy loss is a run-time option, so that one compilation serves.
struct PixelPassSettings : PixelSettings<true> {
  using Settings::has_energy_loss;
};

struct PixelPassResult {
  TrackFitter<Pack> fitter;  ///< set only if the row is not complete, or residuals are requested
  Mask<Pack> is_regular;     ///< the lanes in which `fitter` is valid
  bool is_complete;          ///< whether the row is final in all lanes
};

/// Runs a PixelPass on 1 to max_group_size packs of equal hit count. `records` has an element for
/// each hit of each pack, and `results` and `rows` one for each pack.
template <InstructionSet>
[[gnu::flatten]] void run_pixel_pass(std::span<const PackedTracks> tracks,
                                     const PixelPassSettings& settings, PixelRecord<Pack>* records,
                                     PixelPassResult* results, ResultRow<Pack>* rows);

}  // namespace femtobarn::tracks::cpu
