#include "femtobarn/stats/template_model.hpp"

#include <algorithm>

#include "core/error_message.hpp"
#include "graph/expression/analysis.hpp"
#include "stats/templates/compiled_templates.hpp"

namespace femtobarn::stats {

TemplateModel::TemplateModel(std::vector<TemplateChannel> channels,
                             const TemplateModelOptions& options)
    : compiled_(std::make_shared<const CompiledTemplates>(std::move(channels), options)) {}

const std::vector<TemplateChannel>& TemplateModel::channels() const { return compiled_->channels; }
const std::vector<Parameter>& TemplateModel::parameters() const { return compiled_->parameters; }
const std::vector<ConstraintTerm>& TemplateModel::constraints() const {
  return compiled_->constraints;
}

const Parameter& TemplateModel::get_parameter(std::string_view name) const {
  const auto parameter = std::ranges::find(parameters(), name, &Parameter::name);
  if (parameter == parameters().end()) throw_error("the model has no parameter '", name, "'");
  return *parameter;
}

TemplateDataset TemplateModel::compute_expected_data(const Values& values) const {
  order_values(parameters(), values);  // validates the names and the values
  for (const Parameter& parameter : parameters()) {
    if (!parameter.blind() || !values.contains(parameter.name())) continue;
    throw_error("parameter '", parameter.name(),
                "' is blinded, and the expected data would reveal its true value");
  }
  return compiled_->unflatten(
      compiled_->compute_expectations(compiled_->evaluate_arguments(values)));
}

}  // namespace femtobarn::stats
