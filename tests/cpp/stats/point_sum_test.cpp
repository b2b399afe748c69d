// Sums of waves and sums over points, against finite differences of a loop in long double.

#include "graph/expression/point_sum.hpp"

#include <complex>
#include <numeric>
#include <random>

#include "stats/likelihood/likelihood_function.hpp"
#include "support/devices.hpp"

namespace femtobarn::stats {
namespace {

using LongComplex = std::complex<long double>;
using LongVector = std::vector<long double>;

struct WaveModelOptions {
  const char* name;
  int component_count = 1;
  bool has_background = false;
  bool has_free_shape = false;
  bool is_polar = false;
  bool has_interference = false;    ///< between the components 0 and 1, depending on the event
  bool has_undefined_rows = false;  ///< the waves are NaN where only the background is selected
  bool is_costly = false;
  bool is_not_hermitian = false;
};

constexpr int wave_count = 9;
// The parameters are these, and then the two parts of each coefficient but the first.
enum WaveParameter : std::uint8_t {
  mass_index,
  width_index,
  fraction_index,
  slope_index,
  first_coefficient
};

struct WaveRows {
  WaveRows(std::size_t count, unsigned seed) {
    std::mt19937 engine(seed);
    std::uniform_real_distribution<double> uniform(0.01, 1);
    for (std::vector<double>* column : {&x, &y, &weights}) {
      column->resize(count);
      for (double& value : *column) value = uniform(engine);
    }
  }
  std::vector<double> x;
  std::vector<double> y;
  std::vector<double> weights;
};

class WaveModel {
 public:
  explicit WaveModel(const WaveModelOptions& options) : options_(options) {
    parameters.emplace_back("mass", 0.6, -infinity, infinity, !options.has_free_shape);
    parameters.emplace_back("width", 0.2, -infinity, infinity, !options.has_free_shape);
    parameters.emplace_back("fraction", 0.7, -infinity, infinity, !options.has_background);
    parameters.emplace_back("slope", 0.3, -infinity, infinity, !options.has_interference);
    coefficients.emplace_back(1.0);
    for (int a = 1; a < wave_count; ++a) {
      const Parameter first("first" + std::to_string(a), 0.2 + 0.1 * a);
      const Parameter second("second" + std::to_string(a), 0.5 - 0.13 * a);
      parameters.insert(parameters.end(), {first, second});
      coefficients.push_back(options.is_polar ? polar(first, second) : ComplexExpr(first, second));
    }
    for (int h = 0; h < options.component_count; ++h) {
      waves.emplace_back();
      for (int a = 0; a < wave_count; ++a) waves.back().push_back(build_wave(a, h));
    }
    std::vector<double> point_x = point_rows_.x;
    for (double& value : point_x) value *= 0.8;
    points = std::make_shared<const PointSet>(
        std::vector<Expr>{y, x}, std::vector{point_rows_.y, point_x}, point_rows_.weights);
  }

  [[nodiscard]] TermFormula build_formula() const {
    const Expr efficiency = 1.0 + y;
    Expr intensity = 0.0;
    std::vector<ComplexExpr> amplitudes;
    for (const std::vector<ComplexExpr>& component : waves) {
      const Expr term = norm(amplitudes.emplace_back(sum_waves(coefficients, component)));
      intensity = amplitudes.size() == 1 ? term : intensity + term;
    }
    Expr total = sum_overlaps(coefficients, waves, efficiency, points);
    if (options_.has_interference) {
      const ComplexExpr factor = 0.9 * polar(x, parameters[slope_index] * y);
      intensity = intensity + (factor * conj(amplitudes[0]) * amplitudes[1]).real();
      std::vector<ComplexExpr> left = coefficients;
      std::vector<ComplexExpr> right(wave_count);
      std::vector<ComplexExpr> both = waves[0];
      left.resize(2 * coefficients.size());
      right.insert(right.end(), coefficients.begin(), coefficients.end());
      both.insert(both.end(), waves[1].begin(), waves[1].end());
      const ComplexExpr cross = sum_overlaps(left, right, {both}, efficiency, points);
      total = total + 0.2 * cross.real() + 0.3 * cross.imag();
    }
    if (options_.is_not_hermitian) {
      intensity = intensity + square(amplitudes[0].real());
      total = total + sum_over_points(square(amplitudes[0].imag()), points);
    }
    Expr density =
        where(x < (options_.has_undefined_rows ? 0.9 : 2.0), efficiency * intensity, 0.0) / total;
    if (options_.has_background)
      density = parameters[fraction_index] * density + (1.0 - parameters[fraction_index]) * y;
    const Expr weight = make_bound_variable();
    return {.parameters = parameters,
            .columns = {x, y, weight},
            .sample_sums = {{.density = density, .weight = weight, .variance = square(weight)}}};
  }

