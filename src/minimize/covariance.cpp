#include "minimize/covariance.hpp"

#include <algorithm>
#include <cmath>
#include <memory>
#include <set>

#include "core/linear_algebra.hpp"
#include "minimize/block_cholesky.hpp"
#include "minimize/profile.hpp"

namespace femtobarn::minimize {
namespace {

/// The relative precision to which a profile's crossing is bracketed before it is interpolated.
constexpr double profile_error_precision = 0.03;

/// If a large problem has more parameters at a bound than this, their profiles are replaced by the
/// reduced models, because each point of a profile is a fit.
constexpr std::size_t max_profiled_bounds = 8;

/// The second-order model of the objective in one parameter, with the other parameters minimised.
struct ReducedModel {
  double slope;
  double curvature;
  Vector direction;  ///< the shift of each parameter, per unit of this one
};

class CovarianceEstimator {
 public:
  CovarianceEstimator(Minimizer& minimizer, const Minimum& minimum)
      : minimizer_(minimizer),
        minimum_(minimum),
        bounds_(minimizer.get_objective().get_bounds()),
        n_(minimizer.get_objective().get_parameter_count()),
        error_scale_(minimizer.get_objective().get_error_scale()),
        uses_hessian_(bounds_.mark_free_parameters()) {}

  CovarianceEstimate run() && {
    Objective& objective = minimizer_.get_objective();
    for (const int i : objective.get_nonsmooth_parameters()) uses_hessian_[i] = false;
    for (int i = 0; i < n_; ++i) {
      if (!bounds_.is_fixed(i) && (is_at_bound(i) || is_constrained(i)))
        estimate_.at_bound.push_back(i);
    }
    for (const int i : invert_hessian()) mark_undetermined(i, reduce_model(i));
    has_many_profiles_ = n_ > max_small_size && estimate_.at_bound.size() > max_profiled_bounds;
    mark_numerically_singular();
    estimate_.covariance = estimate_.inverse_hessian = block_inverse_;
    if (std::optional<Vector> gradient_covariance =
            objective.compute_gradient_covariance(minimum_.x.data())) {
      // Derivatives with respect to parameters outside the inverted block need not be finite.
      for (int k = 0; k < n_ * n_; ++k) {
        if (block_inverse_[k / n_ * (n_ + 1)] == 0 || block_inverse_[k % n_ * (n_ + 1)] == 0)
          (*gradient_covariance)[k] = 0;
      }
      // The sandwich estimate (Langenbruch, Eur. Phys. J. C 82 (2022) 393).
      estimate_.covariance = compute_sandwich(block_inverse_, n_, *gradient_covariance);
    }
    if (minimum_.status.reason != TerminationReason::infeasible) {
      if (minimum_.is_converged()) add_constrained_errors();
      for (int i = 0; i < n_; ++i) {
        if (!uses_hessian_[i] && !bounds_.is_fixed(i)) add_profile_covariance(i);
      }
    }
    for (const int i : undetermined_) {
      estimate_.undetermined.push_back(i);
      for (int j = 0; j < n_; ++j)
        estimate_.covariance[i * n_ + j] = estimate_.covariance[j * n_ + i] = std::nan("");
    }
    return std::move(estimate_);
  }

 private:
  [[nodiscard]] bool is_at_bound(int i) const {
    return minimum_.is_at_bound(i, bounds_) || has_diverged(i);
  }

