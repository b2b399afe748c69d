#pragma once

#include "stats/pdf/convolution_integral.hpp"

namespace femtobarn::stats {

/// Scales a convolution whose range is so far from all its features that it would underflow.
struct TailScaling {
  /// `breakpoints` are those of the convolution. Annotates `source` with the integrand's peaks.
  TailScaling(ConvolutionOperand& source, const ConvolutionOperand& kernel,
              const std::vector<Breakpoint>& breakpoints, const Extent& extent);

  Expr log_scale = 0.0;
  /// Breakpoints at the ends of the range, where the convolution falls steeply.
  std::vector<Breakpoint> end_breakpoints;
};

}  // namespace femtobarn::stats
