#pragma once

#include "stats/pdf/node.hpp"

namespace femtobarn::stats {

/// Returns the density of the product of `factors` on `region`.
Density multiply_shapes(const std::vector<Shape>& factors, const Region& region);

}  // namespace femtobarn::stats
