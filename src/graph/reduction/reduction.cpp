#include "graph/reduction/reduction.hpp"

#include <algorithm>
#include <optional>
#include <tuple>
#include <unordered_map>

#include "graph/expression/breakpoint_detection.hpp"
#include "graph/expression/breakpoint_projection.hpp"
#include "graph/expression/dependence.hpp"
#include "graph/expression/variation.hpp"
#include "graph/reduction/basis_offset.hpp"
#include "graph/reduction/checked_integral.hpp"
#include "graph/reduction/closed_forms.hpp"
#include "graph/reduction/separation.hpp"
#include "graph/reduction/variable_masks.hpp"

namespace femtobarn::graph {
namespace {

Expr integrate_basis(const Expr& basis, const IntegrationAxis& axis) {
  const auto& [x, lower, upper] = axis;
  if (is_constant(basis)) return basis * smooth_max(upper - lower, 0.0);
  const Expr integral = integrate(basis, x, lower, upper);
  // An integral that could miss a peak stays in the model, so that a fit checks it at its events.
  if (axis.has_constant_limits() && !basis.node().has_parameters &&
      VariableMasks(x).get_mask(integral) == 0 &&
      !analyze_variation(integral).may_have_narrow_peak) {
    const CheckedIntegral constant = compute_checked_integral(basis, x, axis.get_typical_range());
    if (constant.is_consistent) return constant.value;
  }
  return add_projected_breakpoints(integrate_exponential_form(basis, axis).value_or(integral),
                                   basis, x, lower, upper);
}

/// `axes` are those that remain to be integrated over, including `axis`.
Expr integrate_terms(const Separation& separation, const IntegrationAxis& axis,
                     std::span<const IntegrationAxis> axes) {
  // The integral of a single term is that of a density, and does not cancel.
  const bool needs_offsets = separation.coupled_variable_count > 0 && separation.terms.size() > 1;
  VariableMasks masks(axis.x);
  std::unordered_map<std::uint64_t, Expr> offset_integrals;  // by the hash of the offset
  // The offsets have a sum of their own, so that no difference becomes a basis of the next axis.
  std::vector<Expr> terms;
  std::vector<Expr> offset_terms;
  for (const auto& [coefficient, basis] : separation.terms) {
    const std::optional<Expr> offset =
        needs_offsets ? make_basis_offset(basis, axes) : std::nullopt;
    if (offset) {
      const auto [entry, is_new] = offset_integrals.try_emplace(masks.get_hash(*offset));
      if (is_new) entry->second = integrate_basis(*offset, axis);
      offset_terms.push_back(coefficient * entry->second);
    }
    const Expr integral = integrate_basis(offset ? basis + *offset : basis, axis);
    if (is_zero(integral)) continue;
    const bool is_unit = is_constant(coefficient) && coefficient.value() == 1;
    terms.push_back(is_unit ? integral : coefficient * integral);
  }
  Expr result = sum_expressions(terms);
  if (!offset_terms.empty()) result = result - sum_expressions(offset_terms);
  if (!result.node().is_varying) return result;
  // The annotations of other observables are needed only if the result still contains those.
  const VariableMask result_mask = masks.get_mask(result) & ~VariableMasks::parameter_bit;
  for (const Expr& annotation : separation.annotations) {
    const VariableMask mask = masks.get_mask(copy_annotation(0.0, annotation));
    if ((mask & result_mask) != 0) result = copy_annotation(result, annotation);
  }
  const bool detects_peaks = separation.needs_peak_detection && result_mask != 0 &&
                             analyze_variation(result).may_have_narrow_peak;
  return detects_peaks ? add_detected_breakpoints(result, result.observables()) : result;
}

/// The order in which axes are integrated: those with the simplest bases come first, since many of
/// their terms vanish. The innermost of nested quadratures runs most often, so it should have a
/// closed form, or else need the fewest searches.
std::tuple<int, bool, std::size_t> rank_separation(const Separation& separation,
                                                   const IntegrationAxis& axis) {
  std::size_t inner_cost = 0;
  for (const SeparatedTerm& term : separation.terms) {
    if (separation.coupled_variable_count > 0 && !integrate_exponential_form(term.basis, axis))
      inner_cost =
          std::max(inner_cost, 1 + analyze_breakpoints(term.basis, axis.x).searches.size());
  }
  return {separation.coupled_variable_count, separation.has_parameters, inner_cost};
}

}  // namespace

Expr integrate_reduced(const Expr& integrand, std::vector<IntegrationAxis> axes) {
  Expr result = integrand;
  while (!axes.empty()) {
    Separation best = separate_variable(result, axes[0], axes);
    std::size_t best_index = 0;
    for (std::size_t k = 1;
         k < axes.size() && (best.coupled_variable_count > 0 || best.has_parameters); ++k) {
      Separation candidate = separate_variable(result, axes[k], axes);
      if (rank_separation(candidate, axes[k]) < rank_separation(best, axes[best_index])) {
        best = std::move(candidate);
        best_index = k;
      }
    }
    result = integrate_terms(best, axes[best_index], axes);
    axes.erase(axes.begin() + static_cast<std::ptrdiff_t>(best_index));
  }
  return result;
}

}  // namespace femtobarn::graph
