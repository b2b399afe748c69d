#include "stats/pdf/density.hpp"

#include <algorithm>

#include "core/error_message.hpp"
#include "graph/expression/analysis.hpp"
#include "graph/reduction/reduction.hpp"

namespace femtobarn::stats {

namespace {

/// Returns the sum of `value` over those labels of a discrete observable that `side` contains.
Expr sum_over_labels(const Expr& value, const BoxSide& side, std::span<const int> labels) {
  std::vector<Expr> terms;
  terms.reserve(labels.size());
  for (const double label : labels) {
    terms.push_back(where((side.lower <= label) & (side.upper >= label),
                          substitute(value, side.x, label), 0.0));
  }
  return sum_expressions(terms);
}

}  // namespace

Density make_numerical_density(const Expr& value, const std::vector<Observable>& observables) {
  return {value, [=](const Box& box) {
            Expr integrand = value;
            std::vector<IntegrationAxis> axes;
            for (const Observable& x : observables) {
              const BoxSide* side = find_side(box, x);
              if (side == nullptr) continue;
              if (const std::vector<int>& labels = side->x.node().variable->labels;
                  labels.empty()) {
                axes.push_back({side->x, side->lower, side->upper});
              } else {
                integrand = sum_over_labels(integrand, *side, labels);
              }
            }
            return integrate_reduced(integrand, std::move(axes));
          }};
}

Expr integrate_region(const Density& density, const std::vector<Observable>& observables,
                      const Region& region) {
  constexpr std::size_t max_boxes = 1024;
  std::vector<Box> boxes(1);
  for (const Observable& x : observables) {
    if (boxes.size() * region[x].intervals.size() > max_boxes) {
      throw_error("the intervals in ranges combine to more than ", max_boxes,
                  " boxes, which is the limit; give fewer intervals");
    }
    std::vector<Box> extended_boxes;
    for (const auto& [lower, upper] : region[x].intervals) {
      for (const Box& box : boxes) extended_boxes.emplace_back(box).push_back({x, lower, upper});
    }
    boxes = std::move(extended_boxes);
  }
  std::vector<Expr> integrals(boxes.size());
  std::ranges::transform(boxes, integrals.begin(), density.integral);
  return sum_expressions(integrals);
}

Density normalise(const Density& density, const std::vector<Observable>& observables,
                  const Region& region) {
  if (density.is_normalised) return density;
  const Expr scale =
      apply_operation(Op::reciprocal, {integrate_region(density, observables, region)});
  return {scale * density.value,
          [scale, integral = density.integral](const Box& box) { return scale * integral(box); },
          true};
}

Density combine_densities(const std::vector<Density>& densities, const DensityCombiner& combine) {
  std::vector<Expr> values(densities.size());
  std::ranges::transform(densities, values.begin(), &Density::value);
  const auto build_integral = [=](const Box& box) {
    std::vector<Expr> integrals(densities.size());
    std::ranges::transform(densities, integrals.begin(),
                           [&](const Density& density) { return density.integral(box); });
    return combine(integrals);
  };
  return {combine(values), build_integral, true};
}

}  // namespace femtobarn::stats
