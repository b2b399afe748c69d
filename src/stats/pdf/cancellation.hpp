#pragma once

#include "stats/pdf/convolution_integral.hpp"

namespace femtobarn::stats {

/// Guards a convolution against a denominator whose terms cancel at a narrow peak, as those of
/// x^2 - 2 m x + m^2 + width^2 do, so that rounding errors replace the peak's width. Throws if that
/// happens at the parameters' initial values, and makes `operand.value` NaN at other values where
/// it does. `density` is `operand.value` without the cuts at the ends of the support.
void guard_against_cancellation(ConvolutionOperand& operand, const Expr& density);

}  // namespace femtobarn::stats
