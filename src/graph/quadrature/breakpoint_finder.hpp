#pragma once

// Locates the sign changes, extrema and peaks of a function that can only be evaluated, on one CPU
// or GPU thread. NVRTC compiles this file too.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <span>

#include "core/number.hpp"
#include "graph/quadrature/partition.hpp"

namespace femtobarn::graph {

/// Locates the breakpoints of one `kind` in [lower, upper]. The function is sampled between all
/// known breakpoints, and the sampling is refined while the values oscillate from sample to sample.
///
/// function(points, values) writes the value at each of a span of `points` to the array `values`.
template <class Function>
class BreakpointFinder {
 public:
  BreakpointFinder(SearchKind kind, const Function& function, double lower, double upper,
                   Workspace& workspace)
      : kind_(kind),
        function_(function),
        lower_(lower),
        upper_(upper),
        workspace_(workspace),
        samples_(workspace.make_list<Point>()) {}

  ScratchList<BreakpointValue> find_all(std::span<const BreakpointValue> known_breakpoints) {
    constexpr int initial_sample_count = 24;
    constexpr int max_sample_count = 8192;
    if (!(lower_ < upper_) || std::isinf(upper_ - lower_)) return make_list<BreakpointValue>();
    const ScratchList<double> cuts = make_cuts(known_breakpoints);
    auto sample_extrema = make_list<SampleExtremum>();
    for (int count = initial_sample_count; count <= max_sample_count; count *= 4) {
      sample_intervals(cuts, count);
      if (workspace_.has_overflowed()) return make_list<BreakpointValue>();
      if (kind_ != SearchKind::maxima) add_domain_boundaries();
      sample_extrema = find_sample_extrema();
      if (6 * static_cast<int>(sample_extrema.size()) <= count) break;
    }
    if (kind_ == SearchKind::zeros) return locate_zeros(sample_extrema);
    return kind_ == SearchKind::extrema ? locate_extrema(sample_extrema)
                                        : locate_maxima(sample_extrema);
  }

 private:
  static constexpr double golden_section = 0.3819660112501051;
  static constexpr int max_iterations = 200;

  struct Point {
    double x;
    double y;
  };

  /// A sample that is a local maximum (`sign` 1) or minimum (`sign` -1) of the samples.
  struct SampleExtremum {
    std::size_t index;
    double sign;
  };

  static double get_infinity() { return std::numeric_limits<double>::infinity(); }

  template <class T>
  [[nodiscard]] ScratchList<T> make_list() const {
    return workspace_.template make_list<T>();
  }

  /// Returns a few units in the last place (ULP) of `x`.
  [[nodiscard]] double get_resolution(double x) const {
    return 4e-16 * math::max(std::abs(x), 1e-6 * (upper_ - lower_));
  }

  /// In a search for maxima, replaces a pole or NaN by -infinity, so that it is not selected.
  [[nodiscard]] double filter_value(double y) const {
    return kind_ == SearchKind::maxima && !(y < get_infinity()) ? -get_infinity() : y;
  }

  [[nodiscard]] Point evaluate_point(double x) const {
    double y = 0;
    function_(std::span<const double>(&x, 1), &y);
    return {x, filter_value(y)};
  }

  [[nodiscard]] ScratchList<double> make_cuts(
      std::span<const BreakpointValue> known_breakpoints) const {
    auto cuts = make_list<double>();
    cuts.push_back(lower_);
    cuts.push_back(upper_);
    const auto add_cut = [&](double x) {
      if (x > lower_ && x < upper_) cuts.push_back(x);
    };
    for (const BreakpointValue& breakpoint : known_breakpoints) {
      add_cut(breakpoint.position);
      if (is_sharp(breakpoint.breakpoint_kind)) continue;
      add_cut(breakpoint.position - 3 * breakpoint.scale);
      add_cut(breakpoint.position + 3 * breakpoint.scale);
    }
    std::sort(cuts.begin(), cuts.end());
    return cuts;
  }

  /// Samples at each of `cuts`, just beside it to reveal the slope, and at about `count` points in
  /// between. The spacing is irregular, so that no periodic function is aliased.
  void sample_intervals(std::span<const double> cuts, int count) {
    constexpr double margin = 1e-7;
    auto points = make_list<double>();
    points.reserve(count + 5 * cuts.size());
    double jitter = 0;
    for (std::size_t k = 1; k < cuts.size(); ++k) {
      const double start = cuts[k - 1];
      const double width = cuts[k] - start;
      if (width == 0) continue;
      const auto step_count = static_cast<int>(std::ceil(count * (width / (upper_ - lower_))));
      points.push_back(start);
      points.push_back(start + margin * width);
      for (int step = 0; step < step_count; ++step) {
        jitter += jitter + golden_section < 1 ? golden_section : golden_section - 1;
        points.push_back(start + width * ((step + 0.1 + 0.8 * jitter) / step_count));
      }
      points.push_back(cuts[k] - margin * width);
    }
    points.push_back(upper_);
    auto values = make_list<double>();
    values.resize(points.size());
    samples_.resize(points.size());
    if (workspace_.has_overflowed()) return;
    function_(std::span<const double>(points), values.data());
    for (std::size_t i = 0; i < points.size(); ++i)
      samples_[i] = {points[i], filter_value(values[i])};
  }

