#pragma once

/// @file
/// Substances, passive material, and their interactions with a heavy particle of unit charge.
/// Constants are those of the Particle Data Group's tables of atomic and nuclear properties.

#include <array>
#include <limits>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

namespace femtobarn::tracks {

inline constexpr double electron_mass = 0.51099895e-3;  ///< In GeV.
inline constexpr double muon_mass = 0.1056583755;       ///< In GeV.
inline constexpr double pion_mass = 0.13957039;         ///< Of the charged pion, in GeV.
inline constexpr double kaon_mass = 0.493677;           ///< Of the charged kaon, in GeV.
inline constexpr double proton_mass = 0.93827208816;    ///< In GeV.

/// Sternheimer's parameters of the density effect (At. Data Nucl. Data Tables 30 (1984) 261).
/// With x = log10(beta gamma), delta = 2 ln(10) x - c + a (x1 - x)^k from x0 to x1.
struct DensityEffect {
  double a = 0;       ///< The coefficient of the transition.
  double k = 3;       ///< The exponent of the transition.
  double x0 = 0;      ///< The start of the transition.
  double x1 = 0;      ///< The end of the transition.
  double c = 0;       ///< 1 + 2 ln(I / plasma energy). Another density shifts x0, x1 and c.
  double delta0 = 0;  ///< The value at x0; 0 for an insulator.
};

/// The properties of a substance that determine the ionisation loss in it.
struct Substance {
  double z_over_a = 0;                ///< The electrons per unit of mass, in mol/g.
  double mean_excitation_energy = 0;  ///< I, in eV.
  double density = 0;                 ///< In g/cm^3.
  double radiation_length = 0;        ///< In mm, at that density.
  /// By default, the general formula of Sternheimer and Peierls (Phys. Rev. B 3 (1971) 3681).
  std::optional<DensityEffect> density_effect{};
};

/// Be.
inline constexpr Substance beryllium{0.44384, 63.7, 1.848, 352.8,
                                     DensityEffect{0.80392, 2.4339, 0.0592, 1.6922, 2.7847, 0.14}};
/// C, as graphite.
inline constexpr Substance carbon{0.49955, 78, 2.210, 193.2,
                                  DensityEffect{0.20762, 2.9532, -0.0090, 2.4817, 2.8926, 0.14}};
/// Al.
inline constexpr Substance aluminium{0.48181, 166, 2.699, 88.97,
                                     DensityEffect{0.08024, 3.6345, 0.1708, 3.0127, 4.2395, 0.12}};
/// Si.
inline constexpr Substance silicon{0.49848, 173, 2.329, 93.70,
                                   DensityEffect{0.14921, 3.2546, 0.2015, 2.8716, 4.4355, 0.14}};
/// Fe.
inline constexpr Substance iron{0.46557, 286, 7.874, 17.57,
                                DensityEffect{0.14680, 2.9632, -0.0012, 3.1531, 4.2911, 0.12}};
/// Cu.
inline constexpr Substance copper{0.45636, 322, 8.960, 14.36,
                                  DensityEffect{0.14339, 2.9044, -0.0254, 3.2792, 4.4190, 0.08}};
/// W.
inline constexpr Substance tungsten{0.40252, 727, 19.30, 3.504,
                                    DensityEffect{0.15509, 2.8447, 0.2167, 3.4960, 5.4059, 0.14}};
/// Pb.
inline constexpr Substance lead{0.39575, 823, 11.35, 5.612,
                                DensityEffect{0.09359, 3.1608, 0.3776, 3.8073, 6.2018, 0.14}};
/// The base of plastic scintillators.
inline constexpr Substance polystyrene{0.53768, 68.7, 1.060, 413.1,
                                       DensityEffect{0.16454, 3.2224, 0.1647, 2.5031, 3.2999, 0}};
/// He, at 20 degrees Celsius and 1 atm.
inline constexpr Substance helium{0.49967, 41.8, 1.663e-4, 5.671e6,
                                  DensityEffect{0.13443, 5.8347, 2.2017, 3.6122, 11.1393, 0}};
/// Ne, at 20 degrees Celsius and 1 atm.
inline constexpr Substance neon{0.49555, 137, 8.385e-4, 3.450e5,
                                DensityEffect{0.08064, 3.5771, 2.0735, 4.6421, 11.9041, 0}};
/// Ar, at 20 degrees Celsius and 1 atm.
inline constexpr Substance argon{0.45059, 188, 1.662e-3, 1.176e5,
                                 DensityEffect{0.19714, 2.9618, 1.7635, 4.4855, 11.9480, 0}};
/// CO2, at 20 degrees Celsius and 1 atm.
inline constexpr Substance carbon_dioxide{
    0.49989, 85, 1.842e-3, 1.965e5, DensityEffect{0.11768, 3.3227, 1.6294, 4.1825, 10.1537, 0}};
/// Dry air, at 20 degrees Celsius and 1 atm.
inline constexpr Substance air{0.49919, 85.7, 1.205e-3, 3.039e5,
                               DensityEffect{0.10914, 3.3994, 1.7418, 4.2759, 10.5961, 0}};

/// @return The predefined substances, with their names.
std::span<const std::pair<std::string_view, Substance>> list_substances();

/// @param substance The substance to validate.
/// @throws ArgumentError if a property is not finite or is outside its physical range.
void check_substance(const Substance& substance);

/// Makes a mixture, such as a chamber's gas, by Bragg's additivity rule.
/// @param components Each substance with its fraction of the volume. The fractions sum to 1.
/// @return The mixture.
Substance mix_substances(std::span<const std::pair<Substance, double>> components);

/// Material that measures nothing: a thin cylinder about the z axis, or a disc perpendicular to it.
struct PassiveLayer {
  /// The lower and upper limit of a coordinate, in mm.
  using Range = std::array<double, 2>;
  /// The range without limits.
  static constexpr Range unlimited{-std::numeric_limits<double>::infinity(),
                                   std::numeric_limits<double>::infinity()};

