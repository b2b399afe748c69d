// Histograms and kernel density estimates of two observables, as tensor-product splines.

#include "femtobarn/stats/shapes_2d.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error_message.hpp"
#include "core/loops.hpp"
#include "graph/backend/compiled_function.hpp"
#include "stats/pdf/bandwidth.hpp"
#include "stats/pdf/boundary_correction.hpp"
#include "stats/pdf/kinds.hpp"
#include "stats/pdf/tensor_spline.hpp"

namespace femtobarn::stats {
namespace {

using Numbers = std::vector<double>;

/// Returns the value of `selection` at each point (x[i], y[i]).
Array<double> evaluate_selection(const ShapeNode& node, const Expr& selection, const Numbers& x,
                                 const Numbers& y) {
  CompiledFunction function(
      {.rows = {selection}, .columns = {node.observables[0], node.observables[1]}}, {}, {},
      InstructionSet::baseline);
  const std::array columns{Column(x), Column(y)};
  return std::move(function(columns, host)[0]);
}

/// Returns `per_interval` evenly spaced points within each interval between `edges`.
Numbers subdivide_intervals(std::span<const double> edges, std::size_t per_interval) {
  Numbers points((edges.size() - 1) * per_interval);
  for (std::size_t i = 0; i < points.size(); ++i) {
    const double fraction =
        (static_cast<double>(i % per_interval) + 0.5) / static_cast<double>(per_interval);
    points[i] = std::lerp(edges[i / per_interval], edges[i / per_interval + 1], fraction);
  }
  return points;
}

/// Calls `function(i, j)` for each point (x[i], y[j]) of a grid at which `selection` is not 0.
template <class Function>
void for_each_selected_point(const ShapeNode& node, const Expr& selection, const Numbers& x,
                             const Numbers& y, const Function& function) {
  Numbers all_x(x.size() * y.size());
  Numbers all_y(all_x.size());
  for (std::size_t k = 0; k < all_x.size(); ++k) {
    all_x[k] = x[k / y.size()];
    all_y[k] = y[k % y.size()];
  }
  const Array<double> is_selected = evaluate_selection(node, selection, all_x, all_y);
  serial_loop(all_x.size(), [&](std::size_t k) {
    if (is_selected[k] != 0) function(k / y.size(), k % y.size());
  });
}

/// Divides each content by the fraction of its bin that is selected. A histogram with contents
/// outside the selection is no sample of it, and is returned as it is.
Numbers scale_to_selected_areas(const ShapeNode& node, const Expr& selection, Numbers contents) {
  constexpr double total_point_count = 1e6;
  constexpr double max_outside_fraction = 0.002;  // in slivers that no point meets
  const auto per_axis = static_cast<std::size_t>(
      std::clamp(std::sqrt(total_point_count / static_cast<double>(contents.size())), 2.0, 64.0));
  const Numbers y = subdivide_intervals(get_argument<Numbers>(node, "y_edges"), per_axis);
  Numbers counts(contents.size());
  for_each_selected_point(node, selection,
                          subdivide_intervals(get_argument<Numbers>(node, "x_edges"), per_axis), y,
                          [&](std::size_t i, std::size_t j) {
                            ++counts[i / per_axis * (y.size() / per_axis) + j / per_axis];
                          });
  double outside = 0;
  for (std::size_t bin = 0; bin < contents.size(); ++bin)
    outside += counts[bin] == 0 ? contents[bin] : 0;
  if (outside > max_outside_fraction * std::accumulate(contents.begin(), contents.end(), 0.0))
    return contents;
  for (std::size_t bin = 0; bin < contents.size(); ++bin) {
    if (counts[bin] > 0) contents[bin] *= static_cast<double>(per_axis * per_axis) / counts[bin];
  }
  return contents;
}

void set_spline(ShapeNode& node, TensorSpline spline) {
  node.observables = {get_argument<Observable>(node, "x"), get_argument<Observable>(node, "y")};
  if (node.observables[0].name() == node.observables[1].name())
    throw_error(node.kind, "'s x and y are both '", node.observables[0].name(),
                "'; they must differ");
  if (std::ranges::none_of(spline.coefficients, [](double value) { return value > 0; }))
    throw_error(node.kind, " is 0 everywhere; it needs a positive content");
  node.cached_density = std::make_shared<const Density>(
      make_spline_density(std::move(spline), node.observables[0], node.observables[1]));
  collect_dependencies(node, {});
}

/// An interpolated histogram has a node at each bin's centre, and at the outer edges.
SplineBasis make_histogram_basis(const Numbers& edges, bool is_interpolated) {
  if (!is_interpolated) return {edges, 0};
  Numbers knots(2, edges.front());
  for (std::size_t bin = 0; bin + 1 < edges.size(); ++bin)
    knots.push_back(std::midpoint(edges[bin], edges[bin + 1]));
  knots.insert(knots.end(), 2, edges.back());
  return {knots, 1};
}

TensorSpline make_histogram_spline(const ShapeNode& node, const Numbers& contents) {
  constexpr std::size_t max_bin_count = 1'000'000;
  const auto& x_edges = get_argument<Numbers>(node, "x_edges");
  const auto& y_edges = get_argument<Numbers>(node, "y_edges");
  const bool is_interpolated = get_argument<bool>(node, "interpolate");
  check_edges("HistogramShape2D's x_edges", x_edges);
  check_edges("HistogramShape2D's y_edges", y_edges);
  const std::size_t row_count = x_edges.size() - 1;
  const std::size_t column_count = y_edges.size() - 1;
  if (contents.size() != row_count * column_count || contents.size() > max_bin_count) {
    throw_error("HistogramShape2D has ", contents.size(), " contents for ", row_count, " x ",
                column_count, " bins; give one for each bin, and at most ", max_bin_count);
  }
  TensorSpline spline{{make_histogram_basis(x_edges, is_interpolated),
                       make_histogram_basis(y_edges, is_interpolated)},
                      {}};
  const auto get_bin = [&](std::size_t index, std::size_t bin_count) {
    return is_interpolated ? std::clamp<std::size_t>(index, 1, bin_count) - 1 : index;
  };
  for (std::size_t i = 0; i < spline.bases[0].size(); ++i) {
    for (std::size_t j = 0; j < spline.bases[1].size(); ++j) {
      const std::size_t row = get_bin(i, row_count);
      const std::size_t column = get_bin(j, column_count);
      const double content = contents[row * column_count + column];
      if (!(content >= 0) || std::isinf(content)) {
        throw_error("HistogramShape2D's content (", row, ", ", column, ") is ", content,
                    "; it must be finite and non-negative");
      }
      spline.coefficients.push_back(content / (x_edges[row + 1] - x_edges[row]) /
                                    (y_edges[column + 1] - y_edges[column]));
    }
  }
  return spline;
}

void initialize_histogram_2d(ShapeNode& node) {
  set_spline(node, make_histogram_spline(node, get_argument<Numbers>(node, "contents")));
}

/// One axis of a kernel estimate. A Gaussian is the convolution of a cubic B-spline that deposits
/// the point on a grid, a narrower Gaussian on that grid, and the cubic B-spline that interpolates.
/// With four nodes per bandwidth, the error is below 1e-4 of its peak.
class KernelAxis {
 public:
  KernelAxis(const Observable& x, double bandwidth)
      : lower_(x.lower()),
        upper_(x.upper()),
        cell_count_(static_cast<int>(std::ceil(4 * (upper_ - lower_) / bandwidth))),
        step_((upper_ - lower_) / cell_count_),
        grid_variance_(std::pow(bandwidth / step_, 2) - 2.0 / 3) {}

