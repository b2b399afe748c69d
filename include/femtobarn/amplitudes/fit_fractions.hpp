#pragma once

/// @file
/// Fit fractions, interference fractions and CP asymmetries of the waves of an amplitude model.

#include <cstdint>
#include <iosfwd>
#include <optional>

#include "femtobarn/amplitudes/dalitz_plot.hpp"
#include "femtobarn/stats/fit.hpp"

namespace femtobarn::amplitudes {

/// Named groups of waves, each with the names of its waves or of their default groups. The waves of
/// a group are summed before they are squared. Other waves keep their default groups.
using WaveGroups = std::vector<std::pair<std::string, std::vector<std::string>>>;

/// The options of compute_fit_fractions().
struct FitFractionOptions {
  WaveGroups groups{};  ///< Groups that replace the default ones.
  /// The number of parameter sets to draw from the fit's covariance, within the parameters' limits.
  int draw_count = 0;
  std::optional<std::uint64_t> seed{};  ///< Of the draws. By default each call uses a new one.
  /// Whether to compute FitFractions::sample_errors, which evaluates the likelihood up to 65 times.
  bool include_sample_errors = true;
};

/// The fractions of the integrated intensity, without the efficiency and the vetoes. They are pure
/// numbers, not percentages. Errors are standard deviations, propagated with exact derivatives from
/// the fit's covariance. For a ChargePair, the intensities of both charges are added.
struct FitFractions {
  std::vector<std::string> names;  ///< The groups, in the order of their first waves.
  Values values;                   ///< The fit fraction of each group.
  Values errors;                   ///< Their errors; 0 without a fit.
  std::vector<double> covariance;  ///< Between the fit fractions, row-major.
  /// Row-major. The element (a, b) is the interference fraction for a < b, and 0 otherwise.
  /// Together with `values`, the elements add up to 1.
  std::vector<double> interference;
  std::vector<double> interference_errors;  ///< Their errors, in the same layout.
  Estimate total{};                         ///< The sum of `values`.
  /// The further error of each of `values` that is due to Monte Carlo integration. It is NaN if it
  /// was not requested, or needs a likelihood that the result lacks or that is distributed.
  Values sample_errors;
  /// For a ChargePair: (I- - I+) / (I- + I+) of the integrated intensities I of each group.
  Values asymmetries;
  Values asymmetry_errors;                    ///< Their errors.
  std::optional<Estimate> total_asymmetry{};  ///< The same for the whole intensity.
  /// The fit fraction of each group for each drawn parameter set.
  std::map<std::string, std::vector<double>> draws;
};

/// Computes the fit fractions at the minimum of a fit, with their errors.
/// @param model An amplitude model, a ChargePair, or a shape that contains exactly one of them.
/// @param result A fit that has the model's free parameters. They are matched by name.
/// @param options The groups and the draws.
/// @return The fractions.
/// @throws ArgumentError if a wave depends on a blinded parameter, or a group names an unknown
/// wave.
FitFractions compute_fit_fractions(const Shape& model, const Result& result,
                                   const FitFractionOptions& options = {});

/// Computes the fit fractions at given parameter values, which are taken as exact.
/// @param model An amplitude model, a ChargePair, or a shape that contains exactly one of them.
/// @param values Parameter values by name. Absent parameters take their initial values.
/// @param options The groups.
/// @return The fractions.
/// @throws ArgumentError if a wave depends on a blinded parameter, or a group names an unknown
/// wave.
FitFractions compute_fit_fractions(const Shape& model, const Values& values = {},
                                   const FitFractionOptions& options = {});

/// Prints fit fractions as a table, in percent.
/// @param out The destination.
/// @param fractions The fractions to print.
/// @return `out`.
std::ostream& operator<<(std::ostream& out, const FitFractions& fractions);

}  // namespace femtobarn::amplitudes
