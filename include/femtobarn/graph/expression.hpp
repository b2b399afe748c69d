#pragma once

/// @file
/// Immutable expression trees of observables, parameters and constants.

#include <concepts>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace femtobarn::graph {

struct ExprNode;
class Observable;
class Parameter;

/// Positive infinity, the default limit of a parameter.
inline constexpr double infinity = std::numeric_limits<double>::infinity();

/// The maximum number of free parameters of a model.
inline constexpr int max_parameters = 5000;

/// The maximum number of parameters of a model, including the fixed ones.
inline constexpr int max_all_parameters = 20'000;

/// The maximum number of nested operations in an expression.
inline constexpr int max_depth = 1500;

/// Parameter values by parameter name.
using Values = std::map<std::string, double>;

/// The kind of the root of an expression tree.
enum class ExprKind : std::uint8_t {
  constant,    ///< A number. Operations on constants are folded into one constant.
  parameter,   ///< A Parameter.
  observable,  ///< An Observable.
  operation,   ///< An arithmetic, comparison or logical operator.
  function,    ///< A function such as exp, pow or where.
  piecewise,   ///< The result of piecewise().
  internal,    ///< A node that only the library creates, such as a numerical integral.
};

/// An immutable formula of observables, parameters and constants. Any argument of a shape is one.
class Expr {
 public:
  /// Creates a constant.
  /// @param constant The value.
  Expr(double constant = 0);

  /// Wraps a node. For use inside the library.
  /// @param node The root of the tree.
  explicit Expr(std::shared_ptr<const ExprNode> node) : node_(std::move(node)) {}

  /// @return The root node. Copies of an expression share it, so its address identifies them.
  [[nodiscard]] const ExprNode& node() const { return *node_; }

  /// @return The owning pointer to node().
  [[nodiscard]] const std::shared_ptr<const ExprNode>& shared_node() const { return node_; }

  /// @return The kind of the root.
  [[nodiscard]] ExprKind kind() const;

  /// @return The operator or function of the root, such as "-", "<=", "exp" or "piecewise". It is
  /// empty for the other kinds.
  [[nodiscard]] std::string_view symbol() const;

  /// @return The arguments of symbol(), as they were passed. For a piecewise function, these are
  /// one argument for each axis, followed by the values.
  [[nodiscard]] const std::vector<Expr>& arguments() const;

  /// @return The bin edges of each axis of a piecewise function. The other kinds have no axes.
  [[nodiscard]] const std::vector<std::vector<double>>& edges() const;

  /// @return The value of a constant.
  /// @throws ArgumentError if kind() is not ExprKind::constant.
  [[nodiscard]] double value() const;

  /// @return The parameters of the formula, in order of first use.
  /// @throws ArgumentError if two different parameters have the same name.
  [[nodiscard]] std::vector<Parameter> parameters() const;

  /// @return The observables of the formula, in order of first use.
  /// @throws ArgumentError if two observables have the same name but different ranges.
  [[nodiscard]] std::vector<Observable> observables() const;

  /// Evaluates a formula without observables.
  /// @param values Parameter values. Missing parameters take their start value.
  /// @return The value of the formula.
  /// @throws ArgumentError if `values` contains a blinded parameter of the formula.
  [[nodiscard]] double evaluate(const Values& values = {}) const;

 private:
  std::shared_ptr<const ExprNode> node_;
};

/// An unknown of a fit. Copies are the same parameter; separately constructed ones are distinct.
class Parameter : public Expr {
 public:
  /// @param name The name in results and in Values.
  /// @param start The initial value of a fit, in the unit of the parameter.
  /// @param lower The lower limit, in the same unit.
  /// @param upper The upper limit, in the same unit.
  /// @param fixed Whether fits keep the parameter at `start`.
  Parameter(std::string name, double start, double lower = -infinity, double upper = infinity,
            bool fixed = false);

  /// Downcasts an expression.
  /// @param parameter An expression of kind ExprKind::parameter.
  explicit Parameter(const Expr& parameter);

  /// @return The name.
  [[nodiscard]] const std::string& name() const;
  /// @return The initial value, without a blinding offset.
  [[nodiscard]] double start() const;
  /// @return The lower limit, without a blinding offset.
  [[nodiscard]] double lower() const;
  /// @return The upper limit, without a blinding offset.
  [[nodiscard]] double upper() const;
  /// @return Whether fits keep the parameter at its initial value.
  [[nodiscard]] bool fixed() const;
  /// @return Whether the parameter is the result of blinded().
  [[nodiscard]] bool blind() const;

