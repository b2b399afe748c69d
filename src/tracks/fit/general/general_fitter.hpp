#pragma once

// The general fit of one track, or of one track in each SIMD lane: the broken line about a
// Runge-Kutta trajectory, for any field, energy loss, passive material and drift circles.
//
// A backward pass gives the state at the first hit. If that is far from its reference, a forward
// pass from there gives a better start at the last hit, and the backward pass is repeated.

#include "tracks/fit/general/drift_sides.hpp"
#include "tracks/fit/general/initial_state.hpp"
#include "tracks/fit/general/perigee.hpp"
#include "tracks/fit/track_fitter.hpp"

namespace femtobarn::tracks {

/// The result of a backward pass, at the first hit or at the beam spot. The covariance is
/// curvilinear.
template <class T>
struct GeneralEstimate : FitSummary<T> {
  CurvilinearPoint<T> point;
  T reference_q_over_p;   ///< at `point`
  T q_over_p_derivative;  ///< of `reference_q_over_p` by q/p at the last hit
  Mask<T> is_outside, is_lost;
};

template <class T>
FEMTOBARN_HOST_DEVICE void assign_where(const Mask<T>& mask, GeneralEstimate<T>& target,
                                        const GeneralEstimate<T>& value) {
  assign_summary_where<T>(mask, target, value);
  assign_where(mask, target.point.state, value.point.state);
  assign_where(mask, target.point.frame, value.point.frame);
  assign_where(mask, target.reference_q_over_p, value.reference_q_over_p);
  assign_where(mask, target.q_over_p_derivative, value.q_over_p_derivative);
  assign_mask_where(mask, target.input_valid, value.input_valid);
  assign_mask_where(mask, target.is_outside, value.is_outside);
  assign_mask_where(mask, target.is_lost, value.is_lost);
}

template <class T, GeneralTrackInput<T> Track, FilterTape<T> Tape>
FEMTOBARN_OUT_OF_LINE PassResult<T> run_filter_pass_out_of_line(
    PassKind kind, const Track& track, const Settings& settings, const Environment& environment,
    Particle<T> particle, FreeState<T> start, Tape* tape, SmoothedTrack<T>* smoothed) {
  return run_filter_pass(kind, track, settings, environment, particle, start, tape, smoothed);
}

/// The Linearization of the general fit. `tape` is null unless the settings need one.
template <class T, GeneralTrackInput<T> Track, FitSettings SettingsType, FilterTape<T> Tape>
class GeneralFitter {
 public:
  T curvature_variance = T(0);  ///< of q/p
  SmoothedTrack<T> smoothed;    ///< the result of smooth()

  FEMTOBARN_HOST_DEVICE GeneralFitter(const Track& track, const SettingsType& settings,
                                      const Environment& environment, Tape* tape)
      : track_(track), settings_(settings), environment_(environment), tape_(tape) {
    const T field = settings.has_field_map ? T(0) : track.field();
    particle_ = {load_mass<T>(track, settings), field, T(0),
                 settings.has_field_map ? Mask<T>(false) : field == 0};
    if (math::any(particle_.is_straight)) {
      given_q_over_p_ = exact_reciprocal(track.momentum() + 0 * track.momentum());
    }
    initial_ = estimate_initial_state(track, settings, environment, particle_, given_q_over_p_);
    start_ = previous_ = initial_.state;
    particle_.medium_length = initial_.path_length;
  }

