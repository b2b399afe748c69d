#include "stats/inference/toy_fits/template_batch.hpp"

#include <algorithm>
#include <cmath>

#include "core/device_cost.hpp"
#include "core/dispatch.hpp"
#include "core/gpu.hpp"
#include "core/threads.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "femtobarn/core/progress.hpp"
#include "minimize/minimum.hpp"
#include "stats/inference/toy_fits/template_toy.hpp"
#include "stats/templates/template_model_term.hpp"

namespace femtobarn::stats {
namespace {

/// Owns copies of arrays in the memory of one device.
class DeviceCopies {
 public:
  explicit DeviceCopies(int gpu) : gpu_(gpu) {}

  template <std::ranges::contiguous_range Range>
  auto operator()(const Range& range) {
    using Element = std::ranges::range_value_t<Range>;
    const std::size_t bytes = std::ranges::size(range) * sizeof(Element);
    void* const data = buffers_.emplace_back(bytes, gpu_).data();
    copy_bytes(data, gpu_, std::ranges::data(range), host, bytes);
    return static_cast<const Element*>(data);
  }

 private:
  int gpu_;
  std::vector<Buffer> buffers_;
};

/// The job of `plan` without its outputs. A free parameter that each fit fixes at one value, and
/// that is not reported, needs no derivatives and is no variable.
TemplateToyJob make_template_job(const ToyPlan& plan, DeviceCopies& copy) {
  // The slowest fit delays its batch, and the general minimiser copes better with a hard one.
  constexpr int max_batch_evaluations = 100;
  const LikelihoodGraph& graph = *plan.state.graph;
  const TemplateModelData& data = *plan.state.find_data<TemplateModelData>();
  const CompiledTemplates& compiled = data.model.compiled();
  const ArgumentMap& map = graph.direct_terms.front();
  std::vector<bool> is_variable(graph.get_free_count());
  for (const int i : plan.reported) is_variable[i] = true;

  Vector arguments;
  std::vector<int> variable_indices(map.inputs.size(), -1);
  std::vector<int> free_indices;      // by variable
  std::vector<int> argument_indices;  // by variable
  std::vector<int> variables(is_variable.size());
  for (std::size_t k = 0; k < map.inputs.size(); ++k) {
    const int i = map.derivative_indices[k];
    arguments.push_back(i < 0 ? graph.initial_inputs[map.inputs[k]] : plan.fits.front().start[i]);
    const auto is_constant = [&](const PlannedFit& fit) {
      return fit.bounds.is_fixed(i) && fit.start[i] == arguments.back();
    };
    if (i < 0 || (!is_variable[i] && std::ranges::all_of(plan.fits, is_constant))) continue;
    variable_indices[k] = variables[i] = static_cast<int>(free_indices.size());
    free_indices.push_back(i);
    argument_indices.push_back(static_cast<int>(k));
  }
  const int size = minimize::round_up_to_panels(std::max<int>(free_indices.size(), 1));

  std::vector<minimize::ParameterTraits> traits(size);
  for (const auto& [argument, sigma, tau] : data.constraint_rows) {
    if (const int variable = variable_indices[argument]; variable >= 0)
      traits[variable].prior_curvature = sigma > 0 ? 1 / (sigma * sigma) : tau;
  }
  for (const int argument : compiled.kinks) {
    if (variable_indices[argument] >= 0) traits[variable_indices[argument]].has_kink = true;
  }
  Vector hypotheses;
  std::vector<std::uint8_t> warm_starts;
  for (const PlannedFit& fit : plan.fits) {
    warm_starts.push_back(fit.starts_at_previous_minimum ? 1 : 0);
    for (const Vector* values : {&fit.bounds.lower, &fit.bounds.upper, &fit.start}) {
      for (const int i : free_indices) hypotheses.push_back((*values)[i]);
      hypotheses.resize(hypotheses.size() + size - free_indices.size());
    }
  }
  std::vector<int> reported(plan.reported.size());
  std::ranges::transform(plan.reported, reported.begin(), [&](int i) { return variables[i]; });

  const SamplerInputs& inputs = plan.generator.get_term_inputs().front();
  TemplateTables tables = compiled.storage.make_tables(copy);
  tables.constraints = copy(data.constraint_rows);
  return {.tables = tables,
          .distributions = copy(list_observation_distributions(inputs)),
          .arguments = copy(arguments),
          .variable_indices = copy(variable_indices),
          .argument_indices = copy(argument_indices),
          .traits = copy(traits),
          .hypotheses = copy(hypotheses),
          .warm_starts = copy(warm_starts),
          .reported = copy(reported),
          .outputs = nullptr,
          .variable_count = size,
          .hypothesis_count = static_cast<int>(plan.fits.size()),
          .reported_count = static_cast<int>(reported.size()),
          .has_kinks = std::ranges::any_of(traits, &minimize::ParameterTraits::has_kink),
          .computes_errors = plan.computes_errors,
          .searches_mirror_minima = plan.options.retries > 0,
          .settings = {.sample_size = 1,
                       .tolerance = minimize::default_tolerance,
                       .max_evaluations =
                           std::min(plan.options.max_evaluations, max_batch_evaluations)},
          .seed = inputs.seed,
          .first_toy = plan.first_toy,
          .term = inputs.term};
}

/// The time of all fits of one toy on one CPU thread.
double estimate_template_toy_seconds(const ToyPlan& plan) {
  const TemplateTableStorage& tables =
      plan.state.find_data<TemplateModelData>()->model.compiled().storage;
  const auto size = static_cast<double>(plan.state.graph->get_free_count());
  const auto entry_count =
      static_cast<double>(tables.bin_shifts.size() + 4 * tables.factors.size());
  return static_cast<double>(plan.fits.size()) *
         (3e-6 + 25e-9 * entry_count + 1e-8 * size * size + 7e-11 * size * size * size);
}

/// The host's destination of each output of `job`, for the toys from `first`. The flags and the
/// counts, which the job writes as doubles, go to `buffer`.
std::vector<double*> list_destinations(std::vector<FitColumns>& results, std::size_t first,
                                       std::size_t count, Vector& buffer) {
  buffer.resize(2 * results.size() * count);
  std::vector<double*> destinations;
  double* next = buffer.data();
  for (FitColumns& fit : results) {
    destinations.insert(destinations.end(), {&fit.nll[first], next, next + count});
    next += 2 * count;
    for (Vector& column : fit.values) destinations.push_back(&column[first]);
    for (Vector& column : fit.errors) destinations.push_back(&column[first]);
  }
  return destinations;
}

void fit_on_gpu([[maybe_unused]] TemplateToyJob job, [[maybe_unused]] std::size_t count,
                [[maybe_unused]] int gpu, [[maybe_unused]] std::span<double* const> destinations) {
  if constexpr (femtobarn::cuda::is_built) {
    Array<double> outputs(destinations.size() * count, gpu);
    std::vector<double*> columns(destinations.size());
    for (std::size_t c = 0; c < columns.size(); ++c) columns[c] = outputs.data() + c * count;
    DeviceCopies copy(gpu);
    job.outputs = copy(columns);
    cuda::fit_template_toys(job, count, gpu);
    for (std::size_t c = 0; c < columns.size(); ++c)
      copy_bytes(destinations[c], host, columns[c], gpu, count * sizeof(double));
  }
}

}  // namespace

bool is_template_batch(const LikelihoodState& state) {
  // Above this size the general minimiser is faster, and needs less memory for each thread.
  constexpr int max_free_count = 1024;
  const auto* const data = state.find_data<TemplateModelData>();
  return data != nullptr && state.term_data.size() == 1 && !state.graph->has_compiled_terms &&
         data->model.compiled().has_only_parameter_arguments &&
         state.graph->get_free_count() <= max_free_count;
}

Device fit_template_batch(const ToyPlan& plan, const Device& requested,
                          std::vector<FitColumns>& results) {
  using namespace device_cost;
  // A block is slower than a CPU thread, but hundreds of them run at once.
  constexpr double block_slowdown = 4;
  constexpr double min_concurrent_toys = 256;
  constexpr double gpu_overhead_seconds = 1e-3;
  constexpr double max_launch_seconds = 0.25;  // during which a call cannot be interrupted
  const double toy_seconds = estimate_template_toy_seconds(plan);
  const auto toy_count = static_cast<double>(plan.toy_count);
  const double wave_seconds = block_slowdown * toy_seconds;
  const Device device = choose_device(
      requested, host,
      {.cpu_seconds = toy_count * toy_seconds / estimate_whole_task_speedup(toy_count),
       .gpu_seconds = gpu_overhead_seconds + wave_seconds * (2 + toy_count / min_concurrent_toys)});
  // On the CPU, a chunk is long enough to balance the threads, and short enough to show progress.
  const std::size_t chunk_size =
      !device.is_cuda()
          ? thread_count() * static_cast<std::size_t>(std::clamp(1 / toy_seconds, 64.0, 65'536.0))
          : static_cast<std::size_t>(min_concurrent_toys *
                                     std::clamp(max_launch_seconds / wave_seconds, 8.0, 1024.0));

  DeviceCopies copy(device.gpu());
  TemplateToyJob job = make_template_job(plan, copy);
  Vector buffer;
  for (std::size_t first = 0; first < plan.toy_count; first += chunk_size) {
    InterruptScope::poll();
    const std::size_t count = std::min(chunk_size, plan.toy_count - first);
    const std::vector<double*> destinations = list_destinations(results, first, count, buffer);
    job.first_toy = plan.first_toy + first;
    if (device.is_cuda()) {
      fit_on_gpu(job, count, device.gpu(), destinations);
    } else {
      job.outputs = destinations.data();
      dispatch_instruction_set(device.instruction_set(), [&]<InstructionSet I>() {
        fit_template_toys_on_cpu<I>(job, count);
      });
    }
    for (std::size_t h = 0; h < results.size(); ++h) {
      double* const* const outputs = &destinations[h * job.count_outputs()];
      for (std::size_t k = 0; k < count; ++k) {
        results[h].valid[first + k] = std::isnan(outputs[TemplateToyJob::nll_output][k]) ? 0 : 1;
        results[h].at_limit[first + k] = outputs[TemplateToyJob::at_limit_output][k] != 0 ? 1 : 0;
        results[h].events[first + k] =
            static_cast<std::int64_t>(std::min(outputs[TemplateToyJob::events_output][k], 0x1p62));
      }
    }
    for (std::size_t row = first; row < first + count; ++row)
      ProgressTask::advance(ProgressUnit::data_set, are_all_fits_valid(results, row) ? 1 : 0);
  }
  return device;
}

}  // namespace femtobarn::stats
