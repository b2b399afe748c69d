#pragma once

// Elementary functions of a SIMD pack, for the targets whose C library has no vector form of them.
// erfc is within 12 ulp, and the others within 4. The polynomials interpolate the stated function
// at Chebyshev nodes, and their coefficients ascend from the constant term.

#include <array>
#include <cstdint>
#include <limits>
#include <numbers>

#include "core/simd_pack.hpp"

namespace femtobarn::simd::portable {

using math::select;
using PackBits [[gnu::vector_size(sizeof(Pack))]] = std::uint64_t;

inline constexpr double infinity = std::numeric_limits<double>::infinity();
// ln 2 in two parts. The product of the first and an exponent is exact.
inline constexpr double ln2_high = 0x1.62e42feep-1;
inline constexpr double ln2_low = 0x1.a39ef35793c76p-33;
/// Adding this number rounds to an integer, which is then in the lowest bits.
inline constexpr double rounding_offset = 0x1.8p52;

inline PackBits to_bits(Pack x) { return __builtin_bit_cast(PackBits, x); }
inline Pack from_bits(PackBits bits) { return __builtin_bit_cast(Pack, bits); }

/// Evaluates the even and the odd powers separately, which halves the latency.
template <std::size_t count>
[[gnu::always_inline]] inline Pack evaluate_polynomial(
    const std::array<double, count>& coefficients, Pack x) {
  static_assert(count % 2 == 1);
  const Pack x_squared = x * x;
  Pack even = coefficients[count - 1];
  Pack odd = coefficients[count - 2];
#pragma GCC unroll 16
  for (std::size_t k = count - 3; k > 0; k -= 2) {
    even = even * x_squared + coefficients[k];
    odd = odd * x_squared + coefficients[k - 1];
  }
  return even * x_squared + coefficients[0] + odd * x;
}

/// Limits `x` to an interval. NaN stays NaN.
inline Pack clamp(Pack x, double lower, double upper) {
  return select(x < lower, lower, select(x > upper, upper, x));
}

/// Returns 2^k for k rounded to an integer, which must be from -1022 to 1023.
inline Pack make_power_of_two(Pack k) {
  return from_bits(to_bits(k + (rounding_offset + 1023)) << 52);
}

/// The decomposition exp(x) = 2^exponent (1 + excess).
struct ReducedExponential {
  Pack exponent;
  Pack excess;
};

inline ReducedExponential reduce_exponential(Pack x) {
  // (expm1(r) - r) / r^2, for |r| up to ln 2 / 2
  constexpr std::array coefficients{0.5,
                                    0.1666666666666667,
                                    0.04166666666666667,
                                    0.008333333333326084,
                                    0.0013888888888883711,
                                    0.0001984126987500229,
                                    2.4801587325678247e-05,
                                    2.755725516998775e-06,
                                    2.7557273477878146e-07,
                                    2.510531273507981e-08,
                                    2.091475563668396e-09};
  const Pack k = (x * std::numbers::log2e + rounding_offset) - rounding_offset;
  const Pack r = (x - k * ln2_high) - k * ln2_low;
  return {k, r + r * r * evaluate_polynomial(coefficients, r)};
}

inline Pack exp(Pack x) {
  const auto [k, excess] = reduce_exponential(clamp(x, -746, 710));
  // Two factors reach the subnormal numbers and infinity.
  const Pack half = (0.5 * k + rounding_offset) - rounding_offset;
  return (1.0 + excess) * make_power_of_two(half) * make_power_of_two(k - half);
}

inline Pack expm1(Pack x) {
  const auto [k, excess] = reduce_exponential(clamp(x, -40, 710));
  const Pack half_scale = make_power_of_two(k - 1.0);
  return select(abs(x) < 1e-17, x, 2.0 * (half_scale * excess + (half_scale - 0.5)));
}

inline Pack log(Pack x) {
  // (2 atanh(s) / s - 2) / z with z = s^2, for |s| up to 3 - 2 sqrt(2)
  constexpr std::array coefficients{0.666666666666667,  0.39999999999899505, 0.28571428625975487,
                                    0.2222221113479508, 0.18182889125261723, 0.15331721600556042,
                                    0.14616449685043406};
  constexpr std::uint64_t one_bits = 0x3ff0'0000'0000'0000;
  constexpr std::uint64_t sqrt_half_bits = 0x3fe6'a09e'667f'3bcd;
  constexpr std::uint64_t mantissa_mask = 0x000f'ffff'ffff'ffff;
  // x = 2^exponent (1 + f), with 1 + f from sqrt(1/2) to sqrt(2).
  const Mask is_subnormal = x < std::numeric_limits<double>::min();
  const PackBits bits = to_bits(select(is_subnormal, x * 0x1p54, x)) + (one_bits - sqrt_half_bits);
  const Pack exponent = from_bits(bits >> 52 | to_bits(0x1p52)) -
                        select(is_subnormal, 0x1p52 + 1023 + 54, 0x1p52 + 1023);
  const Pack f = from_bits((bits & mantissa_mask) + sqrt_half_bits) - 1.0;
  const Pack s = f / (2.0 + f);
  const Pack z = s * s;
  const Pack correction = s * (f - z * evaluate_polynomial(coefficients, z)) - exponent * ln2_low;
  const Pack special =
      select(x == 0.0, -infinity, select(x < 0.0, std::numeric_limits<double>::quiet_NaN(), x));
  return select(x > 0.0 && x < infinity, exponent * ln2_high + (f - correction), special);
}

/// Corrects the logarithm of 1 + x for the rounding of that sum.
inline Pack log1p(Pack x) {
  const Pack sum = 1.0 + x;
  const Pack correction = select(sum > 0.0 && sum < infinity, (x - (sum - 1.0)) / sum, 0.0);
  return copysign(log(sum) + correction, x);
}

inline Pack asinh(Pack x) {
  const Pack a = abs(x);
  const Mask is_large = a > 1e8;
  const Pack argument = select(is_large, a - 1.0, a + a * a / (1.0 + sqrt(1.0 + a * a)));
  return copysign(log1p(argument) + select(is_large, std::numbers::ln2, 0.0), x);
}

inline Pack atan2(Pack y, Pack x) {
  // (atan(t) / t - 1) / z with z = t^2, for |t| up to tan(pi / 8)
  constexpr std::array coefficients{
      -0.3333333333333333,  0.1999999999999552,  -0.14285714284666542, 0.11111111015256361,
      -0.09090904578123903, 0.07692183190826087, -0.06664511447381948, 0.0585814891280221,
      -0.0508544973794026,  0.03923165829558719, -0.01917688711906226};
  using std::numbers::pi;
  const Mask is_steep = abs(y) > abs(x);
  Pack lesser = select(is_steep, abs(x), abs(y));
  Pack greater = select(is_steep, abs(y), abs(x));
  const Mask is_reduced =
      lesser > (std::numbers::sqrt2 - 1) * greater || (lesser == infinity && greater == infinity);
  // The sum of two large arguments must not overflow.
  const Mask is_large = lesser > 1e300;
  lesser = select(is_large, 0.25 * clamp(lesser, 0, std::numeric_limits<double>::max()), lesser);
  greater = select(is_large, 0.25 * greater, greater);
  const Pack numerator =
      select(is_reduced, select(greater == infinity, 0.0, lesser - greater), lesser);
  const Pack t =
      numerator / select(is_reduced, lesser + greater, select(greater == 0.0, 1.0, greater));
  const Pack z = t * t;
  Pack angle = t + t * z * evaluate_polynomial(coefficients, z) + select(is_reduced, pi / 4, 0.0);
  angle = select(is_steep, pi / 2 - angle, angle);
  return copysign(select(copysign(Pack(1.0), x) < 0.0, pi - angle, angle), y);
}

inline Pack atan(Pack x) { return atan2(x, 1.0); }
inline Pack asin(Pack x) { return atan2(x, sqrt((1.0 - x) * (1.0 + x))); }
inline Pack acos(Pack x) { return atan2(sqrt((1.0 - x) * (1.0 + x)), x); }

/// Returns sin(x + quarter_turns pi / 2). `scalar` is the same function, for large arguments.
inline Pack compute_shifted_sine(Pack x, unsigned quarter_turns, double (*scalar)(double)) {
  // (sin(r) / r - 1) / z and (cos(r) - 1) / z with z = r^2, for |r| up to pi / 4
  constexpr std::array sine{-0.16666666666666666,  0.008333333333333331,    -0.00019841269841265017,
                            2.755731921930192e-06, -2.5052106219521895e-08, 1.6058529572267877e-10,
                            -7.586576588171073e-13};
  constexpr std::array cosine{-0.5,
                              0.04166666666666664,
                              -0.0013888888888880693,
                              2.4801587293630193e-05,
                              -2.7557315544387844e-07,
                              2.087588326175103e-09,
                              -1.1367793938832811e-11};
  constexpr double max_argument = 1e6;  // keeps the products with the first parts of pi / 2 exact
  const Pack rounded = x * (2 * std::numbers::inv_pi) + rounding_offset;
  Pack r = x;
  for (const double part :
       {0x1.921fb54400000p+0, 0x1.0b4611a600000p-34, 0x1.3198a2e000000p-69, 0x1.b839a252049c1p-104})
    r -= (rounded - rounding_offset) * part;
  const Pack z = r * r;
  const PackBits quadrant = to_bits(rounded) + quarter_turns;
  const Mask is_odd = from_bits(quadrant << 63 | to_bits(1.0)) < 0.0;
  const Pack value = select(is_odd, 1.0 + z * evaluate_polynomial(cosine, z),
                            r * (1.0 + z * evaluate_polynomial(sine, z)));
  Pack result = from_bits(to_bits(value) ^ (quadrant >> 1 << 63));
  if (any_of(abs(x) > max_argument)) {
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      if (const double large = x[lane]; std::abs(large) > max_argument)
        result[lane] = scalar(large);
    }
  }
  return result;
}

