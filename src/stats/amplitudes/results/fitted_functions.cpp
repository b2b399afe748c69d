#include "stats/amplitudes/results/fitted_functions.hpp"

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "graph/expression/analysis.hpp"
#include "graph/expression/point_adaptation.hpp"
#include "stats/likelihood/parameter_functions.hpp"
#include "stats/pdf/point_evaluation.hpp"

namespace femtobarn::amplitudes {

FittedFunctions::FittedFunctions(std::vector<Expr> expressions, const Result* result,
                                 const Values& exact_values, std::string_view caller)
    : functions(std::move(expressions)), result_(result), slopes_(functions.size()) {
  const Values& source = result != nullptr ? result->values : exact_values;
  std::vector<Parameter> parameters;
  collect_variables(functions, parameters);
  for (const Parameter& parameter : parameters) {
    const std::string& name = parameter.name();
    if (parameter.blind() || (result != nullptr && std::ranges::count(result->blinded, name) > 0)) {
      throw_error(caller, ": the waves depend on the blinded parameter '", name,
                  "', whose value the answer would reveal");
    }
    if (result != nullptr && !parameter.fixed() && !source.contains(name))
      throw_error(caller, ": the model has the parameter '", name, "', but `result` does not");
    point[name] = source.contains(name) ? source.at(name) : parameter.start();
  }
  const std::vector<double> ordered_values = order_values(parameters, point);
  PointSumRewriter adapter = make_point_adapter(point);
  for (Expr& function : functions) function = adapter(function);

  const auto has_error = [&](const Parameter& parameter) {
    return result != nullptr && source.contains(parameter.name()) &&
           result->errors.at(parameter.name()) != 0;
  };
  if (std::ranges::none_of(parameters, has_error)) {
    const CompiledFunction compiled = compile_at({.scalars = functions}, point);
    for (std::size_t k = 0; k < functions.size(); ++k) values.push_back(compiled.scalar(k));
    return;
  }
  std::vector<std::string> constant_names;
  for (const Parameter& parameter : parameters) {
    if (!has_error(parameter)) constant_names.push_back(parameter.name());
  }
  ParameterFunctions compiled(functions, 1, Device("cpu").instruction_set(), constant_names);
  compiled.evaluate(ordered_values);
  values = compiled.values;
  for (const auto [function, index, slope] : compiled.slopes) {
    if (slope == 0 || !has_error(parameters[index])) continue;
    const auto name = std::ranges::find(result->names, parameters[index].name());
    slopes_[function].emplace_back(name - result->names.begin(), slope);
  }
}

double FittedFunctions::get_covariance(std::size_t a, std::size_t b) const {
  double covariance = 0;
  for (const auto& [row, row_slope] : slopes_[a]) {
    for (const auto& [column, column_slope] : slopes_[b])
      covariance +=
          row_slope * column_slope * result_->covariance[row * result_->names.size() + column];
  }
  return covariance;
}

Estimate FittedFunctions::get_estimate(std::size_t index) const {
  return {values[index], std::sqrt(std::max(get_covariance(index, index), 0.0))};
}

double FittedFunctions::get_change(std::size_t index, std::span<const double> shifts) const {
  double change = 0;
  for (const auto& [parameter, slope] : slopes_[index]) change += slope * shifts[parameter];
  return change;
}

}  // namespace femtobarn::amplitudes
