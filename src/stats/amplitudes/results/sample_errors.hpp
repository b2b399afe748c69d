#pragma once

// The error of Monte Carlo integration. Each sample is divided into independent batches. Raising
// the weights of one batch slightly gives its influence on a result, and the spread of those
// influences is the error (the infinitesimal jackknife).

#include <map>

#include "femtobarn/stats/fit.hpp"
#include "graph/expression/point_adaptation.hpp"

namespace femtobarn::amplitudes {

using namespace stats;

/// The number of batches of each Monte Carlo sample, by IntegrationPoints::sample_hash.
using BatchCounts = std::map<std::uint64_t, std::size_t>;

/// For each sample and each of its batches, the derivatives of some quantities with respect to a
/// factor on the weights of that batch.
using Influences = std::map<std::uint64_t, std::vector<std::vector<double>>>;

/// The relative change of a batch's weights, from which its influence follows by a finite
/// difference.
inline constexpr double batch_weight_step = 1e-3;

/// Returns the Monte Carlo samples over which `expressions` have sums.
BatchCounts list_samples(std::span<const Expr> expressions);

/// Returns a rewriter that raises the weights of one batch by batch_weight_step.
PointSumRewriter make_batch_perturbation(std::uint64_t sample_hash, std::size_t batch);

/// Returns the influences on the parameters of Result::names. Throws unless `result` is converged
/// and has a likelihood that is not distributed.
Influences compute_parameter_influences(const Result& result);

/// Returns the row-major covariance of the `size` quantities of `influences`.
std::vector<double> compute_influence_covariance(const Influences& influences, std::size_t size);

}  // namespace femtobarn::amplitudes
