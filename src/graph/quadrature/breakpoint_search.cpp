#include "graph/quadrature/breakpoint_search.hpp"

#include "graph/quadrature/breakpoint_finder.hpp"

namespace femtobarn::graph {

std::vector<BreakpointValue> search_breakpoints(
    SearchKind kind, const SampledFunction& function, double lower, double upper,
    std::span<const BreakpointValue> known_breakpoints) {
  Workspace workspace;
  return BreakpointFinder(kind, function, lower, upper, workspace).find_all(known_breakpoints);
}

}  // namespace femtobarn::graph
