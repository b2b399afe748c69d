#pragma once

// The indices of track parameters in vectors and matrices.

#include "femtobarn/tracks/fit.hpp"
#include "tracks/model/symmetric_matrix.hpp"

namespace femtobarn::tracks {

/// The perigee parameters, as integers.
namespace parameter {
inline constexpr int d0 = static_cast<int>(Parameter::d0);
inline constexpr int z0 = static_cast<int>(Parameter::z0);
inline constexpr int phi = static_cast<int>(Parameter::phi);
inline constexpr int cot_theta = static_cast<int>(Parameter::cot_theta);
inline constexpr int q_over_pt = static_cast<int>(Parameter::q_over_pt);
}  // namespace parameter

/// The filter's state: a track's deviations from a reference helix. Each has the index of the
/// parameter that it becomes at the perigee.
namespace state {
inline constexpr int u = parameter::d0;           ///< transverse offset, positive to the left
inline constexpr int v = parameter::z0;           ///< offset in z at a fixed arc length
inline constexpr int psi = parameter::phi;        ///< change of the azimuth of the direction
inline constexpr int tau = parameter::cot_theta;  ///< change of the slope
inline constexpr int k = parameter::q_over_pt;    ///< change of the curvature
inline constexpr int size = parameter_count;
inline constexpr int constant = size;  ///< the component of a cost's vector that is 1
}  // namespace state

template <class T>
using TrackCovariance = SymmetricMatrix<T, parameter_count>;

}  // namespace femtobarn::tracks
