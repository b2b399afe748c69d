#include "graph/autodiff/forward.hpp"

#include <algorithm>
#include <numbers>

#include "core/error_message.hpp"

namespace femtobarn::graph {
namespace {

// Inside a function, the terms of a derivative multiply each other in the second derivative. Beyond
// this number of terms, it is cheaper to sum them for each row first.
constexpr std::size_t max_inner_terms = 2;

// This limit keeps deeply nested products from doubling their terms at each level.
constexpr std::size_t max_product_terms = 64;

}  // namespace

NodeId Derivatives::sum_terms(const Terms& terms) {
  std::vector<NodeId> products;
  products.reserve(terms.size());
  for (const Term& term : terms) products.push_back(graph_.multiply(term.scalar, term.monomial));
  return graph_.add(products);
}

void Derivatives::add_terms(Terms& destination, const Terms& terms, NodeId factor) {
  const Term factor_term = graph_.split_term(factor);
  for (const Term& term : terms) {
    const NodeId scalar = graph_.multiply(factor_term.scalar, term.scalar);
    if (scalar == Graph::zero) continue;
    const NodeId monomial = graph_.multiply(factor_term.monomial, term.monomial);
    if (const auto like_term = std::ranges::find(destination, monomial, &Term::monomial);
        like_term != destination.end()) {
      like_term->scalar = graph_.add(like_term->scalar, scalar);
    } else {
      destination.push_back({scalar, monomial});
    }
  }
}

void Derivatives::apply_chain_rule(Terms& destination, NodeId factor, NodeId inner, int parameter) {
  const Terms& inner_terms = get_terms(inner, parameter);
  if (inner_terms.size() <= max_inner_terms) {
    add_terms(destination, inner_terms, factor);
  } else {
    add_terms(destination, {graph_.split_term(sum_terms(inner_terms))}, factor);
  }
}

const Derivatives::Terms& Derivatives::get_terms(NodeId id, int parameter) {
  if (!graph_[id].may_depend_on(parameter)) return no_terms_;
  const std::uint64_t key = static_cast<std::uint64_t>(id) << 32 | static_cast<unsigned>(parameter);
  if (const auto iterator = cache_.find(key); iterator != cache_.end()) return iterator->second;
  Terms result = compute_terms(id, parameter);
  return cache_[key] = std::move(result);
}

/// Returns the derivative of a function of one argument with respect to that argument.
NodeId Derivatives::differentiate_unary(NodeId id) {
  const NodeId a = graph_[id].a;
  const auto make_reciprocal = [&](NodeId x) { return graph_.apply_operation(Op::reciprocal, x); };
  const auto make_one_plus_square = [&] { return graph_.add(Graph::one, graph_.multiply(a, a)); };
  const auto make_asin_derivative = [&] {  // (1 - a)(1 + a) does not cancel near |a| = 1
    const NodeId radicand =
        graph_.multiply(graph_.add(Graph::one, graph_.negate(a)), graph_.add(Graph::one, a));
    return make_reciprocal(graph_.apply_operation(Op::sqrt, radicand));
  };
  const auto make_erf_derivative = [&](double sign) {
    const NodeId gaussian = graph_.apply_operation(Op::exp, graph_.negate(graph_.multiply(a, a)));
    return graph_.multiply(graph_.make_constant(sign * 2 * std::numbers::inv_sqrtpi), gaussian);
  };
  switch (graph_[id].op) {
    case Op::sqrt:  // where max(u, 0) has made the root 0, its derivative is 0, not NaN
      return graph_.multiply(
          graph_.make_constant(0.5),
          graph_.apply_operation(Op::select, id, make_reciprocal(id), Graph::zero));
    case Op::exp:
      return id;
    case Op::expm1:
      return graph_.apply_operation(Op::exp, a);
    case Op::log1p:
      return make_reciprocal(graph_.add(Graph::one, a));
    case Op::sin:
      return graph_.apply_operation(Op::cos, a);
    case Op::cos:
      return graph_.negate(graph_.apply_operation(Op::sin, a));
    case Op::floor:
      return Graph::zero;
    case Op::asin:
      return make_asin_derivative();
    case Op::acos:
      return graph_.negate(make_asin_derivative());
    case Op::lgamma:
      return graph_.apply_operation(Op::digamma, a);
    case Op::digamma:
      return graph_.apply_operation(Op::trigamma, a);
    case Op::atan:
      return make_reciprocal(make_one_plus_square());
    case Op::asinh:
      return make_reciprocal(graph_.apply_operation(Op::sqrt, make_one_plus_square()));
    case Op::erf:
      return make_erf_derivative(1);
    case Op::erfc:
      return make_erf_derivative(-1);
    case Op::exprel:
      return graph_.apply_operation(Op::exprel1, a);
    case Op::exprel1:
      return graph_.apply_operation(Op::exprel2, a);
    default:
      throw_error<Error>("operation ", static_cast<int>(graph_[id].op), " has no derivative");
  }
}

Derivatives::Terms Derivatives::differentiate_product(NodeId id, int parameter) {
  const Node& node = graph_[id];
  Terms result;
  add_terms(result, get_terms(node.b, parameter), node.a);
  if (score_monomials_.contains(id)) {
    // By the quotient rule, a likelihood's Hessian consists of products of its gradient's
    // monomials.
    add_terms(result, get_terms(graph_.apply_operation(Op::log, graph_[node.a].a), parameter),
              graph_.negate(id));
  } else {
    for (const Term& term : get_terms(node.a, parameter)) {  // keeps the order of the factors
      add_terms(result, {graph_.split_term(node.b)}, graph_.multiply(term.scalar, term.monomial));
    }
  }
  return result.size() > max_product_terms ? Terms{graph_.split_term(sum_terms(result))} : result;
}

/// The logarithm of a product splits into a sum, so that independent factors get no cross terms.
Derivatives::Terms Derivatives::differentiate_logarithm(NodeId argument, int parameter) {
  const Node& node = graph_[argument];
  const auto get_log_terms = [&](NodeId id) -> const Terms& {
    return get_terms(graph_.apply_operation(Op::log, id), parameter);
  };
  Terms result;
  if (node.op == Op::multiply) {
    add_terms(result, get_log_terms(node.a), Graph::one);
    add_terms(result, get_log_terms(node.b), Graph::one);
  } else if (node.op == Op::reciprocal) {
    add_terms(result, get_log_terms(node.a), graph_.make_constant(-1));
  } else if (node.op == Op::exp) {
    result = get_terms(node.a, parameter);
  } else {
    const NodeId inverse = graph_.apply_operation(Op::reciprocal, argument);
    apply_chain_rule(result, inverse, argument, parameter);
    for (const Term& term : result) {
      if (graph_.is_product(term.monomial) && graph_[term.monomial].a == inverse)
        score_monomials_.insert(term.monomial);
    }
  }
  return result;
}

/// Each term is selected rather than multiplied by 0, since the unused branch may be NaN.
Derivatives::Terms Derivatives::differentiate_selection(const Node& node, int parameter) {
  Terms result;
  for (const bool is_true_branch : {true, false}) {
    const auto select_branch = [&](NodeId id) {
      return graph_.apply_operation(Op::select, node.a, is_true_branch ? id : Graph::zero,
                                    is_true_branch ? Graph::zero : id);
    };
    for (Term term : get_terms(is_true_branch ? node.b : node.c, parameter)) {
      if (!graph_.is_varying(node.a)) term.scalar = select_branch(term.scalar);
      if (graph_.is_varying(node.a) || term.monomial != Graph::one)
        term.monomial = select_branch(term.monomial);
      add_terms(result, {term}, Graph::one);
    }
  }
  return result;
}

/// The derivative is a gather from the elements' derivatives. Since the index is clamped, one zero
/// at each end of that array stands for all beyond it.
Derivatives::Terms Derivatives::differentiate_gather(const Node& node, int parameter) {
  const Table& array = graph_.tables[node.index];
  std::vector<NodeId> derivatives;
  derivatives.reserve(array.elements.size());
  for (const NodeId element : array.elements) derivatives.push_back((*this)(element, parameter));
  const auto is_nonzero = [](NodeId id) { return id != Graph::zero; };
  auto first = std::ranges::find_if(derivatives, is_nonzero);
  if (first == derivatives.end()) return {};
  auto end = std::find_if(derivatives.rbegin(), derivatives.rend(), is_nonzero).base();
  if (first != derivatives.begin()) --first;
  if (end != derivatives.end()) ++end;
  const int first_index = array.first_index + static_cast<int>(first - derivatives.begin());
  return {graph_.split_term(graph_.make_gather(node.a, {first, end}, first_index))};
}

Derivatives::Terms Derivatives::compute_terms(NodeId id, int parameter) {
  const Node& node = graph_[id];
  Terms result;
  switch (node.op) {
    case Op::input:
    case Op::variable:
      return node.order == parameter ? Terms{{Graph::one, Graph::one}} : Terms();
    case Op::opaque:
    case Op::complex_part:
      return get_terms(node.a, parameter);
    case Op::add:
      result = get_terms(node.a, parameter);
      add_terms(result, get_terms(node.b, parameter), Graph::one);
      return result;
    case Op::multiply:
      return differentiate_product(id, parameter);
    case Op::select:
      return differentiate_selection(node, parameter);
    case Op::log:
      return differentiate_logarithm(node.a, parameter);
    case Op::reciprocal: {
      Terms relative_terms;  // the square of a reciprocal could overflow
      apply_chain_rule(relative_terms, id, node.a, parameter);
      add_terms(result, relative_terms, graph_.negate(id));
      return result;
    }
    case Op::faddeeva: {
      // The function is analytic: its derivative in y is i times its derivative in x.
      const int next_order = node.order + 2;
      const NodeId y_derivative =
          graph_.apply_operation(Op::faddeeva, node.a, node.b, no_index, next_order ^ 1);
      apply_chain_rule(result,
                       graph_.apply_operation(Op::faddeeva, node.a, node.b, no_index, next_order),
                       node.a, parameter);
      apply_chain_rule(result, next_order % 2 == 0 ? graph_.negate(y_derivative) : y_derivative,
                       node.b, parameter);
      return result;
    }
    case Op::scaled_erfc: {
      const NodeId gaussian = graph_.apply_operation(
          Op::exp, graph_.add(node.b, graph_.negate(graph_.multiply(node.a, node.a))));
      apply_chain_rule(
          result, graph_.multiply(graph_.make_constant(-2 * std::numbers::inv_sqrtpi), gaussian),
          node.a, parameter);
      apply_chain_rule(result, id, node.b, parameter);
      return result;
    }
    case Op::lookup:
      if (graph_.is_gather(id)) return differentiate_gather(node, parameter);
      apply_chain_rule(result, graph_.make_lookup(node.index, node.a, node.b, node.order + 1),
                       node.a, parameter);
      if (node.b != no_index) {
        const NodeId channel =
            graph_.make_lookup(node.index, node.a, (*this)(node.b, parameter), node.order);
        add_terms(result, {graph_.split_term(channel)}, Graph::one);
      }
      return result;
    case Op::integral:
    case Op::sum:
    case Op::point_sum:
      for (const Term& term : get_terms(node.a, parameter)) {
        const NodeId reduction =
            node.op == Op::sum ? graph_.make_sum(node.index, term.monomial, node.b)
            : node.op == Op::integral
                ? graph_.make_integral(node.index, term.monomial)
                : graph_.make_point_sum(graph_.point_passes[node.index], term.monomial);
        add_terms(result, {graph_.split_term(reduction)}, term.scalar);
      }
      return result;
    default:
      apply_chain_rule(result, differentiate_unary(id), node.a, parameter);
      return result;
  }
}

}  // namespace femtobarn::graph
