// OscillatingDecay: the decay time of a meson that mixes.

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>

#include "core/error_message.hpp"
#include "femtobarn/stats/oscillating_decay.hpp"
#include "graph/expression/breakpoint_detection.hpp"
#include "graph/expression/dependence.hpp"
#include "stats/pdf/decay_kernel.hpp"
#include "stats/pdf/decay_recognition.hpp"
#include "stats/pdf/scaling.hpp"

namespace femtobarn::stats {
namespace {

constexpr std::string_view oscillating_kind = "OscillatingDecay";
constexpr std::array<std::string_view, 3> decay_side_names{"positive", "negative", "both"};

DecaySides read_decay_sides(const ShapeNode& node) {
  const auto& sides = get_argument<std::string>(node, "sides");
  const auto* const found = std::ranges::find(decay_side_names, sides);
  if (found == decay_side_names.end())
    throw_error(node.kind, "'s sides is '", sides, "'; give 'positive', 'negative' or 'both'");
  return static_cast<DecaySides>(found - decay_side_names.begin());
}

std::vector<WeightedGaussian> read_decay_gaussians(const ShapeNode& node) {
  const auto& sigmas = get_argument<std::vector<Expr>>(node, "sigmas");
  const auto& fractions = get_argument<std::vector<Expr>>(node, "fractions");
  const auto& means = get_argument<std::vector<Expr>>(node, "means");
  if (sigmas.empty() && !(fractions.empty() && means.empty()))
    throw_error(node.kind, " has fractions or means, but no sigmas; give the Gaussians' widths");
  if (sigmas.empty()) return {};
  return make_gaussians(node.kind, sigmas, fractions, means);
}

/// Returns the acceptance if it is an expression, and 1 if it is a shape.
Expr read_acceptance_formula(const ShapeNode& node) {
  const ArgumentValue& value = *find_argument(node, "acceptance");
  if (std::holds_alternative<Shape>(value)) return 1.0;
  return Record(node.kind, {{"acceptance", value}}).get_field<Expr>("acceptance");
}

/// Returns the piece on the side `sign` of the true time 0.
ExponentialPiece make_oscillating_piece(const ShapeNode& node, double sign, const Expr& width) {
  const auto get = [&](std::string_view name) { return get_argument<Expr>(node, name); };
  ExponentialPiece piece;
  (sign > 0 ? piece.lower : piece.upper) = 0.0;
  const auto add_term = [&](const ComplexExpr& rate, const ComplexExpr& coefficient) {
    if (!is_zero(coefficient.real()) || !is_zero(coefficient.imag()))
      piece.terms.push_back({rate, {coefficient}});
  };
  const Expr rate = multiply_nontrivial(sign, width);
  const Expr half_difference = multiply_nontrivial(0.5, get("delta_gamma"));
  const bool is_oscillating = !is_zero(get("delta_m"));
  const Expr constant_term = is_oscillating ? 0.0 : get("cos");
  if (is_zero(half_difference)) {
    add_term(rate, add_nonzero(get("cosh"), constant_term));
  } else {
    add_term(rate - half_difference, 0.5 * add_nonzero(get("cosh"), get("sinh")));
    add_term(rate + half_difference, 0.5 * subtract_nonzero(get("cosh"), get("sinh")));
    add_term(rate, constant_term);
  }
  if (is_oscillating) add_term({rate, -get("delta_m")}, conj(ComplexExpr(get("cos"), get("sin"))));
  return piece;
}

DecayModel make_oscillating_model(const ShapeNode& node, const Region& region) {
  DecayModel model{node.observables[0], {}, read_decay_gaussians(node)};
  const DecaySides sides = read_decay_sides(node);
  const Expr width = apply_operation(Op::reciprocal, {get_argument<Expr>(node, "lifetime")});
  if (sides != DecaySides::negative) model.pieces.push_back(make_oscillating_piece(node, 1, width));
  if (sides != DecaySides::positive)
    model.pieces.push_back(make_oscillating_piece(node, -1, width));
  const Interval range = region[model.t].core;
  model.may_have_zero_rate = std::ranges::any_of(model.pieces[0].terms, [&](const auto& term) {
    const Interval bounds =
        bound_expression(norm(term.rate), ParameterRange::start, get_declared_range);
    return bounds.upper < std::pow(1e-3 / (range.upper - range.lower), 2);
  });
  model.acceptance = node.parts.empty()
                         ? node.cached_curve->value
                         : restore_scale(build_density(node.parts[0], region), node.observables);
  return model;
}

std::vector<Observable> read_decay_observables(const ShapeNode& node,
                                               const std::vector<Shape>& parts) {
  std::vector observables{get_argument<Observable>(node, "t")};
  if (!observables[0].node().variable->labels.empty())
    throw_error(node.kind, "'s t is the Category '", observables[0].name(),
                "'; give an Observable");
  const auto& others = get_argument<std::vector<Observable>>(node, "observables");
  collect_variables(std::vector<Expr>(others.begin(), others.end()), observables);
  for (const Shape& part : parts) {
    if (part.yield() || part.observables().size() != 1 ||
        part.observables()[0].name() != observables[0].name()) {
      throw_error(node.kind, "'s acceptance is a ", part.kind(),
                  " that has yields or an observable", " other than '", observables[0].name(),
                  "'; give a shape in that observable alone");
    }
    collect_variables(std::array<Expr, 1>{part.observables()[0]}, observables);
  }
  return observables;
}

void initialize_oscillating_decay(ShapeNode& node) {
  const auto get = [&](std::string_view name) { return get_argument<Expr>(node, name); };
  std::vector<Shape> parts;
  if (const auto* shape = std::get_if<Shape>(find_argument(node, "acceptance"))) parts = {*shape};
  node.observables = read_decay_observables(node, parts);
  const Observable t = node.observables[0];
  std::vector<ArgumentCheck> checks{{"lifetime", get("lifetime"), ArgumentSign::positive}};
  for (const char* name : {"delta_m", "delta_gamma", "cosh", "sinh", "cos", "sin"})
    checks.push_back({name, get(name)});
  for (const ArgumentCheck& check : checks) {
    if (depends_on(check.value, t)) {
      throw_error(node.kind, "'s ", check.name, " depends on the time '", t.name(),
                  "'; put a factor in the measured time into acceptance, or use a Convolution for "
                  "one in the true time");
    }
  }
  const std::vector<WeightedGaussian> gaussians = read_decay_gaussians(node);
  std::vector<Expr> widths;
  for (const auto& [weight, mean, sigma] : gaussians) {
    checks.insert(checks.end(),
                  {{"sigma", sigma, ArgumentSign::positive}, {"mean", mean}, {"fraction", weight}});
    widths.insert(widths.end(), {sigma, mean});
    node.sign_guards.push_back(weight);
  }
  const Expr acceptance = read_acceptance_formula(node);
  checks.push_back({"acceptance", acceptance,
                    is_constant(acceptance) ? ArgumentSign::positive : ArgumentSign::any});
  apply_argument_checks(node, checks);
  if (make_oscillating_piece(node, 1, 1.0).terms.empty())
    throw_error(node.kind, "'s coefficients are all 0; give cosh=1 for a plain decay");
  node.cached_curve = std::make_shared<const Curve>(Curve{add_detected_breakpoints(acceptance, t)});

  // A cosh(y) + B sinh(y) is at least sqrt(A^2 - B^2), which must cover the oscillation's
  // amplitude.
  const Expr margin = square(get("cosh")) - square(get("cos")) - square(get("sin")) -
                      (is_zero(get("delta_gamma")) ? 0.0 : square(get("sinh")));
  node.sign_guards.insert(node.sign_guards.end(), {acceptance, get("cosh"), margin});
  std::ignore = read_decay_sides(node);
  if (!depends_on(acceptance, t) && parts.empty() && !depend_on(gaussians, t))
    node.support_lower_bound = unbounded_support;
  std::vector<Expr> expressions(checks.size());
  std::ranges::transform(checks, expressions.begin(), &ArgumentCheck::value);
  collect_dependencies(node, expressions, parts, widths);
}

Density build_oscillating_density(const ShapeNode& node, const Region& region) {
  DecayModel model = make_oscillating_model(node, region);
  const bool has_varying_resolution = depend_on(model.gaussians, model.t);
  Density density = build_decay_density(std::move(model), node.observables, region);
  if (has_varying_resolution)
    density.integral = make_numerical_density(density.value, node.observables).integral;
  return density;
}

}  // namespace

std::optional<DecayModel> find_oscillating_decay_model(const ShapeNode& node,
                                                       const Region& region) {
  DecayModel model = make_oscillating_model(node, region);
  return depend_on(model.gaussians, model.t) ? std::nullopt : std::optional(std::move(model));
}

void add_oscillating_decay_kind(KindTable& table) {
  using enum ArgumentRole;
  using enum ArgumentSign;
  using Type = ArgumentType;
  ShapeKind kind{oscillating_kind,
                 {{"t", observable, any, Type::observable},
                  {"lifetime", width, positive, Type::expression},
                  {"delta_m", other, any, Type::expression},
                  {"delta_gamma", other, any, Type::expression},
                  {"cosh", other, any, Type::expression},
                  {"sinh", other, any, Type::expression},
                  {"cos", other, any, Type::expression},
                  {"sin", other, any, Type::expression},
                  {"sigmas", width, positive, Type::expression_list},
                  {"fractions", fraction, any, Type::expression_list},
                  {"means", other, any, Type::expression_list},
                  {"acceptance", other},
                  {"observables", observable, any, Type::observable_list},
                  {"sides", other, any, Type::string}}};
  table.push_back(
      {std::move(kind), initialize_oscillating_decay, build_oscillating_density, get_same_region});
}

OscillatingDecay::OscillatingDecay(const Observable& t, const Expr& lifetime,
                                   const OscillatingDecayOptions& options)
    : Shape(make_shape_from_list(
          oscillating_kind,
          {t, lifetime, options.delta_m, options.delta_gamma, options.cosh, options.sinh,
           options.cos, options.sin, options.sigmas, options.fractions, options.means,
           std::visit([](const auto& value) { return ArgumentValue(value); }, options.acceptance),
           options.observables,
           std::string(decay_side_names.at(static_cast<std::size_t>(options.sides)))})) {}

}  // namespace femtobarn::stats
