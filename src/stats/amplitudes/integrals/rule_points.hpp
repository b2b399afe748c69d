#pragma once

// Quadrature rules as point sets of the graph.

#include "graph/expression/point_adaptation.hpp"
#include "stats/amplitudes/integrals/dalitz_features.hpp"
#include "stats/amplitudes/integrals/overlap_monitor.hpp"

namespace femtobarn::amplitudes {

using IntegrationPointer = std::shared_ptr<const IntegrationPoints>;

/// Returns a rule for `integrand` on the part of the plot where `mask` is 1, at the parameters'
/// initial values. It can be adapted to others.
IntegrationPointer make_rule_points(const DalitzSpace& space, const Integrand& integrand,
                                    const Expr& mask);

/// Returns the points of Domain::make_points(), which are never adapted.
IntegrationPointer make_coarse_points(const DalitzSpace& space, const Expr& integrand,
                                      const Expr& mask, const Values& values);

/// Returns `points` as a point set of `observables`.
IntegrationPointer make_fixed_points(const std::vector<Observable>& observables,
                                     WeightedPoints points, std::uint64_t sample_hash);

}  // namespace femtobarn::amplitudes
