#include "stats/inference/bin_comparison.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/binary_search.hpp"
#include "core/error_message.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "graph/backend/compiled_function.hpp"
#include "graph/expression/analysis.hpp"
#include "stats/inference/adaptive_bins.hpp"
#include "stats/likelihood/bin_variance.hpp"
#include "stats/likelihood/binned_term.hpp"
#include "stats/likelihood/template_term.hpp"
#include "stats/likelihood/unbinned_term.hpp"

namespace femtobarn::stats {
namespace {

constexpr double max_bins = 1e6;

/// Row expressions of fixed columns, as a function of the parameters. Copies share their state.
class RowFunction {
 public:
  RowFunction(const LikelihoodState& state, const CompiledFunction::Definition& definition,
              const Values& values)
      : parameters_(&state.function.get_graph().parameters),
        function_(std::make_shared<CompiledFunction>(definition, *parameters_, values,
                                                     state.device.instruction_set())) {}

  Rows operator()(const Values& values, const Rows& columns) const {
    function_->set_values(order_values(*parameters_, values));
    Rows result;
    for (const Array<double>& row :
         (*function_)(std::vector<Column>(columns.begin(), columns.end()), host))
      result.push_back(to_vector(row));
    return result;
  }

 private:
  const std::vector<Parameter>* parameters_;
  std::shared_ptr<CompiledFunction> function_;
};

void set_variances(BinComparison& comparison, WeightSums contents, const Vector& means,
                   double default_weight) {
  comparison.observed = contents.sums;
  Vector squares = contents.squares;
  BinVariances variances = estimate_bin_variances(std::move(contents), default_weight);
  smooth_bin_variances(variances, squares, means);
  if (variances.kurtosis_factor > 1) comparison.squares = std::move(squares);
  comparison.kurtosis_factor = variances.kurtosis_factor;
  for (std::size_t bin = 0; bin < means.size(); ++bin) {
    comparison.variances.push_back(variances.bins[bin].get_variance(means[bin]));
    comparison.entry_counts.push_back(variances.bins[bin].count_entries(means[bin]));
  }
}

/// The events of one channel of an unbinned fit.
class ChannelEvents {
 public:
  ChannelEvents(const LikelihoodState& state, const UnbinnedData& data, std::size_t channel,
                const Values& values)
      : state_(state),
        model_(data.get_model()),
        sample_(data.get_samples()[channel]),
        channel_(channel),
        shape_(model_.layout.channels[channel].shape),
        values_(values) {}

  [[nodiscard]] BinComparison compare(int bins) const {
    if (const std::vector<DomainPointer> domains = list_domains(shape_); !domains.empty())
      return compare_on_domain(domains[0], bins);
    const auto dimensions = static_cast<double>(shape_.observables().size());
    const bool is_default = bins == 0;
    if (is_default)
      bins =
          std::max(2, static_cast<int>(std::pow(2 * std::pow(sample_.count, 0.4), 1 / dimensions)));
    if (bins < 2 || std::pow(bins, dimensions) > max_bins)
      throw_error("bins is ", bins, "; give at least 2, and at most ", max_bins, " in all");
    return shape_.conditions().empty() ? compare_in_equal_bins(bins, is_default)
                                       : compare_in_quantiles(bins);
  }

 private:
  /// The intervals of each observable's bins.
  using Axes = std::vector<std::vector<Interval>>;

  [[nodiscard]] View<const double> get_column(const std::string& name) const {
    const auto index = std::ranges::find(model_.column_names, name) - model_.column_names.begin();
    return {sample_.columns[index], sample_.count, sample_.gpu};
  }

  [[nodiscard]] Vector read_weights(std::size_t first, std::size_t count) const {
    return model_.is_weighted ? to_vector(get_column("").subview(first, count)) : Vector(count, 1);
  }

  static WeightSums make_empty_sums(std::size_t bin_count, std::size_t row_length) {
    return {Vector(bin_count), Vector(bin_count), Vector(bin_count), row_length};
  }

  static void fill_bins(WeightSums& contents, std::span<const std::size_t> bins,
                        const Vector& weights) {
    for (std::size_t row = 0; row < bins.size(); ++row) {
      contents.sums[bins[row]] += weights[row];
      contents.squares[bins[row]] += weights[row] * weights[row];
      contents.magnitudes[bins[row]] += std::abs(weights[row]);
    }
  }

