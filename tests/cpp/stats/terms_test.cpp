// Sums of likelihood terms of separate data sets.

#include <gtest/gtest.h>

#include "femtobarn/stats.hpp"
#include "stats/likelihood/binned_term.hpp"
#include "stats/likelihood/likelihood_state.hpp"
#include "stats/likelihood/unbinned_term.hpp"

namespace femtobarn::stats {
namespace {

TEST(LikelihoodTerms, SumEqualsSumOfSeparateLikelihoods) {
  const Observable x("x", -5, 5);
  const Observable y("y", -4, 4);
  const Parameter mean("mean", 0);
  const Gaussian x_model(x, mean, 1);
  const Gaussian y_model(y, mean, 2);
  const Events x_events = generate(x_model, 100, {.seed = 1, .device = "cpu"});
  const Events y_events = generate(y_model, 50, {.seed = 2, .device = "cpu"});
  const Histogram histogram{{{"x", {-5, -1, 0, 1, 5}}}, {4, 11, 9, 6}};

  const LikelihoodOptions options{.device = "cpu"};
  LikelihoodState sum({.terms = {make_unbinned_term(x_model, x_events, options),
                                 make_binned_term(x_model, histogram, options),
                                 make_constraint_term({{mean, 0.5, 0.2}}),
                                 make_unbinned_term(y_model, y_events, options)},
                       .device = "cpu"});
  EXPECT_EQ(sum.event_counts.in_range, 180U);

  const std::vector point{0.3};
  Evaluation expected{0.5, {-5}, {25}};  // the constraint, one standard deviation below its mean
  for (const Likelihood& separate :
       {Likelihood(x_model, x_events, options), Likelihood(x_model, histogram, options),
        Likelihood(y_model, y_events, options)}) {
    const Evaluation term = separate.evaluate(point);
    expected.value += term.value;
    expected.gradient[0] += term.gradient[0];
    expected.hessian[0] += term.hessian[0];
  }
  double gradient = 0;
  double curvature = 0;
  EXPECT_NEAR(sum.function.evaluate(point.data(), &gradient, &curvature), expected.value, 1e-10);
  EXPECT_NEAR(gradient, expected.gradient[0], 1e-10);
  EXPECT_NEAR(curvature, expected.hessian[0], 1e-10);
}

}  // namespace
}  // namespace femtobarn::stats
