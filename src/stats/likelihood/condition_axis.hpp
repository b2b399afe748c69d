#pragma once

// The axis of a conditional observable in a histogram.

#include <span>
#include <vector>

#include "femtobarn/stats/data.hpp"
#include "femtobarn/stats/expression.hpp"
#include "graph/quadrature/rules.hpp"

namespace femtobarn::stats {

/// The contents of a histogram, summed over all axes but one.
class ConditionAxis {
 public:
  ConditionAxis(const Histogram& histogram, std::size_t axis);

  /// Whether each bin represents the single value at its centre. That holds if no two filled bins
  /// are adjacent, or if the filled bins are centred on integers and either have width 1 or number
  /// at most three.
  [[nodiscard]] bool is_discrete() const;

  [[nodiscard]] bool is_filled(std::size_t bin) const { return variances_[bin] > 0; }

  /// The density inside `bin` is taken to be proportional to 1 + tilt * t, where t runs from -1 to
  /// 1. The tilt follows from the neighbouring bins.
  [[nodiscard]] double get_tilt(std::size_t bin) const;

 private:
  [[nodiscard]] double get_centre(std::size_t bin) const {
    return 0.5 * (edges_[bin] + edges_[bin + 1]);
  }
  [[nodiscard]] double get_width(std::size_t bin) const { return edges_[bin + 1] - edges_[bin]; }

  std::span<const double> edges_;
  std::vector<double> counts_;
  std::vector<double> variances_;
};

/// The fraction of a bin's events that a point of a Gauss rule stands for.
template <class Number>
Number get_point_fraction(GaussPoint point, const Number& tilt) {
  return 0.5 * point.weight * (1.0 + point.node * tilt);
}

/// How a continuous condition is averaged over each of its bins.
struct ConditionAverage {
  Observable condition;
  std::vector<GaussPoint> points;
  std::size_t centre_column;
  std::size_t half_width_column;
  std::size_t tilt_column;

  /// The mean of `value` over the bin, as a function of `columns`.
  [[nodiscard]] Expr get_mean(const Expr& value, std::span<const Expr> columns) const;
};

}  // namespace femtobarn::stats
