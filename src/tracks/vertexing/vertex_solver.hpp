#pragma once

// The least-squares fit of one vertex and of its tracks' momenta (Billoir and Qian, NIM A 311
// (1992) 139). Eliminating a track's momentum leaves its two offsets from the vertex, so each
// iteration moves the tracks to their closest approach and solves a 3 x 3 system.

#include "tracks/vertexing/daughter.hpp"

namespace femtobarn::tracks {

/// A 3 x 3 matrix.
struct Matrix3 {
  Vector3<double> rows[3];

  FEMTOBARN_HOST_DEVICE Vector3<double> operator*(const Vector3<double>& vector) const {
    return {dot(rows[0], vector), dot(rows[1], vector), dot(rows[2], vector)};
  }
  /// Adds left right^T.
  FEMTOBARN_HOST_DEVICE void add_outer_product(const Vector3<double>& left,
                                               const Vector3<double>& right) {
    rows[0] = rows[0] + left.x * right;
    rows[1] = rows[1] + left.y * right;
    rows[2] = rows[2] + left.z * right;
  }
  FEMTOBARN_HOST_DEVICE void add(const Matrix3& other) {
    for (int i = 0; i < 3; ++i) rows[i] = rows[i] + other.rows[i];
  }
  /// Returns this matrix times the transpose of `other`.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE Matrix3 multiply_transposed(const Matrix3& other) const {
    return {{other * rows[0], other * rows[1], other * rows[2]}};
  }
};

struct VertexSolution {
  VertexStatus status = VertexStatus::not_converged;
  Vector3<double> position{};
  Matrix3 covariance{};
  double chi2 = 0, ndf = 0, ambiguity = 0;
  double overshoot_chi2 = 0;  ///< the penalty of a vertex that lies beyond a first hit

  double charge = 0;
  Vector3<double> momentum{};
  Matrix3 momentum_covariance{}, momentum_position_covariance{};
  double mass = 0, mass_variance = 0;

  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool has_values() const {
    return status == VertexStatus::ok || status == VertexStatus::beyond_first_hit;
  }
};

/// The momentum of a track that passes through a vertex.
struct RefittedMomentum {
  Vector3<double> value;
  Matrix3 covariance;  ///< for a fixed vertex
  Matrix3 by_vertex;   ///< the derivatives by its position
};

FEMTOBARN_HOST_DEVICE_OUT_OF_LINE RefittedMomentum refit_momentum(const Daughter& daughter,
                                                                  const Vector3<double>& vertex) {
  const DaughterMeasurement m(daughter, vertex);
  const TrackCovariance<double>& c = daughter.covariance;
  double gains[3][2];  // the derivatives of psi, tau and k by the residual
  double changes[3];
  for (int i = 0; i < 3; ++i) {
    const double with_u = c(state::u, state::psi + i);
    const double with_v = c(state::v, state::psi + i);
    gains[i][0] = with_u * m.weight.uu + with_v * m.weight.uv;
    gains[i][1] = with_u * m.weight.uv + with_v * m.weight.vv;
    changes[i] = gains[i][0] * m.residual[0] + gains[i][1] * m.residual[1];
  }
  const Vector3<double>& t = daughter.state.direction;
  const double q_over_p = daughter.state.q_over_p + changes[2];
  const double p = 1 / math::max(math::abs(q_over_p), 1e-12);
  const Vector3<double> direction =
      normalize_vector(t + changes[0] * m.frame.u + changes[1] * m.frame.v);
  const Vector3<double> by_state[] = {p * m.frame.u, p * m.frame.v,
                                      -math::copysign(p * p, q_over_p) * direction};
  RefittedMomentum result{p * direction, {}, {}};
  result.by_vertex.add_outer_product(p * daughter.compute_curvature(), t);
  for (int i = 0; i < 3; ++i) {
    result.by_vertex.add_outer_product(by_state[i],
                                       gains[i][0] * m.frame.u + gains[i][1] * m.frame.v);
    Vector3<double> row{};
    for (int j = 0; j < 3; ++j) {
      const int k = state::psi + j;
      row = row +
            (c(state::psi + i, k) - gains[i][0] * c(state::u, k) - gains[i][1] * c(state::v, k)) *
                by_state[j];
    }
    result.covariance.add_outer_product(by_state[i], row);
  }
  return result;
}

/// The tracks of one vertex. One with a negative weight has failed, and is ignored.
struct DaughterList {
  Daughter* daughters;
  int count;

  [[nodiscard]] FEMTOBARN_HOST_DEVICE Daughter* begin() const { return daughters; }
  [[nodiscard]] FEMTOBARN_HOST_DEVICE Daughter* end() const { return daughters + count; }
};

