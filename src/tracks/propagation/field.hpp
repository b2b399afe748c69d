#pragma once

// The lookup of a magnetic field, as plain data for the host and for a GPU.

#include <concepts>

#include "femtobarn/tracks/field.hpp"
#include "tracks/model/arithmetic.hpp"

namespace femtobarn::tracks {

template <class T>
struct FieldSample {
  Vector3<T> value;    ///< in tesla
  Mask<T> is_outside;  ///< whether the position is beyond the grid's edge, or NaN
};

/// A field that can be evaluated at any position in mm, NaN and infinity included.
template <class Field, class T>
concept MagneticField = requires(const Field& field, const Vector3<T>& position) {
  { field.evaluate(position) } -> std::same_as<FieldSample<T>>;
};

struct UniformField {
  double value[3];

  template <class T>
  FEMTOBARN_HOST_DEVICE FieldSample<T> evaluate(const Vector3<T>& /*position*/) const {
    return {{broadcast<T>(value[0]), broadcast<T>(value[1]), broadcast<T>(value[2])},
            Mask<T>(false)};
  }
};

/// The field at a grid's node. The padding lets one vector instruction load all components.
struct alignas(16) FieldNode {
#ifdef __CUDACC__
  float components[4];
#else
  using Components [[gnu::vector_size(16)]] = float;
  Components components;
#endif

  /// Returns `a` for a `fraction` of 0, and `b` for 1.
  FEMTOBARN_HOST_DEVICE static FieldNode interpolate(FieldNode a, FieldNode b, float fraction) {
#ifdef __CUDACC__
    FEMTOBARN_UNROLL
    for (int i = 0; i < 3; ++i) a.components[i] += fraction * (b.components[i] - a.components[i]);
    return a;
#else
    return {a.components + fraction * (b.components - a.components)};
#endif
  }

  /// Interpolates between nodes[0], nodes[1], nodes[stride] and nodes[stride + 1].
  FEMTOBARN_HOST_DEVICE static FieldNode interpolate_square(const FieldNode* nodes, int stride,
                                                            float outer_fraction,
                                                            float inner_fraction) {
    return interpolate(interpolate(load(nodes), load(nodes + 1), inner_fraction),
                       interpolate(load(nodes + stride), load(nodes + stride + 1), inner_fraction),
                       outer_fraction);
  }

  /// Interpolates between the squares of interpolate_square at `nodes` and at `nodes + x_stride`.
  FEMTOBARN_HOST_DEVICE static FieldNode interpolate_cube(const FieldNode* nodes, int x_stride,
                                                          int y_stride, float x, float y, float z) {
#ifdef __CUDACC__
    return interpolate(interpolate_square(nodes, y_stride, y, z),
                       interpolate_square(nodes + x_stride, y_stride, y, z), x);
#else
    // Neighbours along z are adjacent in memory, so one vector holds both.
    using Pair [[gnu::vector_size(32), gnu::aligned(16), gnu::may_alias]] = float;
    const Pair a = *reinterpret_cast<const Pair*>(nodes);
    const Pair b = *reinterpret_cast<const Pair*>(nodes + x_stride);
    const Pair lower = a + y * (*reinterpret_cast<const Pair*>(nodes + y_stride) - a);
    const Pair upper = b + y * (*reinterpret_cast<const Pair*>(nodes + x_stride + y_stride) - b);
    const Pair p = lower + x * (upper - lower);
    return interpolate({__builtin_shufflevector(p, p, 0, 1, 2, 3)},
                       {__builtin_shufflevector(p, p, 4, 5, 6, 7)}, z);
#endif
  }

  FEMTOBARN_HOST_DEVICE static FieldNode load(const FieldNode* node) {
#ifdef __CUDA_ARCH__
    const float4 value = __ldg(reinterpret_cast<const float4*>(node));
    return {{value.x, value.y, value.z, value.w}};
#else
    return *node;
#endif
  }
};

/// The cell of an axis that contains a coordinate, for each lane.
template <class T>
struct AxisLocation {
  int cell[lane_count<T>];
  float fraction[lane_count<T>];  ///< from 0 to 1 within the cell
};

struct GridAxis {
  double origin, inverse_spacing;
  double centre, half_extent;  ///< of the covered range, with a margin for rounding errors
  int node_count;
  const double* nodes;  ///< null if they are equidistant

  template <class T>
  FEMTOBARN_HOST_DEVICE Mask<T> contains(const T& coordinate) const {
    return math::abs(coordinate - broadcast<T>(centre)) <= broadcast<T>(half_extent);
  }

  /// A coordinate beyond the axis is located at its nearer end, and NaN at its start.
  template <class T>
  FEMTOBARN_HOST_DEVICE AxisLocation<T> locate(const T& coordinate) const {
    T index = (coordinate - broadcast<T>(origin)) * broadcast<T>(inverse_spacing);
    if (nodes != nullptr) [[unlikely]] {
      index = generate_lanes<T>([&](int lane) { return search_index(get_lane(coordinate, lane)); });
    }
    const T last_cell = broadcast<T>(node_count - 2);
    index = math::select(index > 0, index, T(0));
    index = math::select(index < last_cell + 1, index, last_cell + 1);
    const T cell = math::floor(math::select(index < last_cell, index, last_cell));
    AxisLocation<T> location;
    store_lanes(location.cell, cell);
    store_lanes(location.fraction, index - cell);
    return location;
  }

