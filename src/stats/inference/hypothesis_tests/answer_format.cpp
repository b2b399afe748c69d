// Formats the results of tests, and impacts, as tables.

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <sstream>

#include "core/error_message.hpp"
#include "femtobarn/stats/hypothesis_tests.hpp"
#include "femtobarn/stats/impacts.hpp"

namespace femtobarn::stats {
namespace {

using TextRow = std::vector<std::string>;

/// Aligns the first column to the left and the others to the right.
std::string format_text_table(const std::vector<TextRow>& rows) {
  std::vector<std::size_t> widths;
  for (const TextRow& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t k = 0; k < row.size(); ++k) widths[k] = std::max(widths[k], row[k].size());
  }
  std::string table;
  for (const TextRow& row : rows) {
    table += '\n';
    for (std::size_t k = 0; k < row.size(); ++k) {
      const std::string padding(widths[k] - row[k].size(), ' ');
      table += k == 0 ? row[k] + padding : "  " + padding + row[k];
    }
    table.erase(table.find_last_not_of(' ') + 1);
  }
  return "\n" + table;
}

/// `value` with the given number of significant digits, or a dash for NaN.
std::string format_significant(double value, int digit_count = 4) {
  if (std::isnan(value)) return "-";
  if (value == 0) return "0";
  const bool is_long_integer = std::abs(value) >= std::pow(10, digit_count - 1) - 0.5;
  return is_long_integer && std::abs(value) < 1e9
             ? format_message(std::llround(value))
             : format_message(std::showpoint, std::setprecision(digit_count), value);
}

/// `value` to the decimal position of the third significant digit of `scale`, or a dash for NaN.
std::string format_to_scale(double value, double scale, bool has_sign = false) {
  if (std::isnan(value)) return "-";
  std::ostringstream out;
  if (has_sign) out << std::showpos;
  if (scale > 1e-7 && scale < 1e9)
    out << std::fixed
        << std::setprecision(std::max(0, 2 - static_cast<int>(std::floor(std::log10(scale)))));
  out << value;
  return out.str();
}

std::string format_heading(const std::string& title, const InferenceStatus& status,
                           const std::string& method) {
  std::string heading = title + '\n';
  if (!status.valid) heading += "NOT VALID: " + status.problem + '\n';
  heading += (status.valid ? "Valid; " : "") + method;
  if (status.fit_count > 0)
    heading +=
        format_message(", ", status.fit_count, " fits, ", status.failed_fit_count, " failed");
  for (const std::string& note : status.notes) heading += "\nNote: " + note;
  return heading;
}

/// Prints a test. `rows` have a label, a value and its error, which only toys have.
std::ostream& print_test(std::ostream& out, const std::string& title, const TestResult& answer,
                         std::vector<TextRow> rows) {
  rows.insert(rows.begin(), {"", "value", "toy error"});
  for (TextRow& row : rows) row.resize(answer.n_toys ? 3 : 2);
  const std::string method =
      answer.n_toys ? format_message(*answer.n_toys, " toys for each hypothesis, seed ",
                                     answer.seed.value_or(0))
                    : "asymptotic";
  return out << format_heading(title, answer, method) << format_text_table(rows);
}

TextRow make_test_row(std::string label, double value, double error = 0) {
  return {std::move(label), format_significant(value),
          error > 0 ? format_significant(error, 2) : ""};
}

constexpr std::array<const char*, band_count> band_labels{"expected -2 sigma", "expected -1 sigma",
                                                          "expected median", "expected +1 sigma",
                                                          "expected +2 sigma"};

}  // namespace

std::ostream& operator<<(std::ostream& out, const CLsResult& answer) {
  std::vector<TextRow> rows{make_test_row("observed CLs", answer.observed, answer.error)};
  for (std::size_t band = 0; band < band_count; ++band)
    rows.push_back(make_test_row(band_labels.at(band), answer.expected.at(band)));
  rows.push_back(make_test_row("CLs+b", answer.clsb, answer.clsb_error));
  rows.push_back(make_test_row("CLb", answer.clb, answer.clb_error));
  return print_test(out, format_message("CLs test of ", answer.poi, " = ", answer.value), answer,
                    rows);
}

