#pragma once

/// @file
/// Pseudo-data for any model: Asimov data, which equal their expectations, and single toys. Values
/// are those of Result::values, so a blinded parameter has its offset and must be given.

#include <cstdint>
#include <optional>

#include "femtobarn/stats/fit.hpp"
#include "femtobarn/stats/template_model.hpp"

namespace femtobarn::stats {

/// Replaces the data and the auxiliary data of a likelihood by their expectations. Events are
/// replaced by quadrature nodes, whose weights count as Poisson expectations.
/// @param likelihood the model, with its bins, ranges, constraints and fixed parameters. Its data
/// supply what the model does not predict: conditional observables, the number of events where
/// there is no yield, and the weights of a histogram.
/// @param values by name; other parameters have their initial or fixed values
/// @return a likelihood whose minimum is at `values`
/// @throws ArgumentError for weighted events, a distributed likelihood, or a negative expectation
Likelihood make_asimov(const Likelihood& likelihood, const Values& values = {});

/// Computes the expected counts and auxiliary measurements of a HistFactory model.
/// @param model the model
/// @param values by name; other parameters have their initial values
/// @return the Asimov data
TemplateDataset make_asimov(const TemplateModel& model, const Values& values = {});

/// The Asimov data of an unbinned model.
struct AsimovEvents {
  Events events;                        ///< the quadrature nodes, with their conditions
  Array<double> weights;                ///< the number of events that each node stands for
  std::vector<Constraint> constraints;  ///< with their measurements at their expectations
  Ranges ranges;                        ///< which the nodes cover
};

/// The options of `make_asimov` for a shape.
struct AsimovOptions {
  /// The expected number of events; by default the yield, or else the rows of `conditions`.
  std::optional<double> n_events{};
  Data conditions{};                      ///< a sample of the model's conditional observables
  Ranges ranges{};                        ///< to which the events are restricted
  std::vector<Constraint> constraints{};  ///< whose measurements to move to their expectations
};

/// Represents the expected events of a shape by weighted quadrature nodes.
/// @param model the PDF
/// @param values by name; other parameters have their initial values
/// @param options the number of events, conditional observables, ranges and constraints
/// @return the Asimov data
AsimovEvents make_asimov(const Shape& model, const Values& values = {},
                         const AsimovOptions& options = {});

/// Builds the likelihood of Asimov data. Its errors have no correction for weights.
/// @param model the PDF
/// @param data the nodes; their constraints are included
/// @param options the device, and further constraints. Those that `data` has moved are not added
/// again. Ranges replace those of `data`.
/// @return the likelihood
Likelihood make_asimov_likelihood(const Shape& model, const AsimovEvents& data,
                                  const LikelihoodOptions& options = {});

/// Fits a model to Asimov data, with the default FitOptions.
/// @param model the PDF
/// @param data the nodes and their constraints
/// @param options see make_asimov_likelihood
/// @return the result; check Result::valid
inline Result fit(const Shape& model, const AsimovEvents& data,
                  const LikelihoodOptions& options = {}) {
  return fit(make_asimov_likelihood(model, data, options));
}

/// Replaces the data and the auxiliary data of a likelihood by one toy.
/// @param likelihood the model; see make_asimov for what its data supply
/// @param values by name; other parameters have their initial or fixed values
/// @param seed by default a new one for each call
/// @param toy the index of the toy among those that `toys` and `fit_toys` draw with this seed
/// @return a likelihood that shares the compiled model
Likelihood generate(const Likelihood& likelihood, const Values& values = {},
                    std::optional<std::uint64_t> seed = {}, std::size_t toy = 0);

/// Draws the counts and the auxiliary measurements of a HistFactory model.
/// @param model the model
/// @param values by name; other parameters have their initial values
/// @param seed by default a new one for each call
/// @param toy the index of the toy among those that `toys` draws with this seed
/// @return the data
TemplateDataset generate(const TemplateModel& model, const Values& values = {},
                         std::optional<std::uint64_t> seed = {}, std::size_t toy = 0);

}  // namespace femtobarn::stats
