// The pi pi S-wave as a K-matrix with a production vector: the first element of (1 - i K rho)^-1 P.
//
// With G the couplings, D = diag(m^2 - s), F the smooth scattering term and a the Adler factor,
//   K = a (G D^-1 G' + F)  and  P = G D^-1 beta + phi.
// K is never formed, because it is infinite at the poles. Instead, with E = (1 - i a F rho)^-1,
//   R = E (phi + G y),  where  (D - i a G' rho E G) y = beta + i a G' rho E phi.
// F is 0 outside its first row and column, so E has a closed form, and the remaining matrix is
// symmetric and finite for all s.

#include "core/error_message.hpp"
#include "stats/amplitudes/lines/builders.hpp"
#include "stats/amplitudes/model/fields.hpp"
#include "stats/amplitudes/model/kinematics.hpp"

namespace femtobarn::amplitudes {
namespace {

constexpr std::size_t channel_count = 5;
constexpr std::size_t max_pole_count = 12;

// Anisovich and Sarantsev, Eur. Phys. J. A 16 (2003) 229, as used in arXiv:0804.2089.
constexpr std::array default_pole_masses{0.65100, 1.20360, 1.55817, 1.21000, 1.82206};
constexpr std::array default_couplings{0.22889, -0.55377, 0.0,      -0.39899, -0.34639,  //
                                       0.94128, 0.55095,  0.0,      0.39065,  0.31503,   //
                                       0.36856, 0.23888,  0.55639,  0.18340,  0.18681,   //
                                       0.33650, 0.40907,  0.85679,  0.19906,  -0.00984,  //
                                       0.18171, -0.17558, -0.79658, -0.00355, 0.22358};
constexpr std::array default_scattering{0.23399, 0.15044, -0.20545, 0.32825, 0.35412};

using ComplexVector = std::vector<ComplexExpr>;

/// Returns the list `name` of `shape`, or `defaults` if it is empty.
std::vector<Expr> read_k_matrix_constants(const Record& shape, const LineContext& context,
                                          std::string_view name, std::span<const double> defaults,
                                          std::optional<std::size_t> expected_count) {
  auto values = shape.get_field<std::vector<Expr>>(name, {});
  if (values.empty()) values.assign(defaults.begin(), defaults.end());
  if (values.size() != expected_count.value_or(values.size())) {
    throw_error(context.owner, ": `", name, "` has ", values.size(), " entries; it needs ",
                expected_count.value());
  }
  for (const Expr& value : values) check_line_argument(context, name, value);
  return values;
}

/// Returns (1 - pole) / (s - pole), for the field `name` as the pole.
Expr make_smooth_term(const Record& shape, const LineContext& context, std::string_view name) {
  const auto pole = shape.get_field<Expr>(name);
  const double start = check_line_argument(context, name, pole);
  const double threshold = context.mass_range.lower * context.mass_range.lower;
  if (start >= threshold) {
    throw_error(context.owner, ": `", name, "` is ", start, "; it must be below the threshold, ",
                threshold, " GeV^2");
  }
  return (1.0 - pole) * (1.0 / (context.s - pole));
}

ComplexVector make_channel_phase_spaces(const LineContext& context) {
  constexpr std::array four_pion_polynomial{0.00051,  -0.01933, 0.13851, -0.20840,
                                            -0.29744, 0.13655,  1.07885};
  const Expr& s = context.s;
  const Expr four_pions =
      where(s > 1.0, make_clamped_root(1.0 - 16 * charged_pion_mass * charged_pion_mass / s),
            smooth_max(make_polynomial(s, four_pion_polynomial), 0.0));
  return {make_phase_space_factor(s, 2 * charged_pion_mass, context),
          make_phase_space_factor(s, 2 * charged_kaon_mass, context), four_pions,
          make_phase_space_factor(s, 2 * eta_mass, context),
          make_phase_space_factor(s, eta_mass + eta_prime_mass, context)};
}

/// Solves a complex symmetric system by an LDL' factorisation. `matrix` is the lower triangle. Each
/// pivot is the denominator of a unitary amplitude, and so has no zero on the real axis.
ComplexVector solve_symmetric_system(std::vector<ComplexVector> matrix, ComplexVector vector) {
  const std::size_t size = vector.size();
  for (std::size_t k = 0; k < size; ++k) {
    const ComplexExpr inverse_pivot = ComplexExpr(1.0) / matrix[k][k];
    vector[k] = vector[k] * inverse_pivot;
    for (std::size_t i = size - 1; i > k; --i) {
      vector[i] = vector[i] - matrix[i][k] * vector[k];
      const ComplexExpr multiplier = matrix[i][k] * inverse_pivot;
      for (std::size_t j = k + 1; j <= i; ++j)
        matrix[i][j] = matrix[i][j] - multiplier * matrix[j][k];
      matrix[i][k] = multiplier;
    }
  }
  for (std::size_t k = size; k-- > 0;) {
    for (std::size_t i = k + 1; i < size; ++i) vector[k] = vector[k] - matrix[i][k] * vector[i];
  }
  return vector;
}

/// The factors of beta and of the smooth production terms in R.
struct ProductionResponses {
  ComplexVector poles;
  ComplexVector channels;
};

ProductionResponses make_production_responses(const Record& shape, const LineContext& context) {
  const std::vector<Expr> masses =
      read_k_matrix_constants(shape, context, "pole_masses", default_pole_masses, {});
  const std::size_t pole_count = masses.size();
  if (pole_count > max_pole_count)
    throw_error(context.owner, " has ", pole_count, " poles; the limit is ", max_pole_count);
  const std::vector<Expr> couplings = read_k_matrix_constants(
      shape, context, "couplings", default_couplings, pole_count * channel_count);
  const std::vector<Expr> scattering =
      read_k_matrix_constants(shape, context, "scattering", default_scattering, channel_count);
  const auto get_coupling = [&](std::size_t pole, std::size_t channel) -> const Expr& {
    return couplings[pole * channel_count + channel];
  };

  // loop[j] is i a rho_j.
  const Expr adler = make_smooth_term(shape, context, "adler_pole") *
                     (context.s - charged_pion_mass * charged_pion_mass / 2);
  ComplexVector loop = make_channel_phase_spaces(context);
  for (ComplexExpr& element : loop) element = ComplexExpr(0.0, adler) * element;

  // The first row of E is row / determinant, and i a rho E is
  // diag(0, loop[1], ..., loop[4]) + loop[0] row row' / determinant.
  const Expr smooth_scattering = make_smooth_term(shape, context, "scattering_pole");
  ComplexVector row(channel_count, {1.0});
  ComplexExpr feedback = scattering[0];
  for (std::size_t j = 1; j < channel_count; ++j) {
    row[j] = (scattering[j] * smooth_scattering) * loop[j];
    feedback = feedback + scattering[j] * row[j];
  }
  const ComplexExpr inverse_determinant =
      ComplexExpr(1.0) / (1.0 - smooth_scattering * loop[0] * feedback);

  ComplexVector projections(pole_count);  // G' row
  ComplexVector sources(pole_count);      // the first row of E G
  std::vector<ComplexVector> matrix(pole_count);
  for (std::size_t a = 0; a < pole_count; ++a) {
    for (std::size_t j = 0; j < channel_count; ++j)
      projections[a] = projections[a] + get_coupling(a, j) * row[j];
    sources[a] = projections[a] * inverse_determinant;
    const ComplexExpr weighted_source = loop[0] * sources[a];
    for (std::size_t b = 0; b <= a; ++b) {
      ComplexExpr element = weighted_source * projections[b];
      for (std::size_t j = 1; j < channel_count; ++j)
        element = element + (get_coupling(a, j) * get_coupling(b, j)) * loop[j];
      matrix[a].push_back(a == b ? (square(masses[a]) - context.s) - element : -element);
    }
  }

  ProductionResponses responses{solve_symmetric_system(std::move(matrix), sources), {}};
  ComplexExpr rescattering;
  for (std::size_t a = 0; a < pole_count; ++a)
    rescattering = rescattering + responses.poles[a] * sources[a];
  const ComplexExpr common_factor = inverse_determinant + loop[0] * rescattering;
  responses.channels.reserve(channel_count);
  for (std::size_t j = 0; j < channel_count; ++j) {
    ComplexExpr through_poles;
    for (std::size_t a = 0; j > 0 && a < pole_count; ++a)
      through_poles = through_poles + get_coupling(a, j) * responses.poles[a];
    responses.channels.push_back(row[j] * common_factor + loop[j] * through_poles);
  }
  return responses;
}

}  // namespace

Line build_k_matrix(const Record& shape, const LineContext& context) {
  check_line_spin(shape, context, 0);
  check_line_units(shape, context);
  const ProductionResponses responses = make_production_responses(shape, context);
  Line line{.terms = {}, .has_separate_scales = true};
  const auto add_terms = [&](std::string_view name, const ComplexVector& values,
                             const Expr& factor) {
    const ComplexVector coefficients = read_complex_list(shape, name);
    if (coefficients.size() > values.size()) {
      throw_error(context.owner, ": `", name, "` has ", coefficients.size(),
                  " entries; give at most ", values.size());
    }
    for (std::size_t k = 0; k < coefficients.size(); ++k)
      line.terms.push_back({coefficients[k], values[k] * factor});
  };
  add_terms("beta", responses.poles, 1.0);
  add_terms("phi", responses.channels, make_smooth_term(shape, context, "production_pole"));
  return line;
}

KMatrix::KMatrix(const std::vector<ComplexExpr>& beta, const std::vector<ComplexExpr>& phi,
                 const KMatrixOptions& options)
    : LineShape(Record("KMatrix", {{"beta", make_complex_list_field(beta)},
                                   {"phi", make_complex_list_field(phi)},
                                   {"production_pole", options.production_pole},
                                   {"scattering_pole", options.scattering_pole},
                                   {"adler_pole", options.adler_pole},
                                   {"pole_masses", options.pole_masses},
                                   {"couplings", options.couplings},
                                   {"scattering", options.scattering}})) {}

}  // namespace femtobarn::amplitudes
