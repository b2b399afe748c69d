#pragma once

// The conditions that a model must meet to be a probability density: the total and each shape in it
// are non-negative on the fit range, and widths are positive.

#include <functional>
#include <string>
#include <vector>

#include "graph/expression/interval_bounds.hpp"
#include "stats/likelihood/channels.hpp"

namespace femtobarn::stats {

/// An expression that must be non-negative for all values of its observables.
struct PositivityCondition {
  std::string description;  ///< for messages: "the density of Chebyshev"
  /// Builds the expression, which is of order 1. Most fits never call this function.
  std::function<Expr()> make_value;
  /// The condition holds if no guard can be negative. A condition without guards is always
  /// searched.
  std::vector<Expr> guards{};
  bool scales_with_events = false;  ///< the expression is of the order of the event count
  bool is_argument = false;         ///< the one guard is a shape's argument, such as a width
  bool guards_leave_range = false;  ///< the guards' observables take values outside `region`

  Region region{};  ///< in which the modelled observables are searched
  /// The conditional observables take the values that they have in this sample's rows.
  int sample = 0;
  std::vector<Observable> conditional_observables{};
  /// If not empty, the expression depends only on these variables, and is tested only at `points`.
  std::vector<Expr> point_variables{};
  std::vector<std::vector<double>> points{};
};

/// The conditions of all channels. Channel k is fitted to sample k.
std::vector<PositivityCondition> list_positivity_conditions(const std::vector<Channel>& channels,
                                                            const Region& region);

/// A condition that the parameters' limits do not guarantee.
struct GuardedCondition {
  PositivityCondition condition;
  std::vector<BoundsProgram> guards;  ///< those that the limits do not guarantee
};

/// Raises the lower limit of each parameter that is itself a positive argument to 0, and returns
/// the conditions that can still fail. `limits` has an entry for each of `parameters`.
std::vector<GuardedCondition> reduce_positivity_conditions(
    std::vector<PositivityCondition> conditions, const std::vector<Parameter>& parameters,
    std::vector<Interval>& limits);

}  // namespace femtobarn::stats
