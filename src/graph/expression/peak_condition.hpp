#pragma once

#include <optional>

#include "graph/expression/node.hpp"

namespace femtobarn::graph {

/// Returns a function of the parameters that is 0 only where `formula` has no narrow peak within
/// the ranges of its observables. It is the counterpart of Variation::may_have_narrow_peak for
/// given parameter values. Returns nothing if `formula` has a function that cannot be bounded.
std::optional<Expr> make_peak_condition(const Expr& formula);

/// Returns a function whose search finds the peaks of `function` if the scalar `condition` is not
/// 0, and otherwise ends early without a result.
Expr make_conditional_search(const Expr& condition, const Expr& function);

/// Whether `function` is a result of make_conditional_search(). Its first two operands are then the
/// arguments of that call.
bool is_conditional_search(const Expr& function);

}  // namespace femtobarn::graph
