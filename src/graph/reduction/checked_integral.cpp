#include "graph/reduction/checked_integral.hpp"

#include <algorithm>
#include <cmath>

#include "graph/backend/compiled_function.hpp"
#include "graph/expression/analysis.hpp"
#include "graph/quadrature/tanh_sinh.hpp"
#include "graph/reduction/variable_masks.hpp"

namespace femtobarn::graph {

CheckedIntegral compute_checked_integral(const Expr& integrand, const Observable& x,
                                         Interval range) {
  // The terms of a sum may cancel, so a constant is more accurate than other integrals.
  constexpr double constant_tolerance = 1e-13;
  constexpr double max_relative_difference = 1e-6;
  constexpr double relative_rounding_error = 4e-15;
  if (!(range.lower < range.upper)) return {0, 0, true, true};
  CompiledFunction::Definition definition{
      .scalars = {integrate(integrand, x, range.lower, range.upper, constant_tolerance)},
      .rows = {integrand},
      .columns = {x}};
  for (const Breakpoint& breakpoint : find_breakpoints(integrand, x, range.lower, range.upper).list)
    definition.scalars.push_back(breakpoint.position);
  CompiledFunction function(definition, integrand.parameters(), {}, Device().instruction_set());
  const double value = function.scalar(0);
  if (!std::isfinite(value)) return {value, value, false, false};

  std::vector<double> cuts{range.lower, range.upper};
  for (std::size_t k = 1; k < definition.scalars.size(); ++k) {
    if (const double cut = function.scalar(k); cut > range.lower && cut < range.upper)
      cuts.push_back(cut);
  }
  std::ranges::sort(cuts);
  cuts.erase(std::ranges::unique(cuts).begin(), cuts.end());
  const auto evaluate_integrand = [&](std::span<const double> points, double* values) {
    Sample rows{.count = points.size()};
    rows.columns[0] = points.data();
    function.evaluate_rows(rows, {&values, 1});
  };
  const IntegralEstimate estimate =
      integrate_tanh_sinh(evaluate_integrand, cuts, 0.1 * max_relative_difference);
  const double max_difference = max_relative_difference * estimate.magnitude;
  const bool is_consistent =
      std::abs(estimate.value - value) <= max_difference + 3 * estimate.error;
  return {std::abs(value) < relative_rounding_error * estimate.magnitude ? 0 : value,
          estimate.magnitude, is_consistent,
          is_consistent && estimate.error <= 10 * max_difference};
}

Expr tabulate_bin_integrals(const Expr& expr, const Expr& lower, const Expr& upper,
                            std::span<const double> edges) {
  constexpr std::size_t max_table_entries = 20'000'000;
  VariableMasks masks(lower);
  const VariableMask limit_mask = masks.get_mask(lower) | masks.get_mask(upper);
  const std::size_t bin_count = edges.size() - 1;
  const Expr centre = 0.5 * (lower + upper);
  std::size_t entry_count = 0;
  return rewrite_nodes(expr, [&](const Expr& subexpression) -> std::optional<Expr> {
    const Op op = subexpression.node().op;
    if (op != Op::integral && op != Op::table && op != Op::search) return {};
    if (op != Op::integral || masks.get_mask(subexpression) != limit_mask ||
        entry_count + bin_count > max_table_entries)
      return subexpression;
    entry_count += bin_count;
    Sample bins{.count = bin_count};
    bins.columns[0] = edges.data();
    bins.columns[1] = edges.data() + 1;
    std::vector<double> integrals(bin_count);
    CompiledFunction({.rows = {subexpression}, .columns = {lower, upper}}, {}, {},
                     Device().instruction_set())
        .evaluate_rows(bins, std::array{integrals.data()});
    return make_step_function(centre, edges, integrals);
  });
}

}  // namespace femtobarn::graph
