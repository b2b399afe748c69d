// The minimiser's methods for many parameters: blocked linear algebra, refits, kinks and mirror
// minima.

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <numeric>
#include <random>

#include "minimize/block_cholesky.hpp"
#include "minimize/covariance.hpp"
#include "minimize/profile.hpp"
#include "support/devices.hpp"

namespace femtobarn::minimize {
namespace {

/// A diagonally dominant matrix whose off-diagonal elements are random where `is_coupled`.
Vector make_matrix(int n, const std::function<bool(int, int)>& is_coupled) {
  std::mt19937_64 generator(n);
  std::uniform_real_distribution<double> uniform(-1, 1);
  Vector matrix(static_cast<std::size_t>(n) * n);
  for (int i = 0; i < n; ++i) {
    matrix[i * n + i] += 0.5;
    for (int j = 0; j < i; ++j) {
      if (!is_coupled(i, j)) continue;
      const double element = matrix[i * n + j] = matrix[j * n + i] = uniform(generator);
      matrix[i * n + i] += std::abs(element);
      matrix[j * n + j] += std::abs(element);
    }
  }
  return matrix;
}

std::vector<InstructionSet> list_instruction_sets() {
  std::vector<InstructionSet> sets;
  for (const Device& device : devices()) {
    if (device.gpu() < 0) sets.push_back(device.instruction_set());
  }
  return sets;
}

TEST(BlockCholesky, SolvesAndInvertsEachPattern) {
  const std::vector<std::function<bool(int, int)>> patterns{
      [](int, int) { return true; }, [](int i, int j) { return i - j < 3; },
      [](int i, int j) { return j < 5 || i / 7 == j / 7; },
      [](int i, int j) { return (i * 31 + j * 17) % 97 == 0; }};
  for (const InstructionSet set : list_instruction_sets()) {
    for (const int n : {25, 70, 203}) {
      for (const auto& pattern : patterns) {
        const Vector matrix = make_matrix(n, pattern);
        std::vector<bool> is_included(n, true);
        is_included[3] = is_included[n - 2] = false;
        Vector inverse = matrix;
        ASSERT_TRUE(invert_active_block(inverse, is_included, set).empty());

        Vector diagonal(n);
        for (int i = 0; i < n; ++i) diagonal[i] = matrix[i * n + i];
        Vector storage(matrix.size());
        BlockCholesky cholesky(n, storage.data(), set);
        ASSERT_TRUE(cholesky.factorise(matrix.data(), diagonal, is_included));
        Vector solution(n);
        solution[7] = 1;
        EXPECT_NEAR(cholesky.solve(solution.data()), inverse[7 * n + 7], 1e-13);
        for (int i = 0; i < n; ++i) {
          EXPECT_NEAR(solution[i], inverse[7 * n + i], 1e-13);
          for (int j = 0; j < n && is_included[j]; j += 2) {
            const double product =
                std::inner_product(&inverse[i * n], &inverse[i * n] + n, &matrix[j * n], 0.0);
            ASSERT_NEAR(product, i == j ? 1 : 0, 1e-12) << n << ", " << i << ", " << j;
          }
        }
      }
    }
  }
}

TEST(BlockCholesky, ExcludesSingularRows) {
  constexpr int n = 50;
  const Vector regular = make_matrix(n, [](int, int) { return true; });
  Vector matrix = regular;
  const auto get_source = [](int i) { return i == 40 ? 2 : i; };
  for (int k = 0; k < n * n; ++k) matrix[k] = regular[get_source(k / n) * n + get_source(k % n)];
  std::vector<bool> is_included(n, true);
  EXPECT_EQ(invert_active_block(matrix, is_included), std::vector{40});
  Vector expected = regular;
  is_included[40] = false;
  invert_active_block(expected, is_included);
  for (int k = 0; k < n * n; ++k) ASSERT_NEAR(matrix[k], expected[k], 1e-13);
}

/// x' A x / 2 - b' x, plus a function of each parameter.
class SeparableObjective : public Objective {
 public:
  /// The value, the slope and the curvature of the function of parameter i.
  using Summand = std::function<std::array<double, 3>(int i, double x)>;

  SeparableObjective(Vector matrix, Vector linear, Summand summand)
      : matrix(std::move(matrix)),
        linear(std::move(linear)),
        summand_(std::move(summand)),
        bounds_{Vector(this->linear.size(), -20), Vector(this->linear.size(), 20)} {}

  [[nodiscard]] const Bounds& get_bounds() const override { return bounds_; }
  [[nodiscard]] std::span<const int> get_kinked_parameters() const override { return kinked; }
  std::vector<int> list_multimodal_parameters(const double* /*x*/) override { return multimodal; }

