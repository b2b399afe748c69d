#pragma once

// The extrapolation of one track: the choice of the hit to start from, and the resulting row.

#include <numbers>

#include "tracks/extrapolation/propagator.hpp"
#include "tracks/extrapolation/real_array.hpp"
#include "tracks/extrapolation/smoothing.hpp"

namespace femtobarn::tracks {

/// The columns of Tracks that an extrapolation reads.
struct FittedStates {
  const Status* status;
  RealInput first_state, first_covariance, last_state, last_covariance, end_thickness;
  RealInput hit_state, hit_covariance, hit_costs;  ///< absent without Options::hit_states
  const std::int64_t* offsets;
  RealInput fields, masses, references;  ///< if one is absent, all tracks have the value below
  double field, mass;
  Vector3<double> reference;
};

/// The beam spot of a fit.
struct BeamConstraint {
  const TargetColumn* line = nullptr;  ///< along z through the beam spot; null without one
  HitErrors<double> errors{};
};

/// The columns of ExtrapolatedTracks.
struct ExtrapolatedColumns {
  Status* status;
  std::int32_t* surface;
  RealOutput path_length, position, direction, momentum;
  RealOutput parameters[parameter_count], errors[parameter_count];
  RealOutput covariance, curvilinear_covariance, position_covariance, momentum_covariance;
};

/// The fitted state at one hit.
struct Anchor {
  RealInput values, covariance;
  std::int64_t hit = -1;  ///< its row, if it is one of Tracks::hit_state

  /// Whether the momentum was given, and not measured.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool is_straight() const {
    return covariance[covariance_size - 1] == 0;
  }
  [[nodiscard]] FEMTOBARN_HOST_DEVICE FreeState<double> load_state() const {
    return {values.load_vector(0), normalize_vector(values.load_vector(1)), values[6]};
  }
  [[nodiscard]] FEMTOBARN_HOST_DEVICE TrackCovariance<double> load_covariance() const {
    TrackCovariance<double> result;
    for (int i = 0; i < covariance_size; ++i) result.elements[i] = covariance[i];
    return result;
  }
};

/// Returns the length of the arc of a circle between two states, in mm.
FEMTOBARN_HOST_DEVICE double compute_arc_length(const FreeState<double>& from,
                                                const FreeState<double>& to) {
  const Vector3<double> chord = to.position - from.position;
  const Vector3<double> turn = to.direction - from.direction;
  const double sine = math::min(0.5 * math::sqrt(dot(turn, turn)), 1.0);
  const double half_angle =
      dot(chord, to.direction) < 0 ? std::numbers::pi - math::asin(sine) : math::asin(sine);
  return (sine > 1e-3 ? half_angle / sine : 1) * math::sqrt(dot(chord, chord));
}

