#include "stats/likelihood/binned_term.hpp"

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "graph/reduction/checked_integral.hpp"
#include "stats/likelihood/bin_variance.hpp"
#include "stats/likelihood/categories.hpp"

namespace femtobarn::stats {
namespace {

/// Builds the formula and the data of a binned term.
class BinnedTermBuilder {
 public:
  BinnedTermBuilder(const Shape& model, const Histogram& histogram,
                    const LikelihoodOptions& options)
      : shape_(model),
        histogram_(histogram),
        options_(options),
        grid_(histogram),
        observables_(list_all_observables(model)),
        channels_(split_channels(model)),
        is_weighted_(std::ranges::any_of(histogram.variances, [](double v) { return v > 0; })) {
    validate_histogram(histogram, "the histogram");
    for (const Histogram::Axis& axis : histogram.axes) {
      if (std::ranges::count(observables_, axis.observable, &Observable::name) == 0) {
        throw_error("the histogram's axis '", axis.observable,
                    "' is not an observable of the model");
      }
    }
    for (const Observable& x : observables_) std::ignore = grid_.find_axis(x);
    const CategoryCounts category_counts = count_categories(model, histogram);
    validate_categories(model, category_counts, options.category_names);
    unmodelled_count_ = count_unmodelled_rows(model, category_counts);
    if (is_weighted_) mean_weight_ = get_mean_weight(histogram);
    Ranges ranges = options.ranges;
    const Region requested(ranges, observables_);
    for (const Observable& x : model.observables())
      ranges[x.name()] = grid_.clip_to_bins(x, requested[x]);
    region_ = Region(ranges, observables_);

    formula_.parameters = model.parameters();
    formula_.positivity_conditions = list_positivity_conditions(channels_, region_);
    data_.columns = {count_, variance_, slice_factor_};
    data_.statistic = options.statistic;
    data_.columns.insert(data_.columns.end(), observables_.begin(), observables_.end());
    first_edge_column_ = add_columns(2 * model.observables().size());
    if (has_sparse_chi_square()) data_.first_scaling_column = add_columns(2);
    data_.uses_given_variances =
        is_weighted_ && options.statistic == Statistic::chi_square && !data_.first_scaling_column;
    add_conditions(model.conditions());
    for (const Channel& channel : channels_) add_channel(channel);
  }

  LikelihoodTerm build_term() && {
    totals_.all = compute_total(histogram_.counts);
    data_.set_totals(totals_, options_);
    data_.histogram = histogram_;
    data_.category_names = shape_.node().category_names;
    data_.layout = {channels_,
                    observables_,
                    region_,
                    first_centre_column,
                    BinnedData::count_column,
                    BinnedData::variance_column};
    EventCounts& counts = data_.event_counts;
    counts.excluded_by_category = std::min(counts.excluded, unmodelled_count_);
    counts.excluded -= counts.excluded_by_category;
    counts.is_event_count_blinded = has_blinded_yield(shape_);
    counts.is_excluded_count_blinded = !options_.ranges.empty();
    formula_.columns = data_.columns;
    return {std::move(formula_), std::make_shared<BinnedData>(std::move(data_))};
  }

 private:
  static constexpr std::size_t first_centre_column = 3;

  /// Appends `count` columns, and returns the index of the first.
  std::size_t add_columns(std::size_t count) {
    for (std::size_t k = 0; k < count; ++k) data_.columns.push_back(make_bound_variable());
    return data_.columns.size() - count;
  }

  /// Whether a chi-square has weighted bins with at most one entry, whose variances are
  /// uninformative.
  [[nodiscard]] bool has_sparse_chi_square() const {
    if (!is_weighted_ || options_.statistic != Statistic::chi_square) return false;
    const auto has_several_entries = [](double count, double variance) {
      return count == 1 || std::abs(count * count - variance) > 1e-6 * variance;
    };
    return !std::ranges::equal(histogram_.counts, histogram_.variances, has_several_entries);
  }

