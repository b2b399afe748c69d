#include "stats/pdf/convolution_terms.hpp"

#include <algorithm>

#include "graph/expression/exponents.hpp"
#include "graph/expression/variable_bounds.hpp"
#include "graph/reduction/separation.hpp"

namespace femtobarn::stats {
namespace {

/// Adds the bases that keep their sign to those that may not, and adjusts the coefficients. A
/// table's tolerance is relative, so it cannot be met where an oscillation is smeared out.
void offset_oscillating_bases(std::vector<SeparatedTerm>& terms, Interval support) {
  constexpr double offset_factor = 2;
  std::vector<SeparatedTerm*> definite_terms;
  std::vector<SeparatedTerm*> other_terms;
  std::vector<Expr> definite_bases;
  for (SeparatedTerm& term : terms) {
    const Interval bounds = bound_expression(term.basis, ParameterRange::start,
                                             [&](const Observable&) { return support; });
    const bool is_definite = (bounds.lower >= 0) != (bounds.upper <= 0);
    if (is_definite && bounds.upper <= 0) term = {-term.coefficient, -term.basis};
    (is_definite ? definite_terms : other_terms).push_back(&term);
    if (is_definite) definite_bases.push_back(term.basis);
  }
  if (definite_terms.empty()) return;
  const Expr offset = offset_factor * sum_expressions(definite_bases);
  for (SeparatedTerm* term : other_terms) {
    term->basis = term->basis + offset;
    for (SeparatedTerm* definite : definite_terms)
      definite->coefficient = definite->coefficient - offset_factor * term->coefficient;
  }
}

}  // namespace

std::optional<Density> convolve_by_terms(const Expr& source, const Observable& x, Interval support,
                                         const std::function<Density(const Expr&)>& convolve) {
  constexpr std::size_t max_convolved_terms = 12;
  std::vector<SeparatedTerm> terms =
      separate_variable(source, {x, support.lower, support.upper}).terms;
  const auto has_condition = [&](const SeparatedTerm& term) {
    return std::ranges::any_of(term.basis.observables(),
                               [&](const Observable& y) { return y.name() != x.name(); });
  };
  if (terms.empty() || terms.size() > max_convolved_terms ||
      std::ranges::any_of(terms, has_condition))
    return {};
  offset_oscillating_bases(terms, support);
  std::vector<Density> densities;
  std::vector<Expr> log_scales;
  densities.reserve(terms.size());
  log_scales.reserve(terms.size());
  for (const SeparatedTerm& term : terms)
    log_scales.push_back(densities.emplace_back(convolve(term.basis)).log_scale);
  const Expr log_scale = select_log_scale(log_scales);
  std::vector<Expr> weights;
  weights.reserve(terms.size());
  for (std::size_t k = 0; k < terms.size(); ++k)
    weights.push_back(terms[k].coefficient * exp(log_scales[k] - log_scale));
  Density result = combine_densities(densities, [weights](std::vector<Expr> values) {
    for (std::size_t k = 0; k < values.size(); ++k) values[k] = weights[k] * values[k];
    return sum_expressions(values);
  });
  result.is_normalised = false;
  return result;
}

}  // namespace femtobarn::stats
