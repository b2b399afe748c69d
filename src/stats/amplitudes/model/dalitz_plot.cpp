#include "femtobarn/amplitudes/dalitz_plot.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/error_message.hpp"
#include "stats/amplitudes/model/fields.hpp"
#include "stats/amplitudes/model/kinematics.hpp"
#include "stats/amplitudes/model/model.hpp"

namespace femtobarn::amplitudes {
namespace {

Record describe_plot(double parent_mass, const std::array<double, 3>& masses,
                     const DalitzPlotOptions& options) {
  std::vector<RecordField> fields{{"parent_mass", parent_mass},
                                  {"masses", std::vector(masses.begin(), masses.end())},
                                  {"identical", {}},
                                  {"observables", {}}};
  if (!options.identical.empty()) fields[2].value = make_particle_field(options.identical);
  if (!options.observables.empty()) fields[3].value = options.observables;
  return {"DalitzPlot", std::move(fields)};
}

std::array<double, 3> read_daughter_masses(const Record& record, double parent_mass) {
  const auto masses = record.get_field<std::vector<double>>("masses");
  if (masses.size() != 3)
    throw_error("DalitzPlot: `masses` has ", masses.size(), " entries; give three, in GeV");
  for (const double mass : masses) {
    if (!(mass >= 0) || std::isinf(mass))
      throw_error("DalitzPlot: `masses` has ", mass, "; each must be finite and at least 0 GeV");
  }
  const double threshold = masses[0] + masses[1] + masses[2];
  if (!(parent_mass > threshold) || std::isinf(parent_mass)) {
    throw_error("DalitzPlot: `parent_mass` is ", parent_mass,
                "; it must be finite and exceed the sum of `masses`, ", threshold, " GeV");
  }
  return {masses[0], masses[1], masses[2]};
}

/// Limits a cosine that rounding has moved beyond 1 or -1.
Expr clamp_cosine(const Expr& cosine) {
  return where(cosine > 1.0, 1.0, where(cosine < -1.0, -1.0, cosine));
}

/// Returns the square root of `value`, or 0 where it is negative, in public operations.
Expr make_public_root(const Expr& value) { return sqrt(where(value < 0.0, 0.0, value)); }

/// Returns 4 s p^2, where p is the momentum of the bachelor in the rest frame of `pair`.
Expr make_parent_kallen(const DalitzPlot& plot, Pair pair) {
  return make_kallen(plot.get_squared_mass(pair), plot.parent_mass(),
                     plot.get_mass(pair.get_bachelor()));
}

/// Returns cos(pi m').
Expr make_mass_cosine(const DalitzPlot& plot, Pair pair) {
  const auto [lower, upper] = plot.get_mass_range(pair);
  return clamp_cosine((sqrt(plot.get_squared_mass(pair)) - lower) * (2 / (upper - lower)) - 1.0);
}

}  // namespace

DalitzPlot::DalitzPlot(double parent_mass, const std::array<double, 3>& masses,
                       const DalitzPlotOptions& options)
    : DalitzPlot(describe_plot(parent_mass, masses, options)) {}

DalitzPlot::DalitzPlot(const Record& record) : Record(record) {
  check_record_kind(record, "DalitzPlot");
  parent_mass_ = get_field<double>("parent_mass");
  masses_ = read_daughter_masses(record, parent_mass_);

  identical_ = read_particles("DalitzPlot", record, "identical", 3);
  std::ranges::sort(identical_);
  const auto differs_from_first = [&](int particle) {
    return get_mass(particle) != get_mass(identical_.front());
  };
  if (identical_.size() == 1 || std::ranges::any_of(identical_, differs_from_first)) {
    throw_error("DalitzPlot: `identical` is ", format_particles(identical_),
                "; it must name two or three particles of the same mass");
  }

  observables_ = get_field<std::vector<Observable>>("observables", {});
  const bool has_observables = !observables_.empty();
  if (has_observables && (observables_.size() != 2 || s12().name() == s13().name()))
    throw_error("DalitzPlot: `observables` must be two different ones, for s12 and for s13");
  for (const int partner : {2, 3}) {
    const Interval range = get_mass_range({1, partner});
    const double lower = range.lower * range.lower;
    const double upper = range.upper * range.upper;
    if (!has_observables) observables_.emplace_back(format_message("s1", partner), lower, upper);
    const Observable& x = observables_[partner - 2];
    if (x.lower() > lower * (1 + 1e-12) || x.upper() < upper * (1 - 1e-12)) {
      throw_error("DalitzPlot: the observable '", x.name(), "' has the range [", x.lower(), ", ",
                  x.upper(), "]; it must contain the limits [", lower, ", ", upper, "] of s1",
                  partner, ", in GeV^2");
    }
  }
  double total = parent_mass_ * parent_mass_;
  for (const double mass : masses_) total += mass * mass;
  s23_ = total - (s12() + s13());
}

Expr DalitzPlot::is_inside() const {
  // |cos(theta)| <= 1 for the pair (1, 2), multiplied by all denominators.
  const auto [lower, upper] = get_mass_range({1, 2});
  const auto [m1, m2, m3] = masses_;
  const Expr projection =
      s12() * (s23_ - s13()) + (parent_mass_ * parent_mass_ - m3 * m3) * (m1 * m1 - m2 * m2);
  const Expr limit = make_kallen(s12(), m1, m2) * make_parent_kallen(*this, {1, 2});
  return where(s12() > lower * lower,
               where(s12() > upper * upper, 0.0, where(limit < projection * projection, 0.0, 1.0)),
               0.0);
}

double DalitzPlot::get_mass(int particle) const {
  if (particle < 1 || particle > 3)
    throw_error("DalitzPlot: the particle is ", particle, "; they are numbered from 1 to 3");
  return masses_[particle - 1];
}

Interval DalitzPlot::get_mass_range(Pair pair) const {
  check_pair("DalitzPlot", pair);
  return {get_mass(pair.first) + get_mass(pair.second),
          parent_mass_ - get_mass(pair.get_bachelor())};
}

Expr DalitzPlot::get_squared_mass(Pair pair) const {
  check_pair("DalitzPlot", pair);
  return pair.get_bachelor() == 1 ? s23_ : Expr(observables_[3 - pair.get_bachelor()]);
}

Expr DalitzPlot::get_breakup_momentum(Pair pair) const {
  const Expr s = get_squared_mass(pair);
  return make_public_root(make_squared_momentum(s, get_mass(pair.first), get_mass(pair.second)));
}

Expr DalitzPlot::get_bachelor_momentum(Pair pair) const {
  const Expr s = get_squared_mass(pair);
  return make_public_root(0.25 * make_parent_kallen(*this, pair) / s);
}

Expr DalitzPlot::get_cos_helicity(Pair pair) const {
  const Expr momenta = get_breakup_momentum(pair) * get_bachelor_momentum(pair);
  return clamp_cosine(0.25 * make_helicity_product(*this, pair) / where(momenta, momenta, 1.0));
}

Expr DalitzPlot::get_m_prime(Pair pair) const {
  return std::numbers::inv_pi * acos(make_mass_cosine(*this, pair));
}

Expr DalitzPlot::get_theta_prime(Pair pair) const {
  return std::numbers::inv_pi * acos(get_cos_helicity(pair));
}

Expr DalitzPlot::get_square_jacobian(Pair pair) const {
  const auto [lower, upper] = get_mass_range(pair);
  const Expr sines =
      sqrt((1.0 - square(make_mass_cosine(*this, pair))) * (1.0 - square(get_cos_helicity(pair))));
  return 2 * std::numbers::pi * std::numbers::pi * (upper - lower) * get_breakup_momentum(pair) *
         get_bachelor_momentum(pair) * sqrt(get_squared_mass(pair)) * sines;
}

Veto::Veto(const std::vector<int>& particles, double lower, double upper)
    : Record("Veto",
             {{"particles", make_particle_field(particles)}, {"lower", lower}, {"upper", upper}}) {}

PhaseSpace make_phase_space(const DalitzPlot& plot) {
  const auto get_squared_mass = [plot](std::span<const int> particles) {
    if (particles.size() != 2) {
      throw_error("the particles ", format_particles(particles),
                  " have no variable mass on a Dalitz plot; give a pair");
    }
    return plot.get_squared_mass({particles[0], particles[1]});
  };
  return {.parent_mass = plot.parent_mass(),
          .masses = {plot.masses().begin(), plot.masses().end()},
          .observables = {plot.s12(), plot.s13()},
          .is_inside = plot.is_inside(),
          .get_squared_mass = get_squared_mass,
          .plot = plot};
}

}  // namespace femtobarn::amplitudes
