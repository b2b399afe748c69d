#include "graph/expression/piecewise_polynomial.hpp"

#include <algorithm>
#include <numeric>

#include "graph/expression/functions.hpp"

namespace femtobarn::graph {

PiecewisePolynomial::PiecewisePolynomial(std::span<const double> edges, int terms, int channels)
    : panels(static_cast<int>(edges.size()) - 1),
      terms(terms),
      channels(channels),
      grid(edges.begin(), edges.end()),
      coefficients(get_panel_offset(panels) + 8) {
  for (int panel = 0; panel < panels; ++panel)
    grid.push_back(2 / (edges[panel + 1] - edges[panel]));
  std::fill_n(coefficients.data(), coefficients.size(), 0.0);
}

PiecewisePolynomial PiecewisePolynomial::make_array(std::span<const double> values,
                                                    int first_index) {
  std::vector<double> edges(values.size() + 1);
  std::iota(edges.begin(), edges.end(), first_index - 0.5);
  PiecewisePolynomial result(edges, 1, 1);
  std::ranges::copy(values, result.coefficients.data());
  result.is_array = true;
  return result;
}

double PiecewisePolynomial::operator()(double x, int channel) const {
  const fn::PanelPoints<1> point(grid.data(), panels, &x);
  return fn::horner(powers(point.panel[0]) + channel, terms, channels, point.local[0]);
}

PiecewisePolynomial PiecewisePolynomial::differentiate(std::span<const Channel> derivatives) const {
  PiecewisePolynomial result(edges(), terms, static_cast<int>(derivatives.size()));
  result.is_array = is_array;
  for (int panel = 0; panel < panels; ++panel) {
    for (int channel = 0; channel < result.channels; ++channel) {
      const auto [source, order] = derivatives[channel];
      for (int power = order; power < terms; ++power) {
        double value = powers(panel)[power * channels + source];
        for (int k = 0; k < order; ++k) value *= (power - k) * grid[panels + 1 + panel];
        result.at(panel, power - order, channel) = value;
      }
    }
  }
  return result;
}

PiecewisePolynomial PiecewisePolynomial::compute_antiderivative() const {
  PiecewisePolynomial result(edges(), terms + 1, 1);
  double cumulative_integral = 0;
  for (int panel = 0; panel < panels; ++panel) {
    for (int power = 0; power < terms; ++power) {
      const int coefficient_index = power * channels;
      result.at(panel, power + 1) =
          powers(panel)[coefficient_index] / ((power + 1) * grid[panels + 1 + panel]);
    }
    result.at(panel, 0) = cumulative_integral - fn::horner(result.powers(panel), terms + 1, 1, -1);
    cumulative_integral = fn::horner(result.powers(panel), terms + 1, 1, 1);
  }
  return result;
}

}  // namespace femtobarn::graph
