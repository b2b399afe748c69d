// A sum whose monomials are nearly linearly dependent can be far smaller than its terms. In the
// original product, the relative rounding errors of two such sums add, but in its expansion they
// multiply. The condition number of a sum is estimated from samples of its monomials, weighted by
// the most concentrated term of the integrand.

#include "graph/reduction/conditioning.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/backend/compiled_function.hpp"
#include "graph/expression/analysis.hpp"

namespace femtobarn::graph {
namespace {

constexpr std::size_t conditioning_point_count = 128;
using PointValues = std::array<double, conditioning_point_count>;

double compute_dot_product(const PointValues& a, const PointValues& b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0);
}

/// Scales `values` to a Euclidean norm of 1, and returns whether their norm was positive and
/// finite.
bool normalise_values(PointValues& values) {
  const double largest =
      std::abs(std::ranges::max(values, {}, [](double value) { return std::abs(value); }));
  for (double& value : values) value /= largest;
  const double norm = std::sqrt(compute_dot_product(values, values));
  for (double& value : values) value /= norm;
  return std::isfinite(norm);
}

class MonomialSamples {
 public:
  MonomialSamples(const AxisExpansion& expansion, const std::vector<Expr>& atoms,
                  const Observable& x, Interval range)
      : monomials_(expansion.get_monomials()), atom_values_(atoms.size()) {
    // The spacing is irregular, so that no periodic function is aliased.
    PointValues points;
    for (std::size_t i = 0; i < points.size(); ++i) {
      const auto index = static_cast<double>(i);
      const double offset = 0.1 + 0.8 * std::fmod(0.618034 * index * index, 1.0);
      points[i] = std::lerp(range.lower, range.upper, (index + offset) / conditioning_point_count);
    }
    std::vector<Parameter> parameters;
    collect_variables(atoms, parameters);
    std::vector<double*> outputs;
    outputs.reserve(atoms.size());
    for (PointValues& values : atom_values_) outputs.push_back(values.data());
    Sample rows{.count = points.size()};
    rows.columns[0] = points.data();
    CompiledFunction({.rows = atoms, .columns = {x}}, parameters, {}, Device().instruction_set())
        .evaluate_rows(rows, outputs);
    root_weights_.fill(1);
  }

  /// Weights the points by the term of `polynomial` that is concentrated on the fewest of them.
  /// Returns their effective number, or 0 if a term is not resolved at all.
  double select_weights(const AxisExpansion::Polynomial& polynomial) {
    double min_count = infinity;
    PointValues weights = root_weights_;
    for (const AxisExpansion::Term& term : polynomial.terms) {
      PointValues values = evaluate_monomial(term.monomial);
      if (!normalise_values(values)) return 0;
      for (double& value : values) value = std::abs(value);
      const double sum = std::reduce(values.begin(), values.end());
      if (sum * sum < min_count) weights = values;
      min_count = std::min(min_count, sum * sum);
    }
    std::ranges::transform(weights, root_weights_.begin(), [](double w) { return std::sqrt(w); });
    return min_count;
  }

  /// Returns the reciprocal of the smallest distance of a monomial from the span of the earlier
  /// ones. An exact dependence, as of 1, sin^2 and cos^2, cancels only where the sum is 0 on the
  /// whole range, and is ignored.
  [[nodiscard]] double estimate_condition_number(std::span<const int> monomials) const {
    constexpr double max_dependent_distance = 1e-12;
    double min_distance = 1;
    std::vector<PointValues> basis;
    for (const int monomial : monomials) {
      PointValues values = evaluate_monomial(monomial);
      if (!normalise_values(values)) continue;
      for (const PointValues& direction : basis) {
        const double projection = compute_dot_product(values, direction);
        for (std::size_t i = 0; i < values.size(); ++i) values[i] -= projection * direction[i];
      }
      const double distance = std::sqrt(compute_dot_product(values, values));
      if (distance * min_distance < max_dependent_distance) continue;
      min_distance = std::min(min_distance, distance);
      if (normalise_values(values)) basis.push_back(values);
    }
    return 1 / min_distance;
  }

 private:
  [[nodiscard]] PointValues evaluate_monomial(int monomial) const {
    PointValues values = root_weights_;
    for (const int atom : monomials_[monomial]) {
      for (std::size_t i = 0; i < values.size(); ++i) values[i] *= atom_values_[atom][i];
    }
    return values;
  }

  const std::vector<std::vector<int>>& monomials_;
  std::vector<PointValues> atom_values_;
  PointValues root_weights_{};
};

}  // namespace

VariableMask find_ill_conditioned_product(const AxisExpansion& expansion,
                                          const AxisExpansion::Polynomial& polynomial,
                                          const std::vector<Expr>& atoms, const Observable& x,
                                          Interval range) {
  constexpr double max_amplification = 1e6;
  constexpr double min_effective_point_count = 3;
  // Two sums with orthogonal monomials can still cancel, if each is large where the other is small.
  constexpr double min_product_amplification = 3;
  MonomialSamples samples(expansion, atoms, x, range);
  const bool is_resolved = samples.select_weights(polynomial) >= min_effective_point_count;
  std::vector<double> amplifications;
  amplifications.reserve(expansion.get_steps().size());
  for (const AxisExpansion::Step& step : expansion.get_steps()) {
    const auto get_amplification = [&](int index) {
      return index == AxisExpansion::no_step ? 1 : amplifications[index];
    };
    const double left = get_amplification(step.left_step);
    const double right = get_amplification(step.right_step);
    double amplification = step.is_product ? left * right : std::max(left, right);
    if (!step.left_monomials.empty()) {
      amplification *= min_product_amplification *
                       std::min(samples.estimate_condition_number(step.left_monomials),
                                samples.estimate_condition_number(step.right_monomials));
      if (!is_resolved || amplification > max_amplification) return step.mask;
    }
    amplifications.push_back(amplification);
  }
  return 0;
}

}  // namespace femtobarn::graph
