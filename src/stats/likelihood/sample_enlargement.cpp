#include "stats/likelihood/sample_enlargement.hpp"

#include "graph/expression/scalable_points.hpp"
#include "stats/likelihood/distributed_term.hpp"
#include "stats/likelihood/integral_adaptation.hpp"

namespace femtobarn::stats {

Likelihood enlarge_samples(const Likelihood& likelihood) {
  const LikelihoodState& state = likelihood.state();
  if (state.is_partition || state.find_data<DistributedData>() != nullptr) return likelihood;
  PointSumRewriter rewriter([&](const Expr& sum) {
    const auto* const points = dynamic_cast<const ScalablePoints*>(sum.node().points.get());
    if (points == nullptr) return sum;
    const Points enlarged = points->enlarge(static_cast<double>(likelihood.events()));
    return enlarged ? replace_points(sum, enlarged) : sum;
  });
  auto graph = rewrite_point_sums(*state.graph, rewriter);
  return graph ? replace_graph(state, std::move(graph), {}) : likelihood;
}

}  // namespace femtobarn::stats
