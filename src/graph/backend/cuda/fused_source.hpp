#pragma once

#include <string>

#include "graph/ir/plan.hpp"

namespace femtobarn::graph::cuda {

/// Returns the source of a kernel that takes RowsArguments, and runs `program` and the matrix
/// products of `reductions` on all rows. Its results are arranged as FusedLayout describes.
std::string generate_fused_source(const Plan& plan, const Program& program,
                                  const ArrayReductions& reductions);

}  // namespace femtobarn::graph::cuda
