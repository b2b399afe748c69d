#pragma once

#include <string>

#include "stats/likelihood/likelihood_function.hpp"

namespace femtobarn::stats {

/// Returns why the simulated events that normalise `function` are far too few for its data, at the
/// free parameters `x`. The result is empty if they suffice, or if there are none.
std::string describe_small_sample(const LikelihoodFunction& function, std::span<const double> x);

}  // namespace femtobarn::stats
