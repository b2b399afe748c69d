#pragma once

#include "femtobarn/stats/template_model.hpp"

namespace femtobarn::stats {

/// Gives each modifier of validated `channels` its parameters, and returns the complete constraint
/// term of each constrained parameter.
std::vector<ConstraintTerm> resolve_parameters(std::vector<TemplateChannel>& channels,
                                               const TemplateModelOptions& options);

}  // namespace femtobarn::stats