  /// Equal bins along each observable, within each of its ranges.
  [[nodiscard]] Axes make_axes(int bins) const {
    Axes axes;
    for (const Observable& x : shape_.observables()) {
      const std::vector<Interval> ranges = model_.layout.region[x].intervals;
      const int bins_per_range = std::max(1, bins / static_cast<int>(ranges.size()));
      std::vector<Interval>& axis = axes.emplace_back();
      for (const auto [lower, upper] : ranges) {
        for (int k = 0; k < bins_per_range; ++k) {
          axis.push_back({std::lerp(lower, upper, 1.0 * k / bins_per_range),
                          std::lerp(lower, upper, (k + 1.0) / bins_per_range)});
        }
      }
    }
    return axes;
  }

  /// Two columns for each axis, with a row for each bin of the grid.
  static Rows list_edges(const Axes& axes) {
    std::size_t bin_count = 1;
    for (const std::vector<Interval>& axis : axes) bin_count *= axis.size();
    Rows edges(2 * axes.size(), Vector(bin_count));
    for (std::size_t a = 0, stride = bin_count; a < axes.size(); ++a) {
      stride /= axes[a].size();
      for (std::size_t bin = 0; bin < bin_count; ++bin) {
        edges[2 * a][bin] = axes[a][bin / stride % axes[a].size()].lower;
        edges[2 * a + 1][bin] = axes[a][bin / stride % axes[a].size()].upper;
      }
    }
    return edges;
  }

  [[nodiscard]] WeightSums fill_axes(const Axes& axes, std::size_t bin_count) const {
    constexpr std::size_t chunk_rows = 1 << 16;
    WeightSums contents = make_empty_sums(bin_count, axes.back().size());
    for (std::size_t first = 0; first < sample_.count; first += chunk_rows) {
      InterruptScope::poll();
      std::vector<std::size_t> bins(std::min(chunk_rows, sample_.count - first));
      for (std::size_t a = 0; a < axes.size(); ++a) {
        Vector lower_edges(axes[a].size());
        std::ranges::transform(axes[a], lower_edges.begin(), &Interval::lower);
        const Vector x =
            to_vector(get_column(shape_.observables()[a].name()).subview(first, bins.size()));
        for (std::size_t row = 0; row < bins.size(); ++row)
          bins[row] = bins[row] * lower_edges.size() + find_bin_index(lower_edges, x[row]);
      }
      fill_bins(contents, bins, read_weights(first, bins.size()));
    }
    return contents;
  }

  /// `predict` gives the expected contents of an extended shape, and otherwise probabilities.
  [[nodiscard]] BinComparison make_comparison(
      WeightSums contents, std::function<BinPrediction(const Values&)> predict) const {
    BinComparison comparison{.predict = std::move(predict)};
    Vector means = comparison.predict(values_).means;
    if (!shape_.yield()) {
      comparison.slice_ends = {means.size()};
      const double total = compute_total(contents.sums);
      for (double& mean : means) mean *= total;
    }
    set_variances(comparison, std::move(contents), means, state_.function.get_error_scale());
    return comparison;
  }

  /// Compares the distribution on `domain`, for each label of the discrete observables.
  [[nodiscard]] BinComparison compare_on_domain(const DomainPointer& domain, int bins) const {
    const ChannelData channel = model_.layout.copy_channel(channel_, sample_);
    const DomainDistribution distribution(channel, domain, values_);
    const auto adaptive_bins = std::make_shared<AdaptiveBins>(
        distribution, bins, static_cast<int>(state_.free_parameters.size()), true);
    BinComparison comparison =
        make_comparison(adaptive_bins->sum_weights(channel), [adaptive_bins](const Values& values) {
          return BinPrediction{adaptive_bins->predict(values)};
        });
    const double scale = shape_.yield() ? 1 : compute_total(comparison.observed);
    for (std::size_t bin = 0; bin < comparison.variances.size(); ++bin)
      comparison.variances[bin] += scale * scale * adaptive_bins->get_sample_variances()[bin];
    return comparison;
  }

