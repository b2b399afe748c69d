#include "graph/reduction/separation.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

#include "graph/expression/analysis.hpp"
#include "graph/expression/breakpoint_detection.hpp"
#include "graph/expression/variation.hpp"
#include "graph/reduction/checked_integral.hpp"
#include "graph/reduction/conditioning.hpp"

namespace femtobarn::graph {
namespace {

bool contains_integral(const Expr& expr) {
  bool is_found = false;
  visit_evaluated_nodes(expr, [&](const Expr& subexpression) {
    is_found = is_found || subexpression.node().op == Op::integral;
    return !is_found && subexpression.node().is_varying;
  });
  return is_found;
}

/// Expands an expression repeatedly, and each time admits more variables into the atoms, until the
/// expansion succeeds.
class Separator {
 public:
  Separator(const IntegrationAxis& axis, std::span<const IntegrationAxis> other_axes)
      : axis_(axis), masks_(axis.x) {
    for (const IntegrationAxis& other : other_axes) integrated_mask_ |= masks_.get_mask(other.x);
  }

  Separation separate_expression(const Expr& expr, bool keeps_parameters) && {
    const VariableMask expr_mask = masks_.get_mask(expr);
    if ((expr_mask & axis_bit) == 0) return {{{expr, 1.0}}};
    // No integral is a constant if its limits move with the parameters.
    add_atom_variables(keeps_parameters
                           ? parameter_bit
                           : masks_.get_mask(axis_.upper - axis_.lower) & parameter_bit);
    while ((expr_mask & ~atom_mask_) != 0) {
      // A table of a basis that is 0 would have no derivatives.
      const bool may_be_tabulated =
          keeps_parameters || (atom_mask_ & ~(integrated_mask_ | parameter_bit)) != 0;
      AxisExpansion expansion(axis_, masks_, atom_mask_, may_be_tabulated);
      const AxisExpansion::Polynomial& polynomial = expansion.expand(expr);
      VariableMask required_mask = expansion.get_required_mask();
      if (required_mask == atom_mask_ && polynomial.step != AxisExpansion::no_step)
        required_mask |= find_cancelling_variables(expansion, polynomial);
      if (required_mask == atom_mask_) {
        Separation separation = build_separation(expansion, polynomial);
        if (!has_divergent_basis(separation)) return separation;
        required_mask |= expansion.select_product_mask(expr_mask);
      }
      add_atom_variables(required_mask);
    }
    return describe_bases({{{1.0, expr}}});
  }

 private:
  static constexpr VariableMask axis_bit = VariableMasks::axis_bit;
  static constexpr VariableMask parameter_bit = VariableMasks::parameter_bit;

  // A basis with a variable that is not integrated needs a quadrature for each row, and then fewer
  // bases are faster. Only the integrals that depend on a single such variable can be tabulated.
  void add_atom_variables(VariableMask mask) {
    atom_mask_ |= mask;
    const VariableMask row_mask = ~(integrated_mask_ | parameter_bit);
    const int row_variable_count = std::popcount(atom_mask_ & row_mask);
    if (row_variable_count > 0) atom_mask_ |= parameter_bit;
    if (row_variable_count > 1) atom_mask_ |= masks_.get_mask(sum_variables()) & row_mask;
  }

  [[nodiscard]] Expr sum_variables() const { return sum_expressions(masks_.get_variables()); }

  /// Returns `expr` with a typical value in place of each variable other than the axis.
  [[nodiscard]] Expr fix_other_variables(Expr expr) const {
    const Interval range = axis_.get_typical_range();
    for (const Expr& variable : std::span(masks_.get_variables()).subspan(1)) {
      const ExprNode& node = variable.node();
      const double limit = &node == &axis_.upper.node() ? range.upper : range.lower;
      expr = substitute(
          expr, variable,
          node.variable ? std::lerp(node.variable->lower, node.variable->upper, 0.618) : limit);
    }
    return expr;
  }

  [[nodiscard]] VariableMask find_cancelling_variables(
      const AxisExpansion& expansion, const AxisExpansion::Polynomial& polynomial) const {
    std::vector<Expr> atoms = expansion.get_atoms();
    for (Expr& atom : atoms) atom = fix_other_variables(atom);
    const VariableMask mask = find_ill_conditioned_product(expansion, polynomial, atoms, axis_.x,
                                                           axis_.get_typical_range());
    return expansion.select_product_mask(mask);
  }

  /// The poles of several terms may cancel, as in (cos(x - a) - cos(a)) / x.
  [[nodiscard]] bool has_divergent_basis(const Separation& separation) const {
    const Interval range = axis_.get_typical_range();
    const auto is_divergent = [&](const SeparatedTerm& term) {
      return analyze_variation(integrate(term.basis, axis_.x, range.lower, range.upper))
                 .may_have_pole &&
             !contains_integral(term.basis) &&
             !compute_checked_integral(fix_other_variables(term.basis), axis_.x, range)
                  .is_confirmed;
    };
    return separation.terms.size() > 1 && std::ranges::any_of(separation.terms, is_divergent);
  }

  Separation build_separation(const AxisExpansion& expansion,
                              const AxisExpansion::Polynomial& polynomial) {
    Separation separation;
    // The peaks that were detected in a formula are detected again in each basis, since most of
    // them belong to other terms.
    std::vector<std::pair<Expr, VariableMask>> basis_annotations;
    for (const Expr& annotation : expansion.get_annotations()) {
      const VariableMask mask = masks_.get_mask(copy_annotation(0.0, annotation));
      const auto kind = static_cast<BreakpointKind>(annotation.node().order);
      if (kind == BreakpointKind::vague || kind == BreakpointKind::exponent) {
        separation.needs_peak_detection = true;
        continue;
      }
      if ((mask & axis_bit) == 0) separation.annotations.push_back(annotation);
      basis_annotations.emplace_back(annotation, mask);
    }
    separation.terms.reserve(polynomial.terms.size());
    for (const auto& [monomial, coefficient] : polynomial.terms) {
      Expr basis = expansion.build_monomial(monomial);
      if (!is_constant(basis)) {
        const VariableMask basis_mask = masks_.get_mask(basis) | (atom_mask_ & parameter_bit);
        if (separation.needs_peak_detection &&
            analyze_variation(integrate(basis, axis_.x, axis_.lower, axis_.upper))
                .may_have_narrow_peak)
          basis = add_detected_breakpoints(basis, basis.observables());
        for (const auto& [annotation, mask] : basis_annotations) {
          if ((mask & ~basis_mask) == 0) basis = copy_annotation(basis, annotation);
        }
      }
      separation.terms.push_back({coefficient, basis});
    }
    return describe_bases(std::move(separation));
  }

  [[nodiscard]] Separation describe_bases(Separation separation) const {
    separation.coupled_variable_count = std::popcount(atom_mask_ & ~(axis_bit | parameter_bit));
    separation.has_parameters = (atom_mask_ & parameter_bit) != 0;
    return separation;
  }

  const IntegrationAxis& axis_;
  VariableMasks masks_;
  VariableMask integrated_mask_ = axis_bit;
  VariableMask atom_mask_ = axis_bit;
};

}  // namespace

Separation separate_variable(const Expr& expr, const IntegrationAxis& axis,
                             std::span<const IntegrationAxis> other_axes, bool keeps_parameters) {
  return Separator(axis, other_axes).separate_expression(expr, keeps_parameters);
}

}  // namespace femtobarn::graph
