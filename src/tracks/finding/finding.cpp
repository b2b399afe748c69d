// The entry points of track finding: validation, device selection, the division of a batch into
// groups of events, and the assembly of the result.

#include "femtobarn/tracks/finding.hpp"

#include <algorithm>
#include <cstring>
#include <optional>

#include "core/bump_allocator.hpp"
#include "core/device_cost.hpp"
#include "core/error_message.hpp"
#include "core/gpu.hpp"
#include "core/loops.hpp"
#include "core/offsets.hpp"
#include "core/workspace_pool.hpp"
#include "tracks/finding/group.hpp"
#include "tracks/fit/workspace_state.hpp"

namespace femtobarn::tracks {
namespace finding {
namespace {

/// The hits of a group. A CPU thread's group fits its cache, and a GPU's group fills the GPU.
constexpr std::int64_t cpu_group_hits = 1 << 14;
constexpr std::int64_t gpu_group_hits = 1 << 21;
/// The segments of a group, which bound the tables of many small events.
constexpr std::int64_t cpu_group_segments = 1 << 13;
constexpr std::int64_t gpu_group_segments = 1 << 16;

/// What one call retains for the next.
struct FinderMemory : PooledWorkspace {
  std::optional<Plan> plan;
  std::vector<GroupScratch> workers;

  [[nodiscard]] std::size_t count_bytes() const {
    std::size_t bytes = 0;
    for (const GroupScratch& scratch : workers) bytes += scratch.bytes();
    return bytes;
  }
};

/// The arrays of EventHits, without their element type.
struct HitArrays {
  InputColumns columns;
  std::int64_t row_count;
  int gpu;
};

template <class Real>
HitArrays check_hits(const EventHits<Real>& hits) {
  if (hits.position.size() % 3 != 0)
    throw_error("position has ", hits.position.size(), " numbers; give x, y and z for each hit");
  const std::size_t count = hits.position.size() / 3;
  const auto check = [&](const char* name, const auto& view, std::size_t width, bool is_optional) {
    if (view.size() != width * count && !(is_optional && view.empty()))
      throw_error(name, " has ", view.size(), " numbers; give ", width, " for each of the ", count,
                  " hits");
    if (!view.empty() && view.gpu() != hits.position.gpu())
      throw_error(name, " and position are in different memory spaces; move both to one device");
    return view.empty() ? nullptr : view.data();
  };
  return {{hits.position.data(), check("covariance", hits.covariance, 6, false),
           check("strips", hits.strips, 3, true), check("layer", hits.layer, 1, true),
           std::is_same_v<Real, double>},
          static_cast<std::int64_t>(count),
          hits.position.gpu()};
}

/// One call of find_tracks.
class BatchSearch {
 public:
  BatchSearch(const HitArrays& hits, View<const std::int64_t> event_offsets,
              const FindingOptions& options)
      : hits_(hits), options_(options), offsets_(to_vector(event_offsets, options.stream)) {
    if (offsets_.empty()) offsets_ = {0, hits.row_count};
    check_offsets("event_offsets", offsets_, hits.row_count, "hits");
    for (std::size_t i = 0; i + 1 < offsets_.size(); ++i) {
      if (offsets_[i + 1] - offsets_[i] > max_event_hits) {
        throw_error("event ", i, " has ", offsets_[i + 1] - offsets_[i], " hits; the maximum is ",
                    max_event_hits, ". If the hits come from several events, give event_offsets");
      }
    }
    if (options.max_group_hits < 0)
      throw_error("max_group_hits is ", options.max_group_hits, "; it must not be negative");
    result_.device = choose_device();
  }

  [[nodiscard]] int get_gpu() const { return result_.device.gpu(); }

  FoundTracks run(const Detector& detector, FinderMemory& memory) {
    if (!memory.plan || !memory.plan->matches(detector, options_))
      memory.plan.emplace(detector, options_, get_gpu());
    const Plan& plan = memory.plan.value();
    result_.passes = plan.passes;
    make_groups(plan);
    // With few groups, the threads share the work of each group instead.
    const bool has_parallel_groups =
        result_.device.is_cpu() && 3 * std::ssize(groups_) > thread_count() && groups_.size() > 1;
    memory.workers.resize(
        std::max<std::size_t>(memory.workers.size(), has_parallel_groups ? thread_count() : 1));
    if (has_parallel_groups) {
      parallel_for(groups_.size(), [&](std::size_t i, int worker) {
        search_group(plan, groups_[i], memory.workers[worker]);
      });
    } else {
      for (EventGroup& group : groups_) search_group(plan, group, memory.workers.front());
    }
    check_seed_hits();
    summarize_events(plan);
    merge_groups();
    return std::move(result_);
  }

