#include "stats/amplitudes/results/wave_groups.hpp"

#include <algorithm>

#include "core/error_message.hpp"

namespace femtobarn::amplitudes {
namespace {

void collect_signal_shapes(const Shape& shape, std::vector<Shape>& signals) {
  const ShapeNode& node = shape.node();
  if (node.amplitude_model || node.kind == "ChargePair") {
    const auto is_same = [&](const Shape& other) { return &other.node() == &node; };
    if (std::ranges::none_of(signals, is_same)) signals.push_back(shape);
  } else if (node.kind == "Mixing") {
    collect_signal_shapes(node.parts[0], signals);
  } else {
    for (const Shape& part : node.parts) collect_signal_shapes(part, signals);
  }
}

}  // namespace

WaveGrouping::WaveGrouping(std::span<const Shape> models, const WaveGroups& groups) {
  std::vector<const BasisWave*> waves;
  for (const Shape& model : models) {
    for (const BasisWave& wave : model.node().amplitude_model->waves) waves.push_back(&wave);
  }
  for (const auto& [group, members] : groups) {
    if (members.empty()) throw_error("the group '", group, "' is empty; list at least one wave");
    if (std::ranges::count(groups, group, &WaveGroups::value_type::first) > 1)
      throw_error("two of `groups` are named '", group, "'");
    for (const std::string& member : members) {
      const bool is_wave = std::ranges::count(waves, member, &BasisWave::name) > 0;
      if (!is_wave && std::ranges::count(waves, member, &BasisWave::group) == 0)
        throw_error("the group '", group, "' lists '", member, "', but the model has no such wave");
      for (const BasisWave* wave : waves) {
        if ((is_wave ? wave->name : wave->group) != member) continue;
        const std::string& assigned = groups_by_wave_.emplace(wave->name, group).first->second;
        if (assigned != group) {
          throw_error("wave '", wave->name, "' is in the groups '", assigned, "' and '", group,
                      "'; a wave can be in only one");
        }
      }
    }
  }
  for (const BasisWave* wave : waves) {
    const std::string& name = get_group_name(*wave);
    if (!groups_by_wave_.contains(wave->name) &&
        std::ranges::count(groups, name, &WaveGroups::value_type::first) > 0) {
      throw_error("the group '", name, "' does not list wave '", wave->name,
                  "', whose own group has that name; list it, or rename the group");
    }
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
}

const std::string& WaveGrouping::get_group_name(const BasisWave& wave) const {
  const auto entry = groups_by_wave_.find(wave.name);
  return entry == groups_by_wave_.end() ? wave.group : entry->second;
}

std::vector<ComplexExpr> WaveGrouping::select_coefficients(const Model& model,
                                                           std::size_t group) const {
  std::vector<ComplexExpr> coefficients(model.waves.size());
  for (std::size_t k = 0; k < coefficients.size(); ++k) {
    if (get_group_name(model.waves[k]) == names[group])
      coefficients[k] = model.waves[k].coefficient;
  }
  return coefficients;
}

std::vector<Expr> list_coefficient_parts(std::span<const Shape> models) {
  std::vector<Expr> parts;
  for (const Shape& model : models) {
    for (const BasisWave& wave : model.node().amplitude_model->waves)
      parts.insert(parts.end(), {wave.coefficient.real(), wave.coefficient.imag()});
  }
  return parts;
}

std::vector<Expr> list_wave_parts(std::span<const Shape> models) {
  std::vector<Expr> parts;
  for (const Shape& model : models) {
    for (const BasisWave& wave : model.node().amplitude_model->waves) {
      for (const ComplexExpr& component : wave.components)
        parts.insert(parts.end(), {component.real(), component.imag()});
    }
  }
  return parts;
}

std::vector<Shape> find_fraction_models(const Shape& shape) {
  std::vector<Shape> signals;
  collect_signal_shapes(shape, signals);
  if (signals.size() != 1) return {};
  return signals[0].node().amplitude_model ? signals : signals[0].node().parts;
}

}  // namespace femtobarn::amplitudes
