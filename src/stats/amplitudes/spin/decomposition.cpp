#include "stats/amplitudes/spin/decomposition.hpp"

#include <cmath>

#include "graph/expression/dependence.hpp"
#include "stats/amplitudes/model/kinematics.hpp"

namespace femtobarn::amplitudes {
namespace {

/// Returns the Minkowski product of the momenta of two particles. Particle 0 is the parent.
Expr make_momentum_product(const DalitzPlot& plot, int a, int b) {
  const auto get_squared_mass = [&](int particle) {
    return std::pow(particle == 0 ? plot.parent_mass() : plot.get_mass(particle), 2);
  };
  if (a > b) std::swap(a, b);
  if (a == b) return get_squared_mass(a);
  const double sum = get_squared_mass(a) + get_squared_mass(b);
  return a == 0 ? 0.5 * (sum - plot.get_squared_mass(get_cyclic_pair(b)))
                : 0.5 * (plot.get_squared_mass({a, b}) - sum);
}

/// Returns numerator / sqrt(squared_denominator), within [-1, 1] also where the denominator is 0,
/// which happens on the boundary where a momentum vanishes.
Expr make_bounded_cosine(const Expr& numerator, const Expr& squared_denominator) {
  const Expr cosine = numerator / sqrt(smooth_max(squared_denominator, 1e-200));
  return smooth_min(smooth_max(cosine, -1.0), 1.0);
}

/// Returns the cosine of the angle between the particles `a` and `b` in the rest frame of `frame`.
Expr make_frame_cosine(const DalitzPlot& plot, int frame, int a, int b) {
  const auto make_spatial_product = [&](int first, int second) {
    return make_momentum_product(plot, frame, first) * make_momentum_product(plot, frame, second) -
           make_momentum_product(plot, frame, frame) * make_momentum_product(plot, first, second);
  };
  return make_bounded_cosine(make_spatial_product(a, b),
                             make_spatial_product(a, a) * make_spatial_product(b, b));
}

/// Returns the cosine of the angle between the first particle of `pair` and the pair's direction of
/// flight, in the pair's rest frame.
Expr make_decay_cosine(const DalitzPlot& plot, Pair pair) {
  const Expr s = plot.get_squared_mass(pair);
  const Expr kallen_product =
      make_kallen(s, plot.get_mass(pair.first), plot.get_mass(pair.second)) *
      make_kallen(s, plot.parent_mass(), plot.get_mass(pair.get_bachelor()));
  return make_bounded_cosine(-s * make_helicity_product(plot, pair), kallen_product);
}

}  // namespace

DalitzDecomposition::DalitzDecomposition(const ThreeBodySystem& system) : system_(system) {
  for (const int parent : system.spins[0].list_twice_helicities())
    for (const int first : system.spins[1].list_twice_helicities())
      for (const int second : system.spins[2].list_twice_helicities())
        for (const int third : system.spins[3].list_twice_helicities())
          twice_helicities_.push_back({parent, first, second, third});

  const DalitzPlot& plot = system.plot;
  for (int bachelor = 1; bachelor <= 3; ++bachelor) {
    Rotations& rotations = rotations_[bachelor - 1];
    rotations.decay = PlaneRotation(make_decay_cosine(plot, get_cyclic_pair(bachelor)), true);
    if (bachelor == 1) continue;
    rotations.alignment[0] = PlaneRotation(make_frame_cosine(plot, 0, bachelor, 1), bachelor == 3);
    for (int particle = 1; particle <= 3; ++particle) {
      if (plot.get_mass(particle) == 0) continue;  // Its helicity is Lorentz invariant.
      // A bachelor comes from the parent. Any other particle comes from its pair, which in the
      // particle's rest frame moves along the other member of the pair.
      const auto get_source = [&](int chain) {
        return particle == chain ? 0 : 6 - particle - chain;
      };
      const bool is_bachelor_in_either = particle == bachelor || particle == 1;
      rotations.alignment[particle] =
          PlaneRotation(make_frame_cosine(plot, particle, get_source(bachelor), get_source(1)),
                        (bachelor == 2) == is_bachelor_in_either);
    }
  }
}

std::vector<Expr> DalitzDecomposition::build_angular_factors(const ResolvedChain& chain,
                                                             int bachelor) {
  const auto [i, j] = get_cyclic_pair(bachelor);
  const TwoBodyDecay production = get_production(system_, chain.resonance, bachelor);
  const TwoBodyDecay decay = get_decay(system_, chain.resonance, bachelor);
  const int twice_spin = chain.resonance.twice_spin;

  std::vector<Expr> amplitudes(twice_helicities_.size());
  for (std::size_t index = 0; index < amplitudes.size(); ++index) {
    const std::array<int, 4>& helicities = twice_helicities_[index];
    const int twice_resonance_helicity = helicities[0] + helicities[bachelor];
    double coupling = 0;
    for (const ChainTerm& term : chain.terms) {
      if (term.bachelor != bachelor) continue;
      coupling += term.sign * term.decay.compute_recoupling(decay, helicities[i], helicities[j]) *
                  term.production.compute_recoupling(production, twice_resonance_helicity,
                                                     helicities[bachelor]);
    }
    if (std::abs(coupling) < 1e-14) continue;
    // The phases of the second children are those of Jacob and Wick.
    coupling *= std::sqrt(twice_spin + 1.0) *
                compute_phase(production.second.twice_spin - helicities[bachelor]) *
                compute_phase(decay.second.twice_spin - helicities[j]);
    amplitudes[index] =
        coupling * rotations_[bachelor - 1].decay.get_wigner_d(twice_spin, twice_resonance_helicity,
                                                               helicities[i] - helicities[j]);
  }
  if (bachelor == 1) return amplitudes;
  for (int particle = 0; particle < 4; ++particle) {
    if (system_.spins[particle].twice_spin > 0 &&
        (particle == 0 || system_.plot.get_mass(particle) > 0)) {
      amplitudes = align_particle(amplitudes, bachelor, particle);
    }
  }
  return amplitudes;
}

std::vector<Expr> DalitzDecomposition::align_particle(const std::vector<Expr>& amplitudes,
                                                      int bachelor, int particle) {
  PlaneRotation& rotation = rotations_[bachelor - 1].alignment[particle];
  const int twice_spin = system_.spins[particle].twice_spin;
  std::vector<Expr> aligned(amplitudes.size());
  for (std::size_t target = 0; target < amplitudes.size(); ++target) {
    std::vector<Expr> terms;
    for (std::size_t source = 0; source < amplitudes.size(); ++source) {
      std::array<int, 4> helicities = twice_helicities_[source];
      const int outer = twice_helicities_[target][particle];
      const int inner = std::exchange(helicities[particle], outer);
      if (helicities != twice_helicities_[target] || is_zero(amplitudes[source])) continue;
      terms.push_back(amplitudes[source] * (particle == 0
                                                ? rotation.get_wigner_d(twice_spin, outer, inner)
                                                : rotation.get_wigner_d(twice_spin, inner, outer)));
    }
    if (!terms.empty()) aligned[target] = sum_expressions(terms);
  }
  return aligned;
}

}  // namespace femtobarn::amplitudes