  FEMTOBARN_STAGE GeneralEstimate<T> run_pass() {
    particle_.q_over_p_variance = curvature_variance;
    const PassResult<T> pass = run_filter(PassKind::backward, start_);
    CostSolution<T> solution = solve_cost(pass.cost, particle_.is_straight);
    GeneralEstimate<T> estimate;
    // NOLINTNEXTLINE(cppcoreguidelines-slicing): only the base is needed
    estimate.point = solution.apply_to(pass.end);
    assign_where(particle_.is_straight, estimate.point.state.q_over_p, given_q_over_p_);
    estimate.reference_q_over_p = pass.end.state.q_over_p;
    estimate.q_over_p_derivative = pass.q_over_p_derivative;
    estimate.covariance = solution.covariance;
    estimate.medium_length = -pass.length;
    estimate.curvature2 = square(estimate.point.state.q_over_p);
    estimate.inverse_gamma2 =
        compute_inverse_gamma2(particle_.mass, T(estimate.curvature2 + curvature_variance));
    estimate.chi2 = solution.chi2;
    estimate.chi2_circle = math::min(pass.chi2_circle, solution.chi2);
    estimate.ndf = pass.coordinate_count - math::select(particle_.is_straight, T(4), T(5));
    estimate.input_valid = pass.input_valid && particle_.mass >= 0;
    estimate.is_ordered = pass.is_ordered;
    estimate.is_outside = pass.is_outside;
    estimate.is_lost = pass.is_lost;
    estimate.is_determined =
        solution.is_determined && estimate.input_valid && !pass.is_lost && !is_stopped_;
    estimate.classify_scattering(pass.scattering_variance, square(pass.bending_angle),
                                 particle_.is_straight, settings_);
    estimate.converged = (!has_previous_ && is_near_reference(estimate, solution, pass)) ||
                         (has_previous_ && is_near_previous(estimate));
    if constexpr (!is_single_pass<SettingsType>) {
      if (settings_.has_uniform_material) {
        estimate.converged =
            estimate.converged && estimate.matches_medium_length(particle_.medium_length);
      }
      pass_angle_variance_ = solution.covariance(state::tau, state::tau);
      pass_q_over_p_variance_ = solution.covariance(state::k, state::k);
      // The range grows about as the kinetic energy to the power of 1.75. With the pre-fit's
      // momentum, a particle thus stops in the material if it gains a factor of 1.5 backwards, and
      // in the first quarter of it for 2.5. That momentum is a mean, whose range is at least half.
      const T gain = compute_kinetic_energy(estimate.reference_q_over_p) *
                     reciprocal(compute_kinetic_energy(start_.q_over_p));
      const auto is_first_pass = !has_previous_ && !particle_.is_straight;
      assign_mask_where(Mask<T>(!has_previous_), may_stop_, gain > 1.5);
      is_stopped_ = is_stopped_ || (is_first_pass && gain > 2.5);
    }
    return estimate;
  }

  FEMTOBARN_STAGE void relinearize(const Mask<T>& mask, const GeneralEstimate<T>& estimate) {
    if (!math::any(mask)) return;
    // Near the end of its range, q/p at the last hit depends steeply on that at the first, and a
    // forward pass with the fitted q/p may stop. It is then found by limited Newton steps instead.
    const T& last_q_over_p = start_.q_over_p;
    const auto has_large_loss = !particle_.is_straight && estimate.q_over_p_derivative < 0.75;
    FreeState<T> first = estimate.point.state;
    const T limit = 0.5 * math::abs(last_q_over_p);
    const T correction =
        (first.q_over_p - estimate.reference_q_over_p) * reciprocal(estimate.q_over_p_derivative);
    const T corrected = last_q_over_p + math::min(math::max(correction, -limit), limit);
    assign_where(has_large_loss, first.q_over_p, estimate.reference_q_over_p);

    const PassResult<T> pass = run_filter(PassKind::forward, first);
    FreeState<T> last = solve_cost(pass.cost, particle_.is_straight).apply_to(pass.end).state;
    assign_where(has_large_loss, last.q_over_p, corrected);
    const auto is_too_slow = min_beta_gamma * particle_.mass * math::abs(last.q_over_p) > 1;
    is_stopped_ =
        is_stopped_ ||
        (mask && ((has_large_loss && is_too_slow) || (particle_.is_straight && pass.is_stopped)));
    assign_where(mask, start_, last);
    assign_where(mask, previous_, estimate.point.state);
    assign_where(mask, particle_.medium_length, math::abs(estimate.medium_length));
    has_previous_ = has_previous_ || mask;
  }

  FEMTOBARN_HOST_DEVICE OutlierCandidate<T> smooth(const GeneralEstimate<T>& estimate) {
    const T& variance = estimate.covariance(state::k, state::k);
    smoothed.inflation = {estimate.covariance(state::tau, state::tau) / pass_angle_variance_,
                          math::select(variance > 0, variance / pass_q_over_p_variance_, T(1)),
                          {particle_.mass, estimate.point.state.q_over_p, variance}};
    const int first = settings_.has_beam_spot ? beam_spot_index : 0;
    smoothed.worst = {};
    run_filter(PassKind::smoothing, pass_detail::read_reference<T>(*tape_, first).state);
    return smoothed.worst;
  }

