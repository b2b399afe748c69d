#pragma once

#include "minimize/minimizer.hpp"

namespace femtobarn::minimize {

/// Returns the lowest of the strict minimum `best` and of the minima that are reached by reversing
/// the sign of a parameter that Objective::list_multimodal_parameters lists. `bounds` are those
/// within which `best` was found.
Minimum search_mirror_minima(Minimizer& minimizer, Minimum best, const Bounds& bounds);

}  // namespace femtobarn::minimize