  void add_conditions(const std::vector<Observable>& conditions) {
    for (const Observable& x : conditions) {
      const ConditionAxis axis(histogram_, grid_.find_axis(x));
      if (axis.is_discrete()) continue;
      if (options_.ranges.contains(x.name())) std::ignore = grid_.clip_to_bins(x, region_[x]);
      validate_branch_edges(x, axis);
      const auto reads_condition = [&](const Channel& channel) {
        return contains(channel.shape.conditions(), x);
      };
      if (std::ranges::none_of(channels_, reads_condition)) continue;
      const std::size_t index =
          std::ranges::find(observables_, x.name(), &Observable::name) - observables_.begin();
      const std::size_t first_column = add_columns(2);
      data_.averages.push_back(
          {x, {}, first_centre_column + index, first_column, first_column + 1});
      condition_axes_.push_back(axis);
    }
    // Each averaged axis multiplies the cost by its number of points.
    const int point_count = std::max(2, 5 - static_cast<int>(data_.averages.size()));
    for (ConditionAverage& average : data_.averages)
      average.points = compute_gauss_points(point_count);
  }

  /// Throws if a filled bin of the selector `x` holds events of two branches of a Mapping.
  void validate_branch_edges(const Observable& x, const ConditionAxis& axis) const {
    const std::vector<double>& edges = histogram_.axes[grid_.find_axis(x)].edges;
    for (const Channel& channel : channels_) {
      for (const auto& [selector, branch] : channel.selectors) {
        if (selector.name() != x.name() || branch.lower == branch.upper) continue;
        for (const double end : {branch.lower, branch.upper}) {
          const std::size_t above = std::ranges::lower_bound(edges, end) - edges.begin();
          if (above == 0 || above == edges.size() || !axis.is_filled(above - 1)) continue;
          if (is_inside_bin(end, {edges[above - 1], edges[above]})) {
            throw_error("the Mapping by '", x.name(), "' has an edge at ", end,
                        ", inside the bin [", edges[above - 1], ", ", edges[above],
                        "]; give the histogram an edge there");
          }
        }
      }
    }
  }

  /// The indices of the bins along the axis of `x` whose centres are in range and belong to
  /// `channel`.
  [[nodiscard]] std::vector<std::size_t> select_bins(const Channel& channel,
                                                     const Observable& x) const {
    const std::vector<double>& edges = histogram_.axes[grid_.find_axis(x)].edges;
    const std::vector<Interval> ranges = region_[x].intervals;
    std::vector<std::size_t> bin_indices;
    for (std::size_t k = 0; k + 1 < edges.size(); ++k) {
      const auto contains_centre = [centre = 0.5 * (edges[k] + edges[k + 1])](Interval interval) {
        return centre >= interval.lower && centre <= interval.upper;
      };
      const auto passes_cut = [&](const auto& cut) {
        return cut.first.name() != x.name() || contains_centre(cut.second);
      };
      if (std::ranges::any_of(ranges, contains_centre) &&
          std::ranges::all_of(channel.selectors, passes_cut))
        bin_indices.push_back(k);
    }
    return bin_indices;
  }

  /// Throws if an extended channel has no bin, which could mean either no events or an unrecorded
  /// category.
  void validate_category_has_bin(const Channel& channel,
                                 const BinGrid::BinSelection& selection) const {
    for (const auto& [selector, branch] : channel.selectors) {
      if (!selection[grid_.find_axis(selector)].empty() ||
          options_.ranges.contains(selector.name()))
        continue;
      throw_error("the histogram's axis '", selector.name(), "' has no bin centred ",
                  branch.lower == branch.upper
                      ? format_message("on ", branch.lower)
                      : format_message("in [", branch.lower, ", ", branch.upper, "]"),
                  ", where the model has a yield; add that bin, or leave it out with ranges");
    }
  }

  static std::string describe_channel(const Channel& channel) {
    std::string description = "the histogram's bins in range";
    for (const auto& [selector, branch] : channel.selectors)
      description += format_message(" with '", selector.name(), "' at ", branch.lower);
    return description;
  }

  /// A slice is a set of bins that differ only in the observables that the shape models. Each slice
  /// has its own total.
  struct Slices {
    std::vector<std::size_t> axes;  ///< along which slices differ
    std::vector<double> counts;
    std::vector<double> variances;

