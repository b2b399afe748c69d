#include "core/fork_safe_mutex.hpp"

#include <pthread.h>

namespace femtobarn {
namespace {

// Thread ids increase and, unlike the system's, are not reused and do not change in a fork.
std::atomic<std::uint32_t> next_thread_id = 1;

// Of the threads with ids below first_child_thread_id, only the forking thread is in this process.
std::uint32_t first_child_thread_id = 0;
std::uint32_t forking_thread_id = 0;

std::uint32_t get_thread_id() {
  thread_local const std::uint32_t id = next_thread_id++;
  return id;
}

void record_fork() {
  forking_thread_id = get_thread_id();
  first_child_thread_id = next_thread_id;
}

[[maybe_unused]] const int fork_handler_status = pthread_atfork(nullptr, nullptr, record_fork);

bool is_lost_in_fork(std::uint32_t thread_id) {
  return thread_id < first_child_thread_id && thread_id != forking_thread_id;
}

}  // namespace

void ForkSafeMutex::lock() {
  const std::uint32_t thread_id = get_thread_id();
  std::uint32_t previous_id = 0;
  while (!holder_id_.compare_exchange_strong(previous_id, thread_id)) {
    if (previous_id != 0 && !is_lost_in_fork(previous_id)) {
      holder_id_.wait(previous_id);
      previous_id = 0;
    }
  }
  if (previous_id == 0 || !recover_) return;
  try {
    recover_();
  } catch (...) {
    holder_id_ = previous_id;  // the next lock() repeats the recovery
    holder_id_.notify_all();
    throw;
  }
}

void ForkSafeMutex::unlock() noexcept {
  holder_id_ = 0;
  holder_id_.notify_all();
}

}  // namespace femtobarn
