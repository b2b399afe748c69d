#pragma once

// The curves on a Dalitz plot along which an expression has a peak, a threshold or an edge. They
// are found from the expression itself, so a user's formula is treated like a built-in line shape.

#include <cstdint>
#include <span>
#include <vector>

#include "femtobarn/stats/expression.hpp"
#include "stats/amplitudes/integrals/dalitz_geometry.hpp"
#include "stats/amplitudes/integrals/implicit_curve.hpp"

namespace femtobarn::amplitudes {

using namespace stats;

/// A Dalitz plot and its observables.
struct DalitzSpace {
  DalitzGeometry geometry;
  Observable s12;
  Observable s13;
};

struct DalitzFeature {
  enum class Kind : std::uint8_t {
    edge,       ///< a step, a kink or a knot
    threshold,  ///< a square-root singularity
    peak,
  };

  /// The quantity that is constant along the curve.
  enum class Coordinate : std::uint8_t {
    mass,    ///< the squared mass of `pair`
    angle,   ///< the cosine of DalitzGeometry::get_position() for `pair`
    linear,  ///< the sum of the squared masses of all pairs, times `coefficients`
  };

  Kind kind;
  Coordinate coordinate;
  int pair = 0;
  std::array<double, DalitzGeometry::pair_count> coefficients{};  ///< not for an angle
  double position = 0;                                            ///< the value of the coordinate
  double width = 0;  ///< the half width of a peak in the coordinate
};

struct DalitzFeatures {
  std::vector<DalitzFeature> list;
  std::vector<ImplicitCurve> implicit_curves;  ///< the features along curves of other forms
  /// Whether a peak falls exponentially, so that points which miss it show no trace of it.
  bool has_exponential_peak = false;
};

/// Returns the distinct features of `functions` at the parameter `values`. Peaks are the minima of
/// denominators and the maxima of exponents. Edges are the zeros of comparisons and the knots of
/// splines.
DalitzFeatures find_dalitz_features(const DalitzSpace& space, std::span<const Expr> functions,
                                    const Values& values);

/// Returns the edge at which the squared mass of `pair` is `position`.
DalitzFeature make_mass_edge(int pair, double position);

}  // namespace femtobarn::amplitudes
