#include "stats/sampling/typical_conditions.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/error_message.hpp"
#include "core/gpu.hpp"

namespace femtobarn::stats {
namespace {

/// Adds the rows of the minimum and the maximum of `column`, and of some values between them. More
/// of those are near the minimum, since a condition is often a width.
void add_spanning_rows(const Observable& x, View<const double> column,
                       std::set<std::size_t>& rows) {
  using Entry = std::pair<double, std::size_t>;  // a value and its row
  const std::size_t stride = column.size() / 1024 | 1;
  const Interval range{x.lower(), x.upper()};
  Entry lowest{infinity, 0};
  Entry highest{-infinity, 0};
  std::vector<Entry> subsample;
  for_each_chunk(column, [&](std::size_t first, std::span<const double> values) {
    for (std::size_t k = 0; k < values.size(); ++k) {
      if (!(values[k] >= range.lower && values[k] <= range.upper)) {
        throw_error("the condition '", x.name(), "' is ", values[k], " at index ", first + k,
                    ", outside its range [", range.lower, ", ", range.upper, "]");
      }
      if (values[k] < lowest.first) lowest = {values[k], first + k};
      if (values[k] > highest.first) highest = {values[k], first + k};
    }
    for (std::size_t k = (stride - first % stride) % stride; k < values.size(); k += stride)
      subsample.emplace_back(values[k], first + k);
  });
  rows.insert({lowest.second, highest.second});
  for (const double fraction : {0.015, 0.05, 0.12, 0.25, 0.4, 0.55, 0.7, 0.85}) {
    const double target = std::lerp(lowest.first, highest.first, fraction);
    rows.insert(std::ranges::min(subsample, {}, [&](const Entry& entry) {
                  return std::abs(entry.first - target);
                }).second);
  }
}

}  // namespace

TypicalPoints select_typical_conditions(const CategoryAxes& categories,
                                        const std::vector<Observable>& conditions,
                                        const std::vector<Array<double>>& columns) {
  std::set<std::size_t> rows;
  for (std::size_t c = 0; c < conditions.size(); ++c)
    add_spanning_rows(conditions[c], columns[c], rows);
  const std::size_t leaf_count =
      categories.axes.empty() ? 1 : categories.axes[0].leaf_labels.size();
  TypicalPoints points{{}, std::vector<double>(std::max(rows.size(), leaf_count), 1)};
  const auto add_cyclic_column = [&](const std::vector<double>& values) {
    std::vector<double>& column = points.columns.emplace_back(points.weights.size());
    for (std::size_t k = 0; k < column.size(); ++k) column[k] = values[k % values.size()];
  };
  for (const CategoryAxis& axis : categories.axes) {
    add_cyclic_column(axis.leaf_labels);
    for (std::size_t k = 0; k < points.weights.size(); ++k) {
      const auto cell =
          std::ranges::lower_bound(axis.cells, points.columns.back()[k], {},
                                   [](const EnvelopeCell& other) { return other.interval.lower; });
      points.weights[k] = std::min(points.weights[k] / cell->height, 1e100);
    }
  }
  for (const Array<double>& column : columns) {
    std::vector<double> values(rows.size());
    for (double* target = values.data(); const std::size_t row : rows)
      copy_bytes(target++, host, column.data() + row, column.gpu(), sizeof(double));
    add_cyclic_column(values);
  }
  return points;
}

Expr average_over_points(const Expr& function, const std::vector<Observable>& variables,
                         const TypicalPoints& points) {
  std::vector<Expr> terms(points.weights.size(), function);
  for (std::size_t k = 0; k < terms.size(); ++k) {
    for (std::size_t v = 0; v < variables.size(); ++v)
      terms[k] = substitute(terms[k], variables[v], points.columns[v][k]);
  }
  return sum_expressions(terms) / static_cast<double>(terms.size());
}

}  // namespace femtobarn::stats
