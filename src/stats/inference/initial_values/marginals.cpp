#include "stats/inference/initial_values/marginals.hpp"

#include <cmath>

#include "core/error_message.hpp"
#include "femtobarn/stats/shapes.hpp"
#include "stats/inference/initial_values/rounding.hpp"
#include "stats/inference/initial_values/shape_rewriting.hpp"
#include "stats/pdf/node.hpp"

namespace femtobarn::stats::initial_values {
namespace {

std::size_t count_rows(const ChannelData& rows) { return rows.events.begin()->second.size(); }

double get_weight(const ChannelData& rows, std::size_t row) {
  return rows.weights.empty() ? 1 : rows.weights[row];
}

/// Returns the weighted mean of `get_value(row)`.
template <class GetValue>
double compute_mean(const ChannelData& rows, const GetValue& get_value) {
  double sum = 0;
  for (std::size_t row = 0, count = count_rows(rows); row < count; ++row)
    sum += get_weight(rows, row) * get_value(row);
  return sum / sum_weights(rows);
}

double compute_column_mean(const ChannelData& rows, const Observable& x) {
  const Array<double>& column = rows.events.at(x.name());
  return compute_mean(rows, [&](std::size_t row) { return column[row]; });
}

double compute_covariance(const ChannelData& rows, const Observable& x, const Observable& y) {
  const Array<double>& xs = rows.events.at(x.name());
  const Array<double>& ys = rows.events.at(y.name());
  const double x_mean = compute_column_mean(rows, x);
  const double y_mean = compute_column_mean(rows, y);
  return compute_mean(rows,
                      [&](std::size_t row) { return (xs[row] - x_mean) * (ys[row] - y_mean); });
}

/// Returns the rows whose `selector` is in `interval`. Their weights are scaled to the sum of all
/// rows, since the yields of a shape that contains the categories count all rows.
ChannelData select_branch_rows(const ChannelData& rows, const Observable& selector,
                               Interval interval) {
  const Array<double>& selector_values = rows.events.at(selector.name());
  std::vector<std::size_t> indices;
  double weight_sum = 0;
  for (std::size_t row = 0; row < selector_values.size(); ++row) {
    if (!is_inside(selector_values[row], interval)) continue;
    indices.push_back(row);
    weight_sum += get_weight(rows, row);
  }
  if (!(weight_sum > 0)) indices.clear();
  const auto gather = [&](const Array<double>& column, double scale) {
    Array<double> result(indices.size());
    for (std::size_t k = 0; k < indices.size(); ++k)
      result[k] = scale * (column.empty() ? 1 : column[indices[k]]);
    return result;
  };
  const double scale = sum_weights(rows) / weight_sum;
  ChannelData result{rows.shape};
  for (const auto& [name, column] : rows.events) result.events[name] = gather(column, 1);
  result.weights = gather(rows.weights, scale);
  if (!rows.variances.empty()) result.variances = gather(rows.variances, scale * scale);
  result.ranges = rows.ranges;
  return result;
}

/// Returns the first shape in the tree of `shape` that selects a branch by a condition.
std::optional<Shape> find_selecting_shape(const Shape& shape) {
  if (shape.node().selector) return shape;
  for (const Shape& child : shape.children()) {
    if (std::optional<Shape> selecting_shape = find_selecting_shape(child)) return selecting_shape;
  }
  return {};
}

/// Returns `shape` with `target` replaced by `branch`, which is flat in the observables it lacks.
Shape substitute_branch(const Shape& shape, const Shape& target, const Shape& branch) {
  if (&shape.node() != &target.node()) {
    return transform_children(
        shape, [&](const Shape& child) { return substitute_branch(child, target, branch); });
  }
  std::vector<Shape> factors{branch};
  for (const Observable& x : target.observables()) {
    if (!contains(branch.observables(), x)) factors.push_back(Uniform(x));
  }
  return factors.size() == 1 ? branch : Product(factors);
}

class MarginalCollector {
 public:
  /// Adds the marginals of `shape`, which may contain categories, for `rows`.
  void add_channel(const Shape& shape, ChannelData rows) {
    if (!(sum_weights(rows) > 0)) return;
    if (const std::optional<Shape> selecting = find_selecting_shape(shape)) {
      const ShapeNode& node = selecting->node();
      if (!node.selector) return;
      for (const Branch& branch : node.branches) {
        add_channel(substitute_branch(shape, *selecting, branch.shape),
                    select_branch_rows(rows, *node.selector, branch.interval));
      }
      return;
    }
    const auto shared_rows = std::make_shared<const ChannelData>(std::move(rows));
    for (const Observable& x : shape.observables()) {
      try {
        const Shape marginal = marginalize(shape, x, *shared_rows);
        Replacements means;
        for (const Observable& condition : marginal.conditions())
          means.emplace(condition.name(), compute_column_mean(*shared_rows, condition));
        marginals.list.push_back({replace_shape_variables(marginal, means), x, shared_rows});
      } catch (const ArgumentError&) {
        continue;  // an argument is invalid at the mean of a condition, so nothing is estimated
      }
    }
  }

  Marginals marginals;

 private:
  /// Returns a shape in `x`, one of the observables of `shape`. The others become conditions.
  Shape marginalize(const Shape& shape, const Observable& x, const ChannelData& rows) {
    if (shape.observables().size() == 1) return shape;
    const auto marginalize_child = [&](const Shape& child) { return marginalize(child, x, rows); };
    if (shape.kind() == "Sum") return transform_children(shape, marginalize_child);
    if (shape.kind() == "Product") {
      std::vector<Shape> factors;
      for (const Shape& factor : shape.children()) {
        if (contains(factor.observables(), x)) factors.push_back(marginalize_child(factor));
      }
      return factors.size() == 1 ? factors[0] : Product(factors);
    }
    if (shape.kind() == "CorrelatedGaussian") {
      const auto& first = shape.get_argument<Observable>("x");
      const bool is_first = first.name() == x.name();
      if (const auto& rho = shape.get_argument<Expr>("rho");
          !is_first && rho.observables().empty()) {
        const double variances =
            compute_covariance(rows, first, first) * compute_covariance(rows, x, x);
        const double correlation = compute_covariance(rows, first, x) / std::sqrt(variances);
        marginals.equations.push_back({rho, std::clamp(correlation, -0.99, 0.99)});
      }
      return Gaussian(x, shape.get_argument<Expr>(is_first ? "mean_x" : "mean_y"),
                      shape.get_argument<Expr>(is_first ? "sigma_x" : "sigma_y"));
    }
    // Any other shape in several observables has no simple marginal; a parabola approximates it.
    return Chebyshev(x, {make_placeholder(), make_placeholder()});
  }

  Parameter make_placeholder() {
    return {format_message("(marginal coefficient ", placeholder_count_++, ")"), 0, -2, 2};
  }

  int placeholder_count_ = 0;
};

}  // namespace

double sum_weights(const ChannelData& rows) {
  if (rows.weights.empty()) return static_cast<double>(count_rows(rows));
  return std::reduce(rows.weights.data(), rows.weights.data() + rows.weights.size());
}

Marginals list_marginals(std::vector<ChannelData> channels) {
  MarginalCollector collector;
  for (ChannelData& channel : channels) {
    const Shape shape = channel.shape;
    collector.add_channel(shape, std::move(channel));
  }
  return std::move(collector.marginals);
}

}  // namespace femtobarn::stats::initial_values
