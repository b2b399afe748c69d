#pragma once

// The row operations that give the errors of parameters and of unbiased residuals.

#include "tracks/derived/row_operations.hpp"

namespace femtobarn::tracks {

template <class Real>
struct ParameterErrorOperation {
  const Real* covariance;
  int variance_index;
  const Real* pt;  ///< null, or else the error of q/pT is converted to that of pT
  Real* error;

  FEMTOBARN_HOST_DEVICE void operator()(std::int64_t row) const {
    const double sigma = math::sqrt(double{covariance[covariance_size * row + variance_index]});
    error[row] = pt == nullptr ? sigma : sigma * square(double{pt[row]});
  }
};

template <class Real>
struct UnbiasedResidualOperation {
  Outputs<Real> tracks;
  const Real *u, *v;
  Real *residual, *error;

  FEMTOBARN_HOST_DEVICE void operator()(std::int64_t row) const {
    const Vector3<double> direction = load_vector(tracks.direction, row);
    const SensorProjection projection(direction, load_vector(u, row), load_vector(v, row));
    const Real* const offset = tracks.unbiased_residual + 2 * row;
    const Real* const factor = tracks.unbiased_residual_factor + 3 * row;
    for (int axis = 0; axis < 2; ++axis) {
      residual[2 * row + axis] = projection.project(axis, offset[0], offset[1]);
      error[2 * row + axis] = math::sqrt(square(projection.project(axis, factor[0], factor[1])) +
                                         square(projection.project(axis, 0, factor[2])));
    }
  }
};

}  // namespace femtobarn::tracks