  /// Creates a parameter whose value is reported and accepted with a hidden offset. Its errors are
  /// those of the true value.
  /// @param key The phrase that seeds the offset.
  /// @param scale The standard deviation of the normally distributed offset, in the parameter's
  /// unit.
  /// @return A new parameter of the same name.
  /// @throws ArgumentError for a fixed parameter, whose reported value would reveal the offset.
  [[nodiscard]] Parameter blinded(std::string_view key, double scale) const;
};

/// A column of the data, with the range on which shapes are normalised. Observables with the same
/// name are the same observable.
class Observable : public Expr {
 public:
  /// @param name The name of the column.
  /// @param lower The finite lower end of the range, in the unit of the column.
  /// @param upper The finite upper end of the range, in the same unit.
  Observable(std::string name, double lower, double upper);

  /// Downcasts an expression.
  /// @param observable An expression of kind ExprKind::observable.
  explicit Observable(const Expr& observable);

  /// @return The name of the column.
  [[nodiscard]] const std::string& name() const;
  /// @return The lower end of the range.
  [[nodiscard]] double lower() const;
  /// @return The upper end of the range.
  [[nodiscard]] double upper() const;
};

/// @name Arithmetic operators
/// @param a The left or only operand.
/// @param b The right operand.
/// @return The expression of the operation. `%` is fmod().
/// @{
Expr operator-(const Expr& a);
Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
Expr operator/(const Expr& a, const Expr& b);
Expr operator%(const Expr& a, const Expr& b);
/// @}

/// A formula that is 1 where a comparison holds and 0 elsewhere.
struct Comparison : Expr {
  /// @param formula An expression whose values are 0 and 1.
  Comparison(const Expr& formula) : Expr(formula) {}
};

/// @name Comparison operators
/// @param a The left operand.
/// @param b The right operand.
/// @return 1 where the comparison holds and 0 elsewhere. With a NaN operand, only `!=` holds.
/// @{
Comparison operator<(const Expr& a, const Expr& b);
Comparison operator>(const Expr& a, const Expr& b);
Comparison operator<=(const Expr& a, const Expr& b);
Comparison operator>=(const Expr& a, const Expr& b);
Comparison operator==(const Expr& a, const Expr& b);
Comparison operator!=(const Expr& a, const Expr& b);
/// @}

/// @name Chained comparisons
/// In C++, `a < x < b` would compare 0 or 1 with b. Write `(a < x) & (x < b)`.
/// @{
void operator<(Comparison&& chained, const Expr& b) = delete;
void operator>(Comparison&& chained, const Expr& b) = delete;
void operator<=(Comparison&& chained, const Expr& b) = delete;
void operator>=(Comparison&& chained, const Expr& b) = delete;
/// @}

/// @name Logical and, or and not
/// @param a The left or only operand, which is true where it is not 0.
/// @param b The right operand, which is true where it is not 0.
/// @return 1 where the result is true and 0 elsewhere.
/// @{
Expr operator&(const Expr& a, const Expr& b);
Expr operator|(const Expr& a, const Expr& b);
Expr operator~(const Expr& a);
/// @}

/// Selects between two branches. The branch that is not selected may be NaN.
/// @param condition True where it is not 0.
/// @param yes The value where `condition` is true.
/// @param no The value elsewhere.
/// @return The selection.
Expr where(const Expr& condition, const Expr& yes, const Expr& no);

/// Deleted, because a bool would select the same branch for all events.
void where(std::same_as<bool> auto condition, const Expr& yes, const Expr& no) = delete;

/// @param base Must not be negative, unless `exponent` is a constant integer from -64 to 64.
/// @param exponent The exponent.
/// @return `base` to the power of `exponent`.
Expr pow(const Expr& base, const Expr& exponent);

/// @param y The ordinate of a point.
/// @param x The abscissa of the point, in the same unit.
/// @return The polar angle of the point in radians, from -pi to pi.
Expr atan2(const Expr& y, const Expr& x);

/// @param dividend The number to divide.
/// @param divisor The modulus.
/// @return The remainder of the division, with the sign of `dividend`.
Expr fmod(const Expr& dividend, const Expr& divisor);

/// @param dividend The number to divide.
/// @param divisor The modulus.
/// @return The remainder of the division, with the sign of `divisor`.
Expr mod(const Expr& dividend, const Expr& divisor);

