// A recursive-descent parser from tokens to the syntax tree.

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>
#include <span>

#include "core/error_message.hpp"
#include "graph/expression/lexer.hpp"
#include "graph/expression/syntax_tree.hpp"

namespace femtobarn::graph {
namespace {

constexpr int max_nesting = 200;

/// The binary operators of one precedence.
struct OperatorLevel {
  SyntaxKind kind;
  std::array<std::string_view, 6> symbols;

  [[nodiscard]] bool contains(const Token& token) const {
    return token.kind == TokenKind::symbol && !token.text.empty() &&
           std::ranges::find(symbols, token.text) != symbols.end();
  }
};

/// In ascending order of binding strength. `not` binds between & and the comparisons.
constexpr auto operator_levels = std::to_array<OperatorLevel>({
    {SyntaxKind::logic, {"||"}},
    {SyntaxKind::logic, {"|"}},
    {SyntaxKind::logic, {"&&"}},
    {SyntaxKind::logic, {"&"}},
    {SyntaxKind::comparison, {"<", "<=", ">", ">=", "==", "!="}},
    {SyntaxKind::arithmetic, {"<<", ">>"}},
    {SyntaxKind::arithmetic, {"+", "-"}},
    {SyntaxKind::arithmetic, {"*", "/", "%"}},
});
constexpr std::size_t comparison_level = 4;
constexpr std::size_t shift_level = 5;

/// Returns the index of the level of a binary operator, or the number of levels for another token.
std::size_t find_operator_level(const Token& token) {
  const auto has_token = [&](const OperatorLevel& level) { return level.contains(token); };
  return std::ranges::find_if(operator_levels, has_token) - operator_levels.begin();
}

/// Returns the base that the prefix of a number literal states.
int get_number_base(std::string_view literal) {
  if (literal.starts_with("0x") || literal.starts_with("0X")) return 16;
  if (literal.starts_with("0o") || literal.starts_with("0O")) return 8;
  return literal.starts_with("0b") || literal.starts_with("0B") ? 2 : 10;
}

class Parser {
 public:
  Parser(std::string_view source, NegationScope negation_scope)
      : source_(source), tokens_(tokenize(source)), negation_scope_(negation_scope) {}

  SyntaxNode parse_source() {
    SyntaxNode root = parse_binary(0);
    if (peek().kind != TokenKind::end) throw_expected("an operator");
    return root;
  }

 private:
  /// Parses an expression whose binary operators are of `min_level` or higher.
  SyntaxNode parse_binary(std::size_t min_level) {
    const std::size_t begin = peek().begin;
    const bool is_negation = min_level <= comparison_level && starts_negated_comparison();
    SyntaxNode left = is_negation ? parse_prefix(comparison_level) : parse_unary();
    for (std::size_t level = find_operator_level(peek());
         level >= min_level && level < operator_levels.size();
         level = find_operator_level(peek())) {
      SyntaxNode sequence{.kind = operator_levels[level].kind};
      sequence.operands.push_back(std::move(left));
      while (operator_levels[level].contains(peek())) {
        sequence.operators.emplace_back(advance().text);
        sequence.operands.push_back(parse_binary(level + 1));
      }
      left = set_extent(std::move(sequence), begin);
    }
    return left;
  }

  /// Whether the next token is a negation that applies to a whole comparison or shift.
  [[nodiscard]] bool starts_negated_comparison() const {
    if (peek().is_symbol("not")) return true;
    if (negation_scope_ == NegationScope::operand) return false;
    std::size_t operand_index = next_;
    while (tokens_[operand_index].is_symbol("!") || tokens_[operand_index].is_symbol("~"))
      ++operand_index;
    if (operand_index == next_) return false;
    const Token& operand = tokens_[operand_index];
    if (operand.is_symbol("not")) return true;
    const bool is_inverted_mask = peek().is_symbol("~") && operand.begin == peek().end &&
                                  operand.kind == TokenKind::number &&
                                  get_number_base(operand.text) != 10;  // as in ~0x4
    if (is_inverted_mask) return false;
    int depth = 0;
    for (const Token& token : std::span(tokens_).subspan(next_)) {
      if (token.is_symbol("(") || token.is_symbol("[")) ++depth;
      if (token.is_symbol(")") || token.is_symbol("]")) --depth;
      if (depth < 0 || (depth == 0 && token.is_symbol(","))) break;
      const std::size_t level = find_operator_level(token);
      if (depth == 0 && level <= shift_level) return level >= comparison_level;
    }
    return false;
  }

  /// Parses a prefix operator and an operand with binary operators of `min_level` or higher.
  SyntaxNode parse_prefix(std::size_t min_level) {
    const Token& token = advance();
    SyntaxNode node{.kind = SyntaxKind::unary};
    node.operators.emplace_back(token.text == "not" ? "!" : token.text);
    node.operands.push_back(parse_nested(min_level));
    return set_extent(std::move(node), token.begin);
  }

  /// As in mathematics, -a^b is -(a^b), and a^b^c is a^(b^c).
  SyntaxNode parse_unary() {
    const Token& first = peek();
    if (first.is_symbol("-") || first.is_symbol("+") || first.is_symbol("!") ||
        first.is_symbol("~"))
      return parse_prefix(operator_levels.size());
    SyntaxNode base = parse_atom();
    if (!accept("^")) return base;
    SyntaxNode power{.kind = SyntaxKind::arithmetic, .operators = {"^"}};
    power.operands.push_back(std::move(base));
    power.operands.push_back(parse_nested(operator_levels.size()));
    return set_extent(std::move(power), first.begin);
  }

