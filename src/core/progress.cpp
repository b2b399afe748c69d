#include "femtobarn/core/progress.hpp"

namespace femtobarn {
namespace {

thread_local ProgressTask* outermost_task = nullptr;

}  // namespace

ProgressTask::ProgressTask(const char* description, ProgressUnit unit, std::size_t total)
    : description(description), unit(unit), total(total) {
  if (outermost_task == nullptr) outermost_task = this;
}

ProgressTask::~ProgressTask() {
  if (outermost_task == this) outermost_task = nullptr;
}

ProgressTask* ProgressTask::get_current() { return outermost_task; }

void ProgressTask::set_current(ProgressTask* task) { outermost_task = task; }

void ProgressTask::advance(ProgressUnit unit, std::size_t count) {
  ProgressTask* const task = outermost_task;
  if (task != nullptr && task->unit == unit)
    task->completed_.fetch_add(count, std::memory_order_relaxed);
}

}  // namespace femtobarn
