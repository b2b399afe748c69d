#pragma once

#include "stats/likelihood/likelihood_graph.hpp"

namespace femtobarn::stats {

/// Whether `formula` is small enough to stay in memory after its likelihood is destroyed.
bool is_cacheable(const TermFormula& formula);

/// Returns the graph of `definition`. The last few are kept, so that a model whose formulas have
/// the same expression nodes is differentiated only once for any number of data sets.
std::shared_ptr<const LikelihoodGraph> get_or_compile_graph(LikelihoodGraph::Definition definition);

}  // namespace femtobarn::stats
