// The rate is bilinear in the products of the amplitudes and in the functions of time. One formula
// therefore gives the density and, from the integrals of either or both, all of its integrals.

#include "femtobarn/amplitudes/mixing.hpp"

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "femtobarn/amplitudes/isobar.hpp"
#include "graph/expression/blinding.hpp"
#include "graph/expression/dependence.hpp"
#include "stats/amplitudes/mixing/amplitude_pair.hpp"
#include "stats/amplitudes/mixing/conjugate_model.hpp"
#include "stats/amplitudes/mixing/time_dependence.hpp"
#include "stats/amplitudes/model/cached_density.hpp"
#include "stats/amplitudes/model/fields.hpp"
#include "stats/amplitudes/model/kinds.hpp"
#include "stats/pdf/domain.hpp"

namespace femtobarn::amplitudes {
namespace {

/// Returns a * b, without a factor that is the constant 1.
Expr multiply_reals(const Expr& a, const Expr& b) { return (ComplexExpr(a) * b).real(); }

/// The decays of the mesons that were produced with one flavour.
struct FlavourTerm {
  bool is_antimeson;
  Expr probability;
  std::shared_ptr<const TimeDependence> time;
};

class MixingRate {
 public:
  MixingRate(AmplitudePair amplitudes, ComplexExpr q_over_p, std::vector<FlavourTerm> flavours,
             Observable t)
      : amplitudes_(std::move(amplitudes)),
        q_over_p_(std::move(q_over_p)),
        flavours_(std::move(flavours)),
        t_(std::move(t)) {}

  [[nodiscard]] Expr make_value() const {
    const Model& model = amplitudes_.model();
    const Expr rate = make_rate(amplitudes_.values(), &TimeDependence::values);
    return restrict_to_acceptance(model, multiply_reals(model.acceptance.efficiency, rate));
  }

  [[nodiscard]] Expr integrate_box(const Box& box) const {
    const BoxSide* time_side = find_side(box, t_);
    std::vector<Expr> rates;
    for (const EfficiencyTerm& term : amplitudes_.list_efficiency_terms()) {
      const AmplitudeProducts products = amplitudes_.integrate_products(term, box);
      const auto integrate_time = [&](const TimeDependence& time) {
        return time.integrate_functions(term.factor, *time_side);
      };
      rates.push_back(
          time_side != nullptr
              ? make_rate(products, integrate_time)
              : multiply_reals(term.factor, make_rate(products, &TimeDependence::values)));
    }
    return sum_expressions(rates);
  }

 private:
  /// Returns the weight of each function of time in twice the rate of one flavour.
  [[nodiscard]] TimeFunctions make_weights(bool is_antimeson,
                                           const AmplitudeProducts& products) const {
    const ComplexExpr ratio = is_antimeson ? ComplexExpr(1.0) / q_over_p_ : q_over_p_;
    const Expr& unmixed = is_antimeson ? products.conjugate : products.direct;
    const Expr mixed =
        multiply_reals(norm(ratio), is_antimeson ? products.direct : products.conjugate);
    const ComplexExpr interference =
        ratio * (is_antimeson ? conj(products.interference) : products.interference);
    const Expr mean = 0.5 * (unmixed + mixed);
    return {mean - interference.real(), mean + interference.real(), unmixed - mixed,
            2.0 * interference.imag()};
  }

  /// Returns twice the rate. Flavours with the same time dependence share its functions.
  [[nodiscard]] Expr make_rate(
      const AmplitudeProducts& products,
      const std::function<TimeFunctions(const TimeDependence&)>& get_functions) const {
    std::vector<Expr> terms;
    std::array<std::vector<Expr>, std::tuple_size_v<TimeFunctions>> weights;
    for (const FlavourTerm& flavour : flavours_) {
      for (std::size_t k = 0; const Expr& weight : make_weights(flavour.is_antimeson, products))
        weights.at(k++).push_back(multiply_reals(flavour.probability, weight));
      if (&flavour != &flavours_.back() && flavour.time == flavours_.back().time) continue;
      for (std::size_t k = 0; const Expr& function : get_functions(*flavour.time))
        terms.push_back(sum_expressions(std::exchange(weights.at(k++), {})) * function);
    }
    return sum_expressions(terms);
  }

