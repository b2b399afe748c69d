#pragma once

// One track of a secondary vertex, and its transport to that vertex.

#include "tracks/extrapolation/propagator.hpp"
#include "tracks/vertexing/track_columns.hpp"

namespace femtobarn::tracks {

/// The tracks, the field and the material of a call, as plain data for one device.
struct VertexContext {
  TrackColumns tracks;
  const PathEnvironment* environment;  ///< null in a uniform field along z without material
  /// Orthonormal axes, of which the last is along the field at the reference point.
  Vector3<double> axes[3];
  /// A fit is abandoned if its chi2 on local helices exceeds this, before any transport.
  double max_local_chi2 = HUGE_VAL;
  bool is_external = false;  ///< whether the tracks come from from_parameters

  /// Returns the components of `vector` along `axes`.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE Vector3<double> project(const Vector3<double>& vector) const {
    return {dot(vector, axes[0]), dot(vector, axes[1]), dot(vector, axes[2])};
  }
};

/// A track's state at its anchor, which is its first hit or else its perigee, or near a vertex.
struct Daughter {
  FreeState<double> state;
  TrackCovariance<double> covariance;  ///< curvilinear
  Vector3<double> field;               ///< at `state`, in tesla
  double path;                         ///< from the anchor along the flight, in mm
  double mass, weight;
  std::int64_t row;

  [[nodiscard]] FEMTOBARN_HOST_DEVICE Vector3<double> compute_curvature() const {
    return compute_curvature_vector(state, field);
  }
  [[nodiscard]] FEMTOBARN_HOST_DEVICE double compute_rate() const {
    const Vector3<double> rate = compute_angular_rate(state, field);
    return math::sqrt(dot(rate, rate));
  }
};

/// Sets the state and the covariance of `daughter` to those at its anchor.
FEMTOBARN_HOST_DEVICE_OUT_OF_LINE void load_anchor(const TrackColumns& tracks, Daughter& daughter) {
  const std::int64_t row = daughter.row;
  FreeState<double>& state = daughter.state;
  TrackCovariance<double>& covariance = daughter.covariance;
  const auto evaluate_field = [&] {
    daughter.field = tracks.field_map == nullptr
                         ? Vector3<double>{0, 0, tracks.get_solenoid_field(row)}
                         : evaluate_field_out_of_line(*tracks.field_map, state.position).value;
  };
  daughter.path = 0;
  if (tracks.first_state.is_present()) {
    const RealInput values = tracks.first_state + end_state_size * row;
    state = {values.load_vector(0), normalize_vector(values.load_vector(1)), values[6]};
    for (int i = 0; i < covariance_size; ++i)
      covariance.elements[i] = tracks.first_covariance[covariance_size * row + i];
    evaluate_field();
    return;
  }

  const Helix<double> helix = tracks.load_perigee(row);
  const double sin_theta = reciprocal_sqrt(1 + square(helix.slope));
  const double cos_theta = helix.slope * sin_theta;
  state = {helix.anchor,
           {helix.cos_phi * sin_theta, helix.sin_phi * sin_theta, cos_theta},
           tracks.q_over_pt[row] * sin_theta};
  evaluate_field();
  covariance = tracks.load_covariance(row);
  covariance.scale_variable(parameter::q_over_pt, sin_theta);
  covariance.apply_shear(parameter::cot_theta, parameter::q_over_pt,
                         -state.q_over_p * sin_theta * cos_theta);
  // Changes of z0 and phi also move the perigee along the track, where the direction differs.
  const CurvilinearFrame<double> frame = make_curvilinear_frame(state.direction);
  const double turn_u = dot(daughter.compute_curvature(), frame.u);
  const double turn_v = dot(daughter.compute_curvature(), frame.v);
  const double d0 = tracks.d0[row];
  transform_covariance<double>(
      covariance, {{{1, 0, 0, 0, 0},
                    {0, sin_theta, d0 * cos_theta, 0, 0},
                    {0, -cos_theta * turn_u, sin_theta * (1 + d0 * turn_u), 0, 0},
                    {0, -cos_theta * turn_v, d0 * sin_theta * turn_v, square(sin_theta), 0},
                    {0, 0, 0, 0, 1}}});
}

/// Moves `daughter` along its local helix to the nearest minimum of its distance from `point`.
FEMTOBARN_HOST_DEVICE_OUT_OF_LINE void move_along_helix(Daughter& daughter,
                                                        const Vector3<double>& point) {
  const double max_step = 1 / math::max(daughter.compute_rate(), 1e-30);
  FieldStep<double> step = take_helix_step(daughter.state, daughter.field, 0.0);
  FEMTOBARN_NO_UNROLL
  for (int i = 0; i < 16; ++i) {
    const Vector3<double> offset = point - step.end.position;
    const double slope = 1 - dot(offset, compute_curvature_vector(step.end, daughter.field));
    const double change = dot(offset, step.end.direction) / math::max(slope, 0.25);
    if (!(math::abs(change) > 1e-5)) break;
    step = take_helix_step(daughter.state, daughter.field,
                           step.length + math::max(-max_step, math::min(change, max_step)));
  }
  if (step.length == 0) return;
  transform_covariance(daughter.covariance, compute_curvilinear_jacobian(
                                                step, make_curvilinear_frame(step.start.direction),
                                                make_curvilinear_frame(step.end.direction)));
  daughter.state = step.end;
  daughter.path += step.length;
}

