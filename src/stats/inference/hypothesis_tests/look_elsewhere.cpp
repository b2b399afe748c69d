#include "stats/inference/hypothesis_tests/look_elsewhere.hpp"

#include <cmath>

#include "core/error_message.hpp"
#include "stats/inference/hypothesis_tests/fitted_parameters.hpp"

namespace femtobarn::stats {
namespace {

/// By parameter: whether the NLL at the fitted values, with the POI at `poi_value`, has neither a
/// slope nor a curvature in it. All are false where the NLL is infinite.
std::vector<bool> mark_flat_parameters(const FittedParameters& parameters, int poi_index,
                                       double poi_value) {
  constexpr double max_delta_nll = 1e-9;  // over the parameter's range
  Vector x = parameters.x;
  x[poi_index] = poi_value;
  Vector gradient(x.size());
  Vector hessian(x.size() * x.size());
  LikelihoodState& state = parameters.likelihood.state();
  const std::scoped_lock lock(state.mutex);
  std::vector<bool> is_flat(x.size());
  if (!std::isfinite(state.function.evaluate(x.data(), gradient.data(), hessian.data())))
    return is_flat;
  for (int i = 0; i < parameters.get_count(); ++i) {
    const double width = parameters.bounds.get_width(i, x[i]);
    const double curvature = hessian[i * (x.size() + 1)];
    is_flat[i] = (std::abs(gradient[i]) + std::abs(curvature) * width) * width < max_delta_nll;
  }
  return is_flat;
}

}  // namespace

void check_signal_parameters(const Result& result, Significance& significance) {
  constexpr double max_range = 6;  // in units of the signal's width in the parameter
  const FittedParameters parameters(result);
  const int poi_index = parameters.find_poi(significance.poi);
  if (!(parameters.x[poi_index] > 0 && significance.statistic > 0)) return;
  const std::vector<bool> is_flat_at_zero = mark_flat_parameters(parameters, poi_index, 0);
  const std::vector<bool> is_flat_at_fit =
      mark_flat_parameters(parameters, poi_index, parameters.x[poi_index]);
  for (int i = 0; i < parameters.get_count(); ++i) {
    if (i == poi_index || parameters.bounds.is_fixed(i) || !is_flat_at_zero[i] || is_flat_at_fit[i])
      continue;
    const std::string cause = format_message("'", parameters.get_parameter(i).name(),
                                             "' is free and has no effect without signal, so ");
    // A parameter's error is about the signal's width in it, divided by the significance.
    const double signal_width = std::sqrt(parameters.get_covariance(i, i) * significance.statistic);
    const double range = parameters.bounds.upper[i] - parameters.bounds.lower[i];
    if (!significance.n_toys) {
      significance.notes.push_back(cause + "the significance omits the look-elsewhere effect");
    } else if (!(range <= max_range * signal_width)) {
      significance.add_problem(cause +
                               "the toys' p-value is neither local nor global; fit with that "
                               "parameter in `fixed=` for the local one");
    }
  }
}

}  // namespace femtobarn::stats
