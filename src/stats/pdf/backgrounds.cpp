// Smooth background shapes: exponentials, polynomials, and the gamma and log-normal distributions.

#include <cmath>

#include "core/error_message.hpp"
#include "graph/expression/legendre.hpp"
#include "graph/quadrature/rules.hpp"
#include "stats/pdf/curve.hpp"

namespace femtobarn::stats {
namespace {

constexpr std::size_t max_coefficients = 256;

/// Scales the exponential to 1 at the end of the extent where it is greatest, so that it cannot
/// overflow.
Curve make_exponential(const Extent& extent, const Observable& x, const Expr& slope) {
  const Expr is_falling = smooth_less(slope, 0.0);
  const Expr anchor = where(is_falling, extent.core.lower, extent.core.upper);
  const Expr decay_slope = where(is_falling, slope, -slope);
  const auto integral = [=](const Expr& a, const Expr& b) {
    return exp(slope * (where(is_falling, a, b) - anchor)) * (b - a) *
           exprel(decay_slope * (b - a));
  };
  return {.value = annotate_breakpoint(exp(slope * (x - anchor)), x, anchor, 4.0 / slope),
          .integral = integral,
          .log_scale = slope * anchor};
}

using PolynomialBasis = std::function<std::vector<Expr>(const Expr& x)>;

void check_coefficients(const char* kind, std::size_t count, std::size_t min_count) {
  if (count < min_count || count > max_coefficients - 1 + min_count) {
    throw_error(kind, " has ", count, " coefficients; give ", min_count, " to ",
                max_coefficients - 1 + min_count);
  }
}

/// Returns the sum of coefficients times basis polynomials. Gauss quadrature integrates these
/// exactly and, unlike a difference of antiderivatives, loses no digits on a narrow interval far
/// from 0.
Curve make_linear_combination(const Observable& x, const std::vector<Expr>& coefficients,
                              const PolynomialBasis& basis) {
  const auto combine = [coefficients](std::vector<Expr> terms) {
    for (std::size_t k = 0; k < terms.size(); ++k) terms[k] = coefficients[k] * terms[k];
    return sum_expressions(terms);
  };
  const std::size_t count = coefficients.size();
  return {
      combine(basis(x)), [=](const Expr& a, const Expr& b) {
        const Expr middle = 0.5 * (a + b);
        const Expr half_width = 0.5 * (b - a);
        std::vector<Expr> moments(count);
        for (const auto [node, weight] : compute_gauss_points(static_cast<int>(count + 1) / 2)) {
          const std::vector<Expr> values = basis(middle + half_width * node);
          for (std::size_t k = 0; k < count; ++k) moments[k] = moments[k] + weight * values[k];
        }
        return half_width * combine(moments);
      }};
}

std::vector<Expr> list_powers(const Expr& x, std::size_t count) {
  std::vector<Expr> result{1.0};
  while (result.size() < count) result.push_back(result.size() == 1 ? x : result.back() * x);
  return result;
}

Curve make_polynomial(const Observable& x, const std::vector<Expr>& coefficients) {
  check_coefficients("Polynomial", coefficients.size(), 1);
  Curve curve = make_linear_combination(
      x, coefficients,
      [count = coefficients.size()](const Expr& point) { return list_powers(point, count); });
  curve.sign_guards = {curve.value};
  return curve;
}

/// Returns 1 plus a series of polynomials that are at most 1 in magnitude on the range of `x`.
/// `list_polynomials(u, count)` returns the first `count` of them, for u from -1 to 1.
Curve make_orthogonal_series(const char* kind, const Observable& x, std::vector<Expr> coefficients,
                             std::vector<Expr> (*list_polynomials)(const Expr&, std::size_t)) {
  check_coefficients(kind, coefficients.size(), 0);
  Expr lower_bound = 1.0;
  for (const Expr& coefficient : coefficients) lower_bound = lower_bound - abs(coefficient);
  coefficients.insert(coefficients.begin(), 1.0);
  Curve curve =
      make_linear_combination(x, coefficients, [=, count = coefficients.size()](const Expr& point) {
        const Expr u = (point - 0.5 * (x.lower() + x.upper())) * (2 / (x.upper() - x.lower()));
        return list_polynomials(u, count);
      });
  curve.sign_guards = {lower_bound};
  return curve;
}

Curve make_chebyshev(const Observable& x, const std::vector<Expr>& coefficients) {
  return make_orthogonal_series("Chebyshev", x, coefficients, [](const Expr& u, std::size_t count) {
    std::vector<Expr> t{1.0, u};
    while (t.size() < count) t.push_back(2.0 * u * t.back() - t[t.size() - 2]);
    t.resize(count);
    return t;
  });
}

Curve make_legendre(const Observable& x, const std::vector<Expr>& coefficients) {
  return make_orthogonal_series("Legendre", x, coefficients, [](const Expr& u, std::size_t count) {
    return list_legendre_functions(static_cast<int>(count) - 1, 0, u);
  });
}

Curve make_bernstein(const Observable& x, const std::vector<Expr>& coefficients) {
  check_coefficients("Bernstein", coefficients.size(), 1);
  Curve curve =
      make_linear_combination(x, coefficients, [x, count = coefficients.size()](const Expr& point) {
        const double scale = 1 / (x.upper() - x.lower());
        std::vector<Expr> result = list_powers((point - x.lower()) * scale, count);
        const std::vector<Expr> complement_powers = list_powers((x.upper() - point) * scale, count);
        double binomial = 1;
        for (std::size_t k = 0; k < count; ++k) {
          result[k] = binomial * result[k] * complement_powers[count - 1 - k];
          binomial *= static_cast<double>(count - 1 - k) / static_cast<double>(k + 1);
        }
        return result;
      });
  curve.sign_guards = coefficients;
  return curve;
}

/// Scales the curve to 1 at the middle of the extent, so that a large offset of `x` cannot
/// overflow.
Curve make_exponential_polynomial(const Extent& extent, const Observable& x,
                                  const std::vector<Expr>& coefficients) {
  check_coefficients("ExponentialPolynomial", coefficients.size(), 1);
  const double middle = 0.5 * (extent.core.lower + extent.core.upper);
  std::vector<Expr> terms = list_powers(x, coefficients.size() + 1);
  Expr log_scale = 0.0;
  for (std::size_t k = 1; k < terms.size(); ++k) {
    terms[k] = coefficients[k - 1] * (terms[k] - std::pow(middle, k));
    log_scale = log_scale + coefficients[k - 1] * std::pow(middle, k);
  }
  const Expr exponent = sum_expressions(std::span(terms).subspan(1));
  return {.value = annotate_breakpoint(exp(exponent), exponent, 0.0, 0.0, BreakpointKind::exponent),
          .has_unknown_mode = true,
          .log_scale = log_scale};
}

/// Integrates over y = ln(x / scale), in which the integrand is regular even if the density
/// diverges at 0.
Curve make_gamma(const Observable& x, const Expr& shape, const Expr& scale, const Expr& location) {
  // The density and the integrand are scaled by their value at this y, to avoid overflow.
  const Expr peak = stop_gradient(log(shape));
  const auto log_integrand = [=](const Expr& y, const Expr& t) {
    return shape * (y - peak) - (t - stop_gradient(shape));
  };
  const Expr is_inside = x > location;
  const Expr t = where(is_inside, (x - location) / scale, 1.0);
  const Expr value = where(is_inside, exp(log_integrand(log(t), t) - log(t)), 0.0);
  const Expr mean = location + shape * scale;
  Curve curve{
      annotate_breakpoint(value, x, mean, sqrt(shape) * scale), [=](const Expr& a, const Expr& b) {
        const Expr y = make_bound_variable();
        const auto transform_limit = [&](const Expr& point, const Expr& fallback) {
          const Expr is_above = smooth_less(location, point);
          return where(is_above, log(where(is_above, (point - location) / scale, 1.0)), fallback);
        };
        const Expr upper = transform_limit(b, -1e6);
        const Expr lower =
            transform_limit(a, stop_gradient(smooth_min(upper, peak) - 40.0 / shape - 10.0));
        const Expr integrand =
            annotate_breakpoint(exp(log_integrand(y, exp(y))), y, peak, 1.0 / sqrt(shape + 1.0));
        return where(smooth_less(location, b), scale * integrate(integrand, y, lower, upper), 0.0);
      }};
  curve.support_lower_bound = unbounded_support;
  curve.modes = {mean};
  curve.log_scale = shape * peak - stop_gradient(shape) + (shape - 1.0) * log(scale);
  return curve;
}

Curve make_log_normal(const Observable& x, const Expr& mu, const Expr& sigma) {
  const auto standardise = [=](const Expr& logarithm) { return (logarithm - mu) / sigma; };
  const auto transform_limit = [=](const Expr& point) {
    return where(smooth_less(0.0, point), standardise(log(point)), -1e100);
  };
  const Expr value =
      where(smooth_less(0.0, x), exp(-0.5 * square(standardise(log(x))) - log(x)), 0.0);
  const Expr mode = exp(mu - square(sigma));
  const auto integral = [=](const Expr& a, const Expr& b) {
    return sigma * integrate_gaussian(transform_limit(a), transform_limit(b));
  };
  return {.value = annotate_breakpoint(value, x, mode, mode * sigma),
          .integral = integral,
          .support_lower_bound = 0.0,
          .modes = {mode}};
}

}  // namespace

void add_background_kinds(KindTable& table) {
  using enum ArgumentRole;
  using enum ArgumentSign;
  table.push_back(
      define_curve("Exponential", make_exponential, {{"x", observable}, {"slope", slope}}));
  table.push_back(define_curve("ExponentialPolynomial", make_exponential_polynomial,
                               {{"x", observable}, {"coefficients", coefficient}}));
  table.push_back(define_curve("Polynomial", make_polynomial,
                               {{"x", observable}, {"coefficients", coefficient}}));
  table.push_back(define_curve("Chebyshev", make_chebyshev,
                               {{"x", observable}, {"coefficients", coefficient}}));
  table.push_back(
      define_curve("Legendre", make_legendre, {{"x", observable}, {"coefficients", coefficient}}));
  table.push_back(define_curve("Bernstein", make_bernstein,
                               {{"x", observable}, {"coefficients", coefficient}}));
  table.push_back(define_curve("Gamma", make_gamma,
                               {{"x", observable},
                                {"shape", tail, positive},
                                {"scale", width, positive},
                                {"location", edge}}));
  table.push_back(define_curve("LogNormal", make_log_normal,
                               {{"x", observable}, {"mu", location}, {"sigma", width, positive}}));
}

Exponential::Exponential(const Observable& x, const Expr& slope)
    : Shape(make_shape_from_list("Exponential", {x, slope})) {}

ExponentialPolynomial::ExponentialPolynomial(const Observable& x,
                                             const std::vector<Expr>& coefficients)
    : Shape(make_shape_from_list("ExponentialPolynomial", {x, coefficients})) {}

Polynomial::Polynomial(const Observable& x, const std::vector<Expr>& coefficients)
    : Shape(make_shape_from_list("Polynomial", {x, coefficients})) {}

Chebyshev::Chebyshev(const Observable& x, const std::vector<Expr>& coefficients)
    : Shape(make_shape_from_list("Chebyshev", {x, coefficients})) {}

Legendre::Legendre(const Observable& x, const std::vector<Expr>& coefficients)
    : Shape(make_shape_from_list("Legendre", {x, coefficients})) {}

Bernstein::Bernstein(const Observable& x, const std::vector<Expr>& coefficients)
    : Shape(make_shape_from_list("Bernstein", {x, coefficients})) {}

Gamma::Gamma(const Observable& x, const Expr& shape, const Expr& scale, const Expr& location)
    : Shape(make_shape_from_list("Gamma", {x, shape, scale, location})) {}

LogNormal::LogNormal(const Observable& x, const Expr& mu, const Expr& sigma)
    : Shape(make_shape_from_list("LogNormal", {x, mu, sigma})) {}

}  // namespace femtobarn::stats
