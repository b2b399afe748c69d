#include "stats/inference/shape_projection.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "core/error_message.hpp"
#include "core/sample_gauss_rules.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "stats/inference/projection_bins.hpp"
#include "stats/likelihood/bins.hpp"
#include "stats/pdf/domain.hpp"
#include "stats/pdf/point_evaluation.hpp"
#include "stats/pdf/shape_function.hpp"
#include "stats/sampling/condition_points.hpp"

namespace femtobarn::stats {
namespace {

/// Averages over the conditions, for each row of a function.
struct ConditionAverages {
  Rows means;                        ///< by output
  std::vector<double> mean_squares;  ///< of the sum of the outputs
};

/// One output for each component of a channel's shape, at fixed rows. The conditions are scalar
/// arguments, so a norm that depends on them is computed once for all rows.
class ComponentFunction {
 public:
  /// With one of `columns`, the outputs are the marginal densities along `x` at those points. With
  /// two, they are the integrals between those limits.
  ComponentFunction(const SelectedChannel& channel, const Observable& x, const Values& values,
                    Rows columns)
      : columns_(std::move(columns)),
        component_count_(std::max<std::size_t>(channel.data.shape.node().components.size(), 1)),
        function_(
            channel.data.shape, make_key(channel, x), values, get_first_conditions(channel.data),
            [&](std::span<const Expr> conditions) { return define(channel, x, conditions); }) {}

  [[nodiscard]] double get_yield() const { return function_.get_scalar(0); }

  ConditionAverages compute_averages(const Values& values, std::span<const ConditionPoint> points) {
    const std::vector<double> zeros(columns_[0].size());
    ConditionAverages averages{Rows(component_count_, zeros), zeros};
    const std::vector<Column> views(columns_.begin(), columns_.end());
    for (const ConditionPoint& point : points) {
      InterruptScope::poll();
      function_.set_inputs(values, point.conditions);
      const std::vector<Array<double>> outputs = function_.evaluate_rows(views);
      for (std::size_t row = 0; row < zeros.size(); ++row) {
        double total = 0;
        for (std::size_t k = 0; k < outputs.size(); ++k) {
          averages.means[k][row] += point.fraction * outputs[k][row];
          total += outputs[k][row];
        }
        averages.mean_squares[row] += point.fraction * total * total;
      }
    }
    return averages;
  }

 private:
  [[nodiscard]] ShapeFunction::Key make_key(const SelectedChannel& channel,
                                            const Observable& x) const {
    ShapeFunction::Key key{{columns_.size() == 1 ? "curves" : "bin contents", x.name()},
                           channel.data.ranges};
    for (const auto& [name, intervals] : channel.ranges)
      key.ranges[format_message("(selected) ", name)] = intervals;
    return key;
  }

  static std::vector<double> get_first_conditions(const ChannelData& channel) {
    std::vector<double> conditions;
    conditions.reserve(channel.shape.conditions().size());
    for (const Observable& condition : channel.shape.conditions()) {
      const Array<double>& column = channel.events.at(condition.name());
      conditions.push_back(column.empty() ? condition.lower() : column[0]);
    }
    return conditions;
  }

  [[nodiscard]] CompiledFunction::Definition define(const SelectedChannel& channel,
                                                    const Observable& x,
                                                    std::span<const Expr> conditions) const {
    const Shape& shape = channel.data.shape;
    std::vector<Observable> others = shape.observables();
    std::erase_if(others, [&](const Observable& other) { return other.name() == x.name(); });
    const Region fit_region = make_shape_region(shape, channel.data.ranges);
    const Region region = make_shape_region(shape, channel.ranges);
    const bool is_curve = columns_.size() == 1;
    const BoxSide bin{x, make_bound_variable(), make_bound_variable()};
    CompiledFunction::Definition definition{
        .scalars = {shape.yield().value_or(1.0)},
        .columns = is_curve ? std::vector<Expr>{x} : std::vector<Expr>{bin.lower, bin.upper}};
    for (const auto& [component, coefficient] : list_components(shape)) {
      Density density = normalise(component, fit_region);
      if (!channel.indicator.observables().empty()) {
        density = make_domain_density(channel.indicator * density.value, {component},
                                      component.observables())
                      .value();
      }
      Expr row = coefficient * (is_curve ? integrate_region(density, others, region)
                                         : integrate_slab(density, bin, others, region));
      for (std::size_t k = 0; k < conditions.size(); ++k)
        row = substitute(row, shape.conditions()[k], conditions[k]);
      definition.rows.push_back(row);
    }
    return definition;
  }

  Rows columns_;
  std::size_t component_count_;
  ShapeFunction function_;
};

/// Whether the channel's shape has exactly one condition, in which it has no jump and no kink.
bool has_one_smooth_condition(const ChannelData& channel) {
  const Shape& shape = channel.shape;
  if (shape.conditions().size() != 1) return false;
  const Expr density = build_density(shape, make_shape_region(shape, channel.ranges)).value;
  // The added observable makes each edge in the condition one that the parameter moves past events.
  const Parameter shift("(condition)", 0);
  return !find_nonsmooth_parameters(
              substitute(density, shape.conditions()[0], shift + shape.observables()[0]))
              .contains(shift.name());
}

/// The Gauss rules for the values of the channel's only condition. The events of negative weight
/// have rules of their own.
class ConditionRules {
 public:
  explicit ConditionRules(const ChannelData& channel) {
    const Array<double>& column = channel.events.at(channel.shape.conditions()[0].name());
    for (const double sign : {1.0, -1.0}) {
      std::vector<double> values;
      std::vector<double> weights;
      for (std::size_t row = 0; row < column.size(); ++row) {
        const double weight = sign * (channel.weights.empty() ? 1 : channel.weights[row]);
        if (!(weight > 0)) continue;
        values.push_back(column[row]);
        weights.push_back(weight);
      }
      total_weight_ += sign * std::reduce(weights.begin(), weights.end());
      if (!values.empty())
        signed_rules_.emplace_back(sign, SampleGaussRules(std::move(values), std::move(weights)));
    }
  }

