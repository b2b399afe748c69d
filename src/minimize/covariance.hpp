#pragma once

#include <optional>

#include "minimize/minimizer.hpp"

namespace femtobarn::minimize {

/// Replaces a symmetric `matrix` by the inverse of the block of its `active` rows, and sets all
/// other elements to 0. Rows that make the block singular by the criterion of Newton's method are
/// excluded too, and their indices are returned.
std::vector<int> invert_active_block(
    Vector& matrix, const std::vector<bool>& active,
    InstructionSet instruction_set = Device("cpu").instruction_set());

/// The uncertainties of the parameters at a minimum. Matrices are row-major.
struct CovarianceEstimate {
  Vector covariance;       ///< NaN in the rows and columns of undetermined parameters
  Vector inverse_hessian;  ///< the covariance without the sandwich correction
  std::vector<int>
      at_bound;  ///< also lists those that diverge, or that an inequality constraint restricts
  std::vector<int> undetermined;      ///< empty if and only if `covariance` is positive definite
  std::optional<Vector> lower_point;  ///< where a profile fell below the minimum, if one did
};

/// Estimates the covariance from the Hessian. The error of a parameter that is non-smooth or at a
/// bound is the longer side of its profile interval instead.
CovarianceEstimate estimate_covariance(Minimizer& minimizer, const Minimum& minimum);

}  // namespace femtobarn::minimize
