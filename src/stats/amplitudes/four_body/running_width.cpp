// The running width of a three-body resonance of squared mass s, which is proportional to the
// integral of its squared decay amplitude over its Dalitz plot, divided by s.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/error_message.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "graph/backend/compiled_function.hpp"
#include "graph/quadrature/rules.hpp"
#include "stats/amplitudes/four_body/wave.hpp"
#include "stats/amplitudes/model/interning.hpp"

namespace femtobarn::amplitudes {
namespace {

constexpr int width_knot_count = 97;
constexpr int width_mass_point_count = 48;
constexpr int width_angle_point_count = 16;

/// A wave for one assignment of the identical particles.
struct CascadeTerm {
  const FourBodyWaveDefinition* wave;
  Propagator pair;
  ParticleOrder exchange;

  /// Returns the decay amplitude for each component of the polarisation. `s` is the squared mass
  /// of the resonance, which is at rest.
  [[nodiscard]] std::vector<ComplexExpr> build_components(const FourMomenta& momenta, const Expr& s,
                                                          const Expr& radius) const {
    const FourMomenta roles = wave->assign_roles(momenta, exchange);
    const Expr pair_s = compute_squared_mass(roles, 0b1100);
    const ComplexExpr line = pair.line.sum_terms() * pair.barrier;
    const ComplexExpr radial = wave->coefficient * wave->make_cascade_barrier(s, pair_s, radius) *
                               ComplexExpr(substitute(line.real(), pair.s, pair_s),
                                           substitute(line.imag(), pair.s, pair_s));
    const std::vector<Expr> factors = wave->spin_factor.build_decay_components(roles);
    std::vector<ComplexExpr> components(factors.size());
    std::ranges::transform(factors, components.begin(), [&](const Expr& x) { return radial * x; });
    return components;
  }
};

/// Returns the integrand for the interference of `term` with the sum of `terms`, in the coordinates
/// that resolve the peak of `term`. `variables` are the mass of the resonance, the quantile of the
/// pair's mass, and the cosine of the pair's helicity angle.
Expr build_width_integrand(const CascadeTerm& term, std::span<const CascadeTerm> terms,
                           std::span<const Expr> variables, const Expr& radius) {
  const FourBodyWaveDefinition& wave = *term.wave;
  const Expr& mass = variables[0];
  const MassPeak peak = term.pair.find_peaks()[0];
  const Expr lower = std::pow(wave.get_mass(2) + wave.get_mass(3), 2);
  const Expr upper = square(mass - wave.get_mass(1));
  const Expr pair_s = peak.make_quantile(variables[1], lower, upper);
  const Expr pair_mass = sqrt(pair_s);
  const auto [pair, recoil] = decay_at_rest(mass, pair_mass, wave.get_mass(1), 1.0, 0.0);
  const auto children =
      decay_at_rest(pair_mass, wave.get_mass(2), wave.get_mass(3), variables[2], 0.0);
  FourMomenta momenta;
  momenta[term.exchange[wave.order[1]]] = recoil;
  momenta[term.exchange[wave.order[2]]] = boost_from_rest_frame(children[0], pair, pair_mass);
  momenta[term.exchange[wave.order[3]]] = boost_from_rest_frame(children[1], pair, pair_mass);

  const Expr s = square(mass);
  const std::vector<ComplexExpr> own = term.build_components(momenta, s, radius);
  ComplexExpr interference;
  for (const CascadeTerm& other : terms) {
    const std::vector<ComplexExpr> components = other.build_components(momenta, s, radius);
    for (std::size_t index = 0; index < own.size(); ++index)
      interference = interference + conj(own[index]) * components[index];
  }
  const Expr pair_momentum = sqrt(compute_squared_breakup(pair_s, std::pow(wave.get_mass(2), 2),
                                                          std::pow(wave.get_mass(3), 2)));
  return interference.real() * pair[1] * pair_momentum / (mass * pair_mass) *
         peak.make_inverse_density(pair_s, lower, upper);
}

/// Returns those of `values` that belong to parameters of `formula`.
Values select_formula_values(const Expr& formula, const Values& values) {
  Values selected;
  for (const Parameter& parameter : formula.parameters()) {
    if (!values.contains(parameter.name())) continue;
    if (parameter.blind()) {
      throw_error("compute_running_width: values has the blinded parameter '", parameter.name(),
                  "', whose true value the table would reveal; omit it");
    }
    selected[parameter.name()] = values.at(parameter.name());
  }
  return selected;
}

void check_cascades(std::span<const FourBodyWaveDefinition> waves) {
  if (waves.empty()) throw_error("compute_running_width: waves is empty; it needs a cascade");
  for (const FourBodyWaveDefinition& wave : waves) {
    if (!wave.spin_factor.is_cascade() || wave.order[0] != waves[0].order[0] ||
        wave.spin_factor.parent_l != waves[0].spin_factor.parent_l) {
      throw_error("compute_running_width: ", wave.owner,
                  " must be a cascade, and all waves must "
                  "have the same first particle and a three-body resonance of the same spin");
    }
  }
}

}  // namespace

WidthTable tabulate_running_width(std::span<const FourBodyWaveDefinition> waves,
                                  const FourBodyPhaseSpace& space, const Expr& radius,
                                  const Values& values, double max_mass) {
  check_cascades(waves);
  std::vector<CascadeTerm> terms;
  for (const FourBodyWaveDefinition& wave : waves) {
    const Propagator pair = wave.build_pair_propagator(1, radius);
    for (const ParticleOrder& exchange : list_exchanges(space))
      if (exchange[wave.order[0]] == wave.order[0]) terms.push_back({&wave, pair, exchange});
  }

  const double threshold = waves[0].get_mass(1) + waves[0].get_mass(2) + waves[0].get_mass(3);
  WidthTable table{{threshold}, std::vector<double>(width_knot_count)};
  std::array<std::vector<double>, 3> columns;
  std::vector<double> weights;
  const auto mass_points = compute_gauss_points(width_mass_point_count);
  const auto angle_points = compute_gauss_points(width_angle_point_count);
  for (int knot = 1; knot < width_knot_count; ++knot) {
    table.masses.push_back(std::lerp(threshold, max_mass, knot / (width_knot_count - 1.0)));
    for (const auto& [node, mass_weight] : mass_points) {
      // The substitution removes the square roots at both limits of the pair's mass.
      const double angle = node * std::numbers::pi / 2;
      for (const auto& [cosine, angle_weight] : angle_points) {
        columns[0].push_back(table.masses.back());
        columns[1].push_back((1 + std::sin(angle)) / 2);
        columns[2].push_back(cosine);
        weights.push_back(mass_weight * angle_weight * std::cos(angle));
      }
    }
  }

  const std::vector<Expr> variables = {make_bound_variable(), make_bound_variable(),
                                       make_bound_variable()};
  for (const CascadeTerm& term : terms) {
    // Exchanging identical particles leaves the integral of a term unchanged.
    if (!std::ranges::is_sorted(term.exchange)) continue;
    InterruptScope::poll();
    const Expr integrand =
        ExpressionInterner().intern(build_width_integrand(term, terms, variables, radius));
    CompiledFunction function({.rows = {integrand}, .columns = variables}, integrand.parameters(),
                              select_formula_values(integrand, values),
                              Device("cpu").instruction_set());
    const auto results = function(std::vector<Column>(columns.begin(), columns.end()), host);
    for (std::size_t row = 0; row < weights.size(); ++row) {
      table.widths[1 + row / (mass_points.size() * angle_points.size())] +=
          weights[row] * results[0].data()[row];
    }
  }
  for (double& width : table.widths) width = std::max(width, 0.0);
  return table;
}

WidthTable compute_running_width(const FourBodyPhaseSpace& phase_space,
                                 const std::vector<FourBodyWave>& waves, const Expr& radius,
                                 const Values& values) {
  std::vector<FourBodyWaveDefinition> definitions;
  definitions.reserve(waves.size());
  for (const FourBodyWave& wave : waves) definitions.emplace_back(wave, phase_space);
  return tabulate_running_width(definitions, phase_space, radius, values,
                                phase_space.all_masses()[0]);
}

}  // namespace femtobarn::amplitudes
