#include "femtobarn/amplitudes/isobar.hpp"

#include <algorithm>
#include <set>

#include "core/error_message.hpp"
#include "graph/expression/blinding.hpp"
#include "stats/amplitudes/integrals/integrator.hpp"
#include "stats/amplitudes/isobar/wave.hpp"
#include "stats/amplitudes/model/fields.hpp"
#include "stats/amplitudes/model/kinds.hpp"
#include "stats/amplitudes/model/kinematics.hpp"

namespace femtobarn::amplitudes {
namespace {

WaveDefaults read_wave_defaults(const ShapeNode& node) {
  const auto& convention = get_argument<std::string>(node, "convention");
  check_choice("Isobar: `convention`", convention, {"goofit", "laura"});
  const bool follows_laura = convention == "laura";
  const auto* spin_factor = std::get_if<std::string>(find_argument(node, "spin_factor"));
  const std::string default_spin_factor = follows_laura ? "zemach" : "goofit";
  return {follows_laura, spin_factor ? *spin_factor : default_spin_factor,
          get_argument<Expr>(node, "radius"), get_argument<Expr>(node, "parent_radius"),
          get_argument<bool>(node, "symmetrise")};
}

/// Whether all values of a spline are free. Its scale is then a result of the fit, which a
/// normalisation of the wave would leave undetermined.
bool has_free_scale(const Record& line_shape) {
  if (line_shape.kind() != "Spline") return false;
  const bool is_polar = line_shape.find_field("values") == nullptr;
  return std::ranges::all_of(read_complex_list(line_shape, is_polar ? "magnitudes" : "values"),
                             [](const ComplexExpr& value) {
                               const Expr magnitude = norm(value);
                               return evaluate_unblinded(magnitude, {}) == 0 ||
                                      !std::ranges::all_of(magnitude.parameters(),
                                                           &Parameter::fixed);
                             });
}

/// Consecutive waves of a Model, whose sum with `weights` is scaled to the integral 1.
struct NormalisedRun {
  std::size_t first;
  std::vector<ComplexExpr> weights;
};

void append_runs(std::vector<NormalisedRun>& runs, std::size_t first, const IsobarWave& wave) {
  const Line& line = wave.line;
  if (!line.has_separate_scales) runs.push_back({first, {}});
  for (std::size_t k = 0; k < line.terms.size(); ++k) {
    if (line.has_separate_scales) {
      runs.push_back({first + k, {wave.scale}});
    } else {
      runs.back().weights.push_back(wave.scale * line.terms[k].coefficient);
    }
  }
}

void normalise_runs(Model& model, std::span<const NormalisedRun> runs) {
  for (const auto& [first, weights] : runs) {
    std::vector<ComplexExpr> selected(model.waves.size());
    std::ranges::copy(weights, &selected[first]);
    const Expr scale = 1.0 / sqrt(integrate_bare_overlap(model, selected, selected).real());
    for (BasisWave& wave : std::span(model.waves).subspan(first, weights.size()))
      wave.coefficient = wave.coefficient * scale;
  }
}

ComplexExpr read_wave_coefficient(const Record& wave) {
  const ArgumentValue* value = wave.find_field("coefficient");
  if (value == nullptr) return {1.0};
  const auto* record = std::get_if<Record>(value);
  return record ? CpCoefficient(*record).plus() : read_complex(*value);
}

Model build_isobar_model(ShapeNode& node) {
  const DalitzPlot plot(get_argument<Record>(node, "plot"));
  const WaveDefaults defaults = read_wave_defaults(node);
  const auto* normalise_waves = std::get_if<bool>(find_argument(node, "normalise_waves"));
  const bool is_normalised = normalise_waves ? *normalise_waves : defaults.follows_laura;
  Model model{make_phase_space(plot)};
  std::vector<NormalisedRun> runs;
  std::vector<Expr> scales;
  std::set<std::string> names;
  for (const Record& record : get_argument<std::vector<Record>>(node, "waves")) {
    const IsobarWave wave = build_wave(record, plot, defaults);
    const auto name = record.get_field<std::string>("name");
    if (name.empty() || !names.insert(name).second)
      throw_error("Isobar: the wave name '", name,
                  "' is empty or repeated; give each its own name");
    if (is_normalised && !has_free_scale(record.get_field<Record>("line_shape")))
      append_runs(runs, model.waves.size(), wave);
    const ComplexExpr coefficient = read_wave_coefficient(record);
    for (const LineTerm& term : wave.line.terms) {
      model.waves.push_back({name,
                             record.get_field<std::string>("group", name),
                             coefficient * term.coefficient,
                             {term.value}});
      scales.push_back(wave.scale);
    }
    node.positive_arguments.insert(node.positive_arguments.end(),
                                   wave.line.positive_arguments.begin(),
                                   wave.line.positive_arguments.end());
    if (WaveLine line = wave.bare_line.value_or(WaveLine()); line.make_value) {
      line.make_value = [=, make_value = line.make_value](const Expr& s) {
        return coefficient * make_value(s);
      };
      model.lines.push_back(std::move(line));
    }
  }
  model.acceptance = read_acceptance(node, model.phase_space);
  model = complete_model(std::move(model));
  if (get_argument<bool>(node, "require_fixed_coefficient"))
    check_reference_coefficient("the Isobar", model.waves);
  for (std::size_t k = 0; k < scales.size(); ++k)
    model.waves[k].coefficient = model.waves[k].coefficient * scales[k];
  normalise_runs(model, runs);
  return model;
}

/// Returns `wave` with the two values of a CpCoefficient exchanged.
Record conjugate_coefficient(const Record& wave) {
  std::vector<RecordField> fields = wave.fields();
  for (RecordField& field : fields) {
    const auto* record = std::get_if<Record>(&field.value);
    if (field.name != "coefficient" || record == nullptr || record->kind() == "Complex") continue;
    const CpCoefficient coefficient(*record);
    field.value = Record(CpCoefficient(coefficient.minus(), coefficient.plus()));
  }
  return {wave.kind(), std::move(fields)};
}

}  // namespace

void add_isobar_kind(KindTable& table) {
  using enum ArgumentRole;
  using Type = ArgumentType;
  table.push_back(define_model_kind(
      {"Isobar",
       {{.name = "plot", .role = other, .type = Type::record},
        {.name = "waves", .role = other, .type = Type::record_list},
        {.name = "convention", .role = other, .type = Type::string},
        {.name = "radius", .role = other, .type = Type::expression},
        {.name = "parent_radius", .role = other, .type = Type::expression},
        {.name = "spin_factor", .role = other, .type = Type::string, .is_optional = true},
        efficiency_spec,
        vetoes_spec,
        {.name = "normalise_waves", .role = other, .type = Type::boolean, .is_optional = true},
        {.name = "symmetrise", .role = other, .type = Type::boolean},
        {.name = "require_fixed_coefficient", .role = other, .type = Type::boolean}}},
      build_isobar_model));
}

Isobar::Isobar(const DalitzPlot& plot, const std::vector<Wave>& waves, const IsobarOptions& options)
    : Shape(make_shape_from_list(
          "Isobar", {plot, std::vector<Record>(waves.begin(), waves.end()), options.convention,
                     options.radius, options.parent_radius,
                     make_optional_field(options.spin_factor), options.efficiency.value,
                     std::vector<Record>(options.vetoes.begin(), options.vetoes.end()),
                     make_optional_field(options.normalise_waves), options.symmetrise,
                     options.require_fixed_coefficient})) {}

Isobar::Isobar(const Shape& shape) : Shape(shape) {
  if (kind() != "Isobar") throw_error("the shape is of kind ", kind(), "; expected an Isobar");
}

Isobar Isobar::conjugate(const std::optional<Pair>& exchange) const {
  const DalitzPlot plot(get_argument<Record>("plot"));
  Permutation permutation{1, 2, 3};
  if (exchange) {
    check_pair("`exchange`", *exchange);
    const auto [first, second] = *exchange;
    if (plot.get_mass(first) != plot.get_mass(second)) {
      throw_error("`exchange` is (", first, ", ", second, "), but those particles have the masses ",
                  plot.get_mass(first), " and ", plot.get_mass(second),
                  "; give a particle and its antiparticle");
    }
    std::swap(permutation[first - 1], permutation[second - 1]);
  }
  std::vector<Record> waves = get_argument<std::vector<Record>>("waves");
  for (Record& wave : waves) wave = permute_wave(conjugate_coefficient(wave), plot, permutation);
  std::map<std::string, ArgumentValue> values{{"waves", waves}};
  for (const ShapeArgument& argument : arguments()) values.emplace(argument.name, argument.value);
  return Isobar(make_shape(kind(), std::move(values)));
}

}  // namespace femtobarn::amplitudes
