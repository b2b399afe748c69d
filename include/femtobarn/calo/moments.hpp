#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace femtobarn::calo {

/// A quantity that can be computed for a cluster. The names are those of ATLAS, and energies are in
/// the geometry's unit. The manual's page on cluster moments has the exact definitions.
enum class Moment : std::uint8_t {
  // Always computed.
  energy,  ///< the sum of the weighted cell energies
  et,      ///< the transverse energy, energy / cosh(eta)
  eta,     ///< the mean pseudorapidity, weighted by the magnitude of the energy
  phi,     ///< the mean azimuth with the same weights, in radians
  // The standard set.
  first_eta,      ///< the mean eta of the positive cells
  first_phi,      ///< the mean phi of the positive cells, in radians
  center_x,       ///< the x of the centroid of the positive cells, in mm
  center_y,       ///< the y of the centroid, in mm
  center_z,       ///< the z of the centroid, in mm
  center_mag,     ///< the distance of the centroid from the origin, in mm
  delta_phi,      ///< the phi of the centroid minus that of the principal axis, in radians
  delta_theta,    ///< the theta of the centroid minus that of the principal axis, in radians
  delta_alpha,    ///< the angle between the centroid's direction and the principal axis, in radians
  second_r,       ///< the mean squared distance from the shower axis, in mm^2
  second_lambda,  ///< the mean squared distance from the centroid along the axis, in mm^2
  lateral,        ///< the fraction of second_r that is outside the two leading cells
  longitudinal,   ///< the fraction of second_lambda that is outside the two leading cells
  eng_frac_em,    ///< the fraction of eng_pos in electromagnetic layers
  eng_frac_max,   ///< the fraction of eng_pos in the leading cell
  eng_frac_core,  ///< the fraction of eng_pos in the leading cells of the layers
  first_eng_dens,     ///< the mean energy density, per mm^3
  second_eng_dens,    ///< the mean squared energy density, per mm^6
  eng_pos,            ///< the energy of the positive cells
  ptd,                ///< the root of the sum of squared positive energies, divided by eng_pos
  mass,               ///< the invariant mass of the positive cells
  significance,       ///< the energy divided by the cells' noise, summed in quadrature
  cell_significance,  ///< the cell significance of largest magnitude
  cell_sig_sampling,  ///< the layer of the cell that has that significance
  isolation,          ///< the fraction of the perimeter cells that are in no cluster
  // On request.
  center_lambda,     ///< the depth of the centroid along the shower axis, in mm
  time,              ///< the mean time, in ns
  second_time,       ///< the variance of the time, in ns^2
  eng_bad_cells,     ///< the energy of the bad cells
  n_bad_cells,       ///< the number of bad cells
  bad_cells_corr_e,  ///< the energy of the bad cells that have a non-zero energy
  n_bad_cells_corr,  ///< the number of bad cells that have a non-zero energy
  badlarq_frac,      ///< the energy fraction in liquid-argon cells above Options::quality_threshold
  avg_lar_q,         ///< the mean quality of the liquid-argon cells
  avg_tile_q,        ///< the mean quality of the tile cells
  eng_bad_hv_cells,  ///< the absolute energy of the cells with a high-voltage correction above 20%
  n_bad_hv_cells,    ///< the number of cells with such a correction
  ncell_inner_wheel,  ///< the number of inner-wheel cells beyond Options::inner_wheel_eta
  // On request, with one value for each layer.
  ncell_sampling,       ///< the number of cells
  energy_sampling,      ///< the energy
  eta_sampling,         ///< the mean eta
  phi_sampling,         ///< the mean phi, in radians
  max_energy_sampling,  ///< the energy of the leading cell
  max_eta_sampling,     ///< the eta of the leading cell
  max_phi_sampling,     ///< the phi of the leading cell, in radians
};

/// The number of values of Moment.
inline constexpr std::size_t moment_count = static_cast<std::size_t>(Moment::max_phi_sampling) + 1;

/// @param moment Any moment.
/// @return Whether the moment has one value for each layer of a cluster.
constexpr bool is_per_layer(Moment moment) { return moment >= Moment::ncell_sampling; }

/// @param moment Any moment.
/// @return The enumerator's name, such as "second_r".
std::string_view get_moment_name(Moment moment);

/// @param name The name of an enumerator of Moment. Any other throws ArgumentError.
/// @return The moment of that name.
Moment parse_moment(std::string_view name);

/// @return The 25 moments from first_eta to isolation, which are computed by default.
std::vector<Moment> standard_moments();

/// @return Every moment, in the order of the enumeration.
std::vector<Moment> all_moments();

}  // namespace femtobarn::calo
