#pragma once

// Arithmetic modulo the prime 2^61 - 1, in which identities of polynomials are tested exactly.

#include <cmath>
#include <cstdint>

namespace femtobarn::graph {

inline constexpr std::uint64_t fingerprint_modulus = (std::uint64_t{1} << 61) - 1;

inline std::uint64_t multiply_residues(std::uint64_t a, std::uint64_t b) {
  return static_cast<std::uint64_t>(static_cast<__uint128_t>(a) * b % fingerprint_modulus);
}

inline std::uint64_t add_residues(std::uint64_t a, std::uint64_t b) {
  return (a + b) % fingerprint_modulus;
}

inline std::uint64_t negate_residue(std::uint64_t a) {
  return (fingerprint_modulus - a) % fingerprint_modulus;
}

/// A finite double is an integer times a power of 2, and 2^61 has the residue 1.
inline std::uint64_t convert_to_residue(double value) {
  int exponent = 0;
  const double mantissa = std::ldexp(std::frexp(std::abs(value), &exponent), 53);
  const int shift = ((exponent - 53) % 61 + 61) % 61;
  const std::uint64_t residue =
      multiply_residues(static_cast<std::uint64_t>(mantissa), std::uint64_t{1} << shift);
  return value < 0 ? negate_residue(residue) : residue;
}

}  // namespace femtobarn::graph
