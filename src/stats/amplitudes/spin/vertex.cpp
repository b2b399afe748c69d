#include "stats/amplitudes/spin/vertex.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/error_message.hpp"
#include "graph/expression/dependence.hpp"
#include "stats/amplitudes/model/kinematics.hpp"
#include "stats/amplitudes/spin/angular_momentum.hpp"

namespace femtobarn::amplitudes {
namespace {

struct LsCoupling {
  int l;
  int twice_s;
};

std::string format_spin(const SpinState& state) {
  const char* const sign = state.parity > 0 ? "+" : "-";
  return format_half_integer(state.twice_spin) + (state.parity == 0 ? "" : sign);
}

std::string format_decay(const TwoBodyDecay& decay) {
  return format_message(format_spin(decay.parent), " -> ", format_spin(decay.first), " ",
                        format_spin(decay.second));
}

/// Returns (-1)^l for the orbital angular momenta that conserve parity, or 0 if one is not given.
int get_orbital_parity(const TwoBodyDecay& decay) {
  return decay.parent.parity * decay.first.parity * decay.second.parity;
}

/// Returns (-1)^(J - j1 - j2).
int get_exchange_phase(const TwoBodyDecay& decay) {
  return compute_phase(decay.parent.twice_spin - decay.first.twice_spin - decay.second.twice_spin);
}

bool is_vanishing(const ResolvedVertex& vertex, const TwoBodyDecay& decay) {
  for (const int first : decay.first.list_twice_helicities())
    for (const int second : decay.second.list_twice_helicities())
      if (vertex.compute_recoupling(decay, first, second) != 0) return false;
  return true;
}

/// Lists the couplings with (-1)^l equal to `orbital_parity`, or all of them if that is 0.
std::vector<LsCoupling> list_couplings(const TwoBodyDecay& decay, int orbital_parity) {
  const int max_twice_s = decay.first.twice_spin + decay.second.twice_spin;
  std::vector<LsCoupling> couplings;
  for (int l = 0; 2 * l <= decay.parent.twice_spin + max_twice_s; ++l) {
    if (compute_phase(2 * l) == -orbital_parity) continue;
    for (int twice_s = 0; twice_s <= max_twice_s; ++twice_s)
      if (!is_vanishing({.l = l, .twice_s = twice_s}, decay)) couplings.push_back({l, twice_s});
  }
  return couplings;
}

std::string format_couplings(const std::vector<LsCoupling>& couplings) {
  std::string text;
  for (const auto& [l, twice_s] : couplings)
    text += format_message(text.empty() ? "(" : ", (", l, ", ", format_half_integer(twice_s), ")");
  return text;
}

int double_half_integer(double value, std::string_view name, std::string_view owner) {
  if (!(std::abs(value) <= 4 * max_particle_spin) || 2 * value != std::round(2 * value))
    throw_error(owner, ": ", name, " is ", value, "; it must be a multiple of 1/2");
  return static_cast<int>(2 * value);
}

/// Reads the helicities of a HelicityVertex or a ParityVertex, and the parity factor.
void read_helicities(const Record& record, const TwoBodyDecay& decay, const std::string& owner,
                     ResolvedVertex& vertex) {
  const auto helicities = record.get_field<std::vector<double>>("helicities");
  if (helicities.size() != 2)
    throw_error(owner, ": helicities has ", helicities.size(), " values; it needs 2");
  for (std::size_t child = 0; child < 2; ++child)
    vertex.twice_helicities[child] = double_half_integer(helicities[child], "a helicity", owner);
  const auto [first, second] = vertex.twice_helicities;
  const std::string pair_text =
      format_message("(", format_half_integer(first), ", ", format_half_integer(second), ")");
  vertex.kind = VertexKind::helicity;
  if (is_vanishing(vertex, decay)) {
    throw_error(owner, " is forbidden: ", format_decay(decay), " cannot have the helicities ",
                pair_text,
                ". Each must belong to its child's spin, in the order of the children, "
                "and their difference must not exceed the parent's spin");
  }

  const int conserving_factor = get_orbital_parity(decay) * get_exchange_phase(decay);
  const bool is_longitudinal = first == 0 && second == 0;
  if (record.kind() == "ParityVertex") {
    vertex.kind = VertexKind::parity;
    vertex.parity_factor = record.get_field<int>("parity_factor", conserving_factor);
    if (std::abs(vertex.parity_factor) != 1) {
      throw_error(owner,
                  ": parity_factor must be +1 or -1; it can be omitted only if all three "
                  "particles of ",
                  format_decay(decay), " have a parity");
    }
  }
  if (!decay.conserves_parity) return;
  if (is_longitudinal
          ? conserving_factor < 0
          : vertex.kind == VertexKind::parity && vertex.parity_factor != conserving_factor) {
    throw_error(owner, " is forbidden: with parity conserved, ", format_decay(decay),
                " has the parity factor ", conserving_factor, ", which excludes this vertex with ",
                "the helicities ", pair_text);
  }
  if (vertex.kind == VertexKind::helicity && !is_longitudinal) {
    throw_error(owner, ": the helicities ", pair_text, " alone violate parity in ",
                format_decay(decay), "; use a ParityVertex");
  }
}

void read_form_factor(const Record& record, const std::string& owner, ResolvedVertex& vertex) {
  if (record.kind() != "BlattWeisskopf" && record.kind() != "MomentumPower") {
    throw_error(owner, ": form_factor is a ", record.kind(),
                "; it must be a BlattWeisskopf or a MomentumPower");
  }
  vertex.form_factor_l = record.get_field<int>("l");
  check_orbital_momentum(vertex.form_factor_l, owner);
  vertex.radius = std::nullopt;
  if (record.kind() == "BlattWeisskopf") vertex.radius = record.get_field<Expr>("radius");
  if (vertex.kind != VertexKind::ls) vertex.l = vertex.form_factor_l;
}

}  // namespace

std::vector<int> SpinState::list_twice_helicities() const {
  std::vector<int> helicities;
  for (int helicity = -twice_spin; helicity <= twice_spin; helicity += 2)
    if (!is_transverse || std::abs(helicity) == twice_spin) helicities.push_back(helicity);
  return helicities;
}

SpinState parse_spin(std::string_view text, std::string_view owner) {
  SpinState state;
  std::string_view number = text;
  if (number.ends_with('+') || number.ends_with('-')) {
    state.parity = number.back() == '+' ? 1 : -1;
    number.remove_suffix(1);
  }
  const bool is_half = number.ends_with("/2");
  if (is_half) number.remove_suffix(2);
  const char* const begin = number.data();
  const char* const end = begin + number.size();
  int numerator = -1;
  if (std::from_chars(begin, end, numerator).ptr != end || numerator < 0 ||
      numerator > (is_half ? 2 : 1) * max_particle_spin) {
    throw_error(owner, ": spin is '", text, "'; it must be a multiple of 1/2 from 0 to ",
                max_particle_spin, ", optionally with a parity, as in '1', '0-' or '3/2+'");
  }
  state.twice_spin = is_half ? numerator : 2 * numerator;
  return state;
}

std::string format_half_integer(int twice_value) {
  return twice_value % 2 == 0 ? std::to_string(twice_value / 2)
                              : std::to_string(twice_value) + "/2";
}

void check_orbital_momentum(int l, std::string_view owner) {
  if (l < 0 || l > 3 * max_particle_spin)
    throw_error(owner, ": l is ", l, "; it must be from 0 to ", 3 * max_particle_spin);
}

double ResolvedVertex::compute_recoupling(const TwoBodyDecay& decay, int twice_first,
                                          int twice_second) const {
  const int twice_spin = decay.parent.twice_spin;
  const int difference = twice_first - twice_second;
  if (std::abs(twice_first) > decay.first.twice_spin || std::abs(difference) > twice_spin) return 0;
  if (kind == VertexKind::ls) {
    if (!can_couple(2 * l, twice_s, twice_spin)) return 0;
    return std::sqrt((2.0 * l + 1) / (twice_spin + 1)) *
           compute_clebsch_gordan(decay.first.twice_spin, twice_first, decay.second.twice_spin,
                                  -twice_second, twice_s) *
           compute_clebsch_gordan(2 * l, 0, twice_s, difference, twice_spin);
  }
  if (twice_helicities == std::array{twice_first, twice_second}) return 1;
  const bool is_opposite = twice_helicities == std::array{-twice_first, -twice_second};
  return kind == VertexKind::parity && is_opposite ? parity_factor : 0;
}

int ResolvedVertex::reverse_children(const TwoBodyDecay& decay) {
  std::swap(twice_helicities[0], twice_helicities[1]);
  if (kind != VertexKind::ls) return get_exchange_phase(decay);
  return compute_phase(2 * l + decay.first.twice_spin + decay.second.twice_spin - twice_s);
}

Expr ResolvedVertex::make_form_factor(const Expr& squared_momentum) const {
  if (form_factor_l == 0) return 1.0;
  Expr power = pow(make_clamped_root(squared_momentum), form_factor_l);
  if (!radius) return power;
  const Expr z = square(*radius) * squared_momentum;
  return pow(*radius, form_factor_l) * power / sqrt(make_barrier_polynomial(form_factor_l, z));
}

Vertex ResolvedVertex::make_record() const {
  const FormFactor form_factor = radius ? FormFactor(BlattWeisskopf(form_factor_l, *radius))
                                        : FormFactor(MomentumPower(form_factor_l));
  const std::array helicities = {twice_helicities[0] / 2.0, twice_helicities[1] / 2.0};
  if (kind == VertexKind::ls) return LsVertex(l, twice_s / 2.0, form_factor);
  if (kind == VertexKind::helicity) return HelicityVertex(helicities, form_factor);
  return ParityVertex(helicities, parity_factor, form_factor);
}

ResolvedVertex resolve_vertex(const std::optional<Record>& vertex, const TwoBodyDecay& decay,
                              const Expr& default_radius, const std::string& owner) {
  const auto couplings =
      list_couplings(decay, decay.conserves_parity ? get_orbital_parity(decay) : 0);
  const char* const condition = decay.conserves_parity ? " with parity conserved" : "";
  if (couplings.empty())
    throw_error(owner, " is forbidden: no wave is allowed in ", format_decay(decay), condition);

  ResolvedVertex result{.l = couplings[0].l, .twice_s = couplings[0].twice_s};
  if (!vertex) {
    if (couplings.size() > 1) {
      throw_error(owner, " needs a vertex, because ", format_decay(decay), condition,
                  " allows (l, s) = ", format_couplings(couplings),
                  "; give one chain for each coupling that the model has");
    }
  } else if (vertex->kind() == "LsVertex") {
    result.l = vertex->get_field<int>("l");
    result.twice_s = double_half_integer(vertex->get_field<double>("s"), "s", owner);
    if (std::ranges::none_of(couplings, [&](const LsCoupling& coupling) {
          return coupling.l == result.l && coupling.twice_s == result.twice_s;
        })) {
      throw_error(
          owner, " is forbidden: it has (l, s) = ", format_couplings({{result.l, result.twice_s}}),
          ", but ", format_decay(decay), condition, " allows only ", format_couplings(couplings));
    }
  } else if (vertex->kind() == "HelicityVertex" || vertex->kind() == "ParityVertex") {
    read_helicities(*vertex, decay, owner, result);
    // Only the orbital angular momenta of one parity contribute to a vertex with a symmetry.
    const bool is_longitudinal = result.twice_helicities == std::array{0, 0};
    if (result.kind == VertexKind::parity || is_longitudinal) {
      const int factor = is_longitudinal ? 1 : result.parity_factor;
      result.l = list_couplings(decay, factor * get_exchange_phase(decay)).at(0).l;
    }
  } else {
    throw_error(owner, " is a ", vertex->kind(),
                "; it must be an LsVertex, a HelicityVertex or a ParityVertex");
  }

  result.form_factor_l = result.l;
  if (!is_zero(default_radius)) result.radius = default_radius;
  if (vertex && vertex->find_field("form_factor") != nullptr)
    read_form_factor(vertex->get_field<Record>("form_factor"), owner, result);
  return result;
}

std::vector<LsVertex> list_ls_vertices(const Particle& parent, const Particle& first,
                                       const Particle& second, bool conserve_parity) {
  const auto read_spin = [](const Particle& particle) {
    return parse_spin(particle.get_field<std::string>("spin"), "list_ls_vertices");
  };
  const TwoBodyDecay decay{read_spin(parent), read_spin(first), read_spin(second)};
  if (conserve_parity && get_orbital_parity(decay) == 0) {
    throw_error("list_ls_vertices: conserve_parity needs the parities of all particles in ",
                format_decay(decay), "; write each spin as in '1/2+'");
  }
  const auto couplings = list_couplings(decay, conserve_parity ? get_orbital_parity(decay) : 0);
  std::vector<LsVertex> vertices;
  vertices.reserve(couplings.size());
  for (const auto& [l, twice_s] : couplings) vertices.emplace_back(l, twice_s / 2.0);
  return vertices;
}

}  // namespace femtobarn::amplitudes
