#include "stats/amplitudes/model/model.hpp"

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "graph/expression/blinding.hpp"
#include "graph/expression/point_sum.hpp"
#include "stats/amplitudes/integrals/integrator.hpp"
#include "stats/amplitudes/model/cached_density.hpp"
#include "stats/amplitudes/model/interning.hpp"
#include "stats/amplitudes/model/separation.hpp"

namespace femtobarn::amplitudes {
namespace {

void check_basis_wave(const BasisWave& wave, std::size_t component_count) {
  if (wave.components.size() != component_count || component_count == 0) {
    throw_error("wave '", wave.name, "' has ", wave.components.size(),
                " incoherent components, but the first wave has ", component_count);
  }
  for (const Expr& part : {wave.coefficient.real(), wave.coefficient.imag()}) {
    if (part.node().is_varying) {
      throw_error("wave '", wave.name, "': the coefficient depends on the observable '",
                  part.observables().at(0).name(),
                  "'; put a dependence on phase space in a FormulaLine, and use a ChargePair or a "
                  "Simultaneous model for categories");
    }
    if (!std::isfinite(evaluate_unblinded(part, {})))
      throw_error("wave '", wave.name, "': the coefficient is not finite at the initial values");
  }
}

std::vector<Expr> list_component_parts(std::span<const BasisWave> waves) {
  std::vector<Expr> parts;
  for (const BasisWave& wave : waves) {
    for (const ComplexExpr& component : wave.components)
      parts.insert(parts.end(), {component.real(), component.imag()});
  }
  return parts;
}

/// Throws if a wave has an observable that is not one of phase space.
void check_wave_observables(const Model& model) {
  std::vector<Observable> observables = model.phase_space.observables;
  collect_variables(list_component_parts(model.waves), observables);
  if (observables.size() == model.phase_space.observables.size()) return;
  for (const BasisWave& wave : model.waves) {
    for (const Expr& part : list_component_parts({&wave, 1})) {
      if (const auto condition = find_condition(part, model.phase_space)) {
        throw_error("wave '", wave.name, "' depends on the observable '", condition->name(),
                    "'; a wave may depend only on the point in phase space and on parameters");
      }
    }
  }
}

std::shared_ptr<Model> copy_with_efficiency(const Model& model, const Expr& efficiency) {
  auto copy = std::make_shared<Model>(Model{model.phase_space, model.acceptance, model.waves});
  copy->acceptance.efficiency = efficiency;
  copy->integrator = make_integrator(*copy);
  return copy;
}

void split_efficiency(Model& model, const Observable& condition) {
  const auto terms = separate_variables(model.acceptance.efficiency, model.phase_space.observables);
  if (!terms) {
    throw_error("`efficiency` does not factorise between phase space and the observable '",
                condition.name(),
                "', so it cannot be normalised; write it as a sum of at most 64 products of a "
                "function of phase space and a function of the other observables");
  }
  const std::shared_ptr<const Model> uniform = copy_with_efficiency(model, 1.0);
  model.integrator = uniform->integrator;
  for (const auto& [inner, outer] : *terms) {
    const bool is_uniform = !inner.node().is_varying;
    model.efficiency_terms.push_back({is_uniform ? inner * outer : outer,
                                      is_uniform ? uniform : copy_with_efficiency(model, inner)});
  }
}

void attach_model(ShapeNode& node, Model model) {
  node.observables = model.phase_space.observables;
  node.domain = get_domain(model);
  std::vector<Expr> expressions;
  for (const BasisWave& wave : model.waves)
    expressions.insert(expressions.end(), {wave.coefficient.real(), wave.coefficient.imag()});
  const std::vector<Expr> parts = list_component_parts(model.waves);
  const Expr& efficiency = model.acceptance.efficiency;
  // One root for all waves, because collect_dependencies() traverses each root separately.
  expressions.insert(expressions.end(), {sum_expressions(parts), efficiency});
  collect_dependencies(node, expressions);
  if (!efficiency.parameters().empty() || !model.efficiency_terms.empty())
    node.sign_guards = {efficiency};
  cache_density(node, build_model_density(model));
  node.amplitude_model = std::make_shared<const Model>(std::move(model));
}

void collect_model_shapes(const Shape& shape, std::vector<Shape>& shapes) {
  const auto is_same = [&](const Shape& other) { return &other.node() == &shape.node(); };
  if (!shape.node().amplitude_model) {
    for (const Shape& part : shape.node().parts) collect_model_shapes(part, shapes);
  } else if (std::ranges::none_of(shapes, is_same)) {
    shapes.push_back(shape);
  }
}

}  // namespace

Model complete_model(Model model) {
  if (model.waves.empty()) throw_error("an amplitude model needs at least one wave");
  ExpressionInterner interner;
  for (BasisWave& wave : model.waves) {
    check_basis_wave(wave, model.component_count());
    if (wave.group.empty()) wave.group = wave.name;
    for (ComplexExpr& component : wave.components) component = interner.intern(component);
  }
  check_wave_observables(model);
  model.efficiency_terms.clear();
  if (const auto condition = find_condition(model.acceptance.efficiency, model.phase_space)) {
    split_efficiency(model, *condition);
  } else {
    model.integrator = make_integrator(model);
  }
  return model;
}

std::vector<ComplexExpr> list_coefficients(const Model& model) {
  std::vector<ComplexExpr> coefficients(model.waves.size());
  std::ranges::transform(model.waves, coefficients.begin(), &BasisWave::coefficient);
  return coefficients;
}

std::vector<ComplexExpr> sum_components(std::span<const BasisWave> waves,
                                        std::span<const ComplexExpr> coefficients) {
  std::vector<ComplexExpr> amplitudes(waves.front().components.size());
  std::vector<ComplexExpr> values(waves.size());
  for (std::size_t component = 0; component < amplitudes.size(); ++component) {
    for (std::size_t k = 0; k < waves.size(); ++k) values[k] = waves[k].components[component];
    amplitudes[component] = sum_waves(coefficients, values);
  }
  return amplitudes;
}

Expr make_intensity(const Model& model) {
  std::vector<Expr> terms;
  terms.reserve(model.component_count());
  for (const ComplexExpr& amplitude : sum_components(model.waves, list_coefficients(model)))
    terms.push_back(norm(amplitude));
  return sum_expressions(terms);
}

Expr restrict_to_acceptance(const Model& model, const Expr& value) {
  // ComplexExpr omits a factor that is the constant 1.
  return where(make_selection(model.phase_space, model.acceptance.vetoes),
               (ComplexExpr(value) * model.phase_space.measure).real(), 0.0);
}

Density build_model_density(const Model& model) {
  const Expr intensity = (ComplexExpr(make_intensity(model)) * model.acceptance.efficiency).real();
  const auto integrate_box = [model = std::make_shared<const Model>(model)](const Box& box) {
    const std::vector<ComplexExpr> coefficients = list_coefficients(*model);
    if (model->efficiency_terms.empty())
      return integrate_overlap(*model, coefficients, coefficients, box).real();
    std::vector<Expr> terms;
    terms.reserve(model->efficiency_terms.size());
    for (const auto& [factor, part] : model->efficiency_terms)
      terms.push_back(factor * integrate_overlap(*part, coefficients, coefficients, box).real());
    return sum_expressions(terms);
  };
  return {restrict_to_acceptance(model, intensity), integrate_box};
}

KindDefinition define_model_kind(ShapeKind kind, Model (*build_model)(ShapeNode&)) {
  return {std::move(kind), [=](ShapeNode& node) { attach_model(node, build_model(node)); },
          get_cached_density};
}

std::vector<Shape> list_model_shapes(const Shape& shape) {
  std::vector<Shape> shapes;
  collect_model_shapes(shape, shapes);
  return shapes;
}

const Model& get_model(const Shape& shape, std::string_view caller) {
  const std::vector<Shape> shapes = list_model_shapes(shape);
  if (shapes.size() != 1) {
    throw_error(caller, ": the ", shape.kind(), " contains ", shapes.size(),
                " amplitude models; pass a shape that contains exactly one");
  }
  return *shapes[0].node().amplitude_model;
}

}  // namespace femtobarn::amplitudes