 private:
  /// Returns the fractional index of `coordinate` among nodes that are not equidistant.
  FEMTOBARN_HOST_DEVICE double search_index(double coordinate) const {
    int cell = 0;
    FEMTOBARN_NO_UNROLL
    for (int remaining = node_count - 1; remaining > 1; remaining -= remaining / 2) {
      cell += nodes[cell + remaining / 2] <= coordinate ? remaining / 2 : 0;
    }
    return cell + (coordinate - nodes[cell]) * reciprocal(nodes[cell + 1] - nodes[cell]);
  }
};

template <class T>
FEMTOBARN_HOST_DEVICE T gather_component(const FieldNode (&lanes)[lane_count<T>], int component) {
  return generate_lanes<T>([&](int lane) { return lanes[lane].components[component]; });
}

/// Nodes of (Br, Bz), in row-major order of (r, z).
struct CylindricalGrid {
  GridAxis r, z;
  const FieldNode* nodes;

  template <class T>
  FEMTOBARN_HOST_DEVICE FieldSample<T> evaluate(const Vector3<T>& position) const {
    const T radius2 = square(position.x) + square(position.y);
    // On the axis, the radial direction is undefined, and the transverse field becomes 0.
    const T inverse_radius = reciprocal_sqrt(clamp_below(radius2, broadcast<T>(0x1p-100)));
    const T radius = radius2 * inverse_radius;
    AxisLocation<T> at_r = r.locate(radius);
    AxisLocation<T> at_z = z.locate(position.z);
    FieldNode lanes[lane_count<T>];
    FEMTOBARN_UNROLL
    for (int i = 0; i < lane_count<T>; ++i) {
      lanes[i] = FieldNode::interpolate_square(nodes + (at_r.cell[i] * z.node_count + at_z.cell[i]),
                                               z.node_count, at_r.fraction[i], at_z.fraction[i]);
    }
    const T radial = gather_component<T>(lanes, 0) * inverse_radius;
    return {{radial * position.x, radial * position.y, gather_component<T>(lanes, 1)},
            !(r.contains(radius) && z.contains(position.z))};
  }
};

/// Nodes of (Bx, By, Bz), in row-major order of (x, y, z).
struct CartesianGrid {
  GridAxis x, y, z;
  const FieldNode* nodes;

  template <class T>
  FEMTOBARN_HOST_DEVICE FieldSample<T> evaluate(const Vector3<T>& position) const {
    AxisLocation<T> at_x = x.locate(position.x);
    AxisLocation<T> at_y = y.locate(position.y);
    AxisLocation<T> at_z = z.locate(position.z);
    const int y_stride = z.node_count;
    const int x_stride = y.node_count * y_stride;
    FieldNode lanes[lane_count<T>];
    int corners[lane_count<T>];
    find_corners(corners, at_x, at_y, at_z);
    FEMTOBARN_UNROLL
    for (int i = 0; i < lane_count<T>; ++i) {
      lanes[i] = FieldNode::interpolate_cube(nodes + corners[i], x_stride, y_stride,
                                             at_x.fraction[i], at_y.fraction[i], at_z.fraction[i]);
    }
    return {{gather_component<T>(lanes, 0), gather_component<T>(lanes, 1),
             gather_component<T>(lanes, 2)},
            !(x.contains(position.x) && y.contains(position.y) && z.contains(position.z))};
  }

#ifndef __CUDACC__
  /// Starts to load the nodes for `position` into the cache, which few grids fit.
  template <class T>
  FEMTOBARN_HOST_DEVICE void prefetch(const Vector3<T>& position) const {
    int corners[lane_count<T>];
    find_corners(corners, x.locate(position.x), y.locate(position.y), z.locate(position.z));
    const int x_stride = y.node_count * z.node_count;
    FEMTOBARN_UNROLL
    for (int i = 0; i < 4 * lane_count<T>; ++i) {
      const FieldNode* const row =
          nodes + corners[i / 4] + i % 2 * z.node_count + i / 2 % 2 * x_stride;
      __builtin_prefetch(row);
      __builtin_prefetch(row + 1);
    }
  }
#endif

  /// Sets the index of the first node of each lane's cell.
  template <class T>
  FEMTOBARN_HOST_DEVICE void find_corners(int (&corners)[lane_count<T>],
                                          const AxisLocation<T>& at_x, const AxisLocation<T>& at_y,
                                          const AxisLocation<T>& at_z) const {
    // A loop that is not unrolled first is vectorised.
    FEMTOBARN_NO_UNROLL
    for (int i = 0; i < lane_count<T>; ++i) {
      corners[i] = (at_x.cell[i] * y.node_count + at_y.cell[i]) * z.node_count + at_z.cell[i];
    }
  }
};

/// Any of the three fields. All lanes and threads take the same branch, so code that is
/// instantiated for this type alone loses little speed.
struct FieldView {
  FieldKind kind;
  UniformField uniform;
  CylindricalGrid cylindrical;
  CartesianGrid cartesian;
  double min_spacing;  ///< the smallest mean distance of an axis's nodes in mm; infinite if uniform

  template <class T>
  FEMTOBARN_HOST_DEVICE FieldSample<T> evaluate(const Vector3<T>& position) const {
    if (kind == FieldKind::cartesian) return cartesian.evaluate(position);
    if (kind == FieldKind::cylindrical) return cylindrical.evaluate(position);
    return uniform.evaluate(position);
  }
};

/// Returns the view of `field` for the memory of `gpu`, or of `host`. The first call for a GPU
/// copies the grid to it. The view is valid while a copy of `field` exists.
FieldView get_field_view(const FieldMap& field, int gpu);

}  // namespace femtobarn::tracks
