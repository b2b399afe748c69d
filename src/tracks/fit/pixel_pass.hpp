#pragma once

// The first pass of the broken line for pixels in thin layers. It computes what
// TrackFitter::run_first_pass does, with the filter in covariance form. It is divided into stages,
// so that each device can choose their order.

#include "tracks/fit/covariance_filter.hpp"
#include "tracks/fit/track_fitter.hpp"

namespace femtobarn::tracks {

/// The intermediate results of a PixelPass for one hit.
template <class T>
struct PixelRecord {
  T sine_length, cos_angle;  ///< see ClosestApproach
  Step<T> step;              ///< to the next hit
  ProjectedHit<T> hit;
  Incidence<T> incidence;
  T path;  ///< through the layer, in radiation lengths
  LayerEffect<T> layer;

  [[nodiscard]] FEMTOBARN_HOST_DEVICE ClosestApproach<T> get_approach() const {
    return {T(0), T(0), sine_length, cos_angle, T(0), T(1)};
  }
};

/// A stage needs the results of those that are declared before it. A stage for one hit takes the
/// hits from the last to the first; `outer` is then the record of the hit `i + 1`.
template <class T, TrackInput<T> Track, FitSettings SettingsType>
class PixelPass {
 public:
  using Record = PixelRecord<T>;

  // NOLINTNEXTLINE(*-use-equals-default,*-member-init): each stage initialises its own results.
  FEMTOBARN_HOST_DEVICE PixelPass() {}

  FEMTOBARN_HOST_DEVICE void select_hits(const Track& track) {
    prefit_hits_ = select_prefit_hits<T>(track);
  }

  FEMTOBARN_HOST_DEVICE void find_circle(const Track& track) {
    trajectory_.helix = prefit_hits_.make_circle(track.position(0));
  }

  FEMTOBARN_HOST_DEVICE void find_slope() {
    trajectory_.helix.slope =
        prefit_hits_.far.z * reciprocal(prefit_hits_.compute_length(trajectory_.helix));
  }

  FEMTOBARN_HOST_DEVICE void make_trajectory(const Track& track, const SettingsType& settings) {
    trajectory_ = {trajectory_.helix, make_momentum_model<T>(track, settings), settings};
  }

  FEMTOBARN_HOST_DEVICE void locate_hit(const Track& track, int i, Record& record) const {
    // The first hit is the helix's anchor.
    auto approach = i == 0 ? ClosestApproach<T>::at_anchor()
                           : find_closest_approach(trajectory_.helix, track.position(i));
    record.sine_length = approach.sine_length;
    record.cos_angle = approach.cos_angle;
    record.hit.u = approach.offset;
  }

  /// Takes the place of compute_step, compute_path and cross_layer for the `last` hit.
  FEMTOBARN_HOST_DEVICE void start_steps(const Track& track, Record& last) {
    last.hit.v = 0;
    z_ = track.position(track.hit_count - 1).z;
    length_ = min_step_ = 0;
    total_path_ = total_kink_variance_ = 0;
    last.layer.kink_variance = 0;
    is_localized_ = Mask<T>(true);
    is_regular_ = is_valid_thickness(track.thickness(track.hit_count - 1));
  }

  FEMTOBARN_HOST_DEVICE void compute_step(const Track& track, int i, Record& record,
                                          const Record& outer) {
    const Helix<T>& helix = trajectory_.helix;
    Arc<T> arc = compute_arc(record.get_approach(), outer.get_approach(), helix.curvature,
                             max_backward_hit_angle);
    record.step = arc.step;
    z_ -= helix.slope * arc.step.length;
    record.hit.v = track.position(i).z - z_;
    length_ += arc.step.length;
    min_step_ = math::min(min_step_, arc.step.length);
    is_regular_ = is_regular_ && is_single_step(arc);
  }

  FEMTOBARN_HOST_DEVICE void project_errors(const Track& track, const SettingsType& settings, int i,
                                            Record& record) {
    const Helix<T>& helix = trajectory_.helix;
    Direction<T> direction = compute_direction(helix, record.get_approach());
    Symmetric3<T> covariance = track.covariance(i);
    ProjectedErrors<T> errors =
        HelixProjection<T>{direction, helix.slope}.project_covariance(covariance);
    const Symmetric2<T>& c = errors.covariance;
    record.hit.set_covariance(c);
    is_localized_ = is_localized_ && errors.longitudinal_variance < max_localized_variance;
    const T product = c.uu * c.vv;
    const T determinant = product - c.uv * c.uv;
    Invariants<T> invariants = compute_invariants(covariance);
    // If the projection is positive definite, two eigenvalues are positive. The last condition then
    // bounds the third, and implies is_valid_covariance.
    is_regular_ =
        is_regular_ && c.uu > 0 && determinant > 0x1p-26 * product &&
        invariants.determinant > -0x1p-17 * math::abs(invariants.trace) * invariants.minor_sum;
    if (settings.has_normals) {
      record.incidence =
          compute_incidence(track.normal(i), direction, helix.slope, trajectory_.secant2);
      is_regular_ = is_regular_ && record.incidence.denominator < 0x1p200;
    } else if (i != track.hit_count - 1) {
      record.incidence = infer_incidence(track, i, direction, helix.slope, trajectory_.secant2,
                                         invariants, determinant);
    }
  }

  FEMTOBARN_HOST_DEVICE void compute_path(const Track& track, int i, Record& record) {
    record.path = track.thickness(i) * compute_path_correction(record.incidence);
    is_regular_ = is_regular_ && is_valid_thickness(record.path);
  }

