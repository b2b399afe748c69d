#pragma once

// Piecewise cubic interpolation of numbers. It is linear in the values.

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace femtobarn::amplitudes {

enum class Interpolation : std::uint8_t { linear, natural_cubic, not_a_knot_cubic };

/// The coefficients of the ascending powers of the distance from the centre of a panel.
using CubicPanel = std::array<double, 4>;

/// Returns the polynomial between each two neighbours of at least two ascending `knots`.
std::vector<CubicPanel> interpolate_values(std::span<const double> knots,
                                           std::span<const double> values, Interpolation method);

}  // namespace femtobarn::amplitudes
