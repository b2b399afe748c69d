#include "stats/likelihood/positivity.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "graph/expression/analysis.hpp"
#include "graph/expression/blinding.hpp"

namespace femtobarn::stats {
namespace {

double compute_volume(const Shape& shape, const Region& region) {
  double volume = 1;
  for (const Observable& x : shape.observables()) {
    double length = 0;
    for (const auto [lower, upper] : region[x].intervals) length += upper - lower;
    volume *= length;
  }
  return volume;
}

bool is_extended_sum(const Shape& shape) {
  return shape.yield() && !shape.node().components.empty();
}

/// The density relative to its mean, times the yield for an extended sum. That product stays finite
/// where the yield passes 0.
Expr make_relative_density(const Shape& shape, const Region& region) {
  if (!is_extended_sum(shape))
    return compute_volume(shape, region) * normalise(shape, region).value;
  std::vector<Expr> terms = shape.node().coefficients;
  for (std::size_t k = 0; k < terms.size(); ++k)
    terms[k] = terms[k] * normalise(shape.node().components[k], region).value;
  return compute_volume(shape, region) * sum_expressions(terms);
}

/// `argument` divided by its magnitude at the parameters' initial values and the observables' upper
/// limits.
Expr make_relative_argument(const Expr& argument) {
  Expr typical = argument;
  for (const Observable& x : argument.observables()) typical = substitute(typical, x, x.upper());
  const double size = std::abs(evaluate_unblinded(typical, {}));
  return size > 0 && std::isfinite(size) ? argument / size : argument;
}

/// Returns `guards` at each combination of the labels of a few discrete observables. Their bounds
/// are tighter than those over the observables' ranges.
std::vector<Expr> expand_over_labels(const std::vector<Expr>& guards) {
  constexpr std::size_t max_combinations = 32;
  std::vector<Expr> result;
  for (const Expr& guard : guards) {
    std::vector<Expr> cases{guard};
    for (const Observable& x : guard.observables()) {
      const std::vector<int>& labels = x.node().variable->labels;
      if (labels.empty() || cases.size() * labels.size() > max_combinations) continue;
      for (const Expr& partial : std::exchange(cases, {})) {
        for (const double label : labels) cases.push_back(substitute(partial, x, label));
      }
    }
    result.insert(result.end(), cases.begin(), cases.end());
  }
  return result;
}

/// Collects the conditions of one channel.
class ConditionCollector {
 public:
  ConditionCollector(const Shape& channel, int sample, std::vector<PositivityCondition>& conditions)
      : channel_(channel), sample_(sample), conditions_(conditions) {}

  void add_shape(const Shape& shape, const Region& region) {
    const ShapeNode& node = shape.node();
    if (!visited_.insert(&node).second) return;
    add_arguments(shape, region, true);
    IndirectGuards indirect;
    for (std::size_t k = 0; k < node.parts.size(); ++k) {
      if (const auto part_region = get_part_region(shape, k, region)) {
        add_shape(node.parts[k], *part_region);
      } else {
        add_indirect_part(node.parts[k], region, indirect);
      }
    }
    if (node.sign_guards.empty() && indirect.guards.empty()) return;
    PositivityCondition& condition = add_condition("the density of " + node.kind, region);
    condition.make_value = [shape, region] { return make_relative_density(shape, region); };
    condition.scales_with_events = is_extended_sum(shape);
    condition.guards_leave_range = !indirect.guards.empty();
    if (indirect.are_sufficient) {
      condition.guards = node.sign_guards;
      condition.guards.insert(condition.guards.end(), indirect.guards.begin(),
                              indirect.guards.end());
    }
  }

 private:
  /// The guards of parts that a shape evaluates elsewhere than on its own region.
  struct IndirectGuards {
    std::vector<Expr> guards;
    bool are_sufficient = true;
  };

  PositivityCondition& add_condition(std::string description, const Region& region) {
    return conditions_.emplace_back(
        PositivityCondition{.description = std::move(description),
                            .make_value = {},
                            .region = region,
                            .sample = sample_,
                            .conditional_observables = channel_.conditions()});
  }

  void add_arguments(const Shape& shape, const Region& region, bool is_on_region) {
    for (const PositiveArgument& argument : shape.node().positive_arguments) {
      // A root has an infinite slope at 0 and no value beyond, so its radicand is constrained.
      const ExprNode& node = argument.value.node();
      const Expr value = node.op == Op::sqrt ? node.operands[0] : argument.value;
      const auto is_modelled = [&](const Observable& x) { return depends_on(value, x); };
      if (!is_on_region && std::ranges::any_of(shape.observables(), is_modelled)) continue;
      PositivityCondition& condition = add_condition(argument.description, region);
      condition.make_value = [value] { return make_relative_argument(value); };
      condition.guards = {value};
      condition.is_argument = true;
    }
  }

  void add_indirect_part(const Shape& shape, const Region& region, IndirectGuards& indirect) {
    const ShapeNode& node = shape.node();
    if (!visited_.contains(&node)) add_arguments(shape, region, false);
    for (const Expr& guard : node.sign_guards) {
      indirect.guards.push_back(guard);
      // A polynomial's guards on its coefficients hold only within the range of its observable.
      if (node.parts.empty() && !guard.node().is_varying && !node.support_lower_bound)
        indirect.are_sufficient = false;
    }
    for (const Shape& part : node.parts) add_indirect_part(part, region, indirect);
  }

  const Shape& channel_;
  int sample_;
  std::vector<PositivityCondition>& conditions_;
  std::unordered_set<const ShapeNode*> visited_;
};

}  // namespace

std::vector<PositivityCondition> list_positivity_conditions(const std::vector<Channel>& channels,
                                                            const Region& region) {
  std::vector<PositivityCondition> conditions;
  for (int sample = 0; const Channel& channel : channels)
    ConditionCollector(channel.shape, sample++, conditions).add_shape(channel.shape, region);
  return conditions;
}

std::vector<GuardedCondition> reduce_positivity_conditions(
    std::vector<PositivityCondition> conditions, const std::vector<Parameter>& parameters,
    std::vector<Interval>& limits) {
  std::unordered_map<const ExprNode*, int> indices;
  for (const Parameter& parameter : parameters)
    indices.emplace(&parameter.node(), static_cast<int>(indices.size()));
  const auto get_index = [&](const Parameter& parameter) { return indices.at(&parameter.node()); };
  for (const PositivityCondition& condition : conditions) {
    if (!condition.is_argument || condition.guards[0].node().op != Op::parameter) continue;
    const Parameter parameter(condition.guards[0]);
    double& lower = limits[get_index(parameter)].lower;
    lower = std::max(lower, get_blinding_offset(parameter));
  }
  std::vector<GuardedCondition> remaining;
  for (PositivityCondition& condition : conditions) {
    const auto get_range = [&](const Observable& x) {
      if (condition.guards_leave_range && !contains(condition.conditional_observables, x))
        return Interval{-infinity, infinity};
      const std::vector<Interval> intervals = condition.region[x].intervals;
      return Interval{intervals.front().lower, intervals.back().upper};
    };
    std::vector<BoundsProgram> guards;
    for (const Expr& guard :
         condition.is_argument ? condition.guards : expand_over_labels(condition.guards)) {
      if (BoundsProgram program(guard, get_index, get_range); program.evaluate(limits).lower < 0)
        guards.push_back(std::move(program));
    }
    if (!guards.empty() || condition.guards.empty())
      remaining.push_back({std::move(condition), std::move(guards)});
  }
  return remaining;
}

}  // namespace femtobarn::stats
