#include "tracks/model/hit_order.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <numbers>
#include <optional>
#include <tuple>

#include "core/symmetric_eigen.hpp"

namespace femtobarn::tracks {
namespace {

using math::square;
using Point = Vector3<double>;
using Transverse = std::complex<double>;

constexpr double pi = std::numbers::pi;
constexpr double beam_radius = 5;  // mm: a point nearer to the z axis is on the beam line

// The largest impact parameter over the radius of the first hit: for a track that comes from the
// beam line, and for a displaced one, as from a decay in flight.
constexpr double max_prompt_ratio = 0.1;
constexpr double max_displaced_ratio = 0.5;

/// A hit with its current sort key.
struct SortableHit {
  double key;
  Point point;
  std::int64_t row;

  [[nodiscard]] Transverse get_transverse() const { return {point.x, point.y}; }
  [[nodiscard]] double get_radius() const { return std::sqrt(square(point.x) + square(point.y)); }

  friend bool operator<(const SortableHit& a, const SortableHit& b) {
    return std::tie(a.key, a.point.x, a.point.y, a.point.z, a.row) <
           std::tie(b.key, b.point.x, b.point.y, b.point.z, b.row);
  }
};

template <class Key>
void sort_hits_by_key(std::span<SortableHit> hits, const Key& key) {
  for (SortableHit& hit : hits) hit.key = key(hit);
  std::sort(hits.begin(), hits.end());
}

/// The turns of the path through a sequence of hits, in the transverse plane.
struct PathTurns {
  bool has_reversal = false;  ///< whether any turn exceeds a right angle
  bool has_left_turn = false, has_right_turn = false;

  explicit PathTurns(std::span<const SortableHit> hits) {
    for (std::size_t i = 2; i < hits.size(); ++i) {
      const Point a = hits[i - 1].point - hits[i - 2].point;
      const Point b = hits[i].point - hits[i - 1].point;
      has_reversal = has_reversal || a.x * b.x + a.y * b.y < 0;
      (cross(a, b).z > 0 ? has_left_turn : has_right_turn) = true;
    }
  }
};

/// A track's transverse projection.
struct Circle {
  Transverse center;
  double radius;

  [[nodiscard]] double get_impact_parameter() const {
    return std::abs(std::sqrt(std::norm(center)) - radius);
  }

