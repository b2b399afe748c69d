#pragma once

// The expected counts of each kind of likelihood term, with their gradients.

#include "femtobarn/stats/likelihood.hpp"

namespace femtobarn::stats {

/// The expected count of one sample in one bin.
struct YieldCell {
  double value = 0;
  /// Pairs of a parameter's index and a derivative. Those of one parameter add up.
  std::vector<std::pair<int, double>> gradient{};
};

struct ChannelCells {
  std::string name;  ///< empty for a model without categories
  std::vector<std::string> samples{};
  std::vector<double> observed{};  ///< by bin; NaN if other processes hold the data
  std::vector<YieldCell> cells{};  ///< samples x bins
};

/// Parameter values in the fit coordinates, and the parameters' indices by name.
struct ParameterPoint {
  std::vector<double> values;
  std::map<std::string, int> indices;
};

/// Returns the channels of a likelihood that is not a sum.
std::vector<ChannelCells> list_channel_cells(const Likelihood& likelihood,
                                             const ParameterPoint& point);

}  // namespace femtobarn::stats
