#pragma once

#include "graph/backend/compiled_function.hpp"
#include "stats/likelihood/likelihood_function.hpp"
#include "stats/likelihood/low_point_search.hpp"

namespace femtobarn::stats {

/// Finds where one positivity condition fails, and differentiates it there with respect to the free
/// parameters. `parameter_values` always has an entry for each parameter of the graph, including
/// the fixed ones.
class ConditionEvaluator {
 public:
  using Points = std::vector<std::vector<double>>;

  ConditionEvaluator(const PositivityCondition& condition, const LikelihoodGraph& graph,
                     InstructionSet instruction_set);

  /// The variables whose values are given to `find_low_points`, not searched.
  [[nodiscard]] std::span<const Expr> get_given_variables() const {
    return std::span(variables_).subspan(searched_count_);
  }

  /// The points below `threshold`, for each of `given_points`. Their coordinates are the searched
  /// observables, followed by the given variables.
  std::vector<LowPoint> find_low_points(std::span<const double> parameter_values,
                                        const Points& given_points, double threshold);

  /// The gradient and Hessian at `point`; for a local minimum, those of the minimum's value. Both
  /// are empty if an entry is not finite. They cover only the parameters of get_free_indices().
  Evaluation differentiate(std::span<const double> parameter_values, const LowPoint& point);

  /// After differentiate(), the ascending indices of the free parameters in the condition.
  [[nodiscard]] std::span<const int> get_free_indices() const { return free_indices_; }

  /// For messages: " at x = 1, y = 2", or nothing for a condition without observables.
  [[nodiscard]] std::string describe_location(const LowPoint& point) const;

 private:
  /// A peak or an edge whose position or scale is not a constant.
  struct MovingBreakpoint {
    std::size_t axis;
    BreakpointKind breakpoint_kind;
  };

  std::vector<SearchAxis> locate_breakpoints(std::span<const double> given_point);
  void build_derivatives();

  const LikelihoodGraph& graph_;
  InstructionSet instruction_set_;
  Expr value_;
  std::vector<Expr> variables_;
  std::size_t searched_count_ = 0;
  std::vector<SearchAxis> axes_;  ///< with the constant breakpoints
  std::vector<MovingBreakpoint> moving_breakpoints_;
  std::unique_ptr<CompiledFunction> value_function_;
  std::unique_ptr<CompiledFunction>
      breakpoint_function_;            ///< the position and the scale of each moving breakpoint
  std::vector<int> parameter_inputs_;  ///< of the graph, for the parameters in the condition
  std::vector<int> free_indices_;
  std::unique_ptr<LikelihoodFunction> derivatives_;  ///< the variables are its last parameters
};

}  // namespace femtobarn::stats
