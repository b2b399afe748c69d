#pragma once

// The primitive functions of expressions, for a double, a SIMD pack or a generated CUDA kernel.
// NVRTC compiles this file too, so it includes no standard header.

#include "core/number.hpp"

namespace femtobarn::graph::fn {

using math::acos, math::asin, math::asinh, math::atan, math::cos, math::erf, math::erfc,
    math::expm1, math::log, math::log1p, math::sin, math::sqrt;

template <class T>
FEMTOBARN_HOST_DEVICE T reciprocal(const T& x) {
  return 1.0 / x;
}

/// A quotient a / b is computed as a * (1 / b), which can round to just below an exact integer. An
/// `x` within a relative 2^-51 below an integer therefore counts as that integer.
template <class T>
FEMTOBARN_HOST_DEVICE T floor(const T& x) {
  const T below = math::floor(x);
  const T above = below + 1.0;
  return math::select(below < x && above - x <= 0x1p-51 * math::abs(x), above, below);
}

/// Results below 1e-306 are flushed to 0, because the vector library computes them lane by lane.
template <class T>
FEMTOBARN_HOST_DEVICE T exp(const T& x) {
  const auto underflows = x < -705.0;
  return math::select(underflows, T(0.0), math::exp(math::select(underflows, T(0.0), x)));
}

/// The integral of t^k exp(x t) for t from 0 to 1: the k-th derivative of (exp(x) - 1) / x.
/// The relative error is below 1e-13.
template <int k, class T>
FEMTOBARN_HOST_DEVICE T exprel_derivative(const T& x) {
  const auto is_small = math::abs(x) < 0.25;
  T series = 0.0;
  if (math::any(is_small)) {
    for (int n = 12; n >= 0; --n) series = 1.0 / (n + k + 1) + series * x * (1.0 / (n + 1));
    if (math::all(is_small)) return series;
  }
  const T power = fn::exp(x);
  const T inverse = 1.0 / x;
  T result = (power - 1.0) * inverse;
  for (int n = 1; n <= k; ++n) result = (power - static_cast<double>(n) * result) * inverse;
  return math::select(is_small, series, result);
}

template <class T>
FEMTOBARN_HOST_DEVICE T exprel(const T& x) {
  return exprel_derivative<0>(x);
}
template <class T>
FEMTOBARN_HOST_DEVICE T exprel1(const T& x) {
  return exprel_derivative<1>(x);
}
template <class T>
FEMTOBARN_HOST_DEVICE T exprel2(const T& x) {
  return exprel_derivative<2>(x);
}

/// The derivative of log |Gamma(x)| of the given `order`, from 0 to 2. The error is below 1e-14 of
/// the larger of 1 and the result, except near its zeros at negative x. The recurrence
/// Gamma(z + 1) = z Gamma(z) leads to z >= 10, where Stirling's series applies. Negative arguments
/// use the reflection formula Gamma(x) Gamma(1 - x) = pi / sin(pi x).
template <int order, class T>
FEMTOBARN_HOST_DEVICE T lgamma_derivative(const T& x) {
  constexpr double pi = 3.14159265358979323846;
  constexpr double log_sqrt_two_pi = 0.91893853320467274178;
  constexpr double bernoulli[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                  5.0 / 66, -691.0 / 2730, 7.0 / 6};  // B2, B4, ..., B14
  const auto is_reflected = x < 0.0;
  T z = math::select(is_reflected, T(1.0 - x), x);
  T recurrence = order == 0 ? 1.0 : 0.0;  // the product of z, or the sum of 1 / z^order
  while (math::any(z < 10.0)) {
    const auto is_shifted = z < 10.0;
    const T next = order == 0 ? recurrence * z : recurrence + 1.0 / (order == 1 ? z : z * z);
    recurrence = math::select(is_shifted, next, recurrence);
    z = math::select(is_shifted, T(z + 1.0), z);
  }
  const T inverse = 1.0 / z;
  const T inverse_square = inverse * inverse;
  T series = 0.0;
  for (int k = 7; k > 0; --k) {
    const double divisor = order == 0 ? 2.0 * k * (2 * k - 1) : (order == 1 ? 2.0 * k : 1.0);
    series = series * inverse_square + bernoulli[k - 1] / divisor;
  }
  T result = 0.0;
  if constexpr (order == 0) {
    result = (z - 0.5) * (math::log(z) - 1.0) + (log_sqrt_two_pi - 0.5) + series * inverse -
             math::log(recurrence);
  } else if constexpr (order == 1) {
    result = math::log(z) - 0.5 * inverse - series * inverse_square - recurrence;
  } else {
    result = inverse + (0.5 + series * inverse) * inverse_square + recurrence;
  }
  if (!math::any(is_reflected)) return result;
  const T angle = pi * (x - math::floor(x + 0.5));
  const T ratio = pi / math::sin(angle);
  const T reflected = order == 0   ? math::log(math::abs(ratio)) - result
                      : order == 1 ? result - ratio * math::cos(angle)
                                   : ratio * ratio - result;
  return math::select(is_reflected, reflected, result);
}

template <class T>
FEMTOBARN_HOST_DEVICE T lgamma(const T& x) {
  return lgamma_derivative<0>(x);
}
template <class T>
FEMTOBARN_HOST_DEVICE T digamma(const T& x) {
  return lgamma_derivative<1>(x);
}
template <class T>
FEMTOBARN_HOST_DEVICE T trigamma(const T& x) {
  return lgamma_derivative<2>(x);
}

template <class T>
struct Complex {
  T re;
  T im;

