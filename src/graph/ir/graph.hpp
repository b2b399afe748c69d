#pragma once

// The intermediate representation that expressions are lowered to. Equal nodes are merged (hash
// consing). Each product is stored as a scalar, which depends only on parameters, times a monomial
// of nodes that vary by row, so scalar work can be hoisted out of the loops over rows.

#include <array>
#include <bitset>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "femtobarn/graph/expression.hpp"
#include "graph/expression/breakpoint_kind.hpp"
#include "graph/expression/op.hpp"
#include "graph/expression/piecewise_polynomial.hpp"
#include "graph/ir/key_index.hpp"
#include "graph/ir/stable_vector.hpp"

namespace femtobarn::graph {

class PointSet;

using NodeId = int;
inline constexpr NodeId no_index = -1;

/// A Bloom filter of parameter indices, which is exact if all of them are below its size.
using ParameterFilter = std::bitset<256>;

struct Node {
  Op op = Op::constant;
  bool is_varying = false;  ///< whether the node depends on a column
  /// For faddeeva, see Op. For lookup, the derivative's order in the argument. For input and
  /// variable, the index of the parameter, or `no_index`.
  int order = 0;
  int index = 0;  ///< the index of the input, column, integral, table, sample or point pass
  /// The operands. For lookup, `a` is the argument and `b` the tabulated node, or `no_index` for
  /// the table's logarithmic scale. For sum, they are the monomial and the weight. For integral
  /// and point_sum, `a` is the monomial.
  NodeId a = no_index;
  NodeId b = no_index;
  NodeId c = no_index;
  int depth = 0;
  double value = 0;  ///< an internal constant, such as 0 or -1; the user's constants are inputs
  ParameterFilter parameters{};              ///< the parameters with a non-zero derivative
  std::array<std::uint64_t, 2> signature{};  ///< a hash, equal for monomials with the same factors

  /// If false, the derivative with respect to `parameter` is 0.
  [[nodiscard]] bool may_depend_on(int parameter) const {
    return parameters[parameter % parameters.size()];
  }
};

/// A point at which a quadrature or a table splits its interval.
struct GraphBreakpoint {
  BreakpointKind breakpoint_kind;
  NodeId position;
  NodeId scale;
  /// For an edge that moves with the parameters: the column of the hat function that is 1 at this
  /// edge and 0 at the neighbouring edges. The next column holds its slope. Edges that move
  /// together share one hat function.
  int hat_column = no_index;
};

/// A quadrature or, if `search` is set, a numerical search for breakpoints of `integrand`.
struct Integral {
  std::vector<GraphBreakpoint> breakpoints;  ///< the first two are the lower and the upper limit
  NodeId integrand;
  int point_column;  ///< the integration variable; the next column holds the quadrature weight
  /// The ascending columns of the enclosing loop that the result depends on.
  std::vector<int> outer_columns;
  double tolerance;
  int min_panels;
  std::optional<SearchKind> search;
  std::vector<int> breakpoint_searches;  ///< indices of the searches that add breakpoints
  int data_column = no_index;  ///< the data column of the integrated observable, if there is one
};

/// A function of one variable that is evaluated by piecewise polynomial interpolation.
struct Table {
  /// A constant table. If `spline` is set, the other fields are unused.
  std::shared_ptr<const PiecewisePolynomial> spline{};
  /// An array of scalars, whose lookup at the integer `first_index` + k is elements[k]. If it is
  /// not empty, the following fields are unused.
  std::vector<NodeId> elements{};
  int first_index = 0;
  NodeId body = no_index;                      ///< the tabulated function of column 0
  std::vector<GraphBreakpoint> breakpoints{};  ///< the first two are the lower and the upper limit
  double tolerance = 0;
  int min_panels = 1;
  bool refine = true;          ///< whether panels are bisected until they meet `tolerance`
  int data_column = no_index;  ///< the lookup's argument, if that is a data column
};

/// The sums over `points` that have the same nesting `depth`, and so cannot depend on each other.
struct PointPass {
  std::shared_ptr<const PointSet> points;
  int depth;

