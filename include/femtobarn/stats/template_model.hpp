#pragma once

/// @file
/// HistFactory models: channels of simulated histograms whose contents depend on parameters.
///
/// In a bin, a sample gives the product of its factors times the sum of its nominal count and its
/// shifts. The likelihood is the product of a Poisson term for each bin and of one constraint term
/// for each constrained parameter. It includes all normalisation constants.

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "femtobarn/stats/fit.hpp"

namespace femtobarn::stats {

struct CompiledTemplates;

/// How a variation is interpolated between its values at -1, 0 and 1. The names are pyhf's.
enum class Interpolation : std::uint8_t {
  code0,   ///< A piecewise linear shift, with a kink at 0. ROOT's code 0.
  code1,   ///< A piecewise exponential factor, with a kink at 0. ROOT's code 1.
  code2,   ///< A quadratic shift, continued along its tangents beyond +-1. ROOT's code 2.
  code4,   ///< A factor: a polynomial of degree 6 within +-1, and code1 beyond. ROOT's code 5.
  code4p,  ///< A shift: a polynomial of degree 6 within +-1, and code0 beyond. ROOT's code 4.
  code6,   ///< The factor 1 + shift / nominal, with the shift of code4p. ROOT's code 6.
};

/// The distribution of the auxiliary measurement of a parameter.
enum class ConstraintKind : std::uint8_t {
  none,      ///< The parameter is unconstrained.
  gaussian,  ///< Normal(auxiliary | parameter, sigma)
  poisson,   ///< Poisson(auxiliary | parameter * tau)
};

/// The kinds of modifiers, by their HistFactory names.
enum class ModifierKind : std::uint8_t {
  normfactor,   ///< See NormFactor.
  lumi,         ///< See Lumi.
  normsys,      ///< See NormSys.
  histosys,     ///< See HistoSys.
  staterror,    ///< See StatError.
  shapesys,     ///< See ShapeSys.
  shapefactor,  ///< See ShapeFactor.
};

/// A parameter, or the name of one. A name stands for the model's parameter of that name, which is
/// created with pyhf's initial value and limits unless it is given elsewhere in the model.
using ParameterOrName = std::variant<std::string, Parameter>;

/// A dependence of a sample on parameters. Construct it as one of the derived types.
struct Modifier {
  ModifierKind kind = ModifierKind::normfactor;  ///< the derived type
  /// The name of the parameter. The parameters of bins are named `name[0]`, `name[1]` and so on.
  std::string name{};
  /// One expression, or one for each bin. If empty, the model finds or creates them by `name`.
  std::vector<Expr> parameters{};
  std::vector<double> down{};    ///< at -1: the factor of a NormSys, or the counts of a HistoSys
  std::vector<double> up{};      ///< the same at +1
  std::vector<double> errors{};  ///< of each bin's count, or the relative error of a Lumi
  Interpolation interpolation = Interpolation::code4;  ///< of a NormSys or a HistoSys
  ConstraintKind constraint = ConstraintKind::none;    ///< of each of its parameters
};

/// An unconstrained factor on all bins of a sample.
struct NormFactor : Modifier {
  /// @param factor a number, a parameter or any expression of parameters
  explicit NormFactor(const Expr& factor);
  /// @param name the name of a parameter, which by default starts at 1 within [0, 10]
  explicit NormFactor(std::string name);
};

/// A factor on all bins of a sample, with a Gaussian constraint around 1.
struct Lumi : Modifier {
  /// @param parameter the luminosity relative to its nominal value; by default within 5 `sigma` of
  /// 1
  /// @param sigma its relative uncertainty
  Lumi(const ParameterOrName& parameter, double sigma);
};

/// An uncertainty of a sample's normalisation. Its parameter has a standard normal constraint. The
/// NormSys of a sample whose interpolation is a shift form one factor: 1 plus their shifts.
struct NormSys : Modifier {
  /// @param parameter in standard deviations; by default it starts at 0 within [-5, 5]
  /// @param down the factor at -1, which must be positive for code1 and code4
  /// @param up the factor at +1, likewise
  /// @param interpolation the factor at other values
  NormSys(const ParameterOrName& parameter, double down, double up,
          Interpolation interpolation = Interpolation::code4);
};

/// An uncertainty of a sample's shape. Its parameter has a standard normal constraint.
struct HistoSys : Modifier {
  /// @param parameter in standard deviations; by default it starts at 0 within [-5, 5]
  /// @param down the count of each bin at -1, in events
  /// @param up the count of each bin at +1, in events
  /// @param interpolation the counts at other values
  HistoSys(const ParameterOrName& parameter, std::vector<double> down, std::vector<double> up,
           Interpolation interpolation = Interpolation::code4p);
};

/// The statistical uncertainty of simulated samples: a factor for each bin, which the samples that
/// have a StatError of the same name share. Its relative width is the error of their sum. A factor
/// whose sum or error is not positive is fixed at 1.
struct StatError : Modifier {
  /// @param name by default "staterror_" and the channel's name. If several channels use a name,
  /// their bins are numbered consecutively.
  /// @param errors the error of each bin, in events; by default TemplateSample::errors
  /// @param constraint Gaussian, or Poisson with tau = 1 / width^2
  /// @param parameters one for each bin; by default they start at 1 within [1e-10, 10]
  explicit StatError(std::string name = {}, std::vector<double> errors = {},
                     ConstraintKind constraint = ConstraintKind::gaussian,
                     const std::vector<Parameter>& parameters = {});
};

/// An uncertainty of one sample that is independent in each bin: a factor for each bin. A factor
/// whose nominal count or error is not positive is fixed at 1.
struct ShapeSys : Modifier {
  /// @param name the name of the set of parameters
  /// @param errors the error of each bin, in events
  /// @param constraint Poisson with tau = (count / error)^2, or Gaussian
  /// @param parameters one for each bin; by default they start at 1 within [1e-10, 10]
  ShapeSys(std::string name, std::vector<double> errors,
           ConstraintKind constraint = ConstraintKind::poisson,
           const std::vector<Parameter>& parameters = {});
};

/// An unconstrained factor for each bin. Samples share it by name, also across channels.
struct ShapeFactor : Modifier {
  /// @param name the name of the set of parameters
  /// @param parameters an expression for each bin; by default parameters at 1 within [0, 10]
  explicit ShapeFactor(std::string name, std::vector<Expr> parameters = {});
};

/// The contribution of one process to a channel. Its name in Python is `Sample`.
struct TemplateSample {
  std::string name;            ///< unique in its channel
  std::vector<double> counts;  ///< the nominal count of each bin, in events; may be negative
  /// The statistical error of each count, in events. If given, the sample has the default StatError
  /// unless `modifiers` has one.
  std::vector<double> errors{};
  std::vector<Modifier> modifiers{};  ///< a parameter may occur in several of them
};

/// A region of the analysis, whose samples have the same bins.
struct TemplateChannel {
  std::string name;                     ///< unique in its model
  std::vector<TemplateSample> samples;  ///< at least one
};

/// The constraint term of one parameter of a TemplateModel. In TemplateModelOptions, an omitted
/// field keeps the value that the modifiers imply.
struct ConstraintTerm {
  std::string parameter;                 ///< the parameter's name
  std::optional<ConstraintKind> kind{};  ///< ConstraintKind::none removes the term
  /// The default auxiliary measurement: in the parameter's unit if Gaussian, or else a count.
  std::optional<double> auxiliary{};
  std::optional<double> sigma{};  ///< the width, in the parameter's unit; 1 / sqrt(tau) if Poisson
  std::optional<double> tau{};    ///< of a Poisson term: the expected count at a parameter of 1
};

/// The options of a TemplateModel.
struct TemplateModelOptions {
  /// Parameters to use for the names in modifiers, instead of those with pyhf's defaults.
  std::vector<Parameter> parameters{};
  /// Terms that change, add to or remove those that the modifiers imply.
  std::vector<ConstraintTerm> constraints{};
};

/// The data of a TemplateModel.
struct TemplateDataset {
  /// The count of each bin, by channel. Counts need not be whole numbers.
  std::map<std::string, std::vector<double>> counts;
  /// The auxiliary measurements by parameter name. Omitted ones are ConstraintTerm::auxiliary.
  Values auxiliary{};
};

/// An immutable HistFactory model, which owns its constraint terms. Copies share their tables.
class TemplateModel {
 public:
  /// @param channels the channels, with their samples
  /// @param options parameters and constraint terms that replace the defaults
  /// @throws ArgumentError for an invalid model, naming the channel, sample and modifier
  explicit TemplateModel(std::vector<TemplateChannel> channels,
                         const TemplateModelOptions& options = {});

