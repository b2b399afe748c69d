#include "stats/likelihood/condition_rows.hpp"

#include <algorithm>

#include "femtobarn/core/array.hpp"

namespace femtobarn::stats {

ConditionRows select_representative_rows(const Sample& sample, std::span<const int> columns) {
  constexpr std::size_t spaced_count = 24;
  if (sample.count == 0) return {};
  std::vector<std::size_t> indices;
  indices.reserve(spaced_count + 2 * columns.size());
  for (std::size_t k = 0; k < spaced_count; ++k) indices.push_back(k * sample.count / spaced_count);
  std::vector<Array<double>> host_copies(columns.size());
  std::vector<std::span<const double>> host_columns;
  for (std::size_t k = 0; k < columns.size(); ++k) {
    const double* data = sample.columns.at(columns[k]);
    if (sample.gpu != host) {
      host_copies[k] = Array<double>(View(data, sample.count, sample.gpu), host);
      data = host_copies[k].data();
    }
    const std::span<const double> column = host_columns.emplace_back(data, sample.count);
    const auto [smallest, largest] = std::ranges::minmax_element(column);
    indices.push_back(smallest - column.begin());
    indices.push_back(largest - column.begin());
  }
  ConditionRows rows;
  for (const std::size_t index : indices) {
    std::vector<double>& row = rows.emplace_back();
    for (const std::span<const double> column : host_columns) row.push_back(column[index]);
  }
  std::ranges::sort(rows);
  rows.erase(std::ranges::unique(rows).begin(), rows.end());
  return rows;
}

ConditionRows select_representative_rows(const ConditionRows& rows, std::span<const int> columns) {
  if (rows.empty()) return {};
  Sample sample{.count = rows.size()};
  std::vector<std::vector<double>> transposed(rows[0].size());
  for (const int column : columns) {
    for (const std::vector<double>& row : rows) transposed[column].push_back(row[column]);
    sample.columns.at(column) = transposed[column].data();
  }
  return select_representative_rows(sample, columns);
}

}  // namespace femtobarn::stats
