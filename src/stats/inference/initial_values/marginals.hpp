#pragma once

// Splits a fit into problems in one observable: one for each observable of each category.

#include <memory>

#include "femtobarn/stats/likelihood.hpp"
#include "stats/inference/initial_values/equations.hpp"

namespace femtobarn::stats::initial_values {

/// An approximation of a model's distribution in one observable, for some of the events.
struct Marginal {
  Shape shape;  ///< in `x` alone; each condition is replaced by its mean
  Observable x;
  std::shared_ptr<const ChannelData> rows;  ///< the sum of their weights is positive
};

struct Marginals {
  std::vector<Marginal> list;
  /// Estimates of arguments that no marginal contains, such as a correlation.
  std::vector<Equation> equations;
};

/// Returns the marginals of each of a likelihood's `channels`.
Marginals list_marginals(std::vector<ChannelData> channels);

/// Returns the sum of the weights of `rows`.
double sum_weights(const ChannelData& rows);

}  // namespace femtobarn::stats::initial_values
