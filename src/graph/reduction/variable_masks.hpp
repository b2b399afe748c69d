#pragma once

#include <cstdint>
#include <unordered_map>
#include <utility>
#include <vector>

#include "graph/expression/node.hpp"

namespace femtobarn::graph {

/// A set of variables. All parameters share one bit, and so do all variables after the 62nd.
using VariableMask = std::uint64_t;

/// Finds the free variables of expressions, and hashes their structure. The variable of an
/// integral, a table or a search is not free. The results are cached, and the expressions are kept
/// alive.
class VariableMasks {
 public:
  static constexpr VariableMask parameter_bit = 1;
  static constexpr VariableMask axis_bit = 2;

  /// `axis` is the variable of `axis_bit`.
  explicit VariableMasks(const Expr& axis) : variables_{axis} {}

  VariableMask get_mask(const Expr& expr);

  /// Equal for expressions that apply the same operations to the same variables and constants.
  std::uint64_t get_hash(const Expr& expr);

  /// The free variables that get_mask() has found, starting with the axis.
  [[nodiscard]] const std::vector<Expr>& get_variables() const { return variables_; }

 private:
  using Cache = std::unordered_map<const ExprNode*, std::pair<Expr, std::uint64_t>>;

  VariableMask get_variable_bit(const Expr& variable);

  std::vector<Expr> variables_;
  Cache masks_;
  Cache hashes_;
};

}  // namespace femtobarn::graph
