#pragma once

// The line shapes of the amplitude-serialization format, which do not depend on the decay of the
// wave that uses them.

#include "stats/amplitudes/lines/line.hpp"

namespace femtobarn::amplitudes {

/// Builds a MultichannelBreitWigner or a ChannelBreitWigner.
Line build_channel_line(const Record& shape, const LineContext& context);

/// Builds a function of a file. It has a `name`, and either a `line` for build_channel_line() or a
/// `formula`, which is text in the complex variable s.
Line build_serialized_function(const Record& shape, const LineContext& context);

}  // namespace femtobarn::amplitudes
