#pragma once

// The errors of a track whose scattering and energy loss depend on an uncertain momentum.
//
// A linearised fit takes both from the fitted momentum. The scattering of a slow particle grows as
// its squared curvature, and its loss faster still, so a curvature that fluctuates downwards gets
// too small an error. The functions here give the mean squared deviation from the true parameters
// instead. Their terms are those of an expansion in the curvature's relative error, and their
// constants are calibrated to a pull RMS of 1 in simulated trackers of 3 to 6 layers.

#include "tracks/model/parameters.hpp"
#include "tracks/model/symmetric_matrix.hpp"
#include "tracks/propagation/material.hpp"

namespace femtobarn::tracks {

/// Returns 1 / gamma^2, for `mass` in GeV and `inverse_momentum2` in 1/GeV^2. The scattering angle
/// grows as the curvature to the power of 1 + 1 / gamma^2.
template <class T>
FEMTOBARN_HOST_DEVICE T compute_inverse_gamma2(const T& mass, const T& inverse_momentum2) {
  return 1 - reciprocal(compute_inverse_beta2(mass, inverse_momentum2));
}

/// Multiplies the variance of the curvature by `factor`, together with the part of each other
/// error that is correlated with it.
template <class T>
FEMTOBARN_HOST_DEVICE void inflate_curvature_variance(TrackCovariance<T>& covariance,
                                                      const T& factor) {
  T row[state::size];
  FEMTOBARN_UNROLL
  for (int i = 0; i < state::size; ++i) row[i] = covariance(state::k, i);
  covariance.add_outer_product(row, (factor - 1) * reciprocal(clamp_below(row[state::k], 1e-60)));
}

/// The effect of the error of a fitted q/p on the errors of an extrapolation from its point.
template <class T>
struct MomentumUncertainty {
  T q_over_p_variance = T(0);  ///< to add to the squared q/p that determines the scattering
  T loss_coefficient = T(0);

  MomentumUncertainty() = default;

  /// `variance` is that of `q_over_p`, and `mass` is in GeV.
  FEMTOBARN_HOST_DEVICE MomentumUncertainty(const T& mass, const T& q_over_p, const T& variance) {
    const T inverse_gamma2 = compute_inverse_gamma2(mass, T(square(q_over_p)));
    q_over_p_variance = variance * (1 + 1.75 * inverse_gamma2);
    loss_coefficient =
        22 * inverse_gamma2 * variance * reciprocal(square(q_over_p) + variance + 1e-60);
  }

  /// Returns the factor for inflate_curvature_variance after an energy loss, which has multiplied
  /// a deviation of q/p by `derivative`.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE T compute_loss_inflation(const T& derivative) const {
    return 1 + loss_coefficient * clamp_below(T(derivative - 1), 0);
  }
};

/// Applies the inflation of a fit's covariance to its smoothed states.
template <class T>
struct StateInflation {
  T angle_factor = T(1), curvature_factor = T(1);  ///< of the variances at the first hit
  MomentumUncertainty<T> uncertainty;              ///< at the first hit

  /// `derivative` is that of the state's q/p by q/p at the first hit.
  FEMTOBARN_HOST_DEVICE void apply(TrackCovariance<T>& covariance, const T& derivative) const {
    const T scale = math::sqrt(angle_factor);
    covariance.scale_variable(state::psi, scale);
    covariance.scale_variable(state::tau, scale);
    covariance.scale_variable(state::k, scale);
    inflate_curvature_variance(covariance, T(curvature_factor / angle_factor *
                                             uncertainty.compute_loss_inflation(derivative)));
  }
};

}  // namespace femtobarn::tracks
