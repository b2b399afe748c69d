#include "graph/reduction/basis_offset.hpp"

#include <cmath>
#include <unordered_map>

#include "graph/expression/variation.hpp"
#include "graph/reduction/checked_integral.hpp"
#include "graph/reduction/variable_masks.hpp"

namespace femtobarn::graph {
namespace {

/// Returns 1 if `expr` is never negative, -1 if it is never positive, and otherwise 0.
int find_constant_sign(const Expr& expr) {
  const Interval bounds = analyze_variation(expr).bounds;
  return bounds.lower >= 0 ? 1 : bounds.upper <= 0 ? -1 : 0;
}

/// Results are cached by node address, so the expressions must outlive the builder.
class BasisOffsetBuilder {
 public:
  explicit BasisOffsetBuilder(const IntegrationAxis& axis) : axis_(axis), masks_(axis.x) {}

  /// Returns `expr` itself if it is taken to keep its sign.
  Expr build_offset(const Expr& expr) {
    if ((masks_.get_mask(expr) & VariableMasks::axis_bit) == 0) return expr;
    if (const auto iterator = cache_.find(&expr.node()); iterator != cache_.end())
      return iterator->second;
    Expr offset = compute_offset(expr);
    return cache_[&expr.node()] = std::move(offset);
  }

 private:
  Expr compute_offset(const Expr& expr) {
    const ExprNode& node = expr.node();
    if (node.op == Op::sin || node.op == Op::cos) return 1.0;
    if (find_constant_sign(expr) != 0) return expr;
    const Interval range = axis_.get_typical_range();
    if (masks_.get_mask(expr) == VariableMasks::axis_bit) {
      const CheckedIntegral integral = compute_checked_integral(expr, axis_.x, range);
      const bool changes_sign = std::abs(integral.value) < 0.999 * integral.magnitude;
      return changes_sign ? integral.magnitude / (range.upper - range.lower) : expr;
    }
    std::size_t first = 0;
    std::size_t end = 1;
    if (node.op == Op::add || node.op == Op::multiply) {
      end = 2;
    } else if (node.op == Op::select) {
      first = 1;
      end = 3;
    } else if (node.op != Op::negate && node.op != Op::breakpoint) {
      return expr;
    }
    ExprNode copy = node;
    bool is_changed = false;
    for (std::size_t k = first; k < end; ++k) {
      copy.operands[k] = build_offset(node.operands[k]);
      is_changed = is_changed || &copy.operands[k].node() != &node.operands[k].node();
    }
    if (node.op == Op::add) {
      // The terms of a sum must not cancel either.
      const int first_sign = find_constant_sign(copy.operands[0]);
      const int second_sign = find_constant_sign(copy.operands[1]);
      if (first_sign * second_sign < 0) return copy.operands[0] - copy.operands[1];
    }
    return is_changed ? make_expr(std::move(copy)) : expr;
  }

  const IntegrationAxis& axis_;
  VariableMasks masks_;
  std::unordered_map<const ExprNode*, Expr> cache_;
};

}  // namespace

std::optional<Expr> make_basis_offset(const Expr& basis, std::span<const IntegrationAxis> axes) {
  Expr offset = basis;
  for (const IntegrationAxis& axis : axes) offset = BasisOffsetBuilder(axis).build_offset(offset);
  // With a factor of 1, the offset would cancel a basis that has the opposite sign.
  return &offset.node() == &basis.node() ? std::nullopt : std::optional(2.618 * offset);
}

}  // namespace femtobarn::graph
