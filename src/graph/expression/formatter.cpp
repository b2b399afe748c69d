// Prints expression trees as formula text, with the parentheses that preserve the tree.

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <span>
#include <unordered_map>

#include "core/error_message.hpp"
#include "graph/expression/legendre.hpp"
#include "graph/expression/lexer.hpp"
#include "graph/expression/node.hpp"
#include "graph/expression/syntax_tree.hpp"

namespace femtobarn::graph {
namespace {

/// In ascending order of binding strength.
enum class Precedence : std::uint8_t {
  disjunction,
  conjunction,
  negation,
  comparison,
  sum,
  product,
  sign,
  atom,
};

struct FormattedText {
  std::string text;
  Precedence precedence = Precedence::atom;

  [[nodiscard]] std::string parenthesize_if(bool condition) const {
    return condition ? "(" + text + ")" : text;
  }
};

Precedence get_binary_precedence(std::string_view symbol) {
  if (symbol == "|") return Precedence::disjunction;
  if (symbol == "&") return Precedence::conjunction;
  if (symbol == "+" || symbol == "-") return Precedence::sum;
  return symbol == "*" || symbol == "/" ? Precedence::product : Precedence::comparison;
}

class Formatter {
 public:
  Formatter(Syntax syntax, const Renamer& rename)
      : is_hs3_(syntax == Syntax::hs3), rename_(rename) {}

  const FormattedText& format(const Expr& expr) {
    if (const auto iterator = cache_.find(&expr.node()); iterator != cache_.end())
      return iterator->second;
    FormattedText result = format_root(expr);
    std::optional<std::string> name;
    if (rename_ && !is_constant(expr)) name = rename_(expr, result.text);
    if (name) {
      result = {std::move(*name)};
    } else {
      check_printable(expr, result.text);
    }
    return cache_[&expr.node()] = std::move(result);
  }

 private:
  FormattedText format_root(const Expr& expr) {
    switch (expr.kind()) {
      case ExprKind::constant:
        return format_number(expr.value());
      case ExprKind::parameter:
      case ExprKind::observable: {
        const std::string& name = expr.node().variable->name;
        return {is_hs3_ || is_identifier(name) ? name : "`" + name + "`"};
      }
      case ExprKind::operation:
        return expr.arguments().size() == 1 ? format_unary(expr) : format_binary(expr);
      case ExprKind::function:
        if (is_hs3_ && expr.symbol() == "mod") return format_floored_remainder(expr);
        if (is_hs3_ && expr.symbol() == "sqrt_real") return format_sqrt_real(expr);
        if (is_hs3_ && expr.symbol().ends_with("legendre")) return format_legendre(expr);
        return {std::string(expr.symbol()) + "(" + format_list(expr.arguments()) + ")"};
      case ExprKind::piecewise:
        return format_piecewise(expr);
      case ExprKind::internal:
        break;
    }
    return {};
  }

  void check_printable(const Expr& expr, const std::string& text) const {
    const ExprKind kind = expr.kind();
    if (kind == ExprKind::internal)
      throw_error("the formula contains an internal node, such as an integral, that has no text");
    if (kind == ExprKind::piecewise && is_hs3_)
      throw_error("HS3 formulas have no piecewise function; give it a name with `rename`");
    if (kind == ExprKind::parameter || kind == ExprKind::observable) {
      const std::string& name = expr.node().variable->name;
      if (is_hs3_ ? !is_identifier(name) : name.find('`') != std::string::npos)
        throw_error("formula text cannot spell the name '", name, "'; replace it with `rename`");
    }
    if (text.size() > max_formula_length) {
      throw_error("the text of the formula exceeds the limit of ", max_formula_length,
                  " characters; give its repeated subexpressions names with `rename`");
    }
  }

  [[nodiscard]] FormattedText format_number(double value) const {
    if (!std::isfinite(value)) {
      if (is_hs3_) throw_error("a formula holds the number ", value, ", which HS3 cannot store");
      return {std::isnan(value) ? "0 / 0" : (value > 0 ? "1 / 0" : "-1 / 0"), Precedence::product};
    }
    std::array<char, 32> digits{};
    std::string text(digits.data(),
                     std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr);
    // ROOT compiles formulas as C++, in which the quotient of two integer literals is truncated.
    if (is_hs3_ && text.find_first_of(".e") == std::string::npos) text += ".0";
    return {std::move(text), std::signbit(value) ? Precedence::sign : Precedence::atom};
  }

