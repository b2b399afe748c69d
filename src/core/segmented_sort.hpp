#pragma once

#include <cstdint>

#include "core/thread_group.hpp"

namespace femtobarn {

/// A parallel implementation of ThreadGroup's sort_segments, with one thread for each key however
/// unequal the segments are. Each key first counts the smaller keys in its run; pairs of runs are
/// then merged by binary search.
///
/// CUB has no equivalent: its sorts take either one block or a kernel launch of their own, and this
/// one runs on several blocks within a kernel.
template <ThreadGroup Threads, class Key, class GetSegment>
FEMTOBARN_HOST_DEVICE Key* merge_sort_segments(Threads& threads, Key* keys, Key* buffer,
                                               std::uint32_t count, std::uint32_t max_segment_size,
                                               const GetSegment& get_segment) {
  using Index = std::uint32_t;
  constexpr Index initial_run_size = 2048 / sizeof(Key);
  const auto scatter_keys = [&](const auto& compute_rank) {
    threads.for_each(count, [&](Index i) {
      const Key key = keys[i];
      const SortSegment segment = get_segment(key);
      const Index rank = compute_rank(keys + segment.begin, segment.count, i - segment.begin, key);
      buffer[segment.begin + rank] = key;
    });
    threads.sync();
    Key* const sorted = buffer;
    buffer = keys;
    keys = sorted;
  };
  scatter_keys([](const Key* segment, Index size, Index i, Key key) {
    const Index begin = i / initial_run_size * initial_run_size;
    const Index end = math::min(begin + initial_run_size, size);
    Index rank = begin;
    for (Index j = begin; j < end; ++j) rank += segment[j] < key;
    return rank;
  });
  for (Index run_size = initial_run_size; run_size < max_segment_size; run_size *= 2) {
    scatter_keys([run_size](const Key* segment, Index size, Index i, Key key) {
      const Index run_begin = i & ~(run_size - 1);
      const Index partner_begin = run_begin ^ run_size;
      Index lower = partner_begin;
      for (Index upper = math::min(partner_begin + run_size, size); lower < upper;) {
        const Index middle = (lower + upper) / 2;
        if (segment[middle] < key) {
          lower = middle + 1;
        } else {
          upper = middle;
        }
      }
      return math::min(run_begin, partner_begin) + (i - run_begin) + (lower - partner_begin);
    });
  }
  return keys;
}

}  // namespace femtobarn
