#pragma once

// The kinds of points at which a quadrature splits its interval, and of the searches for them.

#include <cstdint>

namespace femtobarn::graph {

enum class BreakpointKind : std::uint8_t {
  peak,      ///< The function varies over the given scale.
  vague,     ///< The function may vary over any scale down to the given one.
  edge,      ///< The function or its first derivative is discontinuous.
  join,      ///< A higher derivative is discontinuous.
  branch,    ///< A possible discontinuity or square-root singularity, whose position has no
             ///< derivative.
  exponent,  ///< In annotations only: the function peaks at each maximum of the annotated argument.
};

/// Whether a quadrature panel must end exactly at a breakpoint of this kind.
constexpr bool is_sharp(BreakpointKind kind) {
  return kind == BreakpointKind::edge || kind == BreakpointKind::join ||
         kind == BreakpointKind::branch;
}

/// The points that a numerical breakpoint search locates in a function.
enum class SearchKind : std::uint8_t {
  zeros,    ///< Sign changes and the ends of the domain, in ascending order.
  extrema,  ///< Local minima and maxima, in ascending order.
  maxima,   ///< Peaks of the function's exponential, including those at a limit, highest first.
};

}  // namespace femtobarn::graph
