#include "stats/inference/batch.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error_message.hpp"
#include "core/gpu.hpp"
#include "core/threads.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "femtobarn/core/progress.hpp"
#include "stats/inference/batch_cost.hpp"
#include "stats/inference/fit_outcome.hpp"
#include "stats/inference/kernel_fit.hpp"
#include "stats/likelihood/categories.hpp"
#include "stats/likelihood/integral_adaptation.hpp"
#include "stats/likelihood/positivity_penalty.hpp"

namespace femtobarn::stats {
namespace {

constexpr std::int64_t max_batch_events = std::int64_t{1} << 26;
constexpr std::size_t max_batch_sets = 1 << 18;

void validate_offsets(std::span<const std::int64_t> offsets, std::size_t rows) {
  if (offsets.empty() || offsets.front() != 0 || std::cmp_not_equal(offsets.back(), rows)) {
    throw_error("the offsets must run from 0 to the number of rows, ", rows);
  }
  if (const auto first_decrease = std::ranges::is_sorted_until(offsets);
      first_decrease != offsets.end()) {
    throw_error("the offsets fall from ", first_decrease[-1], " to ", *first_decrease, " at index ",
                first_decrease - offsets.begin(), "; they must ascend");
  }
}

}  // namespace

BatchFitter::BatchFitter(const UnbinnedModel& model, std::shared_ptr<const LikelihoodGraph> graph,
                         const Device& device, const FitOptions& options, std::size_t set_count,
                         const FixedValues& fixed)
    : model_(model),
      graph_(std::move(graph)),
      device_(device),
      options_(options),
      start_(graph_->get_initial_values(options.start)) {
  validate_fit_options(options);
  for (int i = 0; i < graph_->get_free_count(); ++i) {
    const auto entry = fixed.find(graph_->free_parameters[i].name());
    const std::optional<double> value = entry == fixed.end() ? std::nullopt : entry->second;
    if (!value) continue;
    start_[i] = *value;
    fixed_names_.push_back(entry->first);
    fixed_indices_.push_back(i);
  }
  if (auto adapted = adapt_graph(*graph_, start_)) graph_ = std::move(adapted);
  workers_.reserve(thread_count());
  while (std::ssize(workers_) < thread_count()) workers_.push_back(make_worker(graph_));
  const std::vector<double> missing_values(set_count, std::nan(""));
  for (const Parameter& parameter : graph_->free_parameters) {
    study_.names.push_back(parameter.name());
    values_.push_back((study_.values[parameter.name()] = missing_values).data());
    errors_.push_back((study_.errors[parameter.name()] = missing_values).data());
  }
  study_.nll = missing_values;
  study_.valid.resize(set_count);
  study_.at_limit.resize(set_count);
  study_.events.resize(set_count);
  study_.device = device.name();
}

BatchFitter::Worker BatchFitter::make_worker(std::shared_ptr<const LikelihoodGraph> graph) const {
  Worker worker{LikelihoodFunction(std::move(graph), device_.instruction_set())};
  for (const int i : fixed_indices_) worker.function.fix_parameter(i, start_[i]);
  return worker;
}

Study BatchFitter::release_study() && {
  for (const std::string& name : fixed_names_) {
    std::erase(study_.names, name);
    study_.values.erase(name);
    study_.errors.erase(name);
  }
  return std::move(study_);
}

std::size_t BatchFitter::load_set(const Batch& batch, std::size_t set, int gpu, Worker& worker) {
  const auto first = static_cast<std::size_t>(batch.offsets[set]);
  InputColumns rows = batch.data.slice_rows(first, batch.offsets[set + 1] - first);
  // One copy of each column is faster than a selection on the GPU.
  std::vector<Array<double>> copies(gpu == host && rows.gpu != host ? rows.columns.size() : 0);
  for (std::size_t c = 0; c < copies.size(); ++c) {
    rows.columns[c] =
        View<const double>(convert_to_doubles(rows.columns[c], host, copies[c]), rows.count);
    rows.gpu = host;
  }
  const std::vector<int>& measurement_inputs = worker.function.get_graph().measurement_inputs;
  for (std::size_t k = 0; k < measurement_inputs.size() && !batch.measurements.empty(); ++k) {
    worker.function.inputs[measurement_inputs[k]] =
        batch.measurements[set * measurement_inputs.size() + k];
  }
  const std::vector<int> gpus(model_.selections.size(), gpu);
  std::vector<Sample> samples =
      model_.select_events(rows, gpus, worker.storage, batch.first_row + first);
  std::size_t event_count = 0;
  for (const Sample& sample : samples) event_count += sample.count;
  worker.function.set_data(std::move(samples), static_cast<double>(event_count));
  return event_count;
}

void BatchFitter::fit_set(const Batch& batch, std::size_t set, int gpu, Worker& worker) {
  const std::size_t index = fitted_count_ + set;
  const std::size_t event_count = load_set(batch, set, gpu, worker);
  study_.events[index] = static_cast<std::int64_t>(event_count);
  const auto is_extended = [](const Channel& channel) { return channel.shape.yield().has_value(); };
  if (event_count == 0 ? !std::ranges::all_of(model_.layout.channels, is_extended)
                       : !(worker.function.get_weight_totals().weight > 0))
    return;
  FitOutcome outcome = run_fit(worker.function, start_, options_);
  for (int k = 0; k < max_graph_adaptations && outcome.adapted_graph; ++k) {
    Worker adapted_worker = make_worker(outcome.adapted_graph);
    load_set(batch, set, gpu, adapted_worker);
    outcome = run_fit(adapted_worker.function, outcome.minimum.x, options_);
  }
  const auto& [minimum, errors, problem, evaluation_count, adapted_graph] = outcome;
  if (minimum.is_undefined()) return;
  for (std::size_t i = 0; i < start_.size(); ++i) {
    values_[i][index] = minimum.x[i];
    errors_[i][index] = std::sqrt(errors.covariance[i * start_.size() + i]);
  }
  study_.nll[index] = minimum.status.value;
  study_.valid[index] = problem.empty() ? 1 : 0;
  study_.at_limit[index] = errors.at_bound.empty() ? 0 : 1;
}

void BatchFitter::run_kernel_fits([[maybe_unused]] const Batch& batch,
                                  [[maybe_unused]] std::int64_t max_rows) {
  if constexpr (femtobarn::cuda::is_built) {
    BatchSamples samples = cuda::select_batch_samples(model_.selections, batch.data, batch.offsets,
                                                      max_rows, device_.gpu());
    samples.measurements.assign(batch.measurements.begin(), batch.measurements.end());
    const LikelihoodFunction& function = workers_[0].function;
    KernelResults results = cuda::fit_in_kernel(
        graph_, samples, {function.inputs, start_, function.get_bounds(), options_.max_evaluations},
        device_.gpu());
    results.discard_infeasible_minima(
        *graph_, [&](int worker, std::optional<std::size_t> set) -> LikelihoodFunction& {
          if (set) load_set(batch, *set, host, workers_[worker]);
          return workers_[worker].function;
        });
    for (std::size_t set = 0; set < samples.set_count; ++set) {
      if (!results.is_regular(set)) continue;
      const std::size_t index = fitted_count_ + set;
      study_.nll[index] = results.get_nll(set);
      study_.valid[index] = 1;
      study_.events[index] = samples.count_rows(set);
      for (std::size_t i = 0; i < start_.size(); ++i) {
        values_[i][index] = results.get_values(set)[i];
        errors_[i][index] = results.get_errors(set)[i];
      }
    }
  }
}

void BatchFitter::fit_batch(const Batch& batch) {
  InterruptScope::poll();
  std::vector<std::size_t> sets(batch.offsets.size() - 1);
  std::iota(sets.begin(), sets.end(), 0);
  const std::int64_t max_rows = EvaluationCost(*graph_).get_max_batch_rows();
  const auto is_large = [&](std::size_t set) {
    return batch.offsets[set + 1] - batch.offsets[set] > max_rows;
  };
  const bool uses_kernel =
      device_.is_cuda() && !std::ranges::all_of(sets, is_large) && is_kernel_compatible(*graph_);
  if (uses_kernel) {
    run_kernel_fits(batch, max_rows);
    const std::size_t regular_count = std::erase_if(
        sets, [&](std::size_t set) { return study_.valid[fitted_count_ + set] != 0; });
    ProgressTask::advance(ProgressUnit::data_set, regular_count);
  }
  const auto fit_alone = [&](std::size_t set, int gpu, int worker) {
    fit_set(batch, set, gpu, workers_[worker]);
    ProgressTask::advance(ProgressUnit::data_set);
  };
  // A large data set occupies all threads, or the whole GPU, by itself.
  const auto is_serial = [&](std::size_t set) {
    return device_.is_cuda() ? is_large(set)
                             : batch.offsets[set + 1] - batch.offsets[set] > max_small_set_rows;
  };
  for (const std::size_t set : sets) {
    if (is_serial(set)) fit_alone(set, device_.gpu(), 0);
  }
  std::erase_if(sets, is_serial);
  // The restarts of a small data set take many short passes, which are faster on the CPU.
  const int gpu = uses_kernel ? host : device_.gpu();
  parallel_for(sets.size(), [&](std::size_t k, int worker) { fit_alone(sets[k], gpu, worker); });
  fitted_count_ += batch.offsets.size() - 1;
}

Study fit_many(const Shape& model, const Data& data, std::span<const std::int64_t> offsets,
               const LikelihoodOptions& options, const FitOptions& fit) {
  const auto shared_model =
      get_or_build_unbinned_model(model, options, options.weights.has_value());
  const UnbinnedModel& unbinned = *shared_model;
  const auto graph = make_unbinned_graph(unbinned, options.constraints);
  const InputColumns rows(data, unbinned.column_names, options.weights);
  validate_offsets(offsets, rows.count);
  const std::size_t sets = offsets.size() - 1;
  const ProgressTask progress("Fits", ProgressUnit::data_set, sets);
  DeviceCostModel cost_model = estimate_batch_cost(graph, rows.count, sets);
  cost_model.add_transfer_cost(static_cast<double>(rows.count * rows.columns.size()));
  const Device device = cost_model.select_device(options.device, rows.gpu);
  // Checking the categories takes as long as a GPU's fits, which usually show that it is needless.
  const auto check_categories = [&] {
    return find_mismatched_sets(model, data, offsets, options.category_names);
  };
  std::vector<std::size_t> mismatched_sets;
  if (!device.is_cuda()) mismatched_sets = check_categories();
  BatchFitter fitter(unbinned, graph, device, fit, sets);
  // Fitting in batches limits both the GPU memory and the time for which a call cannot be
  // interrupted.
  for (std::size_t set = 0; set < sets;) {
    const std::int64_t first = offsets[set];
    std::vector<std::int64_t> batch_offsets{0};
    while (set < sets && batch_offsets.back() < max_batch_events &&
           batch_offsets.size() <= max_batch_sets)
      batch_offsets.push_back(offsets[++set] - first);
    fitter.fit_batch({.data = rows.slice_rows(first, batch_offsets.back()),
                      .offsets = batch_offsets,
                      .first_row = static_cast<std::size_t>(first)});
  }
  Study study = std::move(fitter).release_study();
  if (device.is_cuda() && std::reduce(study.events.begin(), study.events.end()) != offsets.back())
    mismatched_sets = check_categories();
  for (const std::size_t set : mismatched_sets) study.valid[set] = 0;
  return study;
}

}  // namespace femtobarn::stats