  /// Fits in a single pass. The status is deferred_status for every track that needs more.
  FEMTOBARN_HOST_DEVICE ResultRow<T> fit_in_one_pass() {
    GeneralEstimate<T> estimate = run_pass();
    estimate.converged = estimate.converged && !estimate.has_strong_scattering;
    const TrackFitter<T> result = move_to_perigee(estimate);
    ResultRow<T> row;
    result.try_finalize_row(row, track_, settings_);
    assign_where(!result.is_complete(row) || estimate.is_outside || estimate.is_lost, row.status,
                 T(encode_enum(deferred_status)));
    return row;
  }

  FEMTOBARN_HOST_DEVICE ResultRow<T> fit() {
    const Mask<T> all_lanes(true);
    const int hit_count = track_.hit_count;
    if (tape_ != nullptr) {
      mark_hits_used<T>(*tape_, settings_, hit_count);
      for (int i = 0; i < hit_count; ++i) (*tape_)(i, record::drift_side) = 0;
    }
    GeneralEstimate<T> estimate{};
    Mask<T> is_ambiguous(false);
    // Drift circles are fitted with unknown sides, with the best sides, and with their
    // expectations.
    FEMTOBARN_NO_UNROLL
    for (int stage = settings_.has_drift_radii ? 0 : 2; stage <= 2; ++stage) {
      // An outlier must be removed before it distorts the expectations of the other sides.
      const int max_outliers =
          stage == (settings_.has_drift_radii ? 1 : 2) ? settings_.max_outliers : 0;
      reject_outliers<T>(estimate, *this, tape_, settings_, hit_count, max_outliers, all_lanes,
                         all_lanes);
      if (stage == 0) is_ambiguous = resolve_drift_sides<T>(*tape_, hit_count);
      if (stage != 1) continue;
      soften_drift_sides<T>(*tape_, hit_count);
      relinearize(estimate.is_determined, estimate);
    }
    if (settings_.has_drift_radii) round_drift_sides<T>(*tape_, hit_count);

    const TrackFitter<T> result = move_to_perigee(estimate);
    const auto is_implausible =
        !estimate.is_determined || !estimate.converged || estimate.chi2 > 2 * estimate.ndf + 20;
    T failure = 0;
    assign_where(is_ambiguous && !is_implausible, failure,
                 T(encode_enum(Status::ambiguous_drift_sides)));
    // A chi2 that outlier rejection leaves this large shows that the search chose wrong sides.
    const auto has_wrong_sides =
        Mask<T>(settings_.has_drift_radii && settings_.outlier_chi2 < HUGE_VAL) &&
        estimate.is_determined && estimate.chi2 > 5 * estimate.ndf + 50;
    assign_where(estimate.is_lost || has_wrong_sides, failure,
                 T(encode_enum(Status::not_converged)));
    assign_where(is_stopped_ || (may_stop_ && is_implausible) || is_at_range_limit(estimate),
                 failure, T(encode_enum(Status::stopped)));
    assign_where(has_left_map(estimate), failure, T(encode_enum(Status::outside_field_map)));
    if (settings_.has_drift_radii && !math::all(estimate.is_determined)) diagnose_radii(failure);
    ResultRow<T> row;
    result.finalize_row(row, track_, settings_, failure);
    return row;
  }

 private:
  FEMTOBARN_HOST_DEVICE PassResult<T> run_filter(PassKind kind, const FreeState<T>& start) {
    if constexpr (is_single_pass<SettingsType>) {
      return run_filter_pass<T, Track, SettingsType, Tape>(
          PassKind::backward, track_, settings_, environment_, particle_, start, nullptr, nullptr);
    } else if constexpr (std::is_same_v<SettingsType, UntapedSettings>) {
      return run_filter_pass<T, Track, SettingsType, Tape>(kind, track_, settings_, environment_,
                                                           particle_, start, nullptr, nullptr);
    } else {
      return run_filter_pass_out_of_line(kind, track_, settings_, environment_, particle_, start,
                                         tape_, &smoothed);
    }
  }

  FEMTOBARN_HOST_DEVICE T compute_kinetic_energy(const T& q_over_p) const {
    return math::sqrt(reciprocal(square(q_over_p) + 1e-24) + square(particle_.mass)) -
           particle_.mass;
  }

