#pragma once

// Copies of a model tree with some of its parts replaced.

#include <functional>

#include "femtobarn/stats/shape.hpp"

namespace femtobarn::stats::initial_values {

/// Formulas by the name of the parameter or the condition that they replace.
using Replacements = std::map<std::string, Expr>;

/// Returns `shape` with `transform` applied to each of its children, in order.
Shape transform_children(const Shape& shape, const std::function<Shape(const Shape&)>& transform);

/// Returns `shape` with parameters and conditions replaced, in all of its descendants too.
Shape replace_shape_variables(const Shape& shape, const Replacements& replacements);

}  // namespace femtobarn::stats::initial_values
