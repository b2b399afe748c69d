#include "stats/pdf/convolution_integral.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "graph/backend/compiled_function.hpp"
#include "graph/expression/blinding.hpp"
#include "graph/expression/exponents.hpp"
#include "graph/expression/recentring.hpp"

namespace femtobarn::stats {
namespace {

constexpr std::size_t max_lines = 16;     // of one operand; each needs a copy of the integrand
constexpr double narrow_fraction = 1e-3;  // in units of the range
constexpr double far_multiple = 900;      // in units of the range

/// Returns whether a fit can take `scale` below `threshold`, by moving its parameters towards 0.
bool can_shrink_below(const Expr& scale, double threshold) {
  Values values;
  for (const Parameter& parameter : scale.parameters()) {
    if (parameter.fixed()) continue;
    const auto [lower, upper] = get_shifted_limits(parameter);
    values[parameter.name()] = std::clamp(get_blinding_offset(parameter), lower, upper);
  }
  return std::abs(evaluate_unblinded(scale, values)) < threshold;
}

/// Returns the distinct positions of the peaks whose scale `is_narrow` accepts.
std::vector<Expr> find_declared_lines(const ConvolutionOperand& operand,
                                      const std::function<bool(const Expr& scale)>& is_narrow) {
  std::vector<Expr> positions;
  std::set<std::pair<double, std::vector<std::string>>> seen;
  const auto [lower, upper] = operand.support;
  for (const Breakpoint& breakpoint : operand.breakpoints) {
    if (is_sharp(breakpoint.breakpoint_kind) || breakpoint.scale.node().is_varying ||
        !is_narrow(breakpoint.scale) || positions.size() == max_lines)
      continue;
    if (!breakpoint.position.node().is_varying) {
      const double initial_position = breakpoint.position.evaluate();
      std::vector<std::string> names;
      for (const Parameter& parameter : breakpoint.position.parameters())
        names.push_back(parameter.name());
      const bool is_absent =
          std::isnan(initial_position) ||
          (names.empty() && (initial_position < lower || initial_position > upper));
      if (is_absent || !seen.emplace(initial_position, names).second) continue;
    }
    positions.push_back(breakpoint.position);
  }
  return positions;
}

/// Returns `position`, a maximum of `exponent` found by a search, with the first derivatives of the
/// vertex of the parabola through three nearby points.
Expr track_maximum(const Expr& exponent, const Observable& x, const Expr& position,
                   const Expr& scale) {
  const Expr step = scale / 16.0;
  const auto evaluate_at = [&](const Expr& offset) {
    return recentre(exponent, x, position, offset);
  };
  const Expr value_before = evaluate_at(-step);
  const Expr value_after = evaluate_at(step);
  const Expr shift = 0.5 * step * (value_after - value_before) /
                     stop_gradient(2.0 * evaluate_at(0.0) - value_before - value_after);
  return where(smooth_less(square(shift), square(scale)), position + (shift - stop_gradient(shift)),
               position);
}

/// Adds the peaks that only a search finds, if their initial scale is below `max_scale` and none of
/// `positions` is near them.
void add_searched_lines(const ConvolutionOperand& operand, double max_scale,
                        std::vector<Expr>& positions) {
  constexpr int results_per_search = 4;
  const Observable& x = operand.variable;
  if (operand.value.observables().size() != 1) return;
  std::vector<Expr> scalars = positions;
  std::vector<Expr> exponents;
  for (const auto& [kind, function] : analyze_breakpoints(operand.value, x).searches) {
    if (kind != SearchKind::maxima) continue;
    const Expr search =
        make_search(kind, function, x, operand.support.lower, operand.support.upper);
    for (int index = 0; index < results_per_search; ++index) {
      exponents.push_back(function);
      scalars.insert(scalars.end(),
                     {get_search_position(search, index), get_search_scale(search, index)});
    }
  }
  if (exponents.empty()) return;
  const CompiledFunction initial_values({.scalars = scalars}, operand.value.parameters(), {},
                                        Device().instruction_set());
  std::vector<double> initial_positions(positions.size());
  for (std::size_t k = 0; k < initial_positions.size(); ++k)
    initial_positions[k] = initial_values.scalar(k);
  for (std::size_t k = positions.size(); const Expr& exponent : exponents) {
    const double initial_position = initial_values.scalar(k);
    const double scale = initial_values.scalar(k + 1);
    const auto is_near = [&](double other) {
      return std::abs(other - initial_position) < 100 * scale + 1e-12 * std::abs(initial_position);
    };
    if (scale < max_scale && positions.size() < max_lines &&
        std::ranges::none_of(initial_positions, is_near)) {
      positions.push_back(track_maximum(exponent, x, scalars[k], scalars[k + 1]));
      initial_positions.push_back(initial_position);
    }
    k += 2;
  }
}

/// Returns the positions of the narrow lines of `operand`, clamped to its support.
std::vector<Expr> find_lines(const ConvolutionOperand& operand, double max_scale,
                             bool includes_shrinkable) {
  std::vector<Expr> positions = find_declared_lines(operand, [&](const Expr& scale) {
    return std::abs(scale.evaluate()) < max_scale ||
           (includes_shrinkable && can_shrink_below(scale, 0.1 * max_scale));
  });
  add_searched_lines(operand, 0.1 * max_scale, positions);
  const auto [lower, upper] = operand.support;
  for (Expr& position : positions)  // a NaN position also becomes `lower`
    position = where(smooth_less(lower, position), smooth_min(position, upper), lower);
  return positions;
}

}  // namespace

ConvolutionOperand::ConvolutionOperand(Expr value, const Observable& variable, Interval support)
    : value(std::move(value)),
      variable(variable),
      support(support),
      breakpoints(find_main_breakpoints(this->value, variable, support.lower, support.upper)) {}

ConvolutionIntegral::ConvolutionIntegral(ConvolutionOperand source, ConvolutionOperand kernel,
                                         double tolerance)
    : source_(std::move(source)), kernel_(std::move(kernel)), tolerance_(tolerance) {
  const double max_scale = narrow_fraction * (source_.variable.upper() - source_.variable.lower());
  source_lines_ = find_lines(source_, max_scale, true);
  kernel_lines_ = find_lines(kernel_, max_scale, source_lines_.empty());
}

std::vector<Breakpoint> ConvolutionIntegral::find_sharp_features() const {
  constexpr std::size_t max_count = 1000;
  constexpr std::size_t max_resolved_count = 200;  // each takes up to 20 panels of the table
  std::vector<Breakpoint> features;
  const auto add_pairs = [&](const ConvolutionOperand& with_lines,
                             const ConvolutionOperand& other) {
    for (const Breakpoint& edge : analyze_breakpoints(other.value, other.variable).list) {
      for (const Breakpoint& line : with_lines.breakpoints) {
        if (edge.breakpoint_kind == BreakpointKind::edge &&
            line.breakpoint_kind == BreakpointKind::peak)
          features.push_back({BreakpointKind::peak, line.position + edge.position, line.scale});
      }
    }
  };
  if (!source_lines_.empty()) add_pairs(source_, kernel_);
  if (!kernel_lines_.empty()) add_pairs(kernel_, source_);
  if (features.size() > max_count) features.clear();
  if (features.size() > max_resolved_count) {
    for (Breakpoint& breakpoint : features) breakpoint.breakpoint_kind = BreakpointKind::join;
  }
  return features;
}

Expr ConvolutionIntegral::convolve(const Expr& log_scale, const std::optional<Expr>& reach) const {
  const Observable& x = source_.variable;
  std::vector<Expr> centres = source_lines_;
  for (const Expr& line : kernel_lines_) centres.push_back(x - line);
  const auto multiply = [&](const Expr& source, const Expr& kernel) {
    return multiply_by_exp(source * kernel, -log_scale);
  };
  if (centres.empty()) {
    const Expr m = make_bound_variable();
    const Expr integrand = multiply(substitute(source_.value, x, m),
                                    substitute(kernel_.value, kernel_.variable, x - m));
    Expr lower = source_.support.lower;
    Expr upper = source_.support.upper;
    if (reach) {
      lower = smooth_max(lower, stop_gradient(x - reach.value()));
      upper = smooth_min(upper, stop_gradient(x + reach.value()));
    }
    return integrate(integrand, m, lower, upper, tolerance_);
  }
  return integrate_around(centres, [&](std::size_t index, const Expr& offset) {
    const Expr difference = index < source_lines_.size()
                                ? x - centres[index]
                                : kernel_lines_[index - source_lines_.size()];
    return multiply(recentre(source_.value, x, centres[index], offset),
                    recentre(kernel_.value, kernel_.variable, difference, -offset));
  });
}

Expr ConvolutionIntegral::integrate_source(const std::function<Expr(const Expr& m)>& factor) const {
  const Expr m = make_bound_variable();
  const Expr integrand = substitute(source_.value, source_.variable, m) * factor(m);
  if (source_lines_.empty())
    return integrate(integrand, m, source_.support.lower, source_.support.upper, tolerance_);
  return integrate_around(source_lines_, [&](std::size_t index, const Expr& offset) {
    return recentre(integrand, m, source_lines_[index], offset);
  });
}

Expr ConvolutionIntegral::integrate_around(
    const std::vector<Expr>& centres,
    const std::function<Expr(std::size_t index, const Expr& offset)>& make_integrand) const {
  std::vector<Expr> pieces;
  for (std::size_t index = 0; index < centres.size(); ++index) {
    // A limit that only truncates a far tail has no boundary term, which saves a moving edge.
    const auto shift_limit = [&](double limit) {
      const Observable& x = source_.variable;
      const bool is_far = std::abs(limit - x.lower()) >
                          far_multiple * (x.upper() - x.lower()) + 2 * std::abs(x.lower());
      return limit - (is_far ? stop_gradient(centres[index]) : centres[index]);
    };
    Expr lower = shift_limit(source_.support.lower);
    Expr upper = shift_limit(source_.support.upper);
    for (std::size_t other = 0; other < centres.size(); ++other) {
      if (other == index) continue;
      const Expr midpoint = 0.5 * (centres[other] - centres[index]);
      // Of two equal centres, the one with the lower index counts as the lower.
      const Expr is_lower =
          other < index ? 1.0 - smooth_less(0.0, midpoint) : smooth_less(midpoint, 0.0);
      lower = where(is_lower, smooth_max(lower, midpoint), lower);
      upper = where(is_lower, upper, smooth_min(upper, midpoint));
    }
    const Expr offset = make_bound_variable();
    // A fixed edge keeps the points at the line from following the limits, which move.
    const Expr integrand =
        annotate_breakpoint(make_integrand(index, offset), offset, 0.0, 0.0, BreakpointKind::edge);
    pieces.push_back(integrate(integrand, offset, lower, upper, tolerance_));
  }
  return sum_expressions(pieces);
}

}  // namespace femtobarn::stats
