#pragma once

// Hash-consing of expressions. The compiler shares the work of two subexpressions only if they are
// the same node, because it treats each literal constant as a separate input.

#include <array>
#include <cstdint>
#include <map>
#include <unordered_map>

#include "femtobarn/graph/complex.hpp"

namespace femtobarn::amplitudes {

class ExpressionInterner {
 public:
  /// Returns an expression with the value of `expr`. Among all results of this object, arithmetic
  /// subexpressions of the same structure are one node.
  graph::Expr intern(const graph::Expr& expr);
  graph::ComplexExpr intern(const graph::ComplexExpr& expr);

 private:
  /// The operation and its order, a constant or a table, and up to four operands.
  using Key = std::array<std::uint64_t, 6>;
  struct Visit {
    graph::Expr original;  ///< Keeps the node alive, so that its address stays unique.
    graph::Expr result;
  };

  std::map<Key, graph::Expr> nodes_;
  std::map<std::string, graph::Expr> observables_;
  std::unordered_map<const graph::ExprNode*, Visit> visits_;
};

}  // namespace femtobarn::amplitudes
