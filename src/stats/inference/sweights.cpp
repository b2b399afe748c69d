// sWeights (Pivk and Le Diberder, Nucl. Instrum. Meth. A 555 (2005) 356). They hold only at the
// maximum of the likelihood in all yields, so those are fitted here. The matrix comes from the
// events themselves, so the weights of each component add up to its fitted yield.

#include "femtobarn/stats/sweights.hpp"

#include <algorithm>

#include "core/error_message.hpp"
#include "graph/backend/compiled_function.hpp"
#include "graph/expression/blinding.hpp"
#include "stats/inference/fit_outcome.hpp"
#include "stats/likelihood/likelihood_state.hpp"
#include "stats/likelihood/sweight_uncertainty.hpp"

namespace femtobarn::stats {
namespace {

/// Minimises over an unbounded yield for each of `densities`. The parameters of `model` are fixed
/// at `values`.
Minimum fit_yields(const Sum& model, const std::vector<Expr>& densities, const Values& values,
                   const Likelihood& likelihood) {
  const std::size_t n = densities.size();
  const std::vector<Observable> observables = list_all_observables(model);
  const auto event_count = static_cast<double>(likelihood.events());
  TermFormula formula{.columns = {observables.begin(), observables.end()}};
  std::vector<Expr> terms;
  for (std::size_t k = 0; k < n; ++k) {
    const Parameter yield(format_message("yield", k), event_count / static_cast<double>(n));
    formula.parameters.push_back(yield);
    formula.scalars.push_back(yield);
    terms.push_back(yield * densities[k]);
  }
  formula.sample_sums = {{.density = sum_expressions(terms)}};
  LikelihoodGraph::Definition definition{{std::move(formula)}, model.parameters()};
  LikelihoodFunction function(std::make_shared<const LikelihoodGraph>(std::move(definition)),
                              likelihood.device().instruction_set());
  std::ranges::copy(order_values(model.parameters(), values),
                    function.inputs.begin() + static_cast<std::ptrdiff_t>(n));
  function.set_data(likelihood.state().function.get_samples(), event_count);

  // The NLL is convex in the yields, so no restart is needed.
  Minimizer minimizer(function, FitOptions().max_evaluations);
  const Bounds& bounds = function.get_bounds();
  const Minimum minimum =
      minimizer.minimize_with_restarts(function.get_graph().get_initial_values({}), bounds, 0);
  if (minimum.is_undefined())
    throw_error("the PDF is zero, negative or NaN for some event at the given values");
  if (!minimum.is_converged()) {
    throw_error(
        "the fit of the yields for the sWeights has no minimum: the events lie where the other "
        "shapes outweigh one of them, whose yield then falls without bound");
  }
  // The Hessian in `minimum` may be that of the point before Newton's last step.
  return minimizer.verify_minimum(minimum.x, bounds, minimize::default_tolerance);
}

/// The indices of the parameters of the shapes for which `is_fitted` holds. One that moves an edge
/// past events is omitted, since its error falls faster than the statistical errors.
template <class Predicate>
std::vector<int> list_fitted_indices(const SWeightFit::Definition& fit,
                                     const Predicate& is_fitted) {
  const Expr total = sum_expressions(fit.densities);
  const std::vector<Parameter> shape_parameters = total.parameters();
  const std::set<std::string> nonsmooth_names = find_nonsmooth_parameters(total);
  std::vector<int> indices;
  for (int k = 0; k < std::ssize(fit.parameters); ++k) {
    const std::string& name = fit.parameters[k].name();
    if (std::ranges::count(shape_parameters, name, &Parameter::name) > 0 &&
        !nonsmooth_names.contains(name) && is_fitted(fit.parameters[k]))
      indices.push_back(k);
  }
  return indices;
}

/// Fits the yields, and copies the data. No parameter counts as fitted yet.
SWeightFit::Definition define_sweight_fit(const Sum& model, const Data& data, const Values& values,
                                          const LikelihoodOptions& options, Device& device) {
  const std::optional<Expr>& yield = model.yield();
  if (!yield) throw_error("sWeights need a Sum with yields, not fractions");
  if (has_blinded_parameter(*yield))
    throw_error("a yield of the model is blinded, and the sum of its sWeights would reveal it");
  if (options.weights.has_value() || !options.constraints.empty())
    throw_error("sWeights take neither weights nor constraints; remove them from the options");
  const std::vector<Observable> observables = list_all_observables(model);
  const Region region(options.ranges, observables);
  const std::size_t n = model.components().size();
  std::vector<Expr> densities;
  for (const Shape& component : model.components())
    densities.push_back(normalise(component, region).value);

  const Likelihood likelihood(model, data, options);
  if (likelihood.events() == 0)
    throw_error("there are no events in range, so there are no sWeights");
  const Minimum minimum = fit_yields(model, densities, values, likelihood);
  Vector covariance = minimum.hessian;
  if (!invert_active_block(covariance, std::vector<bool>(n, true)).empty())
    throw_error(
        "the model's shapes are linearly dependent, so they have no sWeights; merge the equal "
        "ones");

  device = likelihood.device();
  const InputColumns input(data, get_names(observables));
  std::vector<Array<double>> columns;
  for (const Column& column : input.columns)
    copy_column(column, columns.emplace_back(input.count, input.gpu).data(), input.gpu);
  return {.observables = observables,
          .columns = std::move(columns),
          .region = region,
          .densities = std::move(densities),
          .parameters = model.parameters(),
          .values = order_values(model.parameters(), values),
          .fitted_indices = {},
          .yields = minimum.x,
          .yield_covariance = std::move(covariance),
          .covariance = {},
          .instruction_set = device.instruction_set()};
}

SWeightList evaluate_sweights(SWeightFit::Definition definition, const Values& values,
                              const Device& device) {
  const auto shared_fit = std::make_shared<const SWeightFit>(std::move(definition));
  const SWeightFit::Definition& fit = shared_fit->definition;
  const std::size_t n = fit.yields.size();
  const auto combine_densities = [&](std::span<const double> coefficients) {
    std::vector<Expr> terms;
    terms.reserve(n);
    for (std::size_t k = 0; k < n; ++k) terms.push_back(coefficients[k] * fit.densities[k]);
    return sum_expressions(terms);
  };
  const Expr inverse_total = 1.0 / combine_densities(fit.yields);
  CompiledFunction::Definition weights{.columns = {fit.observables.begin(), fit.observables.end()}};
  for (std::size_t k = 0; k < n; ++k) {
    const Expr numerator = combine_densities(std::span(fit.yield_covariance).subspan(k * n, n));
    weights.rows.push_back(fit.region.restrict(numerator * inverse_total, fit.observables));
  }
  CompiledFunction compute_weights(weights, fit.parameters, values, fit.instruction_set);
  const std::vector<Column> columns(fit.columns.begin(), fit.columns.end());
  SWeightList components;
  for (Array<double>& array : compute_weights(columns, device.gpu())) {
    SWeightSource source{shared_fit, Vector(n)};
    source.selection[components.size()] = 1;
    components.push_back({std::move(array), std::make_shared<SWeightSource>(std::move(source))});
  }
  return components;
}

}  // namespace

SWeightList sweights(const Sum& model, const Data& data, const Values& values,
                     const LikelihoodOptions& options) {
  Device device;
  SWeightFit::Definition fit = define_sweight_fit(model, data, values, options, device);
  fit.fitted_indices = list_fitted_indices(fit, [&](const Parameter& parameter) {
    return !parameter.fixed() && values.contains(parameter.name());
  });
  return evaluate_sweights(std::move(fit), values, device);
}

template <std::same_as<Result> FitResult>
SWeightList sweights(const Sum& model, const Data& data, const FitResult& result,
                     const LikelihoodOptions& options) {
  if (!result.valid) throw_error("the fit for the sWeights is not valid: ", result.problem);
  Values values;
  for (const Parameter& parameter : model.parameters()) {
    if (!result.values.contains(parameter.name())) {
      throw_error("the model has the parameter '", parameter.name(),
                  "', but the result does not; give a fit of this model");
    }
    values[parameter.name()] = result.values.at(parameter.name());
  }
  Device device;
  SWeightFit::Definition fit = define_sweight_fit(model, data, values, options, device);
  fit.fitted_indices = list_fitted_indices(
      fit, [&](const Parameter& parameter) { return result.errors.at(parameter.name()) > 0; });

  // Blinding shifts a value, but leaves the covariance as it is.
  Result unblinded = result;
  unblinded.blinded.clear();
  std::vector<Expr> estimates = model.node().coefficients;
  for (const int k : fit.fitted_indices) {
    const Parameter& parameter = fit.parameters[k];
    estimates.push_back(parameter.blind() ? Parameter(parameter.name(), 0) : parameter);
  }
  fit.covariance = unblinded.evaluate_all(estimates).covariance;
  return evaluate_sweights(std::move(fit), values, device);
}

template SWeightList sweights(const Sum&, const Data&, const Result&, const LikelihoodOptions&);

}  // namespace femtobarn::stats
