#include "stats/inference/initial_values/rounding.hpp"

#include <cmath>
#include <optional>

namespace femtobarn::stats::initial_values {
namespace {

constexpr std::size_t min_subsample_size = 250'000;

/// The number of gaps on each side of an infrequent value, of which the smallest is its step.
constexpr std::size_t step_neighbour_count = 8;

/// Values between two others are unrounded if both others are this many times as frequent.
constexpr std::size_t min_dominance = 8;
/// The distance, in steps, within which a value lies on a grid. It allows for single precision.
constexpr double max_grid_deviation = 1e-3;

}  // namespace

double get_equality_tolerance(Interval range) {
  const double magnitude = std::max(std::abs(range.lower), std::abs(range.upper));
  return 8 * (std::nextafter(magnitude, infinity) - magnitude);
}

std::size_t count_inside(std::span<const double> values, std::size_t stride, Interval range) {
  std::size_t count = 0;
  for (std::size_t row = 0; row < values.size(); row += stride)
    count += static_cast<std::size_t>(is_inside(values[row], range));
  return count;
}

std::size_t choose_stride(std::size_t value_count) {
  return value_count / (2 * min_subsample_size) | 1;  // odd, in case the rows alternate
}

std::size_t choose_stride(std::span<const double> values, Interval range) {
  std::size_t stride = choose_stride(values.size());
  while (stride > 1) {
    const std::size_t count = count_inside(values, stride, range);
    if (count >= min_subsample_size) break;
    stride = std::min(stride * count / min_subsample_size | 1, stride - 2);
  }
  return stride;
}

std::size_t find_nearest(std::span<const double> ascending, double position) {
  const std::size_t above =
      std::lower_bound(ascending.begin(), ascending.end() - 1, position) - ascending.begin();
  const std::size_t below = above == 0 ? 0 : above - 1;
  return position - ascending[below] < ascending[above] - position ? below : above;
}

RoundingGrid::RoundingGrid(std::span<const double> ascending, double tolerance, double default_step)
    : default_step_(default_step) {
  values_.reserve(ascending.size());
  multiplicities_.reserve(ascending.size());
  for (std::size_t i = 0; i < ascending.size(); ++i) {
    if (i == 0 || ascending[i] - ascending[i - 1] > tolerance) {
      values_.push_back(ascending[i]);
      multiplicities_.push_back(0);
    }
    ++multiplicities_.back();
  }
  remove_unrounded_values();
}

/// Returns the gaps between consecutive frequent values that are certainly one step: both values
/// dominate those between them, and an adjacent such gap has about the same length.
std::vector<Interval> RoundingGrid::find_regular_gaps() const {
  std::vector<Interval> gaps;
  std::optional<std::size_t> previous;
  std::size_t inner_count = 0;
  std::size_t max_inner_multiplicity = 1;
  for (std::size_t index = 0; index < values_.size(); ++index) {
    const std::size_t multiplicity = multiplicities_[index];
    if (multiplicity < min_rounded_count) {
      inner_count += multiplicity;
      max_inner_multiplicity = std::max(max_inner_multiplicity, multiplicity);
      continue;
    }
    if (previous && std::min(multiplicities_[*previous], multiplicity) >=
                        std::max(inner_count, min_dominance * max_inner_multiplicity))
      gaps.push_back({values_[*previous], values_[index]});
    previous = index;
    inner_count = 0;
    max_inner_multiplicity = 1;
  }
  const auto is_same_step = [&](std::size_t k) {  // as gap k + 1
    const double ratio = get_length(gaps[k]) / get_length(gaps[k + 1]);
    return gaps[k].upper == gaps[k + 1].lower && std::max(ratio, 1 / ratio) <= max_gap_ratio;
  };
  std::vector<Interval> regular_gaps;
  for (std::size_t k = 0; k < gaps.size(); ++k) {
    if ((k > 0 && is_same_step(k - 1)) || (k + 1 < gaps.size() && is_same_step(k)))
      regular_gaps.push_back(gaps[k]);
  }
  return regular_gaps;
}

void RoundingGrid::remove_unrounded_values() {
  const std::vector<Interval> gaps = find_regular_gaps();
  has_unrounded_values_ = std::ranges::any_of(gaps, [&](Interval gap) {
    return *std::ranges::upper_bound(values_, gap.lower) < gap.upper;
  });
  if (!has_unrounded_values_) return;
  // In the sparse tails, only the distance from the extrapolated grid identifies unrounded values.
  std::vector<double> centres(gaps.size());
  std::ranges::transform(gaps, centres.begin(),
                         [](Interval gap) { return (gap.lower + gap.upper) / 2; });
  std::size_t kept_count = 0;
  for (std::size_t index = 0; index < values_.size(); ++index) {
    const Interval gap = gaps[find_nearest(centres, values_[index])];
    const double steps = (values_[index] - gap.lower) / get_length(gap);
    const bool is_off_grid = std::abs(steps - std::round(steps)) > max_grid_deviation &&
                             std::abs(steps - 0.5) < step_neighbour_count;
    const bool is_near_gap = std::abs(steps - 0.5) < 1;
    if (multiplicities_[index] < min_rounded_count && (is_off_grid || is_near_gap)) continue;
    values_[kept_count] = values_[index];
    multiplicities_[kept_count++] = multiplicities_[index];
  }
  values_.resize(kept_count);
  multiplicities_.resize(kept_count);
}

void RoundingGrid::round_unrounded_values(std::span<double> ascending) const {
  if (!has_unrounded_values_) return;
  for (double& value : ascending) {
    const std::size_t index = find_nearest(values_, value);
    if (value != values_[index] && is_inside(value, get_interval(index))) value = values_[index];
  }
}

RoundingGrid::RoundingGrid(std::span<const double> bin_edges)
    : multiplicities_(bin_edges.size() - 1, min_rounded_count),
      bin_edges_(bin_edges.begin(), bin_edges.end()) {
  for (std::size_t bin = 0; bin + 1 < bin_edges.size(); ++bin)
    values_.push_back((bin_edges[bin] + bin_edges[bin + 1]) / 2);
}

Interval RoundingGrid::get_interval(std::size_t index) const {
  if (!bin_edges_.empty()) return {bin_edges_[index], bin_edges_[index + 1]};
  const double value = values_[index];
  if (values_.size() == 1) return {value - default_step_ / 2, value + default_step_ / 2};
  // Gap k lies between the values k and k + 1.
  const std::size_t last_gap = values_.size() - 2;
  double min_gap = infinity;
  for (std::size_t k = index - std::min(index, step_neighbour_count);
       k <= std::min(index + step_neighbour_count - 1, last_gap); ++k)
    min_gap = std::min(min_gap, values_[k + 1] - values_[k]);
  const auto get_step = [&](std::size_t k) {
    const bool is_frequent =
        std::min(multiplicities_[k], multiplicities_[k + 1]) >= min_rounded_count;
    return is_frequent ? values_[k + 1] - values_[k] : min_gap;
  };
  return {value - get_step(index == 0 ? 0 : index - 1) / 2,
          value + get_step(std::min(index, last_gap)) / 2};
}

bool RoundingGrid::is_rounded() const {
  std::size_t total_count = 0;
  std::size_t frequent_count = 0;
  for (const std::size_t multiplicity : multiplicities_) {
    total_count += multiplicity;
    frequent_count += multiplicity >= min_rounded_count ? multiplicity : 0;
  }
  return 2 * frequent_count > total_count;
}

}  // namespace femtobarn::stats::initial_values
