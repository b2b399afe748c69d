#include "stats/amplitudes/spin/angular_momentum.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

namespace femtobarn::amplitudes {
namespace {

using graph::Expr;

/// Returns (twice_n / 2)!.
long double compute_half_factorial(int twice_n) {
  long double product = 1;
  for (int factor = 2; 2 * factor <= twice_n; ++factor) product *= factor;
  return product;
}

/// Multiplies a polynomial in x by ((1 + slope x) / 2)^exponent.
void multiply_by_binomial(std::vector<long double>& powers, int slope, int exponent) {
  for (int step = 0; step < exponent; ++step) {
    powers.push_back(0);
    for (std::size_t power = powers.size() - 1; power > 0; --power)
      powers[power] = (powers[power] + slope * powers[power - 1]) / 2;
    powers[0] /= 2;
  }
}

}  // namespace

bool can_couple(int twice_a, int twice_b, int twice_c) {
  return (twice_a + twice_b + twice_c) % 2 == 0 && std::abs(twice_a - twice_b) <= twice_c &&
         twice_c <= twice_a + twice_b;
}

double compute_clebsch_gordan(int twice_a, int twice_m_a, int twice_b, int twice_m_b, int twice_c) {
  const int twice_m = twice_m_a + twice_m_b;
  if (!can_couple(twice_a, twice_b, twice_c) || std::abs(twice_m_a) > twice_a ||
      std::abs(twice_m_b) > twice_b || std::abs(twice_m) > twice_c) {
    return 0;
  }
  // Racah's formula.
  const auto factorial = compute_half_factorial;
  const int excess = twice_a + twice_b - twice_c;
  const int first_offset = twice_c - twice_b + twice_m_a;
  const int second_offset = twice_c - twice_a - twice_m_b;
  long double sum = 0;
  long double absolute_sum = 0;
  for (int k = std::max({0, -first_offset, -second_offset});
       k <= std::min({excess, twice_a - twice_m_a, twice_b + twice_m_b}); k += 2) {
    const long double term =
        1 / (factorial(k) * factorial(excess - k) * factorial(twice_a - twice_m_a - k) *
             factorial(twice_b + twice_m_b - k) * factorial(first_offset + k) *
             factorial(second_offset + k));
    sum += compute_phase(k) * term;
    absolute_sum += term;
  }
  if (std::abs(sum) < 1e-15 * absolute_sum) return 0;
  const long double triangle = factorial(excess) * factorial(twice_c + twice_a - twice_b) *
                               factorial(twice_c - twice_a + twice_b) /
                               factorial(twice_a + twice_b + twice_c + 2);
  const long double projections = factorial(twice_c + twice_m) * factorial(twice_c - twice_m) *
                                  factorial(twice_a + twice_m_a) * factorial(twice_a - twice_m_a) *
                                  factorial(twice_b + twice_m_b) * factorial(twice_b - twice_m_b);
  return static_cast<double>(sum * std::sqrt((twice_c + 1) * triangle * projections));
}

PlaneRotation::PlaneRotation(const Expr& cosine, bool is_positive)
    : is_identity_(false), is_positive_(is_positive), cosine_(cosine) {
  const Expr half = 0.5 * cosine;
  half_angle_factors_ = {1.0, sqrt(0.5 + half), sqrt(0.5 - half),
                         sqrt((0.5 + half) * (0.5 - half))};
}

Expr PlaneRotation::get_wigner_d(int twice_j, int twice_m, int twice_n) {
  if (std::abs(twice_m) > twice_j || std::abs(twice_n) > twice_j) return 0.0;
  if (is_identity_) return twice_m == twice_n ? 1.0 : 0.0;
  const auto [entry, is_new] = elements_.try_emplace({twice_j, twice_m, twice_n});
  if (!is_new) return entry->second;
  // Of the four elements that are equal up to a sign, only the one with m >= |n| is built.
  if (twice_m >= std::abs(twice_n))
    return entry->second = build_wigner_d(twice_j, twice_m, twice_n);
  if (-twice_n >= std::abs(twice_m))
    return entry->second = get_wigner_d(twice_j, -twice_n, -twice_m);
  const Expr transposed = get_wigner_d(twice_j, twice_n, twice_m);
  return entry->second = compute_phase(twice_m - twice_n) > 0 ? transposed : -transposed;
}

// Wigner's sum over powers of the half angle's cosine and sine. Even powers are polynomials in the
// cosine of the whole angle, so that at most one square root remains.
Expr PlaneRotation::build_wigner_d(int twice_j, int twice_m, int twice_n) const {
  const auto factorial = compute_half_factorial;
  const int difference = (twice_m - twice_n) / 2;
  const long double scale = std::sqrt(factorial(twice_j + twice_m) * factorial(twice_j - twice_m) *
                                      factorial(twice_j + twice_n) * factorial(twice_j - twice_n)) *
                            (is_positive_ ? 1 : compute_phase(2 * difference));
  std::vector<long double> polynomial;
  for (int k = 0; k <= std::min(twice_j + twice_n, twice_j - twice_m); k += 2) {
    std::vector<long double> term = {
        compute_phase(2 * difference + k) * scale /
        (factorial(twice_j + twice_n - k) * factorial(k) * factorial(2 * difference + k) *
         factorial(twice_j - twice_m - k))};
    multiply_by_binomial(term, +1, (twice_j - difference - k) / 2);
    multiply_by_binomial(term, -1, (difference + k) / 2);
    polynomial.resize(term.size());
    std::ranges::transform(polynomial, term, polynomial.begin(), std::plus{});
  }
  Expr value = static_cast<double>(polynomial.back());
  for (std::size_t power = polynomial.size() - 1; power-- > 0;) {
    value = value * cosine_;
    if (std::abs(polynomial[power]) > 1e-14) value = value + static_cast<double>(polynomial[power]);
  }
  const int factor_index = (twice_j - difference) % 2 + 2 * (difference % 2);
  return factor_index == 0 ? value : value * half_angle_factors_[factor_index];
}

}  // namespace femtobarn::amplitudes
