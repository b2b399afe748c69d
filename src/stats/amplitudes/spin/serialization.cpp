#include "stats/amplitudes/spin/serialization.hpp"

#include <cmath>

#include "core/error_message.hpp"
#include "graph/expression/dependence.hpp"
#include "stats/amplitudes/model/fields.hpp"
#include "stats/amplitudes/spin/chain_terms.hpp"
#include "stats/amplitudes/spin/helicity_model.hpp"

namespace femtobarn::amplitudes {
namespace {

/// Returns vertices and their factors whose sum is `vertex`. The format gives a massless particle
/// all 2j + 1 helicities, so an LS vertex with a transverse child becomes helicity vertices.
std::vector<std::pair<ResolvedVertex, double>> split_transverse_vertex(const ResolvedVertex& vertex,
                                                                       const TwoBodyDecay& decay) {
  const auto lacks_helicities = [](const SpinState& child) {
    return child.is_transverse && child.twice_spin > 1;
  };
  if (vertex.kind != VertexKind::ls ||
      !(lacks_helicities(decay.first) || lacks_helicities(decay.second))) {
    return {{vertex, 1.0}};
  }
  std::vector<std::pair<ResolvedVertex, double>> parts;
  for (const int first : decay.first.list_twice_helicities()) {
    for (const int second : decay.second.list_twice_helicities()) {
      ResolvedVertex part = vertex;
      part.kind = VertexKind::helicity;
      part.twice_helicities = {first, second};
      const double factor = vertex.compute_recoupling(decay, first, second);
      if (factor != 0) parts.emplace_back(part, factor);
    }
  }
  return parts;
}

/// Prints `formula` with numbers for its parameters, and without functions that only we have.
std::string format_portable(const Expr& formula, const Values& values) {
  return format_formula(
      formula, Syntax::standard,
      [&](const Expr& part, const std::string& /*text*/) -> std::optional<std::string> {
        const ExprNode& node = part.node();
        if (!node.is_varying)
          return format_message("(", format_formula(part.evaluate(values)), ")");
        if (part.symbol() == "sqrt_real" && is_zero(part.arguments()[1]))
          return format_message("sqrt(max(", format_portable(part.arguments()[0], values), ", 0))");
        if (part.kind() != ExprKind::internal) return std::nullopt;
        if (node.op == Op::stop_gradient || node.op == Op::breakpoint)
          return format_message("(", format_portable(node.operands[0], values), ")");
        if (node.op == Op::reciprocal)
          return format_message("(1 / (", format_portable(node.operands[0], values), "))");
        return std::nullopt;
      });
}

}  // namespace

std::array<double, 2> convert_decay_point(const DalitzPlot& plot, Pair pair, double mass,
                                          double cosine) {
  const auto [lower, upper] = plot.get_mass_range(pair);
  if (!(lower <= mass && mass <= upper && mass > 0 && std::abs(cosine) <= 1)) {
    throw_error("the point with the mass ", mass, " and the cosine ", cosine,
                " is outside phase space, where the mass is from ", lower, " to ", upper);
  }
  const double s = mass * mass;
  const double parent = std::pow(plot.parent_mass(), 2);
  const double first = std::pow(plot.get_mass(pair.first), 2);
  const double second = std::pow(plot.get_mass(pair.second), 2);
  const double bachelor = std::pow(plot.get_mass(pair.get_bachelor()), 2);
  // The energies are those in the pair's rest frame, where the bachelor moves backwards.
  const double first_energy = (s + first - second) / (2 * mass);
  const double bachelor_energy = (parent - s - bachelor) / (2 * mass);
  const double momenta = std::sqrt(std::max(
      0.0, (first_energy * first_energy - first) * (bachelor_energy * bachelor_energy - bachelor)));
  std::array<double, 4> by_bachelor{};
  by_bachelor[pair.get_bachelor()] = s;
  by_bachelor[pair.second] =
      first + bachelor + 2 * (first_energy * bachelor_energy + momenta * cosine);
  by_bachelor[pair.first] = parent + first + second + bachelor - s - by_bachelor[pair.second];
  return {by_bachelor[3], by_bachelor[2]};
}

std::complex<double> evaluate_serialized_line(const LineShape& line, double s, double max_mass) {
  return build_line(line, {.owner = "the model",
                           .s = s,
                           .mass_a = 0.0,
                           .mass_b = 0.0,
                           .mass_range = {0, max_mass}})
      .sum_terms()
      .evaluate();
}

std::vector<Record> expand_chains(const Shape& model) {
  const ShapeNode& node = get_helicity_node(model, "write_model");
  const ThreeBodySystem system(node);
  const auto& chains = get_argument<std::vector<Record>>(node, "chains");
  std::vector<Record> records;
  for (std::size_t index = 0; index < chains.size(); ++index) {
    const ResolvedChain chain = resolve_chain(chains[index], system);
    for (const ChainTerm& term : chain.terms) {
      const Pair pair = get_cyclic_pair(term.bachelor);
      const LineContext context = make_line_context(system, chain, term, 0.0);
      const auto decays =
          split_transverse_vertex(term.decay, get_decay(system, chain.resonance, term.bachelor));
      for (const auto& [production, production_factor] : split_transverse_vertex(
               term.production, get_production(system, chain.resonance, term.bachelor))) {
        for (const auto& [decay, decay_factor] : decays) {
          records.push_back(
              Record("ChainTerm", {{"chain", static_cast<int>(index)},
                                   {"pair", make_pair_field(pair)},
                                   {"factor", term.sign * production_factor * decay_factor},
                                   {"production", production.make_record()},
                                   {"decay", decay.make_record()},
                                   {"l", context.spin},
                                   {"radius", context.radius}}));
        }
      }
    }
  }
  return records;
}

std::string format_chain_line(const Shape& model, std::size_t chain_index, const Values& values) {
  const ShapeNode& node = get_helicity_node(model, "write_model");
  const ThreeBodySystem system(node);
  const Record& record = get_argument<std::vector<Record>>(node, "chains").at(chain_index);
  const ResolvedChain chain = resolve_chain(record, system);
  const Observable s("s", 0, std::pow(system.plot.parent_mass(), 2));
  const ComplexExpr line = build_line(LineShape(record.get_field<Record>("line_shape")),
                                      make_line_context(system, chain, chain.terms[0], s))
                               .sum_terms();
  return format_message("(", format_portable(line.real(), values), ") + i * (",
                        format_portable(line.imag(), values), ")");
}

}  // namespace femtobarn::amplitudes
