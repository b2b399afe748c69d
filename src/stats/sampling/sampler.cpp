#include "stats/sampling/sampler.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <random>

#include "core/device_cost.hpp"
#include "core/dispatch.hpp"
#include "core/error_message.hpp"
#include "core/gpu.hpp"
#include "core/threads.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "femtobarn/core/seed.hpp"
#include "graph/expression/analysis.hpp"
#include "graph/expression/blinding.hpp"
#include "stats/sampling/proposal.hpp"
#include "stats/sampling/trial_bits.hpp"

namespace femtobarn::stats {
namespace {

constexpr double max_event_count = 1e11;

/// Returns `bound`, the number of trials for each event, unless it is too large.
double validate_bound(double bound) {
  constexpr double max_bound = 1e4;
  if (bound > max_bound) {
    throw_error("the acceptance rate of rejection sampling is below ", 1 / max_bound,
                ": the PDF is 0 for some row of conditions, or its observables are too strongly "
                "correlated");
  }
  return bound;
}

void validate_trials(bool has_invalid_density, bool is_exhausted) {
  if (has_invalid_density) {
    throw_error(
        "the PDF is negative or NaN inside its range, so no events can be drawn; give values for "
        "which it is >= 0");
  }
  if (is_exhausted) validate_bound(infinity);
}

std::size_t count_block_events(std::span<const EventBlock> blocks) {
  std::size_t count = 0;
  for (const EventBlock& block : blocks) count += block.count;
  return count;
}

struct HostAtomics {
  static void increment(unsigned long long* counter) { ++std::atomic_ref(*counter); }
  static void update_max(unsigned long long* max_bits, double value) {
    const auto bits = std::bit_cast<unsigned long long>(value);
    const std::atomic_ref maximum(*max_bits);
    for (unsigned long long current = maximum;
         current < bits && !maximum.compare_exchange_weak(current, bits);) {
    }
  }
};

constexpr std::size_t trials_per_task = 4096;

/// Returns the uniform numbers of one trial from the output of draw_trial_bits().
struct StoredTrialBits {
  const std::uint64_t* next;

