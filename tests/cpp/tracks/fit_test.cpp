// The distribution of work, and the C++ interface. The physics is tested in Python.

#include "femtobarn/tracks/fit.hpp"

#include <gtest/gtest.h>

#include <cstring>

#include "femtobarn/core/error.hpp"
#include "femtobarn/tracks/derived.hpp"
#include "femtobarn/tracks/hits.hpp"
#include "sample.hpp"
#include "support/devices.hpp"
#include "tracks/model/batch.hpp"

namespace femtobarn::tracks {
namespace {

/// Returns tracks of 0 to 32 hits in random order, some of them of low pT, and some with a
/// displaced hit.
const Sample<float>& get_mixed_sample() {
  static const Sample<float> sample = [] {
    const Sample<float> source = simulate_sample<float>(make_dense_barrel(), 3000, 0.15);
    Sample<float> result;
    Random random(4, 0);
    for (std::size_t i = 0; i < source.size(); ++i) {
      const std::int64_t max_hit_count = source.offsets[i + 1] - source.offsets[i];
      result.append_track(source, i,
                          static_cast<std::int64_t>(random.bits() % (max_hit_count + 1)));
      if (i % 7 == 0 && result.position.size() > 6) result.position.end()[-4] += 2;
    }
    return result;
  }();
  return sample;
}

/// Returns the bytes of each track's row, and of its hits' rows.
std::vector<std::string> serialize_rows(const Tracks<float>& result, const Sample<float>& sample) {
  std::vector<std::string> rows(result.size());
  for_each_output(
      Settings{}, result, result, [&](ColumnShape shape, const auto& view, const auto&) {
        if (view.empty()) return;
        constexpr std::size_t element_size = sizeof(*view.data());
        std::string bytes(view.size() * element_size, '\0');
        copy_bytes(bytes.data(), host, view.data(), view.gpu(), bytes.size());
        for (std::size_t i = 0; i < rows.size(); ++i) {
          const std::size_t first = shape.get_offset(i, sample.offsets[i]);
          rows[i] +=
              bytes.substr(first * element_size,
                           (shape.get_offset(i + 1, sample.offsets[i + 1]) - first) * element_size);
        }
      });
  return rows;
}

std::vector<Options<float>> list_option_sets(const Device& device) {
  using OptionSet = Options<float>;
  std::vector<OptionSet> option_sets;
  for (OptionSet options :
       {OptionSet{.method = Method::broken_line}, OptionSet{.method = Method::riemann},
        OptionSet{.method = Method::prefit}, OptionSet{.material = UniformMaterial{2000}},
        OptionSet{.method = Method::riemann, .beam_spot = BeamSpot{{0, 0, 0}, {0.02, 0.02, 40}}},
        OptionSet{.outlier_chi2 = 20},
        OptionSet{
            .method = Method::riemann, .material = UniformMaterial{2000}, .residuals = true}}) {
    options.field = 3.8;
    options.device = device;
    option_sets.push_back(options);
  }
  return option_sets;
}

using TrackFit = DeviceTest;

TEST_P(TrackFit, RecoversTheTruth) {
  const Sample<double> sample =
      simulate_sample<double>(sim::Tracker::barrel(sim::full_radii), 5000);
  for (const Method method : {Method::broken_line, Method::riemann}) {
    const Tracks<double> result =
        fit(sample.hits(), {.field = 3.8, .method = method, .device = GetParam()});
    EXPECT_NEAR(compute_pull_rms(result, sample), 1, 0.03);
    EXPECT_EQ(result.device.name(), GetParam().name());
  }
}

TEST_P(TrackFit, IsBitIdenticalInAnyBatch) {
  const Sample<float>& full_sample = get_mixed_sample();
  Sample<float> subsample;
  std::vector<std::size_t> selected_tracks;
  for (std::size_t i = full_sample.size() - 1; i >= 3; i -= 3) {
    selected_tracks.push_back(i);
    subsample.append_track(full_sample, i, full_sample.offsets[i + 1] - full_sample.offsets[i]);
  }
  const int original_thread_count = thread_count();
  for (const Options<float>& options : list_option_sets(GetParam())) {
    set_thread_count(3);
    const auto full_rows = serialize_rows(fit(full_sample.hits(), options), full_sample);
    set_thread_count(1);
    const DeviceSample<float> resident(subsample, GetParam().gpu());
    const auto subsample_rows = serialize_rows(fit(resident.hits(), options), subsample);
    int mismatch_count = 0;
    for (std::size_t i = 0; i < selected_tracks.size(); ++i)
      mismatch_count += subsample_rows[i] != full_rows[selected_tracks[i]];
    EXPECT_EQ(mismatch_count, 0);
  }
  set_thread_count(original_thread_count);
}

TEST_P(TrackFit, OverwritesEveryRowOfReusedResult) {
  const DeviceSample<float> device_sample(get_mixed_sample(), GetParam().gpu());
  Workspace workspace;
  for (const Options<float>& options : list_option_sets(GetParam())) {
    Tracks<float> result = fit(device_sample.hits(), options);
    const auto expected = serialize_rows(result, get_mixed_sample());
    const Buffer& memory = *result.memory;
    const std::string garbage(memory.bytes(), '\xff');
    copy_bytes(memory.data(), memory.gpu(), garbage.data(), host, garbage.size());
    fit(device_sample.hits(), options, result, workspace);
    EXPECT_EQ(result.memory.get(), &memory);
    EXPECT_TRUE(serialize_rows(result, get_mixed_sample()) == expected);
  }
}

TEST_P(TrackFit, RejectsTrackLargerThanPipelineSlot) {
  Sample<float> sample = simulate_sample<float>(sim::Tracker::barrel(sim::pixel_radii), 2);
  constexpr std::int64_t hit_count = 50'000;
  sample.position.insert(sample.position.begin() + 12, 3 * hit_count, 1);
  sample.covariance.insert(sample.covariance.begin() + 24, 6 * hit_count, 1);
  sample.offsets = {0, 4, 4 + hit_count, 8 + hit_count};
  const Tracks<float> result =
      fit(sample.hits(), {.field = 3.8, .residuals = true, .device = GetParam()});
  EXPECT_EQ(to_vector(result.status), (std::vector{Status::ok, Status::too_many_hits, Status::ok}));
}

TEST_P(TrackFit, ThrowsOnInvalidOffsets) {
  Sample<float> sample = simulate_sample<float>(sim::Tracker::barrel(sim::pixel_radii), 3);
  const std::vector<std::pair<std::vector<std::int64_t>, std::string>> cases = {
      {{1, 4, 8, 12}, "offsets starts at 1"},
      {{0, 8, 4, 12}, "offsets falls from 8 to 4 at index 2"},
      {{0, -4, 8, 12}, "offsets falls from 0 to -4"},
      {{0, 4, 1LL << 40, 12}, "offsets falls"},
      {{0, 4, 8, 11}, "offsets ends at 11"},
      {{0, 4, 8, 16}, "offsets ends at 16"},
      {{0}, "offsets "}};
  for (const auto& [offsets, message] : cases) {
    sample.offsets = offsets;
    const DeviceSample<float> device_sample(sample, GetParam().gpu());
    const auto call = [&] { fit(device_sample.hits(), {.field = 3.8, .device = GetParam()}); };
    EXPECT_TRUE(get_error_message<ArgumentError>(call).starts_with(message)) << message;
  }
}

TEST_P(TrackFit, RunsTheManualsExample) {
  const Sample<float> sample = simulate_sample<float>(sim::Tracker::barrel(sim::pixel_radii), 100);
  const DeviceSample<float> device_sample(sample, GetParam().gpu());
  const Hits<float> hits{device_sample.position, device_sample.covariance, device_sample.offsets};
  const Tracks<float> result = fit(hits, {.field = 3.8, .material = ThinLayers<float>{0.015}});
  const ConvertedTracks<float> acts = convert(result, Convention::acts);
  const Momenta<float> momenta = momentum(result);
  const float q_over_p = to_vector(acts.parameters)[4];
  const std::vector<float> p = to_vector(momenta.momentum);
  EXPECT_NEAR(std::abs(q_over_p) * std::hypot(p[0], p[1], p[2]), 1, 1e-6);

  const Array<std::int64_t> first(std::vector<std::int64_t>{0, 1}, GetParam().gpu());
  const Array<std::int64_t> second(std::vector<std::int64_t>{0, 100}, GetParam().gpu());
  const auto compute_masses = [&] { pair_mass(result, first, second, muon_mass, muon_mass); };
  EXPECT_TRUE(get_error_message<ArgumentError>(compute_masses)
                  .starts_with("pair 1 has an index out of range"));

  const Array<float> u(std::vector<float>{2, 0, 0}, GetParam().gpu());
  const Array<float> v(std::vector<float>{0, 0, 1}, GetParam().gpu());
  EXPECT_EQ(to_vector(global_covariance<float>({u, v, 3, 5})),
            (std::vector<float>{9, 0, 0, 0, 0, 25}));
}

FEMTOBARN_ON_EVERY_DEVICE(TrackFit);

TEST(TrackFitOnGpu, QueuesCallsAndReportsInvalidOffsetsLater) {
  if (gpus().empty()) GTEST_SKIP() << "no GPU";
  Sample<float> sample = get_mixed_sample();
  const DeviceSample<float> device_sample(sample, 0);
  const Options<float> options{.field = 3.8, .residuals = true};
  Workspace workspace;
  Tracks<float> first;
  Tracks<float> second;
  fit_async(device_sample.hits(), options, first, workspace, {});
  fit_async(device_sample.hits(), options, second, workspace, {});
  workspace.wait();
  EXPECT_TRUE(serialize_rows(first, sample) == serialize_rows(second, sample));

  sample.offsets[5] = -1;
  const DeviceSample<float> invalid_sample(sample, 0);
  fit_async(invalid_sample.hits(), {.field = 3.8}, first, workspace, {});
  EXPECT_THROW(workspace.wait(), ArgumentError);
  EXPECT_NO_THROW(workspace.wait());
}

TEST(TrackFitOnGpu, StreamsALargeBatchThroughBoundedMemory) {
  if (gpus().empty()) GTEST_SKIP() << "no GPU";
  Sample<float> sample;
  const Sample<float>& source = get_mixed_sample();
  for (std::size_t i = 0; i < 100 * source.size(); ++i) {
    const std::size_t track = i % source.size();
    sample.append_track(source, track, source.offsets[track + 1] - source.offsets[track]);
  }
  const Options<float> options{.field = 3.8, .residuals = true, .device = "cuda"};
  Workspace workspace;
  Tracks<float> streamed;
  Tracks<float> resident;
  fit(sample.hits(), options, streamed, workspace);
  fit(DeviceSample<float>(sample, 0).hits(), options, resident, workspace);
  EXPECT_LE(workspace.bytes(), 256e6);
  EXPECT_TRUE(serialize_rows(streamed, sample) == serialize_rows(resident, sample));
}

TEST(TrackFitOnCpu, NeedsGpuMemoryForAStream) {
  Tracks<float> result;
  Workspace workspace;
  EXPECT_THROW(fit_async(get_mixed_sample().hits(), {.field = 3.8}, result, workspace, {}),
               ArgumentError);
}

}  // namespace
}  // namespace femtobarn::tracks
