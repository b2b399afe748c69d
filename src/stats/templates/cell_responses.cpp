#include "stats/templates/cell_responses.hpp"

#include "core/thread_group.hpp"
#include "stats/templates/evaluation.hpp"

namespace femtobarn::stats {
namespace {

/// The derivative of the factor in `row` over its regularised value, or 0 for no_row.
double compute_log_derivative(const TemplateTables& tables, std::int32_t row,
                              const double* arguments) {
  if (row == no_row) return 0;
  const FactorRow& factor = tables.factors[row];
  return evaluate_relative_derivatives(factor, arguments[factor.argument]).first;
}

}  // namespace

ChannelResponses compute_channel_responses(const TemplateTables& tables, std::uint32_t channel,
                                           const double* arguments) {
  const ChannelRow& row = tables.channels[channel];
  std::vector<double> memory(ChannelWorkspace(row, nullptr).size);
  SerialThreadGroup thread;
  ChannelEvaluation evaluation(thread, tables, channel, arguments, memory.data());
  evaluation.compute_cells();
  const ChannelWorkspace& work = evaluation.get_workspace();

  ChannelResponses result;
  result.counts.assign(work.counts, work.counts + std::size_t{row.sample_count} * row.bin_count);
  for (std::uint32_t b = 0; b < row.bin_count; ++b)
    result.totals.push_back(evaluation.sum_cells(b));
  const auto add_response = [&](std::uint32_t argument, std::uint32_t s, std::uint32_t b,
                                double log_derivative, double shift_derivative) {
    const double count = work.regularized_counts[s * row.bin_count + b];
    const double scale = work.scales[s * row.bin_count + b];
    result.responses.push_back({argument, s, b, count * log_derivative + scale * shift_derivative});
  };
  for (std::uint32_t j = 0; j < row.column_count; ++j) {
    const ColumnRow& column = tables.columns[row.first_column + j];
    const double weight_derivative = work.column_states[j].weight.first;
    for (std::uint32_t e = column.entry_begin; e < column.entry_end; ++e) {
      const ColumnEntry& entry = tables.entries[e];
      const double log_derivative = compute_log_derivative(tables, entry.factor, arguments);
      for (std::uint32_t b = 0; b < row.bin_count; ++b) {
        const BinShift shift =
            entry.first_bin == no_row ? BinShift{} : tables.bin_shifts[entry.first_bin + b];
        add_response(column.argument, entry.sample, b, log_derivative,
                     shift.slope + weight_derivative * shift.asymmetry);
      }
    }
  }
  for (std::uint32_t c = 0; c < row.bin_column_count; ++c) {
    const auto [argument, b] = tables.bin_columns[row.first_bin_column + c];
    for (std::uint32_t s = 0; s < row.sample_count; ++s) {
      const std::int32_t k = tables.bin_factors[row.first_bin_factor + c * row.sample_count + s];
      if (k != no_row)
        add_response(argument, s, b, compute_log_derivative(tables, k, arguments), 0);
    }
  }
  return result;
}

}  // namespace femtobarn::stats
