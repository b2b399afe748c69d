#pragma once

// A model must be a density for the values that its conditional observables have in the data, not
// for their whole declared ranges: a charge declared on [-2, 2] is only ever -1 or 1.

#include <span>
#include <vector>

#include "femtobarn/stats/expression.hpp"
#include "graph/backend/evaluator.hpp"

namespace femtobarn::stats {

using ConditionRows = std::vector<std::vector<double>>;

/// Copies a few rows of the given columns of `sample`: those with the smallest and the largest
/// value of each column, and evenly spaced ones. The returned rows are sorted and distinct.
ConditionRows select_representative_rows(const Sample& sample, std::span<const int> columns);

/// Selects the representative rows from `rows`, which are on the host.
ConditionRows select_representative_rows(const ConditionRows& rows, std::span<const int> columns);

}  // namespace femtobarn::stats
