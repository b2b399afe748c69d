#pragma once

// Rectangular bins on a domain that have about equal probabilities under the fitted model. The
// first observable is cut at its quantiles, each slab is then cut at those of the second, and so
// on.

#include "graph/backend/compiled_function.hpp"
#include "stats/inference/domain_distribution.hpp"
#include "stats/likelihood/bin_variance.hpp"

namespace femtobarn::stats {

class AdaptiveBins {
 public:
  /// `bins` is the number along each observable, or 0 for a default that suits the number of events
  /// and `parameter_count`. With `splits_labels`, each label of a discrete observable, such as a
  /// charge, has its own copy of the bins.
  AdaptiveBins(const DomainDistribution& distribution, int bins, int parameter_count,
               bool splits_labels);

  /// Returns the limits of each bin of one label, along each observable of the domain.
  [[nodiscard]] std::vector<std::vector<Interval>> list_limits() const;

  /// Returns the sums over the events of `channel` in each bin.
  [[nodiscard]] WeightSums sum_weights(const ChannelData& channel) const;

  /// Returns the expected contents of an extended model, and otherwise the probabilities.
  std::vector<double> predict(const Values& values);

  /// The variances of predict() at the fitted values, which are 0 unless the points are random.
  [[nodiscard]] const std::vector<double>& get_sample_variances() const { return variances_; }

 private:
  /// A box that is cut along one observable. Cells of the same depth are consecutive.
  struct Cell {
    std::vector<Interval> limits;
    std::vector<double> lower_edges{};  ///< of its children; empty for a bin
    std::size_t first_child = 0;
  };

  /// Sets `cells_` from the `probabilities` of `points`.
  void divide_cells(const PointSet& points, std::span<const double> probabilities,
                    std::span<const int> counts);
  /// Returns points of a quadrature whose panels end at the edges of the bins.
  [[nodiscard]] Points make_aligned_points(const DomainDistribution& distribution,
                                           const Expr& marginal) const;
  [[nodiscard]] std::size_t find_bin(std::span<const double* const> columns, std::size_t row) const;
  [[nodiscard]] std::size_t count_bins() const { return cells_.size() - first_bin_; }

  std::vector<Observable> observables_;
  std::optional<Observable> label_observable_;
  std::vector<Cell> cells_;
  std::size_t first_bin_ = 0;
  Points points_;
  std::vector<std::size_t> point_bins_;
  std::vector<Parameter> parameters_;
  std::unique_ptr<CompiledFunction> summands_;  // by label
  std::vector<double> variances_;
};

}  // namespace femtobarn::stats
