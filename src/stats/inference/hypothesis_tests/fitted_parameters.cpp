#include "stats/inference/hypothesis_tests/fitted_parameters.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>

#include "core/error_message.hpp"

namespace femtobarn::stats {
namespace {

const Likelihood& get_fitted_likelihood(const Result& result) {
  if (!result.likelihood) throw_error("this result was loaded, so it has no data; fit again");
  return *result.likelihood;
}

}  // namespace

FittedParameters::FittedParameters(const Result& result)
    : likelihood(get_fitted_likelihood(result)),
      bounds(likelihood.state().function.get_bounds()),
      result_(result),
      graph_(likelihood.state().function.get_graph()) {
  for (const Parameter& parameter : graph_.free_parameters) {
    x.push_back(result.values.at(parameter.name()));
    if (std::isnan(x.back()))
      throw_error("the fit has no value for '", parameter.name(), "': ", result.problem);
  }
}

int FittedParameters::find_poi(const std::string& name) const {
  if (!result_.values.contains(name))
    throw_error("poi is '", name, "', but the model has no such parameter");
  const auto match = std::ranges::find(graph_.free_parameters, name, &Parameter::name);
  const auto index = static_cast<int>(match - graph_.free_parameters.begin());
  if (index == get_count() || bounds.is_fixed(index))
    throw_error("poi is '", name, "', which is fixed; release it and fit again");
  return index;
}

double FittedParameters::get_covariance(int i, int j) const {
  return result_.covariance[graph_.free_inputs[i] * result_.names.size() + graph_.free_inputs[j]];
}

Vector FittedParameters::copy_covariance() const {
  Vector matrix;
  matrix.reserve(x.size() * x.size());
  for (int i = 0; i < get_count(); ++i) {
    for (int j = 0; j < get_count(); ++j) matrix.push_back(get_covariance(i, j));
  }
  return matrix;
}

bool is_minimum_found(minimize::TerminationReason reason, double edm, double delta_nll) {
  using enum minimize::TerminationReason;
  return reason <= singular || (reason == stalled && edm < 1e-5 * std::max(1.0, delta_nll));
}

std::string describe_lower_minimum(double improvement) {
  return format_message("an inner fit found a minimum whose NLL is lower than the result's by ",
                        std::setprecision(3), improvement, "; the numbers refer to that minimum");
}

}  // namespace femtobarn::stats
