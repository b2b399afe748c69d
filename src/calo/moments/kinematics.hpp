#pragma once

// The energy and the direction of a cluster, as a whole and in each layer.

#include "calo/moments/cell_reader.hpp"

namespace femtobarn::calo {

/// The sums over a cluster that several moments depend on.
struct ClusterTotals {
  double reference_phi;  ///< the angle about which the cells' phi is unwrapped
  double energy;
  double positive_energy;  ///< the sum of u over the cells with u > 0
  double max_u;
};

struct MeanDirection {
  double energy, eta, phi;
};

/// Returns the phi of the cell with the largest `get_weight(cell)`; ties go to the largest phi.
/// A mean of phi that is unwrapped about this angle does not depend on the order of the cells.
template <CellReader Reader, class GetWeight>
FEMTOBARN_HOST_DEVICE double find_reference_phi(Reader& reader, const GetWeight& get_weight) {
  using T = typename Reader::Number;
  T max_weight = 0, reference_phi = -HUGE_VAL;
  reader.for_each_cell([&](const WeightedCell<T>& cell) {
    const T weight = get_weight(cell);
    const auto is_better =
        weight > max_weight || (weight == max_weight && cell.phi > reference_phi);
    reference_phi = math::select(is_better, cell.phi, reference_phi);
    max_weight = math::max(max_weight, weight);
  });
  const double cluster_max_weight = reader.max(max_weight);
  return reader.max(math::select(max_weight == cluster_max_weight, reference_phi, T(-HUGE_VAL)));
}

/// Returns the sum of `get_energy(cell)`, and the means of eta and phi weighted by its magnitude.
template <CellReader Reader, class GetEnergy>
FEMTOBARN_HOST_DEVICE MeanDirection compute_mean_direction(Reader& reader, double reference_phi,
                                                           const GetEnergy& get_energy) {
  using T = typename Reader::Number;
  T energy_sum = 0, weight_sum = 0, eta_sum = 0, phi_sum = 0;
  reader.for_each_cell([&](const WeightedCell<T>& cell) {
    const T energy = get_energy(cell);
    energy_sum += energy;
    weight_sum += math::abs(energy);
    eta_sum += math::abs(energy) * cell.eta;
    phi_sum += math::abs(energy) * wrap_angle<T>(cell.phi - reference_phi);
  });
  const double total_weight = reader.sum(weight_sum);
  if (total_weight == 0) return {0, 0, 0};
  return {reader.sum(energy_sum), reader.sum(eta_sum) / total_weight,
          wrap_angle(reference_phi + reader.sum(phi_sum) / total_weight)};
}

/// Writes energy, et, eta and phi.
template <CellReader Reader>
FEMTOBARN_HOST_NOINLINE ClusterTotals compute_kinematics(Reader& reader,
                                                         const MomentWriter& writer) {
  using T = typename Reader::Number;
  using Cell = WeightedCell<T>;
  const double reference_phi =
      find_reference_phi(reader, [](const Cell& cell) { return math::abs(cell.energy); });
  const MeanDirection mean =
      compute_mean_direction(reader, reference_phi, [](const Cell& cell) { return cell.energy; });
  writer.write(Moment::energy, mean.energy);
  writer.write(Moment::et, mean.energy / std::cosh(mean.eta));
  writer.write(Moment::eta, mean.eta);
  writer.write(Moment::phi, mean.phi);

  T positive_sum = 0, max_u = 0;
  reader.for_each_cell([&](const Cell& cell) {
    positive_sum += cell.positive_u();
    max_u = math::max(max_u, cell.u);
  });
  return {reference_phi, mean.energy, reader.sum(positive_sum), reader.max(max_u)};
}

/// Writes the value of each per-layer moment for one layer.
template <CellReader Reader>
FEMTOBARN_HOST_NOINLINE void compute_layer_kinematics(Reader& reader, const Job& job,
                                                      const ClusterTotals& totals, u32 layer_index,
                                                      const MomentWriter& writer) {
  using T = typename Reader::Number;
  using Cell = WeightedCell<T>;
  using enum Moment;
  const double layer = layer_index;
  if (job.plan.requests(ncell_sampling)) {
    T cell_count = 0;
    reader.for_each_cell(
        [&](const Cell& cell) { cell_count += math::select(cell.layer == layer, T(1), T(0)); });
    writer.write(ncell_sampling, reader.sum(cell_count), layer_index);
  }
  if (job.plan.requests(energy_sampling, eta_sampling, phi_sampling)) {
    const MeanDirection mean = compute_mean_direction(
        reader, totals.reference_phi,
        [&](const Cell& cell) { return math::select(cell.layer == layer, cell.energy, T(0)); });
    writer.write(energy_sampling, mean.energy, layer_index);
    writer.write(eta_sampling, mean.eta, layer_index);
    writer.write(phi_sampling, mean.phi, layer_index);
  }
  if (job.plan.requests(max_energy_sampling, max_eta_sampling, max_phi_sampling)) {
    const double max_energy = find_max(reader, [&](const Cell& cell) {
      return math::select(cell.layer == layer, cell.energy, T(-HUGE_VAL));
    });
    const double max_cell = find_last_cell(
        reader, [&](const Cell& cell) { return cell.layer == layer && cell.energy == max_energy; });
    const CellProperties& properties = job.tables.properties[static_cast<u32>(max_cell)];
    writer.write(max_energy_sampling, max_energy, layer_index);
    writer.write(max_eta_sampling, properties.eta, layer_index);
    writer.write(max_phi_sampling, properties.phi, layer_index);
  }
}

/// Writes first_eta and first_phi.
template <CellReader Reader>
FEMTOBARN_HOST_NOINLINE void compute_first_moments(Reader& reader, const MomentWriter& writer) {
  using Cell = WeightedCell<typename Reader::Number>;
  const auto get_weight = [](const Cell& cell) { return cell.positive_u(); };
  const MeanDirection mean =
      compute_mean_direction(reader, find_reference_phi(reader, get_weight), get_weight);
  writer.write(Moment::first_eta, mean.eta);
  writer.write(Moment::first_phi, mean.phi);
}

/// Writes the invariant mass of the positive cells, taken as massless particles from the origin.
template <CellReader Reader>
FEMTOBARN_HOST_NOINLINE void compute_mass(Reader& reader, const ClusterTotals& totals,
                                          const MomentWriter& writer) {
  using T = typename Reader::Number;
  Vector3<T> momentum_sum{0, 0, 0};
  reader.for_each_cell([&](const WeightedCell<T>& cell) {
    const T distance = math::sqrt(math::max(dot(cell.position, cell.position), T(1e-60)));
    momentum_sum = momentum_sum + (cell.positive_u() / distance) * cell.position;
  });
  const Vector3<double> momentum = sum_vector(reader, momentum_sum);
  const double mass_squared =
      totals.positive_energy * totals.positive_energy - dot(momentum, momentum);
  writer.write(Moment::mass, std::copysign(std::sqrt(std::abs(mass_squared)), mass_squared));
}

}  // namespace femtobarn::calo
