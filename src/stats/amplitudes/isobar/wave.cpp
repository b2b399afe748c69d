#include "stats/amplitudes/isobar/wave.hpp"

#include <algorithm>

#include "core/error_message.hpp"
#include "graph/expression/analysis.hpp"
#include "graph/expression/blinding.hpp"
#include "stats/amplitudes/isobar/spin_factor.hpp"
#include "stats/amplitudes/lines/builders.hpp"
#include "stats/amplitudes/model/fields.hpp"
#include "stats/amplitudes/model/plot_check.hpp"
#include "stats/pdf/arguments.hpp"

namespace femtobarn::amplitudes {
namespace {

constexpr int max_wave_spin = 10;

std::string describe_wave(const Record& wave) {
  return "wave '" + wave.get_field<std::string>("name") + "'";
}

bool is_identical_particle(const DalitzPlot& plot, int particle) {
  return std::ranges::binary_search(plot.identical(), particle);
}

/// Returns the permutations of the identical particles, except the identity.
std::vector<Permutation> list_exchanges(const DalitzPlot& plot) {
  std::vector<Permutation> exchanges;
  for (std::vector<int> order = plot.identical(); std::ranges::next_permutation(order).found;) {
    Permutation& permutation = exchanges.emplace_back(Permutation{1, 2, 3});
    for (std::size_t k = 0; k < order.size(); ++k) permutation[plot.identical()[k] - 1] = order[k];
  }
  return exchanges;
}

/// Returns the non-resonant terms that are symmetric by definition, and so are taken once.
std::optional<Line> build_symmetric_non_resonant(const Record& shape, const DalitzPlot& plot,
                                                 const LineContext& context) {
  const auto form = shape.get_field<std::string>("form", "");
  if (shape.kind() != "NonResonant" || plot.identical().size() != 2 ||
      (form != "exponential_sum" && form != "exponential_min"))
    return {};
  if (context.spin != 0)
    throw_error(context.owner, ": `spin` is ", context.spin, ", but '", form, "' needs spin 0");
  const Expr slope = -read_line_argument(shape, context, "alpha");
  const Pair identical{plot.identical()[0], plot.identical()[1]};
  const Expr first = plot.get_squared_mass({identical.first, identical.get_bachelor()});
  const Expr second = plot.get_squared_mass({identical.second, identical.get_bachelor()});
  return Line{{{{1.0},
                form == "exponential_min" ? exp(slope * select_min(first, second))
                                          : exp(slope * first) + exp(slope * second)}}};
}

/// Returns the context of the line shape of `wave`. Without a pair, the squared mass is a
/// placeholder on which the wave must not depend.
LineContext make_wave_context(const Record& wave, const DalitzPlot& plot,
                              const WaveDefaults& defaults) {
  LineContext context{.owner = describe_wave(wave),
                      .s = get_line_squared_mass(),
                      .mass_a = 0.0,
                      .mass_b = 0.0,
                      .spin = wave.get_field<int>("spin", 0),
                      .radius = wave.get_field<Expr>("radius", defaults.radius),
                      .mass_range = {0, plot.parent_mass()},
                      .keeps_pole_above_range = !defaults.follows_laura};
  if (context.spin < 0 || context.spin > max_wave_spin) {
    throw_error(context.owner, ": `spin` is ", context.spin, "; it must be from 0 to ",
                max_wave_spin);
  }
  if (context.spin > 0)
    check_line_argument(context, "radius", context.radius, ArgumentSign::non_negative);
  const std::optional<Pair> pair = read_pair(context.owner, wave);
  if (!pair) {
    if (context.spin > 0)
      throw_error(context.owner, " has spin ", context.spin, ", so it needs a `pair`");
    return context;
  }
  if (context.spin % 2 == 1 && defaults.is_symmetrised &&
      is_identical_particle(plot, pair->first) && is_identical_particle(plot, pair->second)) {
    throw_error(context.owner, " is forbidden: the identical particles ", pair->first, " and ",
                pair->second, " cannot have the odd spin ", context.spin,
                "; remove the wave or change its pair");
  }
  context.s = plot.get_squared_mass(*pair);
  context.mass_a = plot.get_mass(std::min(pair->first, pair->second));
  context.mass_b = plot.get_mass(std::max(pair->first, pair->second));
  context.mass_range = plot.get_mass_range(*pair);
  constexpr double max_radius_times_mass = 100;
  if (const double radius = context.spin > 0 ? evaluate_unblinded(context.radius, {}) : 0;
      radius * context.mass_range.lower > max_radius_times_mass) {
    throw_error(context.owner, ": `radius` is ", radius, " and the daughters' masses add up to ",
                context.mass_range.lower, "; give the radius in 1/GeV and the masses in GeV");
  }
  return context;
}

/// Throws if a wave without a pair depends on the pair's mass, or if a user's formula is not
/// finite.
void check_line_values(const Line& line, const LineShape& shape, const DalitzPlot& plot,
                       const LineContext& context) {
  const Expr magnitude = norm(line.sum_terms());
  if (depends_on(magnitude, get_line_squared_mass())) {
    throw_error(context.owner, " has no `pair`, but its ", shape.kind(),
                " depends on the mass of one; give a pair such as (1, 2)");
  }
  if (shape.kind() == "FormulaLine" && !find_condition(magnitude, make_phase_space(plot))) {
    check_values_on_plot(plot, magnitude, context.owner + ": the squared magnitude of the formula",
                         "for the root of a negative number, make its argument complex");
  }
}

/// Returns the line shape of `wave` as a function of any s, unless it has other observables.
std::optional<WaveLine> make_bare_line(const Record& wave, const LineShape& shape,
                                       const LineContext& context) {
  const auto make_value = [shape, context](const Expr& s) {
    LineContext other = context;
    other.s = s;
    return build_line(shape, other).sum_terms();
  };
  if (shape.kind() == "FormulaLine" && norm(make_value(1.0)).node().is_varying) return {};
  return WaveLine{wave.get_field<std::string>("name"), context.mass_range, make_value};
}

/// Builds `wave` for the order of the particles in which it is given.
IsobarWave build_ordered_wave(const Record& wave, const DalitzPlot& plot,
                              const WaveDefaults& defaults, bool is_exchanged) {
  LineContext context = make_wave_context(wave, plot, defaults);
  const auto form = wave.get_field<std::string>("spin_factor", defaults.spin_factor);
  check_choice(context.owner + ": `spin_factor`", form,
               {"goofit", "zemach", "zemach_parent_frame", "covariant", "legendre"});
  context.has_helicity_barrier = defaults.follows_laura && form == "legendre";
  const auto parent_radius = wave.get_field<Expr>("parent_radius", defaults.parent_radius);
  if (context.spin > 0)
    check_line_argument(context, "parent_radius", parent_radius, ArgumentSign::non_negative);

  const LineShape shape(wave.get_field<Record>("line_shape"));
  IsobarWave result{build_line(shape, context), 1.0};
  if (!is_exchanged) check_line_values(result.line, shape, plot, context);
  const std::optional<Pair> pair = read_pair(context.owner, wave);
  if (!pair) return result;
  if (!is_exchanged) result.bare_line = make_bare_line(wave, shape, context);
  const SpinFactor factor =
      make_spin_factor(plot, *pair, form, context, parent_radius, result.line.mass);
  result.scale = factor.scale;
  for (LineTerm& term : result.line.terms) term.value = multiply_by_real(term.value, factor.shape);
  return result;
}

/// Returns the sign that the spin factor of `wave` has in IsobarWave::scale.
int get_order_sign(const Record& wave) {
  const std::optional<Pair> pair = read_pair("", wave);
  return pair && pair->first > pair->second && wave.get_field<int>("spin", 0) % 2 == 1 ? -1 : 1;
}

}  // namespace

IsobarWave build_wave(const Record& wave, const DalitzPlot& plot, const WaveDefaults& defaults) {
  check_record_kind(wave, "Wave");
  if (auto line = build_symmetric_non_resonant(wave.get_field<Record>("line_shape"), plot,
                                               make_wave_context(wave, plot, defaults)))
    return {std::move(*line), 1.0};
  IsobarWave result = build_ordered_wave(wave, plot, defaults, false);
  // As in GooFit, the constant is taken once.
  const bool is_constant_term = wave.find_field("pair") == nullptr &&
                                wave.get_field<Record>("line_shape").kind() == "NonResonant";
  if (!defaults.is_symmetrised || is_constant_term) return result;
  for (const Permutation& permutation : list_exchanges(plot)) {
    // The exchanged particles have equal masses, so the scales differ at most in their signs.
    const Record exchanged = permute_wave(wave, plot, permutation);
    const Line line = build_ordered_wave(exchanged, plot, defaults, true).line;
    for (std::size_t k = 0; k < line.terms.size(); ++k) {
      ComplexExpr& value = result.line.terms[k].value;
      value = get_order_sign(exchanged) == get_order_sign(wave) ? value + line.terms[k].value
                                                                : value - line.terms[k].value;
    }
  }
  return result;
}

Record permute_wave(const Record& wave, const DalitzPlot& plot, const Permutation& permutation) {
  const auto permute_pair = [&](Pair pair) {
    return Pair{permutation[pair.first - 1], permutation[pair.second - 1]};
  };
  std::vector<RecordField> fields = wave.fields();
  const std::optional<Pair> pair = read_pair(describe_wave(wave), wave);
  for (RecordField& field : fields) {
    if (field.name == "pair" && pair) field.value = make_pair_field(permute_pair(*pair));
    if (field.name != "line_shape") continue;
    replace_in_argument(field.value,
                        {{plot.s12().name(), plot.get_squared_mass(permute_pair({1, 2}))},
                         {plot.s13().name(), plot.get_squared_mass(permute_pair({1, 3}))}});
  }
  return {wave.kind(), std::move(fields)};
}

Wave::Wave(const std::string& name, const LineShape& line_shape, const WaveOptions& options)
    : Record("Wave", {{"name", name},
                      {"line_shape", line_shape},
                      {"pair", options.pair ? make_pair_field(*options.pair) : ArgumentValue()},
                      {"spin", options.spin},
                      {"coefficient", options.coefficient},
                      {"radius", make_optional_field(options.radius)},
                      {"parent_radius", make_optional_field(options.parent_radius)},
                      {"spin_factor", make_optional_field(options.spin_factor)},
                      {"group", make_optional_field(options.group)}}) {}

}  // namespace femtobarn::amplitudes
