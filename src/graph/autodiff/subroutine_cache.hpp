#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "graph/autodiff/subroutine.hpp"

namespace femtobarn::graph {

/// Returns a copy of the subroutine that this process has recently compiled for `structure`, or
/// else stores and returns the result of `compile`. Thread-safe.
///
/// Differentiating a sum of waves takes as long as dozens of passes on a GPU, and each fit of a
/// model would repeat it.
Subroutine get_or_compile_subroutine(const std::vector<std::uint64_t>& structure,
                                     const std::function<Subroutine()>& compile);

}  // namespace femtobarn::graph
