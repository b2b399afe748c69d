#pragma once

// Finds the parameter values at which the arguments of shapes have given values.

#include <optional>
#include <set>
#include <span>
#include <vector>

#include "femtobarn/stats/data.hpp"

namespace femtobarn::stats::initial_values {

/// The condition that `formula`, which has no observables, equals `target`.
struct Equation {
  Expr formula;
  double target;
};

std::vector<Parameter> list_free_parameters(const std::vector<Parameter>& parameters);

/// Returns the free parameter that `formula` consists of, if it is nothing else.
std::optional<Parameter> get_free_parameter(const Expr& formula);

/// Returns `value` if it is within `limits`, and otherwise a value just inside the nearer limit.
double move_inside_limits(double value, Interval limits);

/// Updates `values`, which has every free parameter of `equations`, towards a solution within the
/// parameters' limits. Parameters in `known_names` stay as they are. If the equations contradict
/// each other, earlier ones take precedence.
void solve_equations(std::span<const Equation> equations, const std::set<std::string>& known_names,
                     Values& values);

}  // namespace femtobarn::stats::initial_values