  /// Whether the particle may as well have stopped before the last hit. Its momentum at the first
  /// hit then follows from its range, and so from the assumed mass, rather than from its curvature.
  FEMTOBARN_HOST_DEVICE Mask<T> is_at_range_limit(const GeneralEstimate<T>& estimate) const {
    // The relative error of q/p at the last hit exceeds 0.4, and 5 times that at the first.
    const T scale2 = square(estimate.q_over_p_derivative * start_.q_over_p);
    return estimate.is_determined && pass_q_over_p_variance_ > 0.16 * scale2 &&
           estimate.curvature2 > 25 * scale2 && estimate.q_over_p_derivative < 0.25;
  }

  /// Whether the first pass was linearised closely enough; compare is_linearization_valid.
  FEMTOBARN_HOST_DEVICE Mask<T> is_near_reference(const GeneralEstimate<T>& estimate,
                                                  const CostSolution<T>& solution,
                                                  const PassResult<T>& pass) const {
    constexpr double tolerance2 = first_pass_tolerance * first_pass_tolerance;
    const T change2 = square(estimate.point.state.q_over_p - estimate.reference_q_over_p);
    const T q_over_p2 = square(estimate.point.state.q_over_p);
    const T variance = estimate.covariance(state::k, state::k);
    // The loss is linearised too, which leaves an error of about this fraction of q/p.
    const T loss_error2 = square(change2 * (1 - pass.q_over_p_derivative));
    // The pre-fit is biased in a varying field, and would misjudge the scattering of all similar
    // tracks alike. That of a slow particle is more sensitive. Neither matters where the hits'
    // errors dominate.
    const T sensitivity = clamp_below(math::min(16 * square(estimate.inverse_gamma2), T(1)),
                                      math::select(initial_.has_uniform_field, T(0), T(0.5)));
    const auto has_unbiased_scattering =
        sensitivity * change2 <= 0x1p-14 * q_over_p2 ||
        32 * pass.scattering_variance * q_over_p2 < variance * square(pass.bending_angle);
    return pass.is_tracked && has_unbiased_scattering &&
           square(solution.deviation[state::psi]) + square(solution.deviation[state::tau]) <
               tolerance2 &&
           (change2 <= tolerance2 * q_over_p2 || change2 < 10 * variance) &&
           change2 * square(pass.bending_angle) <= 4 * tolerance2 * square(start_.q_over_p) &&
           (particle_.is_straight || loss_error2 <= 0x1p-12 * variance * q_over_p2) &&
           (!particle_.is_straight || change2 <= 0x1p-40 * q_over_p2) &&
           pass.q_over_p_derivative > 0.875;
  }

  /// Whether the estimate agrees with the one from which its pass was started.
  FEMTOBARN_HOST_DEVICE Mask<T> is_near_previous(const GeneralEstimate<T>& estimate) const {
    const FreeState<T>& state = estimate.point.state;
    const TrackCovariance<T>& c = estimate.covariance;
    const T q_over_p2 = square(state.q_over_p);
    const T change2 = square(state.q_over_p - previous_.q_over_p);
    Vector3<T> turn = state.direction - previous_.direction;
    const auto is_small = [&](const T& difference2) {
      const T& variance = c(state::k, state::k);
      return difference2 <= 0x1p-18 * q_over_p2 || difference2 < 0x1p-6 * variance ||
             (difference2 < variance && difference2 < 0x1p-10 * q_over_p2);
    };
    // With a large loss, the reference must have the fitted momentum as well.
    const auto has_matching_reference =
        particle_.is_straight || estimate.q_over_p_derivative >= 0.75 ||
        is_small(16 * square(state.q_over_p - estimate.reference_q_over_p));
    // An error of the reference along a strip or a wire multiplies that of its direction.
    Vector3<T> shift = state.position - previous_.position;
    const auto has_matching_position =
        Mask<T>(!settings_.has_strips) ||
        dot(shift, shift) < 1 + 0x1p-6 * (c(state::u, state::u) + c(state::v, state::v));  // mm^2
    constexpr double strip_tolerance2 = relinearized_tolerance * relinearized_tolerance;
    const double max_turn2 = settings_.has_strips ? strip_tolerance2 : 0x1p-14;
    return is_small(change2) && has_matching_reference && has_matching_position &&
           dot(turn, turn) <
               max_turn2 + 0x1p-6 * (c(state::psi, state::psi) + c(state::tau, state::tau));
  }

