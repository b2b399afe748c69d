#pragma once

// The complete fit of one track, or of one track in each SIMD lane. Every device runs this code.

#include "tracks/fit/prefit.hpp"
#include "tracks/fit/relinearization.hpp"
#include "tracks/fit/riemann.hpp"

namespace femtobarn::tracks {

/// A track's row of the result, without phi and eta, which a device computes at its own precision.
template <class T>
struct ResultRow {
  T status;  ///< an encoded Status
  T d0, z0, cos_phi, sin_phi, cot_theta, q_over_pt, pt, charge;
  T chi2, chi2_circle, chi2_line, ndf;
  T method;  ///< an encoded Method
  TrackCovariance<T> covariance;

  /// Where `mask` is true, sets the status to `error_status` and all else to 0.
  FEMTOBARN_HOST_DEVICE void mark_failed(const Mask<T>& mask, const T& error_status) {
    const T zero = 0;
    assign_where(mask, status, error_status);
    assign_where(mask, d0, zero);
    assign_where(mask, z0, zero);
    assign_where(mask, cos_phi, T(1));
    assign_where(mask, sin_phi, zero);
    assign_where(mask, cot_theta, zero);
    assign_where(mask, q_over_pt, zero);
    assign_where(mask, pt, zero);
    assign_where(mask, charge, zero);
    assign_where(mask, chi2, zero);
    assign_where(mask, chi2_circle, zero);
    assign_where(mask, chi2_line, zero);
    assign_where(mask, ndf, zero);
    assign_where(mask, method, zero);
    FEMTOBARN_UNROLL
    for (int i = 0; i < covariance_size; ++i) assign_where(mask, covariance.elements[i], zero);
  }
};

/// Returns the status of a track that is not fitted, because of its `hit_count` or, if that is in
/// range, because its direction is unknown.
constexpr Status get_rejection_status(std::int64_t hit_count) {
  return hit_count < min_hits   ? Status::too_few_hits
         : hit_count > max_hits ? Status::too_many_hits
                                : Status::unknown_direction;
}

template <class T>
FEMTOBARN_HOST_DEVICE ResultRow<T> make_rejected_row(std::int64_t hit_count) {
  ResultRow<T> row{};
  row.mark_failed(Mask<T>(true), T(encode_enum(get_rejection_status(hit_count))));
  return row;
}

namespace fit_detail {

/// The number of preceding hits that each hit is compared with, which keeps the time linear.
inline constexpr int repeated_hit_window = 31;

/// Returns the lowest status that describes a defect of the track's input, or else `status`. This
/// is slow, and runs only for tracks that have failed or that curl back.
template <class T, TrackInput<T> Track>
FEMTOBARN_STAGE T diagnose_input(const Track& track, const Settings& settings, T status) {
  const auto sum_components = [](const Vector3<T>& v) { return v.x + v.y + v.z; };
  const auto are_equal = [](const Vector3<T>& a, const Vector3<T>& b) {
    return a.x == b.x && a.y == b.y && a.z == b.z;
  };
  Mask<T> has_repeated_hit(false);
  Mask<T> has_bad_covariance(false);
  Mask<T> has_negative_thickness(false);
  const T mass = load_mass<T>(track, settings);
  T checksum = track.field() + math::select(track.field() == 0, track.momentum(), T(0)) + mass +
               sum_components(load_reference<T>(track, settings));
  FEMTOBARN_NO_UNROLL
  for (int i = 0; i < track.hit_count; ++i) {
    Vector3<T> position = track.position(i);
    checksum += sum_components(position);
    FEMTOBARN_NO_UNROLL
    for (int j = math::max(i - repeated_hit_window, 0); j < i; ++j) {
      Mask<T> is_repeated = are_equal(position, track.position(j));
      if (settings.has_strips) {
        is_repeated = is_repeated && are_equal(track.strip(i), track.strip(j));
      }
      has_repeated_hit = has_repeated_hit || is_repeated;
    }
    if (settings.method != Method::prefit) {
      HitErrors<T> errors = load_hit_errors<T>(track, settings, i);
      const Symmetric3<T>& c = errors.covariance;
      checksum += c.xx + c.xy + c.yy + c.xz + c.yz + c.zz + sum_components(errors.strip) +
                  track.thickness(i);
      if (settings.has_normals) checksum += sum_components(track.normal(i));
      has_bad_covariance = has_bad_covariance || !is_valid_covariance(compute_invariants(c));
      has_negative_thickness = has_negative_thickness || track.thickness(i) < 0;
    }
  }
  assign_where(mass < 0, status, T(encode_enum(Status::bad_mass)));
  if (!settings.has_field_map) {
    assign_where(track.field() == 0 && track.momentum() == 0, status,
                 T(encode_enum(Status::no_field)));
  }
  assign_where(has_negative_thickness, status, T(encode_enum(Status::bad_material)));
  assign_where(has_bad_covariance, status, T(encode_enum(Status::bad_covariance)));
  assign_where(has_repeated_hit, status, T(encode_enum(Status::repeated_hits)));
  assign_where(checksum * 0 != 0, status, T(encode_enum(Status::not_finite)));
  return status;
}

template <class T>
FEMTOBARN_HOST_DEVICE void fill_row(ResultRow<T>& row, const Estimate<T>& estimate,
                                    const MomentumModel<T>& momentum_model, const T& reference_z) {
  const Helix<T>& helix = estimate.helix;
  row.status = encode_enum(Status::ok);
  row.d0 = estimate.d0;
  row.z0 = helix.anchor.z - reference_z;
  row.cos_phi = helix.cos_phi;
  row.sin_phi = helix.sin_phi;
  row.cot_theta = helix.slope;
  row.chi2 = estimate.chi2;
  row.chi2_circle = estimate.chi2_circle;
  row.chi2_line = estimate.chi2 - estimate.chi2_circle;
  row.ndf = estimate.ndf;
  row.method = estimate.method;
  FEMTOBARN_UNROLL
  for (int i = 0; i < covariance_size; ++i) {
    row.covariance.elements[i] = estimate.covariance.elements[i];
  }

  T error_scale = exact_reciprocal(momentum_model.curvature_per_q_over_pt);
  row.q_over_pt = helix.curvature * error_scale;
  if (const Mask<T>& is_straight = momentum_model.is_straight; math::any(is_straight)) {
    // A momentum that is given, and not measured, gets an error of 100%.
    const T external_q_over_pt = momentum_model.q_over_p * math::sqrt(1 + square(helix.slope));
    assign_where(is_straight, row.q_over_pt, external_q_over_pt);
    assign_where(is_straight, error_scale, external_q_over_pt);
    assign_where(is_straight, row.covariance(parameter::q_over_pt, parameter::q_over_pt), T(1));
  }
  row.covariance.scale_variable(parameter::q_over_pt, error_scale);
  row.pt = exact_reciprocal(clamp_below(math::abs(row.q_over_pt), 1e-12));
  row.charge = math::select(row.q_over_pt < 0, T(-1), T(1));
}

/// Whether the row is finite, even as float32.
template <class T>
FEMTOBARN_HOST_DEVICE Mask<T> is_finite(const ResultRow<T>& row) {
  T checksum = row.chi2 + square(row.d0) + square(row.z0) + square(row.cos_phi) +
               square(row.cot_theta) + square(row.q_over_pt);
  FEMTOBARN_UNROLL
  for (int i = 0; i < parameter_count; ++i) checksum += row.covariance(i, i);
  return checksum < 1e37;
}

}  // namespace fit_detail

template <class T, TrackInput<T> Track, FitSettings SettingsType>
FEMTOBARN_HOST_DEVICE MomentumModel<T> make_momentum_model(const Track& track,
                                                           const SettingsType& settings) {
  // Adding 0 x turns an infinite x, which would otherwise give a valid straight track, into NaN.
  const T field = track.field();
  const Mask<T> is_straight = settings.has_momenta ? field == 0 : Mask<T>(false);
  MomentumModel<T> model{-gev_per_tesla_mm * field + 0 * field, is_straight, T(0),
                         load_mass<T>(track, settings)};
  if (settings.has_momenta && math::any(is_straight)) {
    model.q_over_p = exact_reciprocal(track.momentum() + 0 * track.momentum());
  }
  return model;
}

/// The fit of a track of min_hits to max_hits hits, in stages that a device may compile separately.
template <class T>
struct TrackFitter {
  MomentumModel<T> momentum_model;
  Estimate<T> estimate;
  Mask<T> is_monotonic;  ///< see Prefit

