#pragma once

/// @file
/// One unbinned likelihood over events that several processes hold.
///
/// Each process builds a Likelihood of its own events, with the same model and options and with
/// LikelihoodOptions::is_partition set. One more Likelihood, built from Partitions, adds up their
/// partial sums and is fitted like any other. The caller provides the transport.

#include <functional>

#include "femtobarn/stats/likelihood.hpp"

namespace femtobarn::stats {

/// A request from a distributed likelihood to each partition. Pass it on unchanged.
struct EvaluationRequest {
  int quantity = 0;              ///< an opaque code of the sums to compute
  std::vector<double> values{};  ///< the values of the free parameters
  std::size_t stride = 1;        ///< above 1, the sums are estimated from 1 / stride of the events
};

/// One partition's contribution to the requested sums.
using PartialSums = std::vector<double>;

/// Evaluates a request on the events of one partition.
/// @param partition a likelihood that was built with LikelihoodOptions::is_partition
/// @param request the argument that Partitions::evaluate_all has received
/// @return the sums to send back
PartialSums evaluate_partition(const Likelihood& partition, const EvaluationRequest& request);

/// The connection of a distributed likelihood to its partitions.
struct Partitions {
  /// Returns the result of evaluate_partition for each partition. The results are added in this
  /// order, so the order must be the same in every call.
  std::function<std::vector<PartialSums>(const EvaluationRequest&)> evaluate_all;
  std::vector<std::size_t> event_counts;          ///< Likelihood::events of each partition
  bool is_weighted = false;                       ///< whether the partitions have weights
  std::string device_description{};               ///< the text for Result::device
  std::vector<CategoryCounts> category_counts{};  ///< Likelihood::category_counts of each partition
};

}  // namespace femtobarn::stats
