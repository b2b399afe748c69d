// ChargePair: a density in phase space and in the discrete observable of the charge.

#include "core/error_message.hpp"
#include "femtobarn/amplitudes/isobar.hpp"
#include "stats/amplitudes/model/kinds.hpp"
#include "stats/amplitudes/model/model.hpp"
#include "stats/pdf/domain.hpp"

namespace femtobarn::amplitudes {
namespace {

void initialize_charge_pair(ShapeNode& node) {
  const std::vector models{get_argument<Shape>(node, "model_plus"),
                           get_argument<Shape>(node, "model_minus")};
  for (const Shape& model : models) {
    if (!model.node().amplitude_model) {
      throw_error("ChargePair: a model is of kind ", model.kind(),
                  "; both must be amplitude models, and backgrounds are added to the ChargePair");
    }
  }
  models[0].node().domain->check_compatible(*models[1].node().domain);
  // On this range, the integral of a linear function or a step equals its sum over the two charges,
  // so a background's ordinary shape in the charge is normalised correctly.
  const Observable charge(
      make_variable(Op::observable, {.name = get_argument<std::string>(node, "charge"),
                                     .lower = -1,
                                     .upper = 1,
                                     .labels = {-1, 1}}));
  for (const Shape& model : models) {
    if (contains(list_all_observables(model), charge)) {
      throw_error("ChargePair: a model depends on the charge '", charge.name(),
                  "'; give each model the efficiency of its own charge");
    }
  }
  node.observables = collect_observables(node.kind, models);
  node.observables.push_back(charge);
  collect_dependencies(node, {}, models);
}

Density build_charge_pair_density(const ShapeNode& node, const Region& region) {
  const Observable charge = node.observables.back();
  const Density plus = build_density(node.parts[0], region);
  const Density minus = build_density(node.parts[1], region);
  const auto select_charge = [charge](const Expr& positive, const Expr& negative) {
    return where(charge > 0.5, positive, where(charge < -0.5, negative, 0.0));
  };
  const auto integrate_box = [=](const Box& box) {
    const BoxSide* side = find_side(box, charge);
    if (side == nullptr) return select_charge(plus.integral(box), minus.integral(box));
    const auto integrate_charge = [&](const Density& density, double label) -> Expr {
      const Expr is_included = (side->lower <= label) & (side->upper >= label);
      if (!is_constant(is_included)) return is_included * density.integral(box);
      return is_included.value() == 0 ? 0.0 : density.integral(box);
    };
    return integrate_charge(plus, 1) + integrate_charge(minus, -1);
  };
  return {select_charge(plus.value, minus.value), integrate_box};
}

}  // namespace

void add_charge_pair_kind(KindTable& table) {
  using enum ArgumentRole;
  using Type = ArgumentType;
  table.push_back({{"ChargePair",
                    {{.name = "model_plus", .role = component, .type = Type::shape},
                     {.name = "model_minus", .role = component, .type = Type::shape},
                     {.name = "charge", .role = other, .type = Type::string}}},
                   initialize_charge_pair,
                   build_charge_pair_density,
                   get_same_region});
}

ChargePair::ChargePair(const Shape& model_plus, const Shape& model_minus, const std::string& charge)
    : Shape(make_shape_from_list("ChargePair", {model_plus, model_minus, charge})) {}

}  // namespace femtobarn::amplitudes
