#pragma once

// Point sets that approximate an integral, and their replacement in finished expressions.

#include <functional>
#include <unordered_map>

#include "graph/expression/node.hpp"
#include "graph/expression/point_set.hpp"

namespace femtobarn::graph {

/// Quadrature nodes or simulated events.
class IntegrationPoints : public PointSet {
 public:
  using PointSet::PointSet;

  /// Returns null if these points are accurate at the parameter `values`, and otherwise points that
  /// are. A parameter that `values` lacks takes its initial value. Throws ArgumentError if no
  /// accurate points can be found.
  [[nodiscard]] virtual Points adapt(const Values& /*values*/) const { return nullptr; }

  /// The number of independent, equally long runs of consecutive points; 0 for a quadrature.
  std::size_t replicate_count = 0;
  /// Equal for two sets whose runs are the same random draws, and so have correlated errors.
  std::uint64_t sample_hash = 0;
};

/// Replaces the sums over point sets in expressions, innermost first. Unchanged parts keep their
/// nodes, and a node that several expressions share is replaced once.
class PointSumRewriter {
 public:
  /// `rule` receives a node that has ExprNode::points, and returns its replacement or itself.
  explicit PointSumRewriter(std::function<Expr(const Expr&)> rule) : rule_(std::move(rule)) {}

  Expr operator()(const Expr& expr);

  /// Whether any sum has been replaced.
  [[nodiscard]] bool has_changes() const { return has_changes_; }

 private:
  std::function<Expr(const Expr&)> rule_;
  /// By original node, which the first of the pair keeps alive.
  std::unordered_map<const ExprNode*, std::pair<Expr, Expr>> cache_;
  bool has_changes_ = false;
};

/// Returns `sum` over other `points` of the same observables.
Expr replace_points(const Expr& sum, const Points& points);

/// Returns a rewriter that makes each sum accurate at the parameter `values`, which must outlive
/// it.
PointSumRewriter make_point_adapter(const Values& values);

}  // namespace femtobarn::graph
