// Exponential decays that are convolved with Gaussian resolutions, in closed form.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "stats/pdf/curve.hpp"
#include "stats/pdf/decay_recognition.hpp"

namespace femtobarn::stats {
namespace {

/// exp(-rate x) for x > 0, convolved with a normalised Gaussian.
struct SmearedDecay {
  Expr mean;
  Expr sigma;
  Expr rate;

  /// Returns exp(k^2 / 2 - k t) erfc((k - t) / sqrt 2) / 2, in a form whose factors cannot
  /// overflow.
  [[nodiscard]] Expr evaluate(const Expr& x) const {
    const Expr t = (x - mean) / sigma;
    const Expr k = rate * sigma;
    const Expr u = (k - t) * (std::numbers::sqrt2 / 2);
    const Expr is_late = smooth_less(u, 0.0);
    const Expr edge = 0.5 * exp(-0.5 * square(t)) * erfcx(where(is_late, -u, u));
    return where(is_late, exp(where(is_late, k * (0.5 * k - t), 0.0)) - edge, edge);
  }

  /// Uses that the derivative of the density is the Gaussian minus `rate` times the density.
  [[nodiscard]] Expr integrate_between(const Expr& a, const Expr& b) const {
    const Expr gaussian = integrate_gaussian((a - mean) / sigma, (b - mean) / sigma) /
                          std::sqrt(2 * std::numbers::pi);
    return (gaussian + evaluate(a) - evaluate(b)) / rate;
  }
};

Curve make_decay_mixture(const Observable& x, const Expr& rate,
                         const std::vector<WeightedGaussian>& gaussians) {
  std::vector<SmearedDecay> decays;
  std::vector<Expr> weights;
  std::vector<Expr> means;
  for (const auto& [weight, mean, sigma] : gaussians) {
    decays.push_back({mean, sigma, rate});
    weights.push_back(weight);
    means.push_back(mean);
  }
  const auto sum_weighted = [=](const std::function<Expr(const SmearedDecay&)>& make_term) {
    std::vector<Expr> terms;
    terms.reserve(decays.size());
    for (std::size_t k = 0; k < decays.size(); ++k)
      terms.push_back(weights[k] * make_term(decays[k]));
    return sum_expressions(terms);
  };
  return {sum_weighted([&](const SmearedDecay& decay) {
            return annotate_breakpoint(decay.evaluate(x), x, decay.mean, decay.sigma);
          }),
          [=](const Expr& a, const Expr& b) {
            return sum_weighted(
                [&](const SmearedDecay& decay) { return decay.integrate_between(a, b); });
          },
          unbounded_support, weights, means};
}

Curve make_exponential_gaussian(const Observable& x, const Expr& mean, const Expr& sigma,
                                const Expr& rate) {
  return make_decay_mixture(x, rate, {{1.0, mean, sigma}});
}

Curve make_decay(const Observable& t, const Expr& lifetime, const std::vector<Expr>& sigmas,
                 const std::vector<Expr>& fractions, const std::vector<Expr>& means) {
  const std::vector<WeightedGaussian> gaussians = make_gaussians("Decay", sigmas, fractions, means);
  std::vector<ArgumentCheck> checks{{"lifetime", lifetime, ArgumentSign::positive}};
  for (const Expr& fraction : fractions) checks.push_back({"fraction", fraction});
  for (const auto& [weight, mean, sigma] : gaussians)
    checks.insert(checks.end(), {{"sigma", sigma, ArgumentSign::positive}, {"mean", mean}});
  Curve curve = make_decay_mixture(t, 1.0 / lifetime, gaussians);
  curve.checks = std::move(checks);
  return curve;
}

}  // namespace

std::optional<DecayModel> find_plain_decay_model(const ShapeNode& node) {
  const auto get = [&](std::string_view name) { return get_argument<Expr>(node, name); };
  const auto get_list = [&](std::string_view name) {
    return get_argument<std::vector<Expr>>(node, name);
  };
  // The support is unknown if an argument depends on the time.
  if (!node.support_lower_bound || !node.observables[0].node().variable->labels.empty()) return {};
  const bool is_decay = node.kind == "Decay";
  const ExponentialTerm term{is_decay ? 1.0 / get("lifetime") : get("rate"), {Expr(1.0)}};
  return DecayModel{node.observables[0],
                    {{.lower = 0.0, .upper = {}, .terms = {term}}},
                    is_decay ? make_gaussians(node.kind, get_list("sigmas"), get_list("fractions"),
                                              get_list("means"))
                             : std::vector<WeightedGaussian>{{1.0, get("mean"), get("sigma")}}};
}

void add_decay_kinds(KindTable& table) {
  using enum ArgumentRole;
  using enum ArgumentSign;
  table.push_back(define_curve("ExponentialGaussian", make_exponential_gaussian,
                               {{"x", observable},
                                {"mean", location},
                                {"sigma", width, positive},
                                {"rate", tail, positive}}));
  table.push_back(define_curve("Decay", make_decay,
                               {{"t", observable},
                                {"lifetime", width, positive},
                                {"sigmas", width, positive},
                                {"fractions", fraction},
                                {"means", location}}));
  add_oscillating_decay_kind(table);
  add_b_spline_kind(table);
}

ExponentialGaussian::ExponentialGaussian(const Observable& x, const Expr& mean, const Expr& sigma,
                                         const Expr& rate)
    : Shape(make_shape_from_list("ExponentialGaussian", {x, mean, sigma, rate})) {}

Decay::Decay(const Observable& t, const Expr& lifetime, const std::vector<Expr>& sigmas,
             const std::vector<Expr>& fractions, const std::vector<Expr>& means)
    : Shape(make_shape_from_list("Decay", {t, lifetime, sigmas, fractions, means})) {}

}  // namespace femtobarn::stats
