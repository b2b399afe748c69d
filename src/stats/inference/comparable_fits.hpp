#pragma once

#include "femtobarn/stats/envelope.hpp"

namespace femtobarn::stats {

/// Throws ArgumentError unless each difference of the NLLs of `alternatives` is the logarithm of a
/// likelihood ratio, and unless they blind the same parameters. Loaded results are skipped.
void validate_comparable_fits(std::span<const EnvelopeAlternative> alternatives);

}  // namespace femtobarn::stats
