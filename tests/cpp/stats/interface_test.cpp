// Logical operators, seeds, category labels and blinding through the C++ interface.

#include <gtest/gtest.h>

#include "femtobarn/stats.hpp"

namespace femtobarn::stats {
namespace {

template <class T>
concept AllowsChainedComparison = requires(T x) { (0.0 < x) < 1.0; };
template <class T>
concept IsCondition = requires(T condition) { where(condition, 1.0, 2.0); };

static_assert(!AllowsChainedComparison<Observable>);
static_assert(IsCondition<Expr> && !IsCondition<bool>);
static_assert(!std::is_constructible_v<bool, Comparison>);

TEST(Operators, MatchDoubleSemantics) {
  const Parameter a("a", 0);
  const Parameter b("b", 0);
  for (const double u : {-2.0, 0.0, 0.5}) {
    for (const double v : {-2.0, 0.0, 3.0}) {
      const Values values{{"a", u}, {"b", v}};
      EXPECT_EQ((a == b).evaluate(values), u == v ? 1 : 0);
      EXPECT_EQ((a != b).evaluate(values), u != v ? 1 : 0);
      EXPECT_EQ((a & b).evaluate(values), u != 0 && v != 0 ? 1 : 0);
      EXPECT_EQ((a | b).evaluate(values), u != 0 || v != 0 ? 1 : 0);
      EXPECT_EQ((~a).evaluate(values), u == 0 ? 1 : 0);
    }
  }
}

TEST(Seeds, AreRandomByDefaultAndRecordedInStudy) {
  const Gaussian model(Observable("x", -5, 5), Parameter("mean", 0), 1);
  EXPECT_NE(to_vector(generate(model, 5).at("x")), to_vector(generate(model, 5).at("x")));
  const Study study = toys(model, {.n_toys = 3, .n_events = 20});
  EXPECT_NE(toys(model, {.n_toys = 3, .n_events = 20}).values, study.values);
  EXPECT_EQ(toys(model, {.n_toys = 3, .n_events = 20, .seed = study.seed}).values, study.values);
}

TEST(Categories, UnknownLabelWithEmptyCategoryThrows) {
  const Gaussian shape(Observable("x", -5, 5), Parameter("mean", 0), 1);
  const std::vector<double> x{0, 1, 9, 0};
  const std::vector<double> labels{1, 2, 2, 7};
  const Data data{{"x", x}, {"kind", labels}};
  EXPECT_THROW(Likelihood(Simultaneous("kind", {{1, shape}, {3, shape}}), data), ArgumentError);
  const Likelihood subset(Simultaneous("kind", {{1, shape}, {2, shape}}), data);
  EXPECT_EQ(subset.events(), 2U);
  EXPECT_EQ(subset.excluded(), 1U);
  EXPECT_EQ(subset.excluded_by_category(), 1U);
}

TEST(Blinding, AccessorsDoNotRevealTheOffset) {
  const Parameter mean = Parameter("mean", 0.25, -3, 4).blinded("phrase", 1);
  EXPECT_EQ(mean.start(), 0.25);
  EXPECT_EQ(mean.lower(), -3);
  EXPECT_EQ(mean.upper(), 4);
  const std::vector<double> x{-1, 0, 2};
  const Likelihood likelihood(Gaussian(Observable("x", -20, 20), mean, 1), {{"x", x}});
  EXPECT_THROW(std::ignore = likelihood.start(), ArgumentError);
  EXPECT_THROW(std::ignore = mean.evaluate(fit(likelihood).values), ArgumentError);
}

}  // namespace
}  // namespace femtobarn::stats
