#pragma once

/// @file
/// Shapes of two observables that are made from data.

#include <array>
#include <span>

#include "femtobarn/stats/shape.hpp"

namespace femtobarn::stats {

/// A two-dimensional histogram as a density: the content of each bin divided by its area.
struct HistogramShape2D : Shape {
  /// @param x The first observable.
  /// @param y The second observable.
  /// @param x_edges The ascending bin edges, in the unit of `x`.
  /// @param y_edges The ascending bin edges, in the unit of `y`.
  /// @param contents The non-negative content of each bin. The index along `y` varies fastest.
  /// @param interpolate Whether the density is bilinear between the bin centres.
  HistogramShape2D(const Observable& x, const Observable& y, std::span<const double> x_edges,
                   std::span<const double> y_edges, std::span<const double> contents,
                   bool interpolate = false);
};

/// The options of a KernelEstimate2D.
struct KernelOptions2D {
  /// The standard deviations of each Gaussian, in the units of the observables; at least 0.005 of
  /// their ranges. 0 selects Scott's rule.
  std::array<double, 2> bandwidth{};
  /// Whether to reflect the sample at the ends of the ranges, which removes the boundary bias.
  bool mirror = true;
  /// The weight of each point, or empty. Weights may be negative if their sum is positive.
  std::span<const double> weights{};
};

/// A two-dimensional kernel density estimate: a sum of Gaussians at the points of a sample.
struct KernelEstimate2D : Shape {
  /// @param x The first observable.
  /// @param y The second observable.
  /// @param x_sample The points' first coordinates. Points outside the ranges are ignored.
  /// @param y_sample The points' second coordinates.
  /// @param options The bandwidths, the mirroring and the weights.
  KernelEstimate2D(const Observable& x, const Observable& y, std::span<const double> x_sample,
                   std::span<const double> y_sample, const KernelOptions2D& options = {});
};

}  // namespace femtobarn::stats
