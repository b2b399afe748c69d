#pragma once

#include <vector>

#include "graph/reduction/integration_axis.hpp"

namespace femtobarn::graph {

/// Returns the integral of `integrand` over the box of `axes`, with as few and as shallow
/// quadratures as possible. Each axis is separated from the other variables, and the integral of a
/// basis without parameters is computed at once.
Expr integrate_reduced(const Expr& integrand, std::vector<IntegrationAxis> axes);

}  // namespace femtobarn::graph
