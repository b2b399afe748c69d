#include "tracks/finding/surfaces.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <tuple>
#include <utility>

#include "femtobarn/core/interrupt.hpp"
#include "tracks/propagation/material.hpp"

namespace femtobarn::tracks::finding {
namespace {

constexpr float unreached = std::numeric_limits<float>::infinity();

/// Returns the radius at which the line z = z0 + slope r crosses a surface, or `unreached`.
float find_crossing_radius(const Surface& surface, float z0, float slope) {
  const bool is_disc = surface.is_disc != 0;
  const float radius = is_disc ? (surface.position - z0) / slope : surface.position;
  const float coordinate = is_disc ? radius : z0 + slope * radius;
  return coordinate >= surface.lower && coordinate <= surface.upper ? radius : unreached;
}

/// The two nearest surfaces on either side of a point of a line: inner ones first, nearest first.
struct Neighbours {
  int surfaces[2][2] = {};
  float distances[2][2] = {{unreached, unreached}, {unreached, unreached}};  ///< in r
  int inner_count = 0;

  Neighbours(const SurfaceList& list, int surface, float radius, float z0, float slope) {
    for (int i = 1; i < std::ssize(list.surfaces); ++i) {
      const float offset = find_crossing_radius(list.surfaces[i], z0, slope) - radius;
      // Layers that touch or overlap are too close for a doublet.
      if (i == surface || offset == unreached || std::abs(offset) < 1e-4F * radius) continue;
      const int side = offset > 0 ? 1 : 0;
      inner_count += 1 - side;
      float distance = std::abs(offset);
      int index = i;
      for (int rank = 0; rank < 2; ++rank) {
        if (distance >= distances[side][rank]) continue;
        std::swap(distance, distances[side][rank]);
        std::swap(index, surfaces[side][rank]);
      }
    }
  }
};

struct RayPartner {
  float distance;
  Partner partner;
};
using RayPartners = std::array<std::vector<RayPartner>, 2>;

/// Returns the inner and the outer partners on lines from the beam region through the edge of a
/// bin. A partner's range of slopes reaches to the adjacent lines.
RayPartners trace_rays(const SurfaceList& list, const PairingRays& rays, int surface, int edge) {
  constexpr int ray_count = 13;
  constexpr float unlimited = 1e6F;
  const auto [radius, z] = list.locate_bin(surface, static_cast<float>(edge));
  const float distance = std::hypot(radius, z - rays.beam_z);
  const float z_range = rays.z_range + (std::min(rays.z_spread / radius, 1.5F) + 0.05F) * distance;
  const float first_eta = std::asinh((z - rays.beam_z - z_range) / radius);
  const float eta_step =
      (std::asinh((z - rays.beam_z + z_range) / radius) - first_eta) / (ray_count - 1);
  std::array<float, ray_count + 2> slopes{-unlimited};
  for (int i = 0; i < ray_count; ++i)
    slopes.at(i + 1) = std::sinh(first_eta + static_cast<float>(i) * eta_step);
  slopes.back() = unlimited;

  const int layer_count = rays.layer_count > 0 ? rays.layer_count : Detector::max_layer_count;
  RayPartners result;
  for (int i = 1; i <= ray_count; ++i) {
    const Neighbours found(list, surface, radius, z - slopes.at(i) * radius, slopes.at(i));
    if (found.inner_count == 0 || found.surfaces[1][0] == 0 || found.inner_count + 1 >= layer_count)
      continue;
    for (std::size_t side = 0; side < 2; ++side) {
      for (int rank = 0; rank < (rays.skips_layers ? 2 : 1); ++rank) {
        if (found.surfaces[side][rank] == 0) continue;
        result.at(side).push_back(
            {found.distances[side][rank],
             {found.surfaces[side][rank], slopes.at(i - 1), slopes.at(i + 1)}});
      }
    }
  }
  return result;
}

/// Appends each surface of `found` once, with the union of its ranges of slopes, nearest first.
void append_partners(std::vector<Partner>& partners, std::vector<RayPartner> found) {
  std::ranges::stable_sort(found, {}, &RayPartner::distance);
  const std::ptrdiff_t begin = std::ssize(partners);
  for (const auto& [distance, partner] : found) {
    const auto same = std::ranges::find(partners.begin() + begin, partners.end(), partner.surface,
                                        &Partner::surface);
    if (same == partners.end()) {
      partners.push_back(partner);
    } else {
      same->min_slope = std::min(same->min_slope, partner.min_slope);
      same->max_slope = std::max(same->max_slope, partner.max_slope);
    }
  }
}

/// Returns a layer's surface. An unlimited extent is cut where eta is about 4 on the layer.
Surface make_surface(const Layer& layer) {
  const bool is_disc = layer.kind == LayerKind::disc;
  const double limit = (is_disc ? 5 : 30) * std::max(std::abs(layer.position), 1.0);
  const double lower = std::isfinite(layer.extent[0]) ? layer.extent[0] : -limit;
  const double upper =
      std::isfinite(layer.extent[1]) ? layer.extent[1] : std::max(lower, 0.0) + limit;
  const auto first = static_cast<float>(is_disc ? std::max(lower, 0.0) : lower);
  const auto last = std::max(static_cast<float>(upper), first + 1e-3F * (1 + std::abs(first)));
  return {static_cast<float>(layer.position),
          first,
          last,
          static_cast<float>(layer.half_depth),
          static_cast<float>(layer.thickness),
          is_disc ? 1.F : 0.F,
          first,
          bin_count / (last - first)};
}

/// Adds passive material to the nearest layer of its kind that it overlaps.
void add_passive_layer(std::vector<Surface>& surfaces, const PassiveLayer& passive) {
  Surface* nearest = nullptr;
  double min_distance = unreached;
  for (Surface& surface : surfaces) {
    const double distance = std::abs(surface.position - passive.position);
    if ((surface.is_disc != 0) == passive.is_disc && distance < min_distance &&
        surface.lower < passive.extent[1] && surface.upper > passive.extent[0]) {
      nearest = &surface;
      min_distance = distance;
    }
  }
  if (nearest != nullptr) nearest->thickness += static_cast<float>(passive.thickness);
}

}  // namespace

SurfaceList::SurfaceList(const Detector& detector) {
  const std::vector<Layer>& layers = detector.layers();
  std::vector<int> order(layers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int i) {
    return std::tuple(layers[i].kind, layers[i].position, layers[i].extent[0], i);
  });
  const auto cylinder_count = std::ranges::count(layers, LayerKind::cylinder, &Layer::kind);
  order.insert(order.begin() + cylinder_count, -1);
  order.insert(order.begin(), -1);
  order.push_back(-1);
  first_disc = static_cast<int>(cylinder_count) + 2;
  layer_indices = order;

