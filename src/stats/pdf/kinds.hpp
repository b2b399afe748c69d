#pragma once

// The table of kinds. An entry declares the arguments of a kind of shape and builds its density.
// Shapes in one observable are defined with define_curve() (curve.hpp).

#include <functional>

#include "stats/pdf/node.hpp"

namespace femtobarn::stats {

struct KindDefinition {
  ShapeKind kind;
  /// Validates the node's arguments and derives its other members. Must call
  /// collect_dependencies().
  std::function<void(ShapeNode&)> initialize;
  std::function<Density(const ShapeNode&, const Region&)> build_density;
  /// See get_part_region(). If null, only the shape as a whole must be non-negative.
  std::optional<Region> (*get_part_region)(const ShapeNode&, std::size_t, const Region&) = nullptr;
  /// Whether `initialize` merges the category names of the children, and numbers its categories by
  /// names that are already in the node. Otherwise the children's names must be identical.
  bool merges_categories = false;
};

using KindTable = std::vector<KindDefinition>;

// Each source file adds its entries to the table.
void add_peak_kinds(KindTable& table);
void add_hypatia_kind(KindTable& table);
void add_landau_kind(KindTable& table);
void add_resonance_kinds(KindTable& table);
void add_background_kinds(KindTable& table);
void add_edge_kinds(KindTable& table);
void add_decay_kinds(KindTable& table);
void add_oscillating_decay_kind(KindTable& table);
void add_b_spline_kind(KindTable& table);
void add_histogram_kinds(KindTable& table);
void add_kernel_estimate_kind(KindTable& table);
void add_shape_2d_kinds(KindTable& table);
void add_sum_kind(KindTable& table);
void add_product_kind(KindTable& table);
void add_convolution_kind(KindTable& table);
void add_mapping_kinds(KindTable& table);
void add_formula_kinds(KindTable& table);
void add_amplitude_kinds(KindTable& table);

/// Builds a shape from one value for each of the kind's arguments, in their order.
Shape make_shape_from_list(std::string_view kind, std::vector<ArgumentValue> values);

/// Rebuilds `shape` with each category name numbered by its index in `category_names`. The kind
/// must have KindDefinition::merges_categories.
Shape renumber_categories(const Shape& shape, const CategoryNameLists& category_names);

/// Returns the argument `name` of `node`, or null if it is optional and was omitted.
const ArgumentValue* find_argument(const ShapeNode& node, std::string_view name);

template <class T>
const T& get_argument(const ShapeNode& node, std::string_view name) {
  return std::get<T>(detail::get_argument_value(node, name, detail::get_argument_type<T>()));
}

/// Sets the parameters, conditions and parts of `node`, whose observables must be set, and enforces
/// the limits on the size of a model. `widths` are those of `expressions` that scale a width.
void collect_dependencies(ShapeNode& node, const std::vector<Expr>& expressions,
                          const std::vector<Shape>& parts = {},
                          const std::vector<Expr>& widths = {});

/// Returns the union of the observables of `shapes`, the children of a `kind`. Throws if empty.
std::vector<Observable> collect_observables(std::string_view kind,
                                            const std::vector<Shape>& shapes);

/// Returns the greatest ShapeNode::support_lower_bound of `shapes`, if each of them has one.
std::optional<double> find_common_support_bound(const std::vector<Shape>& shapes);

/// KindDefinition::get_part_region for parts that must be non-negative on the shape's own region.
std::optional<Region> get_same_region(const ShapeNode& node, std::size_t index,
                                      const Region& region);

/// An argument, or an expression of arguments, that must be finite and have a certain sign.
struct ArgumentCheck {
  std::string_view name;  ///< For messages.
  Expr value;
  ArgumentSign sign = ArgumentSign::any;
};

/// Throws unless `checks` hold at the parameters' initial values, and adds those that a fit must
/// enforce to ShapeNode::positive_arguments.
void apply_argument_checks(ShapeNode& node, const std::vector<ArgumentCheck>& checks);

inline constexpr std::optional<double> unbounded_support = -infinity;

}  // namespace femtobarn::stats
