#pragma once

// The scalar part of a graph as a list of steps, for numerical differentiation in reverse mode. Its
// size is linear in that of the graph, whatever the number of parameters. Sums over rows, integrals
// and lookups are calls of subroutines, and equal subroutines are compiled once.

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "graph/autodiff/subroutine.hpp"

namespace femtobarn::graph {

/// Step k of a tape writes slot k. The operands `a`, `b` and `c` are earlier slots.
struct TapeStep {
  enum class Kind : std::uint8_t {
    constant,  ///< keeps its value from Tape::slots, or receives a further value of a call
    input,     ///< the input `a`, which is the parameter `index` unless that is `no_index`
    add,
    multiply,
    select,     ///< a != 0 ? b : c
    gather,     ///< the slot Tape::arrays[index][a]
    operation,  ///< `op` of the order `index`, without derivatives
    function,   ///< Tape::functions[index] of a and b; `c` counts the earlier steps of this kind
    call,       ///< Tape::calls[index]
  };

  Kind kind;
  Op op = Op::constant;
  bool is_active = false;  ///< whether the step depends on a parameter
  bool is_shared = false;  ///< whether several operands read its slot
  int index = 0;
  int a = 0;
  int b = 0;
  int c = 0;
};

/// Row values without free parameters, which are computed once for each sample.
struct CachedColumns {
  Plan plan;         ///< its row outputs are the values
  int first_column;  ///< the column from which subroutines read the first value
  int column_count;
  std::array<std::uint64_t, 2> structure_hash;  ///< equal for equal plans, in any tape
};

struct TapeCall {
  int subroutine;
  std::vector<int> operands;                 ///< slots
  int sample = no_index;                     ///< set for a sum over rows
  std::shared_ptr<const PointSet> points{};  ///< set for a sum over points
  int cached_columns = no_index;             ///< an index into Tape::cached_columns
  std::vector<int> cache_operands{};         ///< the slots of the inputs of their plan
};

/// A tape is immutable, and holds no reference to its graph.
struct Tape {
  DerivativeOrder order = DerivativeOrder::value;
  int parameter_count = 0;
  std::vector<TapeStep> steps{};
  std::vector<double> slots{};  ///< the initial contents
  std::vector<int> outputs{};   ///< slots

  /// The steps in this range are the sums over rows, which do not depend on each other.
  int first_sum = 0;
  int end_sum = 0;

  std::vector<std::vector<int>> arrays{};  ///< slots
  /// Each has the inputs a and b, and as outputs the value and its derivatives with respect to a,
  /// b, (a, a), (a, b) and (b, b).
  std::vector<Plan> functions{};
  int function_step_count = 0;
  std::vector<Subroutine> subroutines{};
  std::vector<CachedColumns> cached_columns{};
  std::vector<TapeCall> calls{};
};

/// Records the scalar nodes `outputs`, which contain no sum, and adds `row_sums` to the first. A
/// sum over no rows is 0, even if its terms are undefined.
Tape make_tape(const Graph& graph, int parameter_count, std::span<const NodeId> outputs,
               std::span<const RowSum> row_sums, DerivativeOrder order);

}  // namespace femtobarn::graph