  /// @return the channels. Every modifier has its name and parameters, and every StatError, also an
  /// implied one, is listed with its errors.
  [[nodiscard]] const std::vector<TemplateChannel>& channels() const;
  /// @return all parameters, including the fixed ones
  [[nodiscard]] const std::vector<Parameter>& parameters() const;
  /// @return the term of each constrained parameter. Only `tau` of a Gaussian term is omitted.
  [[nodiscard]] const std::vector<ConstraintTerm>& constraints() const;

  /// Looks up a parameter, for instance to use it in another model.
  /// @param name the parameter's name
  /// @return the parameter
  /// @throws ArgumentError if the model has no parameter of that name
  [[nodiscard]] const Parameter& get_parameter(std::string_view name) const;

  /// Computes the expected counts and auxiliary measurements, which are the Asimov data.
  /// @param values parameter values by name. Omitted parameters take their initial values.
  /// @return the expectation of each bin and of each auxiliary measurement
  /// @throws ArgumentError if `values` has an unknown name, or that of a blinded parameter
  [[nodiscard]] TemplateDataset compute_expected_data(const Values& values = {}) const;

  /// @return the implementation, for use inside the library
  [[nodiscard]] const CompiledTemplates& compiled() const { return *compiled_; }

 private:
  std::shared_ptr<const CompiledTemplates> compiled_;
};

/// Fits a HistFactory model, with the default FitOptions.
/// @param model the channels and their samples
/// @param data the counts of each channel, and the auxiliary measurements
/// @param options the device and further constraints
/// @return the result; check Result::valid
inline Result fit(const TemplateModel& model, const TemplateDataset& data,
                  const LikelihoodOptions& options = {}) {
  return fit(Likelihood(model, data, options));
}

}  // namespace femtobarn::stats
