#include "stats/likelihood/likelihood_state.hpp"

#include "core/error_message.hpp"
#include "graph/expression/blinding.hpp"
#include "stats/likelihood/fit_cost.hpp"
#include "stats/likelihood/graph_cache.hpp"

namespace femtobarn::stats {
namespace {

/// The names of the parameters that are declared as fixed, but to which `fixed` gives another value
/// or none.
std::set<std::string> list_released_names(const std::vector<LikelihoodTerm>& terms,
                                          const FixedValues& fixed) {
  std::set<std::string> names;
  if (fixed.empty()) return names;
  for (const Parameter& parameter : list_term_parameters(terms, &LikelihoodTerm::formula)) {
    const auto entry = fixed.find(parameter.name());
    if (parameter.fixed() && entry != fixed.end() && entry->second != parameter.start())
      names.insert(parameter.name());
  }
  return names;
}

std::shared_ptr<const LikelihoodGraph> compile_terms(const std::vector<LikelihoodTerm>& terms,
                                                     bool is_partition, const FixedValues& fixed) {
  LikelihoodGraph::Definition definition{
      .terms = {}, .is_partition = is_partition, .released = list_released_names(terms, fixed)};
  for (const LikelihoodTerm& term : terms) definition.terms.push_back(term.formula);
  if (!definition.released.empty() && terms.front().formula.is_distributed) {
    throw_error("parameter '", *definition.released.begin(),
                "' is declared as fixed, and the workers of a distributed likelihood cannot change "
                "that; declare it as free, and fix it with fixed=");
  }
  return get_or_compile_graph(std::move(definition));
}

Device select_device_for_terms(const LikelihoodGraph& graph,
                               const std::vector<LikelihoodTerm>& terms, const Device& requested) {
  Vector row_counts;
  int source_gpu = host;
  for (const LikelihoodTerm& term : terms) {
    if (!term.data) continue;
    std::ranges::copy(term.data->estimate_row_counts(), std::back_inserter(row_counts));
    if (source_gpu == host) source_gpu = term.data->get_source_gpu();
  }
  if (row_counts.empty() && requested.is_auto()) return {"cpu"};
  return select_fit_device(graph, row_counts, requested, source_gpu);
}

/// Loads the samples of `term`, and appends them to `samples` with the graph's column numbers.
void append_samples(const LikelihoodTerm& term, const LikelihoodGraph& graph, int gpu,
                    std::vector<Sample>& samples) {
  const std::vector<int> gpus(term.formula.sample_sums.size(), gpu);
  std::vector<int> graph_columns(term.formula.columns.size());
  for (std::size_t c = 0; c < graph_columns.size(); ++c)
    graph_columns[c] = graph.find_column(term.formula.columns[c]);
  for (const Sample& loaded : term.data->load_samples_once(gpus)) {
    Sample& sample = samples.emplace_back(
        Sample{.count = loaded.count, .gpu = loaded.gpu, .cache = term.data->result_cache.get()});
    for (std::size_t c = 0; c < graph_columns.size(); ++c)
      sample.columns.at(graph_columns[c]) = loaded.columns[c];
  }
}

/// Throws unless the weights have a positive sum, without which the likelihood has no minimum.
void validate_weight_totals(const WeightTotals& totals) {
  if (totals.absolute_weight == 0)
    throw_error("all weights of the events in range are 0; their sum must be positive");
  if (!(totals.weight > 0)) {
    throw_error("the weights of the events in range add up to ", totals.weight,
                "; their sum must be positive");
  }
}

Likelihood wrap_definition(LikelihoodState::Definition definition) {
  return Likelihood(std::make_shared<LikelihoodState>(std::move(definition)));
}

}  // namespace

LikelihoodState::LikelihoodState(Definition definition)
    : terms(std::move(definition.terms)),
      is_partition(definition.is_partition),
      fixed(std::move(definition.fixed)),
      parts(std::move(definition.parts)),
      graph(definition.graph ? definition.graph : compile_terms(terms, is_partition, fixed)),
      device(select_device_for_terms(*graph, terms, definition.device)),
      function(graph, device.instruction_set()) {
  for (const LikelihoodTerm& term : terms) {
    if (!term.data) continue;
    append_samples(term, *graph, device.gpu(), samples_);
    event_counts += term.data->event_counts;
    term_data.push_back(term.data);
  }
  bind_function(function);
  for (int i = 0; i < graph->get_free_count(); ++i) {
    if (function.get_bounds().is_fixed(i) && fixed.contains(graph->free_parameters[i].name()))
      continue;
    free_parameters.push_back(graph->free_parameters[i]);
    free_indices.push_back(i);
  }
  if (!is_partition && event_counts.in_range > 0)
    validate_weight_totals(function.get_weight_totals());
}

void LikelihoodState::bind_function(LikelihoodFunction& target) const {
  std::vector<const TermData*> direct_data;
  auto measurement_input = graph->measurement_inputs.begin();
  for (const LikelihoodTerm& term : terms) {
    if (term.formula.is_direct()) direct_data.push_back(term.data.get());
    if (term.data && term.data->sweighted_events)
      target.sweighted_terms.push_back(term.data->sweighted_events.get());
    for (const Constraint& constraint : term.formula.constraints) {
      for (std::size_t k = 0; k < constraint.means.size() && !is_partition; ++k)
        target.inputs[*measurement_input++] = constraint.means[k];
    }
  }
  for (int i = 0; i < graph->get_free_count() && !fixed.empty(); ++i) {
    const auto entry = fixed.find(graph->free_parameters[i].name());
    if (entry != fixed.end() && entry->second) target.fix_parameter(i, entry->second.value());
  }
  target.set_direct_data(std::move(direct_data));
  target.set_data(samples_, event_counts.sample_size,
                  term_data.empty() ? nullptr : term_data.front()->get_partitions());
}

std::unique_ptr<LikelihoodFunction> LikelihoodState::make_function() const {
  auto copy = std::make_unique<LikelihoodFunction>(graph, device.instruction_set());
  bind_function(*copy);
  return copy;
}

Likelihood LikelihoodState::replace_data(const std::vector<std::shared_ptr<TermData>>& new_data,
                                         std::span<const double> measurements) const {
  Definition definition{terms, device, is_partition, fixed, {}, graph};
  auto data = new_data.begin();
  auto measurement = measurements.begin();
  for (LikelihoodTerm& term : definition.terms) {
    if (term.data) term.data = *data++;
    for (Constraint& constraint : term.formula.constraints) {
      for (std::size_t k = 0; k < constraint.means.size() && !measurements.empty(); ++k)
        constraint.means[k] = *measurement++;
    }
  }
  return wrap_definition(std::move(definition));
}

Likelihood LikelihoodState::replace_terms(std::vector<LikelihoodTerm> new_terms) const {
  return wrap_definition({std::move(new_terms), device, is_partition, fixed});
}

Likelihood LikelihoodState::replace_fixed(FixedValues new_fixed) {
  const std::set<std::string> released = list_released_names(terms, new_fixed);
  std::shared_ptr<const LikelihoodGraph> new_graph = graph;
  if (released != graph->get_released_names()) {
    const std::scoped_lock lock(mutex);
    if (!released_graph_ || released != released_graph_->get_released_names())
      released_graph_ = compile_terms(terms, is_partition, new_fixed);
    new_graph = released_graph_;
  }
  return wrap_definition({terms, device, is_partition, std::move(new_fixed), parts, new_graph});
}

std::vector<NuisanceParameter> LikelihoodState::list_nuisance_parameters() const {
  std::vector<NuisanceParameter> list;
  for (const LikelihoodTerm& term : terms) {
    if (term.data)
      std::ranges::move(term.data->list_nuisance_parameters(), std::back_inserter(list));
    for (const Constraint& constraint : term.formula.constraints)
      std::ranges::move(list_constrained_parameters(constraint), std::back_inserter(list));
  }
  // Several measurements of one parameter are combined into their weighted mean.
  std::vector<NuisanceParameter> merged;
  std::unordered_map<std::string_view, std::size_t> indices;
  for (const NuisanceParameter& entry : list) {
    const auto [index, is_new] = indices.emplace(entry.name, merged.size());
    if (is_new) {
      merged.push_back(entry);
      continue;
    }
    NuisanceParameter& total = merged[index->second];
    const double total_width = std::hypot(total.width, entry.width);
    total.nominal += (entry.nominal - total.nominal) * std::pow(total.width / total_width, 2);
    total.width *= entry.width / total_width;
  }
  return merged;
}

Vector LikelihoodState::expand_point(std::span<const double> values) const {
  Vector x = function.get_bounds().lower;
  for (std::size_t k = 0; k < free_indices.size(); ++k) x[free_indices[k]] = values[k];
  return x;
}

Vector LikelihoodState::select_free_values(std::span<const double> x) const {
  Vector values;
  values.reserve(free_indices.size());
  for (const int i : free_indices) values.push_back(x[i]);
  return values;
}

Likelihood make_likelihood(std::vector<LikelihoodTerm> terms, const LikelihoodOptions& options) {
  terms.push_back(make_constraint_term(options.constraints));
  return wrap_definition({std::move(terms), options.device, options.is_partition});
}

}  // namespace femtobarn::stats
