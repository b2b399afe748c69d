#pragma once

#include <concepts>
#include <map>
#include <memory>
#include <mutex>

#include "core/fork_safe_mutex.hpp"

namespace femtobarn {

/// The base of memory that a back end retains from one call to the next.
struct PooledWorkspace {
  PooledWorkspace() = default;
  PooledWorkspace(const PooledWorkspace&) = delete;
  PooledWorkspace& operator=(const PooledWorkspace&) = delete;
  virtual ~PooledWorkspace() = default;
};

/// A thread-safe and fork-safe pool of idle workspaces, keyed by GPU index or `host`. All the
/// workspaces of one key must have the same type. A call that throws must not release its
/// workspace, so that the pool never holds one in an inconsistent state.
class WorkspacePool {
 public:
  /// Returns an idle workspace of `gpu`, or else a new one constructed from `arguments`.
  template <std::derived_from<PooledWorkspace> Workspace, class... Arguments>
  std::unique_ptr<Workspace> acquire(int gpu, const Arguments&... arguments) {
    if (const std::scoped_lock lock(mutex_); idle_workspaces_.contains(gpu)) {
      return std::unique_ptr<Workspace>(
          static_cast<Workspace*>(idle_workspaces_.extract(gpu).mapped().release()));
    }
    return std::make_unique<Workspace>(arguments...);
  }

  /// Makes `workspace` available to the next acquire() for `gpu`.
  void release(int gpu, std::unique_ptr<PooledWorkspace> workspace) {
    const std::scoped_lock lock(mutex_);
    idle_workspaces_.emplace(gpu, std::move(workspace));
  }

  /// Destroys the idle workspaces.
  void clear() {
    const std::scoped_lock lock(mutex_);
    idle_workspaces_.clear();
  }

 private:
  ForkSafeMutex mutex_{[this] { reconstruct_object(idle_workspaces_); }};
  std::multimap<int, std::unique_ptr<PooledWorkspace>> idle_workspaces_;
};

}  // namespace femtobarn
