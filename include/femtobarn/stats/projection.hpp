#pragma once

/// @file
/// The projection of a fit onto one observable: the numbers behind its plot.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "femtobarn/stats/fit.hpp"

namespace femtobarn::stats {

/// Selects what is projected.
struct ProjectionOptions {
  /// The name of the observable. It may be left out if the model has only one.
  std::optional<std::string> observable{};
  /// The label of one category of the outermost Simultaneous model, or the lower edge of one bin of
  /// a Mapping by a conditional observable. By default, all categories that have the observable are
  /// added up.
  std::optional<double> category{};
  /// The approximate number of bins for an unbinned fit, from 1 to 10,000. By default it grows with
  /// the number of events, from about 20 to 100, and the width is round. A binned fit keeps its
  /// histogram's bins.
  std::optional<int> bins{};
  /// For a sum of likelihoods, the index of one of Likelihood::parts. It is required.
  std::optional<std::size_t> part{};
  /// The bin edges in the observable's unit, instead of `bins`. Bins are cut at the ends of the
  /// fit's ranges. For a binned fit they must be among the histogram's edges.
  std::vector<double> edges{};
  /// A region within the fit's ranges, such as a signal region, as closed intervals by the name of
  /// an observable, a conditional observable, a category column or a variable of phase space. Only
  /// its events and the model's integral over it are projected.
  Ranges ranges{};
  bool band = false;  ///< Whether to compute Projection::curve_errors.
  /// Whether the width that `bins` implies is rounded to 1, 2, 2.5 or 5 times a power of 10. If it
  /// does not divide a range, that range's first and last bin take the remainder.
  bool has_round_width = false;
};

/// One term of the model: a shape of a Sum, a template, or one of several categories.
struct ProjectionComponent {
  /// The category that is the term or that contains it: its label in each enclosing Simultaneous
  /// model or its lower edge in each Mapping, outermost first. Empty without categories.
  std::vector<double> branch;
  std::vector<double> curve;  ///< Events per unit of the observable, at each of Projection::grid.
  std::vector<double> expected;  ///< The integral of `curve` over each bin, in events.
};

/// The binned data and the fitted model along one observable. Arrays have one entry for each bin
/// unless stated otherwise.
struct Projection {
  std::string observable;     ///< The name of the observable.
  std::vector<double> edges;  ///< The bin edges, in the observable's unit; one more than the bins.
  /// Whether the bin took part in the fit. Other bins lie between the fit's ranges, or are empty in
  /// all templates. Their counts and errors are 0, and their pulls are NaN.
  std::vector<bool> is_fitted;
  double reference_width = 0;  ///< The median width of the fitted bins, in the observable's unit.
  /// The factors that scale the contents of unequal bins to `reference_width`.
  std::vector<double> bin_scales;

  bool is_weighted = false;    ///< Whether `counts` are sums of weights.
  std::vector<double> counts;  ///< The data, in events.
  /// The length of each error bar below `counts`: from Garwood's central 68.27% interval, or with
  /// weights the square root of the sum of their squares.
  std::vector<double> lower_errors;
  std::vector<double> upper_errors;  ///< The length of each error bar above `counts`.

  /// The points of the curves, in the observable's unit. Each bin has equally many.
  std::vector<double> grid;
  std::vector<double> curve;  ///< The model's events per unit of the observable, at each of `grid`.
  std::vector<double> expected;  ///< The integral of `curve` over each bin, in events.
  /// The standard deviation of `curve`, propagated linearly from the covariance of the fit. Empty
  /// without ProjectionOptions::band.
  std::vector<double> curve_errors;
  /// The terms that add up to `curve` and `expected`. Empty if any depends on a blinded parameter.
  std::vector<ProjectionComponent> components;

  /// The signed square root of the deviance of `counts` from `expected`, in standard deviations.
  std::vector<double> pulls;
  /// Whether the model's total depends on a blinded parameter. If so, `counts`, the errors,
  /// `curve`, `curve_errors`, `expected` and `components` are empty.
  bool is_blinded = false;
};

/// Projects a fit onto one observable. The other observables are integrated out over the fit's
/// ranges, and the conditional observables are averaged over the data.
/// @param result The result of an unbinned, binned or template fit, which must have its likelihood.
/// @param options The observable, the category, the bins and the region.
/// @return The data, the model at the fitted values, and the pulls.
/// @throws ArgumentError If an option does not suit the fit, if `result` was loaded, or if its
/// likelihood is distributed.
Projection project(const Result& result, const ProjectionOptions& options = {});

/// One partition's contribution to the projection of a distributed likelihood. The caller
/// transports it unchanged. It is not blinded, so it must not be displayed.
struct PartialProjection {
  std::string observable;                                  ///< The name of the observable.
  std::vector<std::vector<std::vector<double>>> channels;  ///< Opaque arrays for each category.
};

/// Bins the events of one partition, and averages the model over their conditional observables.
/// @param partition The likelihood of one partition of the events; see distributed.hpp.
/// @param options The options that the PartitionProjector received.
/// @param values The parameter values that the PartitionProjector received.
/// @return The partition's contribution.
PartialProjection project_partition(const Likelihood& partition, const ProjectionOptions& options,
                                    const Values& values);

/// Calls project_partition with its arguments wherever a partition is, and returns all results.
using PartitionProjector =
    std::function<std::vector<PartialProjection>(const ProjectionOptions&, const Values&)>;

/// Projects the fit of a distributed likelihood, without moving its events.
/// @param result The result of the fit.
/// @param options The observable, the category, the bins and the region.
/// @param project_partitions The transport. It is called once, and once more for each blinded
/// parameter and, with a band, for each free one.
/// @return The projection of all partitions' events.
Projection project(const Result& result, const ProjectionOptions& options,
                   const PartitionProjector& project_partitions);

}  // namespace femtobarn::stats
