#include "stats/pdf/decay_recognition.hpp"

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "graph/expression/dependence.hpp"
#include "stats/pdf/decay_kernel.hpp"
#include "stats/pdf/domain.hpp"
#include "stats/pdf/scaling.hpp"

namespace femtobarn::stats {
namespace {

using Gaussians = std::vector<WeightedGaussian>;

/// Returns whether the closed form of `piece` keeps its digits at the parameters' initial values.
bool is_closed_form_accurate(const ExponentialPiece& piece, const Gaussians& gaussians) {
  constexpr std::size_t max_degree_at_edge = 4;
  std::size_t degree = 0;
  for (const ExponentialTerm& term : piece.terms)
    degree = std::max(degree, term.coefficients.size() - 1);
  if (degree > max_degree_at_edge && (piece.lower || piece.upper)) return false;
  if (!piece.lower || !piece.upper) return true;
  // The terms of the two edges of a short piece cancel. A piece of length 0 has no terms.
  const Interval length = bound_expression(piece.upper.value() - piece.lower.value(),
                                           ParameterRange::start, get_declared_range);
  return length.upper == 0 || std::ranges::all_of(gaussians, [&](const WeightedGaussian& gaussian) {
           const Interval sigma =
               bound_expression(gaussian.sigma, ParameterRange::start, get_declared_range);
           return length.lower >= (degree == 0 ? 1e-3 : 1) * sigma.upper;
         });
}

bool may_have_zero_rate(const ExponentialPiece& piece, double width,
                        const ObservableRanges& get_range) {
  return std::ranges::any_of(piece.terms, [&](const ExponentialTerm& term) {
    const double min_phase = term.coefficients.size() == 1 ? 1e-3 : 0.5;
    return !(bound_expression(norm(term.rate), ParameterRange::limits, get_range).lower >
             std::pow(min_phase / width, 2));
  });
}

/// A Sum omits such a component, which may have no normalisation.
bool omits_component(const Expr& coefficient) {
  const ExprNode& node = coefficient.node();
  return is_zero(coefficient) ||
         (node.op == Op::parameter && node.variable->fixed && node.variable->start == 0);
}

std::optional<DecayModel> find_decay_model(const Shape& shape, const Region& region) {
  const ShapeNode& node = shape.node();
  if (node.kind == "Convolution") return find_convolution_model(node, region);
  if (node.kind == "OscillatingDecay") return find_oscillating_decay_model(node, region);
  if (node.kind == "Decay" || node.kind == "ExponentialGaussian")
    return find_plain_decay_model(node);
  return {};
}

/// Returns whether `shape` is a smeared decay, or a Sum that has one.
bool has_decay_model(const Shape& shape, const Region& region) {
  if (shape.kind() != "Sum") return find_decay_model(shape, region).has_value();
  return std::ranges::any_of(shape.node().components,
                             [&](const Shape& part) { return has_decay_model(part, region); });
}

/// Returns the density of `shape` times `acceptance`, over `observables`, if `shape` is a smeared
/// decay or a Sum that has one. With `is_normalised`, `shape` is normalised before it is
/// multiplied.
std::optional<Density> multiply_decay(const Shape& shape, const Expr& acceptance,
                                      const std::vector<Observable>& observables,
                                      const Region& region, bool is_normalised) {
  const ShapeNode& node = shape.node();
  std::vector<Density> densities;
  std::vector<Expr> weights = node.coefficients;
  if (std::optional<DecayModel> model = find_decay_model(shape, region)) {
    DecayModel product = model.value();
    product.acceptance = multiply_nontrivial(product.acceptance, acceptance);
    Density density = build_decay_density(std::move(product), observables, region);
    if (!is_normalised) return density;
    densities = {std::move(density)};
    weights = {1.0 / integrate_region(build_decay_density(model.value(), node.observables, region),
                                      node.observables, region)};
  } else if (node.kind == "Sum" && has_decay_model(shape, region) &&
             std::ranges::none_of(weights, omits_component)) {
    for (const Shape& component : node.components) {
      std::optional<Density> density =
          multiply_decay(component, acceptance, observables, region, true);
      densities.push_back(density
                              ? std::move(density).value()
                              : make_numerical_density(
                                    acceptance * normalise(component, region).value, observables));
    }
  } else {
    return {};
  }
  Density sum = combine_densities(densities, [weights](std::vector<Expr> values) {
    for (std::size_t k = 0; k < values.size(); ++k) values[k] = weights[k] * values[k];
    return sum_expressions(values);
  });
  sum.is_normalised = false;
  return sum;
}

}  // namespace

std::optional<Gaussians> find_resolution_gaussians(const Shape& resolution,
                                                   const std::optional<Interval>& support) {
  const ShapeNode& node = resolution.node();
  if (node.kind == "Sum") {
    Gaussians mixture;
    for (std::size_t k = 0; k < node.components.size(); ++k) {
      std::optional<Gaussians> gaussians = find_resolution_gaussians(node.components[k], support);
      if (!gaussians) return {};
      Expr fraction = node.coefficients[k];
      if (support) {
        const auto [lower, upper] = support.value();
        Expr probability = 0.0;
        for (const auto& [weight, mean, sigma] : gaussians.value())
          probability = probability +
                        weight * integrate_gaussian((lower - mean) / sigma, (upper - mean) / sigma);
        fraction = fraction / probability;
      }
      for (WeightedGaussian& gaussian : gaussians.value()) {
        gaussian.weight = multiply_nontrivial(fraction, gaussian.weight);
        if (!is_zero(gaussian.weight)) mixture.push_back(gaussian);
      }
    }
    return mixture;
  }
  if (node.kind == "Gaussian") {
    const Gaussians gaussians{
        {1.0, get_argument<Expr>(node, "mean"), get_argument<Expr>(node, "sigma")}};
    return depend_on(gaussians, node.observables[0]) ? std::nullopt : std::optional(gaussians);
  }
  if (node.kind != "Formula") return {};
  return find_gaussians(get_argument<Expr>(node, "density"), node.observables[0]);
}

std::optional<DecayModel> recognise_convolution(const ConvolutionOperands& operands,
                                                const Region& region) {
  const Observable& x = operands.x;
  std::optional<Interval> resolution_support = operands.resolution_support;
  std::optional<Gaussians> gaussians =
      find_resolution_gaussians(operands.resolution, resolution_support);
  if (!gaussians || gaussians->empty() || depend_on(gaussians.value(), x)) return {};
  const auto get_range = [&](const Observable& y) { return region[y].hull; };
  const auto is_inside_support = [&](const WeightedGaussian& gaussian) {
    const auto bound_reach = [&](double sign) {
      return bound_expression(gaussian.mean + sign * negligible_pull * gaussian.sigma,
                              ParameterRange::limits, get_range);
    };
    return bound_reach(-1).lower >= resolution_support.value().lower &&
           bound_reach(1).upper <= resolution_support.value().upper;
  };
  if (resolution_support && std::ranges::all_of(gaussians.value(), is_inside_support))
    resolution_support.reset();

  const Extent extent = region[x];
  std::optional<std::vector<ExponentialPiece>> pieces =
      find_exponential_pieces(operands.build_source(), x, operands.support, extent.core);
  if (!pieces || pieces->empty()) return {};
  DecayModel model{x, std::move(pieces).value(), std::move(gaussians).value(), resolution_support};
  for (ExponentialPiece& piece : model.pieces) {
    piece = remove_far_limits(piece, model.gaussians, x, get_range);
    ExponentialPiece window = piece;
    if (resolution_support) {
      window.lower = resolution_support->lower;
      window.upper = resolution_support->upper;
    }
    if (!is_closed_form_accurate(piece, model.gaussians) ||
        !is_closed_form_accurate(window, model.gaussians))
      return {};
    model.may_have_zero_rate =
        model.may_have_zero_rate ||
        may_have_zero_rate(piece, extent.core.upper - extent.core.lower, get_range);
  }
  return model;
}

std::optional<Density> build_decay_product(const std::vector<Shape>& factors,
                                           const std::vector<Observable>& observables,
                                           const Region& region) {
  if (!std::ranges::all_of(factors, [](const Shape& shape) { return list_domains(shape).empty(); }))
    return {};
  for (const Shape& factor : factors) {
    if (!has_decay_model(factor, region)) continue;
    Expr acceptance = 1.0;
    for (const Shape& other : factors) {
      if (&other != &factor)
        acceptance = multiply_nontrivial(acceptance,
                                         restore_scale(build_density(other, region), observables));
    }
    if (auto density = multiply_decay(factor, acceptance, observables, region, false))
      return density;
  }
  return {};
}

bool may_contain_decay(const Shape& shape) {
  const std::string_view kind = shape.kind();
  return kind == "Convolution" || kind == "OscillatingDecay" || kind == "Decay" ||
         kind == "ExponentialGaussian" ||
         std::ranges::any_of(shape.node().parts, may_contain_decay);
}

std::vector<WeightedGaussian> make_gaussians(std::string_view kind, const std::vector<Expr>& sigmas,
                                             std::vector<Expr> fractions, std::vector<Expr> means) {
  if (means.size() <= 1) means.resize(sigmas.size(), means.empty() ? 0.0 : Expr(means[0]));
  if (fractions.size() + 1 != sigmas.size() || means.size() != sigmas.size()) {
    throw_error(kind, " has ", sigmas.size(), " sigmas, ", fractions.size(), " fractions and ",
                means.size(),
                " means; give one fraction fewer than sigmas, and one mean for all or for each");
  }
  fractions.push_back(1.0 - sum_expressions(fractions));
  Gaussians gaussians;
  gaussians.reserve(sigmas.size());
  for (std::size_t k = 0; k < sigmas.size(); ++k)
    gaussians.push_back({fractions[k], means[k], sigmas[k]});
  return gaussians;
}

bool depend_on(std::span<const WeightedGaussian> gaussians, const Observable& x) {
  return std::ranges::any_of(gaussians, [&](const WeightedGaussian& gaussian) {
    return depends_on(gaussian.weight + gaussian.mean + gaussian.sigma, x);
  });
}

}  // namespace femtobarn::stats