 private:
  [[nodiscard]] Device choose_device() const {
    constexpr double thread_seconds_per_hit = 2e-6;
    constexpr double gpu_seconds_per_hit = 12e-9;
    constexpr double gpu_call_seconds = 2e-3;
    const auto count = static_cast<double>(hits_.row_count);
    const double speedup =
        std::max(device_cost::estimate_whole_task_speedup(static_cast<double>(offsets_.size() - 1)),
                 std::min(thread_count(), 4) * 0.75);
    const double transfer_seconds =
        device_cost::estimate_column_transfer_seconds(count * (hits_.columns.is_double ? 100 : 64));
    return device_cost::choose_device(
        options_.device, hits_.gpu,
        {count * thread_seconds_per_hit / speedup,
         gpu_call_seconds + count * gpu_seconds_per_hit + transfer_seconds});
  }

  void make_groups(const Plan& plan) {
    const bool is_cpu = result_.device.is_cpu();
    const std::int64_t max_hits = options_.max_group_hits > 0
                                      ? std::min(options_.max_group_hits, max_event_hits)
                                  : is_cpu ? cpu_group_hits
                                           : gpu_group_hits;
    const std::int64_t max_events =
        (is_cpu ? cpu_group_segments : gpu_group_segments) / plan.geometry.surface_count;
    const std::size_t event_count = offsets_.size() - 1;
    const std::size_t pass_count = plan.passes.size();
    counters_.resize(event_count);
    result_.counts.resize(event_count * pass_count);
    for (std::size_t first = 0, end = 0; first < event_count; first = end) {
      EventGroup& group = groups_.emplace_back();
      group.first_row = offsets_[first];
      do {
        group.event_offsets.push_back(static_cast<int>(offsets_[++end] - group.first_row));
      } while (end < event_count && offsets_[end + 1] - group.first_row <= max_hits &&
               std::ssize(group.event_offsets) <= max_events);
      group.event_counters = std::span(counters_).subspan(first, end - first);
      group.pass_counts =
          std::span(result_.counts).subspan(first * pass_count, (end - first) * pass_count);
    }
  }

  /// Sets the group's columns, which are copied if the hits are in another device's memory.
  void stage_input(EventGroup& group, GroupScratch& scratch) const {
    const std::size_t real_bytes = hits_.columns.is_double ? sizeof(double) : sizeof(float);
    const std::size_t row_count = group.event_offsets.back();
    const bool is_staged = hits_.gpu != get_gpu();
    BumpAllocator allocator(
        is_staged ? scratch.input.reserve(row_count * (12 * real_bytes + 8) + 2048, get_gpu())
                  : nullptr);
    const auto stage = [&](const void* column, std::size_t row_bytes) -> const void* {
      if (column == nullptr) return nullptr;
      const char* const source = static_cast<const char*>(column) + group.first_row * row_bytes;
      if (!is_staged) return source;
      char* const copy = allocator.allocate<char>(row_count * row_bytes);
      copy_bytes(copy, get_gpu(), source, hits_.gpu, row_count * row_bytes, options_.stream);
      return copy;
    };
    const InputColumns& all = hits_.columns;
    group.input = {stage(all.position, 3 * real_bytes), stage(all.covariance, 6 * real_bytes),
                   stage(all.strips, 3 * real_bytes),
                   static_cast<const std::int64_t*>(stage(all.layer, sizeof(std::int64_t))),
                   all.is_double};
  }

  void search_group(const Plan& plan, EventGroup& group, GroupScratch& scratch) const {
    if (group.event_offsets.back() == 0) return;
    stage_input(group, scratch);
    if (result_.device.is_cpu()) {
      search_group_on_cpu(plan, group, scratch, result_.device.instruction_set());
    } else if constexpr (cuda::is_built) {
      search_group_on_gpu(plan, group, scratch, get_gpu(), options_.stream);
    }
    for (const EventCounters& counters : group.event_counters) {
      if (counters.unknown_layer_row == 0) continue;
      const std::int64_t row = group.first_row + counters.unknown_layer_row - 1;
      const View<const std::int64_t> id(hits_.columns.layer + row, 1, hits_.gpu);
      throw_error("layer[", row, "] is ", to_vector(id).front(),
                  ", which is the id of no layer of the detector; ",
                  "add that layer, or give a negative id to leave the hit out");
    }
  }

  /// Throws if the hits are too many for it to be chance that none can be part of a seed.
  void check_seed_hits() const {
    constexpr std::int64_t min_conclusive_count = 100;
    std::int64_t coarse_count = 0;
    std::int64_t used_count = hits_.row_count;
    for (const EventCounters& counters : counters_) {
      coarse_count += counters.coarse_hits;
      used_count -= counters.ignored_hits;
    }
    if (coarse_count >= std::max(used_count, min_conclusive_count)) {
      throw_error("the hits give no seed pair: all ", used_count,
                  " are strips, or have errors above 2% of their radius. ",
                  "A seed needs three layers that measure both coordinates; check covariance (in "
                  "mm^2) and strips, or combine stereo strips into points");
    }
  }