  FEMTOBARN_HOST_DEVICE void cross_layer(const SettingsType& settings, Record& record,
                                         const Record& outer) {
    total_kink_variance_ += outer.layer.kink_variance;
    record.layer = {trajectory_.compute_kink_variance(record.path), T(0)};
    if (!settings.has_energy_loss) return;
    total_path_ += record.path;
    record.layer.curvature_change =
        -trajectory_.helix.curvature * trajectory_.loss_rate * record.path;
  }

  /// Adds the last three hits, which are given in the order of flight.
  FEMTOBARN_HOST_DEVICE void start_filter(const Record& third, const Record& second,
                                          const Record& last) {
    min_gap_ = math::min(math::abs(third.step.sine_length), math::abs(second.step.sine_length));
    HelixFilter<T> filter;
    auto derivative = filter.start(trajectory_, last.hit, second.step, second.hit, second.layer);
    filter.determine_curvature(trajectory_, derivative, third.step, third.hit);
    circle_ = filter.extract_circle();
    filter.measure_v(third.hit);
    filter_ = filter;
  }

  /// Adds a hit before the last three.
  FEMTOBARN_HOST_DEVICE void advance_filter(const Record& record, const Record& outer) {
    HelixFilter<T> filter = filter_;
    filter.propagate(trajectory_, outer.layer, record.step);
    filter.measure_u(record.hit);
    filter.measure_v(record.hit);
    filter_ = filter;
  }

  FEMTOBARN_HOST_DEVICE void advance_circle(const Record& record, const Record& outer) {
    circle_.advance(trajectory_, outer.layer, record.step, record.hit);
  }

  FEMTOBARN_HOST_DEVICE void apply_result(const Track& track, const Record& first) {
    StateVector<T, state::size> deviation = filter_.mean;
    deviation.values[state::k] += first.layer.curvature_change;
    perigee_.helix =
        apply_deviations(deviation.values, trajectory_, make_filter_result(track, first));
  }

  FEMTOBARN_HOST_DEVICE void locate_perigee(const Track& track, const SettingsType& settings) {
    perigee_ = find_perigee(perigee_.helix, load_reference<T>(track, settings));
  }

  /// Fills `fitter`, and returns the lanes in which it is valid. The others have invalid input, or
  /// would lose precision in the covariance form, and need TrackFitter::run_first_pass.
  FEMTOBARN_HOST_DEVICE Mask<T> fill_fitter(TrackFitter<T>& fitter, const Track& track,
                                            const SettingsType& settings,
                                            const Record& first) const {
    // As constants, these remove branches.
    ReferenceTrajectory<T> trajectory = trajectory_;
    trajectory.is_straight = Mask<T>(false);
    Perigee<T> perigee = perigee_;
    perigee.arc.cos_angle = 1;

    Estimate<T>& estimate = fitter.estimate;
    estimate.chi2 = filter_.chi2;
    estimate.chi2_circle = math::min(circle_.chi2, filter_.chi2);
    estimate.is_determined = Mask<T>(true);
    estimate.method = encode_enum(Method::broken_line);
    propagate_to_perigee(estimate, filter_.covariance, perigee, trajectory,
                         make_filter_result(track, first), settings,
                         load_reference<T>(track, settings));
    estimate.converged =
        is_linearization_valid(estimate, trajectory, filter_.mean.values[state::psi],
                               first_pass_tolerance) &&
        is_localized_ && !estimate.has_strong_scattering;
    fitter.momentum_model = make_momentum_model<T>(track, settings);
    fitter.is_monotonic = prefit_hits_.is_monotonic;

    constexpr double max_length = 0x1p24;  // mm
    return is_regular_ && filter_.is_regular && is_single_step(perigee_.arc) &&
           length_ < max_length && min_gap_ > 0x1p-12 * length_ &&
           are_hits_ordered(T(-min_step_), length_);
  }

 private:
  /// Whether propagate_in_vacuum takes `arc` in one step.
  FEMTOBARN_HOST_DEVICE static Mask<T> is_single_step(const Arc<T>& arc) {
    return arc.cos_angle >= -0.5;
  }

  /// Returns what run_backward_filter would for valid input.
  FEMTOBARN_HOST_DEVICE FilterResult<T> make_filter_result(const Track& track,
                                                           const Record& first) const {
    const Helix<T>& helix = trajectory_.helix;
    FilterResult<T> result;
    result.point = {helix.anchor.x, helix.anchor.y, z_};
    result.direction = {helix.cos_phi, helix.sin_phi};
    result.pending_variance = first.layer.kink_variance;
    result.total_kink_variance = total_kink_variance_;
    result.length = length_;
    result.coordinate_count = 2.0 * track.hit_count;
    result.input_valid = result.is_ordered = Mask<T>(true);
    result.is_localized = is_localized_;
    result.has_strip = Mask<T>(false);
    result.loss.values[state::k] = -trajectory_.loss_rate * total_path_;
    return result;
  }

  union {  // which leaves it uninitialised
    ReferenceTrajectory<T> trajectory_;
  };
  HelixFilter<T> filter_;
  CircleFilter<T> circle_;
  PrefitHits<T> prefit_hits_;
  Perigee<T> perigee_;
  T z_, length_;  ///< of the reference at the latest hit, and from there to the last hit
  T min_step_;
  T min_gap_;  ///< of the two by which the filter's start divides
  T total_path_, total_kink_variance_;
  Mask<T> is_localized_, is_regular_;
};

}  // namespace femtobarn::tracks