  /// Sets `block_inverse_`, and returns the rows that make the Hessian singular. The parameters at
  /// a kink, or at a bound where the objective is regular, stay in `uses_hessian_` only if the
  /// Hessian gives them meaningful errors.
  std::vector<int> invert_hessian() {
    const Objective& objective = minimizer_.get_objective();
    std::vector<int> tentative;
    for (const int i : estimate_.at_bound) {
      if (!is_at_bound(i) || !minimum_.is_converged()) continue;
      if (objective.is_regular_at_bounds()) tentative.push_back(i);
      uses_hessian_[i] = uses_hessian_[i] && objective.is_regular_at_bounds();
    }
    for (const int i : objective.get_kinked_parameters()) {
      if (minimum_.x[i] == 0 && uses_hessian_[i] && minimum_.is_converged()) tentative.push_back(i);
    }
    const auto invert = [&] {
      return invert_active_block(block_inverse_ = minimum_.hessian, uses_hessian_,
                                 objective.get_instruction_set());
    };
    if (!tentative.empty() && invert().empty() && std::ranges::all_of(tentative, [&](int i) {
          const double width = bounds_.upper[i] - bounds_.lower[i];
          return block_inverse_[i * n_ + i] * error_scale_ < width * width;
        }))
      return {};
    for (const int i : tentative) uses_hessian_[i] = false;
    return invert();
  }

  [[nodiscard]] bool is_constrained(int i) const {
    return !minimum_.constrained_scales.empty() && minimum_.constrained_scales[i] > 0;
  }

  /// Whether the minimum lies at an infinite value of parameter i, which then counts as a bound.
  [[nodiscard]] bool has_diverged(int i) const {
    return minimum_.is_converged() && minimizer_.get_objective().can_diverge(i) &&
           is_divergent(minimum_.x[i], bounds_.upper[i], get_hessian(i, i) / error_scale_);
  }

  [[nodiscard]] double get_hessian(int i, int j) const { return minimum_.hessian[i * n_ + j]; }

  /// The model for parameter i, which lies outside the inverted block, with the parameters of that
  /// block minimised.
  [[nodiscard]] ReducedModel reduce_model(int i) const {
    ReducedModel model{minimum_.gradient[i], get_hessian(i, i), Vector(n_)};
    for (int b = 0; b < n_; ++b) {
      const double coupling = get_hessian(i, b);
      for (int a = 0; a < n_ && coupling != 0; ++a)
        model.direction[a] -= block_inverse_[b * n_ + a] * coupling;
    }
    for (int a = 0; a < n_; ++a) {
      model.slope += model.direction[a] * minimum_.gradient[a];
      model.curvature += model.direction[a] * get_hessian(i, a);
    }
    model.direction[i] = 1;
    return model;
  }

  /// Marks parameter i as undetermined, together with the parameters that can compensate for a
  /// change of it.
  void mark_undetermined(int i, const ReducedModel& model) {
    undetermined_.insert(i);
    if (!(std::abs(model.curvature) < 1e-2 * get_hessian(i, i))) return;
    for (int k = 0; k < n_; ++k) {
      if (math::square(model.direction[k]) * get_hessian(k, k) > 1e-3 * get_hessian(i, i))
        undetermined_.insert(k);
    }
  }

  void mark_numerically_singular() {
    for (int i = 0; i < n_; ++i) {
      if (is_numerically_singular(minimum_.x[i], bounds_.lower[i], bounds_.upper[i],
                                  get_hessian(i, i) / error_scale_,
                                  block_inverse_[i * n_ + i] * error_scale_))
        undetermined_.insert(i);
    }
  }

  /// The profile along parameter i, in which the others are predicted to move along `direction`.
  /// `minimizer` has the `value` at the minimum.
  [[nodiscard]] Profile make_profile(Minimizer& minimizer, double value, int i,
                                     const Vector& direction, double precision) const {
    Vector predictor(minimum_.hessian.size());
    for (int k = 0; k < n_; ++k) predictor[k * n_ + i] = direction[k];
    return {minimizer, minimum_.x, value, std::move(predictor), precision};
  }