  void summarize_events(const Plan& plan) {
    const std::size_t pass_count = result_.passes.size();
    result_.event_offsets.assign(counters_.size() + 1, 0);
    result_.status.assign(counters_.size(), EventStatus::ok);
    result_.ignored_hits.resize(counters_.size());
    serial_loop(counters_.size(), [&](std::size_t i) {
      std::int64_t track_count = 0;
      std::int64_t late_count = 0;  // of the passes that reach beyond the default beam
      for (const PassSettings& pass : plan.pass_settings) {
        const std::int64_t count = result_.counts[i * pass_count + pass.index].tracks;
        track_count += count;
        late_count += pass.is_displaced || plan.passes[pass.index].skip_layers ? count : 0;
      }
      result_.event_offsets[i + 1] = result_.event_offsets[i] + track_count;
      constexpr std::int64_t min_conclusive_count = 10;
      if (!options_.beam_spot && options_.passes.empty() && late_count >= min_conclusive_count &&
          5 * late_count > track_count)
        result_.status[i] = EventStatus::beam_off_axis;
      result_.ignored_hits[i] = counters_[i].ignored_hits;
      const std::int64_t half_count = (offsets_[i + 1] - offsets_[i]) / 2;
      if (counters_[i].is_capped != 0) result_.status[i] = EventStatus::capped;
      if (counters_[i].outside_hits > half_count) result_.status[i] = EventStatus::outside_detector;
      if (counters_[i].bad_covariances > half_count)
        result_.status[i] = EventStatus::bad_covariance;
      if (counters_[i].non_finite_hits > half_count) result_.status[i] = EventStatus::not_finite;
    });
  }

  void merge_groups() {
    const int gpu = get_gpu();
    FoundTracks& r = result_;
    std::vector<MergeGroup> merges;
    merges.reserve(groups_.size());
    const std::size_t track_count = r.event_offsets.back();
    std::int64_t element_count = 0;
    for (const EventGroup& group : groups_) element_count += std::ssize(group.elements);
    const auto for_each_array = [&](const auto& body) {
      body(r.label, hits_.row_count);
      body(r.hits, element_count);
      body(r.hit_layers, element_count);
      body(r.offsets, track_count + 1);
      body(r.score, track_count);
      body(r.holes, track_count);
      body(r.pass_index, track_count);
    };
    for_each_array([&](auto& array, std::size_t size) { array.reset(size, gpu); });
    copy_bytes(r.offsets.data() + track_count, gpu, &element_count, host, sizeof(element_count),
               options_.stream);
    std::int64_t first_track = 0;
    std::int64_t first_element = 0;
    for (const EventGroup& group : groups_) {
      merges.push_back({group.tracks.data(), group.elements.data(),
                        static_cast<int>(group.tracks.size()), group.first_row, first_track,
                        first_element, r.label.data(), r.hits.data(), r.offsets.data(),
                        r.hit_layers.data(), r.holes.data(), r.pass_index.data(), r.score.data()});
      first_track += std::ssize(group.tracks);
      first_element += std::ssize(group.elements);
    }
    if (gpu == host) {
      parallel_for(groups_.size(), [&](std::size_t i, int) {
        std::fill_n(r.label.data() + groups_[i].first_row, groups_[i].event_offsets.back(), -1);
        serial_loop(groups_[i].elements.size(), merges[i]);
      });
    } else if constexpr (cuda::is_built) {
      if (!r.label.empty())
        fill_bytes_on_gpu(r.label.data(), r.label.size() * sizeof(std::int64_t), gpu,
                          options_.stream);
      for (std::size_t i = 0; i < groups_.size(); ++i)
        run_on_gpu(merges[i], std::ssize(groups_[i].elements), gpu, options_.stream);
    }
    if (gpu == hits_.gpu) return;
    for_each_array([&]<class T>(Array<T>& array, std::size_t) {
      array = Array<T>(array, hits_.gpu, options_.stream);
    });
  }

