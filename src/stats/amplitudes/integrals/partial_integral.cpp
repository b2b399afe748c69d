#include "stats/amplitudes/integrals/partial_integral.hpp"

#include "graph/expression/analysis.hpp"
#include "stats/amplitudes/integrals/slicing.hpp"

namespace femtobarn::amplitudes {
namespace {

constexpr double inner_tolerance = 1e-9;
constexpr double outer_tolerance = 1e-8;

struct SliceLimits {
  Expr lower;
  Expr upper;
};

/// Returns the limits of the other observable where the squared mass of `pair` is `s`. They are
/// equal if that is outside the plot.
SliceLimits make_slice_limits(const DalitzGeometry& geometry, int pair, const Expr& s) {
  const auto [lower, upper] = geometry.get_range(pair);
  const Expr clamped = smooth_min(smooth_max(s, std::max(lower, 1e-100)), upper);
  const Expr half_length =
      where(smooth_less(s, lower), 0.0,
            sqrt(smooth_max(geometry.get_squared_half_length(pair, clamped), 0.0)));
  Expr centre = geometry.get_centre(pair, clamped);
  // The position on a slice of s13 is s23.
  if (pair == DalitzGeometry::pair_13) centre = geometry.get_invariant_sum() - clamped - centre;
  return {centre - half_length, centre + half_length};
}

Expr integrate_overlap_of_limits(const Expr& value, const BoxSide& side, const SliceLimits& limits,
                                 double tolerance) {
  const Expr lower = smooth_max(side.lower, limits.lower);
  const Expr upper = smooth_max(lower, smooth_min(side.upper, limits.upper));
  return where(smooth_less(lower, upper), integrate(value, side.x, lower, upper, tolerance), 0.0);
}

Expr annotate_singularity(const Expr& value, const Expr& argument, Singularity singularity) {
  return annotate_breakpoint(value, argument, singularity.position, singularity.width,
                             singularity.width > 0 ? BreakpointKind::peak : BreakpointKind::branch);
}

}  // namespace

Expr integrate_plot_part(const DalitzSpace& space, const Expr& value, const Box& box) {
  const DalitzGeometry& geometry = space.geometry;
  const DalitzFeatures features{find_dalitz_features(space, {&value, 1}, {}).list, {}};
  const std::array<Expr, DalitzGeometry::pair_count> invariants{
      geometry.get_invariant_sum() - space.s12 - space.s13, space.s13, space.s12};
  Expr integrand = value;
  for (const DalitzFeature& feature : features.list) {
    if (feature.kind == DalitzFeature::Kind::edge ||
        feature.coordinate != DalitzFeature::Coordinate::mass)
      continue;
    integrand = annotate_singularity(integrand, invariants[feature.pair],
                                     {feature.position, feature.width});
  }

  const BoxSide* const side_12 = find_side(box, space.s12);
  const BoxSide* const side_13 = find_side(box, space.s13);
  if (side_13 == nullptr) {
    return integrate_overlap_of_limits(
        integrand, *side_12, make_slice_limits(geometry, DalitzGeometry::pair_13, space.s13),
        inner_tolerance);
  }
  Expr marginal = integrate_overlap_of_limits(
      integrand, *side_13, make_slice_limits(geometry, DalitzGeometry::pair_12, space.s12),
      inner_tolerance);
  if (side_12 == nullptr) return marginal;

  const Slicing slicing(geometry, features, DalitzGeometry::pair_12, false);
  for (const Singularity& singularity : slicing.get_outer_axis().singularities)
    marginal = annotate_singularity(marginal, space.s12, singularity);
  // The marginal density has a kink where the boundary crosses a limit of s13.
  for (const Expr& limit : {side_13->lower, side_13->upper}) {
    const auto [first, second] = make_slice_limits(geometry, DalitzGeometry::pair_13, limit);
    for (const Expr& crossing : {first, second})
      marginal = annotate_breakpoint(marginal, space.s12, crossing, 0.0, BreakpointKind::join);
  }
  const auto [lower, upper] = geometry.get_range(DalitzGeometry::pair_12);
  return integrate_overlap_of_limits(marginal, *side_12, {lower, upper}, outer_tolerance);
}

}  // namespace femtobarn::amplitudes