  constexpr float nan = std::numeric_limits<float>::quiet_NaN();
  inner_radius = unreached;
  surfaces.reserve(order.size());
  for (const int index : order) {
    surfaces.push_back(index < 0 ? Surface{nan, nan, nan, 0, 0, 0, 0, 0}
                                 : make_surface(layers[index]));
    if (index < 0) continue;
    const Surface& s = surfaces.back();
    const float depth = std::abs(s.position) + s.half_depth;
    max_radius = std::max(max_radius, s.is_disc != 0 ? s.upper : depth);
    max_z = std::max(max_z, s.is_disc != 0 ? depth : std::max(-s.lower, s.upper));
    if (s.is_disc == 0) inner_radius = std::min(inner_radius, s.position);
  }
  for (const PassiveLayer& passive : detector.passive_layers())
    add_passive_layer(surfaces, passive);

  if (cylinder_count > 0) {
    seed_radius = surfaces[std::min<std::ptrdiff_t>(cylinder_count, 4)].position;
    inner_half_length = 0.5F * (surfaces[1].upper - surfaces[1].lower);
  } else {
    seed_radius = std::min(surfaces[first_disc].upper, surfaces[surfaces.size() - 2].upper);
    inner_radius = std::max(surfaces[first_disc].lower, 0.05F * seed_radius);
    inner_half_length = 10 * inner_radius;
  }
  for (int step = -200; step <= 200; ++step) {
    const float slope = std::sinh(0.03F * static_cast<float>(step));
    const auto count = std::ranges::count_if(surfaces, [&](const Surface& surface) {
      return find_crossing_radius(surface, 0, slope) != unreached;
    });
    max_crossings = std::max(max_crossings, static_cast<int>(count));
  }
}

