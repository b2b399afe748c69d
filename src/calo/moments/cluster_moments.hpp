#pragma once

// Selects the passes over one cluster's cells that the requested moments need.

#include "calo/moments/condition_moments.hpp"
#include "calo/moments/energy_moments.hpp"
#include "calo/moments/kinematics.hpp"
#include "calo/moments/shape_moments.hpp"

namespace femtobarn::calo {

/// Writes the requested moments that are weighted by the positive cells, of which `cluster` must
/// have at least one.
template <LaneGroup Lanes, CellReader Reader>
FEMTOBARN_HOST_DEVICE void compute_positive_cell_moments(Lanes& lanes, Reader& reader,
                                                         const Event& event,
                                                         const ClusterCells& cluster,
                                                         const ClusterTotals& totals,
                                                         const MomentWriter& writer) {
  using enum Moment;
  const Plan& plan = event.job.plan;
  const auto count_cross_layer = [&](u32 layer) {
    if (!event.job.plan.requests(Moment::isolation)) return 0.0;
    u64 count = 0;
    lanes.for_each(cluster.count, [&](u32 i) {
      const CellState& state = event.scratch.states[cluster.cells[i]];
      if (state.cross_layer_links() == 0 || decode_owner_rank(state.owner_code()) != cluster.rank) {
        return;
      }
      count += count_cross_layer_perimeter(event, cluster.cells[i], layer);
    });
    return lanes.sum(static_cast<double>(count));
  };

  writer.write(eng_pos, totals.positive_energy);
  if (plan.requests(first_eta, first_phi)) compute_first_moments(reader, writer);
  if (plan.requests(eng_frac_em, eng_frac_max, ptd, significance)) {
    compute_energy_fractions(reader, totals, writer);
  }
  if (plan.requests(first_eng_dens, second_eng_dens)) compute_energy_densities(reader, writer);
  if (plan.requests(mass)) compute_mass(reader, totals, writer);
  if (plan.requests(cell_significance, cell_sig_sampling))
    compute_cell_significance(reader, writer);
  if (plan.requests(eng_frac_core, isolation)) {
    compute_core_fraction_and_isolation(reader, totals, count_cross_layer, writer);
  }

  const bool needs_second_moments = plan.requests(second_r, second_lambda, lateral, longitudinal);
  const bool needs_axis =
      needs_second_moments || plan.requests(delta_phi, delta_theta, delta_alpha, center_lambda);
  if (!needs_axis && !plan.requests(center_x, center_y, center_z, center_mag)) return;
  ShowerFrame frame = compute_centre(reader, totals, writer);
  if (needs_axis) compute_shower_axis(reader, frame, writer);
  if (needs_second_moments) compute_second_moments(reader, totals, frame, writer);
  if (plan.requests(center_lambda)) {
    writer.write(center_lambda, compute_shower_depth(event.job, frame));
  }
}

/// Writes the requested moments of `cluster`, whose cells `reader` iterates over. The cluster's
/// values must be zero beforehand, because moments that are 0 by definition are not written.
template <LaneGroup Lanes, CellReader Reader>
FEMTOBARN_HOST_DEVICE void compute_moments(Lanes& lanes, Reader& reader, const Event& event,
                                           const ClusterCells& cluster,
                                           const MomentWriter& writer) {
  using enum Moment;
  if (cluster.count == 0) return;
  const ClusterTotals totals = compute_kinematics(reader, writer);
  if (event.job.plan.requests(ncell_sampling, energy_sampling, eta_sampling, phi_sampling,
                              max_energy_sampling, max_eta_sampling, max_phi_sampling)) {
    for_each_layer(reader, writer.layer_count, [&](u32 layer) {
      compute_layer_kinematics(reader, event.job, totals, layer, writer);
    });
  }
  if (totals.positive_energy != 0) {
    compute_positive_cell_moments(lanes, reader, event, cluster, totals, writer);
  }
  ConditionMoments<Lanes>(lanes, event, cluster, writer).compute_requested(totals);
}

}  // namespace femtobarn::calo
