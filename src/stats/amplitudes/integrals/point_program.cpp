#include "stats/amplitudes/integrals/point_program.hpp"

#include <cmath>
#include <functional>

#include "graph/expression/analysis.hpp"
#include "graph/expression/blinding.hpp"
#include "graph/expression/piecewise_polynomial.hpp"
#include "graph/expression/spline_channel.hpp"
#include "stats/pdf/point_evaluation.hpp"

namespace femtobarn::amplitudes {
namespace {

/// Whether evaluate_operation() accepts `op`.
bool is_point_operation(Op op) {
  return is_unary(op) || op == Op::add || op == Op::multiply || op == Op::negate ||
         op == Op::less || op == Op::select || op == Op::stop_gradient || op == Op::opaque ||
         op == Op::complex_part || op == Op::faddeeva;
}

}  // namespace

double ScalarCache::evaluate(const Expr& scalar) {
  const ExprNode& node = scalar.node();
  if (node.op == Op::constant) return node.value;
  if (const auto entry = cache_.find(&node); entry != cache_.end()) return entry->second;
  double value = 0;
  if (node.op == Op::parameter) {
    value = evaluate_unblinded(scalar, values_);
  } else if (is_point_operation(node.op)) {
    std::array<double, 3> operands{};
    for (std::size_t k = 0; k < node.operands.size(); ++k) operands[k] = evaluate(node.operands[k]);
    value = evaluate_operation(node.op, node.order, operands[0], operands[1], operands[2]);
  } else {
    value = compile_at({.scalars = {scalar}}, values_).scalar(0);
  }
  return cache_[&node] = value;
}

PointProgram::PointProgram(const Expr& function, const Observable& first, const Observable& second,
                           ScalarCache& scalars)
    : registers_(2) {
  constexpr int max_branch_count = 64;
  std::unordered_map<const ExprNode*, int> assigned;
  const auto add_register = [&](double value) {
    registers_.push_back(value);
    return static_cast<int>(registers_.size()) - 1;
  };
  const std::function<int(const Expr&)> assign_register = [&](const Expr& expr) {
    const ExprNode& node = expr.node();
    if (!node.is_varying) return add_register(scalars.evaluate(expr));
    if (is_same_variable(node, first.node())) return 0;
    if (is_same_variable(node, second.node())) return 1;
    if (node.op == Op::breakpoint) return assign_register(node.operands[0]);
    if (!is_point_operation(node.op) && node.op != Op::spline) return add_register(std::nan(""));
    if (const auto entry = assigned.find(&node); entry != assigned.end()) return entry->second;
    Step step{&node, {}, 0, 0};
    for (std::size_t k = 0; k < node.operands.size(); ++k)
      step.operands[k] = assign_register(node.operands[k]);
    if (node.op == Op::select && branch_count_ < max_branch_count)
      step.branch_bit = std::uint64_t{1} << branch_count_++;
    step.result = add_register(0);
    steps_.push_back(step);
    return assigned[&node] = step.result;
  };
  result_ = assign_register(function);
}

double PointProgram::operator()(double first, double second) {
  registers_[0] = first;
  registers_[1] = second;
  branches_ = 0;
  for (const auto& [node, operands, result, branch_bit] : steps_) {
    const double a = registers_[operands[0]];
    const double b = registers_[operands[1]];
    if (node->op == Op::multiply) {
      registers_[result] = a * b;
    } else if (node->op == Op::add) {
      registers_[result] = a + b;
    } else if (node->op == Op::spline) {
      registers_[result] = std::isnan(a) ? a : (*node->spline)(a, get_spline_channel(*node));
    } else if (branch_bit != 0) {
      const bool holds = forced_branches_ ? (*forced_branches_ & branch_bit) != 0 : a != 0;
      if (holds) branches_ |= branch_bit;
      registers_[result] = holds ? b : registers_[operands[2]];
    } else {
      registers_[result] = evaluate_operation(node->op, node->order, a, b, registers_[operands[2]]);
    }
  }
  return registers_[result_];
}

}  // namespace femtobarn::amplitudes
