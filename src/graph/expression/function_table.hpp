#pragma once

// The one table of the functions that formulas, cuts, computed columns and HS3 files can call.

#include <cstddef>
#include <span>
#include <string_view>

#include "femtobarn/graph/expression.hpp"

namespace femtobarn::graph {

/// The values of each argument: one for each row, or a single one that applies to all rows.
using ArgumentColumns = std::span<const std::span<const double>>;

struct FunctionEntry {
  std::string_view name;
  std::size_t arity;
  /// Creates the expression for a fit.
  Expr (*build)(std::span<const Expr> arguments);
  /// Computes the value of each row, for a cut or a computed column. It is null for a predicate.
  void (*evaluate)(ArgumentColumns arguments, std::span<double> results) = nullptr;
  /// Computes the truth value of each row. It is set only for a predicate.
  void (*test)(ArgumentColumns arguments, std::span<bool> results) = nullptr;
};

/// The real part of the principal square root of x + iy. It is in the table, because the parts of a
/// complex square root are printed and pickled by this name.
Expr sqrt_real(const Expr& x, const Expr& y);

/// Returns `name` in lower case, or the name in the table if it is an alias.
std::string get_canonical_function_name(std::string_view name);

/// Throws ArgumentError unless the function `name` is called with `arity` arguments.
void check_argument_count(std::string_view name, std::size_t arity, std::size_t argument_count);

/// Returns the function with `name`, in any letter case, or with that alias. Throws ArgumentError
/// if there is none, or if its arity is not `argument_count`.
const FunctionEntry& find_function(std::string_view name, std::size_t argument_count);

}  // namespace femtobarn::graph
