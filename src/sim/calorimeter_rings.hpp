#pragma once

// A compact index of the layers that consist of rings. A ring is a run of consecutive cells that
// have the same range of eta, and divide the azimuth equally in ascending order.

#include <vector>

#include "calo/geometry/locator.hpp"

namespace femtobarn::sim {

class RingLayer {
 public:
  /// Returns an index for each layer of `cells`. That of a layer of other cells is empty.
  static std::vector<RingLayer> index_layers(const calo::Cells& cells, const calo::Locator& locator,
                                             std::size_t layer_count);

  [[nodiscard]] bool is_empty() const { return rings_.empty(); }

  /// Returns what Locator::find_cell does, for `phi` in [-pi, pi].
  [[nodiscard, gnu::always_inline]] calo::u32 find_cell(float eta, float phi) const {
    if (!(eta >= min_eta_ && eta < max_eta_)) return calo::no_cell;
    const Ring* ring = &rings_[first_rings_[get_bin(eta)]];
    ring += eta >= ring->max_eta ? 1 : 0;
    while (eta >= ring->max_eta) ++ring;
    if (eta < ring->min_eta) return calo::no_cell;
    auto index = static_cast<std::int32_t>((phi - ring->min_phi) * ring->cells_per_radian);
    index -= index >= ring->cell_count ? ring->cell_count : 0;
    index -= index >= ring->cell_count ? ring->cell_count : 0;  // phi may be pi
    return ring->first_cell + index;
  }

 private:
  struct Ring {
    float min_eta, max_eta;
    float min_phi;  ///< the first cell's lower edge, in [-3 pi, -pi]
    float cells_per_radian;
    calo::u32 first_cell;
    std::int32_t cell_count;
  };

  [[nodiscard, gnu::always_inline]] std::int32_t get_bin(float eta) const {
    return static_cast<std::int32_t>((eta - min_eta_) * bins_per_eta_);
  }

  /// Sorts the rings and builds the bins, or empties the layer if rings overlap.
  void build_bins();

  std::vector<Ring> rings_;
  std::vector<calo::u32>
      first_rings_;  ///< for each bin of eta, the first ring that ends in or after it
  float min_eta_ = 0, max_eta_ = 0, bins_per_eta_ = 0;
};

}  // namespace femtobarn::sim
