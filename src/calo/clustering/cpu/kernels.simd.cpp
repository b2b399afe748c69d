#include "calo/clustering/cpu/kernels.hpp"

#include <algorithm>
#include <cstring>

#include "calo/moments/cluster_moments.hpp"
#include "femtobarn/core/interrupt.hpp"

namespace femtobarn::calo {
namespace {

using simd::Pack;

/// The CellReader of the CPU. A cluster's cells are gathered into columns: once if they fit one
/// tile, and otherwise tile by tile in every pass.
class PackReader {
 public:
  using Number = Pack;

  explicit PackReader(const Event& event) : event_(event) {}

  void load_cluster(const ClusterCells& cluster) {
    cluster_ = &cluster;
    layers_.words[0] = 0;
    if (has_many_layers()) layers_ = {};
    for (u32 first = 0; first < cluster.count; first += tile_capacity) gather_tile(first);
  }

  template <class Body>
  [[gnu::always_inline]] void for_each_cell(const Body& body) {
    for (u32 first = 0; first < cluster_->count; first += tile_capacity) {
      if (first != tile_begin_) [[unlikely]] {
        gather_tile(first);
      }
      for (u32 i = 0; i < tile_size_; i += simd::lanes) {
        const auto load = [i](const auto& column) {
          return Pack(column + i, simd::stdx::element_aligned);
        };
        body(WeightedCell<Pack>{{load(x_), load(y_), load(z_)},
                                load(eta_),
                                load(phi_),
                                load(noise_),
                                load(volume_),
                                load(layer_),
                                load(index_),
                                load(is_em_),
                                load(energy_),
                                load(u_),
                                load(perimeter_count_)});
      }
    }
  }

  [[gnu::always_inline]] static double sum(const Pack& partial) { return reduce(partial); }
  [[gnu::always_inline]] static double max(const Pack& partial) {
    return reduce(partial, [](const auto& a, const auto& b) { return simd::stdx::max(a, b); });
  }
  [[nodiscard]] u64 get_layer_word(u32 word) const { return layers_.words[word]; }

 private:
  static constexpr u32 tile_capacity = 512;

  using Float8 [[gnu::vector_size(32)]] = float;
  static_assert(sizeof(CellProperties) == sizeof(Float8));

  /// Copies the properties of eight `cells` into the columns at `offset`, by three perfect
  /// shuffles.
  [[gnu::always_inline]] void transpose_properties(const CellProperties* properties,
                                                   const u32* cells, u32 offset) {
    Float8 rows[8];
    for (int i = 0; i < 8; ++i) std::memcpy(&rows[i], properties + cells[i], sizeof(Float8));
    for (int step = 0; step < 3; ++step) {
      Float8 shuffled[8];
      for (int i = 0; i < 4; ++i) {
        shuffled[2 * i] = __builtin_shufflevector(rows[i], rows[i + 4], 0, 8, 1, 9, 2, 10, 3, 11);
        shuffled[2 * i + 1] =
            __builtin_shufflevector(rows[i], rows[i + 4], 4, 12, 5, 13, 6, 14, 7, 15);
      }
      for (int i = 0; i < 8; ++i) rows[i] = shuffled[i];
    }
    void* const columns[8] = {x_ + offset,   y_ + offset,     z_ + offset,      eta_ + offset,
                              phi_ + offset, noise_ + offset, volume_ + offset, layer_ + offset};
    for (int i = 0; i < 8; ++i) std::memcpy(columns[i], &rows[i], sizeof(Float8));
  }

  [[nodiscard]] bool has_many_layers() const {
    return event_.job.tables.layer_count > LayerSet::word_bits;
  }

  /// Fills `is_em_` and adds to `layers_`, for the first `size` cells of the tile.
  [[gnu::always_inline]] void classify_layers(u32 size) {
    const LayerSet& em_layers = event_.job.plan.layers.em;
    if (has_many_layers()) {
      for (u32 i = 0; i < size; ++i) {
        is_em_[i] = static_cast<int>(em_layers.contains(layer_[i]));
        layers_.insert_if(true, layer_[i]);
      }
      return;
    }
    const u64 em_word = em_layers.words[0];
    u64 layer_word = layers_.words[0];
    for (u32 i = 0; i < size; i += 8) {
#pragma omp simd reduction(| : layer_word)
      for (u32 j = i; j < i + 8; ++j) {
        is_em_[j] = static_cast<int>((em_word >> layer_[j]) & 1);
        layer_word |= u64{1} << layer_[j];
      }
    }
    layers_.words[0] = layer_word;
  }

