#pragma once

// Interval arithmetic on expressions.

#include <array>
#include <functional>
#include <span>
#include <vector>

#include "femtobarn/graph/columns.hpp"
#include "graph/expression/node.hpp"

namespace femtobarn::graph {

/// Bounds an expression over intervals of its variables. The bounds hold up to rounding. They are
/// exact if all intervals are points, and infinite for operations without a rule.
class BoundsProgram {
 public:
  /// `get_parameter_index` gives a parameter's index in the argument of `evaluate`.
  BoundsProgram(const Expr& expr, const std::function<int(const Parameter&)>& get_parameter_index,
                const std::function<Interval(const Observable&)>& get_observable_range);

  /// `parameters` are in the fit coordinates, which include any blinding offset.
  [[nodiscard]] Interval evaluate(std::span<const Interval> parameters) const;

 private:
  struct Instruction {
    Op op;
    int order = 0;                  ///< The index of a parameter.
    std::array<int, 3> operands{};  ///< The indices of earlier instructions.
    Interval constant{};  ///< The bounds of a leaf, or the blinding offset of a parameter.
    bool narrows_remainder = false;  ///< If set, `operands` are the arguments of narrow_remainder.
  };

  std::vector<Instruction> instructions_;
};

}  // namespace femtobarn::graph
