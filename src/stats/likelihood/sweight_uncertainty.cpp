#include "stats/likelihood/sweight_uncertainty.hpp"

#include <algorithm>
#include <mutex>

#include "core/error_message.hpp"
#include "core/linear_algebra.hpp"
#include "graph/autodiff/forward.hpp"
#include "graph/expression/blinding.hpp"
#include "graph/ir/lowering.hpp"
#include "minimize/covariance.hpp"

namespace femtobarn::stats {
namespace {

/// The weight and the density of an event, as functions of the estimates. They have variables of
/// their own, since the weighted fit may use the same parameters and observables.
struct SWeightFormulas {
  SWeightFormulas(const SWeightFit::Definition& fit, const Vector& selection) {
    std::map<std::string, Expr> replacements;
    const auto add_estimate = [&](double value) -> const Parameter& {
      return estimates.emplace_back(format_message("sWeight estimate ", estimates.size()), value);
    };
    for (const double yield : fit.yields) add_estimate(yield);
    for (int k = 0; k < std::ssize(fit.parameters); ++k) {
      const Parameter& parameter = fit.parameters[k];
      const double value = fit.values[k] - get_blinding_offset(parameter);
      const bool is_fitted = std::ranges::binary_search(fit.fitted_indices, k);
      replacements.emplace(parameter.name(), is_fitted ? add_estimate(value)
                                                       : constants.emplace_back(
                                                             "sWeight " + parameter.name(), value));
    }
    for (const Observable& x : fit.observables) {
      columns.push_back(Observable("sWeight " + x.name(), x.lower(), x.upper()));
      replacements.emplace(x.name(), columns.back());
    }
    const Vector coefficients = multiply_vector(fit.yield_covariance, fit.yields.size(), selection);
    std::vector<Expr> total_terms;
    std::vector<Expr> weight_terms;
    for (std::size_t k = 0; k < fit.yields.size(); ++k) {
      total_terms.push_back(estimates[k] * fit.densities[k]);
      weight_terms.push_back(add_estimate(coefficients[k]) * fit.densities[k]);
    }
    // Outside the ranges, where the densities may be undefined, all derivatives are 0.
    const Expr total = sum_expressions(total_terms);
    log_density = replace_variables(fit.region.restrict(log(total), fit.observables), replacements);
    weight = replace_variables(
        fit.region.restrict(sum_expressions(weight_terms) * (1.0 / total), fit.observables),
        replacements);
  }

  /// An event's estimating functions: its score for each yield and shape parameter, and then r w.
  [[nodiscard]] std::vector<NodeId> make_estimating_functions(std::size_t component_count,
                                                              Graph& graph, Lowering& lower,
                                                              Derivatives& differentiate) const {
    std::vector<NodeId> functions;
    for (int k = 0; k < std::ssize(estimates); ++k) {
      const bool is_score = k + component_count < estimates.size();
      functions.push_back(is_score
                              ? differentiate(lower(log_density), k)
                              : graph.multiply(lower(weight), differentiate(lower(weight), k)));
    }
    return functions;
  }

