#pragma once

#include "femtobarn/core/array.hpp"

namespace femtobarn {

/// The eigenvalues and eigenvectors of n matrices.
struct EigenSystems {
  Array<double> values;  ///< (n, 3), ascending
  Array<double>
      vectors;  ///< (n, 3, 3): row i is the unit eigenvector of value i, of arbitrary sign
};

/// Diagonalises symmetric 3x3 matrices in closed form or, if an eigenvalue is below 1e-4 of the
/// largest, by Jacobi's method. A matrix with a non-finite entry gives NaN.
///
/// @param matrices An array (n, 6) of the entries xx, xy, yy, xz, yz and zz.
/// @param device Where to compute. "auto" selects the device that holds `matrices`.
/// @param stream The CUDA stream for the work on a GPU.
/// @return The eigenvalues and eigenvectors, in the same memory as `matrices`.
EigenSystems symmetric_eigen(View<const double> matrices, Device device = {}, Stream stream = {});

}  // namespace femtobarn
