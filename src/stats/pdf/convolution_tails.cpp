#include "stats/pdf/convolution_tails.hpp"

#include <cmath>

#include "graph/expression/exponents.hpp"
#include "stats/pdf/scaling.hpp"

namespace femtobarn::stats {

TailScaling::TailScaling(ConvolutionOperand& source, const ConvolutionOperand& kernel,
                         const std::vector<Breakpoint>& breakpoints, const Extent& extent) {
  constexpr double min_distance = 20;  // in scales of a feature
  constexpr std::size_t max_count = 64;
  if (!can_vanish(source.value) || breakpoints.empty() || breakpoints.size() > 16 * max_count)
    return;
  const Observable& x = source.variable;
  const Expr evaluation_point = make_bound_variable();
  const std::vector<Expr> exponents = find_exponents(
      source.value * substitute(kernel.value, kernel.variable, evaluation_point - x));
  if (exponents.empty() || exponents.size() * extent.intervals.size() > max_count ||
      sum_expressions(exponents).observables().size() > 1)
    return;
  std::vector<Expr> are_near;
  for (const Breakpoint& breakpoint : breakpoints) {
    for (const Interval interval : extent.intervals) {
      const Expr distance = clamp_to(breakpoint.position, interval) - breakpoint.position;
      are_near.push_back(
          smooth_less(square(distance), square(min_distance * breakpoint.scale) + 1e-300));
    }
  }
  // A NaN limit disables a search, and a NaN position disables a breakpoint.
  const Expr zero_if_far = where(sum_expressions(are_near), std::nan(""), 0.0);
  std::vector<Expr> maxima;
  for (const Interval interval : extent.intervals) {
    for (const double end : {interval.lower, interval.upper}) {
      for (const Expr& exponent : exponents) {
        const Expr at_end = substitute(exponent, evaluation_point, end);
        const Expr search = make_search(SearchKind::maxima, at_end, x,
                                        source.support.lower + zero_if_far, source.support.upper);
        const Expr position = get_search_position(search, 0);
        maxima.push_back(substitute(at_end, x, position) + zero_if_far);
        source.value = annotate_breakpoint(source.value, x, position, get_search_scale(search, 0));
      }
      const double finest_scale = 1e-6 * (interval.upper - interval.lower);
      end_breakpoints.insert(end_breakpoints.end(),
                             {{BreakpointKind::join, end + zero_if_far, 0.0},
                              {BreakpointKind::vague, end + zero_if_far, finest_scale}});
    }
  }
  log_scale = select_log_scale(maxima);
}

}  // namespace femtobarn::stats