  /// The anticlockwise angle from the point nearest to the z axis to `hit`, from 0 to 2 pi.
  [[nodiscard]] double get_phase(const SortableHit& hit) const {
    return pi + std::arg((hit.get_transverse() - center) * std::conj(center));
  }
};

/// Returns the circle through the first hit, the farthest, and the one most distant from both, or
/// nothing if they are collinear.
std::optional<Circle> find_circle(std::span<const SortableHit> hits) {
  const Transverse origin = hits.front().get_transverse();
  const auto get_chord = [&](const SortableHit& hit) { return hit.get_transverse() - origin; };
  const Transverse a = get_chord(std::ranges::max(
      hits, {}, [&](const SortableHit& hit) { return std::norm(get_chord(hit)); }));
  const Transverse b = get_chord(std::ranges::max(hits, {}, [&](const SortableHit& hit) {
    return std::norm(get_chord(hit)) * std::norm(get_chord(hit) - a);
  }));
  const double twice_area = 2 * (std::conj(a) * b).imag();
  if (std::abs(twice_area) <= 1e-6 * std::norm(a)) return std::nullopt;
  const Transverse center = Transverse(0, 1) * (a * std::norm(b) - b * std::norm(a)) / twice_area;
  return Circle{origin + center, std::sqrt(std::norm(center))};
}

/// The angle by which the path has turned at each hit, since the point nearest to the z axis.
std::array<double, max_hits> unwrap_phases(std::span<const SortableHit> hits,
                                           const Circle& circle) {
  std::array<double, max_hits> phases{};
  double sine_sum = 0;
  for (std::size_t i = 0; i < hits.size(); ++i) {
    phases[i] = circle.get_phase(hits[i]);
    if (i > 0) sine_sum += std::sin(phases[i] - phases[i - 1]);
  }
  for (std::size_t i = 0; i < hits.size(); ++i) {
    if (sine_sum < 0) phases[i] = 2 * pi - phases[i];
    if (i == 0) continue;
    // Each step is from -1/8 to 7/8 of a turn, as in the fit.
    phases[i] -= 2 * pi * std::floor((phases[i] - phases[i - 1] + pi / 4) / (2 * pi));
  }
  return phases;
}

/// Whether z is linear in the phase, within a tenth of its range.
bool is_helix(std::span<const SortableHit> hits, const Circle& circle) {
  const std::array<double, max_hits> phases = unwrap_phases(hits, circle);
  const double height = hits.back().point.z - hits.front().point.z;
  const double z_per_angle = height / (phases[hits.size() - 1] - phases[0]);
  for (std::size_t i = 1; i < hits.size(); ++i) {
    const double expected = hits.front().point.z + z_per_angle * (phases[i] - phases[0]);
    if (!(std::abs(hits[i].point.z - expected) < 0.1 * std::abs(height))) return false;
  }
  return true;
}

/// The sum of 1 - cos over the angles in space between consecutive steps.
double compute_turning_cost(std::span<const SortableHit> hits) {
  double cost = 0;
  for (std::size_t i = 2; i < hits.size(); ++i) {
    const Point a = hits[i - 1].point - hits[i - 2].point;
    const Point b = hits[i].point - hits[i - 1].point;
    cost += 1 - dot(a, b) / std::sqrt(dot(a, a) * dot(b, b) + 1e-300);
  }
  return cost;
}

/// Sorts hits along their path, from either end.
void sort_along_path(std::span<SortableHit> hits) {
  const auto make_distance_key = [](const Point& origin) {
    return [origin](const SortableHit& hit) { return dot(hit.point - origin, hit.point - origin); };
  };
  const Point innermost = std::min_element(hits.begin(), hits.end())->point;
  sort_hits_by_key(hits, make_distance_key(innermost));
  bool has_reversal = PathTurns(hits).has_reversal;

  // Among discs, or on a track that passes the z axis, the innermost hit is not an end.
  const Point farthest = hits.back().point;
  const Point end = std::ranges::max(hits, {}, make_distance_key(farthest)).point;
  if (dot(end - innermost, end - innermost) > 0) {
    sort_hits_by_key(hits, make_distance_key(end));
    has_reversal = has_reversal || PathTurns(hits).has_reversal;
  }
  if (!has_reversal || hits.size() <= min_hits) return;

  // By distance, the hits on a track's way out and back may alternate. The smoothest of several
  // orders is taken: by distance, along z, or about the circle's centre.
  SortableHit storage[max_hits];
  const std::span candidate(storage, hits.size());
  std::ranges::copy(hits, storage);
  double min_cost = compute_turning_cost(hits);
  const auto accept_candidate_below = [&](double max_cost) {
    if (const double cost = compute_turning_cost(candidate); cost < max_cost) {
      min_cost = cost;
      std::ranges::copy(candidate, hits.begin());
    }
  };
  sort_hits_by_key(candidate, make_distance_key(innermost));
  accept_candidate_below(min_cost);

  const std::optional<Circle> circle = find_circle(hits);
  const auto is_on_circle = [&](const SortableHit& hit) {
    const double distance = std::abs(hit.get_transverse() - circle->center);
    return std::abs(distance - circle->radius) < 0.1 * circle->radius;
  };
  if (circle && std::ranges::all_of(hits, is_on_circle)) {
    sort_hits_by_key(candidate, [&](const SortableHit& hit) { return circle->get_phase(hit); });
    accept_candidate_below(min_cost);
  }

  sort_hits_by_key(candidate, [](const SortableHit& hit) { return hit.point.z; });
  if (const PathTurns turns(candidate); !(turns.has_left_turn && turns.has_right_turn)) {
    // A helix with large gaps between its hits need not be the smoothest path.
    accept_candidate_below(circle && is_helix(candidate, *circle) ? HUGE_VAL : min_cost);
  }
}

/// The direction of flight along a sorted sequence of hits.
struct Orientation {
  bool is_reversed;  ///< whether the flight starts at the last hit
  OrderStatus status;
};

/// The status of a track that leads away from the z axis through a first hit at `radius`.
OrderStatus classify_impact_parameter(double impact_parameter, double radius) {
  if (impact_parameter < std::max(max_prompt_ratio * radius, 1.0)) return OrderStatus::known;
  return impact_parameter < std::max(max_displaced_ratio * radius, beam_radius)
             ? OrderStatus::displaced
             : OrderStatus::unknown;
}

/// A helix, extrapolated beyond one end of its hits to its next closest approach to the z axis.
struct Extrapolation {
  double angle;  ///< of the turn up to the closest approach
  double z;      ///< |z| at the closest approach
};

/// Returns the index of the end at which a track starts that turns by `total_angle`, if that is
/// evident. Both ends of such a track extrapolate to the beam line. The start does so sooner, and
/// within the luminous region. `fallback` is set in either case, to the likelier end.
std::optional<int> find_start_end(const std::array<Extrapolation, 2>& ends, double total_angle,
                                  int& fallback) {
  const int end_by_angle = ends[1].angle < ends[0].angle ? 1 : 0;
  const int end_by_z = ends[1].z < ends[0].z ? 1 : 0;
  const double angle_ratio = ends[end_by_angle].angle / ends[1 - end_by_angle].angle;
  const double near_z = ends[end_by_z].z;
  const double far_z = ends[1 - end_by_z].z;
  fallback = angle_ratio < 0.8 ? end_by_angle : end_by_z;
  // A track that passes its closest approach between its hits, as a cosmic ray does.
  const bool is_outgoing = ends[end_by_angle].angle < pi;
  if (total_angle < 1 || (!is_outgoing && total_angle < pi)) {
    fallback = end_by_angle;
    return is_outgoing ? std::optional(end_by_angle) : std::nullopt;
  }
  if (far_z > 1000 && far_z > 3 * near_z && (ends[end_by_z].angle < pi || near_z < 250))
    return end_by_z;
  if (!is_outgoing) return std::nullopt;
  if (angle_ratio < 1. / 3) return end_by_angle;
  // A likelihood ratio of 1000 for a luminous region of 60 mm about z = 0.
  if (near_z < 250 && square(far_z) - square(near_z) > 50'000) {
    return fallback == end_by_z ? std::optional(end_by_z) : std::nullopt;
  }
  return angle_ratio < 0.8 ? std::optional(end_by_angle) : std::nullopt;
}

Orientation orient_on_circle(std::span<const SortableHit> hits, const Circle& circle) {
  const std::size_t last = hits.size() - 1;
  const std::array<double, max_hits> phases = unwrap_phases(hits, circle);
  const double total_angle = phases[last] - phases[0];
  const std::array<const SortableHit*, 2> end_hits{&hits.front(), &hits.back()};
  const double z_per_angle = (hits.back().point.z - hits.front().point.z) / total_angle;
  std::array<Extrapolation, 2> ends{};
  for (int end = 0; end < 2; ++end) {
    double angle =
        end == 0 ? phases[0] : 2 * pi * std::ceil(phases[last] / (2 * pi)) - phases[last];
    if (end_hits[end]->get_radius() < beam_radius) angle = std::min(angle, 2 * pi - angle);
    ends[end] = {angle,
                 std::abs(end_hits[end]->point.z + (end == 0 ? -angle : angle) * z_per_angle)};
  }
  int fallback = 0;
  const std::optional<int> start = find_start_end(ends, total_angle, fallback);
  if (!start) return {fallback == 1, OrderStatus::unknown};
  return {*start == 1,
          classify_impact_parameter(circle.get_impact_parameter(), end_hits[*start]->get_radius())};
}

Orientation orient_from_beam(std::span<const SortableHit> hits) {
  const bool is_reversed = hits.back().get_radius() < hits.front().get_radius();
  const SortableHit& inner = is_reversed ? hits.back() : hits.front();
  const SortableHit& outer = is_reversed ? hits.front() : hits.back();
  const double inner_radius = inner.get_radius();
  const double outer_radius = outer.get_radius();
  double min_radius2 = HUGE_VAL;
  double max_radius2 = 0;
  for (const SortableHit& hit : hits) {
    const double radius2 = square(hit.point.x) + square(hit.point.y);
    min_radius2 = std::min(min_radius2, radius2);
    max_radius2 = std::max(max_radius2, radius2);
  }
  Orientation result{is_reversed, OrderStatus::unknown};
  if (max_radius2 < square(2 * beam_radius)) return result;  // a track along the beam line

  // The chord suffices for a stiff track, and is more robust than a circle for a short one.
  const Transverse chord = outer.get_transverse() - inner.get_transverse();
  const Transverse inner_in_chord_frame =
      inner.get_transverse() * std::conj(chord) / std::sqrt(std::norm(chord));
  const bool is_monotonic =
      min_radius2 >= square(0.9 * inner_radius) && max_radius2 <= square(outer_radius / 0.9);
  const bool is_outgoing =
      is_monotonic && (inner_in_chord_frame.real() > 0 || inner_radius < beam_radius);
  if (is_outgoing)
    result.status = classify_impact_parameter(std::abs(inner_in_chord_frame.imag()), inner_radius);

  // A track that begins in the inner half of its range and only leads outwards is from a decay.
  const bool starts_inside =
      is_monotonic && (inner_radius < 0.5 * outer_radius ||
                       dot(inner.point, inner.point) < 0.25 * dot(outer.point, outer.point));
  if (starts_inside) result.status = std::min(result.status, OrderStatus::displaced);
  if (result.status == OrderStatus::known && (starts_inside || !PathTurns(hits).has_reversal))
    return result;

  const std::optional<Circle> circle = find_circle(hits);
  if (!circle) return result;
  if (starts_inside) {
    result.status = std::min(
        result.status, classify_impact_parameter(circle->get_impact_parameter(), inner_radius));
    return result;
  }
  const Orientation circle_orientation = orient_on_circle(hits, *circle);
  const bool is_curling =
      !is_monotonic || (PathTurns(hits).has_reversal && square(circle->radius) < std::norm(chord));
  return is_curling || circle_orientation.status < result.status ? circle_orientation : result;
}

/// Orients hits by the sign of the time's slope along the path. The direction is known if the slope
/// is at least 3 standard errors from 0.
Orientation orient_by_time(std::span<const SortableHit> hits, View<const double> time) {
  double path_length = 0;
  double count = 0, sum_s = 0, sum_t = 0, sum_ss = 0, sum_st = 0, sum_tt = 0;
  std::optional<double> first_time;
  for (std::size_t i = 0; i < hits.size(); ++i) {
    const Point step = hits[i].point - hits[i == 0 ? 0 : i - 1].point;
    path_length += std::sqrt(dot(step, step));
    if (!std::isfinite(time[hits[i].row])) continue;
    if (!first_time) first_time = time[hits[i].row];
    const double t = time[hits[i].row] - *first_time;
    count += 1;
    sum_s += path_length;
    sum_t += t;
    sum_ss += square(path_length);
    sum_st += path_length * t;
    sum_tt += square(t);
  }
  const double covariance = count * sum_st - sum_s * sum_t;
  const double variance_product =
      (count * sum_ss - square(sum_s)) * (count * sum_tt - square(sum_t));
  // Two times, as from a pair of scintillators, leave no residual to test the slope with.
  const bool is_significant =
      count == 2 ? covariance != 0 : square(covariance) * (count + 7) > 9 * variance_product;
  return {covariance < 0, is_significant ? OrderStatus::known : OrderStatus::unknown};
}

Orientation orient_along_axis(std::span<const SortableHit> hits, FlightDirection direction) {
  const int index = static_cast<int>(direction) - static_cast<int>(FlightDirection::positive_x);
  const Point chord = hits.back().point - hits.front().point;
  const double displacement =
      std::array{chord.x, chord.y, chord.z}.at(index / 2) * (index % 2 == 0 ? 1 : -1);
  return {displacement < 0, displacement == 0 ? OrderStatus::unknown : OrderStatus::known};
}

Orientation orient_path(std::span<const SortableHit> hits, const HitTable& table) {
  if (!table.time.empty()) return orient_by_time(hits, table.time);
  if (table.direction == FlightDirection::from_beam) return orient_from_beam(hits);
  if (table.direction != FlightDirection::outward) return orient_along_axis(hits, table.direction);
  return {orient_from_beam(hits).is_reversed, OrderStatus::known};
}

}  // namespace

OrderStatus order_hits(std::span<std::int64_t> rows, const HitTable& table) {
  if (rows.empty() || rows.size() > max_hits) return OrderStatus::unfittable;
  SortableHit storage[max_hits];
  const std::span hits(storage, rows.size());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const double* p = &table.position[3 * rows[i]];
    hits[i] = {p[0] * p[0] + p[1] * p[1], {p[0], p[1], p[2]}, rows[i]};
    if (!std::isfinite(hits[i].key + p[2])) return OrderStatus::unfittable;
  }
  sort_along_path(hits);
  const Orientation orientation = orient_path(hits, table);
  if (orientation.is_reversed) std::ranges::reverse(hits);
  std::ranges::transform(hits, rows.begin(), &SortableHit::row);
  return rows.size() < min_hits ? OrderStatus::unfittable : orientation.status;
}

}  // namespace femtobarn::tracks
