#pragma once

/// @file
/// The model tree: shapes (PDFs), their inspection, and the shapes that combine other shapes.

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "femtobarn/stats/data.hpp"
#include "femtobarn/stats/expression.hpp"

namespace femtobarn::stats {

class Record;
struct RecordField;
struct ShapeArgument;
struct ShapeNode;

/// The maximum number of shapes in a model. A shape is counted once for each use.
inline constexpr int max_shapes = 10'000;
/// The maximum nesting depth of the shapes in a model.
inline constexpr int max_shape_depth = 50;

/// The names of the categories of each category column. In the data, a category is represented by
/// the index of its name.
using CategoryNameLists = std::map<std::string, std::vector<std::string>>;

/// An immutable probability density function (PDF), normalised over its observables on the fit
/// range. Any other observable in its arguments is a condition (a conditional observable), which is
/// read from the data but not modelled.
///
/// A shape consists of its kind() and its arguments(), from which make_shape() rebuilds it.
class Shape {
 public:
  /// Wraps a node of the model tree. For use by the library.
  /// @param node The node, which must not be null.
  explicit Shape(std::shared_ptr<const ShapeNode> node) : node_(std::move(node)) {}

  /// @return The library's internal representation. Copies of a shape share it.
  [[nodiscard]] const ShapeNode& node() const { return *node_; }

  /// @return The name of the shape's class, such as "Gaussian" or "Sum".
  [[nodiscard]] std::string_view kind() const;

  /// @return All arguments of the shape, in the order of ShapeKind::arguments.
  [[nodiscard]] const std::vector<ShapeArgument>& arguments() const;

  /// @param name The name of an argument.
  /// @return Whether the kind has the argument `name` and, if it is optional, it was given.
  [[nodiscard]] bool has_argument(std::string_view name) const;

  /// Looks up an argument. Throws ArgumentError if it is absent or has another type.
  /// @tparam T The alternative of ArgumentValue that the argument holds.
  /// @param name The name of the argument.
  /// @return Its value.
  template <class T>
  [[nodiscard]] const T& get_argument(std::string_view name) const;

  /// @return The shapes among the arguments, in order.
  [[nodiscard]] std::vector<Shape> children() const;

  /// @return The parameters of the shape and its descendants, including the fixed ones.
  [[nodiscard]] const std::vector<Parameter>& parameters() const;
  /// @return The observables over which the shape is normalised.
  [[nodiscard]] const std::vector<Observable>& observables() const;
  /// @return The conditional observables, which are read from the data but not modelled.
  [[nodiscard]] const std::vector<Observable>& conditions() const;

  /// @return The category names of all Simultaneous shapes in the model that have named categories.
  [[nodiscard]] const CategoryNameLists& category_names() const;

  /// @return The expected number of events, if the model is extended.
  [[nodiscard]] const std::optional<Expr>& yield() const;

  /// Evaluates the normalised density.
  /// @param points The coordinates, by observable name. Absent observables are integrated out.
  /// @param values Parameter values by name. Absent parameters take their initial values.
  /// @param ranges Normalisation intervals that replace the observables' own ranges.
  /// @param device The device that evaluates the density.
  /// @return The density at each point, per unit of each observable, in the memory of `points`.
  [[nodiscard]] Array<double> density(const Data& points, const Values& values = {},
                                      const Ranges& ranges = {}, const Device& device = {}) const;

  /// Integrates the normalised density.
  /// @param part The intervals to integrate over. They may extend beyond `ranges`, up to the
  /// observables' own ranges, to extrapolate a fit of sidebands.
  /// @param values Parameter values by name. Absent parameters take their initial values.
  /// @param ranges Normalisation intervals that replace the observables' own ranges.
  /// @return The probability of `part`.
  [[nodiscard]] double integral(const Ranges& part, const Values& values = {},
                                const Ranges& ranges = {}) const;

 private:
  std::shared_ptr<const ShapeNode> node_;
};

/// The label of a category: an integer or a name.
using CategoryLabel = std::variant<int, std::string>;
/// The shape of each category of a Simultaneous model.
using CategoryShapes = std::vector<std::pair<CategoryLabel, Shape>>;

/// The value of an argument of a shape. An omitted optional argument is std::monostate.
using ArgumentValue =
    std::variant<std::monostate, bool, int, double, std::string, std::vector<double>, Expr,
                 std::vector<Expr>, Observable, std::vector<Observable>, Shape, std::vector<Shape>,
                 CategoryShapes, Record, std::vector<Record>>;

/// The type of an argument. Each value is the index of an alternative of ArgumentValue.
enum class ArgumentType : std::uint8_t {
  none,             ///< std::monostate. In an ArgumentSpec, any type is accepted.
  boolean,          ///< bool
  integer,          ///< int
  real,             ///< double
  string,           ///< std::string
  real_list,        ///< std::vector<double>
  expression,       ///< Expr
  expression_list,  ///< std::vector<Expr>
  observable,       ///< Observable
  observable_list,  ///< std::vector<Observable>
  shape,            ///< Shape
  shape_list,       ///< std::vector<Shape>
  category_shapes,  ///< CategoryShapes
  record,           ///< Record
  record_list,      ///< std::vector<Record>
};

/// An immutable structured argument of a shape, such as a wave of an amplitude model. Like a shape,
/// it consists of a kind and named values. Copies share the values.
class Record {
 public:
  /// @param kind The name of the record's class, in C++ and in Python.
  /// @param fields The arguments of that class's constructor.
  Record(std::string kind, std::vector<RecordField> fields);

