#pragma once

// A fine histogram of one observable that allows for the rounding of its values.

#include <functional>
#include <optional>

#include "femtobarn/stats/likelihood.hpp"
#include "stats/inference/initial_values/rounding.hpp"

namespace femtobarn::stats::initial_values {

/// Views of the rows of one observable, which are events or the centres of a histogram's bins.
struct SpectrumData {
  Observable x;                         ///< as the model declares it
  std::vector<Interval> intervals;      ///< ascending; at least one value lies in them
  std::span<const double> values;       ///< in any order
  std::span<const double> weights{};    ///< empty if all are 1
  std::span<const double> variances{};  ///< of the weights; empty if they are their squares
  std::span<const double> bin_edges{};  ///< empty unless the rows are bins

  /// The smallest interval that covers `intervals`.
  [[nodiscard]] Interval range() const { return {intervals.front().lower, intervals.back().upper}; }
};

/// Returns views of the column `x` of `channel`, with the bin edges of `histogram` if there is one.
SpectrumData make_spectrum_data(const ChannelData& channel, const Observable& x,
                                const Histogram* histogram);

/// Returns the parts of `intervals` that lie in `range`.
std::vector<Interval> clip_intervals(std::span<const Interval> intervals, Interval range);

/// Returns the interval that the rows with a weight other than 0 occupy, with whole bins.
Interval find_occupied_interval(const SpectrumData& data);

struct Moments {
  double mean;
  double variance;
};

/// The values in the fit range, in bins that resolve both dense and sparse regions.
///
/// No bin edge lies inside a rounding interval, so the count of a bin is comparable with the
/// integral of a density over the bin. Counts are effective entries, which have Poisson errors;
/// `entry_weight()` converts them to events.
class Spectrum {
 public:
  /// Uses every `stride`-th row of `data`.
  explicit Spectrum(const SpectrumData& data, std::size_t stride = 1);

  [[nodiscard]] const Observable& x() const { return x_; }
  [[nodiscard]] Interval range() const { return range_; }
  [[nodiscard]] double range_length() const { return get_length(range_); }
  /// The sum of the weights in the range, estimated from the subsample.
  [[nodiscard]] double event_count() const { return event_count_; }
  /// The number of events that one effective entry stands for.
  [[nodiscard]] double entry_weight() const { return entry_weight_; }
  [[nodiscard]] const RoundingGrid& grid() const { return grid_; }

  /// The bins omit a rounding interval that an end of the range cuts through.
  [[nodiscard]] const std::vector<double>& edges() const { return edges_; }
  [[nodiscard]] const std::vector<double>& counts() const { return counts_; }
  /// The intervals of the fit range, as far as the bins cover them.
  [[nodiscard]] const Ranges& binned_ranges() const { return binned_ranges_; }

  /// Positions and positive weights that stand for all events in an unbinned fit.
  [[nodiscard]] const std::vector<double>& sample_positions() const { return sample_positions_; }
  [[nodiscard]] const std::vector<double>& sample_weights() const { return sample_weights_; }

  /// Returns the step of the value nearest to `position`.
  [[nodiscard]] double get_step(double position) const {
    return get_length(grid_.find_interval(position));
  }
  /// Returns the length of the interval that the point nearest to `position` stands for.
  [[nodiscard]] double get_resolution(double position) const;
  /// Returns the variance that rounding adds to the weighted sample near `position`.
  [[nodiscard]] double get_rounding_variance(double position) const;
  /// Returns the variance of the counts in `interval` over their sum, but at least 1.
  [[nodiscard]] double compute_overdispersion(Interval interval) const;

  /// Returns the median outside the `excluded` intervals, or of all events if none is outside.
  [[nodiscard]] double compute_median(std::span<const Interval> excluded = {}) const;
  /// Returns the moments of `transform(x)` over the events for which it is finite.
  [[nodiscard]] Moments compute_moments(const std::function<double(double)>& transform) const;

  /// Returns the counts that `shape`, at the parameter `values`, predicts for the bins.
  [[nodiscard]] std::vector<double> compute_expected_counts(const Shape& shape,
                                                            const Values& values) const;

  /// Returns a data value on which `shape` has a peak narrower than the step, if there is one. The
  /// unbinned likelihood grows without bound as such a peak narrows. Only values that occur at
  /// least `min_count` times are tested.
  [[nodiscard]] std::optional<double> find_spike(const Shape& shape, const Values& values,
                                                 std::size_t min_count) const;

 private:
  /// The rows of a subsample in ascending order of their values.
  struct SortedRows;

  void make_edges(std::span<const double> ascending, std::span<const Interval> intervals);
  void fill_bins(const SortedRows& rows, double tolerance, std::size_t min_spread_count);
  void add_to_sample(double position, double count, bool is_spread, Interval fit_interval);

  Observable x_;
  Interval range_;
  Ranges binned_ranges_;
  double event_count_ = 0;
  double entry_weight_ = 1;
  RoundingGrid grid_;
  std::vector<double> edges_;
  std::vector<double> counts_;
  std::vector<double> variances_;

  // A point is the mean of the values in a bin that is not empty.
  std::vector<double> point_positions_;
  std::vector<double> point_counts_;
  std::vector<double> point_extents_;  ///< the distance between the bin's extreme values
  std::vector<bool> is_point_spread_;

  std::vector<double> sample_positions_;
  std::vector<double> sample_weights_;
};

}  // namespace femtobarn::stats::initial_values
