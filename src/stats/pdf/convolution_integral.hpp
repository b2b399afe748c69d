#pragma once

// The quadrature of a convolution. Near a line (a narrow peak) of either operand, the integration
// variable is the offset from that line, since adding the line's position would lose the offset's
// digits. The quadrature points then move with the line, so derivatives with respect to its
// position act on the broader operand instead of cancelling between the line's flanks.

#include "graph/expression/analysis.hpp"
#include "stats/pdf/node.hpp"

namespace femtobarn::stats {

/// A shape or a resolution, as a function of `variable` on `support`.
struct ConvolutionOperand {
  ConvolutionOperand(Expr value, const Observable& variable, Interval support);

  Expr value;
  Observable variable;
  Interval support;
  std::vector<Breakpoint> breakpoints;
};

class ConvolutionIntegral {
 public:
  /// The convolution is a function of `source.variable`.
  ConvolutionIntegral(ConvolutionOperand source, ConvolutionOperand kernel, double tolerance);

  /// Returns the integral over m of source(m) kernel(x - m) exp(-log_scale). If `reach` is
  /// given, the kernel underflows beyond that distance from 0.
  [[nodiscard]] Expr convolve(const Expr& log_scale, const std::optional<Expr>& reach) const;

  /// Returns the integral over m of source(m) factor(m).
  [[nodiscard]] Expr integrate_source(const std::function<Expr(const Expr& m)>& factor) const;

  /// Returns the breakpoints at which a line meets an edge of the other operand, which the line
  /// hardly smooths.
  [[nodiscard]] std::vector<Breakpoint> find_sharp_features() const;

 private:
  /// Returns the sum over `centres` of the integral of make_integrand(index, offset), over those m
  /// = centres[index] + offset that are nearer to that centre than to any other.
  [[nodiscard]] Expr integrate_around(
      const std::vector<Expr>& centres,
      const std::function<Expr(std::size_t index, const Expr& offset)>& make_integrand) const;

  ConvolutionOperand source_;
  ConvolutionOperand kernel_;
  double tolerance_;
  std::vector<Expr> source_lines_;  // the positions of narrow lines
  std::vector<Expr> kernel_lines_;
};

}  // namespace femtobarn::stats
