// The pseudo-data of a HistFactory term.

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "stats/sampling/toy_generator.hpp"
#include "stats/templates/template_model_term.hpp"

namespace femtobarn::stats {
namespace {

/// The mean of each bin of `fitted`, as `generator` predicts it.
Vector predict_counts(const CompiledTemplates& fitted, const CompiledTemplates& generator,
                      const Values& truth) {
  const TemplateDataset expected =
      generator.unflatten(generator.compute_expectations(generator.evaluate_arguments(truth)));
  Vector means;
  for (const TemplateChannel& channel : fitted.channels) {
    const auto counts = expected.counts.find(channel.name);
    const std::size_t bin_count = channel.samples.front().counts.size();
    if (counts == expected.counts.end() || counts->second.size() != bin_count) {
      throw_error("the generator has no channel '", channel.name, "' with ", bin_count,
                  " bins; it needs each channel of the fitted model");
    }
    for (std::size_t bin = 0; bin < bin_count; ++bin) {
      const double mean = means.emplace_back(counts->second[bin]);
      if (mean >= 0 && std::isfinite(mean)) continue;
      throw_error("the expected count of bin ", bin, " of channel '", channel.name, "' is ",
                  std::ranges::any_of(generator.parameters, &Parameter::blind)
                      ? "blinded and out of range"
                      : format_message(mean),
                  "; give values for which it is finite and >= 0");
    }
  }
  return means;
}

class TemplateModelSampler final : public TermSampler {
 public:
  explicit TemplateModelSampler(const SamplerInputs& inputs)
      : inputs_(inputs),
        data_(dynamic_cast<const TemplateModelData&>(*inputs.fitted.data)),
        distributions_(list_observation_distributions(inputs)) {}

  LikelihoodTerm make_asimov() override {
    Vector observations(distributions_.size());
    std::ranges::transform(distributions_, observations.begin(), &DatumDistribution::mean);
    return {inputs_.fitted.formula, data_.replace_observations(std::move(observations))};
  }

  std::shared_ptr<TermData> draw_toy(std::uint64_t toy, int /*worker*/) override {
    Vector observations(distributions_.size());
    for (std::uint32_t i = 0; i < observations.size(); ++i)
      observations[i] = distributions_[i].invert(draw_deviate(inputs_.seed, toy, inputs_.term, i));
    return data_.replace_observations(std::move(observations));
  }

 private:
  SamplerInputs inputs_;
  const TemplateModelData& data_;
  std::vector<DatumDistribution> distributions_;
};

}  // namespace

std::vector<DatumDistribution> list_observation_distributions(const SamplerInputs& inputs) {
  const auto& data = dynamic_cast<const TemplateModelData&>(*inputs.fitted.data);
  const auto& generator = dynamic_cast<const TemplateModelData&>(*inputs.generator.data);
  const CompiledTemplates& compiled = data.model.compiled();
  std::vector<DatumDistribution> distributions;
  for (const double mean : predict_counts(compiled, generator.model.compiled(), inputs.truth))
    distributions.push_back({mean});
  const Vector arguments = compiled.evaluate_arguments(inputs.truth);
  for (std::size_t k = 0; k < data.constraint_rows.size(); ++k) {
    const auto [argument, sigma, tau] = data.constraint_rows[k];
    const std::string& name = compiled.constraints[k].parameter;
    const double mean = !inputs.truth.contains(name) ? data.observations[distributions.size()]
                                                     : arguments[argument] * (sigma > 0 ? 1 : tau);
    if (sigma == 0 && mean < 0)
      throw_error("parameter '", name, "' has a Poisson constraint, so its value must be >= 0");
    distributions.push_back({mean, sigma});
  }
  return distributions;
}

std::unique_ptr<TermSampler> make_template_model_sampler(const SamplerInputs& inputs) {
  return std::make_unique<TemplateModelSampler>(inputs);
}

Likelihood make_empty_likelihood(const TemplateModel& model) {
  TemplateDataset data;
  for (const TemplateChannel& channel : model.channels())
    data.counts[channel.name].resize(channel.samples.front().counts.size());
  return {model, data};
}

}  // namespace femtobarn::stats
