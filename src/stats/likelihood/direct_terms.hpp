#pragma once

// The terms of a likelihood that compute their own derivatives, and the chain rule from their
// arguments to the free parameters.

#include "stats/likelihood/parameter_functions.hpp"
#include "stats/likelihood/term.hpp"

namespace femtobarn::stats {

/// The relation between the arguments of a direct term and the parameters of a likelihood.
struct ArgumentMap {
  /// The position of a parameter among the inputs, and among the free parameters or -1.
  struct ParameterIndex {
    int input;
    int free;
  };
  using ParameterLookup = std::unordered_map<const ExprNode*, ParameterIndex>;

  ArgumentMap(const std::vector<Expr>& arguments, const ParameterLookup& lookup, int free_count);

  /// By argument: the input index of a parameter, or -1 for any other expression.
  std::vector<int> inputs;
  /// By argument: the free parameter, -1 for a fixed one, or `free_count` + k for expression k.
  std::vector<int> derivative_indices;
  std::vector<Expr> expressions;
  /// Of the parameters of `expressions`, in the order of collect_variables.
  std::vector<ParameterIndex> expression_parameters;
};

/// A direct term as a function of a likelihood's inputs. One thread at a time may use an instance.
class DirectTermFunction {
 public:
  /// `map` must outlive this object.
  DirectTermFunction(const ArgumentMap& map, const TermData& data, int free_count,
                     InstructionSet instruction_set);

  /// Returns the value at `inputs`, and adds the derivatives by the free parameters to `gradient`
  /// and `hessian`, which may be null.
  double evaluate(std::span<const double> inputs, double* gradient, double* hessian);

  /// The free parameters among DirectEvaluator::list_multimodal_arguments.
  std::vector<int> list_multimodal_parameters(std::span<const double> inputs);

  /// See DirectEvaluator::list_bins.
  std::vector<PoissonBins> list_bins(std::span<const double> inputs);

  [[nodiscard]] DirectEvaluator& get_evaluator() const { return *evaluator_; }

  /// See DirectEvaluator::evaluate_conditions.
  std::vector<double> evaluate_conditions(std::span<const double> inputs);
  /// See DirectEvaluator::add_condition_derivatives. The inputs are those of evaluate_conditions.
  void add_condition_derivatives(std::span<const ConditionWeight> weights, double* gradient,
                                 double* hessian);
  /// See DirectEvaluator::refine_continuation.
  bool refine_continuation(std::span<const double> inputs);
  /// See DirectEvaluator::describe_undefined.
  std::string describe_undefined(std::span<const double> inputs);

 private:
  void set_arguments(std::span<const double> inputs);
  /// Returns where the evaluator adds its derivatives. If the arguments include expressions, that
  /// is the extended arrays, which are cleared.
  DerivativeTarget prepare_target(double* gradient, double* hessian);
  /// Adds the derivatives in `extended_gradient_` and `extended_hessian_` to those by the free
  /// parameters.
  void apply_chain_rule(double* gradient, double* hessian);

  const ArgumentMap& map_;
  std::unique_ptr<DirectEvaluator> evaluator_;
  std::size_t free_count_;
  std::optional<ParameterFunctions> expressions_;
  std::vector<double> arguments_;
  // The derivatives by the free parameters, followed by those by the expressions.
  std::vector<double> extended_gradient_;
  std::vector<double> extended_hessian_;
};

}  // namespace femtobarn::stats
