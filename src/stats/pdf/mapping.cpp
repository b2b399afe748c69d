// Mapping and Simultaneous: shapes that select one of their children by the value of an observable.

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "core/error_message.hpp"
#include "femtobarn/graph/category.hpp"
#include "stats/pdf/domain.hpp"
#include "stats/pdf/kinds.hpp"
#include "stats/pdf/product.hpp"

namespace femtobarn::stats {
namespace {

/// Builds the union of lists of category names, in order of first appearance.
class CategoryMerger {
 public:
  void add_name(const std::string& column, const std::string& name) {
    auto& indices = indices_[column];
    if (indices.try_emplace(name, static_cast<int>(indices.size())).second)
      names_[column].push_back(name);
  }

  void add_names(const CategoryNameLists& category_names) {
    for (const auto& [column, names] : category_names) {
      for (const std::string& name : names) add_name(column, name);
    }
  }

  [[nodiscard]] int get_index(const std::string& column, const std::string& name) const {
    return indices_.at(column).at(name);
  }

  [[nodiscard]] const CategoryNameLists& names() const { return names_; }

 private:
  CategoryNameLists names_;
  std::map<std::string, std::unordered_map<std::string, int>> indices_;
};

[[noreturn]] void throw_mixed_labels(std::string_view column) {
  throw_error("the categories of '", column,
              "' mix names and integers; the labels must be all names or all integers");
}

/// Returns `shape` with each category name numbered by its index in `merged`.
Shape adopt_numbering(const Shape& shape, const CategoryNameLists& merged) {
  for (const Observable& x : shape.conditions()) {
    const bool is_numbered = !x.node().variable->labels.empty() && !is_category(x);
    if (is_numbered && merged.contains(x.name()) && !shape.category_names().contains(x.name()))
      throw_mixed_labels(x.name());
  }
  for (const auto& [column, names] : shape.category_names()) {
    if (std::ranges::mismatch(names, merged.at(column)).in1 == names.end()) continue;
    if (shape.node().definition->merges_categories) return renumber_categories(shape, merged);
    throw_error("the column '", column, "' has two lists of categories, one inside a ",
                shape.kind(), "; give the same names in the same order");
  }
  return shape;
}

/// Returns values[k] where the selector is in branch k, or in the gap that follows it.
Expr select_by_bisection(const Observable& selector, std::span<const Interval> intervals,
                         std::span<const Expr> values) {
  if (values.size() == 1) return values[0];
  const std::size_t half = values.size() / 2;
  return where(selector < intervals[half].lower,
               select_by_bisection(selector, intervals.first(half), values.first(half)),
               select_by_bisection(selector, intervals.subspan(half), values.subspan(half)));
}

/// Returns values[k] where the selector is in intervals[k], and 0 outside all intervals.
Expr select_branch(const Observable& selector, std::span<const Interval> intervals,
                   std::vector<Expr> values) {
  for (std::size_t k = 0; k + 1 < intervals.size(); ++k) {
    const double upper = intervals[k].upper;
    if (intervals[k + 1].lower > std::nextafter(upper + 1, infinity))
      values[k] = where(selector > upper, 0.0, values[k]);
  }
  const Expr selected = where(selector > intervals.back().upper, 0.0,
                              select_by_bisection(selector, intervals, values));
  return where(selector < intervals.front().lower, 0.0, selected);
}

/// Completes a node that has its category names. `branches` must be in ascending order.
void initialize_branches(ShapeNode& node, const Observable& selector,
                         std::vector<Branch> branches) {
  std::vector<Shape> shapes;
  std::vector<Expr> yields;
  for (Branch& branch : branches) {
    branch.shape = adopt_numbering(branch.shape, node.category_names);
    shapes.push_back(branch.shape);
    if (branch.shape.yield()) yields.push_back(*branch.shape.yield());
  }
  node.observables = collect_observables(node.kind, shapes);
  if (!contains(node.observables, selector)) {
    node.selector = selector;
    node.branches = std::move(branches);
    if (yields.size() == shapes.size()) node.yield = sum_expressions(yields);
  } else if (node.kind == "Simultaneous") {
    throw_error("Simultaneous: category '", selector.name(),
                "' is also an observable of the shapes; use a Mapping, or another column");
  } else if (!yields.empty()) {
    throw_error(
        "Mapping: selector '", selector.name(),
        "' is also an observable of the components, so the components must not be extended");
  }
  collect_dependencies(node, {selector}, shapes);
}

/// Returns the density of a node whose selector is a condition. Each branch is uniform in the
/// observables that only other branches have.
Density build_conditional_density(const ShapeNode& node, const Region& region) {
  if (!node.selector) throw_error<Error>(node.kind, " has no selector");
  const Observable selector = *node.selector;
  std::vector<Density> densities;
  std::vector<Interval> intervals;
  for (const auto& [interval, shape] : node.branches) {
    std::vector<Shape> factors{shape};
    for (const Observable& x : node.observables) {
      if (!contains(shape.observables(), x)) factors.push_back(Uniform(x));
    }
    densities.push_back(normalise(multiply_shapes(factors, region),
                                  collect_observables(node.kind, factors), region));
    intervals.push_back(interval);
  }
  return combine_densities(densities, [=](std::vector<Expr> values) {
    return select_branch(selector, intervals, std::move(values));
  });
}

std::optional<Region> get_branch_region(const ShapeNode& node, std::size_t /*index*/,
                                        const Region& region) {
  return node.selector ? std::optional(region) : std::nullopt;
}

/// Returns the closed interval of each bin of a Mapping. Only the last includes its upper edge.
std::vector<Interval> list_bin_intervals(const ShapeNode& node) {
  const auto& edges = get_argument<std::vector<double>>(node, "edges");
  std::vector<Interval> intervals;
  for (std::size_t k = 1; k < edges.size(); ++k) {
    const bool is_last = k + 1 == edges.size();
    intervals.push_back({edges[k - 1], is_last ? edges[k] : std::nextafter(edges[k], -infinity)});
  }
  return intervals;
}

void initialize_mapping(ShapeNode& node) {
  const auto& edges = get_argument<std::vector<double>>(node, "edges");
  const auto& shapes = get_argument<std::vector<Shape>>(node, "shapes");
  if (edges.size() != shapes.size() + 1) {
    throw_error("Mapping has ", edges.size(), " edges and ", shapes.size(),
                " shapes; give one edge more than shapes");
  }
  check_edges("Mapping", edges);
  CategoryMerger merger;
  merger.add_names(node.category_names);
  std::vector<Branch> branches;
  for (std::size_t k = 0; const Interval interval : list_bin_intervals(node)) {
    merger.add_names(shapes[k].category_names());
    branches.push_back({interval, shapes[k++]});
  }
  node.category_names = merger.names();
  initialize_branches(node, get_argument<Observable>(node, "selector"), std::move(branches));
}

Density build_mapping_density(const ShapeNode& node, const Region& region) {
  if (node.selector) return build_conditional_density(node, region);
  std::vector<Expr> values(node.parts.size());
  std::ranges::transform(node.parts, values.begin(),
                         [&](const Shape& shape) { return normalise(shape, region).value; });
  const Expr value =
      select_branch(get_argument<Observable>(node, "selector"), list_bin_intervals(node), values);
  return make_domain_density(value, node.parts, node.observables)
      .value_or(make_numerical_density(value, node.observables));
}

void initialize_simultaneous(ShapeNode& node) {
  const auto& column = get_argument<std::string>(node, "category");
  const auto& shapes = get_argument<CategoryShapes>(node, "shapes");
  if (shapes.empty()) throw_error("Simultaneous needs at least one shape");
  CategoryMerger merger;
  merger.add_names(node.category_names);
  for (const auto& [label, shape] : shapes) {
    if (const auto* name = std::get_if<std::string>(&label)) merger.add_name(column, *name);
  }
  for (const auto& [label, shape] : shapes) merger.add_names(shape.category_names());
  node.category_names = merger.names();

  std::map<int, Shape> shapes_by_number;
  for (const auto& [label, shape] : shapes) {
    const auto* name = std::get_if<std::string>(&label);
    if (name == nullptr && node.category_names.contains(column)) throw_mixed_labels(column);
    const int number = name ? merger.get_index(column, *name) : std::get<int>(label);
    if (!shapes_by_number.emplace(number, shape).second) {
      throw_error("Simultaneous has two shapes for the category ",
                  name ? "'" + *name + "'" : std::to_string(number), " of '", column, "'");
    }
  }
  std::vector<Branch> branches;
  std::vector<int> numbers;
  for (const auto& [number, shape] : shapes_by_number) {
    branches.push_back({{1.0 * number, 1.0 * number}, shape});
    numbers.push_back(number);
  }
  initialize_branches(node, make_category(column, std::move(numbers)), std::move(branches));
}

}  // namespace

void add_mapping_kinds(KindTable& table) {
  using enum ArgumentRole;
  using Type = ArgumentType;
  table.push_back({.kind = {"Mapping",
                            {{.name = "selector", .role = observable, .type = Type::observable},
                             {.name = "edges", .role = other, .type = Type::real_list},
                             {.name = "shapes", .role = component, .type = Type::shape_list}}},
                   .initialize = initialize_mapping,
                   .build_density = build_mapping_density,
                   .get_part_region = get_branch_region,
                   .merges_categories = true});
  table.push_back({.kind = {"Simultaneous",
                            {{.name = "category", .role = other, .type = Type::string},
                             {.name = "shapes", .role = component, .type = Type::category_shapes}}},
                   .initialize = initialize_simultaneous,
                   .build_density = build_conditional_density,
                   .get_part_region = get_same_region,
                   .merges_categories = true});
}

Mapping::Mapping(const Observable& selector, const std::vector<double>& edges,
                 const std::vector<Shape>& shapes)
    : Shape(make_shape_from_list("Mapping", {selector, edges, shapes})) {}

Simultaneous::Simultaneous(const std::string& category, const CategoryShapes& shapes)
    : Shape(make_shape_from_list("Simultaneous", {category, shapes})) {}

}  // namespace femtobarn::stats
