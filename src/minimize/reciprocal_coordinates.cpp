#include "minimize/reciprocal_coordinates.hpp"

#include <algorithm>

namespace femtobarn::minimize {

ReciprocalCoordinates::ReciprocalCoordinates(std::span<const int> candidates, const Bounds& bounds)
    : bounds_(bounds), transformed_bounds_(bounds) {
  for (const int i : candidates) {
    if (!(bounds.lower[i] > 1e-6 && bounds.upper[i] < 1e6) || bounds.is_fixed(i)) continue;
    indices_.push_back(i);
    transformed_bounds_.lower[i] = 1 / bounds.upper[i];
    transformed_bounds_.upper[i] = 1 / bounds.lower[i];
  }
}

void ReciprocalCoordinates::apply_chain_rule(const double* x, double* gradient,
                                             double* hessian) const {
  const std::size_t n = bounds_.lower.size();
  for (const int i : indices_) {
    const double slope = -x[i] * x[i];
    for (std::size_t j = 0; j < n; ++j) {
      hessian[i * n + j] *= slope;
      hessian[j * n + i] *= slope;
    }
    hessian[i * n + i] -= 2 * x[i] * slope * gradient[i];
    gradient[i] *= slope;
  }
}

void ReciprocalCoordinates::to_reciprocals(double* x, double* gradient, double* hessian) const {
  apply_chain_rule(x, gradient, hessian);
  for (const int i : indices_) x[i] = 1 / x[i];
}

void ReciprocalCoordinates::from_reciprocals(double* coordinates, double* gradient,
                                             double* hessian) const {
  apply_chain_rule(coordinates, gradient, hessian);
  std::ranges::copy(get_parameters(coordinates), coordinates);
}

Vector ReciprocalCoordinates::get_parameters(const double* coordinates) const {
  Vector x(coordinates, coordinates + bounds_.lower.size());
  for (const int i : indices_) {
    x[i] = x[i] <= transformed_bounds_.lower[i]   ? bounds_.upper[i]
           : x[i] >= transformed_bounds_.upper[i] ? bounds_.lower[i]
                                                  : 1 / x[i];
  }
  return x;
}

}  // namespace femtobarn::minimize
