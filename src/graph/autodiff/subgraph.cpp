#include "graph/autodiff/subgraph.hpp"

#include <bit>
#include <utility>

namespace femtobarn::graph {

// A resonance has several scalars for its mass and width. Each operand would add a column to the
// matrix products, which cost more than the symbolic derivatives of those scalars.
bool Subgraph::is_scalar_copied(const Node& node) const {
  constexpr std::size_t max_parameter_count = 4;
  if (!source_.has_waves || node.parameters.none()) return false;
  if (node.op == Op::multiply &&
      (source_[node.a].parameters.none() || source_[node.b].parameters.none()))
    return true;
  return node.parameters.count() <= max_parameter_count &&
         (is_unary(node.op) || node.op == Op::add || node.op == Op::multiply ||
          node.op == Op::select);
}

auto Subgraph::copy_nested(const auto& copy) {
  auto replacements = std::exchange(replacements_, {});
  const auto result = copy();
  replacements_ = std::move(replacements);
  return result;
}

NodeId Subgraph::copy_node(NodeId id) {
  if (id == no_index) return no_index;
  const Node& node = source_[id];
  auto& copies = node.is_varying && !replacements_.empty() ? replaced_copies_ : node_copies_;
  if (const auto iterator = copies.find(id); iterator != copies.end()) return iterator->second;
  if (const auto column = replacements_.find(id); column != replacements_.end())
    return graph.make_column(column->second);
  NodeId copy = no_index;
  if (node.op == Op::constant) {
    copy = graph.make_constant(node.value);
  } else if (node.is_varying || is_scalar_copied(node)) {
    copy = copy_operation(id);
  } else {
    const auto index = static_cast<int>(inputs.size());
    inputs.push_back(id);
    copy = graph.make_input(index, node.parameters.any() ? index : no_index);
  }
  return copies[id] = copy;
}

NodeId Subgraph::copy_operation(NodeId id) {
  const Node& node = source_[id];
  if (!replacements_.empty() && node.op == Op::integral)
    return copy_nested([&] { return copy_operation(id); });
  const NodeId a = copy_node(node.a);
  const NodeId b =
      node.op == Op::lookup ? copy_nested([&] { return copy_node(node.b); }) : copy_node(node.b);
  const NodeId c = copy_node(node.c);
  if (source_.is_gather(id)) {
    const Table& array = source_.tables[node.index];
    std::vector<NodeId> elements = array.elements;
    for (NodeId& element : elements) element = copy_node(element);
    return graph.make_gather(a, std::move(elements), array.first_index);
  }
  switch (node.op) {
    case Op::column:
      return graph.make_column(node.index);
    case Op::add:
      return graph.add(a, b);
    case Op::multiply:
      return graph.multiply(a, b);
    case Op::lookup:
      return graph.make_lookup(copy_nested([&] { return copy_table(node.index); }), a, b,
                               node.order);
    case Op::integral:
      return a == no_index ? graph.make_search_result(copy_integral(node.index), node.order)
                           : graph.make_integral(copy_integral(node.index), a);
    default:
      return graph.apply_operation(node.op, a, b, c, node.order);
  }
}

void Subgraph::copy_breakpoints(std::vector<GraphBreakpoint>& breakpoints) {
  for (GraphBreakpoint& breakpoint : breakpoints) {
    breakpoint.position = copy_node(breakpoint.position);
    breakpoint.scale = copy_node(breakpoint.scale);
  }
}

int Subgraph::copy_integral(int index) {
  if (const auto iterator = integral_copies_.find(index); iterator != integral_copies_.end())
    return iterator->second;
  Integral integral = source_.integrals[index];
  integral.integrand = copy_node(integral.integrand);
  copy_breakpoints(integral.breakpoints);
  for (int& search : integral.breakpoint_searches) search = copy_integral(search);
  graph.integrals.push_back(std::move(integral));
  return integral_copies_[index] = static_cast<int>(graph.integrals.size()) - 1;
}

int Subgraph::copy_table(int index) {
  if (const auto iterator = table_copies_.find(index); iterator != table_copies_.end())
    return iterator->second;
  Table table = source_.tables[index];
  table.body = copy_node(table.body);
  copy_breakpoints(table.breakpoints);
  graph.tables.push_back(std::move(table));
  return table_copies_[index] = static_cast<int>(graph.tables.size()) - 1;
}

std::vector<std::uint64_t> Subgraph::serialize_structure() const {
  std::vector<std::uint64_t> words;
  const auto append_words = [&](auto... values) {
    (words.push_back(static_cast<std::uint64_t>(values)), ...);
  };
  const auto append_list = [&](const std::vector<int>& values) {
    append_words(values.size());
    words.insert(words.end(), values.begin(), values.end());
  };
  const auto append_breakpoints = [&](const std::vector<GraphBreakpoint>& breakpoints) {
    append_words(breakpoints.size());
    for (const auto& [kind, position, scale, hat_column] : breakpoints)
      append_words(kind, position, scale, hat_column);
  };
  const auto get_bits = [](double value) { return std::bit_cast<std::uint64_t>(value); };

  append_words(graph.size(), graph.integrals.size(), graph.tables.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    append_words(node.op, node.order, node.index, node.a, node.b, node.c, get_bits(node.value));
  }
  for (const Integral& integral : graph.integrals) {
    append_words(integral.integrand, integral.point_column, get_bits(integral.tolerance),
                 integral.min_panels, integral.search ? static_cast<int>(*integral.search) : -1);
    append_breakpoints(integral.breakpoints);
    append_list(integral.outer_columns);
    append_list(integral.breakpoint_searches);
  }
  for (const Table& table : graph.tables) {
    append_words(std::bit_cast<std::uintptr_t>(table.spline.get()), table.first_index, table.body,
                 get_bits(table.tolerance), table.min_panels, table.refine);
    append_breakpoints(table.breakpoints);
    append_list(table.elements);
  }
  return words;
}

}  // namespace femtobarn::graph
