#pragma once

#include "femtobarn/stats/impacts.hpp"
#include "stats/inference/hypothesis_tests/fitted_parameters.hpp"

namespace femtobarn::stats {

/// Replaces the linear impacts in `impacts.rows` by those of refits, and counts the fits.
/// `indices` gives each row's parameter, and `inverse_hessian` predicts the refits. Returns the
/// lowest point of a refit if it lies below the minimum of `result`; otherwise nothing.
std::optional<Vector> refit_impacts(const Result& result, const FittedParameters& parameters,
                                    const Vector& inverse_hessian, std::span<const int> indices,
                                    const ProgressCallback& progress, Impacts& impacts);

}  // namespace femtobarn::stats
