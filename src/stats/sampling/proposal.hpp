#pragma once

// The proposal distribution from which rejection sampling draws a model's trials.

#include "femtobarn/stats/toys.hpp"
#include "graph/backend/compiled_function.hpp"
#include "stats/sampling/category_axes.hpp"

namespace femtobarn::stats {

/// A product of one step function for each axis. An axis is an observable, a category, or an
/// auxiliary variable from which observables are computed: a uniform number of a domain, or the
/// distance of an observable from a moving peak.
struct SamplingProposal {
  /// `condition_columns` are the values of `conditions`, which exclude the axes of `categories`.
  SamplingProposal(const Shape& model, const GenerateOptions& options,
                   const CategoryAxes& categories, const std::vector<Observable>& conditions,
                   const std::vector<Array<double>>& condition_columns);

  std::vector<Observable> axes;
  std::vector<std::vector<EnvelopeCell>> cells;  ///< by axis
  /// The expected bound of `density` divided by the product of the cells' heights, and so the
  /// number of trials for each event.
  double expected_bound = 1;
  bool has_domain = false;  ///< if so, `expected_bound` is only a lower bound
  /// The density in the axes. Its columns are `axes`, followed by the conditions.
  std::unique_ptr<CompiledFunction> density;

  std::vector<std::string> auxiliary_names;
  std::vector<std::string> coordinate_names;  ///< the observables that are not axes
  /// Computes those observables from the columns of `density`. Null if there are none.
  std::unique_ptr<CompiledFunction> coordinates;
};

}  // namespace femtobarn::stats
