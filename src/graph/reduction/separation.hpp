#pragma once

// Separation of variables: writes an expression as a sum of coefficients, which do not contain one
// observable, times basis functions of that observable and of as few other variables as possible.

#include <span>
#include <vector>

#include "graph/reduction/integration_axis.hpp"

namespace femtobarn::graph {

struct SeparatedTerm {
  Expr coefficient;
  Expr basis;  ///< It has its own breakpoint annotations, and may be the constant 1.
};

struct Separation {
  std::vector<SeparatedTerm> terms;
  /// Op::breakpoint nodes along other observables, which are in none of `terms`.
  std::vector<Expr> annotations{};
  /// Whether the annotations of add_detected_breakpoints() were removed. The bases have new ones.
  bool needs_peak_detection = false;
  int coupled_variable_count = 0;  ///< The number of other variables that a basis may contain.
  bool has_parameters = false;     ///< Whether a basis may contain parameters.
};

/// Separates `expr` along `axis`. A part that cannot be separated, or whose expansion would be too
/// large or could lose digits between the limits of `axis`, keeps its form; in the worst case the
/// only basis is `expr`. `other_axes` are those that the caller will integrate over later. With
/// `keeps_parameters`, no subexpression is expanded only to separate its parameters.
Separation separate_variable(const Expr& expr, const IntegrationAxis& axis,
                             std::span<const IntegrationAxis> other_axes = {},
                             bool keeps_parameters = false);

}  // namespace femtobarn::graph
