// The pseudo-data of an unbinned term.

#include <algorithm>
#include <cmath>
#include <mutex>
#include <numeric>

#include "core/error_message.hpp"
#include "core/threads.hpp"
#include "stats/likelihood/bins.hpp"
#include "stats/sampling/channel_source.hpp"
#include "stats/sampling/sampler.hpp"
#include "stats/sampling/term_sampler.hpp"

namespace femtobarn::stats {
namespace {

/// The events of one toy. Unlike UnbinnedData, it shares the model instead of building it again.
class ToyEvents final : public TermData {
 public:
  /// `table` has the model's weights, if any, in a column without a name.
  ToyEvents(const UnbinnedModel& model, Events table) : table(std::move(table)), model_(model) {}

  [[nodiscard]] std::optional<Column> get_weights() const {
    return model_.is_weighted ? std::optional<Column>(table.at("").view()) : std::nullopt;
  }
  [[nodiscard]] std::vector<double> estimate_row_counts() const override {
    const std::size_t channel_count = model_.selections.size();
    const std::size_t row_count = table.begin()->second.size() / channel_count;
    return Vector(channel_count, static_cast<double>(row_count));
  }
  std::vector<Sample> load_samples(std::span<const int> gpus) override {
    std::vector<Sample> samples = model_.select_events(
        InputColumns(table, model_.column_names, get_weights()), gpus, storage_);
    for (const Sample& sample : samples) event_counts.in_range += sample.count;
    event_counts.sample_size = static_cast<double>(event_counts.in_range);
    return samples;
  }
  [[nodiscard]] std::vector<ChannelData> copy_channel_data() const override { return {}; }

  Events table;

 private:
  const UnbinnedModel& model_;
  SampleStorage storage_;
};

/// Replaces the conditions by rows of equal weight in a random order, so that any consecutive rows
/// are a fair sample.
void shuffle_conditions(ChannelSource& source) {
  constexpr std::size_t resampled_count = 65'537;
  if (source.conditions.empty() || source.event_count == 0) return;
  std::vector<std::size_t> rows(source.weights.empty() ? source.conditions.begin()->second.size()
                                                       : resampled_count);
  std::iota(rows.begin(), rows.end(), 0);
  if (!source.weights.empty()) {
    Vector cumulative = to_vector(source.weights);
    std::partial_sum(cumulative.begin(), cumulative.end(), cumulative.begin());
    for (std::size_t& row : rows) {
      const double level = cumulative.back() * (static_cast<double>(row) + 0.5) / resampled_count;
      row = std::ranges::lower_bound(cumulative, level) - cumulative.begin();
    }
  }
  Random random(0, 0);
  for (std::size_t k = rows.size(); k > 1; --k) std::swap(rows[k - 1], rows[random.bits() % k]);
  for (auto& [name, column] : source.conditions) {
    Array<double> shuffled(rows.size());
    for (std::size_t k = 0; k < rows.size(); ++k) shuffled[k] = column[rows[k]];
    column = std::move(shuffled);
  }
  source.weights = {};
}

class EventTermSampler final : public TermSampler {
 public:
  explicit EventTermSampler(const SamplerInputs& inputs)
      : inputs_(inputs),
        fitted_(dynamic_cast<const UnbinnedData&>(*inputs.fitted.data).get_model()),
        workers_(thread_count()) {
    for (const LikelihoodTerm* term : {&inputs.fitted, &inputs.generator}) {
      if (!term->formula.sample_sums.front().variance) continue;
      throw_error(
          "the likelihood has weighted events, and its model does not predict their weights; for "
          "Asimov data or toys, fill a histogram with variances, or use unweighted events");
    }
    validate_event_generator(
        fitted_.shape, dynamic_cast<const UnbinnedData&>(*inputs.generator.data).get_model().shape);
  }

  LikelihoodTerm make_asimov() override {
    asimov_ = make_asimov_nodes(list_sources(), fitted_.layout.observables);
    return make_counted_term(fitted_.shape, asimov_, make_options());
  }

  std::shared_ptr<TermData> draw_toy(std::uint64_t toy, int worker) override {
    prepare_sources();
    std::vector<std::optional<EventSampler>>& samplers = workers_[worker];
    samplers.resize(sources_.size());
    std::vector<ChannelEvents> channels(sources_.size());
    std::size_t total = 0;
    for (std::uint32_t k = 0; k < sources_.size(); ++k) {
      const EventBlock block = draw_block(toy, k);
      if (block.count == 0) continue;
      if (!samplers[k]) samplers[k] = make_sampler(k);
      total += channels[k].count = block.count;
      samplers[k].value().draw_events({&block, 1}, channels[k].columns);
    }
    if (total == 0 && !fitted_.shape.yield()) return nullptr;
    Events table = join_channels(sources_, channels, fitted_.layout.observables);
    if (fitted_.is_weighted) table[""] = {Vector(total, 1), host};
    return std::make_shared<ToyEvents>(fitted_, std::move(table));
  }

  double estimate_row_count() override {
    prepare_sources();
    double count = 0;
    for (const ChannelSource& source : sources_) count += source.event_count;
    return count;
  }

