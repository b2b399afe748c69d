#include "stats/likelihood/parameter_functions.hpp"

#include <algorithm>

#include "graph/backend/point_sums.hpp"
#include "graph/ir/lowering.hpp"

namespace femtobarn::stats {

ParameterFunctions::ParameterFunctions(std::span<const Expr> functions, int order,
                                       InstructionSet instruction_set,
                                       std::span<const std::string> constant_names)
    : values(functions.size()),
      instruction_set_(instruction_set),
      tape_(std::make_unique<const Tape>(record_functions(functions, order, constant_names))),
      evaluator_(*tape_, instruction_set) {}

Tape ParameterFunctions::record_functions(std::span<const Expr> functions, int order,
                                          std::span<const std::string> constant_names) {
  collect_variables(functions, parameters);
  for (int k = 0; k < std::ssize(parameters); ++k) {
    if (!parameters[k].fixed() || std::ranges::count(constant_names, parameters[k].name()) == 0)
      active_parameters_.push_back(k);
  }
  Graph graph;
  Lowering lower(graph, parameters, {}, {}, active_parameters_);
  lower.enable_overlap_inputs();
  std::vector<NodeId> outputs(functions.size());
  std::ranges::transform(functions, outputs.begin(), std::ref(lower));
  inputs_ = lower.inputs();
  overlap_inputs_ = lower.get_overlap_inputs();
  return make_tape(graph, static_cast<int>(active_parameters_.size()), outputs, {},
                   order == 2 ? DerivativeOrder::hessian : DerivativeOrder::gradient);
}

void ParameterFunctions::evaluate(std::span<const double> parameter_values) {
  std::ranges::copy(parameter_values, inputs_.begin());
  update_overlap_inputs(overlap_inputs_, inputs_, instruction_set_);
  evaluator_.run(inputs_);
  slopes.clear();
  for (int k = 0; const SparseVector& gradient : evaluator_.compute_jacobian()) {
    values[k] = evaluator_.get_output(k);
    for (const auto [parameter, slope] : gradient)
      slopes.push_back({k, active_parameters_[parameter], slope});
    ++k;
  }
}

std::vector<double> ParameterFunctions::compute_weighted_hessian(std::span<const double> weights) {
  std::vector<double> hessian(active_parameters_.size() * active_parameters_.size());
  evaluator_.add_derivatives(weights, {}, nullptr, hessian.data());
  return hessian;
}

}  // namespace femtobarn::stats
