#include "stats/amplitudes/model/interpolation.hpp"

namespace femtobarn::amplitudes {
namespace {

/// The end condition diagonal * slope[end] + neighbour * slope[next to the end] = right_side.
struct EndCondition {
  double diagonal;
  double neighbour;
  double right_side;
};

/// `outer` and `inner` are the indices of the last and the last but one panel at an end.
EndCondition make_end_condition(std::span<const double> widths, std::span<const double> secants,
                                std::size_t outer, std::size_t inner, Interpolation method) {
  if (method == Interpolation::natural_cubic) return {2, 1, 3 * secants[outer]};
  if (widths.size() == 2) return {1, 1, 2 * secants[outer]};  // three knots determine a parabola
  const double total = widths[outer] + widths[inner];
  return {widths[inner], total,
          ((widths[outer] + 2 * total) * widths[inner] * secants[outer] +
           widths[outer] * widths[outer] * secants[inner]) /
              total};
}

/// Solves the tridiagonal system for the first derivative at each knot (de Boor, A Practical Guide
/// to Splines, chapter 4).
std::vector<double> solve_knot_slopes(std::span<const double> widths,
                                      std::span<const double> secants, Interpolation method) {
  const std::size_t last = widths.size();
  const EndCondition front = make_end_condition(widths, secants, 0, 1, method);
  const EndCondition back = make_end_condition(widths, secants, last - 1, last - 2, method);
  std::vector<double> upper(last + 1);
  std::vector<double> slopes(last + 1);
  upper[0] = front.neighbour / front.diagonal;
  slopes[0] = front.right_side / front.diagonal;
  for (std::size_t k = 1; k < last; ++k) {
    const double pivot = 2 * (widths[k - 1] + widths[k]) - widths[k] * upper[k - 1];
    const double right_side = 3 * (widths[k] * secants[k - 1] + widths[k - 1] * secants[k]);
    upper[k] = widths[k - 1] / pivot;
    slopes[k] = (right_side - widths[k] * slopes[k - 1]) / pivot;
  }
  slopes[last] = (back.right_side - back.neighbour * slopes[last - 1]) /
                 (back.diagonal - back.neighbour * upper[last - 1]);
  for (std::size_t k = last; k-- > 0;) slopes[k] -= upper[k] * slopes[k + 1];
  return slopes;
}

}  // namespace

std::vector<CubicPanel> interpolate_values(std::span<const double> knots,
                                           std::span<const double> values, Interpolation method) {
  const std::size_t panel_count = knots.size() - 1;
  std::vector<double> widths(panel_count);
  std::vector<double> secants(panel_count);
  std::vector<CubicPanel> panels(panel_count);
  for (std::size_t k = 0; k < panel_count; ++k) {
    widths[k] = knots[k + 1] - knots[k];
    secants[k] = (values[k + 1] - values[k]) / widths[k];
    panels[k] = {(values[k] + values[k + 1]) / 2, secants[k], 0, 0};
  }
  if (method == Interpolation::linear || panel_count == 1) return panels;
  const std::vector<double> slopes = solve_knot_slopes(widths, secants, method);
  for (std::size_t k = 0; k < panel_count; ++k) {
    const double quarter_square = widths[k] * widths[k] / 4;
    CubicPanel& panel = panels[k];
    panel[2] = (slopes[k + 1] - slopes[k]) / (2 * widths[k]);
    panel[3] = (slopes[k] + slopes[k + 1] - 2 * secants[k]) / (4 * quarter_square);
    panel[0] -= panel[2] * quarter_square;
    panel[1] -= panel[3] * quarter_square;
  }
  return panels;
}

}  // namespace femtobarn::amplitudes
