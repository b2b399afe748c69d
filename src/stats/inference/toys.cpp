#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "femtobarn/core/progress.hpp"
#include "femtobarn/core/seed.hpp"
#include "stats/inference/batch.hpp"
#include "stats/inference/batch_cost.hpp"
#include "stats/inference/toy_fits/toy_coordinates.hpp"
#include "stats/likelihood/graph_cache.hpp"
#include "stats/sampling/sampler.hpp"
#include "stats/sampling/toy_generator.hpp"

namespace femtobarn::stats {
namespace {

constexpr std::size_t block_events = 1 << 15;

/// The measurements of each of the toys from `first` up to `end`. The means of `constraints` are
/// their expectations.
std::vector<double> draw_toy_measurements(const std::vector<Constraint>& constraints,
                                          std::uint64_t seed, std::size_t first, std::size_t end) {
  std::vector<double> measurements;
  for (std::size_t toy = first; toy < end && !constraints.empty(); ++toy) {
    Random random(~seed, toy, std::uint64_t{1} << 32);  // beyond the stream of the event count
    for (const Constraint& constraint : constraints)
      draw_measurements(constraint, [&] { return random.normal(); }, measurements);
  }
  return measurements;
}

/// The graph of `model` and the constraints, in which the declared values of `fixed` can change.
std::shared_ptr<const LikelihoodGraph> compile_toy_graph(const std::vector<TermFormula>& terms,
                                                         const FixedValues& fixed) {
  LikelihoodGraph::Definition definition{terms};
  for (const Parameter& parameter : list_term_parameters(terms)) {
    const auto entry = fixed.find(parameter.name());
    if (parameter.fixed() && entry != fixed.end() && entry->second != parameter.start())
      definition.released.insert(parameter.name());
  }
  return get_or_compile_graph(std::move(definition));
}

}  // namespace

std::vector<double> Study::pulls(const std::string& name) const {
  if (!values.contains(name)) throw_error("the study has no free parameter '", name, "'");
  if (truth.empty())
    throw_error("the study has no true values, so it has no pulls; only toys have them");
  if (!truth.contains(name))
    throw_error("the generator has no parameter '", name, "', so it has no pulls; use its values");
  const double true_value = truth.at(name);
  const std::vector<double>& error = errors.at(name);
  std::vector<double> result = values.at(name);
  for (std::size_t k = 0; k < result.size(); ++k)
    result[k] = valid[k] != 0 ? (result[k] - true_value) / error[k] : std::nan("");
  return result;
}

double Study::coverage(const std::string& name, double sigmas) const {
  if (!(sigmas > 0)) throw_error("sigmas is ", sigmas, "; it must be positive");
  const auto covered =
      std::ranges::count_if(pulls(name), [&](double pull) { return std::abs(pull) <= sigmas; });
  return static_cast<double>(covered) / static_cast<double>(std::ranges::count(valid, 1));
}

Study toys(const Shape& model, const ToyOptions& options) { return toys(model, model, options); }

Study toys(const Shape& model, const Shape& generator, const ToyOptions& options) {
  validate_toy_indices(options.first_toy, options.n_toys);
  validate_event_generator(model, generator);
  const ProgressTask progress("Toys", ProgressUnit::data_set, options.n_toys);
  const auto shared_model = get_or_build_unbinned_model(model, {.ranges = options.ranges}, false);
  const UnbinnedModel& unbinned = *shared_model;
  const std::vector<TermFormula> terms{unbinned.formula, {.constraints = options.constraints}};
  const std::vector<Parameter> parameters = list_term_parameters(terms);
  const bool is_own_generator = &model.node() == &generator.node();
  const ToyCoordinates coordinates(options, parameters,
                                   is_own_generator ? parameters : generator.parameters());
  const auto graph = compile_toy_graph(terms, coordinates.fixed);
  const std::uint64_t seed = resolve_seed(options.seed);
  const Values truth =
      complete_truth(coordinates.truth, is_own_generator ? parameters : generator.parameters(),
                     is_own_generator ? coordinates.fixed : FixedValues(), parameters);
  std::vector<Constraint> constraints = options.constraints;
  for (Constraint& constraint : constraints)
    constraint.means = compute_expected_measurements(constraint, truth);
  const EventCountSampler counts(generator, options.n_events, truth, seed);
  const std::size_t typical_count = counts.draw_count(0);
  EventSampler sampler(generator,
                       {.values = select_values(truth, generator.parameters()),
                        .conditions = options.conditions,
                        .ranges = options.ranges,
                        .device = options.device},
                       seed);
  DeviceCostModel cost_model =
      estimate_batch_cost(graph, typical_count * options.n_toys, options.n_toys);
  sampler.add_sampling_cost(cost_model, typical_count * options.n_toys);
  const Device device = cost_model.select_device(options.device, host);
  sampler.move_to_device(device.gpu());

  // The number of events in memory at a time. On the CPU they stay in the cache between generation
  // and fit.
  const std::size_t batch_events = device.is_cuda()
                                       ? (std::size_t{1} << 26) / unbinned.column_names.size()
                                       : std::size_t{65'536} * thread_count();
  const std::size_t min_sets =
      device.is_cuda()
          ? 1
          : std::min<std::size_t>(8 * thread_count(), (1 << 24) / (typical_count + 1) + 1);
  BatchFitter fitter(unbinned, graph, device, coordinates.fit, options.n_toys, coordinates.fixed);
  Events events;
  // Events are drawn for whole blocks of toys, whose boundaries do not depend on how a study is
  // divided.
  const std::size_t toys_per_block = block_events / (typical_count + 1) + 1;
  const std::size_t end = options.first_toy + options.n_toys;
  std::size_t toy = 0;
  std::uint64_t event = 0;  // the index of the first event of `toy`
  for (; toy < options.first_toy / toys_per_block * toys_per_block; ++toy) {
    InterruptScope::poll();
    event += counts.draw_count(toy);
  }
  for (std::size_t first = options.first_toy; first < end; first = toy) {
    std::vector<EventBlock> blocks;
    std::vector<std::int64_t> offsets{0};
    std::uint64_t skipped_events = 0;
    do {
      const std::uint64_t block_start = event;
      for (const std::size_t next = toy + toys_per_block; toy < next; ++toy) {
        const std::size_t size = counts.draw_count(toy);
        event += size;
        if (toy < first) skipped_events += size;
        if (toy >= first && toy < end)
          offsets.push_back(offsets.back() + static_cast<std::int64_t>(size));
      }
      blocks.push_back({block_start, event - block_start});
    } while (toy < end &&
             ((event - blocks[0].first_event < batch_events && toy - first < batch_events) ||
              toy - first < min_sets));
    sampler.draw_events(blocks, events);
    fitter.fit_batch(
        {InputColumns(events, unbinned.column_names).slice_rows(skipped_events, offsets.back()),
         offsets, draw_toy_measurements(constraints, seed, first, std::min(toy, end))});
  }
  Study study = std::move(fitter).release_study();
  study.seed = seed;
  coordinates.report_truth(truth, study);
  return study;
}

}  // namespace femtobarn::stats
