#include "stats/pdf/node.hpp"

#include <algorithm>

#include "core/error_message.hpp"
#include "graph/expression/analysis.hpp"
#include "stats/pdf/domain.hpp"
#include "stats/pdf/kinds.hpp"

namespace femtobarn::stats {

namespace {

bool has_labels(const Observable& x) { return !x.node().variable->labels.empty(); }

}  // namespace

Density build_density(const Shape& shape, const Region& region) {
  const ShapeNode& node = shape.node();
  if (node.is_restricted)
    return node.domain->make_density(build_density(node.parts[0], region).value, node.observables);
  Density density = node.definition->build_density(node, region);
  // A shape in a discrete observable, such as a charge, is normalised by a sum over its labels.
  if (node.parts.empty() && !node.domain && node.kind != "OscillatingDecay" &&
      std::ranges::any_of(node.observables, has_labels)) {
    density.integral = make_numerical_density(density.value, node.observables).integral;
    density.is_normalised = false;
  }
  return density;
}

Density normalise(const Shape& shape, const Region& region) {
  return normalise(build_density(shape, region), shape.observables(), region);
}

std::optional<Region> get_part_region(const Shape& shape, std::size_t index, const Region& region) {
  if (shape.node().is_restricted) return {};
  const auto get_region = shape.node().definition->get_part_region;
  return get_region ? get_region(shape.node(), index, region) : std::nullopt;
}

std::optional<Region> get_same_region(const ShapeNode& /*node*/, std::size_t /*index*/,
                                      const Region& region) {
  return region;
}

std::vector<Observable> list_all_observables(const Shape& shape) {
  std::vector<Observable> observables = shape.observables();
  observables.insert(observables.end(), shape.conditions().begin(), shape.conditions().end());
  return observables;
}

std::vector<Observable> collect_observables(std::string_view kind,
                                            const std::vector<Shape>& shapes) {
  if (shapes.empty()) throw_error(kind, " needs at least one shape");
  std::vector<Expr> roots;
  for (const Shape& shape : shapes)
    roots.insert(roots.end(), shape.observables().begin(), shape.observables().end());
  std::vector<Observable> observables;
  collect_variables(roots, observables);
  // An observable is discrete if any of the shapes declares it so.
  for (const Expr& root : roots) {
    if (const Observable x(root); has_labels(x)) {
      Observable& known = *std::ranges::find(observables, x.name(), &Observable::name);
      if (!has_labels(known)) known = x;
    }
  }
  return observables;
}

std::optional<double> find_common_support_bound(const std::vector<Shape>& shapes) {
  double common_bound = -infinity;
  for (const Shape& shape : shapes) {
    const std::optional<double> bound = shape.node().support_lower_bound;
    if (!bound) return {};
    common_bound = std::max(common_bound, *bound);
  }
  return common_bound;
}

void collect_dependencies(ShapeNode& node, const std::vector<Expr>& expressions,
                          const std::vector<Shape>& parts, const std::vector<Expr>& widths) {
  std::vector<Expr> roots(node.observables.begin(), node.observables.end());
  std::vector<Observable> all_observables;
  collect_variables(roots, all_observables);
  const auto modelled_count = std::ssize(all_observables);
  for (const Shape& part : parts) {
    const ShapeNode& child = part.node();
    node.shape_count += child.shape_count;
    node.depth = std::max(node.depth, child.depth + 1);
    if (node.shape_count > max_shapes || node.depth > max_shape_depth) {
      throw_error("the model has more than ", max_shapes, " shapes, or nests them more than ",
                  max_shape_depth, " deep, which are the limits");
    }
    node.non_width_observables.insert(child.non_width_observables.begin(),
                                      child.non_width_observables.end());
    roots.insert(roots.end(), child.parameters.begin(), child.parameters.end());
    roots.insert(roots.end(), child.conditions.begin(), child.conditions.end());
  }
  roots.insert(roots.end(), expressions.begin(), expressions.end());
  collect_variables(roots, node.parameters);
  collect_variables(roots, all_observables);
  for (const Expr& expr : expressions) {
    const auto is_same = [&](const Expr& width) { return &width.node() == &expr.node(); };
    if (!expr.node().is_varying || std::ranges::any_of(widths, is_same)) continue;
    for (const Observable& x : expr.observables()) node.non_width_observables.insert(x.name());
  }
  node.parts = parts;
  node.observables.assign(all_observables.begin(), all_observables.begin() + modelled_count);
  node.conditions.assign(all_observables.begin() + modelled_count, all_observables.end());
}

Expr tabulate_norms(const Expr& density, const Shape& shape, const Region& region) {
  const auto is_width = [&](const Observable& x) {
    return contains(shape.conditions(), x) &&
           !shape.node().non_width_observables.contains(x.name());
  };
  if (std::ranges::none_of(shape.conditions(), is_width)) return density;
  return rewrite_nodes(density, [&](const Expr& expr) -> std::optional<Expr> {
    if (expr.node().op == Op::table) return expr;
    if (expr.node().op != Op::integral) return {};
    std::vector<Observable> observables;
    collect_variables({&expr, 1}, observables);
    if (observables.size() != 1 || !is_width(observables[0])) return expr;
    const Interval range = region[observables[0]].core;
    // The shape, and therefore the table, is undefined for a negative width.
    if (!(range.lower >= 0)) return expr;
    return tabulate(expr, observables[0], range.lower, range.upper, 10 * expr.node().value);
  });
}

}  // namespace femtobarn::stats
