#pragma once

// Eigenvalues and eigenvectors of a symmetric 3x3 matrix, for a scalar or a SIMD pack.

#include <limits>
#include <type_traits>

#include "core/number.hpp"

namespace femtobarn {

template <class T>
struct Vector3 {
  T x, y, z;

  FEMTOBARN_HOST_DEVICE friend Vector3 operator+(const Vector3& a, const Vector3& b) {
    return {a.x + b.x, a.y + b.y, a.z + b.z};
  }
  FEMTOBARN_HOST_DEVICE friend Vector3 operator-(const Vector3& a, const Vector3& b) {
    return {a.x - b.x, a.y - b.y, a.z - b.z};
  }
  FEMTOBARN_HOST_DEVICE friend Vector3 operator*(const T& factor, const Vector3& a) {
    return {factor * a.x, factor * a.y, factor * a.z};
  }
  FEMTOBARN_HOST_DEVICE friend T dot(const Vector3& a, const Vector3& b) {
    return a.x * b.x + a.y * b.y + a.z * b.z;
  }
  FEMTOBARN_HOST_DEVICE friend Vector3 cross(const Vector3& a, const Vector3& b) {
    return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
  }
};

template <class T>
struct Symmetric3 {
  T xx, xy, yy, xz, yz, zz;

