// HistFactory models and their yields, through the C++ interface.

#include <gtest/gtest.h>

#include <cmath>
#include <sstream>

#include "femtobarn/stats.hpp"

namespace femtobarn::stats {
namespace {

TEST(TemplateModels, CountingExperimentHasItsClosedForm) {
  const TemplateSample signal{.name = "signal", .counts = {5}, .modifiers = {NormFactor("mu")}};
  const TemplateSample top{.name = "top", .counts = {20}, .modifiers = {ShapeSys("b", {3})}};
  const TemplateModel model({{"sr", {signal, top}}});
  const Result result = fit(model, {{{"sr", {30}}}});
  ASSERT_TRUE(result.valid);
  EXPECT_NEAR(result.values.at("mu"), 2, 1e-5);
  EXPECT_NEAR(result.errors.at("mu"), std::sqrt(39.0) / 5, 1e-5);

  const YieldTable table = compute_yields(result);
  EXPECT_NEAR(table.sample_total_errors.at("top"), 3, 1e-5);
  EXPECT_NEAR(table.total_error, std::sqrt(30.0), 1e-5);
  EXPECT_NEAR(compute_yields(result, true).total, 25, 1e-12);
  std::ostringstream text;
  text << table;
  EXPECT_NE(text.str().find("10.0 +- 6.2"), std::string::npos);
}

TEST(TemplateModels, ModifiersReachTheirVariations) {
  const Parameter jes("jes", 0);
  const TemplateSample top{.name = "top",
                           .counts = {10, 20},
                           .errors = {1, 4},
                           .modifiers = {NormSys(jes, 0.5, 1.5), HistoSys("jes", {8, 21}, {11, 18}),
                                         Lumi("lumi", 0.1), ShapeFactor("free"), NormFactor(2.0)}};
  const TemplateModel model({{"sr", {top}}});
  EXPECT_EQ(&model.get_parameter("jes").node(), &jes.node());
  const TemplateDataset data =
      model.compute_expected_data({{"jes", -1}, {"free[0]", 3}, {"staterror_sr[1]", 2}});
  EXPECT_NEAR(data.counts.at("sr")[0], 24, 1e-12);
  EXPECT_NEAR(data.counts.at("sr")[1], 42, 1e-12);
  EXPECT_EQ(data.auxiliary,
            (Values{{"jes", -1}, {"lumi", 1}, {"staterror_sr[0]", 1}, {"staterror_sr[1]", 2}}));
}

TEST(TemplateModels, RepeatedChannelNameThrows) {
  const TemplateChannel channel{"sr", {{.name = "top", .counts = {1}}}};
  EXPECT_THROW(TemplateModel({channel, channel}), ArgumentError);
}

}  // namespace
}  // namespace femtobarn::stats
