#include "stats/likelihood/condition_axis.hpp"

#include <algorithm>
#include <cmath>

#include "graph/expression/analysis.hpp"
#include "stats/likelihood/bins.hpp"

namespace femtobarn::stats {

ConditionAxis::ConditionAxis(const Histogram& histogram, std::size_t axis)
    : edges_(histogram.axes[axis].edges), counts_(edges_.size() - 1), variances_(counts_) {
  std::size_t stride = 1;
  for (std::size_t a = axis + 1; a < histogram.axes.size(); ++a)
    stride *= histogram.axes[a].edges.size() - 1;
  for (std::size_t bin = 0; bin < histogram.counts.size(); ++bin) {
    counts_[bin / stride % counts_.size()] += histogram.counts[bin];
    variances_[bin / stride % counts_.size()] += get_bin_variance(histogram, bin);
  }
}

bool ConditionAxis::is_discrete() const {
  constexpr double tolerance = 1e-9;
  bool has_adjacent_bins = false;
  bool has_integer_centres = true;
  bool has_unit_widths = true;
  int filled_count = 0;
  for (std::size_t bin = 0; bin < counts_.size(); ++bin) {
    if (!is_filled(bin)) continue;
    ++filled_count;
    has_adjacent_bins |= bin > 0 && is_filled(bin - 1);
    has_integer_centres &= std::abs(std::remainder(get_centre(bin), 1)) < tolerance;
    has_unit_widths &= std::abs(get_width(bin) - 1) < tolerance;
  }
  return !has_adjacent_bins || (has_integer_centres && (has_unit_widths || filled_count <= 3));
}

double ConditionAxis::get_tilt(std::size_t bin) const {
  const std::size_t below = bin > 0 ? bin - 1 : bin;
  const std::size_t above = bin + 1 < counts_.size() ? bin + 1 : bin;
  if (below == above || !(counts_[bin] > 0)) return 0;
  const auto get_density = [&](std::size_t k) { return counts_[k] / get_width(k); };
  const double slope =
      (get_density(above) - get_density(below)) / (get_centre(above) - get_centre(below));
  return std::clamp(0.5 * get_width(bin) * slope / get_density(bin), -1.0, 1.0);
}

Expr ConditionAverage::get_mean(const Expr& value, std::span<const Expr> columns) const {
  std::vector<Expr> terms;
  terms.reserve(points.size());
  for (const GaussPoint point : points) {
    const Expr position = condition + point.node * columns[half_width_column];
    terms.push_back(get_point_fraction(point, columns[tilt_column]) *
                    substitute(value, condition, position));
  }
  return sum_expressions(terms);
}

}  // namespace femtobarn::stats
