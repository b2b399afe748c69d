// The objective has many small jumps in a non-smooth parameter. The minimum is found on
// successively finer grids of the profile, and by bisection at the scales on which the jumps cannot
// hide it. With several such parameters a Nelder-Mead simplex runs as well, which can follow a
// valley that is not parallel to an axis.

#include "minimize/derivative_free.hpp"

#include <algorithm>
#include <cmath>

namespace femtobarn::minimize {
namespace {

constexpr double value_tolerance = 1e-3;  // in units of the error scale

class DerivativeFreeSearch {
 public:
  DerivativeFreeSearch(Minimizer& minimizer, Minimum start, const Bounds& bounds,
                       std::vector<int> indices)
      : minimizer_(minimizer),
        bounds_(bounds),
        indices_(std::move(indices)),
        best_(std::move(start)),
        tolerance_(value_tolerance * minimizer.get_objective().get_error_scale()),
        has_smooth_parameters_(std::ranges::count(bounds.mark_free_parameters(), true) >
                               std::ssize(indices_)) {
    for (const int i : indices_) half_widths_.push_back(bounds.get_width(i, best_.x[i]));
  }

  [[nodiscard]] int get_value_evaluation_count() const { return value_evaluation_count_; }

  Minimum run() {
    constexpr int max_cycles = 12;
    for (int cycle = 0; cycle < max_cycles; ++cycle) {
      const double previous_value = best_.get_value();
      for (std::size_t k = 0; k < indices_.size(); ++k) search_grids(k);
      if (indices_.size() > 1) run_nelder_mead();
      if (indices_.size() == 1 || !(previous_value - best_.get_value() > tolerance_)) {
        return best_.get_value() == infinity ? best_ : minimizer_.minimize_smooth(best_.x, bounds_);
      }
    }
    best_.status.reason = TerminationReason::evaluation_limit;
    return best_;
  }

 private:
  /// The objective at the non-smooth coordinates of `x`, minimised over the other parameters.
  /// Updates `best_`.
  double evaluate_profile(const Vector& x) {
    if (!has_smooth_parameters_) {
      // Only a new minimum needs derivatives and a test of the constraints.
      ++value_evaluation_count_;
      const double value = minimizer_.get_objective().evaluate(x.data(), nullptr, nullptr);
      if (!(value < best_.get_value())) return value;
    }
    Minimum minimum = minimizer_.minimize_smooth(x, bounds_, value_tolerance);
    const double value = minimum.get_value();
    if (value < best_.get_value()) best_ = std::move(minimum);
    return value;
  }

  /// The profile at the same distance on each side of `best_`, along one parameter.
  struct Bracket {
    double half_width;
    double left_value;
    double right_value;
  };

  /// The rise of the profile from `best_` to the lower end of `bracket`.
  [[nodiscard]] double get_min_rise(const Bracket& bracket) const {
    return std::min(bracket.left_value, bracket.right_value) - best_.get_value();
  }

  /// The profile with parameter i at `position`, and the other non-smooth parameters as in `best_`.
  double evaluate_position(int i, double position) {
    if (position < bounds_.lower[i] || position > bounds_.upper[i]) return infinity;
    Vector x = best_.x;
    x[i] = position;
    return evaluate_profile(x);
  }

  /// Returns the bracket of half the width along parameter i. Updates `best_`.
  Bracket halve_bracket(int i, const Bracket& bracket) {
    const double half_width = bracket.half_width / 2;
    const double centre = best_.x[i];
    const double centre_value = best_.get_value();
    const double left_value = evaluate_position(i, centre - half_width);
    if (left_value < centre_value) return {half_width, bracket.left_value, centre_value};
    const double right_value = evaluate_position(i, centre + half_width);
    if (right_value < centre_value) return {half_width, centre_value, bracket.right_value};
    return {half_width, left_value, right_value};
  }

