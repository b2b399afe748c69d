#include "stats/amplitudes/mixing/amplitude_pair.hpp"

#include <algorithm>

#include "core/error_message.hpp"
#include "stats/amplitudes/integrals/integrator.hpp"
#include "stats/amplitudes/model/interning.hpp"

namespace femtobarn::amplitudes {
namespace {

/// Returns the nodes of the parts of `wave`, which are equal for two waves of the same structure.
std::vector<const ExprNode*> identify_wave(const BasisWave& wave, ExpressionInterner& interner) {
  std::vector<const ExprNode*> nodes;
  for (const ComplexExpr& component : wave.components) {
    const ComplexExpr interned = interner.intern(component);
    nodes.insert(nodes.end(), {&interned.real().node(), &interned.imag().node()});
  }
  return nodes;
}

}  // namespace

AmplitudePair::AmplitudePair(const Model& direct, const Model& conjugate, double sign,
                             const Expr& efficiency)
    : direct_coefficients_(list_coefficients(direct)),
      conjugate_coefficients_(direct.waves.size()) {
  if (conjugate.component_count() != direct.component_count()) {
    throw_error("Mixing: `model` has ", direct.component_count(),
                " incoherent components and `conjugate` has ", conjugate.component_count(),
                "; they must describe the same final state");
  }
  Model model = direct;
  ExpressionInterner interner;
  std::map<std::vector<const ExprNode*>, std::size_t> indices;
  for (std::size_t k = 0; k < direct.waves.size(); ++k)
    indices.emplace(identify_wave(direct.waves[k], interner), k);
  for (const BasisWave& wave : conjugate.waves) {
    const auto [entry, is_new] = indices.emplace(identify_wave(wave, interner), model.waves.size());
    if (is_new) {
      model.waves.push_back(wave);
      direct_coefficients_.emplace_back();
      conjugate_coefficients_.emplace_back();
    }
    ComplexExpr& coefficient = conjugate_coefficients_[entry->second];
    coefficient = coefficient + sign * wave.coefficient;
  }
  // Without new waves or a new efficiency, the pair shares the cached integrals of `direct`.
  const bool has_efficiency = !is_constant(efficiency);
  if (has_efficiency) model.acceptance.efficiency = model.acceptance.efficiency * efficiency;
  if (has_efficiency || model.waves.size() > direct.waves.size())
    model = complete_model(std::move(model));
  model_ = std::make_shared<const Model>(std::move(model));

  const std::vector<ComplexExpr> a = sum_components(model_->waves, direct_coefficients_);
  const std::vector<ComplexExpr> a_bar = sum_components(model_->waves, conjugate_coefficients_);
  for (std::size_t k = 0; k < a.size(); ++k) {
    values_.direct = k == 0 ? norm(a[k]) : values_.direct + norm(a[k]);
    values_.conjugate = k == 0 ? norm(a_bar[k]) : values_.conjugate + norm(a_bar[k]);
    values_.interference = values_.interference + conj(a[k]) * a_bar[k];
  }
}

std::vector<EfficiencyTerm> AmplitudePair::list_efficiency_terms() const {
  return model_->efficiency_terms.empty() ? std::vector<EfficiencyTerm>{{1.0, model_}}
                                          : model_->efficiency_terms;
}

AmplitudeProducts AmplitudePair::integrate_products(const EfficiencyTerm& term,
                                                    const Box& box) const {
  const Model& model = *term.model;
  const auto is_integrated = [&](const Observable& x) { return find_side(box, x) != nullptr; };
  if (std::ranges::none_of(model.phase_space.observables, is_integrated)) {
    const auto accept = [&](const Expr& value) {
      return restrict_to_acceptance(model, model.acceptance.efficiency * value);
    };
    return {accept(values_.direct),
            accept(values_.conjugate),
            {accept(values_.interference.real()), accept(values_.interference.imag())}};
  }
  return {integrate_overlap(model, direct_coefficients_, direct_coefficients_, box).real(),
          integrate_overlap(model, conjugate_coefficients_, conjugate_coefficients_, box).real(),
          integrate_overlap(model, direct_coefficients_, conjugate_coefficients_, box)};
}

}  // namespace femtobarn::amplitudes