  [[nodiscard]] long double compute_norm(const LongVector& p) const {
    long double total = 0;
    for (std::size_t k = 0; k < point_rows_.x.size(); ++k) {
      const long double v = point_rows_.y[k];
      const long double weight = point_rows_.weights[k] * (1 + v);
      const std::vector<LongComplex> z = compute_amplitudes(p, 0.8 * point_rows_.x[k], v);
      for (const LongComplex& amplitude : z) total += weight * std::norm(amplitude);
      if (options_.has_interference)
        total += weight * (LongComplex(0.2L, -0.3L) * std::conj(z[0]) * z[1]).real();
      if (options_.is_not_hermitian) total += point_rows_.weights[k] * std::pow(z[0].imag(), 2);
    }
    return total;
  }

  [[nodiscard]] LongVector compute_log_densities(const LongVector& p) const {
    const long double total = compute_norm(p);
    LongVector values;
    values.reserve(events.x.size());
    for (std::size_t k = 0; k < events.x.size(); ++k) {
      const long double u = events.x[k];
      const long double v = events.y[k];
      const std::vector<LongComplex> z = compute_amplitudes(p, u, v);
      long double intensity = options_.is_not_hermitian ? z[0].real() * z[0].real() : 0;
      for (const LongComplex& amplitude : z) intensity += std::norm(amplitude);
      if (options_.has_interference)
        intensity += (std::polar(0.9L * u, p[slope_index] * v) * std::conj(z[0]) * z[1]).real();
      const long double signal =
          options_.has_undefined_rows && u >= 0.9 ? 0 : (1 + v) * intensity / total;
      const long double fraction = options_.has_background ? p[fraction_index] : 1;
      values.push_back(std::log(fraction * signal + (1 - fraction) * v));
    }
    return values;
  }

  [[nodiscard]] LongVector get_starts() const {
    LongVector starts(parameters.size());
    std::ranges::transform(parameters, starts.begin(), &Parameter::start);
    return starts;
  }

  const Observable x{"x", 0, 1};
  const Observable y{"y", 0, 1};
  const WaveRows events{83, 1};
  std::vector<Parameter> parameters;
  std::vector<ComplexExpr> coefficients;
  WaveComponents waves;
  Points points;

 private:
  [[nodiscard]] ComplexExpr build_wave(int a, int h) const {
    if (a == wave_count - 1) return {1.0};
    Expr angular = pow(y + 0.3 * h, a % 3);
    for (int k = 0; k < 4 && options_.is_costly; ++k) angular = cos(angular + 0.1 * a);
    if (options_.has_undefined_rows) angular = angular * sqrt(0.9 - x);
    if (a == wave_count - 2) return {angular * x};
    const Expr mass = a < 2 ? Expr(parameters[mass_index]) : 0.15 * a;
    const Expr width = a == 1 || a == 2 ? Expr(parameters[width_index]) : 0.3;
    return angular * sqrt(mass) / ComplexExpr(mass * mass - x, -mass * width * sqrt(x));
  }

  [[nodiscard]] std::vector<LongComplex> compute_amplitudes(const LongVector& p, long double u,
                                                            long double v) const {
    std::vector<LongComplex> amplitudes(options_.component_count);
    for (int a = 0; a < wave_count; ++a) {
      const long double first = a == 0 ? 1 : p[first_coefficient + 2 * a - 2];
      const long double second = a == 0 ? 0 : p[first_coefficient + 2 * a - 1];
      const LongComplex c =
          options_.is_polar ? std::polar(first, second) : LongComplex(first, second);
      const long double mass = a < 2 ? p[mass_index] : 0.15 * a;
      const long double width = a == 1 || a == 2 ? p[width_index] : 0.3;
      const LongComplex line =
          a == wave_count - 2
              ? u
              : std::sqrt(mass) / LongComplex(mass * mass - u, -mass * width * std::sqrt(u));
      for (int h = 0; h < options_.component_count; ++h) {
        long double angular = 1;
        for (int k = 0; k < a % 3; ++k) angular *= v + 0.3 * h;
        for (int k = 0; k < 4 && options_.is_costly; ++k) angular = std::cos(angular + 0.1 * a);
        if (options_.has_undefined_rows) angular *= std::sqrt(0.9 - u);
        amplitudes[h] += a == wave_count - 1 ? c : c * angular * line;
      }
    }
    return amplitudes;
  }

