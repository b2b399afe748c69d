// The shape kind FourBody.

#include <algorithm>
#include <cmath>
#include <set>

#include "core/error_message.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "graph/expression/blinding.hpp"
#include "stats/amplitudes/four_body/sampler.hpp"
#include "stats/amplitudes/four_body/wave.hpp"
#include "stats/amplitudes/model/fields.hpp"
#include "stats/amplitudes/model/kinds.hpp"

namespace femtobarn::amplitudes {
namespace {

/// Builds the waves of one FourBody model.
class FourBodyWaveBuilder {
 public:
  FourBodyWaveBuilder(ShapeNode& node, const FourBodyPhaseSpace& space)
      : node_(node),
        space_(space),
        radius_(get_argument<Expr>(node, "radius")),
        parent_radius_(get_argument<Expr>(node, "parent_radius")),
        momenta_(make_momenta(space, get_argument<bool>(node, "mirrored"))),
        exchanges_(list_exchanges(space)) {}

  /// Returns one wave for each product of the terms of the two line shapes. Appends to `lines` the
  /// line shape that has more terms, such as a spline, or else the first.
  std::vector<BasisWave> build(const Record& record, std::vector<WaveLine>& lines) {
    const FourBodyWaveDefinition wave(record, space_);
    check_bose_symmetry(wave);
    const bool is_cascade = wave.spin_factor.is_cascade();
    const Propagator first =
        is_cascade ? build_cascade_propagator(wave) : wave.build_pair_propagator(0, radius_);
    const Propagator second = wave.build_pair_propagator(1, radius_);
    const std::array peaks = {first.find_peaks(), second.find_peaks()};
    for (const Propagator* propagator : {&first, &second})
      std::ranges::copy(propagator->line.positive_arguments,
                        std::back_inserter(node_.positive_arguments));
    const Propagator& shown = second.line.terms.size() > first.line.terms.size() ? second : first;
    lines.push_back(
        {wave.name, shown.mass_range,
         [line = wave.coefficient * shown.line.sum_terms(), variable = shown.s](const Expr& s) {
           return ComplexExpr(substitute(line.real(), variable, s),
                              substitute(line.imag(), variable, s));
         }});

    std::vector<BasisWave> waves;
    for (const LineTerm& first_term : first.line.terms) {
      for (const LineTerm& second_term : second.line.terms) {
        waves.push_back(
            {.name = wave.name,
             .group = record.get_field<std::string>("group", ""),
             .coefficient = wave.coefficient * first_term.coefficient * second_term.coefficient,
             .components = {ComplexExpr()}});
      }
    }
    for (const ParticleOrder& exchange : exchanges_) {
      const FourMomenta roles = wave.assign_roles(momenta_, exchange);
      const Expr first_s = get_squared_mass(wave, exchange, is_cascade ? 1 : 0, is_cascade ? 4 : 2);
      const Expr second_s = get_squared_mass(wave, exchange, 2, 4);
      const Expr parent_momentum =
          compute_squared_breakup(std::pow(wave.masses[0], 2), first_s,
                                  is_cascade ? Expr(std::pow(wave.get_mass(0), 2)) : second_s);
      // The factors without the parameters of line shapes come first, so that they can be cached.
      ComplexExpr factor =
          ComplexExpr(wave.spin_factor.build(roles)) *
          make_threshold_barrier(wave.spin_factor.parent_l, parent_radius_, parent_momentum);
      if (is_cascade) factor = factor * wave.make_cascade_barrier(first_s, second_s, radius_);
      for (const MassPeak& first_peak : peaks[0])
        for (const MassPeak& second_peak : peaks[1])
          factor = annotate_channel(factor.real(), first_s, first_peak, second_s, second_peak);
      factor = factor * substitute(first.barrier, first.s, first_s) *
               substitute(second.barrier, second.s, second_s);
      for (std::size_t index = 0; index < waves.size(); ++index) {
        const std::size_t second_count = second.line.terms.size();
        ComplexExpr& value = waves[index].components[0];
        value = value + first.get_term(index / second_count, first_s) *
                            second.get_term(index % second_count, second_s) * factor;
      }
    }
    return waves;
  }

 private:
  /// Returns the squared mass of the particles in the roles from `begin` up to `end`.
  [[nodiscard]] Expr get_squared_mass(const FourBodyWaveDefinition& wave,
                                      const ParticleOrder& exchange, int begin, int end) const {
    std::vector<int> particles(end - begin);
    for (int role = begin; role < end; ++role)
      particles[role - begin] = exchange[wave.order[role]] + 1;
    return space_.get_squared_mass(particles);
  }

