#include "stats/amplitudes/integrals/function_scan.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace femtobarn::amplitudes {
namespace {

struct ScanPoint {
  double x;
  double value;
};

/// Three ascending points, of which the middle one has the lowest value.
struct MinimumBracket {
  [[nodiscard]] double get_rise() const {
    return std::max(lower.value, upper.value) - middle.value;
  }

  /// Takes one step of the golden-section search. Returns false at the limit of precision.
  bool shrink(const ScannedFunction& function) {
    const bool is_upper_wider = upper.x - middle.x > middle.x - lower.x;
    ScanPoint& wide_end = is_upper_wider ? upper : lower;
    const double x = std::lerp(middle.x, wide_end.x, 2 - std::numbers::phi);
    if (!(std::abs(x - middle.x) > 1e-14 * std::abs(x))) return false;
    const ScanPoint trial{x, function(x)};
    if (trial.value < middle.value) {
      (is_upper_wider ? lower : upper) = middle;
      middle = trial;
    } else {
      wide_end = trial;
    }
    return true;
  }

  ScanPoint lower;
  ScanPoint middle;
  ScanPoint upper;
};

constexpr int max_bracket_steps = 64;

/// Returns the points of `grid` at which `function` is finite.
std::vector<ScanPoint> sample_function(const ScannedFunction& function,
                                       std::span<const double> grid) {
  std::vector<ScanPoint> points;
  points.reserve(grid.size());
  for (const double x : grid) {
    if (const double value = function(x); std::isfinite(value)) points.push_back({x, value});
  }
  return points;
}

/// Returns a bracket for each local minimum of `sign` times the values of `points`.
std::vector<MinimumBracket> list_brackets(std::span<const ScanPoint> points, double sign) {
  std::vector<MinimumBracket> brackets;
  const auto get_point = [&](std::size_t k) {
    return ScanPoint{points[k].x, sign * points[k].value};
  };
  for (std::size_t k = 1; k + 1 < points.size(); ++k) {
    const MinimumBracket bracket{get_point(k - 1), get_point(k), get_point(k + 1)};
    if (bracket.middle.value < bracket.lower.value && bracket.middle.value <= bracket.upper.value)
      brackets.push_back(bracket);
  }
  return brackets;
}

/// Solves function(x) = level between two points on different sides of it, by the Illinois method.
double solve_crossing(const ScannedFunction& function, double level, ScanPoint a, ScanPoint b) {
  constexpr int max_secant_steps = 20;
  a.value -= level;
  b.value -= level;
  for (int step = 0; step < max_secant_steps + max_bracket_steps && b.value != 0; ++step) {
    // A function with a jump at the crossing needs bisection.
    const double x =
        std::lerp(b.x, a.x, step < max_secant_steps ? b.value / (b.value - a.value) : 0.5);
    const ScanPoint trial{x, function(x) - level};
    if (std::isnan(trial.value)) break;
    if ((trial.value < 0) != (b.value < 0)) {
      a = b;
    } else {
      a.value *= 0.5;
    }
    b = trial;
    if (std::abs(a.x - b.x) <= 1e-13 * std::abs(b.x)) break;
  }
  return b.x;
}

}  // namespace

std::vector<double> make_scan_grid(graph::Interval range) {
  constexpr int interval_count = 40;
  constexpr double margin = 1e-10;
  std::vector<double> grid(interval_count + 1);
  for (int k = 0; k <= interval_count; ++k) {
    const double fraction = 0.5 - 0.5 * std::cos(std::numbers::pi * k / interval_count);
    grid[k] = std::lerp(range.lower, range.upper, std::clamp(fraction, margin, 1 - margin));
  }
  return grid;
}

std::vector<double> find_crossings(const ScannedFunction& function, std::span<const double> grid,
                                   std::span<const double> levels) {
  std::vector<ScanPoint> points = sample_function(function, grid);
  // Two crossings between neighbouring points enclose an extremum.
  std::vector<ScanPoint> extrema;
  for (const double sign : {1.0, -1.0}) {
    const ScannedFunction signed_function = [&](double x) { return sign * function(x); };
    for (MinimumBracket& bracket : list_brackets(points, sign)) {
      const auto may_reach_level = [&] {
        const double reach = sign * (bracket.middle.value - 4 * bracket.get_rise());
        const double value = sign * bracket.middle.value;
        return std::ranges::lower_bound(levels, std::min(reach, value)) !=
               std::ranges::upper_bound(levels, std::max(reach, value));
      };
      for (int step = 0; step < max_bracket_steps && may_reach_level(); ++step) {
        if (!bracket.shrink(signed_function)) break;
      }
      extrema.push_back({bracket.middle.x, sign * bracket.middle.value});
    }
  }
  points.insert(points.end(), extrema.begin(), extrema.end());
  std::ranges::sort(points, {}, &ScanPoint::x);

  std::vector<double> crossings;
  for (std::size_t k = 1; k < points.size(); ++k) {
    const auto [low, high] = std::minmax(points[k - 1].value, points[k].value);
    for (auto level = std::ranges::upper_bound(levels, low);
         level != levels.end() && *level <= high; ++level)
      crossings.push_back(solve_crossing(function, *level, points[k - 1], points[k]));
  }
  return crossings;
}

std::vector<ScanPeak> find_scan_peaks(const ScannedFunction& function,
                                      std::span<const double> grid) {
  // The function is nearly a parabola where it has risen by less than this.
  constexpr double max_rise = 0.2;
  std::vector<ScanPeak> peaks;
  for (MinimumBracket& bracket : list_brackets(sample_function(function, grid), 1)) {
    for (int step = 0; step < max_bracket_steps && bracket.get_rise() > max_rise; ++step) {
      if (!bracket.shrink(function)) break;
    }
    if (!(bracket.get_rise() <= max_rise)) continue;
    const auto& [lower, middle, upper] = bracket;
    const double lower_slope = (middle.value - lower.value) / (middle.x - lower.x);
    const double upper_slope = (upper.value - middle.value) / (upper.x - middle.x);
    const double curvature = (upper_slope - lower_slope) / (upper.x - lower.x);
    if (!(curvature > 0)) continue;
    peaks.push_back(
        {0.5 * (lower.x + middle.x - lower_slope / curvature), 1 / std::sqrt(curvature)});
  }
  return peaks;
}

}  // namespace femtobarn::amplitudes
