#pragma once

#include <cstddef>

namespace femtobarn::graph::cuda {

/// Starts a kernel on the calling thread's stream that adds up `block_count` consecutive vectors of
/// `size` elements in a fixed order, and writes the result to `totals`.
void launch_block_totals(const double* block_results, unsigned block_count, std::size_t size,
                         double* totals);

}  // namespace femtobarn::graph::cuda
