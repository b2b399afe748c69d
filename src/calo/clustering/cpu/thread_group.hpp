#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include "calo/clustering/cpu/kernels.hpp"
#include "calo/event/traversal.hpp"
#include "core/dispatch.hpp"
#include "core/radix_sort.hpp"
#include "femtobarn/core/interrupt.hpp"

namespace femtobarn::calo {

/// The ClusteringGroup of one CPU thread.
class CpuClusteringGroup : public SerialThreadGroup {
 public:
  CpuClusteringGroup(InstructionSet instruction_set, bool is_timed)
      : instruction_set_(instruction_set), is_timed_(is_timed), stage_start_(read_clock()) {}

  /// A tick is one nanosecond.
  void record_stage_time(EventCounters& counters, Stage stage) {
    const u64 time = read_clock();
    counters.stage_ticks[static_cast<int>(stage)] += time - std::exchange(stage_start_, time);
  }

  /// Partitions are small enough for their cells to stay in the cache.
  template <class Body>
  void for_each_partition(const EventCounters& counters, const Body& body) {
    const u32 partition_count = std::min(counters.member_count / 512 + 1, 64U);
    for (u32 partition = 0; partition < partition_count; ++partition) {
      SubgroupCounters subgroup_counters{};
      body(*this, subgroup_counters, partition, partition_count);
    }
  }

  /// The filter's outcome is unpredictable, so the passing links of a batch of cells are first
  /// collected without a branch. Batching also keeps many cache misses in flight.
  template <class LoadSource, class Filter, class Visit, class Prefetch = void (*)(u32)>
  [[gnu::noinline, gnu::flatten]] static void for_each_link(
      const GeometryTables& tables, const u32* cells, u32 cell_count, const LoadSource& load_source,
      const Filter& filter, const Visit& visit, const Prefetch& prefetch_target = nullptr) {
    constexpr u32 batch_size = 64;
    constexpr u32 capacity = 2048;
    constexpr std::size_t prefetch_distance = 16;
    constexpr bool has_prefetch = std::is_class_v<Prefetch>;
    decltype(load_source(0)) sources[batch_size];
    u64 pending[capacity + prefetch_distance];  // high word: index in `sources`; low word: link
    std::size_t pending_count = 0;
    const auto visit_pending = [&] {
      const auto prefetch_pending = [&](std::size_t i) {
        if constexpr (has_prefetch) prefetch_target(get_target(get_low_word(pending[i])));
      };
      if constexpr (has_prefetch) std::fill_n(pending + pending_count, prefetch_distance, 0);
      for (std::size_t i = 0; i < prefetch_distance; ++i) prefetch_pending(i);
      for (std::size_t i = 0; i < pending_count; ++i) {
        prefetch_pending(i + prefetch_distance);
        visit(sources[get_high_word(pending[i])], get_low_word(pending[i]));
      }
      pending_count = 0;
    };
    const u32* const links = tables.links;
    for (u32 first = 0; first < cell_count; first += batch_size) {
      if (first % (256 * batch_size) == 0) InterruptScope::poll();
      const u32 source_count = std::min(batch_size, cell_count - first);
      for (u32 i = 0; i < source_count; ++i) {
        sources[i] = load_source(cells[first + i]);
        prefetch(links + sources[i].first_link);
        prefetch(links + sources[i].first_link + sources[i].link_count);
      }
      for (u32 i = 0; i < source_count; ++i) {
        const auto source = sources[i];
        const std::size_t end = source.first_link + source.link_count;
        for (std::size_t link_index = source.first_link; link_index < end;) {
          const std::size_t chunk_end = std::min(end, link_index + capacity / 2);
          if (pending_count > capacity / 2) visit_pending();
          for (; link_index < chunk_end; ++link_index) {
            const u32 link = links[link_index];
            pending[pending_count] = u64{i} << 32 | link;
            pending_count += ((link & source.link_mask) != 0) & filter(source, link);
          }
        }
      }
      visit_pending();
    }
  }

  template <class Body>
  void for_each_seed_candidate(const float* energy, const float* min_noise, u32 cell_count,
                               float threshold, const Body& body) {
    std::array<u32, 8192> candidates;
    for (u32 begin = 0; begin < cell_count; begin += candidates.size()) {
      InterruptScope::poll();
      const u32 end = std::min<u32>(cell_count, begin + candidates.size());
      const u32 count = dispatch_instruction_set(instruction_set_, [&]<InstructionSet I>() {
        return find_seed_candidates<I>(energy, min_noise, begin, end, threshold, candidates.data());
      });
      for (u32 i = 0; i < count; ++i) body(candidates[i]);
    }
  }

  /// Processes one cluster at a time, and marks the perimeter cells that it has counted.
  static void count_perimeters(const Event& event);

  /// With sorted members, every later pass accesses the cell states in ascending order.
  static void sort_members(const Scratch& scratch, u32 member_count) {
    u32 used_bits = 0;
    for (u32 i = 0; i < member_count; ++i) used_bits |= scratch.members[i];
    const u32* const sorted = radix_sort<9>(scratch.members, scratch.queue, member_count, used_bits,
                                            [](u32 cell) { return cell; });
    if (sorted != scratch.members) std::copy_n(sorted, member_count, scratch.members);
  }

 private:
  [[nodiscard]] u64 read_clock() const {
    using namespace std::chrono;
    return is_timed_ ? nanoseconds(steady_clock::now().time_since_epoch()).count() : 0;
  }

  InstructionSet instruction_set_;
  bool is_timed_;
  u64 stage_start_;
};

}  // namespace femtobarn::calo
