// Points on a fitted helix, for event displays.

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "femtobarn/tracks/derived.hpp"
#include "tracks/model/parameters.hpp"
#include "tracks/propagation/helix.hpp"

namespace femtobarn::tracks {
namespace {

/// Arc lengths from the perigee.
struct ArcRange {
  double start, end;
};

Vector3<double> get_hit_position(std::span<const double> position, std::size_t hit) {
  return {position[3 * hit], position[3 * hit + 1], position[3 * hit + 2]};
}

/// Uses closest approaches in space, since a line along z may have its perigee kilometres away.
ArcRange find_line_range(const Helix<double>& line, std::span<const double> position,
                         const Vector3<double>& reference) {
  const Vector3<double> direction{line.cos_phi, line.sin_phi, line.slope};
  const auto project_point = [&](const Vector3<double>& point) {
    return dot(point - line.anchor, direction) / dot(direction, direction);
  };
  const double reference_arc = project_point(reference);
  return {
      std::min(reference_arc, project_point(get_hit_position(position, 0))),
      std::max(reference_arc, project_point(get_hit_position(position, position.size() / 3 - 1)))};
}

/// Sums the arcs between consecutive hits, as the fit does, to count the turns.
ArcRange find_helix_range(const Helix<double>& helix, std::span<const double> position) {
  auto previous = ClosestApproach<double>::at_anchor();
  double first_arc = 0;
  double last_arc = 0;
  for (std::size_t hit = 0; hit < position.size() / 3; ++hit) {
    const auto approach = find_closest_approach(helix, get_hit_position(position, hit));
    const double max_backward_angle = hit == 0 ? max_backward_point_angle : max_backward_hit_angle;
    last_arc += compute_arc(previous, approach, helix.curvature, max_backward_angle).step.length;
    if (hit == 0) first_arc = last_arc;
    previous = approach;
  }
  return {std::min(0.0, first_arc), std::max(0.0, last_arc)};
}

}  // namespace

std::vector<double> compute_helix_points(const std::array<double, parameter_count>& parameters,
                                         double field, std::span<const double> position,
                                         const std::array<double, 3>& reference, int point_count) {
  if (position.empty() || position.size() % 3 != 0) {
    throw_error("position has ", position.size(), " numbers; give 3 for each of 1 or more hits");
  }
  if (point_count < 2) throw_error("point_count is ", point_count, "; give 2 or more");
  const Vector3<double> origin{reference[0], reference[1], reference[2]};
  const double d0 = parameters[parameter::d0];
  const double phi = parameters[parameter::phi];
  const Helix<double> helix{
      origin + Vector3<double>{-d0 * std::sin(phi), d0 * std::cos(phi), parameters[parameter::z0]},
      std::cos(phi), std::sin(phi), -gev_per_tesla_mm * field * parameters[parameter::q_over_pt],
      parameters[parameter::cot_theta]};
  const ArcRange range = helix.curvature == 0 ? find_line_range(helix, position, origin)
                                              : find_helix_range(helix, position);
  std::vector<double> points;
  for (int i = 0; i < point_count; ++i) {
    const double arc = std::lerp(range.start, range.end, i / (point_count - 1.0));
    const double half_angle = helix.curvature * arc / 2;
    const double chord = half_angle == 0 ? arc : arc * std::sin(half_angle) / half_angle;
    points.insert(points.end(), {helix.anchor.x + chord * std::cos(phi + half_angle),
                                 helix.anchor.y + chord * std::sin(phi + half_angle),
                                 helix.anchor.z + helix.slope * arc});
  }
  return points;
}

}  // namespace femtobarn::tracks
