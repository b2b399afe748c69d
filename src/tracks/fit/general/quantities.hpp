#pragma once

// The quantities that the general fit carries along a track: a cost and a covariance.
//
// Both refer to the curvilinear state (see compute_curvilinear_jacobian): the deviations from a
// reference trajectory in two offsets, two angles and q/p. It is regular for every direction.

#include "tracks/fit/broken_line.hpp"
#include "tracks/propagation/stepper.hpp"

namespace femtobarn::tracks {

/// The number of components that a step changes. They precede state::k, which it conserves.
inline constexpr int geometric_size = state::k;

/// A cost or a covariance that follows a Navigator. Its `apply_to_matrices(operation)` calls
/// `operation` with each of its matrices, which have the interface of a cost.
template <class Quantity, class T>
concept CurvilinearQuantity = requires(Quantity& quantity, Jacobian<T> jacobian, T value) {
  { Quantity::needs_inverse_jacobian } -> std::convertible_to<bool>;
  quantity.apply_step(jacobian);
  quantity.scale_q_over_p(value);
};

/// Substitutes `jacobian` y for the state y of a cost.
template <class T>
FEMTOBARN_HOST_DEVICE void substitute_state(SymmetricMatrix<T, state::size + 1>& cost,
                                            const Jacobian<T>& jacobian) {
  const auto& f = jacobian.elements;
  const SymmetricMatrix<T, state::size + 1> w = cost;
  const auto multiply = [&](int row, int column) {  // an element of w f
    T sum = w(row, 0) * f[0][column];
    if (column == state::k) sum += w(row, state::k);
    FEMTOBARN_UNROLL
    for (int i = 1; i < geometric_size; ++i) sum += w(row, i) * f[i][column];
    return sum;
  };
  FEMTOBARN_UNROLL
  for (int column = 0; column < state::size; ++column) {
    const T product[geometric_size] = {multiply(0, column), multiply(1, column),
                                       multiply(2, column), multiply(3, column)};
    FEMTOBARN_UNROLL
    for (int row = 0; row <= column; ++row) {
      T sum = f[0][row] * product[0];
      if (row == state::k) sum += multiply(state::k, column);
      FEMTOBARN_UNROLL
      for (int i = 1; i < geometric_size; ++i) sum += f[i][row] * product[i];
      cost(row, column) = sum;
    }
    cost(column, state::constant) = multiply(state::constant, column);
  }
}

/// Replaces `covariance` by that of `jacobian` y.
template <class T>
FEMTOBARN_HOST_DEVICE void transform_covariance(TrackCovariance<T>& covariance,
                                                const Jacobian<T>& jacobian) {
  const auto& f = jacobian.elements;
  const TrackCovariance<T> c = covariance;
  FEMTOBARN_UNROLL
  for (int row = 0; row < geometric_size; ++row) {
    T product[state::size];  // a row of f c
    FEMTOBARN_UNROLL
    for (int column = 0; column < state::size; ++column) {
      product[column] = f[row][0] * c(0, column);
      FEMTOBARN_UNROLL
      for (int i = 1; i < state::size; ++i) product[column] += f[row][i] * c(i, column);
    }
    FEMTOBARN_UNROLL
    for (int column = row; column < geometric_size; ++column) {
      T sum = product[0] * f[column][0];
      FEMTOBARN_UNROLL
      for (int i = 1; i < state::size; ++i) sum += product[i] * f[column][i];
      covariance(row, column) = sum;
    }
    covariance(row, state::k) = product[state::k];
  }
}

/// Returns the Jacobian between two frames of one direction.
template <class T>
FEMTOBARN_HOST_DEVICE Jacobian<T> compute_frame_change(const CurvilinearFrame<T>& from,
                                                       const CurvilinearFrame<T>& to) {
  const T c = dot(from.u, to.u);
  const T s = dot(from.v, to.u);
  Jacobian<T> jacobian{};
  auto& f = jacobian.elements;
  f[state::u][state::u] = f[state::v][state::v] = c;
  f[state::psi][state::psi] = f[state::tau][state::tau] = c;
  f[state::u][state::v] = f[state::psi][state::tau] = s;
  f[state::v][state::u] = f[state::tau][state::psi] = -s;
  f[state::k][state::k] = 1;
  return jacobian;
}

/// The cost of all hits and kinks that a pass has visited and, if `has_circle`, the cost of their
/// transverse coordinates alone.
template <class T>
struct CurvilinearCost {
  static constexpr bool needs_inverse_jacobian = true;
  bool has_circle;
  HelixCost<T> track{}, circle{};

  template <class Operation>
  FEMTOBARN_HOST_DEVICE void apply_to_matrices(const Operation& operation) {
    operation(track.matrix);
    if (has_circle) operation(circle.matrix);
  }

  FEMTOBARN_HOST_DEVICE void apply_step(const Jacobian<T>& inverse_jacobian) {
    apply_to_matrices([&](auto& matrix) { substitute_state(matrix, inverse_jacobian); });
  }

  /// `derivative` is that of the new q/p by the old one.
  FEMTOBARN_HOST_DEVICE void scale_q_over_p(const T& derivative) {
    const T factor = reciprocal(derivative);
    apply_to_matrices([&](auto& matrix) { matrix.scale_variable(state::k, factor); });
  }

  FEMTOBARN_HOST_DEVICE void add_hit(const WeightedHit<T>& hit) {
    track.add_hit(hit.u, hit.v, hit.weight);
    if (has_circle) circle.add_hit(hit.u, T(0), {hit.circle_weight, T(0), T(0)});
  }

