#pragma once

#include "graph/expression/node.hpp"

namespace femtobarn::graph {

/// Returns `expr` at variable = centre + offset. Each difference such as x - mean, x^2 - mass^2 or
/// log(x) - mu becomes its value at `centre` plus an increment, so that neither it nor its
/// derivatives lose digits where `offset` is far smaller than `centre`.
Expr recentre(const Expr& expr, const Expr& variable, const Expr& centre, const Expr& offset);

}  // namespace femtobarn::graph
