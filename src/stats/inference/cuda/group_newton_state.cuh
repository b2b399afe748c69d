#pragma once

// The state of Newton's method for a group of threads that all take the same steps. Each thread has
// its own vectors, but the matrices are in shared memory: a copy for each thread would overflow the
// cache. Only NVRTC compiles this file.

#include "graph/backend/cuda/thread_group.cuh"

// Only the functions that are called with a constant size are unrolled.
#define for _Pragma("unroll") for
#include "core/cholesky.hpp"
#undef for
#define for _Pragma("unroll 1") for
#include "minimize/newton_state.hpp"
#undef for

namespace femtobarn::stats::cuda {

using graph::cuda::ThreadGroup;

/// Like factorise_cholesky, with the rows divided among `group`. Returns whether it has succeeded.
/// `get_element(i, j)` gives the lower triangle of the matrix.
template <class GetElement>
__forceinline__ bool factorise_in_group(ThreadGroup group, double* factor, int n,
                                        const GetElement& get_element) {
  group.sync();
#pragma unroll 1
  for (int j = 0; j < n; ++j) {
    const double* const row = factor + j * n;
    const double diagonal = get_element(j, j);
    double pivot = diagonal;
#pragma unroll 4
    for (int k = 0; k < j; ++k) pivot -= row[k] * row[k];
    if (!(pivot > 0 && pivot > minimize::min_pivot * diagonal)) return false;
    const double inverse_root = rsqrt(pivot);
    group.for_each(n - j, [&](int offset) {
      const int i = j + offset;
      double remainder = get_element(i, j);
#pragma unroll 4
      for (int k = 0; k < j; ++k) remainder -= factor[i * n + k] * row[k];
      factor[i * n + j] = remainder * inverse_root;
    });
    group.sync();
  }
  return true;
}

/// solve_cholesky or solve_lower, on a copy of `b` in registers.
template <int size, bool solves_both_triangles>
__noinline__ double solve_in_registers(const double* factor, double* b) {
  double registers[size];
#pragma unroll
  for (int i = 0; i < size; ++i) registers[i] = b[i];
  const double form = solves_both_triangles ? solve_cholesky(factor, size, registers)
                                            : solve_lower(factor, size, registers);
#pragma unroll
  for (int i = 0; i < size; ++i) b[i] = registers[i];
  return form;
}

template <int size>
struct GroupNewtonState : minimize::NewtonState {
  static constexpr int vector_count = 10;
  static_assert(minimize::get_newton_workspace_size(size) == (2 * size + vector_count) * size);

  /// `problem.workspace` has room only for its two matrices; the vectors are in `vectors`.
  __forceinline__ GroupNewtonState(minimize::NewtonProblem problem, double* vectors,
                                   ThreadGroup group)
      : NewtonState(problem), group(group) {
    double** const members[vector_count] = {
        &trial_x,    &trial_gradient,      &step,         &scratch, &metric, &barrier, &active_set,
        &bound_side, &previous_bound_side, &previous_step};
#pragma unroll
    for (int k = 0; k < vector_count; ++k) *members[k] = vectors + k * size;
  }

  __forceinline__ double multiply_row(const double* matrix, int i, const double* vector) const {
    double product = 0;
#pragma unroll(size < 12 ? size : 8)
    for (int j = 0; j < size; ++j) product += matrix[i * size + j] * vector[j];
    return product;
  }

  __forceinline__ bool mask_and_check_finite(double value, double* g, double* h) const {
    mask_fixed_parameters(g, h);  // all threads write the same zeros
    double checksum = value;
    group.for_each(size, [&](int i) { checksum += g[i]; });
    group.for_each(size * size, [&](int k) { checksum += h[k]; });
    return math::isfinite(group.sum(checksum));
  }

  __forceinline__ bool factorise_hessian(double barrier_weight, double damping) const {
    return factorise_in_group(group, factor, n, [&](int i, int j) {
      if (i == j) return is_active(i) ? 1 : get_damped_diagonal(i, barrier_weight, damping);
      return is_active(i) || is_active(j) ? 0 : hessian[i * size + j];
    });
  }

  __forceinline__ double solve(double* b) const {
    return solve_in_registers<size, true>(factor, b);
  }
  __forceinline__ double compute_inverse_form(double* b) const {
    return solve_in_registers<size, false>(factor, b);
  }

  __forceinline__ double compute_independence() const {
    double independence = 1;
    group.for_each(n, [&](int i) {
      if (is_active(i)) return;
#pragma unroll 1
      for (int j = 0; j < n; ++j) scratch[j] = i == j ? 1 : 0;
      independence =
          math::min(independence, 1 / (hessian[i * size + i] * compute_inverse_form(scratch)));
    });
    // Only the first warp of a group has rows.
#pragma unroll 1
    for (int offset = math::min(group.size, ThreadGroup::warp_size) / 2; offset > 0; offset /= 2)
      independence =
          math::min(independence, __shfl_xor_sync(group.get_lane_mask(), independence, offset));
    return group.sum(group.is_leader() ? independence : 0);
  }

  __forceinline__ void accept_step() {
#pragma unroll 1
    for (int i = 0; i < n; ++i) {
      x[i] = trial_x[i];
      gradient[i] = trial_gradient[i];
      previous_bound_side[i] = bound_side[i];
      previous_step[i] = step[i];
    }
    group.sync();
    group.for_each(size * size, [&](int k) {
      const double element = trial_hessian[k];
      trial_hessian[k] = element - hessian[k];
      hessian[k] = element;
    });
    group.sync();
    has_hessian_change = true;
  }

  ThreadGroup group;
};

}  // namespace femtobarn::stats::cuda
