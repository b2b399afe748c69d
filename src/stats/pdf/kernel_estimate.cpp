// Kernel density estimation with Gaussian kernels. The logarithm of the estimate is tabulated.

#include <algorithm>
#include <cmath>
#include <map>

#include "core/error_message.hpp"
#include "core/number.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "graph/quadrature/interpolation.hpp"
#include "graph/quadrature/partition.hpp"
#include "stats/pdf/bandwidth.hpp"
#include "stats/pdf/curve.hpp"

namespace femtobarn::stats {
namespace {

constexpr int stencil_size = 8;

void poll_periodically(std::size_t count) {
  if (count % 65'536 == 0) InterruptScope::poll();
}

/// Returns the points in the range of `x` that have a non-zero weight. Null `weights` are all 1.
std::vector<WeightedPoint> select_points(const Observable& x, std::span<const double> sample,
                                         const std::vector<double>* weights) {
  if (weights != nullptr && weights->size() != sample.size()) {
    throw_error("KernelEstimate has ", sample.size(), " points but ", weights->size(), " weights");
  }
  std::vector<WeightedPoint> points;
  points.reserve(sample.size());
  for (std::size_t i = 0; i < sample.size(); ++i) {
    poll_periodically(i);
    const double weight = weights ? (*weights)[i] : 1;
    if (std::isnan(sample[i])) throw_error("KernelEstimate's point ", i, " is NaN");
    if (!std::isfinite(weight))
      throw_error("KernelEstimate's weight ", i, " is ", weight, "; it must be finite");
    if (weight != 0 && sample[i] >= x.lower() && sample[i] <= x.upper())
      points.push_back({sample[i], weight});
  }
  if (points.empty()) throw_error("KernelEstimate has no point in the range of '", x.name(), "'");
  double total = 0;
  for (const WeightedPoint& point : points) total += point.weight;
  if (!(total > 0)) {
    throw_error("KernelEstimate's weights in the range of '", x.name(), "' add up to ", total,
                "; the sum must be positive");
  }
  return points;
}

/// Returns the highest point below which the total weight is less than `weight`. Reorders `points`.
double find_quantile(std::span<WeightedPoint> points, double weight) {
  std::size_t comparison_count = 0;
  const auto is_before = [&](const WeightedPoint& a, const WeightedPoint& b) {
    poll_periodically(++comparison_count);
    return a.x < b.x;
  };
  while (points.size() > 1) {
    const std::span<WeightedPoint> lower = points.first(points.size() / 2);
    std::ranges::nth_element(points, points.begin() + std::ssize(lower), is_before);
    double weight_below = 0;
    for (const WeightedPoint& point : lower) weight_below += point.weight;
    points = weight_below < weight ? points.subspan(lower.size()) : lower;
    if (weight_below < weight) weight -= weight_below;
  }
  return points[0].x;
}

/// Distributes each point's weight over the eight nearest grid nodes, by Lagrange interpolation.
/// With 64 nodes per bandwidth, this changes a point's Gaussian by less than 1e-9 within 10
/// bandwidths.
std::vector<WeightedPoint> distribute_on_grid(const std::vector<WeightedPoint>& points,
                                              double origin, double step, std::size_t cell_count) {
  constexpr std::array<double, stencil_size> scales{-1. / 5040, 1. / 720, -1. / 240, 1. / 144,
                                                    -1. / 144,  1. / 240, -1. / 720, 1. / 5040};
  std::vector<WeightedPoint> nodes(cell_count + stencil_size);
  for (std::size_t k = 0; k < nodes.size(); ++k)
    nodes[k] = {origin + (static_cast<double>(k) - 3) * step, 0};
  for (std::size_t i = 0; i < points.size(); ++i) {
    poll_periodically(i);
    const double grid_position = (points[i].x - origin) / step;
    const auto cell = static_cast<std::size_t>(grid_position);
    const double u = grid_position - static_cast<double>(cell) + 3;
    std::array<double, stencil_size> prefix_products{points[i].weight};
    for (int k = 1; k < stencil_size; ++k)
      prefix_products[k] = prefix_products[k - 1] * (u - (k - 1));
    double suffix_product = 1;
    for (int k = stencil_size - 1; k >= 0; --k) {
      nodes[cell + k].weight += scales[k] * prefix_products[k] * suffix_product;
      suffix_product *= u - k;
    }
  }
  std::erase_if(nodes, [](const WeightedPoint& node) { return node.weight == 0; });
  return nodes;
}

/// The standard deviation of a Gaussian, as a function of its position.
using BandwidthFunction = std::function<double(double)>;

/// Gaussians whose bandwidths differ by at most a factor of about 2.
class KernelGroup {
 public:
  /// `step` is that of the grid that replaces `points`, if they are more numerous than its nodes.
  KernelGroup(const Observable& x, std::vector<WeightedPoint> points,
              const BandwidthFunction& get_bandwidth, double step, bool mirror) {
    const auto [first, last] = std::ranges::minmax(points, {}, &WeightedPoint::x);
    const auto cell_count = static_cast<std::size_t>((last.x - first.x) / step) + 1;
    if (points.size() > cell_count + stencil_size)
      points = distribute_on_grid(points, first.x, step, cell_count);
    for (const auto [position, weight] : points) {
      const double bandwidth = get_bandwidth(position);
      min_bandwidth_ = std::min(min_bandwidth_, bandwidth);
      max_bandwidth_ = std::max(max_bandwidth_, bandwidth);
      const auto add_kernel = [&, height = weight / bandwidth](double mean) {
        kernels_.push_back({mean, 1 / bandwidth, height});
      };
      add_kernel(position);
      if (!mirror) continue;
      add_kernel(2 * x.lower() - position);
      add_kernel(2 * x.upper() - position);
    }
    std::ranges::sort(kernels_, {}, &Kernel::mean);
  }

  /// Returns the sum at `x`, without the Gaussians that are negligible beside the nearest one.
  [[nodiscard]] double evaluate(double x) const {
    const auto above = std::ranges::lower_bound(kernels_, x, {}, &Kernel::mean);
    const double nearest_distance =
        std::min(above == kernels_.end() ? infinity : above->mean - x,
                 above == kernels_.begin() ? infinity : x - std::prev(above)->mean);
    const double cutoff_distance =
        max_bandwidth_ * std::sqrt(math::square(nearest_distance / min_bandwidth_) + 70);
    double total = 0;
    if (nearest_distance > 27 * max_bandwidth_) return total;  // below the table's floor
    for (auto kernel = std::ranges::lower_bound(kernels_, x - cutoff_distance, {}, &Kernel::mean);
         kernel != kernels_.end() && kernel->mean <= x + cutoff_distance; ++kernel) {
      const double t = (x - kernel->mean) * kernel->inverse_bandwidth;
      total += kernel->height * std::exp(-0.5 * t * t);
    }
    return total;
  }

 private:
  struct Kernel {
    double mean;
    double inverse_bandwidth;
    double height;
  };

  std::vector<Kernel> kernels_;
  double min_bandwidth_ = infinity;
  double max_bandwidth_ = 0;
};

/// The settings that all Gaussians of an estimate share.
struct KernelLayout {
  Observable x;
  double bandwidth;  ///< Of every Gaussian, or the geometric mean if they are adaptive.
  bool mirror;
  BandwidthFunction get_adaptive_bandwidth{};
};

/// Tabulates the logarithm of the sum of the Gaussians of `points`, whose weights must be positive.
/// The table extends beyond the range by `margin`.
std::shared_ptr<const PiecewisePolynomial> tabulate_kernels(const KernelLayout& layout,
                                                            std::vector<WeightedPoint> points,
                                                            double margin = 0) {
  const double step = layout.bandwidth / 64;
  std::vector<KernelGroup> groups;
  if (layout.get_adaptive_bandwidth) {
    std::map<int, std::vector<WeightedPoint>> points_by_octave;
    for (std::size_t i = 0; i < points.size(); ++i) {
      poll_periodically(i);
      const double ratio = layout.get_adaptive_bandwidth(points[i].x) / layout.bandwidth;
      points_by_octave[std::ilogb(ratio)].push_back(points[i]);
    }
    for (auto& [octave, members] : points_by_octave) {
      groups.emplace_back(layout.x, std::move(members), layout.get_adaptive_bandwidth,
                          std::ldexp(step, std::min(octave, 0)), layout.mirror);
    }
  } else {
    groups.emplace_back(
        layout.x, std::move(points), [&](double) { return layout.bandwidth; }, step, layout.mirror);
  }
  const double lower = layout.x.lower() - margin;
  const double upper = layout.x.upper() + margin;
  const std::vector<double> panel_edges =
      PanelPartitioner()(lower, upper, {}, PanelGrowth(1),
                         static_cast<int>(std::ceil((upper - lower) / (4 * layout.bandwidth))));
  const auto logarithm = [&](double position) {
    InterruptScope::poll();
    double total = 0;
    for (const KernelGroup& group : groups) total += group.evaluate(position);
    // Where the estimate is below 1e-150 of a point's peak, the table need not resolve it.
    return std::log(total * layout.bandwidth + 1e-150);
  };
  return std::make_shared<const PiecewisePolynomial>(
      interpolate(logarithm, panel_edges, table_tolerance));
}

/// Returns Abramson's bandwidths, which are inversely proportional to the square root of a pilot
/// estimate with the fixed bandwidth. The pilot takes the magnitudes of the weights.
BandwidthFunction adapt_bandwidths(const KernelLayout& layout, std::vector<WeightedPoint> points) {
  for (WeightedPoint& point : points) point.weight = std::abs(point.weight);
  // The margin covers the grid nodes beyond the outermost points.
  const auto log_pilot = tabulate_kernels(layout, points, layout.bandwidth / 8);
  double weight_sum = 0;
  double log_sum = 0;
  for (std::size_t i = 0; i < points.size(); ++i) {
    poll_periodically(i);
    weight_sum += points[i].weight;
    log_sum += points[i].weight * (*log_pilot)(points[i].x);
  }
  return
      [log_pilot, log_mean = log_sum / weight_sum, bandwidth = layout.bandwidth](double position) {
        return bandwidth * std::exp(0.5 * (log_mean - (*log_pilot)(position)));
      };
}

Curve make_kernel_estimate(const Observable& x, const std::vector<double>& sample,
                           double requested_bandwidth, bool mirror,
                           const std::vector<double>* weights, const bool* adaptive) {
  constexpr double silverman_factor = 0.9;
  constexpr double min_bandwidth = 1e-3;  // as a fraction of the range
  std::vector<WeightedPoint> points = select_points(x, sample, weights);
  const double width = x.upper() - x.lower();
  const double bandwidth =
      requested_bandwidth == 0
          ? std::max(silverman_factor * compute_reference_bandwidth("KernelEstimate", points, 1),
                     min_bandwidth * width)
          : requested_bandwidth;
  if (!(bandwidth >= min_bandwidth * width) || std::isinf(bandwidth)) {
    throw_error("KernelEstimate's bandwidth is ", bandwidth, "; give at least ", min_bandwidth,
                " of the range");
  }
  KernelLayout layout{x, bandwidth, mirror};
  if (adaptive != nullptr && *adaptive)
    layout.get_adaptive_bandwidth = adapt_bandwidths(layout, points);
  const auto sum_kernels = [&](std::vector<WeightedPoint> members) {
    return exp(make_spline(tabulate_kernels(layout, std::move(members)), x, true));
  };
  std::vector<WeightedPoint> negative_points;
  for (const auto [position, weight] : points) {
    if (weight < 0) negative_points.push_back({position, -weight});
  }
  std::erase_if(points, [](const WeightedPoint& point) { return point.weight < 0; });
  Expr value = sum_kernels(std::move(points));
  if (!negative_points.empty())
    value = smooth_max(value - sum_kernels(std::move(negative_points)), 0.0);
  return {.value = where(x < x.lower(), 0.0, where(x > x.upper(), 0.0, value)),
          .support_lower_bound = unbounded_support};
}

}  // namespace

double compute_reference_bandwidth(std::string_view kind, std::vector<WeightedPoint>& points,
                                   int dimension) {
  double total = 0;
  double squared_weight_sum = 0;
  double mean = 0;
  for (const auto [x, weight] : points) {
    total += weight;
    squared_weight_sum += weight * weight;
    mean += weight * x;
  }
  mean /= total;
  double variance = 0;
  for (const auto [x, weight] : points) variance += weight * math::square(x - mean) / total;
  const std::array quartiles{find_quantile(points, 0.25 * total),
                             find_quantile(points, 0.75 * total)};
  const double robust_sigma =
      quartiles[1] > quartiles[0] ? (quartiles[1] - quartiles[0]) / 1.349 : infinity;
  if (variance < 0) {
    throw_error(kind, "'s negative weights give the sample the variance ", variance,
                ", so there is no default bandwidth; set bandwidth");
  }
  return std::min(std::sqrt(variance), robust_sigma) *
         std::pow(total * total / squared_weight_sum, -1.0 / (4 + dimension));
}

void add_kernel_estimate_kind(KindTable& table) {
  using enum ArgumentRole;
  table.push_back(define_curve("KernelEstimate", make_kernel_estimate,
                               {{"x", observable},
                                {"sample", other},
                                {"bandwidth", other},
                                {"mirror", other},
                                {"weights", other},
                                {"adaptive", other}}));
}

KernelEstimate::KernelEstimate(const Observable& x, std::span<const double> sample,
                               const KernelOptions& options)
    : Shape(make_shape_from_list(
          "KernelEstimate",
          {x, std::vector(sample.begin(), sample.end()), options.bandwidth, options.mirror,
           options.weights.empty() ? ArgumentValue()
                                   : std::vector(options.weights.begin(), options.weights.end()),
           options.adaptive ? ArgumentValue(true) : ArgumentValue()})) {}

}  // namespace femtobarn::stats
