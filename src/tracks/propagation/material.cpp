#include "femtobarn/tracks/material.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/error_message.hpp"
#include "tracks/model/validation.hpp"
#include "tracks/propagation/surfaces.hpp"

namespace femtobarn::tracks {
namespace {

constexpr double two_ln10 = 2 * std::numbers::ln10;

/// Returns Sternheimer's C = 1 + 2 ln(I / plasma energy).
double compute_density_constant(const Substance& substance) {
  const double plasma_energy = 28.816 * std::sqrt(substance.density * substance.z_over_a);  // eV
  return 1 + 2 * std::log(substance.mean_excitation_energy / plasma_energy);
}

/// Returns the parameters by the general formula of Sternheimer and Peierls.
DensityEffect estimate_density_effect(const Substance& substance) {
  const double c = compute_density_constant(substance);
  DensityEffect effect{.c = c};
  if (const bool is_gas = substance.density < 0.02; is_gas) {
    effect.x0 = c < 13.804 ? std::clamp(0.1 * std::floor(2 * c - 3), 1.6, 2.0) : 0.326 * c - 2.5;
    effect.x1 = c < 12.25 ? 4 : 5;
  } else {
    const bool is_light = substance.mean_excitation_energy < 100;
    effect.x0 = std::max(0.2, 0.326 * c - (is_light ? 1 : 1.5));
    effect.x1 = is_light ? 2 : 3;
  }
  // The formula was fitted to ordinary densities. These limits keep delta continuous at any other.
  effect.x0 = std::clamp(effect.x0, c / two_ln10 - 1, c / two_ln10);
  effect.x1 = std::max(effect.x1, effect.x0 + 1);
  effect.a = (c - two_ln10 * effect.x0) / std::pow(effect.x1 - effect.x0, effect.k);
  return effect;
}

void check_range(double value, const char* name, double lower, double upper, const char* unit) {
  if (!(value >= lower && value <= upper)) {
    throw_error("the substance's ", name, " is ", value, "; give ", lower, " to ", upper, unit);
  }
}

void check_interaction_arguments(double length, const char* length_name, double momentum,
                                 double mass) {
  check_mass(mass);
  if (!(momentum > 0 && std::isfinite(momentum))) {
    throw_error("momentum is ", momentum, "; give a positive number of GeV");
  }
  if (!(length >= 0 && std::isfinite(length))) {
    throw_error(length_name, " is ", length, "; give a finite number of 0 or more");
  }
}

}  // namespace

std::span<const std::pair<std::string_view, Substance>> list_substances() {
  static constexpr std::pair<std::string_view, Substance> substances[] = {
      {"beryllium", beryllium},
      {"carbon", carbon},
      {"aluminium", aluminium},
      {"silicon", silicon},
      {"iron", iron},
      {"copper", copper},
      {"tungsten", tungsten},
      {"lead", lead},
      {"polystyrene", polystyrene},
      {"helium", helium},
      {"neon", neon},
      {"argon", argon},
      {"carbon_dioxide", carbon_dioxide},
      {"air", air}};
  return substances;
}

void check_substance(const Substance& substance) {
  check_range(substance.z_over_a, "z_over_a", 0.1, 1, " mol/g");
  check_range(substance.mean_excitation_energy, "mean_excitation_energy", 10, 1500, " eV");
  check_range(substance.density, "density", 1e-25, 100, " g/cm^3");
  // In g/cm^2, the elements' radiation lengths range from 5 to 126, which exposes most wrong units.
  const double mm_per_areal_density = 10 / substance.density;
  check_range(substance.radiation_length, "radiation_length", 4.5 * mm_per_areal_density,
              150 * mm_per_areal_density, " mm at its density");
  if (const auto& effect = substance.density_effect) {
    if (!(effect->x1 > effect->x0 && effect->k > 1 && effect->a >= 0 && effect->delta0 >= 0 &&
          std::isfinite(effect->a + effect->k + effect->x0 + effect->x1 + effect->c +
                        effect->delta0))) {
      throw_error("the substance's density_effect has a = ", effect->a, ", k = ", effect->k,
                  ", x0 = ", effect->x0, ", x1 = ", effect->x1, ", c = ", effect->c,
                  " and delta0 = ", effect->delta0,
                  "; give finite numbers with a >= 0, k > 1, x1 > x0 and delta0 >= 0");
    }
  }
}

Substance mix_substances(std::span<const std::pair<Substance, double>> components) {
  double total_fraction = 0;
  double density = 0;
  double electron_density = 0;
  double weighted_log_excitation = 0;
  double inverse_radiation_length = 0;
  for (const auto& [substance, fraction] : components) {
    check_substance(substance);
    if (!(fraction >= 0)) throw_error("a volume fraction is ", fraction, "; give 0 to 1");
    const double electrons = fraction * substance.density * substance.z_over_a;
    total_fraction += fraction;
    density += fraction * substance.density;
    electron_density += electrons;
    weighted_log_excitation += electrons * std::log(substance.mean_excitation_energy);
    inverse_radiation_length += fraction / substance.radiation_length;
  }
  if (!(std::abs(total_fraction - 1) < 2e-3)) {
    throw_error("the volume fractions sum to ", total_fraction, "; they must sum to 1");
  }
  return {electron_density / density, std::exp(weighted_log_excitation / electron_density), density,
          1 / inverse_radiation_length};
}

void check_passive_layers(std::span<const PassiveLayer> layers) {
  for (const PassiveLayer& layer : layers) {
    const char* const shape = layer.is_disc ? "disc at z = " : "cylinder of radius ";
    if (!(std::isfinite(layer.position) && (layer.is_disc || layer.position > 0))) {
      throw_error("the passive ", shape, layer.position, " mm is invalid; give a finite ",
                  layer.is_disc ? "z" : "positive radius");
    }
    if (!(layer.thickness >= 0 && std::isfinite(layer.thickness))) {
      throw_error("the passive ", shape, layer.position, " mm has thickness ", layer.thickness,
                  "; give 0 or more radiation lengths");
    }
    if (!(layer.extent[0] < layer.extent[1])) {
      throw_error("the passive ", shape, layer.position, " mm has ",
                  layer.is_disc ? "r_range (" : "z_range (", layer.extent[0], ", ", layer.extent[1],
                  "); give a lower limit and then a larger upper limit, in mm");
    }
    if (layer.substance) check_substance(*layer.substance);
  }
}

LossModel make_loss_model(const std::optional<Substance>& substance) {
  if (!substance) return {};
  check_substance(*substance);
  constexpr double bethe_coefficient = 0.307075e-4;  // K, in GeV cm^3 / (mol mm)
  const DensityEffect effect =
      substance->density_effect.value_or(estimate_density_effect(*substance));
  const double c = compute_density_constant(*substance);
  const double y0 = two_ln10 * effect.x0 + c - effect.c;
  const double width = two_ln10 * (effect.x1 - effect.x0);

  // The parabola in s = (y1 - y) / width that equals s^(k - 2) at s = 0.4, 0.7 and 1.
  const double low = std::pow(0.4, effect.k - 2);
  const double middle = std::pow(0.7, effect.k - 2);
  const double quadratic = (1 - 2 * middle + low) / (2 * 0.3 * 0.3);
  const double linear = (1 - low) / 0.6 - 1.4 * quadratic;
  const double scale = effect.a * std::pow(effect.x1 - effect.x0, effect.k) / square(width);
  return {.is_enabled = true,
          .scale = 0.5 * bethe_coefficient * substance->z_over_a * substance->density *
                   substance->radiation_length,
          .log_constant = 2 * std::log(2e9 * electron_mass / substance->mean_excitation_energy),
          .y0 = y0,
          .y1 = y0 + width,
          .c = c,
          .transition = {scale * (1 - linear - quadratic), scale * linear / width,
                         scale * quadratic / square(width)},
          .conductor_term = effect.delta0 * std::exp(-y0)};
}

std::vector<PassiveSurface> make_passive_surfaces(std::span<const PassiveLayer> layers,
                                                  const std::optional<Substance>& energy_loss) {
  check_passive_layers(layers);
  std::vector<PassiveSurface> surfaces;
  for (const PassiveLayer& layer : layers) {
    surfaces.push_back(
        {layer.is_disc, layer.position, layer.extent[0], layer.extent[1], layer.thickness,
         make_loss_model(energy_loss && layer.substance ? layer.substance : energy_loss)});
  }
  return surfaces;
}

double compute_stopping_power(const Substance& substance, double momentum, double mass) {
  check_interaction_arguments(0, "length", momentum, mass);
  return compute_stopping_power(make_loss_model(substance), mass, square(momentum)).value /
         substance.radiation_length;
}

double compute_energy_loss(const Substance& substance, double length, double momentum,
                           double mass) {
  check_interaction_arguments(length, "length", momentum, mass);
  return apply_energy_loss(make_loss_model(substance), mass, 1 / momentum,
                           length / substance.radiation_length)
      .energy;
}

double compute_straggling(const Substance& substance, double length, double momentum, double mass) {
  check_interaction_arguments(length, "length", momentum, mass);
  return std::sqrt(compute_loss_variance(make_loss_model(substance), mass, square(momentum),
                                         length / substance.radiation_length));
}

double compute_scattering_angle(double radiation_lengths, double momentum, double mass) {
  check_interaction_arguments(radiation_lengths, "radiation_lengths", momentum, mass);
  return std::sqrt(
      compute_scattering_variance(mass, 1 / momentum, 1 / momentum, radiation_lengths));
}

}  // namespace femtobarn::tracks
