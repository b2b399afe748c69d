#pragma once

// Expands an expression into a polynomial in atoms, which are the subexpressions that contain one
// observable, the axis, and that cannot be split further. The coefficients do not contain the axis.

#include <map>
#include <unordered_map>
#include <vector>

#include "graph/reduction/integration_axis.hpp"
#include "graph/reduction/variable_masks.hpp"

namespace femtobarn::graph {

class AxisExpansion {
 public:
  static constexpr int no_step = -1;

  struct Term {
    int monomial;  ///< An index into get_monomials(). Monomial 0 is the constant 1.
    Expr coefficient;
  };

  struct Polynomial {
    std::vector<Term> terms{};  ///< In ascending order of their monomials.
    int step = no_step;         ///< The last Step that contributed to the polynomial.
  };

  /// An operation whose operands contain, or are, a product of sums. Only the expansion of such a
  /// product can cancel more digits than the original expression does.
  struct Step {
    int left_step;
    int right_step;
    bool is_product;
    /// For a product of two sums, the monomials of each, and the variables of the product.
    std::vector<int> left_monomials{};
    std::vector<int> right_monomials{};
    VariableMask mask = 0;
  };

  /// An atom may contain the variables of `atom_mask`, which includes the axis. With
  /// `splits_vanishing_atoms`, no atom is a sum or a product that its parameters can make 0.
  AxisExpansion(IntegrationAxis axis, VariableMasks& masks, VariableMask atom_mask,
                bool splits_vanishing_atoms)
      : axis_(std::move(axis)),
        masks_(masks),
        atom_mask_(atom_mask),
        required_mask_(atom_mask),
        splits_vanishing_atoms_(splits_vanishing_atoms) {}

  /// The result is valid only if get_required_mask() equals `atom_mask` afterwards.
  const Polynomial& expand(const Expr& expr);

  /// `atom_mask`, and the variables that were found to be inseparable from the axis.
  [[nodiscard]] VariableMask get_required_mask() const { return required_mask_; }

  /// Returns the variables that atoms need in addition if a product with the variables `mask` is
  /// not expanded: first the parameters, and then all of them.
  [[nodiscard]] VariableMask select_product_mask(VariableMask mask) const {
    if ((mask & ~atom_mask_) == 0) return mask == 0 ? 0 : ~VariableMask{0};
    const bool adds_parameters = (mask & ~atom_mask_ & VariableMasks::parameter_bit) != 0;
    return adds_parameters ? VariableMasks::parameter_bit : mask;
  }

  [[nodiscard]] const std::vector<Expr>& get_atoms() const { return atoms_; }
  /// Each monomial as the ascending indices of its atoms, repeated for each power.
  [[nodiscard]] const std::vector<std::vector<int>>& get_monomials() const { return monomials_; }
  [[nodiscard]] const std::vector<Step>& get_steps() const { return steps_; }
  /// The Op::breakpoint nodes that were expanded, and so are part of no atom or coefficient.
  [[nodiscard]] const std::vector<Expr>& get_annotations() const { return annotations_; }

  [[nodiscard]] Expr build_monomial(int monomial) const;

 private:
  /// A sum or a product of a part that contains the axis and a part that does not.
  struct Parts {
    Expr dependent;
    Expr independent;
  };

  bool is_dependent(const Expr& expr) {
    return (masks_.get_mask(expr) & VariableMasks::axis_bit) != 0;
  }
  bool is_atomic(const Expr& expr) { return (masks_.get_mask(expr) & ~atom_mask_) == 0; }
  bool is_kept_whole(const Expr& expr) {
    return is_atomic(expr) && !(splits_vanishing_atoms_ && may_vanish(expr));
  }
  /// Whether each term of `expr` has a factor that is 0 for some values of its parameters.
  bool may_vanish(const Expr& expr);
  /// Adds `mask` to the required mask, and returns a placeholder.
  Polynomial require_variables(VariableMask mask);

  Polynomial expand_node(const Expr& expr);
  Polynomial expand_sum(const Expr& expr);
  Polynomial expand_product(const Expr& expr);
  Polynomial expand_selection(const ExprNode& node);
  Polynomial expand_exponential(const Expr& expr);
  Polynomial expand_trigonometric(const Expr& expr);
  /// Expands a square root or a reciprocal.
  Polynomial expand_power(const Expr& expr);

  /// `visit_count` limits the work on shared subexpressions.
  Parts split_sum(const Expr& expr, int& visit_count);
  Parts split_product(const Expr& expr, int& visit_count);
  /// Rewrites a + b x as a polynomial in the distance from the centre of a range far from 0.
  Polynomial centre_linear_sum(Polynomial sum);

  int intern_atom(const Expr& atom);
  int intern_monomial(std::vector<int> atoms);
  int combine_steps(Step step);

  IntegrationAxis axis_;
  VariableMasks& masks_;
  VariableMask atom_mask_;
  VariableMask required_mask_;
  bool splits_vanishing_atoms_;
  std::unordered_map<const ExprNode*, bool> vanishing_nodes_;
  std::size_t product_term_count_ = 0;
  std::vector<Expr> atoms_;
  std::unordered_map<std::uint64_t, int> atom_monomials_;  // by the hash of the atom
  std::vector<std::vector<int>> monomials_{{}};
  std::map<std::vector<int>, int> monomial_indices_{{{}, 0}};
  std::vector<Step> steps_;
  std::vector<Expr> annotations_;
  std::unordered_map<const ExprNode*, std::pair<Expr, Polynomial>> cache_;
};

}  // namespace femtobarn::graph
