#pragma once

#include "tracks/model/arithmetic.hpp"

namespace femtobarn::tracks {

template <class T>
struct Symmetric2 {
  T uu, uv, vv;
};

/// A small symmetric matrix W, with the least-squares operations on the cost y^T W y.
///
/// By convention one component of y is the constant 1, so that W holds the information matrix, the
/// right-hand side and the sum of squares at once.
template <class T, int N>
struct SymmetricMatrix {
  static constexpr int size = N * (N + 1) / 2;
  T elements[size];  ///< the upper triangle, row by row

  FEMTOBARN_HOST_DEVICE static SymmetricMatrix zero() {
    SymmetricMatrix result;
    FEMTOBARN_UNROLL
    for (int i = 0; i < size; ++i) result.elements[i] = 0;
    return result;
  }

  FEMTOBARN_HOST_DEVICE T& operator()(int i, int j) { return elements[get_index(i, j)]; }
  FEMTOBARN_HOST_DEVICE const T& operator()(int i, int j) const {
    return elements[get_index(i, j)];
  }

  /// Substitutes y_i + factor y_j for y_i. Applied to a covariance matrix, this arithmetic adds
  /// factor times variable i to variable j.
  FEMTOBARN_HOST_DEVICE void apply_shear(int i, int j, const T& factor) {
    auto& w = *this;
    const T previous = w(i, j);
    FEMTOBARN_UNROLL
    for (int k = 0; k < N; ++k) {
      if (k != j) w(j, k) += factor * w(i, k);
    }
    w(j, j) += factor * (previous + w(i, j));
  }

  /// Multiplies row and column i by `factor`.
  FEMTOBARN_HOST_DEVICE void scale_variable(int i, const T& factor) {
    FEMTOBARN_UNROLL
    for (int k = 0; k < N; ++k) (*this)(i, k) *= factor;
    (*this)(i, i) *= factor;
  }

  /// Adds factor * row row^T.
  FEMTOBARN_HOST_DEVICE void add_outer_product(const T (&row)[N], const T& factor) {
    FEMTOBARN_UNROLL
    for (int i = 0; i < N; ++i) {
      const T scaled = factor * row[i];
      FEMTOBARN_UNROLL
      for (int j = i; j < N; ++j) (*this)(i, j) += scaled * row[j];
    }
  }

  /// Adds Gaussian noise to y_i, and minimises the cost over the noise. `variance` may be 0.
  FEMTOBARN_HOST_DEVICE void add_process_noise(int i, const T& variance) {
    auto& w = *this;
    const T damping = exact_reciprocal(1 + variance * w(i, i));
    FEMTOBARN_UNROLL
    for (int j = 0; j < N; ++j) {
      if (j == i) continue;
      const T damped = damping * w(i, j);
      const T gain = variance * damped;
      FEMTOBARN_UNROLL
      for (int k = j; k < N; ++k) {
        if (k != i) w(j, k) -= gain * w(i, k);
      }
      w(i, j) = damped;
    }
    w(i, i) *= damping;
  }

  /// Overload for noise that also changes y_j, by `ratio` times as much as y_i.
  FEMTOBARN_HOST_DEVICE void add_process_noise(int i, int j, const T& ratio, const T& variance) {
    T row[N];
    FEMTOBARN_UNROLL
    for (int k = 0; k < N; ++k) row[k] = (*this)(i, k) + ratio * (*this)(j, k);
    add_outer_product(row, -variance * exact_reciprocal(1 + variance * (row[i] + ratio * row[j])));
  }

  /// Minimises over the first `UnknownCount` components with the sweep operator. Their block
  /// becomes minus its inverse, their entries in the constant's column minus the solution, and the
  /// constant's diagonal entry the minimum. Returns whether every pivot exceeded rounding errors.
  template <int UnknownCount>
  FEMTOBARN_HOST_DEVICE Mask<T> sweep() {
    auto& w = *this;
    T min_pivot[UnknownCount];
    FEMTOBARN_UNROLL
    for (int i = 0; i < UnknownCount; ++i) min_pivot[i] = 0x1p-40 * math::abs(w(i, i));
    Mask<T> is_regular(true);
    FEMTOBARN_UNROLL
    for (int i = 0; i < UnknownCount; ++i) {
      is_regular = is_regular && w(i, i) > min_pivot[i];
      const T inverse = exact_reciprocal(w(i, i));
      FEMTOBARN_UNROLL
      for (int j = 0; j < N; ++j) {
        if (j == i) continue;
        const T ratio = inverse * w(i, j);
        FEMTOBARN_UNROLL
        for (int k = j; k < N; ++k) {
          if (k != i) w(j, k) -= ratio * w(i, k);
        }
        w(i, j) = ratio;
      }
      w(i, i) = -inverse;
    }
    return is_regular;
  }

  /// Fixes y_i at 0 where `mask` is true. The other unknowns can still be swept.
  FEMTOBARN_HOST_DEVICE void fix_variable(int i, const Mask<T>& mask) {
    FEMTOBARN_UNROLL
    for (int k = 0; k < N; ++k) {
      (*this)(i, k) = math::select(mask, T(k == i ? 1 : 0), (*this)(i, k));
    }
  }

 private:
  FEMTOBARN_HOST_DEVICE static constexpr int get_index(int i, int j) {
    return i <= j ? i * (2 * N - i - 1) / 2 + j : j * (2 * N - j - 1) / 2 + i;
  }
};

/// Applies the operations of an information matrix to its inverse, a covariance matrix.
template <class T, int N>
struct CovarianceAdapter {
  SymmetricMatrix<T, N>& covariance;

  FEMTOBARN_HOST_DEVICE void apply_shear(int i, int j, const T& factor) {
    covariance.apply_shear(j, i, -factor);
  }
  FEMTOBARN_HOST_DEVICE void add_process_noise(int i, const T& variance) {
    covariance(i, i) += variance;
  }
  FEMTOBARN_HOST_DEVICE void add_process_noise(int i, int j, const T& ratio, const T& variance) {
    covariance(i, i) += variance;
    covariance(i, j) += variance * ratio;
    covariance(j, j) += variance * ratio * ratio;
  }
};

}  // namespace femtobarn::tracks
