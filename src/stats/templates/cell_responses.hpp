#pragma once

// The counts of a channel's cells, and how each responds to the arguments, on the host.

#include <span>
#include <vector>

#include "stats/templates/tables.hpp"

namespace femtobarn::stats {

/// The effect of one column or bin column on one cell. Several may have the same argument.
struct CellResponse {
  std::uint32_t argument;
  std::uint32_t sample;
  std::uint32_t bin;
  double derivative;  ///< of the count
};

struct ChannelResponses {
  std::vector<double> counts;  ///< samples x bins
  std::vector<double> totals;  ///< by bin
  std::vector<CellResponse> responses;
};

ChannelResponses compute_channel_responses(const TemplateTables& tables, std::uint32_t channel,
                                           const double* arguments);

}  // namespace femtobarn::stats
