// The lowering of sums over point sets, and of quadratic forms in the overlaps of waves.

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "graph/expression/dependence.hpp"
#include "graph/ir/lowering.hpp"

namespace femtobarn::graph {
namespace {

/// Constants are identified by their values, and other expressions by their nodes.
void append_identity(const Expr& expr, ResultCache::Key& key) {
  key.words.push_back(is_constant(expr) ? 0 : 1);
  key.words.push_back(is_constant(expr) ? std::bit_cast<std::uint64_t>(expr.value())
                                        : std::bit_cast<std::uintptr_t>(&expr.node()));
  if (!is_constant(expr)) key.objects.emplace_back(expr.shared_node());
}

}  // namespace

// The columns of the points take the place of those of the data, so the nodes that vary by row have
// separate bindings for each point set.
NodeId Lowering::lower_point_sum(const ExprNode& node) {
  const Points& points = node.points;
  const std::vector<Expr> outer_columns = std::exchange(columns_, points->get_variables());
  const int outer_next_column = std::exchange(next_column_, static_cast<int>(columns_.size()));
  const int outer_integral_depth = std::exchange(integral_depth_, 0);
  Bindings outer_bindings =
      std::exchange(row_bindings_, std::exchange(point_bindings_[points], {}));
  const NodeId summand = (*this)(node.operands[0]);
  point_bindings_[points] = std::exchange(row_bindings_, std::move(outer_bindings));
  integral_depth_ = outer_integral_depth;
  next_column_ = outer_next_column;
  columns_ = outer_columns;
  return graph_.make_point_sum({points, node.point_sum_depth}, summand);
}

bool Lowering::has_only_fixed_parameters(const Expr& expr) {
  const ExprNode& node = expr.node();
  if (!node.has_parameters) return true;
  if (node.op == Op::parameter)
    return node.variable->fixed && graph_[(*this)(expr)].parameters.none();
  if (const auto iterator = fixed_nodes_.find(&node); iterator != fixed_nodes_.end())
    return iterator->second;
  const bool result = std::ranges::all_of(
      node.operands, [&](const Expr& operand) { return has_only_fixed_parameters(operand); });
  return fixed_nodes_[&node] = result;
}

const OverlapInputs& Lowering::add_overlap_inputs(const OverlapSum& sum, const Points& points,
                                                  std::span<const int> wave_indices) {
  OverlapInputs matrix{points, {}, sum.efficiency, {{wave_indices.size()}}};
  std::vector<Expr> expressions{sum.efficiency};
  for (const std::vector<ComplexExpr>& component : sum.waves) {
    std::vector<ComplexExpr>& waves = matrix.waves.emplace_back();
    for (const int k : wave_indices) {
      waves.push_back(component[k]);
      expressions.insert(expressions.end(), {component[k].real(), component[k].imag()});
    }
  }
  for (const Expr& expr : expressions) append_identity(expr, matrix.key);
  for (const OverlapInputs& existing : overlap_inputs_) {
    if (existing.points == points && existing.key.words == matrix.key.words) return existing;
  }
  collect_variables(expressions, matrix.parameters);
  for (const Parameter& parameter : matrix.parameters)
    matrix.parameter_inputs.push_back(graph_[(*this)(parameter)].index);
  matrix.first_input = static_cast<int>(inputs_.size());
  inputs_.resize(matrix.get_input(matrix.count_waves(), 0), std::nan(""));
  return overlap_inputs_.emplace_back(std::move(matrix));
}

// The Hermitian form is twice the real part of the sum over the lower triangle, whose diagonal is
// halved.
NodeId Lowering::lower_quadratic_form(const OverlapSum& sum, const OverlapInputs& matrix,
                                      std::span<const int> wave_indices) {
  const auto lower_coefficients = [&](const std::vector<ComplexExpr>& coefficients) {
    const auto lower_part = [&](const Expr& part) {
      return is_zero(part) ? Graph::zero : graph_.apply_operation(Op::opaque, (*this)(part));
    };
    std::vector<std::pair<int, ComplexNode>> nodes;
    for (int a = 0; const int k : wave_indices) {
      const ComplexNode z{lower_part(coefficients[k].real()), lower_part(coefficients[k].imag())};
      if (!z.is_zero()) nodes.emplace_back(a, z);
      ++a;
    }
    return nodes;
  };
  const bool is_hermitian = sum.part == OverlapSum::Part::hermitian;
  const auto right = lower_coefficients(sum.right);
  std::vector<NodeId> terms;
  for (const auto& [a, left_value] : lower_coefficients(sum.left)) {
    std::vector<NodeId> real_terms;
    std::vector<NodeId> imaginary_terms;
    for (const auto& [b, value] : right) {
      if (is_hermitian && b > a) break;
      const int input = matrix.get_input(std::max(a, b), std::min(a, b));
      ComplexNode element{graph_.make_input(input, no_index), Graph::zero};
      if (a != b) element.imag = graph_.make_input(input + 1, no_index);
      if (b > a) element.imag = graph_.negate(element.imag);
      if (is_hermitian && a == b)
        element.real = graph_.multiply(graph_.make_constant(0.5), element.real);
      const ComplexNode product = graph_.multiply_complex(element, value);
      real_terms.push_back(product.real);
      imaginary_terms.push_back(product.imag);
    }
    const ComplexNode product =
        graph_.multiply_complex({left_value.real, graph_.negate(left_value.imag)},
                                {graph_.add(real_terms), graph_.add(imaginary_terms)});
    terms.push_back(sum.part == OverlapSum::Part::imaginary ? product.imag : product.real);
  }
  return graph_.multiply(graph_.make_constant(is_hermitian ? 2 : 1), graph_.add(terms));
}

NodeId Lowering::lower_overlap_sum(const ExprNode& node) {
  const OverlapSum sum(node);
  retained_expressions_.insert(retained_expressions_.end(), node.operands.begin(),
                               node.operands.end());
  std::vector<bool> is_fixed(sum.left.size());
  std::vector<int> fixed_indices;
  for (int k = 0; k < std::ssize(is_fixed) && uses_overlap_inputs_; ++k) {
    is_fixed[k] = has_only_fixed_parameters(sum.efficiency) &&
                  std::ranges::all_of(sum.waves, [&](const std::vector<ComplexExpr>& component) {
                    return has_only_fixed_parameters(component[k].real()) &&
                           has_only_fixed_parameters(component[k].imag());
                  });
    if (is_fixed[k]) fixed_indices.push_back(k);
  }
  NodeId total = Graph::zero;
  if (!fixed_indices.empty()) {
    // The coefficients may contain further overlap sums, which extend `overlap_inputs_`.
    const OverlapInputs matrix = add_overlap_inputs(sum, node.points, fixed_indices);
    total = lower_quadratic_form(sum, matrix, fixed_indices);
  }
  const Expr remainder = sum_over_points(sum.build_integrand(is_fixed), node.points);
  return is_zero(remainder) ? total : graph_.add(total, (*this)(remainder));
}

}  // namespace femtobarn::graph
