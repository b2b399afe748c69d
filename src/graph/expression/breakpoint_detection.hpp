#pragma once

// A user's formula declares no breakpoints, so they are inferred from its structure.

#include "graph/expression/node.hpp"

namespace femtobarn::graph {

/// Returns `formula`, annotated with breakpoints at the zeros of its subexpressions that are linear
/// in `x`, at the maxima of its exponents and at the minima of its denominators.
Expr add_detected_breakpoints(const Expr& formula, const Observable& x);

/// Annotates `formula` along each of `observables`. If there are several, the peaks are omitted for
/// parameter values at which none can be narrow within the ranges of the observables.
Expr add_detected_breakpoints(const Expr& formula, const std::vector<Observable>& observables);

/// Returns `value` with the breakpoint of the Op::breakpoint node `annotation`.
Expr copy_annotation(const Expr& value, const Expr& annotation);

}  // namespace femtobarn::graph