  FormattedText format_unary(const Expr& expr) {
    const FormattedText& operand = format(expr.arguments()[0]);
    const std::string text = operand.parenthesize_if(operand.precedence != Precedence::atom);
    if (expr.symbol() == "-") return {"-" + text, Precedence::sign};
    return {(is_hs3_ ? "!" : "~") + text, Precedence::negation};
  }

  FormattedText format_binary(const Expr& expr) {
    const Precedence precedence = get_binary_precedence(expr.symbol());
    const FormattedText& left = format(expr.arguments()[0]);
    const FormattedText& right = format(expr.arguments()[1]);
    const bool is_chain = precedence == Precedence::comparison && left.precedence == precedence;
    std::string symbol(expr.symbol());
    if (!is_hs3_) {
      symbol = " " + symbol + " ";
    } else if (precedence <= Precedence::conjunction) {
      symbol += expr.symbol();  // in ROOT, & and | are bitwise
    }
    return {left.parenthesize_if(left.precedence < precedence || is_chain) + symbol +
                right.parenthesize_if(right.precedence <= precedence ||
                                      right.precedence == Precedence::sign),
            precedence};
  }

  /// Expands mod, which neither HS3 nor ROOT has.
  FormattedText format_floored_remainder(const Expr& expr) {
    const std::string dividend = format(expr.arguments()[0]).parenthesize_if(true);
    const std::string divisor = format(expr.arguments()[1]).parenthesize_if(true);
    return {dividend + "-" + divisor + "*floor(" + dividend + "/" + divisor + ")", Precedence::sum};
  }

  /// Expands sqrt_real, which neither HS3 nor ROOT has.
  FormattedText format_sqrt_real(const Expr& expr) {
    const std::string x = format(expr.arguments()[0]).parenthesize_if(true);
    const std::string y = format(expr.arguments()[1]).parenthesize_if(true);
    return {"sqrt(0.5*(sqrt(" + x + "*" + x + "+" + y + "*" + y + ")+" + x + "))"};
  }

  /// HS3 has no Legendre functions, so the text is that of their recurrence.
  FormattedText format_legendre(const Expr& expr) {
    const std::vector<Expr>& arguments = expr.arguments();
    const auto degree = static_cast<int>(arguments[0].value());
    const int order = arguments.size() == 3 ? static_cast<int>(arguments[1].value()) : 0;
    expansions_.push_back(list_legendre_functions(degree, order, arguments.back()).back());
    return format(Expr(expansions_.back()));
  }

  FormattedText format_piecewise(const Expr& expr) {
    const std::span<const Expr> arguments = expr.arguments();
    std::string text = "piecewise(";
    for (std::size_t axis = 0; axis < expr.edges().size(); ++axis) {
      const std::vector<Expr> edges(expr.edges()[axis].begin(), expr.edges()[axis].end());
      text += format(arguments[axis]).text + ", [" + format_list(edges) + "], ";
    }
    return {text + "[" + format_list(arguments.subspan(expr.edges().size())) + "])"};
  }

  std::string format_list(std::span<const Expr> items) {
    std::string text;
    for (const Expr& item : items) {
      if (!text.empty()) text += is_hs3_ ? "," : ", ";
      // Constants bypass the cache, because the addresses of temporary ones are reused.
      text += is_constant(item) ? format_number(item.value()).text : format(item).text;
    }
    return text;
  }

  bool is_hs3_;
  const Renamer& rename_;
  std::unordered_map<const ExprNode*, FormattedText> cache_;
  std::vector<Expr> expansions_;  ///< Keeps the nodes alive whose addresses are in `cache_`.
};

}  // namespace

std::string format_formula(const Expr& formula, Syntax syntax, const Renamer& rename) {
  return Formatter(syntax, rename).format(formula).text;
}

}  // namespace femtobarn::graph
