#include "core/pipeline.hpp"

#include <atomic>
#include <optional>
#include <utility>

#include "core/threads.hpp"
#include "femtobarn/core/interrupt.hpp"

namespace femtobarn {

void run_pipeline(std::size_t chunk_count, int worker_count, const PipelineStage& start,
                  const PipelineStage& finish) {
  std::atomic<std::size_t> next_chunk = 0;
  parallel_for(worker_count, [&](std::size_t worker, int) {
    int free_slot = slots_per_worker * static_cast<int>(worker);
    int pending_slot = free_slot + 1;
    std::optional<std::size_t> pending_chunk;
    for (std::size_t chunk = next_chunk++; chunk < chunk_count; chunk = next_chunk++) {
      InterruptScope::poll();
      start(chunk, free_slot);
      if (pending_chunk) finish(*pending_chunk, pending_slot);
      pending_chunk = chunk;
      std::swap(free_slot, pending_slot);
    }
    if (pending_chunk) finish(*pending_chunk, pending_slot);
  });
}

}  // namespace femtobarn