  double evaluate(const double* x, double* gradient, double* hessian) override {
    const int n = get_parameter_count();
    hessian_count += hessian != nullptr ? 1 : 0;
    if (hessian != nullptr) std::ranges::copy(matrix, hessian);
    double value = 0;
    for (int i = 0; i < n; ++i) {
      const double product = std::inner_product(x, x + n, &matrix[i * n], 0.0);
      const auto [summand, slope, curvature] = summand_(i, x[i]);
      value += x[i] * (0.5 * product - linear[i]) + summand;
      if (gradient != nullptr) gradient[i] = product - linear[i] + slope;
      if (hessian != nullptr) hessian[i * n + i] += curvature;
    }
    return value;
  }

  Vector matrix;
  Vector linear;
  std::vector<int> kinked;
  std::vector<int> multimodal;
  int hessian_count = 0;

 private:
  Summand summand_;
  Bounds bounds_;
};

Vector make_linear_terms(int n) {
  Vector linear(n);
  for (int i = 0; i < n; ++i) linear[i] = 3 * std::sin(1.7 * i * i);
  return linear;
}

TEST(LargeMinimization, FindsMinimaAtKinksLikeCoordinateDescent) {
  for (const int n : {6, 60}) {
    SeparableObjective lasso(
        make_matrix(n, [](int i, int j) { return i - j < 4; }), make_linear_terms(n),
        [](int, double x) { return std::array{std::abs(x), x < 0 ? -1.0 : 1.0, 0.0}; });
    lasso.kinked.resize(n);
    std::iota(lasso.kinked.begin(), lasso.kinked.end(), 0);
    Vector expected(n);
    for (int step = 0; step < 300 * n; ++step) {
      const int i = step % n;
      expected[i] = 0;
      const double force = lasso.linear[i] - std::inner_product(expected.begin(), expected.end(),
                                                                &lasso.matrix[i * n], 0.0);
      expected[i] =
          std::copysign(std::max(std::abs(force) - 1, 0.0), force) / lasso.matrix[i * n + i];
    }
    ASSERT_GT(std::ranges::count(expected, 0.0), 0);

    Minimizer minimizer(lasso, 400);
    for (const Minimum& minimum :
         {minimizer.minimize_with_restarts(Vector(n), lasso.get_bounds(), 6),
          minimizer.minimize_local(Vector(n, 1.0), lasso.get_bounds())}) {
      ASSERT_TRUE(minimum.is_strict());
      for (int i = 0; i < n; ++i) {
        EXPECT_NEAR(minimum.x[i], expected[i], 1e-5);
        EXPECT_EQ(minimum.x[i] == 0, expected[i] == 0);
      }
    }
  }
}

TEST(LargeMinimization, ProfilesWithoutHessians) {
  constexpr int n = 40;
  SeparableObjective objective(
      make_matrix(n, [](int i, int j) { return (i + j) % 3 == 0; }), make_linear_terms(n),
      [](int, double x) { return std::array{std::exp(x), std::exp(x), std::exp(x)}; });
  Minimizer minimizer(objective, 400);
  const Minimum minimum = minimizer.minimize_local(Vector(n), objective.get_bounds());
  Profile profile(minimizer, minimum.x, minimum.get_value(),
                  estimate_covariance(minimizer, minimum).inverse_hessian);
  for (const double offset : {-0.9, 0.8}) {
    constexpr int index = 5;
    objective.hessian_count = 0;
    const Profile::Point point = profile.evaluate_point({&index, 1}, {&offset, 1});
    EXPECT_EQ(objective.hessian_count, 0);
    Bounds bounds = objective.get_bounds();
    bounds.fix_parameter(index, minimum.x[index] + offset);
    const Minimum expected = minimizer.minimize_local(Vector(n), bounds);
    EXPECT_NEAR(point.rise, expected.get_value() - minimum.get_value(), 1e-7);
    for (int i = 0; i < n; ++i) EXPECT_NEAR(point.x[i], expected.x[i], 1e-4);
  }
}

TEST(LargeMinimization, FindsLowerMirrorMinimum) {
  for (const int n : {3, 30}) {
    // Parameter 1 has the double well 4 (x^2 - 1)^2, and a slope that favours the negative side.
    Vector linear(n);
    linear[1] = -0.3;
    SeparableObjective objective(
        make_matrix(n, [](int i, int j) { return i == j + 1; }), linear, [](int i, double x) {
          const double depth = i == 1 ? 4 : 0;
          return std::array{depth * std::pow(x * x - 1, 2), depth * 4 * x * (x * x - 1),
                            depth * (12 * x * x - 4)};
        });
    Minimizer minimizer(objective, 400);
    const Vector start(n, 0.8);
    EXPECT_GT(minimizer.minimize_with_restarts(start, objective.get_bounds(), 6).x[1], 0.8);
    objective.multimodal = {0, 1};
    EXPECT_LT(minimizer.minimize_with_restarts(start, objective.get_bounds(), 6).x[1], -0.8);
  }
}

}  // namespace
}  // namespace femtobarn::minimize
