#pragma once

// The estimated time of fits on the CPU and on a GPU, which resolves the device "auto".

#include <span>

#include "graph/backend/device_cost_model.hpp"
#include "stats/likelihood/likelihood_graph.hpp"

namespace femtobarn::stats {

/// Resolves "auto" for one fit. `row_counts` are indexed by sample, and `data_gpu` holds the data.
Device select_fit_device(const LikelihoodGraph& likelihood, std::span<const double> row_counts,
                         const Device& device, int data_gpu);

/// Returns the typical number of likelihood evaluations in one fit.
double estimate_evaluation_count(const LikelihoodGraph& likelihood);

/// Returns the work of one fit, in passes over all rows. Fits of large samples take most of their
/// steps on subsamples.
double estimate_pass_count(const LikelihoodGraph& likelihood, double row_count);

/// Adds the passes of `fit_count` fits in reverse mode, each with `row_counts` rows by sample.
/// Returns the number of values of one fit's data that they read.
double add_tape_cost(graph::DeviceCostModel& cost_model, const LikelihoodGraph& likelihood,
                     std::span<const double> row_counts, double fit_count);

}  // namespace femtobarn::stats
