#pragma once

// Sorting and subsampling of one observable's values, and detection of their rounding.

#include <algorithm>
#include <functional>
#include <span>
#include <vector>

#include "core/radix_sort.hpp"
#include "femtobarn/stats/data.hpp"

namespace femtobarn::stats::initial_values {

/// The number of equal values from which on an empty step beside them is unlikely.
inline constexpr std::size_t min_rounded_count = 4;

/// A Gaussian with a smaller sigma has a density above 1 / step, which rounded values cannot have.
inline constexpr double min_sigma_in_steps = 0.4;

/// Two gaps between values are the same step if their ratio is at most this.
inline constexpr double max_gap_ratio = 1.5;

inline double get_length(Interval interval) { return interval.upper - interval.lower; }

inline bool is_inside(double value, Interval interval) {
  return (value >= interval.lower) & (value <= interval.upper);  // without a branch
}

/// Returns the distance by which arithmetic can separate equal values in `range`.
double get_equality_tolerance(Interval range);

/// Returns how many of every `stride`-th of `values` are in `range`.
std::size_t count_inside(std::span<const double> values, std::size_t stride, Interval range);

/// Returns a stride that leaves about 250,000 to 500,000 of `value_count` values, or 1.
std::size_t choose_stride(std::size_t value_count);

/// Returns a stride that leaves about 250,000 to 500,000 values in `range`, or 1.
std::size_t choose_stride(std::span<const double> values, Interval range);

/// Returns the index of the element of `ascending`, which is not empty, nearest to `position`.
std::size_t find_nearest(std::span<const double> ascending, double position);

/// Sorts `items` by `get_value(item)`. The sort is fastest if most values are in `range`.
template <class T, class GetValue>
void sort_by_value(std::vector<T>& items, Interval range, const GetValue& get_value) {
  // A single-precision key halves the number of radix passes. Runs of equal keys are then sorted.
  const auto get_key = [get_value, range, scale = 1 / get_length(range)](const T& item) {
    const double offset = (get_value(item) - range.lower) * scale;
    return to_sort_key(static_cast<float>(std::clamp(offset, -1e30, 1e30)));
  };
  std::vector<T> buffer(items.size());
  if (radix_sort(items.data(), buffer.data(), items.size(), 0xffffffffU, get_key) != items.data())
    items.swap(buffer);
  const auto is_less = [&](const T& a, const T& b) { return get_value(a) < get_value(b); };
  for (auto next = items.begin();
       (next = std::is_sorted_until(next, items.end(), is_less)) != items.end();) {
    const auto has_other_key = [&, key = get_key(*next)](const T& item) {
      return get_key(item) != key;
    };
    const auto first = std::find_if(std::reverse_iterator(next), items.rend(), has_other_key);
    next = std::find_if(next, items.end(), has_other_key);
    std::sort(first.base(), next, is_less);
  }
}

/// Returns those of every `stride`-th of `values` for which `is_selected(value)` holds, in
/// ascending order. Most of them should be in `range`.
template <class Predicate>
std::vector<double> sort_subsample(std::span<const double> values, std::size_t stride,
                                   Interval range, const Predicate& is_selected) {
  std::vector<double> subsample;
  subsample.reserve(values.size() / stride + 1);
  for (std::size_t row = 0; row < values.size(); row += stride) {
    if (is_selected(values[row])) subsample.push_back(values[row]);
  }
  sort_by_value(subsample, range, std::identity());
  return subsample;
}

/// The distinct values of a sample, and the rounding interval of each, whose length is its step.
///
/// An interval reaches halfway to the next value if both values are frequent, and otherwise by half
/// of the smallest gap nearby, so the step may vary along the axis. A minority of unrounded
/// values between the rounded ones is no part of the grid.
class RoundingGrid {
 public:
  RoundingGrid() = default;
  /// Values of `ascending` that differ by at most `tolerance` are equal. `default_step` applies if
  /// all values are equal.
  RoundingGrid(std::span<const double> ascending, double tolerance, double default_step);
  /// The grid of a histogram, whose rounding intervals are the bins.
  explicit RoundingGrid(std::span<const double> bin_edges);

  [[nodiscard]] const std::vector<double>& values() const { return values_; }
  [[nodiscard]] const std::vector<std::size_t>& multiplicities() const { return multiplicities_; }

  /// Returns the rounding interval of `values()[index]`.
  [[nodiscard]] Interval get_interval(std::size_t index) const;
  /// Returns the rounding interval of the value nearest to `position`.
  [[nodiscard]] Interval find_interval(double position) const {
    return get_interval(find_nearest(values_, position));
  }
  /// Whether most events share their value with several others.
  [[nodiscard]] bool is_rounded() const;

  /// Replaces each unrounded value of `ascending` by the value whose interval contains it.
  void round_unrounded_values(std::span<double> ascending) const;

 private:
  [[nodiscard]] std::vector<Interval> find_regular_gaps() const;
  void remove_unrounded_values();
  std::vector<double> values_;
  std::vector<std::size_t> multiplicities_;
  std::vector<double> bin_edges_;
  double default_step_ = 0;
  bool has_unrounded_values_ = false;
};

}  // namespace femtobarn::stats::initial_values
