// The line shapes of resonances. Each keeps its factors that depend only on s apart from those that
// depend only on parameters, so that waves of one pair and spin share the former.

#include <cmath>
#include <numbers>

#include "core/error_message.hpp"
#include "graph/expression/blinding.hpp"
#include "stats/amplitudes/lines/builders.hpp"
#include "stats/amplitudes/model/kinematics.hpp"

namespace femtobarn::amplitudes {
namespace {

/// Returns 1 / (real - i loss).
ComplexExpr make_propagator(const Expr& real, const Expr& loss) {
  const Expr inverse = apply_operation(Op::reciprocal, {square(real) + square(loss)});
  return {real * inverse, loss * inverse};
}

Expr make_squared_breakup_momentum(const LineContext& context) {
  return make_squared_momentum(context.s, context.mass_a, context.mass_b);
}

/// Reads and validates the mass of a resonance, and records it in `line`.
Expr read_pole_mass(const Record& shape, const LineContext& context, std::string_view name,
                    Line& line) {
  constexpr double max_mass_ratio = 50;
  auto mass = shape.get_field<Expr>(name);
  const double start = check_line_argument(context, name, mass, ArgumentSign::positive);
  const auto [lower, upper] = context.mass_range;
  if (start > max_mass_ratio * upper || start < lower / max_mass_ratio) {
    throw_error(context.owner, ": `", name, "` is ", start, ", far outside the kinematic range [",
                lower, ", ", upper, "]; give all masses in GeV");
  }
  line.positive_arguments.push_back({format_message("the ", name, " of ", context.owner), mass});
  return mass;
}

/// Reads and validates the width of a resonance of the given `mass`, and records it in `line`. The
/// width may be 0 only if the pole is outside phase space.
Expr read_pole_width(const Record& shape, const LineContext& context, std::string_view name,
                     const Expr& mass, Line& line) {
  const double position = evaluate_unblinded(mass, {});
  const bool is_virtual =
      position < context.mass_range.lower || position > context.mass_range.upper;
  Expr width = read_line_argument(shape, context, name,
                                  is_virtual ? ArgumentSign::non_negative : ArgumentSign::positive);
  line.positive_arguments.push_back({format_message("the ", name, " of ", context.owner), width});
  return width;
}

/// The fields "mass" and "width" of a line shape, and the line that they start.
struct Resonance {
  Resonance(const Record& shape, const LineContext& context)
      : mass(read_pole_mass(shape, context, "mass", line)),
        width(read_pole_width(shape, context, "width", mass, line)),
        squared_momentum(make_squared_pole_momentum(mass, context)) {
    line.mass = mass;
  }

  /// Returns m0 Gamma(s).
  [[nodiscard]] Expr make_running_width(const LineContext& context) const {
    const Expr q2 = make_squared_breakup_momentum(context);
    Expr shape = make_clamped_root(q2 / context.s);
    Expr scale = square(mass) * width / sqrt(squared_momentum);
    if (context.spin > 0) {
      const Expr power = context.spin * (context.has_helicity_barrier ? 2.0 : 1.0);
      const Expr squared_radius = square(context.radius);
      shape = shape * pow(q2, power) / make_barrier_polynomial(context.spin, squared_radius * q2);
      scale = scale * make_barrier_polynomial(context.spin, squared_radius * squared_momentum) /
              pow(squared_momentum, power);
    }
    return scale * shape;
  }

  [[nodiscard]] ComplexExpr make_breit_wigner(const LineContext& context) const {
    return make_propagator(square(mass) - context.s, make_running_width(context));
  }

  Line line;
  Expr mass;
  Expr width;
  Expr squared_momentum;  ///< q0^2
};

/// The two terms of the LASS forms.
struct LassTerms {
  LassTerms(const Record& shape, const LineContext& context, const Resonance& resonance) {
    check_line_spin(shape, context, 0);
    check_line_units(shape, context);
    const Expr length =
        read_line_argument(shape, context, "scattering_length", ArgumentSign::non_zero);
    const Expr range = read_line_argument(shape, context, "effective_range");
    const Expr q2 = make_squared_breakup_momentum(context);
    const Expr q = make_clamped_root(q2);
    const Expr q_cotangent = 1.0 / length + 0.5 * range * q2;
    const ComplexExpr scattering = make_propagator(q_cotangent, q);
    background = multiply_by_real(scattering, sqrt(context.s));
    const Expr strength =
        square(resonance.mass) * resonance.width / sqrt(resonance.squared_momentum);
    resonant = strength *
               (ComplexExpr(q_cotangent, q) * scattering * resonance.make_breit_wigner(context));
  }