    [[nodiscard]] std::size_t find_slice(const BinGrid::BinSelection& selection,
                                         std::span<const std::size_t> indices) const {
      std::size_t slice = 0;
      for (const std::size_t a : axes) slice = slice * selection[a].size() + indices[a];
      return slice;
    }
  };

  [[nodiscard]] Slices sum_slices(const Shape& shape,
                                  const BinGrid::BinSelection& selection) const {
    Slices slices;
    std::size_t slice_count = 1;
    for (const Observable& x : observables_) {
      if (!contains(shape.observables(), x))
        slice_count *= selection[slices.axes.emplace_back(grid_.find_axis(x))].size();
    }
    slices.counts.resize(slice_count);
    slices.variances.resize(slice_count);
    grid_.for_each_bin(selection, [&](std::size_t bin, std::span<const std::size_t> indices) {
      const std::size_t slice = slices.find_slice(selection, indices);
      slices.counts[slice] += histogram_.counts[bin];
      slices.variances[slice] += get_bin_variance(histogram_, bin);
    });
    return slices;
  }

  /// Appends a bin's position, for the axes of all observables and then of the shape's own.
  void add_coordinates(Rows& rows, std::span<const std::size_t> axes,
                       std::span<const std::size_t> shape_axes,
                       const BinGrid::BinSelection& selection,
                       std::span<const std::size_t> indices) const {
    const auto get_bin = [&](std::size_t a) {
      const double* const edges = &histogram_.axes[a].edges[selection[a][indices[a]]];
      return Interval{edges[0], edges[1]};
    };
    for (std::size_t k = 0; k < axes.size(); ++k) {
      const Interval bin = get_bin(axes[k]);
      rows[first_centre_column + k].push_back(0.5 * (bin.lower + bin.upper));
    }
    for (std::size_t k = 0; k < shape_axes.size(); ++k) {
      rows[first_edge_column_ + 2 * k].push_back(get_bin(shape_axes[k]).lower);
      rows[first_edge_column_ + 2 * k + 1].push_back(get_bin(shape_axes[k]).upper);
    }
    for (std::size_t k = 0; k < condition_axes_.size(); ++k) {
      const ConditionAverage& average = data_.averages[k];
      const std::size_t a = axes[average.centre_column - first_centre_column];
      rows[average.half_width_column].push_back(0.5 * (get_bin(a).upper - get_bin(a).lower));
      rows[average.tilt_column].push_back(condition_axes_[k].get_tilt(selection[a][indices[a]]));
    }
  }

  void add_channel(const Channel& channel) {
    const Shape& shape = channel.shape;
    std::vector<std::size_t> axes;  // by observable
    std::vector<std::size_t> shape_axes;
    BinGrid::BinSelection selection(observables_.size());
    for (const Observable& x : observables_)
      selection[axes.emplace_back(grid_.find_axis(x))] = select_bins(channel, x);
    for (const Observable& x : shape.observables()) shape_axes.push_back(grid_.find_axis(x));
    if (shape.yield()) validate_category_has_bin(channel, selection);

    const Slices slices = sum_slices(shape, selection);
    const double total = compute_total(slices.counts);
    const double total_variance = compute_total(slices.variances);
    if (!shape.yield() || options_.statistic == Statistic::poisson || slices.counts.size() > 1)
      validate_weight_sum(total, total_variance, describe_channel(channel));
    totals_.in_range += total;
    totals_.in_range_variance += total_variance;

    BinnedData::ChannelBins& bins = data_.channels.emplace_back(
        BinnedData::ChannelBins{.rows = Rows(data_.columns.size()),
                                .is_extended = shape.yield().has_value(),
                                .row_length = selection[std::ranges::max(shape_axes)].size()});
    std::vector<std::size_t>& bin_indices = data_.bin_indices.emplace_back();
    // An extended channel without events keeps one slice, which then expects its whole yield.
    const bool is_one_slice =
        bins.is_extended && (slices.counts.size() == 1 || total_variance == 0);
    grid_.for_each_bin(selection, [&](std::size_t bin, std::span<const std::size_t> indices) {
      const std::size_t slice = slices.find_slice(selection, indices);
      if (is_one_slice ? slice > 0 : slices.variances[slice] == 0) return;
      if (!is_one_slice) bins.slices.push_back(slice);
      bin_indices.push_back(bin);
      const double count = slices.counts[slice];
      bins.rows[BinnedData::count_column].push_back(histogram_.counts[bin]);
      bins.rows[BinnedData::variance_column].push_back(get_bin_variance(histogram_, bin));
      bins.rows[BinnedData::slice_factor_column].push_back(is_one_slice       ? 1
                                                           : bins.is_extended ? count / total
                                                                              : count);
      add_coordinates(bins.rows, axes, shape_axes, selection, indices);
    });
    if (data_.first_scaling_column) add_poisson_scalings(bins, *data_.first_scaling_column);

    Expr content =
        get_bin_content(shape, region_, std::span(data_.columns).subspan(first_edge_column_));
    for (std::size_t k = 0; k < shape_axes.size(); ++k) {
      const Expr* const edges = &data_.columns[first_edge_column_ + 2 * k];
      content =
          tabulate_bin_integrals(content, edges[0], edges[1], histogram_.axes[shape_axes[k]].edges);
    }
    for (const ConditionAverage& average : data_.averages) {
      if (contains(shape.conditions(), average.condition))
        content = average.get_mean(content, data_.columns);
    }
    // Weights can leave a slice with a total that is negative or 0, which still has a shape.
    const bool has_signed_slices = is_weighted_ && slices.counts.size() > 1;
    bins.expected = content * (has_signed_slices ? where(slice_factor_, abs(slice_factor_), 1.0)
                                                 : slice_factor_);
    formula_.sample_sums.push_back(make_sample_sum(slice_factor_ * content, bins.expected));
  }

