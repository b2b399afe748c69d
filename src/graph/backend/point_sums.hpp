#pragma once

// The evaluation of overlap matrices, and point sets as samples.

#include <span>

#include "graph/backend/executor.hpp"
#include "graph/ir/overlap_inputs.hpp"

namespace femtobarn::graph {

/// Returns the rows of `points` on `gpu` or on the host. They are valid as long as `points` is.
Sample load_point_sample(const PointSet& points, int gpu);

/// Writes the elements of `matrices` to `inputs`, for the values of their parameters in `inputs`.
/// A matrix that its point set has not cached is computed on `gpu` or on the host.
void update_overlap_inputs(std::span<const OverlapInputs> matrices, std::span<double> inputs,
                           InstructionSet instruction_set, int gpu = host);

}  // namespace femtobarn::graph
