#pragma once

/// @file
/// Discrete observables.

#include <initializer_list>
#include <map>
#include <string>
#include <vector>

#include "femtobarn/graph/expression.hpp"

namespace femtobarn::graph {

/// The maximum number of values of a Category.
inline constexpr int max_category_values = 1000;

/// A discrete observable, such as a flavour tag. In a formula it stands for its integer value. A
/// shape that has it among its observables is normalised by a sum over its values.
class Category : public Observable {
 public:
  /// The value of each named state.
  using States = std::map<std::string, int>;

  /// @param name The name of the column.
  /// @param values At least two distinct values.
  Category(std::string name, const std::vector<int>& values);

  /// @param name The name of the column.
  /// @param values At least two distinct values.
  Category(std::string name, std::initializer_list<int> values)
      : Category(std::move(name), std::vector<int>(values)) {}

  /// @param name The name of the column, which holds the values.
  /// @param states At least two names, with distinct values.
  Category(std::string name, const States& states);

  /// Downcasts an expression.
  /// @param category An expression for which is_category() holds.
  explicit Category(const Expr& category);

  /// @return The values, in ascending order.
  [[nodiscard]] const std::vector<int>& values() const;
  /// @return The value of each name. It is empty if the states have no names.
  [[nodiscard]] const States& states() const;
};

/// @param expr Any expression.
/// @return Whether `expr` was constructed as a Category.
bool is_category(const Expr& expr);

}  // namespace femtobarn::graph