  /// Gives each sparse bin its PoissonScaling, and each other bin a scale of 0.
  void add_poisson_scalings(BinnedData::ChannelBins& bins, std::size_t first_column) const {
    constexpr double min_entries = 10;
    const WeightSums contents{bins.rows[BinnedData::count_column],
                              bins.rows[BinnedData::variance_column],
                              {},
                              bins.row_length};
    const std::vector<BinVariance> variances = estimate_bin_variances(contents, mean_weight_).bins;
    for (std::size_t row = 0; row < variances.size(); ++row) {
      const double count = contents.sums[row];
      const bool is_sparse =
          contents.squares[row] == 0 || (variances[row].count_entries(count) < min_entries &&
                                         bins.rows[BinnedData::slice_factor_column][row] > 0);
      const PoissonScaling scaling = make_poisson_scaling(variances[row], count);
      bins.rows[first_column].push_back(is_sparse ? scaling.scale : 0);
      bins.rows[first_column + 1].push_back(scaling.shift);
    }
  }

  [[nodiscard]] Expr make_chi_square(const Expr& expected, const Expr& magnitude) const {
    const Expr squared_residual = square(count_ - expected);
    if (!is_weighted_) {
      return where(count_,
                   where(smooth_less(0.0, expected),
                         squared_residual / where(count_, expected, 1.0), infinity),
                   expected);
    }
    if (!data_.first_scaling_column) return squared_residual / variance_;
    // A sparse bin adds its deviance instead, which is a chi-square that needs no variance.
    const Expr& scale = data_.columns[*data_.first_scaling_column];
    const Expr& shift = data_.columns[*data_.first_scaling_column + 1];
    return where(scale,
                 2.0 * get_poisson_deviance((count_ + shift) / scale, (magnitude + shift) / scale),
                 squared_residual / variance_);
  }

  /// `magnitude` is `expected` without the sign of its slice's total.
  [[nodiscard]] SampleSum make_sample_sum(const Expr& expected, const Expr& magnitude) const {
    const Expr penalty = get_negative_mean_penalty(magnitude / mean_weight_);
    if (options_.statistic == Statistic::chi_square)
      return {.summand = 0.5 * make_chi_square(expected, magnitude) + penalty};
    return {.density = where(variance_, magnitude / where(count_, abs(count_), 1.0), 1.0),
            .summand = expected - count_ + mean_weight_ * penalty,
            .weight = count_,
            .variance = is_weighted_ ? std::optional(variance_) : std::nullopt};
  }

