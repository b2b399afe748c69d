#pragma once

#include <string>

#include "femtobarn/stats/expression.hpp"
#include "graph/backend/tape_evaluator.hpp"
#include "graph/ir/overlap_inputs.hpp"

namespace femtobarn::stats {

/// Expressions of parameters, with their derivatives by each parameter that they contain, fixed or
/// not. One thread at a time may use an instance.
class ParameterFunctions {
 public:
  struct Slope {
    int function;
    int parameter;
    double value;
  };

  /// `order` is that of the highest derivatives: 1 or 2. A parameter that is declared as fixed and
  /// is among `constant_names` gets no derivatives, so overlaps of waves that have it are cached.
  ParameterFunctions(std::span<const Expr> functions, int order, InstructionSet instruction_set,
                     std::span<const std::string> constant_names = {});

  /// Updates `values` and `slopes`. `parameter_values` are in the fit coordinates,
  /// in the order of `parameters`.
  void evaluate(std::span<const double> parameter_values);

  /// After evaluate(), returns the row-major sum of weights[k] times the Hessian of function k. The
  /// order must be 2. Parameters without derivatives have no row.
  std::vector<double> compute_weighted_hessian(std::span<const double> weights);

  std::vector<Parameter> parameters;  ///< in the order of collect_variables
  std::vector<double> values;         ///< by function
  std::vector<Slope> slopes;          ///< those that are not 0, by function and parameter

 private:
  graph::Tape record_functions(std::span<const Expr> functions, int order,
                               std::span<const std::string> constant_names);

  InstructionSet instruction_set_;
  std::vector<double> inputs_;
  std::vector<graph::OverlapInputs> overlap_inputs_;
  std::vector<int> active_parameters_;  // the index in `parameters` of each of the tape's
  std::unique_ptr<const graph::Tape> tape_;
  graph::TapeEvaluator evaluator_;
};

}  // namespace femtobarn::stats
