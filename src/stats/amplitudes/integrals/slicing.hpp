#pragma once

// The division of a Dalitz plot into slices of constant mass of one pair, for an iterated integral.

#include "stats/amplitudes/integrals/dalitz_features.hpp"
#include "stats/amplitudes/integrals/panels.hpp"

namespace femtobarn::amplitudes {

class Slicing {
 public:
  /// Unless `splits_at_crossings`, the kinks at which two edges cross are left to bisection. A grid
  /// of many bins then needs far fewer points, but only for a loose tolerance.
  Slicing(const DalitzGeometry& geometry, const DalitzFeatures& features, int pair,
          bool splits_at_crossings);

  /// Returns the pair whose slices need the fewest points.
  static int select_pair(std::span<const DalitzFeature> features);

  [[nodiscard]] int get_pair() const { return pair_; }

  /// Describes the integral over a slice as a function of its squared mass. That function has the
  /// features of the pair itself, and one wherever another feature meets the boundary or a third.
  [[nodiscard]] const PanelAxis& get_outer_axis() const { return outer_axis_; }

  /// Describes the integrand along the slice at the squared mass `s`.
  [[nodiscard]] PanelAxis make_inner_axis(double s) const;

 private:
  /// A feature that crosses the slices at offset + slope * s, or at the cosine `offset`.
  struct Curve {
    DalitzFeature::Kind kind;
    bool is_angular;
    double offset;
    double slope = 0;
    double width = 0;  ///< in the unit of `offset`
  };

  [[nodiscard]] Singularity locate_curve(const Curve& curve, double s, Interval slice) const;
  /// Like make_inner_axis, without the implicit curves.
  [[nodiscard]] PanelAxis make_explicit_axis(double s) const;
  /// Adds the edges in the angle of another pair, which are no simple functions on a slice.
  void add_angle_edges(std::span<const DalitzFeature> features, int other_pair);
  void add_outer_feature(DalitzFeature::Kind kind, double position, double width);
  void add_intersections(const Curve& a, const Curve& b);

  DalitzGeometry geometry_;
  int pair_;
  std::vector<Curve> curves_;
  std::vector<ImplicitCurve> implicit_curves_;
  bool has_angular_curves_ = false;
  std::vector<double> scan_grid_;
  PanelAxis outer_axis_;
};

}  // namespace femtobarn::amplitudes