  HitArrays hits_;
  const FindingOptions& options_;
  std::vector<std::int64_t> offsets_;
  std::vector<EventCounters> counters_;
  std::vector<EventGroup> groups_;
  FoundTracks result_;
};

FoundTracks search_batch(const HitArrays& hits, View<const std::int64_t> event_offsets,
                         const Detector& detector, const FindingOptions& options,
                         Workspace* workspace) {
  // The shared workspace is never destroyed, because the GPU's driver may be gone by then.
  static auto* const shared_workspace = new Workspace();
  Workspace::State& state = (workspace != nullptr ? workspace : shared_workspace)->state();
  BatchSearch search(hits, event_offsets, options);
  const int gpu = search.get_gpu();
  std::unique_ptr<FinderMemory> memory = state.finding_pool.acquire<FinderMemory>(gpu);
  state.finding_bytes -= memory->count_bytes();
  FoundTracks result = search.run(detector, *memory);
  state.finding_bytes += memory->count_bytes();
  state.finding_pool.release(gpu, std::move(memory));
  return result;
}

}  // namespace
}  // namespace finding

template <class Real>
FoundTracks find_tracks(const EventHits<Real>& hits, const Detector& detector,
                        const FindingOptions& options, Workspace* workspace) {
  return finding::search_batch(finding::check_hits(hits), hits.event_offsets, detector, options,
                               workspace);
}

template <class Real>
TrackHitColumns<Real> gather_track_hits(const EventHits<Real>& hits, const Detector& detector,
                                        View<const std::int64_t> rows,
                                        View<const std::int32_t> hit_layers) {
  const finding::HitArrays input = finding::check_hits(hits);
  const std::size_t count = rows.size();
  if (hit_layers.size() != count)
    throw_error("hit_layers has ", hit_layers.size(), " elements; give one for each of the ", count,
                " rows");
  if (count != 0 && (rows.gpu() != input.gpu || hit_layers.gpu() != input.gpu))
    throw_error(
        "the found tracks and position are in different memory spaces; move both to one device");
  std::vector<Real> thickness(detector.layers().size());
  std::ranges::transform(detector.layers(), thickness.begin(),
                         [](const Layer& layer) { return static_cast<Real>(layer.thickness); });
  const Array<Real> layer_thickness(View<const Real>(thickness), input.gpu);
  constexpr std::int64_t none = -1;
  Array<std::int64_t> invalid_index(View<const std::int64_t>(&none, 1), input.gpu);
  TrackHitColumns<Real> columns{
      Array<Real>(3 * count, input.gpu), Array<Real>(6 * count, input.gpu),
      Array<Real>(hits.strips.empty() ? 0 : 3 * count, input.gpu), Array<Real>(count, input.gpu)};
  const finding::GatherHits<Real> gather{hits.position.data(),
                                         hits.covariance.data(),
                                         static_cast<const Real*>(input.columns.strips),
                                         layer_thickness.data(),
                                         rows.data(),
                                         hit_layers.data(),
                                         input.row_count,
                                         std::ssize(thickness),
                                         columns.position.data(),
                                         columns.covariance.data(),
                                         columns.strips.data(),
                                         columns.thickness.data(),
                                         invalid_index.data()};
  if (input.gpu == host) {
    parallel_loop(count, 1 << 14, gather);
  } else if constexpr (cuda::is_built) {
    finding::run_on_gpu(gather, std::ssize(rows), input.gpu, {});
  }
  if (const std::int64_t index = to_vector(invalid_index).front(); index != none) {
    throw_error("element ", index,
                " of the found tracks refers to no hit or to no layer; give the hits and the "
                "detector of the call of find_tracks");
  }
  return columns;
}

template <class Real>
Tracks<Real> fit(const FoundTracks& found, const EventHits<Real>& hits, const Detector& detector,
                 Options<Real> options) {
  const TrackHitColumns<Real> columns =
      gather_track_hits(hits, detector, found.hits.view(), found.hit_layers.view());
  if (const auto* layers = std::get_if<ThinLayers<Real>>(&options.material);
      layers != nullptr && layers->is_default)
    options.material = ThinLayers<Real>{.thickness = columns.thickness.view()};
  if (options.passive.empty()) options.passive = detector.passive_layers();
  return fit<Real>({.position = columns.position,
                    .covariance = columns.covariance,
                    .offsets = found.offsets,
                    .strips = columns.strips},
                   options);
}

#define FEMTOBARN_INSTANTIATE_FINDING(Real)                                                        \
  template FoundTracks find_tracks(const EventHits<Real>&, const Detector&, const FindingOptions&, \
                                   Workspace*);                                                    \
  template TrackHitColumns<Real> gather_track_hits(const EventHits<Real>&, const Detector&,        \
                                                   View<const std::int64_t>,                       \
                                                   View<const std::int32_t>);                      \
  template Tracks<Real> fit(const FoundTracks&, const EventHits<Real>&, const Detector&,           \
                            Options<Real>);
FEMTOBARN_INSTANTIATE_FINDING(float)
FEMTOBARN_INSTANTIATE_FINDING(double)
#undef FEMTOBARN_INSTANTIATE_FINDING

}  // namespace femtobarn::tracks
