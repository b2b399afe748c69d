#include "stats/likelihood/graph_cache.hpp"

#include <algorithm>

#include "core/lru_cache.hpp"
#include "graph/expression/node.hpp"

namespace femtobarn::stats {
namespace {

bool is_same_node(const Expr& a, const Expr& b) { return &a.node() == &b.node(); }

bool is_same_optional_node(const std::optional<Expr>& a, const std::optional<Expr>& b) {
  return a && b ? is_same_node(*a, *b) : !a && !b;
}

bool is_same_sum(const SampleSum& a, const SampleSum& b) {
  return is_same_optional_node(a.density, b.density) &&
         is_same_optional_node(a.summand, b.summand) && is_same_optional_node(a.weight, b.weight) &&
         is_same_optional_node(a.variance, b.variance) && a.may_be_empty == b.may_be_empty;
}

bool is_same_constraint(const Constraint& a, const Constraint& b) {
  return a.kind == b.kind && a.means == b.means && a.factor == b.factor &&
         std::ranges::equal(a.quantities, b.quantities, is_same_node);
}

/// The positivity conditions are built together with the sample sums, so only their presence can
/// differ.
bool is_same_formula(const TermFormula& a, const TermFormula& b) {
  return std::ranges::equal(a.sample_sums, b.sample_sums, is_same_sum) &&
         std::ranges::equal(a.parameters, b.parameters, is_same_node) &&
         std::ranges::equal(a.columns, b.columns, is_same_node) &&
         std::ranges::equal(a.scalars, b.scalars, is_same_node) &&
         std::ranges::equal(a.constraints, b.constraints, is_same_constraint) &&
         a.positivity_conditions.size() == b.positivity_conditions.size() &&
         a.is_distributed == b.is_distributed;
}

}  // namespace

bool is_cacheable(const TermFormula& formula) {
  constexpr std::size_t max_count = 256;
  // The points of an amplitude model's integrals can take hundreds of MB.
  const auto has_points = [](const std::optional<Expr>& expr) {
    return expr && expr->node().point_sum_depth > 0;
  };
  return !formula.is_direct() && formula.parameters.size() <= max_count &&
         formula.sample_sums.size() <= max_count &&
         std::ranges::none_of(formula.sample_sums, has_points, &SampleSum::density) &&
         std::ranges::none_of(formula.sample_sums, has_points, &SampleSum::summand) &&
         std::ranges::all_of(formula.constraints, [](const Constraint& constraint) {
           return constraint.quantities.size() <= max_count;
         });
}

std::shared_ptr<const LikelihoodGraph> get_or_compile_graph(
    LikelihoodGraph::Definition definition) {
  static LruCache<LikelihoodGraph> cache(8);
  if (!std::ranges::all_of(definition.terms, is_cacheable))
    return std::make_shared<const LikelihoodGraph>(std::move(definition));
  std::shared_ptr<const LikelihoodGraph> graph =
      cache.find_value([&](const LikelihoodGraph& candidate) {
        const LikelihoodGraph::Definition& other = candidate.get_definition();
        return std::ranges::equal(definition.terms, other.terms, is_same_formula) &&
               std::ranges::equal(definition.external_parameters, other.external_parameters,
                                  is_same_node) &&
               definition.is_partition == other.is_partition &&
               definition.released == other.released;
      });
  if (graph) return graph;
  graph = std::make_shared<const LikelihoodGraph>(std::move(definition));
  cache.insert_value(graph);
  return graph;
}

}  // namespace femtobarn::stats
