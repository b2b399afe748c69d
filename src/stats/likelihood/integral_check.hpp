#pragma once

#include <optional>
#include <span>
#include <string>

#include "stats/likelihood/likelihood_function.hpp"

namespace femtobarn::stats {

/// Recomputes each numerical integral of the likelihood, at `values` of the free parameters, by an
/// independent rule that also samples near the events, and compares each table with the function
/// that it interpolates. An integral that differs from row to row is checked for a few rows.
/// Returns a description of the first disagreement.
std::optional<std::string> find_integral_problem(LikelihoodFunction& function,
                                                 std::span<const double> values);

}  // namespace femtobarn::stats
