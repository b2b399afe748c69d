#pragma once

/// @file
/// The asymmetry between two samples of a fit, such as two flavour tags, along one observable.

#include "femtobarn/stats/projection.hpp"

namespace femtobarn::stats {

/// The two samples of an asymmetry. Each is the sum of one or more disjoint projections, which must
/// all have the same observable and bins.
struct AsymmetrySamples {
  std::vector<ProjectionOptions> positive;  ///< The events that count as +1.
  std::vector<ProjectionOptions> negative;  ///< The events that count as -1.
};

/// Splits a projection by the sign of a product of variables. Events at which a factor is 0, such
/// as untagged ones, are in neither sample.
/// @param options The observable, the bins and the region of both samples.
/// @param tags The names of 1 to 4 observables, conditional observables or category columns.
/// @return The samples in which the product is positive and negative.
AsymmetrySamples split_by_sign(const ProjectionOptions& options,
                               const std::vector<std::string>& tags);

/// (N+ - N-) / (N+ + N-) for the data and for the fitted model. Arrays have one entry for each bin
/// unless stated otherwise.
struct Asymmetry {
  std::string observable;     ///< The name of the observable.
  std::vector<double> edges;  ///< The bin edges, in the observable's unit; one more than the bins.
  std::vector<bool> is_fitted;  ///< Whether the bin took part in the fit.

  std::vector<double> values;  ///< The asymmetry of the data; NaN unless N+ + N- is positive.
  /// The length of each error bar below `values`: from Wilson's 68.27% interval, or with weights
  /// propagated from the sums of their squares.
  std::vector<double> lower_errors;
  std::vector<double> upper_errors;  ///< The length of each error bar above `values`.

  std::vector<double> grid;      ///< The points of the curve, in the observable's unit.
  std::vector<double> curve;     ///< The asymmetry of the model, at each of `grid`.
  std::vector<double> expected;  ///< The asymmetry of the model's integrals over each bin.
  /// The standard deviation of `curve`. Empty without ProjectionOptions::band.
  std::vector<double> curve_errors;

  /// The deviation of `values` from `expected`, in standard deviations: the signed square root of
  /// the binomial deviance, or with weights the score statistic.
  std::vector<double> pulls;
  /// Whether a sample's model depends on a blinded parameter. If so, `values`, the errors, `curve`
  /// and `expected` are empty.
  bool is_blinded = false;
};

/// Computes the asymmetry between two samples of a fit. Each is projected as by project(). Without
/// `bins` or `edges`, an unbinned fit gets half as many bins as a projection.
/// @param result The result of a fit, which must have its likelihood.
/// @param samples The two samples.
/// @param project_partitions The transport of a distributed likelihood, and otherwise empty.
/// @return The data, the model at the fitted values, and the pulls.
/// @throws ArgumentError If an option does not suit the fit, or if a sample is outside the model.
Asymmetry project_asymmetry(const Result& result, const AsymmetrySamples& samples,
                            const PartitionProjector& project_partitions = {});

}  // namespace femtobarn::stats
