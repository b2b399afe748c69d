// The minimiser on plain functions, through the Objective interface alone.

#include <gtest/gtest.h>

#include <array>
#include <cmath>

#include "minimize/covariance.hpp"
#include "minimize/newton.hpp"
#include "minimize/profile.hpp"

namespace femtobarn::minimize {
namespace {

static_assert(TwiceDifferentiable<double(const double*, double*, double*)>);
static_assert(!TwiceDifferentiable<double(const double*)>);

/// (1 - x)^2 + 100 (y - x^2)^2. Its profile in x is (1 - x)^2, along the valley y = x^2.
class Rosenbrock final : public Objective {
 public:
  explicit Rosenbrock(double max_x) : bounds_{{-2, -3}, {max_x, 20}} {}

  [[nodiscard]] const Bounds& get_bounds() const override { return bounds_; }

  double evaluate(const double* point, double* gradient, double* hessian) override {
    const double x = point[0];
    const double y = point[1];
    EXPECT_TRUE(x >= bounds_.lower[0] && x <= bounds_.upper[0]) << x;
    gradient[0] = -2 * (1 - x) - 400 * x * (y - x * x);
    gradient[1] = 200 * (y - x * x);
    hessian[0] = 2 - 400 * y + 1200 * x * x;
    hessian[1] = hessian[2] = -400 * x;
    hessian[3] = 200;
    return (1 - x) * (1 - x) + 100 * (y - x * x) * (y - x * x);
  }

 private:
  Bounds bounds_;
};

constexpr int max_evaluations = 400;

TEST(Minimizer, FindsRosenbrockMinimumWithCovarianceAndProfile) {
  Rosenbrock objective(4);
  Minimizer minimizer(objective, max_evaluations);
  const Minimum minimum = minimizer.minimize_with_restarts({-1.2, 1}, objective.get_bounds(), 0);
  ASSERT_TRUE(minimum.is_strict());
  EXPECT_NEAR(minimum.x[0], 1, 1e-5);
  EXPECT_NEAR(minimum.x[1], 1, 1e-5);

  const CovarianceEstimate estimate = estimate_covariance(minimizer, minimum);
  EXPECT_TRUE(estimate.at_bound.empty() && estimate.undetermined.empty());
  const std::array expected_covariance{0.5, 1.0, 1.0, 2.005};  // the inverse Hessian at (1, 1)
  for (std::size_t k = 0; k < expected_covariance.size(); ++k)
    EXPECT_NEAR(estimate.covariance[k], expected_covariance.at(k), 1e-2);

  Profile profile(minimizer, minimum.x, minimum.get_value(), estimate.inverse_hessian);
  const std::array indices{0};
  const Profile::Point point = profile.evaluate_point(indices, std::array{0.5});
  EXPECT_NEAR(point.rise, 0.25, 1e-5);
  EXPECT_NEAR(point.x[1], 2.25, 1e-4);
  for (const double direction : {-1.0, 1.0}) {
    const Profile::Crossing crossing = profile.find_crossing(indices, {&direction, 1}, 0.5);
    EXPECT_FALSE(crossing.is_at_bound);
    EXPECT_NEAR(crossing.factor, std::sqrt(0.5), 1e-4);
  }
}

TEST(Minimizer, TakesErrorAtActiveBoundFromProfile) {
  Rosenbrock objective(0.5);
  Minimizer minimizer(objective, max_evaluations);
  const Minimum minimum = minimizer.minimize_with_restarts({-1.2, 1}, objective.get_bounds(), 2);
  ASSERT_TRUE(minimum.is_strict());
  EXPECT_EQ(minimum.x[0], 0.5);
  EXPECT_NEAR(minimum.x[1], 0.25, 1e-6);

  const CovarianceEstimate estimate = estimate_covariance(minimizer, minimum);
  EXPECT_EQ(estimate.at_bound, std::vector{0});
  // The profile rises from 0.25 to 0.75 at x = 1 - sqrt(0.75).
  EXPECT_NEAR(std::sqrt(estimate.covariance[0]), std::sqrt(0.75) - 0.5, 5e-3);
}

}  // namespace
}  // namespace femtobarn::minimize
