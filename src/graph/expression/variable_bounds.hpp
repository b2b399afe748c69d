#pragma once

// Bounds of an expression over the declared ranges of its variables.

#include <algorithm>

#include "graph/expression/blinding.hpp"
#include "graph/expression/interval_bounds.hpp"

namespace femtobarn::graph {

/// The values that the parameters take in bound_expression().
enum class ParameterRange : std::uint8_t { start, limits };

using ObservableRanges = std::function<Interval(const Observable&)>;

/// Returns the bounds of `expr` with each observable in the interval that `get_range` returns.
inline Interval bound_expression(const Expr& expr, ParameterRange parameter_range,
                                 const ObservableRanges& get_range) {
  std::vector<Interval> intervals;
  const auto add_parameter = [&](const Parameter& parameter) {
    const double start = get_shifted_start(parameter);
    intervals.push_back(parameter_range == ParameterRange::start ? Interval{start, start}
                                                                 : get_shifted_limits(parameter));
    return static_cast<int>(intervals.size()) - 1;
  };
  const BoundsProgram program(expr, add_parameter, get_range);
  return program.evaluate(intervals);
}

inline Interval get_declared_range(const Observable& x) { return {x.lower(), x.upper()}; }

}  // namespace femtobarn::graph
