#include "stats/likelihood/unbinned_term.hpp"

#include <algorithm>

#include "core/error_message.hpp"
#include "core/lru_cache.hpp"
#include "stats/likelihood/categories.hpp"
#include "stats/likelihood/category_grouping.hpp"
#include "stats/likelihood/graph_cache.hpp"
#include "stats/likelihood/sweight_uncertainty.hpp"
#include "stats/pdf/domain.hpp"

namespace femtobarn::stats {

UnbinnedModel::UnbinnedModel(const Shape& model, const LikelihoodOptions& options, bool is_weighted)
    : shape(model), ranges(options.ranges), is_weighted(is_weighted) {
  layout.observables = list_all_observables(model);
  layout.region = Region(options.ranges, layout.observables);
  layout.channels = split_channels(model);
  column_names = get_names(layout.observables);
  if (options.statistic != Statistic::poisson) {
    throw_error(
        "a chi-square needs a histogram, not events; pass a Histogram, or use statistic='poisson'");
  }
  const Region& region = layout.region;
  formula = {.parameters = model.parameters(),
             .columns = {layout.observables.begin(), layout.observables.end()},
             .positivity_conditions = list_positivity_conditions(layout.channels, region)};
  SampleSum weighting;
  if (is_weighted) {
    layout.weight_column = formula.columns.size();
    const Expr weight = formula.columns.emplace_back(make_bound_variable());
    weighting = {.weight = weight, .variance = square(weight)};
    column_names.emplace_back();
  }
  for (const Channel& channel : layout.channels) {
    Expr density = tabulate_norms(normalise(channel.shape, region).value, channel.shape, region);
    if (const std::optional<Expr>& yield = channel.shape.yield()) {
      density = *yield * density;
      formula.scalars.push_back(*yield);
    }
    SampleSum& sum = formula.sample_sums.emplace_back(weighting);
    sum.density = density;
    sum.may_be_empty = channel.shape.yield().has_value();
    selections.emplace_back(channel, region, column_names);
  }
}

std::vector<Sample> UnbinnedModel::select_events(const InputColumns& data,
                                                 std::span<const int> gpus, SampleStorage& storage,
                                                 std::size_t first_row) const {
  storage.resize(selections.size());
  std::vector<Sample> samples;
  const CategoryGrouping grouping(data, layout.channels, column_names);
  for (std::size_t k = 0; k < selections.size(); ++k) {
    try {
      samples.push_back(selections[k].copy_events(grouping.get_candidates(k), gpus[k], storage[k]));
    } catch (const ArgumentError&) {
      // Throws again, with the row's index in `data` instead of that in the grouped rows.
      std::ignore = selections[k].count_events(data, first_row);
      throw;
    }
  }
  return samples;
}

void UnbinnedModel::validate_event_count(const EventCounts& counts) const {
  if (counts.in_range > 0 || shape.yield()) return;
  std::string ranges;
  for (const Observable& x : layout.observables) {
    const Interval range = layout.region[x].core;
    ranges += format_message(ranges.empty() ? "" : " and ", "'", x.name(), "' in [", range.lower,
                             ", ", range.upper, "]");
  }
  const std::size_t row_count = counts.excluded + counts.excluded_by_category;
  throw_error("there are no events in range: none",
              counts.is_excluded_count_blinded ? "" : format_message(" of the ", row_count),
              " has ", ranges,
              list_domains(shape).empty() ? "" : ", inside phase space and outside the vetoes");
}

std::shared_ptr<const UnbinnedModel> get_or_build_unbinned_model(const Shape& model,
                                                                 const LikelihoodOptions& options,
                                                                 bool is_weighted) {
  static LruCache<UnbinnedModel> cache(8);
  const auto is_same_interval = [](Interval a, Interval b) {
    return a.lower == b.lower && a.upper == b.upper;
  };
  const auto is_same_range = [&](const Ranges::value_type& a, const Ranges::value_type& b) {
    return a.first == b.first && std::ranges::equal(a.second, b.second, is_same_interval);
  };
  std::shared_ptr<const UnbinnedModel> result = cache.find_value([&](const UnbinnedModel& other) {
    return &other.shape.node() == &model.node() && other.is_weighted == is_weighted &&
           options.statistic == Statistic::poisson &&
           std::ranges::equal(other.ranges, options.ranges, is_same_range);
  });
  if (result) return result;
  result = std::make_shared<const UnbinnedModel>(model, options, is_weighted);
  if (is_cacheable(result->formula)) cache.insert_value(result);
  return result;
}

UnbinnedData::UnbinnedData(const Shape& shape, const Data& data, const LikelihoodOptions& options)
    : model_(get_or_build_unbinned_model(shape, options, options.weights.has_value())),
      table_(data),
      input_(data, model_->column_names, options.weights),
      category_names_(options.category_names),
      is_partition_(options.is_partition) {
  event_counts = make_initial_counts(shape, options);
  if (options.weights.source)
    sweighted_events = std::make_shared<const SWeightedEvents>(*model_, data, options);
}

std::vector<double> UnbinnedData::estimate_row_counts() const {
  const std::size_t channel_count = model_->selections.size();
  return std::vector(channel_count,
                     static_cast<double>(input_.count) / static_cast<double>(channel_count));
}

std::vector<Sample> UnbinnedData::load_samples(std::span<const int> gpus) {
  samples_ = model_->select_events(input_, gpus, storage_);
  for (const Sample& sample : samples_) event_counts.in_range += sample.count;
  event_counts.sample_size = static_cast<double>(event_counts.in_range);
  const std::size_t removed_count = input_.count - event_counts.in_range;
  // A partition always counts its categories, since another partition may hold a mistyped label.
  if (removed_count > 0 || is_partition_)
    event_counts.by_category = count_categories(model_->shape, table_);
  const std::size_t unmodelled_count =
      std::min(removed_count, count_unmodelled_rows(model_->shape, event_counts.by_category));
  event_counts.excluded += removed_count - unmodelled_count;
  event_counts.excluded_by_category += unmodelled_count;
  if (!is_partition_) {
    validate_categories(model_->shape, event_counts.by_category, category_names_);
    model_->validate_event_count(event_counts);
  }
  return samples_;
}

std::vector<ChannelData> UnbinnedData::copy_channel_data() const {
  std::vector<ChannelData> channels;
  channels.reserve(samples_.size());
  for (std::size_t k = 0; k < samples_.size(); ++k)
    channels.push_back(model_->layout.copy_channel(k, samples_[k]));
  return channels;
}

EventCounts make_initial_counts(const Shape& model, const LikelihoodOptions& options) {
  return {.excluded = options.excluded,
          .excluded_by_category = options.excluded_by_category,
          .is_event_count_blinded = has_blinded_yield(model),
          .is_excluded_count_blinded = !options.ranges.empty()};
}

LikelihoodTerm make_unbinned_term(const Shape& model, const Data& data,
                                  const LikelihoodOptions& options) {
  const auto events = std::make_shared<UnbinnedData>(model, data, options);
  return {events->get_model().formula, events};
}

std::shared_ptr<const LikelihoodGraph> make_unbinned_graph(
    const UnbinnedModel& model, const std::vector<Constraint>& constraints) {
  return get_or_compile_graph({{model.formula, make_constraint_term(constraints).formula}});
}

}  // namespace femtobarn::stats
