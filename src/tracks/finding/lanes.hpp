#pragma once

// The interface between the finder's formulas and the lanes that run them.

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>

#include "tracks/finding/job.hpp"
#include "tracks/model/arithmetic.hpp"

// A GPU thread overlaps the independent loads of a loop only if it is unrolled.
#ifdef __CUDACC__
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#define FEMTOBARN_OVERLAP_LOADS _Pragma("unroll 8")
#else
#define FEMTOBARN_OVERLAP_LOADS
#endif

namespace femtobarn::tracks::finding {

/// Lanes that process `width` consecutive elements of a column together: a SIMD pack, a warp, or
/// one GPU thread. A column must have `width` readable and writable elements beyond its end.
template <class L>
concept LaneSet = requires(float* column, typename L::Real value, void (*body)(int)) {
  { L::width } -> std::convertible_to<int>;
  { L::predicts_branches } -> std::convertible_to<bool>;
  { L::get_indices() } -> std::same_as<typename L::Real>;
  { L::load(column) } -> std::same_as<typename L::Real>;
  L::store(column, value);
  { L::any(value < value) } -> std::same_as<bool>;
  /// A Selection stores the lanes in which a mask is true, contiguously.
  (typename L::Selection(value < value)).store(column, value);
  /// for_each(count, body) distributes the calls `body(i)` over the threads of the set.
  L::for_each(1, body);
  /// synchronize() makes each lane's stores visible to the others.
  L::synchronize();
};

/// The widest LaneSet, by which columns are padded.
inline constexpr int column_padding = 32;

template <class T>
struct Quad {
  T a, b, c, d;
};

/// An array index for each lane of T.
template <class T>
struct LaneIndices {
  int lanes[lane_count<T>];

  LaneIndices() = default;
  FEMTOBARN_HOST_DEVICE explicit LaneIndices(const T& index) { store_lanes(lanes, index); }
};

/// The operations that cpu/pack_lanes.hpp specialises for a SIMD pack.
template <class T>
struct LaneOperations {
  /// Loads group number `quad` of four floats from each lane's record.
  template <class Record>
  FEMTOBARN_HOST_DEVICE static Quad<T> load(const Record* records, const LaneIndices<T>& indices,
                                            int quad) {
#ifdef __CUDACC__
    const float4 value = reinterpret_cast<const float4*>(records + indices.lanes[0])[quad];
    return {value.x, value.y, value.z, value.w};
#else
    return reinterpret_cast<const Quad<float>*>(records + indices.lanes[0])[quad];
#endif
  }

  /// Returns a bit for each lane in which `mask` is true.
  FEMTOBARN_HOST_DEVICE static unsigned to_bits(bool mask) { return mask ? 1 : 0; }

  FEMTOBARN_HOST_DEVICE static T estimate_reciprocal_sqrt(const T& x) { return reciprocal_sqrt(x); }
};

template <class T, class Record>
FEMTOBARN_HOST_DEVICE Quad<T> gather_quad(const Record* records, const LaneIndices<T>& indices,
                                          int quad) {
  return LaneOperations<T>::load(records, indices, quad);
}

/// Calls `body(lane)` for each lane of T in which `mask` is true.
template <class T, class Body>
FEMTOBARN_HOST_DEVICE void for_each_lane(const Mask<T>& mask, const Body& body) {
  if constexpr (lane_count<T> == 1) {
    if (mask) body(0);
  } else {
    for (unsigned bits = LaneOperations<T>::to_bits(mask); bits != 0; bits &= bits - 1)
      body(std::countr_zero(bits));
  }
}

template <class T>
FEMTOBARN_HOST_DEVICE int get_index_lane(const T& index, int lane) {
  return static_cast<int>(get_lane(index, lane));
}

/// Returns `x` limited to `maximum`. An `x` that is NaN gives `maximum`.
template <class T>
FEMTOBARN_HOST_DEVICE T at_most(const T& x, std::type_identity_t<T> maximum) {
  return math::select(x < maximum, x, maximum);
}

/// Returns `x`, raised to `minimum`. An `x` that is NaN gives `minimum`.
template <class T>
FEMTOBARN_HOST_DEVICE T at_least(const T& x, std::type_identity_t<T> minimum) {
  return math::select(x > minimum, x, minimum);
}

template <class T>
FEMTOBARN_HOST_DEVICE T square_root(const T& x) {
#ifdef __CUDA_ARCH__
  float root;
  asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(root) : "f"(x));
  return root;
#else
  return math::sqrt(x);
#endif
}

/// Returns 1 / sqrt(x) within 0.1%, which suffices for the width of a window.
template <class T>
FEMTOBARN_HOST_DEVICE T estimate_reciprocal_sqrt(const T& x) {
  return LaneOperations<T>::estimate_reciprocal_sqrt(x);
}

template <class T>
FEMTOBARN_HOST_DEVICE T estimate_sqrt(const T& x) {
  return x * estimate_reciprocal_sqrt(T(x + 1e-30F));
}

template <class T>
FEMTOBARN_HOST_DEVICE T approximate_log(const T& x) {
  return 0.69314718F * approximate_log2(x);
}