  [[gnu::noinline]] void gather_tile(u32 first) {
    if (first != 0) InterruptScope::poll();
    const Job& job = event_.job;
    const ClusterCells cluster = *cluster_;
    const CellState* const states = event_.scratch.states;
    const u32 size = std::min(tile_capacity, cluster.count - first);
    const u32* const cells = cluster.cells + first;
    for (u32 i = 0; i < size; ++i) {
      const CellState& state = states[cells[i]];
      index_[i] = cells[i];
      energy_[i] = double{cluster.get_weight(first + i)} * state.energy;
      perimeter_count_[i] = cluster.get_perimeter_count(state);
    }
    std::fill_n(index_ + size, 8, cells[0]);
    for (u32 i = 0; i < size; i += 8) {
      transpose_properties(job.tables.properties, reinterpret_cast<const u32*>(index_) + i, i);
    }
    const bool has_event_noise = job.plan.two_gaussian_moments || job.inputs.noise != nullptr;
    if (has_event_noise && job.plan.requests(Moment::significance, Moment::cell_significance,
                                             Moment::cell_sig_sampling)) {
      for (u32 i = 0; i < size; ++i) {
        noise_[i] = get_moment_noise(event_, cells[i], states[cells[i]].energy, noise_[i]);
      }
    }
    classify_layers(size);
    for (u32 i = 0; i < size; i += 8) {
#pragma omp simd
      for (u32 j = i; j < i + 8; ++j) noise_[j] = is_finite(noise_[j]) ? noise_[j] : 0;
    }
    for (u32 i = size; i < size + 8; ++i) {
      energy_[i] = noise_[i] = volume_[i] = 0;
      layer_[i] = index_[i] = -1;
    }
    for (u32 i = 0; i < size; i += simd::lanes) {
      const Pack energy = simd::load(energy_ + i);
      simd::store(u_ + i, job.plan.absolute_energy ? math::abs(energy) : energy);
    }
    tile_begin_ = first;
    tile_size_ = size;
  }

  template <class T>
  using TileColumn = T[tile_capacity + 16];
  alignas(64) TileColumn<float> x_{}, y_{}, z_{}, eta_{}, phi_{}, noise_{}, volume_{};
  TileColumn<int> layer_{}, index_{}, is_em_{};
  TileColumn<double> energy_{}, u_{}, perimeter_count_{};

  const Event& event_;
  const ClusterCells* cluster_ = nullptr;
  u32 tile_begin_ = 0, tile_size_ = 0;
  LayerSet layers_{};
};

}  // namespace

template <InstructionSet>
u32 find_seed_candidates(const float* energy, const float* min_noise, u32 begin, u32 end,
                         float threshold, u32* candidates) {
  constexpr u32 pack_size = simd::PackOf<float>::size();
  u32 count = 0;
  const auto test_cells = [&](u32 first, u32 last) {
    for (u32 i = first; i < last; ++i) {
      candidates[count] = i;
      count += is_seed_candidate(energy[i], min_noise[i], threshold);
    }
  };
  for (; begin + pack_size <= end; begin += pack_size) {
    if (math::any(is_seed_candidate(simd::load(energy + begin), simd::load(min_noise + begin),
                                    threshold))) {
      test_cells(begin, begin + pack_size);
    }
  }
  test_cells(begin, end);
  return count;
}

template <InstructionSet>
void compute_event_moments(const Event& event, float* values) {
  constexpr u32 max_prefetched_cells = 128;
  const Job& job = event.job;
  const ClusterRange* const ranges = event.scratch.cluster_ranges;
  const u32 cluster_count = event.counters.cluster_count;
  std::fill_n(values, std::size_t{cluster_count} * job.plan.column_count, 0.0F);
  SerialLanes lanes;
  PackReader reader(event);
  for (u32 rank = 0; rank < cluster_count; ++rank) {
    if (rank % 1024 == 1023) InterruptScope::poll();
    const ClusterCells cluster(event.counters, ranges, rank);
    reader.load_cluster(cluster);
    const ClusterCells next_cluster(event.counters, ranges, std::min(rank + 1, cluster_count - 1));
    for (u32 i = 0; i < std::min(next_cluster.count, max_prefetched_cells); ++i) {
      prefetch(job.tables.properties + next_cluster.cells[i]);
      prefetch(event.scratch.states + next_cluster.cells[i]);
    }
    compute_moments(lanes, reader, event, cluster,
                    {job.plan, values, cluster_count, rank, job.tables.layer_count, true});
  }
}

template u32 find_seed_candidates<simd::instruction_set>(const float*, const float*, u32, u32,
                                                         float, u32*);
template void compute_event_moments<simd::instruction_set>(const Event&, float*);

}  // namespace femtobarn::calo
