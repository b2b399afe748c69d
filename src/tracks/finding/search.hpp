#pragma once

// The sequence of stages that finds the tracks of a group of events, on any device. Every list is
// sized by a count and a scan before it is filled.

#include <algorithm>

#include "core/bump_allocator.hpp"
#include "core/error_message.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "tracks/finding/ambiguity.hpp"
#include "tracks/finding/seed_limits.hpp"

namespace femtobarn::tracks::finding {

/// Runs stages on a device, in the order of the calls.
template <class E>
concept SearchExecutor = requires(E executor, const Job& job, int* values) {
  { executor.gpu } -> std::convertible_to<int>;
  { executor.stream } -> std::convertible_to<Stream>;
  executor.clear(values, std::size_t{});
  /// for_each(job, count, stage) calls `stage(job, i)` for each i in [0, count).
  executor.for_each(job, 1, FlagFreeHits{});
  /// iterate(job, count, first, second) calls `first(job, i, round)` for each i, and then
  /// `second(job, i)`, until `first` returns false for all i.
  executor.iterate(job, 1, BidForHits{}, AcceptWinners{});
  /// scan(values, count) replaces count + 1 values by their exclusive prefix sums.
  executor.scan(values, 1);
  /// read(value) returns an int of the device's memory.
  { executor.read(values) } -> std::same_as<int>;
  executor.find_seeds(job);
  executor.follow_candidates(job);
};

/// The second stage of an iteration that has only one.
struct NoStage {
  FEMTOBARN_HOST_DEVICE void operator()(const Job& /*job*/, int /*index*/) const {}
};

template <SearchExecutor Executor>
class GroupSearch {
 public:
  GroupSearch(Executor& executor, const Plan& plan, EventGroup& group, GroupScratch& scratch)
      : executor_(executor), plan_(plan), group_(group), scratch_(scratch) {
    job_.geometry = plan.geometry;
    job_.input = group.input;

    job_.row_count = group.event_offsets.back();
    job_.event_count = static_cast<int>(group.event_offsets.size()) - 1;
    job_.pass_count = static_cast<int>(plan.passes.size());
  }

  void run() {
    allocate_hit_arrays();
    sort_hits();
    for (const PassSettings& pass : plan_.pass_settings) {
      job_.pass = pass;
      run_pass();
    }
    write_tracks();
  }

 private:
  /// Calls `assign(allocator)` once to size `buffer`, and once to divide it.
  template <class Assign>
  void allocate(ScratchBuffer& buffer, const Assign& assign) {
    BumpAllocator sizes;
    assign(sizes);
    BumpAllocator allocator(buffer.reserve(sizes.used_bytes(), executor_.gpu));
    assign(allocator);
  }

  int scan_and_count(int* values, int count) {
    executor_.scan(values, count);
    return executor_.read(values + count);
  }

  void allocate_hit_arrays() {
    Job& job = job_;
    const std::size_t segment_count = std::size_t{1} * job.event_count * job.geometry.surface_count;
    const std::size_t size = job.row_count + column_padding + 1;
    std::size_t cleared_bytes = 0;
    int* event_offsets = nullptr;
    allocate(scratch_.hits, [&](BumpAllocator& allocator) {
      allocator.allocate(job.event_counters, job.event_count);
      allocator.allocate(job.pass_counts, group_.pass_counts.size());
      allocator.allocate(job.evidence, group_.pass_counts.size());
      allocator.allocate(job.segments, segment_count);
      allocator.allocate(job.bin_sizes, segment_count * bin_count);
      allocator.allocate(job.cell_begin, size);
      allocator.allocate(job.is_capped, size);
      allocator.allocate(job.has_strips, 1);
      cleared_bytes = allocator.used_bytes();
      allocator.allocate(event_offsets, group_.event_offsets.size());
      allocator.allocate(job.free_index, std::max(size, segment_count + 1));
      for (int** column : {&job.hit_rows, &job.free_cell_begin, &job.free_bins, &job.seed_begin,
                           &job.row_bins, &job.row_cells, &job.row_slots, &job.cell_rows})
        allocator.allocate(*column, size);
      for (float** column : {&job.free_x, &job.free_y, &job.free_z, &job.free_radius,
                             &job.free_coordinate, &job.free_hits})
        allocator.allocate(*column, size);
      allocator.allocate(job.bin_openings, segment_count * bin_count);
      allocator.allocate(job.hits, size);
      allocator.allocate(job.strips, size);
      allocator.allocate(job.assignments, size);
      allocator.allocate(job.tracks, size);
      allocator.allocate(job.bids, size);
    });
    executor_.clear(job.event_counters, cleared_bytes);
    copy_bytes(event_offsets, executor_.gpu, group_.event_offsets.data(), host,
               group_.event_offsets.size() * sizeof(int), executor_.stream);
    job.event_offsets = event_offsets;
  }