  /// Returns the result as that of a helix fit whose curvature is q/pT.
  FEMTOBARN_HOST_DEVICE TrackFitter<T> move_to_perigee(GeneralEstimate<T>& estimate) {
    TrackFitter<T> result;
    result.momentum_model = {T(1), particle_.is_straight, given_q_over_p_, particle_.mass};
    result.is_monotonic = initial_.is_monotonic;
    // NOLINTNEXTLINE(cppcoreguidelines-slicing): only the base is needed
    static_cast<FitSummary<T>&>(result.estimate) = estimate;
    result.estimate.method = encode_enum(Method::broken_line);
    result.estimate.has_large_loss = Mask<T>(false);
    const PerigeeFlags<T> flags = extrapolate_to_perigee(
        result.estimate, FittedPoint<T>{estimate.point, estimate.covariance}, settings_,
        environment_, particle_, load_reference<T>(track_, settings_), track_.position(0),
        initial_.is_dipole_like);
    const auto has_state = estimate.is_determined && estimate.converged;
    estimate.is_outside = estimate.is_outside || (has_state && flags.is_outside);
    estimate.is_lost = estimate.is_lost || (has_state && flags.is_lost);
    return result;
  }

  /// The reference of a failed fit may be anywhere, so its hits decide.
  FEMTOBARN_HOST_DEVICE Mask<T> has_left_map(const GeneralEstimate<T>& estimate) const {
    const auto has_state = estimate.is_determined && estimate.converged;
    Mask<T> is_outside = has_state && estimate.is_outside;
    if (!settings_.has_field_map || math::all(has_state)) return is_outside;
    FEMTOBARN_NO_UNROLL
    for (int i = 0; i < track_.hit_count; ++i) {
      is_outside = is_outside ||
                   (!has_state && look_up_field(environment_.field, track_.position(i)).is_outside);
    }
    return is_outside;
  }

  FEMTOBARN_HOST_DEVICE void diagnose_radii(T& failure) const {
    FEMTOBARN_NO_UNROLL
    for (int i = 0; i < track_.hit_count; ++i) {
      const T radius = track_.drift_radius(i);
      Vector3<T> wire = track_.strip(i);
      assign_where(radius != 0 && dot(wire, wire) == 0, failure,
                   T(encode_enum(Status::bad_drift_radius)));
      assign_where(radius * 0 != 0, failure, T(encode_enum(Status::not_finite)));
    }
  }

  const Track& track_;
  const SettingsType& settings_;
  const Environment& environment_;
  Tape* tape_;
  Particle<T> particle_;
  T given_q_over_p_ = T(0);
  InitialState<T> initial_;
  FreeState<T> start_;     ///< of the next backward pass
  FreeState<T> previous_;  ///< the estimate from which `start_` was derived
  /// The variances of the last backward pass, without the inflation of iterate_until_converged.
  T pass_angle_variance_ = T(0), pass_q_over_p_variance_ = T(0);
  Mask<T> has_previous_ = Mask<T>(false);
  Mask<T> is_stopped_ = Mask<T>(false);
  /// Whether the pre-fit's momentum is too low for the material.
  Mask<T> may_stop_ = Mask<T>(false);
};

/// Calls `store(column, width, component, value)` for each of a track's end-state results, which
/// are 0 unless `is_ok`.
template <class T, class Real, FilterTape<T> Tape, class Store>
FEMTOBARN_HOST_DEVICE void store_end_states(const Outputs<Real>& outputs, Tape& tape, int hit_count,
                                            const Mask<T>& is_ok, const Store& store) {
  FEMTOBARN_NO_UNROLL
  for (int end = 0; end < record::end_count; ++end) {
    const auto read_field = [&](int field) {
      return math::any(is_ok) ? math::select(is_ok, tape(hit_count + end, field), T(0)) : T(0);
    };
    const auto store_fields = [&](Real* column, int width, int first_field) {
      FEMTOBARN_NO_UNROLL
      for (int i = 0; i < width; ++i) store(column, width, i, read_field(first_field + i));
    };
    store_fields(end == 0 ? outputs.first_state : outputs.last_state, end_state_size,
                 record::end_state);
    store_fields(end == 0 ? outputs.first_covariance : outputs.last_covariance, covariance_size,
                 record::end_covariance);
    store(outputs.end_thickness, record::end_count, end, read_field(record::end_thickness));
  }
}

/// Returns the number of records of a general fit's tape, without the beam spot's.
constexpr int count_general_records(const Settings& settings, int hit_count) {
  return hit_count + record::end_count + (settings.has_drift_radii ? record::hypothesis_count : 0);
}

}  // namespace femtobarn::tracks
