#pragma once

// The choice of the panels of a Gauss-Legendre quadrature, for one CPU thread or a group of GPU
// threads. The panels depend only on the integrand, so a result never depends on earlier calls.
// NVRTC compiles this file too.

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>

#include "core/number.hpp"
#include "graph/quadrature/partition.hpp"
#include "graph/quadrature/rules.hpp"

namespace femtobarn::graph {

struct QuadraturePanel {
  double lower;
  double upper;
  double value = 0;
  double magnitude = 0;  ///< the integral of the integrand's absolute value
  double error = 0;      ///< until the panel is estimated, the error of its parent
  /// The indices of the nearest breakpoints of kind `edge`, if the integral has moving edges.
  int lower_edge = 0;
  int upper_edge = 1;
  SingularEnd singular_end = SingularEnd::none;
  bool is_noisy = false;  ///< whether the error is small, but bisection has hardly reduced it

  [[nodiscard]] double get_half_width() const { return 0.5 * (upper - lower); }
  [[nodiscard]] double get_centre() const { return lower + get_half_width(); }
};

/// The weighted sums of the integrand's values over the nodes of one panel. `T` is a double, or a
/// SIMD pack whose lanes are different nodes.
template <class T>
struct PanelMoments {
  /// Adds the `value` at `node`. `load(address)` reads a `T`.
  template <class Load>
  FEMTOBARN_HOST_DEVICE void add_node(const GaussRule& rule, std::size_t node, const T& value,
                                      const Load& load) {
    const T weight = load(&rule.weights[node]);
    sum += value * weight;
    magnitude += math::abs(value) * weight;
    coefficients[0] += value * load(&rule.null_weights[0][node]);
    coefficients[1] += value * load(&rule.null_weights[1][node]);
    coefficients[2] += value * load(&rule.null_weights[2][node]);
    coefficients[3] += value * load(&rule.null_weights[3][node]);
  }

  /// Sets the value and the error of `panel`. The error is the highest Legendre coefficient,
  /// extrapolated at the coefficients' decay rate to the degree up to which the rule is exact.
  /// `add_lanes` converts a `T` to a double.
  template <class AddLanes>
  FEMTOBARN_HOST_DEVICE void estimate_panel(QuadraturePanel& panel,
                                            const AddLanes& add_lanes) const {
    const auto sum_coefficient_pair = [&](int k) {
      return math::abs(add_lanes(coefficients[k])) + math::abs(add_lanes(coefficients[k + 1]));
    };
    const double half_width = panel.get_half_width();
    const double highest = sum_coefficient_pair(0);
    const double middle = sum_coefficient_pair(2);
    const double error =
        0.2 * half_width * highest * (highest < middle ? math::square(highest / middle) : 1);
    const double panel_magnitude = half_width * add_lanes(magnitude);
    panel.is_noisy = error < 1e-6 * panel_magnitude && error > 0.02 * panel.error;
    panel.value = half_width * add_lanes(sum);
    panel.magnitude = panel_magnitude;
    panel.error = error;
  }

  T sum = 0.0;
  T magnitude = 0.0;
  T coefficients[4] = {0.0, 0.0, 0.0, 0.0};
};

/// The function of one panel that is 1 at the edges that move together, and 0 at the other edges.
struct HatFunction {
  /// `is_lower_moving` and `is_upper_moving` refer to the nearest edges of `panel`.
  FEMTOBARN_HOST_DEVICE HatFunction(const QuadraturePanel& panel,
                                    const BreakpointValue* breakpoints, bool is_lower_moving,
                                    bool is_upper_moving) {
    if (is_lower_moving == is_upper_moving) {
      centre_value = is_lower_moving ? 1 : 0;
      return;
    }
    const double start = breakpoints[panel.lower_edge].position;
    const double end = breakpoints[panel.upper_edge].position;
    slope = (is_upper_moving ? 1 : -1) / (end - start);
    // Extrapolating from the edge at which the hat function is 0 keeps its relative accuracy.
    centre_value = (panel.get_centre() - (is_upper_moving ? start : end)) * slope;
  }

