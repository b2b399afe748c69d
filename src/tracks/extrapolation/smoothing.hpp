#pragma once

// States between two measurements with material on the way, whose kinks both sides constrain.

#include "tracks/extrapolation/propagator.hpp"
#include "tracks/fit/general/filter_pass.hpp"

namespace femtobarn::tracks {

FEMTOBARN_HOST_DEVICE CurvilinearPoint<double> make_curvilinear_point(
    const FreeState<double>& state) {
  return {state, make_curvilinear_frame(state.direction)};
}

/// Takes a `cost` that refers to `state` through vacuum to the nearby state of `end`.
FEMTOBARN_HOST_DEVICE_OUT_OF_LINE void align_cost(CurvilinearCost<double>& cost,
                                                  const FreeState<double>& state,
                                                  const SearchResult& end) {
  const CurvilinearPoint<double> reference = make_curvilinear_point(end.state);
  const FieldStep<double> step = take_helix_step(
      state, end.field, dot(end.state.position - state.position, end.state.direction));
  cost.apply_step(compute_curvilinear_jacobian(reverse_step(step, end.field), reference.frame,
                                               make_curvilinear_frame(state.direction)));
  CurvilinearPoint<double> aligned{step.end, reference.frame};
  pass_detail::move_to_reference(aligned, cost, reference);
}

/// Moves `end` by the deviation of `solution` and back onto `target`, and sets its `covariance`.
FEMTOBARN_HOST_DEVICE_OUT_OF_LINE void apply_solution(const Target& target,
                                                      const CostSolution<double>& solution,
                                                      SearchResult& end,
                                                      TrackCovariance<double>& covariance) {
  const FittedPoint<double> point = solution.apply_to(make_curvilinear_point(end.state));
  const FieldStep<double> step =
      take_helix_step(point.state, end.field, estimate_path_length(target, point.state, end.field));
  covariance = point.covariance;
  transform_covariance(
      covariance,
      compute_curvilinear_jacobian(step, point.frame, make_curvilinear_frame(step.end.direction)));
  end.state = step.end;
  end.length += step.length;
}

/// Returns the cost of a beam spot at `position`, for a track that passes it at `state`.
FEMTOBARN_HOST_DEVICE CurvilinearCost<double> make_beam_cost(const Vector3<double>& position,
                                                             const HitErrors<double>& errors,
                                                             const FreeState<double>& state) {
  const CurvilinearPoint<double> point = make_curvilinear_point(state);
  const CurvilinearProjection<double> projection{point};
  const Vector3<double> offset = position - state.position;
  CurvilinearCost<double> cost{false};
  cost.add_hit(make_weighted_hit(make_measurement(errors, projection, projection.project_u(offset),
                                                  projection.project_v(offset), true)));
  return cost;
}

/// One step of the Rauch-Tung-Striebel smoother, for the `cost` of a single measurement.
///
/// A smoothed state has been transported to the cost's point with `covariance`, which includes the
/// `noise` of the material on the way. The state already contains the measurement, which thus adds
/// information only about that noise.
FEMTOBARN_HOST_DEVICE_OUT_OF_LINE CostSolution<double> constrain_noise(
    TrackCovariance<double> covariance, TrackCovariance<double> noise, HelixCost<double> cost) {
  CostSolution<double> solution{};
  for (int i = 0; i < covariance_size; ++i) covariance.elements[i] -= noise.elements[i];
  auto& matrix = cost.matrix;
  const double min_pivot = 1e-12 * (matrix(state::u, state::u) + matrix(state::v, state::v));
  // The cost has a rank of 1 or 2, and each pivot separates one scalar measurement.
  static_assert(state::u + 1 == state::v);
  for (int pivot = state::u; pivot <= state::v; ++pivot) {
    double row[state::size + 1];
    for (int i = 0; i <= state::size; ++i) row[i] = matrix(pivot, i);
    if (!(row[pivot] > min_pivot)) continue;
    matrix.add_outer_product(row, -1 / row[pivot]);

    double noise_row[state::size] = {}, covariance_row[state::size] = {};
    double innovation = row[state::constant], noise_norm = row[pivot], covariance_norm = 0;
    for (int i = 0; i < state::size; ++i) {
      for (int j = 0; j < state::size; ++j) {
        noise_row[i] += noise(i, j) * row[j];
        covariance_row[i] += covariance(i, j) * row[j];
      }
      innovation += row[i] * solution.deviation[i];
      noise_norm += row[i] * noise_row[i];
      covariance_norm += row[i] * covariance_row[i];
    }
    for (int i = 0; i < state::size; ++i) {
      const double gain = noise_row[i] / noise_norm;
      solution.deviation[i] -= gain * innovation;
      for (int j = i; j < state::size; ++j) {
        covariance(i, j) +=
            (gain * covariance_norm - covariance_row[i]) * noise_row[j] / noise_norm -
            gain * covariance_row[j];
        noise(i, j) -= gain * noise_row[j];
      }
    }
  }
  for (int i = 0; i < covariance_size; ++i) {
    solution.covariance.elements[i] = covariance.elements[i] + noise.elements[i];
  }
  return solution;
}

}  // namespace femtobarn::tracks
