// Prints a YieldTable.

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <numeric>
#include <sstream>

#include "core/error_message.hpp"
#include "femtobarn/stats/yields.hpp"

namespace femtobarn::stats {
namespace {

/// Rows of text, of which the first is the heading. The first column holds the rows' names.
using YieldRows = std::vector<std::vector<std::string>>;

/// Rounds to two digits of the error or, without an error, to four of the value.
std::string format_yield(double value, double error) {
  if (std::isnan(value)) return "blinded";
  const bool has_error = error > 0 && std::isfinite(error);
  const double resolution = has_error ? error / 10 : std::abs(value) / 1000;
  const double decimals =
      resolution > 0 ? std::clamp(-std::floor(std::log10(resolution)), 0., 6.) : 0;
  std::ostringstream out;
  out << std::fixed << std::setprecision(static_cast<int>(decimals)) << value;
  if (error != 0) out << " +- " << error;
  return out.str();
}

/// The number of code points of UTF-8 `text`.
std::size_t count_yield_characters(const std::string& text) {
  return std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xC0U) != 0x80; });
}

/// Prints aligned columns. Those that do not fit a line continue in a further block.
void print_yield_rows(std::ostream& out, const YieldRows& rows) {
  constexpr std::size_t line_width = 100;
  std::vector<std::size_t> widths(rows[0].size());
  for (const std::vector<std::string>& row : rows) {
    for (std::size_t c = 0; c < row.size(); ++c)
      widths[c] = std::max(widths[c], count_yield_characters(row[c]) + (c > 0 ? 3 : 0));
  }
  for (std::size_t begin = 1, end = 1; begin < widths.size(); begin = end) {
    for (std::size_t width = widths[0]; end < widths.size(); ++end) {
      width += widths[end];
      if (width > line_width && end > begin) break;
    }
    out << "\n";
    for (const std::vector<std::string>& row : rows) {
      const auto pad = [&](std::size_t c) {
        return std::string(widths[c] - count_yield_characters(row[c]), ' ');
      };
      out << "\n" << row[0] << pad(0);
      for (std::size_t c = begin; c < end; ++c) out << pad(c) << row[c];
    }
  }
}

YieldRows make_channel_rows(const ChannelYields& channel) {
  const std::size_t bin_count = channel.observed.size();
  const std::size_t bin_column_count = bin_count > 1 ? bin_count : 0;
  YieldRows rows;
  const auto add_row = [&](const std::string& name, const auto& format_bin, std::string total) {
    std::vector<std::string>& row = rows.emplace_back(1, name);
    for (std::size_t b = 0; b < bin_column_count; ++b) row.push_back(format_bin(b));
    row.push_back(std::move(total));
  };
  const auto format_count = [&](double count) {
    if (std::isnan(count)) return std::string(channel.is_blinded ? "blinded" : "unknown");
    return count == std::floor(count) ? format_message(count) : format_yield(count, 0);
  };
  add_row(channel.name, [](std::size_t b) { return format_message("bin ", b); }, "yield");
  if (bin_count > 1) rows[0].back() = "all bins";
  for (std::size_t s = 0; s < channel.samples.size(); ++s) {
    add_row(
        "  " + channel.samples[s],
        [&](std::size_t b) {
          return format_yield(channel.yields[s * bin_count + b], channel.errors[s * bin_count + b]);
        },
        format_yield(channel.sample_totals[s], channel.sample_total_errors[s]));
  }
  add_row(
      "  total",
      [&](std::size_t b) {
        return format_yield(channel.bin_totals[b], channel.bin_total_errors[b]);
      },
      format_yield(channel.total, channel.total_error));
  add_row(
      "  observed", [&](std::size_t b) { return format_count(channel.observed[b]); },
      format_count(std::accumulate(channel.observed.begin(), channel.observed.end(), 0.0)));
  return rows;
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const YieldTable& table) {
  out << (table.is_prefit ? "Yields before the fit" : "Yields after the fit");
  if (!table.valid) out << " (NOT VALID: " << table.problem << ")";
  for (const ChannelYields& channel : table.channels)
    print_yield_rows(out, make_channel_rows(channel));
  if (table.channels.size() > 1) {
    YieldRows rows{{"all channels", "yield"}};
    for (const auto& [name, value] : table.sample_totals)
      rows.push_back({"  " + name, format_yield(value, table.sample_total_errors.at(name))});
    rows.push_back({"  total", format_yield(table.total, table.total_error)});
    print_yield_rows(out, rows);
  }
  return out << "\n";
}

}  // namespace femtobarn::stats
