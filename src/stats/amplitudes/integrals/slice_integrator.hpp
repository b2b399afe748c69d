#pragma once

// The inner integrals of the Dalitz quadrature: an adaptive rule along each of several slices.

#include <atomic>
#include <map>

#include "stats/amplitudes/integrals/overlap_monitor.hpp"
#include "stats/amplitudes/integrals/slicing.hpp"

namespace femtobarn::amplitudes {

/// A part of the plot, integrated by a coarse rule and by a fine one.
struct RulePair {
  void add_part(const RulePair& part);

  WeightedPoints coarse_points{{{}, {}}, {}};  ///< The columns are s12 and s13.
  WeightedPoints fine_points{{{}, {}}, {}};
  MonitorSums coarse_sums{};
  MonitorSums fine_sums{};
};

/// By squared mass of a finished slice: the order that each of its initial panels has needed, or 0.
using OrderHistory = std::map<double, std::vector<int>>;

/// Returns the error that a panel may have. It is `tolerance` times the sum of the panel's own
/// integral `sums` and its share of a `total` over `panel_count` panels.
inline double get_panel_tolerance(double tolerance, const MonitorSums& sums, double total,
                                  std::size_t panel_count) {
  return tolerance *
         (get_magnitude(sums) + total / std::max(10.0, static_cast<double>(panel_count)));
}

/// Several threads may call the methods at once. A slice is given by its squared mass and its
/// weight in the outer rule.
class SliceIntegrator {
 public:
  SliceIntegrator(const DalitzGeometry& geometry, const Slicing& slicing)
      : geometry_(geometry), slicing_(slicing) {}

  /// Appends the points of a rule of low orders on `slice`.
  void append_pilot_points(GaussPoint slice, WeightedPoints& points);

  /// Integrates `slices`. Their orders start from the nearest slice in `history`, and are added to
  /// it.
  RulePair integrate(std::span<const GaussPoint> slices, OverlapMonitor::Worker& worker,
                     OrderHistory& history);

  double tolerance = 0;           ///< See get_panel_tolerance().
  double total = 1;               ///< The expected integral of a monitor over the plot.
  bool keeps_fine_points = true;  ///< Whether RulePair::fine_points are listed.
  std::atomic<bool> has_bisected = false;

 private:
  /// The points of one rule on a panel, and their sums.
  struct Estimate {
    std::size_t first = 0;
    std::size_t end = 0;  ///< 0 until the points have been listed
    MonitorSums sums{};
  };

  struct InnerPanel {
    std::size_t slice;
    int initial_index;  ///< among the slice's initial panels, or -1 for a part of one
    Panel panel;
    Estimate coarse{};
    Estimate fine{};
  };

  /// Throws if the evaluations of all calls exceed their limit.
  void count_evaluations(std::size_t count);
  void append_slice_points(GaussPoint slice, std::span<const GaussPoint> nodes,
                           WeightedPoints& points) const;
  /// Throws unless the integrand can be undefined at the point merely by rounding at the boundary.
  void check_undefined_point(double s12, double s13) const;
  /// Lists the missing points of `panels`, appends them to `points`, and sums the monitors on them.
  void evaluate_panels(std::span<InnerPanel> panels, std::span<const GaussPoint> slices,
                       OverlapMonitor::Worker& worker, WeightedPoints& points);

  const DalitzGeometry& geometry_;
  const Slicing& slicing_;
  std::atomic<std::size_t> evaluation_count_ = 0;
};

}  // namespace femtobarn::amplitudes
