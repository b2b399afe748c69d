#pragma once

// Tests whose distributions come from toys. See the functions of hypothesis_tests.hpp.

#include "stats/inference/hypothesis_tests/poi_profile.hpp"

namespace femtobarn::stats {

CLsResult compute_toy_cls(PoiProfile& profile, double value, const TestOptions& options);

UpperLimit compute_toy_limit(PoiProfile& profile, double level, const TestOptions& options);

Significance compute_toy_significance(PoiProfile& profile, const TestOptions& options,
                                      std::optional<double> alternative);

/// The interval within the range of `profile`, whose ends it may reach.
ConfidenceInterval compute_feldman_cousins(PoiProfile& profile, double level,
                                           const TestOptions& options);

}  // namespace femtobarn::stats
