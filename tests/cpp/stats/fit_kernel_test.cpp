// The kernel that fits many data sets compiles for each kind of stage. NVRTC needs no GPU.

#if FEMTOBARN_CUDA

#include <gtest/gtest.h>

#include "femtobarn/stats.hpp"
#include "graph/backend/cuda/compiler.hpp"
#include "stats/inference/batch_cost.hpp"
#include "stats/inference/kernel_fit.hpp"
#include "stats/likelihood/unbinned_term.hpp"

namespace femtobarn::stats {
namespace {

void expect_fit_kernel_compiles(const Shape& model, bool is_weighted,
                                const std::vector<std::string>& expected_calls) {
  const auto graph = make_unbinned_graph({model, {}, is_weighted});
  ASSERT_TRUE(is_kernel_compatible(*graph));
  const std::string source = cuda::generate_fit_source(graph);
  for (const std::string& call : expected_calls)
    EXPECT_NE(source.find(call), std::string::npos) << call;
  EXPECT_TRUE(graph::cuda::compile_source(source, 90).starts_with("\177ELF"));
}

TEST(FitKernel, CompilesWeightedCategories) {
  const Observable x("x", 0, 10);
  const Parameter a("a", 1, 0.1, 3);
  const HistogramShape steps(x, std::vector<double>{0, 2, 5, 10}, {1.0, a, a * a});
  const InterpolatedHistogram spline(x, std::vector<double>{0, 2, 5, 10}, {1.0, 4.0, 2.0});
  const Sum peak({spline, Uniform(x)}, Fractions{{a / 4}});
  expect_fit_kernel_compiles(Simultaneous("category", std::map<int, Shape>{{0, steps}, {1, peak}}),
                             true, {"GradientCovariance"});
}

TEST(FitKernel, CompilesConvolutionTables) {
  const Observable x("x", 0, 10);
  const Convolution model(BreitWigner(x, Parameter("mean", 5, 3, 7), 1),
                          CrystalBall(x, 0, 0.3, 1.5, 3), {.support = Interval{-5, 15}});
  expect_fit_kernel_compiles(model, false, {"update_table", "check_table", "check_integral"});
}

}  // namespace
}  // namespace femtobarn::stats

#endif
