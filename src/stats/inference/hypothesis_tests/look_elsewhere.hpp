#pragma once

#include "femtobarn/stats/hypothesis_tests.hpp"

namespace femtobarn::stats {

/// Adds a note to `significance` if a free parameter of `result`, such as the position of a peak,
/// has no effect without signal. A significance from toys is marked as not valid if that
/// parameter's range has room for several minima, of which a toy's fit finds only one.
void check_signal_parameters(const Result& result, Significance& significance);

}  // namespace femtobarn::stats
