#include "graph/expression/lexer.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace femtobarn::graph {
namespace {

/// Each operator of several characters and its canonical spelling, longest first.
constexpr auto long_operators =
    std::to_array<std::pair<std::string_view, std::string_view>>({{"===", "=="},
                                                                  {"!==", "!="},
                                                                  {"==", "=="},
                                                                  {"!=", "!="},
                                                                  {"<=", "<="},
                                                                  {">=", ">="},
                                                                  {"<<", "<<"},
                                                                  {">>", ">>"},
                                                                  {"&&", "&&"},
                                                                  {"||", "||"},
                                                                  {"**", "^"}});

constexpr bool is_decimal_digit(char character) { return character >= '0' && character <= '9'; }

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source) {}

  std::vector<Token> read_tokens() && {
    while (true) {
      while (const std::size_t length = get_space_length(position_)) position_ += length;
      const std::size_t begin = position_;
      const auto [kind, text] = read_token();
      tokens_.push_back({kind, text, begin, position_});
      if (kind == TokenKind::end) return std::move(tokens_);
    }
  }

 private:
  using Lexeme = std::pair<TokenKind, std::string_view>;

  [[nodiscard]] char get_character(std::size_t index) const {
    return index < source_.size() ? source_[index] : '\0';
  }

  [[nodiscard]] bool is_one_of(std::size_t index, std::string_view characters) const {
    return characters.find(get_character(index)) != std::string_view::npos;
  }

  /// The length in bytes of a whitespace character, or 0. Pasted text often has no-break spaces.
  [[nodiscard]] std::size_t get_space_length(std::size_t index) const {
    if (is_one_of(index, " \t\r\n\f\v")) return 1;
    const std::string_view rest = source_.substr(std::min(index, source_.size()), 3);
    if (rest.starts_with("\u00a0")) return 2;
    const bool is_typographic = rest.size() == 3 && rest >= "\u2000" && rest <= "\u200a";
    return is_typographic || rest == "\u202f" || rest == "\u3000" ? 3 : 0;
  }

  /// Bytes beyond ASCII count as letters, so that names may be Greek.
  [[nodiscard]] bool is_letter(std::size_t index) const {
    const auto byte = static_cast<unsigned char>(get_character(index));
    return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') || byte == '_' ||
           (byte >= 0x80 && get_space_length(index) == 0);
  }

  [[nodiscard]] bool is_digit(std::size_t index) const {
    return is_decimal_digit(get_character(index));
  }

  [[nodiscard]] std::string_view get_text_since(std::size_t begin) const {
    return source_.substr(begin, position_ - begin);
  }

  bool accept(std::string_view prefix) {
    if (!source_.substr(position_).starts_with(prefix)) return false;
    position_ += prefix.size();
    return true;
  }

  Lexeme read_token() {
    const std::size_t begin = position_;
    if (begin == source_.size()) return {TokenKind::end, {}};
    if (is_digit(begin) || (source_[begin] == '.' && is_digit(begin + 1))) return read_number();
    if (is_letter(begin)) return read_name();
    if (is_one_of(begin, "`'\"")) {
      if (const std::size_t end = source_.find(source_[begin], begin + 1);
          end != std::string_view::npos) {
        position_ = end + 1;
        return {source_[begin] == '`' ? TokenKind::quoted_name : TokenKind::text,
                source_.substr(begin + 1, end - begin - 1)};
      }
    }
    for (const auto& [spelling, symbol] : long_operators) {
      if (accept(spelling)) return {TokenKind::symbol, symbol};
    }
    return {TokenKind::symbol, source_.substr(position_++, 1)};
  }

  /// Skips `digits`, and single underscores between them.
  void skip_digits(std::string_view digits = "0123456789") {
    while (is_one_of(position_, digits)) {
      ++position_;
      if (is_one_of(position_, "_") && is_one_of(position_ + 1, digits)) ++position_;
    }
  }

  Lexeme read_number() {
    const std::size_t begin = position_;
    if (source_[begin] == '0' && is_one_of(begin + 1, "xXbBoO")) {
      position_ += 2;
      skip_digits("0123456789abcdefABCDEF");
    } else {
      skip_digits();
      if (accept(".")) skip_digits();
      const std::size_t exponent = position_ + (is_one_of(position_ + 1, "+-") ? 2 : 1);
      if (is_one_of(position_, "eE") && is_digit(exponent)) {
        position_ = exponent;
        skip_digits();
      }
      if (is_one_of(position_, "jJ") && !is_letter(position_ + 1) && !is_digit(position_ + 1)) {
        ++position_;
        return {TokenKind::imaginary_number, get_text_since(begin)};
      }
    }
    return {TokenKind::number, get_text_since(begin)};
  }

  Lexeme read_name() {
    if (!accept("TMath::")) accept("std::");
    const std::size_t begin = position_;
    while (is_letter(position_) || is_digit(position_) ||
           (is_one_of(position_, ".") && is_letter(position_ + 1)))
      ++position_;
    const std::string_view name = get_text_since(begin);
    if (name == "and" && follows_operand()) return {TokenKind::symbol, "&&"};
    if (name == "or" && follows_operand()) return {TokenKind::symbol, "||"};
    return {name == "not" || name.empty() ? TokenKind::symbol : TokenKind::name, name};
  }

  [[nodiscard]] bool follows_operand() const {
    if (tokens_.empty()) return false;
    const Token& previous = tokens_.back();
    return previous.kind != TokenKind::symbol || previous.text == ")" || previous.text == "]";
  }

  std::string_view source_;
  std::size_t position_ = 0;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) { return Lexer(source).read_tokens(); }

bool is_identifier(std::string_view name) {
  const Token first = tokenize(name).front();
  return first.kind == TokenKind::name && first.text == name;
}

std::vector<std::string> list_variable_names(std::string_view source) {
  const std::vector<Token> tokens = tokenize(source);
  std::vector<std::string> names;
  for (std::size_t index = 0; index + 1 < tokens.size(); ++index) {
    const TokenKind kind = tokens[index].kind;
    if (kind == TokenKind::quoted_name ||
        (kind == TokenKind::name && !tokens[index + 1].is_symbol("(")))
      names.emplace_back(tokens[index].text);
  }
  return names;
}

}  // namespace femtobarn::graph
