#pragma once

// The breakpoints that an integral has along its integrand's other variables.

#include "graph/expression/node.hpp"

namespace femtobarn::graph {

/// Annotates `integral`, which integrates `integrand` over `x` from `lower` to `upper`, with
/// breakpoints in the other variables: where a boundary or a ridge of the integrand turns, meets a
/// limit or crosses another boundary.
Expr add_projected_breakpoints(Expr integral, const Expr& integrand, const Observable& x,
                               const Expr& lower, const Expr& upper);

}  // namespace femtobarn::graph
