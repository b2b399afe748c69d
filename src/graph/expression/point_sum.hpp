#pragma once

// Linear combinations of complex waves, and sums over a fixed set of weighted points.

#include <span>
#include <vector>

#include "femtobarn/graph/complex.hpp"
#include "graph/expression/point_set.hpp"

namespace femtobarn::graph {

/// Returns the sum over a of coefficients[a] * waves[a]. The compiler keeps this structure, and
/// computes the second derivatives of any function of such sums as complex matrix products. No
/// coefficient may depend on an observable. A term with a factor that is the constant 0 is omitted.
ComplexExpr sum_waves(std::span<const ComplexExpr> coefficients,
                      std::span<const ComplexExpr> waves);

/// Returns the sum over `points` of the point's weight times `integrand`. The result is a scalar:
/// `points` must have a column for each observable of `integrand`.
Expr sum_over_points(const Expr& integrand, const Points& points);

/// The value of each wave in each incoherent component, by component and then by wave.
using WaveComponents = std::vector<std::vector<ComplexExpr>>;

/// Returns sum_over_points(efficiency * sum over h of |sum_waves(coefficients, waves[h])|^2).
///
/// The overlaps of the waves without free parameters are computed once, and cached in `points`
/// under the identities of the nodes of `waves` and `efficiency`. To sum a subset of the waves,
/// pass the same `waves` and set the other coefficients to the constant 0.
Expr sum_overlaps(std::span<const ComplexExpr> coefficients, const WaveComponents& waves,
                  const Expr& efficiency, const Points& points);

/// Like the Hermitian form above, for conj(sum_waves(left, waves[h])) * sum_waves(right, waves[h]).
ComplexExpr sum_overlaps(std::span<const ComplexExpr> left, std::span<const ComplexExpr> right,
                         const WaveComponents& waves, const Expr& efficiency, const Points& points);

/// The arguments of a node of Op::overlap_sum.
struct OverlapSum {
  enum class Part : std::uint8_t { real, imaginary, hermitian };

  explicit OverlapSum(const ExprNode& node);

  /// Returns the same quantity as a function of one point, without the point's weight. It omits
  /// the products of two waves for which `is_omitted` is set.
  [[nodiscard]] Expr build_integrand(const std::vector<bool>& is_omitted) const;

  Part part;
  Expr efficiency;
  std::vector<ComplexExpr> left;
  std::vector<ComplexExpr> right;
  WaveComponents waves;
};

/// Returns the value of a node of Op::point_sum or Op::overlap_sum, on the CPU. The back end
/// defines it. Names in `values` that are not parameters of `sum` are ignored.
double evaluate_point_sum(const Expr& sum, const Values& values);

}  // namespace femtobarn::graph
