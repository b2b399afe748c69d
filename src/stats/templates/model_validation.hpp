#pragma once

#include "femtobarn/stats/template_model.hpp"

namespace femtobarn::stats {

/// Adds the implied StatErrors, fills in the modifiers' default names and errors, and throws unless
/// all names, sizes and numbers are valid.
void complete_and_validate_channels(std::vector<TemplateChannel>& channels);

}  // namespace femtobarn::stats
