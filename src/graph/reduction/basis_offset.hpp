#pragma once

#include <optional>
#include <span>

#include "graph/reduction/integration_axis.hpp"

namespace femtobarn::graph {

/// If `basis` can change sign along one of `axes`, returns a function of about its magnitude that
/// does not.
///
/// The integral of an odd `basis` is rounding noise, on which an outer quadrature or a table cannot
/// reach a relative tolerance. The integrals of the offset and of `basis` plus the offset are both
/// far from 0.
std::optional<Expr> make_basis_offset(const Expr& basis, std::span<const IntegrationAxis> axes);

}  // namespace femtobarn::graph
