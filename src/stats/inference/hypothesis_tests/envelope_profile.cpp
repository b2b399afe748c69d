#include "stats/inference/hypothesis_tests/envelope_profile.hpp"

#include <cmath>
#include <numeric>

#include "core/error_message.hpp"
#include "stats/sampling/toy_generator.hpp"

namespace femtobarn::stats {
namespace {

/// Adds `penalty` to the NLLs of `fits`, and keeps the lower fit of each toy in `envelope`. A toy
/// is valid only if all of its fits are, since a failed one might have been the lowest.
void merge_lower_fits(HypothesisFits fits, double penalty, HypothesisFits& envelope) {
  for (double& nll : fits.nll) nll += penalty;
  if (envelope.nll.empty()) {
    envelope = std::move(fits);
    return;
  }
  for (std::size_t toy = 0; toy < fits.nll.size(); ++toy) {
    if (envelope.valid[toy] == 0 || (fits.valid[toy] != 0 && fits.nll[toy] >= envelope.nll[toy]))
      continue;
    envelope.nll[toy] = fits.nll[toy];
    envelope.valid[toy] = fits.valid[toy];
    for (auto& [name, values] : envelope.values) values[toy] = fits.values.at(name)[toy];
  }
}

}  // namespace

EnvelopeProfile::EnvelopeProfile(const EnvelopeResult& envelope, const std::string& poi,
                                 LikelihoodProfile::Region region)
    : result_nll_(envelope.get_best().get_penalised_nll()) {
  for (const auto& [name, result, penalty] : envelope.alternatives) {
    std::unique_ptr<LikelihoodProfile> profile;
    try {
      profile = std::make_unique<LikelihoodProfile>(result, poi, region);
    } catch (const ArgumentError& error) {
      throw_error("alternative '", name, "': ", error.what());
    }
    const auto [lower, upper] = profile->get_range();
    branches_.push_back({name, penalty, std::move(profile)});
    if (lower != get_range().lower || upper != get_range().upper) {
      throw_error("poi is '", poi, "', whose limits differ between the alternatives '",
                  branches_.front().name, "' and '", name, "'; use the same parameter in all");
    }
  }
}

EnvelopeProfile::EnvelopeProfile(EnvelopeProfile& original, double poi) {
  const Values truth = original.compute_conditional_values(poi);
  const Likelihood& generator =
      original.branches_[original.find_branch(poi)].profile->get_likelihood();
  for (const auto& [name, penalty, profile] : original.branches_) {
    const Likelihood asimov =
        ToyGenerator(profile->get_likelihood().state(), generator.state(), truth, 0)
            .make_asimov_likelihood();
    branches_.push_back(
        {name, penalty, std::make_unique<LikelihoodProfile>(*profile, asimov, poi)});
  }
}

const EnvelopeProfile::Branch& EnvelopeProfile::get_lowest_branch() const {
  return *std::ranges::min_element(branches_, {},
                                   [](const Branch& branch) { return branch.get_minimum().nll; });
}

std::size_t EnvelopeProfile::find_branch(double poi) {
  std::vector<std::size_t> order(branches_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {},
                           [&](std::size_t k) { return branches_[k].get_minimum().nll; });
  std::size_t lowest_index = order.front();
  double lowest_nll = infinity;
  for (const std::size_t k : order) {
    if (branches_[k].get_minimum().nll >= lowest_nll) break;
    if (const double nll = branches_[k].evaluate(poi).nll; nll < lowest_nll) {
      lowest_index = k;
      lowest_nll = nll;
    }
  }
  return lowest_index;
}

bool EnvelopeProfile::confirm_point(double poi) {
  const double nll = evaluate(poi).nll;
  bool is_confirmed = true;
  for (const Branch& branch : branches_) {
    if (branch.get_minimum().nll <= nll) is_confirmed &= branch.profile->confirm_point(poi);
  }
  return is_confirmed;
}

Values EnvelopeProfile::compute_conditional_values(double poi) {
  confirm_point(poi);
  return branches_[find_branch(poi)].profile->compute_conditional_values(poi);
}

ToyFits EnvelopeProfile::run_toys(const ToyRequest& request, const TestOptions& options) {
  const double truth = request.truth.at(get_name());
  const std::size_t generator_index = find_branch(truth);
  const Likelihood& generator = branches_[generator_index].profile->get_likelihood();
  ToyFits envelope{std::vector<HypothesisFits>(request.hypotheses.size()), {}};
  for (std::size_t k = 0; k < branches_.size(); ++k) {
    LikelihoodProfile& profile = *branches_[k].profile;
    // Each alternative starts from its own conditional fit to the observed data.
    ToyRequest own_request = request;
    for (const auto& [name, value] : profile.compute_conditional_values(truth)) {
      if (std::ranges::count(generator.parameters(), name, &Parameter::name) == 0)
        own_request.truth[name] = value;
    }
    for (Hypothesis& hypothesis : own_request.hypotheses) {
      const auto [lower, upper] = hypothesis.bounds.at(get_name());
      hypothesis.start = profile.compute_conditional_values(std::clamp(truth, lower, upper));
    }
    ToyFits answer =
        options.envelope_toy_runners
            ? options.envelope_toy_runners(k, generator_index)(own_request)
            : fit_toys(profile.get_likelihood(), generator, own_request, options.device);
    envelope.device = answer.device;
    for (std::size_t h = 0; h < answer.fits.size(); ++h)
      merge_lower_fits(std::move(answer.fits[h]), branches_[k].penalty, envelope.fits[h]);
  }
  return envelope;
}

void EnvelopeProfile::report_fits(InferenceStatus& status) const {
  for (const Branch& branch : branches_) {
    InferenceStatus own_status;
    branch.profile->report_fits(own_status);
    status.fit_count += own_status.fit_count;
    status.failed_fit_count += own_status.failed_fit_count;
    if (!own_status.valid)
      status.add_problem(format_message("alternative '", branch.name, "': ", own_status.problem));
  }
  if (const double improvement = result_nll_ - get_minimum().nll; improvement > 1e-3) {
    status.minimum_improvement = improvement;
    status.notes.push_back(describe_lower_minimum(improvement));
  }
}

}  // namespace femtobarn::stats
