// The Asimov data of an unbinned model: a product of Gauss rules, on panels that follow the peaks
// and edges of all components of the density, whatever their yields.

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "graph/backend/compiled_function.hpp"
#include "graph/expression/point_adaptation.hpp"
#include "graph/quadrature/rules.hpp"
#include "stats/likelihood/bins.hpp"
#include "stats/pdf/domain.hpp"
#include "stats/pdf/point_evaluation.hpp"
#include "stats/sampling/channel_source.hpp"
#include "stats/sampling/condition_points.hpp"
#include "stats/sampling/sequential_envelope.hpp"

namespace femtobarn::stats {
namespace {

/// The nodes of one channel. The columns are the shape's observables, and then its conditions.
struct NodeTable {
  Rows columns;
  Vector weights{};  ///< they add up to 1
  double error = 0;  ///< of the integral of the density, averaged over the conditions
};

/// A rule of at most `max_nodes` nodes on `cells`, which are merged if they are too many.
std::vector<GaussPoint> make_axis_rule(std::vector<EnvelopeCell> cells, std::size_t max_nodes) {
  std::ranges::sort(cells, {}, [](const EnvelopeCell& cell) { return cell.interval.lower; });
  const std::size_t order = cells.size() * 3 <= max_nodes
                                ? std::min<std::size_t>(max_nodes / cells.size(), 5)
                                : std::min<std::size_t>(max_nodes, 8);
  const std::size_t cells_per_panel = (cells.size() - 1) / (max_nodes / order) + 1;
  const std::vector<GaussPoint> points = compute_gauss_points(static_cast<int>(order));
  std::vector<GaussPoint> rule;
  for (std::size_t first = 0; first < cells.size();) {
    Interval panel = cells[first].interval;
    const std::size_t end = std::min(cells.size(), first + cells_per_panel);
    for (++first; first < end && cells[first].interval.lower == panel.upper; ++first)
      panel.upper = cells[first].interval.upper;
    const double half_width = 0.5 * (panel.upper - panel.lower);
    for (const auto [node, weight] : points)
      rule.push_back({panel.lower + half_width * (1 + node), half_width * weight});
  }
  return rule;
}

/// Returns a node of weight 1 for each label of the discrete observable `x` within `intervals`.
std::vector<GaussPoint> make_label_rule(const Observable& x, std::span<const Interval> intervals) {
  std::vector<GaussPoint> rule;
  for (const double label : x.node().variable->labels) {
    if (std::ranges::any_of(intervals, [&](Interval range) {
          return range.lower <= label && label <= range.upper;
        }))
      rule.push_back({label, 1});
  }
  return rule;
}

class NodeBuilder {
 public:
  explicit NodeBuilder(const ChannelSource& source)
      : source_(source),
        variables_(list_variables(source.shape)),
        region_(source.ranges, variables_),
        density_(normalise(source.shape, region_)),
        function_({.rows = {density_.value}, .columns = {variables_.begin(), variables_.end()}},
                  source.shape.parameters(), source.values, Device().instruction_set()),
        points_(select_condition_points(source.shape, source.conditions,
                                        {source.weights.data(), source.weights.size()})) {}

  /// Tries finer rules until the error of the quadrature is far below the statistical error.
  NodeTable build_nodes() {
    const double tolerance = std::clamp(0.03 / std::sqrt(source_.event_count), 1e-7, 1e-3);
    const double target = std::min(tolerance, 1e-6);
    const bool is_simple = variables_.size() == 1;
    NodeTable best = make_nodes(!is_simple, false);
    const auto refine = [&](bool has_rule_for_each_point) {
      if (best.error <= target) return;
      NodeTable candidate = make_nodes(false, has_rule_for_each_point);
      if (!(best.error <= candidate.error)) best = std::move(candidate);
    };
    if (!is_simple) refine(false);
    if (points_.size() > 1) refine(true);
    if (!(best.error <= tolerance)) {
      throw_error(
          "the quadrature nodes of the Asimov data integrate the PDF with a relative error of ",
          best.error, ", above the ", tolerance,
          " that this number of events needs; use toys, or a binned likelihood");
    }
    return best;
  }

  [[nodiscard]] const std::vector<Observable>& get_variables() const { return variables_; }

 private:
  static std::vector<Observable> list_variables(const Shape& shape) {
    std::vector<Observable> variables = shape.observables();
    variables.insert(variables.end(), shape.conditions().begin(), shape.conditions().end());
    return variables;
  }

  /// Like make_grid, for a shape that has only the observables of `domain`.
  [[nodiscard]] Rows make_domain_grid(const Domain& domain, const ConditionPoint& point) const {
    const Shape& shape = source_.shape;
    Expr density = region_.restrict(density_.value, domain.observables);
    for (std::size_t c = 0; c < shape.conditions().size(); ++c)
      density = substitute(density, shape.conditions()[c], point.conditions[c]);
    const auto points = domain.make_points(density, source_.values);
    std::vector<Expr> columns(shape.observables().begin(), shape.observables().end());
    columns.push_back(region_.restrict(points->get_weight_variable(), domain.observables) /
                      domain.measure);
    Rows grid;
    for (const Array<double>& column : evaluate_at_points(columns, *points, {}))
      grid.push_back(to_vector(column));
    return grid;
  }

