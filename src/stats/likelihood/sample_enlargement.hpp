#pragma once

#include "stats/likelihood/likelihood_state.hpp"

namespace femtobarn::stats {

/// Returns `likelihood`, or a copy of it with as many Monte Carlo points as its number of events
/// needs. A distributed likelihood is returned unchanged, because its workers hold the points.
Likelihood enlarge_samples(const Likelihood& likelihood);

}  // namespace femtobarn::stats