  std::vector<Parameter> estimates;
  std::vector<Parameter> constants;
  std::vector<Expr> columns;
  Expr log_density;
  Expr weight;
};

Vector evaluate_node_sums(Graph& graph, std::span<const NodeId> sums, const Vector& inputs,
                          std::span<const Sample> samples, InstructionSet instruction_set) {
  const Plan plan = make_plan(graph, sums);
  Evaluator evaluator(plan, instruction_set);
  evaluator.run(inputs, samples);
  Vector values(sums.size());
  for (std::size_t k = 0; k < values.size(); ++k) values[k] = evaluator.output(k);
  return values;
}

/// The sums over the events of a fit, as square matrices with a row for each estimating function.
struct EstimatingSums {
  Vector products;  ///< with each other estimating function
  Vector jacobian;  ///< the derivative by each estimate; 0 in the rows of the shape parameters
};

EstimatingSums compute_estimating_sums(const SWeightFit::Definition& fit, const Vector& selection) {
  const SWeightFormulas formulas(fit, selection);
  Graph graph;
  Lowering lower(graph, formulas.estimates, formulas.constants, formulas.columns);
  Derivatives differentiate(graph);
  const auto n = static_cast<int>(fit.yields.size());
  const std::vector<NodeId> functions =
      formulas.make_estimating_functions(n, graph, lower, differentiate);
  const auto size = static_cast<int>(functions.size());
  std::vector<NodeId> sums;
  for (int i = 0; i < size; ++i) {
    for (int j = 0; j < size; ++j) {
      const NodeId product = graph.multiply(functions[std::min(i, j)], functions[std::max(i, j)]);
      sums.push_back(graph.make_sum(0, product, Graph::one));
    }
  }
  for (int i = 0; i < size; ++i) {
    for (int j = 0; j < size; ++j) {
      const bool is_needed = (i < n || i >= size - n) && j < size - n;
      sums.push_back(is_needed ? graph.make_sum(0, differentiate(functions[i], j), Graph::one)
                               : Graph::zero);
    }
  }
  const int gpu = fit.columns[0].gpu();
  Sample sample{.count = fit.columns[0].size(), .gpu = gpu};
  std::vector<Array<double>> copies(fit.columns.size());
  for (std::size_t k = 0; k < copies.size(); ++k)
    sample.columns[k] = convert_to_doubles(fit.columns[k], gpu, copies[k]);
  const Vector values =
      evaluate_node_sums(graph, sums, lower.inputs(), {&sample, 1}, fit.instruction_set);
  const auto middle = values.begin() + std::ssize(values) / 2;
  return {{values.begin(), middle}, {middle, values.end()}};
}

/// The derivative of the estimates by their independent sources of noise: the sum of r, the shape
/// parameters, and the sum of r w.
Vector compute_estimate_response(const SWeightFit::Definition& fit, const Vector& jacobian) {
  const std::size_t n = fit.yields.size();
  const std::size_t size = 2 * n + fit.fitted_indices.size();
  Vector response(size * size);
  for (std::size_t source = 0; source < size; ++source) {
    Vector shift(size);
    if (source >= n && source < size - n) shift[source] = 1;
    // The sum of r falls with the yields, and the sum of r w rises with the coefficients, both by
    // the inverse of `yield_covariance`.
    for (const auto& [first, sign] : {std::pair(std::size_t{0}, 1.0), std::pair(size - n, -1.0)}) {
      Vector residuals =
          multiply_vector(std::span(jacobian).subspan(first * size, n * size), n, shift);
      if (source >= first && source < first + n) residuals[source - first] += 1;
      const Vector step = multiply_vector(fit.yield_covariance, n, residuals);
      for (std::size_t k = 0; k < n; ++k) shift[first + k] = sign * step[k];
    }
    for (std::size_t k = 0; k < size; ++k) response[k * size + source] = shift[k];
  }
  return response;
}

Vector compute_propagation_matrix(const SWeightFit::Definition& fit, const Vector& selection) {
  const auto [products, jacobian] = compute_estimating_sums(fit, selection);
  const std::size_t n = fit.yields.size();
  const std::size_t score_count = n + fit.fitted_indices.size();
  const std::size_t size = score_count + n;
  Vector covariance = fit.covariance;
  if (covariance.empty()) {
    for (std::size_t k = 0; k < score_count * score_count; ++k)
      covariance.push_back(products[k / score_count * size + k % score_count]);
    minimize::invert_active_block(covariance, std::vector<bool>(score_count, true));
  }
  // The shape parameters follow the scores by their covariance. Constraints and other data may add
  // to their own variance, so that is taken from the covariance itself.
  Vector source_response(size * size);
  for (std::size_t i = 0; i < size; ++i) {
    if (i < n || i >= score_count) {
      source_response[i * size + i] = 1;
    } else {
      std::copy_n(&covariance[i * score_count], score_count, &source_response[i * size]);
    }
  }
  Vector source_covariance = compute_sandwich(source_response, size, products);
  for (std::size_t i = n; i < score_count; ++i) {
    for (std::size_t j = n; j < score_count; ++j)
      source_covariance[i * size + j] = covariance[i * score_count + j];
  }
  const Vector response = compute_estimate_response(fit, jacobian);
  const Vector estimate_covariance = compute_sandwich(response, size, source_covariance);
  Vector matrix(4 * size * size);
  for (std::size_t i = 0; i < size; ++i) {
    for (std::size_t j = 0; j < size; ++j) {
      double derivative = 0;
      for (std::size_t k = 0; k < size; ++k)
        derivative += response[i * size + k] * source_response[k * size + j];
      matrix[i * 2 * size + j] = estimate_covariance[i * size + j];
      matrix[i * 2 * size + size + j] = matrix[(size + j) * 2 * size + i] = derivative;
    }
  }
  return matrix;
}

/// Returns the values of `column` for the weights of `source`, in the memory of `gpu`.
Column gather_source_rows(const SWeightSource& source, const Array<double>& column, int gpu,
                          Array<double>& storage) {
  if (!source.rows)
    return View<const double>(convert_to_doubles(column, gpu, storage), column.size(), gpu);
  const double* const values = convert_to_doubles(column, host, storage);
  Vector gathered(source.rows->size());
  std::ranges::transform(*source.rows, gathered.begin(),
                         [&](std::size_t row) { return values[row]; });
  storage = Array<double>(gathered, gpu);
  return storage;
}

}  // namespace

Vector SWeightFit::get_propagation_matrix(const Vector& selection) const {
  const std::scoped_lock lock(mutex_);
  if (!propagation_matrices_.contains(selection))
    propagation_matrices_.emplace(selection, compute_propagation_matrix(definition, selection));
  return propagation_matrices_.at(selection);
}

SWeightedEvents::SWeightedEvents(const UnbinnedModel& model, const Data& data,
                                 const LikelihoodOptions& options)
    : fit_(options.weights.source->fit),
      selection_(options.weights.source->selection),
      formula_(model.formula) {
  const InputColumns input(data, model.column_names, options.weights);
  const std::vector<int> gpus(model.selections.size(), input.gpu);
  SampleStorage selected;
  samples_ = model.select_events(input, gpus, selected);
  for (std::vector<Array<double>>& columns : selected)
    std::ranges::move(columns, std::back_inserter(storage_));

  // Each observable of the weights passes through the selection as if it were the weight.
  std::size_t column_index = formula_.columns.size();
  for (const Array<double>& column : fit_->definition.columns) {
    Array<double> buffer;
    const Column rows = gather_source_rows(*options.weights.source, column, input.gpu, buffer);
    model.select_events(InputColumns(data, model.column_names, rows), gpus, selected);
    for (std::size_t k = 0; k < samples_.size(); ++k)
      samples_[k].columns[column_index] =
          storage_.emplace_back(std::move(selected[k].back())).data();
    ++column_index;
  }
}

Vector SWeightedEvents::compute_sensitivities(const LikelihoodGraph& graph,
                                              const Vector& inputs) const {
  const SWeightFormulas formulas(fit_->definition, selection_);
  const auto size = static_cast<int>(formulas.estimates.size());
  std::vector<Parameter> parameters = formulas.estimates;
  parameters.insert(parameters.end(), graph.parameters.begin(), graph.parameters.end());
  std::vector<int> released = graph.free_inputs;
  for (int& index : released) index += size;
  std::vector<Expr> columns = formula_.columns;
  columns.insert(columns.end(), formulas.columns.begin(), formulas.columns.end());

  Graph nodes;
  Lowering lower(nodes, parameters, formulas.constants, columns, released);
  Derivatives differentiate(nodes);
  // The ratio of the given weight to the sWeight is a factor that the user has applied.
  const Expr given_weight = formula_.sample_sums[0].weight.value_or(1.0);
  const NodeId factor = lower(where(formulas.weight, given_weight / formulas.weight, 0.0));
  std::vector<NodeId> row_weights;
  row_weights.reserve(2 * formulas.estimates.size());
  for (int k = 0; k < size; ++k)
    row_weights.push_back(nodes.multiply(factor, differentiate(lower(formulas.weight), k)));
  for (const NodeId function :
       formulas.make_estimating_functions(selection_.size(), nodes, lower, differentiate))
    row_weights.push_back(nodes.multiply(lower(given_weight), function));

  std::vector<NodeId> sums(graph.free_inputs.size() * row_weights.size(), Graph::zero);
  for (int sample = 0; sample < std::ssize(samples_); ++sample) {
    const std::optional<Expr>& density = formula_.sample_sums[sample].density;
    if (!density || samples_[sample].count == 0) continue;
    const NodeId log_density = nodes.apply_operation(Op::log, lower(*density));
    auto sum = sums.begin();
    for (int i = 0; i < graph.get_free_count(); ++i) {
      const NodeId score = differentiate(log_density, size + i);
      for (const NodeId row_weight : row_weights) {
        *sum =
            nodes.add(*sum, nodes.make_sum(sample, nodes.multiply(score, row_weight), Graph::one));
        ++sum;
      }
    }
  }
  Vector all_inputs = lower.inputs();
  std::copy_n(inputs.begin(), graph.parameters.size(), all_inputs.begin() + size);
  return evaluate_node_sums(nodes, sums, all_inputs, samples_, fit_->definition.instruction_set);
}

void SWeightedEvents::add_gradient_covariance(std::span<const SWeightedEvents* const> terms,
                                              const LikelihoodGraph& graph, const Vector& inputs,
                                              Vector& matrix) {
  // The terms that have the same weights fluctuate together.
  for (auto first = terms.begin(); first != terms.end(); ++first) {
    const auto has_same_weights = [&](const SWeightedEvents* term) {
      return term->fit_ == (*first)->fit_ && term->selection_ == (*first)->selection_;
    };
    if (std::any_of(terms.begin(), first, has_same_weights)) continue;
    const SWeightFit& fit = *(*first)->fit_;
    Vector total(graph.free_inputs.size() * 2 * fit.get_estimate_count());
    for (const SWeightedEvents* term : terms) {
      if (!has_same_weights(term)) continue;
      std::ranges::transform(total, term->compute_sensitivities(graph, inputs), total.begin(),
                             std::plus());
    }
    const Vector correction = compute_sandwich(total, graph.free_inputs.size(),
                                               fit.get_propagation_matrix((*first)->selection_));
    std::ranges::transform(matrix, correction, matrix.begin(), std::plus());
  }
}

}  // namespace femtobarn::stats
