#pragma once

// Moments of the distribution of energy among cells and layers: fractions, densities, significances
// and isolation. Each function requires a cluster with at least one positive cell.

#include "calo/moments/kinematics.hpp"

namespace femtobarn::calo {

/// Writes eng_frac_em, eng_frac_max, ptd and significance.
template <CellReader Reader>
FEMTOBARN_HOST_NOINLINE void compute_energy_fractions(Reader& reader, const ClusterTotals& totals,
                                                      const MomentWriter& writer) {
  using T = typename Reader::Number;
  T em_sum = 0, square_sum = 0, noise_variance = 0;
  reader.for_each_cell([&](const WeightedCell<T>& cell) {
    em_sum += cell.is_em * cell.positive_u();
    square_sum += math::square(cell.positive_u());
    noise_variance += math::square(cell.noise);
  });
  writer.write(Moment::eng_frac_em, reader.sum(em_sum) / totals.positive_energy);
  writer.write(Moment::eng_frac_max, totals.max_u / totals.positive_energy);
  writer.write(Moment::ptd, std::sqrt(reader.sum(square_sum)) / totals.positive_energy);
  writer.write(Moment::significance,
               divide_or_zero(totals.energy, std::sqrt(reader.sum(noise_variance))));
}

/// Writes first_eng_dens and second_eng_dens. Cells without a positive volume are skipped.
template <CellReader Reader>
FEMTOBARN_HOST_NOINLINE void compute_energy_densities(Reader& reader, const MomentWriter& writer) {
  using T = typename Reader::Number;
  T weight_sum = 0, density_sum = 0, square_sum = 0;
  reader.for_each_cell([&](const WeightedCell<T>& cell) {
    const T u = math::select(cell.volume > 0, cell.positive_u(), T(0));
    const T density = u / math::select(cell.volume > 0, cell.volume, T(1));
    weight_sum += u;
    density_sum += u * density;
    square_sum += u * density * density;
  });
  const double total_weight = reader.sum(weight_sum);
  writer.write(Moment::first_eng_dens, divide_or_zero(reader.sum(density_sum), total_weight));
  writer.write(Moment::second_eng_dens, divide_or_zero(reader.sum(square_sum), total_weight));
}

/// Writes cell_significance and cell_sig_sampling. Ties go to the higher layer, then to the
/// positive cell.
template <CellReader Reader>
FEMTOBARN_HOST_NOINLINE void compute_cell_significance(Reader& reader, const MomentWriter& writer) {
  using T = typename Reader::Number;
  T max_magnitude = -1, best_tie_key = 0;
  reader.for_each_cell([&](const WeightedCell<T>& cell) {
    const T magnitude = math::select(cell.noise > 0, math::abs(cell.u) / cell.noise, T(0));
    const T tie_key = 2 * cell.layer + math::select(cell.u < 0, T(0), T(1));
    const auto is_better =
        magnitude > max_magnitude || (magnitude == max_magnitude && tie_key > best_tie_key);
    best_tie_key = math::select(is_better, tie_key, best_tie_key);
    max_magnitude = math::max(max_magnitude, magnitude);
  });
  const double magnitude = reader.max(max_magnitude);
  const auto tie_key =
      static_cast<int>(reader.max(math::select(max_magnitude == magnitude, best_tie_key, T(-1))));
  writer.write(Moment::cell_significance, (tie_key & 1) != 0 ? magnitude : -magnitude);
  writer.write(Moment::cell_sig_sampling, tie_key >> 1);
}

/// Writes eng_frac_core and isolation, which are sums over the layers. `count_cross_layer(layer)`
/// returns the cluster's total of count_cross_layer_perimeter.
template <CellReader Reader, class CountCrossLayer>
FEMTOBARN_HOST_NOINLINE void compute_core_fraction_and_isolation(
    Reader& reader, const ClusterTotals& totals, const CountCrossLayer& count_cross_layer,
    const MomentWriter& writer) {
  using T = typename Reader::Number;
  double core_energy = 0, isolation_sum = 0, weight_sum = 0;
  for_each_layer(reader, writer.layer_count, [&](u32 layer_index) {
    const double layer = layer_index;

    T max_u = 0, energy_sum = 0, perimeter_sum = 0;
    reader.for_each_cell([&](const WeightedCell<T>& cell) {
      const T is_in_layer = math::select(cell.layer == layer, T(1), T(0));
      max_u = math::max(max_u, is_in_layer * cell.u);
      energy_sum += is_in_layer * cell.energy;
      perimeter_sum += is_in_layer * cell.perimeter_count;
    });
    core_energy += reader.max(max_u);
    const double layer_energy = reader.sum(energy_sum);
    double packed_count = reader.sum(perimeter_sum);
    if (writer.plan.layers.cross_linked.contains(layer_index)) {
      packed_count += count_cross_layer(layer_index);
    }
    const double unclustered_count = std::floor(packed_count / unclustered_cell_unit);
    const double weight = packed_count > 0 ? math::max(layer_energy, 0.0) : 0;
    isolation_sum += weight * unclustered_count /
                     math::max(packed_count - unclustered_cell_unit * unclustered_count, 1.0);
    weight_sum += weight;
  });
  writer.write(Moment::eng_frac_core, core_energy / totals.positive_energy);
  writer.write(Moment::isolation, divide_or_zero(isolation_sum, weight_sum));
}

}  // namespace femtobarn::calo
