#pragma once

// The second derivatives of a row with respect to its sums of waves, as complex matrix products.
//
// A sum of waves A is analytic in its coefficients, so the derivatives with respect to a
// coefficient's two parts are one complex column z: dA = z (dx + i dy). One real product of the
// columns' parts gives both Re(conj(z) z') and Re(z z'), where the general method needs three.

#include <map>
#include <optional>
#include <vector>

#include "graph/autodiff/polynomial_identity.hpp"
#include "graph/autodiff/reduction_builder.hpp"

namespace femtobarn::graph {

/// A complex variable is identified by the index of its real part. That of its imaginary part is
/// the next one. All elements are those of the half Hessian; see Subroutine.
class ComplexHessian {
 public:
  using Gradient = std::map<int, NodeId>;  ///< by operand
  using Elements = std::map<std::pair<int, int>, std::vector<NodeId>>;

  ComplexHessian(Graph& graph, ReductionBuilder& builder)
      : graph_(graph), builder_(builder), identity_(graph) {}

  /// Adds a complex variable with the given derivatives of its parts. They count as 0 in the rows
  /// where `condition` is 0.
  void add_variable(int variable, const Gradient& real, const Gradient& imag, NodeId condition);
  /// Whether `variable` is either part of a complex variable.
  [[nodiscard]] bool has_part(int variable) const {
    return columns_.contains(variable) || columns_.contains(variable - 1);
  }

  /// Adds the outer products in the Hessian of weight * log|A|^2, where A is `variable` and has the
  /// value `value`. Returns the gradient of that term.
  Gradient add_logarithm(int variable, ComplexNode value, NodeId weight);

  /// Adds the element between `operand` and `part`, which is either part of a complex variable.
  void add_cross_element(int part, int operand, NodeId element);

  /// Builds the products of the cross elements, and of the Hermitian 2 x 2 blocks of `elements`,
  /// which it removes. The first index of an element is not below the second.
  void build_products(Elements& elements);

 private:
  /// dA contains scale * value * (d real_operand + i d imaginary_operand).
  struct Column {
    ComplexNode value;
    int real_operand;
    int imaginary_operand = no_index;
    NodeId scale = Graph::one;  // a scalar, which multiplies the results instead of each row
  };
  using Columns = std::vector<Column>;

  /// Moves the common scalar factor of the parts of `column` to its scale.
  void extract_scale(Column& column) const;
  /// Removes and returns the factor m of a block that equals Re(conj(d first) m d second).
  std::optional<ComplexNode> extract_block(Elements& elements, int first, int second);
  /// Adds `factor` times `columns` to `total`.
  void add_columns(Columns& total, ComplexNode factor, const Columns& columns);
  /// Adds weight * Re(conj(left) right'), or weight * Re(left right') unless `is_conjugated`. The
  /// product is symmetric if `left` and `right` are the same object.
  void add_product(NodeId weight, const Columns& left, const Columns& right, bool is_conjugated);

  Graph& graph_;
  ReductionBuilder& builder_;
  PolynomialIdentity identity_;
  std::map<int, Columns> columns_;                            // by variable
  std::map<int, std::map<int, ComplexNode>> cross_elements_;  // by variable and operand
};

}  // namespace femtobarn::graph
