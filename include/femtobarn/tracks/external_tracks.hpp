#pragma once

/// @file
/// Tracks that another program has fitted.

#include "femtobarn/tracks/fit.hpp"

namespace femtobarn::tracks {

/// The conditions in which tracks were fitted.
template <class Real>
struct ExternalFit {
  Field<Real> field{};                ///< In tesla along z, for all tracks or for each; or a map.
  std::array<double, 3> reference{};  ///< The point in mm that the parameters are relative to.
  View<const Real> references{};      ///< Optional, instead of `reference`: one for each track.
};

/// Makes a fit's result from perigee parameters, for vertices, momenta and conversions. It has no
/// chi2, ndf or method. A track gets Status::not_finite for a NaN or an infinity, and
/// Status::bad_covariance for a covariance that is not positive definite; the variance of q/pT
/// alone may be 0.
/// @param parameters d0, z0, phi, cot theta and q/pT of each track, on the host or on a GPU.
/// @param covariance 15 numbers for each track; see get_covariance_index.
/// @param fit The field and the reference point.
/// @return A row for each track, in the memory space of `parameters`.
/// @throws ArgumentError if the sizes do not match, or for a field or point that is not finite.
template <class Real>
Tracks<Real> from_parameters(View<const Real> parameters, View<const Real> covariance,
                             const ExternalFit<Real>& fit);

}  // namespace femtobarn::tracks