/// Whether the local helix, along which `daughter` has come from its anchor, is exact within 0.02
/// sigma: there is no material, and the field is almost that of the anchor.
FEMTOBARN_HOST_DEVICE bool is_helix_accurate(const PathEnvironment& environment,
                                             const Daughter& daughter) {
  if (environment.layers.count > 0 || environment.inverse_radiation_length > 0) return false;
  const FieldSample<double> sample =
      evaluate_field_out_of_line(environment.field, daughter.state.position);
  const Vector3<double> turn =
      0.5 * daughter.path * compute_curvature_vector(daughter.state, sample.value - daughter.field);
  const TrackCovariance<double>& c = daughter.covariance;
  constexpr double max_pull2 = 4e-4;
  return !sample.is_outside && math::abs(daughter.path) < 4 * environment.field.min_spacing &&
         dot(turn, turn) <
             max_pull2 * math::min(c(state::psi, state::psi), c(state::tau, state::tau)) &&
         dot(turn, turn) * square(daughter.path / 3) <
             max_pull2 * math::min(c(state::u, state::u), c(state::v, state::v));
}

/// Carries `daughter` from its anchor to its closest approach to `point`, through the field and the
/// material. `expected_path` is the signed path length along the local helix, in mm.
///
/// Parameters at the perigee include all material from there to the first hit. A particle that is
/// made later has crossed only a part, so the rest is undone: its loss and its scattering.
FEMTOBARN_HOST_DEVICE_OUT_OF_LINE VertexStatus transport_from_anchor(const VertexContext& context,
                                                                     Daughter& daughter,
                                                                     const Vector3<double>& point,
                                                                     double expected_path) {
  const TrackColumns& tracks = context.tracks;
  load_anchor(tracks, daughter);
  if (math::abs(expected_path) < 1) {
    move_along_helix(daughter, point);
    return VertexStatus::ok;
  }
  const PathEnvironment& environment = *context.environment;
  const bool is_forward = expected_path > 0;
  const bool has_material =
      (environment.layers.count > 0 || environment.inverse_radiation_length > 0) &&
      !(is_forward && tracks.first_state.is_present());
  const TargetColumn target{
      SurfaceKind::point, {point, nullptr}, {{0, 0, 1}, nullptr}, {}, 0, 0, 0};
  const double mass = is_forward ? tracks.get_fitted_mass(daughter.row) : daughter.mass;
  // Without a field, the momentum was given, and its error at the perigee is only nominal.
  const bool is_measured = dot(daughter.field, daughter.field) > 0;
  const MomentumUncertainty<double> uncertainty(
      mass, daughter.state.q_over_p, is_measured ? daughter.covariance(state::k, state::k) : 0);
  const Search search{daughter.state,
                      is_forward ? 1.0 : -1.0,
                      2 * math::abs(expected_path) + 100,
                      2 * std::numbers::pi,
                      0,
                      has_material,
                      expected_path,
                      uncertainty.q_over_p_variance,
                      tracks.first_state.is_present()};
  const auto follow = [&](CurvilinearCovariance<double>& errors) {
    return run_search(environment, {&target, 1, 0}, mass, tracks.get_solenoid_field(daughter.row),
                      search, {&errors});
  };
  CurvilinearCovariance<double> transported{daughter.covariance};
  const SearchResult end = follow(transported);
  if (end.status == Status::outside_field_map) return VertexStatus::outside_field_map;
  if (end.status != Status::ok) return VertexStatus::not_converged;
  daughter.state = end.state;
  daughter.field = end.field;
  daughter.path = end.length;
  daughter.covariance = transported.covariance;
  if (!is_forward || !has_material) return VertexStatus::ok;

  // The search has added the noise that the fit had added already. Beyond the first hit the fit had
  // not, which shows as a covariance that is not positive.
  CurvilinearCovariance<double> noise{TrackCovariance<double>::zero()};
  follow(noise);
  TrackCovariance<double> result;
  for (int i = 0; i < covariance_size; ++i)
    result.elements[i] = transported.covariance.elements[i] - 2 * noise.covariance.elements[i];
  if (TrackCovariance<double>(result).sweep<geometric_size>()) daughter.covariance = result;
  return VertexStatus::ok;
}

/// A daughter as a measurement of a vertex near its state: of the two offsets across the track.
struct DaughterMeasurement {
  CurvilinearFrame<double> frame;
  double residual[2];  ///< the vertex minus the track
  Symmetric2<double> weight;
  double chi2;

  FEMTOBARN_HOST_DEVICE DaughterMeasurement(const Daughter& daughter, const Vector3<double>& vertex)
      : frame(make_curvilinear_frame(daughter.state.direction)),
        residual{dot(vertex - daughter.state.position, frame.u),
                 dot(vertex - daughter.state.position, frame.v)} {
    const double uu = daughter.covariance(state::u, state::u);
    const double uv = daughter.covariance(state::u, state::v);
    const double vv = daughter.covariance(state::v, state::v);
    const double scale = 1 / (uu * vv - uv * uv);
    weight = {scale * vv, -scale * uv, scale * uu};
    chi2 = weight.uu * square(residual[0]) + 2 * weight.uv * residual[0] * residual[1] +
           weight.vv * square(residual[1]);
  }
};

}  // namespace femtobarn::tracks
