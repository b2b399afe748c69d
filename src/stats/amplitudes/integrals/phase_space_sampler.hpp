#pragma once

// The Monte Carlo integration of a phase space that has no quadrature, and its event generation.

#include <span>
#include <vector>

#include "stats/pdf/domain.hpp"

namespace femtobarn::amplitudes {

struct Model;

/// A table of points, on which a weighted sum approximates an integral.
struct WeightedPoints {
  std::vector<std::vector<double>> columns;  ///< by observable of the phase space
  std::vector<double> weights;
  /// The number of independent, equally long runs of consecutive points. Each run estimates
  /// 1 / replicate_count of the integral. A quadrature has 0.
  std::size_t replicate_count = 0;
};

/// One component of a mixture from which events are proposed.
struct SamplingChannel {
  /// By observable of the phase space, as functions of the uniform numbers.
  std::vector<stats::Expr> coordinates;
  /// The normalised density of those points per unit of the observables, as a function of the
  /// observables. It is evaluated only inside the kinematic boundary.
  stats::Expr density;
};

class PhaseSpaceSampler {
 public:
  virtual ~PhaseSpaceSampler() = default;

  /// Returns the number of points for a fit of `event_count` events.
  [[nodiscard]] virtual std::size_t count_points(double event_count) const = 0;

  /// Returns up to `point_count` points inside the boundary, whose weights include
  /// PhaseSpace::measure and no part of the acceptance.
  [[nodiscard]] virtual WeightedPoints draw_points(const Model& model,
                                                   std::size_t point_count) const = 0;

  /// Returns channels that together cover phase space, and resemble the waves at the parameter
  /// `values`. `uniforms` has a number in (0, 1) for each observable.
  [[nodiscard]] virtual std::vector<SamplingChannel> list_channels(
      const Model& model, const stats::Values& values,
      std::span<const stats::Expr> uniforms) const = 0;

  /// Returns further variables for projections, such as the squared masses of subsystems.
  [[nodiscard]] virtual std::vector<stats::DomainVariable> list_variables() const { return {}; }
};

}  // namespace femtobarn::amplitudes
