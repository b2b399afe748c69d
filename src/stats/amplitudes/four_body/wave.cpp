#include "stats/amplitudes/four_body/wave.hpp"

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "graph/expression/blinding.hpp"
#include "graph/expression/dependence.hpp"
#include "graph/expression/piecewise_polynomial.hpp"
#include "stats/amplitudes/model/fields.hpp"
#include "stats/amplitudes/model/interpolation.hpp"
#include "stats/amplitudes/model/kinematics.hpp"

namespace femtobarn::amplitudes {
namespace {

/// Returns the name of `record`. Throws unless it is a FourBodyWave.
std::string read_four_body_wave_name(const Record& record) {
  check_record_kind(record, "FourBodyWave");
  return record.get_field<std::string>("name");
}

std::shared_ptr<const PiecewisePolynomial> interpolate_widths(const WidthTable& table) {
  const auto panels =
      interpolate_values(table.masses, table.widths, Interpolation::not_a_knot_cubic);
  auto spline = std::make_shared<PiecewisePolynomial>(table.masses, 4, 1);
  for (int panel = 0; panel < spline->panels; ++panel) {
    const double half_length = (table.masses[panel + 1] - table.masses[panel]) / 2;
    for (int power = 0; power < 4; ++power)
      spline->at(panel, power) = panels[panel][power] * std::pow(half_length, power);
  }
  return spline;
}

/// Throws unless `table` is valid and covers the wave's masses and the pole `mass`.
void check_width_table(const WidthTable& table, double mass, const LineContext& context) {
  const std::string owner = context.owner + ": TabulatedBreitWigner";
  if (table.masses.size() != table.widths.size() || table.masses.size() < 2) {
    throw_error(owner, "'s table has ", table.masses.size(), " masses and ", table.widths.size(),
                " widths; it needs one width for each of at least 2 masses");
  }
  check_edges(owner + "'s table", table.masses);
  if (!std::ranges::all_of(table.widths, [](double x) { return x >= 0 && std::isfinite(x); }))
    throw_error(owner, "'s table has a width that is negative or not finite");
  const double lower = std::min(context.mass_range.lower, mass);
  const double upper = std::max(context.mass_range.upper, mass);
  const double tolerance = 1e-3 * (upper - lower);
  if ((table.masses.front() > lower + tolerance && table.widths.front() > 0) ||
      table.masses.back() < upper - tolerance) {
    throw_error(owner, "'s table has the masses from ", table.masses.front(), " to ",
                table.masses.back(), "; it must cover the pole and the wave's masses, from ", lower,
                " to ", upper, " GeV, or start with a width of 0");
  }
}

}  // namespace

ComplexExpr Propagator::get_term(std::size_t index, const Expr& squared_mass) const {
  const ComplexExpr& value = line.terms[index].value;
  return {substitute(value.real(), s, squared_mass), substitute(value.imag(), s, squared_mass)};
}

std::vector<MassPeak> Propagator::find_peaks() const {
  return find_mass_peaks(line.sum_terms(), s, mass_range);
}

FourBodyWaveDefinition::FourBodyWaveDefinition(const Record& record,
                                               const FourBodyPhaseSpace& space)
    : name(read_four_body_wave_name(record)),
      owner(format_message("wave '", name, "'")),
      masses(space.all_masses()),
      spin_factor(get_four_body_spin_factor(record.get_field<std::string>("spin_factor"), owner)),
      lines(record.get_field<std::vector<Record>>("line_shapes")),
      coefficient(CpCoefficient(record.get_field<Record>("coefficient")).plus()) {
  const std::vector<int> particles = read_particles(owner, record, "particles", 4);
  if (particles.size() != 4) {
    throw_error(owner, ": particles is ", format_particles(particles),
                "; it must be a permutation of (1, 2, 3, 4)");
  }
  std::ranges::transform(particles, order.begin(), [](int particle) { return particle - 1; });
  if (lines.size() != 2)
    throw_error(owner, ": line_shapes has ", lines.size(),
                " line shapes; it needs one for each of the 2 resonances");
}

FourMomenta FourBodyWaveDefinition::assign_roles(const FourMomenta& momenta,
                                                 const ParticleOrder& exchange) const {
  FourMomenta assigned;
  for (std::size_t role = 0; role < 4; ++role) assigned[role] = momenta[exchange[order[role]]];
  return assigned;
}

Propagator FourBodyWaveDefinition::build_pair_propagator(int index, const Expr& radius) const {
  const int role = 2 * index;
  const int other_role = 2 - role;
  const LineContext context{
      .owner = owner,
      .s = make_bound_variable(),
      .mass_a = get_mass(role),
      .mass_b = get_mass(role + 1),
      .spin = index == 0 ? spin_factor.first_l : spin_factor.second_l,
      .radius = radius,
      .mass_range = {get_mass(role) + get_mass(role + 1),
                     masses[0] - get_mass(other_role) - get_mass(other_role + 1)}};
  Propagator propagator{.s = context.s,
                        .line = build_four_body_line(LineShape(lines[index]), context),
                        .mass_range = context.mass_range};
  if (propagator.line.mass && context.spin > 0) {
    const auto make_polynomial_at = [&](const Expr& squared_momentum) {
      return make_barrier_polynomial(context.spin, square(radius) * squared_momentum);
    };
    propagator.barrier =
        sqrt(
            make_polynomial_at(make_squared_pole_momentum(propagator.line.mass.value(), context))) /
        sqrt(make_polynomial_at(make_squared_momentum(context.s, context.mass_a, context.mass_b)));
  }
  return propagator;
}

Expr FourBodyWaveDefinition::make_cascade_barrier(const Expr& s, const Expr& pair_s,
                                                  const Expr& radius) const {
  return make_threshold_barrier(spin_factor.first_l, radius,
                                compute_squared_breakup(s, pair_s, std::pow(get_mass(1), 2)));
}

Expr make_threshold_barrier(int l, const Expr& radius, const Expr& squared_momentum) {
  if (l == 0 || is_zero(radius)) return 1.0;
  return sqrt(make_barrier_polynomial(l, 0.0) /
              make_barrier_polynomial(l, square(radius) * squared_momentum));
}

Line build_four_body_line(const LineShape& shape, const LineContext& context) {
  if (shape.kind() != "TabulatedBreitWigner") {
    Line line = build_line(shape, context);
    if (const auto observables = norm(line.sum_terms()).observables(); !observables.empty()) {
      throw_error(context.owner, ": the ", shape.kind(), " depends on the observable '",
                  observables[0].name(), "'; it may depend only on its own mass and on parameters");
    }
    return line;
  }
  const auto mass = shape.get_field<Expr>("mass");
  const auto width = shape.get_field<Expr>("width");
  // The line shape with a constant width validates the mass and the width.
  Line line = build_line(BreitWigner(mass, width, false), context);
  const WidthTable table{shape.get_field<std::vector<double>>("masses"),
                         shape.get_field<std::vector<double>>("widths")};
  const double start = evaluate_unblinded(mass, {});
  check_width_table(table, start, context);
  const auto spline = interpolate_widths(table);
  if (!(start > table.masses.front() && (*spline)(start) > 0)) {
    throw_error(context.owner, ": the running width is 0 at the pole mass ", start,
                "; for a pole below threshold, use a BreitWigner with a constant width");
  }
  const Expr pole_shape =
      is_constant(mass) ? Expr((*spline)(start)) : make_spline(spline, mass, true);
  const Expr running_shape = smooth_max(make_spline(spline, sqrt(context.s), true), 0.0);
  const ComplexExpr denominator(square(mass) - context.s,
                                -(mass * width / pole_shape) * running_shape);
  line.terms = {{ComplexExpr(1.0), ComplexExpr(1.0) / denominator}};
  return line;
}

TabulatedBreitWigner::TabulatedBreitWigner(const Expr& mass, const Expr& width,
                                           const WidthTable& table)
    : LineShape(Record(
          "TabulatedBreitWigner",
          {{"mass", mass}, {"width", width}, {"masses", table.masses}, {"widths", table.widths}})) {
}

FourBodyWave::FourBodyWave(const std::string& name, const std::string& spin_factor,
                           const std::array<LineShape, 2>& line_shapes,
                           const FourBodyWaveOptions& options)
    : Record("FourBodyWave",
             {{"name", name},
              {"spin_factor", spin_factor},
              {"line_shapes", std::vector<Record>(line_shapes.begin(), line_shapes.end())},
              {"particles", make_particle_field(options.particles)},
              {"coefficient", make_complex_record(options.coefficient)},
              {"group", options.group}}) {}

}  // namespace femtobarn::amplitudes
