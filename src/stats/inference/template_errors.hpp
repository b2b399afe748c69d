#pragma once

#include "graph/backend/compiled_function.hpp"
#include "stats/inference/fit_outcome.hpp"
#include "stats/likelihood/likelihood_state.hpp"
#include "stats/likelihood/template_term.hpp"

namespace femtobarn::stats {

/// The template likelihood lets each bin fluctuate independently, so its curvature includes the
/// uncertainty of each template's total. A yield multiplies a normalised template and does not
/// depend on that total. This class removes that uncertainty by the sandwich estimate.
class TemplateErrors {
 public:
  /// Empty unless `state` has a template term.
  static std::optional<TemplateErrors> create(LikelihoodState& state);

  /// Full matrices over the free parameters, with 0 in the rows of inactive ones.
  struct Covariances {
    Vector inverse_hessian;
    Vector sandwich;
  };

  /// Selects the variance of a bin of the data: its count, or its mean under the model.
  enum class DataVariance : std::uint8_t { observed, expected };

  /// The covariances at `x`, with the parameters that are not `active` fixed. The fit's
  /// `covariance` sets the steps of the numerical derivatives.
  Covariances compute_covariances(const Vector& x, const Vector& covariance,
                                  const std::vector<bool>& active, DataVariance data_variance);

  /// The corrected covariance of the fit. Parameters that are at a limit or undetermined keep their
  /// errors.
  Vector correct_covariance(const FitOutcome& outcome);

  /// A description of the problem if sparse templates bias a parameter by more than half its error
  /// in the corrected `covariance`; otherwise an empty string.
  std::string describe_bias(const FitOutcome& outcome, const Vector& covariance);

 private:
  struct Term {
    const TemplateData& data;
    CompiledFunction yields;
  };

  TemplateErrors(LikelihoodState& state, std::vector<Term> terms)
      : function_(state.function), terms_(std::move(terms)), is_sum_(state.term_data.size() > 1) {}

  /// What the templates' totals add to the variance of the gradient at `x`.
  Vector compute_variance_correction(const Vector& x, const Vector& covariance,
                                     const std::vector<bool>& active, DataVariance data_variance);

  /// describe_bias for one term. `inverse` is the inverse Hessian of the `active` parameters.
  std::string describe_term_bias(Term& term, const Vector& x, const Vector& covariance,
                                 const std::vector<bool>& active, const Vector& inverse);

  /// The yields, followed by the residuals of the constraints.
  Vector evaluate_quantities(Term& term, const Vector& x);

  /// Row i holds the derivatives of the `quantities` at `x` by parameter i, or 0 if it is inactive.
  Vector compute_transposed_jacobian(Term& term, const Vector& x, const Vector& quantities,
                                     const Vector& covariance, const std::vector<bool>& active);

  LikelihoodFunction& function_;
  std::vector<Term> terms_;
  bool is_sum_;  // whether the likelihood has several data sets
};

}  // namespace femtobarn::stats