  /// @return The name of the record's class, such as "Wave".
  [[nodiscard]] const std::string& kind() const { return kind_; }

  /// @return All fields, in the order in which they were given.
  [[nodiscard]] const std::vector<RecordField>& fields() const { return *fields_; }

  /// @param name The name of a field.
  /// @return Its stored value, or null if it is absent or std::monostate.
  [[nodiscard]] const ArgumentValue* find_field(std::string_view name) const;

  /// Copies a field. Throws ArgumentError if it is absent or cannot be converted to `T`.
  /// @tparam T An alternative of ArgumentValue. Numbers are converted to expressions.
  /// @param name The name of the field.
  /// @return Its value.
  template <class T>
  [[nodiscard]] T get_field(std::string_view name) const;

  /// Copies a field that may be omitted.
  /// @tparam T An alternative of ArgumentValue. Numbers are converted to expressions.
  /// @param name The name of the field.
  /// @param default_value The result if the field is absent.
  /// @return Its value.
  template <class T>
  [[nodiscard]] T get_field(std::string_view name, T default_value) const {
    // NOLINTNEXTLINE(performance-unnecessary-value-param): defaults are small
    return find_field(name) == nullptr ? default_value : get_field<T>(name);
  }

 private:
  std::string kind_;
  std::shared_ptr<const std::vector<RecordField>> fields_;
};

/// One named value of a Record.
struct RecordField {
  std::string name;     ///< The name in the Python constructor.
  ArgumentValue value;  ///< The value, or std::monostate if it was omitted.
};

/// What an argument controls. Initial values are estimated from the roles.
enum class ArgumentRole : std::uint8_t {
  observable,   ///< An observable of the shape, or the selector of a Mapping.
  component,    ///< One or more child shapes.
  location,     ///< The position of a peak.
  width,        ///< The width of a peak, or another scale along the observable.
  tail,         ///< The form of a tail, or the skewness.
  slope,        ///< The slope of an exponent.
  coefficient,  ///< The coefficients of a polynomial, or the contents of a histogram.
  yield,        ///< Expected numbers of events.
  fraction,     ///< Fractions from 0 to 1.
  edge,         ///< A threshold or an end point.
  other,        ///< Anything else, such as a formula, a sample or an option.
};

/// A constraint on the sign of an argument. It is checked at the parameters' initial values.
enum class ArgumentSign : std::uint8_t {
  any,           ///< No constraint.
  positive,      ///< Greater than 0, also during a fit.
  non_zero,      ///< Not 0.
  non_negative,  ///< At least 0. Only a fit enforces this.
};

/// The declaration of one argument of a kind of shape.
struct ArgumentSpec {
  std::string_view name;                   ///< The name in the Python constructor.
  ArgumentRole role;                       ///< What the argument controls.
  ArgumentSign sign = ArgumentSign::any;   ///< The constraint on its sign.
  ArgumentType type = ArgumentType::none;  ///< The type of its value.
  bool is_optional = false;                ///< Whether the value may be std::monostate.
};

/// A kind of shape, such as "Gaussian".
struct ShapeKind {
  std::string_view name;                ///< The name of the class, in C++ and in Python.
  std::vector<ArgumentSpec> arguments;  ///< In the order of the Python constructor.
};

/// One argument of a shape.
struct ShapeArgument {
  std::string_view name;  ///< The name in the Python constructor.
  ArgumentRole role;      ///< What the argument controls.
  ArgumentValue value;    ///< The value, of the type that the kind declares.
};

/// @return All kinds of shapes.
std::vector<ShapeKind> list_shape_kinds();

/// Looks up a kind of shape. Throws ArgumentError if there is none of that name.
/// @param name The name of the kind.
/// @return Its declaration.
const ShapeKind& get_shape_kind(std::string_view name);

/// Builds a shape from its kind and its arguments. Throws ArgumentError for an unknown kind and for
/// an unknown, missing or invalid argument.
/// @param kind The name of the kind.
/// @param arguments The values by name. Only those with ArgumentSpec::is_optional may be omitted. A
/// number or an observable is converted where an expression is declared.
/// @return The shape.
Shape make_shape(std::string_view kind, std::map<std::string, ArgumentValue> arguments);

namespace detail {

/// Returns the ArgumentType of `T`, an alternative of ArgumentValue.
template <class T, std::size_t index = 0>
consteval ArgumentType get_argument_type() {
  if constexpr (std::is_same_v<T, std::variant_alternative_t<index, ArgumentValue>>) {
    return static_cast<ArgumentType>(index);
  } else {
    return get_argument_type<T, index + 1>();
  }
}

/// Returns the argument `name` of `node`. Throws unless it exists and has the type `type`.
const ArgumentValue& get_argument_value(const ShapeNode& node, std::string_view name,
                                        ArgumentType type);

/// Returns the field `name` of `record`, converted to `type`. Throws if there is no conversion.
ArgumentValue convert_field(const Record& record, std::string_view name, ArgumentType type);

}  // namespace detail

template <class T>
T Record::get_field(std::string_view name) const {
  return std::get<T>(detail::convert_field(*this, name, detail::get_argument_type<T>()));
}

template <class T>
const T& Shape::get_argument(std::string_view name) const {
  return std::get<T>(detail::get_argument_value(*node_, name, detail::get_argument_type<T>()));
}

/// The fractions of the components of a Sum.
struct Fractions {
  std::vector<Expr> values;  ///< One fewer than the shapes; the last shape takes the remainder.
  /// Whether each value is a fraction of the remainder that the earlier shapes leave. Values in
  /// [0, 1] then never add up to more than 1.
  bool recursive = false;
};

/// The yields of the components of a Sum, which make the fit extended.
struct Yields {
  std::vector<Expr> values;  ///< The expected number of events of each shape.
};

/// A mixture of shapes in the same observables.
struct Sum : Shape {
  /// @param shapes The components.
  /// @param fractions Their fractions. Fractions that depend on a condition weight the components
  /// event by event.
  Sum(const std::vector<Shape>& shapes, const Fractions& fractions);
  /// @param shapes The components.
  /// @param yields Their expected numbers of events.
  Sum(const std::vector<Shape>& shapes, const Yields& yields);
  /// Converts a node of the model tree. Throws ArgumentError if it is of another kind.
  /// @param shape A shape whose kind is "Sum".
  explicit Sum(const Shape& shape);