  /// The nodes extend one step beyond each end.
  [[nodiscard]] int get_node_count() const { return cell_count_ + 3; }

  [[nodiscard]] SplineBasis make_basis() const {
    Numbers knots(cell_count_ + 7);
    for (int k = 0; k < std::ssize(knots); ++k)
      knots[k] = std::lerp(lower_, upper_, (k - 3.0) / cell_count_);
    return {knots, 3};
  }

  /// Returns the first of the four nodes around `x`, and their shares of a point there.
  [[nodiscard]] std::pair<int, std::array<double, 4>> deposit_point(double x) const {
    const int cell = std::min(static_cast<int>((x - lower_) / step_), cell_count_ - 1);
    const double u = (x - lower_) / step_ - cell;
    const double v = 1 - u;
    return {cell,
            {v * v * v / 6, 2.0 / 3 - u * u * (1 - u / 2), 2.0 / 3 - v * v * (1 - v / 2),
             u * u * u / 6}};
  }

  /// Convolves `grid` along its first index, which is this axis, and returns the transpose.
  [[nodiscard]] Numbers smooth_and_transpose(const Numbers& grid, bool mirror) const {
    const std::size_t node_count = get_node_count();
    const std::size_t column_count = grid.size() / node_count;
    const auto evaluate_gaussian = [&](double distance) {
      return std::exp(-0.5 * distance * distance / grid_variance_);
    };
    Numbers result(grid.size());
    Numbers sums(column_count);
    serial_loop(node_count, [&](std::size_t target) {
      std::ranges::fill(sums, 0);
      for (std::size_t source = 0; source < node_count; ++source) {
        const auto [to, from] = std::pair<double, double>(target, source);
        double factor = evaluate_gaussian(to - from);
        if (mirror)
          factor += evaluate_gaussian(to + from - 2) +
                    evaluate_gaussian(to + from - 2.0 * (cell_count_ + 1));
        if (factor < min_kernel_value) continue;
        for (std::size_t column = 0; column < column_count; ++column)
          sums[column] += factor * grid[source * column_count + column];
      }
      for (std::size_t column = 0; column < column_count; ++column)
        result[column * node_count + target] = sums[column];
    });
    return result;
  }

