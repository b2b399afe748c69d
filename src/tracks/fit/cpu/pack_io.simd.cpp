// Loads packs of tracks from a batch, and stores their results.

#include "tracks/fit/cpu/output_angles.hpp"
#include "tracks/fit/cpu/pack_schedule.hpp"

namespace femtobarn::tracks::cpu {
namespace {

constexpr std::size_t cache_line_bytes = 64;

/// Prefetches the memory `offset` bytes after `element`, which may be beyond its array.
[[gnu::always_inline]] inline void prefetch_output(const void* element, std::size_t offset) {
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(element) + offset;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 1);
}

/// Prefetches the hits [first_hit, end_hit). The hardware prefetcher loses the access pattern
/// during a fit.
template <class Real>
[[gnu::always_inline]] inline void prefetch_hits(const Inputs<Real>& inputs, std::int64_t first_hit,
                                                 std::int64_t end_hit) {
  const auto prefetch_rows = [=](const Real* array, int width) __attribute__((always_inline)) {
    if (array == nullptr) return;
    constexpr int level_2_locality = 2;  // the fit's own data fill level 1
    constexpr int cache_line_size = cache_line_bytes / sizeof(Real);
    for (std::int64_t i = first_hit * width; i < end_hit * width; i += cache_line_size) {
      __builtin_prefetch(array + i, 0, level_2_locality);
    }
    __builtin_prefetch(array + end_hit * width - 1, 0, level_2_locality);
  };
  prefetch_rows(inputs.position, 3);
  prefetch_rows(inputs.covariance, 6);
}

/// Stores all columns of width 1. `store_column(column, get_value)` stores the values that
/// `get_value(pack_index)` returns.
template <class Real, class StoreColumn>
[[gnu::always_inline]] inline void store_columns(const Outputs<Real>& outputs,
                                                 const ResultRow<Pack>* rows, const Pack* phi,
                                                 const Pack* eta, const StoreColumn& store_column) {
  const auto store_member = [&](auto* column,
                                Pack ResultRow<Pack>::* member) __attribute__((always_inline)) {
    store_column(column, [=](std::size_t i) { return rows[i].*member; });
  };
  store_member(outputs.d0, &ResultRow<Pack>::d0);
  store_member(outputs.z0, &ResultRow<Pack>::z0);
  store_column(outputs.phi, [=](std::size_t i) { return phi[i]; });
  store_member(outputs.cot_theta, &ResultRow<Pack>::cot_theta);
  store_member(outputs.q_over_pt, &ResultRow<Pack>::q_over_pt);
  store_member(outputs.pt, &ResultRow<Pack>::pt);
  store_column(outputs.eta, [=](std::size_t i) { return eta[i]; });
  store_member(outputs.charge, &ResultRow<Pack>::charge);
  store_member(outputs.status, &ResultRow<Pack>::status);
  store_member(outputs.method, &ResultRow<Pack>::method);
  if (outputs.covariance == nullptr) return;
  store_member(outputs.chi2, &ResultRow<Pack>::chi2);
  store_member(outputs.ndf, &ResultRow<Pack>::ndf);
  if (outputs.chi2_circle == nullptr) return;
  store_member(outputs.chi2_circle, &ResultRow<Pack>::chi2_circle);
  store_member(outputs.chi2_line, &ResultRow<Pack>::chi2_line);
}

}  // namespace