  AmplitudePair amplitudes_;
  ComplexExpr q_over_p_;
  std::vector<FlavourTerm> flavours_;
  Observable t_;
};

const Model& get_mixed_model(const Shape& shape, std::string_view name) {
  if (!shape.node().amplitude_model) {
    throw_error("Mixing: `", name, "` is of kind ", shape.kind(),
                "; it must be an amplitude model, and backgrounds are added to the Mixing");
  }
  return *shape.node().amplitude_model;
}

/// Returns the only pair of equal masses that is not identical, or (2, 3) if there are several.
Pair find_exchanged_pair(const DalitzPlot& plot) {
  for (const Pair pair : {Pair{2, 3}, Pair{1, 2}, Pair{1, 3}}) {
    if (plot.get_mass(pair.first) == plot.get_mass(pair.second)) return pair;
  }
  throw_error(
      "Mixing: no two particles have the same mass, so the final state is not its own conjugate; "
      "give the antimeson's amplitude as `conjugate`");
}

Shape make_default_conjugate(const ShapeNode& node, const Shape& model) {
  if (model.kind() != "Isobar") {
    throw_error("Mixing: `model` is of kind ", model.kind(),
                ", so the antimeson's amplitude must be given as `conjugate`");
  }
  const ArgumentValue* exchange = find_argument(node, "exchange");
  const std::optional<Pair> pair = read_pair(
      "Mixing's `exchange`", {"Mixing", {{"pair", exchange ? *exchange : ArgumentValue()}}});
  return Isobar(model).conjugate(
      pair ? *pair : find_exchanged_pair(DalitzPlot(model.get_argument<Record>("plot"))));
}

double read_conjugate_sign(const ShapeNode& node) {
  const int* sign = std::get_if<int>(find_argument(node, "conjugate_sign"));
  if (sign == nullptr && find_argument(node, "conjugate") != nullptr) return 1;
  if (sign == nullptr || std::abs(*sign) != 1) {
    throw_error("Mixing: `conjugate_sign` is ", sign ? std::to_string(*sign) : "missing",
                "; give +1 if the antimeson's amplitude is the mirrored amplitude, or -1 if it is "
                "its negative. The sign reverses both x and y");
  }
  return *sign;
}

/// Throws unless `value`, the argument `name`, starts from `lower` to `upper`, and makes fits keep
/// it there.
void check_mixing_range(ShapeNode& node, std::string_view name, const Expr& value, double lower,
                        double upper) {
  if (!value.node().is_varying) {
    if (const double start = evaluate_unblinded(value, {}); !(start >= lower && start <= upper)) {
      throw_error("Mixing: `", name, is_constant(value) ? "` is " : "` starts at ", start,
                  "; it must be from ", lower, " to ", upper);
    }
  }
  apply_argument_checks(
      node, {{format_message(name, " above ", lower), lower == 0 ? value : value - lower,
              ArgumentSign::non_negative},
             {format_message(name, " below ", upper), upper - value, ArgumentSign::non_negative}});
}

std::vector<WeightedGaussian> read_resolution(ShapeNode& node) {
  const auto& sigmas = get_argument<std::vector<Expr>>(node, "resolution");
  auto fractions = get_argument<std::vector<Expr>>(node, "resolution_fractions");
  auto means = get_argument<std::vector<Expr>>(node, "resolution_means");
  if (sigmas.empty() && fractions.empty() && means.empty()) return {};
  if (fractions.size() + 1 != sigmas.size() ||
      (means.size() > 1 && means.size() != sigmas.size())) {
    throw_error("Mixing has ", sigmas.size(), " widths in `resolution`, ", fractions.size(),
                " `resolution_fractions` and ", means.size(),
                " `resolution_means`; give one fraction fewer than widths, and one mean for all or "
                "for each");
  }
  means.resize(sigmas.size(), means.empty() ? 0.0 : Expr(means[0]));
  fractions.push_back(1.0 - sum_expressions(fractions));
  std::vector<WeightedGaussian> gaussians;
  gaussians.reserve(sigmas.size());
  for (std::size_t k = 0; k < sigmas.size(); ++k) {
    apply_argument_checks(
        node, {{"resolution", sigmas[k], ArgumentSign::positive}, {"resolution mean", means[k]}});
    check_mixing_range(node, "resolution_fractions", fractions[k], 0, 1);
    gaussians.push_back({fractions[k], means[k], sigmas[k]});
  }
  return gaussians;
}

std::vector<FlavourTerm> read_flavours(ShapeNode& node) {
  const auto get = [&](std::string_view name) { return get_argument<Expr>(node, name); };
  const Expr tag = get("tag");
  const Expr mistag = get("mistag");
  if (tag.kind() == ExprKind::observable && Observable(tag).lower() == 0 &&
      Observable(tag).upper() == 1) {
    throw_error(
        "Mixing: `tag` has the range [0, 1], but 0 means an untagged meson; use +1 and -1, ",
        "or give tag=2 * ", Observable(tag).name(), " - 1");
  }
  apply_argument_checks(node, {{"tau", get("tau"), ArgumentSign::positive}, {"tag", tag}});
  check_mixing_range(node, "mistag", mistag, 0, 1);
  const std::vector<WeightedGaussian> resolution = read_resolution(node);
  const auto make_time_dependence = [&](double sign) {
    const Expr x = (ComplexExpr(get("x")) + sign * get("delta_x")).real();
    const Expr y = (ComplexExpr(get("y")) + sign * get("delta_y")).real();
    apply_argument_checks(node, {{"x", x}});
    check_mixing_range(node, "y", y, -1 + 1e-6, 1 - 1e-6);
    return std::make_shared<const TimeDependence>(get_argument<Observable>(node, "t"), get("tau"),
                                                  x, y, resolution);
  };
  const auto meson_time = make_time_dependence(1);
  const bool has_one_time = is_zero(get("delta_x")) && is_zero(get("delta_y"));
  const Expr tag_sign = where(tag > 0.0, 1.0, where(tag < 0.0, -1.0, 0.0));
  const Expr bias = tag_sign * (0.5 - mistag);
  std::vector<FlavourTerm> flavours{
      {false, 0.5 + bias, meson_time},
      {true, 0.5 - bias, has_one_time ? meson_time : make_time_dependence(-1)}};
  std::erase_if(flavours, [](const FlavourTerm& flavour) { return is_zero(flavour.probability); });
  return flavours;
}

/// Sets the observables, parameters and conditions of `node`. Throws if an argument other than the
/// efficiency depends on an observable of the shape.
void collect_mixing_dependencies(ShapeNode& node, const std::vector<Shape>& models,
                                 const ComplexExpr& q_over_p) {
  const auto& t = get_argument<Observable>(node, "t");
  node.observables = collect_observables(node.kind, models);
  if (contains(node.observables, t))
    throw_error("Mixing: `t` is '", t.name(), "', which is an observable of phase space");
  node.observables.push_back(t);
  std::vector<Expr> expressions;
  std::vector<Expr> widths;
  for (const ShapeArgument& argument : node.arguments) {
    std::vector<Expr> values;
    if (const auto* value = std::get_if<Expr>(&argument.value)) values = {*value};
    if (const auto* list = std::get_if<std::vector<Expr>>(&argument.value)) values = *list;
    if (argument.name == "q_over_p") values = {q_over_p.real(), q_over_p.imag()};
    for (const Observable& x : node.observables) {
      if (argument.name != "efficiency" && depends_on(sum_expressions(values), x)) {
        throw_error("Mixing: `", argument.name, "` depends on '", x.name(),
                    "', over which the model is normalised; it may depend only on conditions");
      }
    }
    expressions.insert(expressions.end(), values.begin(), values.end());
    if (argument.name.starts_with("resolution"))
      widths.insert(widths.end(), values.begin(), values.end());
  }
  collect_dependencies(node, expressions, models, widths);
}

void initialize_mixing(ShapeNode& node) {
  std::vector models{get_argument<Shape>(node, "model")};
  const Model& direct = get_mixed_model(models[0], "model");
  const double sign = read_conjugate_sign(node);
  const auto* given_conjugate = std::get_if<Shape>(find_argument(node, "conjugate"));
  if (given_conjugate != nullptr && find_argument(node, "exchange") != nullptr)
    throw_error("Mixing takes either `conjugate` or `exchange`");
  const Shape conjugate = make_conjugate_model(node);
  const Model& conjugate_model = get_mixed_model(conjugate, "conjugate");
  if (given_conjugate != nullptr) {
    models[0].node().domain->check_compatible(*conjugate.node().domain);
    models.push_back(conjugate);
  }
  const ComplexExpr q_over_p = read_complex(get_argument<Record>(node, "q_over_p"));
  apply_argument_checks(node, {{"q_over_p", norm(q_over_p), ArgumentSign::non_zero}});
  collect_mixing_dependencies(node, models, q_over_p);
  // The default conjugate is no part, but the other value of a CpCoefficient may have parameters.
  collect_variables(std::vector<Expr>(conjugate.parameters().begin(), conjugate.parameters().end()),
                    node.parameters);

  const auto& efficiency = get_argument<Expr>(node, "efficiency");
  apply_argument_checks(node,
                        {{"efficiency", efficiency,
                          is_constant(efficiency) ? ArgumentSign::positive : ArgumentSign::any}});
  if (!is_constant(efficiency)) node.sign_guards = {efficiency};
  const auto rate = std::make_shared<const MixingRate>(
      AmplitudePair(direct, conjugate_model, sign, efficiency), q_over_p, read_flavours(node),
      get_argument<Observable>(node, "t"));
  cache_density(node,
                {rate->make_value(), [rate](const Box& box) { return rate->integrate_box(box); }});
}

}  // namespace

Shape make_conjugate_model(const ShapeNode& mixing) {
  const auto* given = std::get_if<Shape>(find_argument(mixing, "conjugate"));
  return given ? *given : make_default_conjugate(mixing, get_argument<Shape>(mixing, "model"));
}

void add_mixing_kind(KindTable& table) {
  using Type = ArgumentType;
  const auto declare = [](std::string_view name, Type type, bool is_optional = false) {
    const bool is_observable = type == Type::observable;
    const ArgumentRole role = is_observable ? ArgumentRole::observable : ArgumentRole::other;
    return ArgumentSpec{name, type == Type::shape ? ArgumentRole::component : role,
                        ArgumentSign::any, type, is_optional};
  };
  ShapeKind kind{
      "Mixing",
      {declare("model", Type::shape), declare("t", Type::observable),
       declare("tau", Type::expression), declare("x", Type::expression),
       declare("y", Type::expression), declare("conjugate_sign", Type::integer, true),
       declare("q_over_p", Type::record), declare("resolution", Type::expression_list),
       declare("tag", Type::expression), declare("mistag", Type::expression),
       declare("resolution_fractions", Type::expression_list),
       declare("resolution_means", Type::expression_list), declare("efficiency", Type::expression),
       declare("conjugate", Type::shape, true), declare("exchange", Type::real_list, true),
       declare("delta_x", Type::expression), declare("delta_y", Type::expression)}};
  table.push_back({std::move(kind), initialize_mixing, get_cached_density, get_same_region});
}

Mixing::Mixing(const Shape& model, const Observable& t, const Expr& tau, const Expr& x,
               const Expr& y, const MixingOptions& options)
    : Shape(make_shape_from_list(
          "Mixing", {model, t, tau, x, y, make_optional_field(options.conjugate_sign),
                     make_complex_record(options.q_over_p), options.resolution, options.tag,
                     options.mistag, options.resolution_fractions, options.resolution_means,
                     options.efficiency, make_optional_field(options.conjugate),
                     options.exchange ? make_pair_field(*options.exchange) : ArgumentValue(),
                     options.delta_x, options.delta_y})) {}

}  // namespace femtobarn::amplitudes