/// Takes one step of Newton's method, and returns its square in standard deviations, or NaN if the
/// system is singular. A `temperature` above 0 first updates the weights.
///
/// The tracks of a conversion are tangent, so the linear system is singular along the flight. The
/// information in that direction therefore includes the second-order effect of their bending, and
/// is at least what the quartic rise of chi2 between tangent circles amounts to.
FEMTOBARN_HOST_DEVICE_OUT_OF_LINE double take_vertex_step(const DaughterList& list,
                                                          double temperature, double damping,
                                                          VertexSolution& solution) {
  constexpr int flight = 2;
  constexpr int bending = 3;
  constexpr int constant = 4;
  const Daughter* leader = list.daughters;
  for (Daughter& daughter : list) {
    if (daughter.weight < 0 || temperature == 0) continue;
    const double excess =
        DaughterMeasurement(daughter, solution.position).chi2 - adaptive_chi2_cutoff;
    daughter.weight = 1 / (1 + math::exp(math::min(0.5 * excess / temperature, 200.0)));
    if (daughter.weight > leader->weight) leader = &daughter;
  }
  const CurvilinearFrame<double> frame = make_curvilinear_frame(leader->state.direction);
  const Vector3<double> axes[] = {frame.u, frame.v, leader->state.direction};

  auto system = SymmetricMatrix<double, 5>::zero();
  double weight_sum = 0;
  double max_rate = 1e-30;
  for (const Daughter& daughter : list) {
    if (daughter.weight < 0) continue;
    const DaughterMeasurement m(daughter, solution.position);
    const Vector3<double> curvature = daughter.compute_curvature();
    const auto add_offset = [&](const Vector3<double>& normal, double residual, double weight) {
      system.add_outer_product({dot(normal, axes[0]), dot(normal, axes[1]), dot(normal, axes[2]),
                                dot(normal, curvature), residual},
                               daughter.weight * weight);
    };
    // These two combinations of the offsets are uncorrelated.
    const double ratio = m.weight.uv / m.weight.uu;
    add_offset(m.frame.u + ratio * m.frame.v, m.residual[0] + ratio * m.residual[1], m.weight.uu);
    add_offset(m.frame.v, m.residual[1], m.weight.vv - ratio * m.weight.uv);
    weight_sum += daughter.weight;
    max_rate = math::max(max_rate, daughter.weight * daughter.compute_rate());
  }
  solution.chi2 = system(constant, constant);
  solution.ndf = 2 * weight_sum - 3;

  SymmetricMatrix<double, 5> reduced = system;
  const bool is_regular = reduced.sweep<2>();
  const double linear_information = reduced(flight, flight);
  const double information =
      math::max(linear_information + math::max(-reduced(bending, constant), 0.0),
                0.5 * math::sqrt(math::max(reduced(bending, bending), 0.0)));
  if (!is_regular || !(information > 1e-10 * math::min(system(0, 0), system(1, 1)))) return NAN;
  system(flight, flight) += information - linear_information;
  if (!system.sweep<3>()) return NAN;

  Vector3<double> step{};
  solution.covariance = {};
  for (int i = 0; i < 3; ++i) {
    step = step - system(i, constant) * axes[i];
    solution.covariance.add_outer_product(
        axes[i], -system(i, 0) * axes[0] - system(i, 1) * axes[1] - system(i, 2) * axes[2]);
  }
  constexpr double max_angle = 0.5;
  const double angle = max_rate * math::sqrt(dot(step, step));
  solution.position = solution.position + damping * math::min(1.0, max_angle / angle) * step;
  for (Daughter& daughter : list) {
    if (daughter.weight >= 0) move_along_helix(daughter, solution.position);
  }
  return solution.chi2 - system(constant, constant);
}

/// Adds the sums over the tracks to a solution whose position has converged.
FEMTOBARN_HOST_DEVICE_OUT_OF_LINE void compute_kinematics(const DaughterList& list,
                                                          VertexSolution& solution) {
  double energy = 0;
  double mass_sum = 0;
  Matrix3 by_vertex{};
  // With b_i = p_i / E_i, m dm is the sum of (E b_i - P) . dp_i. These are its terms in E and P.
  double velocity_variance = 0;
  Vector3<double> velocity_covariance{};
  Vector3<double> energy_by_vertex{};
  for (const Daughter& daughter : list) {
    if (!(daughter.weight > 0.5)) continue;
    const RefittedMomentum p = refit_momentum(daughter, solution.position);
    const double own_energy = math::sqrt(dot(p.value, p.value) + square(daughter.mass));
    const Vector3<double> velocity = 1 / own_energy * p.value;
    energy += own_energy;
    mass_sum += daughter.mass;
    solution.charge += daughter.state.q_over_p < 0 ? -1 : 1;
    solution.momentum = solution.momentum + p.value;
    solution.momentum_covariance.add(p.covariance);
    by_vertex.add(p.by_vertex);
    velocity_variance += dot(velocity, p.covariance * velocity);
    velocity_covariance = velocity_covariance + p.covariance * velocity;
    energy_by_vertex = energy_by_vertex + velocity.x * p.by_vertex.rows[0] +
                       velocity.y * p.by_vertex.rows[1] + velocity.z * p.by_vertex.rows[2];
  }
  const Vector3<double>& total = solution.momentum;
  const double mass2 = math::max(square(energy) - dot(total, total), square(mass_sum) + 1e-18);
  const Vector3<double> mass_by_vertex = energy * energy_by_vertex - total.x * by_vertex.rows[0] -
                                         total.y * by_vertex.rows[1] - total.z * by_vertex.rows[2];
  const double variance = square(energy) * velocity_variance -
                          2 * energy * dot(total, velocity_covariance) +
                          dot(total, solution.momentum_covariance * total) +
                          dot(mass_by_vertex, solution.covariance * mass_by_vertex);
  solution.mass = math::sqrt(mass2);
  solution.mass_variance = math::max(variance, 0.0) / mass2;
  solution.momentum_position_covariance = by_vertex.multiply_transposed(solution.covariance);
  solution.momentum_covariance.add(
      solution.momentum_position_covariance.multiply_transposed(by_vertex));
}

