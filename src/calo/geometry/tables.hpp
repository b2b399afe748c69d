#pragma once

// The geometry as the algorithms read it: plain tables, in host memory or on a GPU.

#include <bit>
#include <cstdint>
#include <numbers>

#include "calo/geometry/layer_set.hpp"
#include "core/number.hpp"
#include "femtobarn/calo/geometry.hpp"

/// A variant of FEMTOBARN_HOST_DEVICE that is not inlined on the host. GCC stops inlining even the
/// smallest callees into a function that has grown large.
#ifdef __CUDACC__
#define FEMTOBARN_HOST_NOINLINE FEMTOBARN_HOST_DEVICE
#else
#define FEMTOBARN_HOST_NOINLINE [[gnu::noinline, gnu::flatten]]
#endif

namespace femtobarn::calo {

using u32 = std::uint32_t;
using u64 = std::uint64_t;
using i64 = std::int64_t;

inline constexpr u32 no_cell = ~u32{0};

/// The largest abs(eta) of a cell.
inline constexpr float max_abs_eta = 32;

/// Returns the pseudorapidity of a position, limited to max_abs_eta.
FEMTOBARN_HOST_DEVICE float compute_eta(double x, double y, double z) {
  const auto eta = static_cast<float>(std::asinh(z / math::max(std::sqrt(x * x + y * y), 1e-30)));
  return math::max(-max_abs_eta, math::min(eta, float{max_abs_eta}));
}

/// A link is an entry of the neighbour table: the index of the target cell, with these flags above
/// it. The `from_` flags describe the reverse link, so that searches can run backwards.
namespace link_bits {
inline constexpr u32 target = max_cells - 1;
inline constexpr u32 all_2d = 1U << 25;
inline constexpr u32 all_3d = 1U << 26;
inline constexpr u32 super_3d = 1U << 27;
inline constexpr u32 next_sampling = 1U << 28;
inline constexpr u32 from_inside = 1U << 29;   ///< the reverse link leads outwards
inline constexpr u32 from_outside = 1U << 30;  ///< the reverse link leads inwards
inline constexpr u32 from_2d = 1U << 31;       ///< the reverse link has an in-layer kind
}  // namespace link_bits

FEMTOBARN_HOST_DEVICE u32 get_target(u32 link) { return link & link_bits::target; }

/// A cell's range of the neighbour table. The links of in-layer kinds come first.
struct alignas(8) CellNode {
  static constexpr u32 saturated_count = (1U << 13) - 1;

  u32 first_link;
  u32 saturating_link_count : 13;  ///< read it through GeometryTables::count_links
  u32 is_irregular : 1;            ///< an in-layer link exists only in reverse, or leaves the layer
  u32 is_forward : 1;              ///< the forward restriction applies to the cell
  u32 in_layer_count : 7;
  u32 layer : 10;
};

/// The properties of a cell that the moments need, in half a cache line.
struct alignas(32) CellProperties {
  float x, y, z, eta, phi, noise, volume;
  u32 layer;
};

/// The parameters of a cell's two-Gaussian noise model; see Cells::noise_sigma1.
struct alignas(16) TwoGaussianNoise {
  float sigma1, sigma2, ratio, pileup;
};

/// A slot of the open-addressing hash table from detector ids to cell indices.
struct alignas(16) IdSlot {
  u64 id;
  u32 cell;
};

FEMTOBARN_HOST_DEVICE u32 hash_id(u64 id) {
  id = (id ^ (id >> 32)) * 0x9E3779B97F4A7C15ULL;
  return static_cast<u32>(((id ^ (id >> 29)) * 0xBF58476D1CE4E5B9ULL) >> 32);
}

/// The abs(eta) below which a layer's cells follow each set of cross-talk rules.
struct CrosstalkRange {
  float middle_max_eta, back_max_eta;
};

struct GeometryTables {
  u32 cell_count;
  u32 layer_count;
  const CellNode* nodes;  ///< a node with a saturated link count is followed by another node
  const u32* links;
  const std::uint16_t* kinds;  ///< for each link; 0 if the link exists only in reverse
  const CellProperties* properties;
  const float* noise;  ///< infinite for a cell without a usable noise
  const CrosstalkRange* crosstalk_ranges;
  bool has_mixed_links;  ///< some link has both an in-layer kind and a kind between layers

  // These tables are null if the geometry lacks their columns.
  const TwoGaussianNoise* two_gaussian_noise;
  const float* min_noise;        ///< a lower bound of the two-Gaussian noise at any energy
  const bool* is_dominated;      ///< for hits only: the cell cannot be a local maximum
  bool has_ranked_ties = false;  ///< whether `is_dominated` decides between equal energies
  const IdSlot* id_slots;
  u32 id_slot_mask;

  /// Returns the number of links of `cell`, whose entry of `nodes` is `node`.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE u32 count_links(u32 cell, CellNode node) const {
    if (node.saturating_link_count == CellNode::saturated_count) [[unlikely]] {
      return nodes[cell + 1].first_link - node.first_link;
    }
    return node.saturating_link_count;
  }

  /// Returns the cell that has the detector id `id`, or no_cell.
  FEMTOBARN_HOST_DEVICE u32 find_cell(u64 id) const {
    u32 slot = hash_id(id) & id_slot_mask;
    while (id_slots[slot].cell != no_cell && id_slots[slot].id != id) {
      slot = (slot + 1) & id_slot_mask;
    }
    return id_slots[slot].cell;
  }
};

/// Prefetches on a CPU only. A GPU hides the latency behind other threads.
FEMTOBARN_HOST_DEVICE void prefetch([[maybe_unused]] const void* address) {
#ifndef __CUDA_ARCH__
  __builtin_prefetch(address);
  asm volatile("");  // without a side effect, GCC removes calls of this function
#endif
}

FEMTOBARN_HOST_DEVICE u32 find_lowest_bit(u64 bits) {
#ifdef __CUDA_ARCH__
  return __ffsll(static_cast<long long>(bits)) - 1;
#else
  return std::countr_zero(bits);
#endif
}

/// Returns `angle` reduced to the interval [-pi, pi).
template <class T>
FEMTOBARN_HOST_DEVICE T wrap_angle(const T& angle) {
  constexpr double two_pi = 2 * std::numbers::pi;
  return angle - two_pi * math::floor(angle * (1 / two_pi) + 0.5);
}

}  // namespace femtobarn::calo
