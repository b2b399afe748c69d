// The instance of fit_template_toy for a GPU's block, run by CPU threads.

#include <gtest/gtest.h>

#include <array>
#include <barrier>
#include <cmath>
#include <numeric>
#include <thread>

#include "femtobarn/stats.hpp"
#include "stats/inference/toy_fits/template_toy.hpp"
#include "stats/templates/compiled_templates.hpp"

namespace femtobarn::stats {
namespace {

/// Two pairs of threads with the interface of the kernel's BlockThreads.
struct EmulatedBlock {
  using Pack = double;
  static constexpr int pack_size = 1;
  static constexpr bool is_serial = false;
  static constexpr std::uint32_t size = 4;

  static inline thread_local std::uint32_t rank = 0;
  static inline std::barrier<> block_barrier{size};
  static inline std::array pair_barriers{std::barrier<>(2), std::barrier<>(2)};
  static inline std::array<double, size> block_values{};
  static inline std::array<double, size> pair_values{};

  struct Lanes {
    static double exchange(double value) {
      pair_values[rank] = value;
      pair_barriers[rank / 2].arrive_and_wait();
      const double other = pair_values[rank ^ 1];
      pair_barriers[rank / 2].arrive_and_wait();
      return other;
    }
    static double add(double value) { return value + exchange(value); }
    static double multiply(double value) { return value * exchange(value); }

    std::uint32_t index;
    std::uint32_t count;
  };

  static int get_stride(int row_size) { return row_size + 1; }
  static double load(const double* from) { return *from; }
  static void store(double* to, double value) { *to = value; }
  static bool is_leader() { return rank == 0; }
  static void sync() { block_barrier.arrive_and_wait(); }
  static void for_each(std::uint32_t count, const auto& body) {
    for (std::uint32_t i = rank; i < count; i += size) body(i);
  }
  static void for_each_reduction(std::uint32_t count, const auto& body) {
    for (std::uint32_t i = rank / 2; i < count; i += size / 2) body(i, Lanes{rank % 2, 2});
  }
  static double sum(double value) {
    block_values[rank] = value;
    sync();
    const double total = std::accumulate(block_values.begin(), block_values.end(), 0.0);
    sync();
    return total;
  }
  static double evaluate(const TemplateTables& tables, const double* arguments,
                         const double* observations, double* workspace,
                         const LowerTriangleOutput& output) {
    EmulatedBlock threads;
    return evaluate_templates(threads, tables, arguments, observations, workspace,
                              output.hessian != nullptr ? 2 : 1, output);
  }
};

/// Two panels of parameters, with a kink, and with an "even" variation that has two minima.
TemplateModel make_block_model() {
  const TemplateSample signal{"signal", {2, 9, 4}, {}, {NormFactor("mu")}};
  const TemplateSample top{
      "top",
      {100, 80, 60},
      {3, 4, 5},
      {NormSys("a", 0.95, 1.04), NormSys("b", 0.9, 1.02, Interpolation::code1),
       HistoSys("a", {99, 82, 58}, {102, 77, 61}), HistoSys("even", {130, 76, 60}, {130, 85, 60})}};
  const TemplateSample other{
      "other", {30, 20}, {}, {ShapeSys("gamma", {3, 4}), NormSys("a", 0.9, 1.2)}};
  return TemplateModel({{"sr", {signal, top}}, {"cr", {other}}});
}

TEST(ToyBlock, MatchesSerialToys) {
  constexpr std::size_t toy_count = 6;
  const TemplateModel model = make_block_model();
  const CompiledTemplates& compiled = model.compiled();
  const Values truth{{"even", -0.9}, {"mu", 0.5}};
  const Study expected =
      toys(model, {.truth = truth, .n_toys = toy_count, .seed = 1, .device = "cpu"});

  const TemplateTables tables = compiled.storage.get_tables();
  const std::vector<double> arguments = compiled.evaluate_arguments(truth);
  std::vector<DatumDistribution> distributions;
  for (const double mean : compiled.compute_expectations(arguments))
    distributions.push_back({mean, get_observation_sigma(tables, distributions.size())});
  const int count = static_cast<int>(arguments.size());
  const int size = minimize::round_up_to_panels(count);
  std::vector<int> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  std::vector<minimize::ParameterTraits> traits(size);
  for (const int i : compiled.kinks) traits[i].has_kink = true;
  std::vector<double> hypothesis(std::size_t{3} * size);
  for (int i = 0; i < count; ++i) {
    hypothesis[i] = compiled.parameters[i].lower();
    hypothesis[size + i] = compiled.parameters[i].upper();
    hypothesis[2 * size + i] = compiled.parameters[i].start();
  }
  std::vector<std::array<double, toy_count>> columns(TemplateToyJob::first_value_output +
                                                     2 * count);
  std::vector<double*> outputs(columns.size());
  for (std::size_t c = 0; c < columns.size(); ++c) outputs[c] = columns[c].data();
  const std::uint8_t is_warm_start = 0;
  const TemplateToyJob job{.tables = tables,
                           .distributions = distributions.data(),
                           .arguments = arguments.data(),
                           .variable_indices = indices.data(),
                           .argument_indices = indices.data(),
                           .traits = traits.data(),
                           .hypotheses = hypothesis.data(),
                           .warm_starts = &is_warm_start,
                           .reported = indices.data(),
                           .outputs = outputs.data(),
                           .variable_count = size,
                           .hypothesis_count = 1,
                           .reported_count = count,
                           .has_kinks = true,
                           .computes_errors = true,
                           .searches_mirror_minima = true,
                           .settings = {1, 1e-6, 100},
                           .seed = 1,
                           .first_toy = 0,
                           .term = 0};

  // A kernel's shared memory is not initialised.
  std::vector<double> workspace(job.count_workspace(), std::nan(""));
  std::vector<double> matrix(job.count_matrix(EmulatedBlock::get_stride(size)), std::nan(""));
  std::vector<std::thread> threads;
  threads.reserve(EmulatedBlock::size);
  for (std::uint32_t rank = 0; rank < EmulatedBlock::size; ++rank) {
    threads.emplace_back([&, rank] {
      EmulatedBlock::rank = rank;
      for (std::size_t toy = 0; toy < toy_count; ++toy)
        fit_template_toy<EmulatedBlock>(job, toy, workspace.data(), matrix.data());
    });
  }
  for (std::thread& thread : threads) thread.join();

  for (std::size_t toy = 0; toy < toy_count; ++toy) {
    EXPECT_NEAR(columns[TemplateToyJob::nll_output][toy], expected.nll[toy], 1e-6);
    for (int i = 0; i < count; ++i) {
      const std::string& name = compiled.parameters[i].name();
      const double error = expected.errors.at(name)[toy];
      const int column = TemplateToyJob::first_value_output + i;
      EXPECT_NEAR(columns[column][toy], expected.values.at(name)[toy], 3e-3 * error) << name;
      EXPECT_NEAR(columns[column + count][toy], error, 0.02 * error) << name;
    }
  }
}

}  // namespace
}  // namespace femtobarn::stats
