#pragma once

#include "femtobarn/graph/expression.hpp"

namespace femtobarn::stats {

// Models are written in the graph compiler's expressions, so `Parameter`, `Observable`, `Expr` and
// their functions are part of this namespace too.
using namespace graph;

}  // namespace femtobarn::stats
