// Tests of the kernels of integrals. NVRTC needs no GPU, so they run in every build with CUDA.

#if FEMTOBARN_CUDA

#include "femtobarn/stats.hpp"
#include "graph/backend/cuda/compiler.hpp"
#include "graph/backend/cuda/quadrature_source.hpp"
#include "graph/backend/quadrature_cost.hpp"
#include "stats/likelihood/unbinned_term.hpp"
#include "support/devices.hpp"

namespace femtobarn::stats {
namespace {

/// Returns the kernel of each integral that the Hessian of `model` needs for each event.
std::vector<std::string> generate_integral_sources(const Shape& model) {
  const auto likelihood = make_unbinned_graph({model, {}, false});
  const Plan& plan = likelihood->get_plan(LikelihoodGraph::Outputs::hessian);
  std::vector<std::string> sources;
  graph::visit_integrals(plan.samples.at(0).program, [&](int index) {
    EXPECT_TRUE(graph::is_integral_worth_compiling(plan, index));
    graph::cuda::QuadratureSource source(plan);
    sources.push_back(graph::cuda::generate_integral_source(plan, index, source));
  });
  return sources;
}

TEST(QuadratureKernelTest, CompilesNestedIntegralsWithSearchesAndMovingEdges) {
  const Observable x("x", 0, 5);
  const Observable y("y", 0, 1);
  const Observable error("error", 0.2, 1);
  const Parameter a("a", 1.3);
  const Formula model({x, y}, 1.0 + abs(x - a * error) * abs(sin(a * y * y * error) - 0.4) +
                                  cos(a * x * y * error));
  const std::vector<std::string> sources = generate_integral_sources(model);
  ASSERT_FALSE(sources.empty());
  const std::string source = std::ranges::max(sources, {}, &std::string::size);
  for (const char* part : {"has_nested_integrals = 1", "add_search_results<", "hat_count = 1"})
    EXPECT_NE(source.find(part), std::string::npos) << part;
  EXPECT_TRUE(graph::cuda::compile_source(source, 75).starts_with("\177ELF"));
}

TEST(QuadratureKernelTest, SourceContainsNoUserNamesOrConstants) {
  const auto generate_sources = [](const std::string& name, double value) {
    const Observable x(name, value, 10 * value);
    const Observable error(name + "1", 0.2 * value, value);
    const Parameter a(name + "2", 1.3 * value);
    return generate_integral_sources(
        Convolution(BreitWigner(x, 4 * value, a), CrystalBall(x, 0, a * error, value, 3 * value)));
  };
  const std::vector<std::string> sources = generate_sources("\"); boom(); //", 1.1);
  ASSERT_FALSE(sources.empty());
  EXPECT_EQ(sources, generate_sources("x", 1.7));
}

}  // namespace
}  // namespace femtobarn::stats

#endif
