#pragma once

/// @file
/// Complex-valued formulas. They consist of two real expressions, so the compiler differentiates
/// and evaluates them like any other formula.

#include <complex>
#include <span>
#include <utility>
#include <variant>

#include "femtobarn/graph/expression.hpp"

namespace femtobarn::graph {

/// An immutable complex formula. A part that is the constant 0 adds no operations to a result.
class ComplexExpr {
 public:
  /// @param real The real part.
  /// @param imag The imaginary part.
  ComplexExpr(Expr real = 0.0, Expr imag = 0.0) : real_(std::move(real)), imag_(std::move(imag)) {}

  /// Creates a constant.
  /// @param constant The value.
  template <std::floating_point Real>
  ComplexExpr(const std::complex<Real>& constant)
      : real_(constant.real()), imag_(constant.imag()) {}

  /// @return The real part.
  [[nodiscard]] const Expr& real() const { return real_; }
  /// @return The imaginary part.
  [[nodiscard]] const Expr& imag() const { return imag_; }

  /// Evaluates a formula without observables.
  /// @param values Parameter values. Missing parameters take their start value.
  /// @return The value of the formula.
  [[nodiscard]] std::complex<double> evaluate(const Values& values = {}) const {
    return {real_.evaluate(values), imag_.evaluate(values)};
  }

 private:
  Expr real_;
  Expr imag_;
};

/// The square root of -1.
inline constexpr std::complex<double> imaginary_unit{0, 1};

/// @name Complex arithmetic
/// @param a The left or only operand.
/// @param b The right operand.
/// @return The expression of the operation.
/// @{
ComplexExpr operator-(const ComplexExpr& a);
ComplexExpr operator+(const ComplexExpr& a, const ComplexExpr& b);
ComplexExpr operator+(const ComplexExpr& a, const Expr& b);
ComplexExpr operator+(const Expr& a, const ComplexExpr& b);
ComplexExpr operator-(const ComplexExpr& a, const ComplexExpr& b);
ComplexExpr operator-(const ComplexExpr& a, const Expr& b);
ComplexExpr operator-(const Expr& a, const ComplexExpr& b);
ComplexExpr operator*(const ComplexExpr& a, const ComplexExpr& b);
ComplexExpr operator*(const ComplexExpr& a, const Expr& b);
ComplexExpr operator*(const Expr& a, const ComplexExpr& b);
ComplexExpr operator/(const ComplexExpr& a, const ComplexExpr& b);
ComplexExpr operator/(const ComplexExpr& a, const Expr& b);
ComplexExpr operator/(const Expr& a, const ComplexExpr& b);
/// @}

/// @name Real functions of a complex argument
/// @param z The argument.
/// @return The squared magnitude, the magnitude, or the phase in radians from -pi to pi.
/// @{
Expr norm(const ComplexExpr& z);
Expr abs(const ComplexExpr& z);
Expr arg(const ComplexExpr& z);
/// @}

/// @name Complex functions of one argument
/// @param z The argument.
/// @return The function of the same name in `<complex>`. `sqrt` and `log` take their principal
/// values, and on the negative real axis the limit from above.
/// @{
ComplexExpr conj(const ComplexExpr& z);
ComplexExpr sqrt(const ComplexExpr& z);
ComplexExpr exp(const ComplexExpr& z);
ComplexExpr log(const ComplexExpr& z);
ComplexExpr sin(const ComplexExpr& z);
ComplexExpr cos(const ComplexExpr& z);
ComplexExpr tan(const ComplexExpr& z);
ComplexExpr atan(const ComplexExpr& z);
ComplexExpr sinh(const ComplexExpr& z);
ComplexExpr cosh(const ComplexExpr& z);
ComplexExpr tanh(const ComplexExpr& z);
/// @}

/// @name Complex powers
/// @param base The base.
/// @param exponent The exponent. A constant integer from -64 to 64 is expanded into products.
/// @return The principal value of `base` to the power of `exponent`.
/// @{
ComplexExpr pow(const ComplexExpr& base, const ComplexExpr& exponent);
ComplexExpr pow(const ComplexExpr& base, const Expr& exponent);
/// @}

/// @param magnitude The magnitude.
/// @param phase The phase, in radians.
/// @return magnitude exp(i phase).
ComplexExpr polar(const Expr& magnitude, const Expr& phase);

/// Selects between two branches. The branch that is not selected may be NaN.
/// @param condition True where it is not 0.
/// @param yes The value where `condition` is true.
/// @param no The value elsewhere.
/// @return The selection.
ComplexExpr where(const Expr& condition, const ComplexExpr& yes, const ComplexExpr& no);

/// @param terms Any number of terms.
/// @return Their sum, as a balanced tree.
ComplexExpr sum(std::span<const ComplexExpr> terms);

/// A real or a complex formula. As in NumPy, the type selects the function: the square root of a
/// negative real formula is NaN, and that of a complex one is imaginary.
using AnyExpr = std::variant<Expr, ComplexExpr>;

/// @param value A real or a complex formula.
/// @return `value` as a complex formula.
ComplexExpr to_complex(const AnyExpr& value);

/// Applies an operator or a function by name, as call() does, to real or complex arguments.
/// @param function An operator such as "+", or a function such as "exp", "real" or "conj".
/// @param arguments The operands or arguments.
/// @return The expression of the call.
/// @throws ArgumentError if an argument is complex and `function` takes only real ones.
AnyExpr call_any(std::string_view function, const std::vector<AnyExpr>& arguments);

/// Returns the value of a name in formula text, or nothing if the name is undefined.
using AnyNameResolver = std::function<std::optional<AnyExpr>(const std::string& name)>;

/// Parses formula text whose value may be complex, such as "1 / (m^2 - s - 1j * m * width)".
/// @param formula The text, in the grammar of docs/formulas.md. It is never executed.
/// @param resolve Called once for each distinct name of a variable.
/// @return The expression.
AnyExpr parse_any(std::string_view formula, const AnyNameResolver& resolve);

/// Parses formula text as a complex formula.
/// @param formula The text, in the grammar of docs/formulas.md. It is never executed.
/// @param names The value of each name that the text may use.
/// @return The expression.
ComplexExpr parse_complex(std::string_view formula, const std::map<std::string, AnyExpr>& names);

}  // namespace femtobarn::graph
