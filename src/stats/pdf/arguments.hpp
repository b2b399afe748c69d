#pragma once

// Rewriting of the arguments of shapes.

#include <map>
#include <string>

#include "femtobarn/stats/shape.hpp"

namespace femtobarn::stats {

/// Applies replace_variables() to the expressions in `value`, including those in the fields of
/// records. Shapes and arguments of the type Observable stay as they are.
void replace_in_argument(ArgumentValue& value, const std::map<std::string, Expr>& replacements);

/// Returns `record` with replace_in_argument() applied to each field.
Record replace_in_record(const Record& record, const std::map<std::string, Expr>& replacements);

}  // namespace femtobarn::stats