  /// Returns the crossing of the profile of parameter i from the offset `step`, if the objective
  /// confirms the one that its surrogate has.
  std::optional<Profile::Crossing> find_surrogate_crossing(int i, const Vector& direction,
                                                           double step) const {
    Minimizer* const minimizer = minimizer_.get_surrogate_minimizer();
    if (minimizer == nullptr) return {};
    const double value = minimizer->get_objective().evaluate(minimum_.x.data(), nullptr, nullptr);
    Profile profile = make_profile(*minimizer, value, i, direction, profile_error_precision);
    Profile::Crossing crossing = profile.find_crossing({&i, 1}, {&step, 1}, 0.5 * error_scale_);
    if (profile.find_lower_point() != nullptr) return {};
    const double rise =
        minimizer_.get_objective().evaluate(crossing.point.x.data(), nullptr, nullptr) -
        minimum_.get_value();
    // Up to a bound that the profile reaches well before its rise, the length is exact.
    if (crossing.is_at_bound && crossing.point.rise > 0.01 * error_scale_ &&
        std::abs(rise / crossing.point.rise - 1) < 0.5 && rise < 0.45 * error_scale_)
      return crossing;
    const double correction = std::sqrt(crossing.point.rise / rise);
    if (crossing.is_at_bound || !(std::abs(correction - 1) < profile_error_precision)) return {};
    const double distance =
        step < 0 ? minimum_.x[i] - bounds_.lower[i] : bounds_.upper[i] - minimum_.x[i];
    crossing.factor = std::min(correction * crossing.factor, distance / std::abs(step));
    return crossing;
  }

  /// The shift of all parameters at the farther end of the profile interval of parameter i, or an
  /// empty vector if the profile does not rise. The search starts at the offsets -step and step.
  Vector find_longer_side(int i, const Vector& direction, double step) {
    const bool is_nonsmooth = minimizer_.get_objective().is_nonsmooth(i);
    Profile profile = make_profile(minimizer_, minimum_.get_value(), i, direction,
                                   is_nonsmooth ? 1e-4 : profile_error_precision);
    const bool is_at_bound = minimum_.is_at_bound(i, bounds_);
    const bool is_lower_nearer =
        minimum_.x[i] - bounds_.lower[i] < bounds_.upper[i] - minimum_.x[i];
    Profile::Crossing longest{};
    double offset = 0;
    for (const double side : {-step, step}) {
      if (has_diverged(i) ? side > 0 : is_at_bound && is_lower_nearer == (side < 0)) continue;
      const std::optional<Profile::Crossing> estimate = find_surrogate_crossing(i, direction, side);
      Profile::Crossing crossing =
          estimate ? *estimate : profile.find_crossing({&i, 1}, {&side, 1}, 0.5 * error_scale_);
      if (!(crossing.factor > longest.factor)) continue;
      offset = side * crossing.factor;
      longest = std::move(crossing);
    }
    if (const Profile::Point* lower = profile.find_lower_point()) estimate_.lower_point = lower->x;
    if (!(std::isfinite(offset) && offset != 0 && longest.point.rise > 1e-6 * error_scale_))
      return {};
    Vector shift(n_);
    for (int k = 0; k < n_; ++k) {
      if (uses_hessian_[k]) shift[k] = longest.point.x[k] - minimum_.x[k];
    }
    shift[i] = offset;
    return shift;
  }

  void add_outer_product(const Vector& shift) {
    for (int a = 0; a < n_; ++a) {
      for (int b = 0; b < n_ && shift[a] != 0; ++b) {
        estimate_.covariance[a * n_ + b] += shift[a] * shift[b];
        estimate_.inverse_hessian[a * n_ + b] += shift[a] * shift[b] / error_scale_;
      }
    }
  }

  /// Adds the covariance of parameter i, and of the parameters that are correlated with it, from
  /// its profile interval.
  void add_profile_covariance(int i) {
    const ReducedModel model = reduce_model(i);
    const double width = bounds_.get_width(i, minimum_.x[i]);
    // `step` is the offset at which the reduced model has risen by half the error scale.
    const double slope = std::abs(model.slope);
    const double step =
        error_scale_ /
        (slope + std::sqrt(slope * slope + error_scale_ * std::max(model.curvature, 0.0)));
    if (has_many_profiles_ && is_at_bound(i) && !has_diverged(i) && step < width &&
        !minimizer_.get_objective().is_nonsmooth(i)) {
      Vector shift = model.direction;
      for (double& entry : shift) entry *= step;
      add_outer_product(shift);
      return;
    }
    const Vector shift = find_longer_side(
        i, model.direction, std::isfinite(step) ? std::min(step, 0.8 * width) : 1e-3 * width);
    if (shift.empty() || (!has_diverged(i) && is_degenerate_direction(i, model, shift[i]))) {
      mark_undetermined(i, model);
    } else {
      add_outer_product(shift);
    }
  }

