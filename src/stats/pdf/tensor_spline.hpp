#pragma once

// Functions of two variables with constant coefficients in a tensor product of B-splines. Their
// integrals are splines of the next degree, so they need no quadrature.

#include <array>
#include <span>
#include <vector>

#include "stats/pdf/density.hpp"

namespace femtobarn::stats {

/// The B-splines of one variable.
struct SplineBasis {
  /// Ascending. The domain runs from knots[degree] to the knot as far from the end.
  std::vector<double> knots;
  int degree = 0;

  [[nodiscard]] std::size_t size() const { return knots.size() - degree - 1; }
  [[nodiscard]] std::span<const double> get_panel_edges() const {
    return std::span(knots).subspan(degree, size() - degree + 1);
  }
};

struct TensorSpline {
  std::array<SplineBasis, 2> bases;
  std::vector<double> coefficients;  ///< The index of the second basis varies fastest.
};

/// Returns the density that is `spline` of `x` and `y` on its domain, and 0 outside.
Density make_spline_density(TensorSpline spline, const Observable& x, const Observable& y);

}  // namespace femtobarn::stats
