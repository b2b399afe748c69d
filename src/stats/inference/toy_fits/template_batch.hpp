#pragma once

#include "stats/inference/toy_fits/toy_plan.hpp"

namespace femtobarn::stats {

/// Whether the likelihood is one HistFactory model that fit_template_batch can fit.
bool is_template_batch(const LikelihoodState& state);

/// Draws and fits the toys of `plan` by the method of template_toy.hpp, and marks the fits that
/// succeed as valid. Returns the device that it has used.
Device fit_template_batch(const ToyPlan& plan, const Device& requested,
                          std::vector<FitColumns>& results);

}  // namespace femtobarn::stats
