// The methods of a result that use only its covariance.

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "femtobarn/stats/fit.hpp"
#include "graph/expression/node.hpp"
#include "stats/likelihood/parameter_functions.hpp"

namespace femtobarn::stats {
namespace {

/// The index of each of `parameters` in the result, or -1 for a fixed one that the result lacks.
std::vector<int> match_parameters(const Result& result, const std::vector<Parameter>& parameters) {
  std::unordered_map<std::string_view, int> indices_by_name;
  for (const std::string& name : result.names)
    indices_by_name.emplace(name, static_cast<int>(indices_by_name.size()));
  std::vector<int> indices;
  for (const Parameter& parameter : parameters) {
    if (parameter.blind() || std::ranges::count(result.blinded, parameter.name()) > 0) {
      throw_error("parameter '", parameter.name(),
                  "' is blinded, so a function of it cannot be evaluated");
    }
    const auto match = indices_by_name.find(parameter.name());
    if (match == indices_by_name.end() && !parameter.fixed())
      throw_error("the function has the parameter '", parameter.name(),
                  "', but the result does not");
    indices.push_back(match == indices_by_name.end() ? -1 : match->second);
  }
  return indices;
}

}  // namespace

std::vector<double> Result::correlation() const {
  std::vector<double> scales;
  scales.reserve(names.size());
  for (const std::string& name : names)
    scales.push_back(errors.at(name) == 0 ? 1 : errors.at(name));
  std::vector<double> matrix = covariance;
  for (std::size_t i = 0; i < scales.size(); ++i) {
    for (std::size_t j = 0; j < scales.size(); ++j)
      matrix[i * scales.size() + j] /= scales[i] * scales[j];
  }
  return matrix;
}

double Result::correlation(const std::string& first, const std::string& second) const {
  const auto find_index = [&](const std::string& name) {
    const auto match = std::ranges::find(names, name);
    if (match == names.end()) throw_error("the result has no parameter '", name, "'");
    return static_cast<std::size_t>(match - names.begin());
  };
  const double element = covariance[find_index(first) * names.size() + find_index(second)];
  return element == 0 ? 0 : element / (errors.at(first) * errors.at(second));
}

Estimates Result::evaluate_all(const std::vector<Expr>& functions) const {
  for (const Expr& function : functions) {
    if (!function.node().is_varying) continue;
    throw_error("the function has the observable '", function.observables().at(0).name(),
                "'; only a function of parameters has a fitted value");
  }
  ParameterFunctions compiled(functions, 1, Device("cpu").instruction_set(), fixed);
  const std::vector<int> indices = match_parameters(*this, compiled.parameters);
  std::vector<double> point(indices.size());
  for (std::size_t k = 0; k < point.size(); ++k)
    point[k] = indices[k] < 0 ? compiled.parameters[k].start() : values.at(names[indices[k]]);
  compiled.evaluate(point);

  // A fixed parameter contributes nothing, even where the slope is infinite.
  const std::size_t n = names.size();
  std::erase_if(compiled.slopes, [&](const ParameterFunctions::Slope& slope) {
    const int i = indices[slope.parameter];
    return i < 0 || slope.value == 0 || covariance[i * (n + 1)] == 0;
  });
  const std::size_t count = functions.size();
  Estimates estimates{compiled.values, {}, std::vector<double>(count * count)};
  for (const auto& [row, row_parameter, row_slope] : compiled.slopes) {
    for (const auto& [column, column_parameter, column_slope] : compiled.slopes) {
      estimates.covariance[row * count + column] +=
          row_slope * column_slope *
          covariance[indices[row_parameter] * n + indices[column_parameter]];
    }
  }
  for (std::size_t k = 0; k < count; ++k)
    estimates.errors.push_back(std::sqrt(std::max(estimates.covariance[k * (count + 1)], 0.0)));
  return estimates;
}

Estimate Result::evaluate(const Expr& function) const {
  const Estimates estimates = evaluate_all({function});
  return {estimates.values[0], estimates.errors[0]};
}

}  // namespace femtobarn::stats
