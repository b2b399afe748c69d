#pragma once

#include "graph/expression/exponential_sum.hpp"
#include "stats/pdf/convolution_integral.hpp"

namespace femtobarn::stats {

/// Returns the convolution of `histogram`, the density of `shape`, with `gaussians` as a sum over
/// its knots. Returns nothing if `shape` is of another kind or has too many knots, or if `core`
/// lies beyond them, where the sum could underflow.
std::optional<Expr> smear_histogram(const Shape& shape, const ConvolutionOperand& histogram,
                                    std::span<const WeightedGaussian> gaussians, Interval core);

}  // namespace femtobarn::stats
