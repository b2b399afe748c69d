#include "stats/amplitudes/four_body/sobol.hpp"

#include <bit>
#include <cstdint>

namespace femtobarn::amplitudes {
namespace {

using DirectionNumbers = std::array<std::uint32_t, 32>;

/// A primitive polynomial over GF(2), and the first direction numbers of its dimension.
struct SobolGenerator {
  int degree;
  unsigned inner_coefficients;
  std::array<std::uint32_t, 3> first_numbers;
};

constexpr std::array<SobolGenerator, sobol_dimension - 1> sobol_generators = {
    {{1, 0, {1}}, {2, 1, {1, 3}}, {3, 1, {1, 3, 1}}, {3, 2, {1, 1, 1}}}};

DirectionNumbers compute_direction_numbers(int dimension) {
  DirectionNumbers numbers;
  for (int bit = 0; bit < 32; ++bit) numbers[bit] = 1U << (31 - bit);
  if (dimension == 0) return numbers;
  const auto& [degree, coefficients, first_numbers] = sobol_generators[dimension - 1];
  for (int bit = 0; bit < degree; ++bit) numbers[bit] *= first_numbers[bit];
  for (int bit = degree; bit < 32; ++bit) {
    numbers[bit] = numbers[bit - degree] ^ numbers[bit - degree] >> degree;
    for (int lag = 1; lag < degree; ++lag)
      if (coefficients >> (degree - 1 - lag) & 1U) numbers[bit] ^= numbers[bit - lag];
  }
  return numbers;
}

/// Multiplies the numbers by a random triangular matrix, so that each binary digit is flipped by a
/// random subset of the more significant ones.
DirectionNumbers scramble_digits(const DirectionNumbers& numbers, Random& random) {
  DirectionNumbers scrambled{};
  for (int digit = 0; digit < 32; ++digit) {
    const std::uint32_t column =
        (static_cast<std::uint32_t>(random.bits()) | 1U << 31) >> (31 - digit);
    for (int bit = 0; bit < 32; ++bit)
      if (numbers[bit] >> digit & 1U) scrambled[bit] ^= column;
  }
  return scrambled;
}

}  // namespace

void append_sobol_points(std::size_t count, Random& random, UniformColumns& columns) {
  for (int dimension = 0; dimension < sobol_dimension; ++dimension) {
    const DirectionNumbers numbers = scramble_digits(compute_direction_numbers(dimension), random);
    auto digits = static_cast<std::uint32_t>(random.bits());
    for (std::size_t index = 0; index < count; ++index) {
      columns[dimension].push_back((digits + 0.5) * 0x1p-32);
      digits ^= numbers[std::countr_one(index)];  // in the order of the Gray code
    }
  }
}

}  // namespace femtobarn::amplitudes
