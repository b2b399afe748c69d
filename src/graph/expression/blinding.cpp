#include "graph/expression/blinding.hpp"

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"

namespace femtobarn::graph {

double get_shifted_start(const Parameter& parameter) {
  return parameter.start() + get_blinding_offset(parameter);
}

Interval get_shifted_limits(const Parameter& parameter) {
  const double offset = get_blinding_offset(parameter);
  return {parameter.lower() + offset, parameter.upper() + offset};
}

bool has_blinded_parameter(const Expr& formula) {
  return std::ranges::any_of(formula.parameters(), &Parameter::blind);
}

void check_within_limits(const Parameter& parameter, double value, std::string_view description) {
  const auto [lower, upper] = get_shifted_limits(parameter);
  if (std::isfinite(value) && value >= lower && value <= upper) return;
  throw_error(
      description, " ", value, " is outside the limits of '", parameter.name(), "', ",
      parameter.blind() ? "which is blinded" : format_message("[", lower, ", ", upper, "]"));
}

}  // namespace femtobarn::graph
