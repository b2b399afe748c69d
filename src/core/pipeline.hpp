#pragma once

// The schedule of a double-buffered pipeline, which overlaps the host's work on one chunk with a
// GPU's work on another. The buffers are in core/cuda/pipeline.hpp.

#include <cstddef>
#include <functional>

namespace femtobarn {

inline constexpr int slots_per_worker = 2;

/// Processes chunk number `chunk` in buffer number `slot`.
using PipelineStage = std::function<void(std::size_t chunk, int slot)>;

/// Calls `start` and later `finish` for each chunk in [0, chunk_count), with the same slot and on
/// the same thread. `start` queues a chunk's asynchronous work, and `finish` waits for it.
///
/// Worker w owns the slots 2w and 2w + 1. It starts a chunk in one before it finishes the chunk in
/// the other. A single worker runs on the calling thread and takes the chunks in order. If a stage
/// throws, or the caller is interrupted, chunks that were started may remain unfinished.
void run_pipeline(std::size_t chunk_count, int worker_count, const PipelineStage& start,
                  const PipelineStage& finish);

}  // namespace femtobarn