  /// The columns of a product rule, and then its weights. It suits the mean density at a few of
  /// `points`.
  [[nodiscard]] Rows make_grid(std::span<const ConditionPoint> points, bool is_coarse) const {
    constexpr double max_total_nodes = 2e6;
    constexpr std::size_t max_averaged_points = 8;
    const Shape& shape = source_.shape;
    const std::size_t axis_count = shape.observables().size();
    if (const DomainPointer domain = find_domain(shape, shape.observables()[0].name());
        domain && domain->observables.size() == axis_count)
      return make_domain_grid(*domain, points.front());
    double continuous_nodes = max_total_nodes / static_cast<double>(points_.size());
    double continuous_count = 0;
    for (const Observable& x : shape.observables()) {
      const auto label_count = static_cast<double>(x.node().variable->labels.size());
      continuous_nodes /= std::max(label_count, 1.0);
      continuous_count += label_count == 0 ? 1 : 0;
    }
    const auto max_nodes =
        static_cast<std::size_t>(std::pow(continuous_nodes, 1 / std::max(continuous_count, 1.0)));
    Rows grid{{1}};
    for (std::size_t a = 0; a < axis_count; ++a) {
      std::vector<Observable> others = shape.observables();
      others.erase(others.begin() + static_cast<std::ptrdiff_t>(a));
      const Expr marginal = integrate_region(density_, others, region_);
      std::vector<Expr> terms;
      for (std::size_t p = 0; p < points.size(); p += points.size() / max_averaged_points + 1) {
        Expr& term = terms.emplace_back(marginal);
        for (std::size_t c = 0; c < shape.conditions().size(); ++c)
          term = substitute(term, shape.conditions()[c], points[p].conditions[c]);
      }
      const Observable& x = shape.observables()[a];
      const std::vector<GaussPoint> rule =
          x.node().variable->labels.empty()
              ? make_axis_rule(build_envelope(sum_expressions(terms), x, region_[x].intervals,
                                              shape.parameters(), source_.values, is_coarse),
                               std::max<std::size_t>(max_nodes, 1))
              : make_label_rule(x, region_[x].intervals);
      Rows product(a + 2);
      for (std::size_t row = 0; row < grid.back().size(); ++row) {
        for (const auto [node, weight] : rule) {
          for (std::size_t c = 0; c < a; ++c) product[c].push_back(grid[c][row]);
          product[a].push_back(node);
          product[a + 1].push_back(grid.back()[row] * weight);
        }
      }
      grid = std::move(product);
    }
    return grid;
  }

  NodeTable make_nodes(bool is_coarse, bool has_rule_for_each_point) {
    NodeTable table{Rows(variables_.size())};
    Rows grid = has_rule_for_each_point ? Rows() : make_grid(points_, is_coarse);
    for (const ConditionPoint& point : points_) {
      InterruptScope::poll();
      if (has_rule_for_each_point) grid = make_grid({&point, 1}, is_coarse);
      Rows columns(grid.begin(), grid.end() - 1);
      for (const double value : point.conditions) columns.emplace_back(grid.back().size(), value);
      const std::vector<Column> views(columns.begin(), columns.end());
      const Array<double> densities = std::move(function_(views, host)[0]);
      double integral = 0;
      for (std::size_t row = 0; row < densities.size(); ++row) {
        if (!(densities[row] >= 0 && std::isfinite(densities[row]))) {
          throw_error("the PDF is ", densities[row], " at ", variables_[0].name(), " = ",
                      columns[0][row], "; give values for which it is finite and >= 0");
        }
        integral += densities[row] * grid.back()[row];
      }
      table.error += point.fraction * std::abs(integral - 1);
      // The densities of other parameter values could underflow at a node without weight.
      constexpr double min_weight = 1e-25;
      for (std::size_t row = 0; row < densities.size(); ++row) {
        const double weight = densities[row] * grid.back()[row] / integral;
        if (!(weight > min_weight)) continue;
        table.weights.push_back(point.fraction * weight);
        for (std::size_t c = 0; c < columns.size(); ++c)
          table.columns[c].push_back(columns[c][row]);
      }
    }
    return table;
  }

  const ChannelSource& source_;
  std::vector<Observable> variables_;
  Region region_;
  Density density_;
  CompiledFunction function_;
  std::vector<ConditionPoint> points_;
};

}  // namespace

AsimovEvents make_asimov_nodes(std::span<const ChannelSource> sources,
                               const std::vector<Observable>& observables) {
  std::vector<ChannelEvents> channels(sources.size());
  Vector weights;
  for (std::size_t k = 0; k < sources.size(); ++k) {
    if (sources[k].event_count == 0) continue;
    NodeBuilder builder(sources[k]);
    const NodeTable nodes = builder.build_nodes();
    channels[k].count = nodes.weights.size();
    for (std::size_t c = 0; c < nodes.columns.size(); ++c)
      channels[k].columns[builder.get_variables()[c].name()] = {nodes.columns[c], host};
    for (const double weight : nodes.weights) weights.push_back(weight * sources[k].event_count);
  }
  return {join_channels(sources, channels, observables), {weights, host}, {}, {}};
}

}  // namespace femtobarn::stats
