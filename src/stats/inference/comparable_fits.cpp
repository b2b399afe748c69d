#include "stats/inference/comparable_fits.hpp"

#include <algorithm>
#include <cmath>
#include <typeindex>

#include "core/error_message.hpp"
#include "graph/expression/blinding.hpp"
#include "stats/likelihood/histogram_data.hpp"
#include "stats/likelihood/likelihood_state.hpp"
#include "stats/templates/template_model_term.hpp"

namespace femtobarn::stats {
namespace {

/// What an NLL depends on, other than its model's shapes and parameters.
struct NllSignature {
  Statistic statistic = Statistic::poisson;
  std::vector<std::type_index> data_types;  ///< by term
  std::vector<bool> extended_flags;         ///< by term
  std::vector<std::string> observables;     ///< of the events, by term
  Vector data_checksums;
  Vector measurements;  ///< the numbers of all constraints
};

/// Appends two moments of each observable, which do not depend on the order of the events.
void add_event_checksums(const TermData& data, NllSignature& signature) {
  std::map<std::string, std::array<double, 2>> moments;
  for (const ChannelData& channel : data.copy_channel_data()) {
    for (const Observable& x : channel.shape.observables()) {
      const auto column = channel.events.find(x.name());
      if (column == channel.events.end()) continue;
      auto& [absolute_sum, positive_square_sum] = moments[x.name()];
      for (const double value : std::span(column->second.data(), column->second.size())) {
        absolute_sum += std::abs(value);
        positive_square_sum += value > 0 ? value * value : 0;
      }
    }
  }
  for (const auto& [name, sums] : moments) {
    signature.observables.push_back(name);
    std::ranges::copy(sums, std::back_inserter(signature.data_checksums));
  }
}

NllSignature compute_nll_signature(const Likelihood& likelihood) {
  NllSignature signature;
  signature.statistic = likelihood.statistic();
  const auto checksums = std::back_inserter(signature.data_checksums);
  for (const LikelihoodTerm& term : likelihood.state().terms) {
    for (const Constraint& constraint : term.formula.constraints) {
      std::ranges::copy(constraint.means, std::back_inserter(signature.measurements));
      std::ranges::copy(constraint.factor, std::back_inserter(signature.measurements));
    }
    if (!term.data) continue;
    const TermData& data = *term.data;
    signature.data_types.emplace_back(typeid(data));
    signature.data_checksums.push_back(data.event_counts.sample_size);
    if (const auto* templates = dynamic_cast<const TemplateModelData*>(&data)) {
      const auto auxiliary_data =
          templates->observations.end() - std::ssize(templates->model.constraints());
      std::copy(templates->observations.begin(), auxiliary_data, checksums);
      std::copy(auxiliary_data, templates->observations.end(),
                std::back_inserter(signature.measurements));
    } else if (const auto* bins = dynamic_cast<const HistogramData*>(&data)) {
      signature.extended_flags.push_back(
          std::ranges::all_of(bins->channels, &HistogramData::ChannelBins::is_extended));
      if (bins->histogram) std::ranges::copy(bins->histogram->counts, checksums);
    } else {
      signature.extended_flags.push_back(!term.formula.scalars.empty());
      if (!term.formula.is_distributed) add_event_checksums(data, signature);
    }
  }
  return signature;
}

bool are_checksums_equal(const Vector& first, const Vector& second) {
  return std::ranges::equal(
      first, second, [](double a, double b) { return std::abs(a - b) <= 1e-10 * std::abs(a); });
}

/// `subject` names the two alternatives.
void validate_equal_signatures(const NllSignature& a, const NllSignature& b,
                               const std::string& subject) {
  if (a.data_types != b.data_types || a.observables != b.observables ||
      a.statistic != b.statistic || !are_checksums_equal(a.data_checksums, b.data_checksums)) {
    throw_error(subject,
                " have different data, so their NLLs cannot be compared; give them the same data, "
                "observables, ranges and statistic");
  }
  if (a.extended_flags != b.extended_flags)
    throw_error(subject, " differ in whether they are extended; give yields to both or to neither");
  if (!are_checksums_equal(a.measurements, b.measurements)) {
    throw_error(subject,
                " have different constraints, so their NLLs cannot be compared; give each "
                "constraint to both, in the same order");
  }
}

}  // namespace

void validate_comparable_fits(std::span<const EnvelopeAlternative> alternatives) {
  std::optional<NllSignature> first_signature;
  std::map<std::string, double> blinding_offsets;
  for (const auto& [name, result, penalty] : alternatives) {
    if (!result.likelihood) continue;
    const Likelihood& likelihood = *result.likelihood;
    const NllSignature signature = compute_nll_signature(likelihood);
    if (!first_signature) first_signature = signature;
    validate_equal_signatures(
        *first_signature, signature,
        format_message("the alternatives '", alternatives[0].name, "' and '", name, "'"));
    for (const Parameter& parameter : likelihood.parameters()) {
      const double offset = get_blinding_offset(parameter);
      if (blinding_offsets.emplace(parameter.name(), offset).first->second == offset) continue;
      throw_error("alternative '", name, "' differs from the others in the blinding of '",
                  parameter.name(), "'; use the same blinded parameter in all");
    }
  }
}

}  // namespace femtobarn::stats
