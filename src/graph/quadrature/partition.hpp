#pragma once

// The initial division of an interval into panels, from the known breakpoints of a function. NVRTC
// compiles this file too.

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "graph/expression/breakpoint_kind.hpp"
#include "graph/quadrature/workspace.hpp"

namespace femtobarn::graph {

/// A breakpoint at the current values of the parameters.
struct BreakpointValue {
  BreakpointKind breakpoint_kind;
  double position;
  double scale;
};

/// Limits a panel's width to a step in asinh((x - position) / scale), for each peak.
struct PanelGrowth {
  explicit PanelGrowth(double step);
  /// Takes the hyperbolic cosine and sine of the step.
  constexpr PanelGrowth(double cosh, double sinh) : cosh(cosh), sinh(sinh) {}

  double cosh;
  double sinh;
};

/// Divides intervals into panels, and reuses its memory between calls.
class PanelPartitioner {
 public:
#ifndef __CUDACC_RTC__
  PanelPartitioner() = default;
#endif
  explicit PanelPartitioner(Workspace& workspace)
      : boundaries_(workspace.make_list<double>()),
        peaks_(workspace.make_list<BreakpointValue>()) {}

  /// Calls add_panel(start, end), in ascending order, for panels that cover [lower, upper], meet at
  /// each sharp breakpoint, and grow geometrically away from each peak. No panel is longer than
  /// (upper - lower) / `min_panels`. Breakpoints that are not finite are ignored.
  template <class AddPanel>
  void list_panels(double lower, double upper, std::span<const BreakpointValue> breakpoints,
                   PanelGrowth growth, int min_panels, const AddPanel& add_panel) {
    boundaries_.clear();
    boundaries_.push_back(upper);
    peaks_.clear();
    for (const BreakpointValue& breakpoint : breakpoints) {
      if (!is_sharp(breakpoint.breakpoint_kind)) {
        peaks_.push_back(breakpoint);
      } else if (breakpoint.position > lower && breakpoint.position < upper) {
        boundaries_.push_back(breakpoint.position);
      }
    }
    std::sort(boundaries_.begin(), boundaries_.end());

    const double max_width = (upper - lower) / min_panels * (1 + 1e-9);
    const std::span<const BreakpointValue> peaks(peaks_);
    double x = lower;
    for (const double boundary : boundaries_) {
      while (x < boundary) {
        double end = x + max_width > x && x + max_width < boundary ? x + max_width : boundary;
        for (const BreakpointValue& peak : peaks) {
          if (const double limit = get_panel_limit(x, peak, growth); limit > x && limit < end)
            end = limit;
        }
        add_panel(x, end);
        x = end;
      }
    }
  }

  /// Returns the edges of the panels of list_panels(), on the host.
  std::vector<double> operator()(double lower, double upper,
                                 std::span<const BreakpointValue> breakpoints, PanelGrowth growth,
                                 int min_panels);

 private:
  /// Returns the upper limit that the peak `breakpoint` sets for a panel that starts at `x`.
  static double get_panel_limit(double x, const BreakpointValue& breakpoint, PanelGrowth growth) {
    // Beyond this many scales from a peak only power laws remain, so panels can grow faster.
    constexpr double tail_start = 40;
    constexpr double tail_growth_ratio = 30;

    const double scale = std::abs(breakpoint.scale);
    const double z = (x - breakpoint.position) * (1 / scale);  // the division does not depend on x
    const double core_width = breakpoint.breakpoint_kind == BreakpointKind::vague ? 1 : tail_start;
    double next = 0;
    if (z >= 0.99 * core_width) {
      next = z * tail_growth_ratio;
    } else if (z < -core_width * tail_growth_ratio) {
      next = z * (1 / tail_growth_ratio);
    } else if (breakpoint.breakpoint_kind == BreakpointKind::vague) {
      next = 1;
    } else {
      next = z * growth.cosh + std::sqrt(1 + z * z) * growth.sinh;
    }
    return breakpoint.position + scale * next;
  }

  ScratchList<double> boundaries_;
  ScratchList<BreakpointValue> peaks_;
};

}  // namespace femtobarn::graph
