#pragma once

#include <cstddef>
#include <functional>

namespace femtobarn {

/// Calls `body(task, worker)` for each task in [0, task_count), in no fixed order, and waits for
/// all. `worker` is below thread_count(), and no two calls that run at once share one, so it can
/// index scratch memory. If a call throws, the remaining tasks are skipped and the exception is
/// rethrown. The calling thread polls its InterruptScope before each of its tasks and while it
/// waits for the others, whose own polls throw once any task has.
void parallel_for(std::size_t task_count, const std::function<void(std::size_t, int)>& body);

/// Copies like memcpy, on several threads if `bytes` is large.
void parallel_copy(void* to, const void* from, std::size_t bytes);

/// Writes a byte of each huge page of memory that is about to be filled, each from one thread.
/// Threads that fill the memory concurrently would otherwise wait for the same pages.
void prefault_pages(void* memory, std::size_t bytes);

/// Returns the number of chunks of at most `size` items that hold `count` items.
constexpr std::size_t count_chunks(std::size_t count, std::size_t size) {
  return (count + size - 1) / size;
}

}  // namespace femtobarn
