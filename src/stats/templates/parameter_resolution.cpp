#include "stats/templates/parameter_resolution.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <unordered_map>

#include "core/error_message.hpp"
#include "graph/expression/analysis.hpp"
#include "stats/templates/modifier_traits.hpp"

namespace femtobarn::stats {
namespace {

/// What the modifiers and the options say about one parameter.
struct ParameterUse {
  std::string name;
  ModifierLocation location;  ///< of the first modifier that constrains it, or else that uses it
  double count_sum = 0;       ///< over the samples that share a bin's factor
  double variance_sum = 0;
  bool lacks_errors = false;
  bool has_effect = false;  ///< false for the factor of a shapefactor's empty bins
  std::optional<Parameter> parameter{};
};

/// The first use of a name by a modifier without parameters, and the numbering of its bins.
struct NameUse {
  ModifierKind kind;
  const TemplateChannel* channel;
  std::size_t first_index;
};

bool is_constrained(const Modifier& modifier) {
  return modifier.constraint != ConstraintKind::none;
}

/// Whether modifiers of two kinds can share a parameter's defaults and its constraint term.
bool are_kinds_compatible(ModifierKind a, ModifierKind b) {
  return a == b || (is_interpolated(a) && is_interpolated(b));
}

/// Whether the count of a sample's bin is 0 for all values of the parameters.
bool is_bin_empty(const TemplateSample& sample, std::size_t bin) {
  return sample.counts[bin] == 0 &&
         std::ranges::none_of(sample.modifiers, [&](const Modifier& modifier) {
           return modifier.kind == ModifierKind::histosys &&
                  (modifier.down[bin] != 0 || modifier.up[bin] != 0);
         });
}

Parameter make_default_parameter(const ParameterUse& use) {
  const std::string& name = use.name;
  const Modifier& modifier = *use.location.modifier;
  if (is_interpolated(modifier.kind)) return {name, 0, -5, 5};
  if (is_free_factor(modifier.kind)) return {name, 1, 0, 10, !use.has_effect};
  if (modifier.kind != ModifierKind::lumi) return {name, 1, 1e-10, 10};
  const double reach = 5 * modifier.errors[0];
  return {name, 1, std::max(0.0, 1 - reach), 1 + reach};
}

void validate_constraint_override(const ConstraintTerm& term) {
  const auto require = [&](bool is_valid, const char* field, std::optional<double> value,
                           const char* condition) {
    if (value && !(is_valid && std::isfinite(*value))) {
      throw_error("the constraint term of '", term.parameter, "' has ", field, " = ", *value,
                  "; it must be ", condition);
    }
  };
  require(true, "auxiliary", term.auxiliary, "finite");
  require(term.sigma > 0, "sigma", term.sigma, "positive and finite");
  require(term.tau > 0, "tau", term.tau, "positive and finite");
}

/// Fills the omitted fields of a term that has a kind and a width. `centre` is the default
/// auxiliary measurement of a Gaussian term.
ConstraintTerm complete_constraint(ConstraintTerm term, std::optional<double> centre) {
  const std::string description = "the constraint term of '" + term.parameter + "'";
  if (!term.sigma && !term.tau) throw_error(description, " has no width; give sigma or tau");
  if (term.kind == ConstraintKind::gaussian) {
    if (term.tau) throw_error(description, " is Gaussian but has tau; give sigma instead");
    if (!term.auxiliary) term.auxiliary = centre;
    if (!term.auxiliary) throw_error(description, " has no auxiliary measurement; give one");
    return term;
  }
  if (!term.tau) term.tau = 1 / (*term.sigma * *term.sigma);
  term.sigma = 1 / std::sqrt(*term.tau);
  if (!term.auxiliary) term.auxiliary = term.tau;
  if (!(*term.auxiliary >= 0 && std::isfinite(*term.tau))) {
    throw_error(description, " has auxiliary = ", *term.auxiliary, " and tau = ", *term.tau,
                "; both must be finite and not negative");
  }
  return term;
}

class ParameterResolver {
 public:
  ParameterResolver(std::vector<TemplateChannel>& channels, const TemplateModelOptions& options)
      : channels_(channels), options_(options) {
    for (const ConstraintTerm& term : options.constraints) {
      validate_constraint_override(term);
      if (!overrides_.emplace(term.parameter, &term).second)
        throw_error("constraints has two terms for '", term.parameter, "'; give only one");
    }
  }

