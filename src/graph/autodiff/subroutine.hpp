#pragma once

// A subroutine is a sum over rows, an integral or a lookup, compiled with its derivatives with
// respect to the scalars that it reads, its operands.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "graph/ir/plan.hpp"

namespace femtobarn::graph {

enum class DerivativeOrder : std::uint8_t {
  value,
  gradient,
  hessian,
  /// The gradient of scalars. In place of the Hessian of a sum over rows, the weighted sum of the
  /// outer products of the rows' gradients.
  gradient_products,
};

/// The product `weight` * `value` in each row. The weight has no derivatives.
struct RowTerm {
  NodeId weight;
  NodeId value;
};

/// The sum of `terms` over the rows of one sample.
struct RowSum {
  int sample = 0;
  std::vector<RowTerm> terms{};
  NodeId product_weight = Graph::one;  ///< see DerivativeOrder::gradient_products
};

/// Second derivatives are given as elements of a half Hessian M, such that the Hessian is M + M'.
/// Elements may repeat, and then add up. All indices are those of operands.
struct Subroutine {
  struct ScaledOperand {
    int operand;  ///< may be `no_index`
    int scale;    ///< an index into the plan's last `scale_count` outputs
  };

  /// The operand of each row and each column of a MatrixProduct, which M receives times `scale` and
  /// the scales of both operands. Of a symmetric product, M receives the whole matrix.
  struct ProductOperands {
    int product;
    double scale;
    std::vector<ScaledOperand> left{};
    std::vector<ScaledOperand> right{};
  };

  /// Where one of Scatter::values is added. The key of the scatter is i + `index_count` * j, and
  /// the first operand is arrays[first_array][i].
  struct ScatterTarget {
    int first_array;
    /// If set, the second operand is arrays[second_array][j], or its element i without a j.
    int second_array = no_index;
    /// If set, the second operand. Without any second operand the value belongs to the gradient.
    int second_operand = no_index;
  };

  struct ScatterOperands {
    std::uint64_t index_count = 1;
    bool has_second_index = false;
    std::vector<ScatterTarget> targets{};
  };

  /// The outputs are `value_count` values, then one for each of `gradient_operands`, one
  /// for each of `hessian_operands`, and `scale_count` scales.
  Plan plan;
  int value_count = 1;
  int scale_count = 0;
  std::vector<int> gradient_operands{};
  std::vector<std::pair<int, int>> hessian_operands{};
  std::vector<ProductOperands> products{};  ///< a MatrixProduct may have several
  std::vector<ScatterOperands> scatters{};  ///< by Scatter of the plan
  /// The operand of each element of an array, or `no_index` if it needs no derivatives.
  std::vector<std::vector<int>> arrays{};

  /// If set, the plan of an integral, which gives the value. The rows of `plan` are its points.
  std::optional<Plan> quadrature{};
  int integral = no_index;  ///< the index of the integral whose points are the rows of `plan`

  /// For each wide integral that varies by row, the sum over the points of all rows. The
  /// derivatives of these sums add to those of `plan`, if each point's weight is multiplied by that
  /// of its row.
  std::vector<Subroutine> row_integrals{};
  /// The row outputs are that weight for each of `row_integrals`, and then the value of each.
  std::optional<Plan> row_integral_weights{};
};

// In both functions `graph` is that of a Subgraph, with `operand_count` inputs.

/// Compiles `sum`, whose sample becomes the sample 0.
Subroutine compile_row_sum(Graph& graph, int operand_count, const RowSum& sum,
                           DerivativeOrder order);

/// Compiles the scalars `values`, of which only the first gets derivatives.
Subroutine compile_scalars(Graph& graph, int operand_count, std::span<const NodeId> values,
                           DerivativeOrder order);

}  // namespace femtobarn::graph
