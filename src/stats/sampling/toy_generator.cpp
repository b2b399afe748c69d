#include "stats/sampling/toy_generator.hpp"

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "graph/expression/blinding.hpp"
#include "stats/likelihood/bins.hpp"
#include "stats/likelihood/histogram_data.hpp"
#include "stats/sampling/channel_source.hpp"
#include "stats/templates/template_model_term.hpp"

namespace femtobarn::stats {
namespace {

template <class Data>
bool has_data(const LikelihoodTerm& term) {
  return dynamic_cast<const Data*>(term.data.get()) != nullptr;
}

std::unique_ptr<TermSampler> make_term_sampler(const SamplerInputs& inputs) {
  const auto are_both = [&]<class Data>() {
    return has_data<Data>(inputs.fitted) && has_data<Data>(inputs.generator);
  };
  if (inputs.fitted.formula.is_distributed || inputs.generator.formula.is_distributed) {
    throw_error(
        "the likelihood's events are on other processes, so it has no Asimov data or toys; build "
        "the likelihood without client");
  }
  if (are_both.operator()<UnbinnedData>()) return make_event_sampler(inputs);
  if (are_both.operator()<HistogramData>()) return make_histogram_sampler(inputs);
  if (are_both.operator()<TemplateModelData>()) return make_template_model_sampler(inputs);
  throw_error(
      "the generator has another kind of data than the fitted likelihood; both need events, or a "
      "histogram, or a TemplateModel, in the same order");
}

}  // namespace

Values complete_truth(const Values& values, const std::vector<Parameter>& generator_parameters,
                      const FixedValues& generator_fixed,
                      const std::vector<Parameter>& fitted_parameters) {
  Values truth;
  for (const Parameter& parameter : generator_parameters)
    truth[parameter.name()] = get_shifted_start(parameter);
  for (const auto& [name, value] : generator_fixed) {
    if (value) truth[name] = *value;
  }
  for (const auto& [name, value] : values) {
    if (!truth.contains(name) && std::ranges::count(fitted_parameters, name, &Parameter::name) == 0)
      throw_error("the model has no parameter '", name, "'");
    if (!std::isfinite(value))
      throw_error("the value of parameter '", name, "' is ", value, "; it must be finite");
    truth[name] = value;
  }
  return truth;
}

Vector compute_expected_measurements(const Constraint& constraint, const Values& truth) {
  Vector means = constraint.means;
  for (std::size_t i = 0; i < means.size(); ++i) {
    const Expr& quantity = constraint.quantities[i];
    const auto is_unknown = [&](const Parameter& parameter) {
      return !parameter.fixed() && !truth.contains(parameter.name());
    };
    if (std::ranges::any_of(quantity.parameters(), is_unknown)) continue;
    means[i] = evaluate_unblinded(quantity, truth);
    if (!std::isfinite(means[i]) ||
        (constraint.kind == Constraint::Kind::poisson && means[i] < 0)) {
      throw_error(
          "the expected measurement of a constraint is ",
          has_blinded_parameter(quantity) ? "blinded and out of range" : format_message(means[i]),
          "; give values for which it is finite, and >= 0 if it is a count");
    }
  }
  return means;
}

ToyGenerator::ToyGenerator(const LikelihoodState& fitted, const LikelihoodState& generator,
                           const Values& values, std::uint64_t seed)
    : fitted_(fitted),
      seed_(seed),
      truth_(complete_truth(values, generator.graph->parameters, generator.fixed,
                            fitted.graph->parameters)) {
  if (fitted.term_data.size() != generator.term_data.size()) {
    throw_error("the generator has ", generator.term_data.size(),
                " data sets, but the fitted likelihood has ", fitted.term_data.size());
  }
  auto generator_term = generator.terms.begin();
  for (const LikelihoodTerm& term : fitted.terms) {
    for (const Constraint& constraint : term.formula.constraints)
      constraints_.emplace_back(constraint).means =
          compute_expected_measurements(constraint, truth_);
    if (!term.data) continue;
    while (!generator_term->data) ++generator_term;
    term_inputs_.push_back(
        {term, *generator_term++, truth_, seed, static_cast<std::uint32_t>(term_inputs_.size())});
    samplers_.push_back(make_term_sampler(term_inputs_.back()));
  }
}

ToyData ToyGenerator::draw_toy(std::uint64_t toy, int worker) {
  ToyData data;
  for (const std::unique_ptr<TermSampler>& sampler : samplers_) {
    if (!data.term_data.emplace_back(sampler->draw_toy(toy, worker))) return {};
  }
  data.measurements = draw_toy_measurements(toy);
  return data;
}

Vector ToyGenerator::draw_toy_measurements(std::uint64_t toy) const {
  const auto stream = static_cast<std::uint32_t>(samplers_.size());
  std::uint32_t index = 0;
  Vector measurements;
  for (const Constraint& constraint : constraints_) {
    draw_measurements(
        constraint, [&] { return draw_deviate(seed_, toy, stream, index++); }, measurements);
  }
  return measurements;
}

double TermSampler::estimate_row_count() {
  const std::shared_ptr<TermData> data = draw_toy(0, 0);
  return data ? compute_total(data->estimate_row_counts()) : 0;
}

double ToyGenerator::estimate_row_count() {
  double row_count = 0;
  for (const std::unique_ptr<TermSampler>& sampler : samplers_)
    row_count += sampler->estimate_row_count();
  return row_count;
}

Likelihood ToyGenerator::make_toy_likelihood(std::uint64_t toy) {
  const ToyData data = draw_toy(toy, 0);
  if (data.term_data.empty()) {
    throw_error("toy ", toy,
                " cannot be fitted, because its data or one of its templates are empty; use "
                "another seed");
  }
  std::vector<std::shared_ptr<TermData>> term_data;
  term_data.reserve(samplers_.size());
  for (std::size_t k = 0; k < samplers_.size(); ++k)
    term_data.push_back(samplers_[k]->complete_toy(data.term_data[k]));
  return fitted_.replace_data(term_data, data.measurements);
}

Likelihood ToyGenerator::make_asimov_likelihood() {
  std::vector<LikelihoodTerm> terms = fitted_.terms;
  std::vector<std::shared_ptr<TermData>> term_data;
  Vector measurements;
  for (const Constraint& constraint : constraints_)
    std::ranges::copy(constraint.means, std::back_inserter(measurements));
  for (LikelihoodTerm& term : terms) {
    if (!term.data) continue;
    term = samplers_[term_data.size()]->make_asimov();
    term_data.push_back(term.data);
  }
  if (fitted_.find_data<UnbinnedData>() == nullptr)
    return fitted_.replace_data(term_data, measurements);
  // Nodes have weights, which the graph of events lacks.
  const Likelihood weighted = fitted_.replace_terms(terms);
  for (const LikelihoodTerm& term : terms) {
    if (has_data<UnbinnedData>(term)) count_weights_as_events(*term.data);
  }
  return weighted.state().replace_data(term_data, measurements);
}

}  // namespace femtobarn::stats