  std::vector<ConstraintTerm> resolve() {
    std::vector<Expr> given(options_.parameters.begin(), options_.parameters.end());
    for_each_modifier([&](const ModifierLocation& location, const Modifier& modifier) {
      given.insert(given.end(), modifier.parameters.begin(), modifier.parameters.end());
      record_modifier(location);
    });
    std::vector<Parameter> given_parameters;
    collect_variables(given, given_parameters);
    for (const Parameter& parameter : given_parameters) {
      if (const auto use = uses_by_name_.find(parameter.name()); use != uses_by_name_.end())
        use->second->parameter = parameter;
    }

    std::vector<ConstraintTerm> terms;
    for (ParameterUse& use : uses_) {
      if (!use.parameter) use.parameter = make_default_parameter(use);
      if (std::optional<ConstraintTerm> term = make_constraint(use))
        terms.push_back(std::move(*term));
    }
    for (const ConstraintTerm& term : options_.constraints) {
      if (uses_by_name_.contains(term.parameter)) continue;
      if (std::ranges::count(given_parameters, term.parameter, &Parameter::name) == 0)
        throw_error("constraints has a term for '", term.parameter, "', which no modifier uses");
      if (term.kind != ConstraintKind::none)
        terms.push_back(complete_constraint(set_default_kind(term), std::nullopt));
    }
    assign_parameters();
    return terms;
  }

 private:
  template <class Visit>
  void for_each_modifier(const Visit& visit) {
    for (TemplateChannel& channel : channels_) {
      for (TemplateSample& sample : channel.samples) {
        for (Modifier& modifier : sample.modifiers)
          visit(ModifierLocation{&channel, &sample, &modifier}, modifier);
      }
    }
  }

  static ConstraintTerm set_default_kind(ConstraintTerm term) {
    if (!term.kind) term.kind = term.tau ? ConstraintKind::poisson : ConstraintKind::gaussian;
    return term;
  }

  /// Returns the index in the name of the first parameter of a modifier that has only a name.
  std::size_t record_name(const ModifierLocation& location) {
    const Modifier& modifier = *location.modifier;
    const auto [entry, is_new] =
        name_uses_.try_emplace(modifier.name, NameUse{modifier.kind, location.channel, 0});
    NameUse& use = entry->second;
    if (!are_kinds_compatible(use.kind, modifier.kind)) {
      throw_error(location, "a ", get_kind_name(use.kind),
                  " has the same name, and cannot share its parameters; rename one");
    }
    if (modifier.kind == ModifierKind::shapesys && !is_new)
      throw_error(location, "another shapesys has the same name; give each its own name");
    if (modifier.kind == ModifierKind::staterror && use.channel != location.channel) {
      use.first_index += use.channel->samples[0].counts.size();
      use.channel = location.channel;
    }
    return use.first_index;
  }

  /// Appends an entry to `modifier_uses_` for each of the modifier's parameters.
  void record_modifier(const ModifierLocation& location) {
    const Modifier& modifier = *location.modifier;
    if (!modifier.parameters.empty()) {
      for (std::size_t b = 0; const Expr& expression : modifier.parameters) {
        const bool is_parameter = expression.kind() == ExprKind::parameter;
        modifier_uses_.push_back(
            is_parameter ? &record_use(Parameter(expression).name(), location, b) : nullptr);
        ++b;
      }
      return;
    }
    const std::size_t first_index = record_name(location);
    if (!has_bin_parameters(modifier.kind))
      return modifier_uses_.push_back(&record_use(modifier.name, location, 0));
    for (std::size_t b = 0; b < location.sample->counts.size(); ++b) {
      const std::string name = modifier.name + "[" + std::to_string(first_index + b) + "]";
      modifier_uses_.push_back(&record_use(name, location, b));
    }
  }

  ParameterUse& record_use(const std::string& name, const ModifierLocation& location,
                           std::size_t bin) {
    const Modifier& modifier = *location.modifier;
    ParameterUse*& use = uses_by_name_[name];
    const bool is_new = use == nullptr;
    if (is_new) use = &uses_.emplace_back(ParameterUse{name, location});
    use->has_effect |=
        modifier.kind != ModifierKind::shapefactor || !is_bin_empty(*location.sample, bin);
    if (!is_constrained(modifier)) return *use;
    if (!is_constrained(*use->location.modifier)) {
      use->location = location;
    } else if (!is_new) {
      validate_shared_constraint(*use, location);
    }
    if (has_bin_parameters(modifier.kind)) {
      const double error = modifier.errors.empty() ? 0 : modifier.errors[bin];
      use->lacks_errors |= modifier.errors.empty();
      use->count_sum += location.sample->counts[bin];
      use->variance_sum += error * error;
    }
    return *use;
  }

