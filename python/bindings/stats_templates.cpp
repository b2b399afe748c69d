// Bindings of HistFactory models and of yield tables.

#include <nanobind/stl/tuple.h>

#include <sstream>

#include "stats.hpp"
#include "stats/templates/compiled_templates.hpp"

namespace femtobarn::python {
namespace {

using namespace stats;
using namespace nb::literals;

// A model has up to 100,000 modifiers, which cross the boundary as tuples of their fields. The
// integers are the values of the enumerations.
using ModifierFields =
    std::tuple<int, std::string, std::vector<Expr>, Numbers, Numbers, Numbers, int, int>;
using SampleFields = std::tuple<std::string, Numbers, Numbers, std::vector<ModifierFields>>;
using ChannelFields = std::pair<std::string, std::vector<SampleFields>>;
using ConstraintTermFields = std::tuple<std::string, std::optional<int>, std::optional<double>,
                                        std::optional<double>, std::optional<double>>;

TemplateSample to_template_sample(SampleFields fields) {
  auto& [sample_name, counts, sample_errors, modifiers] = fields;
  TemplateSample sample{std::move(sample_name), std::move(counts), std::move(sample_errors)};
  sample.modifiers.reserve(modifiers.size());
  for (auto& [kind, name, parameters, down, up, errors, interpolation, constraint] : modifiers) {
    sample.modifiers.push_back({static_cast<ModifierKind>(kind), std::move(name),
                                std::move(parameters), std::move(down), std::move(up),
                                std::move(errors), static_cast<Interpolation>(interpolation),
                                static_cast<ConstraintKind>(constraint)});
  }
  return sample;
}

SampleFields to_sample_fields(const TemplateSample& sample) {
  std::vector<ModifierFields> modifiers;
  modifiers.reserve(sample.modifiers.size());
  for (const Modifier& modifier : sample.modifiers) {
    modifiers.emplace_back(static_cast<int>(modifier.kind), modifier.name, modifier.parameters,
                           modifier.down, modifier.up, modifier.errors,
                           static_cast<int>(modifier.interpolation),
                           static_cast<int>(modifier.constraint));
  }
  return {sample.name, sample.counts, sample.errors, std::move(modifiers)};
}

TemplateModel make_template_model(std::vector<ChannelFields> channel_fields,
                                  std::vector<Parameter> parameters,
                                  const std::vector<ConstraintTermFields>& constraints) {
  std::vector<TemplateChannel> channels;
  for (auto& [name, samples] : channel_fields) {
    TemplateChannel& channel = channels.emplace_back(TemplateChannel{name, {}});
    for (SampleFields& sample : samples)
      channel.samples.push_back(to_template_sample(std::move(sample)));
  }
  TemplateModelOptions options{std::move(parameters)};
  for (const auto& [name, kind, auxiliary, sigma, tau] : constraints) {
    options.constraints.push_back({name, std::nullopt, auxiliary, sigma, tau});
    if (kind) options.constraints.back().kind = static_cast<ConstraintKind>(*kind);
  }
  return TemplateModel(std::move(channels), options);
}

std::vector<ChannelFields> list_channel_fields(const TemplateModel& model) {
  std::vector<ChannelFields> channels;
  for (const TemplateChannel& channel : model.channels()) {
    channels.emplace_back(channel.name, std::vector<SampleFields>());
    for (const TemplateSample& sample : channel.samples)
      channels.back().second.push_back(to_sample_fields(sample));
  }
  return channels;
}

std::vector<ConstraintTermFields> list_constraint_fields(const TemplateModel& model) {
  std::vector<ConstraintTermFields> terms;
  for (const ConstraintTerm& term : model.constraints()) {
    terms.emplace_back(term.parameter, static_cast<int>(term.kind.value_or(ConstraintKind::none)),
                       term.auxiliary, term.sigma, term.tau);
  }
  return terms;
}

void bind_template_models(nb::module_& module) {
  nb::class_<TemplateDataset>(module, "TemplateDataset")
      .def(nb::init<std::map<std::string, Numbers>, Values>(), "counts"_a, "auxiliary"_a)
      .def_ro("counts", &TemplateDataset::counts)
      .def_ro("auxiliary", &TemplateDataset::auxiliary);
  nb::class_<TemplateModel>(module, "TemplateModel")
      .def_prop_ro("parameters", &TemplateModel::parameters, nb::rv_policy::copy)
      .def("get_parameter", &TemplateModel::get_parameter, "name"_a, nb::rv_policy::copy)
      .def(
          "validate_data",
          [](const TemplateModel& self, const TemplateDataset& data) {
            static_cast<void>(self.compiled().flatten(data));
          },
          "data"_a)
      .def("list_channels", &list_channel_fields)
      .def("list_constraints", &list_constraint_fields)
      .def("compute_expected_data", &TemplateModel::compute_expected_data, "values"_a,
           ReleaseGil());
  module.def("make_template_model", &make_template_model, "channels"_a, "parameters"_a,
             "constraints"_a, ReleaseGil());
  module.def(
      "make_template_model_likelihood",
      [](const TemplateModel& model, const TemplateDataset& data,
         const LikelihoodOptions& options) { return Likelihood(model, data, options); },
      "model"_a, "data"_a, "options"_a, ReleaseGil());
}

void bind_yields(nb::module_& module) {
  nb::class_<ChannelYields>(module, "ChannelYields")
      .def_ro("name", &ChannelYields::name)
      .def_ro("samples", &ChannelYields::samples)
      .def_ro("yields", &ChannelYields::yields)
      .def_ro("errors", &ChannelYields::errors)
      .def_ro("sample_totals", &ChannelYields::sample_totals)
      .def_ro("sample_total_errors", &ChannelYields::sample_total_errors)
      .def_ro("bin_totals", &ChannelYields::bin_totals)
      .def_ro("bin_total_errors", &ChannelYields::bin_total_errors)
      .def_ro("total", &ChannelYields::total)
      .def_ro("total_error", &ChannelYields::total_error)
      .def_ro("observed", &ChannelYields::observed)
      .def_ro("is_blinded", &ChannelYields::is_blinded);
  nb::class_<YieldTable>(module, "YieldTable")
      .def_ro("valid", &YieldTable::valid)
      .def_ro("problem", &YieldTable::problem)
      .def_ro("is_prefit", &YieldTable::is_prefit)
      .def_ro("channels", &YieldTable::channels)
      .def_ro("sample_totals", &YieldTable::sample_totals)
      .def_ro("sample_total_errors", &YieldTable::sample_total_errors)
      .def_ro("total", &YieldTable::total)
      .def_ro("total_error", &YieldTable::total_error)
      .def("format_table", [](const YieldTable& self) {
        std::ostringstream out;
        out << self;
        return out.str();
      });
  module.def("compute_yields", &compute_yields, "result"_a, "prefit"_a, "part_names"_a,
             ReleaseGil());
}

const Registration stats_templates_registration("stats", [](nb::module_& module) {
  bind_template_models(module);
  bind_yields(module);
});

}  // namespace
}  // namespace femtobarn::python
