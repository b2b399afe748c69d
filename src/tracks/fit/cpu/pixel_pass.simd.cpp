// The pixel pass on the CPU. Each stage is a short loop over independent hits or packs. A processor
// overlaps the iterations of such a loop, whereas one long chain of divisions and roots leaves its
// arithmetic units idle.

#include "tracks/fit/cpu/pixel_pass.hpp"

namespace femtobarn::tracks::cpu {

template <InstructionSet>
[[gnu::flatten]] void run_pixel_pass(std::span<const PackedTracks> tracks,
                                     const PixelPassSettings& settings,
                                     PixelRecord<Pack>* __restrict records,
                                     PixelPassResult* __restrict results,
                                     ResultRow<Pack>* __restrict rows) {
  using Pass = PixelPass<Pack, PackedTracks, PixelPassSettings>;
  using Record = Pass::Record;
  Pass passes[max_group_size];
  const int last = tracks[0].hit_count - 1;
  const auto pack_count = static_cast<std::ptrdiff_t>(tracks.size());
  const auto for_each_pack = [&](const auto& stage) {
    FEMTOBARN_NO_UNROLL
    for (std::ptrdiff_t i = 0; i < pack_count; ++i)
      stage(passes[i], tracks[i], records + i * (last + 1));
  };
  // Calls `stage` for the hits from `outermost` down to `innermost`, pack by pack.
  const auto for_each_hit = [&](int outermost, int innermost, const auto& stage) {
    for_each_pack([&](Pass& pass, const PackedTracks& track, Record* hits) {
      int i = outermost;
      do {
        stage(pass, track, i, hits + i);
      } while (--i >= innermost);
    });
  };

  for_each_pack([](Pass& pass, const auto& track, Record*) { pass.select_hits(track); });
  for_each_pack([](Pass& pass, const auto& track, Record*) { pass.find_circle(track); });
  for_each_pack([](Pass& pass, const auto&, Record*) { pass.find_slope(); });
  for_each_pack([&](Pass& pass, const auto& track, Record* hits) {
    pass.make_trajectory(track, settings);
    pass.locate_hit(track, 0, hits[0]);
    pass.start_steps(track, hits[last]);
  });
  for_each_hit(last, 1, [](Pass& pass, const auto& track, int i, Record* hit) {
    pass.locate_hit(track, i, *hit);
  });
  for_each_hit(last - 1, 0, [](Pass& pass, const auto& track, int i, Record* hit) {
    pass.compute_step(track, i, hit[0], hit[1]);
  });
  for_each_hit(last, 0, [&](Pass& pass, const auto& track, int i, Record* hit) {
    pass.project_errors(track, settings, i, *hit);
  });
  for_each_hit(last - 1, 0, [](Pass& pass, const auto& track, int i, Record* hit) {
    pass.compute_path(track, i, *hit);
  });
  for_each_hit(last - 1, 0, [&](Pass& pass, const auto&, int, Record* hit) {
    pass.cross_layer(settings, hit[0], hit[1]);
  });
  for_each_pack([&](Pass& pass, const auto&, Record* hits) {
    pass.start_filter(hits[last - 2], hits[last - 1], hits[last]);
  });
  for (int i = last - 3; i >= 0; --i) {
    for_each_pack(
        [i](Pass& pass, const auto&, Record* hits) { pass.advance_filter(hits[i], hits[i + 1]); });
    for_each_pack(
        [i](Pass& pass, const auto&, Record* hits) { pass.advance_circle(hits[i], hits[i + 1]); });
  }
  for_each_pack(
      [](Pass& pass, const auto& track, Record* hits) { pass.apply_result(track, hits[0]); });
  for_each_pack(
      [&](Pass& pass, const auto& track, Record*) { pass.locate_perigee(track, settings); });
  for_each_pack([&](Pass& pass, const auto& track, Record* hits) {
    PixelPassResult& result = *results++;
    TrackFitter<Pack> fitter;
    result.is_regular = pass.fill_fitter(fitter, track, settings, hits[0]);
    result.is_complete =
        fitter.try_finalize_row(*rows++, track, settings) && math::all(result.is_regular);
    if (!result.is_complete || settings.has_residuals) [[unlikely]]
      result.fitter = fitter;
  });
}

template void run_pixel_pass<simd::instruction_set>(std::span<const PackedTracks>,
                                                    const PixelPassSettings&, PixelRecord<Pack>*,
                                                    PixelPassResult*, ResultRow<Pack>*);

}  // namespace femtobarn::tracks::cpu
