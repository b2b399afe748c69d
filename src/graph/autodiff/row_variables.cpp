#include "graph/autodiff/row_variables.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <unordered_set>

#include "graph/autodiff/polynomial_identity.hpp"

namespace femtobarn::graph {
namespace {

std::vector<int> merge_variables(const std::vector<int>& a, const std::vector<int>& b) {
  std::vector<int> result;
  std::ranges::set_union(a, b, std::back_inserter(result));
  return result;
}

/// Whether node `id` is a short sum of scalars times rows without derivatives. The derivatives of
/// its terms are those rows, so they need no variables of their own.
bool has_constant_monomials(const Graph& graph, NodeId id) {
  constexpr std::size_t max_visits = 256;
  std::vector nodes{id};
  for (std::size_t k = 0; k < nodes.size(); ++k) {
    const Node& monomial = graph[graph.split_term(nodes[k]).monomial];
    if (monomial.parameters.none()) continue;
    if (monomial.op != Op::add || nodes.size() > max_visits) return false;
    nodes.insert(nodes.end(), {monomial.a, monomial.b});
  }
  return true;
}

}  // namespace

int RowVariables::add_variable(Definition definition) {
  definitions_.push_back(std::move(definition));
  return get_count() - 1;
}

NodeId RowVariables::make_variable(NodeId value, Definition definition) {
  const int variable = add_variable(std::move(definition));
  const NodeId id = graph_.make_variable(value, variable);
  dependences_[id] = {{variable}};
  return id;
}

NodeId RowVariables::make_intermediate(NodeId id) {
  const auto [entry, is_new] = intermediates_.try_emplace(id);
  if (is_new) {
    Definition definition;
    flatten_sum(Graph::one, id, definition.terms);
    entry->second = make_variable(id, std::move(definition));
  }
  return entry->second;
}

const std::vector<int>& RowVariables::collect_operands(NodeId id) {
  std::vector<int> operands;
  std::unordered_set<NodeId> visited;
  for (std::vector pending{id}; !pending.empty();) {
    const NodeId next = pending.back();
    pending.pop_back();
    if (next == no_index || graph_[next].parameters.none() || !visited.insert(next).second)
      continue;
    const Node& node = graph_[next];
    if (node.op == Op::input) operands.push_back(node.order);
    if (graph_.is_gather(next)) {
      std::ranges::copy(graph_.tables[node.index].elements, std::back_inserter(pending));
    } else {
      pending.insert(pending.end(), {node.a, node.b, node.c});
    }
  }
  std::ranges::sort(operands);
  return dependences_.try_emplace(id, Dependence{std::move(operands)}).first->second.variables;
}

NodeId RowVariables::rewrite_node(NodeId id) {
  if (const auto iterator = rewritten_nodes_.find(id); iterator != rewritten_nodes_.end())
    return iterator->second;
  const Node& node = graph_[id];
  NodeId result = id;
  if (node.parameters.none() || !node.is_varying || node.op == Op::integral) {
    collect_operands(id);  // an integrand has other rows, and so is not rewritten
  } else if (graph_.is_gather(id)) {
    result = make_variable(id, {.gather = id});
  } else if (node.op == Op::complex_part) {
    result = rewrite_complex_part(node);
  } else if (node.op == Op::add) {
    const NodeId a = rewrite_node(node.a);
    result = add_rewritten(a, rewrite_node(node.b));
  } else {
    result = rewrite_operation(node);
  }
  return rewritten_nodes_[id] = result;
}

NodeId RowVariables::add_rewritten(NodeId a, NodeId b) {
  Dependence dependence{.is_wide_sum = true};
  if (!dependences_[a].is_wide() && !dependences_[b].is_wide()) {
    const Dependence merged{merge_variables(get_variables(a), get_variables(b))};
    if (!merged.is_wide()) dependence = merged;
  }
  const NodeId id = graph_.add(a, b);
  dependences_.try_emplace(id, std::move(dependence));
  return id;
}

bool RowVariables::has_complex_variable(NodeId id) const {
  return std::ranges::any_of(get_variables(id), [&](int variable) {
    return !is_operand(variable) &&
           !definitions_[variable - operand_count_].complex_value.is_zero();
  });
}

NodeId RowVariables::isolate_terms(NodeId id) {
  const Node& node = graph_[id];
  if (!node.is_varying || node.parameters.none()) return id;
  if (const auto entry = isolated_nodes_.find(id); entry != isolated_nodes_.end())
    return entry->second;
  const auto isolate_operand = [&](NodeId operand) {
    collect_operands(operand);
    return isolate_terms(operand);
  };
  const Term term = graph_.split_term(id);
  NodeId result = no_index;
  if (node.op == Op::add && !has_constant_monomials(graph_, id)) {
    const NodeId a = isolate_operand(node.a);
    result = add_rewritten(a, isolate_operand(node.b));
  } else if (term.scalar != Graph::one && graph_[term.scalar].parameters.none()) {
    NodeId monomial = isolate_operand(term.monomial);
    if (dependences_.at(monomial).is_wide()) monomial = make_intermediate(monomial);
    result = graph_.multiply(term.scalar, monomial);
    dependences_.try_emplace(result, dependences_.at(monomial));
  } else {
    result = make_intermediate(id);
    get_definition(graph_[result].order).is_narrow = true;
  }
  return isolated_nodes_[id] = result;
}

NodeId RowVariables::rewrite_complex_part(const Node& node) {
  const NodeId real = rewrite_node(node.order == 0 ? node.a : node.b);
  const NodeId imag = rewrite_node(node.order == 0 ? node.b : node.a);
  const auto [entry, is_new] = complex_values_.try_emplace({real, imag});
  ComplexNode& value = entry->second;
  if (is_new) {
    const int variable = complex_variables_.emplace_back(get_count());
    const auto make_part = [&](NodeId part) {
      Definition definition;
      flatten_sum(Graph::one, part, definition.terms);
      return make_variable(part, std::move(definition));
    };
    value.real = make_part(real);
    value.imag = make_part(imag);
    get_definition(variable).complex_value = get_definition(variable + 1).complex_value = value;
  }
  return node.order == 0 ? value.real : value.imag;
}

NodeId RowVariables::rewrite_operation(const Node& node) {
  // The condition of a selection and the body of a table stay as they are.
  std::array operands{node.a, node.b, node.c};
  std::vector<NodeId*> rewritten;
  for (std::size_t k = node.op == Op::select ? 1 : 0; k < (node.op == Op::lookup ? 1 : 3); ++k) {
    NodeId& operand = operands.at(k);
    if (operand == no_index) continue;
    operand = rewrite_node(operand);
    if (dependences_[operand].is_wide()) operand = make_intermediate(operand);
    rewritten.push_back(&operand);
  }
  // The time functions of mixing multiply several products of amplitudes. As variables, they have
  // their derivatives summed once instead of once for each product.
  for (std::size_t k = 0; k < 2 && node.op == Op::multiply && graph_.has_waves; ++k) {
    NodeId& factor = operands.at(k);
    const std::vector<int>& variables = get_variables(factor);
    if (variables.empty() || !is_operand(variables.back()) ||
        !has_complex_variable(operands.at(1 - k)))
      continue;
    factor = isolate_terms(factor);
    if (dependences_.at(factor).is_wide()) factor = make_intermediate(factor);
  }
  Dependence dependence;
  do {
    if (dependence.is_wide()) {
      NodeId* const widest = std::ranges::max(
          rewritten, {}, [&](const NodeId* operand) { return get_variables(*operand).size(); });
      *widest = make_intermediate(*widest);
    }
    dependence = {};
    for (const NodeId* const operand : rewritten)
      dependence.variables = merge_variables(dependence.variables, get_variables(*operand));
  } while (dependence.is_wide());

  const auto [a, b, c] = operands;
  NodeId id = no_index;
  if (node.op == Op::lookup) {
    if (b != no_index)
      dependence.variables = merge_variables(dependence.variables, collect_operands(b));
    id = graph_.make_lookup(node.index, a, b, node.order);
  } else {
    id = node.op == Op::multiply ? graph_.multiply(a, b)
                                 : graph_.apply_operation(node.op, a, b, c, node.order);
  }
  for (const int variable : dependence.variables) {
    if (node.op == Op::select && !is_operand(variable))
      get_definition(variable).is_conditional = true;
  }
  dependences_.try_emplace(id, std::move(dependence));
  return id;
}

// A sum may use a partial sum several times, so the multiplicities are propagated in reverse order.
void RowVariables::flatten_sum(NodeId weight, NodeId id, std::vector<RowTerm>& terms) {
  std::map<NodeId, double> multiplicities{{id, 1}};
  while (!multiplicities.empty()) {
    const auto [addend, multiplicity] = *multiplicities.rbegin();
    multiplicities.erase(addend);
    if (const Dependence& dependence = dependences_.at(addend); dependence.is_wide_sum) {
      multiplicities[graph_[addend].a] += multiplicity;
      multiplicities[graph_[addend].b] += multiplicity;
    } else if (!dependence.variables.empty()) {
      terms.push_back({graph_.multiply(graph_.make_constant(multiplicity), weight), addend});
    }
  }
}

void RowVariables::expand_term(RowTerm term, std::vector<RowTerm>& terms) {
  if (graph_[term.value].op == Op::log) {
    expand_logarithm(term.weight, graph_[term.value].a, terms);
  } else {
    flatten_sum(term.weight, rewrite_node(term.value), terms);
  }
}

/// The logarithm of a product splits into a sum, so that independent factors get no cross terms.
void RowVariables::expand_logarithm(NodeId weight, NodeId argument, std::vector<RowTerm>& terms) {
  const Node& node = graph_[argument];
  if (node.parameters.none()) return;
  if (node.op == Op::multiply) {
    expand_logarithm(weight, node.a, terms);
    expand_logarithm(weight, node.b, terms);
  } else if (node.op == Op::reciprocal) {
    expand_logarithm(graph_.negate(weight), node.a, terms);
  } else if (node.op == Op::exp) {
    expand_term({weight, node.a}, terms);
  } else {
    NodeId id = rewrite_node(argument);
    const std::vector<int> variables = get_variables(id);
    std::optional<int> logarithm_variable;
    if (variables.size() == 2 && std::ranges::count(complex_variables_, variables[0]) > 0 &&
        PolynomialIdentity(graph_).are_equal(
            id, make_norm(get_definition(variables[0]).complex_value))) {
      logarithm_variable = variables[0];
    } else if (dependences_[id].is_wide() || has_complex_variable(id)) {
      if (graph_.has_waves) logarithm_variable = get_count();
      // The variable is relative to the argument, the square of whose reciprocal could overflow.
      const NodeId scale = graph_.apply_operation(Op::reciprocal, id);
      Definition definition;
      flatten_sum(scale, id, definition.terms);
      id = make_variable(graph_.multiply(scale, id), std::move(definition));
    }
    const NodeId logarithm = graph_.apply_operation(Op::log, id);
    dependences_.try_emplace(logarithm, dependences_[id]);
    if (logarithm_variable) logarithm_variables_.emplace(logarithm, *logarithm_variable);
    terms.push_back({weight, logarithm});
  }
}

}  // namespace femtobarn::graph
