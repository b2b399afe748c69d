#include "stats/inference/initial_values/spectrum.hpp"

#include <cmath>

namespace femtobarn::stats::initial_values {
namespace {

constexpr int uniform_bin_count = 16'384;
constexpr std::size_t quantile_count = 4096;
/// With at most this many distinct values, the intervals at the ends of the range are kept.
constexpr std::size_t max_untrimmed_value_count = 8;

std::span<const double> make_span(const Array<double>& array) {
  return {array.data(), array.size()};
}

}  // namespace

std::vector<Interval> clip_intervals(std::span<const Interval> intervals, Interval range) {
  std::vector<Interval> clipped;
  for (const auto [lower, upper] : intervals) {
    const Interval part{std::max(lower, range.lower), std::min(upper, range.upper)};
    if (part.lower < part.upper) clipped.push_back(part);
  }
  return clipped;
}

Interval find_occupied_interval(const SpectrumData& data) {
  Interval extent{infinity, -infinity};
  for (std::size_t row = 0; row < data.values.size(); ++row) {
    if (!data.weights.empty() && data.weights[row] == 0) continue;
    extent = {std::min(extent.lower, data.values[row]), std::max(extent.upper, data.values[row])};
  }
  if (data.bin_edges.empty()) return extent;
  const RoundingGrid bins(data.bin_edges);
  return {bins.find_interval(extent.lower).lower, bins.find_interval(extent.upper).upper};
}

SpectrumData make_spectrum_data(const ChannelData& channel, const Observable& x,
                                const Histogram* histogram) {
  SpectrumData data{x, channel.ranges.at(x.name()), make_span(channel.events.at(x.name())),
                    make_span(channel.weights), make_span(channel.variances)};
  if (histogram == nullptr) return data;
  const auto axis = std::ranges::find(histogram->axes, x.name(), &Histogram::Axis::observable);
  data.bin_edges = axis->edges;
  data.intervals = clip_intervals(data.intervals, {axis->edges.front(), axis->edges.back()});
  if (data.variances.empty()) data.variances = data.weights;
  return data;
}

struct Spectrum::SortedRows {
  SortedRows(const SpectrumData& data, std::size_t stride) {
    const Interval range = data.range();
    if (data.weights.empty()) {
      values = sort_subsample(data.values, stride, range,
                              [range](double value) { return is_inside(value, range); });
      weight_sum = static_cast<double>(values.size());
      return;
    }
    using ValueAndRow = std::pair<double, std::size_t>;
    std::vector<ValueAndRow> rows;
    for (std::size_t row = 0; row < data.values.size(); row += stride) {
      if (is_inside(data.values[row], range)) rows.emplace_back(data.values[row], row);
    }
    sort_by_value(rows, range, [](const ValueAndRow& item) { return item.first; });
    double variance_sum = 0;
    for (const auto& [value, row] : rows) {
      const double weight = data.weights[row];
      values.push_back(value);
      weights.push_back(weight);
      variances.push_back(data.variances.empty() ? weight * weight : data.variances[row]);
      weight_sum += weight;
      variance_sum += variances.back();
    }
    if (weight_sum > 0 && variance_sum > 0) weight_scale = variance_sum / weight_sum;
  }

