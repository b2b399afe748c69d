#include "graph/quadrature/partition.hpp"

namespace femtobarn::graph {

PanelGrowth::PanelGrowth(double step) : cosh(std::cosh(step)), sinh(std::sinh(step)) {}

std::vector<double> PanelPartitioner::operator()(double lower, double upper,
                                                 std::span<const BreakpointValue> breakpoints,
                                                 PanelGrowth growth, int min_panels) {
  std::vector<double> edges{lower};
  list_panels(lower, upper, breakpoints, growth, min_panels,
              [&](double, double end) { edges.push_back(end); });
  return edges;
}

}  // namespace femtobarn::graph