/// Writes a row from a state on `target` and its curvilinear covariance.
FEMTOBARN_HOST_DEVICE void store_extrapolated_row(const ExtrapolatedColumns& columns,
                                                  std::int64_t row, const Target& target,
                                                  const SearchResult& end,
                                                  const TrackCovariance<double>& curvilinear) {
  using Vector = Vector3<double>;
  const bool is_ok = end.status == Status::ok;
  const auto store = [&](const RealOutput& column, int width, int component, double value) {
    column.store(width * row + component, is_ok ? value : 0);
  };
  const auto store_vector = [&](const RealOutput& column, const Vector& vector) {
    store(column, 3, 0, vector.x);
    store(column, 3, 1, vector.y);
    store(column, 3, 2, vector.z);
  };
  const Vector& direction = end.state.direction;
  const double q_over_p = end.state.q_over_p;
  const double momentum = 1 / clamp_below(math::abs(q_over_p), 1e-12);
  const CurvilinearFrame<double> frame = make_curvilinear_frame(direction);
  const double sin_theta = math::sqrt(square(direction.x) + square(direction.y));
  const LocalPosition local = target.locate(end.state);
  const LevelSet<double> level = target.evaluate(end.state);
  const Vector curvature = compute_curvature_vector(end.state, end.field);

  // The derivatives by the curvilinear state. A deviation moves the crossing along the track.
  Jacobian<double> to_local;
  Vector position_change[state::size], momentum_change[state::size];
  FEMTOBARN_UNROLL
  for (int i = 0; i < state::size; ++i) {
    const Vector offset = i == state::u ? frame.u : i == state::v ? frame.v : Vector{};
    Vector turn = i == state::psi ? frame.u : i == state::tau ? frame.v : Vector{};
    const double path =
        -level.compute_slope(offset, turn) / level.compute_slope(direction, curvature);
    position_change[i] = offset + path * direction;
    turn = turn + path * curvature;
    momentum_change[i] =
        i == state::k ? -math::copysign(square(momentum), q_over_p) * direction : momentum * turn;
    to_local.elements[0][i] = dot(position_change[i], local.axes.u);
    to_local.elements[1][i] = dot(position_change[i], local.axes.v);
    to_local.elements[2][i] = dot(turn, frame.u) / clamp_below(sin_theta, 1e-12);
    to_local.elements[3][i] = -dot(turn, frame.v);
  }
  TrackCovariance<double> covariance = curvilinear;
  transform_covariance(covariance, to_local);

  columns.status[row] = end.status;
  columns.surface[row] = is_ok ? end.target : -1;
  store(columns.path_length, 1, 0, end.length);
  store_vector(columns.position, end.state.position);
  store_vector(columns.direction, direction);
  store_vector(columns.momentum, momentum * direction);
  const double parameters[] = {local.u, local.v, math::atan2(-frame.u.x, frame.u.y),
                               math::atan2(sin_theta, direction.z), q_over_p};
  for (int i = 0; i < parameter_count; ++i) {
    store(columns.parameters[i], 1, 0, parameters[i]);
    store(columns.errors[i], 1, 0, math::sqrt(clamp_below(covariance(i, i), 0)));
  }
  for (int i = 0; i < covariance_size; ++i) {
    store(columns.covariance, covariance_size, i, covariance.elements[i]);
    store(columns.curvilinear_covariance, covariance_size, i, curvilinear.elements[i]);
  }
  const auto store_cartesian = [&](const RealOutput& column, const Vector(&change)[state::size]) {
    Vector x{}, y{}, z{};  // the rows of the matrix
    for (int i = 0; i < state::size; ++i) {
      Vector product{};
      for (int j = 0; j < state::size; ++j) product = product + curvilinear(i, j) * change[j];
      x = x + change[i].x * product;
      y = y + change[i].y * product;
      z = z + change[i].z * product;
    }
    const double elements[] = {x.x, y.x, y.y, z.x, z.y, z.z};
    for (int i = 0; i < 6; ++i) store(column, 6, i, elements[i]);
  };
  store_cartesian(columns.position_covariance, position_change);
  store_cartesian(columns.momentum_covariance, momentum_change);
}

struct ExtrapolationOperation {
  FittedStates tracks;
  const PathEnvironment* inner;  ///< between the hits
  const PathEnvironment* outer;  ///< before the first hit and after the last
  const TargetColumn* target_columns;
  int target_count;
  SearchDirection direction;
  double max_length, max_angle;
  ExtrapolatedColumns columns;
  BeamConstraint beam{};

  FEMTOBARN_HOST_DEVICE void operator()(std::int64_t row) const {
    const TargetList targets{target_columns, target_count, row};
    Route route{.end = {tracks.status[row]}};
    for (int i = 0; i < target_count && route.end.status == Status::ok; ++i) {
      if (!targets[i].is_valid()) route.end.status = Status::bad_surface;
    }
    if (route.end.status == Status::ok) route = choose_route(targets);

    auto covariance = TrackCovariance<double>::zero();
    if (route.end.status == Status::ok) covariance = transport_errors(targets, route);
    store_extrapolated_row(columns, row, targets[route.end.target], route.end, covariance);
  }

 private:
  struct Route {
    Anchor anchor{};
    const PathEnvironment* environment = nullptr;
    Search search{};
    SearchResult end{};
  };

  [[nodiscard]] FEMTOBARN_HOST_DEVICE double get_mass(std::int64_t row) const {
    return tracks.masses.is_present() ? tracks.masses[row] : tracks.mass;
  }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE Anchor get_first_anchor(std::int64_t row) const {
    return {tracks.first_state + end_state_size * row,
            tracks.first_covariance + covariance_size * row};
  }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE Anchor get_last_anchor(std::int64_t row) const {
    return {tracks.last_state + end_state_size * row,
            tracks.last_covariance + covariance_size * row};
  }

