#pragma once

#include <cstdint>

#include "minimize/constrained_newton.hpp"

namespace femtobarn::minimize {

/// The number of random points that a search for a finite value tries.
inline constexpr int max_random_points = 200;

/// Minimises an objective, subject to its inequality constraints, and counts the evaluations. The
/// `bounds` argument of each method is the objective's own bounds, or narrower ones.
class Minimizer {
 public:
  /// `max_evaluations` applies to each run of Newton's method, and `tolerance` to the EDM in
  /// minimize_with_restarts.
  Minimizer(Objective& objective, int max_evaluations, double tolerance = default_tolerance)
      : objective_(objective), max_evaluations_(max_evaluations), tolerance_(tolerance) {}

  [[nodiscard]] Objective& get_objective() const { return objective_; }
  /// Includes the evaluations of subsamples and of the surrogate.
  [[nodiscard]] int get_evaluation_count() const {
    return evaluation_count_ + (surrogate_minimizer_ ? surrogate_minimizer_->evaluation_count_ : 0);
  }
  /// The minimiser of the objective's surrogate, if minimize_with_restarts has found that to be
  /// accurate at the minimum; otherwise null.
  [[nodiscard]] Minimizer* get_surrogate_minimizer() const {
    return is_surrogate_accurate_ ? surrogate_minimizer_.get() : nullptr;
  }

  /// Runs Newton's method from `start`, with the non-smooth parameters fixed.
  Minimum minimize_smooth(const Vector& start, const Bounds& bounds,
                          double tolerance = default_tolerance);

  /// Finds the local minimum downhill of `start`, over the non-smooth parameters too.
  Minimum minimize_local(const Vector& start, const Bounds& bounds,
                         double tolerance = default_tolerance);

  /// minimize_local, for a `start` near a minimum whose inverse Hessian is known. A large smooth
  /// problem then needs only gradients, and the result may have no Hessian.
  Minimum refit(const Vector& inverse_hessian, const Vector& start, const Bounds& bounds,
                double tolerance = default_tolerance);

  /// Finds a local minimum, warm-started from a surrogate or from subsamples. While that minimum is
  /// not converged or is degenerate, restarts up to `max_restarts` times from other points. Unless
  /// that is 0, it then searches for mirror minima. The result is undefined only if no point with a
  /// finite value was found.
  Minimum minimize_with_restarts(const Vector& start, const Bounds& bounds, int max_restarts);

  /// Returns `x` with its derivatives, and a status that says whether it is a feasible minimum to
  /// within `tolerance`.
  Minimum verify_minimum(const Vector& x, const Bounds& bounds, double tolerance);

 private:
  Minimum evaluate_point(const Vector& x, std::size_t stride);
  void run_newton(Minimum& point, const Bounds& bounds, const NewtonOptions& options);
  /// Runs Newton's method with the non-smooth parameters fixed at their values in `point`.
  void run_smooth_newton(Minimum& point, Bounds bounds, const NewtonOptions& options);
  Minimum minimize_from_subsamples(const Vector& start, const Bounds& bounds, std::size_t stride);
  /// Runs minimize_with_restarts on the objective's surrogate, and Newton's method on the objective
  /// from there. Returns nothing if there is no surrogate, or if it proves inaccurate.
  std::optional<Minimum> minimize_from_surrogate(const Vector& start, const Bounds& bounds,
                                                 int max_restarts);
  /// One attempt of minimize_with_restarts.
  Minimum minimize_from_cold_start(const Vector& start, const Bounds& bounds);
  /// The parameters that are at a bound or unconstrained.
  [[nodiscard]] std::vector<int> find_degenerate_parameters(const Minimum& minimum,
                                                            const Bounds& bounds) const;
  /// The lowest of `candidate_count` random points with a finite value; `centre` if none is found.
  Vector sample_feasible_point(const Vector& centre, const Bounds& bounds, std::uint64_t seed,
                               int candidate_count);

  Objective& objective_;
  int max_evaluations_;
  double tolerance_;
  int evaluation_count_ = 0;
  int attempt_count_ = 0;  // the calls of minimize_from_cold_start
  Minimum initial_point_;  // of the first attempt, if the objective is a surrogate
  std::unique_ptr<Objective> surrogate_;
  std::unique_ptr<Minimizer> surrogate_minimizer_;
  bool is_surrogate_accurate_ = false;
};

}  // namespace femtobarn::minimize