  bool is_disc = false;      ///< Whether the layer is a disc.
  double position = 0;       ///< A cylinder's radius or a disc's z, in mm.
  double thickness = 0;      ///< In radiation lengths, at normal incidence.
  Range extent = unlimited;  ///< In mm: of z for a cylinder, and of r for a disc.
  /// By default, the substance of the call's `energy_loss`.
  std::optional<Substance> substance{};

  /// Makes a cylinder, such as a beam pipe.
  /// @param radius In mm.
  /// @param thickness In radiation lengths.
  /// @param substance By default, the substance of the call's `energy_loss`.
  /// @param z_range The cylinder's extent, in mm.
  static PassiveLayer cylinder(double radius, double thickness,
                               const std::optional<Substance>& substance = {},
                               const Range& z_range = unlimited) {
    return {false, radius, thickness, z_range, substance};
  }

  /// Makes a disc or a ring.
  /// @param z In mm.
  /// @param thickness In radiation lengths.
  /// @param substance By default, the substance of the call's `energy_loss`.
  /// @param r_range The inner and outer radius, in mm.
  static PassiveLayer disc(double z, double thickness,
                           const std::optional<Substance>& substance = {},
                           const Range& r_range = unlimited) {
    return {true, z, thickness, r_range, substance};
  }
};

/// @param layers The layers to validate.
/// @throws ArgumentError for an invalid position, thickness, extent or substance.
void check_passive_layers(std::span<const PassiveLayer> layers);

/// Computes the mean ionisation loss per length, by Bethe's formula with the density effect.
/// @param substance The substance that is crossed.
/// @param momentum The particle's momentum, in GeV.
/// @param mass The particle's mass, in GeV.
/// @return The loss in GeV/mm. Below beta gamma = 0.05, where the formula fails, the value there.
double compute_stopping_power(const Substance& substance, double momentum, double mass);

/// Integrates the mean ionisation loss along a path.
/// @param substance The substance that is crossed.
/// @param length The path length, in mm.
/// @param momentum The particle's momentum at the start, in GeV.
/// @param mass The particle's mass, in GeV.
/// @return The loss in GeV; the whole kinetic energy if the particle stops.
double compute_energy_loss(const Substance& substance, double length, double momentum, double mass);

/// Computes the standard deviation of the ionisation loss in a thin layer, by Bohr's formula.
/// @param substance The substance that is crossed.
/// @param length The path length, in mm.
/// @param momentum The particle's momentum, in GeV.
/// @param mass The particle's mass, in GeV.
/// @return The standard deviation, in GeV.
double compute_straggling(const Substance& substance, double length, double momentum, double mass);

/// Computes the width of the projected angle of multiple scattering, by Highland's formula.
/// @param radiation_lengths The path length, in radiation lengths.
/// @param momentum The particle's momentum, in GeV.
/// @param mass The particle's mass, in GeV.
/// @return theta_0, in radians.
double compute_scattering_angle(double radiation_lengths, double momentum, double mass);

}  // namespace femtobarn::tracks
