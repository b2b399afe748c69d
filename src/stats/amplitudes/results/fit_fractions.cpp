#include "femtobarn/amplitudes/fit_fractions.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <sstream>

#include "core/error_message.hpp"
#include "core/linear_algebra.hpp"
#include "core/random.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "femtobarn/core/seed.hpp"
#include "stats/amplitudes/integrals/integrator.hpp"
#include "stats/amplitudes/results/fitted_functions.hpp"
#include "stats/amplitudes/results/sample_errors.hpp"
#include "stats/amplitudes/results/wave_groups.hpp"
#include "stats/pdf/point_evaluation.hpp"

namespace femtobarn::amplitudes {
namespace {

/// Returns, in this order: the fit fractions, their sum, the whole intensity, the interference
/// fractions for a < b, and for two charges the asymmetry of each group and of the whole.
std::vector<Expr> make_fraction_functions(std::span<const Shape> models,
                                          const WaveGrouping& grouping) {
  const std::size_t count = grouping.names.size();
  // By charge: the intensity of each group, the whole intensity, and the interference terms.
  std::vector<std::vector<Expr>> integrals;
  for (const Shape& shape : models) {
    const Model& model = *shape.node().amplitude_model;
    std::vector<std::vector<ComplexExpr>> groups;
    groups.reserve(count + 1);
    for (std::size_t a = 0; a < count; ++a)
      groups.push_back(grouping.select_coefficients(model, a));
    groups.push_back(list_coefficients(model));
    std::vector<Expr>& terms = integrals.emplace_back();
    for (const std::vector<ComplexExpr>& group : groups)
      terms.push_back(integrate_bare_overlap(model, group, group).real());
    for (std::size_t a = 0; a < count; ++a) {
      InterruptScope::poll();
      for (std::size_t b = a + 1; b < count; ++b)
        terms.push_back(2.0 * integrate_bare_overlap(model, groups[a], groups[b]).real());
    }
  }
  std::vector<Expr> functions = integrals[0];
  for (std::size_t k = 0; k < functions.size() && models.size() == 2; ++k)
    functions[k] = functions[k] + integrals[1][k];
  const Expr intensity = functions[count];
  const Expr scale = 1.0 / intensity;
  for (Expr& function : functions) function = function * scale;
  functions[count] = sum_expressions(std::span(functions).first(count));
  functions.insert(functions.begin() + static_cast<std::ptrdiff_t>(count) + 1, intensity);
  for (std::size_t a = 0; a <= count && models.size() == 2; ++a)
    functions.push_back((integrals[1][a] - integrals[0][a]) / (integrals[1][a] + integrals[0][a]));
  return functions;
}

/// Returns the error of each of the first `count` functions that is due to Monte Carlo integration.
std::vector<double> compute_fraction_sample_errors(const FittedFunctions& fitted, std::size_t count,
                                                   const Result* result) {
  Influences influences = result != nullptr ? compute_parameter_influences(*result) : Influences();
  for (auto& [sample_hash, batches] : influences) {
    for (std::vector<double>& batch : batches) {
      const std::vector<double> shifts = std::exchange(batch, std::vector<double>(count));
      for (std::size_t k = 0; k < count; ++k) batch[k] = fitted.get_change(k, shifts);
    }
  }
  const std::span<const Expr> fractions = std::span(fitted.functions).first(count);
  for (const auto& [sample_hash, batch_count] : list_samples(fractions)) {
    std::vector<std::vector<double>>& batches = influences[sample_hash];
    batches.resize(batch_count, std::vector<double>(count));
    for (std::size_t batch = 0; batch < batch_count; ++batch) {
      PointSumRewriter perturbation = make_batch_perturbation(sample_hash, batch);
      std::vector<Expr> perturbed(count);
      std::ranges::transform(fractions, perturbed.begin(), std::ref(perturbation));
      const CompiledFunction compiled = compile_at({.scalars = perturbed}, fitted.point);
      for (std::size_t k = 0; k < count; ++k)
        batches[batch][k] += (compiled.scalar(k) - fitted.values[k]) / batch_weight_step;
    }
  }
  const std::vector<double> covariance = compute_influence_covariance(influences, count);
  std::vector<double> errors(count);
  for (std::size_t k = 0; k < count; ++k) errors[k] = std::sqrt(covariance[k * (count + 1)]);
  return errors;
}

/// Whether the sample errors of the fitted parameters are either computable or known to be 0.
bool has_known_influences(const Shape& model, const Result& result) {
  if (result.likelihood && result.converged && !result.likelihood->is_distributed()) return true;
  return std::ranges::all_of(list_model_shapes(model), [](const Shape& shape) {
    return shape.node().amplitude_model->phase_space.plot && !shape.node().domain->sample_hash;
  });
}

void draw_fractions(const FittedFunctions& fitted, const Result& result,
                    const FitFractionOptions& options, FitFractions& fractions) {
  constexpr int max_attempts = 10'000;
  const CompiledFunction::Definition definition{
      .scalars = {fitted.functions.begin(),
                  fitted.functions.begin() + std::ssize(fractions.names)}};
  const std::vector<Parameter> parameters = list_function_parameters(definition);
  std::vector<std::size_t> free_indices;    // into `parameters`
  std::vector<std::size_t> result_indices;  // of the same parameters
  for (std::size_t k = 0; k < parameters.size(); ++k) {
    const auto name = std::ranges::find(result.names, parameters[k].name());
    if (name == result.names.end() || result.errors.at(*name) == 0) continue;
    free_indices.push_back(k);
    result_indices.push_back(name - result.names.begin());
  }
  const std::size_t n = free_indices.size();
  std::vector<double> covariance(n * n);
  for (std::size_t k = 0; k < covariance.size(); ++k)
    covariance[k] =
        result.covariance[result_indices[k / n] * result.names.size() + result_indices[k % n]];
  const std::optional<std::vector<double>> factor = compute_cholesky_factor(covariance, n);
  if (!factor || !std::ranges::all_of(*factor, [](double x) { return std::isfinite(x); }))
    throw_error("draw_count is ", options.draw_count,
                ", but the fit has no positive-definite covariance");

  CompiledFunction compiled = compile_at(definition, fitted.point);
  const std::vector<double> centre =
      order_values(parameters, select_values(fitted.point, parameters));
  const std::uint64_t seed = resolve_seed(options.seed);
  for (int draw = 0; draw < options.draw_count; ++draw) {
    Random random(seed, draw);
    std::vector<double> point = centre;
    bool is_within_limits = false;
    for (int attempt = 0; !is_within_limits; ++attempt) {
      if (attempt == max_attempts)
        throw_error("nearly all draws from the covariance are outside the parameters' limits");
      std::vector<double> deviates(n);
      std::ranges::generate(deviates, [&] { return random.normal(); });
      const std::vector<double> offsets = multiply_vector(*factor, n, deviates);
      is_within_limits = true;
      for (std::size_t i = 0; i < n; ++i) {
        const Parameter& parameter = parameters[free_indices[i]];
        const double value = point[free_indices[i]] = centre[free_indices[i]] + offsets[i];
        is_within_limits &= value >= parameter.lower() && value <= parameter.upper();
      }
    }
    compiled.set_values(point);
    for (std::size_t k = 0; k < fractions.names.size(); ++k)
      fractions.draws[fractions.names[k]].push_back(compiled.scalar(k));
  }
}

FitFractions evaluate_fractions(const Shape& shape, const Result* result, const Values& values,
                                const FitFractionOptions& options) {
  constexpr int max_draw_count = 10'000'000;
  if (options.draw_count < 0 || options.draw_count > max_draw_count)
    throw_error("draw_count is ", options.draw_count, "; give 0 to ", max_draw_count);
  if (options.draw_count > 0 && result == nullptr)
    throw_error("draw_count is ", options.draw_count, ", but draws need the result of a fit");
  const std::vector<Shape> models = find_fraction_models(shape);
  if (models.empty()) {
    throw_error("compute_fit_fractions: the ", shape.kind(), " contains ",
                list_model_shapes(shape).size(),
                " amplitude models; pass the one whose fractions are needed, or a ChargePair");
  }
  const WaveGrouping grouping(models, options.groups);
  const FittedFunctions fitted(make_fraction_functions(models, grouping), result, values,
                               "compute_fit_fractions");
  const std::size_t count = grouping.names.size();
  if (const double intensity = fitted.values[count + 1]; !(intensity > 0 && intensity < infinity))
    throw_error("compute_fit_fractions: the integral of the intensity is ", intensity,
                "; it must be positive");

  FitFractions fractions;
  fractions.names = grouping.names;
  fractions.total = fitted.get_estimate(count);
  fractions.interference = fractions.interference_errors = std::vector<double>(count * count);
  std::size_t next_function = count + 2;
  for (std::size_t a = 0; a < count; ++a) {
    fractions.values[grouping.names[a]] = fitted.values[a];
    fractions.errors[grouping.names[a]] = fitted.get_estimate(a).error;
    for (std::size_t b = 0; b < count; ++b) {
      fractions.covariance.push_back(fitted.get_covariance(a, b));
      if (b <= a) continue;
      const auto [value, error] = fitted.get_estimate(next_function++);
      fractions.interference[a * count + b] = value;
      fractions.interference_errors[a * count + b] = error;
    }
  }
  if (models.size() == 2) {
    for (const std::string& name : grouping.names) {
      const auto [value, error] = fitted.get_estimate(next_function++);
      fractions.asymmetries[name] = value;
      fractions.asymmetry_errors[name] = error;
    }
    fractions.total_asymmetry = fitted.get_estimate(next_function);
  }

  std::vector<double> sample_errors(count, std::nan(""));
  if (options.include_sample_errors &&
      (result == nullptr || has_known_influences(shape, *result))) {
    const bool is_refittable = result != nullptr && result->likelihood && result->converged &&
                               !result->likelihood->is_distributed();
    sample_errors = compute_fraction_sample_errors(fitted, count, is_refittable ? result : nullptr);
  }
  for (std::size_t a = 0; a < count; ++a)
    fractions.sample_errors[grouping.names[a]] = sample_errors[a];
  if (options.draw_count > 0) draw_fractions(fitted, *result, options, fractions);
  return fractions;
}

std::string format_percentage(Estimate estimate) {
  std::ostringstream text;
  const int digits = estimate.error > 1e-9 && estimate.error < 1e-4 ? 5 : 3;
  text << std::fixed << std::setprecision(digits) << std::setw(digits + 7) << 100 * estimate.value;
  if (!(estimate.error <= 1e-12)) text << " +- " << 100 * estimate.error;
  return text.str();
}

}  // namespace

FitFractions compute_fit_fractions(const Shape& model, const Result& result,
                                   const FitFractionOptions& options) {
  return evaluate_fractions(model, &result, {}, options);
}

FitFractions compute_fit_fractions(const Shape& model, const Values& values,
                                   const FitFractionOptions& options) {
  order_values(model.parameters(), values);  // throws for an unknown name
  return evaluate_fractions(model, nullptr, values, options);
}

std::ostream& operator<<(std::ostream& out, const FitFractions& fractions) {
  constexpr int column_width = 26;
  int name_width = 4;
  for (const std::string& name : fractions.names)
    name_width = std::max(name_width, static_cast<int>(name.size()));
  const bool has_sample_errors = std::ranges::any_of(
      fractions.sample_errors, [](const auto& entry) { return entry.second > 0; });
  std::ostringstream table;
  const auto print_row = [&](const std::string& name, const std::string& fraction,
                             const std::string& sample_error, const std::string& asymmetry) {
    std::ostringstream row;
    row << std::left << std::setw(name_width) << name << std::setw(column_width) << fraction;
    if (has_sample_errors) row << std::setw(column_width) << sample_error;
    row << (fractions.total_asymmetry ? asymmetry : "");
    table << row.str().erase(row.str().find_last_not_of(' ') + 1) << '\n';
  };
  print_row("wave", "   fraction (%)", "   sample error (%)", "   asymmetry (%)");
  for (const std::string& name : fractions.names) {
    print_row(name, format_percentage({fractions.values.at(name), fractions.errors.at(name)}),
              format_percentage({fractions.sample_errors.at(name), 0}),
              fractions.total_asymmetry ? format_percentage({fractions.asymmetries.at(name),
                                                             fractions.asymmetry_errors.at(name)})
                                        : "");
  }
  print_row("sum", format_percentage(fractions.total), "",
            format_percentage(fractions.total_asymmetry.value_or(Estimate{})));
  return out << table.str();
}

}  // namespace femtobarn::amplitudes