  // The channels of another generator need not be those of the fitted model.
  bool can_draw_on_gpu() override {
    if (inputs_.fitted.data != inputs_.generator.data || fitted_.is_weighted) return false;
    prepare_sources();
    gpu_samplers_.resize(sources_.size());
    parallel_for(sources_.size(), [&](std::size_t k, int) {
      if (sources_[k].event_count > 0 && !gpu_samplers_[k]) gpu_samplers_[k] = make_sampler(k);
    });
    return std::ranges::all_of(gpu_samplers_, [](const std::optional<EventSampler>& sampler) {
      return !sampler || sampler->has_event_kernel();
    });
  }

  std::vector<SampleBatch> draw_on_gpu(std::uint64_t first_toy, std::size_t count,
                                       int gpu) override {
    std::vector<SampleBatch> batches(sources_.size());
    for (std::uint32_t k = 0; k < sources_.size(); ++k) {
      std::vector<EventBlock> blocks(count);
      batches[k].row_counts.resize(count);
      parallel_for(count_chunks(count, toys_per_task), [&](std::size_t task, int) {
        for (auto i = task * toys_per_task; i < std::min(count, (task + 1) * toys_per_task); ++i)
          batches[k].row_counts[i] = (blocks[i] = draw_block(first_toy + i, k)).count;
      });
      Events events;
      if (std::optional<EventSampler>& sampler = gpu_samplers_[k]) {
        sampler->move_to_device(gpu);
        sampler->draw_events(blocks, events);
      }
      for (const std::string& name : fitted_.column_names)
        batches[k].columns.push_back(std::move(events[name]));
    }
    return batches;
  }

  [[nodiscard]] std::shared_ptr<TermData> complete_toy(
      const std::shared_ptr<TermData>& toy) const override {
    const auto& events = dynamic_cast<const ToyEvents&>(*toy);
    LikelihoodOptions options = make_options();
    options.weights = events.get_weights();
    return std::make_shared<UnbinnedData>(fitted_.shape, events.table, options);
  }

 private:
  static constexpr std::size_t toys_per_task = 256;

  void prepare_sources() {
    std::call_once(is_prepared_, [this] {
      sources_ = list_sources();
      std::ranges::for_each(sources_, shuffle_conditions);
    });
  }

  [[nodiscard]] EventSampler make_sampler(std::size_t channel) const {
    const ChannelSource& source = sources_[channel];
    return {source.shape,
            GenerateOptions{source.values, {}, source.conditions, source.ranges, "cpu"},
            Random(inputs_.seed, ~std::uint64_t{inputs_.term}, channel).bits()};
  }

  /// Returns the events of one channel in a toy.
  [[nodiscard]] EventBlock draw_block(std::uint64_t toy, std::uint32_t channel) const {
    // Odd, so that the toys start at different rows of any number of conditions.
    constexpr std::uint64_t events_per_toy = 0x3'9E37'79B9;
    const ChannelSource& source = sources_[channel];
    const double count =
        source.is_count_random
            ? invert_poisson(source.event_count,
                             draw_deviate(inputs_.seed, toy, inputs_.term, channel))
            : std::round(source.event_count);
    if (count > 1e10) throw_error("a toy would have more than 1e10 events; use a histogram");
    return {toy * events_per_toy, static_cast<std::size_t>(count)};
  }

  [[nodiscard]] std::vector<ChannelSource> list_sources() const {
    return list_channel_sources(dynamic_cast<const UnbinnedData&>(*inputs_.generator.data),
                                inputs_.truth);
  }

  [[nodiscard]] LikelihoodOptions make_options() const {
    LikelihoodOptions options;
    for (const Observable& x : fitted_.layout.observables) {
      const std::vector<Interval> intervals = fitted_.layout.region[x].intervals;
      if (intervals.front().upper < x.upper() || intervals.front().lower > x.lower())
        options.ranges[x.name()] = intervals;
    }
    return options;
  }

  SamplerInputs inputs_;
  const UnbinnedModel& fitted_;
  AsimovEvents asimov_;
  std::once_flag is_prepared_;
  std::vector<ChannelSource> sources_;
  std::vector<std::vector<std::optional<EventSampler>>> workers_;  // by worker and channel
  std::vector<std::optional<EventSampler>> gpu_samplers_;          // by channel
};

}  // namespace

void validate_event_generator(const Shape& model, const Shape& generator) {
  const std::vector<Observable> generated = list_all_observables(generator);
  for (const Observable& x : list_all_observables(model)) {
    if (!contains(generated, x))
      throw_error("the fitted model has the observable '", x.name(),
                  "', but the generator has not");
  }
  for (const auto& [column, names] : model.node().category_names) {
    const auto entry = generator.node().category_names.find(column);
    if (entry == generator.node().category_names.end() || entry->second != names) {
      throw_error("the generator and the fitted model have different categories in '", column,
                  "'; give both the same labels, in the same order");
    }
  }
}

std::unique_ptr<TermSampler> make_event_sampler(const SamplerInputs& inputs) {
  return std::make_unique<EventTermSampler>(inputs);
}

}  // namespace femtobarn::stats