  double centre_value = 0;  ///< at the panel's centre
  double slope = 0;
};

struct QuadratureSettings {
  double tolerance;
  int min_panels;
  bool has_moving_edges;
  bool has_probe;  ///< see IntegralPlan::probe
};

/// The state of one quadrature, which the threads of a group share.
class AdaptiveQuadrature {
 public:
  explicit AdaptiveQuadrature(Workspace& workspace)
      : workspace_(&workspace),
        partitioner_(workspace),
        branch_points_(workspace.make_list<double>()),
        panels_(workspace.make_list<QuadraturePanel>()) {}

  /// Chooses the panels. The first two `breakpoints` are the limits. All threads of `group` call
  /// this function, and it calls estimate_panels(span, is_probe) in all of them, which must apply
  /// PanelMoments::estimate_panel to each panel and then synchronise the group. It evaluates the
  /// probe if `is_probe` is set, and otherwise the integrand.
  template <class Group, class EstimatePanels>
  FEMTOBARN_HOST_DEVICE void select_panels(const Group& group,
                                           std::span<const BreakpointValue> breakpoints,
                                           QuadratureSettings settings,
                                           const EstimatePanels& estimate_panels) {
    if (group.is_leader()) make_initial_panels(breakpoints, settings);
    group.sync();
    while (first_pending_ < panels_.size()) {
      estimate_panels(std::span<QuadraturePanel>(panels_.data() + first_pending_,
                                                 panels_.size() - first_pending_),
                      is_probing_);
      if (group.is_leader()) finish_round(settings.tolerance);
      group.sync();
    }
  }

  /// Empty if the interval is empty or the quadrature has failed.
  [[nodiscard]] std::span<const QuadraturePanel> get_panels() const { return panels_; }
  /// Returns the integral: 0 for an empty interval, and NaN if the quadrature has failed.
  [[nodiscard]] double get_value() const { return value_; }

 private:
  static constexpr std::size_t max_extra_panels = 4096;

  FEMTOBARN_DEVICE_NOINLINE void make_initial_panels(std::span<const BreakpointValue> breakpoints,
                                                     QuadratureSettings settings) {
    // A step of 1.5, or of 2.5 for the coarse, fixed rule that an infinite tolerance requests.
    const PanelGrowth growth = math::isfinite(settings.tolerance)
                                   ? PanelGrowth(2.352409615243247, 2.1292794550948173)
                                   : PanelGrowth(6.132289479663686, 6.0502044810397875);
    panels_.clear();
    first_pending_ = 0;
    round_ = 0;
    value_ = 0;
    is_probing_ = settings.has_probe;
    if (workspace_->has_overflowed()) return set_failed();
    const double lower = breakpoints[0].position;
    const double upper = breakpoints[1].position;
    if (lower >= upper) return;
    if (!(lower < upper)) return set_failed();

    branch_points_.clear();
    for (const BreakpointValue& breakpoint : breakpoints) {
      if (breakpoint.breakpoint_kind == BreakpointKind::branch && breakpoint.position >= lower)
        branch_points_.push_back(breakpoint.position);
    }
    if (branch_points_.size() > 1) std::sort(branch_points_.begin(), branch_points_.end());
    const std::span<const double> branch_points(branch_points_);
    std::size_t next_branch = 0;
    const auto is_branch_point = [&](double x) {  // x must not be less than in the previous call
      while (next_branch < branch_points.size() && branch_points[next_branch] < x) ++next_branch;
      return next_branch < branch_points.size() && branch_points[next_branch] == x;
    };
    partitioner_.list_panels(lower, upper, breakpoints, growth, settings.min_panels,
                             [&](double start, double end) {
                               QuadraturePanel panel{start, end};
                               if (settings.has_moving_edges)
                                 find_adjacent_edges(breakpoints, panel);
                               if (is_branch_point(start)) panel.singular_end = SingularEnd::lower;
                               if (is_branch_point(end)) {
                                 if (panel.singular_end == SingularEnd::lower) {
                                   panel.upper = 0.5 * (start + end);
                                   panels_.push_back(panel);
                                   panel.lower = panel.upper;
                                   panel.upper = end;
                                 }
                                 panel.singular_end = SingularEnd::upper;
                               }
                               panels_.push_back(panel);
                             });
    max_panel_count_ = 2 * panels_.size() + max_extra_panels;
    if (workspace_->has_overflowed()) set_failed();
  }

