#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace femtobarn::graph {

enum class TokenKind : std::uint8_t {
  number,
  imaginary_number,  ///< A decimal number with the suffix j.
  name,              ///< Identifiers joined by dots.
  quoted_name,       ///< A name in backticks.
  text,
  symbol,  ///< An operator or punctuation in its canonical spelling, or an invalid character.
  end,
};

struct Token {
  TokenKind kind;
  std::string_view text;  ///< Without quotes, and without the namespace TMath:: or std::.
  std::size_t begin;      ///< The byte offset in the source.
  std::size_t end;        ///< The byte offset after the token.

  [[nodiscard]] bool is_symbol(std::string_view symbol) const {
    return kind == TokenKind::symbol && text == symbol;
  }
};

/// Splits `source` into tokens, the last of kind TokenKind::end. It accepts any input.
std::vector<Token> tokenize(std::string_view source);

/// Whether `name` can stand in formula text without backticks.
bool is_identifier(std::string_view name);

/// Lists the names in `source` that are not called as functions, even if it has a syntax error.
std::vector<std::string> list_variable_names(std::string_view source);

}  // namespace femtobarn::graph
