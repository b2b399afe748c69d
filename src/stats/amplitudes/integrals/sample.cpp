#include "stats/amplitudes/integrals/sample.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/error_message.hpp"
#include "core/hash.hpp"
#include "femtobarn/amplitudes/sample.hpp"
#include "graph/backend/input_columns.hpp"

namespace femtobarn::amplitudes {
namespace {

std::vector<double> copy_sample_column(const Column& column) {
  std::vector<double> values(column.size);
  copy_column(column, values.data(), host);
  return values;
}

Record make_sample_record(const Data& events, const std::optional<Column>& weights) {
  std::vector<RecordField> columns;
  for (const auto& [name, column] : events) columns.push_back({name, copy_sample_column(column)});
  return {"Sample",
          {{"events", Record("Events", std::move(columns))},
           {"weights", weights ? ArgumentValue(copy_sample_column(*weights)) : ArgumentValue()}}};
}

/// Returns the column `name` of `record`, or null.
const std::vector<double>* find_sample_column(const Record& record, std::string_view name) {
  const ArgumentValue* const value = record.find_field(name);
  if (value != nullptr && !std::holds_alternative<std::vector<double>>(*value))
    throw_error("Sample: '", name, "' must be a one-dimensional array of numbers");
  return value == nullptr ? nullptr : &std::get<std::vector<double>>(*value);
}

void check_sample_column(const std::vector<double>& column, std::string_view name,
                         std::size_t row_count) {
  if (column.size() != row_count) {
    throw_error("Sample: '", name, "' has ", column.size(), " rows, but the first column has ",
                row_count, "; all must have the same length");
  }
  const auto invalid = std::ranges::find_if_not(column, [](double x) { return std::isfinite(x); });
  if (invalid != column.end()) {
    throw_error("Sample: '", name, "' is ", *invalid, " at index ", invalid - column.begin(),
                "; remove or correct that event");
  }
}

}  // namespace

Sample::Sample(const Data& events, const std::optional<Column>& weights)
    : Record(make_sample_record(events, weights)) {}

WeightedPoints read_sample(const Record& sample, const std::vector<Observable>& observables) {
  const auto events = sample.get_field<Record>("events");
  WeightedPoints points;
  for (const Observable& x : observables) {
    const std::vector<double>* const column = find_sample_column(events, x.name());
    if (column == nullptr)
      throw_error("Sample: `events` has no column '", x.name(), "', which the model needs");
    points.columns.push_back(*column);
    check_sample_column(*column, x.name(), points.columns[0].size());
  }
  points.replicate_count = points.columns[0].size();
  const std::vector<double>* const weights = find_sample_column(sample, "weights");
  points.weights = weights ? *weights : std::vector<double>(points.replicate_count, 1);
  check_sample_column(points.weights, "weights", points.replicate_count);
  return points;
}

std::uint64_t hash_points(const WeightedPoints& points) {
  std::uint64_t hash = 0;
  for (const double x : points.columns[0]) hash = mix_bits(hash + std::bit_cast<std::uint64_t>(x));
  return hash;
}

}  // namespace femtobarn::amplitudes
