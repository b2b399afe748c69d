// Generates, fits and integrates every shape. The Python suite compares the formulas with SciPy's.

#include <cmath>
#include <numeric>
#include <set>

#include "femtobarn/stats.hpp"
#include "support/devices.hpp"
#include "support/stats_shapes.hpp"

namespace femtobarn::stats {
namespace {

using Shapes = DeviceTest;
FEMTOBARN_ON_EVERY_DEVICE(Shapes);

void expect_initial_values_recovered(const Shape& model, const Result& result) {
  EXPECT_TRUE(result.valid) << result;
  for (const Parameter& parameter : model.parameters())
    EXPECT_NEAR(result.values.at(parameter.name()), parameter.start(),
                4.5 * result.errors.at(parameter.name()))
        << result;
}

TEST(StepFunction, IsNotDividedByBinWidths) {
  const Observable t("t", 0, 4);
  const Observable u("u", 0, 2);
  EXPECT_NEAR(Formula(t, piecewise(t, {0, 1, 4}, {2, 1})).integral({{"t", {{0, 1}}}}), 0.4, 1e-12);
  const Formula map({t, u}, piecewise({t, u}, {{0, 1, 4}, {0, 1, 2}}, {1, 2, 3, 4}));
  EXPECT_NEAR(map.integral({{"u", {{0, 1}}}}), 10.0 / 24, 1e-12);
}

TEST_P(Shapes, AreNormalisedAndRecoverTheirParameters) {
  const Data conditions = get_example_conditions();
  for (const auto& [name, model] : make_example_models()) {
    SCOPED_TRACE(name);
    const std::size_t event_count = name.ends_with("per event") ? 203 : 3001;
    const Events events =
        generate(model, event_count, {.seed = 1, .conditions = conditions, .device = GetParam()});
    expect_initial_values_recovered(model, fit(model, events, {.device = GetParam()}));

    std::vector<double> x(3000);
    for (int k = 0; double& point : x) point = 1 + 0.003 * (k++ + 0.5);
    const std::vector<double> errors(x.size(), 0.25);
    const std::vector<double> category(x.size(), 1);
    if (name == "Convolution per event") continue;
    const std::vector<double> density =
        to_vector(model.density({{"x", x}, {"e", errors}, {"k", category}}, {}, {}, GetParam()));
    EXPECT_NEAR(0.003 * std::accumulate(density.begin(), density.end(), 0.0), 1, 1e-3);
  }
}

TEST_P(Shapes, MatchHistogramOfTheirIntegrals) {
  for (const auto& [name, model] : make_example_models()) {
    if (model.observables().size() + model.conditions().size() > 1 || name == "Step") continue;
    SCOPED_TRACE(name);
    Histogram histogram{{{"x", {1}}}, {}};
    for (std::vector<double>& edges = histogram.axes[0].edges; edges.back() < 10;) {
      histogram.counts.push_back(1e4 * model.integral({{"x", {{edges.back(), edges.back() + 1}}}}));
      edges.push_back(edges.back() + 1);
    }
    const Likelihood likelihood(model, histogram, {.device = GetParam()});
    EXPECT_NEAR(likelihood.evaluate(likelihood.start()).value, 0, 1e-3);
  }
}

/// Rebuilds `shape` and its descendants from their kinds and arguments, and records the kinds.
Shape rebuild_shape(const Shape& shape, std::set<std::string_view>& kinds) {
  kinds.insert(shape.kind());
  std::map<std::string, ArgumentValue> arguments;
  for (auto [name, role, value] : shape.arguments()) {
    if (auto* child = std::get_if<Shape>(&value)) *child = rebuild_shape(*child, kinds);
    if (auto* children = std::get_if<std::vector<Shape>>(&value)) {
      for (Shape& child : *children) child = rebuild_shape(child, kinds);
    }
    arguments.emplace(name, std::move(value));
  }
  return make_shape(shape.kind(), std::move(arguments));
}

TEST(ModelTree, RebuildsEveryKindFromItsArguments) {
  const std::vector<double> x{2.5, 5.2};
  const std::vector<double> errors{0.3, 0.6};
  const std::vector<double> categories{0, 2};
  const Data points{{"x", x}, {"e", errors}, {"k", categories}};
  std::set<std::string_view> kinds;
  for (const auto& [name, model] : make_example_models()) {
    EXPECT_EQ(to_vector(rebuild_shape(model, kinds).density(points)),
              to_vector(model.density(points)))
        << name;
  }
  const Observable first("x", 1, 10);
  const Observable second("e", 0, 1);
  for (const Shape& model : std::array<Shape, 2>{
           HistogramShape2D(first, second, std::array{1.0, 4.0, 10.0}, std::array{0.0, 1.0}, x),
           KernelEstimate2D(first, second, x, errors)})
    EXPECT_EQ(to_vector(rebuild_shape(model, kinds).density(points)),
              to_vector(model.density(points)));
  // The kinds of amplitude analysis, which have their own tests, come last and start with Isobar.
  const std::vector<ShapeKind> all_kinds = list_shape_kinds();
  EXPECT_EQ(all_kinds.at(kinds.size()).name, "Isobar");
}

TEST(ModelTree, ExposesArgumentsAndChildren) {
  const Observable x("x", 0, 10);
  const Shape peak = make_shape("Gaussian", {{"x", x}, {"mean", Parameter("m", 4)}, {"sigma", 2}});
  EXPECT_EQ(peak.get_argument<Expr>("mean").evaluate(), 4);
  EXPECT_EQ(peak.arguments()[2].role, ArgumentRole::width);
  const Shape model = Product({Sum({peak, Uniform(x)}, Fractions{{0.25}})});
  const Sum sum(model.children()[0]);
  EXPECT_EQ(&sum.children()[0].node(), &peak.node());
  EXPECT_EQ(sum.coefficients()[1].evaluate(), 0.75);
  EXPECT_TRUE(sum.has_argument("fractions"));
  EXPECT_FALSE(sum.has_argument("yields"));
}

TEST(ModelTree, RejectsInvalidKindsAndArguments) {
  const Observable x("x", 0, 10);
  const Shape step = Step(x, 1);
  EXPECT_THROW(make_shape("Gauss", {}), ArgumentError);
  EXPECT_THROW(make_shape("Step", {{"x", x}}), ArgumentError);
  EXPECT_THROW(make_shape("Step", {{"x", x}, {"edge", step}}), ArgumentError);
  EXPECT_THROW(make_shape("Step", {{"x", x}, {"edge", 1.0}, {"width", 1.0}}), ArgumentError);
  EXPECT_THROW((void)step.get_argument<double>("edge"), ArgumentError);
  EXPECT_THROW((void)step.get_argument<Expr>("mean"), ArgumentError);
  EXPECT_THROW(Sum{step}, ArgumentError);
  EXPECT_THROW(Simultaneous("k", {{"a", step}, {"a", step}}), ArgumentError);
}

TEST(ModelTree, NumbersNestedCategoryNamesConsistently) {
  const Observable x("x", 0, 10);
  const Simultaneous first("region", {{"barrel", Step(x, 5)}, {"endcap", Step(x, 6)}});
  const Simultaneous second("region", {{"gap", Step(x, 8)}, {"barrel", Step(x, 9)}});
  const Simultaneous model("year", {{0, first}, {1, second}});
  EXPECT_EQ(model.category_names(), (CategoryNameLists{{"region", {"barrel", "endcap", "gap"}}}));
  const std::vector<double> years{0, 0, 1, 1};
  const std::vector<double> regions{0, 1, 2, 0};
  const std::vector<double> points(4, 9.5);
  EXPECT_EQ(to_vector(model.density({{"x", points}, {"year", years}, {"region", regions}})),
            (std::vector{0.2, 0.25, 0.5, 1.0}));
}

}  // namespace
}  // namespace femtobarn::stats
