#include "stats/inference/kernel_fit.hpp"

#include <algorithm>
#include <map>

#include "core/cuda/argument_pack.hpp"
#include "core/device_cost.hpp"
#include "core/error_message.hpp"
#include "core/lru_cache.hpp"
#include "core/threads.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "graph/backend/cuda/function_source.hpp"
#include "graph/backend/cuda/kernel.hpp"
#include "minimize/minimum.hpp"
#include "stats/inference/batch_cost.hpp"
#include "stats/inference/kernel_fit_arguments.hpp"
#include "stats/likelihood/fit_cost.hpp"

namespace femtobarn::stats::cuda {
namespace {

/// The generated code of a likelihood. The graph must outlive it.
struct FitKernelSource {
  explicit FitKernelSource(const LikelihoodGraph& graph)
      : functions(graph.free_inputs, graph.measurement_inputs) {
    using Outputs = LikelihoodGraph::Outputs;
    std::string members;
    const auto add_function = [&](const std::string& name, Outputs outputs) {
      functions.add_function(name, graph.get_plan(outputs), outputs == Outputs::hessian);
      members += format_message("  using ", name, " = ::", name, ";\n");
    };
    add_function("Hessian", Outputs::hessian);
    if (graph.is_weighted) {
      add_function("WeightTotals", Outputs::weight_totals);
      add_function("GradientCovariance", Outputs::gradient_covariance);
    }
    text = format_message(
        functions.get_source(), "#include \"stats/inference/cuda/kernel_fit.cuh\"\n",
        "using namespace femtobarn::stats::cuda;\nstruct Model {\n", members,
        "  static constexpr int parameter_count = ", graph.get_free_count(),
        ";\n  static constexpr bool is_weighted = ", graph.is_weighted,
        ";\n  static constexpr bool has_integrals = ", functions.has_quadrature(),
        ";\n};\nextern \"C\" __global__ void __launch_bounds__(fit_block_size) kernel(const "
        "__grid_constant__ KernelFitArguments arguments) {\n  "
        "fit_data_sets<Model>(arguments);\n}\n");
  }

