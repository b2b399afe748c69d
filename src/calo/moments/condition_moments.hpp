#pragma once

// Moments of the detector's conditions: times, bad cells, signal quality and high voltage. They
// read the event's optional columns, so they are not vectorised: each lane takes one cell.

#include "calo/moments/kinematics.hpp"

namespace femtobarn::calo {

template <LaneGroup Lanes>
class ConditionMoments {
  using enum Moment;

 public:
  FEMTOBARN_HOST_DEVICE ConditionMoments(Lanes& lanes, const Event& event,
                                         const ClusterCells& cluster, const MomentWriter& writer)
      : lanes_(lanes),
        event_(event),
        plan_(event.job.plan),
        inputs_(event.job.inputs),
        cluster_(cluster),
        writer_(writer) {}

  /// Writes those of the moments that were requested.
  FEMTOBARN_HOST_DEVICE void compute_requested(const ClusterTotals& totals) {
    if (plan_.requests(time, second_time)) compute_time_moments();
    if (plan_.requests(ncell_inner_wheel)) count_inner_wheel_cells();
    if (!(totals.positive_energy > 0)) return;
    if (plan_.requests(eng_bad_cells, n_bad_cells, bad_cells_corr_e, n_bad_cells_corr)) {
      compute_bad_cell_moments();
    }
    if (plan_.requests(badlarq_frac, avg_lar_q, avg_tile_q)) compute_quality_moments(totals.energy);
    if (plan_.requests(eng_bad_hv_cells, n_bad_hv_cells)) compute_high_voltage_moments();
  }

 private:
  /// Calls `body(cell, cell_energy, u)`, where `cell_energy` is unweighted; see WeightedCell::u.
  template <class Body>
  FEMTOBARN_HOST_DEVICE void for_each_cell(const Body& body) {
    lanes_.for_each(cluster_.count, [&](u32 i) {
      const u32 cell = cluster_.cells[i];
      const double cell_energy = event_.scratch.states[cell].energy;
      body(cell, cell_energy,
           cluster_.get_weight(i) * (plan_.absolute_energy ? std::abs(cell_energy) : cell_energy));
    });
  }

  FEMTOBARN_HOST_DEVICE void compute_time_moments() {
    double weight_sum = 0, time_sum = 0, square_sum = 0;
    for_each_cell([&](u32 cell, double, double u) {
      const double t = event_.get_time(cell);
      if (std::isnan(t)) return;
      weight_sum += u * u;
      time_sum += u * u * t;
      square_sum += u * u * t * t;
    });
    weight_sum = lanes_.sum(weight_sum);
    const double mean = divide_or_zero(lanes_.sum(time_sum), weight_sum);
    writer_.write(time, mean);
    writer_.write(second_time, divide_or_zero(lanes_.sum(square_sum), weight_sum) - mean * mean);
  }

  FEMTOBARN_HOST_DEVICE void count_inner_wheel_cells() {
    double cell_count = 0;
    for_each_cell([&](u32 cell, double, double) {
      const CellProperties& properties = event_.job.tables.properties[cell];
      cell_count += plan_.layers.inner_wheel.contains(properties.layer) &&
                    std::abs(properties.eta) > plan_.inner_wheel_eta;
    });
    writer_.write(ncell_inner_wheel, lanes_.sum(cell_count));
  }

  FEMTOBARN_HOST_DEVICE void compute_bad_cell_moments() {
    double energy_sum = 0, bad_count = 0, corrected_count = 0;
    for_each_cell([&](u32 cell, double cell_energy, double u) {
      if (!event_.is_flagged_bad(cell)) return;
      energy_sum += u;
      bad_count += 1;
      corrected_count += cell_energy != 0;
    });
    energy_sum = lanes_.sum(energy_sum);
    writer_.write(eng_bad_cells, energy_sum);
    writer_.write(bad_cells_corr_e, energy_sum);  // an uncorrected cell has no energy
    writer_.write(n_bad_cells, lanes_.sum(bad_count));
    writer_.write(n_bad_cells_corr, lanes_.sum(corrected_count));
  }

  FEMTOBARN_HOST_DEVICE void compute_quality_moments(double cluster_energy) {
    double bad_quality_energy = 0, argon_sum = 0, argon_weight = 0, tile_sum = 0, tile_weight = 0;
    for_each_cell([&](u32 cell, double, double u) {
      if (event_.is_flagged_bad(cell)) return;
      const u32 layer = event_.get_layer(cell);
      const u32 quality = event_.get_value(inputs_.quality, cell, 0);
      if (plan_.layers.liquid_argon.contains(layer) &&
          event_.get_value(inputs_.quality_valid, cell, true)) {
        bad_quality_energy += quality > plan_.quality_threshold ? u : 0;
        argon_sum += u * u * quality;
        argon_weight += u * u;
      }
      constexpr u32 dead_channel_quality = 255;
      const u32 max_channel_quality = math::max(quality & 0xFF, quality >> 8);
      if (plan_.layers.tile.contains(layer) && max_channel_quality != dead_channel_quality) {
        tile_sum += u * u * max_channel_quality;
        tile_weight += u * u;
      }
    });
    writer_.write(badlarq_frac, lanes_.sum(bad_quality_energy) /
                                    (cluster_energy != 0 ? cluster_energy : plan_.units_per_mev));
    writer_.write(avg_lar_q, divide_or_zero(lanes_.sum(argon_sum), lanes_.sum(argon_weight)));
    writer_.write(avg_tile_q, divide_or_zero(lanes_.sum(tile_sum), lanes_.sum(tile_weight)));
  }

  FEMTOBARN_HOST_DEVICE void compute_high_voltage_moments() {
    double energy_sum = 0, cell_count = 0;
    for_each_cell([&](u32 cell, double cell_energy, double) {
      const double correction = event_.get_value(inputs_.hv_correction, cell, 1);
      if (plan_.layers.liquid_argon.contains(event_.get_layer(cell)) && correction > 0 &&
          correction < 100 && std::abs(correction - 1) > 0.2) {
        energy_sum += std::abs(cell_energy);
        cell_count += 1;
      }
    });
    writer_.write(eng_bad_hv_cells, lanes_.sum(energy_sum));
    writer_.write(n_bad_hv_cells, lanes_.sum(cell_count));
  }

  Lanes& lanes_;
  const Event& event_;
  const Plan& plan_;
  const InputColumns& inputs_;
  const ClusterCells& cluster_;
  const MomentWriter& writer_;
};

}  // namespace femtobarn::calo
