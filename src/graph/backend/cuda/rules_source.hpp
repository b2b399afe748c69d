#pragma once

// The Gauss and Chebyshev rules as constants of a generated kernel.

#include <string>

namespace femtobarn::graph::cuda {

/// Returns the definition of `struct Rules`, from which each struct of QuadratureSource derives. A
/// source may contain it several times.
const std::string& get_rules_source();

/// Returns a literal with exactly the finite `value`.
std::string format_exact(double value);

}  // namespace femtobarn::graph::cuda
