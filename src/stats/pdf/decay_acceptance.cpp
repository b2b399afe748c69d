// The integral of a smeared exponential times an acceptance. A few standard deviations past its
// edge, the smeared exponential is the plain one times a factor that depends on the resolution.
// That part is one quadrature for all events. Only the short remainder is integrated for each
// width, at the nodes of a table.

#include <algorithm>
#include <cmath>

#include "graph/expression/dependence.hpp"
#include "stats/pdf/decay_detection.hpp"
#include "stats/pdf/decay_kernel.hpp"
#include "stats/pdf/decay_model.hpp"

namespace femtobarn::stats {
namespace {

constexpr double norm_table_tolerance = 1e-9;
constexpr std::size_t max_norm_tables = 8;  // of one integral, for the values of its categories

ComplexExpr integrate_parts(const ComplexExpr& integrand, const Observable& t, const Expr& lower,
                            const Expr& upper, double tolerance = quadrature_tolerance) {
  const auto integrate_part = [&](const Expr& part) {
    return is_zero(part) ? part : integrate(part, t, lower, upper, tolerance);
  };
  return {integrate_part(integrand.real()), integrate_part(integrand.imag())};
}

/// Returns `function` without the parts that its product with `coefficient` has only in its
/// imaginary part.
ComplexExpr keep_used_parts(const ComplexExpr& function, const ComplexExpr& coefficient) {
  return {is_zero(coefficient.real()) ? 0.0 : function.real(),
          is_zero(coefficient.imag()) ? 0.0 : function.imag()};
}

/// Returns max(x, 0) without a comparison, at which a table over `x` would start a new panel.
Expr get_positive_part(const Expr& x) { return 0.5 * (x + sqrt(square(x))); }

Expr remove_annotations(const Expr& expr) {
  return rewrite_nodes(expr, [](const Expr& subexpression) -> std::optional<Expr> {
    if (subexpression.node().op != Op::breakpoint) return {};
    return remove_annotations(subexpression.node().operands[0]);
  });
}

/// Returns `acceptance` with its peaks located once, instead of in each quadrature.
Expr locate_peaks(const Expr& acceptance, const BoxSide& side) {
  if (analyze_breakpoints(acceptance, side.x).searches.empty()) return acceptance;
  constexpr std::size_t max_annotations = 200;
  const BreakpointSet breakpoints = find_breakpoints(acceptance, side.x, side.lower, side.upper);
  if (breakpoints.list.size() > max_annotations) return acceptance;
  Expr result = remove_annotations(acceptance);
  for (const auto& [kind, position, scale, motion] : breakpoints.list)
    result = annotate_breakpoint(result, side.x, position, scale, kind);
  return result;
}

bool is_discrete(const Observable& x) { return !x.node().variable->labels.empty(); }

/// Replaces an integral by tables over its conditions.
class NormTabulator {
 public:
  /// `offset` is an upper bound of the integral's magnitude, or 0 if it keeps its sign. A table's
  /// tolerance is relative, so the table holds the sum of the two.
  NormTabulator(const DecayModel& model, Expr offset, const ObservableRanges& get_range)
      : offset_(std::move(offset)), get_range_(get_range) {
    are_widths_valid_ = std::ranges::all_of(model.gaussians, [&](const WeightedGaussian& gaussian) {
      return bound_expression(gaussian.sigma, ParameterRange::start, get_range).lower >= 0 ||
             std::ranges::all_of(gaussian.sigma.observables(),
                                 [&](const Observable& x) { return get_range(x).lower >= 0; });
    });
  }

  /// Returns nothing if `integral` has several continuous conditions.
  [[nodiscard]] std::optional<ComplexExpr> tabulate_parts(const ComplexExpr& integral) const {
    std::size_t table_count = 1;
    std::size_t continuous_count = 0;
    for (const Observable& x : (integral.real() + integral.imag()).observables()) {
      const Interval range = get_range_(x);
      if (!std::isfinite(range.upper - range.lower)) return {};
      continuous_count += is_discrete(x) ? 0 : 1;
      if (is_discrete(x)) table_count *= x.node().variable->labels.size();
      if (continuous_count > 1 || table_count > max_norm_tables || !are_widths_valid_) return {};
    }
    return ComplexExpr(tabulate_part(integral.real()), tabulate_part(integral.imag()));
  }