inline Pack sin(Pack x) { return select(x == 0.0, x, compute_shifted_sine(x, 0, ::sin)); }
inline Pack cos(Pack x) { return compute_shifted_sine(x, 1, ::cos); }

inline Pack erfc(Pack x) {
  // (a + 4) exp(a^2) erfc(a) as a function of (a - 4) / (a + 4), for a up to 28
  constexpr std::array coefficients{
      1.095995661000491,       -0.9765487290808821,    0.7732087022652374,
      -0.5408538313132201,     0.33085158787798813,    -0.17401093724044453,
      0.07638151490987771,     -0.02637005333230321,   0.0061120556492774555,
      -0.00028095893558087193, -0.0004550526455639654, 0.00017681319046764806,
      -3.635296646587849e-06,  -1.886213507131139e-05, 4.694619976583313e-06,
      1.4268525380407012e-06,  -8.46291501725211e-07,  -7.900030007324783e-08,
      1.2397022621920958e-07,  3.3863100022513686e-09, -1.5213206819950384e-08,
      -6.36903746253068e-10,   9.084541771213907e-10};
  const Pack a = clamp(abs(x), 0, 28);
  // The square of `high` is exact, and the remainder of a^2 is below 3e-5.
  const Pack high = from_bits(to_bits(a) >> 27 << 27);
  const Pack remainder = (a - high) * (a + high);
  const Pack factor = 1.0 - remainder * (1.0 - remainder * (0.5 - remainder * (1.0 / 6)));
  const Pack inverse = 1.0 / (a + 4.0);
  const Pack tail =
      inverse * evaluate_polynomial(coefficients, (a - 4.0) * inverse) * factor * exp(-high * high);
  return select(x < 0.0, 2.0 - tail, tail);
}

inline Pack erf(Pack x) {
  // erf(x) / x as a function of x^2, for |x| up to 1
  constexpr std::array coefficients{
      1.1283791670955126,      -0.3761263890318375,     0.11283791670954879,
      -0.026866170645076792,   0.0052239776248180145,   -0.000854832698083379,
      0.0001205533111164271,   -1.4925595266831182e-05, 1.6461000484121368e-06,
      -1.6350312701054695e-07, 1.4659775274047436e-08,  -1.1372848856791674e-09,
      5.957176147748911e-11};
  const Pack core = x * evaluate_polynomial(coefficients, x * x);
  const Mask is_in_core = abs(x) < 1.0;
  return all_of(is_in_core) ? core : select(is_in_core, core, copysign(1.0 - erfc(abs(x)), x));
}

}  // namespace femtobarn::simd::portable
