#pragma once

// A model for each shape and combination, for tests and benchmarks.

#include <cmath>

#include "femtobarn/stats.hpp"

namespace femtobarn::stats {

/// Returns the models by name. Each has the observable x from 1 to 10, and some also have y.
inline std::vector<std::pair<std::string, Shape>> make_example_models() {
  const Observable x("x", 1, 10);
  const Observable y("y", 0, 4);
  const Observable e("e", 0.2, 0.9);
  const Parameter mu("mu", 5, 3, 7);
  const Parameter sigma("sigma", 0.6, 0.1, 3);
  const Parameter width("width", 0.8, 0.1, 3);
  const Parameter slope("lam", -0.3, -3, 3);
  const Parameter tau("tau", 1.5, 0.2, 9);
  const Parameter n("n", 3, 1.1, 30);
  const Parameter c("c", 0.2, -0.9, 0.9);
  const Parameter f("f", 0.4, 0, 1);
  const Gaussian peak(x, mu, sigma);
  const BreitWigner resonance(x, mu, width);
  const Exponential exponential(x, slope);
  const auto add_background = [&](const Shape& shape) {
    return Sum({shape, exponential}, Fractions{{f}});
  };
  const std::vector<double> edges{1, 3, 4, 6, 10};
  std::vector<double> sample(9000);
  for (int k = 0; double& point : sample) point = 5 + std::sin(k++);
  return {
      {"Gaussian", peak},
      {"BifurcatedGaussian", BifurcatedGaussian(x, mu, sigma, width)},
      {"CorrelatedGaussian", CorrelatedGaussian(x, y, mu, tau, sigma, width, c)},
      {"CrystalBall", CrystalBall(x, mu, sigma, width, n)},
      {"DoubleCrystalBall", DoubleCrystalBall(x, mu, sigma, width, n, tau, 4)},
      {"JohnsonSU", JohnsonSU(x, mu, sigma, c, tau)},
      {"Novosibirsk", Novosibirsk(x, mu, sigma, c)},
      {"Hypatia", Hypatia(x, mu, sigma, -2, 0.5, 0, 1.5, n, 2, 4)},
      {"Bukin", Bukin(x, mu, sigma, c, -0.1, -0.1)},
      {"StudentT", StudentT(x, mu, sigma, n)},
      {"Landau", Landau(x, mu, sigma)},
      {"BreitWigner", resonance},
      {"RelativisticBreitWigner", RelativisticBreitWigner(x, mu, width)},
      {"TwoBodyBreitWigner", TwoBodyBreitWigner(x, mu, width, 0.3, 0.3, 1)},
      {"Voigtian", Voigtian(x, mu, width, sigma)},
      {"Voigtian per event", Voigtian(x, mu, width, tau * e)},
      {"Exponential", exponential},
      {"ExponentialPolynomial", ExponentialPolynomial(x, {tau, slope})},
      {"Polynomial", Polynomial(x, {1, slope, 0.1})},
      {"Chebyshev", Chebyshev(x, {slope, c})},
      {"Legendre", Legendre(x, {slope, c})},
      {"Bernstein", Bernstein(x, {1, f, tau})},
      {"Gamma", Gamma(x, n, tau)},
      {"LogNormal", LogNormal(x, tau, f)},
      {"Uniform", Sum({Uniform(x, 4, 7), Uniform(x)}, Fractions{{f}})},
      {"Step", add_background(Step(x, mu))},
      {"Argus", Argus(x, Parameter("end", 9.5, 8, 10), -n)},
      {"DstD0Background", DstD0Background(x, 0.9, tau, slope, 0)},
      {"TriggerThreshold", TriggerThreshold(x, 2, n, f)},
      {"ExponentialGaussian", ExponentialGaussian(x, mu, sigma, 1.0 / tau)},
      {"Decay per event", Decay(x, tau, {e, 2.0 * e}, {0.7}, {3})},
      {"OscillatingDecay per event",
       OscillatingDecay(x, tau, {.delta_m = 2, .cos = c, .sigmas = {e}, .acceptance = x * x})},
      {"BSpline", BSpline(x, {1, 10}, {1, tau, n, f})},
      {"HistogramShape", HistogramShape(x, edges, {1, tau, n, f})},
      {"InterpolatedHistogram", InterpolatedHistogram(x, edges, {f, 1, n, tau})},
      {"SmoothedHistogram", SmoothedHistogram(x, edges, std::array{1., 9., 2., 3.}, f)},
      {"KernelEstimate", add_background(KernelEstimate(x, sample))},
      {"Product", Product({peak, Exponential(y, slope)})},
      {"Product in one observable", Product({resonance, exponential})},
      {"Convolution", Convolution(resonance, Gaussian(x, 0, sigma))},
      {"Convolution per event", Convolution(resonance, Gaussian(x, 0, tau * e))},
      {"Composition", Composition(x, Gaussian(y, tau, f), log(x))},
      {"Mapping", Mapping(e, {0.2, 0.5, 0.9}, {peak, resonance})},
      {"Simultaneous",
       Simultaneous("k",
                    {{0, peak}, {1, resonance}, {2, exponential}, {3, peak}, {4, exponential}})},
      {"Formula", Formula(x, exp(-x / tau) * (1.0 + f * cos(n * x)))},
  };
}

/// Returns values for the conditions of the models: the per-event error e and the category k.
inline Data get_example_conditions() {
  static const std::vector<double> errors{0.2, 0.35, 0.6, 0.9, 0.45, 0.7};
  static const std::vector<float> categories{3, 0, 4, 1, 2, 1};
  return {{"e", errors}, {"k", categories}};
}

}  // namespace femtobarn::stats
