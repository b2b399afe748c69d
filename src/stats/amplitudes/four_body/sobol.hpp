#pragma once

#include <array>
#include <vector>

#include "core/random.hpp"

namespace femtobarn::amplitudes {

inline constexpr int sobol_dimension = 5;
using UniformColumns = std::array<std::vector<double>, sobol_dimension>;

/// Appends the first `count` points of a randomly scrambled Sobol sequence to `columns`. Each point
/// is uniform in the open unit cube. They cover it most evenly if `count` is a power of 2.
void append_sobol_points(std::size_t count, Random& random, UniformColumns& columns);

}  // namespace femtobarn::amplitudes
