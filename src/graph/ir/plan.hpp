#pragma once

// The schedule that computes selected nodes of a graph. Scalars are stored in numbered slots. A
// plan is immutable, and holds no reference to its graph.

#include <span>
#include <vector>

#include "graph/ir/program.hpp"

namespace femtobarn::graph {

/// One scalar operation, whose operands `a`, `b` and `c` are slots. For a lookup, `b` is the table
/// and `order` the channel. For an input, `a` is the input's index.
struct ScalarStep {
  Op op;
  int order;
  int output_slot;
  int a;
  int b;
  int c;
};

struct IntegralPlan {
  Integral integral{};
  Program breakpoints{};  ///< stores the position and the scale of each breakpoint
  Program integrand{};    ///< stores the integrand, for the error estimate
  /// Sums each weighted monomial. Empty if only the integral of `integrand` is needed.
  Program monomial_sums{};
  std::vector<int> search_outputs{};  ///< for a search, the `order` of each result that is read
  /// If it has instructions, it stores a function that the panels must resolve besides `integrand`.
  Program probe{};
};

struct TablePlan {
  Table table{};            ///< its breakpoints and elements refer to slots instead of nodes
  Program body{};           ///< stores the tabulated nodes
  int tabulated_count = 0;  ///< the number of outputs of `body`
  std::vector<PiecewisePolynomial::Channel> channels{};
};

/// The matrix whose element (i, j) is the sum over rows of weight * left[i] * right[j].
struct MatrixProduct {
  int weight;  ///< `no_index` stands for 1
  std::vector<int> left;
  std::vector<int> right;
  bool is_symmetric = false;  ///< `left` equals `right`, so only the lower triangle is needed
};

/// For each distinct `key`, the sum of each of `values` over the rows with that key.
struct Scatter {
  int key;  ///< its values are integers from 0 up to `key_count`
  std::uint64_t key_count;
  std::vector<int> values;
};

/// Reductions over rows whose results are arrays. Their operands are indices into `factors`.
struct ArrayReductions {
  [[nodiscard]] bool is_empty() const { return factors.empty(); }

  std::vector<NodeId> factors{};  ///< in a plan, the program stores these, in this order
  std::vector<MatrixProduct> products{};
  std::vector<Scatter> scatters{};
};

/// The sums over the rows of one sample.
struct SamplePlan {
  int sample;
  Program program;
  std::vector<int> output_slots;  ///< the slot of each sum
  std::size_t sum_offset;         ///< the number of sums of the preceding samples
  ArrayReductions reductions{};
};

/// The sums of one PointPass.
struct PointSumPlan {
  std::shared_ptr<const PointSet> points;
  SamplePlan sums;
};

/// The scalar steps up to `steps_end`, followed by one quadrature, table, pass over a point set or
/// pass over the samples.
struct Stage {
  enum class Kind : std::uint8_t { integral, table, points, samples, end };
  Kind kind;
  int index;
  std::size_t steps_end;
  std::vector<int> input_slots{};   ///< the stage is skipped while these slots are unchanged
  std::vector<int> output_slots{};  ///< the slots of an integral's monomials
};

struct Plan {
  std::vector<double> slots;  ///< the initial contents, which include the graph's constants
  std::vector<ScalarStep> steps;
  std::vector<Stage> stages;
  /// Indexed like Graph::integrals, where unused entries are empty. Further entries are copies of
  /// nested integrals without their derivatives.
  std::vector<IntegralPlan> integrals;
  std::vector<TablePlan> tables;  ///< indexed like Graph::tables; unused entries are empty
  std::vector<SamplePlan> samples;
  std::vector<PointSumPlan> point_sums;
  std::size_t sum_count = 0;  ///< the number of sums of all samples and point sets
  Program rows;               ///< stores the requested row nodes
  std::vector<int> outputs;   ///< the slots of the requested scalars
};

/// Schedules the computation of the nodes `scalars`, and of the nodes `rows` for each row. A
/// plan with `reductions` must have only the sample 0, to which they apply.
Plan make_plan(Graph& graph, std::span<const NodeId> scalars, std::span<const NodeId> rows = {},
               const ArrayReductions& reductions = {});

}  // namespace femtobarn::graph
