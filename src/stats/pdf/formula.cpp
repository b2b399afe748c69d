// Formula and Composition: shapes that are defined by a user's expression.

#include "core/error_message.hpp"
#include "graph/expression/breakpoint_detection.hpp"
#include "stats/pdf/curve.hpp"
#include "stats/pdf/scaling.hpp"

namespace femtobarn::stats {
namespace {

void initialize_formula(ShapeNode& node) {
  const auto& density = get_argument<Expr>(node, "density");
  node.observables = get_argument<std::vector<Observable>>(node, "observables");
  if (node.observables.empty()) throw_error("a Formula needs at least one observable");
  node.cached_curve =
      std::make_shared<const Curve>(Curve{add_detected_breakpoints(density, node.observables)});
  node.sign_guards = {density};
  collect_dependencies(node, {density});
}

Density build_formula_density(const ShapeNode& node, const Region& region) {
  return make_scaled_density(node.cached_curve->value, node.observables, region, true);
}

void initialize_composition(ShapeNode& node) {
  const auto& outer = get_argument<Shape>(node, "outer");
  if (outer.observables().size() != 1) {
    throw_error("Composition's outer shape has ", outer.observables().size(),
                " observables; it must have one");
  }
  node.observables = {get_argument<Observable>(node, "x")};
  collect_dependencies(node, {get_argument<Expr>(node, "inner")}, {outer});
}

Density build_composition_density(const ShapeNode& node, const Region& region) {
  const Observable& x = node.observables[0];
  const auto& outer = get_argument<Shape>(node, "outer");
  const auto& inner = get_argument<Expr>(node, "inner");
  const Expr value =
      substitute(restore_scale(build_density(outer, {}), {x}), outer.observables()[0], inner);
  return make_scaled_density(add_detected_breakpoints(value, x), {x}, region,
                             inner.observables().size() > 1);
}

}  // namespace

void add_formula_kinds(KindTable& table) {
  using enum ArgumentRole;
  using Type = ArgumentType;
  table.push_back({{"Formula",
                    {{.name = "observables", .role = observable, .type = Type::observable_list},
                     {.name = "density", .role = other, .type = Type::expression}}},
                   initialize_formula,
                   build_formula_density});
  table.push_back({{"Composition",
                    {{.name = "x", .role = observable, .type = Type::observable},
                     {.name = "outer", .role = component, .type = Type::shape},
                     {.name = "inner", .role = other, .type = Type::expression}}},
                   initialize_composition,
                   build_composition_density});
}

Formula::Formula(const std::vector<Observable>& observables, const Expr& density)
    : Shape(make_shape_from_list("Formula", {observables, density})) {}

Composition::Composition(const Observable& x, const Shape& outer, const Expr& inner)
    : Shape(make_shape_from_list("Composition", {x, outer, inner})) {}

}  // namespace femtobarn::stats
