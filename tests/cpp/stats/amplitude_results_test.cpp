// Backgrounds, samples, fit fractions and minima of amplitude models, through the C++ interface.

#include <cmath>
#include <sstream>

#include "femtobarn/amplitudes.hpp"
#include "support/devices.hpp"

namespace femtobarn::amplitudes {
namespace {

/// With massless particles the plot is a triangle, on which the moments of s12 are known.
class AmplitudeResultsTest : public ::testing::Test {
 protected:
  [[nodiscard]] Isobar make_model(const IsobarOptions& options = {}) const {
    const Wave slope("slope", FormulaLine([](const Expr& s) { return ComplexExpr(s); }),
                     {.pair = Pair{1, 2}, .coefficient = ComplexExpr(slope_)});
    return {plot_, {Wave("flat", NonResonant()), slope}, options};
  }

  DalitzPlot plot_{1, {0, 0, 0}};
  Parameter slope_{"slope", 2};
};

TEST_F(AmplitudeResultsTest, FractionsMatchTheMomentsOfATriangle) {
  // The means of s12 and of its square are 1/3 and 1/6, so that of (1 + 2 s12)^2 is 3.
  const FitFractions fractions = compute_fit_fractions(make_model());
  EXPECT_NEAR(fractions.values.at("flat"), 1.0 / 3, 1e-6);
  EXPECT_NEAR(fractions.values.at("slope"), 2.0 / 9, 1e-6);
  EXPECT_NEAR(fractions.interference[1], 4.0 / 9, 1e-6);
  std::ostringstream table;
  table << fractions;
  EXPECT_NE(table.str().find("33.333"), std::string::npos);
}

TEST_F(AmplitudeResultsTest, BackgroundIsNormalisedOnThePlot) {
  const std::vector<double> s12{0.25, 0.75};
  const std::vector<double> s13{0.5, 0.5};
  const Array<double> density =
      Background(make_model(), plot_.s12()).density({{"s12", s12}, {"s13", s13}});
  EXPECT_NEAR(density[0], 6 * 0.25, 1e-6);
  EXPECT_EQ(density[1], 0);
}

TEST_F(AmplitudeResultsTest, FindsTheMinimumAndTheErrorOfASample) {
  const Events simulated = generate(Background(make_model()), 20'000, {.seed = 1});
  const Isobar model = make_model({.efficiency = Sample(simulated)});
  const std::vector<LocalMinimum> minima =
      find_minima(model, generate(make_model(), 5000, {.seed = 2}), {.start_count = 6, .seed = 3});
  const LocalMinimum& best = minima.front();
  ASSERT_TRUE(best.valid);
  EXPECT_NEAR(best.values.at("slope"), 2, 4 * best.errors.at("slope"));
  EXPECT_TRUE(best.fractions.has_value());
  const double ratio = compute_sample_errors(best).errors.at("slope") / best.errors.at("slope");
  EXPECT_GT(ratio, 0.4);
  EXPECT_LT(ratio, 1.0);
  EXPECT_GT(best.goodness_of_fit().p_value, 1e-3);
  EXPECT_EQ(project_waves(best, {.observable = "m23"}).waves.size(), 2U);
}

}  // namespace
}  // namespace femtobarn::amplitudes
