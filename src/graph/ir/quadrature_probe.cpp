// The probe resembles the sum of the integrand's first and second derivatives with respect to the
// coefficients of its terms. Only its variation matters, so constant factors are arbitrary.

#include "graph/ir/quadrature_probe.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

namespace femtobarn::graph {
namespace {

class QuadratureProbeBuilder {
 public:
  QuadratureProbeBuilder(Graph& graph, int point_column)
      : graph_(graph), point_column_(point_column) {}

  /// With `includes_smooth_terms`, the result has every term that is not a polynomial of low
  /// degree. Otherwise it has only those that oscillate.
  NodeId build_probe(NodeId id, bool includes_smooth_terms) {
    if (id == no_index || !graph_.is_varying(id) || graph_[id].parameters.none())
      return Graph::zero;
    const std::int64_t key = 2 * std::int64_t{id} + (includes_smooth_terms ? 1 : 0);
    if (const auto iterator = probes_.find(key); iterator != probes_.end()) return iterator->second;
    const NodeId probe = compute_probe(id, includes_smooth_terms);
    return probes_[key] = probe;
  }

 private:
  /// The Gauss rule on a single panel integrates the square of a polynomial below this degree.
  static constexpr int oscillating_degree = 12;

  struct Complexity {
    int degree = 0;  ///< in the integration variable; sines have `oscillating_degree`
    bool is_polynomial = true;
  };

  Complexity get_complexity(NodeId id) {
    if (id == no_index || !graph_.is_varying(id)) return {};
    if (const auto iterator = complexities_.find(id); iterator != complexities_.end())
      return iterator->second;
    const Node& node = graph_[id];
    if (node.op == Op::column) return {node.index >= point_column_ ? 1 : 0};
    const Complexity a = node.op == Op::select ? get_complexity(node.c) : get_complexity(node.a);
    const Complexity b = get_complexity(node.op == Op::lookup ? no_index : node.b);
    Complexity result{std::max(a.degree, b.degree), a.is_polynomial && b.is_polynomial};
    if (node.op == Op::multiply) {
      result.degree = std::min(a.degree + b.degree, oscillating_degree);
    } else if (node.op == Op::less) {
      result = {};
    } else if (node.op != Op::add && node.op != Op::select && result.degree > 0) {
      result.is_polynomial = false;
      if (node.op == Op::sin || node.op == Op::cos) result.degree = oscillating_degree;
    }
    return complexities_[id] = result;
  }

  /// Returns a lookup of the oscillating terms of a table's function, as a further channel.
  NodeId build_table_probe(const Node& lookup) {
    if (graph_.tables[lookup.index].body == no_index) return Graph::zero;
    const NodeId probe = QuadratureProbeBuilder(graph_, 0).build_probe(lookup.b, false);
    return probe == Graph::zero ? probe : graph_.make_lookup(lookup.index, lookup.a, probe, 0);
  }

  NodeId compute_probe(NodeId id, bool includes_smooth_terms) {
    const Node& node = graph_[id];
    const auto build_operand = [&](NodeId operand) {
      return build_probe(operand, includes_smooth_terms);
    };
    switch (node.op) {
      case Op::add: {
        const NodeId first = build_operand(node.a);
        return graph_.add(first, build_operand(node.b));
      }
      case Op::multiply: {
        const NodeId first = build_operand(node.a);
        const NodeId second = build_operand(node.b);
        if (graph_.is_product(id)) {
          const NodeId cross_terms = graph_.multiply(first, graph_.add(node.b, second));
          return graph_.add(cross_terms, graph_.multiply(second, node.a));
        }
        if (graph_[node.a].parameters.none()) return graph_.multiply(node.a, second);
        const Complexity term = get_complexity(node.b);
        const bool is_included =
            term.degree == oscillating_degree || (includes_smooth_terms && !term.is_polynomial);
        if (!is_included) return second;
        // The weights differ, so that terms do not cancel.
        const double weight = 1 + std::fmod(0.618034 * ++term_count_, 1.0);
        return graph_.multiply(graph_.make_constant(weight), graph_.add(node.b, second));
      }
      case Op::select: {
        const NodeId first = build_operand(node.b);
        return graph_.apply_operation(Op::select, node.a, first, build_operand(node.c));
      }
      case Op::opaque:
      case Op::complex_part:
        return build_operand(node.a);
      case Op::integral: {
        const NodeId probe = build_operand(node.a);
        return probe == Graph::zero ? probe : graph_.make_integral(node.index, probe);
      }
      default: {
        const NodeId first = build_probe(node.a, false);
        const NodeId second =
            node.op == Op::lookup ? build_table_probe(node) : build_probe(node.b, false);
        const NodeId argument = graph_.add(first, second);
        const NodeId both_orders = graph_.add(argument, graph_.multiply(argument, argument));
        return node.op == Op::exp ? graph_.multiply(both_orders, id) : both_orders;
      }
    }
  }

  Graph& graph_;
  int point_column_;
  int term_count_ = 0;
  std::unordered_map<std::int64_t, NodeId> probes_;
  std::unordered_map<NodeId, Complexity> complexities_;
};

}  // namespace

NodeId make_quadrature_probe(Graph& graph, const Integral& integral) {
  if (integral.search) return Graph::zero;
  const auto has_breakpoint = [&](BreakpointKind kind) {
    return std::ranges::count(integral.breakpoints, kind, &GraphBreakpoint::breakpoint_kind) > 0;
  };
  // The peaks that built-in shapes declare give each of them fine panels, whatever its coefficient.
  const bool has_only_declared_peaks = has_breakpoint(BreakpointKind::peak) &&
                                       !has_breakpoint(BreakpointKind::vague) &&
                                       integral.breakpoint_searches.empty();
  return QuadratureProbeBuilder(graph, integral.point_column)
      .build_probe(integral.integrand, !has_only_declared_peaks);
}

}  // namespace femtobarn::graph
