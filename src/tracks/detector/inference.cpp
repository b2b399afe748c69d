// Derives a detector's layers from hits.

#include <algorithm>
#include <cmath>
#include <tuple>

#include "core/error_message.hpp"
#include "core/loops.hpp"
#include "core/symmetric_eigen.hpp"
#include "tracks/detector/layer_search.hpp"

namespace femtobarn::tracks {
namespace {

/// Returns the kind of surface that a sensor faces, if its covariance has a distinct normal.
template <class Real>
std::optional<LayerKind> classify_sensor(const Real* position, const Real* covariance) {
  constexpr double max_eigenvalue_ratio = 0.01;
  constexpr double min_squared_cosine = 0.5;
  const auto system = symmetric_eigen(Symmetric3<double>{
      covariance[0], covariance[1], covariance[2], covariance[3], covariance[4], covariance[5]});
  if (!(std::abs(system.values[0]) < max_eigenvalue_ratio * system.values[1])) return std::nullopt;
  const auto& normal = system.vectors[0];
  const double radial =
      (normal.x * position[0] + normal.y * position[1]) / std::hypot(position[0], position[1]);
  if (normal.z * normal.z > min_squared_cosine) return LayerKind::disc;
  if (radial * radial > min_squared_cosine) return LayerKind::cylinder;
  return std::nullopt;
}

/// Selects the coordinate in which `hits` are thinner. A few hits show that less reliably than
/// their sensors' normals.
LayerKind select_layer_kind(std::span<const ProjectedHit> hits) {
  constexpr std::size_t min_hit_count = 10;
  if (hits.size() < min_hit_count && hits[0].kind) return hits[0].kind.value_or(LayerKind::disc);
  const auto [min_r, max_r] = std::ranges::minmax(hits, {}, &ProjectedHit::r);
  const auto [min_z, max_z] = std::ranges::minmax(hits, {}, &ProjectedHit::z);
  return max_z.z - min_z.z < max_r.r - min_r.r ? LayerKind::disc : LayerKind::cylinder;
}

Layer measure_layer(std::span<const ProjectedHit> hits) {
  const LayerKind kind = select_layer_kind(hits);
  const ProjectedHit& first = hits[0];
  const double start = first.get_tangential_coordinate(kind);
  Layer layer{.kind = kind, .extent = {start, start}, .id = first.layer};
  double position_offset = 0;  // offsets from the first hit keep the mean of equal values exact
  double thickness_offset = 0;
  for (const ProjectedHit& hit : hits) {
    position_offset += hit.get_normal_coordinate(kind) - first.get_normal_coordinate(kind);
    thickness_offset += hit.thickness - first.thickness;
    layer.extent[0] = std::min(layer.extent[0], hit.get_tangential_coordinate(kind));
    layer.extent[1] = std::max(layer.extent[1], hit.get_tangential_coordinate(kind));
  }
  const auto hit_count = static_cast<double>(hits.size());
  layer.position = first.get_normal_coordinate(kind) + position_offset / hit_count;
  layer.thickness = first.thickness + thickness_offset / hit_count;
  for (const ProjectedHit& hit : hits) {
    layer.half_depth =
        std::max(layer.half_depth, std::abs(hit.get_normal_coordinate(kind) - layer.position));
  }
  if (layer.half_depth > max_relative_layer_depth * std::abs(layer.position)) {
    throw_error("the hits of layer ", first.layer, " lie up to ", layer.half_depth,
                " mm from their mean ", kind == LayerKind::disc ? "z of " : "radius of ",
                layer.position,
                " mm, so they form no cylinder or disc; give each barrel layer and each disc of "
                "either end an id of its own, or omit `layer`");
  }
  return layer;
}

template <class Real>
std::vector<ProjectedHit> project_hits(std::span<const Real> position,
                                       std::span<const Real> covariance,
                                       std::span<const std::int64_t> layer,
                                       std::span<const double> thickness) {
  std::vector<ProjectedHit> hits;
  hits.reserve(position.size() / 3);
  serial_loop(position.size() / 3, [&](std::size_t row) {
    const Real* const point = &position[3 * row];
    const ProjectedHit hit{std::hypot(double{point[0]}, double{point[1]}), point[2],
                           thickness[thickness.size() == 1 ? 0 : row],
                           layer.empty() ? 0 : layer[row]};
    if (!std::isfinite(hit.r + hit.z) || hit.layer < 0) return;
    if (!(hit.thickness >= 0) || std::isinf(hit.thickness)) {
      throw_error("thickness is ", hit.thickness, " for hit ", row,
                  "; it must be a finite, non-negative number of radiation lengths");
    }
    hits.push_back(hit);
    if (!covariance.empty()) hits.back().kind = classify_sensor(point, &covariance[6 * row]);
  });
  return hits;
}

Detector measure_layers(std::vector<ProjectedHit> hits, bool has_layer_ids) {
  constexpr double min_assigned_fraction = 0.5;
  if (hits.empty()) throw_error("a detector cannot be inferred without hits of finite position");
  if (!has_layer_ids) {
    assign_layers(hits);
    const std::size_t hit_count = hits.size();
    std::erase_if(hits, [](const ProjectedHit& hit) { return hit.layer < 0; });
    if (static_cast<double>(hits.size()) < min_assigned_fraction * static_cast<double>(hit_count)) {
      throw_error("only ", hits.size(), " of ", hit_count,
                  " hits lie on cylinders or discs about the z axis; infer the detector from more "
                  "hits, give `layer`, or write the Detector by hand");
    }
  }
  std::ranges::sort(hits, {}, [](const ProjectedHit& hit) {
    return std::tuple(hit.layer, hit.r, hit.z, hit.thickness);
  });
  std::vector<Layer> layers;
  for (auto first = hits.begin(); first != hits.end();) {
    const auto end =
        std::ranges::upper_bound(first, hits.end(), first->layer, {}, &ProjectedHit::layer);
    layers.push_back(measure_layer({first, end}));
    first = end;
  }
  return Detector(std::move(layers));
}

}  // namespace

template <class Real>
Detector infer_detector(View<const Real> position, View<const Real> covariance,
                        View<const std::int64_t> layer, std::span<const double> thickness) {
  const std::size_t hit_count = position.size() / 3;
  const auto check_size = [&](std::string_view name, std::size_t size, std::size_t width,
                              bool is_exempt) {
    if (!is_exempt && size != width * hit_count)
      throw_error(name, " has ", size, " numbers, but ", hit_count, " hits need ",
                  width * hit_count);
  };
  check_size("position", position.size(), 3, false);
  check_size("covariance", covariance.size(), 6, covariance.empty());
  check_size("layer", layer.size(), 1, layer.empty());
  check_size("thickness", thickness.size(), 1, thickness.size() == 1);
  return measure_layers(
      project_hits<Real>(to_vector(position), to_vector(covariance), to_vector(layer), thickness),
      !layer.empty());
}

template Detector infer_detector(View<const float>, View<const float>, View<const std::int64_t>,
                                 std::span<const double>);
template Detector infer_detector(View<const double>, View<const double>, View<const std::int64_t>,
                                 std::span<const double>);

}  // namespace femtobarn::tracks