  ComplexExpr background;  ///< m / (q cot(delta) - i q)
  ComplexExpr resonant;    ///< The resonance, rotated by twice the phase delta of the background.
};

std::vector<Record> list_flatte_channels(const Record& shape, const LineContext& context) {
  const bool has_channels = shape.find_field("channels") != nullptr;
  const bool has_pions = shape.find_field("pion_coupling") != nullptr;
  const bool has_kaons = shape.find_field("kaon_coupling") != nullptr;
  if (has_channels ? has_pions || has_kaons : !has_pions || !has_kaons) {
    throw_error(context.owner,
                ": a Flatte needs either `channels`, or both `pion_coupling` and `kaon_coupling`");
  }
  if (has_channels) return shape.get_field<std::vector<Record>>("channels");
  check_line_units(shape, context);
  const Expr pions =
      read_line_argument(shape, context, "pion_coupling", ArgumentSign::non_negative);
  const Expr kaons =
      read_line_argument(shape, context, "kaon_coupling", ArgumentSign::non_negative);
  return {FlatteChannel(pions * (2.0 / 3), charged_pion_mass, charged_pion_mass),
          FlatteChannel(pions / 3.0, neutral_pion_mass, neutral_pion_mass),
          FlatteChannel(0.5 * kaons, charged_kaon_mass, charged_kaon_mass),
          FlatteChannel(0.5 * kaons, neutral_kaon_mass, neutral_kaon_mass)};
}

}  // namespace

Line build_breit_wigner(const Record& shape, const LineContext& context) {
  Resonance resonance(shape, context);
  const Expr loss = shape.get_field<bool>("running_width", true)
                        ? resonance.make_running_width(context)
                        : resonance.mass * resonance.width;
  resonance.line.terms = {{{1.0}, make_propagator(square(resonance.mass) - context.s, loss)}};
  return resonance.line;
}

Line build_gounaris_sakurai(const Record& shape, const LineContext& context) {
  using std::numbers::inv_pi;
  check_line_spin(shape, context, 1);
  Resonance resonance(shape, context);
  const auto [mass_a, mass_b] =
      context.nominal_masses.value_or(std::array{context.mass_a, context.mass_b});
  const Expr pion_mass = smooth_max(mass_a, mass_b);
  if (!pion_mass.node().is_varying)
    check_line_argument(context, "the daughters' mass", pion_mass, ArgumentSign::positive);
  const auto make_logarithm = [&](const Expr& mass, const Expr& momentum) {
    return log((mass + 2.0 * momentum) / (2.0 * pion_mass));
  };
  const Expr& m0 = resonance.mass;
  const Expr& pole_q2 = resonance.squared_momentum;
  const Expr q0 = sqrt(pole_q2);
  const Expr h0 = 2 * inv_pi * q0 / m0 * make_logarithm(m0, q0);
  const Expr h_slope = h0 * (0.125 / pole_q2 - 0.5 / square(m0)) + 0.5 * inv_pi / square(m0);
  const Expr d = inv_pi * (3.0 * square(pion_mass) / pole_q2 * make_logarithm(m0, q0) +
                           0.5 * m0 / q0 - square(pion_mass) * m0 / (pole_q2 * q0));

  const Expr q2 = make_squared_breakup_momentum(context);
  const Expr q = make_clamped_root(q2);
  const Expr m = sqrt(context.s);
  const Expr h = 2 * inv_pi * q / m * make_logarithm(m, q);
  const Expr distance = square(m0) - context.s;
  const Expr shift = resonance.width * square(m0) / (pole_q2 * q0) *
                     (q2 * (h - h0) + pole_q2 * h_slope * distance);
  const ComplexExpr propagator =
      make_propagator(distance + shift, resonance.make_running_width(context));
  resonance.line.terms = {{{1.0}, multiply_by_real(propagator, 1.0 + d * resonance.width / m0)}};
  return resonance.line;
}

Line build_flatte(const Record& shape, const LineContext& context) {
  Line line;
  const Expr mass = read_pole_mass(shape, context, "mass", line);
  ComplexExpr loss;
  Expr total_coupling;
  for (const Record& channel : list_flatte_channels(shape, context)) {
    const Expr coupling =
        read_line_argument(channel, context, "coupling", ArgumentSign::non_negative);
    double threshold = 0;
    for (const char* name : {"mass_a", "mass_b"}) {
      threshold += check_line_argument(context, name, channel.get_field<double>(name),
                                       ArgumentSign::non_negative);
    }
    loss = loss + coupling * make_phase_space_factor(context.s, threshold, context);
    total_coupling = total_coupling + coupling;
  }
  check_line_argument(context, "the sum of the couplings", total_coupling, ArgumentSign::positive);
  line.mass = mass;
  line.terms = {{{1.0}, make_propagator(square(mass) - context.s + loss.imag(), loss.real())}};
  return line;
}

Line build_lass(const Record& shape, const LineContext& context) {
  Resonance resonance(shape, context);
  LassTerms terms(shape, context, resonance);
  const double cutoff = shape.get_field<double>("cutoff", infinity);
  if (!(cutoff > 0)) throw_error(context.owner, ": `cutoff` is ", cutoff, "; it must be positive");
  if (cutoff < context.mass_range.upper)
    terms.background = where(context.s > cutoff * cutoff, ComplexExpr(), terms.background);
  resonance.line.terms = {{{1.0}, terms.background + terms.resonant}};
  return resonance.line;
}

Line build_generalised_lass(const Record& shape, const LineContext& context) {
  Resonance resonance(shape, context);
  const LassTerms terms(shape, context, resonance);
  const auto read = [&](std::string_view name) { return read_line_argument(shape, context, name); };
  const Expr magnitude = read("background_magnitude");
  const Expr phase = read("background_phase");
  // sin(delta + phi) e^i(delta + phi) = e^(2i phi) sin(delta) e^(i delta) + sin(phi) e^(i phi)
  const Expr q2 = make_squared_breakup_momentum(context);
  const Expr is_above_threshold = smooth_less(0.0, q2);
  const Expr mass_over_momentum = where(is_above_threshold, sqrt(context.s / q2), 0.0);
  resonance.line.terms = {
      {polar(magnitude, 2.0 * phase), terms.background},
      {polar(magnitude * sin(phase), phase), mass_over_momentum},
      {polar(read("resonance_magnitude"), read("resonance_phase") + 2.0 * phase), terms.resonant}};
  return resonance.line;
}

Line build_rho_omega(const Record& shape, const LineContext& context) {
  check_line_spin(shape, context, 1);
  const LineShape rho_shape(shape.get_field<Record>("rho"));
  if (rho_shape.kind() != "BreitWigner" && rho_shape.kind() != "GounarisSakurai") {
    throw_error(context.owner, ": `rho` is a ", rho_shape.kind(),
                "; it must be a BreitWigner or a GounarisSakurai");
  }
  Line line = build_line(rho_shape, context);
  const Expr omega_mass = read_pole_mass(shape, context, "omega_mass", line);
  const Expr omega_width = read_pole_width(shape, context, "omega_width", omega_mass, line);
  const Expr coupling = read_line_argument(shape, context, "delta") *
                        (rho_shape.get_field<Expr>("mass") + omega_mass);
  const ComplexExpr omega =
      make_propagator(square(omega_mass) - context.s, omega_mass * omega_width);
  ComplexExpr rho = line.sum_terms();
  if (shape.get_field<bool>("denominator", true))
    rho = rho / (1.0 - square(coupling) * rho * omega);
  line.terms = {{{1.0}, rho},
                {coupling * read_complex(shape.get_field<Record>("mixing")), rho * omega}};
  return line;
}

Line build_pole(const Record& shape, const LineContext& context) {
  Line line;
  const Expr mass = read_pole_mass(shape, context, "mass", line);
  const Expr half_width = read_pole_width(shape, context, "half_width", mass, line);
  line.mass = mass;
  line.terms = {
      {{1.0},
       make_propagator(square(mass) - square(half_width) - context.s, 2.0 * mass * half_width)}};
  return line;
}

BreitWigner::BreitWigner(const Expr& mass, const Expr& width, bool running_width)
    : LineShape(Record("BreitWigner",
                       {{"mass", mass}, {"width", width}, {"running_width", running_width}})) {}

GounarisSakurai::GounarisSakurai(const Expr& mass, const Expr& width)
    : LineShape(Record("GounarisSakurai", {{"mass", mass}, {"width", width}})) {}

FlatteChannel::FlatteChannel(const Expr& coupling, double mass_a, double mass_b)
    : Record("FlatteChannel", {{"coupling", coupling}, {"mass_a", mass_a}, {"mass_b", mass_b}}) {}

Flatte::Flatte(const Expr& mass, const std::vector<FlatteChannel>& channels)
    : LineShape(Record(
          "Flatte",
          {{"mass", mass}, {"channels", std::vector<Record>(channels.begin(), channels.end())}})) {}

Flatte::Flatte(const Expr& mass, const Expr& pion_coupling, const Expr& kaon_coupling)
    : LineShape(Record(
          "Flatte",
          {{"mass", mass}, {"pion_coupling", pion_coupling}, {"kaon_coupling", kaon_coupling}})) {}

Lass::Lass(const Expr& mass, const Expr& width, const LassOptions& options)
    : LineShape(Record("Lass", {{"mass", mass},
                                {"width", width},
                                {"scattering_length", options.scattering_length},
                                {"effective_range", options.effective_range},
                                {"cutoff", options.cutoff}})) {}

GeneralisedLass::GeneralisedLass(const Expr& mass, const Expr& width,
                                 const GeneralisedLassOptions& options)
    : LineShape(Record("GeneralisedLass", {{"mass", mass},
                                           {"width", width},
                                           {"scattering_length", options.scattering_length},
                                           {"effective_range", options.effective_range},
                                           {"background_magnitude", options.background_magnitude},
                                           {"background_phase", options.background_phase},
                                           {"resonance_magnitude", options.resonance_magnitude},
                                           {"resonance_phase", options.resonance_phase}})) {}

RhoOmega::RhoOmega(const LineShape& rho, const RhoOmegaOptions& options)
    : LineShape(Record("RhoOmega", {{"rho", rho},
                                    {"omega_mass", options.omega_mass},
                                    {"omega_width", options.omega_width},
                                    {"mixing", make_complex_record(options.mixing)},
                                    {"delta", options.delta},
                                    {"denominator", options.denominator}})) {}

Pole::Pole(const Expr& mass, const Expr& half_width)
    : LineShape(Record("Pole", {{"mass", mass}, {"half_width", half_width}})) {}

}  // namespace femtobarn::amplitudes
