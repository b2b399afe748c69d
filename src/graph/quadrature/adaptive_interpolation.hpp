#pragma once

// The choice of the panels of a table, and their Chebyshev series, for the CPU's threads or a group
// of GPU threads. NVRTC compiles this file too.

#include <algorithm>
#include <limits>
#include <span>

#include "core/number.hpp"
#include "graph/quadrature/partition.hpp"
#include "graph/quadrature/rules.hpp"

namespace femtobarn::graph {

/// The maximum number of panels of a table.
inline constexpr int max_table_panels = 4096;

/// The growth of the initial panels of a table: a step of 1.
constexpr PanelGrowth get_table_growth() { return {1.5430806348152437, 1.1752011936438014}; }

struct InterpolationAccuracy {
  double tolerance;
  /// Whether the tolerance is relative to channel 0 at each point. The result then has an
  /// additional last channel, whose exponential multiplies the others. Where channel 0 is positive,
  /// that channel holds its logarithm, so far tails stay accurate and positive.
  bool relative;
  bool refine = true;  ///< whether panels are bisected until they meet the tolerance
};

struct TablePanel {
  double lower;
  double upper;
  double parent_error;
  double error;  ///< in units of the tolerance
  int depth;
  int first_series;  ///< the index of channel 0 among all series

  [[nodiscard]] double get_node(const ChebyshevRule& rule, std::size_t index) const {
    return 0.5 * (lower + upper + (upper - lower) * rule.nodes[index]);
  }
};

/// The state of one interpolation, which the threads of a group share.
class AdaptiveInterpolation {
 public:
  /// The function has `channel_count` channels. `rule` must outlive this object.
  AdaptiveInterpolation(const ChebyshevRule& rule, int channel_count,
                        InterpolationAccuracy accuracy, Workspace& workspace)
      : rule_(&rule),
        workspace_(&workspace),
        series_count_(channel_count + (accuracy.relative ? 1 : 0)),
        accuracy_(accuracy),
        panels_(workspace.make_list<TablePanel>()),
        series_(workspace.make_list<PanelValues>()) {}

  /// Adds an initial panel. Only the leader of the group may call this function.
  void add_panel(double lower, double upper) {
    panels_.push_back({lower, upper, std::numeric_limits<double>::infinity(), 0, 0, 0});
  }

  /// Bisects the panels until the channels meet their tolerances. All threads of `group` call this
  /// function, and it calls sample_panels(span) in all of them, which must write the function's
  /// values to get_series() and then synchronise the group.
  template <class Group, class SamplePanels>
  FEMTOBARN_HOST_DEVICE void select_panels(const Group& group, const SamplePanels& sample_panels) {
    if (group.is_leader()) allocate_series();
    group.sync();
    while (first_pending_ < panels_.size()) {
      const std::span<TablePanel> pending(panels_.data() + first_pending_,
                                          panels_.size() - first_pending_);
      sample_panels(pending);
      group.for_each(pending.size(), [&](std::size_t k) { estimate_error(pending[k]); });
      group.sync();
      if (group.is_leader()) bisect_inaccurate_panels();
      group.sync();
    }
  }

  /// The panels in ascending order. Empty if they would be more than max_table_panels.
  [[nodiscard]] std::span<const TablePanel> get_panels() const { return panels_; }
  /// Returns the number of channels of the result.
  [[nodiscard]] int get_series_count() const { return series_count_; }
  /// Returns the values of `channel` at the nodes of `panel`.
  PanelValues& get_series(const TablePanel& panel, int channel) {
    return series_[panel.first_series + channel];
  }

  /// Returns the coefficients of the powers of `channel` in `panel`. The conversion goes through
  /// the Chebyshev series, whose high terms are tiny, and so loses no digits.
  [[nodiscard]] PanelValues compute_powers(const TablePanel& panel, int channel) const {
    const PanelValues& values = series_[panel.first_series + channel];
    PanelValues powers{};
#ifndef __CUDACC_RTC__
#pragma GCC unroll 16
#endif
    for (int k = 0; k < panel_points; ++k) {
      const double coefficient = compute_coefficient(values, k);
      for (int power = k % 2; power <= k; power += 2)
        powers[power] += coefficient * rule_->to_powers[k][power];
    }
    return powers;
  }

 private:
  struct ValueRange {
    explicit ValueRange(const PanelValues& values) : min(values[0]), max(values[0]) {
      for (int i = 1; i < panel_points; ++i) {
        min = math::min(min, values[i]);
        max = math::max(max, values[i]);
      }
    }

    [[nodiscard]] double get_max_magnitude() const { return math::max(max, -min); }

    double min;
    double max;
  };

  /// Returns the coefficient of T_k. Even and odd polynomials are symmetric and antisymmetric in
  /// the nodes, which halves the work.
  [[nodiscard]] double compute_coefficient(const PanelValues& values, int k) const {
    const double sign = k % 2 == 0 ? 1 : -1;
    double sum = 0;
    for (int i = 0; i < panel_points / 2; ++i)
      sum += rule_->from_values[k][i] * (values[i] + sign * values[panel_points - 1 - i]);
    return sum;
  }

  /// Returns the truncation error of the series, minus the part that the rounding of the nodes
  /// explains, which bisection cannot reduce. `node_error` is that rounding error, as a fraction of
  /// the panel width.
  [[nodiscard]] FEMTOBARN_DEVICE_NOINLINE double estimate_truncation_error(
      const PanelValues& values, double node_error) const {
    const double error = math::abs(compute_coefficient(values, panel_points - 1)) +
                         math::abs(compute_coefficient(values, panel_points - 2));
    if (node_error < 1e-12) return error;
    const ValueRange range(values);
    return math::max(error - node_error * (range.max - range.min), 0.0);
  }

