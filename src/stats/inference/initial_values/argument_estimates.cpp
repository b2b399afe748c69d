#include "stats/inference/initial_values/argument_estimates.hpp"

#include <cmath>
#include <numbers>

#include "stats/inference/initial_values/equations.hpp"

namespace femtobarn::stats::initial_values {
namespace {

/// Returns estimates that make a polynomial or its exponential flat, which is positive everywhere.
std::vector<ArgumentEstimate> estimate_flat_coefficients(const Shape& shape) {
  const auto& coefficients = shape.get_argument<std::vector<Expr>>("coefficients");
  const bool has_constant_term = shape.kind() == "Polynomial";
  if (has_constant_term && !(coefficients[0].evaluate() > 0)) return {};
  std::vector<ArgumentEstimate> estimates;
  for (std::size_t k = has_constant_term ? 1 : 0; k < coefficients.size(); ++k)
    estimates.push_back({coefficients[k], 0});
  return estimates;
}

Interval narrow_limits(const Parameter& parameter, Interval plausible,
                       const ParameterOverrides& overrides) {
  const Interval declared{parameter.lower(), parameter.upper()};
  if (overrides.limit_names.contains(parameter.name())) return declared;
  if (overrides.start_names.contains(parameter.name())) {
    const double start = parameter.start();
    plausible = {std::min(plausible.lower, (start > 0 ? min_width_ratio : 10) * start),
                 std::max(plausible.upper, (start > 0 ? 2 : 1) * start)};
  }
  const Interval common{std::max(declared.lower, plausible.lower),
                        std::min(declared.upper, plausible.upper)};
  return common.lower < common.upper ? common : declared;
}

/// Returns the replacement of `parameter`, which is the whole argument of `estimate`.
Parameter make_estimated_parameter(const Parameter& parameter, const ArgumentEstimate& estimate,
                                   const ParameterOverrides& overrides) {
  const Interval limits = narrow_limits(parameter, estimate.limits, overrides);
  double start = 0;
  if (estimate.is_warm) {
    // A weight of exactly 0 would leave the parameters of its shape without effect.
    const bool needs_margin = estimate.is_weight && limits.lower == 0 && limits.upper < infinity;
    const double margin = needs_margin ? 1e-7 * limits.upper : 0;
    start = std::clamp(estimate.value, limits.lower + margin, limits.upper - margin);
  } else if (overrides.start_names.contains(parameter.name())) {
    start = std::clamp(parameter.start(), limits.lower, limits.upper);
  } else {
    start = move_inside_limits(estimate.value, limits);
  }
  return {parameter.name(), start, limits.lower, limits.upper, estimate.is_fixed};
}

}  // namespace

std::vector<ArgumentEstimate> BackgroundEstimator::estimate_arguments(const Shape& shape) {
  const std::string_view kind = shape.kind();
  const auto get_formula = [&](const char* name) { return shape.get_argument<Expr>(name); };
  if (kind == "Exponential") return {estimate_slope(get_formula("slope"))};
  if (kind == "Decay") return estimate_decay(shape);
  if (kind == "Chebyshev" || kind == "Legendre" || kind == "Polynomial" ||
      kind == "ExponentialPolynomial")
    return estimate_flat_coefficients(shape);
  if (kind == "LogNormal") {
    const auto [mean, variance] = spectrum_.compute_moments([](double x) { return std::log(x); });
    return {{get_formula("mu"), mean}, {get_formula("sigma"), std::sqrt(variance)}};
  }
  std::vector<ArgumentEstimate> estimates = estimate_edges(shape);
  if (kind == "Gamma") {
    const Expr location = get_formula("location");
    const bool is_estimated = !estimates.empty() && get_free_parameter(location);
    const double origin = is_estimated ? estimates[0].value : location.evaluate();
    const auto [mean, variance] = spectrum_.compute_moments([&](double x) { return x - origin; });
    estimates.push_back({get_formula("shape"), mean * mean / variance});
    estimates.push_back({get_formula("scale"), variance / mean});
  }
  return estimates;
}

ArgumentEstimate BackgroundEstimator::estimate_slope(const Expr& slope) {
  // The median of a steep exponential lies ln 2 / |slope| from the higher end.
  const double median = spectrum_.compute_median(peak_windows_);
  const double length = spectrum_.range_length();
  const double below = std::max(median - spectrum_.range().lower, 1e-9 * length);
  const double above = std::max(spectrum_.range().upper - median, 1e-9 * length);
  const int earlier_count = exponential_count_++;
  const double value = std::numbers::ln2 * (1 / above - 1 / below) * std::pow(4, earlier_count) -
                       earlier_count / length;
  const double previous_value = slope.evaluate(previous_values_);
  const double limit =
      std::max({200 / length, 10 * std::abs(value), 10 * std::abs(previous_value)});
  return {slope, value, {-limit, limit}};
}

std::vector<ArgumentEstimate> BackgroundEstimator::estimate_decay(const Shape& shape) {
  const double origin = std::max(spectrum_.range().lower, 0.0);
  const double median = spectrum_.compute_median({{Interval{-infinity, origin}}});
  const double lifetime = (median - origin) / std::numbers::ln2 / std::pow(4, decay_count_++);
  std::vector<ArgumentEstimate> estimates;
  if (lifetime > 0) estimates.push_back({shape.get_argument<Expr>("lifetime"), lifetime});
  // Only the resolution moves events to negative times.
  const auto [mean, variance] =
      spectrum_.compute_moments([](double t) { return t < 0 ? t : std::nan(""); });
  std::vector<Expr> sigmas = shape.get_argument<std::vector<Expr>>("sigmas");
  std::ranges::stable_sort(sigmas, {}, [](const Expr& sigma) { return sigma.evaluate(); });
  double sigma_value = std::sqrt(mean * mean + variance) * (sigmas.size() > 1 ? 0.7 : 1.2);
  for (const Expr& sigma : sigmas) {
    estimates.push_back({sigma, sigma_value});
    sigma_value *= 2;
  }
  return estimates;
}

std::vector<ArgumentEstimate> BackgroundEstimator::estimate_edges(const Shape& shape) const {
  constexpr double min_gap = 0.01;  // between the data and the range, as a fraction of the range
  std::vector<ArgumentEstimate> estimates;
  if (shape.kind() == "TriggerThreshold") return estimates;  // events can lie below its threshold
  for (const ShapeArgument& argument : shape.arguments()) {
    const Expr* const edge = std::get_if<Expr>(&argument.value);
    if (argument.role != ArgumentRole::edge || edge == nullptr) continue;
    const bool is_upper = argument.name == "upper" || argument.name == "m0";
    const auto end = is_upper ? &Interval::upper : &Interval::lower;
    const double value = model_.data_extent().*end;
    const bool has_gap =
        std::abs(spectrum_.range().*end - value) > min_gap * spectrum_.range_length();
    // Another background can fill the range beyond the edge.
    if (has_gap || model_.background_count() == 1)
      estimates.push_back({.argument = *edge, .value = value, .is_fixed = true});
  }
  return estimates;
}

Replacements make_trial_parameters(const std::vector<Parameter>& parameters,
                                   std::vector<ArgumentEstimate> estimates,
                                   const ParameterOverrides& overrides,
                                   const Values& previous_values,
                                   const std::set<std::string>& warm_names) {
  const auto has_previous_value = [&](const Parameter& parameter) {
    return parameter.fixed() || previous_values.contains(parameter.name());
  };
  for (ArgumentEstimate& estimate : estimates) {
    estimate.is_warm =
        estimate.is_warm && std::ranges::all_of(estimate.argument.parameters(), has_previous_value);
    if (estimate.is_warm) estimate.value = estimate.argument.evaluate(previous_values);
  }
  std::erase_if(estimates, [](const auto& estimate) { return !std::isfinite(estimate.value); });
  std::ranges::stable_partition(estimates, &ArgumentEstimate::is_warm);

  // The first estimate for a shared parameter takes precedence.
  Replacements replacements;
  Values starts;
  std::set<std::string> known_names;
  std::vector<Equation> equations;
  for (const ArgumentEstimate& estimate : estimates) {
    const std::optional<Parameter> parameter = get_free_parameter(estimate.argument);
    if (!parameter) {
      equations.push_back({estimate.argument, estimate.value});
    } else if (known_names.insert(parameter->name()).second) {
      const Parameter estimated = make_estimated_parameter(*parameter, estimate, overrides);
      replacements.emplace(estimated.name(), estimated);
      starts[estimated.name()] = estimated.start();
    }
  }
  const std::vector<Parameter> free_parameters = list_free_parameters(parameters);
  for (const Parameter& parameter : free_parameters) {
    const std::string& name = parameter.name();
    const bool is_warm = warm_names.contains(name) && previous_values.contains(name);
    starts.emplace(name, is_warm ? previous_values.at(name) : parameter.start());
  }
  solve_equations(equations, known_names, starts);
  for (const Parameter& parameter : free_parameters) {
    const std::string& name = parameter.name();
    if (known_names.contains(name)) continue;
    const double start = std::clamp(starts.at(name), parameter.lower(), parameter.upper());
    replacements.emplace(name, Parameter(name, start, parameter.lower(), parameter.upper()));
  }
  return replacements;
}

}  // namespace femtobarn::stats::initial_values
