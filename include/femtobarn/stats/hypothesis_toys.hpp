#pragma once

/// @file
/// Fits of toys under several hypotheses, on which tests and intervals from toys are built. Values
/// are those of Result::values, so a blinded parameter has its offset.

#include <cstdint>
#include <functional>

#include "femtobarn/stats/likelihood.hpp"

namespace femtobarn::stats {

/// One of the fits that each toy gets.
struct Hypothesis {
  /// Intervals by parameter name, which narrow those parameters' limits. An interval whose ends
  /// are equal fixes its parameter.
  std::map<std::string, Interval> bounds{};
  /// Initial values by name. The other parameters start at their true values. Each initial value is
  /// moved into its bounds. If those lie within the bounds of the previous hypothesis, the fit
  /// first starts at the toy's minimum under that hypothesis.
  Values start{};
};

/// The toys to draw, and the fits of each.
struct ToyRequest {
  Values truth{};             ///< by name; other parameters have their initial or fixed values
  std::uint64_t seed = 0;     ///< with a toy's index, it determines that toy's random numbers
  std::size_t first_toy = 0;  ///< the index of the first toy
  std::size_t n_toys = 0;     ///< the number of toys
  std::vector<Hypothesis> hypotheses{};  ///< at least one
  std::vector<std::string> reported{};   ///< the free parameters whose fitted values are returned
};

/// The fits of all toys under one hypothesis. Each vector has an entry for each toy.
struct HypothesisFits {
  /// The minimum of the NLL, to about 1e-7. It is infinite if the toy's data are impossible under
  /// the hypothesis, and NaN if the fit is not valid.
  std::vector<double> nll;
  /// 1 if the minimum was found. It may be at a bound, or have a singular Hessian.
  std::vector<std::uint8_t> valid;
  std::map<std::string, std::vector<double>> values;  ///< of ToyRequest::reported, by name
};

/// The answer to a ToyRequest.
struct ToyFits {
  std::vector<HypothesisFits> fits;  ///< by hypothesis
  std::string device;                ///< where the toys were fitted
};

/// Draws toys of a likelihood's data and auxiliary data, and minimises the likelihood of each toy
/// under each hypothesis. A toy uses the same random numbers at all true values, and each of its
/// counts rises monotonically with its mean. No minimum lies above that of another hypothesis of
/// the request whose bounds are within its own.
/// @param likelihood the model, with its ranges, constraints and fixed parameters; see `generate`
/// in pseudo_data.hpp for what the toys take from its data
/// @param request the true values, the toys and the hypotheses
/// @param device where to fit the toys
/// @return the minima
ToyFits fit_toys(const Likelihood& likelihood, const ToyRequest& request,
                 const Device& device = {});

/// Fits toys that another model generates; see the other overload.
/// @param likelihood the model that is fitted
/// @param generator the model that draws the toys, with the same kinds of data
/// @param request its `truth` must also have each free parameter that only `likelihood` has
/// @param device where to fit the toys
/// @return the minima
ToyFits fit_toys(const Likelihood& likelihood, const Likelihood& generator,
                 const ToyRequest& request, const Device& device = {});

/// Answers requests for the toys of one likelihood as fit_toys does, possibly in other processes.
using ToyRunner = std::function<ToyFits(const ToyRequest&)>;

/// Joins the answers to requests that differ only in their toys.
/// @param shards the answers, in the order of their toys; at least one
/// @return the answer for all of those toys
ToyFits concatenate_toy_fits(std::span<const ToyFits> shards);

}  // namespace femtobarn::stats
