#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

namespace femtobarn {

/// A non-recursive mutex that a forked child can lock even if another thread of the parent held it.
///
/// As with a POSIX robust mutex, the child takes over the lock and repairs the guarded data. fork()
/// does not wait for the holder, which could deadlock: the holder may need Python's interpreter
/// lock, which the forking thread has.
class ForkSafeMutex {
 public:
  /// `recover` runs inside lock(), if the previous holder was lost in a fork. It must make the
  /// guarded data consistent, whichever statement that thread had reached. Data that are published
  /// by a single store need none.
  explicit ForkSafeMutex(std::function<void()> recover = {}) : recover_(std::move(recover)) {}

  void lock();
  void unlock() noexcept;

 private:
  std::atomic<std::uint32_t> holder_id_ = 0;  ///< 0 while unlocked
  std::function<void()> recover_;
};

/// For recovery functions: constructs `object` again from `arguments`. The destructor of the
/// half-modified object is not run, so its memory is leaked.
template <class T, class... Arguments>
void reconstruct_object(T& object, Arguments&&... arguments) {
  std::construct_at(std::addressof(object), std::forward<Arguments>(arguments)...);
}

}  // namespace femtobarn
