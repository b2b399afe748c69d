#include "stats/amplitudes/four_body/peaks.hpp"

#include <algorithm>
#include <cmath>

#include "graph/backend/compiled_function.hpp"
#include "graph/expression/analysis.hpp"

namespace femtobarn::amplitudes {
namespace {

using graph::Expr;

constexpr int peak_grid_size = 4096;
constexpr std::size_t max_peak_count = 3;

/// Returns the peak around the maximum `top` of `heights`, or nothing if the values rise above it
/// before they fall to half of it.
std::optional<MassPeak> measure_peak(const std::vector<double>& grid,
                                     const std::vector<double>& heights, int top) {
  double half_width = 0;
  int max_steps = 0;
  for (const int direction : {-1, 1}) {
    for (int index = top + direction; index >= 0 && index < peak_grid_size; index += direction) {
      if (heights[index] > heights[top]) return std::nullopt;
      if (heights[index] > heights[top] / 2) continue;
      half_width = std::max(half_width, std::abs(grid[index] - grid[top]));
      max_steps = std::max(max_steps, std::abs(index - top));
      break;
    }
  }
  if (max_steps == 0) return std::nullopt;
  if (max_steps > 2 || top == 0 || top + 1 == peak_grid_size)
    return MassPeak{grid[top], half_width};

  // The grid does not resolve the peak, but the inverse of a narrow resonance is a parabola.
  const double left = grid[top - 1] - grid[top];
  const double right = grid[top + 1] - grid[top];
  const double left_slope = (1 / heights[top - 1] - 1 / heights[top]) / left;
  const double right_slope = (1 / heights[top + 1] - 1 / heights[top]) / right;
  const double curvature = (right_slope - left_slope) / (right - left);
  const double offset = (right - right_slope / curvature) / 2;
  const double squared_width = 1 / (heights[top] * curvature) - offset * offset;
  if (!std::isfinite(squared_width)) return MassPeak{grid[top], half_width};
  return MassPeak{grid[top] + offset, std::sqrt(std::max(squared_width, 1e-6 * right * right))};
}

}  // namespace

Expr MassPeak::make_quantile(const Expr& fraction, const Expr& lower, const Expr& upper) const {
  const Expr first = atan((lower - centre) / half_width);
  const Expr last = atan((upper - centre) / half_width);
  return centre + half_width * tan(first + fraction * (last - first));
}

Expr MassPeak::make_inverse_density(const Expr& s, const Expr& lower, const Expr& upper) const {
  const Expr span = atan((upper - centre) / half_width) - atan((lower - centre) / half_width);
  return span * (square(s - centre) / half_width + half_width);
}

bool MassPeak::is_similar(const MassPeak& other) const {
  const auto [narrow, wide] = std::minmax(half_width, other.half_width);
  return wide < 1.5 * narrow && std::abs(centre - other.centre) < 0.5 * narrow;
}

std::vector<MassPeak> find_mass_peaks(const graph::ComplexExpr& line, const Expr& s,
                                      graph::Interval masses) {
  const MassPeak flat = MassPeak::make_flat(masses.upper);
  const Expr intensity = norm(line);
  if (!intensity.node().is_varying) return {flat};
  std::vector<double> grid(peak_grid_size);
  for (int index = 0; index < peak_grid_size; ++index)
    grid[index] =
        std::pow(std::lerp(masses.lower, masses.upper, (index + 0.5) / peak_grid_size), 2);
  graph::CompiledFunction function({.rows = {intensity}, .columns = {s}}, intensity.parameters(),
                                   {}, Device("cpu").instruction_set());
  const std::vector<double> heights = to_vector(function(std::array{graph::Column(grid)}, host)[0]);

  std::vector<std::pair<double, MassPeak>> candidates;  // with their areas
  for (int top = 0; top < peak_grid_size; ++top) {
    if (!(heights[top] > 0) || (top > 0 && !(heights[top] > heights[top - 1]))) continue;
    if (top + 1 < peak_grid_size && heights[top + 1] > heights[top]) continue;
    if (const std::optional<MassPeak> peak = measure_peak(grid, heights, top))
      candidates.emplace_back(heights[top] * peak->half_width, *peak);
  }
  std::ranges::stable_sort(candidates, std::greater{}, &std::pair<double, MassPeak>::first);
  std::vector<MassPeak> peaks;
  for (const auto& [area, peak] : candidates)
    if (peaks.size() < max_peak_count && area > 1e-3 * candidates[0].first) peaks.push_back(peak);
  if (peaks.empty()) return {flat};
  // Spin factors and phase space lift the far tails of a narrow peak above those of its
  // distribution.
  const double span = grid.back() - grid.front();
  if (peaks[0].half_width < 0.01 * span) peaks.push_back({peaks[0].centre, 0.1 * span});
  return peaks;
}

}  // namespace femtobarn::amplitudes
