#include "stats/likelihood/condition_evaluator.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "core/error_message.hpp"
#include "graph/expression/analysis.hpp"

namespace femtobarn::stats {
namespace {

constexpr std::size_t max_moving_breakpoints = 256;  // on each axis

/// Removes variable `index` from a quadratic model, by minimising over it.
void eliminate_variable(Evaluation& model, std::size_t index) {
  const std::size_t size = model.gradient.size();
  const double* const pivot_row = &model.hessian[index * size];
  for (std::size_t i = 0; i < index; ++i) {
    const double factor = pivot_row[i] / pivot_row[index];
    model.gradient[i] -= factor * model.gradient[index];
    for (std::size_t j = 0; j < index; ++j) model.hessian[i * size + j] -= factor * pivot_row[j];
  }
}

/// Returns the intervals of `x` in `region`. Those of a discrete observable are its labels.
std::vector<Interval> list_searched_intervals(const Observable& x, const Region& region) {
  const std::vector<Interval> intervals = region[x].intervals;
  std::vector<Interval> points;
  for (const double label : x.node().variable->labels) {
    if (std::ranges::any_of(intervals, [&](Interval interval) {
          return interval.lower <= label && label <= interval.upper;
        }))
      points.push_back({label, label});
  }
  return points.empty() ? intervals : points;
}

}  // namespace

ConditionEvaluator::ConditionEvaluator(const PositivityCondition& condition,
                                       const LikelihoodGraph& graph, InstructionSet instruction_set)
    : graph_(graph), instruction_set_(instruction_set), value_(condition.make_value()) {
  std::vector<Observable> observables = value_.observables();
  const auto given = std::ranges::stable_partition(observables, [&](const Observable& x) {
    return !contains(condition.conditional_observables, x);
  });
  searched_count_ = observables.size() - given.size();
  variables_.assign(observables.begin(), observables.end());
  variables_.insert(variables_.end(), condition.point_variables.begin(),
                    condition.point_variables.end());
  // A row output must vary from row to row. The last column is 0 for that purpose.
  std::vector<Expr> columns = variables_;
  const Expr zero_column = columns.emplace_back(make_bound_variable());

  std::vector<Expr> breakpoint_outputs;
  for (std::size_t axis = 0; axis < searched_count_; ++axis) {
    axes_.push_back({list_searched_intervals(observables[axis], condition.region), {}});
    std::size_t moving_count = 0;
    for (const Breakpoint& breakpoint : find_breakpoints(value_, observables[axis]).list) {
      if (is_constant(breakpoint.position) && is_constant(breakpoint.scale)) {
        axes_.back().breakpoints.push_back({breakpoint.breakpoint_kind,
                                            breakpoint.position.node().value,
                                            breakpoint.scale.node().value});
      } else if (++moving_count <= max_moving_breakpoints) {
        moving_breakpoints_.push_back({axis, breakpoint.breakpoint_kind});
        breakpoint_outputs.insert(breakpoint_outputs.end(), {breakpoint.position + zero_column,
                                                             breakpoint.scale + zero_column});
      }
    }
  }
  value_function_ = std::make_unique<CompiledFunction>(
      CompiledFunction::Definition{.rows = {value_ + zero_column}, .columns = columns},
      graph.parameters, Values(), instruction_set);
  if (!breakpoint_outputs.empty()) {
    breakpoint_function_ = std::make_unique<CompiledFunction>(
        CompiledFunction::Definition{.rows = breakpoint_outputs, .columns = columns},
        graph.parameters, Values(), instruction_set);
  }
}

// A breakpoint that depends on another searched observable is evaluated at the centre of that
// observable's range.
std::vector<SearchAxis> ConditionEvaluator::locate_breakpoints(
    std::span<const double> given_point) {
  std::vector<SearchAxis> axes = axes_;
  if (!breakpoint_function_) return axes;
  std::vector<double> row;
  row.reserve(variables_.size() + 1);
  for (const SearchAxis& axis : axes)
    row.push_back(0.5 * (axis.intervals.front().lower + axis.intervals.back().upper));
  row.insert(row.end(), given_point.begin(), given_point.end());
  row.push_back(0);
  Sample sample{.count = 1};
  for (std::size_t k = 0; k < row.size(); ++k) sample.columns.at(k) = &row[k];
  std::vector<double> results(2 * moving_breakpoints_.size());
  std::vector<double*> outputs;
  outputs.reserve(results.size());
  for (double& result : results) outputs.push_back(&result);
  breakpoint_function_->evaluate_rows(sample, outputs);
  for (std::size_t k = 0; const auto [axis, breakpoint_kind] : moving_breakpoints_) {
    axes[axis].breakpoints.push_back({breakpoint_kind, results[k], results[k + 1]});
    k += 2;
  }
  return axes;
}

std::vector<LowPoint> ConditionEvaluator::find_low_points(std::span<const double> parameter_values,
                                                          const Points& given_points,
                                                          double threshold) {
  value_function_->set_values(parameter_values);
  if (breakpoint_function_) breakpoint_function_->set_values(parameter_values);
  std::vector<LowPoint> points;
  std::vector<std::vector<double>> given_columns(variables_.size() - searched_count_ + 1);
  for (const std::vector<double>& given_point : given_points) {
    const BatchFunction evaluate = [&](std::span<const std::vector<double>> columns,
                                       std::size_t count, double* values) {
      Sample sample{.count = count};
      for (std::size_t k = 0; k < columns.size(); ++k) sample.columns.at(k) = columns[k].data();
      for (std::size_t k = 0; k < given_columns.size(); ++k) {
        given_columns[k].assign(count, k < given_point.size() ? given_point[k] : 0);
        sample.columns.at(searched_count_ + k) = given_columns[k].data();
      }
      value_function_->evaluate_rows(sample, {&values, 1});
    };
    for (LowPoint& point :
         stats::find_low_points(evaluate, locate_breakpoints(given_point), threshold)) {
      point.coordinates.insert(point.coordinates.end(), given_point.begin(), given_point.end());
      points.push_back(std::move(point));
    }
  }
  return points;
}

void ConditionEvaluator::build_derivatives() {
  std::unordered_set<const ExprNode*> used_parameters;
  for (const Parameter& parameter : value_.parameters()) used_parameters.insert(&parameter.node());
  TermFormula formula;
  parameter_inputs_.clear();
  free_indices_.clear();
  for (int input = 0, i = 0; input < std::ssize(graph_.parameters); ++input) {
    const bool is_free = i < graph_.get_free_count() && graph_.free_inputs[i] == input;
    if (used_parameters.contains(&graph_.parameters[input].node())) {
      formula.parameters.push_back(graph_.parameters[input]);
      parameter_inputs_.push_back(input);
      if (is_free) free_indices_.push_back(i);
    }
    i += is_free ? 1 : 0;
  }
  Expr value = value_;
  for (std::size_t k = 0; k < variables_.size(); ++k) {
    const bool is_fixed = k >= searched_count_ || free_indices_.size() + k >= max_parameters;
    const Parameter& coordinate = formula.parameters.emplace_back(
        format_message("coordinate ", k, " of a positivity condition"), 0, -infinity, infinity,
        is_fixed);
    value = substitute(value, variables_[k], coordinate);
  }
  formula.scalars = {value};
  derivatives_ = std::make_unique<LikelihoodFunction>(
      std::make_shared<const LikelihoodGraph>(LikelihoodGraph::Definition{
          .terms = {std::move(formula)}, .released = graph_.get_released_names()}),
      instruction_set_);
}

Evaluation ConditionEvaluator::differentiate(std::span<const double> parameter_values,
                                             const LowPoint& point) {
  if (!derivatives_) build_derivatives();
  auto next_input = derivatives_->inputs.begin();
  for (const int input : parameter_inputs_) *next_input++ = parameter_values[input];
  std::ranges::copy(point.coordinates, next_input);
  const auto size = static_cast<std::size_t>(derivatives_->get_parameter_count());
  const std::size_t free_count = free_indices_.size();
  Evaluation model{.gradient = std::vector<double>(size),
                   .hessian = std::vector<double>(size * size)};
  derivatives_->evaluate(nullptr, model.gradient.data(), model.hessian.data());
  // A smooth minimum moves with the parameters. A minimum at the end of a range, or at an edge,
  // does not.
  for (std::size_t index = size; point.is_minimum && index-- > free_count;) {
    const std::vector<Interval>& intervals = axes_[index - free_count].intervals;
    const double max_distance = 1e-6 * (intervals.back().upper - intervals.front().lower);
    if (std::abs(model.gradient[index]) < max_distance * model.hessian[index * size + index])
      eliminate_variable(model, index);
  }
  Evaluation result{.value = point.value};
  double checksum = 0;
  for (std::size_t i = 0; i < free_count; ++i) {
    checksum += result.gradient.emplace_back(model.gradient[i]);
    for (std::size_t j = 0; j < free_count; ++j)
      checksum += result.hessian.emplace_back(model.hessian[i * size + j]);
  }
  return std::isfinite(checksum) ? result : Evaluation{.value = point.value};
}

std::string ConditionEvaluator::describe_location(const LowPoint& point) const {
  std::ostringstream location;
  location.precision(4);
  for (std::size_t k = 0; k < variables_.size() && variables_[k].node().op == Op::observable; ++k)
    location << (k == 0 ? " at " : ", ") << Observable(variables_[k]).name() << " = "
             << point.coordinates[k];
  return location.str();
}

}  // namespace femtobarn::stats
