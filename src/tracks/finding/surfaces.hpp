#pragma once

// The detector as a list of surfaces, and the pairs of them in which doublets are sought.

#include <vector>

#include "tracks/finding/job.hpp"

namespace femtobarn::tracks::finding {

struct SurfaceList {
  /// Unlimited extents are cut, and passive material is added to the nearest layer.
  explicit SurfaceList(const Detector& detector);

  /// Returns r and z at the fractional index `bin` of a surface.
  [[nodiscard]] std::array<float, 2> locate_bin(int surface, float bin) const;

  std::vector<Surface> surfaces;
  std::vector<int> layer_indices;  ///< see Geometry::layer_indices; -1 for a sentinel
  int first_disc = 0;
  float max_radius = 0, max_z = 0;
  float inner_radius = 0;       ///< of the innermost layer
  float seed_radius = 0;        ///< of the fourth cylinder, or the like
  float inner_half_length = 0;  ///< of the innermost cylinder
  int max_crossings = 0;        ///< the most layers on a straight line from the origin
};

/// The straight lines that pair surfaces.
struct PairingRays {
  float beam_z;
  float z_range, z_spread;  ///< as in PassSettings
  int layer_count;          ///< see FindingPass::seed_layer_count
  bool skips_layers;

  bool operator==(const PairingRays&) const = default;
};

struct PartnerTable {
  /// Pairs each bin with the surfaces that precede and follow it on lines from the beam region.
  PartnerTable(const SurfaceList& list, const PairingRays& rays);

  std::vector<PartnerRange> ranges;
  std::vector<Partner> partners;
};

/// Returns bin_count elements for each surface.
std::vector<SurfaceBin> compute_surface_bins(const SurfaceList& list, const FieldMap& field,
                                             const std::array<double, 3>& beam);

}  // namespace femtobarn::tracks::finding