  /// Throws if a second modifier implies another term, unless the options give the whole term.
  void validate_shared_constraint(const ParameterUse& use, const ModifierLocation& location) const {
    const Modifier& first = *use.location.modifier;
    const Modifier& second = *location.modifier;
    if (are_kinds_compatible(first.kind, second.kind) && first.constraint == second.constraint &&
        first.kind != ModifierKind::shapesys &&
        (first.kind != ModifierKind::lumi || first.errors == second.errors))
      return;
    const ConstraintTerm term = get_override(use.name);
    if (term.kind == ConstraintKind::none || (term.kind && (term.sigma || term.tau))) return;
    throw_error(location, "parameter '", use.name, "' has another constraint term from the ",
                get_kind_name(first.kind), " of sample '", use.location.sample->name,
                "'; use two parameters, or give its kind and width in constraints");
  }

  [[nodiscard]] ConstraintTerm get_override(const std::string& name) const {
    const auto entry = overrides_.find(name);
    return entry == overrides_.end() ? ConstraintTerm{name} : *entry->second;
  }

  /// The relative width of a bin's factor. Without a positive one, the parameter is fixed at 1.
  static double compute_bin_width(ParameterUse& use) {
    if (use.lacks_errors)
      throw_error(use.location, "a sample that has it has no errors; give one for each bin");
    const double width = std::sqrt(use.variance_sum) / use.count_sum;
    if (use.count_sum > 0 && width > 0) return width;
    if (const Parameter& given = use.parameter.value(); !given.fixed()) {
      use.parameter =
          Parameter(use.name, 1, std::min(given.lower(), 1.0), std::max(given.upper(), 1.0), true);
    }
    return 1;
  }

  std::optional<ConstraintTerm> make_constraint(ParameterUse& use) const {
    const Modifier& modifier = *use.location.modifier;
    ConstraintTerm term = get_override(use.name);
    if (term.kind == ConstraintKind::none) return std::nullopt;
    if (!is_constrained(modifier)) {
      if (!overrides_.contains(use.name)) return std::nullopt;
      return complete_constraint(set_default_kind(term), std::nullopt);
    }
    if (!term.kind) term.kind = modifier.constraint;
    if (!term.sigma && !term.tau) {
      if (has_bin_parameters(modifier.kind)) {
        term.sigma = compute_bin_width(use);
      } else {
        term.sigma = modifier.kind == ModifierKind::lumi ? modifier.errors[0] : 1;
      }
    }
    return complete_constraint(term, is_interpolated(modifier.kind) ? 0 : 1);
  }

  void assign_parameters() {
    auto use = modifier_uses_.begin();
    for_each_modifier([&](const ModifierLocation& location, Modifier& modifier) {
      const std::size_t count =
          has_bin_parameters(modifier.kind) ? location.sample->counts.size() : 1;
      modifier.parameters.reserve(count);
      for (std::size_t k = 0; k < count; ++k, ++use) {
        if (k == modifier.parameters.size()) {
          modifier.parameters.push_back(*(*use)->parameter);
        } else if (*use != nullptr) {
          modifier.parameters[k] = *(*use)->parameter;
        }
      }
    });
  }

  std::vector<TemplateChannel>& channels_;
  const TemplateModelOptions& options_;
  std::unordered_map<std::string, const ConstraintTerm*> overrides_;
  std::unordered_map<std::string, NameUse> name_uses_;
  std::deque<ParameterUse> uses_;  // in order of first use
  std::unordered_map<std::string, ParameterUse*> uses_by_name_;
  /// For each parameter of each modifier, in order; null for other expressions.
  std::vector<ParameterUse*> modifier_uses_;
};

}  // namespace

std::vector<ConstraintTerm> resolve_parameters(std::vector<TemplateChannel>& channels,
                                               const TemplateModelOptions& options) {
  return ParameterResolver(channels, options).resolve();
}

}  // namespace femtobarn::stats
