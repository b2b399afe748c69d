#include "stats/amplitudes/model/particle_order.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/error_message.hpp"
#include "graph/backend/compiled_function.hpp"
#include "graph/expression/analysis.hpp"

namespace femtobarn::amplitudes {
namespace {

/// The part of the plot that a function covers. With the identical particles i < j and the third
/// particle k, the lower half has s_ik < s_jk.
enum class Coverage : std::uint8_t { unknown, both_halves, lower_half, upper_half };

/// Returns the columns s12 and s13 of a grid on the lower half. Each point is followed by its image
/// under the exchange of the `identical` particles.
std::array<std::vector<double>, 2> make_exchanged_points(const DalitzPlot& plot, Pair identical) {
  constexpr int grid_size = 48;
  double total = std::pow(plot.parent_mass(), 2);
  for (const double mass : plot.masses()) total += mass * mass;
  const int third = identical.get_bachelor();
  const Interval masses = plot.get_mass_range({identical.first, third});
  const auto get_node = [&](int index) {
    return std::lerp(masses.lower * masses.lower, masses.upper * masses.upper,
                     (index + 0.5) / grid_size);
  };
  std::array<std::vector<double>, 2> columns;
  const auto append_point = [&](double first_mass, double second_mass) {
    std::array<double, 3> by_bachelor{};
    by_bachelor.at(identical.second - 1) = first_mass;
    by_bachelor.at(identical.first - 1) = second_mass;
    by_bachelor.at(third - 1) = total - first_mass - second_mass;
    columns[0].push_back(by_bachelor[2]);
    columns[1].push_back(by_bachelor[1]);
  };
  for (int high = 1; high < grid_size; ++high) {
    for (int low = 0; low < high; ++low) {
      append_point(get_node(low), get_node(high));
      append_point(get_node(high), get_node(low));
    }
  }
  return columns;
}

/// A function is confined to a half if most of its integral is at points whose images are
/// negligible, and nearly all of those points are in that half. This allows for bins and kernels
/// that extend across the diagonal.
Coverage find_coverage(const DalitzPlot& plot, Pair identical, const Expr& value) {
  constexpr double max_image_ratio = 0.05;
  if (!value.node().is_varying) return Coverage::both_halves;
  std::map<std::string, Expr> others;
  for (const Observable& x : value.observables()) {
    if (x.name() != plot.s12().name() && x.name() != plot.s13().name())
      others[x.name()] = x.upper();
  }
  const Expr inside = where(plot.is_inside(), replace_variables(value, others), 0.0);
  CompiledFunction function({.rows = {inside}, .columns = {plot.s12(), plot.s13()}},
                            inside.parameters(), {}, Device().instruction_set());
  const auto [s12, s13] = make_exchanged_points(plot, identical);
  const Array<double> values = std::move(function(std::array<Column, 2>{s12, s13}, host)[0]);
  double total = 0;
  double lower_sum = 0;
  double upper_sum = 0;
  for (std::size_t k = 0; k < values.size(); k += 2) {
    total += values[k] + values[k + 1];
    if (values[k + 1] < max_image_ratio * values[k]) lower_sum += values[k];
    if (values[k] < max_image_ratio * values[k + 1]) upper_sum += values[k + 1];
  }
  if (!(total > 0 && std::isfinite(total))) return Coverage::unknown;
  const auto [smaller, larger] = std::minmax(lower_sum, upper_sum);
  if (larger < 0.5 * total || smaller > 0.01 * total) return Coverage::both_halves;
  return lower_sum > upper_sum ? Coverage::lower_half : Coverage::upper_half;
}

std::string format_coverage(Coverage coverage, Pair identical) {
  if (coverage == Coverage::both_halves) return "both halves";
  const int third = identical.get_bachelor();
  const auto format_mass = [&](int particle) {
    return format_message("s", std::min(particle, third), std::max(particle, third));
  };
  return format_message("only ", format_mass(identical.first),
                        coverage == Coverage::lower_half ? " < " : " > ",
                        format_mass(identical.second));
}

}  // namespace

void check_particle_order(const DalitzPlot& plot, const Expr& efficiency, const Expr& density) {
  for (const int first : plot.identical()) {
    for (const int second : plot.identical()) {
      if (first >= second) continue;
      const Pair identical{first, second};
      const Coverage expected = find_coverage(plot, identical, efficiency);
      const Coverage actual = find_coverage(plot, identical, density);
      if (expected == actual || expected == Coverage::unknown || actual == Coverage::unknown)
        continue;
      throw_error("the particles ", first, " and ", second,
                  " are identical, and the `efficiency` of the amplitude model covers ",
                  format_coverage(expected, identical), ", but a shape on its Dalitz plot covers ",
                  format_coverage(actual, identical),
                  "; if the data are ordered by mass, multiply the efficiency and each background "
                  "by that inequality, and otherwise fill each map with both orders");
    }
  }
}

}  // namespace femtobarn::amplitudes
