#include "femtobarn/stats/pseudo_data.hpp"

#include <algorithm>

#include "core/error_message.hpp"
#include "femtobarn/core/seed.hpp"
#include "femtobarn/stats/toys.hpp"
#include "stats/sampling/channel_source.hpp"
#include "stats/sampling/toy_generator.hpp"
#include "stats/templates/template_model_term.hpp"

namespace femtobarn::stats {
namespace {

/// A fit of pseudo-data at a known true value would reveal that parameter's offset.
void validate_blinded_values(const std::vector<Parameter>& parameters, const Values& values) {
  for (const Parameter& parameter : parameters) {
    if (parameter.blind() && !values.contains(parameter.name())) {
      throw_error("parameter '", parameter.name(),
                  "' is blinded, so it needs a value, such as that of a result");
    }
  }
}

TemplateDataset get_dataset(const Likelihood& likelihood) {
  const TemplateModelData& data = *likelihood.state().find_data<TemplateModelData>();
  return data.model.compiled().unflatten(data.observations);
}

}  // namespace

Likelihood make_asimov(const Likelihood& likelihood, const Values& values) {
  validate_blinded_values(likelihood.free_parameters(), values);
  return ToyGenerator(likelihood.state(), likelihood.state(), values, 0).make_asimov_likelihood();
}

TemplateDataset make_asimov(const TemplateModel& model, const Values& values) {
  return get_dataset(make_asimov(make_empty_likelihood(model), values));
}

AsimovEvents make_asimov(const Shape& model, const Values& values, const AsimovOptions& options) {
  const std::vector<Parameter> parameters = list_term_parameters(std::vector<TermFormula>{
      {.parameters = model.parameters(), .constraints = options.constraints}});
  validate_blinded_values(parameters, values);
  const Vector ordered_values = order_values(parameters, values);
  Values truth;
  for (std::size_t k = 0; k < parameters.size(); ++k)
    truth[parameters[k].name()] = ordered_values[k];
  AsimovEvents data =
      make_asimov_nodes(list_channel_sources(model, truth, options), list_all_observables(model));
  data.ranges = options.ranges;
  for (const Constraint& constraint : options.constraints)
    data.constraints.emplace_back(constraint).means =
        compute_expected_measurements(constraint, truth);
  return data;
}

Likelihood make_asimov_likelihood(const Shape& model, const AsimovEvents& data,
                                  const LikelihoodOptions& options) {
  if (options.weights) throw_error("Asimov data have their own weights; omit weights");
  LikelihoodOptions merged = options;
  merged.ranges.insert(data.ranges.begin(), data.ranges.end());
  std::erase_if(merged.constraints, [&](const Constraint& constraint) {
    return std::ranges::count(data.constraints, constraint.identity, &Constraint::identity) > 0;
  });
  std::ranges::copy(data.constraints, std::back_inserter(merged.constraints));
  const LikelihoodTerm term = make_counted_term(model, data, merged);
  const Likelihood weighted = make_likelihood({term}, merged);
  count_weights_as_events(*term.data);
  return weighted.state().replace_data({term.data});
}

Likelihood generate(const Likelihood& likelihood, const Values& values,
                    std::optional<std::uint64_t> seed, std::size_t toy) {
  validate_toy_indices(toy, 1);
  validate_blinded_values(likelihood.free_parameters(), values);
  return ToyGenerator(likelihood.state(), likelihood.state(), values, resolve_seed(seed))
      .make_toy_likelihood(toy);
}

TemplateDataset generate(const TemplateModel& model, const Values& values,
                         std::optional<std::uint64_t> seed, std::size_t toy) {
  return get_dataset(generate(make_empty_likelihood(model), values, seed, toy));
}

void validate_toy_indices(std::size_t first_toy, std::size_t n_toys) {
  if (n_toys > max_toys) throw_error("n_toys is ", n_toys, "; the limit is ", max_toys);
  if (first_toy > max_toys - n_toys)
    throw_error("first_toy is ", first_toy, "; the indices of all toys must be below ", max_toys);
}

}  // namespace femtobarn::stats