  /// Minimises along non-smooth parameter k. Sets half_widths_[k] to a few times the distance over
  /// which the profile rises by about 1.
  void search_grids(std::size_t k) {
    constexpr int half_point_count = 16;  // on each side
    constexpr double steep_rise = 1.5e4;  // in units of the tolerance
    const int i = indices_[k];
    const double min_half_width = 1e-14 * (std::abs(best_.x[i]) + half_widths_[k]);
    double half_width = half_widths_[k];
    for (int shift_count = 0; half_width > min_half_width;) {
      const double centre = best_.x[i];
      Vector values;
      for (int step = -half_point_count; step <= half_point_count; ++step)
        values.push_back(evaluate_position(i, centre + half_width * step / half_point_count));
      const auto min_index = std::ranges::min_element(values) - values.begin();
      if (values[min_index] == infinity) return;
      const auto is_near_best = [&](std::ptrdiff_t index) {
        return index >= 0 && index < std::ssize(values) &&
               values[index] - best_.get_value() < tolerance_;
      };
      if ((is_near_best(min_index - 1) && is_near_best(min_index - 2)) ||
          (is_near_best(min_index + 1) && is_near_best(min_index + 2)))
        return;
      if (std::min(values.front(), values.back()) - best_.get_value() > 5e3 * tolerance_)
        half_widths_[k] = half_width;
      if (min_index == 0 || min_index + 1 == std::ssize(values)) {
        half_width *= ++shift_count < 20 ? 1 : 0.25;
        continue;
      }
      const auto lowest = values.begin() + min_index;
      Bracket bracket{half_width / half_point_count, lowest[-1], lowest[1]};
      if (half_width < 0.1 * half_widths_[k] &&
          std::is_sorted(values.begin(), lowest, std::greater()) &&
          std::is_sorted(lowest, values.end())) {
        // The grid shows one minimum, so it is finer than the distance between the jumps. One flat
        // bracket may have the minimum between two equal values.
        for (int flat_count = 0; flat_count < 2 && bracket.half_width > min_half_width;) {
          bracket = halve_bracket(i, bracket);
          flat_count = get_min_rise(bracket) < 0.5 * tolerance_ ? flat_count + 1 : 0;
        }
        return;
      }
      half_width *= 0.25;
      // Jumps cannot make a lower minimum outside a bracket whose ends are this high.
      while (get_min_rise(bracket) > steep_rise * tolerance_ && half_width > min_half_width) {
        half_widths_[k] = half_width = bracket.half_width;
        bracket = halve_bracket(i, bracket);
      }
    }
  }

  void run_nelder_mead() {
    struct Vertex {
      Vector x;
      double value;
    };
    const auto make_vertex = [&](const Vector& coordinates) {
      Vector x = best_.x;
      for (const int i : indices_) x[i] = coordinates[i];
      x = bounds_.clamp_point(x);
      return Vertex{x, evaluate_profile(x)};
    };
    const auto interpolate = [&](Vector origin, const Vector& target, double fraction) {
      for (const int i : indices_) origin[i] += fraction * (target[i] - origin[i]);
      return origin;
    };
    std::vector<Vertex> vertices{{best_.x, best_.get_value()}};
    for (std::size_t k = 0; k < indices_.size(); ++k) {
      Vector x = vertices[0].x;
      x[indices_[k]] += (x[indices_[k]] + half_widths_[k] < bounds_.upper[indices_[k]] ? 1 : -1) *
                        half_widths_[k];
      vertices.push_back(make_vertex(x));
    }
    for (std::size_t step = 0; step < 200 * indices_.size(); ++step) {
      std::ranges::sort(vertices, {}, &Vertex::value);
      Vertex& worst = vertices.back();
      if (!(worst.value - vertices[0].value > 0.1 * tolerance_)) return;
      Vector centre = vertices[0].x;
      for (std::size_t k = 1; k < indices_.size(); ++k)
        centre = interpolate(centre, vertices[k].x, 1 / static_cast<double>(k + 1));
      Vertex candidate = make_vertex(interpolate(centre, worst.x, -1));
      if (candidate.value < vertices[0].value) {
        if (Vertex expanded = make_vertex(interpolate(centre, worst.x, -2));
            expanded.value < candidate.value)
          candidate = std::move(expanded);
      } else if (candidate.value >= vertices[indices_.size() - 1].value) {
        candidate = make_vertex(interpolate(centre, worst.x, 0.5));
      }
      if (candidate.value < worst.value) {
        worst = std::move(candidate);
      } else {
        for (std::size_t k = 1; k < vertices.size(); ++k)
          vertices[k] = make_vertex(interpolate(vertices[0].x, vertices[k].x, 0.5));
      }
    }
  }

  Minimizer& minimizer_;
  const Bounds& bounds_;
  std::vector<int> indices_;
  Minimum best_;
  double tolerance_;
  bool has_smooth_parameters_;
  int value_evaluation_count_ = 0;
  Vector half_widths_;
};

}  // namespace

Minimum minimize_derivative_free(Minimizer& minimizer, Minimum start, const Bounds& bounds,
                                 int* evaluation_count) {
  const std::span<const int> nonsmooth = minimizer.get_objective().get_nonsmooth_parameters();
  std::vector<int> indices(nonsmooth.begin(), nonsmooth.end());
  std::erase_if(indices, [&](int i) { return bounds.is_fixed(i); });
  if (indices.empty()) return start;
  DerivativeFreeSearch search(minimizer, std::move(start), bounds, std::move(indices));
  Minimum minimum = search.run();
  if (evaluation_count != nullptr) *evaluation_count += search.get_value_evaluation_count();
  return minimum;
}

}  // namespace femtobarn::minimize