  void sort_hits() {
    const int segment_count = job_.event_count * job_.geometry.surface_count;
    executor_.for_each(job_, job_.row_count, ClassifyRows{});
    executor_.for_each(job_, segment_count, CountSegments{});
    job_.hit_count = scan_and_count(job_.free_index, segment_count);
    if (executor_.read(job_.has_strips) == 0) job_.strips = nullptr;
    job_.candidate_stride = job_.geometry.max_track_hits * (job_.strips != nullptr ? 2 : 1);
    executor_.for_each(job_, segment_count, LocateSegments{});
    executor_.for_each(job_, job_.row_count, AssignCells{});
    executor_.scan(job_.cell_begin, job_.hit_count);
    executor_.for_each(job_, job_.row_count, FillCells{});
    executor_.for_each(job_, job_.hit_count, StoreHits{});
  }

  void run_pass() {
    InterruptScope::poll();
    executor_.for_each(job_, job_.hit_count, FlagFreeHits{});
    job_.free_count = scan_and_count(job_.free_index, job_.hit_count);
    if (job_.free_count == 0) return;
    executor_.for_each(job_, job_.hit_count + 1, ListFreeHits{});
    allocate(scratch_.seed_slots, [&](BumpAllocator& allocator) {
      allocator.allocate(job_.seed_slots,
                         std::size_t{1} * job_.free_count * job_.pass.seeds_per_hit);
      allocator.allocate(job_.half_widths,
                         std::size_t{1} * job_.event_count * job_.pass.partner_count);
    });
    executor_.for_each(job_, job_.event_count * job_.geometry.surface_count * bin_count,
                       PrepareBins{});
    executor_.find_seeds(job_);
    job_.seed_count = scan_and_count(job_.seed_begin, job_.free_count);
    executor_.for_each(job_, job_.event_count, CountSeeds{});
    if (job_.seed_count == 0) return;
    allocate(scratch_.seeds, [&](BumpAllocator& allocator) {
      allocator.allocate(job_.seeds, job_.seed_count);
      allocator.allocate(job_.seed_flags, job_.seed_count + 1);
    });
    executor_.for_each(job_, job_.free_count, CompactSeeds{});
    executor_.for_each(job_, job_.seed_count, LinkSeeds{});
    executor_.iterate(job_, job_.seed_count, RaiseLevels{}, NoStage{});

    follow_seeds(true);
    follow_seeds(false);
  }

  /// Follows the heads of the chains, or else every seed whose hits are still free.
  void follow_seeds(bool follows_only_heads) {
    if (follows_only_heads) executor_.for_each(job_, job_.seed_count, BidForSeedHits{++epoch_});
    executor_.for_each(job_, job_.seed_count, FlagSeeds{epoch_, follows_only_heads});
    job_.candidate_count = scan_and_count(job_.seed_flags, job_.seed_count);
    if (job_.candidate_count == 0) return;
    if (job_.candidate_count > max_event_hits) {
      throw_error("pass ", job_.pass.index, " has ", job_.candidate_count,
                  " track candidates; the maximum is ", max_event_hits,
                  ". Lower seeds_per_hit or max_group_hits");
    }
    allocate(scratch_.candidates, [&](BumpAllocator& allocator) {
      allocator.allocate(job_.candidates, job_.candidate_count);
      allocator.allocate(job_.candidate_hits,
                         std::size_t{1} * job_.candidate_count * job_.candidate_stride);
    });
    executor_.for_each(job_, job_.seed_count, ListCandidates{});
    executor_.follow_candidates(job_);
    executor_.iterate(job_, job_.candidate_count, BidForHits{++epoch_}, AcceptWinners{});
    executor_.for_each(job_, job_.candidate_count, RecordTracks{});
    executor_.for_each(job_, job_.free_count, RemoveTakenHits{});
  }

  void write_tracks() {
    executor_.for_each(job_, job_.hit_count, FlagTracks{});
    group_.tracks.reset(scan_and_count(job_.free_index, job_.hit_count), executor_.gpu);
    group_.elements.reset(scan_and_count(job_.free_cell_begin, job_.hit_count), executor_.gpu);
    executor_.for_each(job_, job_.hit_count,
                       WriteTracks{group_.tracks.data(), group_.elements.data()});
    copy_bytes(group_.event_counters.data(), host, job_.event_counters, executor_.gpu,
               group_.event_counters.size_bytes(), executor_.stream);
    copy_bytes(group_.pass_counts.data(), host, job_.pass_counts, executor_.gpu,
               group_.pass_counts.size_bytes(), executor_.stream);
  }

  Executor& executor_;
  const Plan& plan_;
  EventGroup& group_;
  GroupScratch& scratch_;
  Job job_{};
  int epoch_ = 0;  ///< of the latest bids
};

}  // namespace femtobarn::tracks::finding
