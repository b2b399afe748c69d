#pragma once

#include "femtobarn/stats/toys.hpp"
#include "stats/sampling/envelope.hpp"

namespace femtobarn::stats {

/// A category column that is generated together with the observables.
struct CategoryAxis {
  Observable selector;
  std::vector<EnvelopeCell> cells{};  ///< each label with its marginal probability
  std::vector<double> leaf_labels{};  ///< the label of each innermost shape, in the model's order
};

/// The category columns of an extended Simultaneous model, including nested ones, that are not
/// given in `options.conditions`. An event whose shape does not depend on a category gets that
/// column's lowest label.
struct CategoryAxes {
  CategoryAxes(const Shape& model, const GenerateOptions& options);

  std::vector<CategoryAxis> axes;
  Expr probability = 1.0;  ///< of a combination of labels; 1 without axes
};

}  // namespace femtobarn::stats