  graph::cuda::FunctionSource functions;
  std::string text;
};

/// Generating a source takes as long as a small batch, so those of recent graphs are kept.
std::shared_ptr<const FitKernelSource> get_or_generate_fit_source(
    const std::shared_ptr<const LikelihoodGraph>& graph) {
  struct Entry {
    std::weak_ptr<const LikelihoodGraph> graph;
    FitKernelSource source;
  };
  static LruCache<Entry> cache(8);
  std::shared_ptr<const Entry> entry =
      cache.find_value([&](const Entry& other) { return other.graph.lock() == graph; });
  if (!entry) {
    entry = std::make_shared<const Entry>(Entry{graph, FitKernelSource(*graph)});
    cache.insert_value(entry);
  }
  return {entry, &entry->source};
}

/// Consecutive entries of a list of data sets, which one launch fits.
struct FitLaunch {
  int group_size;
  std::size_t count = 0;
};

/// Sorts the data sets that have rows into `set_indices`, by the size of their thread group, and
/// divides them into launches that are short enough for a call to be interrupted.
std::vector<FitLaunch> plan_fit_launches(const LikelihoodGraph& graph, const BatchSamples& samples,
                                         std::vector<unsigned>& set_indices) {
  constexpr double max_launch_seconds = 0.25;
  constexpr std::size_t min_launch_sets = 512;  // which run concurrently
  const EvaluationCost cost(graph);
  const double max_work =
      max_launch_seconds * device_cost::gpu_equivalent_threads / estimate_evaluation_count(graph);
  std::map<int, std::vector<unsigned>> sets_by_group_size;
  for (unsigned set = 0; set < samples.set_count; ++set) {
    const auto row_count = static_cast<double>(samples.count_rows(set));
    const int min_size = get_min_group_size(graph.get_free_count());
    if (row_count > 0)
      sets_by_group_size[std::max(cost.select_group_size(row_count), min_size)].push_back(set);
  }
  std::vector<FitLaunch> launches;
  for (const auto& [group_size, sets] : sets_by_group_size) {
    double work = 0;
    launches.push_back({group_size});
    for (const unsigned set : sets) {
      if (work > max_work && launches.back().count >= min_launch_sets) {
        launches.push_back({group_size});
        work = 0;
      }
      work += cost.get_parallel_seconds(static_cast<double>(samples.count_rows(set)));
      ++launches.back().count;
      set_indices.push_back(set);
    }
  }
  return launches;
}

/// Returns the number of blocks for `launch`. If they need scratch memory, they are no more than
/// can run concurrently, and each group fits several data sets.
std::size_t count_fit_blocks(const graph::cuda::Kernel& kernel, const FitLaunch& launch,
                             std::size_t block_bytes, int gpu) {
  const std::size_t block_count = count_chunks(launch.count * launch.group_size, fit_block_size);
  if (block_bytes == 0) return block_count;
  const std::size_t max_bytes = femtobarn::cuda::get_inventory().gpus.at(gpu).memory / 48;
  return std::min<std::size_t>({block_count, kernel.count_resident_blocks(fit_block_size),
                                std::max<std::size_t>(max_bytes / block_bytes, 1)});
}

}  // namespace

std::string generate_fit_source(const std::shared_ptr<const LikelihoodGraph>& graph) {
  return get_or_generate_fit_source(graph)->text;
}

KernelResults fit_in_kernel(const std::shared_ptr<const LikelihoodGraph>& graph,
                            const BatchSamples& samples, const KernelFit& fit, int gpu) {
  // The slowest fit delays the kernel, so a fit that needs more evaluations is left to the host.
  constexpr int max_kernel_evaluations = 50;
  const femtobarn::cuda::DeviceScope scope(gpu);
  const std::shared_ptr<const FitKernelSource> source = get_or_generate_fit_source(graph);
  const graph::cuda::Kernel kernel(source->text, gpu);
  std::vector<unsigned> set_indices;
  const std::vector<FitLaunch> launches = plan_fit_launches(*graph, samples, set_indices);
  const std::vector<unsigned> taken_counts(launches.size());
  const Vector constants = source->functions.compute_constants(fit.inputs, samples.sample_count);
  Vector start = fit.start;
  for (const Vector* bound : {&fit.bounds.lower, &fit.bounds.upper})
    start.insert(start.end(), bound->begin(), bound->end());
  const auto previous =
      fit.previous == nullptr ? std::span<const double>() : fit.previous->get_records();

  femtobarn::cuda::ArgumentPack pack(gpu, samples.columns, samples.rows, fit.inputs,
                                     samples.measurements, constants, set_indices, taken_counts,
                                     start, samples.sample_sizes, previous);
  Array<double> results((1 + 2 * fit.start.size()) * samples.set_count, gpu);
  KernelFitArguments arguments{
      .function = {.columns = pack.add_array(samples.columns),
                   .rows = pack.add_array(samples.rows),
                   .sample_count = static_cast<int>(samples.sample_count),
                   .column_count = static_cast<int>(samples.column_count),
                   .inputs = pack.add_array(fit.inputs),
                   .set_inputs = pack.add_array(samples.measurements),
                   .constants = pack.add_array(constants),
                   .scratch = nullptr,
                   .scratch_layout = {}},
      .set_indices = pack.add_array(set_indices),
      .index_count = 0,
      .taken_count = pack.add_array(taken_counts),
      .group_size = 0,
      .parameter_count = graph->get_free_count(),
      .start = pack.add_array(start),
      .sample_sizes = pack.add_array(samples.sample_sizes),
      .results = results.data(),
      .previous = pack.add_array(previous),
      .tolerance = minimize::default_tolerance,
      .max_evaluations = std::min(fit.max_evaluations, max_kernel_evaluations),
      .computes_errors = fit.computes_errors};
  pack.upload();
  constexpr int nan_byte = 0xff;
  femtobarn::cuda::check_status(
      cudaMemsetAsync(results.data(), nan_byte, results.size() * sizeof(double)),
      "clearing the results");

  Array<char> scratch;
  for (const FitLaunch& launch : launches) {
    InterruptScope::poll();
    arguments.function.scratch_layout = source->functions.get_scratch_layout(launch.group_size);
    const std::size_t block_bytes =
        arguments.function.scratch_layout.count_bytes() * (fit_block_size / launch.group_size);
    const std::size_t block_count = count_fit_blocks(kernel, launch, block_bytes, gpu);
    scratch.reset(block_count * block_bytes, gpu);
    arguments.function.scratch = scratch.data();
    arguments.index_count = static_cast<unsigned>(launch.count);
    arguments.group_size = launch.group_size;
    kernel.launch(static_cast<unsigned>(block_count), fit_block_size, &arguments, nullptr);
    femtobarn::cuda::synchronize(gpu);
    arguments.set_indices += launch.count;
    ++arguments.taken_count;
  }
  return {{results, host}, fit.start.size()};
}

}  // namespace femtobarn::stats::cuda
