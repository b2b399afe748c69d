#pragma once

#include "femtobarn/stats/toys.hpp"
#include "graph/backend/compiled_function.hpp"
#include "graph/backend/device_cost_model.hpp"
#include "stats/sampling/event_kernel.hpp"

namespace femtobarn::stats {

/// Generates a model's events by rejection sampling from a SamplingProposal.
class EventSampler {
 public:
  /// With the device "auto", the sampler is on the host until it is moved. `seed` replaces
  /// `options.seed`.
  EventSampler(const Shape& model, const GenerateOptions& options, std::uint64_t seed);

  void move_to_device(int gpu);

  /// Sets `events` to the concatenation of `blocks`. The events of a block depend neither on the
  /// other blocks nor on earlier calls.
  void draw_events(std::span<const EventBlock> blocks, Events& events);

  /// Whether a GPU draws any list of blocks in one kernel. Otherwise it needs several launches for
  /// each run of consecutive blocks.
  [[nodiscard]] bool has_event_kernel() const;

  /// Adds the time to draw `event_count` events to `cost_model`.
  void add_sampling_cost(graph::DeviceCostModel& cost_model, std::size_t event_count) const;

 private:
  void draw_in_kernel(std::span<const EventBlock> blocks, Events& events);
  /// Draws `blocks` in rounds of trials, to the rows of `events` from `first_row` on.
  void draw_in_rounds(std::span<const EventBlock> blocks, std::size_t first_row, Events& events);
  /// draw_range and draw_chunk return 0 on success. If a trial's ratio of density to envelope
  /// exceeds the bound, they stop and return that ratio. `origin` is the event number of row 0.
  double draw_range(std::uint64_t first, std::uint64_t end, std::uint64_t origin, Events& events);
  double draw_chunk(std::size_t event_count);
  TrialCounters run_round();
  /// Replaces the auxiliary axes in `events` by the observables that follow from them.
  void compute_coordinates(Events& events);

  int gpu_ = host;
  std::vector<std::string> column_names_;  // the axes, followed by the conditions
  double safety_factor_ = 1;               // multiplies the largest ratio seen
  double initial_bound_ = 1;               // the bound with which each block starts
  std::unique_ptr<CompiledFunction> density_;
  std::unique_ptr<Evaluator> density_state_;  // the scalars and tables that a kernel reads
  std::vector<std::string> auxiliary_names_;  // see SamplingProposal
  std::vector<std::string> coordinate_names_;
  std::unique_ptr<CompiledFunction> coordinates_;
  TrialRound trials_;
  std::vector<Array<AliasSlot>> alias_tables_;
  std::vector<Array<double>> condition_columns_;
  Array<double> trial_columns_;
  Array<std::uint32_t> index_lists_;  // the events of the current and of the next round
  Array<TrialCounters> counters_;
  Array<unsigned char> selection_workspace_;  // used only on a GPU
};

/// The number of events of each experiment.
class EventCountSampler {
 public:
  /// The number is `count` if that is given, and otherwise Poisson around the model's yield.
  EventCountSampler(const Shape& model, std::optional<std::size_t> count, const Values& values,
                    std::uint64_t seed);

  [[nodiscard]] std::size_t draw_count(std::uint64_t experiment) const;

 private:
  double mean_ = 0;
  bool is_random_;
  std::uint64_t seed_;
};

}  // namespace femtobarn::stats
