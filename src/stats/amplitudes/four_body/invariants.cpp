// The observables of amplitude models from four-momenta.

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/error_message.hpp"
#include "femtobarn/amplitudes/momenta.hpp"
#include "graph/backend/compiled_function.hpp"
#include "graph/expression/node.hpp"
#include "stats/amplitudes/four_body/four_vector.hpp"

namespace femtobarn::amplitudes {
namespace {

using graph::Column;
using graph::Expr;

FourVector make_input_momentum(std::span<const Expr> inputs, const MomentumOptions& options) {
  using enum MomentumCoordinates;
  FourVector momentum = {{inputs[0], inputs[1], inputs[2], inputs[3]}};
  if (options.coordinates == collider || options.coordinates == collider_mass) {
    momentum = {{inputs[0], inputs[1] * cos(inputs[3]), inputs[1] * sin(inputs[3]),
                 inputs[1] * sinh(inputs[2])}};
  }
  if (options.coordinates == cartesian_mass || options.coordinates == collider_mass) {
    momentum.components[0] =
        sqrt(square(momentum[0]) + square(momentum[1]) + square(momentum[2]) + square(momentum[3]));
  }
  return options.unit == 1 ? momentum : options.unit * momentum;
}

std::vector<Array<double>> evaluate_on_columns(const std::vector<Expr>& outputs,
                                               const std::vector<Expr>& inputs,
                                               std::span<const Column> columns) {
  graph::CompiledFunction function({.rows = outputs, .columns = inputs}, {}, {},
                                   Device("cpu").instruction_set());
  return function(columns, columns[0].gpu);
}

/// Throws if a particle is not physical in most of the first events.
void check_energies(std::span<const FourVector> momenta, const std::vector<Expr>& inputs,
                    std::vector<Column> columns) {
  for (Column& column : columns)
    column = column.slice_rows(0, std::min(column.size, std::size_t{1024}));
  std::vector<Expr> flags(momenta.size());
  std::ranges::transform(momenta, flags.begin(), [](const FourVector& momentum) {
    return (momentum[0] < 0.0) | (compute_dot(momentum, momentum) < -0.01 * square(momentum[0]));
  });
  const auto results = evaluate_on_columns(flags, inputs, columns);
  for (std::size_t particle = 0; particle < momenta.size(); ++particle) {
    const auto count = std::ranges::count(to_vector(results[particle]), 1.0);
    if (2 * static_cast<std::size_t>(count) > columns[0].size) {
      throw_error(
          "momenta: the energy of particle ", particle + 1, " is below its momentum in ", count,
          " of the first ", columns[0].size,
          " events; check the order of the components, which is (E, px, py, pz) by default");
    }
  }
}

}  // namespace

std::string format_subset_name(unsigned subset) {
  std::string name = "s";
  for (unsigned particle = 0; particle < 4; ++particle)
    if (subset >> particle & 1U) name += std::to_string(particle + 1);
  return name;
}

stats::Events compute_invariants(const std::vector<std::array<Column, 4>>& momenta,
                                 const MomentumOptions& options) {
  const std::size_t particle_count = momenta.size();
  if (particle_count != 3 && particle_count != 4)
    throw_error("momenta has ", particle_count, " particles; it needs 3 or 4");
  if (!(options.unit > 0 && std::isfinite(options.unit)))
    throw_error("unit is ", options.unit, "; it must be positive");
  std::vector<Column> columns;
  std::vector<Expr> inputs;
  FourMomenta vectors;
  for (std::size_t particle = 0; particle < particle_count; ++particle) {
    for (const Column& column : momenta[particle]) {
      if (column.size != momenta[0][0].size || column.gpu != momenta[0][0].gpu) {
        throw_error("momenta: a column of particle ", particle + 1, " has ", column.size,
                    " events; all must have ", momenta[0][0].size, ", on the same device");
      }
      columns.push_back(column);
      inputs.push_back(graph::make_bound_variable());
    }
    vectors[particle] = make_input_momentum(std::span(inputs).last(4), options);
  }
  check_energies(std::span(vectors).first(particle_count), inputs, columns);

  std::vector<std::string> names;
  std::vector<Expr> outputs;
  if (particle_count == 4) {
    const FourVector parent = vectors[0] + vectors[1] + vectors[2] + vectors[3];
    const FourVector reversed = {{parent[0], -parent[1], -parent[2], -parent[3]}};
    const Expr mass = sqrt(compute_dot(parent, parent));
    FourMomenta at_rest;
    std::ranges::transform(vectors, at_rest.begin(), [&](const FourVector& momentum) {
      return boost_from_rest_frame(momentum, reversed, mass);
    });
    const FourBodyVariables variables = compute_variables(at_rest);
    names.assign(four_body_variable_names.begin(), four_body_variable_names.end());
    outputs.assign(variables.begin(), variables.end());
  }
  for (unsigned subset = 0; subset + 1 < 1U << particle_count; ++subset) {
    if (std::popcount(subset) < 2) continue;
    names.push_back(format_subset_name(subset));
    outputs.push_back(compute_squared_mass(vectors, subset));
  }
  std::vector<Array<double>> results = evaluate_on_columns(outputs, inputs, columns);
  stats::Events events;
  for (std::size_t index = 0; index < names.size(); ++index)
    events.emplace(names[index], std::move(results[index]));
  return events;
}

}  // namespace femtobarn::amplitudes
