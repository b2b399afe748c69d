#pragma once

// The adaptive quadrature of a Dalitz plot: an iterated Gauss rule along and across slices.

#include "stats/amplitudes/integrals/dalitz_features.hpp"
#include "stats/amplitudes/integrals/overlap_monitor.hpp"

namespace femtobarn::amplitudes {

/// The maximum error of the overlap of two waves, relative to the geometric mean of their norms.
inline constexpr double overlap_tolerance = 1e-6;

struct DalitzRule {
  WeightedPoints points;              ///< The columns are s12 and s13.
  WeightedPoints fine_points;         ///< A rule of higher orders; empty without parameters.
  bool has_exponential_peak = false;  ///< See DalitzFeatures.
};

/// Returns a rule that meets `tolerance` for the integrand of `monitor` at the parameter `values`.
/// Throws if the integrand is not finite, or needs too many points.
DalitzRule build_dalitz_rule(const DalitzSpace& space, const OverlapMonitor& monitor,
                             const Values& values, double tolerance);

/// Returns whether `rule` meets overlap_tolerance at other parameter `values`.
bool is_rule_accurate(const DalitzRule& rule, const DalitzSpace& space,
                      const OverlapMonitor& monitor, const Values& values);

}  // namespace femtobarn::amplitudes