 private:
  [[nodiscard]] Expr tabulate_part(const Expr& integral) const {
    const std::vector<Observable> conditions = integral.observables();
    if (conditions.empty()) return integral;
    const Expr body = add_nonzero(integral, offset_);
    const auto category = std::ranges::find_if(conditions, is_discrete);
    if (category == conditions.end()) {
      const auto [lower, upper] = get_range_(conditions[0]);
      return subtract_nonzero(tabulate(body, conditions[0], lower, upper, norm_table_tolerance),
                              offset_);
    }
    Expr result = std::nan("");
    for (const double label : category->node().variable->labels) {
      result =
          where(*category == label, tabulate_part(substitute(integral, *category, label)), result);
    }
    return result;
  }

  Expr offset_;
  const ObservableRanges& get_range_;
  bool are_widths_valid_;
};

/// The integral of the power 0 of a term, on a piece whose only limit, if any, is its origin.
class SplitIntegral {
 public:
  SplitIntegral(const DecayModel& model, const ExponentialPiece& piece, const ExponentialTerm& term,
                const BoxSide& side)
      : piece_(piece),
        term_(term),
        t_(model.t),
        acceptance_(locate_peaks(model.acceptance, side)),
        sign_(piece.upper ? -1 : 1),
        range_{side.lower.value(), side.upper.value()},
        start_(sign_ > 0 ? range_.lower : range_.upper) {
    // From `start_` on, no bulk term is much greater than the function itself.
    for (const WeightedGaussian& gaussian : model.gaussians) {
      if (!has_edge()) break;
      const Expr position = find_late_start(gaussian);
      const Expr at_limit = substitute_upper_limits(position, position.observables());
      start_ = sign_ > 0 ? smooth_max(start_, at_limit) : smooth_min(start_, at_limit);
    }
    start_ = stop_gradient(smooth_min(smooth_max(start_, range_.lower), range_.upper));
    const ComplexExpr exponential = exp(-term.rate * (t_ - start_));
    const Expr peak = where(smooth_less(sign_ * term.rate.real(), 0.0), get_end(), start_);
    const Expr weight = annotate_breakpoint(model.acceptance, t_, peak, 4.0 / term.rate.real());
    bulk_integral_ = sign_ > 0 ? integrate_parts(weight * exponential, t_, start_, range_.upper)
                               : integrate_parts(weight * exponential, t_, range_.lower, start_);
  }

  [[nodiscard]] bool has_edge() const { return piece_.lower || piece_.upper; }

  [[nodiscard]] ComplexExpr integrate_gaussian(const WeightedGaussian& gaussian) const {
    constexpr double edge_reach = 7;  // in units of sigma; the omitted part is below 2e-12
    constexpr double edge_tolerance = 1e-8;
    const ComplexExpr bulk = PieceSmearer(piece_, gaussian, start_)
                                 .make_bulk(term_, smooth_less(0.0, sign_ * (get_end() - start_))) *
                             bulk_integral_;
    const ComplexExpr& coefficient = term_.coefficients[0];
    if (!has_edge()) return keep_used_parts(bulk, coefficient);
    const Expr reach = find_late_start(gaussian) + sign_ * edge_reach * gaussian.sigma;
    const Expr length = get_positive_part(sign_ * (reach - start_)) -
                        get_positive_part(sign_ * (reach - get_end()));
    const Expr end = stop_gradient(start_ + sign_ * length);
    const Expr weight = annotate_breakpoint(
        acceptance_, t_, add_nonzero(piece_.origin, gaussian.mean), gaussian.sigma);
    const ComplexExpr remainder =
        weight * PieceSmearer(piece_, gaussian, t_)
                     .subtract_bulk(term_, smooth_less(sign_ * start_, sign_ * t_));
    return keep_used_parts(bulk, coefficient) +
           (sign_ > 0 ? integrate_parts(keep_used_parts(remainder, coefficient), t_, range_.lower,
                                        end, edge_tolerance)
                      : integrate_parts(keep_used_parts(remainder, coefficient), t_, end,
                                        range_.upper, edge_tolerance));
  }