  /// Refers the cost to a reference that deviates from the present one by the first `Size`
  /// components of the state.
  template <int Size>
  FEMTOBARN_HOST_DEVICE void shift_reference(const T (&deviation)[Size]) {
    apply_to_matrices([&](auto& matrix) {
      FEMTOBARN_UNROLL
      for (int i = 0; i < Size; ++i) matrix.apply_shear(i, state::constant, deviation[i]);
    });
  }
};

template <class T>
struct CurvilinearCovariance {
  static constexpr bool needs_inverse_jacobian = false;
  TrackCovariance<T> covariance;

  template <class Operation>
  FEMTOBARN_HOST_DEVICE void apply_to_matrices(const Operation& operation) {
    CovarianceAdapter<T, state::size> adapter{covariance};
    operation(adapter);
  }
  FEMTOBARN_HOST_DEVICE void apply_step(const Jacobian<T>& jacobian) {
    transform_covariance(covariance, jacobian);
  }
  FEMTOBARN_HOST_DEVICE void scale_q_over_p(const T& derivative) {
    covariance.scale_variable(state::k, derivative);
  }
};

/// Adds a kink of `variance` in each projected angle.
template <class T, CurvilinearQuantity<T> Quantity>
FEMTOBARN_HOST_DEVICE void add_thin_scatterer(Quantity& quantity, const T& variance) {
  quantity.apply_to_matrices([&](auto& matrix) {
    matrix.add_process_noise(state::psi, variance);
    matrix.add_process_noise(state::tau, variance);
  });
}

/// Adds the scattering in a medium over the last step, of the signed `length`. It equals a kink at
/// the midpoint and an independent offset.
template <class T, CurvilinearQuantity<T> Quantity>
FEMTOBARN_HOST_DEVICE void add_thick_scatterer(Quantity& quantity, const T& variance,
                                               const T& length) {
  const T offset_variance = (1. / 12) * variance * square(length);
  quantity.apply_to_matrices([&](auto& matrix) {
    matrix.add_process_noise(state::psi, state::u, 0.5 * length, variance);
    matrix.add_process_noise(state::tau, state::v, 0.5 * length, variance);
    matrix.add_process_noise(state::u, offset_variance);
    matrix.add_process_noise(state::v, offset_variance);
  });
}

/// A point of a trajectory, with the axes of its curvilinear state.
template <class T>
struct CurvilinearPoint {
  FreeState<T> state;
  CurvilinearFrame<T> frame;

  /// Applies the first `Size` components of a curvilinear state. The frame turns with the
  /// direction, to first order in the angle.
  template <int Size>
  FEMTOBARN_HOST_DEVICE void apply_deviation(const T (&deviation)[Size]) {
    Vector3<T> direction = state.direction;
    const T& psi = deviation[state::psi];
    const T& tau = deviation[state::tau];
    Vector3<T> turned = direction + psi * frame.u + tau * frame.v;
    state.position = state.position + deviation[state::u] * frame.u + deviation[state::v] * frame.v;
    state.direction = reciprocal_sqrt(dot(turned, turned)) * turned;
    if constexpr (Size > geometric_size) state.q_over_p += deviation[state::k];
    Vector3<T> bisector = T(0.5) * (direction + state.direction);
    frame.u = frame.u - dot(frame.u, state.direction) * bisector;
    frame.v = frame.v - dot(frame.v, state.direction) * bisector;
  }
};

/// The minimum of a cost.
template <class T>
struct FittedPoint : CurvilinearPoint<T> {
  TrackCovariance<T> covariance;
};

/// The result of solve_cost.
template <class T>
struct CostSolution {
  T deviation[state::size];
  TrackCovariance<T> covariance;
  T chi2;
  Mask<T> is_determined;

  /// Returns the fitted point, for the `reference` that the cost refers to.
  FEMTOBARN_HOST_DEVICE FittedPoint<T> apply_to(CurvilinearPoint<T> reference) const {
    reference.apply_deviation(deviation);
    return {reference, covariance};
  }
};

/// Where `is_straight` is true, q/p is fixed, and its variance is 0.
template <class T>
FEMTOBARN_STAGE CostSolution<T> solve_cost(HelixCost<T> cost, const Mask<T>& is_straight) {
  CostSolution<T> solution;
  solution.is_determined = cost.solve(is_straight);
  solution.chi2 = cost.read_solution(solution.deviation, solution.covariance);
  assign_where(is_straight, solution.covariance(state::k, state::k), T(0));
  return solution;
}

template <class T>
FEMTOBARN_HOST_DEVICE void assign_where(const Mask<T>& mask, Vector3<T>& target,
                                        const Vector3<T>& value) {
  assign_where(mask, target.x, value.x);
  assign_where(mask, target.y, value.y);
  assign_where(mask, target.z, value.z);
}

template <class T>
FEMTOBARN_HOST_DEVICE void assign_where(const Mask<T>& mask, FreeState<T>& target,
                                        const FreeState<T>& value) {
  assign_where(mask, target.position, value.position);
  assign_where(mask, target.direction, value.direction);
  assign_where(mask, target.q_over_p, value.q_over_p);
}

template <class T>
FEMTOBARN_HOST_DEVICE void assign_where(const Mask<T>& mask, CurvilinearFrame<T>& target,
                                        const CurvilinearFrame<T>& value) {
  assign_where(mask, target.u, value.u);
  assign_where(mask, target.v, value.v);
}

}  // namespace femtobarn::tracks