std::array<float, 2> SurfaceList::locate_bin(int surface, float bin) const {
  const Surface& s = surfaces[surface];
  const float coordinate = s.bin_origin + bin / s.bins_per_mm;
  if (s.is_disc != 0) return {std::max(coordinate, 1e-3F * s.upper), s.position};
  return {s.position, coordinate};
}

PartnerTable::PartnerTable(const SurfaceList& list, const PairingRays& rays)
    : ranges(list.surfaces.size() * bin_count) {
  for (int surface = 0; surface < std::ssize(list.surfaces); ++surface) {
    if (list.layer_indices[surface] < 0) continue;
    InterruptScope::poll();
    RayPartners upper_edge = trace_rays(list, rays, surface, 0);
    for (int bin = 0; bin < bin_count; ++bin) {
      RayPartners found = std::exchange(upper_edge, trace_rays(list, rays, surface, bin + 1));
      PartnerRange& range = ranges[surface * bin_count + bin];
      range.begin = static_cast<int>(partners.size());
      for (std::size_t side = 0; side < 2; ++side) {
        found.at(side).insert(found.at(side).end(), upper_edge.at(side).begin(),
                              upper_edge.at(side).end());
        append_partners(partners, std::move(found.at(side)));
        (side == 0 ? range.inner_count : range.count) =
            static_cast<std::int16_t>(std::ssize(partners) - range.begin);
      }
    }
  }
}

std::vector<SurfaceBin> compute_surface_bins(const SurfaceList& list, const FieldMap& field,
                                             const std::array<double, 3>& beam) {
  constexpr int azimuth_count = 6;
  constexpr double path_fractions[] = {0.5, 1, 1.25};
  std::vector<SurfaceBin> bins(list.surfaces.size() * bin_count);
  const FieldView view = get_field_view(field, host);
  for (int index = 0; index < std::ssize(bins); ++index) {
    const int surface = index / bin_count;
    if (list.layer_indices[surface] < 0) continue;
    const auto [radius, z] = list.locate_bin(surface, static_cast<float>(index % bin_count) + 0.5F);
    const double slope = (z - beam[2]) / radius;
    double max_bending = 1e-9;
    double max_variation = 0;
    double max_transverse = 0;
    for (int i = 0; i < azimuth_count; ++i) {
      const double cosine = std::cos(two_pi * i / double{azimuth_count});
      const double sine = std::sin(two_pi * i / double{azimuth_count});
      double bending[3];
      for (int j = 0; j < 3; ++j) {
        const double r = path_fractions[j] * radius;
        const Vector3<double> b =
            view.evaluate<double>({r * cosine, r * sine, beam[2] + r * slope}).value;
        bending[j] = gev_per_tesla_mm * (b.z - slope * (b.x * cosine + b.y * sine));
        if (j == 1)
          max_transverse =
              std::max(max_transverse, gev_per_tesla_mm * std::abs(b.y * cosine - b.x * sine));
      }
      max_bending = std::max({max_bending, std::abs(bending[0]), std::abs(bending[1])});
      max_variation = std::max(
          {max_variation, std::abs(bending[1] - bending[0]), std::abs(bending[2] - bending[1])});
    }
    const float thickness = list.surfaces[surface].thickness;
    bins[index] = {
        list.surfaces[surface].bins_per_mm / (two_pi * radius),
        static_cast<float>(max_bending),
        static_cast<float>(0.01 + 0.5 * max_variation / max_bending),
        static_cast<float>(max_transverse / max_bending),
        thickness,
        compute_highland_variance(compute_highland_scale(1.F, 1.F), 1.F, 2 * thickness) / 2};
  }
  return bins;
}

}  // namespace femtobarn::tracks::finding