  std::vector<double> values;
  std::vector<double> weights;    ///< empty if all are 1
  std::vector<double> variances;  ///< empty if all are 1
  double weight_sum = 0;
  double weight_scale = 1;  ///< the weight of an effective entry
};

Spectrum::Spectrum(const SpectrumData& data, std::size_t stride)
    : x_(data.x), range_(data.range()) {
  SortedRows rows(data, stride);
  event_count_ = rows.weight_sum * stride;
  entry_weight_ = rows.weight_scale * stride;
  const double tolerance = get_equality_tolerance({rows.values.front(), rows.values.back()});
  const bool is_binned = !data.bin_edges.empty();
  grid_ = is_binned ? RoundingGrid(data.bin_edges)
                    : RoundingGrid(rows.values, tolerance, range_length());
  grid_.round_unrounded_values(rows.values);
  make_edges(rows.values, data.intervals);
  binned_ranges_[x_.name()] = clip_intervals(data.intervals, {edges_.front(), edges_.back()});
  fill_bins(rows, tolerance, is_binned ? 1 : min_rounded_count);
}

void Spectrum::make_edges(std::span<const double> ascending, std::span<const Interval> intervals) {
  // Adds an edge at `position`, or at the ends of the rounding interval that contains it. Returns
  // that interval if several events have its value.
  const auto add_edge = [&](double position) -> std::optional<Interval> {
    const std::size_t index = find_nearest(grid_.values(), position);
    const Interval interval = grid_.get_interval(index);
    const bool is_interior = interval.lower < position && position < interval.upper;
    edges_.push_back(is_interior ? interval.lower : position);
    if (!is_interior || grid_.multiplicities()[index] == 1) return {};
    edges_.push_back(interval.upper);
    return interval;
  };
  for (int k = 1; k < uniform_bin_count; ++k)
    add_edge(range_.lower + k * (range_length() / uniform_bin_count));
  const std::size_t stride = std::max<std::size_t>(1, ascending.size() / quantile_count);
  for (std::size_t i = 0; i < ascending.size(); i += stride) add_edge(ascending[i]);
  for (std::size_t k = 1; k < intervals.size(); ++k)
    edges_.insert(edges_.end(), {intervals[k - 1].upper, intervals[k].lower});

  // All events of a value at an end of the range lie in half a step, which mimics a peak.
  constexpr double margin = 0.005;  // in steps
  const std::optional<Interval> first = add_edge(range_.lower);
  const std::optional<Interval> last = add_edge(range_.upper);
  Interval covered = range_;
  if (grid_.values().size() > max_untrimmed_value_count) {
    if (first && first->lower + margin * get_length(*first) < range_.lower)
      covered.lower = first->upper;
    if (last && last->upper - margin * get_length(*last) > range_.upper)
      covered.upper = last->lower;
  }
  if (!(covered.lower < covered.upper)) covered = range_;
  std::erase_if(edges_, [&](double edge) { return !is_inside(edge, covered); });
  edges_.insert(edges_.end(), {covered.lower, covered.upper});
  sort_by_value(edges_, range_, std::identity());
  edges_.erase(std::unique(edges_.begin(), edges_.end()), edges_.end());
}

void Spectrum::fill_bins(const SortedRows& rows, double tolerance, std::size_t min_spread_count) {
  const std::vector<double>& values = rows.values;
  const std::size_t bin_count = edges_.size() - 1;
  const std::vector<Interval>& fit_intervals = binned_ranges_.at(x_.name());
  // A negative point would leave the likelihood unbounded, so it is pooled with the following ones.
  double pooled_count = 0;
  std::size_t end = std::ranges::lower_bound(values, edges_[0]) - values.begin();
  for (std::size_t bin = 0; bin < bin_count; ++bin) {
    const std::size_t first = end;
    const double upper_edge =
        bin + 1 == bin_count ? std::nextafter(edges_.back(), infinity) : edges_[bin + 1];
    while (end < values.size() && values[end] < upper_edge) ++end;
    const auto fit_interval = std::ranges::find_if(fit_intervals, [&](Interval interval) {
      return is_inside((edges_[bin] + edges_[bin + 1]) / 2, interval);
    });
    if (fit_interval == fit_intervals.end()) {
      counts_.push_back(0);
      variances_.push_back(0);
      continue;
    }
    const auto sum_rows = [&](const std::vector<double>& column) {
      return column.empty() ? static_cast<double>(end - first)
                            : std::reduce(column.begin() + first, column.begin() + end);
    };
    counts_.push_back(sum_rows(rows.weights) / rows.weight_scale);
    variances_.push_back(sum_rows(rows.variances) / rows.weight_scale / rows.weight_scale);
    pooled_count += counts_.back();
    if (!(pooled_count > 0)) continue;
    const double mean = sum_rows(values) / static_cast<double>(end - first);
    point_positions_.push_back(std::clamp(mean, values[first], values[end - 1]));
    point_counts_.push_back(std::exchange(pooled_count, 0));
    point_extents_.push_back(values[end - 1] - values[first]);
    is_point_spread_.push_back(end - first >= min_spread_count &&
                               point_extents_.back() <= tolerance);
    add_to_sample(point_positions_.back(), point_counts_.back(), is_point_spread_.back(),
                  *fit_interval);
  }
}

/// A frequent value is spread over its rounding interval. On the value itself, the likelihood of a
/// peak of about one step can rise all the way to zero width.
void Spectrum::add_to_sample(double position, double count, bool is_spread, Interval fit_interval) {
  if (!is_spread) {
    sample_positions_.push_back(position);
    sample_weights_.push_back(count * entry_weight_);
    return;
  }
  const Interval interval = grid_.find_interval(position);
  const double lower = std::clamp(interval.lower, fit_interval.lower, fit_interval.upper);
  const double upper = std::clamp(interval.upper, fit_interval.lower, fit_interval.upper);
  for (const int sixths : {1, 3, 5}) {
    sample_positions_.push_back(lower + (upper - lower) * sixths / 6);
    sample_weights_.push_back(count / 3 * entry_weight_);
  }
}

double Spectrum::get_resolution(double position) const {
  if (point_positions_.empty()) return get_step(position);
  return point_extents_[find_nearest(point_positions_, position)] + get_step(position);
}

double Spectrum::get_rounding_variance(double position) const {
  const double step = get_step(position);
  const bool is_spread =
      !point_positions_.empty() && is_point_spread_[find_nearest(point_positions_, position)];
  // Sheppard's correction, and the variance of three points that are a third of a step apart.
  return step * step * (1.0 / 12 + (is_spread ? 2.0 / 27 : 0));
}

double Spectrum::compute_overdispersion(Interval interval) const {
  double count = 0;
  double variance = 0;
  for (std::size_t bin = 0; bin < counts_.size(); ++bin) {
    if (edges_[bin + 1] < interval.lower || edges_[bin] > interval.upper) continue;
    count += counts_[bin];
    variance += variances_[bin];
  }
  return count > 0 ? std::max(variance / count, 1.0) : infinity;
}

double Spectrum::compute_median(std::span<const Interval> excluded) const {
  std::vector<double> cumulative;
  cumulative.reserve(point_positions_.size());
  double total = 0;
  for (std::size_t i = 0; i < point_positions_.size(); ++i) {
    const bool is_excluded = std::ranges::any_of(excluded, [&](Interval interval) {
      return point_positions_[i] > interval.lower && point_positions_[i] < interval.upper;
    });
    cumulative.push_back(total += is_excluded ? 0 : point_counts_[i]);
  }
  if (total == 0) return excluded.empty() ? (range_.lower + range_.upper) / 2 : compute_median();
  return point_positions_[std::ranges::lower_bound(cumulative, total / 2) - cumulative.begin()];
}

Moments Spectrum::compute_moments(const std::function<double(double)>& transform) const {
  // Welford's update, for weighted values.
  double weight_sum = 0;
  double mean = 0;
  double squared_deviations = 0;
  for (std::size_t i = 0; i < sample_positions_.size(); ++i) {
    const double value = transform(sample_positions_[i]);
    if (!std::isfinite(value)) continue;
    const double deviation = value - mean;
    weight_sum += sample_weights_[i];
    mean += deviation * sample_weights_[i] / weight_sum;
    squared_deviations += sample_weights_[i] * deviation * (value - mean);
  }
  return {mean, squared_deviations / weight_sum};
}

std::vector<double> Spectrum::compute_expected_counts(const Shape& shape,
                                                      const Values& values) const {
  std::vector<double> centres(counts_.size());
  for (std::size_t bin = 0; bin < centres.size(); ++bin)
    centres[bin] = (edges_[bin] + edges_[bin + 1]) / 2;
  const Array<double> density =
      shape.density({{x_.name(), centres}}, values, binned_ranges_, Device("cpu"));
  const double total = std::reduce(counts_.begin(), counts_.end());
  std::vector<double> expected(counts_.size());
  for (const Interval interval : binned_ranges_.at(x_.name())) {
    for (std::size_t bin = 0; bin < centres.size(); ++bin) {
      if (is_inside(centres[bin], interval))
        expected[bin] = std::max(density[bin], 0.0) * (edges_[bin + 1] - edges_[bin]) * total;
    }
  }
  return expected;
}

std::optional<double> Spectrum::find_spike(const Shape& shape, const Values& values,
                                           std::size_t min_count) const {
  // Each tested value has three probes: itself and the ends of its rounding interval.
  std::vector<double> probes;
  const auto add_probes = [&](double position) {
    const std::size_t index = find_nearest(grid_.values(), position);
    if (grid_.multiplicities()[index] < min_count) return;
    const Interval interval = grid_.get_interval(index);
    probes.insert(probes.end(), {grid_.values()[index], interval.lower, interval.upper});
  };
  add_probes(range_.lower);
  std::ranges::for_each(point_positions_, add_probes);
  add_probes(range_.upper);
  if (probes.empty()) return {};
  Array<double> density = shape.density({{x_.name(), probes}}, values, {}, Device("cpu"));
  for (std::size_t i = 0; i < probes.size(); ++i) {
    if (!is_inside(probes[i], range_)) density[i] = 0;
  }
  const double max_ratio = std::exp(0.5 * std::pow(0.5 / min_sigma_in_steps, 2));
  for (std::size_t i = 0; i < probes.size(); i += 3) {
    if (density[i] > max_ratio * std::max(density[i + 1], density[i + 2])) return probes[i];
  }
  return {};
}

}  // namespace femtobarn::stats::initial_values
