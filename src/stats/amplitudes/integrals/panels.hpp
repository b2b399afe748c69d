#pragma once

// The panels of an adaptive Gauss rule along one axis. Each panel has its own order, and its own
// change of variable, which absorbs the nearest peak or square-root singularity.

#include <array>
#include <cstdint>
#include <vector>

#include "femtobarn/graph/columns.hpp"
#include "graph/quadrature/rules.hpp"
#include "stats/amplitudes/integrals/monitor_kernel.hpp"

namespace femtobarn::amplitudes {

/// A pair of poles at `position` +- i `width`, or a square-root branch point if `width` is 0.
struct Singularity {
  double position;
  double width = 0;
  bool is_suspected = false;  ///< It is used only for panels that have been bisected.
};

class Panel;

/// What is known about a function on an interval. Edges and singularities may lie outside it.
struct PanelAxis {
  /// Returns the initial panels, in ascending order.
  [[nodiscard]] std::vector<Panel> make_panels() const;

  graph::Interval range;
  std::vector<double> edges{};
  std::vector<Singularity> singularities{};
};

/// The integrals of the functions by which a rule is judged.
using MonitorSums = std::array<double, monitor_count>;

class Panel {
 public:
  enum class Action : std::uint8_t {
    accept,
    evaluate_fine,  ///< The orders have risen, and the former fine rule is now the coarse one.
    evaluate_both,  ///< The orders have risen.
    bisect,
  };

  Panel(const PanelAxis& axis, graph::Interval limits, int depth);

  /// Appends the nodes and the weights of the rule of `order`.
  void append_nodes(int order, std::vector<graph::GaussPoint>& nodes) const;

  /// Decides from the sums of the two rules whether the coarse one is within `tolerance`.
  Action assess(const MonitorSums& coarse, const MonitorSums& fine, double tolerance);

  /// Returns the two halves. Throws if the panel is too short to be divided.
  [[nodiscard]] std::array<Panel, 2> bisect(const PanelAxis& axis) const;

  /// After Action::accept: the lowest order that is predicted to meet the tolerance with a margin.
  [[nodiscard]] int get_sufficient_order() const { return sufficient_order_; }

  void set_coarse_order(int order) { order_ = order; }
  [[nodiscard]] int get_pilot_order() const { return order_ / 4 + 1; }
  [[nodiscard]] int get_coarse_order() const { return order_; }
  [[nodiscard]] int get_fine_order() const { return order_ + 1 + order_ / 5; }

 private:
  enum class Map : std::uint8_t { linear, sinh, square };

  /// Returns the position for the mapped variable `t`, and its derivative.
  [[nodiscard]] graph::GaussPoint map_variable(double t) const;

  graph::Interval limits_;
  graph::Interval mapped_limits_;
  Map map_ = Map::linear;
  double origin_ = 0;
  double scale_ = 1;
  int order_ = 0;
  int sufficient_order_ = 0;
  int depth_;
};

/// Returns the mean magnitude of `sums`.
double get_magnitude(const MonitorSums& sums);

/// Returns the greatest difference between `a` and `b`.
double get_difference(const MonitorSums& a, const MonitorSums& b);

inline void add_scaled_sums(double factor, const MonitorSums& sums, MonitorSums& total) {
  for (std::size_t k = 0; k < sums.size(); ++k) total[k] += factor * sums[k];
}

}  // namespace femtobarn::amplitudes