  /// Chooses between interpolating the values and their logarithm, rescales `series` accordingly,
  /// and returns the relative error.
  double rescale_series(PanelValues* series, double node_error) const {
    // The derivatives of smaller values would underflow.
    constexpr double min_magnitude = 1e-200;
    const PanelValues values = series[0];
    const ValueRange range(values);
    const double size = range.get_max_magnitude();
    series[series_count_ - 1] = {};
    if (range.min <= 1e-290 && size < min_magnitude) {
      // The interpolant would be negative in places.
      for (int channel = 0; channel < series_count_; ++channel) series[channel] = {};
      return 0;
    }
    const double absolute_error = estimate_truncation_error(values, node_error);
    if (range.min <= 1e-290) return absolute_error / size;

    PanelValues logarithms;
    for (int i = 0; i < panel_points; ++i) logarithms[i] = math::log(values[i]);
    const double log_error = estimate_truncation_error(logarithms, node_error);
    const double linear_error = absolute_error / math::max(range.min, 1e-5 * range.max);
    if (linear_error < log_error) return linear_error;
    for (int channel = 0; channel < series_count_ - 1; ++channel) {
      for (int i = 0; i < panel_points; ++i) series[channel][i] /= values[i];
    }
    series[series_count_ - 1] = logarithms;
    return log_error;
  }

  FEMTOBARN_DEVICE_NOINLINE void estimate_error(TablePanel& panel) {
    PanelValues* const series = &get_series(panel, 0);
    const double node_error = 1e-15 * math::abs(panel.lower) / (panel.upper - panel.lower);
    const double error = accuracy_.relative ? rescale_series(series, node_error)
                                            : estimate_truncation_error(series[0], node_error);
    panel.error = error / accuracy_.tolerance;
    // The limits keep noisy or singular derivatives from exhausting the panels of a table.
    constexpr int max_derivative_depth = 8;
    if (accuracy_.relative && panel.depth < max_derivative_depth &&
        panels_.size() <= max_table_panels / 8)
      panel.error = math::max(panel.error, estimate_derivative_error(series, node_error));
  }

  /// Returns the largest error of the channels after the first, in units of their own, looser
  /// tolerance. They contain the terms whose coefficients are 0, which channel 0 lacks.
  [[nodiscard]] double estimate_derivative_error(const PanelValues* series,
                                                 double node_error) const {
    const double tolerance = math::max(1e3 * accuracy_.tolerance, 1e-5);
    const double value_size = ValueRange(series[0]).get_max_magnitude();
    double error = 0;
    for (int channel = 1; channel < series_count_ - 1; ++channel) {
      const double size = ValueRange(series[channel]).get_max_magnitude() + value_size;
      if (size > 0)
        error = math::max(error, estimate_truncation_error(series[channel], node_error) / size);
    }
    return error / tolerance;
  }

  static bool needs_bisection(const TablePanel& panel) {
    constexpr int max_depth = 24;  // reached only beside a singular edge
    // A small error that bisection did not reduce is rounding noise in the values.
    const bool is_noise = panel.error < 100 && panel.error > 0.3 * panel.parent_error;
    const bool is_divisible = panel.upper - panel.lower > 1e-12 * math::abs(panel.lower);
    return panel.error > 1 && !is_noise && is_divisible && panel.depth < max_depth;
  }

  /// Replaces each inaccurate pending panel by its halves, which become the pending panels.
  FEMTOBARN_DEVICE_NOINLINE void bisect_inaccurate_panels() {
    const std::size_t count = panels_.size();
    std::size_t kept_count = first_pending_;
    for (std::size_t k = first_pending_; k < count; ++k) {
      const TablePanel panel = panels_[k];
      if (accuracy_.refine && needs_bisection(panel)) {
        const double middle = 0.5 * (panel.lower + panel.upper);
        panels_.push_back({panel.lower, middle, panel.error, 0, panel.depth + 1, 0});
        panels_.push_back({middle, panel.upper, panel.error, 0, panel.depth + 1, 0});
      } else {
        panels_[kept_count++] = panel;
      }
    }
    first_pending_ = kept_count;
    for (std::size_t k = count; k < panels_.size(); ++k) panels_[kept_count++] = panels_[k];
    panels_.resize(kept_count);
    allocate_series();
    if (first_pending_ < panels_.size()) return;
    std::sort(panels_.begin(), panels_.end(),
              [](const TablePanel& a, const TablePanel& b) { return a.lower < b.lower; });
  }

  /// Provides the memory of the pending panels, or removes all panels if they are too many.
  FEMTOBARN_DEVICE_NOINLINE void allocate_series() {
    auto series_count = static_cast<int>(series_.size());
    for (std::size_t k = first_pending_; k < panels_.size(); ++k, series_count += series_count_)
      panels_[k].first_series = series_count;
    if (panels_.size() <= max_table_panels) series_.resize(series_count);
    if (panels_.size() > max_table_panels || workspace_->has_overflowed()) panels_.clear();
  }

  const ChebyshevRule* rule_;
  const Workspace* workspace_;
  int series_count_;  // of each panel
  InterpolationAccuracy accuracy_;
  ScratchList<TablePanel> panels_;
  ScratchList<PanelValues> series_;
  std::size_t first_pending_ = 0;  // the panels from this index on have no values yet
};

}  // namespace femtobarn::graph
