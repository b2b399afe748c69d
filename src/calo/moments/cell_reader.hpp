#pragma once

// The input and the output of the code that computes the moments of one cluster.

#include <concepts>

#include "calo/moments/isolation.hpp"
#include "core/symmetric_eigen.hpp"

namespace femtobarn::calo {

/// The cells and weights of one cluster.
struct ClusterCells {
  const u32* cells;
  const float* weights;  ///< null if all weights are 1
  u32 count, rank;

  FEMTOBARN_HOST_DEVICE ClusterCells(const EventCounters& counters, const ClusterRange* ranges,
                                     u32 rank)
      : cells(counters.cells + ranges[rank].begin),
        weights(counters.weights == nullptr ? nullptr : counters.weights + ranges[rank].begin),
        count(ranges[rank].count),
        rank(rank) {}

  /// Returns the cell's packed perimeter count if this cluster owns the cell, otherwise 0.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE double get_perimeter_count(const CellState& state) const {
    const bool is_owned = decode_owner_rank(state.owner_code()) == rank;
    return static_cast<double>(static_cast<i64>(state.perimeter_count() * is_owned));
  }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE float get_weight(u32 i) const {
    return weights == nullptr ? 1 : weights[i];
  }
};

/// Returns the noise for the significance moments, or 0 if that noise is not finite.
FEMTOBARN_HOST_DEVICE float get_moment_noise(const Event& event, u32 cell, float energy,
                                             float geometry_noise) {
  const float noise =
      event.get_noise(cell, energy, geometry_noise, event.job.plan.two_gaussian_moments);
  return is_finite(noise) ? noise : 0;
}

/// One cell of a cluster, or a SIMD pack of cells. A pack is padded with cells whose layer and
/// index are -1, and whose energy, noise and volume are 0.
template <class T>
struct WeightedCell {
  Vector3<T> position;
  T eta, phi, noise, volume;
  T layer, index;
  T is_em;            ///< 1 in an electromagnetic layer, otherwise 0
  T energy;           ///< the cell's energy times its weight
  T u;                ///< `energy`, or its magnitude if Plan::absolute_energy is set
  T perimeter_count;  ///< see ClusterCells::get_perimeter_count

  [[nodiscard]] FEMTOBARN_HOST_DEVICE T positive_u() const { return math::max(u, T(0)); }
};

/// Iterates over the cells of one cluster. `Number` is a SIMD pack on the CPU, and a double in each
/// lane of a warp on the GPU. The order of the cells is fixed, so sums are reproducible.
template <class T>
concept CellReader = requires(T reader, typename T::Number partial, archetype::LoopBody body) {
  /// Calls `body(cell)` with each WeightedCell<Number>.
  reader.for_each_cell(body);
  /// Reductions over the lanes.
  { reader.sum(partial) } -> std::same_as<double>;
  { reader.max(partial) } -> std::same_as<double>;
  /// Returns one word of the LayerSet of the layers in which the cluster has cells.
  { reader.get_layer_word(0U) } -> std::same_as<u64>;
};

/// Calls `body(layer)` for each of the `layer_count` layers in which the cluster has cells.
template <CellReader Reader, class Body>
FEMTOBARN_HOST_DEVICE void for_each_layer(Reader& reader, std::size_t layer_count,
                                          const Body& body) {
  for (u32 first = 0; first < layer_count; first += LayerSet::word_bits) {
    for (u64 bits = reader.get_layer_word(first / LayerSet::word_bits); bits != 0;
         bits &= bits - 1) {
      body(first + find_lowest_bit(bits));
    }
  }
}

/// Returns the largest `get_value(cell)` over the cluster.
template <CellReader Reader, class GetValue>
FEMTOBARN_HOST_DEVICE double find_max(Reader& reader, const GetValue& get_value) {
  typename Reader::Number maximum = -HUGE_VAL;
  reader.for_each_cell([&](const auto& cell) { maximum = math::max(maximum, get_value(cell)); });
  return reader.max(maximum);
}

/// Returns the highest index of a cell that satisfies `predicate`, or -1.
template <CellReader Reader, class Predicate>
FEMTOBARN_HOST_DEVICE double find_last_cell(Reader& reader, const Predicate& predicate) {
  using T = typename Reader::Number;
  return find_max(reader, [&](const WeightedCell<T>& cell) {
    return math::select(predicate(cell), cell.index, T(-1));
  });
}

/// Returns the sum of a vector over the lanes.
template <CellReader Reader>
FEMTOBARN_HOST_DEVICE Vector3<double> sum_vector(Reader& reader,
                                                 const Vector3<typename Reader::Number>& partial) {
  return {reader.sum(partial.x), reader.sum(partial.y), reader.sum(partial.z)};
}

FEMTOBARN_HOST_DEVICE double divide_or_zero(double numerator, double denominator) {
  return denominator != 0 ? numerator / denominator : 0;
}

/// Stores the moments of one cluster in the columns of a result.
struct MomentWriter {
  const Plan& plan;
  float* values;
  std::size_t stride, row, layer_count;
  bool is_active;  ///< true in one lane of a warp

  /// Does nothing if `moment` was not requested.
  FEMTOBARN_HOST_DEVICE void write(Moment moment, double value, u32 layer = 0) const {
    if (!is_active || !plan.requests(moment)) return;
    const std::size_t index = is_per_layer(moment) ? row * layer_count + layer : row;
    values[plan.first_column[static_cast<int>(moment)] * stride + index] =
        static_cast<float>(value);
  }
};

}  // namespace femtobarn::calo
