#pragma once

/// @file
/// Maximum-likelihood fits and their results. Values, errors and offsets are in the unit in which
/// the model uses each parameter.

#include <iosfwd>
#include <optional>
#include <string>

#include "femtobarn/stats/likelihood.hpp"

namespace femtobarn::stats {

/// The options of the minimiser.
struct FitOptions {
  Values start{};  ///< initial values by name, which replace those of the parameters
  /// The maximum number of restarts from other points, while the best minimum is not converged, has
  /// a parameter at a limit or has no covariance.
  int retries = 6;
  int max_evaluations = 400;  ///< the limit for each run of Newton's method
};

/// The result of a chi-square test.
struct GoodnessOfFit {
  double chi2;     ///< the test statistic
  int ndf;         ///< the number of degrees of freedom
  double p_value;  ///< the probability of a larger chi-square if the model is true
};

/// The ends of a profile-likelihood interval, as offsets from the fitted value. An end is "at
/// limit" if the profile reaches a parameter limit, or the boundary of the region in which the PDF
/// is non-negative, before it has risen enough.
struct MinosInterval : Interval {
  bool lower_at_limit = false;  ///< whether the lower end is at a limit
  bool upper_at_limit = false;  ///< whether the upper end is at a limit
};

/// A function of the parameters at the minimum, in that function's unit.
struct Estimate {
  double value;  ///< at the fitted parameters
  double error;  ///< the standard deviation, propagated linearly from the covariance
};

/// Several functions of the parameters at the minimum.
struct Estimates {
  std::vector<double> values;      ///< at the fitted parameters
  std::vector<double> errors;      ///< the standard deviations
  std::vector<double> covariance;  ///< between the functions, row-major
};

/// The result of a fit.
struct Result {
  /// Whether the fit converged at a non-negative PDF, with a positive-definite covariance and
  /// verified integrals. A parameter may be at a limit.
  bool valid = false;
  bool converged = false;          ///< whether the minimiser reached a minimum
  bool at_limit = false;           ///< whether `parameters_at_limit` has an entry
  bool positive_definite = false;  ///< whether the covariance is positive definite
  std::string problem;             ///< why the fit is not valid; empty if it is

  double nll = 0;                        ///< the negative log-likelihood at the minimum
  double edm = 0;                        ///< the estimated distance to the minimum, as a delta NLL
  std::size_t events = 0;                ///< the number of events in range
  std::size_t excluded = 0;              ///< the number of events outside the ranges
  std::size_t excluded_by_category = 0;  ///< the number of rows whose category the model lacks
  /// Whether `events` would reveal a blinded yield. The count is then neither printed nor saved,
  /// and is 0 in a loaded result.
  bool is_event_count_blinded = false;
  /// Whether `excluded` could reveal the count in a blind window. The count is then neither printed
  /// nor saved, and is 0 in a loaded result.
  bool is_excluded_count_blinded = false;
  bool weighted = false;  ///< whether the errors are corrected for weights
  int evaluations = 0;    ///< the number of evaluations of the likelihood
  std::string device;     ///< where the likelihood was evaluated

  std::vector<std::string> names;    ///< of all parameters, including the fixed ones
  Values values;                     ///< the fitted values
  Values errors;                     ///< standard deviations: 0 if fixed, NaN if undetermined
  std::vector<double> covariance;    ///< row-major, in the order of `names`
  std::vector<std::string> fixed;    ///< the names of the fixed parameters
  std::vector<std::string> blinded;  ///< the names of the blinded parameters
  /// The parameters that are at a limit, or restricted by the condition that the PDF is
  /// non-negative, and the tail exponents that diverge to infinity. The error of each is the longer
  /// side of its profile interval.
  std::vector<std::string> parameters_at_limit;

  /// The likelihood that the methods evaluate. A loaded result has none.
  std::optional<Likelihood> likelihood;

  /// Computes the correlation matrix.
  /// @return the matrix, row-major in the order of `names`, with 0 in the rows of fixed parameters
  [[nodiscard]] std::vector<double> correlation() const;

  /// Looks up the correlation of two parameters.
  /// @param first the name of a parameter
  /// @param second the name of a parameter
  /// @return the correlation coefficient; 0 if either is fixed
  [[nodiscard]] double correlation(const std::string& first, const std::string& second) const;

