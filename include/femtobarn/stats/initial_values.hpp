#pragma once

// Peak finding, and initial values for the parameters of any model.

#include <vector>

#include "femtobarn/stats/likelihood.hpp"

namespace femtobarn::stats {

/// A peak of a spectrum. Lengths are in the unit of the observable.
struct Peak {
  double position = 0;      ///< of the maximum above the background
  double width = 0;         ///< the full width at half maximum, without the effect of rounding
  double sigma = 0;         ///< the standard deviation of a Gaussian of that width
  double event_count = 0;   ///< the events, or the sum of their weights, above the background
  double significance = 0;  ///< local, in standard deviations: sqrt(2 delta NLL) without the peak
};

/// The settings of find_peaks.
struct FindPeaksOptions {
  std::optional<Column> weights{};  ///< one for each event; they may be negative
  Ranges ranges{};                  ///< the intervals to search; by default the observable's range
  double min_significance = 5;      ///< of a reported peak, in standard deviations
  int max_peaks = 10;               ///< the maximum number of Gaussians that are fitted
};

/// Finds the peaks on a smooth background, allowing for values that are rounded.
/// @param data the events; only the column of `observable` is read
/// @param observable the column to search, and its range
/// @param options the weights, the ranges and the thresholds
/// @return the peaks in ascending order of position
std::vector<Peak> find_peaks(const Data& data, const Observable& observable,
                             const FindPeaksOptions& options = {});

/// Finds the peaks of a histogram.
/// @param histogram the bin contents; axes other than that of `observable` are summed over
/// @param observable the axis to search, and its range
/// @param options the ranges and the thresholds
/// @return the peaks in ascending order of position
std::vector<Peak> find_peaks(const Histogram& histogram, const Observable& observable,
                             const FindPeaksOptions& options = {});

/// Estimates initial values from the data, for FitOptions::start.
///
/// Every value is within its parameter's limits. A parameter that is fixed, or on which the data
/// have no information, keeps its own start. A blinded parameter has its offset added, as in a
/// Result, and is omitted unless the data determine it.
/// @param model any shape
/// @param data the events
/// @param options the weights, ranges and constraints of the fit that will follow
/// @return the initial values by parameter name
Values estimate_start(const Shape& model, const Data& data, const LikelihoodOptions& options = {});

/// Estimates initial values for a binned fit.
/// @param model any shape
/// @param histogram the bin contents
/// @param options the ranges and constraints of the fit that will follow
/// @return the initial values by parameter name
Values estimate_start(const Shape& model, const Histogram& histogram,
                      const LikelihoodOptions& options = {});

/// Estimates the initial yields of a template fit.
/// @param templates the simulated histograms and their yields
/// @param histogram the bin contents of the data
/// @param options the constraints of the fit that will follow
/// @return the initial values by parameter name
Values estimate_start(const std::vector<Template>& templates, const Histogram& histogram,
                      const LikelihoodOptions& options = {});

}  // namespace femtobarn::stats
