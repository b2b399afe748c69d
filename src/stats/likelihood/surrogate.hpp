#pragma once

#include "stats/likelihood/likelihood_function.hpp"

namespace femtobarn::stats {

/// Returns an approximation of `function` on compressed events and coarse tables, or null if there
/// is none that is much cheaper. `function` must outlive it, and must keep its data.
std::unique_ptr<minimize::Objective> make_surrogate(LikelihoodFunction& function);

}  // namespace femtobarn::stats
