// Toy studies of likelihoods and of HistFactory models.

#include "core/error_message.hpp"
#include "femtobarn/core/progress.hpp"
#include "femtobarn/core/seed.hpp"
#include "stats/inference/fit_outcome.hpp"
#include "stats/inference/toy_fits/toy_coordinates.hpp"
#include "stats/inference/toy_fits/toy_plan.hpp"

namespace femtobarn::stats {

Study toys(const Likelihood& likelihood, const Likelihood& generator, const ToyOptions& options) {
  validate_toy_indices(options.first_toy, options.n_toys);
  validate_fit_options(options.fit);
  if (options.n_events || !options.conditions.empty() || !options.ranges.empty()) {
    throw_error(
        "n_events, conditions and ranges apply only to toys of a shape; a likelihood or a template "
        "model determines them, so omit them");
  }
  const ProgressTask progress("Toys", ProgressUnit::data_set, options.n_toys);
  const bool is_own_generator = &likelihood.state() == &generator.state();
  const Likelihood constrained = options.constraints.empty()
                                     ? likelihood
                                     : add_likelihoods({&likelihood, 1}, options.constraints);
  const ToyCoordinates coordinates(options, constrained.parameters(),
                                   (is_own_generator ? constrained : generator).parameters());
  const Likelihood fitted = constrained.with_fixed(coordinates.fixed);
  const LikelihoodState& state = fitted.state();

  Study study;
  study.seed = resolve_seed(options.seed);
  ToyGenerator toy_generator(state, is_own_generator ? state : generator.state(), coordinates.truth,
                             *study.seed);
  ToyResults results =
      run_toy_plan({.state = state,
                    .generator = toy_generator,
                    .first_toy = options.first_toy,
                    .toy_count = options.n_toys,
                    .fits = {{state.function.get_bounds(),
                              state.function.get_initial_values(coordinates.fit.start)}},
                    .reported = state.free_indices,
                    .computes_errors = true,
                    .options = coordinates.fit},
                   options.device);
  FitColumns& columns = results.fits.front();
  for (std::size_t k = 0; k < state.free_parameters.size(); ++k) {
    const std::string& name = study.names.emplace_back(state.free_parameters[k].name());
    study.values[name] = std::move(columns.values[k]);
    study.errors[name] = std::move(columns.errors[k]);
  }
  study.nll = std::move(columns.nll);
  study.valid = std::move(columns.valid);
  study.at_limit = std::move(columns.at_limit);
  study.events = std::move(columns.events);
  study.device = results.device;
  coordinates.report_truth(toy_generator.get_truth(), study);
  return study;
}

Study toys(const Likelihood& likelihood, const ToyOptions& options) {
  return toys(likelihood, likelihood, options);
}

Study toys(const TemplateModel& model, const ToyOptions& options) {
  return toys(make_empty_likelihood(model), options);
}

Study toys(const TemplateModel& model, const TemplateModel& generator, const ToyOptions& options) {
  return toys(make_empty_likelihood(model), make_empty_likelihood(generator), options);
}

}  // namespace femtobarn::stats
