#include "stats/inference/initial_values/equations.hpp"

#include <algorithm>
#include <cmath>

#include "stats/inference/initial_values/rounding.hpp"

namespace femtobarn::stats::initial_values {
namespace {

constexpr int max_sweep_count = 100;
constexpr int max_halving_count = 60;
constexpr double equation_tolerance = 1e-7;  // relative to the target

/// Takes the shortest Newton step for one equation, with each unknown measured relative to its
/// magnitude, and halves it until the residual decreases. Returns whether `values` changed.
bool reduce_residual(const Equation& equation, std::span<const Parameter> unknowns,
                     Values& values) {
  const auto compute_residual = [&] { return equation.formula.evaluate(values) - equation.target; };
  const double residual = compute_residual();
  if (!(std::abs(residual) > equation_tolerance * std::abs(equation.target))) return false;

  std::vector<double> origins;
  std::vector<double> directions;
  double squared_norm = 0;
  for (const Parameter& unknown : unknowns) {
    double& value = values.at(unknown.name());
    const double origin = origins.emplace_back(value);
    const double scale =
        std::max(std::abs(origin), 1e-3 * std::min(unknown.upper() - unknown.lower(), 1.0));
    const double relative_step = origin + 1e-5 * scale > unknown.upper() ? -1e-5 : 1e-5;
    value = origin + relative_step * scale;
    double derivative = (compute_residual() - residual) / relative_step;
    value = origin;
    const double approached_limit = derivative * residual > 0 ? unknown.lower() : unknown.upper();
    if (!std::isfinite(derivative) || origin == approached_limit) derivative = 0;
    directions.push_back(-residual * derivative * scale);
    squared_norm += derivative * derivative;
  }
  const auto take_step = [&](double length) {
    for (std::size_t k = 0; k < unknowns.size(); ++k) {
      values.at(unknowns[k].name()) =
          std::clamp(origins[k] + length * directions[k], unknowns[k].lower(), unknowns[k].upper());
    }
  };
  if (!(squared_norm > 0)) return false;
  for (int halving = 0; halving < max_halving_count; ++halving) {
    take_step(std::ldexp(1 / squared_norm, -halving));
    if (std::abs(compute_residual()) < std::abs(residual)) return true;
  }
  for (std::size_t k = 0; k < unknowns.size(); ++k) values.at(unknowns[k].name()) = origins[k];
  return false;
}

}  // namespace

std::vector<Parameter> list_free_parameters(const std::vector<Parameter>& parameters) {
  std::vector<Parameter> free_parameters = parameters;
  std::erase_if(free_parameters, [](const Parameter& parameter) { return parameter.fixed(); });
  return free_parameters;
}

std::optional<Parameter> get_free_parameter(const Expr& formula) {
  if (formula.kind() != ExprKind::parameter || Parameter(formula).fixed()) return {};
  return Parameter(formula);
}

double move_inside_limits(double value, Interval limits) {
  if (is_inside(value, limits)) return value;
  const bool is_below = value < limits.lower;
  const double limit = is_below ? limits.lower : limits.upper;
  const double magnitude = std::abs(limit != 0 ? limit : value);
  const double margin = 0.1 * std::min(get_length(limits), magnitude);
  return is_below ? limit + margin : limit - margin;
}

// Kaczmarz's method: projects on each equation in turn. It needs no matrix, and accepts systems
// that are underdetermined or overdetermined.
void solve_equations(std::span<const Equation> equations, const std::set<std::string>& known_names,
                     Values& values) {
  std::vector<std::vector<Parameter>> unknowns;
  for (const Equation& equation : equations) {
    std::erase_if(unknowns.emplace_back(list_free_parameters(equation.formula.parameters())),
                  [&](const Parameter& unknown) { return known_names.contains(unknown.name()); });
  }
  bool has_changed = true;
  for (int sweep = 0; sweep < max_sweep_count && has_changed; ++sweep) {
    has_changed = false;
    for (std::size_t k = equations.size(); k-- > 0;)
      has_changed = reduce_residual(equations[k], unknowns[k], values) || has_changed;
  }
}

}  // namespace femtobarn::stats::initial_values
