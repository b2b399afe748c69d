#pragma once

// A spatial index of points that needs no length scale: a tree of bounding boxes over points in
// Morton order, in which each node has eight consecutive children. The tree has no pointers, so a
// group of threads builds it with one sort and one loop for each level.

#include <cfloat>

#include "calo/geometry/tables.hpp"
#include "core/symmetric_eigen.hpp"
#include "core/thread_group.hpp"

namespace femtobarn::calo {

using Point = Vector3<float>;

/// The largest magnitude of a coordinate, in mm. Products of two squared lengths stay finite.
inline constexpr float max_coordinate = 1e8F;

/// Returns the square of `distance`, in mm, widened by the rounding of the coordinates near
/// `centre`. Points that are nominally at that distance are then within it.
FEMTOBARN_HOST_DEVICE float compute_distance_limit2(float distance, const Point& centre) {
  const float scale = std::abs(centre.x) + std::abs(centre.y) + std::abs(centre.z) + 2 * distance;
  return math::square(distance + 2 * FLT_EPSILON * scale);
}

/// Returns the squared norm without fused multiply-adds. Points of a lattice are equidistant up to
/// rounding, so every device must round alike to rank them alike.
FEMTOBARN_HOST_DEVICE float compute_squared_norm(const Point& v) {
#ifdef __CUDA_ARCH__
  return __fadd_rn(__fadd_rn(__fmul_rn(v.x, v.x), __fmul_rn(v.y, v.y)), __fmul_rn(v.z, v.z));
#else
  return dot(v, v);
#endif
}

/// Returns a 63-bit Morton code on a grid of 1/16 mm, which repeats every 131 m.
FEMTOBARN_HOST_DEVICE u64 compute_morton_code(const Point& point) {
  const auto spread_bits = [](float coordinate) {
    u64 bits = static_cast<u64>(static_cast<i64>(16 * coordinate) + (1 << 20)) & 0x1FFFFF;
    bits = (bits | bits << 32) & 0x001F00000000FFFF;
    bits = (bits | bits << 16) & 0x001F0000FF0000FF;
    bits = (bits | bits << 8) & 0x100F00F00F00F00F;
    bits = (bits | bits << 4) & 0x10C30C30C30C30C3;
    return (bits | bits << 2) & 0x1249249249249249;
  };
  return spread_bits(point.x) << 2 | spread_bits(point.y) << 1 | spread_bits(point.z);
}

inline constexpr u32 tree_arity = 8;

/// Consecutive points. The unused entries of the last block are at infinity.
struct alignas(32) PointBlock {
  float x[tree_arity], y[tree_arity], z[tree_arity];
  float radius2[tree_arity];  ///< the squared radius of the point's ball, in mm^2
};

/// The bounding boxes of the children of one node.
struct alignas(32) BoxBlock {
  float lower[3][tree_arity], upper[3][tree_arity];
  float radius2[tree_arity];  ///< the largest of the points in the box
};

/// A view of a tree, whose memory the caller owns.
class PointTree {
 public:
  /// The sizes of the two arrays of a tree of `count` points. Each function f satisfies
  /// f(n) <= f(m + n) - f(m) + f(0), so trees can be stored at offsets that need no prefix sum.
  FEMTOBARN_HOST_DEVICE static constexpr std::size_t count_point_blocks(std::size_t count) {
    return count / tree_arity + 1;
  }
  FEMTOBARN_HOST_DEVICE static constexpr std::size_t count_box_blocks(std::size_t count) {
    return 3 * (count / (std::size_t{tree_arity} * tree_arity) + 1);
  }

  FEMTOBARN_HOST_DEVICE PointTree(PointBlock* points, BoxBlock* boxes, u32 count)
      : points_(points), boxes_(boxes), count_(count) {
    while (u64{tree_arity} << (3 * level_count_) < count) ++level_count_;
  }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE u32 size() const { return count_; }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE Point get_point(u32 index) const {
    const PointBlock& block = points_[index / tree_arity];
    const u32 i = index % tree_arity;
    return {block.x[i], block.y[i], block.z[i]};
  }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE float& radius2(u32 index) const {
    return points_[index / tree_arity].radius2[index % tree_arity];
  }