  /// Throws if a vector resonance decays to two identical particles.
  void check_bose_symmetry(const FourBodyWaveDefinition& wave) const {
    const auto check_pair_spin = [&](int role, int spin) {
      const int first = wave.order[role];
      const int second = wave.order[role + 1];
      const auto is_exchange = [&](const ParticleOrder& order) { return order[first] == second; };
      if (spin % 2 == 1 && std::ranges::any_of(exchanges_, is_exchange)) {
        throw_error(wave.owner, " is forbidden: a resonance of spin ", spin,
                    " cannot decay to the identical particles ", first + 1, " and ", second + 1);
      }
    };
    if (!wave.spin_factor.is_cascade()) check_pair_spin(0, wave.spin_factor.first_l);
    check_pair_spin(2, wave.spin_factor.second_l);
  }

  /// Returns the propagator of the three-body resonance of `wave`, without its barrier factor.
  [[nodiscard]] Propagator build_cascade_propagator(const FourBodyWaveDefinition& wave) const {
    // A line shape with a two-body width sees the pair at its threshold as one particle.
    const double pair_threshold = wave.get_mass(2) + wave.get_mass(3);
    const LineContext context{
        .owner = wave.owner,
        .s = make_bound_variable(),
        .mass_a = pair_threshold,
        .mass_b = wave.get_mass(1),
        .spin = wave.spin_factor.first_l,
        .radius = radius_,
        .mass_range = {pair_threshold + wave.get_mass(1), wave.masses[0] - wave.get_mass(0)}};
    LineShape shape(wave.lines[0]);
    if (shape.kind() == "BreitWigner" && shape.get_field<bool>("running_width", true)) {
      const auto mass = shape.get_field<Expr>("mass");
      FourBodyWaveDefinition unit_wave = wave;
      unit_wave.coefficient = ComplexExpr(1.0);
      const double max_mass = std::fmax(wave.masses[0], 1.25 * evaluate_unblinded(mass, {}));
      shape = TabulatedBreitWigner(
          mass, shape.get_field<Expr>("width"),
          tabulate_running_width({&unit_wave, 1}, space_, radius_, {}, max_mass));
    } else if (shape.kind() == "GounarisSakurai" || shape.kind() == "RhoOmega" ||
               shape.kind() == "KMatrix" || shape.kind().ends_with("Lass")) {
      throw_error(wave.owner, ": the first of line_shapes is a ", shape.kind(),
                  ", which describes two particles; in a cascade, the first line shape is that of "
                  "the three-body resonance");
    }
    return {.s = context.s,
            .line = build_four_body_line(shape, context),
            .mass_range = context.mass_range};
  }

