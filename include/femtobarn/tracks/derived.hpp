#pragma once

/// @file
/// Quantities that are derived from fitted tracks, with their errors. Unless stated otherwise, a
/// result is in the same memory space as the tracks, and is 0 for a track whose fit failed.

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "femtobarn/tracks/fit.hpp"

namespace femtobarn::tracks {

/// The track parametrisation of another framework.
enum class Convention : std::uint8_t {
  acts,     ///< d0, z0 in mm, phi, theta, q/p in 1/GeV.
  cms,      ///< q/p in 1/GeV, lambda, phi, dxy, dsz in cm. The covariance is curvilinear.
  edm4hep,  ///< D0 in mm, phi, omega in 1/mm, Z0 in mm, tan lambda.
};

/// Tracks in a Convention.
template <class Real>
struct ConvertedTracks {
  Array<Real> parameters;  ///< 5 for each track.
  Array<Real> covariance;  ///< 5 x 5 for each track.
};

/// Converts parameters and covariances. Positions stay relative to the fit's reference point.
/// @param tracks The result of a fit.
/// @param convention The parametrisation of the result.
/// @param field The fit's field, in tesla. EDM4hep's omega needs it, and has the sign of charge
///     times field. CMS's covariance of phi and dsz has a term that is proportional to it,
///     typically 0.02 in their correlation. A fit's FieldMap takes its place.
/// @return A row for each track.
template <class Real>
ConvertedTracks<Real> convert(const Tracks<Real>& tracks, Convention convention,
                              const std::type_identity_t<ScalarOrArray<Real>>& field = {});

/// The Cartesian momenta of tracks.
template <class Real>
struct Momenta {
  Array<Real> momentum;    ///< px, py and pz of each track, in GeV.
  Array<Real> covariance;  ///< xx, xy, yy, xz, yz and zz of each track, in GeV^2.
};

/// Computes the momenta at the perigee, for a unit charge.
/// @param tracks The result of a fit.
/// @return A row for each track.
template <class Real>
Momenta<Real> momentum(const Tracks<Real>& tracks);

/// Pairs of track indices.
struct TrackPairs {
  Array<std::int64_t> positive;  ///< The positive track of each pair; ascending.
  Array<std::int64_t> negative;  ///< The negative track; ascending for each positive one.
};

/// The default limit of find_opposite_charge_pairs.
inline constexpr std::int64_t default_max_pairs = 20'000'000;

/// Lists each pair of a positive and a negative track of one event. Failed tracks are in no pair.
/// @param tracks The result of a fit.
/// @param event An integer for each track that identifies its event, in any order and in any
///     memory space. If it is empty, all tracks are in one event.
/// @param max_pairs The largest number of pairs that is returned.
/// @return The indices, as pair_mass takes them.
/// @throws ArgumentError if there are more than `max_pairs` pairs.
template <class Real>
TrackPairs find_opposite_charge_pairs(const Tracks<Real>& tracks,
                                      View<const std::int64_t> event = {},
                                      std::int64_t max_pairs = default_max_pairs);

/// The invariant masses of pairs of tracks.
template <class Real>
struct PairMasses {
  Array<Real> mass;   ///< In GeV; NaN if either fit failed.
  Array<Real> error;  ///< In GeV; NaN if either fit failed, and after a pre-fit.
};

/// Computes invariant masses. The momenta are those at the perigees if both d0 are within 5 sigma
/// of 0, and otherwise those at the pair's fitted vertex; see fit_pairs and PairPoint::automatic.
/// @param tracks The result of a fit.
/// @param first The index of one track of each pair.
/// @param second The index of the other track.
/// @param first_mass The mass of the particles in `first`, in GeV.
/// @param second_mass The mass of the particles in `second`, in GeV.
/// @return A row for each pair.
template <class Real>
PairMasses<Real> pair_mass(const Tracks<Real>& tracks, View<const std::int64_t> first,
                           View<const std::int64_t> second, double first_mass, double second_mass);

/// Computes each fit's p-value.
/// @param tracks The result of a fit other than the pre-fit.
/// @return The probability of a larger chi2, or NaN if the fit failed or ndf is 0.
template <class Real>
Array<Real> compute_chi2_probability(const Tracks<Real>& tracks);

/// Computes each hit minus the scattered track's intersection with its sensor.
/// @param tracks The result of a fit with Options::residuals.
/// @param u The first axis of each hit's sensor: three numbers, of any norm.
/// @param v The second axis.
/// @return The components along `u` and `v` for each hit, in mm.
template <class Real>
Array<Real> compute_sensor_residuals(const Tracks<Real>& tracks,
                                     std::type_identity_t<View<const Real>> u,
                                     std::type_identity_t<View<const Real>> v);

/// Computes (fitted - true) / error for each parameter. The difference in phi is taken modulo 2 pi.
/// @param tracks The result of a fit other than the pre-fit.
/// @param truth The five true parameters of each track, in host memory.
/// @return Five pulls for each track, in host memory; NaN if the fit failed.
template <class Real>
std::vector<double> compute_pulls(const Tracks<Real>& tracks, std::span<const double> truth);

/// Computes equidistant points on a track's helix, from its perigee to its last hit. A straight
/// track starts at its closest approach in space instead.
/// @param parameters The track's parameters, in the order of Parameter.
/// @param field The track's field, in tesla.
/// @param position x, y and z in mm of at least one hit, in the order of flight.
/// @param reference The fit's reference point, in mm.
/// @param point_count The number of points; at least 2.
/// @return x, y and z of each point, in mm.
std::vector<double> compute_helix_points(const std::array<double, parameter_count>& parameters,
                                         double field, std::span<const double> position,
                                         const std::array<double, 3>& reference, int point_count);

/// The distribution of the fits' chi2. The counts of several batches can be added.
struct Chi2Histogram {
  static constexpr int bins_per_decade = 500;      ///< The resolution of the histogram.
  static constexpr double min_probability = 0.01;  ///< The limit for `improbable_count`.

  /// The number of fits in each bin, whose key is round(bins_per_decade * log10(chi2 / ndf)).
  std::map<int, std::int64_t> counts;
  std::int64_t improbable_count = 0;  ///< The fits with a chi2 probability below the limit.
};

/// Histograms the fits that have a degree of freedom.
/// @param tracks The result of a fit.
/// @return The histogram, which is empty for a pre-fit.
template <class Real>
Chi2Histogram fill_chi2_histogram(const Tracks<Real>& tracks);

/// The goodness of fit of a sample of tracks.
struct Chi2Summary {
  double median_reduced_chi2;  ///< The median of chi2 / ndf, within 0.3%.
  double improbable_fraction;  ///< Of fits below Chi2Histogram::min_probability.
};

/// @param histogram The histogram of one batch, or the sum of several.
/// @return Its summary, or nothing if it is empty.
std::optional<Chi2Summary> summarize_chi2_histogram(const Chi2Histogram& histogram);

}  // namespace femtobarn::tracks