  void sort_samples() {
    std::sort(samples_.begin(), samples_.end(),
              [](const Point& a, const Point& b) { return a.x < b.x; });
  }

  /// Bisects each transition between defined values and NaN, and adds the last defined point.
  void add_domain_boundaries() {
    const std::size_t count = samples_.size();
    for (std::size_t i = 1; i < count; ++i) {
      const bool is_upper_undefined = std::isnan(samples_[i].y);
      if (std::isnan(samples_[i - 1].y) == is_upper_undefined) continue;
      Point defined = samples_[is_upper_undefined ? i - 1 : i];
      Point undefined = samples_[is_upper_undefined ? i : i - 1];
      while (std::abs(defined.x - undefined.x) > 2 * get_resolution(defined.x)) {
        const Point middle = evaluate_point(0.5 * (defined.x + undefined.x));
        (std::isnan(middle.y) ? undefined : defined) = middle;
      }
      samples_.push_back(defined);
    }
    if (samples_.size() > count) sort_samples();
  }

  /// Returns the local extrema of the samples, ignoring differences at the level of rounding
  /// errors. A search for maxima also considers the first and the last sample.
  [[nodiscard]] ScratchList<SampleExtremum> find_sample_extrema() const {
    const bool includes_ends = kind_ == SearchKind::maxima;
    auto sample_extrema = make_list<SampleExtremum>();
    SampleExtremum candidate{0, includes_ends ? 1.0 : 0.0};
    for (std::size_t i = 1; i < samples_.size(); ++i) {
      const double y = samples_[i].y;
      const double extreme_value = samples_[candidate.index].y;
      if (std::isnan(y) || std::isnan(extreme_value)) {
        candidate = {i, 0};
        continue;
      }
      const double sign = y > extreme_value ? 1 : -1;
      if (y != extreme_value && sign == candidate.sign) {
        candidate.index = i;
      } else if (std::abs(y - extreme_value) >
                 1e-13 * math::min(std::abs(y), std::abs(extreme_value))) {
        if (candidate.sign != 0) sample_extrema.push_back(candidate);
        candidate = {i, sign};
      }
    }
    if (includes_ends) sample_extrema.push_back(candidate);
    return sample_extrema;
  }

  /// Parabolic interpolation, safeguarded by golden sections. The iteration ends once the bracket
  /// is narrower than `x_tolerance`, or its values differ by less than `y_tolerance`.
  [[nodiscard]] Point refine_to_tolerance(SampleExtremum extremum, double x_tolerance,
                                          double y_tolerance) const {
    const auto apply_sign = [&](Point point) { return Point{point.x, extremum.sign * point.y}; };
    if (extremum.index == 0 || extremum.index + 1 == samples_.size())
      return samples_[extremum.index];
    Point left = apply_sign(samples_[extremum.index - 1]);
    Point best = apply_sign(samples_[extremum.index]);
    Point right = apply_sign(samples_[extremum.index + 1]);
    double width_limit = get_infinity();
    for (int iteration = 0; iteration < max_iterations; ++iteration) {
      const double min_step = math::max(x_tolerance, get_resolution(best.x));
      const double to_left = left.x - best.x;
      const double to_right = right.x - best.x;
      const double longer_side = to_right > -to_left ? to_right : to_left;
      if (std::abs(longer_side) < 2 * min_step || best.y - math::min(left.y, right.y) < y_tolerance)
        break;
      const double left_term = to_left * (best.y - right.y);
      const double right_term = to_right * (best.y - left.y);
      double step = 0.5 * (to_left * left_term - to_right * right_term) / (left_term - right_term);
      if (std::abs(step) < min_step) step = std::copysign(min_step, longer_side);
      if (iteration % 3 == 0) {
        if (to_right - to_left > width_limit) step = golden_section * longer_side;
        width_limit = 0.3 * (to_right - to_left);
      }
      if (!(step > to_left && step < to_right)) step = golden_section * longer_side;
      const Point next = apply_sign(evaluate_point(best.x + step));
      if (next.y > best.y) {
        (step > 0 ? left : right) = best;
        best = next;
      } else {
        (step > 0 ? right : left) = next;
      }
    }
    return apply_sign(best);
  }

