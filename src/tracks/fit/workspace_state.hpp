#pragma once

#include <atomic>
#include <memory>

#include "core/fork_safe_mutex.hpp"
#include "core/workspace_pool.hpp"
#include "femtobarn/tracks/fit.hpp"

namespace femtobarn::tracks {

namespace gpu {
struct Scratch;
}  // namespace gpu

struct Workspace::State {
  std::shared_ptr<gpu::Scratch> scratch;  ///< created by the first fit on a GPU
  ForkSafeMutex mutex{[this] { reconstruct_object(scratch); }};  ///< guards `scratch`

  WorkspacePool finding_pool;                  ///< the scratch memory of find_tracks
  std::atomic<std::size_t> finding_bytes = 0;  ///< that `finding_pool` holds
};

}  // namespace femtobarn::tracks
