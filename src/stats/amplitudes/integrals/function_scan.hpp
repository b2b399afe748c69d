#pragma once

// Locates the level crossings and the peaks of a function of one variable.

#include <functional>
#include <span>
#include <vector>

#include "femtobarn/graph/columns.hpp"

namespace femtobarn::amplitudes {

using ScannedFunction = std::function<double(double)>;

/// A maximum of exp(-f), near which f rises by 1 over the distance `width`.
struct ScanPeak {
  double position;
  double width;
};

/// Returns ascending points just inside `range`, which are closer together near its ends.
std::vector<double> make_scan_grid(graph::Interval range);

/// Returns the points within `grid` at which `function` crosses one of the ascending `levels`.
std::vector<double> find_crossings(const ScannedFunction& function, std::span<const double> grid,
                                   std::span<const double> levels);

/// Returns the smooth local minima of `function` within `grid`.
std::vector<ScanPeak> find_scan_peaks(const ScannedFunction& function,
                                      std::span<const double> grid);

}  // namespace femtobarn::amplitudes