  FEMTOBARN_HOST_DEVICE Complex operator*(const Complex& z) const {
    return {re * z.re - im * z.im, re * z.im + im * z.re};
  }
  FEMTOBARN_HOST_DEVICE Complex inverse() const {
    const T scale = 1.0 / (re * re + im * im);
    return {re * scale, -im * scale};
  }
};

/// Real and imaginary part of w, of its first and of its second derivative, in that order.
template <class T>
struct Faddeeva {
  T part[6];
};

constexpr double inverse_sqrt_pi = 0.56418958354775628695;

/// erfc(x) exp(log_scale). For x > 20 the asymptotic series is used, to a relative 1e-16.
template <class T>
FEMTOBARN_HOST_DEVICE T scaled_erfc(const T& x, const T& log_scale) {
  const auto is_asymptotic = x > 20.0;
  T result = math::erfc(x);
  if (!math::any(is_asymptotic)) return result * fn::exp(log_scale);
  const T ratio = -0.5 / (x * x);
  T series = 1.0;
  for (int n = 8; n > 0; --n) series = 1.0 + (2.0 * n - 1) * ratio * series;
  result = math::select(is_asymptotic, inverse_sqrt_pi * series / x, result);
  return result * fn::exp(math::select(is_asymptotic, log_scale - x * x, log_scale));
}

/// Weideman's rational approximation with 40 terms (SIAM J. Numer. Anal. 31 (1994) 1497), and
/// w' = 2i / sqrt(pi) - 2 z w.
template <class T>
FEMTOBARN_HOST_DEVICE Faddeeva<T> faddeeva_rational(const Complex<T>& z) {
  constexpr double scale = 5.3182958969449885;
  constexpr double coefficients[] = {
      -1.899694947394927e-15,  1.128073562364402e-15,   1.1357687198999241e-14,
      -5.409310282882142e-15,  -7.074086260286855e-14,  1.37256205867155e-14,
      4.5329666782606727e-13,  1.2031458219387989e-13,  -2.907688342182867e-12,
      -2.7276023158200452e-12, 1.7714495214011192e-11,  3.47272670930455e-11,
      -9.055124450928292e-11,  -3.5632339865976533e-10, 2.1086006347066517e-10,
      3.0177805400090707e-09,  3.2497465180436973e-09,  -1.8315616783040462e-08,
      -6.35177348504429e-08,   1.4198642399935674e-08,  5.912136951899494e-07,
      1.483566113220078e-06,   -1.0660138984947143e-06, -1.8007447144750956e-05,
      -5.591309264248318e-05,  -3.939363145489569e-05,  0.0004398070159869668,
      0.0027054056330737914,   0.010048186242783424,    0.029202916471241867,
      0.07182361779074337,     0.15504263802479495,     0.29989437996150065,
      0.5266528988277086,      0.8472174576593818,      1.2563815675765133,
      1.7253830848179779,      2.201513794878312,       2.61605415276186,
      2.8996245093897053};
  const Complex<T> inverse = Complex<T>{scale + z.im, -z.re}.inverse();
  const Complex<T> ratio = Complex<T>{scale - z.im, z.re} * inverse;
  // A real polynomial at a complex point takes two real operations a term (Knuth, 4.6.4).
  const T trace = 2.0 * ratio.re;
  const T norm = ratio.re * ratio.re + ratio.im * ratio.im;
  T high = 0.0;
  T low = 0.0;
  for (const double coefficient : coefficients) {
    const T next = low + trace * high;
    low = coefficient - norm * high;
    high = next;
  }
  const Complex<T> sum = Complex<T>{low + high * ratio.re, high * ratio.im} * inverse;
  const Complex<T> w = Complex<T>{2.0 * sum.re + inverse_sqrt_pi, 2.0 * sum.im} * inverse;
  const Complex<T> zw = z * w;
  const Complex<T> first{-2.0 * zw.re, 2.0 * (inverse_sqrt_pi - zw.im)};
  const Complex<T> z_first = z * first;
  return {{w.re, w.im, first.re, first.im, -2.0 * (w.re + z_first.re), -2.0 * (w.im + z_first.im)}};
}

/// The asymptotic series, differentiated term by term, because the recurrence cancels at large |z|.
template <class T>
FEMTOBARN_HOST_DEVICE Faddeeva<T> faddeeva_asymptotic(const Complex<T>& z) {
  const Complex<T> inverse = z.inverse();
  const Complex<T> square = inverse * inverse;
  Complex<T> term{-inverse_sqrt_pi * inverse.im, inverse_sqrt_pi * inverse.re};
  Complex<T> sum[3] = {{0.0, 0.0}, {0.0, 0.0}, {0.0, 0.0}};
  double factor = 1;
  for (int n = 0; n < 10; ++n) {
    const double weights[3] = {factor, -factor * (2 * n + 1), factor * (2 * n + 1) * (2 * n + 2)};
    for (int k = 0; k < 3; ++k) {
      sum[k].re += weights[k] * term.re;
      sum[k].im += weights[k] * term.im;
    }
    term = term * square;
    factor *= n + 0.5;
  }
  const Complex<T> first = sum[1] * inverse;
  const Complex<T> second = sum[2] * square;
  return {{sum[0].re, sum[0].im, first.re, first.im, second.re, second.im}};
}

/// w(z) = exp(-z^2) erfc(-iz) at z = x + iy, for y >= 0. The error is below 1e-14 |w|, and for the
/// second derivative below 1e-10 of its size. An infinite `y` gives 0 at almost no cost, which lets
/// a formula skip the rows whose result it does not need.
template <class T>
FEMTOBARN_HOST_DEVICE Faddeeva<T> faddeeva(const T& x, const T& y) {
  const auto is_infinite = y > 1e300;
  // Literal zeros would be stored by a string instruction, which takes longer than this shortcut.
  const T zero = math::select(is_infinite, T(0.0), y);
  Faddeeva<T> result{{zero, zero, zero, zero, zero, zero}};
  if (math::all(is_infinite)) return result;
  const Complex<T> z{x, y};
  // Close to the real axis, the real part of a far tail is below the rational function's error.
  const auto is_gaussian_tail = y < 1e-4 && x * x > 49.0;
  const auto is_asymptotic = x * x + y * y > 144.0 || is_gaussian_tail;
  if (!math::all(is_asymptotic)) result = faddeeva_rational(z);
  if (!math::any(is_asymptotic)) return result;
  Faddeeva<T> asymptotic = result;
  if (math::any(is_asymptotic && !is_infinite)) asymptotic = faddeeva_asymptotic(z);
  for (T& part : asymptotic.part) part = math::select(is_infinite, T(0.0), part);
  if (math::any(is_gaussian_tail)) {
    const T gaussian = math::select(is_gaussian_tail, fn::exp(-x * x), T(0.0));
    asymptotic.part[0] += gaussian;
    asymptotic.part[2] -= 2.0 * x * gaussian;
    asymptotic.part[4] += (4.0 * x * x - 2.0) * gaussian;
  }
  for (int k = 0; k < 6; ++k)
    result.part[k] = math::select(is_asymptotic, asymptotic.part[k], result.part[k]);
  return result;
}

/// The panel indices and local coordinates of several points in a piecewise polynomial. The binary
/// searches are interleaved to hide their latency.
template <int count>
struct PanelPoints {
  int panel[count] = {};
  double local[count];  ///< The coordinate from -1 to 1 across the panel.

  /// `grid` has the `panel_count` + 1 edges, and then 2 / width for each panel. A point outside the
  /// edges is clamped to them.
  FEMTOBARN_HOST_DEVICE PanelPoints(const double* grid, int panel_count, const double* x) {
    for (int remaining = panel_count; remaining > 1; remaining -= remaining / 2) {
      for (int k = 0; k < count; ++k)
        panel[k] += grid[panel[k] + remaining / 2] <= x[k] ? remaining / 2 : 0;
    }
    for (int k = 0; k < count; ++k)
      local[k] = (x[k] - grid[panel[k]]) * grid[panel_count + 1 + panel[k]] - 1.0;
    for (double& coordinate : local) coordinate = math::min(math::max(coordinate, -1.0), 1.0);
  }
};

/// Horner's rule, for coefficients that are `stride` elements apart, lowest power first.
FEMTOBARN_HOST_DEVICE double horner(const double* coefficients, int term_count, int stride,
                                    double x) {
  double result = 0;
  for (int k = term_count - 1; k >= 0; --k) result = result * x + coefficients[k * stride];
  return result;
}

}  // namespace femtobarn::graph::fn
