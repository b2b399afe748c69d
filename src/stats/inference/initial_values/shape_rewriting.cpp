#include "stats/inference/initial_values/shape_rewriting.hpp"

#include <algorithm>

#include "stats/pdf/arguments.hpp"

namespace femtobarn::stats::initial_values {
namespace {

Shape rebuild_shape(const Shape& shape, const std::function<Shape(const Shape&)>& transform_child,
                    const Replacements& replacements) {
  std::map<std::string, ArgumentValue> arguments;
  for (const ShapeArgument& argument : shape.arguments()) {
    ArgumentValue& value = arguments[std::string(argument.name)] = argument.value;
    replace_in_argument(value, replacements);
    if (auto* const child = std::get_if<Shape>(&value)) {
      *child = transform_child(*child);
    } else if (auto* const children = std::get_if<std::vector<Shape>>(&value)) {
      for (Shape& element : *children) element = transform_child(element);
    } else if (auto* const categories = std::get_if<CategoryShapes>(&value)) {
      for (auto& [label, element] : *categories) element = transform_child(element);
    }
  }
  return make_shape(shape.kind(), arguments);
}

}  // namespace

Shape transform_children(const Shape& shape, const std::function<Shape(const Shape&)>& transform) {
  return shape.children().empty() ? shape : rebuild_shape(shape, transform, {});
}

Shape replace_shape_variables(const Shape& shape, const Replacements& replacements) {
  Replacements used;
  const auto add_used = [&](const auto& variable) {
    if (const auto entry = replacements.find(variable.name()); entry != replacements.end())
      used.insert(*entry);
  };
  std::ranges::for_each(shape.parameters(), add_used);
  std::ranges::for_each(shape.conditions(), add_used);
  if (used.empty()) return shape;
  const auto replace_in_child = [&](const Shape& child) {
    return replace_shape_variables(child, used);
  };
  return rebuild_shape(shape, replace_in_child, used);
}

}  // namespace femtobarn::stats::initial_values
