#pragma once

// Histogram bins, and the expressions of their expected contents and deviances.

#include <functional>

#include "femtobarn/stats/data.hpp"
#include "stats/pdf/node.hpp"

namespace femtobarn::stats {

/// Throws unless the sizes match, the edges ascend and the contents can be counts or sums of
/// weights. `description` names the histogram in the message.
void validate_histogram(const Histogram& histogram, std::string_view description);

/// Finds the bins of a histogram along its axes.
class BinGrid {
 public:
  explicit BinGrid(const Histogram& histogram) : histogram_(histogram) {}

  /// The index of the axis of `x`. Throws if the histogram has none.
  [[nodiscard]] std::size_t find_axis(const Observable& x) const;

  /// For each axis, the ascending indices of some of its bins.
  using BinSelection = std::vector<std::vector<std::size_t>>;
  /// Calls `visit` for each selected bin, in row-major order, with its flat index and its position
  /// in each axis's list in `selection`.
  void for_each_bin(
      const BinSelection& selection,
      const std::function<void(std::size_t, std::span<const std::size_t>)>& visit) const;

  /// The intervals of `extent`, clipped to the axis of `x`. Throws if one ends inside a bin.
  [[nodiscard]] std::vector<Interval> clip_to_bins(const Observable& x, const Extent& extent) const;

 private:
  const Histogram& histogram_;
};

/// The integral of `density` over `side`, and over the whole region along `others`.
Expr integrate_slab(const Density& density, const BoxSide& side,
                    const std::vector<Observable>& others, const Region& region);

/// The expected content of a bin for an extended shape, and otherwise the bin's probability.
/// `edges` are two columns for each of the shape's observables.
Expr get_bin_content(const Shape& shape, const Region& region, std::span<const Expr> edges);

/// The components of a Sum with their yields or fractions; or else the shape itself, with its
/// yield or 1. Unlike the whole density, they are defined where the yields add up to 0.
std::vector<std::pair<Shape, Expr>> list_components(const Shape& shape);

/// Half the deviance of a Poisson `count`, which may be fractional, from its mean `expected`.
Expr get_poisson_deviance(const Expr& count, const Expr& expected);

/// Half the deviance from a simulated prediction that has a `variance` (Dembinski and
/// Abdelmotteleb, Eur. Phys. J. C 82 (2022) 1043).
Expr get_template_deviance(const Expr& count, const Expr& expected, const Expr& variance);

/// A positivity condition keeps a bin's `mean`, in entries, from being negative, but the minimiser
/// may approach it from outside. This term bounds the likelihood of an empty bin there.
inline Expr get_negative_mean_penalty(const Expr& mean) {
  return 1e3 * square(smooth_min(mean, 0.0));
}

/// Whether `x` lies between the edges of `bin` by more than their rounding error.
bool is_inside_bin(double x, Interval bin);

/// The typical magnitude of the weights of a histogram that has variances and is not empty.
double get_mean_weight(const Histogram& histogram);

double compute_total(const std::vector<double>& values);
double get_bin_variance(const Histogram& histogram, std::size_t bin);

/// The columns of one sample, in which each bin is a row.
using Rows = std::vector<std::vector<double>>;

/// Throws if a sum of weights is not positive. `description` names the bins.
void validate_weight_sum(double sum, double variance, std::string_view description);

}  // namespace femtobarn::stats