  template <Method FitMethod, TrackInput<T> Track, FitSettings SettingsType>
  FEMTOBARN_INLINE_LATE void run_first_pass(const Track& track, const SettingsType& settings) {
    momentum_model = make_momentum_model<T>(track, settings);
    Prefit<T> prefit = prefit_helix<T>(track, momentum_model.is_straight);
    is_monotonic = prefit.is_monotonic;
    if constexpr (FitMethod == Method::prefit) {
      estimate = {};
      Perigee<T> perigee = find_perigee(prefit.helix, load_reference<T>(track, settings));
      estimate.helix = perigee.helix;
      estimate.d0 = perigee.d0;
      estimate.method = encode_enum(Method::prefit);
      estimate.input_valid = estimate.is_ordered = estimate.is_determined = estimate.converged =
          Mask<T>(true);
      estimate.has_large_loss = Mask<T>(false);
    } else {
      ReferenceTrajectory<T> trajectory(prefit.helix, momentum_model, settings);
      if (settings.has_uniform_material) trajectory.medium_length = prefit.compute_path_length();
      if constexpr (FitMethod == Method::riemann) {
        fit_riemann(estimate, track, settings, momentum_model, trajectory, prefit.length);
      } else {
        fit_broken_line(estimate, track, settings, trajectory);
      }
      estimate.converged = estimate.converged &&
                           !is_axial(trajectory.is_straight, trajectory.secant2) &&
                           !estimate.has_strong_scattering;
      if (settings.has_uniform_material) {
        estimate.converged =
            estimate.converged && estimate.matches_medium_length(trajectory.medium_length);
      }
    }
    if (settings.has_track_constants) {
      estimate.input_valid = estimate.input_valid && momentum_model.mass >= 0;
    }
  }