  /// @return The components.
  [[nodiscard]] const std::vector<Shape>& components() const;
  /// @return The yield or the fraction of each component, including the last.
  [[nodiscard]] const std::vector<Expr>& coefficients() const;
};

/// A product of shapes. Factors in different observables are normalised separately, and may be
/// conditional on each other. Factors that share an observable are normalised together.
struct Product : Shape {
  /// @param factors The shapes to multiply. Their argument name is "shapes".
  explicit Product(const std::vector<Shape>& factors);
};

/// The options of a Convolution.
struct ConvolutionOptions {
  /// The support of the first shape, in the unit of its observable. By default a shape with falling
  /// tails has unbounded support. The support of any other is the range, extended on each side by
  /// the width of the range or the reach of the resolution, whichever is greater.
  std::optional<Interval> support{};
  double tolerance = 1e-8;  ///< The error of the table, relative to the density at each point.
  int panels = 0;           ///< If positive, the number of equal 16-point panels of the table.
};

/// The integral over m of shape(m) * resolution(x - m).
struct Convolution : Shape {
  /// @param shape The shape before smearing, in one observable x.
  /// @param resolution The distribution of x - m: a shape in x, or in an observable of its own,
  /// whose range then bounds it.
  /// @param options The support of `shape`, and the accuracy.
  Convolution(const Shape& shape, const Shape& resolution, const ConvolutionOptions& options = {});
};

/// outer(inner), as a shape in x. No Jacobian is applied.
struct Composition : Shape {
  /// @param x The observable.
  /// @param outer A shape in one observable.
  /// @param inner The expression in `x` that replaces the observable of `outer`.
  Composition(const Observable& x, const Shape& outer, const Expr& inner);
};

/// shapes[k] where edges[k] <= selector < edges[k + 1]. If the selector is an observable of the
/// shapes, each shape is normalised on the whole range and restricted to its bin, and the pieces
/// are normalised together. Otherwise the selector is a condition.
struct Mapping : Shape {
  /// @param selector The observable that selects the shape.
  /// @param edges The ascending bin edges, in the unit of `selector`; one more than the shapes.
  /// @param shapes The shape of each bin.
  Mapping(const Observable& selector, const std::vector<double>& edges,
          const std::vector<Shape>& shapes);
};

/// One shape for each category of events, for a simultaneous fit.
struct Simultaneous : Shape {
  /// @param category The name of the data's category column.
  /// @param shapes The shape of each category. The labels must be all integers or all names. The
  /// column holds the integers, or the indices of the names in category_names().
  Simultaneous(const std::string& category, const CategoryShapes& shapes);

  /// @param category The name of the data's category column.
  /// @param shapes The shape of each category, by integer or by name.
  template <class Label>
  Simultaneous(const std::string& category, const std::map<Label, Shape>& shapes)
      : Simultaneous(category, CategoryShapes(shapes.begin(), shapes.end())) {}
};

/// A user-defined shape: any expression that is non-negative on the range.
struct Formula : Shape {
  /// @param observables The observables over which the expression is normalised.
  /// @param density The density, which need not be normalised.
  Formula(const std::vector<Observable>& observables, const Expr& density);
  /// @param x The observable over which the expression is normalised.
  /// @param density The density, which need not be normalised.
  Formula(const Observable& x, const Expr& density) : Formula(std::vector{x}, density) {}
};

}  // namespace femtobarn::stats
