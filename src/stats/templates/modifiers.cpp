// The constructors of modifiers. TemplateModel validates them, since it can name their samples.

#include <utility>

#include "femtobarn/stats/template_model.hpp"

namespace femtobarn::stats {
namespace {

Modifier make_scalar_modifier(ModifierKind kind, const ParameterOrName& parameter) {
  Modifier modifier{.kind = kind, .constraint = ConstraintKind::gaussian};
  if (const auto* const given = std::get_if<Parameter>(&parameter)) {
    modifier.parameters = {*given};
  } else {
    modifier.name = std::get<std::string>(parameter);
  }
  return modifier;
}

Modifier make_bin_modifier(ModifierKind kind, std::string name, std::vector<double> errors,
                           ConstraintKind constraint, const std::vector<Parameter>& parameters) {
  return {.kind = kind,
          .name = std::move(name),
          .parameters = {parameters.begin(), parameters.end()},
          .errors = std::move(errors),
          .constraint = constraint};
}

}  // namespace

NormFactor::NormFactor(const Expr& factor)
    : Modifier{.kind = ModifierKind::normfactor, .parameters = {factor}} {}

NormFactor::NormFactor(std::string name)
    : Modifier{.kind = ModifierKind::normfactor, .name = std::move(name)} {}

Lumi::Lumi(const ParameterOrName& parameter, double sigma)
    : Modifier(make_scalar_modifier(ModifierKind::lumi, parameter)) {
  errors = {sigma};
}

NormSys::NormSys(const ParameterOrName& parameter, double down, double up,
                 Interpolation interpolation)
    : Modifier(make_scalar_modifier(ModifierKind::normsys, parameter)) {
  this->down = {down};
  this->up = {up};
  this->interpolation = interpolation;
}

HistoSys::HistoSys(const ParameterOrName& parameter, std::vector<double> down,
                   std::vector<double> up, Interpolation interpolation)
    : Modifier(make_scalar_modifier(ModifierKind::histosys, parameter)) {
  this->down = std::move(down);
  this->up = std::move(up);
  this->interpolation = interpolation;
}

StatError::StatError(std::string name, std::vector<double> errors, ConstraintKind constraint,
                     const std::vector<Parameter>& parameters)
    : Modifier(make_bin_modifier(ModifierKind::staterror, std::move(name), std::move(errors),
                                 constraint, parameters)) {}

ShapeSys::ShapeSys(std::string name, std::vector<double> errors, ConstraintKind constraint,
                   const std::vector<Parameter>& parameters)
    : Modifier(make_bin_modifier(ModifierKind::shapesys, std::move(name), std::move(errors),
                                 constraint, parameters)) {}

ShapeFactor::ShapeFactor(std::string name, std::vector<Expr> parameters)
    : Modifier{.kind = ModifierKind::shapefactor,
               .name = std::move(name),
               .parameters = std::move(parameters)} {}

}  // namespace femtobarn::stats