  /// Required if the estimate has not converged, and for residuals, which are left on `tape`.
  template <TrackInput<T> Track, OptionalTape<T> Tape>
  FEMTOBARN_HOST_DEVICE void run_further_passes(const Track& track, const Settings& settings,
                                                Tape& tape) {
    if (math::any(momentum_model.is_straight)) {
      // The first pass is not valid for an axial track, so its pre-fit remains the reference.
      Prefit<T> line = prefit_line<T>(track);
      const auto is_axial_track =
          is_axial(momentum_model.is_straight, 1 + square(line.helix.slope));
      assign_where(is_axial_track, estimate.helix, line.helix);
      assign_where(is_axial_track, estimate.length, line.length);
      assign_where(is_axial_track, estimate.medium_length, line.compute_path_length());
      estimate.is_determined = estimate.is_determined || is_axial_track;
    }
    relinearize_estimate(estimate, track, settings, momentum_model, tape);
  }

  /// Fills `row` with the status ok. Returns false if some lane needs finalize_row instead.
  template <TrackInput<T> Track, FitSettings SettingsType>
  FEMTOBARN_HOST_DEVICE bool try_finalize_row(ResultRow<T>& row, const Track& track,
                                              const SettingsType& settings) const {
    fit_detail::fill_row(row, estimate, momentum_model, load_reference<T>(track, settings).z);
    return math::all(is_complete(row));
  }

  /// Whether the `row` that try_finalize_row has filled needs nothing more.
  FEMTOBARN_HOST_DEVICE Mask<T> is_complete(const ResultRow<T>& row) const {
    return is_solved(row) && estimate.converged && estimate.is_ordered && is_monotonic &&
           !estimate.has_large_loss;
  }

  /// Fills `row`, and determines its status. That is the encoded `failure` in the lanes in which
  /// it is not ok, unless the input has a defect.
  template <TrackInput<T> Track>
  FEMTOBARN_HOST_DEVICE void finalize_row(ResultRow<T>& row, const Track& track,
                                          const Settings& settings, const T& failure = T(0)) const {
    if (!try_finalize_row(row, track, settings) || math::any(failure != 0)) {
      T status = encode_enum(Status::ok);
      assign_where(!estimate.converged, status, T(encode_enum(Status::not_converged)));
      assign_where(!estimate.is_ordered, status, T(encode_enum(Status::unordered_hits)));
      assign_where(!is_solved(row), status, T(encode_enum(Status::underdetermined)));
      assign_where(estimate.has_large_loss, status, T(encode_enum(deferred_status)));
      assign_where(failure != 0, status, failure);
      const auto needs_diagnosis = status != encode_enum(Status::ok) || !is_monotonic;
      assign_where(needs_diagnosis, status, fit_detail::diagnose_input(track, settings, status));
      row.mark_failed(status != encode_enum(Status::ok), status);
    }
  }

 private:
  FEMTOBARN_HOST_DEVICE Mask<T> is_solved(const ResultRow<T>& row) const {
    return estimate.input_valid && estimate.is_determined && fit_detail::is_finite(row);
  }
};

}  // namespace femtobarn::tracks