 private:
  static constexpr double min_kernel_value = 1e-140;  // the product of two must not underflow

  double lower_;
  double upper_;
  int cell_count_;
  double step_;
  double grid_variance_;
};

/// Returns the points within both ranges and the optional `selection`, as one list of coordinates
/// and weights for each axis.
std::array<std::vector<WeightedPoint>, 2> select_points_2d(const ShapeNode& node,
                                                           const Expr* selection) {
  const auto& x_sample = get_argument<Numbers>(node, "x_sample");
  const auto& y_sample = get_argument<Numbers>(node, "y_sample");
  const auto* const weights = std::get_if<Numbers>(find_argument(node, "weights"));
  if (y_sample.size() != x_sample.size() ||
      (weights != nullptr && weights->size() != x_sample.size())) {
    throw_error("KernelEstimate2D's x_sample has ", x_sample.size(),
                " points, but y_sample or weights has another length");
  }
  const auto& x = get_argument<Observable>(node, "x");
  const auto& y = get_argument<Observable>(node, "y");
  std::array<std::vector<WeightedPoint>, 2> points;
  double total_weight = 0;
  const Array<double> is_selected = selection != nullptr
                                        ? evaluate_selection(node, *selection, x_sample, y_sample)
                                        : Array<double>();
  serial_loop(x_sample.size(), [&](std::size_t i) {
    const double weight = weights != nullptr ? (*weights)[i] : 1;
    if (std::isnan(x_sample[i]) || std::isnan(y_sample[i]) || !std::isfinite(weight))
      throw_error("KernelEstimate2D's point ", i, " is NaN, or its weight is not finite");
    if (x_sample[i] < x.lower() || x_sample[i] > x.upper() || y_sample[i] < y.lower() ||
        y_sample[i] > y.upper())
      return;
    if (selection != nullptr && is_selected[i] == 0) return;
    points[0].push_back({x_sample[i], weight});
    points[1].push_back({y_sample[i], weight});
    total_weight += weight;
  });
  if (!(total_weight > 0)) {
    throw_error("KernelEstimate2D has ", points[0].size(), " points with the total weight ",
                total_weight, " in the ranges of '", x.name(), "' and '", y.name(),
                "'; the total must be positive");
  }
  return points;
}

KernelAxis make_kernel_axis(const Observable& x, double bandwidth,
                            std::vector<WeightedPoint> points) {
  constexpr double min_relative_bandwidth = 0.005;
  const double min_bandwidth = min_relative_bandwidth * (x.upper() - x.lower());
  if (bandwidth == 0)
    bandwidth = std::max(compute_reference_bandwidth("KernelEstimate2D", points, 2), min_bandwidth);
  if (!(bandwidth >= min_bandwidth) || std::isinf(bandwidth)) {
    throw_error("KernelEstimate2D's bandwidth in '", x.name(), "' is ", bandwidth,
                "; give at least ", min_relative_bandwidth, " of the range");
  }
  return {x, bandwidth};
}

/// With a `selection`, the estimate is divided by that of a uniform density on it.
TensorSpline make_kernel_spline(const ShapeNode& node, const Expr* selection) {
  const auto& bandwidth = get_argument<Numbers>(node, "bandwidth");
  if (bandwidth.size() != 2)
    throw_error("KernelEstimate2D's bandwidth has ", bandwidth.size(),
                " numbers; give one for each observable");
  const auto points = select_points_2d(node, selection);
  const KernelAxis x_axis =
      make_kernel_axis(get_argument<Observable>(node, "x"), bandwidth[0], points[0]);
  const KernelAxis y_axis =
      make_kernel_axis(get_argument<Observable>(node, "y"), bandwidth[1], points[1]);
  const std::size_t stride = y_axis.get_node_count();
  const auto deposit = [&](Numbers& target, double x, double y, double weight) {
    const auto [row, row_shares] = x_axis.deposit_point(x);
    const auto [column, column_shares] = y_axis.deposit_point(y);
    for (std::size_t i = 0; i < row_shares.size(); ++i) {
      for (std::size_t j = 0; j < column_shares.size(); ++j)
        target[(row + i) * stride + column + j] += weight * row_shares[i] * column_shares[j];
    }
  };
  const auto smooth = [&, mirror = get_argument<bool>(node, "mirror")](Numbers& target) {
    target = y_axis.smooth_and_transpose(x_axis.smooth_and_transpose(target, mirror), mirror);
  };
  TensorSpline spline{{x_axis.make_basis(), y_axis.make_basis()},
                      Numbers(x_axis.get_node_count() * stride)};
  Numbers& grid = spline.coefficients;
  serial_loop(points[0].size(), [&](std::size_t index) {
    deposit(grid, points[0][index].x, points[1][index].x, points[0][index].weight);
  });
  smooth(grid);
  for (double& coefficient : grid) coefficient = std::max(coefficient, 0.0);
  if (selection == nullptr) return spline;
  const Numbers x = subdivide_intervals(spline.bases[0].get_panel_edges(), 2);
  const Numbers y = subdivide_intervals(spline.bases[1].get_panel_edges(), 2);
  Numbers coverage(grid.size());
  for_each_selected_point(node, *selection, x, y,
                          [&](std::size_t i, std::size_t j) { deposit(coverage, x[i], y[j], 1); });
  smooth(coverage);
  constexpr double min_relative_coverage = 1e-3;  // reached only well outside the selection
  const double max_coverage = std::ranges::max(coverage);
  for (std::size_t k = 0; k < grid.size() && max_coverage > 0; ++k)
    grid[k] /= std::max(coverage[k] / max_coverage, min_relative_coverage);
  return spline;
}

void initialize_kernel_estimate_2d(ShapeNode& node) {
  set_spline(node, make_kernel_spline(node, nullptr));
}

Density get_cached_density(const ShapeNode& node, const Region& /*region*/) {
  return *node.cached_density;
}

}  // namespace

Shape correct_for_boundary(const Shape& shape, const Expr& selection) {
  const bool is_histogram = shape.kind() == "HistogramShape2D";
  if (!is_histogram && shape.kind() != "KernelEstimate2D") return shape;
  const auto is_modelled = [&](const Observable& x) { return contains(shape.observables(), x); };
  if (!std::ranges::all_of(selection.observables(), is_modelled)) return shape;
  ShapeNode node = shape.node();
  set_spline(node, is_histogram
                       ? make_histogram_spline(
                             node, scale_to_selected_areas(node, selection,
                                                           get_argument<Numbers>(node, "contents")))
                       : make_kernel_spline(node, &selection));
  return Shape(std::make_shared<const ShapeNode>(std::move(node)));
}

void add_shape_2d_kinds(KindTable& table) {
  using enum ArgumentRole;
  using Type = ArgumentType;
  const ArgumentSpec x{.name = "x", .role = observable, .type = Type::observable};
  const ArgumentSpec y{.name = "y", .role = observable, .type = Type::observable};
  const auto declare_list = [](const char* name) {
    return ArgumentSpec{.name = name, .role = other, .type = Type::real_list};
  };
  const auto declare_flag = [](const char* name) {
    return ArgumentSpec{.name = name, .role = other, .type = Type::boolean};
  };
  ArgumentSpec weights = declare_list("weights");
  weights.is_optional = true;
  table.push_back({{"HistogramShape2D",
                    {x, y, declare_list("x_edges"), declare_list("y_edges"),
                     declare_list("contents"), declare_flag("interpolate")}},
                   initialize_histogram_2d,
                   get_cached_density});
  table.push_back({{"KernelEstimate2D",
                    {x, y, declare_list("x_sample"), declare_list("y_sample"),
                     declare_list("bandwidth"), declare_flag("mirror"), weights}},
                   initialize_kernel_estimate_2d,
                   get_cached_density});
}

HistogramShape2D::HistogramShape2D(const Observable& x, const Observable& y,
                                   std::span<const double> x_edges, std::span<const double> y_edges,
                                   std::span<const double> contents, bool interpolate)
    : Shape(make_shape_from_list(
          "HistogramShape2D",
          {x, y, Numbers(x_edges.begin(), x_edges.end()), Numbers(y_edges.begin(), y_edges.end()),
           Numbers(contents.begin(), contents.end()), interpolate})) {}

KernelEstimate2D::KernelEstimate2D(const Observable& x, const Observable& y,
                                   std::span<const double> x_sample,
                                   std::span<const double> y_sample, const KernelOptions2D& options)
    : Shape(make_shape_from_list(
          "KernelEstimate2D",
          {x, y, Numbers(x_sample.begin(), x_sample.end()),
           Numbers(y_sample.begin(), y_sample.end()),
           Numbers(options.bandwidth.begin(), options.bandwidth.end()), options.mirror,
           options.weights.empty() ? ArgumentValue()
                                   : Numbers(options.weights.begin(), options.weights.end())})) {}

}  // namespace femtobarn::stats