/// @name Symmetric functions of two arguments
/// @param a The first argument.
/// @param b The second argument, in the same unit.
/// @return The minimum, the maximum or the square root of the sum of squares.
/// @{
Expr min(const Expr& a, const Expr& b);
Expr max(const Expr& a, const Expr& b);
Expr hypot(const Expr& a, const Expr& b);
/// @}

/// @name Functions of one argument
/// @param a The argument. Angles are in radians.
/// @return The function of the same name in `<cmath>`, as an expression.
/// @{
Expr abs(const Expr& a);
Expr floor(const Expr& a);
Expr ceil(const Expr& a);
Expr isfinite(const Expr& a);
Expr sqrt(const Expr& a);
Expr exp(const Expr& a);
Expr expm1(const Expr& a);
Expr log(const Expr& a);
Expr log1p(const Expr& a);
Expr log10(const Expr& a);
Expr sin(const Expr& a);
Expr cos(const Expr& a);
Expr tan(const Expr& a);
Expr asin(const Expr& a);
Expr acos(const Expr& a);
Expr atan(const Expr& a);
Expr sinh(const Expr& a);
Expr cosh(const Expr& a);
Expr tanh(const Expr& a);
Expr asinh(const Expr& a);
Expr erf(const Expr& a);
Expr erfc(const Expr& a);
Expr lgamma(const Expr& a);
/// @}

/// Creates a function that is constant in each bin of a grid and 0 outside it, such as an
/// acceptance. Unlike a HistogramShape, it is neither divided by the bin widths nor normalised.
/// @param arguments An observable or a formula of observables for each axis.
/// @param edges The ascending bin edges of each axis, in the unit of its argument. A bin includes
/// its lower edge, and the last bin also its upper edge.
/// @param values A number or a formula for each bin. The index of the last axis varies fastest.
/// @return The piecewise constant function.
Expr piecewise(const std::vector<Expr>& arguments, const std::vector<std::vector<double>>& edges,
               const std::vector<Expr>& values);

/// Creates a piecewise constant function of one argument.
/// @param argument An observable or a formula of observables.
/// @param edges The ascending bin edges, in the unit of `argument`.
/// @param values A number or a formula for each bin.
/// @return The piecewise constant function, which is 0 outside `edges`.
Expr piecewise(const Expr& argument, const std::vector<double>& edges,
               const std::vector<Expr>& values);

/// Applies an operator or a function by name. `call(e.symbol(), e.arguments())` rebuilds `e`.
/// @param function An operator such as "+", or a function such as "exp" or "where".
/// @param arguments The operands or arguments.
/// @return The expression of the call.
Expr call(std::string_view function, const std::vector<Expr>& arguments);

/// A dialect of formula text.
enum class Syntax : std::uint8_t {
  standard,  ///< The grammar of docs/formulas.md.
  hs3,       ///< The subset that HS3 files and ROOT's TFormula share.
};

/// Parses formula text, such as "exp(-x / tau) * (1 + a * cos(w * x))".
/// @param formula The text, in the grammar of docs/formulas.md. It is never executed.
/// @param names The value of each name that the text may use.
/// @return The expression.
Expr parse(std::string_view formula, const std::map<std::string, Expr>& names);

/// Returns the value of a name in formula text, or nothing if the name is undefined.
using NameResolver = std::function<std::optional<Expr>(const std::string& name)>;

/// Parses formula text whose names are resolved on demand.
/// @param formula The text. It is never executed.
/// @param syntax The dialect. Syntax::hs3 refuses `a < x < b`, which ROOT reads as `(a < x) < b`.
/// @param resolve Called once for each distinct name of a variable.
/// @return The expression.
Expr parse(std::string_view formula, Syntax syntax, const NameResolver& resolve);

/// Receives a subexpression and its text, and returns a name to print instead, or nothing.
using Renamer = std::function<std::optional<std::string>(const Expr&, const std::string& text)>;

/// Prints an expression as formula text that parse() accepts.
/// @param formula The expression.
/// @param syntax The dialect.
/// @param rename If set, it is called once for each distinct subexpression that is not a constant,
/// in post-order, including `formula` itself.
/// @return The text.
/// @throws ArgumentError if the text exceeds 100,000 characters, or `syntax` cannot express it.
std::string format_formula(const Expr& formula, Syntax syntax = Syntax::standard,
                           const Renamer& rename = {});

}  // namespace femtobarn::graph
