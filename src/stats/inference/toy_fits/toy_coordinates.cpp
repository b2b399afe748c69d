#include "stats/inference/toy_fits/toy_coordinates.hpp"

#include <algorithm>

#include "core/error_message.hpp"
#include "graph/expression/blinding.hpp"

namespace femtobarn::stats {
namespace {

double add_blinding_offset(const Parameter& parameter, double value) {
  if (parameter.blind() && !(value >= parameter.lower() && value <= parameter.upper())) {
    throw_error("the value ", value, " is outside the limits of '", parameter.name(),
                "'; toys take a blinded parameter without its offset");
  }
  return value + get_blinding_offset(parameter);
}

void add_blinding_offsets(const std::vector<Parameter>& parameters, Values& values) {
  for (const Parameter& parameter : parameters) {
    if (const auto entry = values.find(parameter.name()); entry != values.end())
      entry->second = add_blinding_offset(parameter, entry->second);
  }
}

}  // namespace

ToyCoordinates::ToyCoordinates(const ToyOptions& options, std::vector<Parameter> fitted_parameters,
                               std::vector<Parameter> generator_parameters)
    : truth(options.truth),
      fixed(options.fixed),
      fit(options.fit),
      options_(options),
      fitted_parameters_(std::move(fitted_parameters)),
      generator_parameters_(std::move(generator_parameters)) {
  for (const Parameter& parameter : fitted_parameters_) {
    const auto match = std::ranges::find(generator_parameters_, parameter.name(), &Parameter::name);
    if (match == generator_parameters_.end()
            ? parameter.blind() && truth.contains(parameter.name())
            : get_blinding_offset(*match) != get_blinding_offset(parameter)) {
      throw_error("parameter '", parameter.name(),
                  "' is not blinded alike in the generator and in the fitted model; use one "
                  "parameter in both");
    }
  }
  add_blinding_offsets(generator_parameters_, truth);
  add_blinding_offsets(fitted_parameters_, fit.start);
  for (auto& [name, value] : fixed) {
    const auto parameter = std::ranges::find(fitted_parameters_, name, &Parameter::name);
    if (parameter == fitted_parameters_.end())
      throw_error("fixed has the name '", name, "', but the model has no such parameter");
    if (!value) continue;
    value = add_blinding_offset(*parameter, *value);
    check_within_limits(*parameter, *value, "the fixed value");
  }
}

void ToyCoordinates::report_truth(const Values& complete_truth, Study& study) const {
  study.truth = complete_truth;
  for (const Parameter& parameter : generator_parameters_) {
    if (!parameter.blind()) continue;
    // A likelihood's fixed value has its offset, so its true value must stay hidden.
    const std::string& name = parameter.name();
    if (options_.truth.contains(name)) {
      study.truth[name] = options_.truth.at(name);
    } else if (complete_truth.at(name) == get_shifted_start(parameter)) {
      study.truth[name] = parameter.start();
    } else {
      study.truth.erase(name);
    }
  }
  for (const Parameter& parameter : fitted_parameters_) {
    const auto column = study.values.find(parameter.name());
    if (!parameter.blind() || column == study.values.end()) continue;
    for (double& value : column->second) value -= get_blinding_offset(parameter);
  }
}

}  // namespace femtobarn::stats
