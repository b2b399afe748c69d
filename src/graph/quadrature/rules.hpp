#pragma once

// The 16-point rules on [-1, 1] that quadratures and tables use on each panel.

#include <array>
#include <cstdint>
#include <vector>

namespace femtobarn::graph {

inline constexpr int panel_points = 16;
using PanelValues = std::array<double, panel_points>;

struct GaussPoint {
  double node;
  double weight;
};

/// Returns the Gauss-Legendre rule with `count` points.
std::vector<GaussPoint> compute_gauss_points(int count);

struct GaussRule {
  PanelValues nodes;
  PanelValues weights;
  /// Null rules: the weights that give the Legendre coefficients of degree 15, 14, 8 and 7.
  std::array<PanelValues, 4> null_weights;
};

/// The end of a panel at which the integrand may vary like the square root of the distance.
enum class SingularEnd : std::uint8_t { none, lower, upper };

/// Returns the 16-point rule. With a singular `end`, the integration variable is the square root of
/// the distance from that end.
const GaussRule& get_gauss_rule(SingularEnd end = SingularEnd::none);

struct ChebyshevRule {
  PanelValues nodes;  ///< ascending, without the ends
  std::array<PanelValues, panel_points>
      from_values;  ///< [k][node]: a value's weight in T_k's coefficient
  std::array<PanelValues, panel_points> to_powers;  ///< [k][n]: the coefficient of x^n in T_k
};
const ChebyshevRule& get_chebyshev_rule();

}  // namespace femtobarn::graph
