#pragma once

/// @file
/// Line shapes R(s) of waves. docs/amplitudes-line-shapes.md has their formulas. Masses and widths
/// are in GeV, and s is the squared mass of the wave's pair.

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "femtobarn/amplitudes/coefficients.hpp"

namespace femtobarn::amplitudes {

/// The dependence of a wave on the mass of its pair. The wave supplies the spin, the radius and the
/// masses of the daughters, so one line shape can serve several waves.
struct LineShape : Record {
  /// Converts a field of a wave. The kind and the fields are validated when a model is built.
  /// @param record A record whose kind is the name of a class derived from LineShape.
  explicit LineShape(const Record& record) : Record(record) {}
};

/// The relativistic Breit-Wigner function 1 / (m0^2 - s - i m0 Gamma(s)).
struct BreitWigner : LineShape {
  /// @param mass The pole mass m0, in GeV.
  /// @param width The width at the pole mass, in GeV.
  /// @param running_width Whether the width depends on s. Otherwise it is constant.
  BreitWigner(const Expr& mass, const Expr& width, bool running_width = true);
};

/// The Gounaris-Sakurai function, for a vector resonance that decays to two pions.
struct GounarisSakurai : LineShape {
  /// @param mass The pole mass, in GeV.
  /// @param width The width at the pole mass, in GeV.
  GounarisSakurai(const Expr& mass, const Expr& width);
};

/// A decay channel of a Flatte line shape.
struct FlatteChannel : Record {
  /// @param coupling The coupling g, in GeV^2.
  /// @param mass_a The mass of the first particle, in GeV.
  /// @param mass_b The mass of the second particle, in GeV.
  FlatteChannel(const Expr& coupling, double mass_a, double mass_b);
};

/// The Flatte function 1 / (m0^2 - s - i sum of g rho(s)).
struct Flatte : LineShape {
  /// @param mass The mass m0, in GeV.
  /// @param channels The decay channels.
  Flatte(const Expr& mass, const std::vector<FlatteChannel>& channels);
  /// Creates the f0(980), with the isospin average of charged and neutral pions and kaons.
  /// @param mass The mass m0, in GeV.
  /// @param pion_coupling The coupling to two pions, in GeV^2.
  /// @param kaon_coupling The coupling to two kaons, in GeV^2.
  Flatte(const Expr& mass, const Expr& pion_coupling, const Expr& kaon_coupling);
};

/// The options of a Lass line shape.
struct LassOptions {
  Expr scattering_length = 2.07;  ///< The length a, in 1/GeV.
  Expr effective_range = 3.32;    ///< The range r, in 1/GeV.
  double cutoff = 1.8;  ///< The mass above which the non-resonant term is 0, in GeV; or infinity.
};

/// The LASS form of the K pi S-wave: an effective-range term and a resonance.
struct Lass : LineShape {
  /// @param mass The mass of the resonance, in GeV.
  /// @param width Its width, in GeV.
  /// @param options The effective-range term.
  Lass(const Expr& mass, const Expr& width, const LassOptions& options = {});
};

/// The options of a GeneralisedLass line shape.
struct GeneralisedLassOptions {
  Expr scattering_length = 2.07;    ///< The length a, in 1/GeV.
  Expr effective_range = 3.32;      ///< The range r, in 1/GeV.
  Expr background_magnitude = 1.0;  ///< The factor F of the effective-range term.
  Expr background_phase = 0.0;      ///< Its phase phi_F, in radians.
  Expr resonance_magnitude = 1.0;   ///< The factor R of the resonant term.
  Expr resonance_phase = 0.0;       ///< Its phase phi_R, in radians.
};

/// The LASS form with a magnitude and a phase for each of its two terms.
struct GeneralisedLass : LineShape {
  /// @param mass The mass of the resonance, in GeV.
  /// @param width Its width, in GeV.
  /// @param options The two terms.
  GeneralisedLass(const Expr& mass, const Expr& width, const GeneralisedLassOptions& options = {});
};

/// The options of a RhoOmega line shape.
struct RhoOmegaOptions {
  Expr omega_mass = 0.78265;     ///< The mass of the omega, in GeV.
  Expr omega_width = 0.00849;    ///< Its constant width, in GeV.
  ComplexExpr mixing{1.0, 0.0};  ///< The production amplitude b of the omega relative to the rho.
  Expr delta = 0.00215;          ///< The electromagnetic mixing parameter, in GeV.
  bool denominator = true;       ///< Whether to divide by 1 - E^2 R_rho R_omega.
};

/// The rho with its electromagnetic mixing with the omega.
struct RhoOmega : LineShape {
  /// @param rho The line shape of the rho: a BreitWigner or a GounarisSakurai.
  /// @param options The omega and the mixing.
  explicit RhoOmega(const LineShape& rho, const RhoOmegaOptions& options = {});
};

/// A pole 1 / ((a - i b)^2 - s) in the complex mass plane.
struct Pole : LineShape {
  /// @param mass The real part a, in GeV.
  /// @param half_width The magnitude b of the imaginary part, in GeV.
  Pole(const Expr& mass, const Expr& half_width);
};

/// A non-resonant term.
struct NonResonant : LineShape {
  /// Creates the constant 1.
  NonResonant();
  /// @param alpha The slope in 1/GeV^2, or the dimensionless exponent.
  /// @param form "exponential" for exp(-alpha s), or "power" for s^(-alpha). For the identical
  /// particles 1 and 2, "exponential_sum" is exp(-alpha s13) + exp(-alpha s23), and
  /// "exponential_min" is exp(-alpha min(s13, s23)).
  explicit NonResonant(const Expr& alpha, const std::string& form = "exponential");
};

/// The options of a Spline line shape.
struct SplineOptions {
  std::string variable = "m";           ///< The variable of the polynomials and knots: "m" or "s".
  std::string interpolation = "cubic";  ///< "cubic", "linear", or "constant" between the knots.
  std::string ends = "not-a-knot";      ///< The end condition of a cubic: also "natural".
};

/// A model-independent wave: complex values at knots, interpolated. It is 0 outside the knots.
struct Spline : LineShape {
  /// Interpolates the real and the imaginary part.
  /// @param knots The ascending positions, in GeV, or in GeV^2 for the variable "s".
  /// @param values The value at each knot; for constant interpolation, between each two knots.
  /// @param options The variable and the interpolation.
  Spline(const std::vector<double>& knots, const std::vector<ComplexExpr>& values,
         const SplineOptions& options = {});
  /// Interpolates the magnitude and the phase.
  /// @param knots The ascending positions, in GeV, or in GeV^2 for the variable "s".
  /// @param magnitudes The magnitude at each knot.
  /// @param phases The phase at each knot, in radians, without jumps of 2 pi.
  /// @param options The variable and the interpolation.
  Spline(const std::vector<double>& knots, const std::vector<Expr>& magnitudes,
         const std::vector<Expr>& phases, const SplineOptions& options = {});
};

/// The constants of a KMatrix. Empty lists select those of Anisovich and Sarantsev for the pi pi
/// S-wave, whose channels are pi pi, K K, 4 pi, eta eta and eta eta'.
struct KMatrixOptions {
  Expr production_pole = -0.07;     ///< The pole sP of the smooth production term, in GeV^2.
  Expr scattering_pole = -3.92637;  ///< The pole s0 of the smooth scattering term, in GeV^2.
  Expr adler_pole = -0.15;          ///< The pole sA of the Adler factor, in GeV^2.
  std::vector<Expr> pole_masses{};  ///< The bare masses, in GeV.
  std::vector<Expr> couplings{};    ///< For each pole, its five couplings g, in GeV.
  std::vector<Expr> scattering{};   ///< The first row f_1j of the smooth scattering term.
};

/// The pi pi S-wave as a K-matrix with a production vector.
struct KMatrix : LineShape {
  /// @param beta The production coupling of each pole, in GeV. Omitted ones are 0.
  /// @param phi The smooth production term of each channel. Omitted ones are 0.
  /// @param options The constants.
  KMatrix(const std::vector<ComplexExpr>& beta, const std::vector<ComplexExpr>& phi,
          const KMatrixOptions& options = {});
};

/// @name The variables of a FormulaLine
/// A wave replaces them by the kinematics of its pair.
/// @{

/// @return The squared mass s of the pair, in GeV^2.
Observable get_line_squared_mass();
/// @return The momentum q of the daughters in the pair's rest frame, in GeV.
Observable get_line_momentum();
/// @}

/// A user-defined line shape, with the same derivatives and speed as the others.
struct FormulaLine : LineShape {
  /// Receives the squared mass s, in GeV^2, and returns R(s).
  using Function = std::function<ComplexExpr(const Expr& s)>;

  /// @param formula Called once, to build the expression.
  /// @param mass The mass at which the wave's barrier factors are 1, in GeV. If it is omitted, the
  /// wave has no barrier factors.
  explicit FormulaLine(const Function& formula, const std::optional<Expr>& mass = {});
  /// @param formula Complex formula text, such as "1 / (m0^2 - s - 1j * m0 * g)". It may use the
  /// pair's `s` and `m`, and the breakup momentum `q`, in GeV.
  /// @param names The value of each other name in the text.
  /// @param mass The mass at which the wave's barrier factors are 1, in GeV.
  FormulaLine(const std::string& formula, const std::map<std::string, AnyExpr>& names,
              const std::optional<Expr>& mass = {});
};

}  // namespace femtobarn::amplitudes
