#pragma once

/// @file
/// Errors of fitted tracks by name, unbiased residuals, and the estimate of a detector's material.
/// A result is in the same memory space as the tracks, and is 0 for a track whose fit failed.

#include <cstdint>
#include <type_traits>

#include "femtobarn/tracks/fit.hpp"

namespace femtobarn::tracks {

/// Computes the standard deviation of one perigee parameter.
/// @param tracks The result of a fit other than the pre-fit.
/// @param parameter The parameter.
/// @return A number for each track, in the parameter's unit.
template <class Real>
Array<Real> compute_error(const Tracks<Real>& tracks, Parameter parameter);

/// Computes the standard deviation of pT, to first order in that of q/pT.
/// @param tracks The result of a fit other than the pre-fit.
/// @return A number for each track, in GeV.
template <class Real>
Array<Real> compute_pt_error(const Tracks<Real>& tracks);

/// Residuals from fits without the hit, with two numbers for each hit: along u and along v.
template <class Real>
struct UnbiasedResiduals {
  Array<Real> residual;  ///< The hit minus the track's intersection with its sensor, in mm.
  Array<Real> error;     ///< From the errors of the hit and of that track, in mm.
};

/// Computes each hit's residual from the fit of its track's other hits, in the sensor's frame.
/// @param tracks The result of a fit with Options::unbiased_residuals.
/// @param u The first axis of each hit's sensor: three numbers, of any norm.
/// @param v The second axis.
/// @return The residuals and their errors. An error is over 1,000 times the hit's own in a
///     direction in which the other hits do not fix the track.
template <class Real>
UnbiasedResiduals<Real> compute_unbiased_residuals(const Tracks<Real>& tracks,
                                                   std::type_identity_t<View<const Real>> u,
                                                   std::type_identity_t<View<const Real>> v);

/// The result of estimate_material.
struct MaterialEstimate {
  /// The factor on the material: it multiplies a thickness, and divides a radiation length.
  double scale = 0;
  double error = 0;              ///< The statistical standard deviation of `scale`.
  std::int64_t track_count = 0;  ///< The fitted tracks with a degree of freedom.
};

/// Estimates the amount of material from the scattering of a batch of tracks.
///
/// The result makes the tracks' chi2 probabilities average 1/2, with each track weighted by its
/// sensitivity. It assumes that the hit errors and the masses are correct.
/// @param hits The hits of all tracks.
/// @param options As for fit. Options::material is scaled, and Options::passive is kept.
/// @return The scale and its error.
/// @throws ArgumentError as fit does, or if no scale from 1e-4 to 1e4 describes the tracks.
template <class Real>
MaterialEstimate estimate_material(const Hits<Real>& hits, const Options<Real>& options);

}  // namespace femtobarn::tracks
