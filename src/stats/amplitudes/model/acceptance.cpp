// The efficiency and the vetoes of a model.

#include <algorithm>

#include "core/error_message.hpp"
#include "stats/amplitudes/model/fields.hpp"
#include "stats/amplitudes/model/model.hpp"
#include "stats/amplitudes/model/plot_check.hpp"

namespace femtobarn::amplitudes {
namespace {

MassVeto read_veto(const Record& record, const PhaseSpace& phase_space) {
  check_record_kind(record, "Veto");
  const auto particle_count = static_cast<int>(phase_space.masses.size());
  MassVeto veto{read_particles("Veto", record, "particles", particle_count),
                {record.get_field<double>("lower"), record.get_field<double>("upper")}};
  std::ranges::sort(veto.particles);
  const std::string particles = format_particles(veto.particles);
  if (veto.particles.size() < 2 || std::ssize(veto.particles) == particle_count)
    throw_error("Veto: the mass of the particles ", particles, " is constant; give a subsystem");
  Interval limits{0, phase_space.parent_mass};
  for (int particle = 1; const double mass : phase_space.masses) {
    if (std::ranges::binary_search(veto.particles, particle++)) {
      limits.lower += mass;
    } else {
      limits.upper -= mass;
    }
  }
  const auto [lower, upper] = veto.masses;
  const bool covers_range = lower <= limits.lower && upper >= limits.upper;
  if (!(lower < upper && lower < limits.upper && upper > limits.lower) || covers_range) {
    throw_error("the veto of the particles ", particles, " is [", lower, ", ", upper,
                "]; it must ascend and remove a part of their mass range [", limits.lower, ", ",
                limits.upper, "], in GeV and not squared");
  }
  veto.masses = {std::max(lower, 0.0), std::min(upper, phase_space.parent_mass)};
  return veto;
}

/// Appends `veto` for each pair that an exchange of identical particles turns its pair into.
void add_exchanged_vetoes(std::vector<MassVeto>& vetoes, const MassVeto& veto,
                          const DalitzPlot& plot) {
  const int bachelor = Pair{veto.particles[0], veto.particles[1]}.get_bachelor();
  if (!std::ranges::binary_search(plot.identical(), bachelor)) return;
  for (const int other : plot.identical()) {
    if (other != bachelor)
      vetoes.push_back({{other == 1 ? 2 : 1, other == 3 ? 2 : 3}, veto.masses});
  }
}

void read_efficiency(const std::string& kind, const ArgumentValue& value,
                     const PhaseSpace& phase_space, Acceptance& acceptance) {
  const auto* record = std::get_if<Record>(&value);
  if (const auto* shape = std::get_if<Shape>(&value)) {
    acceptance.efficiency = build_density(*shape, {}).value;
  } else if (record == nullptr) {
    acceptance.efficiency = Record(kind, {{"efficiency", value}}).get_field<Expr>("efficiency");
    if (is_constant(acceptance.efficiency) && !(acceptance.efficiency.value() > 0))
      throw_error(kind, ": `efficiency` is ", acceptance.efficiency.value(),
                  "; it must be positive");
  } else if (record->kind() == "Sample") {
    acceptance.sample = *record;
  } else if (record->kind() == "DalitzMap" && phase_space.plot) {
    acceptance.efficiency = acceptance.map.emplace(*record).make_expression(*phase_space.plot);
  } else {
    throw_error(kind, ": `efficiency` is a ", record->kind(), "; it must be a real formula",
                phase_space.plot ? ", a DalitzMap" : "", " or a Sample");
  }
}

}  // namespace

Acceptance read_acceptance(const ShapeNode& node, const PhaseSpace& phase_space) {
  Acceptance acceptance;
  if (const ArgumentValue* vetoes = find_argument(node, "vetoes")) {
    for (const Record& record : std::get<std::vector<Record>>(*vetoes)) {
      const MassVeto veto = acceptance.vetoes.emplace_back(read_veto(record, phase_space));
      if (phase_space.plot) add_exchanged_vetoes(acceptance.vetoes, veto, *phase_space.plot);
    }
  }
  if (const ArgumentValue* efficiency = find_argument(node, "efficiency"))
    read_efficiency(node.kind, *efficiency, phase_space, acceptance);
  const Expr& efficiency = acceptance.efficiency;
  if (phase_space.plot && !acceptance.map && !is_constant(efficiency) &&
      !find_condition(efficiency, phase_space)) {
    check_values_on_plot(*phase_space.plot,
                         where(make_selection(phase_space, acceptance.vetoes), efficiency, 0.0),
                         node.kind + ": `efficiency`", "it must be finite and at least 0");
  }
  return acceptance;
}

Expr make_selection(const PhaseSpace& phase_space, std::span<const MassVeto> vetoes) {
  Expr selection = phase_space.is_inside;
  for (const auto& [particles, masses] : vetoes) {
    const Expr s = phase_space.get_squared_mass(particles);
    selection = where((s > masses.lower * masses.lower) & (s < masses.upper * masses.upper), 0.0,
                      selection);
  }
  return selection;
}

std::optional<Observable> find_condition(const Expr& expr, const PhaseSpace& phase_space) {
  for (const Observable& x : expr.observables()) {
    if (!contains(phase_space.observables, x)) return x;
  }
  return {};
}

}  // namespace femtobarn::amplitudes
