#pragma once

// Variants of a compiled plan, which cost much less than differentiating and planning again.

#include "graph/ir/plan.hpp"

namespace femtobarn::graph {

/// Multiplies each summand of `program` by the column `weight_column`, which it must not yet read.
void add_row_weights(Program& program, int weight_column);

/// Raises the relative tolerance of each adaptive table of `plan` to `tolerance`. The quadratures
/// that it tabulates keep their initial panels.
void coarsen_tables(Plan& plan, double tolerance);

}  // namespace femtobarn::graph
