#pragma once

/// @file
/// sWeights (sPlot), which carry their uncertainty into a weighted fit.

#include <iterator>
#include <memory>
#include <vector>

#include "femtobarn/stats/fit.hpp"

namespace femtobarn::stats {

/// The sWeights of one component. As LikelihoodOptions::weights, they add the uncertainty of the
/// fit that gave them to the covariance. Their `view()` is a column of fixed weights instead.
struct SWeights : Array<double> {
  /// How each weight depends on the fitted parameters. A weight may be multiplied in place by a
  /// factor that does not depend on them, such as an inverse efficiency or 0.
  std::shared_ptr<const SWeightSource> source;
};

/// The sWeights of each component of a sum.
struct SWeightList : std::vector<SWeights> {
  /// @return the weights without their uncertainty
  operator std::vector<Array<double>>() && {
    return {std::make_move_iterator(begin()), std::make_move_iterator(end())};
  }
};

/// Computes the sWeights of each component. The yields are refitted, with the shapes at `values`.
/// @param model a sum with yields
/// @param data a column for each observable and conditional observable of `model`
/// @param values the parameters of the shapes. Each that is not fixed counts as fitted to `data`.
/// @param options the device and ranges
/// @return an array for each component, with a weight for each row; 0 outside the ranges
SWeightList sweights(const Sum& model, const Data& data, const Values& values,
                     const LikelihoodOptions& options = {});

/// Computes the sWeights of each component, with the shapes and their covariance from a fit.
/// @param model a sum with yields
/// @param data a column for each observable and conditional observable of `model`
/// @param result a valid fit of `model` to `data`, which may have had constraints, fixed
/// parameters and further data
/// @param options the device and ranges
/// @return an array for each component, with a weight for each row; 0 outside the ranges
template <std::same_as<Result> FitResult>  // a template, so that braces select the other overload
SWeightList sweights(const Sum& model, const Data& data, const FitResult& result,
                     const LikelihoodOptions& options = {});

}  // namespace femtobarn::stats