  WaveModelOptions options_;
  const WaveRows point_rows_{37, 2};
};

/// A likelihood of the model's events on one device.
struct WaveLikelihood {
  WaveLikelihood(const WaveModel& model, const Device& device, std::set<std::string> released = {})
      : function(std::make_shared<const LikelihoodGraph>(LikelihoodGraph::Definition{
                     .terms = {model.build_formula()}, .released = std::move(released)}),
                 device.instruction_set()) {
    Sample sample{.count = model.events.x.size(), .gpu = device.gpu()};
    for (std::size_t k = 0;
         const auto* column : {&model.events.x, &model.events.y, &model.events.weights})
      sample.columns[k++] = columns.emplace_back(View<const double>(*column), device.gpu()).data();
    function.set_data({sample}, static_cast<double>(sample.count));
  }
  std::vector<Array<double>> columns;
  LikelihoodFunction function;
};

void expect_exact_derivatives(const WaveModel& model, LikelihoodFunction& function,
                              const LongVector& point) {
  const std::vector<int>& free = function.get_graph().free_inputs;
  const std::size_t n = free.size();
  Vector x(n);
  for (std::size_t i = 0; i < n; ++i) x[i] = static_cast<double>(point[free[i]]);
  Vector gradient(n);
  Vector hessian(n * n);
  Vector first_order_gradient(n);
  const double value = function.evaluate(x.data(), gradient.data(), hessian.data());
  EXPECT_NEAR(function.evaluate(x.data(), first_order_gradient.data(), nullptr), value, 1e-11);
  EXPECT_NEAR(function.evaluate(x.data(), nullptr, nullptr), value, 1e-11);
  const Vector covariance = function.compute_gradient_covariance(x.data()).value();

  constexpr long double step = 1e-5;
  const auto compute_shifted = [&](std::size_t i, int i_steps, std::size_t j, int j_steps) {
    LongVector p = point;
    p[free[i]] += i_steps * step;
    p[free[j]] += j_steps * step;
    return model.compute_log_densities(p);
  };
  const auto sum_terms = [&](const LongVector& terms) {
    return -std::inner_product(terms.begin(), terms.end(), model.events.weights.begin(), 0.0L);
  };
  const auto expect_close = [](double actual, long double expected) {
    EXPECT_NEAR(actual, static_cast<double>(expected), 2e-6 * (1 + std::abs(actual)));
  };
  const long double expected_value = sum_terms(model.compute_log_densities(point));
  EXPECT_NEAR(value, static_cast<double>(expected_value), 1e-11);
  std::vector<LongVector> scores;
  LongVector axis_sums;
  for (std::size_t i = 0; i < n; ++i) {
    LongVector& score = scores.emplace_back(compute_shifted(i, 1, i, 0));
    const LongVector below = compute_shifted(i, -1, i, 0);
    axis_sums.push_back(sum_terms(score) + sum_terms(below));
    for (std::size_t k = 0; k < score.size(); ++k) score[k] = (score[k] - below[k]) / (2 * step);
    expect_close(gradient[i], sum_terms(score));
    expect_close(first_order_gradient[i], sum_terms(score));
    for (std::size_t j = 0; j <= i; ++j) {
      SCOPED_TRACE(testing::Message() << "element " << i << ", " << j);
      const long double diagonal_sum =
          sum_terms(compute_shifted(i, 1, j, 1)) + sum_terms(compute_shifted(i, -1, j, -1));
      expect_close(
          hessian[i * n + j],
          (diagonal_sum - axis_sums[i] - axis_sums[j] + 2 * expected_value) / (2 * step * step));
      long double product = 0;
      for (std::size_t k = 0; k < score.size(); ++k)
        product += std::pow(model.events.weights[k], 2) * score[k] * scores[j][k];
      expect_close(covariance[i * n + j], product);
    }
  }
}

using PointSums = DeviceTest;
FEMTOBARN_ON_EVERY_DEVICE(PointSums);

TEST_P(PointSums, DerivativesMatchFiniteDifferences) {
  for (const WaveModelOptions& options : std::vector<WaveModelOptions>{
           {.name = "coefficients"},
           {.name = "free shape", .has_free_shape = true, .is_polar = true},
           {"components", 3, true, true},
           {.name = "interference",
            .component_count = 2,
            .has_free_shape = true,
            .has_interference = true},
           {"undefined rows", 2, true, true, true, true, true},
           {.name = "cached columns", .has_free_shape = true, .is_costly = true},
           {.name = "not Hermitian", .has_background = true, .is_not_hermitian = true}}) {
    SCOPED_TRACE(options.name);
    const WaveModel model(options);
    WaveLikelihood likelihood(model, GetParam());
    expect_exact_derivatives(model, likelihood.function, model.get_starts());
  }
}

TEST_P(PointSums, ReleasedParameterLeavesTheOverlapMatrix) {
  const WaveModel model({.name = "released"});
  EXPECT_EQ(
      WaveLikelihood(model, GetParam()).function.get_graph().overlap_inputs.at(0).count_waves(),
      wave_count);
  WaveLikelihood likelihood(model, GetParam(), {"mass"});
  EXPECT_EQ(likelihood.function.get_graph().overlap_inputs.at(0).count_waves(), wave_count - 2);
  LongVector point = model.get_starts();
  point[mass_index] = 0.5;
  expect_exact_derivatives(model, likelihood.function, point);
}

TEST(PointSum, EvaluatesAtOtherValuesOfFixedParameters) {
  const WaveModel model({.name = "fixed", .component_count = 2});
  const Expr total = sum_overlaps(model.coefficients, model.waves, 1.0 + model.y, model.points);
  EXPECT_TRUE(total.observables().empty());
  for (const double mass : {0.6, 0.5, 0.6}) {
    LongVector point = model.get_starts();
    point[mass_index] = mass;
    const auto expected = static_cast<double>(model.compute_norm(point));
    EXPECT_NEAR(total.evaluate({{"mass", mass}}), expected, 1e-13 * expected);
    EXPECT_NEAR(replace_variables(total, {{"mass", mass}, {"x", 0.0}}).evaluate(), expected,
                1e-13 * expected);
  }
}

TEST(PointSum, NestedSumsHaveForwardDerivatives) {
  const Observable x("x", 0, 5);
  const Parameter a("a", 2);
  const auto points = std::make_shared<const PointSet>(
      std::vector<Expr>{x}, std::vector<Vector>{{1, 2, 3}}, Vector{0.5, -1, 2});
  // The inner sum is 4.5 a, and the outer one 1.5 a^2 + 4.5 * 4.5 a.
  const Expr total = sum_over_points(a * a + x * sum_over_points(a * x, points), points);
  Graph graph;
  Lowering lower(graph, {&a, 1}, {}, {});
  Derivatives differentiate(graph);
  const NodeId value = lower(total);
  const NodeId slope = differentiate(value, 0);
  const Plan plan = make_plan(graph, std::array{value, slope, differentiate(slope, 0)});
  Evaluator evaluator(plan, Device("cpu").instruction_set());
  evaluator.run(lower.inputs());
  EXPECT_DOUBLE_EQ(evaluator.output(0), 46.5);
  EXPECT_DOUBLE_EQ(evaluator.output(1), 26.25);
  EXPECT_DOUBLE_EQ(evaluator.output(2), 3);
}

TEST(PointSum, OnlyCostlyWavesAreCached) {
  for (const bool is_costly : {false, true}) {
    const LikelihoodGraph graph(
        {{WaveModel({.name = "cache", .is_costly = is_costly}).build_formula()}});
    EXPECT_EQ(graph.get_tape(LikelihoodGraph::TapeKind::hessian).cached_columns.size(),
              is_costly ? 1U : 0U);
  }
}

}  // namespace
}  // namespace femtobarn::stats