  bool operator==(const PointPass&) const = default;
};

struct ComplexNode {
  NodeId real = 0;
  NodeId imag = 0;

  [[nodiscard]] bool is_zero() const { return real == 0 && imag == 0; }
};

/// The product `scalar` * `monomial`.
struct Term {
  NodeId scalar;
  NodeId monomial;
};

/// A directed acyclic graph of operations. The functions that make a node return an existing equal
/// node if there is one.
class Graph {
 public:
  static constexpr NodeId zero = 0;
  static constexpr NodeId one = 1;

  Graph();

  const Node& operator[](NodeId id) const { return nodes_[id]; }
  [[nodiscard]] int size() const { return static_cast<int>(nodes_.size()); }
  [[nodiscard]] bool is_varying(NodeId id) const { return nodes_[id].is_varying; }
  [[nodiscard]] bool is_product(NodeId id) const;  ///< whether both factors vary by row
  [[nodiscard]] bool is_gather(NodeId id) const;   ///< whether it is a lookup in an array
  /// Returns the ascending indices of the columns that any of `roots` depends on.
  [[nodiscard]] std::vector<int> list_columns(std::span<const NodeId> roots) const;
  /// Factorises node `id` into its scalar and its monomial.
  [[nodiscard]] Term split_term(NodeId id) const;

  NodeId make_constant(double value);
  /// `parameter` is the input's index among the free parameters, or `no_index`.
  NodeId make_input(int index, int parameter);
  NodeId make_column(int index);
  /// Returns a node with the value of `value`, which derivatives treat as the new `parameter`.
  NodeId make_variable(NodeId value, int parameter);
  NodeId add(NodeId a, NodeId b);
  NodeId add(std::span<const NodeId> terms);
  NodeId multiply(NodeId a, NodeId b);
  ComplexNode multiply_complex(ComplexNode a, ComplexNode b);
  NodeId negate(NodeId a) { return multiply(make_constant(-1), a); }
  /// Applies an arithmetic operation other than addition and multiplication.
  NodeId apply_operation(Op op, NodeId a, NodeId b = no_index, NodeId c = no_index, int order = 0);
  NodeId make_lookup(int table, NodeId argument, NodeId tabulated_node, int order);
  /// Returns elements[index - first_index] for the scalar `elements`. The index is clamped.
  NodeId make_gather(NodeId index, std::vector<NodeId> elements, int first_index = 0);
  NodeId make_integral(int index, NodeId integrand);
  /// `output` is encoded like the `order` of Op::search_result.
  NodeId make_search_result(int index, int output);
  NodeId make_sum(int sample, NodeId summand, NodeId weight);
  NodeId make_point_sum(const PointPass& pass, NodeId summand);

  /// Returns weight * monomial. The weight multiplies the first factor, which many monomials share.
  NodeId apply_weight(NodeId weight, NodeId monomial);

  std::vector<Integral> integrals;
  std::deque<Table> tables;  // a deque keeps references valid while derivatives add arrays
  std::vector<PointPass> point_passes;
  int column_count = 0;    ///< exceeds the index of every column
  bool has_waves = false;  ///< whether a node is an opaque row value or a part of a sum of waves

 private:
  using Key = KeyIndex::Key;

  NodeId intern_node(Op op, NodeId a, NodeId b = no_index, NodeId c = no_index, int order = 0,
                     int index = 0);
  /// Returns the node stored under `key`, and whether it is new. A new node inherits the column and
  /// parameter dependencies of its operands.
  std::pair<NodeId, bool> find_or_add_node(const Key& key, Op op, NodeId a, NodeId b, NodeId c);
  NodeId multiply_monomials(NodeId a, NodeId b);

  StableVector<Node> nodes_;  // references stay valid while nodes are added
  KeyIndex node_ids_;
  std::map<std::pair<int, std::vector<NodeId>>, int> array_tables_;  // by first index and elements
};

}  // namespace femtobarn::graph
