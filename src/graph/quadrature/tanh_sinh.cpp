#include "graph/quadrature/tanh_sinh.hpp"

#include <array>
#include <cmath>
#include <vector>

#include "graph/quadrature/cross_check.hpp"

namespace femtobarn::graph {
namespace {

constexpr std::size_t side_count = tanh_sinh_side_count;

const std::array<TanhSinhNode, side_count + 1>& get_nodes() {
  static const auto nodes = [] {
    std::array<TanhSinhNode, side_count + 1> result{};
    for (int k = 0; k <= tanh_sinh_side_count; ++k) result[k] = compute_tanh_sinh_node(k);
    return result;
  }();
  return nodes;
}

/// Returns the index into get_nodes() of an interval's node `index`.
constexpr std::size_t get_rank(std::size_t index) {
  return index < side_count ? side_count - index : index - side_count;
}

struct EstimatedPanel {
  double lower;
  double upper;
  IntegralEstimate estimate{};
};

/// The error is the difference from the rule with twice the step, plus the outermost terms, which
/// estimate the truncation at a singular end.
void estimate_panels(const SampledFunction& function, std::span<EstimatedPanel> panels) {
  const auto& nodes = get_nodes();
  std::vector<double> points;
  points.reserve(panels.size() * tanh_sinh_node_count);
  for (const EstimatedPanel& panel : panels) {
    for (std::size_t index = 0; index < tanh_sinh_node_count; ++index) {
      const double distance = (panel.upper - panel.lower) * nodes[get_rank(index)].distance;
      points.push_back(index < side_count ? panel.lower + distance : panel.upper - distance);
    }
  }
  std::vector<double> values(points.size());
  function(points, values.data());
  for (const double* value = values.data(); EstimatedPanel& panel : panels) {
    IntegralEstimate& estimate = panel.estimate;
    double coarse_value = 0;
    for (std::size_t index = 0; index < tanh_sinh_node_count; ++index, ++value) {
      if (!std::isfinite(*value)) continue;  // a node that was rounded onto a singular end
      const double term = (panel.upper - panel.lower) * nodes[get_rank(index)].weight * *value;
      estimate.value += term;
      estimate.magnitude += std::abs(term);
      coarse_value += index % 2 == 0 ? 2 * term : 0;
      estimate.error += get_rank(index) == side_count ? std::abs(term) : 0;
    }
    estimate.error += std::abs(estimate.value - coarse_value);
  }
}

}  // namespace

IntegralEstimate integrate_tanh_sinh(const SampledFunction& function, std::span<const double> cuts,
                                     double tolerance) {
  constexpr int max_rounds = 16;
  constexpr std::size_t max_extra_panels = 512;
  std::vector<EstimatedPanel> panels;
  std::vector<EstimatedPanel> pending;
  for (std::size_t k = 1; k < cuts.size(); ++k) pending.push_back({cuts[k - 1], cuts[k]});
  IntegralEstimate total;
  for (int round = 0; !pending.empty(); ++round) {
    estimate_panels(function, pending);
    panels.insert(panels.end(), pending.begin(), pending.end());
    pending.clear();
    total = {};
    for (const EstimatedPanel& panel : panels) {
      total.value += panel.estimate.value;
      total.magnitude += panel.estimate.magnitude;
      total.error += panel.estimate.error;
    }
    if (round == max_rounds || panels.size() > cuts.size() + max_extra_panels) break;
    std::erase_if(panels, [&](const EstimatedPanel& panel) {
      if (panel.estimate.error <= tolerance * total.magnitude) return false;
      const double middle = 0.5 * (panel.lower + panel.upper);
      pending.insert(pending.end(), {{panel.lower, middle}, {middle, panel.upper}});
      return true;
    });
  }
  return total;
}

}  // namespace femtobarn::graph
