#pragma once

/// @file
/// Profile-likelihood tests of a parameter of interest (POI): CLs, upper limits, discovery
/// significance and Feldman-Cousins intervals. The POI is 0 for background alone, and all fits keep
/// it non-negative. Its values are in the unit in which the model uses it.
///
/// Each function throws ArgumentError if the result has no likelihood or is of weighted events, or
/// if the POI is fixed or blinded.

#include <array>
#include <cstdint>
#include <iosfwd>
#include <optional>

#include "femtobarn/stats/fit.hpp"
#include "femtobarn/stats/hypothesis_toys.hpp"
#include "femtobarn/stats/inference_status.hpp"

namespace femtobarn::stats {

/// The number of expected values: at -2, -1, 0, 1 and 2 standard deviations of background alone.
inline constexpr std::size_t band_count = 5;

/// The number of toys at each value of the POI that compute_interval uses by default.
inline constexpr std::size_t default_interval_toys = 10'000;

/// The options of a test.
struct TestOptions {
  /// The number of toys for each hypothesis. If absent, the asymptotic formulas of Cowan, Cranmer,
  /// Gross and Vitells (arXiv:1007.1727) are used.
  std::optional<std::size_t> n_toys{};
  std::optional<std::uint64_t> seed{};  ///< of the toys; by default a new one
  Device device{};                      ///< where to fit the toys
  ToyRunner toy_runner{};               ///< if set, it fits the toys instead of `device`
  ProgressCallback progress{};          ///< may be empty
  /// Replaces `toy_runner` for an envelope. It returns the runner of the toys that the alternative
  /// with the index `fitted` fits, and that with the index `generator` draws.
  std::function<ToyRunner(std::size_t fitted, std::size_t generator)> envelope_toy_runners{};
};

/// The fields that the results of all tests have.
struct TestResult : InferenceStatus {
  std::string poi{};                    ///< the name of the parameter of interest
  std::optional<std::size_t> n_toys{};  ///< for each hypothesis; absent if asymptotic
  std::optional<std::uint64_t> seed{};  ///< reproduces the toys; absent if asymptotic
};

/// The test statistic of the data and of the toys. A toy whose fit failed has NaN.
struct TestStatistics {
  double statistic = 0;                         ///< of the observed data
  std::vector<double> signal_statistics{};      ///< of the toys with signal; empty if asymptotic
  std::vector<double> background_statistics{};  ///< of the toys of background alone
};

/// The CLs test of one value of the POI. The statistic is q-tilde.
struct CLsResult : TestResult, TestStatistics {
  double value = 0;                           ///< the tested value of the POI
  double observed = 0;                        ///< CLs, which is `clsb` / `clb`
  std::array<double, band_count> expected{};  ///< CLs at -2 to 2 standard deviations, ascending
  double clsb = 0;              ///< the probability of at least the observed statistic, with signal
  double clb = 0;               ///< that probability for background alone
  double error = 0;             ///< the binomial error of `observed`; 0 if asymptotic
  double clsb_error = 0;        ///< the binomial error of `clsb`
  double clb_error = 0;         ///< the binomial error of `clb`
  double asimov_statistic = 0;  ///< q-tilde of the Asimov data; NaN for toys
};

/// CLs as a function of the POI. Each vector has an entry for each of `values`.
struct CLsCurve {
  std::vector<double> values{};                            ///< of the POI, ascending
  std::vector<double> observed{};                          ///< the observed CLs
  std::vector<double> errors{};                            ///< its binomial errors
  std::array<std::vector<double>, band_count> expected{};  ///< the expected CLs, by band
};

/// A CLs upper limit. A limit that lies above the POI's range is NaN, and not valid.
struct UpperLimit : TestResult {
  double level = 0;                           ///< the confidence level
  double observed = 0;                        ///< the observed limit
  std::array<double, band_count> expected{};  ///< the limits at -2 to 2 standard deviations
  double error = 0;  ///< of `observed`, from the finite number of toys; 0 if asymptotic
  std::array<double, band_count> expected_errors{};  ///< those of `expected`
  CLsCurve points{};                                 ///< the values of the POI that were tested
  CLsCurve curve{};  ///< for plots: a fine interpolation if asymptotic, and otherwise `points`
};

/// The test of background alone against a positive signal. The statistic is q0.
struct Significance : TestResult, TestStatistics {
  double observed = 0;          ///< the one-sided significance, in standard deviations; at least 0
  double expected = 0;          ///< the median significance at `alternative`; NaN if unknown
  double p_value = 0;           ///< the probability of at least the observed q0 without signal
  double p_value_error = 0;     ///< its binomial error; 0 if asymptotic
  double expected_p_value = 0;  ///< the p-value that corresponds to `expected`
  double alternative = 0;       ///< the value of the POI to which `expected` refers
};

/// A Feldman-Cousins interval: the outer ends of the set of accepted values.
struct ConfidenceInterval : TestResult {
  double level = 0;                ///< the confidence level
  double value = 0;                ///< the fitted value within the physical region
  double lower = 0;                ///< the lower end
  double upper = 0;                ///< the upper end
  double lower_error = 0;          ///< of `lower`, from the finite number of toys
  double upper_error = 0;          ///< of `upper`, from the finite number of toys
  bool lower_at_limit = false;     ///< whether `lower` is the end of the POI's region
  bool upper_at_limit = false;     ///< whether `upper` is the end of the POI's region
  std::vector<double> points{};    ///< the values of the POI that were tested, ascending
  std::vector<double> p_values{};  ///< at `points`; a value is accepted above 1 - `level`
};

/// Tests one value of the POI by the CLs method.
/// @param result a fit, which holds the likelihood
/// @param poi the name of a free parameter whose limits include 0
/// @param value the value to test, from 0 to the POI's upper limit
/// @param options the toys, if any, and the progress callback
/// @return the observed and expected CLs; check `valid`
CLsResult compute_cls(const Result& result, const std::string& poi, double value = 1,
                      const TestOptions& options = {});

/// Finds the value of the POI at which CLs is 1 - `level`.
/// @param result a fit, which holds the likelihood
/// @param poi the name of a free parameter whose limits include 0
/// @param level the confidence level, between 0 and 1
/// @param options the toys, if any, and the progress callback
/// @return the observed and expected limits; check `valid`
UpperLimit compute_upper_limit(const Result& result, const std::string& poi, double level = 0.95,
                               const TestOptions& options = {});

/// Computes the local significance of an excess over background alone.
/// @param result a fit, which holds the likelihood
/// @param poi the name of a free parameter whose limits include 0
/// @param options the toys, if any, and the progress callback
/// @param alternative the value of the POI for the expected significance; by default 1
/// @return the observed and expected significance; check `valid`
Significance compute_significance(const Result& result, const std::string& poi,
                                  const TestOptions& options = {},
                                  std::optional<double> alternative = {});

/// Computes a Feldman-Cousins interval, from toys at the conditional fits to the data.
/// @param result a fit, which holds the likelihood
/// @param poi the name of a free parameter
/// @param level the confidence level, between 0 and 1
/// @param options the toys, by default `default_interval_toys`, and the progress callback
/// @param physical_limits whether the POI's limits are the boundaries of its physical region. By
/// default that region is POI >= 0, and an interval that ends at another limit is not valid.
/// @return the interval; check `valid`
ConfidenceInterval compute_interval(const Result& result, const std::string& poi,
                                    double level = 0.9, const TestOptions& options = {},
                                    bool physical_limits = false);

/// @name Printing as a table
/// @param out the destination
/// @param answer the result to print
/// @return `out`
/// @{
std::ostream& operator<<(std::ostream& out, const CLsResult& answer);
std::ostream& operator<<(std::ostream& out, const UpperLimit& answer);
std::ostream& operator<<(std::ostream& out, const Significance& answer);
std::ostream& operator<<(std::ostream& out, const ConfidenceInterval& answer);
/// @}

}  // namespace femtobarn::stats
