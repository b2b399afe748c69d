#pragma once

#include <span>
#include <vector>

#include "femtobarn/core/array.hpp"

namespace femtobarn::graph {

/// Several piecewise polynomials, or channels, on the same panels. On each panel the variable runs
/// from -1 to 1.
struct PiecewisePolynomial {
  /// A derivative of one channel.
  struct Channel {
    int source;  ///< The index of the channel.
    int order;   ///< The order of the derivative.
  };

  PiecewisePolynomial() = default;
  /// Creates a table whose coefficients are all 0.
  PiecewisePolynomial(std::span<const double> edges, int terms, int channels);

  /// Creates the step function that is values[k] from `first_index` + k - 0.5 to 0.5 above it.
  static PiecewisePolynomial make_array(std::span<const double> values, int first_index = 0);

  [[nodiscard]] std::span<const double> edges() const { return {grid.data(), grid.size() / 2 + 1}; }
  [[nodiscard]] const double* powers(int panel) const {
    return &coefficients[get_panel_offset(panel)];
  }
  double& at(int panel, int power, int channel = 0) {
    return coefficients[get_panel_offset(panel) +
                        static_cast<std::size_t>(power * channels + channel)];
  }

  [[nodiscard]] double operator()(double x, int channel = 0) const;

  /// Returns a table with one channel for each of `derivatives`.
  [[nodiscard]] PiecewisePolynomial differentiate(std::span<const Channel> derivatives) const;

  /// Returns the integral of channel 0, starting at the first edge.
  [[nodiscard]] PiecewisePolynomial compute_antiderivative() const;

  int panels = 0;
  int terms = 0;
  int channels = 0;
  bool is_array = false;     ///< Whether the panels are those of make_array(), and need no search.
  std::vector<double> grid;  ///< The edges and inverse half-widths, as fn::PanelPoints takes them.
  Array<double>
      coefficients;  ///< Indexed by panel, power and channel, and padded by one SIMD pack.

 private:
  [[nodiscard]] std::size_t get_panel_offset(int panel) const {
    return static_cast<std::size_t>(panel) * terms * channels;
  }
};

}  // namespace femtobarn::graph
