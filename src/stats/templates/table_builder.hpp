#pragma once

#include "stats/templates/compiled_templates.hpp"

namespace femtobarn::stats {

/// Sets the `parameters`, `arguments`, `kinks` and `storage` of a model whose other members are
/// resolved. Throws unless it uses all `given_parameters`.
void build_tables(CompiledTemplates& model, const std::vector<Parameter>& given_parameters);

}  // namespace femtobarn::stats
