#pragma once

#include <optional>

#include "graph/reduction/integration_axis.hpp"

namespace femtobarn::graph {

/// Returns the integral of `integrand` along `axis` if `integrand` is a multiple of an exponential
/// whose exponent is linear, or is quadratic with a curvature that is always negative. The
/// exponential may be cut off by comparisons that are linear in the observable.
std::optional<Expr> integrate_exponential_form(const Expr& integrand, const IntegrationAxis& axis);

}  // namespace femtobarn::graph
