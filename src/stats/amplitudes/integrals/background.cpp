// Background: a user's density that is normalised on the phase space of an amplitude model.

#include "femtobarn/amplitudes/background.hpp"

#include <algorithm>

#include "core/error_message.hpp"
#include "graph/expression/analysis.hpp"
#include "stats/amplitudes/integrals/integrator.hpp"
#include "stats/amplitudes/model/fields.hpp"
#include "stats/amplitudes/model/kinds.hpp"
#include "stats/amplitudes/model/plot_check.hpp"
#include "stats/pdf/boundary_correction.hpp"

namespace femtobarn::amplitudes {
namespace {

/// The arguments of a Background.
class BackgroundReader {
 public:
  explicit BackgroundReader(const ShapeNode& node)
      : node_(node),
        model_(find_reference_model(node)),
        shape_(find_argument(node, "shape")),
        square_pair_(read_square_pair(node)) {}

  [[nodiscard]] const Model& get_model() const { return model_; }

  /// The argument "shape", if it is a Shape.
  [[nodiscard]] const Shape* find_part() const { return std::get_if<Shape>(shape_); }

  /// Returns the factors of the density that are not those of find_part().
  [[nodiscard]] Expr make_factor() const {
    Expr factor = make_shape_factor();
    if (!get_argument<bool>(node_, "apply_efficiency")) return factor;
    const std::vector<Shape> models = list_model_shapes(get_argument<Shape>(node_, "model"));
    const Model& last = *models.back().node().amplitude_model;
    const std::optional<Observable> charge = find_charge();
    const Expr& efficiency = model_.acceptance.efficiency;
    const Expr& other = last.acceptance.efficiency;
    const bool is_shared =
        &efficiency.node() == &other.node() || (is_constant(efficiency) && is_constant(other));
    if (get_domain(model_)->sample_hash != get_domain(last)->sample_hash ||
        !(is_shared || charge)) {
      throw_error(
          "Background: `apply_efficiency` is set, but the amplitude models in `model` have "
          "different "
          "efficiencies; pass one of them, or add a ChargePair of models with one flat wave");
    }
    return factor * (is_shared ? efficiency : where(charge.value() > 0.0, efficiency, other));
  }

  /// Returns the charge if the argument "model" is a ChargePair.
  [[nodiscard]] std::optional<Observable> find_charge() const {
    const auto& shape = get_argument<Shape>(node_, "model");
    return shape.kind() == "ChargePair" ? std::optional(shape.observables().back()) : std::nullopt;
  }

  [[nodiscard]] Expr make_value(const Region& region) const {
    const Shape* const part = find_part();
    if (part == nullptr) return make_factor();
    if (!square_pair_) return make_factor() * build_density(node_.parts[0], region).value;
    Expr value = build_density(*part, Region()).value;
    // The substitution has two steps, since the part's observables may have the plot's names.
    const std::array placeholders{make_bound_variable(), make_bound_variable()};
    const std::array coordinates{get_plot().get_m_prime(*square_pair_),
                                 get_plot().get_theta_prime(*square_pair_)};
    value = Region().restrict(value, part->observables());
    for (const int k : {0, 1}) value = substitute(value, part->observables()[k], placeholders[k]);
    for (const int k : {0, 1}) value = substitute(value, placeholders[k], coordinates[k]);
    return make_factor() * value;
  }

  void check_part() const {
    const Shape* const part = find_part();
    if (part == nullptr) {
      if (!square_pair_) return;
      throw_error(
          "Background: `square_pair` applies only to a `shape` that is a Shape; a DalitzMap "
          "has its own axes");
    }
    if (part->yield())
      throw_error("Background: `shape` has yields; give them to the Sum that has the Background");
    if (!list_domains(*part).empty())
      throw_error("Background: `shape` is already on phase space; add it to the Sum directly");
    const std::vector<Observable>& observables = part->observables();
    if (square_pair_) {
      const auto is_unit_range = [](const Observable& x) {
        return x.lower() >= 0 && x.upper() <= 1;
      };
      if (observables.size() == 2 && std::ranges::all_of(observables, is_unit_range)) return;
      throw_error(
          "Background: with `square_pair`, `shape` must have two observables from 0 to 1, "
          "m' and theta' in this order");
    }
    for (const Observable& x : observables) {
      if (contains(node_.observables, x)) continue;
      throw_error("Background: `shape` has the observable '", x.name(),
                  "', which phase space lacks; multiply the Background by a shape in it, or give "
                  "`square_pair` for a shape on the square Dalitz plot");
    }
  }

