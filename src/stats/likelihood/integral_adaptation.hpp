#pragma once

// The quadrature of an amplitude model is built for the initial masses and widths. A likelihood is
// compiled again with other points when the parameters have moved too far for it.

#include "graph/expression/point_adaptation.hpp"
#include "stats/likelihood/likelihood_state.hpp"

namespace femtobarn::stats {

bool has_point_sums(const LikelihoodGraph& graph);

/// Returns `graph` with `rewriter` applied to its formulas, or null if that changes nothing.
std::shared_ptr<const LikelihoodGraph> rewrite_point_sums(const LikelihoodGraph& graph,
                                                          PointSumRewriter& rewriter);

/// Returns `graph` with points that are accurate at its free parameters `x`, or null if its own
/// are. Throws ArgumentError if there are no such points.
std::shared_ptr<const LikelihoodGraph> adapt_graph(const LikelihoodGraph& graph,
                                                   std::span<const double> x);

/// Returns a likelihood with the data and the fixed values of `state`, and with `graph`, which is a
/// result of rewrite_point_sums(). The partitions of a distributed likelihood adapt their own
/// graphs to `x`.
Likelihood replace_graph(const LikelihoodState& state, std::shared_ptr<const LikelihoodGraph> graph,
                         std::span<const double> x);

/// Returns `likelihood`, or a copy of it whose points are accurate at the free parameters `x` of
/// its graph. The copy is kept, and is returned again for as long as it stays accurate, so that a
/// minimiser sees one smooth function near its minimum.
Likelihood follow_parameters(const Likelihood& likelihood, std::span<const double> x);

/// Returns the copy of `partition` whose points were adapted to `x`, and keeps it for the next
/// call.
Likelihood adapt_partition(const Likelihood& partition, std::span<const double> x);

}  // namespace femtobarn::stats