  /// The Illinois variant of regula falsi, safeguarded by bisections.
  [[nodiscard]] double refine_zero(Point previous, Point latest) const {
    double width_limit = get_infinity();
    for (int iteration = 0; iteration < max_iterations; ++iteration) {
      const double min_step = get_resolution(latest.x);
      const double span = previous.x - latest.x;
      if (std::abs(span) < 2 * min_step) break;
      double fraction = latest.y / (latest.y - previous.y);
      if (iteration % 3 == 0) {
        if (std::abs(span) > width_limit) fraction = 0.5;
        width_limit = 0.5 * std::abs(span);
      }
      const double margin = min_step / std::abs(span);
      fraction = std::isnan(fraction) ? 0.5 : math::min(math::max(fraction, margin), 1 - margin);
      const Point next = evaluate_point(latest.x + fraction * span);
      if ((next.y < 0) == (latest.y < 0)) {
        previous.y *= 0.5;
      } else {
        previous = latest;
      }
      latest = next;
    }
    return std::abs(latest.y) < std::abs(previous.y) ? latest.x : previous.x;
  }

  [[nodiscard]] Point refine_extremum(SampleExtremum extremum) const {
    return refine_to_tolerance(extremum, 1e-10 * (upper_ - lower_), 0);
  }

  ScratchList<BreakpointValue> locate_zeros(std::span<const SampleExtremum> sample_extrema) {
    // An extremum that points towards 0 may cross it between two samples.
    auto refined_extrema = make_list<Point>();
    for (const SampleExtremum extremum : sample_extrema) {
      if ((samples_[extremum.index].y < 0) == (extremum.sign > 0))
        refined_extrema.push_back(refine_extremum(extremum));
    }
    for (const Point extremum : refined_extrema) samples_.push_back(extremum);
    if (!refined_extrema.empty()) sort_samples();
    auto breakpoints = make_list<BreakpointValue>();
    for (std::size_t i = 1; i < samples_.size(); ++i) {
      const Point a = samples_[i - 1];
      const Point b = samples_[i];
      if (std::isnan(a.y) != std::isnan(b.y)) {
        breakpoints.push_back({BreakpointKind::branch, std::isnan(a.y) ? b.x : a.x, 0});
      } else if ((a.y < 0) != (b.y < 0)) {
        breakpoints.push_back({BreakpointKind::branch, refine_zero(a, b), 0});
      }
    }
    return breakpoints;
  }

  [[nodiscard]] ScratchList<BreakpointValue> locate_extrema(
      std::span<const SampleExtremum> sample_extrema) const {
    auto breakpoints = make_list<BreakpointValue>();
    breakpoints.reserve(sample_extrema.size());
    for (const SampleExtremum extremum : sample_extrema)
      breakpoints.push_back({BreakpointKind::join, refine_extremum(extremum).x, 0});
    return breakpoints;
  }

  /// Returns the distance from `peak` within which the function falls by less than 2, up to a
  /// factor of 8.
  [[nodiscard]] double measure_scale(Point peak) const {
    constexpr std::size_t distance_count = 8;  // evaluated in one call
    double scale = upper_ - lower_;
    while (scale > get_resolution(peak.x)) {
      std::array<double, 2 * distance_count> points{};
      std::array<double, 2 * distance_count> values{};
      double distance = scale;
      for (std::size_t k = 0; k < points.size(); k += 2, distance /= 8) {
        points[k] = math::max(peak.x - distance, lower_);
        points[k + 1] = math::min(peak.x + distance, upper_);
      }
      function_(std::span<const double>(points), values.data());
      int step_count = 0;  // up to the smallest distance at which the function has fallen
      for (std::size_t k = 0; k < points.size(); ++k) {
        if (std::isfinite(values[k]) && values[k] < peak.y - 2)
          step_count = static_cast<int>(k / 2) + 1;
      }
      scale = std::ldexp(scale, -3 * step_count);
      if (step_count < static_cast<int>(distance_count)) break;
    }
    return scale;
  }

  [[nodiscard]] ScratchList<BreakpointValue> locate_maxima(
      std::span<const SampleExtremum> sample_extrema) const {
    auto peaks = make_list<Point>();
    for (const SampleExtremum extremum : sample_extrema) {
      if (extremum.sign > 0 && std::isfinite(samples_[extremum.index].y))
        peaks.push_back(refine_to_tolerance(extremum, 0, 0.05));
    }
    std::sort(peaks.begin(), peaks.end(), [](const Point& a, const Point& b) {
      return a.y > b.y || (a.y == b.y && a.x < b.x);
    });
    auto breakpoints = make_list<BreakpointValue>();
    breakpoints.reserve(peaks.size());
    for (const Point peak : peaks)
      breakpoints.push_back({BreakpointKind::peak, peak.x, measure_scale(peak)});
    return breakpoints;
  }

  SearchKind kind_;
  const Function& function_;
  double lower_;
  double upper_;
  Workspace& workspace_;
  ScratchList<Point> samples_;
};

}  // namespace femtobarn::graph
