#include "stats/likelihood/direct_terms.hpp"

#include <cmath>

#include "graph/expression/analysis.hpp"

namespace femtobarn::stats {

ArgumentMap::ArgumentMap(const std::vector<Expr>& arguments, const ParameterLookup& lookup,
                         int free_count) {
  for (const Expr& argument : arguments) {
    // A blinded parameter is an expression: its input minus the offset.
    if (argument.node().op == Op::parameter && argument.node().variable->offset == 0) {
      const ParameterIndex index = lookup.at(&argument.node());
      inputs.push_back(index.input);
      derivative_indices.push_back(index.free);
    } else {
      inputs.push_back(-1);
      derivative_indices.push_back(free_count + static_cast<int>(expressions.size()));
      expressions.push_back(argument);
    }
  }
  std::vector<Parameter> parameters;
  collect_variables(expressions, parameters);
  for (const Parameter& parameter : parameters)
    expression_parameters.push_back(lookup.at(&parameter.node()));
}

DirectTermFunction::DirectTermFunction(const ArgumentMap& map, const TermData& data, int free_count,
                                       InstructionSet instruction_set)
    : map_(map),
      evaluator_(data.make_direct_evaluator(instruction_set)),
      free_count_(free_count),
      arguments_(map.inputs.size()) {
  if (!map.expressions.empty()) expressions_.emplace(map.expressions, 2, instruction_set);
}

void DirectTermFunction::set_arguments(std::span<const double> inputs) {
  if (expressions_) {
    std::vector<double> values;
    values.reserve(map_.expression_parameters.size());
    for (const auto [input, free] : map_.expression_parameters) values.push_back(inputs[input]);
    expressions_->evaluate(values);
  }
  for (std::size_t k = 0; k < arguments_.size(); ++k) {
    arguments_[k] = map_.inputs[k] >= 0
                        ? inputs[map_.inputs[k]]
                        : expressions_.value().values[map_.derivative_indices[k] - free_count_];
  }
}

DerivativeTarget DirectTermFunction::prepare_target(double* gradient, double* hessian) {
  const std::size_t size = free_count_ + map_.expressions.size();
  DerivativeTarget target{map_.derivative_indices, static_cast<int>(size), gradient, hessian};
  if (!expressions_ || gradient == nullptr) return target;
  extended_gradient_.assign(size, 0);
  target.gradient = extended_gradient_.data();
  if (hessian != nullptr) {
    extended_hessian_.assign(size * size, 0);
    target.hessian = extended_hessian_.data();
  }
  return target;
}

double DirectTermFunction::evaluate(std::span<const double> inputs, double* gradient,
                                    double* hessian) {
  set_arguments(inputs);
  const double value = evaluator_->evaluate(arguments_.data(), prepare_target(gradient, hessian));
  if (expressions_ && gradient != nullptr && std::isfinite(value))
    apply_chain_rule(gradient, hessian);
  return value;
}

std::vector<double> DirectTermFunction::evaluate_conditions(std::span<const double> inputs) {
  set_arguments(inputs);
  return evaluator_->evaluate_conditions(arguments_.data());
}

void DirectTermFunction::add_condition_derivatives(std::span<const ConditionWeight> weights,
                                                   double* gradient, double* hessian) {
  evaluator_->add_condition_derivatives(arguments_.data(), weights,
                                        prepare_target(gradient, hessian));
  if (expressions_) apply_chain_rule(gradient, hessian);
}

bool DirectTermFunction::refine_continuation(std::span<const double> inputs) {
  set_arguments(inputs);
  return evaluator_->refine_continuation(arguments_.data());
}

std::string DirectTermFunction::describe_undefined(std::span<const double> inputs) {
  set_arguments(inputs);
  return evaluator_->describe_undefined(arguments_.data());
}

// With the Jacobian J of the expressions, the Hessian is [1 J'] H [1 J']', plus the expressions'
// own Hessians weighted by the gradient.
void DirectTermFunction::apply_chain_rule(double* gradient, double* hessian) {
  const std::size_t n = free_count_;
  const std::size_t size = extended_gradient_.size();
  const auto get_free_index = [&](int parameter) {
    return map_.expression_parameters[parameter].free;
  };
  const auto for_each_slope = [&](const auto& body) {
    for (const auto& [function, parameter, slope] : expressions_->slopes) {
      if (const int i = get_free_index(parameter); i >= 0) body(i, n + function, slope);
    }
  };
  for (std::size_t i = 0; i < n; ++i) gradient[i] += extended_gradient_[i];
  for_each_slope([&](std::size_t i, std::size_t source, double slope) {
    gradient[i] += slope * extended_gradient_[source];
  });
  if (hessian == nullptr) return;

  double* const extended = extended_hessian_.data();
  for_each_slope([&](std::size_t i, std::size_t source, double slope) {
    for (std::size_t j = 0; j < size; ++j)
      extended[i * size + j] += slope * extended[source * size + j];
  });
  for (std::size_t row = 0; row < n; ++row) {
    for_each_slope([&](std::size_t i, std::size_t source, double slope) {
      hessian[row * n + i] += slope * extended[row * size + source];
    });
    for (std::size_t j = 0; j < n; ++j) hessian[row * n + j] += extended[row * size + j];
  }
  const std::vector<double> curvatures =
      expressions_.value().compute_weighted_hessian(std::span(extended_gradient_).subspan(n));
  const double* curvature = curvatures.data();
  for (const ArgumentMap::ParameterIndex first : map_.expression_parameters) {
    for (const ArgumentMap::ParameterIndex second : map_.expression_parameters) {
      if (first.free >= 0 && second.free >= 0) hessian[first.free * n + second.free] += *curvature;
      ++curvature;
    }
  }
}

std::vector<int> DirectTermFunction::list_multimodal_parameters(std::span<const double> inputs) {
  set_arguments(inputs);
  std::vector<int> parameters;
  for (const int k : evaluator_->list_multimodal_arguments(arguments_.data())) {
    if (map_.inputs[k] >= 0 && map_.derivative_indices[k] >= 0)
      parameters.push_back(map_.derivative_indices[k]);
  }
  return parameters;
}

std::vector<PoissonBins> DirectTermFunction::list_bins(std::span<const double> inputs) {
  set_arguments(inputs);
  return evaluator_->list_bins(arguments_.data());
}

}  // namespace femtobarn::stats