std::ostream& operator<<(std::ostream& out, const UpperLimit& answer) {
  std::vector<TextRow> rows{make_test_row("observed", answer.observed, answer.error)};
  for (std::size_t band = 0; band < band_count; ++band) {
    rows.push_back(make_test_row(band_labels.at(band), answer.expected.at(band),
                                 answer.expected_errors.at(band)));
  }
  return print_test(
      out, format_message("CLs upper limit on ", answer.poi, " at ", 100 * answer.level, "% CL"),
      answer, rows);
}

std::ostream& operator<<(std::ostream& out, const Significance& answer) {
  std::vector<TextRow> rows{
      make_test_row("observed significance", answer.observed),
      make_test_row("observed p-value", answer.p_value, answer.p_value_error)};
  if (!std::isnan(answer.alternative)) {
    const std::string suffix = format_message(" at ", answer.poi, " = ", answer.alternative);
    rows.push_back(make_test_row("expected significance" + suffix, answer.expected));
    rows.push_back(make_test_row("expected p-value" + suffix, answer.expected_p_value));
  }
  return print_test(out, "Local significance of " + answer.poi + " > 0", answer, rows);
}

std::ostream& operator<<(std::ostream& out, const ConfidenceInterval& answer) {
  const auto make_row = [&](const std::string& label, double value, double error, bool at_limit) {
    return TextRow{label + (at_limit ? " (at the boundary)" : ""),
                   format_to_scale(value, (answer.upper - answer.lower) / 2),
                   error > 0 ? format_significant(error, 2) : ""};
  };
  return print_test(
      out,
      format_message("Feldman-Cousins interval of ", answer.poi, " at ", 100 * answer.level,
                     "% CL"),
      answer,
      {make_row("lower end", answer.lower, answer.lower_error, answer.lower_at_limit),
       make_row("fitted value", answer.value, 0, false),
       make_row("upper end", answer.upper, answer.upper_error, answer.upper_at_limit)});
}

std::ostream& operator<<(std::ostream& out, const Impacts& impacts) {
  constexpr std::array method_names{"refits", "linear", "shifted auxiliary data"};
  const auto format_impact = [&](double value, bool has_sign = true) {
    return format_to_scale(value, impacts.error, has_sign);
  };
  const std::string title = "Impacts on " + impacts.poi + " = " +
                            format_impact(impacts.value, false) + " +- " +
                            format_impact(impacts.error, false);
  std::vector<TextRow> uncertainties{
      {"source", "uncertainty"},
      {"statistical", format_impact(impacts.statistical_error, false)},
      {"systematic", format_impact(impacts.systematic_error, false)}};
  for (const auto& [name, uncertainty] : impacts.groups)
    uncertainties.push_back({"group " + name, format_impact(uncertainty, false)});

  const bool has_prefit = std::ranges::any_of(
      impacts.rows, [](const Impact& row) { return !std::isnan(row.prefit_up); });
  std::vector<TextRow> rows{{"parameter", "pull", "+-", "up", "down"}};
  if (has_prefit) rows[0].insert(rows[0].end(), {"pre-fit up", "pre-fit down"});
  for (const Impact& row : impacts.rows) {
    TextRow& cells = rows.emplace_back(TextRow{row.name, format_to_scale(row.pull, 1, true),
                                               format_to_scale(row.pull_error, 1),
                                               format_impact(row.up), format_impact(row.down)});
    if (has_prefit)
      cells.insert(cells.end(), {format_impact(row.prefit_up), format_impact(row.prefit_down)});
    if (row.up_at_limit || row.down_at_limit) {
      cells.push_back(format_message(!row.down_at_limit ? "up"
                                     : row.up_at_limit  ? "both"
                                                        : "down",
                                     " at limit"));
    }
  }
  const char* const method = method_names.at(static_cast<std::size_t>(impacts.method));
  return out << format_heading(title, impacts, method) << format_text_table(uncertainties)
             << format_text_table(rows);
}

}  // namespace femtobarn::stats