  std::vector<ConditionPoint> compute_points(std::size_t node_count) {
    std::vector<ConditionPoint> points;
    if (total_weight_ == 0) return points;
    for (auto& [sign, rules] : signed_rules_) {
      for (const WeightedNode node : rules.compute_rule(node_count))
        points.push_back({{node.position}, sign * node.weight / total_weight_});
    }
    return points;
  }

 private:
  std::vector<std::pair<double, SampleGaussRules>> signed_rules_;
  double total_weight_ = 0;
};

/// Whether two estimates of the components' bin contents agree.
bool are_contents_converged(const Rows& coarse, const Rows& fine) {
  constexpr double bin_tolerance = 1e-3;    // relative to the bin's content
  constexpr double total_tolerance = 1e-7;  // relative to the component's total
  return std::ranges::equal(coarse, fine, [](const auto& coarse_bins, const auto& fine_bins) {
    const double floor =
        total_tolerance * std::abs(std::reduce(fine_bins.begin(), fine_bins.end()));
    return std::ranges::equal(coarse_bins, fine_bins, [&](double a, double b) {
      return std::abs(a - b) <= bin_tolerance * std::abs(b) + floor;
    });
  });
}

/// Returns the points over which to average the channel's shape, and sets `contents` to the bin
/// contents that they give. A Gauss rule is used if it agrees with the rule of half its size.
std::vector<ConditionPoint> choose_condition_points(const ChannelData& channel,
                                                    const Values& values,
                                                    ComponentFunction& bin_function,
                                                    ConditionAverages& contents) {
  if (has_one_smooth_condition(channel)) {
    ConditionRules rules(channel);
    for (const std::size_t node_count : {4, 8, 16, 32, 64}) {
      std::vector<ConditionPoint> points = rules.compute_points(node_count);
      const Rows coarse =
          std::exchange(contents, bin_function.compute_averages(values, points)).means;
      if (are_contents_converged(coarse, contents.means)) return points;
    }
  }
  std::vector<ConditionPoint> points = select_condition_points(
      channel.shape, channel.events, {channel.weights.data(), channel.weights.size()});
  contents = bin_function.compute_averages(values, points);
  return points;
}

/// Sets the arrays of `projection` that follow from the components' `contents`.
void set_expected_contents(ConditionAverages contents, double yield,
                           ChannelProjection& projection) {
  const std::size_t bin_count = contents.mean_squares.size();
  projection.expected = projection.variance_deficits = projection.template_variances =
      std::vector<double>(bin_count);
  for (std::vector<double>& means : contents.means) {
    std::ranges::transform(means, projection.expected, projection.expected.begin(), std::plus());
    projection.components.push_back({{}, {}, std::move(means)});
  }
  // If the conditions predict an event's bin, the counts fluctuate less than Poisson counts.
  for (std::size_t bin = 0; bin < bin_count; ++bin) {
    const double mean = projection.expected[bin];
    if (mean > 0 && mean < 0.999 * yield)
      projection.variance_deficits[bin] =
          std::max(contents.mean_squares[bin] - mean * mean, 0.0) / (yield - mean);
  }
}

}  // namespace

std::span<const int> find_discrete_values(const Shape& shape, const std::string& name) {
  const auto x = std::ranges::find(shape.observables(), name, &Observable::name);
  return x == shape.observables().end() ? std::span<const int>() : x->node().variable->labels;
}

void project_channel_shape(const SelectedChannel& channel, std::span<const Values> points,
                           std::vector<ChannelProjection>& projections) {
  const Shape& shape = channel.data.shape;
  const Observable& x =
      *std::ranges::find(shape.observables(), projections[0].observable, &Observable::name);
  const std::vector<double>& edges = projections[0].edges;
  const Values first_values = select_values(points[0], shape.parameters());
  ComponentFunction bin_function(
      channel, x, first_values,
      {{edges.begin(), edges.end() - 1}, {edges.begin() + 1, edges.end()}});
  std::optional<ComponentFunction> curve_function;
  if (find_discrete_values(shape, x.name()).empty())
    curve_function.emplace(channel, x, first_values, Rows{make_curve_grid(edges)});
  ConditionAverages contents;
  const std::vector<ConditionPoint> conditions =
      choose_condition_points(channel.data, first_values, bin_function, contents);
  for (std::size_t k = 0; k < points.size(); ++k) {
    const Values values = select_values(points[k], shape.parameters());
    if (k > 0) contents = bin_function.compute_averages(values, conditions);
    set_expected_contents(contents, bin_function.get_yield(), projections[k]);
    Rows curves =
        curve_function ? curve_function->compute_averages(values, conditions).means : Rows();
    for (std::size_t index = 0; ProjectionComponent& component : projections[k].components) {
      component.curve =
          curve_function ? std::move(curves[index++]) : make_step_curve(edges, component.expected);
    }
  }
}

}  // namespace femtobarn::stats
