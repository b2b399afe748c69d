#pragma once

#include <functional>
#include <memory>

#include "minimize/minimizer.hpp"

namespace femtobarn::minimize {

/// The profile of an objective around a minimum: its value with some parameters fixed, minimised
/// over the others. `indices` always lists the fixed parameters.
class Profile {
 public:
  /// `x` is the minimum and `value` the objective there. `inverse_hessian` predicts how the
  /// minimised parameters move; its NaN entries are ignored. `precision` is the relative precision
  /// of the distance to a crossing.
  Profile(Minimizer& minimizer, Vector x, double value, Vector inverse_hessian,
          double precision = 1e-4);

  /// A copy of `other` for another thread, which has its own `minimizer` of an equal objective.
  Profile(Minimizer& minimizer, const Profile& other);

  struct Point {
    double rise;  ///< above the minimum; infinite where the objective is undefined or infeasible
    Vector x;
    TerminationReason reason = TerminationReason::converged;
    double edm = 0;
  };

  /// The profile with the parameters `indices` at `offsets` from the minimum. `warm_start` is an
  /// earlier point from which to minimise.
  Point evaluate_point(std::span<const int> indices, std::span<const double> offsets,
                       const Point* warm_start = nullptr);

  struct Crossing {
    double factor;             ///< the offset from the minimum, as a multiple of the direction
    Point point;               ///< the last point that was evaluated near the crossing
    bool is_at_bound = false;  ///< a bound or an inequality constraint was reached first
  };

  /// Finds where the profile has risen by `rise` along `direction`, or else where it meets a bound.
  Crossing find_crossing(std::span<const int> indices, std::span<const double> direction,
                         double rise);

  /// An evaluated point that lies significantly below the minimum, or null.
  [[nodiscard]] const Point* find_lower_point() const;

 private:
  /// Moves `start` by the linear response of all parameters to the change of the fixed ones.
  [[nodiscard]] Vector predict_point(std::span<const int> indices, std::span<const double> offsets,
                                     const Vector& start) const;

  /// Whether a fixed parameter moves by more than 3 standard deviations from `start` to `bounds`.
  [[nodiscard]] bool is_long_extrapolation(std::span<const int> indices, const Vector& start,
                                           const Bounds& bounds) const;
  /// Minimises again from `start`, without a prediction, if `minimum` lies above that point.
  void correct_prediction(const Vector& start, const Bounds& bounds, double tolerance,
                          Minimum& minimum);
  /// Whether parameter i is profiled in its reciprocal; see Objective::can_diverge.
  [[nodiscard]] bool uses_reciprocal(int i) const;
  /// find_crossing for one parameter that is profiled in its reciprocal.
  Crossing find_reciprocal_crossing(int i, double direction, double rise);
  /// Finds the crossing on the path whose offsets are get_offsets(factor), up to `max_factor`.
  Crossing search_path(std::span<const int> indices,
                       const std::function<Vector(double)>& get_offsets, double max_factor,
                       double rise);

  Minimizer& minimizer_;
  const Bounds& bounds_;
  Vector x_;
  double value_;
  std::shared_ptr<const Vector> shared_inverse_hessian_;
  const Vector& inverse_hessian_;
  double precision_;
  Point lowest_point_{0, {}};
};

}  // namespace femtobarn::minimize
