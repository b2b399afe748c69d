// Compares the portable functions of a SIMD pack with the C library's in extended precision.

#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <span>
#include <vector>

#define FEMTOBARN_INSTRUCTION_SET baseline
#include "core/simd_functions.hpp"
#undef FEMTOBARN_INSTRUCTION_SET

namespace femtobarn::simd::portable {
namespace {

constexpr std::array special_arguments{
    0.0,    -0.0,  0.5,      1.0,      -1.0,      27.0,
    709.7,  710.0, -745.0,   -746.0,   5e-324,    1e-310,
    1e-300, 1e308, -1.7e308, infinity, -infinity, std::numeric_limits<double>::quiet_NaN()};

std::vector<double> make_arguments() {
  std::vector arguments(special_arguments.begin(), special_arguments.end());
  std::mt19937_64 generator(1);
  std::uniform_real_distribution<double> uniform(-1, 1);
  for (int i = 0; i < 5000; ++i) {
    const double u = uniform(generator);
    arguments.insert(arguments.end(),
                     {u, 30 * u, 750 * u, u * std::pow(10, 300 * uniform(generator)),
                      100 * std::numbers::pi * i});
  }
  return arguments;
}

/// Returns the error in units of the last place. A wrong sign or class of number is infinite.
double compute_ulp_error(double actual, long double expected) {
  const auto rounded = static_cast<double>(expected);
  if (std::isnan(actual) || std::isnan(rounded))
    return std::isnan(actual) == std::isnan(rounded) ? 0 : infinity;
  if (std::signbit(actual) != std::signbit(rounded)) return infinity;
  if (std::isinf(actual) || std::isinf(rounded)) return actual == rounded ? 0 : infinity;
  const double ulp = std::nextafter(std::abs(rounded), infinity) - std::abs(rounded);
  return static_cast<double>(std::abs(actual - expected) / ulp);
}

TEST(SimdFunctions, MatchExtendedPrecision) {
  struct Case {
    const char* name;
    Pack (*actual)(Pack);
    long double (*expected)(long double);
    double max_error = 4;
  };
  const std::vector<double> arguments = make_arguments();
  for (const Case& function :
       {Case{"exp", exp, expl}, Case{"expm1", expm1, expm1l}, Case{"log", log, logl},
        Case{"log1p", log1p, log1pl}, Case{"sin", sin, sinl}, Case{"cos", cos, cosl},
        Case{"asin", asin, asinl}, Case{"acos", acos, acosl}, Case{"atan", atan, atanl},
        Case{"asinh", asinh, asinhl}, Case{"erf", erf, erfl}, Case{"erfc", erfc, erfcl, 12}}) {
    for (std::size_t first = 0; first + lanes <= arguments.size(); ++first) {
      const double x = arguments[first];
      const double actual = function.actual(load(&arguments[first]))[0];
      ASSERT_LE(compute_ulp_error(actual, function.expected(x)), function.max_error)
          << function.name << " at " << x;
    }
  }
}

TEST(SimdFunctions, Atan2MatchesExtendedPrecision) {
  const std::vector<double> arguments = make_arguments();
  for (const double y : std::span(arguments).first(200)) {
    for (const double x : std::span(arguments).first(200))
      ASSERT_LE(compute_ulp_error(atan2(Pack(y), Pack(x))[0], atan2l(y, x)), 4) << y << ", " << x;
  }
}

}  // namespace
}  // namespace femtobarn::simd::portable
