#pragma once

#include <span>

#include "femtobarn/stats/template_model.hpp"
#include "stats/templates/tables.hpp"

namespace femtobarn::stats {

/// The implementation of a TemplateModel. See tables.hpp for arguments and observations.
struct CompiledTemplates {
  CompiledTemplates(std::vector<TemplateChannel> channels, const TemplateModelOptions& options);

  /// Returns the observations of `data`. Throws unless it suits the model.
  [[nodiscard]] std::vector<double> flatten(const TemplateDataset& data) const;
  [[nodiscard]] TemplateDataset unflatten(std::span<const double> observations) const;

  /// The true value of each argument, for `values` in the fit coordinates. Omitted parameters take
  /// their initial values, and names that the model lacks are ignored.
  [[nodiscard]] std::vector<double> evaluate_arguments(const Values& values) const;

  /// The expectation of each observation.
  [[nodiscard]] std::vector<double> compute_expectations(
      std::span<const double> argument_values) const;

  /// The part of the NLL that evaluate_templates omits.
  [[nodiscard]] double compute_constant(std::span<const double> observations) const;

  std::vector<TemplateChannel> channels;
  std::vector<ConstraintTerm> constraints;  ///< in the order of the auxiliary observations
  std::vector<Parameter> parameters;
  std::vector<Expr> arguments;  ///< distinct and not constant
  /// Whether `arguments` are the `parameters`, in the same order, and none is blinded.
  bool has_only_parameter_arguments = true;
  std::vector<int> kinks;  ///< the ascending indices of the arguments that have a kink at 0
  TemplateTableStorage storage;
};

}  // namespace femtobarn::stats
