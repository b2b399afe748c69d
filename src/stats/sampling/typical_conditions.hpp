#pragma once

#include "stats/sampling/category_axes.hpp"
#include "stats/sampling/sequential_envelope.hpp"

namespace femtobarn::stats {

/// Returns points that include each innermost category of `categories`, and the extreme and some
/// typical rows of the `columns` of `conditions`. Their variables are the category selectors and
/// then the conditions. Throws if a value of a condition is outside its range.
TypicalPoints select_typical_conditions(const CategoryAxes& categories,
                                        const std::vector<Observable>& conditions,
                                        const std::vector<Array<double>>& columns);

/// Returns the mean of `function` over some of `points`, whose columns are those of `variables`.
Expr average_over_points(const Expr& function, const std::vector<Observable>& variables,
                         const TypicalPoints& points);

}  // namespace femtobarn::stats
