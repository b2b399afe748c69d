#include "stats/amplitudes/integrals/slicing.hpp"

#include <algorithm>

#include "femtobarn/core/interrupt.hpp"
#include "stats/amplitudes/integrals/function_scan.hpp"

namespace femtobarn::amplitudes {

Slicing::Slicing(const DalitzGeometry& geometry, const DalitzFeatures& features, int pair,
                 bool splits_at_crossings)
    : geometry_(geometry),
      pair_(pair),
      implicit_curves_(features.implicit_curves),
      scan_grid_(make_scan_grid(geometry.get_range(pair))),
      outer_axis_{geometry.get_range(pair)} {
  using enum DalitzFeature::Kind;
  constexpr std::size_t max_boundary_curves = 128;
  const int inner = DalitzGeometry::get_inner_pair(pair);
  const int remaining = DalitzGeometry::get_remaining_pair(pair);
  for (const DalitzFeature& feature : features.list) {
    if (feature.coordinate == DalitzFeature::Coordinate::angle) {
      if (feature.pair != pair) continue;
      curves_.push_back({feature.kind, true, feature.position, 0, feature.width});
      has_angular_curves_ = true;
      continue;
    }
    const std::array<double, 3>& factors = feature.coefficients;
    const double outer_factor = factors[pair] - factors[remaining];
    const double inner_factor = factors[inner] - factors[remaining];
    const double position = feature.position - factors[remaining] * geometry.get_invariant_sum();
    if (inner_factor == 0) {
      add_outer_feature(feature.kind, position / outer_factor, feature.width);
    } else {
      curves_.push_back({feature.kind, false, position / inner_factor, -outer_factor / inner_factor,
                         feature.width});
    }
  }
  add_outer_feature(threshold, outer_axis_.range.lower, 0);
  add_outer_feature(threshold, outer_axis_.range.upper, 0);
  for (std::size_t k = 0; k < curves_.size(); ++k) {
    InterruptScope::poll();
    const auto is_needed = [&](const Curve& curve) {
      return splits_at_crossings || curve.kind != edge;
    };
    if (is_needed(curves_[k]) || curves_.size() <= max_boundary_curves) {
      for (const double cosine : {-1.0, 1.0}) add_intersections(curves_[k], {edge, true, cosine});
    }
    for (std::size_t other = 0; other < k && is_needed(curves_[k]); ++other) {
      if (is_needed(curves_[other])) add_intersections(curves_[k], curves_[other]);
    }
  }
  for (const int other : {inner, remaining}) add_angle_edges(features.list, other);
  std::function<std::vector<double>(double)> list_edges;
  if (splits_at_crossings) list_edges = [this](double s) { return make_explicit_axis(s).edges; };
  for (const ImplicitCurve& curve : implicit_curves_)
    curve.add_to_outer_axis(geometry, pair, list_edges, outer_axis_);
  // The boundary touches the threshold of each other pair, where that pair's momentum has a kink.
  for (const int other : {inner, remaining}) {
    const double threshold_mass = geometry.get_range(other).lower;
    if (threshold_mass == 0) continue;
    const double x = geometry.get_centre(other, threshold_mass);
    outer_axis_.edges.push_back(geometry.get_invariants(other, threshold_mass, x)[pair]);
  }
}

int Slicing::select_pair(std::span<const DalitzFeature> features) {
  // The approximate numbers of panels that the features of each pair add.
  std::array<double, DalitzGeometry::pair_count> mass_counts{};
  std::array<double, DalitzGeometry::pair_count> angle_counts{};
  for (const DalitzFeature& feature : features) {
    if (feature.coordinate == DalitzFeature::Coordinate::linear) continue;
    const bool is_angle = feature.coordinate == DalitzFeature::Coordinate::angle;
    (is_angle ? angle_counts : mass_counts)[feature.pair] +=
        feature.kind == DalitzFeature::Kind::edge ? 1 : 4;
  }
  const auto estimate_cost = [&](int pair) {
    const double first = mass_counts[DalitzGeometry::get_inner_pair(pair)];
    const double second = mass_counts[DalitzGeometry::get_remaining_pair(pair)];
    const double outer_count = 8 + mass_counts[pair] + 2 * (first + second) + 0.3 * first * second;
    return std::pair(-angle_counts[pair], outer_count * (4 + 0.6 * (first + second)));
  };
  return std::ranges::min({2, 1, 0}, {}, estimate_cost);
}

Singularity Slicing::locate_curve(const Curve& curve, double s, Interval slice) const {
  if (!curve.is_angular) return {curve.offset + curve.slope * s, curve.width};
  const double half_length = 0.5 * (slice.upper - slice.lower);
  return {slice.lower + half_length * (1 + curve.offset), half_length * curve.width};
}

void Slicing::add_outer_feature(DalitzFeature::Kind kind, double position, double width) {
  if (kind == DalitzFeature::Kind::edge) {
    outer_axis_.edges.push_back(position);
  } else {
    outer_axis_.singularities.push_back({position, width});
  }
}

void Slicing::add_intersections(const Curve& a, const Curve& b) {
  if (a.is_angular == b.is_angular && a.slope == b.slope) return;
  const DalitzFeature::Kind kind = std::max(a.kind, b.kind);
  if (!a.is_angular && !b.is_angular) {
    const double s = (b.offset - a.offset) / (a.slope - b.slope);
    if (!(s > outer_axis_.range.lower && s < outer_axis_.range.upper)) return;
    const Interval slice = geometry_.get_slice(pair_, s);
    const double x = locate_curve(a, s, slice).position;
    const double width = a.width + b.width;
    if (x > slice.lower - width && x < slice.upper + width)
      add_outer_feature(kind, s, width / std::abs(a.slope - b.slope));
    return;
  }
  const auto get_separation = [&](double s) {
    const Interval slice = geometry_.get_slice(pair_, s);
    const Singularity first = locate_curve(a, s, slice);
    const Singularity second = locate_curve(b, s, slice);
    return Singularity{first.position - second.position, first.width + second.width};
  };
  const ScannedFunction get_distance = [&](double s) { return get_separation(s).position; };
  for (const double s : find_crossings(get_distance, scan_grid_, std::array{0.0})) {
    // The width along the outer axis is the shortest step that separates the curves by theirs.
    const double width = get_separation(s).width;
    double step = width;
    for (int iteration = 0; iteration < 3 && width > 0; ++iteration) {
      const auto get_distance_at = [&](double offset) {
        return std::abs(get_distance(std::clamp(s + offset, scan_grid_[0], scan_grid_.back())));
      };
      step *= std::clamp(width / std::max(get_distance_at(step), get_distance_at(-step)), 0.1, 2.0);
    }
    add_outer_feature(kind, s, step);
  }
}

void Slicing::add_angle_edges(std::span<const DalitzFeature> features, int other_pair) {
  std::vector<double> cosines;
  for (const DalitzFeature& feature : features) {
    if (feature.coordinate == DalitzFeature::Coordinate::angle && feature.pair == other_pair &&
        feature.kind == DalitzFeature::Kind::edge)
      cosines.push_back(feature.position);
  }
  if (cosines.empty()) return;
  const auto get_cosine = [geometry = geometry_, other_pair](const std::array<double, 3>& point) {
    const auto [lower, upper] = geometry.get_slice(other_pair, point[other_pair]);
    return 2 * (point[DalitzGeometry::get_inner_pair(other_pair)] - lower) / (upper - lower) - 1;
  };
  implicit_curves_.push_back({get_cosine, std::move(cosines)});
}

PanelAxis Slicing::make_inner_axis(double s) const {
  PanelAxis axis = make_explicit_axis(s);
  for (const ImplicitCurve& curve : implicit_curves_)
    curve.add_to_inner_axis(geometry_, pair_, s, axis);
  return axis;
}

PanelAxis Slicing::make_explicit_axis(double s) const {
  const Interval slice = geometry_.get_slice(pair_, s);
  PanelAxis axis{slice};
  axis.singularities.reserve(curves_.size() + 4);
  for (const Curve& curve : curves_) {
    const Singularity location = locate_curve(curve, s, slice);
    if (curve.kind == DalitzFeature::Kind::edge) {
      axis.edges.push_back(location.position);
    } else {
      axis.singularities.push_back(location);
    }
  }
  // The helicity angle is a square root of the distance from the boundary.
  axis.singularities.push_back({slice.lower, 0, !has_angular_curves_});
  axis.singularities.push_back({slice.upper, 0, !has_angular_curves_});
  // The momenta of the other pairs are square roots of the distance from their thresholds.
  const auto get_threshold = [&](int other) { return geometry_.get_range(other).lower; };
  axis.singularities.push_back({get_threshold(DalitzGeometry::get_inner_pair(pair_))});
  axis.singularities.push_back({geometry_.get_invariant_sum() - s -
                                get_threshold(DalitzGeometry::get_remaining_pair(pair_))});
  return axis;
}

}  // namespace femtobarn::amplitudes
