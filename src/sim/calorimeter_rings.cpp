#include "sim/calorimeter_rings.hpp"

#include <algorithm>
#include <numbers>

namespace femtobarn::sim {
namespace {

/// The tolerance of a ring's edges, as a fraction of a cell.
constexpr float ring_tolerance = 1e-3F;

/// Returns the number of cells of the ring that starts at `first`, or 0 if none does.
std::int32_t count_ring_cells(const calo::Cells& cells, const calo::Locator& locator,
                              std::size_t first) {
  const calo::Box* const boxes = locator.boxes + first;
  const std::uint16_t* const layers = cells.layer.data() + first;
  if (locator.get_grid(layers[0], false).is_planar) return 0;
  const double exact_count = std::numbers::pi / boxes[0].half_b;
  const double rounded_count = std::round(exact_count);
  if (!(std::abs(exact_count - rounded_count) < ring_tolerance &&
        rounded_count <= static_cast<double>(cells.layer.size() - first))) {
    return 0;
  }
  const auto count = static_cast<std::int32_t>(rounded_count);
  const auto pitch = static_cast<float>(2 * std::numbers::pi / rounded_count);
  const calo::Box expected = boxes[0];
  int mismatch_count = 0;
  for (std::int32_t i = 0; i < count; ++i) {
    const float eta_error =
        std::abs(boxes[i].a - expected.a) + std::abs(boxes[i].half_a - expected.half_a);
    const float phi_error = std::abs(boxes[i].b - expected.b - static_cast<float>(i) * pitch) +
                            std::abs(boxes[i].half_b - expected.half_b);
    mismatch_count += static_cast<int>(eta_error > ring_tolerance * expected.half_a) +
                      static_cast<int>(phi_error > ring_tolerance * expected.half_b) +
                      static_cast<int>(layers[i] != layers[0]);
  }
  return mismatch_count == 0 ? count : 0;
}

}  // namespace

std::vector<RingLayer> RingLayer::index_layers(const calo::Cells& cells,
                                               const calo::Locator& locator,
                                               std::size_t layer_count) {
  using std::numbers::pi;
  std::vector<RingLayer> layers(layer_count);
  std::vector<char> is_irregular(layer_count);
  for (std::size_t cell = 0; cell < cells.layer.size();) {
    const std::size_t layer = cells.layer[cell];
    const std::int32_t count =
        is_irregular[layer] != 0 ? 0 : count_ring_cells(cells, locator, cell);
    if (count == 0) {
      is_irregular[layer] = 1;
      ++cell;
      continue;
    }
    const calo::Box& box = locator.boxes[cell];
    layers[layer].rings_.push_back(
        {box.a - box.half_a, box.a + box.half_a,
         static_cast<float>(calo::wrap_angle(double{box.b} - box.half_b) - 2 * pi),
         static_cast<float>(count / (2 * pi)), static_cast<calo::u32>(cell), count});
    cell += count;
  }
  for (std::size_t i = 0; i < layer_count; ++i) {
    if (is_irregular[i] != 0) layers[i].rings_.clear();
    if (!layers[i].is_empty()) layers[i].build_bins();
  }
  return layers;
}

void RingLayer::build_bins() {
  std::ranges::sort(rings_, {}, &Ring::min_eta);
  // Locator::find_cell extends a cell into a gap by 1% of its width.
  float previous_margin = 0;
  for (std::size_t i = 0; i < rings_.size(); ++i) {
    Ring& ring = rings_[i];
    const float margin = 0.01F * (ring.max_eta - ring.min_eta);
    ring.min_eta -= margin;
    ring.max_eta += margin;
    if (const float overlap = i == 0 ? 0 : rings_[i - 1].max_eta - ring.min_eta; overlap > 0) {
      if (overlap > margin + previous_margin + std::min(margin, previous_margin)) {
        rings_.clear();
        return;
      }
      ring.min_eta += overlap * margin / (margin + previous_margin);
      rings_[i - 1].max_eta = ring.min_eta;
    }
    previous_margin = margin;
  }
  min_eta_ = rings_.front().min_eta;
  max_eta_ = rings_.back().max_eta;
  constexpr float bins_per_ring = 4;
  bins_per_eta_ = bins_per_ring * static_cast<float>(rings_.size()) / (max_eta_ - min_eta_);
  for (calo::u32 i = 0; i < rings_.size(); ++i)
    first_rings_.resize(get_bin(rings_[i].max_eta) + 1, i);
}

}  // namespace femtobarn::sim
