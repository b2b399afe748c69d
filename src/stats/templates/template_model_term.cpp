#include "stats/templates/template_model_term.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error_message.hpp"
#include "stats/likelihood/likelihood_state.hpp"

namespace femtobarn::stats {
namespace {

/// Throws for the options that only events and histograms have.
void validate_template_options(const LikelihoodOptions& options) {
  if (options.weights || !options.ranges.empty() || options.is_partition ||
      options.statistic != Statistic::poisson) {
    throw_error("a TemplateModel is fitted to the Poisson counts of all its bins; remove the ",
                "options weights, ranges and statistic");
  }
}

}  // namespace

TemplateModelData::TemplateModelData(TemplateModel model, std::vector<double> observations,
                                     std::vector<ConstraintRow> constraint_rows)
    : model(std::move(model)),
      observations(std::move(observations)),
      constraint_rows(std::move(constraint_rows)) {
  const CompiledTemplates& compiled = this->model.compiled();
  const auto counts = std::span(this->observations).first(compiled.storage.bins.size());
  event_counts.sample_size = std::accumulate(counts.begin(), counts.end(), 0.0);
  event_counts.in_range =
      static_cast<std::size_t>(std::llround(std::min(event_counts.sample_size, 0x1p62)));
  event_counts.is_event_count_blinded = std::ranges::any_of(compiled.parameters, &Parameter::blind);
}

TemplateTables TemplateModelData::get_tables() const {
  TemplateTables tables = model.compiled().storage.get_tables();
  tables.constraints = constraint_rows.data();
  return tables;
}

std::vector<ChannelData> TemplateModelData::copy_channel_data() const {
  throw_error("the likelihood of a TemplateModel has no observables and no events; for its bins, ",
              "use compute_yields");
}

std::vector<NuisanceParameter> TemplateModelData::list_nuisance_parameters() const {
  const std::size_t bin_count = model.compiled().storage.bins.size();
  std::vector<NuisanceParameter> parameters;
  for (std::size_t k = 0; k < constraint_rows.size(); ++k) {
    const std::string& name = model.constraints()[k].parameter;
    const double auxiliary = observations[bin_count + k];
    if (const ConstraintRow& row = constraint_rows[k]; row.sigma > 0) {
      parameters.push_back({name, auxiliary, row.sigma});
    } else if (row.tau > 0) {
      parameters.push_back({name, auxiliary / row.tau, 1 / std::sqrt(row.tau)});
    }
  }
  return parameters;
}

std::shared_ptr<TermData> TemplateModelData::omit_constraints(
    const std::set<std::string>& names) const {
  std::vector<ConstraintRow> rows = constraint_rows;
  for (std::size_t k = 0; k < rows.size(); ++k) {
    if (names.contains(model.constraints()[k].parameter)) rows[k].sigma = rows[k].tau = 0;
  }
  return std::make_shared<TemplateModelData>(model, observations, std::move(rows));
}

LikelihoodTerm make_template_model_term(const TemplateModel& model, const TemplateDataset& data) {
  const CompiledTemplates& compiled = model.compiled();
  LikelihoodTerm term;
  term.data = std::make_shared<TemplateModelData>(model, compiled.flatten(data),
                                                  compiled.storage.constraints);
  term.formula.parameters = compiled.parameters;
  term.formula.direct_arguments = compiled.arguments;
  term.formula.kinks = compiled.kinks;
  return term;
}

Likelihood::Likelihood(const TemplateModel& model, const TemplateDataset& data,
                       const LikelihoodOptions& options) {
  validate_template_options(options);
  std::vector<LikelihoodTerm> terms;
  terms.push_back(make_template_model_term(model, data));
  *this = make_likelihood(std::move(terms), options);
}

}  // namespace femtobarn::stats
