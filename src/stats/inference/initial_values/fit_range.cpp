#include "stats/inference/initial_values/fit_range.hpp"

#include <cmath>

#include "stats/inference/initial_values/rounding.hpp"

namespace femtobarn::stats::initial_values {
namespace {

/// An outermost value has its whole interval if its count exceeds this times its neighbour's.
constexpr double min_complete_interval_ratio = 0.75;

/// With a fixed number of significant digits, the step grows tenfold at a power of ten.
constexpr double max_step_ratio = 11;
/// The negligible number of misassigned events at an end, over the square root of all events.
constexpr double max_end_bias = 0.02;

/// Returns the interval between the few distinct values at each end of `range`, as found in a small
/// pilot sample. The interval is empty if the sample is small or has few distinct values.
Interval find_interior(std::span<const double> values, Interval range) {
  constexpr std::size_t pilot_size = 4096;
  constexpr std::size_t end_value_count = 24;
  const std::size_t stride = values.size() / pilot_size | 1;
  const RoundingGrid pilot(
      sort_subsample(values, stride, range,
                     [range](double value) { return is_inside(value, range); }),
      0, 0);
  std::vector<double> frequent_values;
  for (std::size_t index = 0; index < pilot.values().size(); ++index) {
    if (pilot.multiplicities()[index] >= min_rounded_count)
      frequent_values.push_back(pilot.values()[index]);
  }
  const std::vector<double>& counted = frequent_values.empty() ? pilot.values() : frequent_values;
  if (stride == 1 || counted.size() <= 2 * end_value_count) return {infinity, -infinity};
  return {counted[end_value_count], counted.rbegin()[end_value_count]};
}

/// Returns the grid of every `stride`-th of `values`, which is complete only near the ends of
/// `range`. Omitting the other values saves most of the time to sort them.
RoundingGrid make_end_grid(std::span<const double> values, std::size_t stride, Interval range) {
  const Interval interior = find_interior(values, range);
  const auto is_near_end = [interior](double value) { return !is_inside(value, interior); };
  return {sort_subsample(values, stride, range, is_near_end), get_equality_tolerance(range),
          get_length(range)};
}

/// The distinct values around one end of a range, mirrored at the upper end so that the range is
/// above `end`.
struct RangeEnd {
  double end;
  std::vector<double> outside;  ///< up to two values, the nearest first
  double inside[2];             ///< the first two values in the range
  std::size_t counts[2];        ///< of `inside`
};

/// `index` is that of the outermost value of `grid` in the range. `direction` is 1 at the lower end
/// and -1 at the upper end.
RangeEnd make_range_end(const RoundingGrid& grid, std::ptrdiff_t index, double end, int direction) {
  const std::vector<double>& values = grid.values();
  RangeEnd result{direction * end,
                  {},
                  {direction * values[index], direction * values[index + direction]},
                  {grid.multiplicities()[index], grid.multiplicities()[index + direction]}};
  for (const std::ptrdiff_t other : {index - direction, index - direction - direction}) {
    if (other >= 0 && other < std::ssize(values))
      result.outside.push_back(direction * values[other]);
  }
  return result;
}

/// Returns the end, an extreme of the data, moved outwards to the boundary of its rounding interval
/// if that interval is whole.
double extend_to_interval(const RangeEnd& range_end) {
  const auto& [end, outside, inside, counts] = range_end;
  const bool is_complete = std::min(counts[0], counts[1]) >= min_rounded_count &&
                           counts[0] > min_complete_interval_ratio * counts[1];
  return is_complete ? std::min(end, inside[0] - (inside[1] - inside[0]) / 2) : end;
}

/// Returns the aligned end, or the end itself if it misassigns at most `max_count` events.
double align_end(const RangeEnd& range_end, double max_count, bool can_extend) {
  const auto& [end, outside, inside, counts] = range_end;
  if (std::min(counts[0], counts[1]) < min_rounded_count) return end;
  const double first = inside[0];
  const double step = inside[1] - first;
  // A value outside shows that the data were not cut here, unless it is an isolated sentinel.
  const double outer_step = outside.size() > 1 ? outside[0] - outside[1] : 0;
  const double max_gap =
      std::min(max_gap_ratio * std::max(step, outer_step), max_step_ratio * step);
  const bool has_neighbour = !outside.empty() && first - outside[0] <= max_gap;
  const double gap = has_neighbour ? first - outside[0] : step;
  const double boundary = first - gap / 2;
  if (first - end > max_gap_ratio * gap || counts[0] * std::abs(boundary - end) <= max_count * gap)
    return end;
  if (boundary > end) return boundary;
  const bool is_cut_before_rounding =
      !has_neighbour && counts[0] <= min_complete_interval_ratio * counts[1];
  if (is_cut_before_rounding) return end;
  return can_extend ? boundary : first + step / 2;
}

}  // namespace

Interval find_extent(std::span<const double> values) {
  double minimum = infinity;
  double maximum = -infinity;
#pragma omp simd reduction(min : minimum) reduction(max : maximum)
  for (std::size_t row = 0; row < values.size(); ++row) {
    minimum = values[row] < minimum ? values[row] : minimum;
    maximum = values[row] > maximum ? values[row] : maximum;
  }
  const Interval extent{minimum, maximum};
  if (minimum == maximum) return extent;
  const RoundingGrid grid = make_end_grid(values, choose_stride(values.size()), extent);
  const std::ptrdiff_t last = std::ssize(grid.values()) - 1;
  if (last == 0) return extent;
  return {extend_to_interval(make_range_end(grid, 0, minimum, 1)),
          -extend_to_interval(make_range_end(grid, last, maximum, -1))};
}

Interval align_range(std::span<const double> values, Interval range, bool can_extend) {
  const std::size_t stride = choose_stride(values, range);
  const double tolerance = get_equality_tolerance(range);
  const RoundingGrid grid = make_end_grid(values, stride, range);
  const std::vector<double>& distinct = grid.values();
  const auto first = std::ranges::lower_bound(distinct, range.lower - tolerance) - distinct.begin();
  const auto end = std::ranges::upper_bound(distinct, range.upper + tolerance) - distinct.begin();
  if (end - first < 3) return range;
  const double count =
      count_inside(values, stride, {range.lower - tolerance, range.upper + tolerance});
  const double max_count = max_end_bias * std::sqrt(count / stride);
  return {align_end(make_range_end(grid, first, range.lower, 1), max_count, can_extend),
          -align_end(make_range_end(grid, end - 1, range.upper, -1), max_count, can_extend)};
}

std::optional<Interval> find_rejected_interval(std::span<const double> values, Interval range,
                                               const RejectionTest& find_rejected) {
  constexpr int cell_count = 1000;
  constexpr std::size_t max_sample_size = 100'000;
  const double cell_width = get_length(range) / cell_count;
  std::vector<double> centres(cell_count);
  for (int cell = 0; cell < cell_count; ++cell)
    centres[cell] = range.lower + cell_width * (cell + 0.5);
  const std::vector<double> rejected = find_rejected(centres);
  if (rejected.empty()) return {};

  const std::size_t stride = values.size() / max_sample_size + 1;
  const RoundingGrid grid(sort_subsample(values, stride, range, [](double) { return true; }), 0, 0);
  const std::vector<double>& sample = grid.values();
  // A function such as isfinite has a definite result for an unknown column. The test then rejects
  // values that passed the cut, and cannot be trusted.
  if (!find_rejected(sample).empty()) return {};
  double step = get_length(range);
  for (std::size_t i = 1; i < sample.size(); ++i) step = std::min(step, sample[i] - sample[i - 1]);
  if (rejected.size() * cell_width <= step + 2 * cell_width) return {};
  return Interval{rejected.front(), rejected.back()};
}

}  // namespace femtobarn::stats::initial_values