  /// Whether other parameters compensate for a move of parameter i away from its bound, until they
  /// reach their own bounds.
  bool is_degenerate_direction(int i, const ReducedModel& model, double interval_length) {
    if (!(std::abs(model.curvature) < 1e-2 * get_hessian(i, i)) ||
        std::abs(model.slope * interval_length) > 0.02 * error_scale_)
      return false;
    const double offset = 0.02 * interval_length;
    return make_profile(minimizer_, minimum_.get_value(), i, model.direction, 0)
               .evaluate_point({&i, 1}, {&offset, 1})
               .rise < 1e-5 * error_scale_;
  }

  /// The penalised Hessian describes only displacements along the boundary of an inequality
  /// constraint. The profile of each restricted parameter adds the displacements away from the
  /// boundary, and gives that parameter's error.
  void add_constrained_errors() {
    std::vector<std::pair<int, double>> profile_errors;
    for (int i = 0; i < n_; ++i) {
      if (!is_constrained(i) || !uses_hessian_[i] || undetermined_.contains(i)) continue;
      const Vector shift = find_longer_side(i, Vector(n_), minimum_.constrained_scales[i]);
      if (shift.empty()) {
        undetermined_.insert(i);
        continue;
      }
      profile_errors.emplace_back(i, std::abs(shift[i]));
      // The rank-one term that makes row i that of the shift's outer product.
      Vector correction(n_);
      for (int k = 0; k < n_; ++k)
        correction[k] = shift[i] * shift[k] - estimate_.covariance[i * n_ + k];
      if (!(correction[i] > 0.1 * shift[i] * shift[i])) continue;
      const double norm = std::sqrt(correction[i]);
      for (double& entry : correction) entry /= norm;
      add_outer_product(correction);
    }
    for (const auto& [i, error] : profile_errors) {
      set_error(estimate_.covariance, i, error);
      set_error(estimate_.inverse_hessian, i, error / std::sqrt(error_scale_));
    }
  }

  /// Rescales the row and column of parameter i, which keeps its correlations.
  void set_error(Vector& covariance, int i, double error) const {
    const double factor = error / std::sqrt(covariance[i * n_ + i]);
    for (int k = 0; k < n_; ++k) {
      covariance[i * n_ + k] *= factor;
      covariance[k * n_ + i] *= factor;
    }
  }

  Minimizer& minimizer_;
  const Minimum& minimum_;
  const Bounds& bounds_;
  int n_;
  double error_scale_;
  std::vector<bool> uses_hessian_;
  Vector block_inverse_;  // of the non-singular Hessian rows in `uses_hessian_`
  bool has_many_profiles_ = false;
  std::set<int> undetermined_;
  CovarianceEstimate estimate_;
};

}  // namespace

std::vector<int> invert_active_block(Vector& matrix, const std::vector<bool>& active,
                                     InstructionSet instruction_set) {
  const auto n = static_cast<int>(active.size());
  if (n <= max_small_size) return invert_positive_block(matrix, active, min_pivot);
  const auto storage = std::make_unique_for_overwrite<double[]>(matrix.size());
  return BlockCholesky(n, storage.get(), instruction_set).invert(matrix.data(), active);
}

CovarianceEstimate estimate_covariance(Minimizer& minimizer, const Minimum& minimum) {
  return CovarianceEstimator(minimizer, minimum).run();
}

}  // namespace femtobarn::minimize
