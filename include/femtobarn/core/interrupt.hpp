#pragma once

#include <chrono>
#include <functional>

namespace femtobarn {

/// Lets a program interrupt long calls. During the scope's lifetime, the library's calls from this
/// thread run `check` on this thread about every 50 ms. An exception from `check` propagates out of
/// the call, whose objects stay usable.
class InterruptScope {
 public:
  /// @param check Throws to interrupt the current call.
  explicit InterruptScope(std::function<void()> check);
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

  /// Runs this thread's check if one is due. Otherwise the call takes a few nanoseconds.
  static void poll();

 private:
  std::function<void()> check_;
  std::chrono::nanoseconds due_;
  InterruptScope* outer_;
};

}  // namespace femtobarn
