#pragma once

// The density of a shape on a region, as expressions, and its normalisation.

#include <functional>

#include "stats/pdf/region.hpp"

namespace femtobarn::stats {

struct Density {
  Expr value;
  /// Builds the integral over a box, which is a function of the observables that the box lacks.
  std::function<Expr(const Box&)> integral;
  bool is_normalised = false;
  /// The logarithm of the factor by which `value` has been divided to avoid overflow and underflow.
  /// It is constant along the shape's observables, but may depend on conditions.
  Expr log_scale = 0.0;
};

/// Returns a density whose integrals over `observables` are computed by quadrature.
Density make_numerical_density(const Expr& value, const std::vector<Observable>& observables);

/// Returns the integral of `density` over all intervals of `region` along `observables`.
Expr integrate_region(const Density& density, const std::vector<Observable>& observables,
                      const Region& region);

/// Returns `density` divided by its integral over `region` along `observables`.
Density normalise(const Density& density, const std::vector<Observable>& observables,
                  const Region& region);

using DensityCombiner = std::function<Expr(std::vector<Expr>)>;

/// Applies `combine` to the values and to the integrals of normalised `densities`. The combination
/// must be linear in them, or a product of densities in independent observables.
Density combine_densities(const std::vector<Density>& densities, const DensityCombiner& combine);

}  // namespace femtobarn::stats
