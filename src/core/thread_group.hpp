#pragma once

// Threads that cooperate on one work item, such as an event. An algorithm is written once, as a
// template on a ThreadGroup, and runs on one CPU thread (SerialThreadGroup) or on several blocks of
// a GPU (cuda/thread_group.cuh).
//
// Between two calls of sync(), iterations run in an unspecified order. An algorithm is
// deterministic if it resolves every conflict with an integer maximum or sum.

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <utility>

#include "core/number.hpp"
#include "femtobarn/core/interrupt.hpp"

namespace femtobarn {

/// The `count` consecutive elements of an array that start at `begin`.
struct SortSegment {
  std::uint32_t begin, count;
};

/// Callback types that the concepts below test their members with.
namespace archetype {
struct LoopBody {
  FEMTOBARN_HOST_DEVICE void operator()(const auto&...) const {}
};
struct ElementAccessor {
  std::uint32_t* elements;
  FEMTOBARN_HOST_DEVICE std::uint32_t& operator()(std::uint32_t i) const { return elements[i]; }
};
struct SegmentAccessor {
  FEMTOBARN_HOST_DEVICE SortSegment operator()(std::uint32_t) const { return {}; }
};
}  // namespace archetype

/// Threads that divide a loop among themselves. All of them must make the same calls.
template <class T>
concept ParallelLoop = requires(T threads, std::uint32_t count, archetype::LoopBody body) {
  /// Whether a single thread runs all iterations, in ascending order.
  { T::is_serial } -> std::convertible_to<bool>;
  /// True in exactly one thread.
  { threads.is_leader() } -> std::same_as<bool>;
  /// Calls `body(i)` once for each i in [0, count).
  threads.for_each(count, body);
};

/// Threads with collective operations that need no barrier: a GPU's warp, or one CPU thread.
template <class T>
concept LaneGroup = ParallelLoop<T> && requires(T lanes, std::uint32_t count, double value,
                                                archetype::ElementAccessor get_element) {
  /// Returns the sum over the lanes, with the same bits in each lane.
  { lanes.sum(value) } -> std::same_as<double>;
  /// Replaces `get_element(i)`, for each i in [0, count), by the sum of the preceding elements.
  lanes.exclusive_scan(count, get_element);
};

/// Threads with a barrier, atomic operations and a sort.
template <class T>
concept ThreadGroup =
    ParallelLoop<T> && requires(T threads, std::uint32_t count, std::uint32_t word,
                                std::uint64_t wide_word, std::uint32_t* array,
                                archetype::LoopBody body, archetype::SegmentAccessor get_segment) {
      /// A barrier, which also makes each thread's writes visible to the others.
      threads.sync();
      /// Calls `body(lanes, i)` for each i in [0, count), with one LaneGroup for each i.
      threads.for_each_by_lanes(count, body);
      /// append(list, size, condition, value) atomically appends `value` if `condition` holds.
      /// `list` needs one spare element, because the CPU stores without a branch.
      threads.append(array, count, true, word);
      /// sort_segments(keys, buffer, count, max_segment_size, get_segment) sorts distinct keys
      /// within their segments, `get_segment(key)`. Returns `keys` or `buffer`, whichever holds the
      /// result.
      {
        threads.sort_segments(array, array, count, count, get_segment)
      } -> std::same_as<std::uint32_t*>;
      /// Atomic operations on their first argument, which return its previous value.
      { threads.fetch_add(word, word) } -> std::same_as<std::uint32_t>;
      { threads.fetch_max(word, word) } -> std::same_as<std::uint32_t>;
      { threads.fetch_max(wide_word, wide_word) } -> std::same_as<std::uint64_t>;
      { threads.exchange(word, word) } -> std::same_as<std::uint32_t>;
      { threads.compare_exchange(word, word, word) } -> std::same_as<std::uint32_t>;
      /// Atomic operations whose previous value is not available.
      threads.fetch_add(wide_word, wide_word);
      threads.fetch_or(word, word);
    };

/// The LaneGroup of one CPU thread.
struct SerialLanes {
  static constexpr bool is_serial = true;

  static bool is_leader() { return true; }

  template <class Body>
  [[gnu::always_inline]] static void for_each(std::uint32_t count, const Body& body) {
    for (std::uint32_t i = 0; i < count; ++i) body(i);
  }

  static double sum(double value) { return value; }

  template <class GetElement>
  static void exclusive_scan(std::uint32_t count, const GetElement& get_element) {
    std::uint32_t total = 0;
    for (std::uint32_t i = 0; i < count; ++i) total += std::exchange(get_element(i), total);
  }
};

/// The ThreadGroup of one CPU thread. An InterruptScope can stop its loops.
struct SerialThreadGroup {
  static constexpr bool is_serial = true;

  static bool is_leader() { return true; }
  static void sync() {}

  template <class Body>
  [[gnu::always_inline]] static void for_each(std::uint32_t count, const Body& body) {
    constexpr std::uint32_t poll_interval = 1 << 16;
    for (std::uint32_t first = 0; first < count; first += poll_interval) {
      if (first != 0) InterruptScope::poll();
      const std::uint32_t end = std::min(count, first + poll_interval);
      for (std::uint32_t i = first; i < end; ++i) body(i);
    }
  }

  template <class Body>
  [[gnu::always_inline]] static void for_each_by_lanes(std::uint32_t count, const Body& body) {
    constexpr std::uint32_t poll_interval = 1024;
    SerialLanes lanes;
    for (std::uint32_t i = 0; i < count; ++i) {
      if (i % poll_interval == poll_interval - 1) InterruptScope::poll();
      body(lanes, i);
    }
  }

  [[gnu::always_inline]] static void append(std::uint32_t* list, std::uint32_t& size,
                                            bool condition, std::uint32_t value) {
    const std::uint32_t index = size;
    list[index] = value;
    size = index + static_cast<std::uint32_t>(condition);
  }

  template <class Key, class GetSegment>
  static Key* sort_segments(Key* keys, Key*, std::uint32_t count, std::uint32_t,
                            const GetSegment& get_segment) {
    for (std::uint32_t begin = 0; begin < count;) {
      const std::uint32_t end = begin + get_segment(keys[begin]).count;
      std::sort(keys + begin, keys + end);
      begin = end;
    }
    return keys;
  }

  template <class T>
  static T fetch_add(T& target, T value) {
    return std::exchange(target, target + value);
  }
  template <class T>
  static T fetch_max(T& target, T value) {
    return std::exchange(target, math::max(target, value));
  }
  static void fetch_or(std::uint32_t& target, std::uint32_t bits) { target |= bits; }
  static std::uint32_t exchange(std::uint32_t& target, std::uint32_t value) {
    return std::exchange(target, value);
  }
  static std::uint32_t compare_exchange(std::uint32_t& target, std::uint32_t expected,
                                        std::uint32_t value) {
    return std::exchange(target, target == expected ? value : target);
  }
};

static_assert(LaneGroup<SerialLanes> && ThreadGroup<SerialThreadGroup>);

}  // namespace femtobarn
