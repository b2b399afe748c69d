#pragma once

#include "stats.hpp"

namespace femtobarn::python {

/// A ToyRunner as an opaque Python object. It may be called without the GIL.
struct ToyRunnerHandle {
  stats::ToyRunner run;
};

}  // namespace femtobarn::python