template <InstructionSet, class Real>
std::size_t PackSchedule::load_group(const Inputs<Real>& inputs, int hit_count, int index,
                                     std::span<PackedTracks> tracks, PackIndices* packs) const {
  const int bucket_end = offsets_[hit_count + 1];
  const auto are_consecutive = [&](int first, int count) {
    return first + count <= bucket_end && order_[first + count - 1] - order_[first] < count;
  };
  const bool has_options = PackedTracks::has_options(inputs);
  std::size_t pack_count = 0;
  for (; pack_count < tracks.size() && index < bucket_end; ++pack_count, index += lane_count) {
    PackIndices& pack = packs[pack_count];
    pack.is_contiguous = are_consecutive(index, lane_count);
    if (pack.is_contiguous) {
      const std::int64_t first_track = first_ + order_[index];
      for (int lane = 0; lane < lane_count; ++lane) pack.tracks[lane] = first_track + lane;
      std::memcpy(pack.first_hits.data(), inputs.offsets + first_track, sizeof(LaneIndices));
    } else {
      for (int lane = 0; lane < lane_count; ++lane) {
        pack.tracks[lane] = first_ + order_[std::min(index + lane, bucket_end - 1)];
        pack.first_hits[lane] = inputs.offsets[pack.tracks[lane]];
      }
    }
    tracks[pack_count].hit_count = hit_count;
    tracks[pack_count].load_hits(inputs, pack);
    if (has_options) tracks[pack_count].load_options(inputs, pack);
  }

  const int next_count = std::min(static_cast<int>(tracks.size()) * lane_count, bucket_end - index);
  const int run_length = next_count > 0 && are_consecutive(index, next_count) ? next_count : 1;
  for (int i = index; i < index + next_count; i += run_length) {
    const std::int64_t* const hit_offsets = inputs.offsets + first_ + order_[i];
    prefetch_hits(inputs, hit_offsets[0], hit_offsets[run_length]);
  }
  return pack_count;
}

template <InstructionSet, class Real>
void store_rows(const Outputs<Real>& outputs, const ResultRow<Pack>* rows,
                std::span<const PackIndices> packs) {
  // The processor overlaps consecutive evaluations of one function.
  Pack phi[max_group_size];
  Pack eta[max_group_size];
  for (std::size_t i = 0; i < packs.size(); ++i)
    phi[i] = compute_phi<Real>(rows[i].cos_phi, rows[i].sin_phi);
  for (std::size_t i = 0; i < packs.size(); ++i) eta[i] = compute_eta<Real>(rows[i].cot_theta);

  // A column's stores are adjacent, since the columns may compete for one set of the cache.
  const std::int64_t first_track = packs[0].tracks[0];
  const bool is_contiguous =
      packs.back().is_contiguous &&
      packs.back().tracks.back() - first_track < std::ssize(packs) * lane_count;
  if (is_contiguous && packs.size() == max_group_size) {
    store_columns(outputs, rows, phi, eta,
                  [=](auto* column, const auto& get_value) __attribute__((always_inline)) {
                    prefetch_output(column + first_track, 2 * cache_line_bytes);
                    FEMTOBARN_UNROLL
                    for (std::size_t i = 0; i < max_group_size; ++i) {
                      store_converted(column + first_track + i * lane_count,
                                      __builtin_bit_cast(Vector<double>, get_value(i)));
                    }
                  });
  } else {
    store_columns(outputs, rows, phi, eta,
                  [=](auto* column, const auto& get_value) __attribute__((always_inline)) {
                    for (std::size_t i = 0; i < packs.size(); ++i) {
                      if (packs[i].is_contiguous) {
                        store_converted(column + packs[i].tracks[0],
                                        __builtin_bit_cast(Vector<double>, get_value(i)));
                      } else {
                        scatter_lanes(column, get_value(i), packs[i].tracks);
                      }
                    }
                  });
  }
  if (outputs.covariance == nullptr) return;
  for (std::size_t i = 0; i < packs.size(); ++i) {
    scatter_rows(outputs.covariance, rows[i].covariance.elements, packs[i].tracks);
    if (!is_contiguous) continue;
    constexpr std::size_t pack_bytes = lane_count * covariance_size * sizeof(Real);
    for (std::size_t offset = 0; offset < pack_bytes; offset += cache_line_bytes) {
      prefetch_output(outputs.covariance + packs[i].tracks[0] * covariance_size,
                      packs.size() * pack_bytes + offset);
    }
  }
}

template std::size_t PackSchedule::load_group<simd::instruction_set>(const Inputs<float>&, int, int,
                                                                     std::span<PackedTracks>,
                                                                     PackIndices*) const;
template std::size_t PackSchedule::load_group<simd::instruction_set>(const Inputs<double>&, int,
                                                                     int, std::span<PackedTracks>,
                                                                     PackIndices*) const;
template void store_rows<simd::instruction_set>(const Outputs<float>&, const ResultRow<Pack>*,
                                                std::span<const PackIndices>);
template void store_rows<simd::instruction_set>(const Outputs<double>&, const ResultRow<Pack>*,
                                                std::span<const PackIndices>);

}  // namespace femtobarn::tracks::cpu
