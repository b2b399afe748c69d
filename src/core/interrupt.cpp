#include "femtobarn/core/interrupt.hpp"

#include <ctime>
#include <utility>

namespace femtobarn {
namespace {

constexpr std::chrono::milliseconds poll_interval{50};

thread_local InterruptScope* innermost_scope = nullptr;

/// The coarse clock is several times quicker to read than std::chrono's.
std::chrono::nanoseconds get_coarse_time() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

InterruptScope::InterruptScope(std::function<void()> check)
    : check_(std::move(check)),
      due_(get_coarse_time() + poll_interval),
      outer_(std::exchange(innermost_scope, this)) {}

InterruptScope::~InterruptScope() { innermost_scope = outer_; }

void InterruptScope::poll() {
  InterruptScope* const scope = innermost_scope;
  if (scope == nullptr || get_coarse_time() < scope->due_) return;
  scope->due_ = get_coarse_time() + poll_interval;
  scope->check_();
}

}  // namespace femtobarn
