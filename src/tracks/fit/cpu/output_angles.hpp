#pragma once

// The columns phi and eta, to the precision of the type Real in which they are stored. For float,
// polynomials with a relative error under 1e-9 take a third of the C library's time.

#include <numbers>

#include "tracks/fit/cpu/transpose.hpp"

namespace femtobarn::tracks::cpu {

/// Returns the sum of coefficients[i] x^(2 i + 1).
template <int Count>
[[gnu::always_inline]] inline Pack evaluate_odd_polynomial(const double (&coefficients)[Count],
                                                           const Pack& x) {
  Pack sum = coefficients[Count - 1];
  FEMTOBARN_UNROLL
  for (int i = Count - 2; i >= 0; --i) sum = sum * (x * x) + coefficients[i];
  return sum * x;
}

/// Returns the azimuth of a unit vector.
template <class Real>
[[gnu::always_inline]] inline Pack compute_phi(const Pack& cos_phi, const Pack& sin_phi) {
  if constexpr (std::is_same_v<Real, double>) {
    return math::atan2(sin_phi, cos_phi);
  } else {
    // 2 atan(t), for the tangent t of half of an angle up to pi / 4.
    constexpr double coefficients[] = {1.99999999874,   -0.666666137476, 0.399963640048,
                                       -0.284790268419, 0.211393705479,  -0.120518697628};
    const Pack x = math::abs(cos_phi);
    const Pack y = math::abs(sin_phi);
    Pack angle = evaluate_odd_polynomial(coefficients, math::min(x, y) / (1 + math::max(x, y)));
    assign_where(y > x, angle, std::numbers::pi / 2 - angle);
    assign_where(cos_phi < 0, angle, std::numbers::pi - angle);
    return math::copysign(angle, sin_phi);
  }
}

/// Returns asinh(`cot_theta`), for double within 1e-14 of its value.
template <class Real>
[[gnu::always_inline]] inline Pack compute_eta(const Pack& cot_theta) {
  const Pack x = math::abs(cot_theta);
  const Pack exponential = x + math::sqrt(1 + x * x);
  Pack eta;
  if constexpr (std::is_same_v<Real, double>) {
    constexpr double series[] = {1, -1. / 6, 3. / 40, -5. / 112};
    eta = math::select(x < 0x1p-6, evaluate_odd_polynomial(series, x), math::log(exponential));
  } else {
    // 2 atanh(s) = ln(m), for s = (m - 1) / (m + 1) and m from 1 / sqrt(2) to sqrt(2).
    constexpr double coefficients[] = {1.99999999863, 0.666668153805, 0.399748457176,
                                       0.299245210815};
    using Bits = BitPattern<Pack>::type;
    const Bits exponent_bits =
        __builtin_bit_cast(Bits, exponential * std::numbers::sqrt2) & 0x7FF0000000000000U;
    const auto power_of_2 = __builtin_bit_cast(Pack, exponent_bits);
    const Pack exponent =
        __builtin_bit_cast(Pack, exponent_bits >> 52U | 0x4330000000000000U) - (0x1p52 + 1023);
    eta = std::numbers::ln2 * exponent +
          evaluate_odd_polynomial(coefficients,
                                  (exponential - power_of_2) / (exponential + power_of_2));
    assign_where(x < 0x1p-16, eta, x);
  }
  return math::copysign(eta, cot_theta);
}

}  // namespace femtobarn::tracks::cpu