/// Sets the status and the penalty for a vertex that lies beyond the first hit of a track.
///
/// Without a state at that hit, the track's errors locate it: they shrink towards the first hit,
/// and grow beyond it. The errors of another fitter need not, so that test only gives a penalty.
FEMTOBARN_HOST_DEVICE void check_first_hits(const TrackColumns& tracks, const DaughterList& list,
                                            VertexSolution& solution) {
  for (const Daughter& daughter : list) {
    if (!(daughter.weight > 0.5)) continue;
    const TrackCovariance<double>& c = daughter.covariance;
    const Vector3<double>& t = daughter.state.direction;
    if (!tracks.first_state.is_present()) {
      const double correlation = c(state::u, state::psi) *
                                 reciprocal_sqrt(c(state::u, state::u) * c(state::psi, state::psi));
      solution.overshoot_chi2 += correlation > 0.5 ? 4 : 0;
    } else if (daughter.path > 1) {
      const double chi2 = square(daughter.path - 1) / dot(t, solution.covariance * t);
      solution.overshoot_chi2 += math::min(chi2, 25.0);
      if (chi2 > 25) solution.status = VertexStatus::beyond_first_hit;
    }
  }
}

/// Fits a vertex from the start value `seed`. The daughters are at their anchors, and end at the
/// vertex.
FEMTOBARN_HOST_DEVICE_OUT_OF_LINE VertexSolution solve_vertex(const VertexContext& context,
                                                              const DaughterList& list,
                                                              const Vector3<double>& seed,
                                                              bool is_adaptive) {
  const int round_count = context.environment == nullptr ? 1 : 4;
  const int max_steps = is_adaptive ? 100 : 24;
  VertexSolution solution{.position = seed};
  for (Daughter& daughter : list) {
    if (daughter.weight >= 0) move_along_helix(daughter, seed);
  }
  // The first round uses local helices. Later ones start with a transport through the field map and
  // the material; if the vertex then moves little, local helices cover the rest.
  FEMTOBARN_NO_UNROLL
  for (int round = 0; round < round_count; ++round) {
    const Vector3<double> start = solution.position;
    bool is_transported = round == 0;
    for (Daughter& daughter : list) {
      if (round == 0 || daughter.weight < 0) continue;
      if (round == 1 && is_helix_accurate(*context.environment, daughter)) continue;
      is_transported = true;
      const VertexStatus status = transport_from_anchor(context, daughter, start, daughter.path);
      if (status != VertexStatus::ok) return {status};
    }
    if (!is_transported) break;
    bool has_converged = false;
    FEMTOBARN_NO_UNROLL
    for (int i = 0; i < max_steps; ++i) {
      const double step_chi2 =
          take_vertex_step(list, is_adaptive ? get_annealing_temperature(i) : 0,
                           i < 8 || is_adaptive ? 1 : 0.5, solution);
      if (!math::isfinite(step_chi2)) return {VertexStatus::underdetermined};
      has_converged = step_chi2 < 1e-4 * (1 + 0.1 * solution.chi2) &&
                      (!is_adaptive || i >= annealing_step_count);
      if (has_converged) break;
    }
    if (!has_converged || solution.chi2 > context.max_local_chi2)
      return {VertexStatus::not_converged};
    const Vector3<double> shift = solution.position - start;
    if (round > 0 && dot(shift, shift) < 0.25) break;
  }

  int kept_count = 0;
  for (const Daughter& daughter : list) kept_count += daughter.weight > 0.5 ? 1 : 0;
  if (kept_count < 2) return {VertexStatus::too_few_tracks};
  solution.status = VertexStatus::ok;
  compute_kinematics(list, solution);
  check_first_hits(context.tracks, list, solution);
  const bool is_finite = math::isfinite(solution.mass + solution.mass_variance + solution.chi2);
  return is_finite ? solution : VertexSolution{VertexStatus::not_converged};
}

}  // namespace femtobarn::tracks
