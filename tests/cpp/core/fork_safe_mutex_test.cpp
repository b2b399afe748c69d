#include "core/fork_safe_mutex.hpp"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <latch>
#include <mutex>
#include <thread>
#include <vector>

namespace femtobarn {
namespace {

/// Returns the exit status of a forked child that runs `body`, or -1 if it hangs or crashes.
template <class Body>
int run_in_child(const Body& body) {
  const pid_t child = fork();
  if (child == 0) {
    constexpr unsigned timeout_seconds = 30;
    alarm(timeout_seconds);
    _exit(body());
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

TEST(ForkSafeMutex, ExcludesOtherThreads) {
  ForkSafeMutex mutex;
  int count = 0;
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 500; ++i) {
        const std::scoped_lock lock(mutex);
        const int previous = count;
        if (i % 50 == 0) std::this_thread::yield();
        count = previous + 1;
      }
    });
  }
  threads.clear();
  EXPECT_EQ(count, 2000);
}

TEST(ForkSafeMutex, ChildRecoversOnceFromLostHolder) {
  int recovery_count = 0;
  ForkSafeMutex mutex([&] { ++recovery_count; });
  const auto lock_twice = [&] {
    for (int i = 0; i < 2; ++i) const std::scoped_lock lock(mutex);
    return recovery_count;
  };
  EXPECT_EQ(run_in_child(lock_twice), 0);

  std::latch locked(1);
  std::latch forked(1);
  std::thread holder([&] {
    const std::scoped_lock lock(mutex);
    locked.count_down();
    forked.wait();
  });
  locked.wait();
  EXPECT_EQ(run_in_child(lock_twice), 1);
  EXPECT_EQ(run_in_child([&] { return run_in_child(lock_twice); }), 1);
  forked.count_down();
  holder.join();
  EXPECT_EQ(lock_twice(), 0);
}

TEST(ForkSafeMutex, ForkingThreadKeepsItsLock) {
  int value = 0;
  ForkSafeMutex mutex([&] { value = 100; });
  const std::scoped_lock lock(mutex);
  const int status = run_in_child([&] {
    std::thread waiter([&] {
      const std::scoped_lock inner_lock(mutex);
      value *= 2;
    });
    std::this_thread::yield();
    value += 3;
    mutex.unlock();
    waiter.join();
    return value;
  });
  EXPECT_EQ(status, 6);
}

}  // namespace
}  // namespace femtobarn
