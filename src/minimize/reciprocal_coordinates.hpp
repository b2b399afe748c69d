#pragma once

#include "minimize/objective.hpp"

namespace femtobarn::minimize {

/// Coordinates in which some parameters are replaced by their reciprocals. A power-law tail
/// (1 + z / n)^-n is nearly linear in 1 / n, so Newton's method needs fewer steps there than along
/// the curved valley in n.
class ReciprocalCoordinates {
 public:
  /// Replaces each of the parameters `candidates` that is free within finite, positive bounds.
  ReciprocalCoordinates(std::span<const int> candidates, const Bounds& bounds);

  /// The bounds in the transformed coordinates.
  [[nodiscard]] const Bounds& get_bounds() const { return transformed_bounds_; }

  /// Converts the parameters `x` and the derivatives there to the transformed coordinates, in
  /// place.
  void to_reciprocals(double* x, double* gradient, double* hessian) const;
  /// The inverse of to_reciprocals. A coordinate at a bound gives exactly the parameter's bound.
  void from_reciprocals(double* coordinates, double* gradient, double* hessian) const;
  /// The parameters at `coordinates`.
  [[nodiscard]] Vector get_parameters(const double* coordinates) const;

 private:
  /// The chain rule for a change from `x` to its reciprocals.
  void apply_chain_rule(const double* x, double* gradient, double* hessian) const;

  const Bounds& bounds_;
  Bounds transformed_bounds_;
  std::vector<int> indices_;
};

}  // namespace femtobarn::minimize
