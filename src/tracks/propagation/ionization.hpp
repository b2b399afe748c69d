#pragma once

// The ionisation loss of a heavy particle of unit charge, as the Review of Particle Physics gives
// it in "Passage of particles through matter". Energies are in GeV, and paths in radiation lengths.
// y is ln(beta^2 gamma^2).

#include <numbers>

#include "femtobarn/tracks/material.hpp"
#include "tracks/model/arithmetic.hpp"
#include "tracks/model/loss_model.hpp"

namespace femtobarn::tracks {

/// Validates `substance`. Without one, the model is disabled and every loss is 0.
LossModel make_loss_model(const std::optional<Substance>& substance);

/// Below this beta gamma, Bethe's formula fails and a particle counts as stopped. The range that
/// remains to a proton is 0.02 mm of silicon.
inline constexpr double min_beta_gamma = 0.05;

/// The kinematics of collisions with electrons. A particle lighter than one is treated as one.
template <class T>
struct CollisionKinematics {
  T beta_gamma2, gamma, inverse_beta2;
  T recoil;  ///< the largest energy transfer is 2 m_e beta^2 gamma^2 / recoil

  FEMTOBARN_HOST_DEVICE CollisionKinematics(const T& mass, const T& momentum2) {
    const T inverse_mass = reciprocal(clamp_below(mass, broadcast<T>(electron_mass)));
    beta_gamma2 = clamp_below(momentum2 * square(inverse_mass),
                              broadcast<T>(min_beta_gamma * min_beta_gamma));
    assign_where(beta_gamma2 > 0x1p60F, beta_gamma2, T(0x1p60F));
    gamma = positive_sqrt(T(1 + beta_gamma2));
    inverse_beta2 = 1 + reciprocal(beta_gamma2);
    const T mass_ratio = broadcast<T>(electron_mass) * inverse_mass;
    recoil = 1 + mass_ratio * (2 * gamma + mass_ratio);
  }
};

template <class T>
struct StoppingPower {
  T value;      ///< the mean loss, in GeV per radiation length
  T log_slope;  ///< d ln(value) / d ln(kinetic energy)
};

/// Evaluates Bethe's formula with the density effect, for `momentum2` = p^2.
template <class T>
FEMTOBARN_HOST_DEVICE StoppingPower<T> compute_stopping_power(const LossModel& model, const T& mass,
                                                              const T& momentum2) {
  CollisionKinematics<T> kinematics(mass, momentum2);
  const T inverse_gamma2 = reciprocal(T(1 + kinematics.beta_gamma2));
  const T beta2 = kinematics.beta_gamma2 * inverse_gamma2;
  const T ln2 = broadcast<T>(std::numbers::ln2);
  const T y = ln2 * approximate_log2(kinematics.beta_gamma2);

  const T d = clamp_below(T(broadcast<T>(model.y1) - y), T(0));
  const T a2 = broadcast<T>(model.transition[0]);
  const T a3 = broadcast<T>(model.transition[1]);
  const T a4 = broadcast<T>(model.transition[2]);
  const auto is_below_transition = y < broadcast<T>(model.y0);
  const T conductor_delta = broadcast<T>(model.conductor_term) * kinematics.beta_gamma2;
  const T delta = math::select(is_below_transition, conductor_delta,
                               y - broadcast<T>(model.c) + square(d) * (a2 + d * (a3 + d * a4)));
  const T delta_slope = math::select(is_below_transition, conductor_delta,
                                     1 - d * (2 * a2 + d * (3 * a3 + 4 * d * a4)));

  // Twice the bracket of Bethe's formula, and its derivative by y.
  const T bracket = clamp_below(T(broadcast<T>(model.log_constant) + 2 * (y - beta2) -
                                  ln2 * approximate_log2(kinematics.recoil) - delta),
                                T(1));
  const T bracket_slope = 2 * (1 - beta2 * inverse_gamma2) - delta_slope -
                          0.5F * beta2 * (1 - reciprocal(kinematics.recoil));
  const T y_slope = 2 * kinematics.gamma * reciprocal(T(kinematics.gamma + 1));
  return {broadcast<T>(model.scale) * kinematics.inverse_beta2 * bracket,
          (bracket_slope * reciprocal(bracket) - inverse_gamma2) * y_slope};
}

template <class T>
struct EnergyLoss {
  T q_over_p;    ///< after the material; unchanged if the particle stops
  T derivative;  ///< of `q_over_p` by its value before the material
  T energy;      ///< the mean loss, in GeV
  Mask<T> is_stopped;
};

/// Takes a particle through material. For negative `radiation_lengths` it goes backwards, and gains
/// the energy. A q/p of 0 is unchanged.
///
/// The stopping power is expanded as a power of the kinetic energy, so one evaluation suffices
/// while that energy changes by less than 1/8. Thicker material takes several steps.
template <class T>
FEMTOBARN_HOST_DEVICE EnergyLoss<T> apply_energy_loss(const LossModel& model, const T& mass,
                                                      const T& q_over_p, T radiation_lengths) {
  if (!model.is_enabled) return {q_over_p, T(1), T(0), Mask<T>(false)};
  constexpr float max_fraction = 0.125;
  constexpr int max_steps = 256;
  const T mass2 = square(mass);
  const T initial_momentum2 = reciprocal<true>(clamp_below(square(q_over_p), T(0x1p-80F)));
  const T initial_energy2 = initial_momentum2 + mass2;
  const T inverse_initial_energy = reciprocal_sqrt(initial_energy2);
  const T initial_energy = initial_energy2 * inverse_initial_energy;
  const T initial_kinetic_energy = initial_momentum2 * reciprocal(T(initial_energy + mass));
  const T min_momentum2 = broadcast<T>(min_beta_gamma * min_beta_gamma) *
                          clamp_below(mass2, broadcast<T>(electron_mass * electron_mass));

  T loss = 0;
  T momentum2 = initial_momentum2;
  T power_ratio = 1;  // of the stopping power now and at the start: d E' / d E
  Mask<T> is_stopped(false);
  FEMTOBARN_NO_UNROLL
  for (int i = 0; i < max_steps; ++i) {
    const T kinetic_energy = initial_kinetic_energy - loss;
    StoppingPower<T> power = compute_stopping_power(model, mass, momentum2);
    const T linear_fraction = power.value * radiation_lengths * reciprocal(kinetic_energy);
    const auto is_thick = math::abs(linear_fraction) > max_fraction;
    const T f =
        math::select(is_thick, math::copysign(T(max_fraction), linear_fraction), linear_fraction);
    const T nf = power.log_slope * f;
    loss += kinetic_energy * f * (1 - nf * (0.5F + broadcast<T>(1. / 6) * (f - 2 * nf)));
    power_ratio *= 1 - nf * (1 + (0.5F * f - nf) * (1 + broadcast<T>(2. / 3) * f - nf));
    momentum2 = initial_momentum2 - loss * (2 * initial_energy - loss);
    is_stopped = is_stopped || (f > 0 && momentum2 < min_momentum2);
    const auto has_remainder = is_thick && !is_stopped;
    if (!math::any(has_remainder)) [[likely]]
      break;
    radiation_lengths = math::select(
        has_remainder, T(radiation_lengths * (1 - f * reciprocal(linear_fraction))), T(0));
  }
  const T momentum_ratio = reciprocal_sqrt(T(momentum2 * reciprocal<true>(initial_momentum2)));
  const T derivative =
      momentum_ratio * square(momentum_ratio) * power_ratio * (1 - loss * inverse_initial_energy);
  return {math::select(is_stopped, q_over_p, q_over_p * momentum_ratio),
          math::select(is_stopped, T(1), derivative),
          math::select(is_stopped, initial_kinetic_energy, loss), is_stopped};
}

/// Returns the variance of the loss in GeV^2, by Bohr's formula with its relativistic factor.
template <class T>
FEMTOBARN_HOST_DEVICE T compute_loss_variance(const LossModel& model, const T& mass,
                                              const T& momentum2, const T& radiation_lengths) {
  CollisionKinematics<T> kinematics(mass, momentum2);
  const T max_transfer =
      broadcast<T>(2 * electron_mass) * kinematics.beta_gamma2 * reciprocal(kinematics.recoil);
  return broadcast<T>(model.scale) * math::abs(radiation_lengths) * max_transfer *
         (kinematics.inverse_beta2 - 0.5F);
}

/// Returns the variance of q/p from straggling, in 1/GeV^2.
template <class T>
FEMTOBARN_HOST_DEVICE T compute_straggling_variance(const LossModel& model, const T& mass,
                                                    const T& q_over_p, const T& radiation_lengths) {
  const T inverse_momentum2 = clamp_below(square(q_over_p), T(0x1p-80F));
  return compute_loss_variance(model, mass, reciprocal(inverse_momentum2), radiation_lengths) *
         square(inverse_momentum2) * (1 + square(mass) * inverse_momentum2);
}

}  // namespace femtobarn::tracks
