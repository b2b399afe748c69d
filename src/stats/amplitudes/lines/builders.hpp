#pragma once

// The builders of the kinds of line shapes, and what they share.

#include "stats/amplitudes/lines/line.hpp"

namespace femtobarn::amplitudes {

/// The masses in the definitions of line shapes, in GeV.
inline constexpr double charged_pion_mass = 0.13957018;
inline constexpr double neutral_pion_mass = 0.1349766;
inline constexpr double charged_kaon_mass = 0.493677;
inline constexpr double neutral_kaon_mass = 0.497614;
inline constexpr double eta_mass = 0.547862;
inline constexpr double eta_prime_mass = 0.95778;

Line build_breit_wigner(const Record& shape, const LineContext& context);
Line build_gounaris_sakurai(const Record& shape, const LineContext& context);
Line build_flatte(const Record& shape, const LineContext& context);
Line build_lass(const Record& shape, const LineContext& context);
Line build_generalised_lass(const Record& shape, const LineContext& context);
Line build_rho_omega(const Record& shape, const LineContext& context);
Line build_pole(const Record& shape, const LineContext& context);
Line build_spline(const Record& shape, const LineContext& context);
Line build_k_matrix(const Record& shape, const LineContext& context);

/// Throws unless `value`, the argument `name` of a line shape, is finite and has the `sign` at the
/// initial values of its parameters. Returns that initial value.
double check_line_argument(const LineContext& context, std::string_view name, const Expr& value,
                           ArgumentSign sign = ArgumentSign::any);

/// Returns the field `name` of `shape`, after check_line_argument().
Expr read_line_argument(const Record& shape, const LineContext& context, std::string_view name,
                        ArgumentSign sign = ArgumentSign::any);

/// Throws unless the wave has the only spin for which `shape` is defined.
void check_line_spin(const Record& shape, const LineContext& context, int expected_spin);

/// Throws if the masses of `context` are evidently not in GeV, the unit of the constants of
/// `shape`.
void check_line_units(const Record& shape, const LineContext& context);

/// Returns sqrt(1 - threshold^2 / s), which is i times a positive root below the threshold.
ComplexExpr make_phase_space_factor(const Expr& s, double threshold, const LineContext& context);

}  // namespace femtobarn::amplitudes