 private:
  static const Model& find_reference_model(const ShapeNode& node) {
    const auto& shape = get_argument<Shape>(node, "model");
    const std::vector<Shape> shapes = list_model_shapes(shape);
    if (shapes.empty())
      throw_error("Background: `model` is a ", shape.kind(), "; it must be an amplitude model");
    for (const Shape& other : shapes)
      shapes[0].node().domain->check_compatible(*other.node().domain);
    return *shapes[0].node().amplitude_model;
  }

  static std::optional<Pair> read_square_pair(const ShapeNode& node) {
    const ArgumentValue* const pair = find_argument(node, "square_pair");
    return pair ? read_pair("Background", Record("Background", {{"pair", *pair}})) : std::nullopt;
  }

  [[nodiscard]] const DalitzPlot& get_plot() const {
    if (!model_.phase_space.plot)
      throw_error("Background: maps and square plots need a model of three bodies");
    return *model_.phase_space.plot;
  }

  [[nodiscard]] Expr make_shape_factor() const {
    if (shape_ == nullptr) return model_.phase_space.measure;
    if (find_part() != nullptr)
      return square_pair_ ? 1.0 / get_plot().get_square_jacobian(*square_pair_) : 1.0;
    if (const auto* const record = std::get_if<Record>(shape_)) {
      const DalitzMap map(*record);
      const Expr value = map.make_expression(get_plot());
      return map.is_square() ? value / get_plot().get_square_jacobian(map.options().pair) : value;
    }
    return model_.phase_space.measure *
           Record("Background", {{"shape", *shape_}}).get_field<Expr>("shape");
  }

  const ShapeNode& node_;
  const Model& model_;
  const ArgumentValue* shape_;
  std::optional<Pair> square_pair_;
};

void initialize_phase_space_background(ShapeNode& node) {
  const BackgroundReader reader(node);
  const Model& model = reader.get_model();
  node.observables = model.phase_space.observables;
  if (const auto charge = reader.find_charge()) node.observables.push_back(*charge);
  node.domain = get_domain(model);
  if (node.domain->sample_hash && !get_argument<bool>(node, "apply_efficiency")) {
    throw_error(
        "Background: the efficiency of `model` is a Sample, which drops out of the likelihood only "
        "if it multiplies the background too; pass the background divided by the efficiency as "
        "`shape`, and set `apply_efficiency`");
  }
  reader.check_part();
  const Expr factor = reader.make_factor();
  const Shape* const part = reader.find_part();
  collect_dependencies(node, {factor}, part ? std::vector{*part} : std::vector<Shape>());
  if (part != nullptr && find_argument(node, "square_pair") == nullptr)
    node.parts[0] = correct_for_boundary(*part, node.domain->selection);
  if (!node.conditions.empty()) {
    throw_error("Background: the density depends on '", node.conditions[0].name(),
                "', which is not an observable of phase space; multiply the Background by a shape "
                "in it, or use a Mapping of several Backgrounds");
  }
  if (!factor.parameters().empty()) node.sign_guards = {factor};
  if (model.phase_space.plot && part == nullptr && !find_condition(factor, model.phase_space)) {
    check_values_on_plot(*model.phase_space.plot, where(node.domain->selection, factor, 0.0),
                         "Background: `shape`", "it must be finite and at least 0");
  }
}

Density build_phase_space_background(const ShapeNode& node, const Region& region) {
  return node.domain->make_density(BackgroundReader(node).make_value(region), node.observables);
}

}  // namespace

void add_background_kind(KindTable& table) {
  using enum ArgumentRole;
  using Type = ArgumentType;
  table.push_back(
      {{"Background",
        {{.name = "model", .role = other, .type = Type::shape},
         {.name = "shape", .role = other, .is_optional = true},
         {.name = "square_pair", .role = other, .type = Type::real_list, .is_optional = true},
         {.name = "apply_efficiency", .role = other, .type = Type::boolean}}},
       initialize_phase_space_background,
       build_phase_space_background});
}

Background::Background(const Shape& model, const ArgumentValue& shape,
                       const BackgroundOptions& options)
    : Shape(make_shape_from_list(
          "Background", {model, shape,
                         options.square_pair ? ArgumentValue(make_pair_field(*options.square_pair))
                                             : ArgumentValue(),
                         options.apply_efficiency})) {}

}  // namespace femtobarn::amplitudes
