// Complex operators and functions. They use only public real functions, so that their parts can be
// printed and pickled, and no comparison, which would mark a parameter as non-smooth.

#include "femtobarn/graph/complex.hpp"

#include <cmath>
#include <numbers>

#include "graph/expression/dependence.hpp"
#include "graph/expression/function_table.hpp"

namespace femtobarn::graph {
namespace {

bool is_constant_value(const Expr& a, double value) {
  return is_constant(a) && a.node().value == value;
}

Expr add_parts(const Expr& a, const Expr& b) {
  if (is_zero(a)) return b;
  return is_zero(b) ? a : a + b;
}

Expr subtract_parts(const Expr& a, const Expr& b) {
  if (is_zero(b)) return a;
  return is_zero(a) ? -b : a - b;
}

Expr multiply_parts(const Expr& a, const Expr& b) {
  if (is_zero(a) || is_zero(b)) return 0.0;
  if (is_constant_value(a, 1)) return b;
  return is_constant_value(b, 1) ? a : a * b;
}

Expr select_parts(const Expr& condition, const Expr& yes, const Expr& no) {
  return is_zero(yes) && is_zero(no) ? yes : where(condition, yes, no);
}

ComplexExpr expand_complex_power(const ComplexExpr& base, int power) {
  if (power < 0) return 1.0 / expand_complex_power(base, -power);
  if (power <= 1) return power == 0 ? ComplexExpr(1.0) : base;
  const ComplexExpr half = expand_complex_power(base, power / 2);
  return power % 2 == 0 ? half * half : half * half * base;
}

}  // namespace

Expr sqrt_real(const Expr& x, const Expr& y) {
  const Expr is_positive = smooth_less(0.0, x);
  if (is_zero(y)) {  // 0 * x keeps a NaN
    return record_call(where(is_positive, sqrt(x), 0.0 * x), {"sqrt_real", {x, y}});
  }
  // The part of larger magnitude has no cancellation, and the product of the two parts is y / 2.
  const Expr larger = sqrt(0.5 * (hypot(x, y) + smooth_sign(x) * x));
  const Expr smaller = where(larger, 0.5 * smooth_sign(y) * y / larger, 0.0 * x * y);
  return record_call(where(is_positive, larger, smaller), {"sqrt_real", {x, y}});
}

ComplexExpr operator-(const ComplexExpr& a) { return ComplexExpr() - a; }

ComplexExpr operator+(const ComplexExpr& a, const ComplexExpr& b) {
  return {add_parts(a.real(), b.real()), add_parts(a.imag(), b.imag())};
}

ComplexExpr operator-(const ComplexExpr& a, const ComplexExpr& b) {
  return {subtract_parts(a.real(), b.real()), subtract_parts(a.imag(), b.imag())};
}

ComplexExpr operator*(const ComplexExpr& a, const ComplexExpr& b) {
  return {subtract_parts(multiply_parts(a.real(), b.real()), multiply_parts(a.imag(), b.imag())),
          add_parts(multiply_parts(a.real(), b.imag()), multiply_parts(a.imag(), b.real()))};
}

ComplexExpr operator/(const ComplexExpr& a, const ComplexExpr& b) {
  if (is_zero(b.imag())) return a * (1.0 / b.real());
  return a * (conj(b) * (1.0 / norm(b)));
}

ComplexExpr operator+(const ComplexExpr& a, const Expr& b) { return a + ComplexExpr(b); }
ComplexExpr operator+(const Expr& a, const ComplexExpr& b) { return ComplexExpr(a) + b; }
ComplexExpr operator-(const ComplexExpr& a, const Expr& b) { return a - ComplexExpr(b); }
ComplexExpr operator-(const Expr& a, const ComplexExpr& b) { return ComplexExpr(a) - b; }
ComplexExpr operator*(const ComplexExpr& a, const Expr& b) { return a * ComplexExpr(b); }
ComplexExpr operator*(const Expr& a, const ComplexExpr& b) { return ComplexExpr(a) * b; }
ComplexExpr operator/(const ComplexExpr& a, const Expr& b) { return a / ComplexExpr(b); }
ComplexExpr operator/(const Expr& a, const ComplexExpr& b) { return ComplexExpr(a) / b; }

Expr norm(const ComplexExpr& z) {
  return add_parts(multiply_parts(z.real(), z.real()), multiply_parts(z.imag(), z.imag()));
}

Expr abs(const ComplexExpr& z) { return hypot(z.real(), z.imag()); }

Expr arg(const ComplexExpr& z) {
  constexpr double pi = std::numbers::pi;
  if (is_zero(z.imag())) return where(sqrt_real(-z.real(), 0.0), pi, 0.0);
  const ComplexExpr root = sqrt(z);
  return where(root.real(), 2.0 * atan(root.imag() / root.real()), where(root.imag(), pi, 0.0));
}

ComplexExpr conj(const ComplexExpr& z) { return {z.real(), subtract_parts(0.0, z.imag())}; }

ComplexExpr sqrt(const ComplexExpr& z) {
  const Expr real = sqrt_real(z.real(), z.imag());
  const Expr magnitude = sqrt_real(-z.real(), z.imag());  // of the imaginary part
  if (is_zero(z.imag())) return {real, magnitude};
  return {real, where(real, 0.5 * z.imag() / real, magnitude)};
}

ComplexExpr polar(const Expr& magnitude, const Expr& phase) {
  return magnitude * ComplexExpr(cos(phase), sin(phase));
}

ComplexExpr exp(const ComplexExpr& z) { return polar(exp(z.real()), z.imag()); }
ComplexExpr log(const ComplexExpr& z) { return {0.5 * log(norm(z)), arg(z)}; }

ComplexExpr sin(const ComplexExpr& z) {
  return {multiply_parts(sin(z.real()), cosh(z.imag())),
          multiply_parts(cos(z.real()), sinh(z.imag()))};
}

ComplexExpr cos(const ComplexExpr& z) {
  return {multiply_parts(cos(z.real()), cosh(z.imag())),
          multiply_parts(-sin(z.real()), sinh(z.imag()))};
}

ComplexExpr tan(const ComplexExpr& z) { return sin(z) / cos(z); }
ComplexExpr sinh(const ComplexExpr& z) { return -imaginary_unit * sin(imaginary_unit * z); }
ComplexExpr cosh(const ComplexExpr& z) { return cos(imaginary_unit * z); }
ComplexExpr tanh(const ComplexExpr& z) { return sinh(z) / cosh(z); }

ComplexExpr atan(const ComplexExpr& z) {
  const ComplexExpr rotated = imaginary_unit * z;
  return 0.5 * imaginary_unit * (log(1.0 - rotated) - log(1.0 + rotated));
}

ComplexExpr pow(const ComplexExpr& base, const ComplexExpr& exponent) {
  constexpr double max_expanded_power = 64;
  if (is_zero(exponent.imag()) && is_constant(exponent.real())) {
    const double power = exponent.real().node().value;
    if (std::abs(power) <= max_expanded_power && 2 * power == std::round(2 * power)) {
      return power == std::round(power)
                 ? expand_complex_power(base, static_cast<int>(power))
                 : expand_complex_power(sqrt(base), static_cast<int>(2 * power));
    }
  }
  return where(norm(base), exp(exponent * log(base)), pow(Expr(0.0), exponent.real()));
}

ComplexExpr pow(const ComplexExpr& base, const Expr& exponent) {
  return pow(base, ComplexExpr(exponent));
}

ComplexExpr where(const Expr& condition, const ComplexExpr& yes, const ComplexExpr& no) {
  return {select_parts(condition, yes.real(), no.real()),
          select_parts(condition, yes.imag(), no.imag())};
}

ComplexExpr sum(std::span<const ComplexExpr> terms) {
  if (terms.size() <= 1) return terms.empty() ? ComplexExpr() : terms[0];
  return sum(terms.first(terms.size() / 2)) + sum(terms.subspan(terms.size() / 2));
}

ComplexExpr to_complex(const AnyExpr& value) {
  return std::visit([](const auto& formula) { return ComplexExpr(formula); }, value);
}

}  // namespace femtobarn::graph