  static void find_adjacent_edges(std::span<const BreakpointValue> breakpoints,
                                  QuadraturePanel& panel) {
    double below = breakpoints[0].position;
    double above = breakpoints[1].position;
    for (int k = 2; k < static_cast<int>(breakpoints.size()); ++k) {
      if (breakpoints[k].breakpoint_kind != BreakpointKind::edge) continue;
      const double position = breakpoints[k].position;
      if (position <= panel.lower && position > below) {
        below = position;
        panel.lower_edge = k;
      }
      if (position >= panel.upper && position < above) {
        above = position;
        panel.upper_edge = k;
      }
    }
  }

  /// Selects the panels of the next round, after the pending panels have been estimated.
  FEMTOBARN_DEVICE_NOINLINE void finish_round(double tolerance) {
    constexpr int max_rounds = 200;
    constexpr std::size_t max_pending_ratio = 64;
    bisect_inaccurate_panels(tolerance);
    if (workspace_->has_overflowed()) return set_failed();
    const bool has_converged = first_pending_ == panels_.size();
    const bool is_past_limit =
        round_++ == max_rounds || first_pending_ > max_panel_count_ ||
        panels_.size() > (is_probing_ ? 1 : max_pending_ratio) * max_panel_count_;
    if (is_probing_ && (has_converged || is_past_limit)) {
      is_probing_ = false;
      first_pending_ = 0;
      round_ = 0;
      max_panel_count_ += panels_.size();
    } else if (is_past_limit && !has_converged) {
      set_failed();
    }
  }

  /// Replaces each panel that misses `tolerance` by its halves, which become the pending panels.
  void bisect_inaccurate_panels(double tolerance) {
    const std::size_t count = panels_.size();
    // A small error that remains in both halves after bisection is rounding noise.
    for (std::size_t k = first_pending_; round_ > 0 && k < count; k += 2) {
      if (panels_[k].is_noisy && panels_[k + 1].is_noisy)
        panels_[k].error = panels_[k + 1].error = 0;
    }
    double value = 0;
    double magnitude = 0;
    double max_error = 0;
    for (const QuadraturePanel& panel : panels_) {
      value += panel.value;
      magnitude += panel.magnitude;
      max_error = math::max(max_error, panel.error);
    }
    value_ = value;
    first_pending_ = count;
    if (!(max_error > tolerance * magnitude && magnitude > 1e-280)) return;

    std::size_t kept_count = 0;
    for (std::size_t k = 0; k < count; ++k) {
      const QuadraturePanel panel = panels_[k];
      const bool is_divisible = panel.upper - panel.lower > 1e-12 * math::abs(panel.lower);
      if (panel.error > tolerance * magnitude && is_divisible) {
        panels_.push_back(make_half(panel, SingularEnd::lower));
        panels_.push_back(make_half(panel, SingularEnd::upper));
      } else {
        panels_[kept_count++] = panel;
      }
    }
    first_pending_ = kept_count;
    for (std::size_t k = count; k < panels_.size(); ++k) panels_[kept_count++] = panels_[k];
    panels_.resize(kept_count);
  }

  /// Returns the half of `panel` that contains its `end`.
  static QuadraturePanel make_half(QuadraturePanel panel, SingularEnd end) {
    const double middle = 0.5 * (panel.lower + panel.upper);
    if (end == SingularEnd::lower) panel.upper = middle;
    if (end == SingularEnd::upper) panel.lower = middle;
    if (panel.singular_end != end) panel.singular_end = SingularEnd::none;
    return panel;
  }

  void set_failed() {
    panels_.clear();
    first_pending_ = 0;
    value_ = std::numeric_limits<double>::quiet_NaN();
  }

  const Workspace* workspace_;
  PanelPartitioner partitioner_;
  ScratchList<double> branch_points_;
  ScratchList<QuadraturePanel> panels_;
  std::size_t first_pending_ = 0;  // the panels from this index on have no estimate yet
  std::size_t max_panel_count_ = 0;
  int round_ = 0;
  bool is_probing_ = false;
  double value_ = 0;
};

}  // namespace femtobarn::graph
