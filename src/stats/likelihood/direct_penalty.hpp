#pragma once

#include "stats/likelihood/likelihood_function.hpp"

namespace femtobarn::stats {

/// The exterior quadratic penalty of the conditions of a likelihood's direct terms, plus that of
/// its positivity conditions if it has any.
class DirectTermPenalty final : public minimize::InequalityConstraints {
 public:
  explicit DirectTermPenalty(LikelihoodFunction& function) : function_(function) {}

  Penalty evaluate_penalty(const double* x, const Settings& settings, double* gradient,
                           double* hessian) override;
  [[nodiscard]] const std::vector<Vector>& get_violation_gradients() const override {
    return violation_gradients_;
  }
  void reset_violations() override;
  bool set_continuation(bool is_enabled) override;
  bool refine_continuation(const double* x) override;

 private:
  /// Null if the likelihood has no positivity conditions.
  minimize::InequalityConstraints* get_positivity_penalty();

  LikelihoodFunction& function_;
  std::set<std::pair<std::size_t, std::size_t>> violated_conditions_;  // by term and index
  std::vector<Vector> violation_gradients_;
};

}  // namespace femtobarn::stats
