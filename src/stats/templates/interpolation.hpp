#pragma once

// The functions of one variable in a HistFactory likelihood, each with two derivatives. At a kink,
// the derivatives are those of the positive side.

#include "stats/templates/tables.hpp"

namespace femtobarn::stats {

struct ValueAndDerivatives {
  double value;
  double first;
  double second;
};

/// The even polynomial that joins |alpha| at +-1 with two continuous derivatives.
template <class Number>
FEMTOBARN_HOST_DEVICE Number evaluate_smooth_absolute(const Number& alpha_squared) {
  return alpha_squared * (1.875 + alpha_squared * (-1.25 + alpha_squared * 0.375));
}

/// The weight w(alpha) of a shift's asymmetry.
FEMTOBARN_HOST_DEVICE ValueAndDerivatives evaluate_shift_weight(ShiftKind kind, double alpha) {
  const double sign = alpha < 0 ? -1 : 1;
  const double squared = alpha * alpha;
  if (kind == ShiftKind::quadratic) {
    if (squared > 1) return {2 * sign * alpha - 1, 2 * sign, 0};
    return {squared, 2 * alpha, 2};
  }
  if (kind == ShiftKind::absolute || squared >= 1) return {sign * alpha, sign, 0};
  return {evaluate_smooth_absolute(squared), alpha * (3.75 + squared * (-5 + squared * 2.25)),
          3.75 + squared * (-15 + squared * 11.25)};
}

FEMTOBARN_HOST_DEVICE ValueAndDerivatives evaluate_factor(const FactorRow& factor, double x) {
  const double* const c = factor.coefficients;
  if (factor.kind == FactorKind::polynomial_exponential && math::abs(x) < 1) {
    return {1 + x * (c[0] + x * (c[1] + x * (c[2] + x * (c[3] + x * (c[4] + x * c[5]))))),
            c[0] + x * (2 * c[1] + x * (3 * c[2] + x * (4 * c[3] + x * (5 * c[4] + x * 6 * c[5])))),
            2 * c[1] + x * (6 * c[2] + x * (12 * c[3] + x * (20 * c[4] + x * 30 * c[5])))};
  }
  if (factor.kind == FactorKind::linear) return {x, 1, 0};
  if (factor.kind == FactorKind::polynomial_linear) {
    const ValueAndDerivatives weight = evaluate_shift_weight(ShiftKind::polynomial, x);
    return {1 + x * c[0] + weight.value * c[1], c[0] + weight.first * c[1], weight.second * c[1]};
  }
  const double rate = x < 0 ? -factor.log_down : factor.log_up;
  const double value = math::exp(rate * x);
  return {value, rate * value, rate * rate * value};
}

/// The derivatives of a product are computed as the product times those of a factor over its value.
/// For that purpose a vanishing factor is replaced by a power of 2 that is too small to matter.
FEMTOBARN_HOST_DEVICE double regularize_factor(double value) {
  constexpr double min_magnitude = 0x1p-200;
  return math::abs(value) < min_magnitude ? min_magnitude : value;
}

/// A factor's two derivatives, each divided by its regularised value.
FEMTOBARN_HOST_DEVICE ValueAndDerivatives evaluate_relative_derivatives(const FactorRow& factor,
                                                                        double x) {
  const ValueAndDerivatives result = evaluate_factor(factor, x);
  const double reciprocal = 1 / regularize_factor(result.value);
  return {result.value, result.first * reciprocal, result.second * reciprocal};
}

/// -ln Poisson(count | mean) minus its value at mean = count, as a function of the mean. The form
/// has no cancellation for large counts.
FEMTOBARN_HOST_DEVICE ValueAndDerivatives evaluate_poisson_term(double count, double mean) {
  if (count == 0 && mean >= 0) return {mean, 1, 0};
  if (!(mean > 0) || !math::isfinite(mean)) return {HUGE_VAL, 0, 0};
  const double excess = mean - count;
  const double log_ratio =
      math::abs(excess) < 0.5 * count ? math::log1p(excess / count) : math::log(mean / count);
  return {excess - count * log_ratio, excess / mean, count / mean / mean};
}

/// A bin with at most this count is empty to the minimiser. ROOT writes 1e-12 for no events.
inline constexpr double max_empty_count = 1e-6;
/// Below this count, the logarithm's barrier at a mean of 0 is too narrow for Newton's method.
inline constexpr double max_small_count = 0.1;

/// The mean below which evaluate_continued_poisson_term is an extrapolation, if there is one.
FEMTOBARN_HOST_DEVICE double get_continuation_threshold(double count, double curvature) {
  if (!(curvature > 0 && count < max_small_count)) return -HUGE_VAL;
  if (count <= max_empty_count) return count > 0 ? 100 * max_empty_count : 0;
  return math::isfinite(curvature) ? math::sqrt(count / curvature) : -HUGE_VAL;
}

/// evaluate_poisson_term, continued to negative means if `curvature` is positive. The term of an
/// empty bin continues along a tangent, so the minimiser must enforce the mean's sign. That of a
/// small count continues as a parabola from where its second derivative reaches `curvature`.
FEMTOBARN_HOST_DEVICE ValueAndDerivatives evaluate_continued_poisson_term(double count, double mean,
                                                                          double curvature) {
  const double threshold = get_continuation_threshold(count, curvature);
  const bool is_continued = mean < threshold;
  const ValueAndDerivatives term = evaluate_poisson_term(count, is_continued ? threshold : mean);
  if (!is_continued) return term;
  const double step = mean - threshold;
  const double second = count <= max_empty_count ? 0 : curvature;
  return {term.value + step * (term.first + 0.5 * step * second), term.first + step * second,
          second};
}

/// A constraint term without its constant, as a function of its argument `x`.
FEMTOBARN_HOST_DEVICE ValueAndDerivatives evaluate_constraint(const ConstraintRow& constraint,
                                                              double auxiliary, double x) {
  if (constraint.sigma > 0) {
    const double precision = 1 / math::square(constraint.sigma);
    return {0.5 * precision * math::square(x - auxiliary), precision * (x - auxiliary), precision};
  }
  const double tau = constraint.tau;
  if (tau == 0) return {0, 0, 0};
  const ValueAndDerivatives term = evaluate_poisson_term(auxiliary, tau * x);
  return {term.value, term.first * tau, term.second * tau * tau};
}

/// The part of the NLL of observation `index` that does not depend on the arguments.
FEMTOBARN_HOST_DEVICE double compute_observation_constant(const TemplateTables& tables,
                                                          std::uint32_t index, double observation) {
  constexpr double log_sqrt_two_pi = 0.91893853320467274178;
  if (index >= tables.bin_count) {
    const ConstraintRow& constraint = tables.constraints[index - tables.bin_count];
    if (constraint.sigma > 0) return math::log(constraint.sigma) + log_sqrt_two_pi;
    if (constraint.tau == 0) return 0;
  }
  // -ln Poisson(n | n) = n - n ln n + ln n!. Stirling's series has no cancellation, and a small n
  // is first raised into its range by the recurrence of the factorial.
  const double n = observation;
  if (n == 0) return 0;
  double m = n;
  double factorial_ratio = 1;
  while (m < 20) factorial_ratio *= ++m;
  const double x = 1 / (m * m);
  const double series = (1.0 / 12 - x * (1.0 / 360 - x * (1.0 / 1260 - x / 1680))) / m;
  const double log_m = math::log(m);
  const double constant = log_sqrt_two_pi + 0.5 * log_m + series;
  if (m == n) return constant;
  return constant + (n - n * math::log(n)) - (m - m * log_m) - math::log(factorial_ratio);
}

/// The part of the whole NLL that does not depend on the arguments.
inline double sum_observation_constants(const TemplateTables& tables, const double* observations) {
  double sum = 0;
  for (std::uint32_t k = 0; k < tables.bin_count + tables.constraint_count; ++k)
    sum += compute_observation_constant(tables, k, observations[k]);
  return sum;
}

}  // namespace femtobarn::stats