  /// Equals Random::uniform().
  double uniform() {
    const std::uint64_t bits = *std::exchange(next, next + trial_bits_pitch);
    return (static_cast<double>(static_cast<std::int64_t>(bits >> 12)) + 0.5) * 0x1p-52;
  }
};

void propose_points_on_host(const TrialRound& trials) {
  const InstructionSet instruction_set = Device().instruction_set();
  parallel_for(count_chunks(trials.trial_count, trials_per_task), [&](std::size_t task, int) {
    const TrialRound local_trials =
        trials;  // a copy, which the compiler knows that no store aliases
    std::array<std::uint64_t, (TrialRound::max_axes + 2) * trial_bits_pitch> bits;
    const std::size_t end = std::min((task + 1) * trials_per_task, trials.trial_count);
    for (std::size_t first = task * trials_per_task; first < end; first += trial_bits_pitch) {
      const std::size_t count = std::min(trial_bits_pitch, end - first);
      dispatch_instruction_set(instruction_set, [&]<InstructionSet I>() {
        draw_trial_bits<I>(trials, first, count, bits.data());
      });
      for (std::size_t k = 0; k < count; ++k)
        local_trials.propose_point(first + k, StoredTrialBits{&bits[k]});
    }
  });
}

void accept_points_on_host(const TrialRound& trials) {
  trials.counters->rejected_count = 0;
  parallel_for(count_chunks(trials.trial_count, trials_per_task), [&](std::size_t task, int) {
    const TrialRound local_trials = trials;
    std::array<std::uint32_t, trials_per_task>
        rejected_indices;  // avoids contention on the shared counter
    std::size_t rejected_count = 0;
    for (std::size_t k = task * trials_per_task;
         k < std::min((task + 1) * trials_per_task, local_trials.trial_count); ++k) {
      if (!local_trials.try_accept<HostAtomics>(k))
        rejected_indices[rejected_count++] = local_trials.get_event_index(k);
    }
    std::copy_n(
        rejected_indices.begin(), rejected_count,
        local_trials.rejected_indices +
            std::atomic_ref(local_trials.counters->rejected_count).fetch_add(rejected_count));
  });
}

}  // namespace

EventSampler::EventSampler(const Shape& model, const GenerateOptions& options, std::uint64_t seed)
    : counters_(1) {
  const CategoryAxes categories(model, options);
  std::vector<Observable> conditions = model.conditions();
  for (const CategoryAxis& axis : categories.axes) {
    std::erase_if(conditions,
                  [&](const Observable& x) { return x.name() == axis.selector.name(); });
  }
  for (const Observable& x : conditions) {
    if (!options.conditions.contains(x.name()))
      throw_error("the model is conditional on '", x.name(), "'; give its values in conditions");
  }
  const InputColumns condition_data(options.conditions, get_names(conditions));
  if (!conditions.empty() && condition_data.count == 0)
    throw_error("conditions has 0 rows; give at least one");
  for (const Column& column : condition_data.columns)
    copy_column(column, condition_columns_.emplace_back(condition_data.count, gpu_).data(), gpu_);

  SamplingProposal proposal(model, options, categories, conditions, condition_columns_);
  trials_ = {.seed = seed,
             .counters = counters_.data(),
             .axis_count = static_cast<int>(proposal.axes.size()),
             .condition_count = static_cast<int>(conditions.size()),
             .condition_row_count = std::max<std::size_t>(condition_data.count, 1)};
  for (std::size_t c = 0; c < conditions.size(); ++c)
    trials_.condition_columns[c] = condition_columns_[c].data();
  for (std::size_t a = 0; a < proposal.axes.size(); ++a) {
    const std::vector<AliasSlot> table = build_alias_table(proposal.cells[a]);
    trials_.alias_tables[a] = alias_tables_.emplace_back(table, gpu_).data();
    trials_.alias_table_sizes[a] = static_cast<int>(table.size());
  }
  proposal.axes.insert(proposal.axes.end(), conditions.begin(), conditions.end());
  column_names_ = get_names(proposal.axes);
  density_ = std::move(proposal.density);
  auxiliary_names_ = std::move(proposal.auxiliary_names);
  coordinate_names_ = std::move(proposal.coordinate_names);
  coordinates_ = std::move(proposal.coordinates);

  const bool is_one_dimensional = column_names_.size() == 1;
  safety_factor_ = is_one_dimensional ? 1.02 : proposal.has_domain ? 1.5 : 1.2;
  trials_.bound = validate_bound(safety_factor_ * proposal.expected_bound);
  // Pilot runs test the bound. A short one suffices if it confirms a tight envelope. Their event
  // numbers are beyond those of any call.
  constexpr std::uint64_t first = std::uint64_t{1} << 62;
  constexpr double max_tight_bound = 8;
  std::size_t count = proposal.has_domain || trials_.bound > max_tight_bound ? 4096 : 128;
  for (Events pilot_events; !is_one_dimensional; count = 4096) {
    for (const std::string& name : column_names_) pilot_events[name].reset(count, gpu_);
    const double max_ratio = draw_range(first, first + count, first, pilot_events);
    if (max_ratio == 0) break;
    trials_.bound = safety_factor_ * max_ratio;
  }
  initial_bound_ = trials_.bound;
  move_to_device(options.device.gpu());
}

TrialCounters EventSampler::run_round() {
  Sample points{.count = trials_.trial_count, .gpu = gpu_};
  for (std::size_t k = 0; k < column_names_.size(); ++k) points.columns[k] = trials_.points[k];
  if (gpu_ == host) {
    propose_points_on_host(trials_);
    density_->evaluate_rows(points, {&trials_.density, 1});
    accept_points_on_host(trials_);
  } else if constexpr (femtobarn::cuda::is_built) {
    cuda::propose_points(trials_, gpu_);
    density_->evaluate_rows(points, {&trials_.density, 1});
    cuda::accept_points(trials_, gpu_, selection_workspace_);
  }
  return to_vector(counters_)[0];
}

double EventSampler::draw_chunk(std::size_t event_count) {
  trial_columns_.reset((column_names_.size() + 3) * event_count, gpu_);
  index_lists_.reset(2 * event_count, gpu_);
  double* next_column = trial_columns_.data();
  for (double** column : {&trials_.envelope, &trials_.threshold, &trials_.density})
    *column = std::exchange(next_column, next_column + event_count);
  for (std::size_t k = 0; k < column_names_.size(); ++k)
    trials_.points[k] = std::exchange(next_column, next_column + event_count);
  // Each round overwrites the rejected count, and any other non-zero counter ends the loop.
  const TrialCounters zero_counters;
  copy_bytes(counters_.data(), gpu_, &zero_counters, host, sizeof(TrialCounters));
  trials_.trial_count = event_count;
  for (trials_.round = 0; trials_.trial_count > 0; ++trials_.round) {
    InterruptScope::poll();
    trials_.event_indices = index_lists_.data() + trials_.round % 2 * event_count;
    trials_.rejected_indices = index_lists_.data() + (trials_.round + 1) % 2 * event_count;
    const TrialCounters counters = run_round();
    validate_trials(counters.invalid_count > 0, trials_.round == max_event_trials);
    const auto max_ratio = std::bit_cast<double>(counters.max_ratio_bits);
    validate_bound(safety_factor_ * max_ratio);
    if (max_ratio > 0) return max_ratio;
    trials_.trial_count = counters.rejected_count;
  }
  return 0;
}

double EventSampler::draw_range(std::uint64_t first, std::uint64_t end, std::uint64_t origin,
                                Events& events) {
  const std::size_t chunk_size =
      gpu_ == host ? std::size_t{16'384} * thread_count() : std::size_t{1} << 24;
  for (trials_.first_event = first; trials_.first_event < end; trials_.first_event += chunk_size) {
    for (std::size_t k = 0; k < column_names_.size(); ++k)
      trials_.outputs[k] = events[column_names_[k]].data() + (trials_.first_event - origin);
    if (const double max_ratio = draw_chunk(std::min(chunk_size, end - trials_.first_event)))
      return max_ratio;
  }
  return 0;
}

// Events that were drawn with too low a bound are biased, and are drawn again. The bound rises by a
// fixed factor until it holds for the whole block, so the final bound does not depend on which
// chunk exceeded it.
void EventSampler::draw_in_rounds(std::span<const EventBlock> blocks, std::size_t first_row,
                                  Events& events) {
  const auto draw_halves = [&] {
    const std::span<const EventBlock> half = blocks.first(blocks.size() / 2);
    draw_in_rounds(half, first_row, events);
    draw_in_rounds(blocks.subspan(half.size()), first_row + count_block_events(half), events);
  };
  const auto has_gap = [](const EventBlock& block, const EventBlock& next) {
    return block.first_event + block.count != next.first_event;
  };
  if (std::ranges::adjacent_find(blocks, has_gap) != blocks.end()) return draw_halves();
  const std::uint64_t first = blocks.front().first_event;
  const std::uint64_t end = first + count_block_events(blocks);
  trials_.bound = initial_bound_;
  while (const double max_ratio = draw_range(first, end, first - first_row, events)) {
    if (blocks.size() > 1) return draw_halves();
    while (trials_.bound < max_ratio) trials_.bound *= safety_factor_;
  }
}

void EventSampler::draw_in_kernel([[maybe_unused]] std::span<const EventBlock> blocks,
                                  [[maybe_unused]] Events& events) {
  if constexpr (femtobarn::cuda::is_built) {
    for (std::size_t k = 0; k < column_names_.size(); ++k)
      trials_.outputs[k] = events[column_names_[k]].data();
    std::vector<PendingEventBlock> pending;
    pending.reserve(blocks.size());
    for (std::size_t row = 0; const EventBlock& block : blocks)
      pending.push_back({block, std::exchange(row, row + block.count), initial_bound_});
    if (!density_state_) density_state_ = density_->make_evaluator({});
    while (!pending.empty()) {
      const cuda::EventKernelStatus status =
          cuda::run_event_kernel(density_state_->context(), trials_, pending, gpu_);
      validate_trials(status.has_invalid_density, status.is_exhausted);
      std::erase_if(pending, [](const PendingEventBlock& block) { return block.max_ratio == 0; });
      for (PendingEventBlock& block : pending) {
        validate_bound(safety_factor_ * block.max_ratio);
        while (block.bound < block.max_ratio) block.bound *= safety_factor_;
      }
    }
  }
}

bool EventSampler::has_event_kernel() const {
  if constexpr (femtobarn::cuda::is_built) return cuda::has_event_kernel(density_->plan());
  return false;
}

void EventSampler::draw_events(std::span<const EventBlock> blocks, Events& events) {
  for (const std::string& name : column_names_) {
    Array<double>& column = events[name];
    column.reset(count_block_events(blocks), gpu_);
    if (gpu_ == host) prefault_pages(column.data(), column.size() * sizeof(double));
  }
  if (gpu_ != host && has_event_kernel()) {
    draw_in_kernel(blocks, events);
  } else {
    draw_in_rounds(blocks, 0, events);
  }
  if (coordinates_) compute_coordinates(events);
}

void EventSampler::compute_coordinates(Events& events) {
  Sample axes{.count = events.at(column_names_[0]).size(), .gpu = gpu_};
  for (std::size_t k = 0; k < column_names_.size(); ++k)
    axes.columns[k] = events.at(column_names_[k]).data();
  std::vector<double*> outputs;
  for (const std::string& name : coordinate_names_) {
    events[name].reset(axes.count, gpu_);
    outputs.push_back(events[name].data());
  }
  coordinates_->evaluate_rows(axes, outputs);
  for (const std::string& name : auxiliary_names_) events.erase(name);
}

void EventSampler::move_to_device(int gpu) {
  if (std::exchange(gpu_, gpu) == gpu) return;
  counters_.reset(1, gpu);
  trials_.counters = counters_.data();
  for (std::size_t a = 0; a < alias_tables_.size(); ++a)
    trials_.alias_tables[a] = (alias_tables_[a] = Array<AliasSlot>(alias_tables_[a], gpu)).data();
  for (std::size_t c = 0; c < condition_columns_.size(); ++c)
    trials_.condition_columns[c] =
        (condition_columns_[c] = Array<double>(condition_columns_[c], gpu)).data();
}

void EventSampler::add_sampling_cost(graph::DeviceCostModel& cost_model,
                                     std::size_t event_count) const {
  using namespace device_cost;
  constexpr double trial_seconds = 24e-9;  // on one CPU thread, without evaluating the density
  const auto count = static_cast<double>(event_count);
  const double trials_per_event = std::max(initial_bound_, safety_factor_);
  const double serial_seconds = count * trials_per_event * trial_seconds;
  if constexpr (femtobarn::cuda::is_built) {
    if (has_event_kernel()) {
      constexpr double compile_seconds = 0.3;
      const double density_seconds =
          count * trials_per_event * graph::estimate_row_seconds(density_->plan().rows);
      cost_model.add_seconds(serial_seconds / estimate_speedup(random_sampling, count / 8192) +
                                 density_seconds / estimate_speedup(graph_arithmetic, count / 4096),
                             (serial_seconds / 2 + density_seconds) / gpu_equivalent_threads +
                                 gpu_allocation_seconds + 3 * gpu_launch_seconds);
      cost_model.add_kernel_setup(
          [this] { return cuda::generate_event_source(density_->plan(), trials_); },
          compile_seconds);
      return;
    }
  }
  const double round_count =
      1 + std::log(count + 1) / std::log(trials_per_event / (trials_per_event - 0.99));
  cost_model.add_seconds(serial_seconds / estimate_speedup(random_sampling, count / 8192),
                         serial_seconds / (4 * gpu_equivalent_threads) + gpu_allocation_seconds +
                             2 * round_count * gpu_launch_seconds);
  cost_model.add_map_cost(density_->plan(), density_->plan().rows, count * trials_per_event);
}

EventCountSampler::EventCountSampler(const Shape& model, std::optional<std::size_t> count,
                                     const Values& values, std::uint64_t seed)
    : is_random_(!count), seed_(seed) {
  const std::optional<Expr>& yield = model.yield();
  if (!count && !yield)
    throw_error("the model has no yields, so the number of events must be given in n_events");
  mean_ = count ? static_cast<double>(*count) : evaluate_unblinded(*yield, values);
  if (!(mean_ >= 0 && mean_ <= max_event_count)) {
    const bool is_blinded = !count && has_blinded_parameter(*yield);
    throw_error("the number of events is ",
                is_blinded ? "blinded and out of range" : format_message(mean_), "; give 0 to ",
                max_event_count);
  }
}

std::size_t EventCountSampler::draw_count(std::uint64_t experiment) const {
  if (!is_random_ || mean_ == 0) return static_cast<std::size_t>(mean_);
  Random random(~seed_, experiment);
  return std::poisson_distribution<std::size_t>(mean_)(random);
}

Events generate(const Shape& model, std::optional<std::size_t> count,
                const GenerateOptions& options) {
  const std::uint64_t seed = resolve_seed(options.seed);
  const std::size_t size = EventCountSampler(model, count, options.values, seed).draw_count(0);
  const int conditions_gpu =
      options.conditions.empty() ? host : options.conditions.begin()->second.gpu;
  Events events;
  EventSampler sampler(model, options, seed);
  graph::DeviceCostModel cost_model;
  sampler.add_sampling_cost(cost_model, size);
  cost_model.add_transfer_cost(static_cast<double>(size * list_all_observables(model).size()));
  sampler.move_to_device(cost_model.select_device(options.device, conditions_gpu).gpu());
  sampler.draw_events(std::array{EventBlock{0, size}}, events);
  for (auto& [name, column] : events) {
    if (options.device.is_auto() && column.gpu() != conditions_gpu)
      column = Array<double>(column, conditions_gpu);
  }
  return events;
}

}  // namespace femtobarn::stats
