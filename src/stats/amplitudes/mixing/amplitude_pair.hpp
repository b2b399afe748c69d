#pragma once

// The amplitudes of a meson and of its antimeson to one final state, on one list of waves.

#include "stats/amplitudes/model/model.hpp"

namespace femtobarn::amplitudes {

/// The products of the amplitudes A and Abar, summed over incoherent components; or their
/// integrals.
struct AmplitudeProducts {
  Expr direct;               ///< |A|^2
  Expr conjugate;            ///< |Abar|^2
  ComplexExpr interference;  ///< conj(A) Abar
};

class AmplitudePair {
 public:
  /// The pair has the phase space and the acceptance of `direct`, whose efficiency is multiplied by
  /// `efficiency`. Abar is `sign` times the amplitude of `conjugate`.
  AmplitudePair(const Model& direct, const Model& conjugate, double sign, const Expr& efficiency);

  /// Has each wave of the two amplitudes once, so a mirrored wave that A also has costs nothing.
  [[nodiscard]] const Model& model() const { return *model_; }

  /// Returns terms whose sum is the efficiency.
  [[nodiscard]] std::vector<EfficiencyTerm> list_efficiency_terms() const;

  /// Returns the products at a point of phase space.
  [[nodiscard]] const AmplitudeProducts& values() const { return values_; }

  /// Returns the integrals of the products over the sides that `box` has in phase space, with the
  /// acceptance of `term`, one of list_efficiency_terms(), but without its factor.
  [[nodiscard]] AmplitudeProducts integrate_products(const EfficiencyTerm& term,
                                                     const Box& box) const;

 private:
  std::shared_ptr<const Model> model_;
  std::vector<ComplexExpr> direct_coefficients_;
  std::vector<ComplexExpr> conjugate_coefficients_;
  AmplitudeProducts values_;
};

}  // namespace femtobarn::amplitudes
