#include "stats/amplitudes/spin/chain_terms.hpp"

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "stats/amplitudes/model/fields.hpp"
#include "stats/amplitudes/spin/angular_momentum.hpp"
#include "stats/pdf/kinds.hpp"

namespace femtobarn::amplitudes {
namespace {

constexpr std::size_t max_helicity_combinations = 256;

/// Returns the sign by which a chain differs from the covariant amplitude. Relative to the chains
/// of bachelor 1, the helicity frame of particle 3 in those of bachelor 2, and that of particle 2
/// in those of bachelor 3, are rotated by 2 pi.
int get_frame_sign(const ThreeBodySystem& system, int bachelor) {
  return bachelor == 1 ? 1 : compute_phase(2 * system.spins[5 - bachelor].twice_spin);
}

std::optional<Record> find_vertex(const Record& chain, std::string_view name) {
  if (chain.find_field(name) == nullptr) return std::nullopt;
  return chain.get_field<Record>(name);
}

/// Throws if the terms of one bachelor cancel, as those of an odd wave of identical bosons do.
void check_statistics(const ResolvedChain& chain, const ThreeBodySystem& system) {
  const int bachelor = chain.terms[0].bachelor;
  const TwoBodyDecay decay = get_decay(system, chain.resonance, bachelor);
  for (const int first : decay.first.list_twice_helicities()) {
    for (const int second : decay.second.list_twice_helicities()) {
      double sum = 0;
      for (const ChainTerm& term : chain.terms) {
        if (term.bachelor == bachelor)
          sum += term.sign * term.decay.compute_recoupling(decay, first, second);
      }
      if (std::abs(sum) > 1e-12) return;
    }
  }
  throw_error(chain.owner, " is forbidden: its pair consists of identical particles, for which ",
              "l + s of the decay must be even");
}

}  // namespace

ThreeBodySystem::ThreeBodySystem(const ShapeNode& node)
    : plot(get_argument<Record>(node, "plot")),
      conserves_parity(get_argument<bool>(node, "conserve_parity")),
      radius(get_argument<Expr>(node, "radius")),
      parent_radius(get_argument<Expr>(node, "parent_radius")) {
  const auto& particles = get_argument<std::vector<Record>>(node, "particles");
  if (particles.size() != 4) {
    throw_error("HelicityModel: particles has ", particles.size(),
                " entries; it needs 4: the parent, and the particles 1, 2 and 3");
  }
  std::size_t combination_count = 1;
  int twice_total = 0;
  for (int index = 0; index < 4; ++index) {
    const std::string owner = format_message("HelicityModel's particle ", index);
    SpinState& state = spins[index];
    state = parse_spin(particles[index].get_field<std::string>("spin"), owner);
    state.is_transverse = index > 0 && plot.get_mass(index) == 0 &&
                          !particles[index].get_field<bool>("longitudinal", false);
    if (conserves_parity && state.parity == 0)
      throw_error(owner, " needs a parity for conserve_parity; write its spin as in '1/2+'");
    combination_count *= state.list_twice_helicities().size();
    twice_total += state.twice_spin;
  }
  if (twice_total % 2 != 0) {
    throw_error(
        "HelicityModel: an odd number of the particles have half-integer spin, which "
        "violates the conservation of angular momentum");
  }
  if (combination_count > max_helicity_combinations) {
    throw_error("HelicityModel: the particles have ", combination_count,
                " combinations of helicities; the maximum is ", max_helicity_combinations);
  }
  for (const int particle : plot.identical()) {
    const int first = plot.identical()[0];
    if (spins[particle].twice_spin != spins[first].twice_spin ||
        spins[particle].parity != spins[first].parity ||
        spins[particle].is_transverse != spins[first].is_transverse) {
      throw_error("HelicityModel: the identical particles ", first, " and ", particle,
                  " must have the same spin and parity");
    }
  }
}

TwoBodyDecay get_production(const ThreeBodySystem& system, SpinState resonance, int bachelor) {
  return {system.spins[0], resonance, system.spins[bachelor], system.conserves_parity};
}

TwoBodyDecay get_decay(const ThreeBodySystem& system, SpinState resonance, int bachelor) {
  const auto [first, second] = get_cyclic_pair(bachelor);
  const int orbital_parity =
      resonance.parity * system.spins[first].parity * system.spins[second].parity;
  return {resonance, system.spins[first], system.spins[second], orbital_parity != 0};
}

ResolvedChain resolve_chain(const Record& chain, const ThreeBodySystem& system) {
  if (chain.kind() != "Chain")
    throw_error("HelicityModel: each of chains must be a Chain, not a ", chain.kind());
  ResolvedChain result;
  result.name = chain.get_field<std::string>("name");
  result.owner = format_message("chain '", result.name, "'");
  result.resonance = parse_spin(chain.get_field<std::string>("spin"), result.owner);
  const std::optional<Pair> given_pair = read_pair(result.owner, chain);
  if (!given_pair) throw_error(result.owner, " needs a pair, such as (3, 1)");
  const Pair pair = given_pair.value();
  const int bachelor = pair.get_bachelor();

  TwoBodyDecay production = get_production(system, result.resonance, bachelor);
  TwoBodyDecay decay = get_decay(system, result.resonance, bachelor);
  if (system.conserves_parity && result.resonance.parity == 0)
    throw_error(result.owner, " needs a parity for conserve_parity; write its spin as in '3/2-'");
  if (result.resonance.parity != 0 && !decay.conserves_parity) {
    throw_error(result.owner, " has a parity, so the particles ", pair.first, " and ", pair.second,
                " need one too; write their spins as in '0-'");
  }
  const bool is_bachelor_first = chain.get_field<bool>("bachelor_first", false);
  if (is_bachelor_first) std::swap(production.first, production.second);
  if (pair.first != get_cyclic_pair(bachelor).first) std::swap(decay.first, decay.second);
  ChainTerm base{.bachelor = bachelor,
                 .sign = get_frame_sign(system, bachelor),
                 .production = resolve_vertex(find_vertex(chain, "production"), production,
                                              system.parent_radius, result.owner + ": production"),
                 .decay = resolve_vertex(find_vertex(chain, "decay"), decay, system.radius,
                                         result.owner + ": decay")};
  if (is_bachelor_first) base.sign *= base.production.reverse_children(production);

  const std::vector<int>& identical = system.plot.identical();
  std::vector<int> images = identical;
  do {
    std::array<int, 4> permutation = {0, 1, 2, 3};
    ChainTerm term = base;
    for (std::size_t index = 0; index < images.size(); ++index) {
      permutation[identical[index]] = images[index];
      for (std::size_t earlier = 0; earlier < index; ++earlier) {
        if (images[earlier] > images[index])
          term.sign *= compute_phase(2 * system.spins[identical[0]].twice_spin);
      }
    }
    term.bachelor = permutation[bachelor];
    term.sign *= get_frame_sign(system, term.bachelor);
    if (permutation[pair.first] != get_cyclic_pair(term.bachelor).first)
      term.sign *= term.decay.reverse_children(decay);
    result.terms.push_back(term);
  } while (std::ranges::next_permutation(images).found);
  check_statistics(result, system);
  return result;
}

LineContext make_line_context(const ThreeBodySystem& system, const ResolvedChain& chain,
                              const ChainTerm& term, const Expr& s) {
  const Pair pair = get_cyclic_pair(term.bachelor);
  return {.owner = chain.owner,
          .s = s,
          .mass_a = system.plot.get_mass(pair.first),
          .mass_b = system.plot.get_mass(pair.second),
          .spin = term.decay.l,
          .radius = term.decay.radius.value_or(system.radius),
          .mass_range = system.plot.get_mass_range(pair)};
}

}  // namespace femtobarn::amplitudes
