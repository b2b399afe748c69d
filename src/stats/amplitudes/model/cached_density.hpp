#pragma once

// Densities that are the same on every region, and are therefore built once for each shape.

#include "stats/pdf/curve.hpp"

namespace femtobarn::amplitudes {

struct CachedDensity : stats::Curve {
  stats::Density density;
};

inline void cache_density(stats::ShapeNode& node, const stats::Density& density) {
  node.cached_curve =
      std::make_shared<const CachedDensity>(CachedDensity{{density.value}, density});
}

/// KindDefinition::build_density for a kind that calls cache_density().
inline stats::Density get_cached_density(const stats::ShapeNode& node,
                                         const stats::Region& /*region*/) {
  return static_cast<const CachedDensity&>(*node.cached_curve).density;
}

}  // namespace femtobarn::amplitudes
