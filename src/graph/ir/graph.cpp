#include "graph/ir/graph.hpp"

#include <algorithm>
#include <bit>
#include <new>
#include <set>
#include <unordered_set>

#include "core/error_message.hpp"
#include "core/hash.hpp"
#include "femtobarn/core/interrupt.hpp"

namespace femtobarn::graph {
namespace {

constexpr std::size_t max_nodes = 4'000'000;
constexpr int max_graph_depth = 10'000;  // the graph is traversed recursively

// Key prefixes that differ from those of all operations.
constexpr std::uint64_t constant_key = ~std::uint64_t{0};
constexpr std::uint64_t product_key = constant_key - 1;

std::uint64_t pack_integers(int high, int low) {
  return std::uint64_t{static_cast<std::uint32_t>(high)} << 32 | static_cast<std::uint32_t>(low);
}

}  // namespace

Graph::Graph() {
  make_constant(0);
  make_constant(1);
}

bool Graph::is_product(NodeId id) const {
  return nodes_[id].op == Op::multiply && is_varying(nodes_[id].a);
}

bool Graph::is_gather(NodeId id) const {
  return nodes_[id].op == Op::lookup && !tables[nodes_[id].index].elements.empty();
}

std::vector<int> Graph::list_columns(std::span<const NodeId> roots) const {
  std::set<int> columns;
  std::unordered_set<NodeId> visited;
  for (std::vector pending(roots.begin(), roots.end()); !pending.empty();) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (id == no_index || !is_varying(id) || !visited.insert(id).second) continue;
    const Node& node = nodes_[id];
    if (node.op == Op::column) {
      columns.insert(node.index);
    } else if (node.op == Op::integral) {
      const std::vector<int>& outer_columns = integrals[node.index].outer_columns;
      columns.insert(outer_columns.begin(), outer_columns.end());
    } else {
      pending.insert(pending.end(), {node.a, node.op == Op::lookup ? no_index : node.b, node.c});
    }
  }
  return {columns.begin(), columns.end()};
}

Term Graph::split_term(NodeId id) const {
  const Node& node = nodes_[id];
  if (!is_varying(id)) return {id, one};
  return node.op == Op::multiply && !is_varying(node.a) ? Term{node.a, node.b} : Term{one, id};
}

std::pair<NodeId, bool> Graph::find_or_add_node(const Key& key, Op op, NodeId a, NodeId b,
                                                NodeId c) {
  if (const std::optional<NodeId> id = node_ids_.find_key(key)) return {*id, false};
  // All checks come before the insertion, so an exception leaves the graph unchanged.
  if (size() % 256 == 0) InterruptScope::poll();
  const auto serial_number = static_cast<std::uint64_t>(size()) + 1;
  Node node{.op = op,
            .a = a,
            .b = b,
            .c = c,
            .signature = {mix_bits(serial_number), mix_bits(~serial_number)}};
  for (const NodeId operand : {a, b, c}) {
    if (operand == no_index) continue;
    node.is_varying |= nodes_[operand].is_varying;
    node.parameters |= nodes_[operand].parameters;
    node.depth = std::max(node.depth, nodes_[operand].depth + 1);
  }
  if (nodes_.size() >= max_nodes || node.depth > max_graph_depth) {
    throw_error("the model and its derivatives need more than ", max_nodes,
                " operations, or a nesting depth above ", max_graph_depth, "; fix some parameters");
  }
  nodes_.push_back(node);
  try {
    node_ids_.append_key(key);
  } catch (const std::bad_alloc&) {
    nodes_.pop_back();  // the numbers of the keys must remain those of the nodes
    throw;
  }
  return {size() - 1, true};
}

NodeId Graph::intern_node(Op op, NodeId a, NodeId b, NodeId c, int order, int index) {
  const Key key{pack_integers(static_cast<int>(op), order), pack_integers(index, a),
                pack_integers(b, c)};
  const NodeId id = find_or_add_node(key, op, a, b, c).first;
  nodes_[id].order = order;
  nodes_[id].index = index;
  return id;
}

NodeId Graph::make_constant(double value) {
  const Key key{constant_key, std::bit_cast<std::uint64_t>(value), 0};
  const NodeId id = find_or_add_node(key, Op::constant, no_index, no_index, no_index).first;
  nodes_[id].value = value;
  return id;
}

NodeId Graph::make_input(int index, int parameter) {
  const NodeId id = intern_node(Op::input, no_index, no_index, no_index, parameter, index);
  if (parameter != no_index) nodes_[id].parameters.set(parameter % ParameterFilter().size());
  return id;
}

NodeId Graph::make_column(int index) {
  const NodeId id = intern_node(Op::column, no_index, no_index, no_index, 0, index);
  nodes_[id].is_varying = true;
  column_count = std::max(column_count, index + 1);
  return id;
}

NodeId Graph::make_variable(NodeId value, int parameter) {
  const NodeId id = intern_node(Op::variable, value, no_index, no_index, parameter);
  nodes_[id].parameters = ParameterFilter().set(parameter % ParameterFilter().size());
  return id;
}

NodeId Graph::add(NodeId a, NodeId b) {
  if (a == zero || b == zero) return a == zero ? b : a;
  if (nodes_[a].op == Op::constant && nodes_[b].op == Op::constant) {
    return make_constant(nodes_[a].value + nodes_[b].value);
  }
  return intern_node(Op::add, std::min(a, b), std::max(a, b));
}

NodeId Graph::add(std::span<const NodeId> terms) {
  constexpr std::size_t max_chain_length = 32;
  if (terms.size() > max_chain_length) {
    const NodeId first = add(terms.first(terms.size() / 2));
    return add(first, add(terms.subspan(terms.size() / 2)));
  }
  NodeId result = zero;
  for (const NodeId term : terms) result = add(result, term);
  return result;
}

