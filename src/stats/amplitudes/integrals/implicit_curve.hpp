#pragma once

// A feature along a curve of any form, such as a circular cut. It is searched for on each slice.

#include <functional>
#include <span>
#include <vector>

#include "stats/amplitudes/integrals/dalitz_geometry.hpp"
#include "stats/amplitudes/integrals/panels.hpp"

namespace femtobarn::amplitudes {

/// The edges at which `function` crosses one of `levels` or, if there are none, the peaks of
/// exp(`function`). The methods may be called by several threads at once.
struct ImplicitCurve {
  /// Whether the feature occurs anywhere on the plot.
  [[nodiscard]] bool is_present(const DalitzGeometry& geometry) const;

  /// Adds the feature's positions on the slice of `pair` at the squared mass `s` to `axis`.
  void add_to_inner_axis(const DalitzGeometry& geometry, int pair, double s, PanelAxis& axis) const;

  /// Adds the positions at which the feature begins or ends to `axis`, the outer one of `pair`. If
  /// `list_edges` is set, also adds those where it crosses one of the edges that it returns for a
  /// slice.
  void add_to_outer_axis(const DalitzGeometry& geometry, int pair,
                         const std::function<std::vector<double>(double)>& list_edges,
                         PanelAxis& axis) const;

  /// A function of the squared masses of all pairs. It may have state, so each search uses a copy.
  std::function<double(const std::array<double, DalitzGeometry::pair_count>&)> function;
  std::vector<double> levels;
};

}  // namespace femtobarn::amplitudes
