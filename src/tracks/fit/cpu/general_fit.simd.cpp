// The general fit on the CPU, with one track in each lane of a pack.
//
// Most tracks of pixel hits need a single pass. The others are collected into packs of their own,
// so that they delay no other lane.

#include "tracks/fit/cpu/fit.hpp"
#include "tracks/fit/cpu/pack_schedule.hpp"
#include "tracks/fit/general/general_fitter.hpp"

namespace femtobarn::tracks::cpu {
namespace {

// Each fit is compiled once, out of line, for both float and double arrays.
[[gnu::noinline, gnu::flatten]] ResultRow<Pack> fit_in_one_pass(const PackedTracks& tracks,
                                                                const Settings& settings,
                                                                const Environment& environment) {
  const SinglePassSettings single_pass{settings};
  return GeneralFitter<Pack, PackedTracks, SinglePassSettings, PackedTape>(tracks, single_pass,
                                                                           environment, nullptr)
      .fit_in_one_pass();
}

[[gnu::noinline, gnu::flatten]] ResultRow<Pack> fit_until_converged(
    const PackedTracks& tracks, const Settings& settings, const Environment& environment,
    PackedTape* tape, const HitStateWriter<Pack>& hit_states) {
  GeneralFitter<Pack, PackedTracks, Settings, PackedTape> fitter(tracks, settings, environment,
                                                                 tape);
  fitter.smoothed.hit_states = hit_states;
  return fitter.fit();
}

}  // namespace

template <InstructionSet, class Real>
void fit_general_chunk(const Batch<Real>& batch, const Environment& environment, std::int64_t first,
                       std::int64_t end) {
  const Settings& settings = batch.settings;
  const Outputs<Real>& outputs = batch.outputs;
  const bool has_single_pass = allows_single_pass(settings);
  if (has_single_pass) {
    const PackSchedule schedule(batch.inputs.offsets, first, end, nullptr);
    PackedTracks tracks(settings, schedule.get_max_hit_count());
    schedule.for_each_pack(batch, tracks, [&](const PackIndices& pack) {
      const ResultRow<Pack> row = fit_in_one_pass(tracks, settings, environment);
      store_rows<simd::instruction_set>(outputs, &row, {&pack, 1});
    });
    schedule.reject_unfittable_tracks(batch);
  }

  const bool has_statuses = has_single_pass || !settings.needs_general_fit();
  const PackSchedule schedule(batch.inputs.offsets, first, end,
                              has_statuses ? outputs.status : nullptr);
  PackedTracks tracks(settings, schedule.get_max_hit_count());
  const bool has_tape = needs_general_tape(settings);
  PackedTape tape(has_tape ? count_general_records(settings, schedule.get_max_hit_count()) : 0);
  schedule.for_each_pack(batch, tracks, [&](const PackIndices& pack) {
    const HitStateWriter<Pack> hit_states(outputs, [&](int lane) { return pack.first_hits[lane]; });
    const ResultRow<Pack> row =
        fit_until_converged(tracks, settings, environment, has_tape ? &tape : nullptr, hit_states);
    store_rows<simd::instruction_set>(outputs, &row, {&pack, 1});
    if (settings.has_residuals) store_residuals(outputs, row, tape, pack, tracks.hit_count);
    if (!settings.has_end_states) return;
    store_end_states<Pack>(outputs, tape, tracks.hit_count, row.status == encode_enum(Status::ok),
                           [&](Real* column, int width, int component, const Pack& value) {
                             scatter_lanes(column + component, value, pack.tracks, width);
                           });
  });
  if (!has_statuses) schedule.reject_unfittable_tracks(batch);
  for (std::int64_t track = first; settings.has_hit_states && track < end; ++track) {
    if (outputs.status[track] == Status::ok) continue;
    clear_hit_states(outputs, batch.inputs.offsets[track], batch.inputs.offsets[track + 1]);
  }
}

template void fit_general_chunk<simd::instruction_set>(const Batch<float>&, const Environment&,
                                                       std::int64_t, std::int64_t);
template void fit_general_chunk<simd::instruction_set>(const Batch<double>&, const Environment&,
                                                       std::int64_t, std::int64_t);

}  // namespace femtobarn::tracks::cpu
