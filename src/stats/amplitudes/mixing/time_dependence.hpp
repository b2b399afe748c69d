#pragma once

// The four functions of the decay time in the rate of a meson that mixes, with their resolution.

#include <array>
#include <vector>

#include "femtobarn/graph/complex.hpp"
#include "stats/pdf/decay_model.hpp"

namespace femtobarn::amplitudes {

/// With u = t / tau: exp(-(1 - y) u), exp(-(1 + y) u), exp(-u) cos(x u) and exp(-u) sin(x u); or
/// the result of a linear operation on them; or their weights in a rate.
using TimeFunctions = std::array<graph::Expr, 4>;

class TimeDependence {
 public:
  /// An empty `resolution` is a perfect one.
  TimeDependence(graph::Observable t, const graph::Expr& tau, const graph::Expr& x,
                 const graph::Expr& y, std::vector<graph::WeightedGaussian> resolution);

  /// Returns the functions of the measured time, convolved with the resolution.
  [[nodiscard]] const TimeFunctions& values() const { return values_; }

  /// Returns the integrals of `acceptance` times values() along `side`. They have a closed form
  /// unless `acceptance` depends on the time.
  [[nodiscard]] TimeFunctions integrate_functions(const graph::Expr& acceptance,
                                                  const stats::BoxSide& side) const;

 private:
  stats::DecayModel model_;
  TimeFunctions values_;
};

}  // namespace femtobarn::amplitudes