  /// Stores `get_sorted_point(i)` for each index, with a radius of 0, and computes the boxes.
  template <ThreadGroup Threads, class GetPoint>
  FEMTOBARN_HOST_DEVICE void build(Threads& threads, const GetPoint& get_sorted_point) const {
    threads.for_each(count_nodes(1) * tree_arity, [&](u32 index) {
      const Point point = index < count_ ? get_sorted_point(index) : Point{INFINITY, 0, 0};
      PointBlock& block = points_[index / tree_arity];
      block.x[index % tree_arity] = point.x;
      block.y[index % tree_arity] = point.y;
      block.z[index % tree_arity] = point.z;
      radius2(index) = 0;
    });
    threads.sync();
    fit_boxes(threads);
  }

  /// Computes the boxes from the points. Must be called after a radius has changed.
  template <ThreadGroup Threads>
  FEMTOBARN_HOST_DEVICE void fit_boxes(Threads& threads) const {
    for (u32 height = 1; height <= level_count_; ++height) {
      threads.for_each(count_nodes(height + 1) * tree_arity,
                       [&](u32 node) { fit_box(height, node); });
      threads.sync();
    }
  }

  /// Calls `visit(index, distance2)`, in ascending order of the index, for each point for which
  /// `is_near(distance2, radius2)` holds, where `distance2` is its squared distance from `centre`.
  /// The predicate must be false for an infinite distance, and monotonic in both arguments. `visit`
  /// may tighten it, and then also receives some points that only passed the earlier predicate.
  /// The blocks of points in [first_skipped_block, end_skipped_block) are not searched.
  template <class IsNear, class Visit>
  FEMTOBARN_HOST_DEVICE void search(const Point& centre, const IsNear& is_near, const Visit& visit,
                                    u32 first_skipped_block = 0, u32 end_skipped_block = 0) const {
    if (count_ == 0) return;
    u32 height = level_count_ + 1;
    u32 node = 0;
    // One byte for each ancestor of `node`, with the children that remain to be visited.
    u64 pending = test_boxes(get_children(height, node), centre, is_near);
    while (pending != 0) {
      for (; (pending & 0xFF) == 0; pending >>= tree_arity) {
        ++height;
        node /= tree_arity;
      }
      const u32 child = node * tree_arity + find_lowest_bit(pending);
      pending &= pending - 1;
      if (height > 2) {
        --height;
        node = child;
        pending = pending << tree_arity | test_boxes(get_children(height, node), centre, is_near);
      } else if (child < first_skipped_block || child >= end_skipped_block) {
        search_block(child, centre, is_near, visit);
      }
    }
  }

  /// Performs search() on one block of points.
  template <class IsNear, class Visit>
  FEMTOBARN_HOST_DEVICE void search_block(u32 block_index, const Point& centre,
                                          const IsNear& is_near, const Visit& visit) const {
    const PointBlock& block = points_[block_index];
    const auto compute_distance2 = [&](u32 i) {
      return compute_squared_norm(Point{block.x[i], block.y[i], block.z[i]} - centre);
    };
    for (u32 mask =
             test_entries([&](u32 i) { return is_near(compute_distance2(i), block.radius2[i]); });
         mask != 0; mask &= mask - 1) {
      const u32 i = find_lowest_bit(mask);
      visit(block_index * tree_arity + i, compute_distance2(i));
    }
  }

  /// Returns the nearest point within `max_distance2` for which `accept(index, offset, distance2)`
  /// holds, or no_cell.
  template <class Accept>
  FEMTOBARN_HOST_DEVICE u32 find_nearest(const Point& centre, float max_distance2,
                                         const Accept& accept) const {
    u32 nearest = no_cell;
    search(
        centre, [&](float distance2, float) { return distance2 < max_distance2; },
        [&](u32 index, float distance2) {
          if (distance2 < max_distance2 && accept(index, get_point(index) - centre, distance2)) {
            max_distance2 = distance2;
            nearest = index;
          }
        });
    return nearest;
  }

 private:
  /// A node of height h covers 8^h points.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE u32 count_nodes(u32 height) const {
    return static_cast<u32>((count_ + (u64{1} << (3 * height)) - 1) >> (3 * height));
  }

