#include "stats/pdf/product.hpp"

#include <algorithm>

#include "core/error_message.hpp"
#include "graph/expression/dependence.hpp"
#include "stats/pdf/decay_recognition.hpp"
#include "stats/pdf/domain.hpp"
#include "stats/pdf/kinds.hpp"
#include "stats/pdf/scaling.hpp"

namespace femtobarn::stats {
namespace {

bool share_observable(const std::vector<Observable>& left, const std::vector<Observable>& right) {
  return std::ranges::any_of(left, [&](const Observable& x) { return contains(right, x); });
}

Expr multiply_expressions(const std::vector<Expr>& factors) {
  Expr result = factors[0];
  for (std::size_t k = 1; k < factors.size(); ++k) result = result * factors[k];
  return result;
}

/// Returns `observables`, followed by the other observables of `value`.
std::vector<Observable> list_dependencies(const Expr& value, std::vector<Observable> observables) {
  collect_variables({&value, 1}, observables);
  return observables;
}

/// Factors of a product that share observables, and are therefore normalised together.
struct FactorGroup {
  std::vector<Shape> shapes;
  std::vector<Observable> observables;

  [[nodiscard]] bool is_conditional_on(const FactorGroup& other) const {
    return &other != this && std::ranges::any_of(shapes, [&](const Shape& shape) {
      return share_observable(shape.conditions(), other.observables);
    });
  }

  [[nodiscard]] Density build_joint_density(const Region& region) const {
    if (shapes.size() == 1) return build_density(shapes[0], region);
    if (std::optional<Density> density = build_decay_product(shapes, observables, region))
      return std::move(*density);
    std::vector<Expr> values;
    values.reserve(shapes.size());
    for (const Shape& shape : shapes)
      values.push_back(restore_scale(build_density(shape, region), observables));
    const Expr product = multiply_expressions(values);
    if (std::optional<Density> density = make_domain_density(product, shapes, observables))
      return std::move(*density);
    return make_scaled_density(product, observables, region);
  }
};

/// Returns the groups in topological order: a group is conditional only on later ones.
std::vector<FactorGroup> group_factors(const std::vector<Shape>& factors) {
  std::vector<FactorGroup> groups;
  for (const Shape& factor : factors) {
    std::vector<Shape> members;
    std::erase_if(groups, [&](const FactorGroup& group) {
      const bool is_merged = share_observable(group.observables, factor.observables());
      if (is_merged) members.insert(members.end(), group.shapes.begin(), group.shapes.end());
      return is_merged;
    });
    members.push_back(factor);
    groups.push_back({members, collect_observables("Product", members)});
  }
  for (auto next = groups.begin(); next != groups.end(); ++next) {
    const auto without_dependents = std::find_if(next, groups.end(), [&](const FactorGroup& group) {
      return std::none_of(next, groups.end(),
                          [&](const FactorGroup& other) { return other.is_conditional_on(group); });
    });
    if (without_dependents == groups.end()) {
      throw_error("Product: the conditional observables of the factors form a cycle through '",
                  next->observables[0].name(), "'; make one factor unconditional");
    }
    std::rotate(next, without_dependents, without_dependents + 1);
  }
  return groups;
}

/// Returns the yield of the only extended factor, if there is one.
std::optional<Expr> find_product_yield(const std::vector<FactorGroup>& groups) {
  std::optional<Expr> yield;
  for (const FactorGroup& group : groups) {
    for (const Shape& factor : group.shapes) {
      if (!factor.yield()) continue;
      if (yield) throw_error("two factors of a Product have yields; give yields to one only");
      if (group.shapes.size() > 1) {
        throw_error("a Sum with yields is multiplied by another shape in '",
                    group.observables[0].name(),
                    "', which would change their meaning; multiply each of its shapes instead");
      }
      if (const std::optional<Observable>& selector = factor.node().selector) {
        throw_error("Product: a factor has a yield for each category of '", selector->name(),
                    "'; multiply each category's shape instead");
      }
      yield = factor.yield();
    }
  }
  return yield;
}

void initialize_product(ShapeNode& node) {
  const auto& factors = get_argument<std::vector<Shape>>(node, "shapes");
  node.observables = collect_observables("Product", factors);
  node.support_lower_bound = find_common_support_bound(factors);
  node.yield = find_product_yield(group_factors(factors));
  collect_dependencies(node, {}, factors);
}

Density build_product_density(const ShapeNode& node, const Region& region) {
  return multiply_shapes(node.parts, region);
}

}  // namespace

Density multiply_shapes(const std::vector<Shape>& factors, const Region& region) {
  const std::vector<FactorGroup> groups = group_factors(factors);
  if (groups.size() == 1) return groups[0].build_joint_density(region);
  std::vector<Density> densities;
  densities.reserve(groups.size());
  for (const FactorGroup& group : groups)
    densities.push_back(normalise(group.build_joint_density(region), group.observables, region));
  Density result = combine_densities(densities, multiply_expressions);
  result.integral = [=](const Box& box) {
    Expr partial = densities[0].integral(box);
    for (std::size_t k = 1; k < densities.size(); ++k) {
      const std::vector<Observable>& observables = groups[k].observables;
      const bool is_coupled = std::ranges::any_of(observables, [&](const Observable& x) {
        return find_side(box, x) && depends_on(partial, x);
      });
      if (!is_coupled) {
        partial = partial * densities[k].integral(box);
        continue;
      }
      const Expr value = partial * densities[k].value;
      Box sides = box;
      std::erase_if(sides, [&](const BoxSide& side) { return !contains(observables, side.x); });
      partial = make_domain_density(value, groups[k].shapes, list_dependencies(value, observables))
                    .value_or(make_numerical_density(value, observables))
                    .integral(sides);
    }
    return partial;
  };
  return result;
}

void add_product_kind(KindTable& table) {
  ShapeKind kind{
      "Product",
      {{.name = "shapes", .role = ArgumentRole::component, .type = ArgumentType::shape_list}}};
  table.push_back({std::move(kind), initialize_product, build_product_density, get_same_region});
}

Product::Product(const std::vector<Shape>& factors)
    : Shape(make_shape_from_list("Product", {factors})) {}

}  // namespace femtobarn::stats
