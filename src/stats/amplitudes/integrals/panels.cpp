#include "stats/amplitudes/integrals/panels.hpp"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <span>

#include "core/error_message.hpp"

namespace femtobarn::amplitudes {
namespace {

using graph::GaussPoint;
using graph::Interval;

constexpr int max_coarse_order = 26;

std::span<const GaussPoint> get_gauss_points(int order) {
  constexpr int max_order = max_coarse_order + 1 + max_coarse_order / 5;
  // Unlike the guard of a static, a once_flag does not block a child that was forked meanwhile.
  static std::once_flag is_computed;
  static std::array<std::array<GaussPoint, max_order>, max_order + 1> rules;
  std::call_once(is_computed, [] {
    for (int count = 1; count <= max_order; ++count)
      std::ranges::copy(graph::compute_gauss_points(count), rules[count].begin());
  });
  return std::span(rules[order]).first(order);
}

/// The distance of `singularity` from `limits` in the complex plane, relative to their length.
double get_relative_distance(const Singularity& singularity, Interval limits) {
  const double offset =
      singularity.position - std::clamp(singularity.position, limits.lower, limits.upper);
  return std::sqrt(offset * offset + singularity.width * singularity.width) /
         (limits.upper - limits.lower);
}

/// Whether each half of `limits` has a singularity that needs its own change of variable.
bool has_two_singular_ends(std::span<const Singularity> singularities, Interval limits) {
  constexpr double max_distance = 0.12;
  const double length = limits.upper - limits.lower;
  std::array<bool, 2> is_singular{};
  for (const Singularity& singularity : singularities) {
    if (!singularity.is_suspected && get_relative_distance(singularity, limits) < max_distance)
      is_singular[singularity.position > limits.lower + 0.5 * length ? 1 : 0] = true;
  }
  return is_singular[0] && is_singular[1];
}

}  // namespace

std::vector<Panel> PanelAxis::make_panels() const {
  constexpr double max_cut_width = 0.08;
  const double length = range.upper - range.lower;
  const double min_length = 1e-12 * std::max(std::abs(range.lower), std::abs(range.upper));
  std::vector<double> cuts{range.lower, range.upper};
  const auto add_cut = [&](double position, double min_distance) {
    if (!(position > range.lower && position < range.upper)) return;
    const auto above = std::ranges::lower_bound(cuts, position);
    if (std::min(*above - position, position - above[-1]) > min_distance)
      cuts.insert(above, position);
  };
  for (const double edge : edges) add_cut(edge, min_length);
  std::vector<Singularity> by_width = singularities;
  std::ranges::stable_sort(by_width, {}, &Singularity::width);
  for (const Singularity& singularity : by_width) {
    if (singularity.width < max_cut_width * length)
      add_cut(singularity.position, std::max(singularity.width, min_length));
  }

  std::vector<Panel> panels;
  panels.reserve(2 * cuts.size());
  for (std::size_t k = 1; k < cuts.size(); ++k) {
    const Interval limits{cuts[k - 1], cuts[k]};
    if (has_two_singular_ends(singularities, limits)) {
      const double middle = 0.5 * (limits.lower + limits.upper);
      panels.emplace_back(*this, Interval{limits.lower, middle}, 0);
      panels.emplace_back(*this, Interval{middle, limits.upper}, 0);
    } else {
      panels.emplace_back(*this, limits, 0);
    }
  }
  return panels;
}

Panel::Panel(const PanelAxis& axis, Interval limits, int depth)
    : limits_(limits), mapped_limits_(limits), depth_(depth) {
  double nearest_distance = 0.3;  // a more distant singularity is harmless
  const Singularity* nearest = nullptr;
  for (const Singularity& singularity : axis.singularities) {
    const double distance = get_relative_distance(singularity, limits);
    if (distance < nearest_distance && (depth > 0 || !singularity.is_suspected)) {
      nearest_distance = distance;
      nearest = &singularity;
    }
  }
  const double fraction = (limits.upper - limits.lower) / (axis.range.upper - axis.range.lower);
  // The initial order is generous, since a failed comparison costs more than a few more points.
  double order = 2 + std::min(18 * std::sqrt(fraction), 7.0 + 3 * fraction);
  if (nearest != nullptr) {
    origin_ = nearest->position;
    const Interval offsets{limits.lower - origin_, limits.upper - origin_};
    if (nearest->width > 0) {
      map_ = Map::sinh;
      scale_ = nearest->width;
      mapped_limits_ = {std::asinh(offsets.lower / scale_), std::asinh(offsets.upper / scale_)};
      const double length = mapped_limits_.upper - mapped_limits_.lower;
      order += std::min(3 * length, 9 + 0.4 * length);
    } else {
      // The signed square keeps the variable ascending on either side of the branch point.
      const auto get_root = [](double x) { return std::copysign(std::sqrt(std::abs(x)), x); };
      map_ = Map::square;
      mapped_limits_ = {get_root(offsets.lower), get_root(offsets.upper)};
      order += std::min(5.0, 200 * fraction);
    }
  }
  order_ = std::min(static_cast<int>(order), max_coarse_order);
}

GaussPoint Panel::map_variable(double t) const {
  if (map_ == Map::linear) return {t, 1};
  if (map_ == Map::square) return {origin_ + t * std::abs(t), 2 * std::abs(t)};
  const double rising = std::exp(t);
  const double falling = 1 / rising;
  return {origin_ + 0.5 * scale_ * (rising - falling), 0.5 * scale_ * (rising + falling)};
}

void Panel::append_nodes(int order, std::vector<GaussPoint>& nodes) const {
  const double centre = 0.5 * (mapped_limits_.lower + mapped_limits_.upper);
  const double half_length = 0.5 * (mapped_limits_.upper - mapped_limits_.lower);
  for (const auto [node, weight] : get_gauss_points(order)) {
    const auto [position, slope] = map_variable(centre + half_length * node);
    nodes.push_back({position, half_length * weight * slope});
  }
}

Panel::Action Panel::assess(const MonitorSums& coarse, const MonitorSums& fine, double tolerance) {
  const double error = get_difference(coarse, fine);
  // The relative error of an analytic function falls geometrically with the order.
  const double magnitude = std::max({get_magnitude(coarse), get_magnitude(fine), 2 * error});
  const double predicted_order =
      order_ * std::log(tolerance / magnitude) / std::log(error / magnitude);
  if (error <= tolerance) {
    // An error may be small by accident, so the prediction has a lower limit.
    sufficient_order_ = static_cast<int>(std::fmax(predicted_order + 1.5, 0.6 * order_));
    sufficient_order_ =
        std::clamp(sufficient_order_, 2, std::min(order_ + (order_ > 5 ? 1 : 0), max_coarse_order));
    return Action::accept;
  }
  // A low order predicts poorly, so it is doubled before the panel is given up.
  const int max_trial_order = 2 * order_;
  if (!(predicted_order <= max_coarse_order) && (depth_ > 1 || order_ > 4)) return Action::bisect;
  const int fine_order = get_fine_order();
  if (predicted_order <= fine_order && fine_order <= max_coarse_order) {
    order_ = fine_order;
    return Action::evaluate_fine;
  }
  order_ = static_cast<int>(std::ceil(std::fmin(predicted_order, max_trial_order)));
  return Action::evaluate_both;
}

std::array<Panel, 2> Panel::bisect(const PanelAxis& axis) const {
  constexpr int max_panel_depth = 48;
  const double middle = map_variable(0.5 * (mapped_limits_.lower + mapped_limits_.upper)).node;
  if (depth_ == max_panel_depth || !(limits_.lower < middle && middle < limits_.upper)) {
    throw_error(
        "the integral over the Dalitz plot does not converge: the model is singular inside it; "
        "give each resonance a width, or veto the singularity");
  }
  return {Panel(axis, {limits_.lower, middle}, depth_ + 1),
          Panel(axis, {middle, limits_.upper}, depth_ + 1)};
}

double get_magnitude(const MonitorSums& sums) {
  double total = 0;
  for (const double sum : sums) total += std::abs(sum);
  return total / static_cast<double>(sums.size());
}

double get_difference(const MonitorSums& a, const MonitorSums& b) {
  double difference = 0;
  for (std::size_t k = 0; k < a.size(); ++k)
    difference = std::max(difference, std::abs(a[k] - b[k]));
  return difference;
}

}  // namespace femtobarn::amplitudes
