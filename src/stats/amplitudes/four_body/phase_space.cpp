#include "stats/amplitudes/four_body/phase_space.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "core/error_message.hpp"
#include "stats/amplitudes/model/fields.hpp"

namespace femtobarn::amplitudes {
namespace {

/// Returns the field "species": for each particle, the lowest number among those identical to it.
std::vector<double> make_species_field(const std::vector<std::vector<int>>& identical) {
  std::vector<double> species = {1, 2, 3, 4};
  std::array<bool, 4> is_listed{};
  for (const std::vector<int>& group : identical) {
    for (const int particle : group) {
      if (particle < 1 || particle > 4 || group.size() < 2 ||
          std::exchange(is_listed[particle - 1], true)) {
        throw_error("FourBodyPhaseSpace: identical has the group ", format_particles(group),
                    "; each group needs at least two of the particles 1 to 4, and no particle may "
                    "occur twice");
      }
      species[particle - 1] = std::ranges::min(group);
    }
  }
  return species;
}

}  // namespace

FourBodyPhaseSpace::FourBodyPhaseSpace(double parent_mass, const std::array<double, 4>& masses,
                                       const std::vector<std::vector<int>>& identical)
    : FourBodyPhaseSpace(
          Record("FourBodyPhaseSpace", {{"parent_mass", parent_mass},
                                        {"masses", std::vector(masses.begin(), masses.end())},
                                        {"species", make_species_field(identical)}})) {}

FourBodyPhaseSpace::FourBodyPhaseSpace(const Record& record) : Record(record) {
  check_record_kind(record, "FourBodyPhaseSpace");
  const auto parent_mass = get_field<double>("parent_mass");
  const auto masses = get_field<std::vector<double>>("masses");
  const auto species = get_field<std::vector<double>>("species");
  if (masses.size() != 4 || species.size() != 4)
    throw_error("FourBodyPhaseSpace: masses has ", masses.size(), " values; it needs 4");
  for (std::size_t index = 0; index < 4; ++index) {
    if (!(masses[index] >= 0)) {
      throw_error("FourBodyPhaseSpace: the mass of particle ", index + 1, " is ", masses[index],
                  "; it must not be negative");
    }
    const auto first = std::ranges::find(species, species[index]) - species.begin();
    if (masses[index] != masses.at(first)) {
      throw_error("FourBodyPhaseSpace: the identical particles ", first + 1, " and ", index + 1,
                  " have the masses ", masses[first], " and ", masses[index],
                  "; they must be equal");
    }
  }
  const double threshold = std::reduce(masses.begin(), masses.end());
  if (!(parent_mass > threshold && std::isfinite(parent_mass))) {
    throw_error("FourBodyPhaseSpace: parent_mass is ", parent_mass,
                "; it must exceed the sum of masses, ", threshold);
  }
  all_masses_ = {parent_mass, masses[0], masses[1], masses[2], masses[3]};
  const double first_pair = masses[0] + masses[1];
  const double second_pair = masses[2] + masses[3];
  const std::array<Interval, 5> ranges = {{{first_pair, parent_mass - second_pair},
                                           {second_pair, parent_mass - first_pair},
                                           {-1, 1},
                                           {-1, 1},
                                           {-std::numbers::pi, std::numbers::pi}}};
  observables_.reserve(ranges.size());
  for (std::size_t index = 0; index < ranges.size(); ++index)
    observables_.emplace_back(four_body_variable_names[index], ranges[index].lower,
                              ranges[index].upper);
}

Expr FourBodyPhaseSpace::get_squared_mass(const std::vector<int>& particles) const {
  unsigned subset = 0;
  for (const int particle : particles)
    if (particle >= 1 && particle <= 4) subset |= 1U << (particle - 1);
  if (std::popcount(subset) != std::ssize(particles) || particles.size() < 2 ||
      particles.size() > 3) {
    throw_error("particles is ", format_particles(particles),
                "; it must have two or three different particles from 1 to 4");
  }
  if (subset == 0b0011) return square(observables_[0]);
  if (subset == 0b1100) return square(observables_[1]);
  return compute_squared_mass(make_momenta(*this), subset);
}

Expr FourBodyPhaseSpace::get_measure() const {
  const auto get_square = [&](int particle) { return std::pow(all_masses_[particle], 2); };
  const Expr s12 = square(observables_[0]);
  const Expr s34 = square(observables_[1]);
  const Expr product = compute_squared_breakup(get_square(0), s12, s34) *
                       compute_squared_breakup(s12, get_square(1), get_square(2)) *
                       compute_squared_breakup(s34, get_square(3), get_square(4));
  return where(observables_[0] + observables_[1] < all_masses_[0], sqrt(product), 0.0);
}

std::vector<ParticleOrder> list_exchanges(const FourBodyPhaseSpace& space) {
  const auto species = space.get_field<std::vector<double>>("species");
  std::vector<ParticleOrder> exchanges;
  ParticleOrder order = {0, 1, 2, 3};
  do {
    if (std::ranges::equal(order, species, {}, [&](int particle) { return species[particle]; }))
      exchanges.push_back(order);
  } while (std::ranges::next_permutation(order).found);
  return exchanges;
}

FourMomenta make_momenta(const FourBodyPhaseSpace& space, bool is_mirrored) {
  FourBodyVariables variables;
  std::ranges::copy(space.observables(), variables.begin());
  FourMomenta momenta = compute_momenta(space.all_masses(), variables);
  if (is_mirrored)
    for (FourVector& momentum : momenta) momentum.components[3] = -momentum[3];
  return momenta;
}

PhaseSpace make_phase_space(const FourBodyPhaseSpace& space) {
  const auto& masses = space.all_masses();
  const std::vector<Observable>& observables = space.observables();
  // The measure is 0 on the boundary itself, so an event there has no likelihood.
  const Expr is_inside = (space.get_measure() > 0.0) & (observables[0] > observables[0].lower()) &
                         (observables[1] > observables[1].lower()) & (abs(observables[2]) <= 1.0) &
                         (abs(observables[3]) <= 1.0);
  return {.parent_mass = masses[0],
          .masses = {masses.begin() + 1, masses.end()},
          .observables = observables,
          .is_inside = is_inside,
          .measure = space.get_measure(),
          .get_squared_mass = [space](std::span<const int> particles) {
            return space.get_squared_mass({particles.begin(), particles.end()});
          }};
}

}  // namespace femtobarn::amplitudes
