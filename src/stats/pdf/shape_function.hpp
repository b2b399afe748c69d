#pragma once

// Compiled functions of a shape that are kept between calls, because compiling one takes longer
// than evaluating it on thousands of rows.

#include <functional>
#include <memory>
#include <string>

#include "femtobarn/stats/shape.hpp"
#include "graph/backend/compiled_function.hpp"

namespace femtobarn::stats {

/// Exclusive use of a compiled function of a shape's parameters, and of further scalar arguments.
/// The function is taken from a process-wide cache or compiled, and the destructor puts it back.
class ShapeFunction {
 public:
  /// Everything besides the shape on which the function's expressions depend.
  struct Key {
    std::vector<std::string> labels;  ///< the purpose, followed by any names of observables
    Ranges ranges{};
    InstructionSet instruction_set = Device("cpu").instruction_set();
  };
  /// Returns the expressions, given a variable for each further argument.
  using Builder = std::function<CompiledFunction::Definition(std::span<const Expr>)>;

  /// Evaluates the scalars at `values` and `arguments`. `build` is called only on a cache miss.
  ShapeFunction(const Shape& shape, Key key, const Values& values,
                std::span<const double> arguments, const Builder& build);
  ShapeFunction(const ShapeFunction&) = delete;
  ShapeFunction& operator=(const ShapeFunction&) = delete;
  ~ShapeFunction();

  /// Evaluates the scalars again. `arguments` are as many as the constructor's.
  void set_inputs(const Values& values, std::span<const double> arguments);

  [[nodiscard]] const Plan& get_plan() const;
  [[nodiscard]] double get_scalar(std::size_t index) const;

  /// See CompiledFunction::operator().
  std::vector<Array<double>> evaluate_rows(std::span<const Column> columns, int gpu = host);

  struct Entry;

 private:
  std::unique_ptr<Entry> entry_;
};

}  // namespace femtobarn::stats
