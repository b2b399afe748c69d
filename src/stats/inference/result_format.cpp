// Formats a fit result as a table.

#include <algorithm>
#include <array>
#include <cmath>
#include <iomanip>
#include <sstream>

#include "core/error_message.hpp"
#include "femtobarn/stats/fit.hpp"

namespace femtobarn::stats {
namespace {

/// Formats `value` to the decimal position of the third significant digit of `error`.
std::string format_rounded(double value, double error) {
  std::ostringstream out;
  if (error > 1e-9 && error < 1e9 && std::abs(value) < 1e12) {
    out << std::fixed
        << std::setprecision(std::max(0, 2 - static_cast<int>(std::floor(std::log10(error)))));
  } else {
    out << std::setprecision(
        error > 0 && std::abs(value) > error
            ? std::min(17, 3 + static_cast<int>(std::log10(std::abs(value) / error)))
            : 6);
  }
  out << value;
  return out.str();
}

std::string format_event_counts(const Result& result) {
  std::string exclusions;
  if (result.excluded > 0 && !result.is_excluded_count_blinded)
    exclusions = format_message(result.excluded, " more are outside the range");
  if (result.excluded_by_category > 0) {
    exclusions += format_message(exclusions.empty() ? "" : "; ", result.excluded_by_category,
                                 " more are in categories that the model lacks");
  }
  return format_message(
      result.is_event_count_blinded ? "a blinded number of" : format_message(result.events),
      result.weighted ? " weighted events" : " events",
      exclusions.empty() ? "" : " (" + exclusions + ")");
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Result& result) {
  std::ostringstream table;
  table << (result.valid ? "Valid fit" : "INVALID fit: " + result.problem) << '\n'
        << "nll " << std::fixed << std::setprecision(4) << result.nll << ", "
        << format_event_counts(result);
  table << ", " << result.evaluations << " evaluations on " << result.device << "\n\n";

  std::vector<std::array<std::string, 4>> rows{{"parameter", "value", "error", ""}};
  for (const std::string& name : result.names) {
    const auto is_listed = [&](const auto& list) { return std::ranges::count(list, name) > 0; };
    const double error = result.errors.at(name);
    std::string note = is_listed(result.parameters_at_limit) ? "  at limit" : "";
    if (is_listed(result.blinded)) note += "  blinded";
    rows.push_back({name, format_rounded(result.values.at(name), error),
                    is_listed(result.fixed) ? "fixed" : format_rounded(error, error), note});
  }
  std::array<int, 3> column_widths{};
  for (const auto& row : rows) {
    for (int k = 0; k < 3; ++k)
      column_widths[k] = std::max(column_widths[k], static_cast<int>(row[k].size()));
  }
  for (const auto& row : rows) {
    table << std::left << std::setw(column_widths[0]) << row[0] << std::right
          << std::setw(column_widths[1] + 2) << row[1] << std::setw(column_widths[2] + 2) << row[2]
          << row[3] << (&row == &rows.back() ? "" : "\n");
  }
  return out << table.str();
}

}  // namespace femtobarn::stats