  /// Returns the path in mm for Highland's logarithm. As in the fit, that is the whole path through
  /// the medium, from the first hit or the target to the last hit or the target.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE double compute_medium_length(const Route& route,
                                                                   std::int64_t row) const {
    const double outer_length = route.environment == inner ? 0 : math::abs(route.end.length);
    const double inverse_length = route.environment->inverse_radiation_length;
    if (inverse_length == 0 || inverse_length != inner->inverse_radiation_length) {
      return outer_length;
    }
    const FreeState<double> first = get_first_anchor(row).load_state();
    const FreeState<double> last = get_last_anchor(row).load_state();
    // The distance along z counts the whole turns of a track that curls.
    const double slope = 0.5 * math::abs(first.direction.z + last.direction.z);
    const double length_from_z =
        math::abs(last.position.z - first.position.z) / math::max(slope, 0.05);
    return outer_length + math::max(compute_arc_length(first, last), length_from_z);
  }

  /// Follows `route` again, and returns the curvilinear covariance at its end.
  FEMTOBARN_HOST_DEVICE TrackCovariance<double> transport_errors(const TargetList& targets,
                                                                 Route& route) const {
    CurvilinearCovariance<double> transported{route.anchor.load_covariance()};
    TrackCovariance<double>& covariance = transported.covariance;
    const MomentumUncertainty<double> uncertainty(
        get_mass(targets.row), route.search.start.q_over_p, covariance(state::k, state::k));
    route.search.q_over_p_variance = uncertainty.q_over_p_variance;
    route.search.expected_length = compute_medium_length(route, targets.row);
    route.end = follow(targets, route, {&transported});
    inflate_curvature_variance(covariance,
                               uncertainty.compute_loss_inflation(route.end.q_over_p_derivative));
    if (route.end.has_crossed_material &&
        (inner->layers.count != 0 || inner->inverse_radiation_length != 0)) {
      if (route.anchor.hit >= 0) {
        combine_both_sides(targets, route, covariance);
      } else if (beam.line != nullptr && route.search.sign < 0) {
        apply_beam_spot(targets, route, transported);
      }
    }
    // As at the perigee, a momentum that is given, and not measured, gets an error of 100%.
    if (route.anchor.is_straight())
      covariance(state::k, state::k) += square(route.end.state.q_over_p);
    return covariance;
  }

  FEMTOBARN_HOST_DEVICE SearchResult follow(const TargetList& targets, const Route& route,
                                            const TransportedErrors& errors) const {
    return run_search(*route.environment, targets, get_mass(targets.row),
                      tracks.fields.is_present() ? tracks.fields[targets.row] : tracks.field,
                      route.search, errors);
  }

  FEMTOBARN_HOST_DEVICE Route try_route(const TargetList& targets, const Anchor& anchor,
                                        const PathEnvironment* environment, double sign,
                                        double length, bool has_material,
                                        double hit_thickness = 0) const {
    Route route{anchor,
                environment,
                {anchor.load_state(), sign, length, max_angle, hit_thickness, has_material, 0}};
    route.end = follow(targets, route, {});
    return route;
  }

  FEMTOBARN_HOST_DEVICE Route choose_route(const TargetList& targets) const {
    const std::int64_t row = targets.row;
    const Anchor first = get_first_anchor(row);
    const Anchor last = get_last_anchor(row);
    const Target target = targets[0];  // a closest approach is the only target
    SearchDirection side = direction;
    if (side == SearchDirection::automatic && target.is_approach()) {
      // A track that curls has a closest approach in every turn, so the nearer end decides.
      const FreeState<double> start = first.load_state();
      const FreeState<double> end = last.load_state();
      if (target.compute_distance2(start.position) <= target.compute_distance2(end.position)) {
        if (target.evaluate(start).value > 0) side = SearchDirection::backward;
      } else if (target.evaluate(end).value < 0) {
        side = SearchDirection::forward;
      }
    }

    if (side != SearchDirection::automatic) {
      const Route route = search_near_hit(targets, side == SearchDirection::forward ? last : first);
      if (route.end.status == Status::ok) return route;
    } else {
      const Route route = search_between_hits(targets, first, last);
      if (route.end.status != Status::not_reached) return route;
    }

    Route ahead;
    if (side != SearchDirection::backward) {
      ahead =
          try_route(targets, last, outer, 1, max_length, true, tracks.end_thickness[2 * row + 1]);
      if (side == SearchDirection::forward) return ahead;
    }
    double length = max_length;
    if (side == SearchDirection::automatic) {
      length = math::min(length, get_backward_limit(first, row));
      if (ahead.end.status == Status::ok) length = math::min(length, ahead.end.length);
    }
    const Route behind = try_route(targets, first, outer, -1, length, true);
    return behind.end.status == Status::ok || ahead.end.status == Status::not_reached ? behind
                                                                                      : ahead;
  }

  /// Searches from the first hit to the last, both included.
  FEMTOBARN_HOST_DEVICE Route search_between_hits(const TargetList& targets, const Anchor& first,
                                                  const Anchor& last) const {
    const bool has_hit_states = tracks.hit_state.is_present();
    const std::int64_t begin = has_hit_states ? tracks.offsets[targets.row] : 0;
    const std::int64_t end = has_hit_states ? tracks.offsets[targets.row + 1] : 2;
    FreeState<double> previous{};
    FEMTOBARN_NO_UNROLL
    for (std::int64_t i = begin; i < end; ++i) {
      const Anchor anchor = has_hit_states ? get_hit_anchor(i) : i == begin ? first : last;
      Route route = search_near_hit(targets, anchor);
      if (route.end.status == Status::ok) return route;
      const FreeState<double> state = anchor.load_state();
      if (i > begin && changes_side(targets, previous, state)) {
        // A state holds before its hit's material, so a gap is entered from its end.
        route = search_gap(targets, anchor, previous, has_hit_states);
        const FreeState<double>& found = route.end.state;
        if (route.end.status != Status::not_reached) {
          const bool is_in_gap =
              dot(found.position - previous.position, found.direction + previous.direction) > 0;
          if (!has_hit_states || !is_in_gap) route.end.status = Status::between_hits;
          return route;
        }
      }
      previous = state;
    }
    return {};
  }

  /// Searches for a target that passes through a hit, within the hit's errors.
  FEMTOBARN_HOST_DEVICE Route search_near_hit(const TargetList& targets,
                                              const Anchor& anchor) const {
    constexpr int v_variance = get_covariance_index(Parameter::z0, Parameter::z0);
    const double tolerance =
        0.25 + 5 * math::sqrt(anchor.covariance[0] + anchor.covariance[v_variance]);
    const FreeState<double> state = anchor.load_state();
    FEMTOBARN_NO_UNROLL
    for (int i = 0; i < targets.count; ++i) {
      const double length = estimate_path_length(targets[i], state, {});
      if (!(math::abs(length) <= tolerance)) continue;
      const Route route =
          try_route(targets, anchor, inner, length < 0 ? -1 : 1, 2 * tolerance, false);
      if (route.end.status == Status::ok) return route;
    }
    return {};
  }

  /// Searches back from `anchor` as far as the state `from`.
  FEMTOBARN_HOST_DEVICE Route search_gap(const TargetList& targets, const Anchor& anchor,
                                         const FreeState<double>& from, bool has_material) const {
    return try_route(targets, anchor, inner, -1,
                     1.25 * compute_arc_length(from, anchor.load_state()), has_material);
  }

  /// Whether a target lies between two states.
  FEMTOBARN_HOST_DEVICE static bool changes_side(const TargetList& targets,
                                                 const FreeState<double>& from,
                                                 const FreeState<double>& to) {
    FEMTOBARN_NO_UNROLL
    for (int i = 0; i < targets.count; ++i) {
      const Target target = targets[i];
      const bool is_rising = target.evaluate(to).value > 0;
      if (is_rising != (target.evaluate(from).value > 0) && (is_rising || !target.is_approach())) {
        return true;
      }
    }
    return false;
  }

  /// Returns twice the distance in mm from the first hit to the reference point, or to the line
  /// along z through it. A straight track need not come from that point, and has no limit.
  FEMTOBARN_HOST_DEVICE double get_backward_limit(const Anchor& first, std::int64_t row) const {
    if (first.is_straight()) return max_length;
    const FreeState<double> state = first.load_state();
    const Vector3<double> offset =
        state.position -
        (tracks.references.is_present() ? tracks.references.load_vector(row) : tracks.reference);
    const double sin2_theta = clamp_below(1 - square(state.direction.z), 1e-16);
    return 2 * math::sqrt(math::max(dot(offset, offset),
                                    (square(offset.x) + square(offset.y)) / sin2_theta));
  }

  /// Replaces the result of a transport from a hit back into a gap with material, whose kinks the
  /// hits on both sides have measured.
  FEMTOBARN_HOST_DEVICE void combine_both_sides(const TargetList& targets, Route& route,
                                                TrackCovariance<double>& covariance) const {
    const RealInput later_row = tracks.hit_costs + hit_costs_size * route.anchor.hit;
    const RealInput earlier_row = later_row + -hit_costs_size;
    CurvilinearCost<double> costs[2] = {{false}, {false}};
    for (int i = 0; i < hit_costs::cost_size; ++i) {
      costs[0].track.matrix.elements[i] = earlier_row[hit_costs::forward + i];
      costs[1].track.matrix.elements[i] = later_row[hit_costs::backward + i];
    }
    const TargetList reached{targets.columns + route.end.target, 1, targets.row};
    Route forward = try_route(reached, get_hit_anchor(route.anchor.hit - 1), inner, 1,
                              route.search.max_length, true, earlier_row[hit_costs::thickness]);
    if (forward.end.status != Status::ok) return;  // at the target's edge
    forward.search.expected_length = route.search.expected_length;
    route.search.q_over_p_variance = 0;  // the costs have no inflation
    follow(reached, forward, {nullptr, &costs[0]});
    follow(targets, route, {nullptr, &costs[1]});
    align_cost(costs[0], forward.end.state, route.end);
    HelixCost<double>& sum = costs[0].track;
    for (int i = 0; i < sum.matrix.size; ++i) {
      sum.matrix.elements[i] += costs[1].track.matrix.elements[i];
    }
    CostSolution<double> solution = solve_cost(sum, route.anchor.is_straight());
    if (!solution.is_determined) return;
    if (!inner->has_straggling && !route.anchor.is_straight()) {
      // Kinks do not change q/p, so the ratio of its variances is the fit's inflation. About a
      // third of that applies to the angles too.
      const double factor =
          covariance(state::k, state::k) / solution.covariance(state::k, state::k);
      StateInflation<double>{(2 + factor) / 3, factor, {}}.apply(solution.covariance, 1);
    }
    apply_solution(reached[0], solution, route.end, covariance);
  }

  /// Corrects a transport back from the first hit, whose kinks the beam spot has measured.
  FEMTOBARN_HOST_DEVICE void apply_beam_spot(const TargetList& targets, Route& route,
                                             CurvilinearCovariance<double>& transported) const {
    constexpr double min_distance = 2;  // mm; no material is nearer to the beam
    const TargetList beam_line{beam.line, 1, targets.row};
    const TargetList reached{targets.columns + route.end.target, 1, targets.row};
    Route to_beam = route;
    to_beam.search.max_length = max_length;
    CurvilinearCovariance<double> at_beam{route.anchor.load_covariance()};
    to_beam.end = follow(beam_line, to_beam, {&at_beam});
    if (to_beam.end.status != Status::ok) return;

    // The constraint is applied at the target or at the beam, whichever the track reaches first.
    const double distance = route.end.length - to_beam.end.length;
    const bool is_behind_beam = distance < -min_distance;
    const TargetList& junction = is_behind_beam ? beam_line : reached;
    Route& to_junction = is_behind_beam ? to_beam : route;
    CurvilinearCovariance<double> noise{TrackCovariance<double>::zero()};
    follow(junction, to_junction, {&noise});
    if (noise.covariance(state::psi, state::psi) == 0) return;

    Route from_beam = to_beam;
    from_beam.search.start = to_beam.end.state;
    from_beam.search.sign = 1;
    from_beam.search.starts_at_hit = false;
    CurvilinearCost<double> cost =
        make_beam_cost(beam.line->origin.vector, beam.errors, to_beam.end.state);
    if (distance > min_distance) from_beam.end = follow(reached, from_beam, {nullptr, &cost});
    if (from_beam.end.status != Status::ok) return;
    align_cost(cost, from_beam.end.state, to_junction.end);
    const TrackCovariance<double>& prior = (is_behind_beam ? at_beam : transported).covariance;
    apply_solution(junction[0], constrain_noise(prior, noise.covariance, cost.track),
                   to_junction.end, transported.covariance);
    if (!is_behind_beam) return;
    route.search.start = to_beam.end.state;
    route.search.starts_at_hit = false;
    route.end = follow(targets, route, {&transported});
    route.end.length += to_beam.end.length;
  }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE Anchor get_hit_anchor(std::int64_t hit) const {
    return {tracks.hit_state + end_state_size * hit, tracks.hit_covariance + covariance_size * hit,
            hit};
  }
};

}  // namespace femtobarn::tracks
