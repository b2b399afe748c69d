#include "stats/likelihood/sample_size_check.hpp"

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "graph/expression/point_sum.hpp"
#include "stats/likelihood/integral_adaptation.hpp"
#include "stats/pdf/point_evaluation.hpp"

namespace femtobarn::stats {
namespace {

/// Returns the effective number of terms of `sum`, or infinity unless it is a norm on independent
/// simulated events.
double count_effective_points(const Expr& sum, const Values& values) {
  const ExprNode& node = sum.node();
  const auto* const points = dynamic_cast<const IntegrationPoints*>(node.points.get());
  if (points == nullptr || points->replicate_count != points->size()) return infinity;
  Expr summand = node.operands[0];
  if (node.op == Op::overlap_sum) {
    const OverlapSum overlap(node);
    if (overlap.part != OverlapSum::Part::hermitian) return infinity;
    summand = points->get_weight_variable() *
              overlap.build_integrand(std::vector<bool>(overlap.left.size()));
  }
  const Array<double> terms = std::move(evaluate_at_points({summand}, *points, values)[0]);
  double total = 0;
  double squares = 0;
  for (std::size_t k = 0; k < terms.size(); ++k) {
    total += terms[k];
    squares += terms[k] * terms[k];
  }
  return squares > 0 ? total * total / squares : infinity;
}

}  // namespace

std::string describe_small_sample(const LikelihoodFunction& function, std::span<const double> x) {
  // The error from the sample is then about five times the statistical error.
  constexpr double max_event_ratio = 25;
  const LikelihoodGraph& graph = function.get_graph();
  if (!has_point_sums(graph)) return {};
  Values values;
  for (std::size_t i = 0; i < x.size(); ++i) values[graph.free_parameters[i].name()] = x[i];
  // Each point set serves its own events, and is as poor as the worst norm on it.
  std::vector<std::pair<Points, double>> counts;
  PointSumRewriter visitor([&](const Expr& sum) {
    const double count = count_effective_points(sum, values);
    const auto entry =
        std::ranges::find(counts, sum.node().points, &std::pair<Points, double>::first);
    if (entry != counts.end()) {
      entry->second = std::min(entry->second, count);
    } else if (count < infinity) {
      counts.emplace_back(sum.node().points, count);
    }
    return sum;
  });
  rewrite_point_sums(graph, visitor);
  double point_count = 0;
  for (const auto& [points, count] : counts) point_count += count;
  const WeightTotals& totals = function.get_weight_totals();
  if (counts.empty() ||
      !(totals.weight * totals.weight > max_event_ratio * point_count * totals.variance))
    return {};
  return format_message("the Sample has fewer than 1 effective event for ", max_event_ratio,
                        " events of the data, so its own error is far above the reported errors; "
                        "simulate more events, "
                        "or see compute_sample_errors");
}

}  // namespace femtobarn::stats
