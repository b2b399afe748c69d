#pragma once

// The arguments of the kernel that fits many data sets. NVRTC compiles this file too, so it
// includes no standard header.

#include "graph/backend/cuda/function_arguments.hpp"

namespace femtobarn::stats::cuda {

constexpr int fit_block_size = 128;  ///< in threads

/// Returns the smallest thread group with which the Hessians of a block's groups fit in 48 kB of
/// shared memory.
constexpr int get_min_group_size(int parameter_count) {
  return parameter_count <= 11 ? 8 : parameter_count <= 22 ? 32 : fit_block_size;
}

/// All pointers refer to GPU memory.
struct KernelFitArguments {
  graph::cuda::FunctionArguments function;
  const unsigned* set_indices;  ///< of the data sets that this launch fits
  unsigned index_count;
  unsigned* taken_count;       ///< initially 0: the sets taken after each group's first
  int group_size;              ///< the threads that share a data set
  int parameter_count;         ///< the number of free parameters
  const double* start;         ///< the initial values, then the lower and the upper limits
  const double* sample_sizes;  ///< by data set, without weights; if null, the numbers of rows
  double* results;             ///< by data set: the NLL, the values, and then the errors
  const double* previous;      ///< null, or the results of a fit whose minima are the starts
  double tolerance;            ///< on the estimated distance to the minimum
  int max_evaluations;         ///< for each data set
  bool computes_errors;        ///< see KernelFit
};

}  // namespace femtobarn::stats::cuda
