#include "femtobarn/graph/expression.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "graph/expression/interval_bounds.hpp"

namespace femtobarn::graph {
namespace {

TEST(Expression, ReportsKindSymbolAndArguments) {
  const Observable x("x", 0, 1);
  const Parameter tau("tau", 2);
  const Expr quotient = -x / tau;
  EXPECT_EQ(quotient.kind(), ExprKind::operation);
  EXPECT_EQ(quotient.symbol(), "/");
  EXPECT_EQ(Parameter(quotient.arguments()[1]).name(), "tau");
  EXPECT_EQ(cosh(quotient).kind(), ExprKind::function);
  EXPECT_EQ((Expr(2) * 3).value(), 6);
  const std::string text = format_formula(cosh(quotient) * (x % 0.5 >= 0.25));
  EXPECT_EQ(text, "cosh(-x / tau) * (fmod(x, 0.5) >= 0.25)");
  EXPECT_EQ(format_formula(parse(text, {{"x", x}, {"tau", tau}})), text);
}

TEST(Expression, FunctionsMatchStandardLibrary) {
  const Parameter a("a", -2.5);
  EXPECT_NEAR(lgamma(a).evaluate(), std::lgamma(-2.5), 1e-14);
  EXPECT_DOUBLE_EQ(atan2(a, -3).evaluate(), std::atan2(-2.5, -3));
  EXPECT_EQ(ceil(a).evaluate(), -2);
  EXPECT_EQ((a % 2).evaluate(), -0.5);
  EXPECT_EQ(mod(a, 2).evaluate(), 1.5);
}

TEST(BoundsProgram, BoundsStepsRemaindersAndSpecialFunctions) {
  const Observable x("x", 0.5, 7.25);
  const auto expect_bounds = [](const Expr& expr, double lower, double upper) {
    const auto get_range = [](const Observable& y) { return Interval{y.lower(), y.upper()}; };
    const Interval bounds = BoundsProgram(expr, {}, get_range).evaluate({});
    EXPECT_NEAR(bounds.lower, lower, 1e-12) << format_formula(expr);
    EXPECT_NEAR(bounds.upper, upper, 1e-12) << format_formula(expr);
  };
  expect_bounds(floor(x), 0, 7);
  expect_bounds(ceil(x), 1, 8);
  expect_bounds(x % 2, 0, 2);
  expect_bounds(-x % 2, -2, 0);
  expect_bounds(mod(-x, 2), 0, 2);
  expect_bounds(asin(x / 8), std::asin(0.5 / 8), std::asin(7.25 / 8));
  expect_bounds(acos(x / 8), std::acos(7.25 / 8), std::acos(0.5 / 8));
  expect_bounds(lgamma(x), -0.12148629053584961, std::lgamma(7.25));
}

}  // namespace
}  // namespace femtobarn::graph
