#include "minimize/profile.hpp"

#include <algorithm>
#include <cmath>

#include "core/linear_algebra.hpp"

namespace femtobarn::minimize {
namespace {

Vector replace_undefined_entries(Vector matrix) {
  std::ranges::replace_if(matrix, [](double entry) { return !std::isfinite(entry); }, 0.0);
  return matrix;
}

}  // namespace

Profile::Profile(Minimizer& minimizer, Vector x, double value, Vector inverse_hessian,
                 double precision)
    : minimizer_(minimizer),
      bounds_(minimizer.get_objective().get_bounds()),
      x_(std::move(x)),
      value_(value),
      shared_inverse_hessian_(
          std::make_shared<const Vector>(replace_undefined_entries(std::move(inverse_hessian)))),
      inverse_hessian_(*shared_inverse_hessian_),
      precision_(precision) {}

Profile::Profile(Minimizer& minimizer, const Profile& other)
    : minimizer_(minimizer),
      bounds_(minimizer.get_objective().get_bounds()),
      x_(other.x_),
      value_(other.value_),
      shared_inverse_hessian_(other.shared_inverse_hessian_),
      inverse_hessian_(*shared_inverse_hessian_),
      precision_(other.precision_) {}

Vector Profile::predict_point(std::span<const int> indices, std::span<const double> offsets,
                              const Vector& start) const {
  const std::size_t n = x_.size();
  const std::size_t m = indices.size();
  Vector block(m * m);
  Vector displacement(m);
  for (std::size_t a = 0; a < m; ++a) {
    const int i = indices[a];
    const double target = x_[i] + offsets[a];
    displacement[a] = target - start[i];
    // The other parameters respond linearly to 1 / x[i], so their shift saturates for large x[i].
    if (uses_reciprocal(i) && start[i] * target > x_[i] * x_[i])
      displacement[a] *= x_[i] * x_[i] / (start[i] * target);
    for (std::size_t b = 0; b < m; ++b)
      block[a * m + b] = inverse_hessian_[indices[a] * n + indices[b]];
  }
  Vector x = start;
  const std::optional<Vector> multipliers = solve_positive_definite(block, displacement);
  if (!multipliers) return x;
  for (std::size_t i = 0; i < n; ++i) {
    double shift = 0;
    for (std::size_t a = 0; a < m; ++a)
      shift += inverse_hessian_[i * n + indices[a]] * (*multipliers)[a];
    x[i] += std::clamp(shift, 0.5 * (bounds_.lower[i] - x[i]), 0.5 * (bounds_.upper[i] - x[i]));
  }
  return x;
}

bool Profile::uses_reciprocal(int i) const {
  return minimizer_.get_objective().can_diverge(i) && x_[i] > 0;
}

bool Profile::is_long_extrapolation(std::span<const int> indices, const Vector& start,
                                    const Bounds& bounds) const {
  const double error_scale = minimizer_.get_objective().get_error_scale();
  return std::ranges::any_of(indices, [&](int i) {
    return math::square(bounds.lower[i] - start[i]) >
           9 * error_scale * inverse_hessian_[i * x_.size() + i];
  });
}

void Profile::correct_prediction(const Vector& start, const Bounds& bounds, double tolerance,
                                 Minimum& minimum) {
  Objective& objective = minimizer_.get_objective();
  const double threshold = minimum.get_value() - 1e-3 * objective.get_error_scale();
  const Vector x = bounds.clamp_point(start);
  Vector gradient(x.size());
  Vector hessian(x.size() * x.size());
  if (!(objective.evaluate(x.data(), gradient.data(), hessian.data()) < threshold)) return;
  Minimum alternative = minimizer_.minimize_local(x, bounds, tolerance);
  if (alternative.get_value() < threshold) minimum = std::move(alternative);
}

Profile::Point Profile::evaluate_point(std::span<const int> indices,
                                       std::span<const double> offsets, const Point* warm_start) {
  Bounds bounds = bounds_;
  for (std::size_t a = 0; a < indices.size(); ++a) {
    const int i = indices[a];
    bounds.fix_parameter(i, std::clamp(x_[i] + offsets[a], bounds_.lower[i], bounds_.upper[i]));
  }
  const Vector& start = warm_start != nullptr && warm_start->rise < infinity ? warm_start->x : x_;
  // Newton's last step leaves an error of about the tolerance to the power 1.5.
  const double tolerance = std::max(default_tolerance, 100 * precision_ * precision_);
  // A low precision is used for a parameter at a bound, where the Hessian predicts only the first
  // step.
  const bool is_predicted = precision_ < 1e-2 || start == x_;
  Minimum minimum = minimizer_.refit(inverse_hessian_,
                                     is_predicted ? predict_point(indices, offsets, start) : start,
                                     bounds, tolerance);
  if (minimum.status.reason != TerminationReason::converged) {
    Minimum alternative = minimizer_.minimize_local(x_, bounds, tolerance);
    if (alternative.get_value() < minimum.get_value() || minimum.is_undefined())
      minimum = std::move(alternative);
  }
  // A long linear extrapolation can end in another local minimum.
  if (precision_ < 1e-2 && is_long_extrapolation(indices, start, bounds))
    correct_prediction(start, bounds, tolerance, minimum);
  Point point{minimum.get_value() - value_, std::move(minimum.x), minimum.status.reason,
              minimum.status.edm};
  if (point.rise < lowest_point_.rise) lowest_point_ = point;
  return point;
}

const Profile::Point* Profile::find_lower_point() const {
  const Objective& objective = minimizer_.get_objective();
  // A non-smooth objective has shallow local minima that the search may have missed.
  const double min_depth =
      objective.get_nonsmooth_parameters().empty() ? std::max(0.01, 3 * precision_) : 0.25;
  return lowest_point_.rise < -min_depth * objective.get_error_scale() ? &lowest_point_ : nullptr;
}

Profile::Crossing Profile::find_crossing(std::span<const int> indices,
                                         std::span<const double> direction, double rise) {
  if (indices.size() == 1 && uses_reciprocal(indices[0]))
    return find_reciprocal_crossing(indices[0], direction[0], rise);
  double max_factor = infinity;
  for (std::size_t a = 0; a < indices.size(); ++a) {
    const double bound = (direction[a] < 0 ? bounds_.lower : bounds_.upper)[indices[a]];
    if (direction[a] != 0)
      max_factor = std::min(max_factor, (bound - x_[indices[a]]) / direction[a]);
  }
  const auto get_offsets = [&](double factor) {
    Vector offsets(direction.begin(), direction.end());
    for (double& offset : offsets) offset *= factor;
    return offsets;
  };
  return search_path(indices, get_offsets, max_factor, rise);
}

Profile::Crossing Profile::find_reciprocal_crossing(int i, double direction, double rise) {
  const double x = x_[i];
  // The path is linear in 1 / x, with the initial slope `direction`.
  const auto get_offsets = [&](double factor) {
    return Vector{factor * direction / (1 - factor * direction / x)};
  };
  const double bound = direction < 0 ? bounds_.lower[i] : bounds_.upper[i];
  const double path_end = std::min(bound, std::max(1e9, 1e3 * x));  // stands for infinity
  const double max_factor = path_end > 0 ? x * (1 - x / path_end) / direction : infinity;
  Crossing crossing = search_path({&i, 1}, get_offsets, max_factor, rise);
  crossing.factor =
      (crossing.factor == max_factor ? bound - x : get_offsets(crossing.factor)[0]) / direction;
  return crossing;
}

// The square root of the rise is nearly linear in the factor, so the secant method converges
// quickly.
Profile::Crossing Profile::search_path(std::span<const int> indices,
                                       const std::function<Vector(double)>& get_offsets,
                                       double max_factor, double rise) {
  constexpr int max_iterations = 60;
  Crossing inside{0, {0, x_}, max_factor == 0};
  double outside = infinity;
  double previous_factor = 0;
  double previous_root = 0;
  double factor = std::min(1.0, max_factor);
  for (int iteration = 0; iteration < max_iterations && factor > 0; ++iteration) {
    Point point = evaluate_point(indices, get_offsets(factor), &inside.point);
    const double root = std::sqrt(std::max(point.rise, 0.0) / rise);
    double next_factor = factor + (1 - root) * (factor - previous_factor) / (root - previous_root);
    if (std::abs(root - 1) < precision_)
      return {std::abs(next_factor / factor - 1) < 10 * precision_
                  ? std::min(next_factor, max_factor)
                  : factor,
              std::move(point)};
    if (root < 1) {
      inside = {factor, std::move(point), inside.is_at_bound || factor == max_factor};
    } else {
      outside = factor;
      inside.is_at_bound = point.reason == TerminationReason::infeasible;
    }
    if (inside.factor == max_factor || outside - inside.factor < precision_ * inside.factor ||
        (inside.is_at_bound && outside < precision_))
      return inside;
    const bool is_secant_usable = next_factor > inside.factor &&
                                  next_factor < std::min(outside, 8 * factor) &&
                                  (iteration < 8 || iteration % 2 == 0);
    if (!is_secant_usable)
      next_factor = outside == infinity  ? 8 * factor
                    : inside.factor == 0 ? outside / 8
                                         : 0.5 * (inside.factor + outside);
    previous_factor = factor;
    previous_root = root;
    factor = std::min(next_factor, max_factor);
  }
  if (outside == infinity && factor > 0) {
    inside.factor = max_factor;
    inside.is_at_bound = true;
  }
  return inside;
}

}  // namespace femtobarn::minimize
