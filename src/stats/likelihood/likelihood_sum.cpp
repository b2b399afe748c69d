// Sums of likelihoods. A measurement that several summands share is counted once.

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "core/error_message.hpp"
#include "stats/likelihood/likelihood_state.hpp"

namespace femtobarn::stats {
namespace {

/// Collects the terms of likelihoods, without the constraints that an earlier one already has.
class TermCollector {
 public:
  void add_likelihood(const LikelihoodState& state) {
    if (state.is_partition) throw_error("a likelihood with is_partition set cannot be added");
    std::vector<const void*> new_identities;
    for (LikelihoodTerm term : state.terms) {
      std::erase_if(term.formula.constraints, [&](const Constraint& constraint) {
        new_identities.push_back(constraint.identity.get());
        return identities_.contains(constraint.identity.get());
      });
      if (term.data) omit_shared_constraints(term);
      if (term.data || !term.formula.constraints.empty()) terms.push_back(std::move(term));
    }
    identities_.insert(new_identities.begin(), new_identities.end());
  }

  std::vector<LikelihoodTerm> terms;

 private:
  void omit_shared_constraints(LikelihoodTerm& term) {
    std::set<std::string> shared_names;
    for (const NuisanceParameter& parameter : term.data->list_nuisance_parameters()) {
      const auto [entry, is_new] = nuisance_parameters_.emplace(parameter.name, parameter);
      if (is_new) continue;
      const NuisanceParameter& known = entry->second;
      const double difference =
          std::abs(known.nominal - parameter.nominal) + std::abs(known.width - parameter.width);
      if (!(difference <= 1e-9 * known.width)) {
        throw_error("two template models constrain '", parameter.name, "' differently, to ",
                    known.nominal, " +- ", known.width, " and to ", parameter.nominal, " +- ",
                    parameter.width, "; put their channels in one TemplateModel");
      }
      shared_names.insert(parameter.name);
    }
    if (!shared_names.empty()) term.data = term.data->omit_constraints(shared_names);
  }

  std::unordered_set<const void*> identities_;
  std::unordered_map<std::string, NuisanceParameter> nuisance_parameters_;
};

void merge_fixed_values(const FixedValues& source, FixedValues& destination) {
  for (const auto& [name, value] : source) {
    if (destination.emplace(name, value).first->second != value) {
      throw_error("the likelihoods fix or release parameter '", name,
                  "' differently; use with_fixed on their sum instead");
    }
  }
}

void move_distributed_term_to_front(std::vector<LikelihoodTerm>& terms) {
  const auto local_terms = std::ranges::stable_partition(
      terms, [](const LikelihoodTerm& term) { return term.formula.is_distributed; });
  if (terms.size() - local_terms.size() > 1) {
    throw_error(
        "a sum can have only one distributed likelihood; put the distributed data sets in one "
        "Simultaneous model with a category column");
  }
}

}  // namespace

Likelihood add_likelihoods(std::span<const Likelihood> likelihoods,
                           const std::vector<Constraint>& constraints) {
  if (likelihoods.empty()) throw_error("likelihoods is empty; a sum needs at least one");
  LikelihoodState::Definition definition{.terms = {}, .device = likelihoods.front().device()};
  TermCollector collector;
  for (const Likelihood& likelihood : likelihoods) {
    const LikelihoodState& state = likelihood.state();
    collector.add_likelihood(state);
    merge_fixed_values(state.fixed, definition.fixed);
    if (definition.device.gpu() == host && state.device.gpu() != host)
      definition.device = state.device;
    if (state.parts.empty()) definition.parts.push_back(likelihood);
    definition.parts.insert(definition.parts.end(), state.parts.begin(), state.parts.end());
  }
  definition.terms = std::move(collector.terms);
  move_distributed_term_to_front(definition.terms);
  definition.terms.push_back(make_constraint_term(constraints));
  return Likelihood(std::make_shared<LikelihoodState>(std::move(definition)));
}

Likelihood operator+(const Likelihood& a, const Likelihood& b) {
  return add_likelihoods(std::array{a, b});
}

}  // namespace femtobarn::stats
