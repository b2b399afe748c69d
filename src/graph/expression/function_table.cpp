#include "graph/expression/function_table.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <numbers>
#include <utility>

#include "core/error_message.hpp"
#include "femtobarn/graph/legendre.hpp"
#include "graph/expression/legendre.hpp"

namespace femtobarn::graph {
namespace {

/// Applies `function` to each row. The loop without broadcasting can be vectorised.
template <auto function, class Result, std::size_t... k>
void apply_to_rows([[maybe_unused]] ArgumentColumns arguments, std::span<Result> results) {
  [[maybe_unused]] const std::array<std::span<const double>, sizeof...(k)> columns{arguments[k]...};
  if (((columns[k].size() == results.size()) && ...)) {
    for (std::size_t row = 0; row < results.size(); ++row)
      results[row] = function(columns[k][row]...);
  } else {
    for (std::size_t row = 0; row < results.size(); ++row)
      results[row] = function(columns[k][columns[k].size() == 1 ? 0 : row]...);
  }
}

/// Creates the entry of a function from its forms for expressions and for doubles.
template <std::size_t arity, auto build, auto compute>
constexpr FunctionEntry make_function_entry(std::string_view name) {
  return [&]<std::size_t... k>(std::index_sequence<k...>) {
    FunctionEntry entry{name, arity, []([[maybe_unused]] std::span<const Expr> arguments) -> Expr {
                          return build(arguments[k]...);
                        }};
    if constexpr (std::is_same_v<decltype(compute(static_cast<double>(k)...)), bool>) {
      entry.test = apply_to_rows<compute, bool, k...>;
    } else {
      entry.evaluate = apply_to_rows<compute, double, k...>;
    }
    return entry;
  }(std::make_index_sequence<arity>());
}

double compute_pi() { return std::numbers::pi; }

// std::min and std::max return `a` if either argument is NaN, and need no unpredictable branch.
double compute_min(double a, double b) { return std::isnan(b) ? b : std::min(a, b); }
double compute_max(double a, double b) { return std::isnan(b) ? b : std::max(a, b); }

double compute_where(double condition, double yes, double no) {
  if (std::isnan(condition)) return condition;
  return condition != 0 ? yes : no;
}

double compute_mod(double dividend, double divisor) {
  const double remainder = std::fmod(dividend, divisor);
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

/// std::lgamma writes a global variable, so it is not thread-safe.
double compute_lgamma(double x) {
  int sign = 0;
  return ::lgamma_r(x, &sign);
}

double compute_sqrt_real(double x, double y) { return std::sqrt(std::complex(x, y)).real(); }

Expr make_pi() { return compute_pi(); }

#define FEMTOBARN_FUNCTION(name, arity, build, compute)                    \
  make_function_entry<arity, [](const auto&... x) { return build(x...); }, \
                      [](auto... x) { return compute(x...); }>(#name)
#define FEMTOBARN_CMATH_FUNCTION(name, arity) \
  FEMTOBARN_FUNCTION(name, arity, graph::name, std::name)

constexpr std::array function_table{
    FEMTOBARN_CMATH_FUNCTION(abs, 1),
    FEMTOBARN_CMATH_FUNCTION(floor, 1),
    FEMTOBARN_CMATH_FUNCTION(ceil, 1),
    FEMTOBARN_CMATH_FUNCTION(fmod, 2),
    FEMTOBARN_FUNCTION(mod, 2, mod, compute_mod),
    FEMTOBARN_FUNCTION(min, 2, min, compute_min),
    FEMTOBARN_FUNCTION(max, 2, max, compute_max),
    FEMTOBARN_FUNCTION(where, 3, where, compute_where),
    FEMTOBARN_CMATH_FUNCTION(isfinite, 1),
    FEMTOBARN_CMATH_FUNCTION(sqrt, 1),
    FEMTOBARN_FUNCTION(sqrt_real, 2, sqrt_real, compute_sqrt_real),
    FEMTOBARN_CMATH_FUNCTION(hypot, 2),
    FEMTOBARN_CMATH_FUNCTION(pow, 2),
    FEMTOBARN_CMATH_FUNCTION(exp, 1),
    FEMTOBARN_CMATH_FUNCTION(expm1, 1),
    FEMTOBARN_CMATH_FUNCTION(log, 1),
    FEMTOBARN_CMATH_FUNCTION(log1p, 1),
    FEMTOBARN_CMATH_FUNCTION(log10, 1),
    FEMTOBARN_CMATH_FUNCTION(sin, 1),
    FEMTOBARN_CMATH_FUNCTION(cos, 1),
    FEMTOBARN_CMATH_FUNCTION(tan, 1),
    FEMTOBARN_CMATH_FUNCTION(asin, 1),
    FEMTOBARN_CMATH_FUNCTION(acos, 1),
    FEMTOBARN_CMATH_FUNCTION(atan, 1),
    FEMTOBARN_CMATH_FUNCTION(atan2, 2),
    FEMTOBARN_CMATH_FUNCTION(sinh, 1),
    FEMTOBARN_CMATH_FUNCTION(cosh, 1),
    FEMTOBARN_CMATH_FUNCTION(tanh, 1),
    FEMTOBARN_CMATH_FUNCTION(asinh, 1),
    FEMTOBARN_CMATH_FUNCTION(erf, 1),
    FEMTOBARN_CMATH_FUNCTION(erfc, 1),
    FEMTOBARN_FUNCTION(lgamma, 1, graph::lgamma, compute_lgamma),
    FEMTOBARN_FUNCTION(legendre, 2, legendre, compute_legendre),
    FEMTOBARN_FUNCTION(assoc_legendre, 3, assoc_legendre, compute_assoc_legendre),
    FEMTOBARN_FUNCTION(pi, 0, make_pi, compute_pi),
};

#undef FEMTOBARN_CMATH_FUNCTION
#undef FEMTOBARN_FUNCTION

/// The names that HS3 and ROOT use, in lower case, with the name in the table.
constexpr auto function_aliases = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"fabs", "abs"}, {"ifelse", "where"}, {"ln", "log"}, {"lngamma", "lgamma"}, {"power", "pow"}});

std::optional<Expr> apply_operator(std::string_view symbol, const std::vector<Expr>& operands) {
  if (operands.size() == 1 && symbol == "-") return -operands[0];
  if (operands.size() == 1 && symbol == "~") return ~operands[0];
  if (operands.size() != 2) return std::nullopt;
  const Expr& a = operands[0];
  const Expr& b = operands[1];
  if (symbol == "+") return a + b;
  if (symbol == "-") return a - b;
  if (symbol == "*") return a * b;
  if (symbol == "/") return a / b;
  if (symbol == "<") return a < b;
  if (symbol == "<=") return a <= b;
  if (symbol == ">") return a > b;
  if (symbol == ">=") return a >= b;
  if (symbol == "==") return a == b;
  if (symbol == "!=") return a != b;
  if (symbol == "&") return a & b;
  if (symbol == "|") return a | b;
  return std::nullopt;
}

}  // namespace

