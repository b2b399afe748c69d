#include "graph/quadrature/rules.hpp"

#include <cmath>
#include <numbers>

namespace femtobarn::graph {
namespace {

constexpr int node_count = panel_points;

GaussRule make_gauss_rule() {
  GaussRule rule{};
  const std::vector<GaussPoint> points = compute_gauss_points(node_count);
  for (int i = 0; i < node_count; ++i) {
    const double x = rule.nodes[i] = points[i].node;
    rule.weights[i] = points[i].weight;
    for (int k = 0;
         const int degree : {node_count - 1, node_count - 2, node_count / 2, node_count / 2 - 1}) {
      rule.null_weights[k++][i] = (degree + 0.5) * rule.weights[i] * std::legendre(degree, x);
    }
  }
  return rule;
}

/// `sign` is 1 for a singular lower end, and -1 for a singular upper end.
GaussRule make_square_root_rule(double sign) {
  GaussRule rule = make_gauss_rule();
  for (int i = 0; i < node_count; ++i) {
    const double root = 0.5 * (1 + sign * rule.nodes[i]);
    rule.nodes[i] = sign * (2 * root * root - 1);
    rule.weights[i] *= 2 * root;
    for (PanelValues& weights : rule.null_weights) weights[i] *= 2 * root;
  }
  return rule;
}

ChebyshevRule make_chebyshev_rule() {
  ChebyshevRule rule{};
  for (int i = 0; i < node_count; ++i) {
    const double angle = std::numbers::pi * (node_count - i - 0.5) / node_count;
    rule.nodes[i] = std::cos(angle);
    for (int k = 0; k < node_count; ++k)
      rule.from_values[k][i] = (k == 0 ? 1.0 : 2.0) / node_count * std::cos(k * angle);
  }
  auto& powers = rule.to_powers;
  powers[0][0] = powers[1][1] = 1;
  for (int k = 2; k < node_count; ++k) {
    for (int p = 0; p <= k; ++p)
      powers[k][p] = (p > 0 ? 2 * powers[k - 1][p - 1] : 0) - powers[k - 2][p];
  }
  return rule;
}

}  // namespace

std::vector<GaussPoint> compute_gauss_points(int count) {
  std::vector<GaussPoint> points;
  for (int i = 0; i < count; ++i) {
    double x = -std::cos(std::numbers::pi * (i + 0.75) / (count + 0.5));
    double slope = 0;
    for (int iteration = 0; iteration < 6; ++iteration) {
      slope = count * (x * std::legendre(count, x) - std::legendre(count - 1, x)) / (x * x - 1);
      x -= std::legendre(count, x) / slope;
    }
    points.push_back({x, 2 / ((1 - x * x) * slope * slope)});
  }
  return points;
}

const GaussRule& get_gauss_rule(SingularEnd end) {
  static const std::array rules{make_gauss_rule(), make_square_root_rule(1),
                                make_square_root_rule(-1)};
  return rules[static_cast<std::size_t>(end)];
}

const ChebyshevRule& get_chebyshev_rule() {
  static const ChebyshevRule rule = make_chebyshev_rule();
  return rule;
}

}  // namespace femtobarn::graph
