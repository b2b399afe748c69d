#pragma once

// The regions of observable space on which shapes are normalised and evaluated.

#include <map>
#include <string>
#include <vector>

#include "femtobarn/stats/data.hpp"

namespace femtobarn::stats {

/// The extent of a region along one observable.
struct Extent {
  std::vector<Interval> intervals;  ///< The normalisation intervals, in ascending order.
  Interval hull;                    ///< Covers all points at which the density is evaluated.
  Interval core;                    ///< The interval on which the density is scaled to about 1.
};

/// The extents by observable name. An observable without an entry has its own range.
class Region {
 public:
  Region() = default;
  /// Throws unless the `ranges` are disjoint and lie inside the ranges of `observables`.
  Region(const Ranges& ranges, const std::vector<Observable>& observables);

  [[nodiscard]] Extent operator[](const Observable& x) const;

  /// Returns a copy in which `x` has the single `interval`.
  [[nodiscard]] Region with_interval(const Observable& x, Interval interval, Interval core) const;

  /// Returns `value` inside the intervals of `observables`, and 0 outside.
  [[nodiscard]] Expr restrict(Expr value, const std::vector<Observable>& observables) const;

 private:
  std::map<std::string, Extent> extents_;
};

/// The limits of an integral along one observable.
struct BoxSide {
  Observable x;
  Expr lower;
  Expr upper;
};
using Box = std::vector<BoxSide>;

/// Returns the side of `box` along `x`, or null.
const BoxSide* find_side(const Box& box, const Observable& x);

/// Returns whether `observables` has one with the name of `x`.
bool contains(const std::vector<Observable>& observables, const Observable& x);

}  // namespace femtobarn::stats
