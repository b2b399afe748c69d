#include "graph/expression/breakpoint_projection.hpp"

#include <algorithm>

#include "graph/expression/dependence.hpp"
#include "graph/expression/exponents.hpp"
#include "graph/expression/peak_condition.hpp"

namespace femtobarn::graph {
namespace {

constexpr int projected_results_per_search = 4;
constexpr int max_annotations = 200;  // each annotation adds a level to the expression's depth

/// A curve on which the integrand has an edge, defined by `function` = 0.
struct Boundary {
  Expr function;
  std::vector<Expr> zeros;  ///< The positions along the integration variable.
  bool is_curved;           ///< Whether `function` is nonlinear in the integration variable.
  bool is_multivariate;     ///< Whether `function` depends on another observable.
};

class BreakpointProjector {
 public:
  BreakpointProjector(Expr integral, const Observable& x, const Expr& lower, const Expr& upper)
      : result_(std::move(integral)), x_(x), limits_{lower, upper} {}

  Expr annotate_integral(const BreakpointSet& breakpoint_set) && {
    for (const Breakpoint& breakpoint : breakpoint_set.list) {
      const bool is_multivariate = depends_on_other_observable(breakpoint.position);
      if (is_sharp(breakpoint.breakpoint_kind)) {
        boundaries_.push_back(
            {x_ - breakpoint.position, {breakpoint.position}, false, is_multivariate});
      } else if (is_multivariate && breakpoint.breakpoint_kind == BreakpointKind::peak) {
        for (const Expr& limit : limits_)
          add_annotation(breakpoint.position - limit, breakpoint.scale, breakpoint.breakpoint_kind);
      }
    }
    for (const auto& [kind, function] : breakpoint_set.searches) {
      if (function.node().depth > max_searched_depth) continue;
      kind == SearchKind::zeros ? add_curved_boundary(function) : add_ridge(function);
    }
    for (std::size_t index = 0; index < boundaries_.size(); ++index) {
      if (boundaries_[index].is_multivariate) add_intersections(index);
    }
    return result_;
  }

 private:
  [[nodiscard]] bool depends_on_other_observable(const Expr& expr) const {
    return std::ranges::any_of(expr.observables(),
                               [&](const Observable& y) { return y.name() != x_.name(); });
  }

  void add_annotation(const Expr& argument, const Expr& scale, BreakpointKind breakpoint_kind) {
    if (++annotation_count_ <= max_annotations && result_.node().depth < max_depth / 2)
      result_ = annotate_breakpoint(result_, argument, 0.0, scale, breakpoint_kind);
  }

  [[nodiscard]] std::vector<Expr> search_positions(SearchKind kind, const Expr& function,
                                                   const Expr& upper) const {
    const Expr search = make_search(kind, function, x_, limits_[0], upper);
    std::vector<Expr> positions(projected_results_per_search);
    for (int index = 0; index < projected_results_per_search; ++index)
      positions[index] = get_search_position(search, index);
    return positions;
  }

  void add_curved_boundary(const Expr& function) {
    const std::optional<Parabola> parabola = fit_parabola(function, x_, limits_[0], limits_[1]);
    const bool is_multivariate = depends_on_other_observable(function);
    boundaries_.push_back(
        {function,
         parabola ? parabola->zeros : search_positions(SearchKind::zeros, function, limits_[1]),
         true, is_multivariate});
    if (!is_multivariate) return;
    for (const Expr& extremum : parabola
                                    ? std::vector{parabola->vertex}
                                    : search_positions(SearchKind::extrema, function, limits_[1]))
      add_annotation(substitute(function, x_, extremum), 0.0, BreakpointKind::branch);
  }

  void add_ridge(const Expr& function) {
    const bool is_conditional = is_conditional_search(function);
    const Expr& exponent = is_conditional ? function.node().operands[1] : function;
    if (!depends_on_other_observable(exponent)) return;
    const auto add_profile = [&](const Expr& profile) {
      add_annotation(
          is_conditional ? make_conditional_search(function.node().operands[0], profile) : profile,
          0.0, BreakpointKind::exponent);
    };
    const std::optional<Parabola> parabola = fit_parabola(exponent, x_, limits_[0], limits_[1]);
    const Expr upper =
        is_conditional ? where(function.node().operands[0], limits_[1], limits_[0]) : limits_[1];
    for (const Expr& position : parabola ? std::vector{parabola->vertex}
                                         : search_positions(SearchKind::maxima, exponent, upper))
      add_profile(round_exponent_profile(substitute(exponent, x_, position)));
    for (const Expr& limit : limits_) add_profile(substitute(exponent, x_, limit));
  }

  /// Adds the points where a boundary meets the limits, and the other boundaries, once for each
  /// pair.
  void add_intersections(std::size_t index) {
    const Boundary& boundary = boundaries_[index];
    const BreakpointKind breakpoint_kind =
        boundary.is_curved ? BreakpointKind::branch : BreakpointKind::join;
    for (const Expr& limit : limits_)
      add_annotation(substitute(boundary.function, x_, limit), 0.0, breakpoint_kind);
    for (std::size_t k = 0; k < boundaries_.size() && annotation_count_ < max_annotations; ++k) {
      const Boundary& other = boundaries_[k];
      if (other.is_multivariate && k <= index) continue;
      const bool has_fewer_zeros = boundary.zeros.size() < other.zeros.size();
      const Expr& function = has_fewer_zeros ? other.function : boundary.function;
      for (const Expr& zero : has_fewer_zeros ? boundary.zeros : other.zeros)
        add_annotation(substitute(function, x_, zero), 0.0, breakpoint_kind);
    }
  }

  Expr result_;
  Observable x_;
  std::array<Expr, 2> limits_;
  std::vector<Boundary> boundaries_;
  int annotation_count_ = 0;
};

}  // namespace

Expr add_projected_breakpoints(Expr integral, const Expr& integrand, const Observable& x,
                               const Expr& lower, const Expr& upper) {
  if (integrand.observables().size() < 2) return integral;
  return BreakpointProjector(std::move(integral), x, lower, upper)
      .annotate_integral(analyze_breakpoints(integrand, x));
}

}  // namespace femtobarn::graph
