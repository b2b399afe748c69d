#include "stats/amplitudes/results/coefficient_space.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "graph/expression/blinding.hpp"
#include "stats/amplitudes/integrals/integrator.hpp"
#include "stats/amplitudes/results/wave_groups.hpp"
#include "stats/pdf/point_evaluation.hpp"

namespace femtobarn::amplitudes {
namespace {

/// Returns the root of the integrated intensity of each wave with the coefficient 1, twice.
std::vector<double> compute_wave_norms(std::span<const Shape> models, const Values& values) {
  std::vector<Expr> integrals;
  for (const Shape& shape : models) {
    const Model& model = *shape.node().amplitude_model;
    Box box;
    for (const Observable& x : model.phase_space.observables)
      box.push_back({x, x.lower(), x.upper()});
    for (std::size_t k = 0; k < model.waves.size(); ++k) {
      std::vector<ComplexExpr> unit(model.waves.size());
      unit[k] = ComplexExpr(1.0);
      integrals.push_back(integrate_overlap(model, unit, unit, box).real());
    }
  }
  const CompiledFunction compiled = compile_at({.scalars = integrals}, values);
  std::vector<double> norms(2 * integrals.size());
  for (std::size_t k = 0; k < norms.size(); ++k)
    norms[k] = std::sqrt(std::abs(compiled.scalar(k / 2)));
  return norms;
}

}  // namespace

CoefficientSpace::CoefficientSpace(std::span<const Shape> models, const Values& initial_values,
                                   const std::set<std::string>& varied_names)
    : norms_(compute_wave_norms(models, initial_values)) {
  const std::vector<Expr> parts = list_coefficient_parts(models);
  collect_variables(parts, parameters_);
  coefficients_ = std::make_unique<CompiledFunction>(
      CompiledFunction::Definition{.scalars = parts}, parameters_,
      select_values(initial_values, parameters_), Device("cpu").instruction_set());

  // The parameters are classified at a point where no magnitude is 0.
  Values generic = select_values(initial_values, parameters_);
  for (const Parameter& parameter : parameters_) {
    double& value = generic.at(parameter.name());
    if (varied_names.contains(parameter.name()) && value == get_blinding_offset(parameter))
      value += 0.3;
  }
  const std::vector<double> centre = evaluate(generic);
  std::vector<bool> is_varied_wave(centre.size() / 2);
  for (const Parameter& parameter : parameters_) {
    if (!varied_names.contains(parameter.name())) continue;
    const double value = generic.at(parameter.name());
    const double step = 1e-6 * std::abs(value - get_blinding_offset(parameter));
    generic[parameter.name()] = value + step;
    const std::vector<double> shifted = evaluate(generic);
    generic[parameter.name()] = value;
    double squared_change = 0;
    double radial_change = 0;
    double squared_size = 0;
    for (std::size_t wave = 0; wave < is_varied_wave.size(); ++wave) {
      const std::complex<double> z(centre[2 * wave], centre[2 * wave + 1]);
      const std::complex<double> moved(shifted[2 * wave], shifted[2 * wave + 1]);
      if (moved == z) continue;
      is_varied_wave[wave] = true;
      squared_change += std::norm(moved - z);
      radial_change += std::abs(std::abs(moved) - std::abs(z));
      squared_size += std::norm(z);
    }
    const double change = std::sqrt(squared_change);
    if (!(change > 0 && std::isfinite(change))) continue;
    const bool is_phase = radial_change < 1e-8 * change;
    const double size = is_phase ? 2 * std::numbers::pi * std::sqrt(squared_size) : 1;
    ranges_.push_back({parameter, is_phase, size * step / change});
  }

  double fixed_intensity = 0;
  double total_intensity = 0;
  for (std::size_t k = 0; k < centre.size(); ++k) {
    total_intensity += centre[k] * centre[k];
    if (!is_varied_wave[k / 2]) fixed_intensity += centre[k] * centre[k];
  }
  const double amplitude = 0.4 * std::sqrt(fixed_intensity > 0 ? fixed_intensity : total_intensity);
  for (Range& range : ranges_) range.scale *= range.is_phase ? 1 : amplitude;
}

Values CoefficientSpace::draw_start(Random& random) const {
  constexpr int max_attempts = 20;
  Values start;
  for (const auto& [parameter, is_phase, scale] : ranges_) {
    const double lower = parameter.lower();
    const double upper = parameter.upper();
    const double centre = std::clamp(0.0, lower, upper);
    double value = parameter.start();
    for (int attempt = 0; attempt < max_attempts; ++attempt) {
      // Limits that reject the natural distribution are narrow compared with it.
      const double width = attempt < max_attempts / 2 ? scale : std::min(scale, upper - lower);
      const double candidate =
          centre + width * (is_phase ? random.uniform(-1, 1) : random.normal());
      if (!(candidate > lower && candidate < upper)) continue;
      value = is_phase && std::isinf(lower) && std::isinf(upper) ? 0.5 * candidate : candidate;
      break;
    }
    start[parameter.name()] = value + get_blinding_offset(parameter);
  }
  return start;
}

std::vector<double> CoefficientSpace::evaluate(const Values& values) {
  coefficients_->set_values(order_values(parameters_, select_values(values, parameters_)));
  std::vector<double> amplitudes(norms_.size());
  for (std::size_t k = 0; k < amplitudes.size(); ++k)
    amplitudes[k] = norms_[k] * coefficients_->scalar(k);
  return amplitudes;
}

}  // namespace femtobarn::amplitudes
