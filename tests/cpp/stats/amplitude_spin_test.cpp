// The C++ constructors of models with spin and with four bodies. tests/python/amplitudes has the
// comparisons with references.

#include <gtest/gtest.h>

#include <cmath>

#include "femtobarn/amplitudes.hpp"

namespace femtobarn::amplitudes {
namespace {

TEST(HelicityModel, SingleChainOfSpinOneHalfIsIsotropic) {
  const DalitzPlot plot(2.286, {0.938, 0.14, 0.494});
  const Chain chain(
      "Lambda", NonResonant(), {3, 1}, "1/2-",
      {.coefficient = std::complex(0.0, 3.0), .production = HelicityVertex({0.5, 0})});
  const HelicityModel model(plot, {"1/2+", "1/2+", "0-", "0-"}, {chain});
  const std::vector<double> s12 = {1.8, 2.2};
  const std::vector<double> s13 = {3.2, 2.9};
  for (const double value : to_vector(compute_intensity(model, {{"s12", s12}, {"s13", s13}})))
    EXPECT_NEAR(value, 9, 1e-12);
  EXPECT_EQ(list_helicities(model).size(), 4U);
  EXPECT_EQ(list_ls_vertices("1/2+", "1-", "1/2+", false).size(), 4U);
}

TEST(HelicityModel, RefusesChainThatViolatesParity) {
  const DalitzPlot plot(3.415, {0.494, 0.494, 0.498});
  const Chain chain("a0", BreitWigner(1.0, 0.1), {1, 2}, "0+");
  EXPECT_THROW(HelicityModel(plot, {"0+", "0-", "0-", "0-"}, {chain}, {.conserve_parity = true}),
               ArgumentError);
}

TEST(FourBody, EvaluatesParityOddWaveFromMomenta) {
  // The pairs are at right angles, and move in opposite directions along z.
  const double energy = std::sqrt(0.1 * 0.1 + 0.3 * 0.3 + 0.2 * 0.2);
  const std::array<std::array<double, 4>, 4> momenta = {{{energy, 0.3, 0, 0.2},
                                                         {energy, -0.3, 0, 0.2},
                                                         {energy, 0, 0.3, -0.2},
                                                         {energy, 0, -0.3, -0.2}}};
  std::vector<std::array<Column, 4>> columns(4);
  for (std::size_t particle = 0; particle < 4; ++particle)
    for (std::size_t axis = 0; axis < 4; ++axis)
      columns[particle][axis] = View<const double>(&momenta[particle][axis], 1);
  const Events points = compute_invariants(columns);

  const FourBody model(FourBodyPhaseSpace(4 * energy, {0.1, 0.1, 0.1, 0.1}),
                       {FourBodyWave("P", "VV_P", {NonResonant(), NonResonant()})});
  const double expected = -4 * energy * 0.8 * 0.6 * 0.6;
  EXPECT_NEAR(compute_amplitudes(model, points)[0].components[0][0].real(), expected, 1e-12);
  EXPECT_NEAR(compute_amplitudes(model.conjugate(), points)[0].components[0][0].real(), -expected,
              1e-12);
}

}  // namespace
}  // namespace femtobarn::amplitudes
