// The shape kind HelicityModel.

#include <algorithm>
#include <set>

#include "core/error_message.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "graph/expression/blinding.hpp"
#include "graph/expression/dependence.hpp"
#include "stats/amplitudes/model/kinds.hpp"
#include "stats/amplitudes/model/kinematics.hpp"
#include "stats/amplitudes/spin/decomposition.hpp"
#include "stats/amplitudes/spin/helicity_model.hpp"

namespace femtobarn::amplitudes {
namespace {

/// Returns the product of the form factors of `term`.
Expr make_form_factors(const DalitzPlot& plot, const ChainTerm& term) {
  const Pair pair = get_cyclic_pair(term.bachelor);
  const Expr s = plot.get_squared_mass(pair);
  const double parent_mass = plot.parent_mass();
  const Expr squared_parent_momentum = make_kallen(s, parent_mass, plot.get_mass(term.bachelor)) *
                                       (0.25 / parent_mass / parent_mass);
  return term.production.make_form_factor(squared_parent_momentum) *
         term.decay.make_form_factor(
             make_squared_momentum(s, plot.get_mass(pair.first), plot.get_mass(pair.second)));
}

void check_vertex_radius(const ResolvedVertex& vertex, const std::string& owner, ShapeNode& node) {
  if (!vertex.radius || vertex.form_factor_l == 0) return;
  const Expr& radius = vertex.radius.value();
  if (!radius.observables().empty() || !(evaluate_unblinded(radius, {}) > 0)) {
    throw_error(owner, ": the radius of a BlattWeisskopf factor with l = ", vertex.form_factor_l,
                " must be a positive number or parameter; for no barrier, use a MomentumPower");
  }
  if (!is_constant(radius))
    node.positive_arguments.push_back({format_message("the radius of ", owner), radius});
}

/// Returns one wave for each term of the chain's line shape.
std::vector<BasisWave> build_chain_waves(const Record& record, const ThreeBodySystem& system,
                                         DalitzDecomposition& decomposition, ShapeNode& node) {
  const ResolvedChain chain = resolve_chain(record, system);
  check_vertex_radius(chain.terms[0].production, chain.owner, node);
  check_vertex_radius(chain.terms[0].decay, chain.owner, node);
  const ComplexExpr coefficient = read_complex(record.get_field<Record>("coefficient"));
  const LineShape shape(record.get_field<Record>("line_shape"));

  std::vector<BasisWave> waves;
  bool is_vanishing = true;
  for (int bachelor = 1; bachelor <= 3; ++bachelor) {
    const auto term = std::ranges::find(chain.terms, bachelor, &ChainTerm::bachelor);
    if (term == chain.terms.end()) continue;
    const Expr s = system.plot.get_squared_mass(get_cyclic_pair(bachelor));
    const Line line = build_line(shape, make_line_context(system, chain, *term, s));
    const std::vector<Expr> angular_factors = decomposition.build_angular_factors(chain, bachelor);
    if (waves.empty()) {
      std::ranges::copy(line.positive_arguments, std::back_inserter(node.positive_arguments));
      for (const LineTerm& line_term : line.terms) {
        waves.push_back({.name = chain.name,
                         .group = record.get_field<std::string>("group", ""),
                         .coefficient = coefficient * line_term.coefficient,
                         .components = std::vector<ComplexExpr>(angular_factors.size())});
      }
    }
    const Expr form_factors = make_form_factors(system.plot, *term);
    for (std::size_t component = 0; component < angular_factors.size(); ++component) {
      if (is_zero(angular_factors[component])) continue;
      is_vanishing = false;
      const Expr real_factor = form_factors * angular_factors[component];
      for (std::size_t index = 0; index < waves.size(); ++index) {
        ComplexExpr& value = waves[index].components[component];
        value = value + line.terms[index].value * real_factor;
      }
    }
  }
  if (is_vanishing) throw_error(chain.owner, " is forbidden: it is 0 for all helicities");
  return waves;
}

/// Appends the chain's coefficient times its line shape, unless that has a variable besides s.
void add_chain_line(const Record& record, const ThreeBodySystem& system, Model& model) {
  const ResolvedChain chain = resolve_chain(record, system);
  const LineContext context = make_line_context(system, chain, chain.terms[0], 1.0);
  const LineShape shape(record.get_field<Record>("line_shape"));
  const ComplexExpr coefficient = read_complex(record.get_field<Record>("coefficient"));
  const auto make_value = [=](const Expr& s) {
    LineContext other = context;
    other.s = s;
    return coefficient * build_line(shape, other).sum_terms();
  };
  if (shape.kind() != "FormulaLine" || !norm(make_value(1.0)).node().is_varying)
    model.lines.push_back({chain.name, context.mass_range, make_value});
}

Model build_helicity_model(ShapeNode& node) {
  const ThreeBodySystem system(node);
  DalitzDecomposition decomposition(system);
  Model model{.phase_space = make_phase_space(system.plot)};
  model.acceptance = read_acceptance(node, model.phase_space);
  const auto& chains = get_argument<std::vector<Record>>(node, "chains");
  if (chains.empty()) throw_error("HelicityModel: chains is empty; it needs at least one Chain");
  std::set<std::string> names;
  for (const Record& chain : chains) {
    InterruptScope::poll();
    const std::vector<BasisWave> waves = build_chain_waves(chain, system, decomposition, node);
    if (!names.insert(waves[0].name).second) {
      throw_error("HelicityModel: two chains are named '", waves[0].name,
                  "'; give each its own name, and both the same group");
    }
    model.waves.insert(model.waves.end(), waves.begin(), waves.end());
    add_chain_line(chain, system, model);
  }
  model = complete_model(std::move(model));
  check_reference_coefficient("the HelicityModel", model.waves);
  return model;
}

}  // namespace

void add_helicity_model_kind(KindTable& table) {
  using enum ArgumentRole;
  using Type = ArgumentType;
  table.push_back(
      define_model_kind({"HelicityModel",
                         {{.name = "plot", .role = other, .type = Type::record},
                          {.name = "particles", .role = other, .type = Type::record_list},
                          {.name = "chains", .role = other, .type = Type::record_list},
                          {.name = "conserve_parity", .role = other, .type = Type::boolean},
                          {.name = "radius", .role = other, .type = Type::expression},
                          {.name = "parent_radius", .role = other, .type = Type::expression},
                          efficiency_spec,
                          vetoes_spec}},
                        build_helicity_model));
}

const ShapeNode& get_helicity_node(const Shape& model, std::string_view caller) {
  if (model.kind() != "HelicityModel")
    throw_error(caller, ": model must be a HelicityModel, not a ", model.kind());
  return model.node();
}

HelicityModel::HelicityModel(const DalitzPlot& plot, const std::array<Particle, 4>& particles,
                             const std::vector<Chain>& chains, const HelicityModelOptions& options)
    : Shape(make_shape_from_list(
          "HelicityModel",
          {static_cast<const Record&>(plot),
           std::vector<Record>(particles.begin(), particles.end()),
           std::vector<Record>(chains.begin(), chains.end()), options.conserve_parity,
           options.radius, options.parent_radius, options.efficiency.value,
           std::vector<Record>(options.vetoes.begin(), options.vetoes.end())})) {}

std::vector<std::array<double, 4>> list_helicities(const Shape& model) {
  const ThreeBodySystem system(get_helicity_node(model, "list_helicities"));
  const DalitzDecomposition decomposition(system);
  std::vector<std::array<double, 4>> helicities;
  helicities.reserve(decomposition.twice_helicities().size());
  for (const auto& [parent, first, second, third] : decomposition.twice_helicities())
    helicities.push_back({parent / 2.0, first / 2.0, second / 2.0, third / 2.0});
  return helicities;
}

}  // namespace femtobarn::amplitudes
