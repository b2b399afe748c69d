#pragma once

#include <cstdint>
#include <numbers>
#include <optional>
#include <string_view>
#include <vector>

#include "femtobarn/calo/moments.hpp"

namespace femtobarn::calo {

/// The kinds of link that a search follows: the masks of the same names in the namespace `kind`.
enum class Neighbourhood : std::uint8_t {
  all_2d,    ///< within a layer
  all_3d,    ///< also between samplings and between sub-detectors
  super_3d,  ///< also between calorimeters
};

/// The options of clustering. The defaults are ATLAS's offline 4-2-0. Energies are in the
/// geometry's unit, lengths in mm and times in ns. A list of layers that is left unset follows the
/// roles in the geometry.
struct Options {
  /// @param name "4-2-0" or "6-3-3", which are the seed, grow and boundary thresholds.
  /// @return The default options with those thresholds.
  static Options preset(std::string_view name);

  // Growing. A significance is a cell's energy divided by its noise.
  double seed_threshold = 4;      ///< a seed's significance exceeds this
  double grow_threshold = 2;      ///< a cluster grows through cells above this significance
  double boundary_threshold = 0;  ///< a neighbouring cell above this significance joins a cluster
  bool absolute_seed = true;      ///< compare the magnitude of the significance with seed_threshold
  bool absolute_grow = true;      ///< compare the magnitude with grow_threshold
  bool absolute_boundary = true;  ///< compare the magnitude with boundary_threshold
  std::optional<std::vector<int>> seed_layers{};       ///< the layers that can hold seeds
  Neighbourhood neighbours = Neighbourhood::super_3d;  ///< the links that growing follows
  bool restrict_presampler = true;  ///< presampler cells grow only into the next sampling
  bool restrict_forward = false;    ///< forward cells grow only into the next sampling
  double et_cut = 0;                ///< a grown cluster is kept if its ET exceeds this
  bool absolute_et_cut = true;      ///< compare the magnitude of ET with et_cut
  bool two_gaussian_noise =
      true;  ///< use the geometry's two-Gaussian noise, unless the events have noise
  bool recovered_cells_good = true;  ///< a bad liquid-argon cell counts as good if it is recovered

  // The time cut on cells that pass the seed threshold, if the events have times. If time_cut is
  // unset, the cut is on for ATLAS's layers, and whenever another option of the cut is set.
  std::optional<bool> time_cut{};  ///< enables or disables the cut
  std::optional<double>
      time_window{};  ///< a cell is late unless abs(time) is below this; 12.5 if unset
  double time_exempt_significance = 20;  ///< a cell above this signed significance is never late
  bool drop_late_seeds = true;  ///< late cells join no cluster; otherwise they remain growth cells

  // Cross-talk: a positive cell may be later by crosstalk_delay if a neighbour that is in time has
  // more than the rule's ratio times its energy.
  double crosstalk_delay = 15;       ///< the extension of the time window, in ns
  bool crosstalk_phi = false;        ///< middle layers: the neighbours in phi
  bool crosstalk_phi2 = false;       ///< middle layers: two steps in phi; requires crosstalk_phi
  bool crosstalk_eta = false;        ///< middle layers: the neighbours in eta
  bool crosstalk_2d = false;         ///< middle layers: all neighbours in the layer
  bool crosstalk_3d = false;         ///< back layers: the neighbours in the previous sampling
  double crosstalk_phi_ratio = 4;    ///< the energy ratio for crosstalk_phi
  double crosstalk_phi2_ratio = 25;  ///< the energy ratio for crosstalk_phi2
  double crosstalk_eta_ratio = 4;    ///< the energy ratio for crosstalk_eta
  double crosstalk_2d_ratio = 4;     ///< the energy ratio for crosstalk_2d
  double crosstalk_3d_ratio = 10;    ///< the energy ratio for crosstalk_3d

  // Splitting.
  bool split = true;  ///< split the grown clusters at their local maxima
  std::optional<std::vector<int>> primary_layers{};    ///< the layers that hold primary maxima
  std::optional<std::vector<int>> secondary_layers{};  ///< the layers that hold secondary maxima
  std::optional<double>
      maximum_energy{};        ///< the minimum energy of a local maximum; 500 MeV if unset
  int maximum_neighbours = 4;  ///< the minimum number of a local maximum's neighbours in its parent
  Neighbourhood split_neighbours = Neighbourhood::super_3d;  ///< the links that splitting follows
  bool split_restrict_presampler = false;                    ///< restrict_presampler, for regrowth
  bool split_restrict_forward = false;                       ///< restrict_forward, for regrowth
  bool share_cells = true;   ///< a cell that two clusters reach in the same round belongs to both
  double shower_scale = 50;  ///< the distance scale of the shared cells' weights, in mm
  bool absolute_energy = false;  ///< splitting and moments use the magnitude of each energy

  // Moments.
  /// The moments to compute. If unset, the standard moments, without the densities if the geometry
  /// has no volumes.
  std::optional<std::vector<Moment>> moments{};
  double max_axis_angle =
      20 * std::numbers::pi / 180;   ///< the largest delta_alpha of a shower axis, in radians
  double min_lateral = 40;           ///< the minimum r of the two leading cells in lateral, in mm
  double min_longitudinal = 100;     ///< the minimum lambda of those cells in longitudinal, in mm
  double quality_threshold = 4000;   ///< badlarq_frac counts the cells above this quality
  double inner_wheel_eta = 2.52;     ///< ncell_inner_wheel counts the cells beyond this abs(eta)
  bool two_gaussian_moments = true;  ///< two_gaussian_noise, for the significance moments

  bool timings = false;  ///< measure Clusters::seconds
};

}  // namespace femtobarn::calo
