#pragma once

// The separation of variables: f(x, y) as a sum of products g(x) h(y).

#include <optional>
#include <vector>

#include "femtobarn/stats/expression.hpp"

namespace femtobarn::amplitudes {

struct SeparatedTerm {
  stats::Expr inner;  ///< Has only the given observables.
  stats::Expr outer;  ///< Has none of them.
};

/// Expands `expr` into a sum of products inner * outer. Returns nothing if it finds no such sum of
/// at most 64 terms.
std::optional<std::vector<SeparatedTerm>> separate_variables(
    const stats::Expr& expr, const std::vector<stats::Observable>& inner_observables);

}  // namespace femtobarn::amplitudes
