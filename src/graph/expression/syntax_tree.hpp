#pragma once

// The one grammar of formulas, cuts, computed columns and model strings (see docs/formulas.md).
// The parser knows only syntax. Each consumer of the tree resolves the names and the functions.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace femtobarn::graph {

inline constexpr std::size_t max_formula_length = 100'000;

enum class SyntaxKind : std::uint8_t {
  number,
  text,        ///< A quoted string.
  variable,    ///< A variable, a named constant or a column, with optional list indices.
  list,        ///< The operands in square brackets.
  call,        ///< The function `text` of the operands.
  unary,       ///< One of + - ! ~. The keyword `not` is given as !.
  arithmetic,  ///< A left-associative sequence of + -, of * / %, or of << >>; or one power, ^.
  comparison,  ///< A chain of < <= > >= == !=.
  logic,  ///< A sequence of one of & && | ||. The keywords `and` and `or` are given as && and ||.
};

/// Sequences of binary operators are flat, so that the depth of a tree is bounded by its nesting.
struct SyntaxNode {
  SyntaxKind kind = SyntaxKind::number;
  std::string text{};  ///< The content of a string, or the name of a variable or a function.
  double value = 0;    ///< The value of a number.
  std::optional<std::uint64_t> integer{};  ///< The exact value of an integer literal that fits.
  bool is_quoted = false;                  ///< Whether a name is in backticks.
  std::vector<std::int64_t> indices{};   ///< The list indices of a name: `Jet[0].PT` is Jet.PT[0].
  std::vector<std::string> operators{};  ///< A unary operator, or those between the operands.
  std::vector<SyntaxNode> operands{};
  std::size_t begin = 0;  ///< The byte offset of the node's first token in the source.
  std::size_t end = 0;    ///< The byte offset after its last token.
};

/// How `!x > 0` and `~x > 0` are grouped. The keyword `not` always applies to the comparison.
enum class NegationScope : std::uint8_t {
  operand,     ///< `(!x) > 0`, as in C and in formulas.
  comparison,  ///< `!(x > 0)`, as in cuts.
};

/// Parses `source`. Throws ArgumentError with the position of a syntax error.
SyntaxNode parse_syntax(std::string_view source, NegationScope negation_scope);

}  // namespace femtobarn::graph