  ShapeNode& node_;
  FourBodyPhaseSpace space_;
  Expr radius_;
  Expr parent_radius_;
  FourMomenta momenta_;
  std::vector<ParticleOrder> exchanges_;
};

/// Adds the images of each veto under the exchanges of identical particles.
void symmetrise_vetoes(std::vector<MassVeto>& vetoes, const FourBodyPhaseSpace& space) {
  for (const MassVeto& veto : std::vector(vetoes)) {
    std::set<std::vector<int>> subsystems = {veto.particles};
    for (const ParticleOrder& exchange : list_exchanges(space)) {
      std::vector<int> particles = veto.particles;
      for (int& particle : particles) particle = exchange[particle - 1] + 1;
      std::ranges::sort(particles);
      if (subsystems.insert(particles).second) vetoes.push_back({particles, veto.masses});
    }
  }
}

Model build_four_body_model(ShapeNode& node) {
  const FourBodyPhaseSpace space(get_argument<Record>(node, "phase_space"));
  std::optional<int> sample_size;
  if (find_argument(node, "sample_size") != nullptr)
    sample_size = get_argument<int>(node, "sample_size");
  if (sample_size &&
      (*sample_size < min_four_body_sample_size || *sample_size > max_four_body_sample_size)) {
    throw_error("FourBody: sample_size is ", sample_size.value(), "; it must be from ",
                min_four_body_sample_size, " to ", max_four_body_sample_size);
  }
  for (const char* name : {"radius", "parent_radius"}) {
    const Expr& radius = get_argument<Expr>(node, name);
    if (radius.node().is_varying || !(evaluate_unblinded(radius, {}) >= 0))
      throw_error("FourBody: ", name, " must be a number or a parameter of at least 0, in 1/GeV");
  }
  Model model{.phase_space = make_phase_space(space)};
  model.phase_space.sampler =
      make_four_body_sampler(space, sample_size, get_argument<int>(node, "seed"));
  model.acceptance = read_acceptance(node, model.phase_space);
  symmetrise_vetoes(model.acceptance.vetoes, space);

  const auto& records = get_argument<std::vector<Record>>(node, "waves");
  if (records.empty()) throw_error("FourBody: waves is empty; it needs at least one FourBodyWave");
  FourBodyWaveBuilder builder(node, space);
  std::set<std::string> names;
  for (const Record& record : records) {
    InterruptScope::poll();
    const std::vector<BasisWave> waves = builder.build(record, model.lines);
    if (!names.insert(waves[0].name).second) {
      throw_error("FourBody: two waves are named '", waves[0].name,
                  "'; give each its own name, and both the same group");
    }
    model.waves.insert(model.waves.end(), waves.begin(), waves.end());
  }
  model = complete_model(std::move(model));
  check_reference_coefficient("the FourBody model", model.waves);
  return model;
}

/// Returns the antiparticle of each particle, by index from 0.
ParticleOrder read_antiparticles(const std::vector<Pair>& exchange,
                                 const FourBodyPhaseSpace& space) {
  ParticleOrder antiparticles = {0, 1, 2, 3};
  const auto is_unpaired = [&](int particle) {
    return particle >= 1 && particle <= 4 && antiparticles[particle - 1] == particle - 1;
  };
  for (const auto& [first, second] : exchange) {
    if (!is_unpaired(first) || !is_unpaired(second) || first == second ||
        space.all_masses()[first] != space.all_masses()[second]) {
      throw_error("conjugate: exchange has the pair (", first, ", ", second,
                  "); each pair needs two particles of equal mass from 1 to 4, and no particle may "
                  "occur twice");
    }
    std::swap(antiparticles[first - 1], antiparticles[second - 1]);
  }
  const auto species = space.get_field<std::vector<double>>("species");
  for (int first = 0; first < 4; ++first) {
    for (int second = 0; second < first; ++second) {
      if (species[first] == species[second] &&
          species[antiparticles[first]] != species[antiparticles[second]]) {
        throw_error("conjugate: the particles ", second + 1, " and ", first + 1,
                    " are identical, so exchange must give them identical antiparticles");
      }
    }
  }
  return antiparticles;
}

Record conjugate_wave(const Record& wave, const ParticleOrder& antiparticles) {
  std::vector<RecordField> fields = wave.fields();
  for (auto& [name, value] : fields) {
    if (name == "particles") {
      for (double& particle : std::get<std::vector<double>>(value))
        particle = antiparticles[static_cast<int>(particle) - 1] + 1;
    } else if (name == "coefficient" && wave.get_field<Record>(name).kind() != "Complex") {
      const CpCoefficient coefficient(wave.get_field<Record>(name));
      value = CpCoefficient(coefficient.minus(), coefficient.plus());
    }
  }
  return {wave.kind(), std::move(fields)};
}

}  // namespace

void add_four_body_kind(KindTable& table) {
  using enum ArgumentRole;
  using Type = ArgumentType;
  table.push_back(define_model_kind(
      {"FourBody",
       {{.name = "phase_space", .role = other, .type = Type::record},
        {.name = "waves", .role = other, .type = Type::record_list},
        {.name = "radius", .role = other, .type = Type::expression},
        {.name = "parent_radius", .role = other, .type = Type::expression},
        efficiency_spec,
        vetoes_spec,
        {.name = "sample_size", .role = other, .type = Type::integer, .is_optional = true},
        {.name = "seed", .role = other, .type = Type::integer},
        {.name = "mirrored", .role = other, .type = Type::boolean}}},
      build_four_body_model));
}

FourBody::FourBody(const FourBodyPhaseSpace& phase_space, const std::vector<FourBodyWave>& waves,
                   const FourBodyOptions& options)
    : Shape(make_shape_from_list(
          "FourBody",
          {static_cast<const Record&>(phase_space), std::vector<Record>(waves.begin(), waves.end()),
           options.radius, options.parent_radius, options.efficiency.value,
           std::vector<Record>(options.vetoes.begin(), options.vetoes.end()),
           make_optional_field(options.sample_size), options.seed, options.mirrored})) {}

FourBody::FourBody(const Shape& shape) : Shape(shape) {
  if (kind() != "FourBody") throw_error("the shape is a ", kind(), "; it must be a FourBody");
}

FourBody FourBody::conjugate(const std::vector<Pair>& exchange) const {
  const ParticleOrder antiparticles =
      read_antiparticles(exchange, FourBodyPhaseSpace(get_argument<Record>("phase_space")));
  std::map<std::string, ArgumentValue> values;
  for (const ShapeArgument& argument : arguments()) values.emplace(argument.name, argument.value);
  for (Record& wave : std::get<std::vector<Record>>(values.at("waves")))
    wave = conjugate_wave(wave, antiparticles);
  values.at("mirrored") = !get_argument<bool>("mirrored");
  return FourBody(make_shape(kind(), std::move(values)));
}

}  // namespace femtobarn::amplitudes
