#pragma once

/// @file
/// The progress of long calls, which the check of an InterruptScope can read and display.

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace femtobarn {

/// What a ProgressTask counts.
enum class ProgressUnit : std::uint8_t {
  evaluation,  ///< Evaluations of a likelihood.
  data_set,    ///< Fitted toys or data sets. A toy counts once, however many fits it has.
  step,        ///< Points of a scan or a contour, starts of a search, or refits.
};

/// Counts the completed work of a long call during its lifetime. Only the outermost task of a
/// thread counts, so the fits within a limit are not reported separately. The library's worker
/// threads count towards the task of their caller.
class ProgressTask {
 public:
  /// @param description A string literal that names the work, such as "Toys".
  /// @param unit What is counted.
  /// @param total The expected final count, or 0 if it is unknown.
  ProgressTask(const char* description, ProgressUnit unit, std::size_t total = 0);
  ProgressTask(const ProgressTask&) = delete;
  ProgressTask& operator=(const ProgressTask&) = delete;
  ~ProgressTask();

  /// @return The outermost task of this thread, or null.
  static ProgressTask* get_current();

  /// Makes a worker thread count towards its caller's task.
  /// @param task The caller's task, or null when the worker has finished.
  static void set_current(ProgressTask* task);

  /// Adds to the count of the current task if that counts `unit`. Takes a few nanoseconds.
  /// @param unit What has been completed.
  /// @param count The number of completed items.
  static void advance(ProgressUnit unit, std::size_t count = 1);

  /// Adds one item to the count of this task. Any thread may call it.
  void advance_own() { completed_.fetch_add(1, std::memory_order_relaxed); }

  /// @return The count so far. It can exceed `total`, which may be an estimate.
  [[nodiscard]] std::size_t get_completed() const { return completed_; }

  const char* const description;  ///< Names the work.
  const ProgressUnit unit;        ///< What is counted.
  const std::size_t total;        ///< The expected final count, or 0 if it is unknown.
  /// The state of a display, such as a progress bar, which is destroyed with the task.
  std::shared_ptr<void> display;

 private:
  std::atomic<std::size_t> completed_ = 0;
};

}  // namespace femtobarn
