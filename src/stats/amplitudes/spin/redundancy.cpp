// Finds the parameters of coefficients that an intensity cannot determine. The derivatives of the
// log-intensity at many points are orthogonalised; those that nothing remains of are redundant.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error_message.hpp"
#include "core/random.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "graph/backend/compiled_function.hpp"
#include "graph/expression/analysis.hpp"
#include "stats/amplitudes/model/model.hpp"
#include "stats/amplitudes/spin/serialization.hpp"

namespace femtobarn::amplitudes {
namespace {

using ComplexList = std::vector<std::complex<double>>;

/// A unit column is redundant if less than this remains of it. The differences of coefficients that
/// are not linear in their parameters have errors of about 1e-10.
constexpr double min_independent_norm = 1e-7;

/// Returns the value of each wave, by component and then by point.
std::vector<ComplexList> evaluate_basis(const Model& model, const DalitzPlot& plot,
                                        const std::vector<Parameter>& parameters,
                                        std::size_t point_count) {
  std::array<std::vector<double>, 2> coordinates;
  Random random(1, 0);
  for (std::size_t index = 0; index < point_count; ++index) {
    const Pair pair{static_cast<int>(index % 3) + 1, static_cast<int>((index + 1) % 3) + 1};
    const auto [lower, upper] = plot.get_mass_range(pair);
    const double mass = random.uniform(lower, upper);
    const auto point = convert_decay_point(plot, pair, mass, random.uniform(-1, 1));
    coordinates[0].push_back(point[0]);
    coordinates[1].push_back(point[1]);
  }
  CompiledFunction::Definition definition{.columns = {plot.s12(), plot.s13()}};
  for (const BasisWave& wave : model.waves)
    for (const ComplexExpr& value : wave.components)
      definition.rows.insert(definition.rows.end(), {value.real(), value.imag()});
  CompiledFunction function(definition, parameters, {}, Device("cpu").instruction_set());
  const auto parts = function(std::vector<Column>(coordinates.begin(), coordinates.end()), host);

  std::vector<ComplexList> basis(model.waves.size());
  for (std::size_t part = 0; part < parts.size(); part += 2) {
    ComplexList& values = basis[part / 2 / model.component_count()];
    for (std::size_t point = 0; point < point_count; ++point)
      values.emplace_back(parts[part].data()[point], parts[part + 1].data()[point]);
  }
  return basis;
}

ComplexList combine_basis(const std::vector<ComplexList>& basis, const ComplexList& coefficients) {
  ComplexList sum(basis[0].size());
  for (std::size_t wave = 0; wave < basis.size(); ++wave) {
    if (coefficients[wave] == 0.0) continue;
    for (std::size_t index = 0; index < sum.size(); ++index)
      sum[index] += coefficients[wave] * basis[wave][index];
  }
  return sum;
}

/// Returns the real part of conj(a) b at each point, summed over the components.
std::vector<double> sum_interference(const ComplexList& a, const ComplexList& b,
                                     std::size_t point_count) {
  std::vector<double> sums(point_count);
  for (std::size_t index = 0; index < a.size(); ++index)
    sums[index % point_count] +=
        a[index].real() * b[index].real() + a[index].imag() * b[index].imag();
  return sums;
}

double compute_column_norm(const std::vector<double>& column) {
  return std::sqrt(std::inner_product(column.begin(), column.end(), column.begin(), 0.0));
}

/// Removes from each of `columns` its component along `direction`.
void remove_direction(std::vector<std::vector<double>>& columns,
                      const std::vector<double>& direction) {
  const double squared_norm = std::pow(compute_column_norm(direction), 2);
  for (std::vector<double>& column : columns) {
    const double factor =
        std::inner_product(column.begin(), column.end(), direction.begin(), 0.0) / squared_norm;
    for (std::size_t row = 0; row < column.size(); ++row) column[row] -= factor * direction[row];
  }
}

/// Returns the free parameters that occur only in coefficients.
std::vector<Parameter> list_coupling_parameters(const Model& model) {
  std::vector<Expr> coefficients;
  std::vector<Expr> components;
  for (const BasisWave& wave : model.waves) {
    coefficients.insert(coefficients.end(), {wave.coefficient.real(), wave.coefficient.imag()});
    for (const ComplexExpr& value : wave.components)
      components.insert(components.end(), {value.real(), value.imag()});
  }
  std::vector<Parameter> candidates;
  std::vector<Parameter> shape_parameters;
  collect_variables(coefficients, candidates);
  collect_variables(components, shape_parameters);
  std::erase_if(candidates, [&](const Parameter& parameter) {
    return parameter.fixed() || parameter.blind() ||
           std::ranges::count(shape_parameters, parameter.name(), &Parameter::name) > 0;
  });
  return candidates;
}

/// Returns the start values with small offsets, because special values such as 0 or equal phases
/// would make more derivatives vanish than at a minimum.
Values make_generic_values(const std::vector<Parameter>& parameters) {
  double mean_size = 0;
  for (const Parameter& parameter : parameters)
    mean_size += std::abs(parameter.start()) / static_cast<double>(parameters.size());
  Random random(2, 0);
  Values values;
  for (const Parameter& parameter : parameters) {
    const double size = parameter.start() != 0 ? std::abs(parameter.start()) : mean_size;
    values[parameter.name()] =
        parameter.start() + (size > 0 ? size : 1) * random.uniform(0.02, 0.1);
  }
  return values;
}

}  // namespace

std::vector<std::string> find_redundant_parameters(const Shape& model) {
  const Model& decay = get_model(model, "find_redundant_parameters");
  if (!decay.phase_space.plot)
    throw_error("find_redundant_parameters: model must be a decay to three particles");
  std::vector<Parameter> parameters = list_coupling_parameters(decay);
  const Values values = make_generic_values(parameters);
  const std::size_t point_count = 500 + 4 * parameters.size();
  const auto basis =
      evaluate_basis(decay, decay.phase_space.plot.value(), model.parameters(), point_count);
  const auto evaluate_coefficients = [&](const Values& point) {
    ComplexList coefficients(decay.waves.size());
    std::ranges::transform(decay.waves, coefficients.begin(),
                           [&](const BasisWave& wave) { return wave.coefficient.evaluate(point); });
    return coefficients;
  };
  const ComplexList amplitude = combine_basis(basis, evaluate_coefficients(values));
  const std::vector<double> intensity = sum_interference(amplitude, amplitude, point_count);

  std::vector<std::vector<double>> columns;
  for (const Parameter& parameter : parameters) {
    InterruptScope::poll();
    Values shifted = values;
    const double step = 1e-5 * std::abs(values.at(parameter.name()));
    shifted[parameter.name()] += step;
    ComplexList differences = evaluate_coefficients(shifted);
    shifted[parameter.name()] -= 2 * step;
    std::ranges::transform(differences, evaluate_coefficients(shifted), differences.begin(),
                           std::minus{});
    std::vector<double>& column = columns.emplace_back(
        sum_interference(amplitude, combine_basis(basis, differences), point_count));
    for (std::size_t row = 0; row < point_count; ++row)
      column[row] = intensity[row] > 0 ? column[row] / intensity[row] : 0;
    const double norm = compute_column_norm(column);
    for (double& element : column) element = norm > 0 ? element / norm : 0;
  }

  // A common factor cancels in the normalisation. Choosing the longest column first leaves the
  // parameters that move most along the flat directions, which are the best ones to fix.
  remove_direction(columns, std::vector(point_count, 1.0));
  while (!columns.empty()) {
    InterruptScope::poll();
    const auto longest = std::ranges::max_element(columns, {}, compute_column_norm);
    if (compute_column_norm(*longest) < min_independent_norm) break;
    const std::vector<double> direction = std::move(*longest);
    parameters.erase(parameters.begin() + (longest - columns.begin()));
    columns.erase(longest);
    remove_direction(columns, direction);
  }
  std::vector<std::string> names(parameters.size());
  std::ranges::transform(parameters, names.begin(), &Parameter::name);
  return names;
}

}  // namespace femtobarn::amplitudes
