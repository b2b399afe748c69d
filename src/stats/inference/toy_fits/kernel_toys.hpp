#pragma once

#include <functional>

#include "stats/inference/toy_fits/toy_fitter.hpp"

namespace femtobarn::stats {

/// Runs the fits of all toys of `plan` in kernels on `gpu`, and stores the regular minima in
/// `results`. A toy has about `row_count` rows. `get_fitter` returns a host fitter for each worker.
/// The graph must satisfy is_kernel_compatible.
void fit_toys_in_kernel(const ToyPlan& plan, double row_count, int gpu,
                        const std::function<ToyFitter&(int worker)>& get_fitter,
                        std::vector<FitColumns>& results);

}  // namespace femtobarn::stats
