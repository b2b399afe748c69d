// Sum: a mixture of shapes with fractions or yields.

#include <algorithm>

#include "core/error_message.hpp"
#include "graph/expression/dependence.hpp"
#include "stats/pdf/domain.hpp"
#include "stats/pdf/kinds.hpp"

namespace femtobarn::stats {
namespace {

/// Multiplies each fraction by the remainder of the earlier ones, and appends the last remainder.
void expand_recursive_fractions(std::vector<Expr>& fractions) {
  Expr remainder = 1.0;
  for (Expr& fraction : fractions) {
    const Expr complement = 1.0 - fraction;
    fraction = remainder * fraction;
    remainder = remainder * complement;
  }
  fractions.push_back(remainder);
}

/// Returns coefficient * term. A component whose coefficient is fixed at 0 is omitted, since it may
/// overflow outside a fit's ranges, or have no normalisation on them at all.
Expr weight_term(const Expr& coefficient, const Expr& term) {
  if (is_zero(coefficient)) return 0.0;
  const ExprNode& node = coefficient.node();
  const bool is_fixed_at_zero =
      node.op == Op::parameter && node.variable->fixed && node.variable->start == 0;
  return is_fixed_at_zero ? where(coefficient, coefficient * term, 0.0) : coefficient * term;
}

/// Throws unless each of `shapes` models all observables, and no coefficient depends on them.
void check_sum_observables(const ShapeNode& node, const std::vector<Shape>& shapes,
                           const std::vector<Expr>& coefficients, std::string_view noun) {
  for (const Observable& x : node.observables) {
    if (!std::ranges::all_of(
            shapes, [&](const Shape& shape) { return contains(shape.observables(), x); })) {
      throw_error("only some shapes of a Sum have the observable '", x.name(),
                  "'; multiply the others by Uniform(", x.name(), ")");
    }
    if (depends_on(sum_expressions(coefficients), x)) {
      throw_error("Sum: a ", noun, " depends on '", x.name(),
                  "', which is an observable of the components; use a Product");
    }
  }
}

/// Returns `shape` with the discrete observable `x` in place of a continuous one of that name, so
/// that it is normalised by a sum over the labels.
Shape adopt_labels(const Shape& shape, const Observable& x) {
  const auto found = std::ranges::find(shape.observables(), x.name(), &Observable::name);
  if (found == shape.observables().end() || !found->node().variable->labels.empty()) return shape;
  ShapeNode node = shape.node();
  node.observables[found - shape.observables().begin()] = x;
  for (Shape& part : node.parts) part = adopt_labels(part, x);
  if (!node.components.empty()) node.components = node.parts;
  for (std::size_t k = 0; k < node.branches.size(); ++k) node.branches[k].shape = node.parts[k];
  return Shape(std::make_shared<const ShapeNode>(std::move(node)));
}

void initialize_sum(ShapeNode& node) {
  const auto& shapes = get_argument<std::vector<Shape>>(node, "shapes");
  const bool is_extended = find_argument(node, "yields") != nullptr;
  const bool is_recursive = get_argument<bool>(node, "recursive");
  if (is_extended == (find_argument(node, "fractions") != nullptr))
    throw_error("a Sum needs either fractions or yields");
  if (is_extended && is_recursive)
    throw_error("recursive=True applies to the fractions of a Sum, not to yields");
  node.observables = collect_observables("Sum", shapes);
  node.support_lower_bound = find_common_support_bound(shapes);

  auto coefficients = get_argument<std::vector<Expr>>(node, is_extended ? "yields" : "fractions");
  const std::size_t expected_count = shapes.size() - (is_extended ? 0 : 1);
  const std::string_view noun = is_extended ? "yield" : "fraction";
  if (coefficients.size() != expected_count) {
    throw_error("a Sum of ", shapes.size(), " shapes needs ", expected_count, " ", noun,
                "(s), not ", coefficients.size());
  }
  for (const Expr& coefficient : coefficients) apply_argument_checks(node, {{noun, coefficient}});
  check_sum_observables(node, shapes, coefficients, noun);
  node.components = shapes;
  for (const Observable& x : node.observables) {
    if (x.node().variable->labels.empty()) continue;
    for (Shape& component : node.components) component = adopt_labels(component, x);
  }
  node.components = restrict_to_common_domains(node.components);
  if (is_extended) {
    node.yield = sum_expressions(coefficients);
    if (node.yield->node().is_varying) {
      throw_error("Sum: a yield depends on the observable '", node.yield->observables()[0].name(),
                  "'; use fractions for per-event weights");
    }
  } else if (is_recursive) {
    expand_recursive_fractions(coefficients);
  } else {
    coefficients.push_back(1.0 - sum_expressions(coefficients));
  }
  node.coefficients = node.sign_guards = coefficients;
  collect_dependencies(node, coefficients, node.components);
}

Density build_sum_density(const ShapeNode& node, const Region& region) {
  std::vector<Density> densities(node.components.size());
  std::ranges::transform(node.components, densities.begin(),
                         [&](const Shape& shape) { return normalise(shape, region); });
  return combine_densities(
      densities, [coefficients = node.coefficients, yield = node.yield](std::vector<Expr> terms) {
        for (std::size_t k = 0; k < terms.size(); ++k)
          terms[k] = weight_term(coefficients[k], terms[k]);
        return yield ? sum_expressions(terms) / *yield : sum_expressions(terms);
      });
}

}  // namespace

void add_sum_kind(KindTable& table) {
  using enum ArgumentRole;
  using Type = ArgumentType;
  ShapeKind kind{
      "Sum",
      {{.name = "shapes", .role = component, .type = Type::shape_list},
       {.name = "fractions", .role = fraction, .type = Type::expression_list, .is_optional = true},
       {.name = "yields", .role = yield, .type = Type::expression_list, .is_optional = true},
       {.name = "recursive", .role = other, .type = Type::boolean}}};
  table.push_back({std::move(kind), initialize_sum, build_sum_density, get_same_region});
}

Sum::Sum(const std::vector<Shape>& shapes, const Fractions& fractions)
    : Shape(make_shape_from_list("Sum", {shapes, fractions.values, {}, fractions.recursive})) {}

Sum::Sum(const std::vector<Shape>& shapes, const Yields& yields)
    : Shape(make_shape_from_list("Sum", {shapes, {}, yields.values, false})) {}

Sum::Sum(const Shape& shape) : Shape(shape) {
  if (kind() != "Sum") throw_error("the shape is of kind ", kind(), "; expected a Sum");
}

const std::vector<Shape>& Sum::components() const { return node().components; }
const std::vector<Expr>& Sum::coefficients() const { return node().coefficients; }

}  // namespace femtobarn::stats