  FEMTOBARN_HOST_DEVICE friend Vector3<T> operator*(const Symmetric3& m, const Vector3<T>& v) {
    return {dot({m.xx, m.xy, m.xz}, v), dot({m.xy, m.yy, m.yz}, v), dot({m.xz, m.yz, m.zz}, v)};
  }
};

/// The eigenvalues in ascending order, and their orthonormal eigenvectors, whose sign is arbitrary.
template <class T>
struct EigenSystem {
  T values[3];
  Vector3<T> vectors[3];
};

namespace eigen_detail {

template <class T>
struct ScalarOf {
  using type = typename T::value_type;
};
template <std::floating_point T>
struct ScalarOf<T> {
  using type = T;
};
template <class T>
using Scalar = typename ScalarOf<T>::type;

template <class Mask, class T>
FEMTOBARN_HOST_DEVICE Vector3<T> select(const Mask& mask, const Vector3<T>& a,
                                        const Vector3<T>& b) {
  return {math::select(mask, a.x, b.x), math::select(mask, a.y, b.y), math::select(mask, a.z, b.z)};
}

/// Returns the largest magnitude of an entry, or the smallest normal number if that is larger.
template <class T>
FEMTOBARN_HOST_DEVICE T find_max_magnitude(const Symmetric3<T>& m) {
  using math::abs, math::max;
  return max(max(max(abs(m.xx), abs(m.xy)), max(abs(m.yy), abs(m.xz))),
             max(max(abs(m.yz), abs(m.zz)), T(std::numeric_limits<Scalar<T>>::min())));
}

template <class T>
FEMTOBARN_HOST_DEVICE Symmetric3<T> scale_matrix(const Symmetric3<T>& m, const T& factor) {
  return {factor * m.xx, factor * m.xy, factor * m.yy, factor * m.xz, factor * m.yz, factor * m.zz};
}

/// Diagonalises [[pp, pq], [pq, qq]] by a Jacobi rotation, which is also applied to the vectors `p`
/// and `q`. Returns the rotation's cosine as x, and its sine as y.
template <class T>
FEMTOBARN_HOST_DEVICE Vector3<T> apply_jacobi_rotation(T& pp, T& pq, T& qq, Vector3<T>& p,
                                                       Vector3<T>& q) {
  const T diagonal_difference = qq - pp;
  const T scale = math::max(math::max(math::abs(diagonal_difference), math::abs(pq)),
                            T(std::numeric_limits<Scalar<T>>::min()));
  const T inverse = 1 / scale;
  const T a = diagonal_difference * inverse;
  const T b = 2 * pq * inverse;
  const T denominator = a + math::copysign(math::sqrt(a * a + b * b), a);
  const T tangent = math::select(denominator == 0, T(0), b / denominator);
  const T cosine = 1 / math::sqrt(1 + tangent * tangent);
  const T sine = tangent * cosine;
  pp -= tangent * pq;
  qq += tangent * pq;
  pq = 0;
  const Vector3<T> previous = p;
  p = cosine * previous - sine * q;
  q = sine * previous + cosine * q;
  return {cosine, sine, T(0)};
}

template <class T>
FEMTOBARN_HOST_DEVICE void compare_and_swap(EigenSystem<T>& system, int i, int j) {
  const auto is_descending = system.values[j] < system.values[i];
  const T value = system.values[i];
  const Vector3<T> vector = system.vectors[i];
  system.values[i] = math::select(is_descending, system.values[j], value);
  system.values[j] = math::select(is_descending, value, system.values[j]);
  system.vectors[i] = select(is_descending, system.vectors[j], vector);
  system.vectors[j] = select(is_descending, vector, system.vectors[j]);
}

template <class T>
FEMTOBARN_HOST_DEVICE EigenSystem<T> rescale_and_sort(EigenSystem<T> system, const T& scale) {
  for (T& value : system.values) value *= scale;
  compare_and_swap(system, 0, 1);
  compare_and_swap(system, 1, 2);
  compare_and_swap(system, 0, 1);
  return system;
}

/// Returns the unit eigenvector of the eigenvalue that lies furthest from the other two.
template <class T>
FEMTOBARN_HOST_DEVICE Vector3<T> find_isolated_eigenvector(const Symmetric3<T>& m) {
  using S = Scalar<T>;
  // Without its trace and with a squared norm of 6, the matrix has the eigenvalues that solve
  // v^3 - 3 v = det. Using differences keeps the trace at 0, however small the traceless part is.
  const T xy = m.xx - m.yy;
  const T xz = m.xx - m.zz;
  const T yz = m.yy - m.zz;
  const T third = S(1) / 3;
  Symmetric3<T> b{(xy + xz) * third, m.xy, (yz - xy) * third, m.xz, m.yz, -(xz + yz) * third};
  const T norm2 = (b.xx * b.xx + b.yy * b.yy + b.zz * b.zz) * (S(1) / 6) +
                  (b.xy * b.xy + b.xz * b.xz + b.yz * b.yz) * third;
  constexpr S epsilon = std::numeric_limits<S>::epsilon();
  b = scale_matrix(b,
                   math::select(norm2 > epsilon * epsilon * epsilon, 1 / math::sqrt(norm2), T(0)));
  const T det = dot(Vector3<T>{b.xx, b.xy, b.xz},
                    cross(Vector3<T>{b.xy, b.yy, b.yz}, Vector3<T>{b.xz, b.yz, b.zz}));

  // The isolated root is 2 cos(acos(|det| / 2) / 3), in [sqrt 3, 2]. A cubic polynomial
  // approximates it to 1e-4, and two Newton steps reach machine precision.
  const T d = math::abs(det);
  T root = S(1.7321226) + d * (S(0.1654075) + d * (S(-0.0204427) + d * S(0.0023612)));
  for (int step = 0; step < 2; ++step) {
    root = (2 * root * root * root + d) / (3 * (root * root - 1));
  }
  root = math::copysign(root, det);

  // Every column of the adjugate of b - root is a multiple of the eigenvector. The longest is the
  // most accurate.
  const Vector3<T> rows[3] = {
      {b.xx - root, b.xy, b.xz}, {b.xy, b.yy - root, b.yz}, {b.xz, b.yz, b.zz - root}};
  const Vector3<T> x = cross(rows[1], rows[2]);
  const Vector3<T> y = cross(rows[2], rows[0]);
  const Vector3<T> z = cross(rows[0], rows[1]);
  const Vector3<T> longest_column = select(z.z > math::max(x.x, y.y), z, select(y.y > x.x, y, x));
  return (1 / math::sqrt(dot(longest_column, longest_column))) * longest_column;
}

}  // namespace eigen_detail

/// A branch-free solver. The isolated eigenvalue comes from the characteristic cubic, and the other
/// two from one rotation in the plane normal to its eigenvector. Degenerate eigenvalues are
/// allowed. The absolute error of each eigenvalue is a few ulps of the largest, so a much smaller
/// eigenvalue has few correct digits.
template <class T>
FEMTOBARN_HOST_DEVICE EigenSystem<T> symmetric_eigen_closed_form(const Symmetric3<T>& matrix) {
  using namespace eigen_detail;
  const T scale = find_max_magnitude(matrix);
  const Symmetric3<T> m = scale_matrix(matrix, 1 / scale);
  const Vector3<T> n = find_isolated_eigenvector(m);

  // An orthonormal basis about n (Duff et al., JCGT 6, 2017).
  const T sign = math::copysign(T(1), n.z);
  const T a = -1 / (sign + n.z);
  const T b = n.x * n.y * a;
  Vector3<T> p{1 + sign * n.x * n.x * a, sign * b, -sign * n.x};
  Vector3<T> q{b, sign + n.y * n.y * a, -n.y};

  const Vector3<T> mp = m * p;
  T pp = dot(p, mp);
  T pq = dot(q, mp);
  T qq = dot(q, m * q);
  apply_jacobi_rotation(pp, pq, qq, p, q);
  return rescale_and_sort<T>({{dot(n, m * n), pp, qq}, {n, p, q}}, scale);
}

/// Cyclic Jacobi rotations. For a definite matrix whose rows and columns are merely badly scaled,
/// even the smallest eigenvalue keeps its relative accuracy (Demmel and Veselic, 1992).
template <class T>
FEMTOBARN_HOST_DEVICE EigenSystem<T> symmetric_eigen_jacobi(const Symmetric3<T>& matrix) {
  using namespace eigen_detail;
  const T scale = find_max_magnitude(matrix);
  Symmetric3<T> m = scale_matrix(matrix, 1 / scale);
  Vector3<T> x{T(1), T(0), T(0)};
  Vector3<T> y{T(0), T(1), T(0)};
  Vector3<T> z{T(0), T(0), T(1)};
  const auto rotate_entries = [](const Vector3<T>& rotation, T& rp, T& rq) {
    const T previous = rp;
    rp = rotation.x * previous - rotation.y * rq;
    rq = rotation.y * previous + rotation.x * rq;
  };
  // Convergence is quadratic. A fixed count keeps a lane's bits independent of the other lanes.
  constexpr int sweep_count = 6;
  for (int sweep = 0; sweep < sweep_count; ++sweep) {
    rotate_entries(apply_jacobi_rotation(m.xx, m.xy, m.yy, x, y), m.xz, m.yz);
    rotate_entries(apply_jacobi_rotation(m.xx, m.xz, m.zz, x, z), m.xy, m.yz);
    rotate_entries(apply_jacobi_rotation(m.yy, m.yz, m.zz, y, z), m.xy, m.xz);
  }
  return rescale_and_sort<T>({{m.xx, m.yy, m.zz}, {x, y, z}}, scale);
}

/// Uses the closed form, or Jacobi's method where an eigenvalue is below 1e-4 of the largest.
template <class T>
FEMTOBARN_HOST_DEVICE EigenSystem<T> symmetric_eigen(const Symmetric3<T>& matrix) {
  using math::abs;
  EigenSystem<T> result = symmetric_eigen_closed_form(matrix);
  const auto& v = result.values;
  const auto is_graded = math::min(math::min(abs(v[0]), abs(v[1])), abs(v[2])) <
                         eigen_detail::Scalar<T>(1e-4) * math::max(abs(v[0]), abs(v[2]));
  if (math::any(is_graded)) {
    const EigenSystem<T> jacobi_result = symmetric_eigen_jacobi(matrix);
    for (int i = 0; i < 3; ++i) {
      result.values[i] = math::select(is_graded, jacobi_result.values[i], result.values[i]);
      result.vectors[i] =
          eigen_detail::select(is_graded, jacobi_result.vectors[i], result.vectors[i]);
    }
  }
  return result;
}

}  // namespace femtobarn