  /// If `may_refine`, the bins are halved while a peak is too narrow for them.
  [[nodiscard]] BinComparison compare_in_equal_bins(int bins, bool may_refine) const {
    constexpr std::size_t max_refined_bins = 100'000;
    std::vector<Expr> columns(2 * shape_.observables().size());
    std::ranges::generate(columns, make_bound_variable);
    const RowFunction get_means(
        state_,
        {.rows = {get_bin_content(shape_, model_.layout.region, columns)}, .columns = columns},
        values_);
    const double max_fraction = std::max(1.0 / (5 + state_.function.get_parameter_count()),
                                         3 / (1 + static_cast<double>(sample_.count)));
    Axes axes = make_axes(bins);
    Rows edges = list_edges(axes);
    while (may_refine && edges[0].size() << axes.size() <= max_refined_bins) {
      const Vector means = get_means(values_, edges)[0];
      if (!(std::ranges::max(means) > max_fraction * compute_total(means))) break;
      axes = make_axes(bins *= 2);
      edges = list_edges(axes);
    }
    WeightSums contents = fill_axes(axes, edges[0].size());
    return make_comparison(std::move(contents),
                           [get_means, edges = std::move(edges)](const Values& values) {
                             return BinPrediction{get_means(values, edges)[0]};
                           });
  }

  /// The distribution function of each observable, given those before it and the conditions, at
  /// the values in `points` (Rosenblatt, Ann. Math. Statist. 23 (1952) 470).
  [[nodiscard]] std::vector<Expr> make_quantiles(const Density& density,
                                                 std::span<const Expr> points) const {
    const std::vector<Observable>& observables = shape_.observables();
    std::vector<Expr> quantiles;
    for (auto x = observables.begin(); x != observables.end(); ++x) {
      const std::vector<Observable> later_observables(x + 1, observables.end());
      std::vector<Expr> terms;
      for (const auto [lower, upper] : model_.layout.region[*x].intervals) {
        const Expr end = select_min(select_max(points[quantiles.size()], lower), upper);
        terms.push_back(
            integrate_slab(density, {*x, lower, end}, later_observables, model_.layout.region));
      }
      quantiles.push_back(
          sum_expressions(terms) /
          (x == observables.begin()
               ? Expr(1.0)
               : integrate_region(density, {x, observables.end()}, model_.layout.region)));
    }
    return quantiles;
  }

  /// With conditional observables every event has its own distribution, so the bins are in its
  /// quantiles, which are uniform. The means at other parameter values follow by reweighting the
  /// events.
  [[nodiscard]] BinComparison compare_in_quantiles(int bins) const {
    const Density density = normalise(shape_, model_.layout.region);
    const std::size_t dimensions = shape_.observables().size();
    std::vector<Expr> columns;
    Rows events;
    for (const Observable& x : list_all_observables(shape_)) {
      columns.push_back(x);
      events.push_back(to_vector(get_column(x.name())));
    }
    const RowFunction get_densities(
        state_,
        {.rows = {tabulate_norms(density.value, shape_, model_.layout.region)}, .columns = columns},
        values_);

    // The limits of an integral over an observable cannot hold that observable, so they read
    // copies.
    for (std::size_t a = 0; a < dimensions; ++a) {
      columns.push_back(make_bound_variable());
      events.emplace_back(events[a]);
    }
    const RowFunction get_quantiles(
        state_,
        {.rows = make_quantiles(density, std::span(columns).last(dimensions)), .columns = columns},
        values_);
    std::vector<std::size_t> event_bins(sample_.count);
    std::size_t bin_count = 1;
    for (const Vector& quantiles : get_quantiles(values_, events)) {
      bin_count *= bins;
      for (std::size_t row = 0; row < sample_.count; ++row) {
        const double position = std::fmin(std::fmax(quantiles[row] * bins, 0), bins - 1);
        event_bins[row] = event_bins[row] * bins + static_cast<std::size_t>(position);
      }
    }
    events.resize(events.size() - dimensions);

    Vector weights = read_weights(0, sample_.count);
    WeightSums contents = make_empty_sums(bin_count, bins);
    fill_bins(contents, event_bins, weights);
    const double total = compute_total(weights);
    for (double& weight : weights) weight = total > 0 ? weight / total : 0;
    Vector fitted_densities = get_densities(values_, events)[0];
    const RowFunction get_yield(
        state_,
        {.rows = {shape_.yield().value_or(1.0) * columns.back()}, .columns = {columns.back()}},
        values_);
    return make_comparison(std::move(contents),
                           [=, events = std::move(events), event_bins = std::move(event_bins),
                            weights = std::move(weights),
                            fitted_densities = std::move(fitted_densities)](const Values& values) {
                             Rows fractions{Vector(bin_count, 1 / static_cast<double>(bin_count))};
                             const Vector densities = std::move(get_densities(values, events)[0]);
                             for (std::size_t row = 0; row < densities.size(); ++row) {
                               if (fitted_densities[row] > 0)
                                 fractions[0][event_bins[row]] +=
                                     weights[row] * (densities[row] / fitted_densities[row] - 1);
                             }
                             return BinPrediction{get_yield(values, fractions)[0]};
                           });
  }

