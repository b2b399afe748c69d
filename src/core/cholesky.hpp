#pragma once

// The Cholesky factorisation of Newton's step. NVRTC compiles this file into kernels, so device
// code includes no standard header. Other host code uses core/linear_algebra.hpp.

#include "core/number.hpp"

#ifndef __CUDACC__
#include "femtobarn/core/interrupt.hpp"
#endif

namespace femtobarn {

/// Replaces the lower triangle of the row-major n x n `matrix` by its Cholesky factor L, and
/// returns n. If a pivot is at most `min_relative_pivot` times its diagonal element, returns the
/// index of that row instead.
FEMTOBARN_HOST_DEVICE int factorise_cholesky(double* matrix, int n, double min_relative_pivot = 0) {
#ifndef __CUDACC__
  if (n > 32) InterruptScope::poll();  // one Newton step can need thousands of factorisations
#endif
  for (int i = 0; i < n; ++i) {
    for (int j = 0; j <= i; ++j) {
      double remainder = matrix[i * n + j];
      for (int k = 0; k < j; ++k) remainder -= matrix[i * n + k] * matrix[j * n + k];
      if (j == i && !(remainder > 0 && remainder > min_relative_pivot * matrix[i * n + i]))
        return i;
      matrix[i * n + j] = j == i ? math::sqrt(remainder) : remainder / matrix[j * n + j];
    }
  }
  return n;
}

/// Replaces b by inverse(L) b, where L is `factor`, and returns the squared norm of the result.
FEMTOBARN_HOST_DEVICE double solve_lower(const double* factor, int n, double* b) {
  double squared_norm = 0;
  for (int i = 0; i < n; ++i) {
    for (int k = 0; k < i; ++k) b[i] -= factor[i * n + k] * b[k];
    b[i] /= factor[i * n + i];
    squared_norm += b[i] * b[i];
  }
  return squared_norm;
}

/// Replaces b by inverse(L L') b, where L is `factor`, and returns b' inverse(L L') b.
FEMTOBARN_HOST_DEVICE double solve_cholesky(const double* factor, int n, double* b) {
  const double quadratic_form = solve_lower(factor, n, b);
  for (int i = n - 1; i >= 0; --i) {
    for (int k = i + 1; k < n; ++k) b[i] -= factor[k * n + i] * b[k];
    b[i] /= factor[i * n + i];
  }
  return quadratic_form;
}

}  // namespace femtobarn
