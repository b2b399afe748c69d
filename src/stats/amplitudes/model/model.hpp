#pragma once

// The representation that all amplitude models share, whatever their spins and their number of
// particles. Norms, fit fractions, sampling, plots and mixing use nothing else.
//
// The density in the observables is proportional to
//   is_accepted * measure * efficiency * sum over h of |sum over a of coefficient_a
//   component_ah|^2.

#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "femtobarn/amplitudes/coefficients.hpp"
#include "femtobarn/amplitudes/dalitz_plot.hpp"
#include "stats/pdf/kinds.hpp"

namespace femtobarn::amplitudes {

class Integrator;
class PhaseSpaceSampler;

/// The region and the measure on which a model is normalised.
struct PhaseSpace {
  double parent_mass = 0;      ///< in GeV
  std::vector<double> masses;  ///< of the particles 1, 2, ..., in GeV
  std::vector<Observable> observables;
  Expr is_inside = 1.0;  ///< 1 within the kinematic boundary, and 0 outside.
  Expr measure = 1.0;    ///< The density of phase space in `observables`.
  /// Returns the squared mass of the particles with the given numbers, in GeV^2.
  std::function<Expr(std::span<const int>)> get_squared_mass;
  std::optional<DalitzPlot> plot{};  ///< Set for three bodies.
  /// Supplies the integration points and the proposals of generation if there is no `plot`.
  std::shared_ptr<const PhaseSpaceSampler> sampler{};
};

/// One term of the amplitude. A line shape that is linear in its parameters, such as a K-matrix or
/// a spline, has several consecutive terms of one `name`. They are summed in everything that users
/// see.
struct BasisWave {
  std::string name;
  std::string group;        ///< The default group of fit fractions. If empty, it becomes `name`.
  ComplexExpr coefficient;  ///< Includes the scale of the convention. Has none of the observables.
  std::vector<ComplexExpr> components;  ///< One for each incoherent term of the intensity.
};

/// A window in which the efficiency is 0. Its ends belong to the accepted region.
struct MassVeto {
  std::vector<int> particles;  ///< Ascending, and numbered from 1.
  Interval masses;             ///< in GeV
};

/// The efficiency and the vetoes.
struct Acceptance {
  /// A formula of the phase space's observables and of parameters. In the Model of a shape it may
  /// also have conditions, but not in one that is passed to make_integrator().
  Expr efficiency = 1.0;
  std::optional<DalitzMap> map{};  ///< The grid of `efficiency`, if it is a map.
  std::optional<Record> sample{};  ///< A Sample. Then `efficiency` is 1.
  std::vector<MassVeto> vetoes{};
};

/// The line shape of a wave, for Argand diagrams.
struct WaveLine {
  std::string name;
  Interval mass_range;  ///< in GeV
  /// Returns the wave's coefficient times R(s), without the spin and barrier factors and without
  /// the scale of the convention.
  std::function<ComplexExpr(const Expr& s)> make_value;
};

/// One term of an efficiency that has conditions: the efficiency of `model`, which has only the
/// observables of phase space, times `factor`, which has none of them.
struct EfficiencyTerm {
  Expr factor;
  std::shared_ptr<const Model> model;
};

struct Model {
  PhaseSpace phase_space;
  Acceptance acceptance{};
  std::vector<BasisWave> waves{};
  std::vector<WaveLine> lines{};  ///< Only for the waves that depend on the mass of one pair.
  /// Set by complete_model(). If the efficiency has conditions, it integrates with efficiency 1.
  std::shared_ptr<const Integrator> integrator{};
  /// Set by complete_model() if the efficiency has conditions. The terms add up to the efficiency.
  std::vector<EfficiencyTerm> efficiency_terms{};

  [[nodiscard]] std::size_t component_count() const { return waves.front().components.size(); }
};

/// Returns the phase space of a three-body decay.
PhaseSpace make_phase_space(const DalitzPlot& plot);

/// Reads the arguments "efficiency" and "vetoes" of `node`, either of which may be absent. On a
/// Dalitz plot with identical particles, each veto also applies to the exchanged pairs.
Acceptance read_acceptance(const ShapeNode& node, const PhaseSpace& phase_space);

/// Returns an expression that is 1 inside the boundary and outside all `vetoes`, and 0 elsewhere.
Expr make_selection(const PhaseSpace& phase_space, std::span<const MassVeto> vetoes);

/// Returns an observable of `expr` that is not one of `phase_space`, if there is any.
std::optional<Observable> find_condition(const Expr& expr, const PhaseSpace& phase_space);

/// Validates the waves, merges their equal subexpressions, and sets `integrator`. Builders of waves
/// therefore need no caches: expressions of the same structure become one node.
Model complete_model(Model model);

/// Throws if the free parameters can rotate all coefficients by a common phase. The message names
/// the first wave.
void check_reference_coefficient(const std::string& kind, std::span<const BasisWave> waves);

/// Returns the coefficient of each of the model's waves.
std::vector<ComplexExpr> list_coefficients(const Model& model);

/// Returns the sum of coefficients[a] * waves[a].components[h], for each component h.
std::vector<ComplexExpr> sum_components(std::span<const BasisWave> waves,
                                        std::span<const ComplexExpr> coefficients);

/// Returns the squared amplitude, summed over the components, without the acceptance and the
/// measure.
Expr make_intensity(const Model& model);

/// Returns the density of `model`, which is not normalised.
Density build_model_density(const Model& model);

/// Returns `value` times the measure where the model accepts events, and 0 elsewhere.
Expr restrict_to_acceptance(const Model& model, const Expr& value);

/// Returns a kind of shape whose nodes hold a Model. `build_model` reads the node's arguments, may
/// call apply_argument_checks(), and returns the result of complete_model().
KindDefinition define_model_kind(ShapeKind kind, Model (*build_model)(ShapeNode&));

/// The declarations of the arguments that read_acceptance() reads.
inline constexpr ArgumentSpec efficiency_spec{
    .name = "efficiency", .role = ArgumentRole::other, .is_optional = true};
inline constexpr ArgumentSpec vetoes_spec{.name = "vetoes",
                                          .role = ArgumentRole::other,
                                          .type = ArgumentType::record_list,
                                          .is_optional = true};

/// Returns the distinct shapes in the tree of `shape` that hold a Model, in pre-order. Those of a
/// Mixing or a ChargePair are its children.
std::vector<Shape> list_model_shapes(const Shape& shape);

/// Returns the Model of the only shape that list_model_shapes() finds. Throws if there is none or
/// more than one. `caller` opens the message.
const Model& get_model(const Shape& shape, std::string_view caller);

}  // namespace femtobarn::amplitudes