  const LikelihoodState& state_;
  const UnbinnedModel& model_;
  const Sample& sample_;
  std::size_t channel_;
  const Shape& shape_;
  const Values& values_;
};

/// The deviance of a Poisson count has the mean 1 + 1 / (6 entries).
constexpr double deviance_bias = 1.0 / 6;

BinComparison compare_templates(const LikelihoodState& state, const TemplateData& contents,
                                const Values& values) {
  const HistogramData::ChannelBins& channel_bins = contents.get_bins();
  const RowFunction get_scaled_moments(
      state,
      {.rows = {channel_bins.expected, contents.expected_variance}, .columns = contents.columns},
      values);
  const auto get_moments = [get_scaled_moments, &channel_bins,
                            &contents](const Values& trial_values) {
    Rows rows = get_scaled_moments(trial_values, channel_bins.rows);
    for (std::size_t bin = 0; bin < contents.scales.size(); ++bin) {
      rows[0][bin] *= contents.scales[bin];
      rows[1][bin] *= contents.scales[bin] * contents.scales[bin];
    }
    return rows;
  };
  const Rows moments = get_moments(values);
  const Vector& observed = contents.counts;
  const Vector& squares = contents.variances;
  BinVariances data = estimate_bin_variances({observed, squares, {}, channel_bins.row_length});
  BinVariances simulation =
      estimate_bin_variances({moments[0], moments[1], {}, channel_bins.row_length});
  Vector means(observed.size());
  for (std::size_t bin = 0; bin < means.size(); ++bin) {
    means[bin] = get_difference_variance(data.bins[bin], observed[bin], simulation.bins[bin],
                                         moments[0][bin])
                     .mean;
  }
  smooth_bin_variances(data, squares, means);
  smooth_bin_variances(simulation, moments[1], means);

  BinComparison comparison{
      .observed = observed,
      .kurtosis_factor = std::max(data.kurtosis_factor, simulation.kurtosis_factor),
      .nll_bias = 2 * deviance_bias};
  for (std::size_t bin = 0; bin < observed.size(); ++bin) {
    const DifferenceVariance difference = get_difference_variance(
        data.bins[bin], observed[bin], simulation.bins[bin], moments[0][bin]);
    comparison.variances.push_back(difference.variance);
    comparison.entry_counts.push_back(difference.entry_count);
    if (comparison.kurtosis_factor > 1)
      comparison.squares.push_back(squares[bin] + moments[1][bin]);
    if (!(moments[0][bin] > 0)) comparison.nll_bias.reset();  // the nll omits that bin
  }
  comparison.predict = [get_moments, &squares](const Values& trial_values) {
    Rows rows = get_moments(trial_values);
    std::ranges::transform(rows[1], squares, rows[1].begin(), std::plus());
    return BinPrediction{std::move(rows[0]), std::move(rows[1])};
  };
  return comparison;
}

BinComparison compare_bins(const LikelihoodState& state, const BinnedData& data,
                           const HistogramData::ChannelBins& channel_bins, const Values& values) {
  // The bins are put in the order of their slices.
  std::vector<std::size_t> order(channel_bins.rows[0].size());
  std::iota(order.begin(), order.end(), 0);
  if (!channel_bins.slices.empty())
    std::ranges::stable_sort(order, {}, [&](std::size_t row) { return channel_bins.slices[row]; });
  const auto reorder = [order](const Vector& by_row) {
    Vector result(order.size());
    std::ranges::transform(order, result.begin(), [&](std::size_t row) { return by_row[row]; });
    return result;
  };
  BinComparison comparison;
  for (std::size_t end = 1; end <= channel_bins.slices.size(); ++end) {
    if (end == order.size() ||
        channel_bins.slices[order[end]] != channel_bins.slices[order[end - 1]])
      comparison.slice_ends.push_back(end);
  }
  const RowFunction get_means(state, {.rows = {channel_bins.expected}, .columns = data.columns},
                              values);
  comparison.predict = [get_means, reorder, &channel_bins](const Values& trial_values) {
    return BinPrediction{reorder(get_means(trial_values, channel_bins.rows)[0])};
  };
  const Vector& counts = channel_bins.rows[BinnedData::count_column];
  const Vector& squares = channel_bins.rows[BinnedData::variance_column];
  const double error_scale = state.function.get_error_scale();
  const Vector means = comparison.predict(values).means;
  set_variances(comparison, {reorder(counts), reorder(squares), {}, channel_bins.row_length}, means,
                error_scale);
  if (data.uses_given_variances &&
      are_measurement_variances({comparison.observed, reorder(squares)}, means,
                                comparison.kurtosis_factor)) {
    comparison.variances = reorder(squares);
    comparison.squares.clear();
    std::ranges::fill(comparison.entry_counts, infinity);
  }

  // The NLL of several slices with one yield also tests their total, which the comparison omits.
  if (channel_bins.is_extended && !channel_bins.slices.empty()) return comparison;
  if (data.statistic == Statistic::chi_square) {
    // A variance that is taken from the data adds 2 / entries.
    comparison.nll_bias = counts == squares ? deviance_bias : 2;
  } else if (std::ranges::equal(counts, squares, [&](double count, double square) {
               return std::abs(error_scale * count - square) <= 1e-6 * square;
             })) {
    comparison.nll_bias = deviance_bias;
  }
  return comparison;
}

/// The bins of all channels of a direct term, as one sequence.
BinComparison compare_direct_term(const LikelihoodFunction& function, DirectTermFunction& term,
                                  const Values& values) {
  const auto list_bins = [&function, &term](const Values& trial_values) {
    PoissonBins all;
    for (const PoissonBins& channel :
         term.list_bins(order_values(function.get_graph().parameters, trial_values))) {
      std::ranges::copy(channel.observed, std::back_inserter(all.observed));
      std::ranges::copy(channel.expected, std::back_inserter(all.expected));
    }
    return all;
  };
  PoissonBins fitted = list_bins(values);
  return {.observed = std::move(fitted.observed),
          .variances = fitted.expected,
          .entry_counts = fitted.expected,
          .predict = [list_bins](const Values& trial_values) {
            return BinPrediction{list_bins(trial_values).expected};
          }};
}

}  // namespace

std::vector<BinComparison> compare_with_model(LikelihoodState& state, const Values& values,
                                              int bins) {
  std::vector<BinComparison> comparisons;
  for (const std::shared_ptr<const TermData>& data : state.term_data) {
    if (const auto* events = dynamic_cast<const UnbinnedData*>(data.get())) {
      for (std::size_t channel = 0; channel < events->get_samples().size(); ++channel)
        comparisons.push_back(ChannelEvents(state, *events, channel, values).compare(bins));
    } else if (const auto* binned = dynamic_cast<const BinnedData*>(data.get())) {
      for (const HistogramData::ChannelBins& channel : binned->channels) {
        if (!channel.rows[0].empty())
          comparisons.push_back(compare_bins(state, *binned, channel, values));
      }
    } else if (const auto* templates = dynamic_cast<const TemplateData*>(data.get())) {
      comparisons.push_back(compare_templates(state, *templates, values));
    }
  }
  for (DirectTermFunction& term : state.function.get_direct_functions())
    comparisons.push_back(compare_direct_term(state.function, term, values));
  return comparisons;
}

}  // namespace femtobarn::stats
