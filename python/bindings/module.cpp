#include <unistd.h>

#include <string_view>

#include "bindings.hpp"
#include "femtobarn/core/error.hpp"
#include "femtobarn/core/progress.hpp"

namespace femtobarn::python {
namespace {
constinit const Registration* registrations = nullptr;

/// Owns a `_progress.ProgressBar`, and closes it when its task ends.
struct ProgressDisplay {
  explicit ProgressDisplay(const ProgressTask& task) {
    const char* const unit = task.unit == ProgressUnit::evaluation ? "evaluations"
                             : task.unit == ProgressUnit::data_set ? "data sets"
                                                                   : "";
    bar = nb::module_::import_("femtobarn._progress")
              .attr("ProgressBar")(task.description, unit, task.total);
  }
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;
  ~ProgressDisplay() {
    const nb::gil_scoped_acquire gil;
    if (!nb::steal(PyObject_CallMethod(bar.ptr(), "close", nullptr)).is_valid())
      PyErr_WriteUnraisable(bar.ptr());
    bar.reset();
  }

  nb::object bar;
};

/// Runs Python's signal handlers, and updates the progress bar.
void poll_interpreter() {
  if (gettid() != getpid()) return;  // Python runs the handlers on the main thread alone
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
  if (ProgressTask* const task = ProgressTask::get_current()) {
    if (!task->display) task->display = std::make_shared<ProgressDisplay>(*task);
    static_cast<ProgressDisplay*>(task->display.get())->bar.attr("update")(task->get_completed());
  }
}

}  // namespace

GilRelease::GilRelease() : signals_(poll_interpreter) {}

Registration::Registration(const char* submodule, Bind bind) noexcept
    : submodule(submodule), bind(bind), next(std::exchange(registrations, this)) {}

}  // namespace femtobarn::python

NB_MODULE(_native, module) {
  using namespace femtobarn;
  nb::set_leak_warnings(false);  // a model in a global that outlives the interpreter is no leak
  const nb::exception<Error> error(module, "Error");
  const nb::exception<DeviceError> device_error(module, "DeviceError", error);
  const nb::exception<ArgumentError> argument_error(
      module, "ArgumentError", nb::make_tuple(error, nb::handle(PyExc_ValueError)));
  // A class must be bound before a derived class or a default argument uses it.
  for (const std::string_view layer : {"core", "graph", "stats", "tracks", "calo", "sim"}) {
    for (const auto* entry = python::registrations; entry != nullptr; entry = entry->next) {
      if (entry->submodule != layer) continue;
      nb::module_ submodule = module.def_submodule(entry->submodule);
      entry->bind(submodule);
    }
  }
}
