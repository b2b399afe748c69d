#pragma once

/// @file
/// The envelope of several models of the same data, which usually differ in their background
/// function: discrete profiling (Dauncey, Kenzie, Wardle and Davies, arXiv:1408.6865). The choice
/// of the model is a nuisance parameter, and the penalised NLL is minimised over it.

#include <iosfwd>
#include <utility>

#include "femtobarn/stats/hypothesis_tests.hpp"

namespace femtobarn::stats {

/// The delta NLL that is added by default for each free parameter of an alternative.
inline constexpr double default_envelope_penalty = 0.5;

/// One model of an envelope.
struct EnvelopeAlternative {
  std::string name;  ///< unique within the envelope
  Result result;     ///< the fit of this model alone
  double penalty;    ///< the delta NLL that is added for its free parameters

  /// @return the minimum of the NLL, with the penalty
  [[nodiscard]] double get_penalised_nll() const { return result.nll + penalty; }
};

/// The fits of all models of an envelope. Values and offsets are in the unit in which the models
/// use each parameter, which must be free in all of them.
struct EnvelopeResult {
  /// Whether the minimum of each alternative was found. A singular covariance is no fault.
  bool valid = false;
  std::string problem;                            ///< why the envelope is not valid; else empty
  std::vector<EnvelopeAlternative> alternatives;  ///< in the order in which they were given

  /// @return the first alternative that has the lowest penalised NLL
  [[nodiscard]] const EnvelopeAlternative& get_best() const;

  /// Computes the profile-likelihood interval of the envelope. If the accepted values have gaps,
  /// the interval spans them.
  /// @param name a free parameter
  /// @param sigmas the interval ends at a delta NLL of sigmas^2 / 2, in standard deviations
  /// @return the offsets of the ends from the value in the best alternative
  /// @throws Error if the envelope is not valid, or if a profile finds a lower minimum
  [[nodiscard]] MinosInterval minos(const std::string& name, double sigmas = 1) const;

  /// Scans the envelope.
  /// @param name a free parameter
  /// @param points the values at which to fix that parameter
  /// @return the delta NLL at each point, minimised over the other parameters and the alternatives
  /// @throws Error if the envelope is not valid, or if a profile finds a lower minimum
  [[nodiscard]] std::vector<double> scan(const std::string& name,
                                         std::span<const double> points) const;

  /// Computes a likelihood-ratio significance from the envelope.
  /// @param name a free parameter that is not blinded
  /// @param null its value under the null hypothesis
  /// @return sqrt(2 delta NLL) in standard deviations; negative if the fitted value is below `null`
  [[nodiscard]] double significance(const std::string& name, double null = 0) const;
};

/// Forms the envelope of existing fits.
/// @param results the name and the fit of each model. All must have the same unweighted data and
/// the same constraints, and either all or none must be extended.
/// @param penalty the delta NLL for each free parameter; 1 gives Akaike's criterion
/// @return the envelope; check EnvelopeResult::valid
/// @throws ArgumentError if the NLLs of `results` cannot be compared
EnvelopeResult make_envelope(std::vector<std::pair<std::string, Result>> results,
                             double penalty = default_envelope_penalty);

/// Fits each model, and forms their envelope.
/// @param likelihoods the name and the likelihood of each model; see make_envelope
/// @param penalty the delta NLL for each free parameter
/// @param options of each fit. An initial value applies to the models that have its parameter.
/// @return the envelope; check EnvelopeResult::valid
EnvelopeResult fit_envelope(const std::vector<std::pair<std::string, Likelihood>>& likelihoods,
                            double penalty = default_envelope_penalty,
                            const FitOptions& options = {});

/// @name Tests on an envelope
/// These are the functions of hypothesis_tests.hpp, with the envelope as the profile likelihood.
/// Asimov data and toys come from the alternative that describes the observed data best under their
/// hypothesis, and all alternatives are fitted to them.
/// @{

/// Tests one value of the POI by the CLs method.
/// @param envelope the fits
/// @param poi the name of a free parameter that has the same limits in all alternatives
/// @param value the value to test, from 0 to the POI's upper limit
/// @param options the toys, if any, and the progress callback
/// @return the observed and expected CLs; check `valid`
CLsResult compute_cls(const EnvelopeResult& envelope, const std::string& poi, double value = 1,
                      const TestOptions& options = {});

/// Finds the value of the POI at which CLs is 1 - `level`.
/// @param envelope the fits
/// @param poi the name of a free parameter that has the same limits in all alternatives
/// @param level the confidence level, between 0 and 1
/// @param options the toys, if any, and the progress callback
/// @return the observed and expected limits; check `valid`
UpperLimit compute_upper_limit(const EnvelopeResult& envelope, const std::string& poi,
                               double level = 0.95, const TestOptions& options = {});

/// Computes the local significance of an excess over background alone.
/// @param envelope the fits
/// @param poi the name of a free parameter that has the same limits in all alternatives
/// @param options the toys, if any, and the progress callback
/// @param alternative the value of the POI for the expected significance; by default 1
/// @return the observed and expected significance; check `valid`
Significance compute_significance(const EnvelopeResult& envelope, const std::string& poi,
                                  const TestOptions& options = {},
                                  std::optional<double> alternative = {});

/// Computes a Feldman-Cousins interval.
/// @param envelope the fits
/// @param poi the name of a free parameter that has the same limits in all alternatives
/// @param level the confidence level, between 0 and 1
/// @param options the toys, by default `default_interval_toys`, and the progress callback
/// @param physical_limits whether the POI's limits are the boundaries of its physical region
/// @return the interval; check `valid`
ConfidenceInterval compute_interval(const EnvelopeResult& envelope, const std::string& poi,
                                    double level = 0.9, const TestOptions& options = {},
                                    bool physical_limits = false);
/// @}

/// Prints the alternatives of an envelope as a table.
/// @param out the destination
/// @param envelope the envelope to print
/// @return `out`
std::ostream& operator<<(std::ostream& out, const EnvelopeResult& envelope);

}  // namespace femtobarn::stats
