#pragma once

#include "graph/ir/graph.hpp"

namespace femtobarn::graph {

/// Returns a function that the panels of `integral` must resolve besides its integrand, so that the
/// derivatives are accurate too, or Graph::zero if there is none. A term whose coefficient is 0
/// does not change the integrand, but is part of its derivatives.
NodeId make_quadrature_probe(Graph& graph, const Integral& integral);

}  // namespace femtobarn::graph
