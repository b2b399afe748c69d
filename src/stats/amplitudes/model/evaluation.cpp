// The values of a model's waves and of its intensity at given points.

#include <algorithm>

#include "core/error_message.hpp"
#include "femtobarn/amplitudes/model.hpp"
#include "graph/backend/compiled_function.hpp"
#include "graph/backend/device_cost_model.hpp"
#include "stats/amplitudes/model/model.hpp"

namespace femtobarn::amplitudes {
namespace {

/// Returns the `values` of the parameters of `shape`. Other names are dropped only if each free
/// parameter has a value, as in the result of a larger model; otherwise they may be misspelt.
Values select_model_values(const Shape& shape, const Values& values) {
  Values selected;
  for (const Parameter& parameter : shape.parameters()) {
    if (const auto found = values.find(parameter.name()); found != values.end()) {
      selected.insert(*found);
    } else if (!parameter.fixed()) {
      return values;
    }
  }
  return selected;
}

/// Evaluates each of `outputs` inside phase space, in the memory of `points`.
std::vector<Array<double>> evaluate_in_phase_space(const Shape& shape,
                                                   const PhaseSpace& phase_space,
                                                   std::vector<Expr> outputs, const Data& points,
                                                   const Values& values, const Device& device) {
  for (const Parameter& parameter : sum_expressions(outputs).parameters()) {
    if (parameter.blind() && values.contains(parameter.name())) {
      throw_error("parameter '", parameter.name(),
                  "' is blinded, and the values of the waves would reveal its true value");
    }
  }
  const std::vector<Observable>& observables = phase_space.observables;
  Expr outside = 0.0;
  for (const Observable& x : observables) outside = outside + 0.0 * x;  // NaN for a NaN coordinate
  for (Expr& output : outputs) output = where(phase_space.is_inside, output, 0.0) + outside;
  const InputColumns rows(points, get_names(observables));
  CompiledFunction function({.rows = outputs, .columns = {observables.begin(), observables.end()}},
                            shape.parameters(), select_model_values(shape, values),
                            device.instruction_set());
  DeviceCostModel cost_model;
  cost_model.add_map_cost(function.plan(), function.plan().rows, static_cast<double>(rows.count));
  cost_model.add_transfer_cost(
      static_cast<double>(rows.count * (observables.size() + outputs.size())));
  return function(rows.columns, cost_model.select_device(device, rows.gpu).gpu());
}

std::vector<std::complex<double>> combine_parts(const Array<double>& real,
                                                const Array<double>& imag) {
  const Array<double> host_real(real.view(), host);
  const Array<double> host_imag(imag.view(), host);
  std::vector<std::complex<double>> values(real.size());
  for (std::size_t k = 0; k < values.size(); ++k) values[k] = {host_real[k], host_imag[k]};
  return values;
}

}  // namespace

std::vector<WaveValues> compute_amplitudes(const Shape& model, const Data& points,
                                           const Values& values, const Device& device) {
  const Model& amplitude = get_model(model, "compute_amplitudes");
  const std::vector<ComplexExpr> coefficients = list_coefficients(amplitude);
  std::vector<WaveValues> results;
  std::vector<Expr> outputs;
  for (const BasisWave& wave : amplitude.waves) {
    if (std::ranges::count(results, wave.name, &WaveValues::name) > 0) continue;
    results.push_back({wave.name, {}});
    std::vector<ComplexExpr> selected(coefficients.size());
    for (std::size_t k = 0; k < selected.size(); ++k) {
      if (amplitude.waves[k].name == wave.name) selected[k] = coefficients[k];
    }
    for (const ComplexExpr& value : sum_components(amplitude.waves, selected))
      outputs.insert(outputs.end(), {value.real(), value.imag()});
  }
  std::vector<Array<double>> parts = evaluate_in_phase_space(
      model, amplitude.phase_space, std::move(outputs), points, values, device);
  for (std::size_t k = 0; k < parts.size(); k += 2) {
    results[k / (2 * amplitude.component_count())].components.push_back(
        combine_parts(parts[k], parts[k + 1]));
    parts[k] = {};
    parts[k + 1] = {};
  }
  return results;
}

Array<double> compute_intensity(const Shape& model, const Data& points, const Values& values,
                                const Device& device) {
  const Model& amplitude = get_model(model, "compute_intensity");
  return std::move(evaluate_in_phase_space(model, amplitude.phase_space,
                                           {make_intensity(amplitude)}, points, values, device)[0]);
}

}  // namespace femtobarn::amplitudes
