#pragma once

// Identity tests for expressions, by exact evaluation at a pseudo-random point of a finite field.

#include <cstdint>
#include <optional>
#include <unordered_map>

#include "graph/expression/node.hpp"

namespace femtobarn::graph {

/// Gives equal hashes to expressions that are equal as rational functions of their variables and
/// of their other subexpressions. Different functions collide with a probability of about 2^-55.
class AlgebraicHasher {
 public:
  /// Returns 0 if `expr` is identically 0.
  std::uint64_t compute_hash(const Expr& expr) { return get_entry(expr).hash; }

  bool is_identically_zero(const Expr& expr) { return compute_hash(expr) == 0; }
  bool are_equal(const Expr& a, const Expr& b) { return compute_hash(a) == compute_hash(b); }
  /// Whether a + b is identically 0.
  bool are_opposite(const Expr& a, const Expr& b);

 private:
  struct Entry {
    Expr expr;  ///< Keeps the node alive, so that its address stays unique.
    std::uint64_t hash;
    std::optional<double> constant{};  ///< The value, if it follows from constants alone.
  };

  const Entry& get_entry(const Expr& expr);
  Entry compute_entry(const Expr& expr);

  std::unordered_map<const ExprNode*, Entry> entries_;
};

}  // namespace femtobarn::graph