  /// Evaluates a function of the parameters, and propagates the covariance by its exact gradient.
  /// Parameters are matched by name, so a loaded result serves too.
  /// @param function an expression of parameters
  /// @return the value and the error; the error is NaN if it depends on an undetermined parameter
  /// @throws ArgumentError if `function` has an observable, a blinded parameter, or a free
  /// parameter that the result lacks
  [[nodiscard]] Estimate evaluate(const Expr& function) const;

  /// Evaluates several functions of the parameters, as `evaluate` does for one.
  /// @param functions expressions of parameters
  /// @return the values, the errors and the covariance
  [[nodiscard]] Estimates evaluate_all(const std::vector<Expr>& functions) const;

  /// Computes a profile-likelihood (Minos) interval. In a weighted fit the delta NLL is scaled to
  /// match the corrected error.
  /// @param name a free parameter
  /// @param sigmas the interval ends at a delta NLL of sigmas^2 / 2, in standard deviations
  /// @return the offsets of the ends from the fitted value
  /// @throws Error if the profile finds a lower minimum
  [[nodiscard]] MinosInterval minos(const std::string& name, double sigmas = 1) const;

  /// Scans the profile likelihood. The points are independent of each other, so several processes
  /// may divide a scan.
  /// @param name a free parameter
  /// @param points the values at which to fix that parameter
  /// @return the delta NLL at each point, minimised over all other parameters
  /// @throws Error if the profile finds a lower minimum
  [[nodiscard]] std::vector<double> scan(const std::string& name,
                                         std::span<const double> points) const;

  /// Computes the contour of a two-dimensional confidence region. `first` and `step` let several
  /// processes divide a contour.
  /// @param x a free parameter
  /// @param y another free parameter
  /// @param level the probability that the region contains both true values
  /// @param points the number of points of the whole contour
  /// @param first the index of the first point to compute
  /// @param step the difference between the indices of the computed points
  /// @return the values (x, y) of each computed point
  /// @throws Error if the profile finds a lower minimum
  [[nodiscard]] std::vector<std::pair<double, double>> contour(const std::string& x,
                                                               const std::string& y,
                                                               double level = 0.683,
                                                               int points = 40, int first = 0,
                                                               int step = 1) const;

  /// Computes a likelihood-ratio significance.
  /// @param name a free parameter that is not blinded
  /// @param null its value under the null hypothesis
  /// @return sqrt(2 delta NLL) in standard deviations; negative if the fitted value is below `null`
  [[nodiscard]] double significance(const std::string& name, double null = 0) const;

  /// Tests the model by a chi-square over bins that are merged until each expects 10 effective
  /// events. The test is valid for any weights.
  /// @param bins the number of bins along each observable of an unbinned fit; 0 selects about
  /// 2 n^0.4 bins in all for n events
  /// @return the chi-square, its degrees of freedom and its p-value
  /// @throws ArgumentError if no degree of freedom remains
  [[nodiscard]] GoodnessOfFit goodness_of_fit(int bins = 0) const;

  /// Writes the result, without its likelihood, as versioned text.
  /// @param out the destination
  void save(std::ostream& out) const;

  /// Reads a result that any release has saved.
  /// @param in the source
  /// @return the result, without a likelihood
  static Result load(std::istream& in);
};

/// Prints a result as a table.
/// @param out the destination
/// @param result the result to print
/// @return `out`
std::ostream& operator<<(std::ostream& out, const Result& result);

/// Minimises a likelihood by a trust-region Newton method, within the parameters' limits and where
/// the PDF is non-negative. The errors come from the exact Hessian.
/// @param likelihood the function to minimise
/// @param options initial values and the limits of the search
/// @return the result; check Result::valid
Result fit(const Likelihood& likelihood, const FitOptions& options = {});

/// Fits a model to unbinned events, with the default FitOptions.
/// @param model the PDF
/// @param data a column for each observable and conditional observable of `model`
/// @param options the device, weights, ranges and constraints
/// @return the result; check Result::valid
inline Result fit(const Shape& model, const Data& data, const LikelihoodOptions& options = {}) {
  return fit(Likelihood(model, data, options));
}

/// Builds the result at a point that another minimiser has found, and verifies that the point is a
/// minimum.
/// @param likelihood the function that was minimised
/// @param values a value for each free parameter
/// @param evaluations the number to report as Result::evaluations
/// @return the result; check Result::valid
Result make_result_at(const Likelihood& likelihood, std::span<const double> values,
                      int evaluations = 0);

}  // namespace femtobarn::stats