/// Returns the azimuth of (x, y) in turns from 0 to 1, within 3e-6.
template <class T>
FEMTOBARN_HOST_DEVICE T compute_azimuth(const T& x, const T& y) {
  const T abs_x = math::abs(x);
  const T abs_y = math::abs(y);
  const T ratio = at_most(abs_x, abs_y) * reciprocal(at_least(at_least(abs_x, abs_y), T(1e-20F)));
  const T r2 = square(ratio);
  // Abramowitz and Stegun, formula 4.4.47.
  T turns =
      (1 / two_pi) * ratio *
      (0.999866F + r2 * (-0.3302995F + r2 * (0.180141F + r2 * (0.0208351F * r2 - 0.085133F))));
  turns = math::select(abs_y > abs_x, T(0.25F - turns), turns);
  turns = math::select(x < 0, T(0.5F - turns), turns);
  return math::select(y < 0, T(1 - turns), turns);
}

/// Returns the ratio of a chord to its circular arc, within 0.3% up to a turn of 2 rad.
template <class T>
FEMTOBARN_HOST_DEVICE T compute_chord_ratio(const T& curvature, const T& chord) {
  const T h2 = at_most(T(0.25F * square(curvature * chord)), T(1));
  return 1 - h2 * (1.F / 6 + h2 * (0.0472F + 0.0545F * h2));
}

// Stages that use these run on many threads of a GPU, but on one thread of the CPU.

/// Increments `counter`, and returns its previous value.
FEMTOBARN_HOST_DEVICE int increment_counter(int& counter, int amount = 1) {
#ifdef __CUDA_ARCH__
  return atomicAdd(&counter, amount);
#else
  return (counter += amount) - amount;
#endif
}

FEMTOBARN_HOST_DEVICE void place_bid(std::uint64_t& highest_bid, std::uint64_t bid) {
#ifdef __CUDA_ARCH__
  atomicMax(reinterpret_cast<unsigned long long*>(&highest_bid), bid);
#else
  highest_bid = math::max(highest_bid, bid);
#endif
}

FEMTOBARN_HOST_DEVICE void update_maximum(int& maximum, int value) {
#ifdef __CUDA_ARCH__
  atomicMax(&maximum, value);
#else
  maximum = math::max(maximum, value);
#endif
}

/// For numbers that are not negative, whose bit patterns have the same order.
FEMTOBARN_HOST_DEVICE void update_maximum(float& maximum, float value) {
#ifdef __CUDA_ARCH__
  if (value > maximum) atomicMax(reinterpret_cast<int*>(&maximum), __float_as_int(value));
#else
  maximum = math::max(maximum, value);
#endif
}

// These are atomic on the CPU too.

FEMTOBARN_HOST_DEVICE void add_to_count(std::int64_t& count, std::int64_t amount) {
  if (amount == 0) return;
#ifdef __CUDA_ARCH__
  // The threads of a warp combine their amounts, because atomics on one address are serial.
  namespace cg = cooperative_groups;
  const cg::coalesced_group group = cg::labeled_partition(cg::coalesced_threads(), &count);
  amount = cg::reduce(group, amount, cg::plus<std::int64_t>());
  if (group.thread_rank() == 0) atomicAdd(reinterpret_cast<unsigned long long*>(&count), amount);
#else
  __atomic_fetch_add(&count, amount, __ATOMIC_RELAXED);
#endif
}

FEMTOBARN_HOST_DEVICE void mark_capped(const Job& job, int event) {
#ifdef __CUDA_ARCH__
  job.event_counters[event].is_capped = 1;
#else
  __atomic_store_n(&job.event_counters[event].is_capped, 1, __ATOMIC_RELAXED);
#endif
}

/// The free hits of a segment within an interval of azimuth, which may wrap around.
struct AzimuthRange {
  int position = 0, end = 0;
  int wrapped_begin = 0, wrapped_end = 0;

  AzimuthRange() = default;

  /// `centre` is between -1 and 2 turns, and `half_width` is not negative.
  FEMTOBARN_HOST_DEVICE AzimuthRange(const Job& job, const Segment& segment, float centre,
                                     float half_width) {
    const int size = segment.size;
    const int* const cells = job.free_cell_begin + segment.begin;
    const float width = at_most(2 * half_width + 2e-5F, 1.F);
    float start = centre - 0.5F * width + 2;
    start -= static_cast<float>(static_cast<int>(start));
    const int first = math::min(static_cast<int>(start * static_cast<float>(size)), size);
    const int last = static_cast<int>((start + width) * static_cast<float>(size)) + 1;
    position = cells[first];
    end = cells[math::min(last, size)];
    if (last > size) [[unlikely]] {
      wrapped_begin = cells[0];
      wrapped_end = cells[math::min(last - size, first)];
    }
  }

  FEMTOBARN_HOST_DEVICE int count_hits() const {
    return end - position + wrapped_end - wrapped_begin;
  }

  /// Returns whether hits remain, which are then those from `position` to below `end`.
  FEMTOBARN_HOST_DEVICE bool has_hits() {
    if (position < end) return true;
    if (wrapped_begin == wrapped_end) [[likely]]
      return false;
    position = wrapped_begin;
    end = wrapped_end;
    wrapped_begin = wrapped_end;
    return true;
  }
};

}  // namespace femtobarn::tracks::finding
