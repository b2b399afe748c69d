// Lowers the syntax tree of a formula to an expression.

#include <numbers>
#include <span>

#include "core/error_message.hpp"
#include "femtobarn/graph/complex.hpp"
#include "graph/expression/node.hpp"
#include "graph/expression/syntax_tree.hpp"

namespace femtobarn::graph {
namespace {

/// The named constants of formulas and of HS3. A variable of the same name takes precedence.
std::optional<double> find_named_constant(std::string_view name) {
  if (name == "pi" || name == "PI") return std::numbers::pi;
  if (name == "EULER") return std::numbers::e;
  if (name == "True" || name == "TRUE") return 1;
  if (name == "False" || name == "FALSE") return 0;
  return std::nullopt;
}

/// Returns `value`, which must be real. `description` opens the message.
Expr require_real(const AnyExpr& value, std::string_view description) {
  if (const Expr* const real = std::get_if<Expr>(&value)) return *real;
  throw_error(description, " is complex, but must be real; take its real, imag, norm, abs or arg");
}

class FormulaBuilder {
 public:
  FormulaBuilder(Syntax syntax, const AnyNameResolver& resolve)
      : syntax_(syntax), resolve_(resolve) {}

  AnyExpr build(const SyntaxNode& node) {
    switch (node.kind) {
      case SyntaxKind::number:
        return Expr(node.value);
      case SyntaxKind::text:
        throw_error("the text literal '", node.text,
                    "' has no meaning in a fit, only in a cut; quote a name with backticks, and "
                    "select by category with Simultaneous");
      case SyntaxKind::variable:
        return build_variable(node);
      case SyntaxKind::list:
        throw_error("a list in square brackets is allowed only as an argument of piecewise");
      case SyntaxKind::call:
        if (node.text == "piecewise") return build_piecewise(node.operands);
        return call_any(node.text, build_all(node.operands));
      case SyntaxKind::unary:
        return build_unary(node.operators[0], build(node.operands[0]));
      case SyntaxKind::comparison:
        return build_comparison(node);
      case SyntaxKind::arithmetic:
      case SyntaxKind::logic:
        break;
    }
    AnyExpr result = build(node.operands[0]);
    for (std::size_t index = 0; index < node.operators.size(); ++index)
      result = build_binary(node.operators[index], result, build(node.operands[index + 1]));
    return result;
  }

 private:
  std::vector<AnyExpr> build_all(std::span<const SyntaxNode> nodes) {
    std::vector<AnyExpr> exprs;
    exprs.reserve(nodes.size());
    for (const SyntaxNode& node : nodes) exprs.push_back(build(node));
    return exprs;
  }

  std::vector<Expr> build_reals(std::span<const SyntaxNode> nodes, std::string_view description) {
    std::vector<Expr> exprs;
    exprs.reserve(nodes.size());
    for (const SyntaxNode& node : nodes) exprs.push_back(require_real(build(node), description));
    return exprs;
  }

  AnyExpr build_variable(const SyntaxNode& node) {
    if (!node.indices.empty()) {
      throw_error("the list index in '", node.text, "[", node.indices[0],
                  "]' has no meaning in a fit; read the element as a column, and quote its name "
                  "with backticks");
    }
    const auto [entry, is_new] = variables_.try_emplace(node.text);
    if (is_new) entry->second = resolve_(node.text);
    if (entry->second) return *entry->second;
    if (const std::optional<double> constant = find_named_constant(node.text))
      return Expr(*constant);
    throw_error("the formula uses '", node.text, "', which is none of the names given with it");
  }

  static AnyExpr build_unary(std::string_view symbol, const AnyExpr& operand) {
    if (symbol == "+") return operand;
    return call_any(symbol == "-" ? "-" : "~", {operand});
  }

  static AnyExpr build_binary(std::string_view symbol, const AnyExpr& left, const AnyExpr& right) {
    if (symbol == "<<" || symbol == ">>") {
      throw_error("the bit shift ", symbol,
                  " has no meaning in a fit, whose values are real numbers; use it in a cut or a "
                  "computed column");
    }
    if (symbol == "^") return call_any("pow", {left, right});
    if (symbol == "%") return call_any("fmod", {left, right});
    return call_any(symbol.substr(0, 1), {left, right});  // && and || are & and |
  }

  Expr build_comparison(const SyntaxNode& node) {
    if (syntax_ == Syntax::hs3 && node.operators.size() > 1) {
      throw_error(
          "the formula chains two comparisons, which ROOT reads as (a < x) < b; write "
          "(a < x) && (x < b)");
    }
    const std::vector<Expr> operands = build_reals(node.operands, "an operand of a comparison");
    Expr result;
    for (std::size_t index = 0; index < node.operators.size(); ++index) {
      const Expr comparison = call(node.operators[index], {operands[index], operands[index + 1]});
      result = index == 0 ? comparison : result & comparison;
    }
    return result;
  }

  /// Builds piecewise(argument, [edges], ..., [values]).
  Expr build_piecewise(std::span<const SyntaxNode> operands) {
    const auto build_list = [&](const SyntaxNode& node) {
      if (node.kind != SyntaxKind::list || operands.size() % 2 == 0)
        throw_error("piecewise takes an argument and [edges] for each axis, and then [values]");
      return build_reals(node.operands, "a value of piecewise");
    };
    const std::vector<Expr> values = build_list(operands.empty() ? SyntaxNode() : operands.back());
    std::vector<Expr> arguments;
    std::vector<std::vector<double>> edges;
    for (std::size_t index = 0; index + 1 < operands.size(); index += 2) {
      arguments.push_back(require_real(build(operands[index]), "an argument of piecewise"));
      edges.emplace_back();
      for (const Expr& edge : build_list(operands[index + 1])) {
        if (!is_constant(edge)) throw_error("the edges of piecewise must be constants");
        edges.back().push_back(edge.value());
      }
    }
    return piecewise(arguments, edges, values);
  }

  Syntax syntax_;
  const AnyNameResolver& resolve_;
  std::map<std::string, std::optional<AnyExpr>> variables_;
};

}  // namespace

Expr parse(std::string_view formula, Syntax syntax, const NameResolver& resolve) {
  const SyntaxNode tree = parse_syntax(formula, NegationScope::operand);
  return require_real(FormulaBuilder(syntax, resolve).build(tree), "the value of the formula");
}

AnyExpr parse_any(std::string_view formula, const AnyNameResolver& resolve) {
  const SyntaxNode tree = parse_syntax(formula, NegationScope::operand);
  return FormulaBuilder(Syntax::standard, resolve).build(tree);
}

ComplexExpr parse_complex(std::string_view formula, const std::map<std::string, AnyExpr>& names) {
  return to_complex(parse_any(formula, [&](const std::string& name) {
    const auto iterator = names.find(name);
    return iterator == names.end() ? std::nullopt : std::optional(iterator->second);
  }));
}

Expr parse(std::string_view formula, const std::map<std::string, Expr>& names) {
  return parse(formula, Syntax::standard, [&](const std::string& name) {
    const auto iterator = names.find(name);
    return iterator == names.end() ? std::nullopt : std::optional(iterator->second);
  });
}

}  // namespace femtobarn::graph
