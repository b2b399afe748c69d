// The C++ constructors of isobar models, against std::complex arithmetic.

#include <gtest/gtest.h>

#include <cmath>

#include "femtobarn/amplitudes.hpp"

namespace femtobarn::amplitudes {
namespace {

DalitzPlot make_three_pion_plot() { return {1.86484, {0.1349766, 0.13957018, 0.13957018}}; }

/// Returns the value of a wave of the pair (1, 2) at s12 = 0.8 and s13 = 1.1.
std::complex<double> evaluate_test_wave(const LineShape& line_shape, int spin = 0) {
  const Isobar model(make_three_pion_plot(),
                     {Wave("wave", line_shape, {.pair = Pair{1, 2}, .spin = spin})});
  const std::vector s12{0.8};
  const std::vector s13{1.1};
  return compute_amplitudes(model, {{"s12", s12}, {"s13", s13}}).at(0).components.at(0).at(0);
}

TEST(IsobarModel, LineShapesHaveTheirValues) {
  using Complex = std::complex<double>;
  const auto expect_value = [](const LineShape& line_shape, Complex expected, int spin = 0) {
    EXPECT_LT(std::abs(evaluate_test_wave(line_shape, spin) - expected), 1e-12)
        << line_shape.kind();
  };
  const Complex propagator = 1.0 / Complex(0.81 - 0.8, -0.9 * 0.2);
  expect_value(BreitWigner(0.9, 0.2, false), propagator);
  expect_value(FormulaLine("1 / (mass^2 - s - 0.9j * g)", {{"g", Expr(0.2)}}, 0.9), propagator);
  expect_value(FormulaLine([](const Expr& s) { return 1.0 / ComplexExpr(0.81 - s, -0.18); }),
               propagator);
  expect_value(Flatte(0.9, {FlatteChannel(0.18, 0, 0)}), propagator);
  expect_value(Pole(0.5, 0.3), 1.0 / (Complex(0.5, -0.3) * Complex(0.5, -0.3) - 0.8));
  expect_value(NonResonant(2.0, "power"), 1 / 0.64);
  expect_value(Spline({0, 4}, {ComplexExpr(0.0), ComplexExpr(5.0, 10.0)}, {.variable = "s"}),
               {1, 2});
  expect_value(Spline({0, 2}, {2.0, 2.0}, {0.5, 0.5}), std::polar(2.0, 0.5));
  expect_value(GeneralisedLass(1.4, 0.3), evaluate_test_wave(Lass(1.4, 0.3)));
  const GounarisSakurai rho(0.775, 0.15);
  expect_value(RhoOmega(rho, {.delta = 0.0}), evaluate_test_wave(rho, 1), 1);
  expect_value(KMatrix({Cartesian("beta", {0, 2}, true)}, {}),
               Complex(0, 2) * evaluate_test_wave(KMatrix({ComplexExpr(1.0)}, {})));
}

TEST(IsobarModel, ChargePairMeasuresTheTotalAsymmetry) {
  const DalitzMap efficiency({1, 2}, {{{0, 1, 3}, {0, 3}}});
  const Isobar plus(make_three_pion_plot(),
                    {Wave("flat", NonResonant(), {.coefficient = CpCartesian("c", 1, 0, true)})},
                    {.efficiency = efficiency, .vetoes = {Veto({2, 3}, 0.475, 0.505)}});
  const std::vector s{1.0, 1.1, 1.2, 1.3, 2.9};
  const std::vector charges{1.0, 1.0, 1.0, -1.0, -1.0};
  const Result result = fit(ChargePair(plus, plus.conjugate(), "charge"),
                            Data{{"s12", s}, {"s13", s}, {"charge", charges}});
  EXPECT_EQ(result.excluded, 1U);
  EXPECT_NEAR(result.values.at("c_delta_re"), 2 - std::sqrt(3.0), 1e-3);
}

TEST(IsobarModel, SymmetricAmplitudeDecaysAsOneEigenstate) {
  const Isobar model(make_three_pion_plot(), {Wave("flat", NonResonant())});
  const Mixing mixing(model, Observable("t", 0, 100), 0.5, 0.7, 0.2, {.conjugate_sign = -1});
  EXPECT_NEAR(mixing.integral({{"t", {{0, 1}}}}), 1 - std::exp(-0.8 / 0.5), 1e-9);
  EXPECT_THROW(Mixing(model, Observable("t", 0, 1), 0.5, 0.0, 0.0, {}), ArgumentError);
}

}  // namespace
}  // namespace femtobarn::amplitudes
