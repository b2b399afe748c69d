// Any text either raises an ArgumentError, or is a formula whose likelihood can be evaluated.

#include <cmath>
#include <cstdint>
#include <cstdlib>

#include "femtobarn/core/error.hpp"
#include "femtobarn/stats.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {  // NOLINT
  using namespace femtobarn::stats;
  static const Observable x("x", -1, 3);
  static const Observable y("y", 0, 1);
  static const Parameter a("a", 0.5, -2, 2);
  static const Parameter b("b", 2);
  static const std::vector<double> x_values{-1, 0, 0.7, 2.5};
  static const std::vector<double> y_values{0, 0.2, 0.9, 1};
  try {
    const Expr formula = parse({reinterpret_cast<const char*>(bytes), size},
                               {{"x", x}, {"y", y}, {"a", a}, {"b", b}});
    const Likelihood likelihood(Formula(x, formula), {{"x", x_values}, {"y", y_values}},
                                {.device = "cpu:baseline"});
    if (std::isnan(likelihood.evaluate(likelihood.start()).value)) std::abort();
  } catch (const femtobarn::ArgumentError&) {
    return 0;
  }
  return 0;
}
