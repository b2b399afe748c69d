#pragma once

// Tests by the asymptotic distributions of Cowan, Cranmer, Gross and Vitells (arXiv:1007.1727). The
// range of each profile starts at 0. The functions validate their other arguments.

#include "stats/inference/hypothesis_tests/poi_profile.hpp"

namespace femtobarn::stats {

/// See compute_cls.
CLsResult compute_asymptotic_cls(PoiProfile& profile, double value);

/// See compute_upper_limit.
UpperLimit compute_asymptotic_limit(PoiProfile& profile, double level,
                                    const ProgressCallback& progress = {});

/// See compute_significance.
Significance compute_asymptotic_significance(PoiProfile& profile,
                                             std::optional<double> alternative = {});

}  // namespace femtobarn::stats