NodeId Graph::multiply_monomials(NodeId a, NodeId b) {
  if (a == one || b == one) return a == one ? b : a;
  const std::array signature{nodes_[a].signature[0] + nodes_[b].signature[0],
                             nodes_[a].signature[1] + nodes_[b].signature[1]};
  const NodeId id =
      find_or_add_node({product_key, signature[0], signature[1]}, Op::multiply, a, b, no_index)
          .first;
  nodes_[id].signature = signature;
  return id;
}

NodeId Graph::multiply(NodeId a, NodeId b) {
  if (a == zero || b == zero) return zero;
  if (a == one || b == one) return a == one ? b : a;
  if (is_varying(a) || is_varying(b)) {
    const Term left = split_term(a);
    const Term right = split_term(b);
    const NodeId scalar = multiply(left.scalar, right.scalar);
    const NodeId monomial = multiply_monomials(left.monomial, right.monomial);
    return scalar == one ? monomial : intern_node(Op::multiply, scalar, monomial);
  }
  if (nodes_[a].op == Op::constant && nodes_[b].op == Op::constant) {
    return make_constant(nodes_[a].value * nodes_[b].value);
  }
  return intern_node(Op::multiply, std::min(a, b), std::max(a, b));
}

ComplexNode Graph::multiply_complex(ComplexNode a, ComplexNode b) {
  const NodeId real_product = multiply(a.real, b.real);
  const NodeId real = add(real_product, multiply(a.imag, negate(b.imag)));
  const NodeId mixed_product = multiply(a.real, b.imag);
  return {real, add(mixed_product, multiply(a.imag, b.real))};
}

NodeId Graph::apply_operation(Op op, NodeId a, NodeId b, NodeId c, int order) {
  if (op == Op::select && b == c) return b;
  if (op == Op::stop_gradient && nodes_[a].parameters.none()) return a;
  if (op == Op::opaque && nodes_[a].op == Op::constant) return a;
  if (op == Op::opaque && !is_varying(a) && nodes_[a].op == Op::multiply) {
    // Constant multiples of a coefficient, as in conjugate amplitudes, share one operand.
    const auto [constant, variable] = nodes_[nodes_[a].a].parameters.none()
                                          ? std::pair(nodes_[a].a, nodes_[a].b)
                                          : std::pair(nodes_[a].b, nodes_[a].a);
    if (nodes_[constant].parameters.none() && nodes_[variable].parameters.any())
      return multiply(constant, apply_operation(op, variable));
  }
  if (op == Op::complex_part && !(is_varying(a) && is_varying(b))) return a;
  has_waves = has_waves || op == Op::complex_part || (op == Op::opaque && is_varying(a));
  if (op == Op::reciprocal && is_varying(a)) {
    if (const Term term = split_term(a); term.scalar != one) {
      return multiply(apply_operation(op, term.scalar), apply_operation(op, term.monomial));
    }
  }
  const NodeId id = intern_node(op, a, b, c, order);
  if (op == Op::stop_gradient || op == Op::less) nodes_[id].parameters.reset();
  return id;
}

NodeId Graph::make_lookup(int table, NodeId argument, NodeId tabulated_node, int order) {
  if (tabulated_node == zero) return zero;
  const NodeId id = intern_node(Op::lookup, argument, tabulated_node, no_index, order, table);
  nodes_[id].is_varying = nodes_[argument].is_varying;
  return id;
}

NodeId Graph::make_gather(NodeId index, std::vector<NodeId> elements, int first_index) {
  ParameterFilter parameters;
  for (const NodeId element : elements) parameters |= nodes_[element].parameters;
  const auto [entry, is_new] =
      array_tables_.try_emplace({first_index, elements}, static_cast<int>(tables.size()));
  if (is_new) tables.push_back({.elements = std::move(elements), .first_index = first_index});
  const NodeId id = make_lookup(entry->second, index, no_index, 0);
  nodes_[id].parameters = parameters;  // the index is piecewise constant
  return id;
}

NodeId Graph::make_integral(int index, NodeId integrand) {
  const Term term = split_term(integrand);
  const NodeId id = intern_node(Op::integral, term.monomial, no_index, no_index, 0, index);
  nodes_[id].is_varying = !integrals[index].outer_columns.empty();
  return multiply(term.scalar, id);
}

NodeId Graph::make_search_result(int index, int output) {
  const NodeId id = intern_node(Op::integral, no_index, no_index, no_index, output, index);
  nodes_[id].is_varying = !integrals[index].outer_columns.empty();
  return id;
}

NodeId Graph::make_sum(int sample, NodeId summand, NodeId weight) {
  const Term term = split_term(summand);
  const NodeId id = intern_node(Op::sum, term.monomial, weight, no_index, 0, sample);
  nodes_[id].is_varying = false;
  return multiply(term.scalar, id);
}

NodeId Graph::make_point_sum(const PointPass& pass, NodeId summand) {
  const auto index = std::ranges::find(point_passes, pass) - point_passes.begin();
  if (index == std::ssize(point_passes)) point_passes.push_back(pass);
  const Term term = split_term(summand);
  const NodeId id =
      intern_node(Op::point_sum, term.monomial, no_index, no_index, 0, static_cast<int>(index));
  nodes_[id].is_varying = false;
  return multiply(term.scalar, id);
}

NodeId Graph::apply_weight(NodeId weight, NodeId monomial) {
  if (!is_product(monomial)) return multiply_monomials(weight, monomial);
  return multiply_monomials(multiply_monomials(weight, nodes_[monomial].a), nodes_[monomial].b);
}

}  // namespace femtobarn::graph