 private:
  [[nodiscard]] double get_end() const { return sign_ > 0 ? range_.upper : range_.lower; }

  /// Returns the time at which the maximum of the convolution's integrand passes the edge.
  [[nodiscard]] Expr find_late_start(const WeightedGaussian& gaussian) const {
    return add_nonzero(add_nonzero(piece_.origin, gaussian.mean),
                       multiply_nontrivial(term_.rate.real(), square(gaussian.sigma)));
  }

  const ExponentialPiece& piece_;
  const ExponentialTerm& term_;
  Observable t_;
  Expr acceptance_;
  double sign_;  // the direction from the edge into the piece
  Interval range_;
  Expr start_;
  ComplexExpr bulk_integral_;
};

bool can_split_integral(const DecayModel& model, const ExponentialPiece& piece) {
  const auto is_origin = [&](const std::optional<Expr>& limit) {
    return !limit || (is_constant(limit.value()) && limit->value() == piece.origin);
  };
  return !model.gaussians.empty() && !model.resolution_support && is_origin(piece.lower) &&
         is_origin(piece.upper);
}

/// Returns three times the integral of the magnitude of a function without its resolution.
Expr estimate_magnitude(const DecayModel& model, const ExponentialPiece& piece,
                        const ExponentialTerm& term, std::size_t power, const BoxSide& side) {
  Expr lower = side.lower;
  Expr upper = side.upper;
  if (piece.lower) lower = smooth_max(lower, piece.lower.value());
  if (piece.upper) upper = smooth_min(upper, piece.upper.value());
  const Expr u = model.t - piece.origin;
  const Expr& rate = term.rate.real();
  const Expr envelope =
      annotate_breakpoint(exp(term.log_factor - rate * u), model.t,
                          where(smooth_less(rate, 0.0), upper, lower), 4.0 / rate);
  const Expr integrand =
      remove_annotations(model.acceptance) * envelope * pow(abs(u), static_cast<double>(power));
  const Expr integral = integrate(integrand, model.t, lower, upper, 1e-3);
  return stop_gradient(3.0 * substitute_upper_limits(integral, integral.observables()));
}

}  // namespace

ComplexExpr integrate_with_acceptance(const DecayModel& model, const ExponentialPiece& piece,
                                      const ExponentialTerm& term, std::size_t power,
                                      const BoxSide& side, const ObservableRanges& get_range) {
  const bool has_constant_limits = is_constant(side.lower) && is_constant(side.upper);
  std::vector<ComplexExpr> integrals;
  std::vector<Expr> weights;
  bool needs_table = has_constant_limits;
  if (has_constant_limits && power == 0 && can_split_integral(model, piece)) {
    const SplitIntegral split(model, piece, term, side);
    for (const WeightedGaussian& gaussian : model.gaussians) {
      integrals.push_back(split.integrate_gaussian(gaussian));
      weights.push_back(gaussian.weight);
    }
    needs_table = split.has_edge() || model.acceptance.observables().size() > 1 ||
                  term.rate.real().node().is_varying || term.rate.imag().node().is_varying;
  } else {
    const ExponentialPiece single_term{piece.lower, piece.upper, piece.origin, {term}};
    const ComplexExpr function = keep_used_parts(
        evaluate_piece(model, single_term, model.t)[0][power], term.coefficients[power]);
    integrals = {integrate_parts(model.acceptance * function, model.t, side.lower, side.upper)};
    weights = {1.0};
  }
  const auto sum_integrals = [&] {
    ComplexExpr sum;
    for (std::size_t k = 0; k < integrals.size(); ++k) sum = sum + weights[k] * integrals[k];
    return sum;
  };
  if (!needs_table) return sum_integrals();
  const bool keeps_sign = power == 0 && is_zero(term.rate.imag());
  const NormTabulator tabulator(
      model, keeps_sign ? 0.0 : estimate_magnitude(model, piece, term, power, side), get_range);
  if (std::optional<ComplexExpr> table = tabulator.tabulate_parts(sum_integrals()))
    return std::move(table).value();
  for (ComplexExpr& integral : integrals)
    integral = tabulator.tabulate_parts(integral).value_or(integral);
  return sum_integrals();
}

}  // namespace femtobarn::stats
