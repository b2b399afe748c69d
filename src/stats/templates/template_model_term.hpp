#pragma once

// The likelihood term of a TemplateModel, which is a direct term.

#include "stats/likelihood/term.hpp"
#include "stats/templates/compiled_templates.hpp"

namespace femtobarn::stats {

class TemplateModelData final : public TermData {
 public:
  /// `constraint_rows` are those of the model, in which the omitted ones have no width.
  TemplateModelData(TemplateModel model, std::vector<double> observations,
                    std::vector<ConstraintRow> constraint_rows);

  /// The model's tables with `constraint_rows`. They are valid as long as this object.
  [[nodiscard]] TemplateTables get_tables() const;

  [[nodiscard]] std::shared_ptr<TemplateModelData> replace_observations(
      std::vector<double> new_observations) const {
    return std::make_shared<TemplateModelData>(model, std::move(new_observations), constraint_rows);
  }

  [[nodiscard]] std::vector<double> estimate_row_counts() const override { return {}; }
  std::vector<Sample> load_samples(std::span<const int> /*gpus*/) override { return {}; }
  [[nodiscard]] std::vector<ChannelData> copy_channel_data() const override;
  [[nodiscard]] std::unique_ptr<DirectEvaluator> make_direct_evaluator(
      InstructionSet instruction_set) const override;
  [[nodiscard]] std::vector<NuisanceParameter> list_nuisance_parameters() const override;
  [[nodiscard]] std::shared_ptr<TermData> omit_constraints(
      const std::set<std::string>& names) const override;

  const TemplateModel model;
  const std::vector<double> observations;
  const std::vector<ConstraintRow> constraint_rows;
};

LikelihoodTerm make_template_model_term(const TemplateModel& model, const TemplateDataset& data);

}  // namespace femtobarn::stats
