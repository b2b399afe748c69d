#pragma once

// Shapes in one observable that are given by a formula.

#include "stats/pdf/kinds.hpp"

namespace femtobarn::stats {

/// The unnormalised density of a shape in one observable.
struct Curve {
  using Integral = std::function<Expr(const Expr& lower, const Expr& upper)>;

  Expr value;
  Integral integral{};                          ///< The closed form, if there is one.
  std::optional<double> support_lower_bound{};  ///< See ShapeNode.
  std::vector<Expr> sign_guards{};              ///< See ShapeNode.
  /// The positions of the maxima of the exponents of `value`, which scale it in its far tails.
  std::vector<Expr> modes{};
  bool has_unknown_mode = false;  ///< Whether to search for those positions numerically instead.
  Expr log_scale = 0.0;           ///< See Density.
  /// If not empty, replaces the checks that follow from ArgumentSpec::sign. The checks must cover
  /// all expressions among the arguments, since they also determine the shape's parameters.
  std::vector<ArgumentCheck> checks{};
};

/// Returns the checks that the kind of `node` declares, one for each expression in its arguments.
std::vector<ArgumentCheck> list_declared_checks(const ShapeNode& node);

/// Returns the integral of exp(-t^2 / 2) from `lower` to `upper`, accurate far out in either tail.
Expr integrate_gaussian(const Expr& lower, const Expr& upper);

namespace detail {

using CurveBuilder = std::function<Curve(const ShapeNode&, const Extent&)>;

KindDefinition define_curve(ShapeKind kind, const CurveBuilder& build_curve, bool uses_extent);

/// The alternative of ArgumentValue that a function parameter of type `T` receives.
template <class T>
using StoredType = std::remove_cvref_t<std::remove_pointer_t<T>>;

template <class T>
T unpack_argument(const ShapeArgument& argument) {
  if constexpr (std::is_pointer_v<T>) {
    return std::get_if<StoredType<T>>(&argument.value);
  } else {
    return std::get<StoredType<T>>(argument.value);
  }
}

template <class... Ts, class Function, std::size_t... indices>
KindDefinition bind_curve(ShapeKind kind, const Function& make_curve, bool uses_extent,
                          std::index_sequence<indices...> /*indices*/) {
  ((kind.arguments[indices].type = get_argument_type<StoredType<Ts>>()), ...);
  ((kind.arguments[indices].is_optional = std::is_pointer_v<Ts>), ...);
  const auto build_curve = [make_curve](const ShapeNode& node, const Extent& extent) {
    return make_curve(extent, unpack_argument<Ts>(node.arguments[indices])...);
  };
  return define_curve(std::move(kind), build_curve, uses_extent);
}

}  // namespace detail

/// Returns the table entry of a shape in one observable. `specs` gives the name, the role and the
/// sign of each parameter of `make_curve`, the first of which is the observable. The types follow
/// from the signature, in which a pointer denotes an optional argument.
template <class... Ts, std::size_t count>
  requires(count == sizeof...(Ts))
KindDefinition define_curve(std::string_view name, Curve (*make_curve)(Ts...),
                            const ArgumentSpec (&specs)[count]) {
  return detail::bind_curve<Ts...>(
      {name, {specs, specs + count}},
      [make_curve](const Extent&, Ts... arguments) {
        return make_curve(std::forward<Ts>(arguments)...);
      },
      false, std::make_index_sequence<count>());
}

/// Returns the table entry of a shape whose formula is scaled for the extent that it is used on.
template <class... Ts, std::size_t count>
  requires(count == sizeof...(Ts))
KindDefinition define_curve(std::string_view name, Curve (*make_curve)(const Extent&, Ts...),
                            const ArgumentSpec (&specs)[count]) {
  return detail::bind_curve<Ts...>({name, {specs, specs + count}}, make_curve, true,
                                   std::make_index_sequence<count>());
}

}  // namespace femtobarn::stats
