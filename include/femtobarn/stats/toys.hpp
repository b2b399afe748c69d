#pragma once

/// @file
/// Event generation, fits of many data sets, and pseudo-experiments (toys).

#include <cstdint>
#include <optional>

#include "femtobarn/stats/fit.hpp"
#include "femtobarn/stats/template_model.hpp"

namespace femtobarn::stats {

/// The options of `generate`.
struct GenerateOptions {
  Values values{};                      ///< by name; they replace the parameters' initial values
  std::optional<std::uint64_t> seed{};  ///< by default a new one for each call
  /// A column for each conditional observable of the model, whose rows are used cyclically. The
  /// category of a Simultaneous model with yields is drawn if it is not given.
  Data conditions{};
  Ranges ranges{};  ///< in which to generate
  /// The device in whose memory the events are returned; "auto" selects that of `conditions`.
  Device device{};
};

/// Draws events from a model. A seed gives the same events on every device, up to rounding.
/// @param model the PDF
/// @param count the number of events; if absent, a Poisson number around an extended model's yield
/// @param options the parameter values, seed, conditional observables, ranges and device
/// @return a column for each observable, in its unit
Events generate(const Shape& model, std::optional<std::size_t> count,
                const GenerateOptions& options = {});

/// The fits of many data sets. Each vector, except `names`, has an entry for each data set.
struct Study {
  std::vector<std::string> names;                     ///< of the free parameters
  std::map<std::string, std::vector<double>> values;  ///< the fitted values, by parameter
  std::map<std::string, std::vector<double>> errors;  ///< the standard deviations, by parameter
  std::vector<double> nll;             ///< the negative log-likelihood at the minimum
  std::vector<std::uint8_t> valid;     ///< 1 if the fit is valid; see Result::valid
  std::vector<std::uint8_t> at_limit;  ///< 1 if a parameter is at a limit
  std::vector<std::int64_t> events;    ///< the number of events in range
  Values truth;                        ///< the true values of toys; otherwise empty
  std::string device;                  ///< where the data sets were fitted
  std::optional<std::uint64_t> seed;   ///< the seed that reproduces toys

  /// Computes the pulls of a parameter in toys.
  /// @param name a free parameter
  /// @return (value - truth) / error for each toy; NaN where the fit is not valid
  [[nodiscard]] std::vector<double> pulls(const std::string& name) const;

  /// Computes the coverage of a parameter's error in toys.
  /// @param name a free parameter
  /// @param sigmas the half-width of the interval, in standard deviations
  /// @return the fraction of the valid fits whose interval contains the truth; NaN if none is valid
  [[nodiscard]] double coverage(const std::string& name, double sigmas = 1) const;
};

/// Fits one model to each of many data sets. A data set that cannot be fitted is marked as not
/// valid, and does not affect the others.
/// @param model the PDF
/// @param data the concatenated data sets
/// @param offsets data set k has the rows from offsets[k] up to, but excluding, offsets[k + 1]
/// @param options the device, weights, ranges and constraints
/// @param fit the options of the minimiser
/// @return the results of all fits
Study fit_many(const Shape& model, const Data& data, std::span<const std::int64_t> offsets,
               const LikelihoodOptions& options = {}, const FitOptions& fit = {});

/// The exclusive upper limit of a toy's index.
inline constexpr std::size_t max_toys = 100'000'000;

/// The options of `toys`.
struct ToyOptions {
  Values truth{};  ///< the true values; by default the initial values, from which each fit starts
  std::size_t n_toys = 1000;              ///< the number of toys
  std::optional<std::size_t> n_events{};  ///< per toy; by default a Poisson number around the yield
  std::optional<std::uint64_t> seed{};    ///< by default a new one, which Study::seed records
  Data conditions{};                      ///< see GenerateOptions::conditions
  Ranges ranges{};                        ///< in which to generate and to fit
  std::vector<Constraint> constraints{};  ///< each toy draws its own measurements around the truth
  Device device{};                        ///< where to generate and to fit
  FitOptions fit{};                       ///< the options of the minimiser
  /// The index of the first toy. A toy depends only on its index and on the seed, so several
  /// processes may divide a study.
  std::size_t first_toy = 0;
  /// The parameters to fix or to release in each fit; see Likelihood::with_fixed. A fixed value is
  /// also the true one, unless `truth` gives another or a different model generates the toys.
  FixedValues fixed{};
};

/// Generates and fits pseudo-experiments. Toys are not blinded: the true, initial and fitted values
/// have no blinding offset.
/// @param model the PDF
/// @param options the true values, the numbers of toys and events, and the options of each fit
/// @return the results of all fits
Study toys(const Shape& model, const ToyOptions& options);

/// Generates pseudo-experiments with one model, and fits them with another.
/// @param model the PDF that is fitted
/// @param generator the PDF that generates the events; ToyOptions::truth refers to its parameters
/// @param options the true values, the numbers of toys and events, and the options of each fit
/// @return the results of all fits. Parameters that both models name have pulls.
Study toys(const Shape& model, const Shape& generator, const ToyOptions& options);

/// Generates and fits pseudo-experiments of a HistFactory model, each with its own auxiliary data.
/// @param model the model
/// @param options as for a shape, without `n_events`, `conditions` and `ranges`
/// @return the results of all fits
Study toys(const TemplateModel& model, const ToyOptions& options);

/// Generates pseudo-experiments with one HistFactory model, and fits them with another.
/// @param model the model that is fitted
/// @param generator a model with the channels and bins of `model`
/// @param options as for a shape, without `n_events`, `conditions` and `ranges`
/// @return the results of all fits
Study toys(const TemplateModel& model, const TemplateModel& generator, const ToyOptions& options);

/// Generates and fits pseudo-experiments of any likelihood: unbinned, binned, templates or a sum.
/// @param likelihood the model; see make_asimov in pseudo_data.hpp for what its data supply
/// @param options as for a shape, without `n_events`, `conditions` and `ranges`
/// @return the results of all fits
Study toys(const Likelihood& likelihood, const ToyOptions& options);

/// Generates pseudo-experiments with the model of one likelihood, and fits them with another's.
/// @param likelihood the likelihood that is fitted
/// @param generator a likelihood with data sets of the same kinds and bins, in the same order
/// @param options as for a shape, without `n_events`, `conditions` and `ranges`
/// @return the results of all fits
Study toys(const Likelihood& likelihood, const Likelihood& generator, const ToyOptions& options);

}  // namespace femtobarn::stats
