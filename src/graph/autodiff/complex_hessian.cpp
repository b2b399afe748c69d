#include "graph/autodiff/complex_hessian.hpp"

#include <algorithm>
#include <set>

namespace femtobarn::graph {

void ComplexHessian::add_variable(int variable, const Gradient& real, const Gradient& imag,
                                  NodeId condition) {
  std::map<int, ComplexNode> derivatives;
  for (const auto& [operand, derivative] : real) derivatives[operand].real = derivative;
  for (const auto& [operand, derivative] : imag) derivatives[operand].imag = derivative;
  std::multimap<std::pair<std::uint64_t, std::uint64_t>, int> operands;  // by derivative
  for (const auto& [operand, z] : derivatives) {
    operands.emplace(
        std::pair(identity_.get_fingerprint(z.real), identity_.get_fingerprint(z.imag)), operand);
  }
  Columns& columns = columns_[variable];
  std::set<int> paired_operands;
  for (const auto& [operand, z] : derivatives) {
    const auto [first, end] = operands.equal_range(
        {identity_.get_negated_fingerprint(z.imag), identity_.get_fingerprint(z.real)});
    const auto partner = std::find_if(first, end, [&](const auto& candidate) {
      return candidate.second != operand && !paired_operands.contains(candidate.second);
    });
    if (partner == end || paired_operands.contains(operand)) continue;
    paired_operands.insert({operand, partner->second});
    columns.push_back({z, operand, partner->second});
  }
  for (const auto& [operand, z] : derivatives) {
    if (!paired_operands.contains(operand)) columns.push_back({z, operand});
  }
  for (Column& column : columns) extract_scale(column);
  if (condition == Graph::one) return;
  for (Column& column : columns) {
    for (NodeId* const part : {&column.value.real, &column.value.imag})
      *part = graph_.apply_operation(Op::select, condition, *part, Graph::zero);
  }
}

void ComplexHessian::extract_scale(Column& column) const {
  ComplexNode& z = column.value;
  const Term real = graph_.split_term(z.real);
  const Term imag = graph_.split_term(z.imag);
  if (z.real != Graph::zero && z.imag != Graph::zero && real.scalar != imag.scalar) return;
  column.scale = z.real == Graph::zero ? imag.scalar : real.scalar;
  if (z.real != Graph::zero) z.real = real.monomial;
  if (z.imag != Graph::zero) z.imag = imag.monomial;
}

// With u = z / A, log|A|^2 = 2 Re log A has the gradient 2 Re u and the half Hessian -Re(u u').
ComplexHessian::Gradient ComplexHessian::add_logarithm(int variable, ComplexNode value,
                                                       NodeId weight) {
  const NodeId real_square = graph_.multiply(value.real, value.real);
  const NodeId scale = graph_.apply_operation(
      Op::reciprocal, graph_.add(real_square, graph_.multiply(value.imag, value.imag)));
  const auto make_part = [&](NodeId part) {
    return graph_.apply_operation(Op::opaque, graph_.multiply(part, scale));
  };
  Columns ratios;
  add_columns(ratios, {make_part(value.real), make_part(graph_.negate(value.imag))},
              columns_.at(variable));
  add_product(graph_.negate(weight), ratios, ratios, false);
  Gradient gradient;
  for (const auto& [u, real_operand, imaginary_operand, column_scale] : ratios) {
    const NodeId factor =
        graph_.multiply(graph_.multiply(graph_.make_constant(2), column_scale), weight);
    gradient[real_operand] = graph_.multiply(factor, u.real);
    if (imaginary_operand != no_index)
      gradient[imaginary_operand] = graph_.multiply(graph_.negate(factor), u.imag);
  }
  return gradient;
}

void ComplexHessian::add_cross_element(int part, int operand, NodeId element) {
  const bool is_real = columns_.contains(part);
  ComplexNode& total = cross_elements_[is_real ? part : part - 1][operand];
  NodeId& target = is_real ? total.real : total.imag;
  target = graph_.add(target, element);
}

std::optional<ComplexNode> ComplexHessian::extract_block(Elements& elements, int first,
                                                         int second) {
  const auto get_element = [&](int i, int j) {
    const auto entry = elements.find({first + i, second + j});
    return entry == elements.end() ? Graph::zero : graph_.add(entry->second);
  };
  ComplexNode factor{get_element(0, 0), get_element(1, 0)};
  if (!identity_.are_equal(factor.real, get_element(1, 1)) ||
      !identity_.are_opposite(factor.imag, get_element(0, 1)))
    return {};
  for (int k = 0; k < 4; ++k) elements.erase({first + k / 2, second + k % 2});
  for (NodeId* const part : {&factor.real, &factor.imag}) {
    if (identity_.are_equal(*part, Graph::zero)) *part = Graph::zero;
  }
  return factor.is_zero() ? std::nullopt : std::optional(factor);
}

void ComplexHessian::add_columns(Columns& total, ComplexNode factor, const Columns& columns) {
  for (const Column& column : columns) {
    const ComplexNode product = graph_.multiply_complex(factor, column.value);
    const auto match = std::ranges::find_if(total, [&](const Column& other) {
      return other.real_operand == column.real_operand &&
             other.imaginary_operand == column.imaginary_operand;
    });
    if (match == total.end()) {
      total.push_back({product, column.real_operand, column.imaginary_operand, column.scale});
    } else {
      const auto combine_parts = [&](NodeId previous, NodeId addend) {
        const NodeId first = graph_.multiply(match->scale, previous);
        return graph_.add(first, graph_.multiply(column.scale, addend));
      };
      match->value = {combine_parts(match->value.real, product.real),
                      combine_parts(match->value.imag, product.imag)};
      match->scale = Graph::one;
    }
  }
}

void ComplexHessian::build_products(Elements& elements) {
  for (const auto& [variable, columns] : columns_) {
    // Variables with common operands, such as the amplitudes of a meson and of its antiparticle,
    // share one product.
    Columns combination;
    for (auto other = columns_.begin(); other->first < variable; ++other) {
      const std::optional<ComplexNode> factor = extract_block(elements, variable, other->first);
      if (!factor) continue;
      const bool has_common_operand =
          std::ranges::find_first_of(columns, other->second, {}, &Column::real_operand,
                                     &Column::real_operand) != columns.end();
      if (has_common_operand || factor->imag != Graph::zero) {
        add_columns(combination, *factor, other->second);
      } else {
        add_product(factor->real, columns, other->second, true);
      }
    }
    if (const std::optional<ComplexNode> factor = extract_block(elements, variable, variable)) {
      combination.empty() ? add_product(factor->real, columns, columns, true)
                          : add_columns(combination, *factor, columns);
    }
    for (const auto& [operand, element] : cross_elements_[variable])
      combination.push_back({element, operand});
    add_product(Graph::one, columns, combination, true);
  }
}

void ComplexHessian::add_product(NodeId weight, const Columns& left, const Columns& right,
                                 bool is_conjugated) {
  // Without imaginary operands, as in a polar spline, the real and the imaginary part of dA share
  // no factor, and two products have half the elements of one.
  const auto is_mostly_unpaired = [](const Columns& columns) {
    return 4 * std::ranges::count(columns, no_index, &Column::imaginary_operand) >
           3 * std::ssize(columns);
  };
  const bool is_split = is_mostly_unpaired(left) && is_mostly_unpaired(right);
  /// The real or the imaginary part of dA: a sum of factors times scaled operands.
  struct Part {
    std::vector<NodeId> factors;
    std::vector<Subroutine::ScaledOperand> operands;
  };
  const auto make_part = [&](const Columns& columns, bool is_real) {
    Part part;
    const auto append_factor = [&](NodeId factor, int operand, NodeId scale) {
      if (factor == Graph::zero || (is_split && operand == no_index)) return;
      part.factors.push_back(factor);
      part.operands.push_back(builder_.scale_operand(operand, scale));
    };
    for (const auto& [z, x, y, scale] : columns) {
      append_factor(z.real, is_real ? x : y, scale);
      append_factor(z.imag, is_real ? y : x, is_real ? graph_.negate(scale) : scale);
    }
    return part;
  };
  Subroutine::ProductOperands product{};
  for (const bool is_real : {true, false}) {
    const Part left_part = make_part(left, is_real);
    const Part right_part = make_part(right, is_real);
    if (left_part.factors.empty() || right_part.factors.empty()) continue;
    if (is_real || is_split)
      product =
          builder_.add_product(weight, left_part.factors, right_part.factors, &left == &right);
    builder_.product_operands.push_back({product.product,
                                         is_real || is_conjugated ? product.scale : -product.scale,
                                         left_part.operands, right_part.operands});
  }
}

}  // namespace femtobarn::graph
