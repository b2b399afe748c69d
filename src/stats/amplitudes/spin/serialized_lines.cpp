#include "stats/amplitudes/spin/serialized_lines.hpp"

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "graph/expression/blinding.hpp"
#include "stats/amplitudes/model/kinematics.hpp"
#include "stats/amplitudes/spin/vertex.hpp"

namespace femtobarn::amplitudes {
namespace {

struct DecayChannel {
  DecayChannel(const Record& record, const std::string& owner)
      : mass_a(record.get_field<double>("mass_a")),
        mass_b(record.get_field<double>("mass_b")),
        l(record.get_field<int>("l")),
        radius(record.get_field<Expr>("radius")) {
    if (!(mass_a >= 0 && mass_b >= 0 && std::isfinite(mass_a + mass_b))) {
      throw_error(owner, ": the masses of a decay channel are ", mass_a, " and ", mass_b,
                  "; they must be finite and not negative");
    }
    check_orbital_momentum(l, owner);
  }

  /// Returns q^(2 l) / D_l(z).
  [[nodiscard]] Expr make_barrier(const Expr& squared_momentum) const {
    return pow(squared_momentum, l) / make_barrier_polynomial(l, square(radius) * squared_momentum);
  }

  /// Returns (2 q / m) q^(2 l) / D_l(z), continued analytically from above the real axis.
  [[nodiscard]] ComplexExpr make_width_shape(const LineContext& context) const {
    const Expr& s = context.s;
    const Expr kallen = make_kallen(s, mass_a, mass_b);
    const double lowest_mass = context.mass_range.lower * (1 + 1e-14);
    Expr real = make_clamped_root(kallen);
    if (std::abs(mass_a - mass_b) > lowest_mass)
      real = where(s < std::pow(mass_a - mass_b, 2), -real, real);
    const Expr imag = mass_a + mass_b > lowest_mass ? make_clamped_root(-kallen) : Expr(0.0);
    const Expr factor = l == 0 ? 1.0 / s : make_barrier(0.25 * kallen / s) / s;
    return ComplexExpr(real, imag) * factor;
  }

  double mass_a;
  double mass_b;
  int l;
  Expr radius;
};

/// Reads a field that must be positive, at the start and during a fit.
Expr read_positive_field(const Record& record, const std::string& name, const std::string& owner,
                         Line& line) {
  Expr value = record.get_field<Expr>(name);
  if (!value.observables().empty())
    throw_error(owner, ": the ", name, " of ", record.kind(), " must not depend on an observable");
  if (const double start = evaluate_unblinded(value, {}); !(start > 0 && std::isfinite(start)))
    throw_error(owner, ": the ", name, " of ", record.kind(), " is ", start,
                "; it must be positive");
  line.positive_arguments.push_back({format_message("the ", name, " of ", owner), value});
  return value;
}

/// Parses `formula` with a complex s, so that square roots continue below their thresholds. A
/// formula that takes only real arguments, as one with a comparison does, gets a real s.
ComplexExpr parse_line_formula(const std::string& formula, const Expr& s) {
  try {
    return parse_complex(formula, {{"s", ComplexExpr(s)}});
  } catch (const ArgumentError&) {
    return parse_complex(formula, {{"s", s}});
  }
}

}  // namespace

Line build_channel_line(const Record& shape, const LineContext& context) {
  Line line;
  const Expr mass = read_positive_field(shape, "mass", context.owner, line);
  constexpr double max_mass_ratio = 50;
  const double initial_mass = evaluate_unblinded(mass, {});
  if (initial_mass > max_mass_ratio * context.mass_range.upper) {
    throw_error(context.owner, ": `mass` is ", initial_mass, ", far outside the kinematic range [",
                context.mass_range.lower, ", ", context.mass_range.upper,
                "]; give all masses in GeV");
  }
  line.mass = mass;
  ComplexExpr mass_times_width;
  if (shape.kind() == "ChannelBreitWigner") {
    const Expr width = read_positive_field(shape, "width", context.owner, line);
    const DecayChannel channel(shape, context.owner);
    const double threshold = channel.mass_a + channel.mass_b;
    const double upper = context.mass_range.upper;
    const Expr squared_pole_momentum = make_squared_pole_momentum(
        mass, {.owner = context.owner,
               .s = context.s,
               .mass_a = channel.mass_a,
               .mass_b = channel.mass_b,
               .mass_range = {threshold, upper > threshold ? upper : 2 * threshold}});
    mass_times_width =
        square(mass) * width /
        (2.0 * sqrt(squared_pole_momentum) * channel.make_barrier(squared_pole_momentum)) *
        channel.make_width_shape(context);
  } else {
    const auto channels = shape.get_field<std::vector<Record>>("channels");
    if (channels.empty()) throw_error(context.owner, ": MultichannelBreitWigner has no channels");
    for (const Record& record : channels) {
      const DecayChannel channel(record, context.owner);
      const Expr coupling = record.get_field<Expr>("coupling") * pow(channel.radius, 2 * channel.l);
      mass_times_width = mass_times_width + coupling * channel.make_width_shape(context);
    }
  }
  const ComplexExpr denominator =
      ComplexExpr(square(mass) - context.s) - ComplexExpr(0.0, 1.0) * mass_times_width;
  line.terms = {{ComplexExpr(1.0), ComplexExpr(1.0) / denominator}};
  return line;
}

Line build_serialized_function(const Record& shape, const LineContext& context) {
  LineContext function_context = context;
  function_context.owner +=
      format_message(", function '", shape.get_field<std::string>("name"), "'");
  if (shape.find_field("line") != nullptr)
    return build_channel_line(shape.get_field<Record>("line"), function_context);
  try {
    const ComplexExpr value =
        parse_line_formula(shape.get_field<std::string>("formula"), context.s);
    return Line{.terms = {{ComplexExpr(1.0), value}}};
  } catch (const ArgumentError& error) {
    throw_error(function_context.owner, ": ", error.what());
  }
}

}  // namespace femtobarn::amplitudes