  /// The levels are stored from the root down, at the offsets 0, 1, 1 + 8, 1 + 8 + 64 and so on.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE BoxBlock& get_children(u32 height, u32 node) const {
    const u32 depth = level_count_ + 1 - height;
    return boxes_[(0x09249249U & ((1U << (3 * depth)) - 1)) + node];
  }

  FEMTOBARN_HOST_DEVICE void fit_box(u32 height, u32 node) const {
    float lower[3] = {INFINITY, INFINITY, INFINITY};
    float upper[3] = {-INFINITY, -INFINITY, -INFINITY};
    float max_radius2 = 0;
    const u32 end = math::min((node + 1) * tree_arity, count_nodes(height - 1));
    for (u32 child = node * tree_arity; child < end; ++child) {
      const u32 i = child % tree_arity;
      if (height == 1) {
        const Point point = get_point(child);
        const float coordinates[3] = {point.x, point.y, point.z};
        for (int axis = 0; axis < 3; ++axis) {
          lower[axis] = math::min(lower[axis], coordinates[axis]);
          upper[axis] = math::max(upper[axis], coordinates[axis]);
        }
        max_radius2 = math::max(max_radius2, radius2(child));
        continue;
      }
      const BoxBlock& children = get_children(height, node);
      for (int axis = 0; axis < 3; ++axis) {
        lower[axis] = math::min(lower[axis], children.lower[axis][i]);
        upper[axis] = math::max(upper[axis], children.upper[axis][i]);
      }
      max_radius2 = math::max(max_radius2, children.radius2[i]);
    }
    BoxBlock& siblings = get_children(height + 1, node / tree_arity);
    for (int axis = 0; axis < 3; ++axis) {
      siblings.lower[axis][node % tree_arity] = lower[axis];
      siblings.upper[axis][node % tree_arity] = upper[axis];
    }
    siblings.radius2[node % tree_arity] = max_radius2;
  }

  /// Returns the mask of the entries of a block for which `test(i)` holds. The loop vectorises.
  template <class Test>
  FEMTOBARN_HOST_DEVICE static u32 test_entries(const Test& test) {
    constexpr u32 bits[tree_arity] = {1, 2, 4, 8, 16, 32, 64, 128};
    u32 mask = 0;
#ifndef __CUDACC__
#pragma omp simd reduction(| : mask)
#endif
    for (u32 i = 0; i < tree_arity; ++i) mask |= bits[i] & -static_cast<u32>(test(i));
    return mask;
  }

  template <class IsNear>
  FEMTOBARN_HOST_DEVICE static u32 test_boxes(const BoxBlock& boxes, const Point& centre,
                                              const IsNear& is_near) {
    return test_entries([&](u32 i) {
      const auto compute_gap = [&](int axis, float coordinate) {
        return math::max(boxes.lower[axis][i], math::min(coordinate, boxes.upper[axis][i])) -
               coordinate;
      };
      const Point gap{compute_gap(0, centre.x), compute_gap(1, centre.y), compute_gap(2, centre.z)};
      return is_near(compute_squared_norm(gap), boxes.radius2[i]);
    });
  }

  PointBlock* points_;
  BoxBlock* boxes_;
  u32 count_;
  u32 level_count_ = 1;  ///< of boxes
};

/// A direction is independent of a line or a plane if their angle exceeds 37 degrees. This is the
/// squared sine of that angle.
inline constexpr float min_independent_sine2 = 0.36F;

/// Whether `offset`, whose squared norm is `distance2`, is independent of the line along `axis`.
FEMTOBARN_HOST_DEVICE bool is_off_line(const Point& axis, const Point& offset, float distance2) {
  return compute_squared_norm(cross(axis, offset)) >
         min_independent_sine2 * compute_squared_norm(axis) * distance2;
}

/// Whether `offset` is independent of the plane with the unit `normal`.
FEMTOBARN_HOST_DEVICE bool is_off_plane(const Point& normal, const Point& offset, float distance2) {
  return math::square(dot(normal, offset)) > min_independent_sine2 * distance2;
}

}  // namespace femtobarn::calo
