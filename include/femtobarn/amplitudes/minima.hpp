#pragma once

/// @file
/// The search for the distinct local minima of an amplitude fit.

#include "femtobarn/amplitudes/fit_fractions.hpp"

namespace femtobarn::amplitudes {

/// The options of find_minima().
struct MinimaOptions {
  int start_count = 100;  ///< The number of starts. The first is at the initial values.
  std::optional<std::uint64_t>
      seed{};      ///< Of the random starts. By default each call uses a new one.
  Values start{};  ///< Initial values by name, which replace those of the parameters.
};

/// The fit at one local minimum.
struct LocalMinimum : Result {
  int start_count = 0;  ///< The number of starts that have ended at this minimum.
  /// The fit fractions, without their sample errors. They are absent if a wave is blinded, or if
  /// the model has several amplitude models that are not one ChargePair.
  std::optional<FitFractions> fractions{};
};

/// Minimises from random coefficients, with the parameters of the line shapes and of the efficiency
/// fixed, so that all starts share the cached integrals. Each distinct minimum is then refitted
/// with all parameters free. The result does not depend on the number of threads.
/// @param model The shape of `likelihood`, or any shape that contains its amplitude models.
/// @param likelihood The function to minimise.
/// @param options The number of starts and the seed.
/// @return The distinct minima in ascending order of the NLL. If no start has converged, the one
/// entry is the best attempt, which is not valid.
std::vector<LocalMinimum> find_minima(const Shape& model, const Likelihood& likelihood,
                                      const MinimaOptions& options = {});

/// Searches the minima of an unbinned fit with the default LikelihoodOptions.
/// @param model A shape that contains at least one amplitude model.
/// @param data A column for each observable and conditional observable of `model`.
/// @param options The number of starts and the seed.
/// @return The distinct minima in ascending order of the NLL.
inline std::vector<LocalMinimum> find_minima(const Shape& model, const Data& data,
                                             const MinimaOptions& options = {}) {
  return find_minima(model, Likelihood(model, data), options);
}

}  // namespace femtobarn::amplitudes
