#include "core/threads.hpp"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <exception>
#include <mutex>
#include <optional>
#include <thread>

#include "core/error_message.hpp"
#include "femtobarn/core/device.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "femtobarn/core/progress.hpp"

namespace femtobarn {
namespace {

/// Waits until `finished_count` reaches `worker_count`. Unlike OpenMP's barrier, this lets the
/// caller be interrupted.
void wait_for_workers(const std::atomic<int>& finished_count, int worker_count) {
  using namespace std::chrono_literals;
  using Clock = std::chrono::steady_clock;
  for (const auto start = Clock::now(); finished_count < worker_count;) {
    if (const auto elapsed = Clock::now() - start; elapsed > 2ms) {
      InterruptScope::poll();
      std::this_thread::sleep_for(std::min<Clock::duration>(elapsed / 64, 10ms));
    } else if (elapsed > 50us) {
      std::this_thread::yield();
    }
  }
}

}  // namespace

int thread_count() { return omp_get_max_threads(); }

void set_thread_count(int count) {
  constexpr int max_thread_count = 4096;
  if (count < 1 || count > max_thread_count)
    throw_error("the thread count is ", count, "; it must be from 1 to ", max_thread_count);
  omp_set_num_threads(count);
}

void parallel_for(std::size_t task_count, const std::function<void(std::size_t, int)>& body) {
  if (task_count <= 1 || thread_count() == 1 || omp_in_parallel() != 0) {
    for (std::size_t task = 0; task < task_count; ++task) {
      InterruptScope::poll();
      body(task, 0);
    }
    return;
  }
  // libgomp's pool does not survive a fork: the child would wait for nonexistent threads.
  static std::once_flag registration;
  std::call_once(registration, [] {
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
  });

  std::atomic<std::size_t> next_task = 0;
  std::atomic_flag has_failed;
  std::atomic<int> finished_count = 0;
  std::exception_ptr error;
  ProgressTask* const progress = ProgressTask::get_current();
#pragma omp parallel
  {
    const int worker = omp_get_thread_num();
    if (worker != 0) ProgressTask::set_current(progress);
    try {
      std::optional<InterruptScope> cancellation_scope;
      if (worker != 0) {
        cancellation_scope.emplace([&] {
          if (has_failed.test()) throw Error("another task has failed");
        });
      }
      for (std::size_t task = next_task++; task < task_count; task = next_task++) {
        InterruptScope::poll();
        body(task, worker);
      }
      if (worker == 0) wait_for_workers(finished_count, omp_get_num_threads() - 1);
    } catch (...) {
      next_task = task_count;
      if (!has_failed.test_and_set()) error = std::current_exception();
    }
    if (worker != 0) ProgressTask::set_current(nullptr);
    ++finished_count;
  }
  if (error) std::rethrow_exception(error);
}

void prefault_pages(void* memory, std::size_t bytes) {
  constexpr std::size_t huge_page_bytes = std::size_t{2} << 20;
  parallel_for(count_chunks(bytes, huge_page_bytes), [&](std::size_t page, int) {
    static_cast<char*>(memory)[page * huge_page_bytes] = 0;
  });
}

void parallel_copy(void* to, const void* from, std::size_t bytes) {
  constexpr std::size_t chunk_bytes = std::size_t{256} << 10;
  parallel_for(count_chunks(bytes, chunk_bytes), [&](std::size_t task, int) {
    const std::size_t offset = task * chunk_bytes;
    std::memcpy(static_cast<char*>(to) + offset, static_cast<const char*>(from) + offset,
                std::min(chunk_bytes, bytes - offset));
  });
}

}  // namespace femtobarn