std::string get_canonical_function_name(std::string_view name) {
  std::string canonical_name(name);
  for (char& character : canonical_name) {
    if (character >= 'A' && character <= 'Z') character += 'a' - 'A';
  }
  for (const auto& [alias, target] : function_aliases) {
    if (canonical_name == alias) canonical_name = target;
  }
  return canonical_name;
}

void check_argument_count(std::string_view name, std::size_t arity, std::size_t argument_count) {
  if (arity == argument_count) return;
  throw_error(name, " takes ", arity, arity == 1 ? " argument" : " arguments", ", not ",
              argument_count);
}

const FunctionEntry& find_function(std::string_view name, std::size_t argument_count) {
  const auto* const entry =
      std::ranges::find(function_table, get_canonical_function_name(name), &FunctionEntry::name);
  if (entry == function_table.end()) {
    std::string names;
    for (const FunctionEntry& function : function_table) names.append(" ").append(function.name);
    throw_error("there is no function '", name, "'; the functions are", names);
  }
  check_argument_count(name, entry->arity, argument_count);
  return *entry;
}

Expr call(std::string_view function, const std::vector<Expr>& arguments) {
  if (std::optional<Expr> result = apply_operator(function, arguments)) return *std::move(result);
  return find_function(function, arguments.size()).build(arguments);
}

}  // namespace femtobarn::graph
