#include "graph/backend/point_sums.hpp"

#include <algorithm>
#include <bit>

#include "graph/backend/compiled_function.hpp"
#include "graph/expression/dependence.hpp"
#include "graph/ir/lowering.hpp"

namespace femtobarn::graph {
namespace {

/// Returns the lower triangle of `matrix`, in the order of its inputs. Each component is one
/// symmetric product of the real and imaginary parts of its waves.
Array<double> compute_overlaps(const OverlapInputs& matrix, std::span<const double> values,
                               InstructionSet instruction_set, int gpu) {
  Graph graph;
  graph.has_waves = true;
  Lowering lower(graph, {}, matrix.parameters, matrix.points->get_variables());
  ArrayReductions reductions{{lower(matrix.points->get_weight_variable() * matrix.efficiency)}};
  std::vector<std::vector<int>> parts;  // by product and row: twice the wave, plus 1 if imaginary
  for (const std::vector<ComplexExpr>& component : matrix.waves) {
    std::vector<int> factors;
    std::vector<int> component_parts;
    for (int part = 0; part < 2 * matrix.count_waves(); ++part) {
      const Expr& value = part % 2 == 0 ? component[part / 2].real() : component[part / 2].imag();
      if (is_zero(value)) continue;
      component_parts.push_back(part);
      factors.push_back(static_cast<int>(reductions.factors.size()));
      reductions.factors.push_back(lower(value));
    }
    if (factors.empty()) continue;
    reductions.products.push_back({0, factors, factors, true});
    parts.push_back(std::move(component_parts));
  }
  const Plan plan = make_plan(graph, {}, {}, reductions);
  std::vector<double> inputs = lower.inputs();
  std::ranges::copy(values, inputs.begin());
  const Sample sample = load_point_sample(*matrix.points, gpu);
  Evaluator evaluator(plan, instruction_set, gpu);
  evaluator.run(inputs, {&sample, 1});

  Array<double> overlaps(matrix.get_input(matrix.count_waves(), 0) - matrix.first_input);
  std::fill_n(overlaps.data(), overlaps.size(), 0.0);
  for (std::size_t k = 0; k < parts.size(); ++k) {
    const std::vector<double>& sums = evaluator.get_reduction_results().products[k];
    for (std::size_t i = 0; i < parts[k].size(); ++i) {
      for (std::size_t j = 0; j <= i; ++j) {
        const int left = parts[k][i];
        const int right = parts[k][j];
        const double sum = sums[i * parts[k].size() + j];
        const int element = matrix.get_input(left / 2, right / 2) - matrix.first_input;
        if (left % 2 == right % 2) {
          overlaps[element] += sum;
        } else if (left / 2 != right / 2) {
          overlaps[element + 1] += left % 2 == 0 ? sum : -sum;
        }
      }
    }
  }
  return overlaps;
}

}  // namespace

Sample load_point_sample(const PointSet& points, int gpu) {
  Sample sample{.count = points.size(), .gpu = gpu, .cache = &points.get_cache()};
  for (std::size_t k = 0; const double* const column : points.load_columns(gpu))
    sample.columns[k++] = column;
  return sample;
}

void update_overlap_inputs(std::span<const OverlapInputs> matrices, std::span<double> inputs,
                           InstructionSet instruction_set, int gpu) {
  for (const OverlapInputs& matrix : matrices) {
    ResultCache::Key key = matrix.key;
    key.words.push_back(static_cast<std::uint64_t>(gpu));
    key.words.push_back(static_cast<std::uint64_t>(instruction_set));
    std::vector<double> values;
    values.reserve(matrix.parameter_inputs.size());
    for (const int input : matrix.parameter_inputs)
      key.words.push_back(std::bit_cast<std::uint64_t>(values.emplace_back(inputs[input])));
    const ResultCache::Result overlaps = matrix.points->get_cache().get_or_compute(
        std::move(key), ResultCache::Retention::recent,
        [&] { return compute_overlaps(matrix, values, instruction_set, gpu); });
    std::copy_n(overlaps->data(), overlaps->size(), inputs.begin() + matrix.first_input);
  }
}

double evaluate_point_sum(const Expr& sum, const Values& values) {
  const std::vector<Parameter> parameters = sum.parameters();
  Values known_values;
  for (const Parameter& parameter : parameters) {
    if (const auto entry = values.find(parameter.name()); entry != values.end())
      known_values.insert(*entry);
  }
  return CompiledFunction({.scalars = {sum}}, parameters, known_values,
                          Device("cpu").instruction_set())
      .scalar(0);
}

}  // namespace femtobarn::graph