  SyntaxNode parse_nested(std::size_t min_level) {
    if (++nesting_ >= max_nesting)
      throw_error("the formula nests more than ", max_nesting, " levels, which is the limit");
    SyntaxNode node = parse_binary(min_level);
    --nesting_;
    return node;
  }

  SyntaxNode parse_atom() {
    if (accept("(")) {
      SyntaxNode inner = parse_nested(0);
      if (!accept(")")) throw_expected("an operator or ')'");
      return inner;
    }
    const Token& token = peek();
    SyntaxNode node;
    if (accept("[")) {
      node = {.kind = SyntaxKind::list, .operands = parse_operands("]")};
    } else if (token.kind == TokenKind::number) {
      node = parse_number();
    } else if (token.kind == TokenKind::imaginary_number) {  // 2j is complex(0, 2)
      node = {.kind = SyntaxKind::call, .text = "complex", .operands = {{}, parse_number()}};
    } else if (token.kind == TokenKind::text) {
      node = {.kind = SyntaxKind::text, .text = std::string(advance().text)};
    } else if (token.kind == TokenKind::name && tokens_[next_ + 1].is_symbol("(")) {
      next_ += 2;
      node = {.kind = SyntaxKind::call,
              .text = std::string(token.text),
              .operands = parse_operands(")")};
    } else {
      node = parse_name();
    }
    return set_extent(std::move(node), token.begin);
  }

  /// Parses a comma-separated list and its `closing` bracket.
  std::vector<SyntaxNode> parse_operands(std::string_view closing) {
    std::vector<SyntaxNode> operands;
    while (!accept(closing)) {
      operands.push_back(parse_nested(0));
      if (!accept(",") && !peek().is_symbol(closing))
        throw_expected(format_message("',' or '", closing, "'"));
    }
    return operands;
  }

  SyntaxNode parse_name() {
    SyntaxNode node{.kind = SyntaxKind::variable,
                    .is_quoted = peek().kind == TokenKind::quoted_name};
    while (true) {
      if (peek().kind != TokenKind::name && peek().kind != TokenKind::quoted_name)
        throw_expected(node.text.empty() ? "a number, a name or '('" : "a name");
      node.text += advance().text;
      while (accept("[")) node.indices.push_back(parse_index());
      if (!accept(".")) return node;
      node.text += '.';
    }
  }

  std::int64_t parse_index() {
    const std::int64_t sign = accept("-") ? -1 : 1;
    const std::size_t token_index = next_;
    const auto index = peek().kind == TokenKind::number ? parse_number().integer : std::nullopt;
    if (!index || *index > std::uint64_t{std::numeric_limits<std::int64_t>::max()}) {
      next_ = token_index;
      throw_expected("an integer index");
    }
    if (!accept("]")) throw_expected("']'");
    return sign * static_cast<std::int64_t>(*index);
  }

  SyntaxNode parse_number() {
    std::string digits(peek().text);
    std::erase(digits, '_');
    if (peek().kind == TokenKind::imaginary_number) digits.pop_back();
    const int base = get_number_base(digits);
    const char* const first = digits.data() + (base == 10 ? 0 : 2);
    const char* const last = digits.data() + digits.size();
    SyntaxNode node;
    std::uint64_t integer = 0;
    if (const auto [end, error] = std::from_chars(first, last, integer, base);
        error == std::errc() && end == last) {
      node.integer = integer;
      node.value = static_cast<double>(integer);
    } else if (base != 10) {
      throw_expected(format_message("a 64-bit integer in base ", base));
    } else if (std::from_chars(first, last, node.value).ec != std::errc()) {
      const bool is_underflow = digits.find('-') != std::string::npos;
      node.value = is_underflow ? 0 : std::numeric_limits<double>::infinity();
    }
    advance();
    return node;
  }

  [[nodiscard]] const Token& peek() const { return tokens_[next_]; }
  const Token& advance() { return tokens_[next_++]; }

  bool accept(std::string_view symbol) {
    if (!peek().is_symbol(symbol)) return false;
    advance();
    return true;
  }

  /// Returns `node`, extending from the byte offset `begin` to the last consumed token.
  [[nodiscard]] SyntaxNode set_extent(SyntaxNode node, std::size_t begin) const {
    node.begin = begin;
    node.end = tokens_[next_ - 1].end;
    return node;
  }

  [[noreturn]] void throw_expected(std::string_view expected) const {
    if (peek().kind == TokenKind::end)
      throw_error("the formula ends where ", expected, " should follow");
    const auto starts_character = [](char byte) { return (byte & 0xc0) != 0x80; };  // in UTF-8
    throw_error("the formula needs ", expected, " at position ",
                std::ranges::count_if(source_.substr(0, peek().begin), starts_character) + 1);
  }

  std::string_view source_;
  std::vector<Token> tokens_;
  NegationScope negation_scope_;
  std::size_t next_ = 0;
  int nesting_ = 0;
};

}  // namespace

SyntaxNode parse_syntax(std::string_view source, NegationScope negation_scope) {
  if (source.size() > max_formula_length)
    throw_error("the formula has ", source.size(), " characters; the limit is ",
                max_formula_length);
  return Parser(source, negation_scope).parse_source();
}

}  // namespace femtobarn::graph