  const Shape& shape_;
  const Histogram& histogram_;
  const LikelihoodOptions& options_;
  BinGrid grid_;
  std::vector<Observable> observables_;
  std::vector<Channel> channels_;
  bool is_weighted_;
  double mean_weight_ = 1;
  Region region_;
  Expr count_ = make_bound_variable();
  Expr variance_ = make_bound_variable();
  /// The number of events in the bin's slice, or their fraction in an extended channel.
  Expr slice_factor_ = make_bound_variable();
  std::size_t first_edge_column_ = 0;
  std::vector<ConditionAxis> condition_axes_;  // in the order of `data_.averages`
  TermFormula formula_;
  BinnedData data_;
  ContentTotals totals_;
  std::size_t unmodelled_count_ = 0;  // of the events in categories that the model lacks
};

}  // namespace

Rows BinnedData::split_bins(std::size_t channel) const {
  Rows rows = channels[channel].rows;
  for (const ConditionAverage& average : averages) {
    if (!contains(layout.channels[channel].shape.conditions(), average.condition)) continue;
    Rows split(rows.size());
    for (const GaussPoint point : average.points) {
      Rows point_rows = rows;
      for (std::size_t row = 0; row < rows[0].size(); ++row) {
        const double fraction = get_point_fraction(point, rows[average.tilt_column][row]);
        point_rows[count_column][row] *= fraction;
        point_rows[variance_column][row] *= fraction;
        point_rows[average.centre_column][row] += point.node * rows[average.half_width_column][row];
      }
      for (std::size_t c = 0; c < rows.size(); ++c)
        split[c].insert(split[c].end(), point_rows[c].begin(), point_rows[c].end());
    }
    rows = std::move(split);
  }
  return rows;
}

std::shared_ptr<BinnedData> BinnedData::replace_contents(Histogram contents) const {
  auto data = std::make_shared<BinnedData>();
  data->columns = columns;
  data->channels = channels;
  data->layout = layout;
  data->category_names = category_names;
  data->bin_indices = bin_indices;
  data->first_scaling_column = first_scaling_column;
  data->averages = averages;
  data->statistic = statistic;
  data->uses_given_variances = uses_given_variances;
  ContentTotals totals{.all = compute_total(contents.counts)};
  for (std::size_t k = 0; k < channels.size(); ++k) {
    ChannelBins& bins = data->channels[k];
    for (std::size_t row = 0; row < bin_indices[k].size(); ++row) {
      bins.rows[count_column][row] = contents.counts[bin_indices[k][row]];
      bins.rows[variance_column][row] = get_bin_variance(contents, bin_indices[k][row]);
    }
    const double total = compute_total(bins.rows[count_column]);
    totals.in_range += total;
    totals.in_range_variance += compute_total(bins.rows[variance_column]);
    if (bins.slices.empty() || (bins.is_extended && total == 0)) continue;
    std::vector<double> slice_counts(std::ranges::max(bins.slices) + 1);
    for (std::size_t row = 0; row < bins.slices.size(); ++row)
      slice_counts[bins.slices[row]] += bins.rows[count_column][row];
    for (std::size_t row = 0; row < bins.slices.size(); ++row) {
      bins.rows[slice_factor_column][row] =
          slice_counts[bins.slices[row]] / (bins.is_extended ? total : 1);
    }
  }
  data->histogram = std::move(contents);
  data->set_totals(totals, {});
  data->event_counts.is_event_count_blinded = event_counts.is_event_count_blinded;
  data->event_counts.is_excluded_count_blinded = event_counts.is_excluded_count_blinded;
  return data;
}

std::vector<ChannelData> BinnedData::copy_channel_data() const {
  std::vector<ChannelData> copies;
  copies.reserve(channels.size());
  for (std::size_t k = 0; k < channels.size(); ++k) {
    const Rows rows = split_bins(k);
    Sample sample{.count = rows[0].size()};
    for (std::size_t c = 0; c < rows.size(); ++c) sample.columns[c] = rows[c].data();
    copies.push_back(layout.copy_channel(k, sample));
  }
  return copies;
}

LikelihoodTerm make_binned_term(const Shape& model, const Histogram& histogram,
                                const LikelihoodOptions& options) {
  return BinnedTermBuilder(model, histogram, options).build_term();
}

}  // namespace femtobarn::stats
